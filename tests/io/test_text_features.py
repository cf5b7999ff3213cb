import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import wineclass as wc
from wineclass import cli, io
from wineclass.io.roles.text_features import measure_determination


def make_table(row_count=120):
    rng = np.random.default_rng(0)
    labels = rng.choice(["Adelie", "Chinstrap", "Emperor"], row_count)
    columns = {
        "id": [f"P{index}" for index in range(row_count)],
        "sex": rng.choice(["male", "female"], row_count),
        "mass": rng.normal(4, 1, row_count).round(3),
        "ringed": ["yes"] + ["no"] * (row_count - 1),
        "site": rng.choice(["first", "second"], row_count),
        "genus": np.where(labels == "Emperor", "Aptenodytes", "Pygoscelis"),
        "colony": labels + rng.choice([" north", " south"], row_count),
        "class": labels,
    }
    return pd.DataFrame(columns)


def encode_table(table):
    return table.to_csv(index=False).encode()


CONTENT = encode_table(make_table())


def test_text_columns_are_unused_by_default_and_the_reading_says_so():
    data = wc.read_table(CONTENT)
    assert data.features == ["mass"]
    assert data.reading.text_columns == ["sex", "ringed"]
    assert any("2 unused text columns" in n and "--text-features" in n for n in data.notes)


def test_text_features_leaves_out_ids_batches_and_nested_labels():
    data = wc.read_table(CONTENT, text_features=True)
    assert data.features == ["sex", "mass", "ringed"]
    assert data.X["sex"].tolist() == make_table()["sex"].tolist()
    assert data.notes == [
        "Left out as batches or groups, which could cause target leakage: “site”.",
        "Left out as nested labels, which could cause target leakage: “genus”, “colony”.",
    ]


def test_a_chosen_column_that_determines_the_label_is_named_as_a_leak():
    data = wc.read_table(CONTENT, roles={"colony": "feature", "sex": "feature"})
    assert data.categorical_features == ["sex", "colony"]
    assert [note.split()[2] for note in data.notes if "probably a leak" in note] == ["“colony”"]


def test_determination_equals_the_published_example():
    # Goodman and Kruskal (1954): hair color from eye color, and the reverse.
    counts = np.array([[1768, 807, 189, 47], [946, 1387, 746, 53], [115, 438, 288, 16]])
    eyes, hair = (pd.Series(np.repeat(axis, counts.ravel())) for axis in np.indices(counts.shape))
    assert measure_determination(eyes, hair) == pytest.approx(0.1924, abs=1e-4)
    assert measure_determination(hair, eyes) == pytest.approx(0.2241, abs=1e-4)


def test_too_many_levels_are_refused():
    with pytest.raises(wc.InputError, match="“id” has 120 different values"):
        wc.read_table(CONTENT, roles={"id": "feature"})


def test_spellings_merge_and_missing_markers_are_missing():
    cells = ["male"] * 6 + [" Male ", "NA", "?", "", "none"]
    table = make_table(len(cells)).assign(sex=cells)[["sex", "mass", "class"]]
    data = wc.read_table(encode_table(table), roles={"sex": "feature"})
    assert data.categories.levels == {"sex": ("male", "none")}
    assert data.reading.missing_value_count == 3
    assert "In “sex”, “male”, “Male” are one level, “male”." in data.notes


def test_an_error_column_skips_the_category_before_it():
    table = make_table()[["mass", "sex", "class"]]
    table.insert(2, "spread", 0.5)
    data = wc.read_table(encode_table(table), roles={"spread": "error"}, text_features=True)
    assert (data.errors["mass"] == 0.5).all()


def test_a_table_of_text_alone_is_read_on_request():
    table = make_table()[["sex", "ringed", "class"]]
    with pytest.raises(wc.InputError, match="text_features=True"):
        wc.read_table(encode_table(table))
    assert wc.read_table(encode_table(table), text_features=True).X.shape == (120, 2)
    headless = table.to_csv(index=False, header=False).encode()
    assert wc.read_table(headless, 2, text_features=True).X.shape == (120, 2)


def test_numbers_between_many_text_columns_are_found():
    texts = {f"test {letter}": make_table()["sex"] for letter in "abcdefghijklmnop"}
    table = pd.DataFrame(texts).assign(label=make_table()["class"])
    table.insert(8, "mass", make_table()["mass"])
    assert wc.read_table(encode_table(table)).X.shape == (120, 1)


