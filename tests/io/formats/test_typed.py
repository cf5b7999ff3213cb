"""Parquet, ARFF and MATLAB files, which declare their columns."""

import io
import struct
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.io
from scipy.io.matlab import MatlabObject

import wineclass as wc
from wineclass.core.exceptions import InputError
from wineclass.io.cells.table import Options
from wineclass.io.sources import File
from wineclass.io.writing import open_table_writer

X = np.random.default_rng(0).normal(size=(12, 4))
CLASSES = np.repeat([1, 2, 3], 4)


def make_mat(**variables):
    scipy.io.savemat(file := io.BytesIO(), variables, do_compression=True)
    return file.getvalue()


def test_read_parquet_categories_and_units(tmp_path, oils):
    with open_table_writer(path := tmp_path / "t.parquet") as writer:
        writer.write(oils.astype({"Origin": "category"}), units={"Iron": "mg/kg"})
    data = wc.read_table(path)
    np.testing.assert_array_equal(data.X, oils.iloc[:, 2:])
    assert (data.y.tolist(), data.units) == (oils["Origin"].tolist(), {"Iron": "mg/kg"})


def test_read_parquet_exact_ids(read):
    frame = pd.DataFrame({"source_id": [2**62 + 1, 2**62 + 3], "x": [0.1, 0.2], "class": [1, 2]})
    ids = read(frame.to_parquet(), name="t.parquet").X.index
    assert list(map(int, ids)) == [2**62 + 1, 2**62 + 3]


@pytest.mark.parametrize("name", ["vat", None])
def test_read_parquet_index_is_no_feature(read, oils, name):
    oils.index = pd.Index(np.random.default_rng(0).permutation(500)[:24], name=name)
    data = read(oils.drop(columns="Sample ID").to_parquet(), name="t.parquet")
    assert data.features == list(oils.columns[2:])


def test_read_parquet_column_types():
    columns = {
        "key": pa.array([uuid.UUID(int=n).bytes for n in (1, 2)], pa.uuid()),
        "blob": [b"\xff\0", b"\1"],
        "curve": [[1.5], [2.5, 3.5]],
        "class": [b"NA", b""],
        "kind": pa.array(["a", "b"]).dictionary_encode(),
        "flux": pa.array([[1.5, 2.5], [3.5, None]], pa.list_(pa.float64(), 2)),
    }
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO())
    with File(file.getvalue(), "upload").open_table(Options()) as table:
        block = table.read_all()
    assert block.cells.to_pydict() == {
        "class": ["NA", None],
        "kind": ["a", "b"],
        "flux_1": [1.5, 3.5],
        "flux_2": [2.5, None],
    }
    assert "class" in table.literal_na_columns
    assert "“key”, “blob”, “curve”" in table.notes.format_sentences()[0]


def test_read_parquet_only_lists(read):
    with pytest.raises(InputError, match="no column of numbers or text"):
        read(pd.DataFrame({"curve": [[1], [2]]}).to_parquet(), name="t.parquet")


def test_read_parquet_refuses_transpose(oils):
    file = File(oils.to_parquet(), "t.parquet")
    with pytest.raises(InputError, match="transposed"), file.open_table(Options(transpose=True)):
        pass


def test_read_arff_dense(read):
    text = r"""% a comment
        @RELATION oils
        @attribute name string
        @attribute taken date "yyyy-MM-dd"
        @attribute color {red, green}
        @attribute 'oleic acid' integer
        @attribute from{'Côte d\'Azur, 5%', Puglia, unused}
        @data
        a, 2024-03-01, red, 9.65, 'Côte d\'Azur, 5%'
        % another comment
        b, "2024-03-02", red, ?, Puglia % a trailing comment

        c 2024-03-02 green 3 Puglia
        """
    data = read(text, name="t.arff")
    assert data.y.to_dict() == {"a": "Côte d'Azur, 5%", "b": "Puglia", "c": "Puglia"}
    np.testing.assert_array_equal(data.X, [[9.65], [np.nan], [3]])


def test_read_arff_sparse(read):
    header = "@relation r\n@attribute x real\n@attribute z real\n@attribute c {a,b}\n@data\n"
    data = read(header + "{0 1.5}\n{1 2.5, 2 b}\n{}\n{0 ?, 2 'b'}\n", name="t.arff")
    np.testing.assert_array_equal(data.X, [[1.5, 0], [0, 2.5], [0, 0], [np.nan, 0]])
    assert data.y.tolist() == ["a", "b", "a", "b"]
    with pytest.raises(InputError, match="row 7 has 2 of 3 values"):
        read(header + "1,2,a\n1,b\n", name="t.arff")


