"""The detection of each column's role."""

import numpy as np
import pandas as pd
import pytest

import wineclass as wc
from wineclass.core.exceptions import InputError
from wineclass.io import AmbiguousLabel

ROW_COUNT = 60
rng = np.random.default_rng(0)
CLASSES = ["a", "b", "c"] * 20


def make_values():
    return rng.uniform(1, 9, ROW_COUNT).round(3)


def make_frame(**columns):
    return pd.DataFrame({"x": make_values(), "z": make_values(), **columns})


@pytest.mark.parametrize(
    "name",
    [
        "Ra",
        "acid",
        "NO",
        "Refractive index",
        "Acid number",
        "weight",
        "radius error",
        "b",
        "Reading",
        "transit duration",
        "Fe_corr",
        "pmra",
        "Mg#",
        "SE",
        "flagella",
        "Zn/ISTD",
        "growth per year",
    ],
)
def test_read_table_keeps_features_with_role_like_names(read, name):
    assert name in read(make_frame(**{name: make_values()}, kind=CLASSES)).features


@pytest.mark.parametrize(
    "columns",
    [
        {"RA": make_values(), "Dec": make_values()},
        {"RAJ2000": make_values(), "DEJ2000": make_values(), "e_RAJ2000": make_values()},
        {"ra": make_values(), "dec": make_values(), "l": make_values(), "b": make_values()},
        {"alpha": 30 * make_values(), "delta": make_values()},
        {"GLON": make_values(), "GLAT": make_values()},
        {"raMean": make_values(), "decMean": make_values(), "raMeanErr": make_values()},
        {"ecl_lon": make_values(), "ecl_lat": make_values()},
        {"X_IMAGE": make_values(), "Y_IMAGE": make_values()},
        {"ALPHA_J2000": make_values(), "DELTA_J2000": make_values()},
        {"Duration (s)": make_values(), "ElapsedTime": make_values(), "Live Time 1": make_values()},
        {"ref_epoch": make_values(), "obsmjd": make_values(), "Dilution factor": make_values()},
        {"kepid": rng.integers(1e6, 1e7, 60), "HIP": rng.integers(1e5, size=60)},
        {"FLAGS": rng.integers(64, size=60), "koi_fpflag_nt": [0, 1] * 30, "q_x": [1, 2] * 30},
        {"Vial Number": rng.integers(2101, 2199, 60), "Run order": 2 * rng.permutation(60)},
        {"year": rng.integers(2007, 2010, 60), "Harvest year": rng.integers(1990, 2020, 60)},
        {"103 Rh ( ISTD ) [ He ]": make_values(), "Internal standard area": make_values()},
        {"ra_dec_corr": make_values() / 10},
        {"Reading #": 3 * np.arange(60), "Test Label": 3 * np.arange(60)},
        {"is_kind_a": [1, 0, 0] * 20},
        {"count": np.arange(ROW_COUNT)},
        {"run": [752] * ROW_COUNT, "field": rng.integers(11, 700, ROW_COUNT)},
        {"plate_id": [7, 9] * 30, "specObjID": rng.integers(1e9, size=ROW_COUNT)},
        {"code of kind": [3, 1, 2] * 20},
        {"subkind": [1, 2, 3, 4, 5, 6] * 10},
        {"Date": np.arange(ROW_COUNT) // 4 + 45_000, "Batch": list("pq") * 30},
    ],
    ids=lambda columns: "+".join(columns),
)
def test_read_table_ignores_metadata(read, columns):
    data = read(make_frame(**columns, kind=CLASSES))
    assert (data.features, data.y.name) == (["x", "z"], "kind")


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("source_id", [str(5853498713190525696 + 7 * n) for n in range(ROW_COUNT)]),
        ("Gaia", [str(5853498713190525000 + 1000 * n**2) for n in range(ROW_COUNT)]),
        ("vial", [f"{n * 7:05d}" for n in range(ROW_COUNT)]),
        ("bottle", [f"B-{n}" for n in range(ROW_COUNT)]),
        ("Sample", [f"S{n // 3}" for n in range(ROW_COUNT)]),
        ("Sample no.", [f"{n}.10" for n in range(ROW_COUNT)]),
    ],
)
def test_read_table_keeps_id_text(read, name, ids):
    data = read(make_frame(No=np.arange(1, ROW_COUNT + 1), **{name: ids}, kind=sorted(CLASSES)))
    assert (data.X.index.name, data.X.index.tolist()) == (name, ids)
    assert (data.features, data.y.name) == (["x", "z"], "kind")


def test_read_table_pandas_index(read):
    assert read(make_frame(kind=CLASSES).sample(30, random_state=0).to_csv()).features == ["x", "z"]


def test_read_table_large_integer_feature(read):
    table = make_frame(kind=CLASSES)
    table.insert(0, "Area", rng.integers(100_000, 900_000, ROW_COUNT))
    data = read(table)
    assert data.features == ["Area", "x", "z"]
    assert data.X.index.equals(pd.RangeIndex(2, ROW_COUNT + 2))
    assert data.X.index.name == "row"


