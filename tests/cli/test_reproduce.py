from functools import partial

import pandas as pd
import pytest
from click.testing import CliRunner

from wineclass.cli import main
from wineclass.evaluation import study, sweeps

RUNS = [sweeps.Run("random", "fit", "lm", 1, neurons) for neurons in (10, 15, 20)]


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    monkeypatch.setattr(study, "kmeans_table", partial(study.kmeans_table, n_seeds=1))
    monkeypatch.setattr(sweeps, "SWEEPS", {"neurons": RUNS, "types": RUNS[:1]})
    command = ["reproduce", "-o", str(tmp_path / "new")]
    return lambda *options: CliRunner().invoke(main, [*command, *options])


def test_reproduce_prints_and_writes_tables(reproduce, tmp_path):
    result = reproduce()
    assert result.exit_code == 0, result.output
    assert result.stdout.count("52 of 52 figures match") == 2
    assert "18 of 18 figures match" in result.stdout
    tables = {path.stem: pd.read_csv(path) for path in (tmp_path / "new").iterdir()}
    lengths = {name: len(table) for name, table in tables.items()}
    assert lengths == {"means": 104, "neighbors": 18, "kmeans": 80}
    pd.testing.assert_frame_equal(tables["neighbors"], study.neighbor_table())


@pytest.mark.slow
def test_reproduce_networks_writes_every_run_in_order(reproduce, tmp_path, monkeypatch):
    def last_first(runs, seed):
        return (sweeps.score_run(run, seed) for run in reversed(runs))

    monkeypatch.setattr(sweeps, "run_sweep", last_first)
    assert reproduce("--networks", "--seed", "3").exit_code == 0
    read_output = pd.read_csv(tmp_path / "new/networks.csv")
    expected = pd.DataFrame([sweeps.score_run(run, 3) for run in [*RUNS, RUNS[0]]])
    assert read_output.columns.tolist() == [*sweeps.Run._fields, "accuracy", "mse", "seconds"]
    pd.testing.assert_frame_equal(
        read_output.iloc[:, :-1], expected.iloc[:, :-1], check_dtype=False
    )


def test_reproduce_interrupt_saves_partial_runs(reproduce, tmp_path, monkeypatch):
    def interrupted(runs, seed):
        yield sweeps.score_run(runs[1], seed)
        raise KeyboardInterrupt

    monkeypatch.setattr(sweeps, "run_sweep", interrupted)
    (tmp_path / "new").mkdir()
    (tmp_path / "new/networks.csv").write_text("earlier")
    result = reproduce("--networks")
    assert result.exit_code != 0
    assert "networks_partial.csv" in result.stderr
    assert pd.read_csv(tmp_path / "new/networks_partial.csv")["neurons"].tolist() == [15]
    assert (tmp_path / "new/networks.csv").read_text() == "earlier"
