"""Parquet, read in batches."""

import pyarrow as pa
import pyarrow.compute as pc

from wineclass.io.cells.size_limits import check_column_count
from wineclass.io.cells.table import Input, Table
from wineclass.io.formats import metadata
from wineclass.io.formats.base import BLOCK_CELLS, Chunks, make_typed_table, translate_parser_errors
from wineclass.io.names.matching import is_label_name

UNNAMED_INDEX = "__index_level_0__"


def read_parquet(source: Input) -> Table:
    """Open a Parquet file. A numeric pandas index is an id, not a feature."""
    import pyarrow.parquet

    def iter_chunks() -> Chunks:
        row_count = 0
        for batch in parquet.iter_batches(BLOCK_CELLS // max(1, len(schema)), use_threads=False):
            row_count += len(batch)
            chunk = _apply_masks(pa.table(batch.columns, names))
            yield chunk, row_count / max(row_count, parquet.metadata.num_rows)

    with translate_parser_errors():
        parquet = pyarrow.parquet.ParquetFile(source.stream, buffer_size=2**16, pre_buffer=False)
        schema = parquet.schema_arrow
        index_columns = (schema.pandas_metadata or {}).get("index_columns", [])
        units, descriptions, comments = _read_metadata(source, schema)
    check_column_count(len(schema))
    names = ["index" if name == UNNAMED_INDEX else name for name in schema.names]
    id_names = [
        field.name
        for field in schema
        if field.name in index_columns
        and field.name != UNNAMED_INDEX
        and pa.types.is_primitive(field.type)
        and not is_label_name(field.name)
    ]
    roles = dict.fromkeys(id_names, "ignored") | dict.fromkeys(id_names[:1], "id")
    return make_typed_table("Parquet", iter_chunks(), source, units, roles, comments, descriptions)


def _apply_masks(chunk: pa.Table) -> pa.Table:
    """Replace the masks that astropy stores in columns named X.mask by nulls in X."""
    for field in chunk.schema:
        name = field.name.removesuffix(".mask")
        if field.type == pa.bool_() and name != field.name and name in chunk.column_names:
            values = pc.if_else(chunk[field.name], None, chunk[name])
            chunk = chunk.set_column(chunk.column_names.index(name), name, values)
            chunk = chunk.drop_columns(field.name)
    return chunk


def _read_metadata(
    source: Input, schema: pa.Schema
) -> tuple[dict[str, str], dict[str, str], list[str]]:
    """Return the units, descriptions and comments that astropy stores, or else the fields'."""
    if b"table_meta_yaml" in (schema.metadata or {}):
        from astropy.table import Table as AstropyTable

        table = AstropyTable.read(source.stream, format="parquet", schema_only=True)
        return *metadata.get_units_and_descriptions(table), metadata.list_table_comments(table.meta)
    units, descriptions = (
        {field.name: (field.metadata or {}).get(key, b"").decode() for field in schema}
        for key in (b"unit", b"description")
    )
    return units, descriptions, []