@pytest.mark.parametrize("label_first", [True, False])
@pytest.mark.slow
def test_read_table_wines_without_header(read, label_first):
    wine = wc.load_wine()
    table = pd.concat([wine.y, wine.X] if label_first else [wine.X, wine.y], axis=1)
    data = read(table.to_csv(index=False, header=False))
    np.testing.assert_array_equal(data.X, wine.X)
    assert data.y.tolist() == wine.y.tolist()


def test_read_table_integer_scores_without_header(read):
    scores = rng.integers(1, 11, (200, 9))
    table = np.column_stack([rng.integers(1e6, 2e6, 200), scores, [2, 4] * 100])
    data = read(pd.DataFrame(table).to_csv(index=False, header=False))
    np.testing.assert_array_equal(data.X, scores)
    assert (data.X.index.name, data.classes) == ("column 0", [2, 4])


def test_read_table_nested_labels(read):
    data = read(make_frame(village=list("pqrstu") * 10, coast=CLASSES))
    assert data.y.name == "coast"
    assert set(data.reading.label_candidates) == {"coast", "village"}
    assert data.reading.roles["village"] == "ignored"


def test_read_table_ambiguous_label(read):
    table = make_frame(color=["red", "white"] * 30, grower=CLASSES)
    with pytest.raises(
        AmbiguousLabel, match=r"^t.csv: .*“color”, “grower”.*parameter label"
    ) as caught:
        read(table)
    assert caught.value.candidates == ["color", "grower"]
    for label in ("grower", " GROWER", 3, "3", -1):
        assert read(table, label).reading.roles == {
            "x": "feature",
            "z": "feature",
            "color": "ignored",
            "grower": "label",
        }


def test_read_table_prefers_named_label(read):
    assert read(make_frame(flag=["p", "q"] * 30, Class=[1, 2, 3] * 20)).y.name == "Class"


def test_read_table_without_label(read):
    assert read(make_frame()).y is None


def test_read_table_weights(read):
    data = read("x,member_weight,Sample weight (g),class\n1.5,0.5,2.1,a\n2.5,,2.2,b\n")
    assert data.weights.tolist() == [0.5, 1]
    assert data.features == ["x", "Sample weight (g)"]


def test_read_table_stated_roles(read):
    table = make_frame(
        spread=make_values(), ra=make_values(), dec=make_values(), w=make_values(), kind=CLASSES
    )
    table["Class"] = [1, 2] * 30
    roles = {"x": "id", "z": "feature", "spread": "error", "ra": "feature", "dec": "ignored"}
    roles |= {"w": "weight", "kind": "label", "Class": "feature"}
    data = read(table, roles=roles)
    assert data.reading.roles == roles
    assert data.errors["z"].tolist() == table["spread"].tolist()
    assert data.weights.tolist() == table["w"].tolist()


def test_read_table_ignores_errors_of_ignored_feature(read):
    data = read(make_frame(x_err=make_values(), kind=CLASSES), roles={"x": "ignored"})
    assert (data.features, data.errors) == (["z"], None)


def test_read_table_detected_roles_round_trip(read):
    table = make_frame(
        x_err=make_values(),
        ra=make_values(),
        dec=make_values(),
        id=np.arange(ROW_COUNT),
        kind=CLASSES,
    )
    detected = read(table).reading
    stated = read(table, roles=detected.roles).reading
    assert (stated.roles, stated.error_columns) == (detected.roles, detected.error_columns)


def test_read_table_sparse_labels(read):
    table = pd.DataFrame({"x": rng.random(30_000), "kind": [*CLASSES, *[None] * 29_940]})
    assert read(table).reading.class_counts == {"a": 20, "b": 20, "c": 20}


def test_read_table_keeps_proper_motions(read):
    table = make_frame(pm_ra=make_values(), pm_dec=make_values(), kind=CLASSES)
    assert read(table).features == ["x", "z", "pm_ra", "pm_dec"]


def test_read_table_keeps_integer_analyte_ending_in_id(read):
    assert "Chlorid" in read(make_frame(Chlorid=rng.integers(20, 900, 60), kind=CLASSES)).features


def test_read_table_keeps_binary_feature(read):
    data = read(make_frame(has_bar=[0, 1] * 30, kind=["spiral", "disk"] * 30))
    assert data.features == ["x", "z", "has_bar"]
    assert "“has_bar” alone determines the class" in data.reading.notes[0]


def test_read_table_finds_label_that_differs_only_in_case(read):
    assert read(make_frame(genotype=["AA", "Aa", "aa"] * 20)).classes == ["AA", "Aa", "aa"]


@pytest.mark.parametrize("name", ["class", "species", "taxon"])
def test_read_table_refuses_too_many_classes(read, name):
    labels = [f"t{index % 201}" for index in range(1500)]
    table = pd.DataFrame({name: labels, "x": rng.random(1500), "n": np.arange(1500) % 3})
    with pytest.raises(InputError, match=f"more than 200 different labels in “{name}”"):
        read(table)


