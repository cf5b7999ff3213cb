"""The networks' accuracy: each trainer under the study's protocol, and the defaults.

Run as `python -m benchmarks.network_quality`. It exits non-zero if a target is missed.
"""

import warnings

import click
import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedStratifiedKFold, cross_validate
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import make_clustered_data
from wineclass.core.threads import limit_blas_threads
from wineclass.evaluation.sweeps import Run, score_run
from wineclass.network import TRAINERS, NetworkClassifier

SPLITS = 20
CANDIDATES = [
    ("pattern", "scg"),
    ("pattern", "rp"),
    ("pattern", "lm"),
    ("fit", "bfg"),
    ("fit", "lm"),
    ("cascade", "bfg"),
]


def compute_study_medians() -> pd.DataFrame:
    """Score the fit type with 25 neurons, over random splits and seeds of the standard one."""
    runs = pd.DataFrame(
        score_run(Run(split, "fit", trainer, layers=1, neurons=25), seed)
        for split in ("random", "standard")
        for trainer in TRAINERS
        for seed in range(SPLITS)
    )
    medians = runs.groupby(["split", "trainer"], sort=False)[["accuracy", "mse"]].median()
    return medians.unstack("split", sort=False).swaplevel(axis=1)[["random", "standard"]]


def load_tables() -> dict[str, tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    fluxes, sources = make_clustered_data(600, 6, 4)
    return {
        "wine": datasets.load_wine(return_X_y=True),
        "iris": datasets.load_iris(return_X_y=True),
        "cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits": datasets.load_digits(return_X_y=True),
        "moons": datasets.make_moons(400, noise=0.25, random_state=0),
        "noisy": datasets.make_classification(
            1000, 20, n_informative=6, n_classes=3, flip_y=0.05, random_state=0
        ),
        "heavy tails": (1e-15 * np.exp(fluxes + rng.normal(size=fluxes.shape)), sources),
        "20 classes": make_clustered_data(1000, 13, 20),
    }


def cross_validate_model(model, X, y) -> dict[str, float]:
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=1 if len(X) > 500 else 4, random_state=0)
    with (
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        limit_blas_threads(),
    ):
        scores = cross_validate(model, X, y, cv=folds, scoring=["accuracy", "neg_log_loss"])
    return {
        "accuracy": scores["test_accuracy"].mean(),
        "log-loss": -scores["test_neg_log_loss"].mean(),
        "seconds": scores["fit_time"].mean(),
    }


def score_candidates() -> pd.DataFrame:
    """Return one row per model and score, and one column per table and for their mean."""
    models = {
        "default": NetworkClassifier(random_state=0),
        "default, relu": NetworkClassifier(activation="relu", random_state=0),
        "default, 30 neurons": NetworkClassifier((30,), random_state=0),
        **{
            f"{network}, {trainer}": NetworkClassifier((10,), network, trainer, random_state=0)
            for network, trainer in CANDIDATES
        },
        "MLPClassifier()": make_pipeline(StandardScaler(), MLPClassifier(random_state=0)),
    }
    columns = {
        name: pd.DataFrame(
            {label: cross_validate_model(model, X, y) for label, model in models.items()}
        ).stack()
        for name, (X, y) in load_tables().items()
    }
    return pd.DataFrame(columns).assign(mean=lambda scores: scores.mean(axis=1))


@click.command()
def main() -> None:
    """Print the networks' quality figures."""
    medians = compute_study_medians()
    click.echo(f"Medians over {SPLITS} seeds\n{medians.round(3).to_string()}")
    scores = score_candidates()
    for measure in scores.index.unique(0):
        click.echo(f"\nCross-validated {measure}\n{scores.loc[measure].round(3).to_string()}")

    random, mean = medians["random"].round(6), scores.loc["accuracy", "mean"]
    targets = {
        "every trainer 90% accurate": random.accuracy.min() >= 0.9,
        "br 97.5% accurate": random.accuracy["br"] >= 0.975,
        "br's MSE at most 0.04": random.mse["br"] <= 0.04,
        "the default as accurate as MLPClassifier()": mean["default"] >= mean["MLPClassifier()"],
    }
    if missed := [target for target, met in targets.items() if not met]:
        raise click.ClickException(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
