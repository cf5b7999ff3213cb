"""Weka's ARFF. Cells stay text, so a declared type never rounds or rejects a value."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from wineclass.io.cells.size_limits import check_column_count
from wineclass.io.cells.table import Block, Input, Row, Table
from wineclass.io.formats.base import make_damage_error
from wineclass.io.formats.text import iter_parts, open_text, read_whole_lines
from wineclass.io.names.matching import is_label_name, normalize_text

QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
ATTRIBUTE = re.compile(rf"(?i)\s*@attribute\s+({QUOTED}|[^\s{{]+)\s*(\S.*)")
TOKEN = re.compile(rf"""{QUOTED}|%.*|[^,\t%{{}}\s][^,\t%{{}}]*""")
SPARSE_CELL = re.compile(rf"(\d+)\s+({QUOTED}|[^,}}]+)")


def read_arff(source: Input) -> Table:
    """Open a dense or sparse ARFF file."""
    size, text = source.get_size(), open_text(source)
    names, defaults, is_nominal, header_size = [], [], False, 0
    while not (line := read_whole_lines(text, 0)).strip().lower().startswith("@data"):
        header_size += 1
        if not line:
            raise make_damage_error("no @data line")
        if line.startswith("%"):
            source.notes.add_remark([line.strip()])
        elif attribute := ATTRIBUTE.match(line):
            names.append(normalize_text(_unquote(attribute[1])))
            check_column_count(len(names))
            # A sparse row omits zeros, and the first value of a nominal attribute.
            is_nominal = attribute[2].startswith("{")
            defaults.append(next(chain(_split_cells(attribute[2]), [""])) if is_nominal else "0")

    def iter_blocks() -> Iterator[Block]:
        line_number = header_size + 1
        for part, progress in iter_parts(text, "", "\0", size):
            rows = {}
            for line in part.removesuffix("\n").split("\n"):
                line_number += 1
                if row := _parse_row(line.strip(), defaults, line_number):
                    rows[line_number] = row
            yield replace(Block.from_rows(list(rows.values()), rows, len(names)), progress=progress)

    has_named_label = any(map(is_label_name, names))
    roles = {names[-1]: "label"} if is_nominal and not has_named_label else {}
    blocks, notes = iter_blocks(), source.notes
    return Table("ARFF", names, blocks, notes, declared_roles=roles, literal_na_columns={*names})


def _parse_row(line: str, defaults: Row, line_number: int) -> Row:
    if not line.startswith("{"):
        row = list(_split_cells(line))
        if len(row) != len(defaults) and "," not in line:
            row = [_unquote(cell) for cell in re.findall(rf"{QUOTED}|\S+", line) if row]
        if row and len(row) != len(defaults):
            raise make_damage_error(f"row {line_number} has {len(row)} of {len(defaults)} values")
        return row
    row = defaults.copy()
    for index, cell in SPARSE_CELL.findall(line):
        if len(index) > 9 or int(index) >= len(row):
            raise make_damage_error(f"row {line_number} has a value for attribute {index}")
        row[int(index)] = _unquote(cell)
    return row


def _split_cells(line: str) -> Iterator[str]:
    return (_unquote(token) for token in TOKEN.findall(line) if not token.startswith("%"))


def _unquote(token: str) -> str:
    if len(token := token.strip()) > 1 and token[0] == token[-1] in "'\"":
        return re.sub(r"\\(.)", r"\1", token[1:-1])
    return "" if token == "?" else token