def test_read_table_numbers_rows_as_in_the_file(read):
    data = read("Title\nx,class\n1.5,a\n\nspilled,b\n2.5,b\n")
    assert data.X.index.tolist() == [3, 5, 6]
    assert data.X.index[data.X["x"].isna()].tolist() == [5]
    assert "(row 5)" in data.reading.notes[-1]


def test_read_table_label_with_one_class(read):
    table = make_frame(Type="Mining", Species="arabica", Lab="north")
    assert read(table).classes == ["arabica"]
    assert read(table.assign(kind=CLASSES)).y.name == "kind"


def test_read_table_does_not_replace_label_past_class_limit(read):
    rows = [f"t{row % 250},{'abc'[row % 3]},{row}.5\n" for row in range(1500)]
    with pytest.raises(AmbiguousLabel, match="“taxon”, “site”"):
        read("taxon,site,x\n" + "".join(rows))


@pytest.mark.parametrize(
    "edit", [str.upper, "{} ".format, "{}x".format], ids=["case", "space", "typo"]
)
@pytest.mark.parametrize(
    ("name", "category_count", "row_count"),
    [("area", 9, 45), ("area", 4, 8), ("name", 1, 30), ("lab", 1, 300)],
)
def test_read_table_roles_survive_edited_cell(read, edit, name, category_count, row_count):
    cells = [f"{'pqrstuvwz'[row % category_count]}ville" for row in range(row_count)]
    label = "class" if category_count > 1 else "kind"
    table = pd.DataFrame({name: cells, label: np.resize(CLASSES, row_count)})
    table["x"] = np.sqrt(np.arange(row_count) + 2)
    table.loc[2, name] = edit(cells[2])
    assert read(table).reading.roles == {name: "ignored", label: "label", "x": "feature"}


def test_read_table_one_leading_zero_is_no_id(read):
    counts = ["085", *map(str, range(500, 87, -7))]
    assert "n" in read(make_frame(n=counts, kind=CLASSES)).features


@pytest.mark.parametrize("name", ["Sample", "Sample ID", "name", "code", "bottle"])
@pytest.mark.parametrize(
    ("template", "specimen_count", "scan_count"), [("S{}", 23, 2), ("{}", 5, 3), ("S{}", 12, 10)]
)
def test_read_table_replicate_ids_are_no_label(read, name, template, specimen_count, scan_count):
    specimens = np.arange(specimen_count).repeat(scan_count)
    ids = [template.format(index + 1) for index in specimens]
    data = read(pd.DataFrame({name: ids, "x": np.sqrt(np.arange(len(ids)) + 2)}))
    assert (data.y, data.features) == (None, ["x"])
    np.testing.assert_array_equal(data.groups, specimens)


@pytest.mark.parametrize(("name", "class_count"), [("Sample", 3), ("name", 5), ("species id", 20)])
def test_read_table_label_with_id_like_name(read, name, class_count):
    labels = [f"c{row % class_count}" for row in range(ROW_COUNT)]
    assert len(read(make_frame(**{name: labels})).classes) == class_count


def test_read_table_label_false(read):
    data = read(make_frame(color=["red", "white"] * 30, grower=CLASSES), label=False)
    assert (data.y, data.features) == (None, ["x", "z"])


@pytest.mark.parametrize(("template", "count"), [("{}", 20), ("nm_{}", 50)])
def test_read_table_omits_numeric_columns_beside_spectrum(read, template, count):
    channels = {template.format(1000 + 2 * index): make_values() for index in range(count)}
    table = make_frame(**channels, kind=CLASSES)
    assert read(table).features == list(channels)
    assert read(table, roles={"x": "feature"}).features == ["x", *channels]


def test_read_table_keeps_analytes_beside_numbered_series(read):
    alkanes = {f"C{length}": make_values() for length in range(10, 41)}
    assert read(make_frame(**alkanes, kind=CLASSES)).features == ["x", "z", *alkanes]


def test_read_table_injection_type_is_no_label(read):
    table = make_frame(Type=["CalBlk", "CalStd", "Sample", "Sample"] * 15)
    assert read(table).y is None
    assert read(table.assign(kind=CLASSES)).y.name == "kind"


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["oak", "ash", "Method blank", "Std 1"], ["ash", "oak"]),
        (["case", "control", "QC"], ["case", "control"]),
        (["premium", "standard"], ["premium", "standard"]),
        (["ON", "QC"], ["ON", "QC"]),
    ],
)
def test_read_table_blanks_and_standards_are_no_classes(read, labels, classes):
    table = make_frame(Class=np.resize(labels, ROW_COUNT))
    assert read(table).classes == classes
    assert read(table, "Class").classes == sorted(labels)


def test_read_table_ranges_in_words_are_classes(read):
    assert read(make_frame(age=["over 65", "under 65"] * 30)).classes == ["over 65", "under 65"]
