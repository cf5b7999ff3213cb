"""Reading new samples against a training table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wineclass as wc
from wineclass.core.exceptions import InputError
from wineclass.io import ErrorColumn, SampleChunks


@pytest.fixture
def reference(read, oils):
    return read(oils)


def read_text(text, reference, **options):
    return wc.read_samples(text.encode(), reference, name="new.csv", **options)


def test_read_samples_other_order_and_case(reference):
    data = read_text(
        "STEROLS;note;oleic_acid;sample id;iron\n1800,5;ok;75,25;007;<0,5\n", reference
    )
    assert data.X.to_dict("index") == {"007": {"Oleic acid": 75.25, "Iron": 0.5, "Sterols": 1800.5}}
    assert data.limits.iloc[0].tolist() == [0, -1, 0]
    assert data.y is None


def test_read_samples_errors_and_log_scale(reference):
    text = "Oleic acid,Iron,Sterols,Sterols_err\n75,1,1000,10\n76,2,0,1\n"
    data = read_text(text, reference.log_scale(["Sterols"]))
    np.testing.assert_allclose(data.X["Sterols"], [3, np.log10(reference.X["Sterols"].min())])
    assert data.limits["Sterols"].tolist() == [0, -1]
    assert data.errors["Sterols"].iloc[0] == pytest.approx(0.01 / np.log(10))
    assert "no logarithm" in data.notes[-1]


def test_read_samples_sentinels_by_training_range(reference):
    data = read_text("Oleic acid,Iron,Sterols\n99,-99,999\n", reference)
    np.testing.assert_array_equal(data.X, [[99, np.nan, 999]])


def test_read_samples_keeps_empty_rows(reference):
    data = read_text("id,Oleic acid,Iron,Sterols\na,,,\nb,75,,1800\nc,n.d.,,\nd,,,\n", reference)
    assert data.X.index.tolist() == list("abcd")


def test_read_samples_selected_features(reference):
    data = read_text("Oleic acid,Iron\n75,1\n", reference.select(["Iron"]))
    assert data.X.to_dict("list") == {"Iron": [1]}


def test_read_samples_training_table_without_file():
    wine = wc.load_wine()
    data = read_text(pd.concat([wine.y, wine.X], axis=1).to_csv(), wine)
    np.testing.assert_array_equal(data.X, wine.X)


def test_read_samples_numeric_names(read):
    reference = read("class,400,500\n" + "a,0.1,0.2\nb,0.3,0.1\n" * 4)
    assert read_text("500.0,400.00\n0.5,0.4\n", reference).X.iloc[0].to_dict() == {
        "400": 0.4,
        "500": 0.5,
    }


@pytest.mark.parametrize("row", ["1.5,2.5", "1,1.5,2.5", "?,1.5,2.5", ",1.5,2.5"])
def test_read_samples_by_position(read, row):
    reference = read("1,1.1,2.1\n2,3.1,4.1\n" * 4)
    assert read_text(row, reference).X.to_numpy().tolist() == [[1.5, 2.5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Oleic acid,Sterols\n75,1800\n", "new.csv has no column “Iron”, which t.csv has"),
        ("75,1,1800\n", "no row names its columns"),
        ("Oleic acid,Iron,Sterols\n" + "75,high,1800\n" * 3, r"“Iron” holds text .*\(row 2\)"),
    ],
)
def test_read_samples_mismatched_columns(reference, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text, reference)


@pytest.mark.parametrize(
    "header", ["Fe ({0}),Zn ({0})", "Fe,Zn\n{0},{0}"], ids=["in the name", "in a row"]
)
def test_read_samples_refuses_other_unit(read, header):
    reference = read(header.format("mg/L") + "\n1.5,2.5\n")
    with pytest.raises(InputError, match="mg/L"):
        read_text(header.format("µg/L") + "\n1500,2500\n", reference)


@pytest.mark.usefixtures("small_chunks")
def test_sample_chunks_equal_whole_file(reference, oils):
    text = pd.concat([oils.iloc[:, 2:]] * 20).to_csv(index=False) + "75,-999,?\n"
    chunks = SampleChunks(text.encode(), reference, name="new.csv")
    parts = [chunk.X for chunk in chunks]
    whole = read_text(text, reference)
    assert len(parts) > 5
    pd.testing.assert_frame_equal(pd.concat(parts), whole.X)
    assert (chunks.notes, chunks.progress) == (whole.reading.notes, 1)


@pytest.mark.slow
def test_read_samples_replays_steps_of_model(reference):
    training = reference.derive({"ratio": "Sterols / `Oleic acid`"}).select(["ratio"])
    model = wc.fit_model(wc.Method("neighbors"), training)
    data = read_text("Oleic acid,Sterols,Sterols_err\n80,1600,8\n", model)
    assert (data.X["ratio"].tolist(), data.errors["ratio"].tolist()) == ([20], [0.1])


def test_read_samples_lists_missing_values(reference):
    data = read_text("Oleic acid,Iron,Sterols\n75,1,1800\n?,-999,1800\n75,1,\n", reference)
    assert data.extra_columns["missing_values"].tolist() == ["", "Oleic acid; Iron", "Sterols"]


@pytest.mark.parametrize(("last_row", "is_missing"), [("20.5,19.5", False), ("99,99", True)])
def test_read_samples_positive_sentinel_from_training_table(read, last_row, is_missing):
    training = read(f"u,g\n19.5,18.5\n21.5,20.5\n{last_row}\n")
    data = read_text("u,u_err,g\n99,0.1,19.5\n99,99,19.5\n99,0.1,99\n98,0.1,19.5\n", training)
    assert data.X["u"].isna().tolist() == [is_missing, True, True, False]


@pytest.mark.parametrize(("first_cell", "limit"), [("0.9", 0.7), ("<0.2", 0.2)])
def test_read_samples_nondetect_from_training_table(read, first_cell, limit):
    data = read_text("Pb,Zn\n<LOD,1.5\n", read(f"Pb,class\n{first_cell},a\n0.7,b\n5.5,b\n"))
    assert (data.X["Pb"].tolist(), data.limits["Pb"].tolist()) == ([limit], [-1])


def test_read_samples_inherits_error_settings(read):
    settings = {"spread": ErrorColumn("Fe", 2, "relative %")}
    training = read("Fe,Zn,spread\n50.5,1.5,4\n", error_columns=settings)
    text = "spread,Zn,Fe\n4,1.5,50.0\n"
    assert read_text(text, training).errors["Fe"].tolist() == [1]
    assert read_text(text, training, coverage_factor=4).errors["Fe"].tolist() == [0.5]


def test_read_samples_does_not_inherit_percent_signs(read):
    training = read("Fe,Fe_err\n50.5,4%\n")
    assert read_text("Fe,Fe_err\n50.0,4\n", training).errors["Fe"].tolist() == [4]


def test_read_samples_correlations(read):
    data = read_text("b,a,a_err,b_err,a_b_corr\n2.5,1.5,1,2,0.5\n", read("a,b\n1.5,2.5\n"))
    assert data.error_covariances.tolist() == [[[1, 1], [1, 4]]]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["U1_1", "U1_2", "U2_1", "U2_2"], [0, 0, 1, 1]),
        (["U_rep1", "U_rep2", "V", "W"], [0, 0, 1, 2]),
        (["new_1", "new_2", "new_3", "new_4"], None),
        (["Puglia_1", "Puglia_2", "other_1", "other_2"], None),
    ],
)
def test_read_samples_groups(reference, ids, expected):
    text = "sample,Iron\n" + "".join(f"{name},1.5\n" for name in ids)
    groups = read_text(text, reference.select(["Iron"])).groups
    assert (groups if groups is None else groups.tolist()) == expected


def test_read_samples_keeps_text_columns_exactly(reference):
    text = "Iron,gaia,vial,ra,claim\nmg,,,deg,\n1.5,5853498713190525697,007,10.25,Puglia\n2.5,,,,\n"
    data = read_text(text, reference.select(["Iron"]), keep=["gaia", "vial", "RA", "claim"])
    assert data.extra_columns.iloc[0].tolist() == [5853498713190525697, "007", 10.25, "Puglia", ""]
    assert data.extra_columns.iloc[1, :4].isna().all()
    assert (data.X.index.name, data.units["ra"]) == ("row", "deg")


@pytest.mark.parametrize("cell", ["<3", "≥3", "3 U", "BDL (3)", "OVER (3)"])
def test_read_samples_keeps_limits_in_kept_columns(reference, cell):
    data = read_text(f"id,Iron\nA,{cell}\nB,1.5", reference.select(["Iron"]), keep=["Iron"])
    assert data.extra_columns["Iron"].tolist() == [cell, "1.5"]


def test_read_samples_keeps_stored_types(reference, tmp_path):
    kept = {
        "big": pa.array([2**64 - 1, None], pa.uint64()),
        "single": pa.array([1.5, None], pa.float32()),
        "flag": pa.array([True, None]),
        "time": pa.array([0, None], pa.timestamp("ms")),
    }
    pq.write_table(pa.table({"Iron": [1.5, 2.5], **kept}), path := tmp_path / "new.parquet")
    data = wc.read_samples(path, reference.select(["Iron"]), keep=list(kept))
    assert pa.Table.from_pandas(data.extra_columns).select(list(kept)).equals(pa.table(kept))


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.slow
def test_sample_chunks_share_types_and_groups(reference):
    rows = [f"S{row // 3}_{row % 3},1.5,{row if row < 300 else ''}\n" for row in range(600)]
    text, training = "sample,Iron,plate\n" + "".join(rows), reference.select(["Iron"])
    chunks = list(SampleChunks(text.encode(), training, keep=["plate"]))
    assert len(chunks) > 3
    assert {str(chunk.extra_columns["plate"].dtype) for chunk in chunks} == {"Int64"}
    assert pd.concat([chunk.group_ids for chunk in chunks]).nunique() == 200
    with pytest.raises(InputError, match="row 602 holds “lost”"):
        list(SampleChunks(f"{text}T,1.5,lost\n".encode(), training, keep=["plate"]))


@pytest.mark.parametrize("text", ["id,Fe\n,%\nA,1.5\n", "id,Fe,Units\nA,1.5,%\n"])
def test_read_samples_refuses_unit_other_than_in_training_name(read, text):
    with pytest.raises(InputError, match="“Fe” is in “%”, but in “ppm”"):
        read_text(text, read("class,Fe (ppm)\na,1.5\nb,2.5\n"))


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.slow
def test_sample_chunks_refuse_late_detection_limits(reference):
    text = "id,Iron\n" + "".join(f"S{row},<LOD\nT{row},1.5\n" for row in range(300)) + "LOD,0.1\n"
    with pytest.raises(InputError, match="row 602 states detection limits"):
        list(SampleChunks(text.encode(), reference.select(["Iron"])))


@pytest.mark.usefixtures("small_chunks")
def test_sample_chunks_refuse_late_percentages_in_column_of_fractions(reference):
    content = ("Iron,Iron_rel_err\n" + "50.0,0.5\n" * 300 + "50.0,4\n" * 600).encode()
    with pytest.raises(InputError, match="“Iron_rel_err” are implausibly large"):
        list(SampleChunks(content, reference.select(["Iron"])))


def test_read_samples_short_sentinel_by_training_range(read):
    data = read_text("a,b\n-9.99,-9.99\n", read("a,b\n1.5,-8.5\n2.5,3.5\n"))
    np.testing.assert_array_equal(data.X, [[np.nan, -9.99]])


def make_spectra_csv(positions, template="{:g}", transpose=False):
    values = np.random.default_rng(0).random((4, len(positions))).round(4)
    table = pd.DataFrame(values, list("abcd"), list(map(template.format, positions)))
    return table.T.to_csv(index_label="Wavenumber") if transpose else table.to_csv(index_label="id")


LAYOUTS = [{}, {"template": "{:g} cm-1"}, {"transpose": True}]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "positions",
    [np.arange(1200, 1000, -2) + 0.3, np.arange(1000, 1204, 4)],
    ids=["shifted", "coarse"],
)
def test_read_samples_interpolates_table_to_training_axis(read, layout, positions):
    training = read(make_spectra_csv(axis := np.arange(1200, 1000, -2), **layout))
    text = make_spectra_csv(positions, **layout)
    samples, order = read_text(text, training), np.argsort(positions)
    expected = [np.interp(axis, positions[order], row[order]) for row in read(text).X.to_numpy()]
    assert samples.features == training.features
    np.testing.assert_allclose(samples.X, expected)
    assert "interpolated linearly" in " ".join(samples.notes)


@pytest.mark.slow
def test_read_samples_interpolates_errors_and_gaps(read):
    training, positions = read(make_spectra_csv(range(1001, 1061, 2))), range(1000, 1062, 2)
    cells = ["", *(f"{position}±{position / 100}" for position in positions[1:])]
    text = f"id,{','.join(map(str, positions))}\nA,{','.join(cells)}\n"
    samples, expected = read_text(text, training), np.r_[np.nan, 1003:1061:2]
    np.testing.assert_allclose(samples.X.iloc[0], expected)
    np.testing.assert_allclose(samples.errors.iloc[0], expected / 100)


@pytest.mark.parametrize(
    ("positions", "template"),
    [
        (range(1200, 1002, -2), "{:g}"),
        (np.r_[1200:1150:-2, 1100:1000:-2], "{:g}"),
        (range(1200, 1000, -2), "{:g} nm"),
    ],
    ids=["shorter", "gap", "unit"],
)
def test_read_samples_refuses_axis_that_does_not_cover(read, positions, template):
    training = read(make_spectra_csv(range(1200, 1000, -2), "{:g} cm-1"))
    with pytest.raises(InputError, match=f"does not cover .* {len(positions)} channels from 1200"):
        read_text(make_spectra_csv(positions, template), training)


@pytest.mark.parametrize(
    ("cell", "value", "limit", "is_unreadable"),
    [
        *((cell, 7.5, 1, True) for cell in ("OVER", "inf", "Saturated", ">ULOQ", "OVRFLW")),
        *((cell, 2500, 1, False) for cell in (">2500", "OVER (2500)", ">ULOQ (2500)", ">2500 mg")),
        *((cell, 2500, 0, False) for cell in ("2 500 mg", "2500mg", "2\xa0500 mg")),
        *((cell, np.nan, 0, True) for cell in ("2 500 g", "2,500 mg", "spilled", "-inf", "12-14")),
        *((cell, np.nan, 0, False) for cell in ("", "NA", "-", "-999")),
    ],
)
def test_read_samples_over_range_and_unreadable_cells(read, cell, value, limit, is_unreadable):
    training = read("Pb (mg),class\n1.5,a\n7.5,b\n")
    data = read_text(f"id\tPb\nA\t{cell}\nB\t1.5\n", training)
    np.testing.assert_array_equal(data.X.iloc[:, 0], [value, 1.5])
    assert (0 if data.limits is None else data.limits.iloc[0, 0]) == limit
    flags = data.has_unreadable_cells
    assert ([False] * 2 if flags is None else flags.tolist()) == [is_unreadable, False]


def test_read_samples_over_range_as_in_training_table_is_readable(read):
    training = read("Pb,class\n1.5,a\n7.5,b\nOVER,b\n")
    assert (training.X["Pb"].iloc[2], training.limits["Pb"].iloc[2]) == (7.5, 1)
    assert read_text("id,Pb\nA,OVER\n", training).has_unreadable_cells is None
