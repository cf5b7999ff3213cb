"""Hart and Seah's wine study, repeated with our estimators. Accuracies are in percent.

Only this module uses the study's biased choices: the standard split, and norms over all 178 wines.
"""

from collections.abc import Generator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wineclass.core.validation import check_choice, check_count
from wineclass.data.examples import load_wine
from wineclass.data.splits import Split, standard_split
from wineclass.data.summaries import ALL, means
from wineclass.distance.kmeans import KMeansClassifier
from wineclass.distance.neighbors import NearestNeighborClassifier
from wineclass.evaluation import published
from wineclass.evaluation.scores import confusion
from wineclass.preprocessing.scaling import Scaler
from wineclass.preprocessing.whitening import Whitener

CAVEATS = [
    "Scaling the features matters: over 100 random splits, the nine nearest-neighbor settings "
    "average 95% on normalized data and 78% on raw data.",
    "Most other rankings are noise. One test wine is 2.5 points, and the winners were picked on "
    "the test wines: the best nearest neighbor here, at 97.5%, comes sixth of the nine on "
    "normalized data over those 100 splits.",
    "The study's standard split tests on each class's most alcoholic wines, so it is biased: "
    "on normalized data it scores 6 points below random splits. A single random split also "
    "varies by chance, in either direction.",
    "Each published k-means figure is one random start. From seed to seed, a typical figure "
    "ranges over 17.5 points.",
    "The norms are taken over all 178 wines, test wines included. With training wines alone one "
    "nearest-neighbor figure changes: normalized cosine, from 95% to 92.5%.",
    "The fit and feedforward types are the same network, so any gap between them is chance.",
]

DATA = ("raw", "normalized")
COVARIANCES = (ALL, 1, 2, 3)
# The k-means variants: which data, and whose covariance whitens them, if any.
VARIANTS = {
    letter: (data, covariance)
    for letter, (covariance, data) in zip(
        "abcdefghij", product((None, *COVARIANCES), DATA), strict=True
    )
}


def means_table() -> pd.DataFrame:
    """Compare the means of the training rows with the published ones, to three decimals.

    Examples
    --------
    >>> means_table().set_index(["data", "class", "feature"]).shape
    (104, 2)
    """
    rows = []
    for data in DATA:
        ours = means(_load_split(data).train).round(3)
        for feature, figures in zip(ours.columns, published.MEANS[data], strict=True):
            for label, figure in zip(ours.index, figures, strict=True):
                rows.append((data, str(label), feature, figure, ours.at[label, feature]))
    return pd.DataFrame(rows, columns=["data", "class", "feature", "published", "ours"])


def neighbor_table() -> pd.DataFrame:
    """Compare the nearest neighbor's accuracy with the published one, by `data` and `metric`.

    Examples
    --------
    >>> neighbor_table().iloc[0].tolist()
    ['raw', 'cityblock', np.float64(85.0), np.float64(85.0)]
    """
    rows = [
        (data, metric, float(figures[index]), _compute_accuracy(_predict_by_neighbor(data, metric)))
        for index, data in enumerate(DATA)
        for metric, figures in published.NEIGHBORS.items()
    ]
    return pd.DataFrame(rows, columns=["data", "metric", "published", "ours"])


def neighbor_confusion(data: str, metric: str) -> pd.DataFrame:
    """Return the confusion matrix behind the row of `neighbor_table` with these labels.

    Examples
    --------
    >>> print(neighbor_confusion("normalized", "chi2").to_numpy().trace())
    38
    """
    check_choice("data", data, DATA)
    check_choice("metric", metric, published.NEIGHBORS)
    return confusion(_get_labels()[1], _predict_by_neighbor(data, metric))


def kmeans_table(n_seeds: int = 100) -> pd.DataFrame:
    """Compare each published k-means accuracy, which is one random start, with our range.

    Ours are the `median`, `low` and `high` of `n_seeds` random starts.

    Examples
    --------
    >>> len(kmeans_table(n_seeds=1))
    80
    """
    return pd.DataFrame(iter_kmeans_rows(n_seeds))


def iter_kmeans_rows(n_seeds: int = 100, start: int = 0) -> Generator[dict[str, Any]]:
    """Yield the rows of `kmeans_table` as they are computed, from row `start` on."""
    n_seeds = check_count("n_seeds", n_seeds)
    cells = list(product(published.KMEANS, published.KMEANS_METRICS))
    return (_compute_kmeans_row(*key, metric, n_seeds) for key, metric in cells[start:])


