"""What the format readers share: their errors, and the conversion of typed columns."""

import importlib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from types import ModuleType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wineclass.core.exceptions import FileError, InputError, Option
from wineclass.core.text import replace_unprintable
from wineclass.io.cells.size_limits import check_column_count
from wineclass.io.cells.table import NO_ROWS_MESSAGE, Block, Input, Table
from wineclass.io.formats.metadata import extract_descriptions
from wineclass.io.names.grammar import find_companions
from wineclass.io.names.matching import normalize_text
from wineclass.io.names.remarks import find_general_statements

BLOCK_CELLS = 1_000_000

type Chunks = Iterator[tuple[pa.Table, float]]  # each with the fraction of the file read


def make_damage_error(cause: object) -> InputError:
    """Return the error for a file that its format's parser rejects."""
    detail = replace_unprintable(str(cause)).rstrip(". ")[:120]
    return FileError(f"is damaged, truncated or in another format ({detail}); save it again.")


def import_optional(module_name: str, format_name: str) -> ModuleType:
    """Import a library of the extra ``formats``, or raise InputError with the way to install it."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of their own syntax and deprecations
            return importlib.import_module(module_name)
    except ModuleNotFoundError:
        command = 'pip install "wineclass[formats]"'
        raise FileError(f"is {format_name} file; to read it, run {command}.") from None


@contextmanager
def translate_parser_errors() -> Iterator[None]:
    """Wrap calls of a library whose parser raises arbitrary exceptions for a damaged file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise make_damage_error(error) from error


def make_typed_table(
    description: str,
    chunks: Chunks,
    source: Input,
    units: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    comments: Iterable[str] = (),
    descriptions: Mapping[str, str] | None = None,
) -> Table:
    """Return the table of a format that declares its columns' names and types."""
    if source.options.transpose:
        raise InputError(
            f"{description} declares its columns, so it cannot be transposed.",
            hint="Remove {option}.",
            option=Option("transpose"),
        )
    if (first := next(chunks, None)) is None:
        raise FileError(NO_ROWS_MESSAGE)
    sample = first[0]
    kept = [index for index, column in enumerate(sample) if _is_supported(column)]
    skipped = [name for index, name in enumerate(sample.column_names) if index not in kept]
    source.notes.add_names("Left out, because their cells hold lists or binary data", skipped)
    # Each column's name, and that of its field.
    origins = list(_name_elements(pa.schema([sample.field(index) for index in kept])))
    names = [name for name, _ in origins]
    comments, commented = extract_descriptions(comments, set(sample.column_names))
    descriptions = dict(descriptions or {})
    descriptions |= {n: f"{descriptions.get(n, '')}; {text}" for n, text in commented.items()}
    for comment in [*comments, *find_general_statements(descriptions.values())]:
        source.notes.add_remark([comment])

    def iter_blocks() -> Iterator[Block]:
        row_count = 0
        for chunk, progress in chain([first], chunks):
            columns = [part for index in kept for part in _convert_column(chunk[index])]
            row_numbers = np.arange(row_count, row_count := row_count + len(chunk)) + 1
            yield Block(pa.table(columns, names), row_numbers, progress)

    def rename_keys(values: Mapping[str, str]) -> dict[str, str]:
        return {name: values[origin] for name, origin in origins if values.get(origin)}

    decimal = source.options.decimal
    return Table(
        description,
        names,
        iter_blocks(),
        source.notes,
        units=rename_keys(units or {}),
        decimal_marks=dict.fromkeys(names, decimal) if decimal else {},
        declared_roles=rename_keys(roles or {}),
        column_descriptions=rename_keys(descriptions),
        literal_na_columns=set(names),
    )


def _name_elements(schema: pa.Schema) -> Iterator[tuple[str, str]]:
    """Yield a name for each scalar and each element of a vector, with the name of its field."""
    lengths = {field.name: getattr(field.type, "list_size", None) for field in schema}
    check_column_count(sum(length or 1 for length in lengths.values()))
    suffixes = {
        name: [""] if length is None else [f"_{index + 1}" for index in range(length)]
        for name, length in lengths.items()
    }
    companions = find_companions(schema.names) if any(lengths.values()) else {}
    for name, (feature, parsed) in companions.items():
        # Fermi's catalogues store a pair of errors for each value.
        if parsed.kind == "error" and len(suffixes[name]) == 2 * len(suffixes[feature]):
            suffixes[name] = [
                f"{s}_{side}" for s in suffixes[feature] for side in ("lower", "upper")
            ]
    for name in schema.names:
        yield from ((normalize_text(name) + suffix, name) for suffix in suffixes[name])


def _is_supported(column: pa.ChunkedArray) -> bool:
    data_type = column.type
    if pa.types.is_fixed_size_list(data_type):
        return pa.types.is_primitive(data_type.value_type) and data_type.list_size > 0
    if "binary" in str(data_type):  # some writers store text without declaring it
        with suppress(pa.ArrowException):
            return bool(pc.all(pc.utf8_is_printable(column.cast(pa.string()))).as_py())
        return False
    return not (pa.types.is_nested(data_type) or isinstance(data_type, pa.BaseExtensionType))


def _convert_column(column: pa.ChunkedArray) -> list[pa.ChunkedArray]:
    """Return columns of the types that a Block may hold, one for each element of a vector."""
    data_type = column.type
    if pa.types.is_fixed_size_list(data_type):
        return [pc.list_element(column, index) for index in range(data_type.list_size)]
    if pa.types.is_dictionary(data_type):
        return _convert_column(column.cast(data_type.value_type))
    if data_type == pa.float16():
        return [column.cast(pa.float32())]
    if pa.types.is_primitive(data_type):
        return [column]
    text = column.cast(pa.string())
    return [pc.if_else(pc.equal(text, ""), None, text)]


def convert_array(values: np.ndarray, mask: np.ndarray | None = None) -> pa.Array:
    """Convert a NumPy column, whose cells may be vectors. Other objects become lists."""
    if values.dtype.kind in "OcV" and not all(isinstance(cell, str) for cell in values):
        return pa.nulls(len(values), pa.list_(pa.null()))
    flat = np.ascontiguousarray(values, values.dtype.newbyteorder("=")).ravel()
    array = pa.array(flat, mask=None if mask is None else mask.ravel())
    return array if values.ndim == 1 else pa.FixedSizeListArray.from_arrays(array, values[0].size)
