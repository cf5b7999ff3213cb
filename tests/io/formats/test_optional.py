"""The formats of the extra `formats`, in files that are built byte by byte."""

import shutil
import struct
import sys

import numpy as np
import pandas as pd
import pytest

import wineclass as wc
from wineclass.core.exceptions import InputError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:spc_io")

AXIS = np.arange(1038.0, 999, -2)
VALUES = np.random.default_rng(0).random((4, 20)).astype("<f4")
ABSORBANCE_BLOCK, TRANSMITTANCE_BLOCK = 4, 5


def make_opus(values, block_type=ABSORBANCE_BLOCK):
    parameters = [
        ("NPT", 0, "i", 20),
        ("DPF", 0, "i", 1),
        ("CSF", 1, "d", 1),
        ("DXU", 3, "4s", b"WN"),
    ]
    parameters += [("FXV", 1, "d", AXIS[0]), ("LXV", 1, "d", AXIS[-1])]
    status = b"".join(
        struct.pack(f"<4s2h{code}", key.encode(), kind, struct.calcsize(code) // 2, value)
        for key, kind, code, value in parameters
    ) + b"END".ljust(8, b"\0")
    data_type, start = 15 | block_type << 10, 48
    header = b"\n\n\xfe\xfe" + struct.pack("<d3i", 920622, 24, 2, 2)
    directory = struct.pack(
        "<6i", data_type, 20, start, data_type | 16, len(status) // 4, start + 80
    )
    return header + directory + values.tobytes() + status


def make_spa(values):
    content = bytearray(b"Spectral Data File".ljust(1000, b"\0"))
    struct.pack_into("<BxII6xBxII", content, 304, 2, 400, 300, 3, len(content), values.nbytes)
    struct.pack_into("<3I2f", content, 404, len(values), 1, 17, AXIS[0], AXIS[-1])
    return bytes(content) + values.tobytes()


def make_spc(*rows):
    flags = 4 * (len(rows) > 1)
    header = struct.pack("<4BI2dI2B", flags, 0x4B, 0, 0x80, 20, AXIS[0], AXIS[-1], len(rows), 1, 2)
    parts = (struct.pack("<2BH28x", 0, 0x80, i) + row.tobytes() for i, row in enumerate(rows))
    return header.ljust(512, b"\0") + b"".join(parts)


@pytest.fixture
def directory(tmp_path):
    contents = {
        "olive/a.0": make_opus(VALUES[0]),
        "olive/b.SPA": make_spa(VALUES[1]),
        "rape/c.spc": make_spc(VALUES[2]),
        "rape/d.12": make_opus(VALUES[3]),
    }
    for name, content in contents.items():
        (path := tmp_path / "oils" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return tmp_path / "oils"


@pytest.mark.slow
@pytest.mark.parametrize("is_zipped", [False, True])
def test_read_table_instrument_files(directory, is_zipped):
    data = wc.read_table(
        shutil.make_archive(directory, "zip", directory) if is_zipped else directory
    )
    assert data.y.to_dict() == {"a": "olive", "b": "olive", "c": "rape", "d": "rape"}
    assert data.features == [f"{x:g}" for x in AXIS]
    assert set(data.units.values()) == {"absorbance"}
    np.testing.assert_array_equal(data.X, VALUES)


@pytest.mark.slow
def test_read_table_counts_exported_spectrum_once(directory):
    np.savetxt(directory / "olive" / "a.0.dpt", np.c_[AXIS, VALUES[0]])
    np.testing.assert_array_equal(wc.read_table(directory).X, VALUES)


@pytest.mark.slow
def test_read_samples_refuses_transmittance_against_absorbance(directory):
    with pytest.raises(InputError, match="“transmittance”, but in “absorbance”"):
        wc.read_samples(make_opus(VALUES[0], TRANSMITTANCE_BLOCK), wc.read_table(directory))


@pytest.mark.slow
def test_read_spc_with_several_spectra(read):
    np.testing.assert_array_equal(read(make_spc(*VALUES), name="t.spc").X, VALUES)


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["gzip", "xz", None])
@pytest.mark.parametrize("suffix", ["rds", "RData"])
def test_read_r_data_frame(tmp_path, oils, suffix, compression):
    import rdata

    frame = oils.set_index("Sample ID").astype({"Origin": "category"})
    frame.index = frame.index.astype(object)
    path = tmp_path / f"t.{suffix}"
    if suffix == "rds":
        rdata.write_rds(path, frame, compression=compression)
    else:
        rdata.write_rda(path, {"small": frame[:2], "oils": frame}, compression=compression)
    data = wc.read_table(path)
    assert data.y.to_dict() == frame["Origin"].to_dict()
    np.testing.assert_array_equal(data.X, oils.iloc[:, 2:])


@pytest.mark.slow
def test_read_r_data_frame_with_matrix_column(read):
    import rdata

    frame = rdata.conversion.convert_python_to_r_data(
        pd.DataFrame({"class": pd.Categorical(list("aabb")), "NIR": np.zeros(4)})
    )
    frame.object.value[1] = rdata.conversion.convert_python_to_r_object(VALUES.astype(float))
    data = read(rdata.unparser.unparse_data(frame), name="t.rds")
    assert (data.features[-1], data.classes) == ("NIR_20", ["a", "b"])
    np.testing.assert_array_equal(data.X, VALUES)


@pytest.mark.parametrize(
    ("module", "name", "content"),
    [
        ("brukeropus", "t.0", make_opus(VALUES[0])),
        ("spectrochempy_omnic", "t.spa", make_spa(VALUES[0])),
        ("spc_io", "t.spc", make_spc(VALUES[0])),
        ("rdata", "t.rds", b"X\n\0\0\0\3"),
    ],
    ids=["OPUS", "SPA", "SPC", "R"],
)
def test_read_table_names_missing_extra(read, monkeypatch, module, name, content):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=r'^[^\n]+ pip install "wineclass\[formats\]"\.$'):
        read(content, name=name)
