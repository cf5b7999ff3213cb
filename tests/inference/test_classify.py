import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

import wineclass as wc
from wineclass.data.errors import with_errors
from wineclass.evaluation.parallel import cluster
from wineclass.inference.classify import classify_file
from wineclass.io.formats import text as text_module


@pytest.fixture
def wine():
    return wc.load_wine()


@pytest.fixture
def sample_values(wine, tmp_path, monkeypatch):
    """A file of 890 disturbed wines, which is read in many chunks."""
    monkeypatch.setattr(text_module, "PART_CHARACTERS", 10_000)
    monkeypatch.setattr("wineclass.io.samples.CHUNK_CELLS", 100)
    X = pd.concat([wine.X] * 5) * np.random.default_rng(0).normal(1, 0.05, (890, 13))
    X.index = pd.Index([f"{n:04d}" for n in range(890, 0, -1)], name="id")
    X.iloc[:, ::-1].to_csv(tmp_path / "new.csv")
    return X


def test_with_errors_fills_only_unstated_errors():
    data = wc.read_table(b"a,a_err,b\n-10.5,0.3,100\n20,,\n")
    np.testing.assert_allclose(with_errors(data, "2%").errors, [[0.3, 2], [0.4, np.nan]])
    np.testing.assert_allclose(with_errors(data, 0.5).errors, [[0.3, 0.5], [0.5, np.nan]])


@pytest.mark.parametrize("error", ["2%", "0.5"])
def test_with_errors_applies_to_raw_values(wine, error):
    before = with_errors(wine, error).log_scale(["Proline"])
    after = with_errors(wine.log_scale(["Proline"]), error)
    np.testing.assert_allclose(after.errors, before.errors)


@pytest.mark.parametrize("error", ["-1", "much", "nan", "inf%", ""])
def test_with_errors_refuses_invalid_text(wine, error):
    with pytest.raises(ValueError, match="is not a measurement error"):
        with_errors(wine, error)


@pytest.mark.slow
def test_classify_file_matches_assess(wine, sample_values, tmp_path):
    fractions = []
    record = classify_file(
        wine, tmp_path / "new.csv", tmp_path / "out.csv", error="2%", progress=fractions.append
    )
    model = wc.UncertaintyClassifier().fit(wine.X, wine.y)
    expected = model.assess(sample_values, errors=0.02 * sample_values.abs())
    output = pd.read_csv(tmp_path / "out.csv", dtype={"id": str}).set_index("id")
    assert output.pop("missing_values").isna().all()
    pd.testing.assert_frame_equal(output, expected, check_dtype=False, check_categorical=False)
    assert (
        record.predicted
        == expected.query("verdict != 'none'")["predicted"].value_counts().to_dict()
    )
    assert len(fractions) > 5
    assert (fractions, fractions[-1]) == (sorted(fractions), 1)


@pytest.mark.slow
def test_classify_file_keeps_old_output_on_a_late_error(wine, sample_values, tmp_path):
    with (tmp_path / "new.csv").open("a") as file:
        file.write("0000,1.5,2")
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(ValueError, match=r"new\.csv: row 892 .* truncated"):
        classify_file(wine, tmp_path / "new.csv", tmp_path / "out.csv", wc.Method("neighbors"))
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.slow
@pytest.mark.parametrize("kill", [False, True])
def test_classify_file_on_a_cluster_matches_local(wine, sample_values, tmp_path, kill):
    distributed = pytest.importorskip("distributed")
    psutil = pytest.importorskip("psutil")
    classify_file(wine, tmp_path / "new.csv", tmp_path / "here.csv")
    fractions = []

    def progress(fraction):
        fractions.append(fraction)
        if kill and len(fractions) == 1:
            worker.kill()

    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "silence_logs": 50}
    with distributed.LocalCluster(**settings, dashboard_address=None) as local:
        worker = psutil.Process(local.workers[0].pid)
        with cluster(local.scheduler_address):
            classify_file(wine, tmp_path / "new.csv", tmp_path / "there.csv", progress=progress)
        assert worker.is_running() != kill
        assert local.scheduler.n_tasks >= len(fractions) > 10
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()


@pytest.mark.slow
def test_classify_file_takes_a_scikit_learn_ensemble(wine, sample_values, tmp_path):
    classify_file(wine, tmp_path / "new.csv", tmp_path / "out.csv", RandomForestClassifier(5))
    expected = RandomForestClassifier(5, random_state=0).fit(wine.X, wine.y).predict(sample_values)
    assert pd.read_csv(tmp_path / "out.csv")["predicted"].tolist() == expected.tolist()


def test_classify_file_checks_the_columns_before_fitting(wine, tmp_path, monkeypatch):
    monkeypatch.setattr("wineclass.inference.classify.fit_model", lambda *_: pytest.fail("fitted"))
    with pytest.raises(wc.InputError, match="Proline"):
        classify_file(wine, wine.X.drop(columns="Proline").to_csv().encode(), tmp_path / "out.csv")


def test_classify_file_keeps_integer_ids_of_a_catalogue(wine, tmp_path):
    ids = 4_295_806_720_000_000_001 + np.arange(3) * 7
    wine.X.head(3).assign(source_id=ids).to_parquet(tmp_path / "new.parquet", index=False)
    classify_file(wine, tmp_path / "new.parquet", tmp_path / "out.parquet", wc.Method("neighbors"))
    assert pd.read_parquet(tmp_path / "out.parquet")["source_id"].tolist() == ids.tolist()


def test_classify_file_per_sample_lists_values_that_every_replicate_lacks(tmp_path):
    training = wc.Dataset({"Fe": [1.0, 2.0], "Zn": [1.0, 2.0]}, ["a", "b"])
    content = b"id,Fe,Zn\nA,,1.5\nA,1.2,1.4\nB,1.3,\nB,1.1,"
    method = wc.Method("neighbors")
    record = classify_file(training, content, tmp_path / "out.csv", method, per_sample=True)
    assert record.results["missing_values"].tolist() == ["", "Zn"]
