import numpy as np
import pytest

from wineclass.evaluation import sweeps
from wineclass.evaluation.sweeps import SWEEPS, Run, run_sweep, score_run


def test_sweeps_match_the_study():
    assert {name: len(set(runs)) for name, runs in SWEEPS.items()} == {
        "neurons": 728,
        "types": 1872,
    }
    for name, most in ("neurons", 100), ("types", 10):
        assert max(run.neurons for run in SWEEPS[name] if run.trainer == "br") == most


@pytest.mark.parametrize("name", SWEEPS)
def test_sweeps_order_small_networks_first(name):
    assert len({(run.split, run.trainer) for run in SWEEPS[name][:24]}) == 24


@pytest.mark.slow
def test_run_sweep_is_independent_of_n_jobs():
    def results(**settings):
        rows = run_sweep(SWEEPS["types"][::211], **settings)
        return {Run(*map(row.get, Run._fields)): (row["accuracy"], row["mse"]) for row in rows}

    alone = results(n_jobs=1)
    assert set(alone) == set(SWEEPS["types"][::211])
    assert results(n_jobs=2) == alone
    assert results(n_jobs=1, seed=1) != alone


def test_run_sweep_cancels_on_close(monkeypatch):
    started = []
    monkeypatch.setattr(sweeps, "score_run", lambda run, seed: started.append(run))
    rows = run_sweep(SWEEPS["types"], n_jobs=1)
    next(rows)
    rows.close()
    assert started == SWEEPS["types"][:1]


def test_run_sweep_uses_one_split_per_size(monkeypatch):
    monkeypatch.setattr(sweeps, "score_run", lambda run, seed: (run.layers, run.neurons, seed))
    sizes_and_seeds = set(run_sweep(SWEEPS["types"], n_jobs=1))
    assert len(sizes_and_seeds) == len({seed for *_, seed in sizes_and_seeds}) == 3 * 7


def test_score_run_refuses_unknown_split():
    with pytest.raises(ValueError, match="standard, random"):
        score_run(Run("even", "fit", "lm", 1, 5))


@pytest.mark.slow
@pytest.mark.parametrize("trainer", sweeps.TRAINERS)
def test_score_run_accuracy(trainer):
    rows = [score_run(Run("random", "fit", trainer, 1, 25), seed) for seed in range(20)]
    assert list(rows[0]) == [*Run._fields, "accuracy", "mse", "seconds"]
    accuracy, mse = (np.median([row[name] for row in rows]) for name in ("accuracy", "mse"))
    assert accuracy >= (0.975 if trainer == "br" else 0.9)
    assert mse <= (0.04 if trainer == "br" else 0.1)