def kmeans_confusion(k: int, variant: str, metric: str, seed: int = 0) -> pd.DataFrame:
    """Return the confusion matrix of one random start behind a row of `kmeans_table`.

    `variant` is the study's letter, "a" to "j", for the data and their whitening.

    Examples
    --------
    >>> print(kmeans_confusion(3, "j", "cosine").to_numpy().sum())
    40
    """
    check_choice("variant", variant, VARIANTS)
    return confusion(_get_labels()[1], _predict_by_kmeans(k, variant, metric, seed))


def network_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Compare the published medians with those of one-layer fit networks of 10 to 50 neurons.

    `runs` has the rows of `sweeps.run_sweep`. Ours are NaN where it has no such run.
    """
    keys = ["split", "trainer"]
    runs = runs.reindex(columns=[*keys, "network", "layers", "neurons", "accuracy", "mse"])
    is_comparable = (
        (runs["network"] == "fit") & (runs["layers"] == 1) & runs["neurons"].between(10, 50)
    )
    runs = runs[is_comparable].drop_duplicates([*keys, "neurons"])  # the two sweeps share some runs
    ours = runs.groupby(keys)[["accuracy", "mse"]].median().to_dict("index")
    rows = []
    for key, (accuracy, mse) in published.NETWORKS.items():
        our = ours.get(key, {"accuracy": np.nan, "mse": np.nan})
        rows.append((*key, float(accuracy), round(100 * our["accuracy"], 9), mse, our["mse"]))
    columns = [*keys, "published_accuracy", "accuracy", "published_mse", "mse"]
    return pd.DataFrame(rows, columns=columns)


@cache
def _load_split(data: str) -> Split:
    wine = load_wine()
    if data == "normalized":
        wine = replace(wine, X=Scaler("l2").set_output(transform="pandas").fit_transform(wine.X))
    return standard_split(wine)


@cache
def _get_labels() -> tuple[NDArray[Any], NDArray[Any]]:
    return _load_split("raw").train.labels, _load_split("raw").test.labels


@cache
def _get_rows(data: str, covariance: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return training and test rows. The study whitens raw rows by the normalized covariance."""
    train, test = _load_split(data).train.X.to_numpy(), _load_split(data).test.X.to_numpy()
    if covariance is None:
        return train, test
    whitener = Whitener(None if covariance == ALL else covariance)
    whitener.fit(_get_rows("normalized", None)[0], _get_labels()[0])
    return whitener.transform(train), whitener.transform(test)


def _predict_by_neighbor(data: str, metric: str) -> NDArray[Any]:
    covariance = {f"mahalanobis_{name}": name for name in COVARIANCES}.get(metric)
    model = NearestNeighborClassifier("euclidean" if covariance else metric)
    return _fit_and_predict(model, data, covariance)


def _predict_by_kmeans(k: int, variant: str, metric: str, seed: int) -> NDArray[Any]:
    model = KMeansClassifier(k, metric, n_init=1, random_state=seed)
    return _fit_and_predict(model, *VARIANTS[variant])


def _fit_and_predict(model: Any, data: str, covariance: Any) -> NDArray[Any]:
    train, test = _get_rows(data, covariance)
    return model.fit(train, _get_labels()[0]).predict(test)


def _compute_accuracy(predicted: NDArray[Any]) -> float:
    return 100 * int((predicted == _get_labels()[1]).sum()) / len(predicted)


def _compute_kmeans_row(k: int, variant: str, metric: str, n_seeds: int) -> dict[str, Any]:
    accuracies = [
        _compute_accuracy(_predict_by_kmeans(k, variant, metric, seed)) for seed in range(n_seeds)
    ]
    description, covariance = VARIANTS[variant]
    if covariance is not None:
        rows = "all rows" if covariance == ALL else f"class {covariance}"
        description += f", whitened by {rows}"
    return {
        "k": k,
        "variant": variant,
        "description": description,
        "metric": metric,
        "published": float(published.KMEANS[k, variant][published.KMEANS_METRICS.index(metric)]),
        "median": float(np.median(accuracies)),
        "low": min(accuracies),
        "high": max(accuracies),
    }
