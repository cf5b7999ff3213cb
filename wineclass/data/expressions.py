"""Arithmetic expressions over columns: parsing, and evaluation with partial derivatives."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple, NoReturn

import numpy as np

from wineclass.core.exceptions import InputError
from wineclass.core.validation import FloatArray

MAX_LENGTH = 2000
MAX_DEPTH = 100

_NAME = r"[^\W\d]\w*"
_QUOTED_NAME = r"`(?:[^`]|``)+`"
_TOKEN = re.compile(
    rf"(?P<name>{_NAME}|{_QUOTED_NAME})"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?)"
    r"|(?P<operator>\*\*|[-+*/^()−–×])|\S"
)
_PYTHON_OPERATORS = {"^": "**", "−": "-", "–": "-", "×": "*"}
_QUOTING_HINT = "Put a column name with spaces or symbols in backticks, as in `Fe/H`."

# Each operation returns its value, then its derivative with respect to each operand.
type Operation = Callable[..., tuple[FloatArray | float, ...]]
FUNCTIONS: dict[str, Operation] = {
    "log10": lambda x: (np.log10(x), 1 / (x * np.log(10))),
    "log": lambda x: (np.log(x), 1 / x),
    "exp": lambda x: (np.exp(x),) * 2,
    "sqrt": lambda x: (np.sqrt(x), 0.5 / np.sqrt(x)),
    "abs": lambda x: (np.abs(x), np.copysign(1.0, x)),
}
_OPERATORS: dict[type[ast.AST], Operation] = {
    ast.UAdd: lambda x: (x, 1.0),
    ast.USub: lambda x: (-x, -1.0),
    ast.Add: lambda x, y: (x + y, 1.0, 1.0),
    ast.Sub: lambda x, y: (x - y, 1.0, -1.0),
    ast.Mult: lambda x, y: (x * y, y, x),
    ast.Div: lambda x, y: (x / y, 1 / y, -x / y / y),
    ast.Pow: lambda x, y: (x**y, y * x ** (y - 1), np.where(x == 0, 0.0, x**y * np.log(x))),
}


class Linearization(NamedTuple):
    """Values of shape (n_samples,), and their partial derivatives by input column."""

    values: FloatArray
    gradient: dict[str, FloatArray | float]


# A column name, a constant, or an operation with its operands.
type Node = str | float | tuple[Operation, list[Node]]


@dataclass(frozen=True)
class Expression:
    """The result of `parse_expression`. Equality ignores spaces, quotes and extra parentheses."""

    text: str = field(compare=False)
    columns: tuple[str, ...]  # those that it reads, in order of first use
    _root: Node = field(repr=False, hash=False)

    def __reduce__(self) -> tuple[Callable[[str], Expression], tuple[str]]:
        return parse_expression, (self.text,)

    def evaluate(self, variables: Mapping[str, Linearization]) -> Linearization:
        """Return the values and derivatives; a value is NaN if any step is not finite."""
        with np.errstate(all="ignore"):
            return _evaluate_node(self._root, variables)


def parse_expression(text: str) -> Expression:
    """Parse arithmetic such as "-2.5 * log10(`flux g` / flux_r)", without executing it.

    Backticks quote any column name, and a backtick inside one is doubled. For invalid text, the
    InputError marks the position.
    """
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"Expected an expression such as 'u - g', got {text!r}.")
    if len(text) > MAX_LENGTH:
        raise InputError(f"The expression has {len(text):,} characters; the limit is {MAX_LENGTH}.")
    parser = _ExpressionParser(text)
    root = parser.parse_source()
    if not parser.columns:
        raise InputError(f"The expression {text!r} reads no column.")
    return Expression(text, tuple(dict.fromkeys(parser.columns)), root)


def parse_definition(definition: str) -> tuple[str, str]:
    """Split ``NAME = EXPRESSION`` into its name and its validated expression text."""
    match = re.fullmatch(rf"({_QUOTED_NAME}\s*|[^=`]+)=(.*)", definition.strip(), re.DOTALL)
    if match is None:
        raise InputError(f"Expected NAME = EXPRESSION, such as 'u_g = u - g', got {definition!r}.")
    return _unquote_name(match[1].strip()), parse_expression(match[2].strip()).text


def build_adjacent_expressions(
    features: Iterable[str], kind: Literal["color", "ratio"] = "color"
) -> dict[str, str]:
    """Return the difference ("color") or the ratio of each feature and the next, by name."""
    if kind not in ("color", "ratio"):
        raise InputError(f"kind must be 'color' or 'ratio', got {kind!r}.")
    operator, symbol = ("-", "−") if kind == "color" else ("/", "/")
    names = list(features)
    labels = dict(zip(names, _remove_common_words(names), strict=True))
    expressions = {
        f"{labels[first]} {symbol} {labels[second]}": (
            f"{quote_name(first)} {operator} {quote_name(second)}"
        )
        for first, second in pairwise(names)
    }
    if not expressions:
        raise InputError(f"A {kind} needs at least two features.")
    return expressions


def _remove_common_words(names: list[str]) -> list[str]:
    """Return "u" and "g" for "u_mag" and "g_mag", or the names if the rest would not be words."""
    common = set.intersection(*(set(name.split("_")) for name in names)) if names else set()
    labels = ["_".join(w for w in name.split("_") if w not in common) for name in names]
    is_readable = len(set(labels)) == len(names) and all(label[:1].isalpha() for label in labels)
    return labels if is_readable else names


def quote_name(name: str) -> str:
    """Return a column name as it is written in an expression."""
    return name if re.fullmatch(_NAME, name) else f"`{name.replace('`', '``')}`"


def _unquote_name(text: str) -> str:
    return text[1:-1].replace("``", "`") if text.startswith("`") else text


def _evaluate_node(node: Node, variables: Mapping[str, Linearization]) -> Linearization:
    if isinstance(node, str):
        return variables[node]
    if isinstance(node, float):
        return Linearization(np.array(node), {})
    operands = [_evaluate_node(child, variables) for child in node[1]]
    values, *derivatives = node[0](*(operand.values for operand in operands))
    is_valid = np.isfinite(values)
    gradient: dict[str, FloatArray | float] = {}
    for operand, derivative in zip(operands, derivatives, strict=True):
        is_valid = is_valid & ~np.isnan(operand.values)  # NumPy defines NaN ** 0 as 1
        for column, partial in operand.gradient.items():
            gradient[column] = gradient.get(column, 0.0) + derivative * partial
    return Linearization(np.where(is_valid, values, np.nan), gradient)


class _ExpressionParser:
    """Passes `ast` placeholders for names and numbers, so that `class` is a valid column name."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.columns: list[str] = []
        self.source = ""
        self.tokens: dict[int, re.Match[str]] = {}  # by offset in `source`
        open_positions = []
        for token in _TOKEN.finditer(text):
            if token.lastgroup is None:
                self.raise_error(token.start(), f"unexpected {token[0]!r}", _QUOTING_HINT)
            if token[0] == "(":
                open_positions.append(token.start())
            elif token[0] == ")":
                if not open_positions:
                    self.raise_error(token.start(), "')' has no matching '('")
                open_positions.pop()
            if len(open_positions) > MAX_DEPTH:
                self.raise_error(token.start(), f"more than {MAX_DEPTH} nested parentheses")
            self.tokens[len(self.source)] = token
            is_operator = token.lastgroup == "operator"
            self.source += f"{_PYTHON_OPERATORS.get(token[0], token[0]) if is_operator else '_'} "
        if open_positions:
            self.raise_error(open_positions[-1], "'(' is never closed")

    def raise_error(self, position: int, problem: str, advice: str = "") -> NoReturn:
        marked = f"{self.text[:position]}▶{self.text[position:]}"
        message = f"Invalid expression at character {position + 1} of {marked!r}: {problem}."
        raise InputError(f"{message} {advice}".strip())

    def parse_source(self) -> Node:
        for previous, token in pairwise(self.tokens.values()):
            if token.lastgroup != "operator" and (
                previous.lastgroup != "operator" or previous[0] == ")"
            ):
                self.raise_error(token.start(), "expected an operator", _QUOTING_HINT)
        try:
            return self.convert_node(ast.parse(self.source, mode="eval").body, depth=0)
        except SyntaxError as error:
            token = self.tokens.get((error.offset or 0) - 1)  # type: ignore[assignment]
            position = len(self.text) if token is None else token.start()
            self.raise_error(position, "expected a column name or a number")
        except RecursionError, MemoryError:  # how `ast` reports its own depth limit
            self.raise_error(0, f"more than {MAX_DEPTH} nested operations")

    def convert_node(self, node: ast.expr, depth: int) -> Node:
        token = self.tokens[node.col_offset]
        if depth > MAX_DEPTH:
            self.raise_error(token.start(), f"more than {MAX_DEPTH} nested operations")
        match node:
            case ast.Name() if token.lastgroup == "number":
                return float(token[0].replace("−", "-"))
            case ast.Name():
                self.columns.append(_unquote_name(token[0]))
                return self.columns[-1]
            case ast.UnaryOp(op=operator, operand=operand):
                operation, operands = _OPERATORS[type(operator)], [operand]
            case ast.BinOp(left=left, op=operator, right=right):
                operation, operands = _OPERATORS[type(operator)], [left, right]
            case ast.Call(func=ast.Name(), args=[operand], keywords=[]) if token[0] in FUNCTIONS:
                operation, operands = FUNCTIONS[token[0]], [operand]
            case ast.Call():
                problem = f"expected one of the functions {', '.join(FUNCTIONS)}, with one argument"
                self.raise_error(token.start(), problem, _QUOTING_HINT)
            case _:
                self.raise_error(token.start(), "expected a column name or a number")
        return operation, [self.convert_node(operand, depth + 1) for operand in operands]