def test_samples_match_levels_and_report_unseen_ones():
    training = wc.read_table(CONTENT, roles={"sex": "feature"})
    chunks = io.SampleChunks(b"mass,SEX\n4.0,FEMALE \n4.1,chick\n4.2,n/a\n4.3,male\n", training)
    (samples,) = chunks
    assert samples.X["sex"].astype(object).fillna("").tolist() == ["female", "chick", "", "male"]
    assert samples.extra_columns["missing_values"].tolist() == ["", "sex", "sex", ""]
    assert samples.has_unreadable_cells is None
    assert any("training table lacks" in note and "(row 3)" in note for note in chunks.notes)


@pytest.mark.parametrize("options", [["--text-features"], ["--feature", "sex"]])
def test_the_command_line_takes_text_columns(tmp_path, options):
    (path := tmp_path / "penguins.csv").write_bytes(CONTENT)
    assert (
        "sex (categorical)" in CliRunner().invoke(cli.main, ["inspect", str(path), *options]).output
    )


def make_coded_table():
    return make_table()[["mass", "class"]].assign(site=[1, 2, 3, 10] * 30)


def test_role_categorical_makes_codes_levels():
    content = encode_table(make_coded_table())
    assert not wc.read_table(content, roles={"site": "feature"}).categorical_features
    data = wc.read_table(content, roles={"SITE": "categorical"})
    assert data.X["site"].tolist() == ["1", "2", "3", "10"] * 30
    assert data.reading.get_columns("feature") == ["mass", "site"]
    assert data.reading.categorical_features == ["site"]
    with pytest.raises(wc.InputError, match=r"“mass” has 1\d\d different values"):
        wc.read_table(content, roles={"mass": "categorical"})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "1.0", '"1"', "1.000e+00", "2.00", "-99.0"], ["1", "1", "1", "1", "2", ""]),
        (["1", "1,0", "2,0", "", "0,0", "?"], ["1", "1", "2", "", "0", ""]),
        (["1.1", "1.10", "01", "1", "1e1", "10"], ["1.1", "1.10", "01", "1", "1e1", "10"]),
        (["1", "1,000", "1000", "0.5", "1", "1"], ["1", "1000", "1000", "0.5", "1", "1"]),
    ],
)
def test_spellings_of_an_integer_code_are_one_level(cells, expected):
    content = "id;code;mass\n" + "".join(f"s{i};{c};{i}\n" for i, c in enumerate(cells * 5))
    data = wc.read_table(content.encode(), label=False, roles={"code": "categorical"})
    for table in data, wc.read_samples(content.encode(), data):
        assert table.X["code"].astype(object).fillna("").tolist() == expected * 5


def test_samples_match_a_training_level_that_has_a_decimal_mark():
    training = wc.Dataset({"dose": pd.Categorical(["1.0", "high"]), "mass": [3.5, 4.5]})
    assert wc.read_samples(b"dose,mass\n1.0,4.0", training).X["dose"].tolist() == ["1.0"]


@pytest.mark.slow
def test_codes_stay_categorical_in_a_model_file_and_its_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = make_coded_table()
    table.loc[table["class"] == "Emperor", "site"] = 2
    table.to_csv("known.csv", index=False)
    samples = pd.DataFrame({"mass": 4.0, "site": [1, 2, 7, None]})  # written as 1.0
    samples.to_csv("new.csv", index=False)
    samples.to_parquet("new.parquet")
    X = table[["mass", "site"]].astype({"site": "category"})
    expected = wc.UncertaintyClassifier().fit(X, table["class"]).predict_proba(samples)
    assert expected[1, 2] > 2 * expected[0, 2]

    def run_command(line):
        result = CliRunner().invoke(cli.main, line.split())
        assert result.exit_code == 0, result.output

    run_command("fit known.csv --categorical site --method uncertainty -o model.wcm")
    from_table = "known.csv new.csv --categorical site"
    for inputs in from_table, "model.wcm new.csv", "model.wcm new.parquet":
        run_command(f"classify {inputs} -o out.csv")
        results = pd.read_csv("out.csv", keep_default_na=False)
        np.testing.assert_allclose(results.filter(regex="^p_"), expected, atol=1e-5)
        assert results["missing_values"].tolist() == ["", "", "site", "site"]
