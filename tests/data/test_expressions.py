import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wineclass.core.exceptions import InputError
from wineclass.data.expressions import (
    Linearization,
    build_adjacent_expressions,
    parse_definition,
    parse_expression,
    quote_name,
)


def evaluate_text(text, **values):
    variables = {name: Linearization(np.array([x]), {name: 1.0}) for name, x in values.items()}
    return parse_expression(text).evaluate(variables).values[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a − b", -1),
        ("1 + a ^ 2 * b", 13),
        ("-a ** 2", -4),
        ("a ** b ** 2", 512),
        ("a / b / 2", 1 / 3),
        ("007 * a + 1e−1 + .5", 14.6),
        ("log10(50 * a) + log(exp(b)) + sqrt(8 × a) + abs(a - b)", 10),
        ("  a\n+ b", 5),
        ("1 / (1 / (a - 2))", np.nan),
        ("log(-a) ** 0", np.nan),
        ("a + 9 ** 9 ** 9 ** 9", np.nan),
        ("a + 1 / 0", np.nan),
    ],
)
def test_evaluate_matches_arithmetic(text, expected):
    np.testing.assert_allclose(evaluate_text(text, a=2.0, b=3.0), expected)


def test_parse_expression_keeps_keywords_and_unicode_names():
    assert parse_expression("class - µ * log + class").columns == ("class", "µ", "log")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u - * g", "u - ▶\\* g"),
        ("u -", "u -▶"),
        ("u g", "u ▶g.*expected an operator"),
        ("2MASS - g", "2▶MASS.*backticks"),
        ("(u - g", "▶\\(u - g.*never closed"),
        ("u - g)", "g▶\\).*no matching"),
        ("u + sin(g)", "▶sin.*log10, log"),
        ("log()", "one argument"),
        ("log(*u)", "▶\\*u"),
        ("u + ()", "▶\\(\\)"),
        ("u.real", "u▶\\.real"),
        ("u // g", "/▶/"),
        ("`u - g", "▶`u"),
        ("__import__('os')", "unexpected"),
        ("1 + 2", "reads no column"),
        ("", "Expected an expression"),
        (None, "Expected an expression"),
        ("u+" * 1000 + "u", "2,001 characters"),
        ("-" * 1990 + "u", "nested"),
        ("u^" * 990 + "u", "nested"),
        ("(" * 300 + "u" + ")" * 300, "nested"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_parse_expression_marks_error(text, expected):
    with pytest.raises(InputError, match=expected):
        parse_expression(text)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*"ab1.e+-*/^()` ,−\0", "log", "**"]), max_size=9).map("".join))
@pytest.mark.slow
def test_parse_expression_raises_only_input_error(text):
    try:
        columns = parse_expression(text).columns
    except InputError:
        return
    assert not np.isinf(evaluate_text(f"0 + ({text})", **dict.fromkeys(columns, 2.0)))


@pytest.mark.slow
@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.text(min_size=1))
def test_quote_name_round_trips(name):
    definition = f"{quote_name(name)} = 2 * {quote_name(name)}"
    parsed_name, text = parse_definition(definition)
    assert (parsed_name, parse_expression(text).columns) == (name, (name,))


@pytest.mark.parametrize("definition", ["u - g", "= u", "a =", "a == u"])
def test_parse_definition_rejects_malformed_text(definition):
    with pytest.raises(InputError):
        parse_definition(definition)


def test_expression_pickles():
    expression = parse_expression("u - g")
    assert pickle.loads(pickle.dumps(expression)) == expression


def test_build_adjacent_expressions_needs_two_features():
    with pytest.raises(InputError, match="two features"):
        build_adjacent_expressions(["u"])


def test_build_adjacent_expressions():
    assert build_adjacent_expressions(["u", "g", "r"]) == {"u − g": "u - g", "g − r": "g - r"}
    assert build_adjacent_expressions(["u_mag", "g_mag"]) == {"u − g": "u_mag - g_mag"}
    assert list(build_adjacent_expressions(["mag_1", "mag_2"])) == ["mag_1 − mag_2"]
    ratios = build_adjacent_expressions(["Ca", "Mg (ppm)"], "ratio")
    assert ratios == {"Ca / Mg (ppm)": "Ca / `Mg (ppm)`"}
