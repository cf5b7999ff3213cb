"""Parquet, read in batches."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from wineclass.io.cells.size_limits import check_column_count
from wineclass.io.cells.table import Input, Table
from wineclass.io.formats import metadata
from wineclass.io.formats.base import BLOCK_CELLS, Chunks, make_typed_table, translate_parser_errors
from wineclass.io.names.matching import is_label_name

UNNAMED_INDEX = "__index_level_0__"
ATTRIBUTES = ("unit", "description")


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
        header = _read_header(schema)
        units, descriptions = (metadata.get_column_attribute(header, key) for key in ATTRIBUTES)
        comments = metadata.list_table_comments(header.get("meta", {}))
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


def _read_header(schema: pa.Schema) -> dict[str, Any]:
    """Return the YAML header that astropy adds, or else the fields' metadata in its layout."""
    if yaml := (schema.metadata or {}).get(b"table_meta_yaml"):
        return metadata.parse_astropy_yaml(yaml.decode())
    columns = [
        {key: (field.metadata or {}).get(key.encode(), b"").decode() for key in ATTRIBUTES}
        | {"name": field.name}
        for field in schema
    ]
    return {"datatype": columns}