@pytest.mark.slow
@pytest.mark.parametrize(
    "variables",
    [
        {"X": X, "y": CLASSES},
        {"X": X.T, "cultivar": CLASSES[:, np.newaxis] * 1.0},
        {"inputs": X.T, "targets": np.eye(3)[CLASSES - 1].T},
        {"wine": {"data": X, "sugar": X.sum(axis=1), "class": CLASSES, "title": "Wines"}},
    ],
)
def test_read_matlab_matrix_and_labels(read, variables):
    data = read(make_mat(**variables), name="t.mat")
    np.testing.assert_array_equal(data.X, X)
    assert data.y.tolist() == CLASSES.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [object, str])
def test_read_matlab_text_variables(read, dtype):
    species = np.array(["oak", "birch", "ash"], dtype)[CLASSES - 1]
    data = read(make_mat(meas=X, species=species, axis=[400, 402, 404, 406.5]), name="t.mat")
    assert (data.features, data.y.tolist()) == (["400", "402", "404", "406.5"], species.tolist())


@pytest.mark.slow
@pytest.mark.parametrize("matrix", [X[:7], X[:7].T, X[:1]])
def test_read_samples_matlab_by_position(read, matrix):
    training = read(make_mat(X=X, y=CLASSES), name="t.mat")
    samples = wc.read_samples(make_mat(unknown=matrix), training, name="new.mat")
    np.testing.assert_array_equal(samples.X, X[: matrix.size // 4])


@pytest.mark.slow
def test_read_matlab_unsupported_files(read):
    with pytest.raises(InputError, match="no numeric matrix"):
        read(make_mat(title="Wines"), name="t.mat")
    with pytest.raises(InputError, match="save -v7"):
        read(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + bytes(400), name="t.mat")


@pytest.mark.slow
def test_read_matlab_invalid_data_type(read):
    scipy.io.savemat(file := io.BytesIO(), {"X": X})
    content = bytearray(file.getvalue())
    content[content.index(X.tobytes("F")) - 8] = 200  # crashes scipy.io.loadmat
    with pytest.raises(InputError, match="damaged"):
        read(bytes(content), name="t.mat")


def make_cell(*rows):
    cell = np.empty((len(rows), len(rows[0])), object)
    for row, column in np.ndindex(cell.shape):
        cell[row, column] = rows[row][column]
    return cell


@pytest.mark.slow
@pytest.mark.parametrize("is_object", [False, True])
def test_read_matlab_eigenvector_dataset(read, is_object):
    empty, ids = np.empty((0, 0)), np.array([f"K{row:02d}" for row in range(12)])
    lookup = make_cell([0, "Class 0"], [1, "oak"], [2, "birch"], [3, "ash"])
    fields = {
        "data": X,
        "label": make_cell([ids, "names"], [empty, empty]),
        "axisscale": make_cell([empty, empty], [np.arange(900, 908, 2), "nm"]),
        "class": make_cell([CLASSES, "wood"], [empty, empty]),
        "classlookup": make_cell([lookup], [empty]),
    }
    record = np.array([[tuple(fields.values())]], [(name, object) for name in fields])
    data = read(
        make_mat(nir=MatlabObject(record, "dataset") if is_object else fields), name="t.mat"
    )
    assert data.features == ["900", "902", "904", "906"]
    assert data.y.to_dict() == dict(zip(ids, np.repeat(["oak", "birch", "ash"], 4), strict=True))


@pytest.mark.slow
def test_read_matlab_matrix_beside_object(read):
    def make_element(data_type, body):
        return struct.pack("<2I", data_type, len(body)) + body + bytes(-len(body) % 8)

    scipy.io.savemat(file := io.BytesIO(), {"X": X})
    content, opaque_class = file.getvalue(), 17
    names = b"".join(make_element(1, name) for name in (b"note", b"MCOS", b"string"))
    opaque = make_element(6, struct.pack("<2I", opaque_class, 0)) + names + content[128:]
    data = read(content + make_element(14, opaque), name="t.mat")
    np.testing.assert_array_equal(data.X, X)
    assert "string, table or categorical objects" in data.notes[0]
