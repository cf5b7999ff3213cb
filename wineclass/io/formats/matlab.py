"""MATLAB files with a matrix of measurements, and vectors of labels, ids or feature names."""

import pickle
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from wineclass.core.exceptions import FileError
from wineclass.core.text import quote_text
from wineclass.io.cells.size_limits import MAX_CELLS, check_column_count, check_limit
from wineclass.io.cells.table import Input, Table, format_cell, make_default_names, select_sheet
from wineclass.io.formats.base import (
    convert_array,
    make_damage_error,
    make_typed_table,
    translate_parser_errors,
)
from wineclass.io.names.matching import is_label_name

LOAD_SCRIPT = """
import io, pickle, sys, scipy.io
variables = scipy.io.loadmat(io.BytesIO(sys.stdin.buffer.read()), simplify_cells=True)
pickle.dump(variables, sys.stdout.buffer)
"""


def read_matlab(source: Input) -> Table:
    """Read the largest matrix, with the variables that match its rows or its columns."""
    variables = _load_variables(source)
    matrices = {n: v for n, v in variables.items() if v.ndim == 2 and v.dtype.kind in "iuf"}
    feature_count = len(source.options.expected_names)
    if not matrices:  # a single sample
        matrices = {n: v[np.newaxis] for n, v in variables.items() if v.shape == (feature_count,)}
    if not matrices:
        raise FileError(
            "has no numeric matrix; export a MATLAB table with writetable, or save a matrix"
            " and a vector of labels."
        )
    names = sorted(matrices, key=lambda n: (_is_one_hot(matrices[n]), -matrices[n].size))
    matrix_name = names[select_sheet(names, source.options.sheet, 0, None, "matrix")]
    matrix = np.atleast_2d(variables.pop(matrix_name))
    vectors = {n: v for n, value in variables.items() if (v := _make_vector(value)) is not None}
    labels = [name for name, vector in vectors.items() if 2 * len(set(vector)) <= len(vector)]
    labels.sort(key=lambda name: not (name in ("y", "Y") or is_label_name(name)))

    if (transpose := source.options.transpose) is None:
        lengths = {len(vectors[name]) for name in labels} or {feature_count}
        has_match = [length in lengths for length in matrix.shape]
        transpose = has_match == ([False, True] if labels else [True, False])
    matrix = matrix.T if transpose else matrix
    check_column_count(matrix.shape[1])
    row_vectors = {name: vector for name, vector in vectors.items() if len(vector) == len(matrix)}
    name_vectors = [
        name
        for name, vector in vectors.items()
        if len(set(vector)) == len(vector) == matrix.shape[1] and name not in row_vectors
    ][:1]
    feature_names = make_default_names(matrix.shape[1])
    if name_vectors:
        feature_names = list(map(format_cell, vectors[name_vectors[0]].tolist()))
    unused = [name for name in variables if name not in [*row_vectors, *name_vectors]]
    source.notes.add_names("Other variables are left out", unused)

    roles = {name: "ignored" for name, vector in row_vectors.items() if vector.dtype.kind != "U"}
    roles |= dict.fromkeys([name for name in labels if name in row_vectors][:1], "label")
    columns = list(map(convert_array, [*matrix.T, *row_vectors.values()]))
    chunks = iter([(pa.table(columns, [*feature_names, *row_vectors]), 1.0)])
    description = f"MATLAB, matrix {quote_text(matrix_name)}"
    if transpose:
        description += ", transposed"
    source = replace(source, options=replace(source.options, transpose=None))
    table = make_typed_table(description, chunks, source, roles=roles)
    return replace(table, has_header=bool(name_vectors))


def _load_variables(source: Input) -> dict[str, np.ndarray]:
    """Run SciPy's reader in a child process, because a damaged file can crash it."""
    from scipy.io import matlab

    with translate_parser_errors():
        if matlab.matfile_version(source.stream)[0] == 2:
            raise FileError("is a MAT-file of version 7.3; save it again with save -v7.")
        with suppress(TypeError):  # whosmat fails on a string or table object
            cell_count = sum(prod(shape) for _, shape, _ in matlab.whosmat(source.stream))
            check_limit(cell_count, MAX_CELLS, "cells", "save fewer variables")
    source.stream.seek(0)
    command = [sys.executable, "-P", "-c", LOAD_SCRIPT]
    child = subprocess.run(command, input=source.stream.read(), capture_output=True)
    if child.returncode:
        lines = child.stderr.decode(errors="replace").splitlines()
        raise make_damage_error(lines[-1] if child.returncode == 1 else "an invalid data element")
    with translate_parser_errors():
        return dict(_flatten_fields(pickle.loads(child.stdout)))


def _flatten_fields(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    from scipy.io.matlab import MatlabObject, MatlabOpaque

    for name, value in fields.items():
        if isinstance(value, dict):
            is_dataset = value.keys() >= {"data", "label", "axisscale", "class"}
            yield from _flatten_fields(
                _unpack_dataset(value) if is_dataset else value, f"{prefix}{name}."
            )
        elif isinstance(value, MatlabOpaque):
            yield "string, table or categorical objects", np.array(None)
        elif isinstance(value, MatlabObject):  # a struct with a class
            yield from _flatten_fields({name: vars(value.flat[0])}, prefix)
        elif not name.startswith("_"):
            yield prefix + name, value if isinstance(value, np.ndarray) else np.array(None)


def _unpack_dataset(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the matrix of an Eigenvector DataSet, with its first set of each kind of label."""

    def get_first_set(name: str, dimension: int) -> Any:
        return np.asarray(fields[name], object)[dimension].flat[0]

    classes = np.asarray(get_first_set("class", 0))
    if "classlookup" in fields and classes.size:
        lookup = np.ravel(fields["classlookup"])[0]  # rows of a number and its name
        names = {0: ""} | {number: name for number, name in np.reshape(lookup, (-1, 2)) if number}
        classes = np.array([names.get(number, format_cell(number)) for number in classes.tolist()])
    return {
        "data": fields["data"],
        "sample": get_first_set("label", 0),
        "class": classes,
        "axisscale": get_first_set("axisscale", 1),
        "label": get_first_set("label", 1),
    }


def _is_one_hot(matrix: np.ndarray) -> bool:
    """Return whether a matrix holds the targets of a network, with the classes along one side."""
    class_axis = int(np.argmin(matrix.shape))
    return bool(np.isin(matrix, (0, 1)).all() and (matrix.sum(class_axis) == 1).all())


def _make_vector(value: np.ndarray) -> np.ndarray | None:
    """Return numbers, text or one-hot targets as a vector, and None for other variables."""
    if value.dtype.kind in "iuf" and value.ndim == 2 and value.size and _is_one_hot(value):
        return value.argmax(int(np.argmin(value.shape))) + 1
    if value.ndim != 1 or not value.size:
        return None
    if value.dtype.kind in "UO":  # an empty cell is an empty array
        return np.array([str(cell).strip() if np.isscalar(cell) else "" for cell in value])
    return value if value.dtype.kind in "iuf" else None
