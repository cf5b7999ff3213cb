"""The registry of classifier families, each with the imputation and scaling that it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from sklearn.base import BaseEstimator

from wineclass.distance.kmeans import KMeansClassifier
from wineclass.distance.neighbors import NearestNeighborClassifier
from wineclass.metrics import METRICS
from wineclass.network import NetworkClassifier
from wineclass.preprocessing.imputation import MedianImputer
from wineclass.preprocessing.scaling import Scaler
from wineclass.preprocessing.whitening import Whitener
from wineclass.uncertainty import UncertaintyClassifier

type PipelineSteps = list[BaseEstimator]


@dataclass(frozen=True)
class Family:
    """One entry of `FAMILIES`."""

    title: str
    # From a Method's settings, the unfitted steps with the classifier last.
    build_steps: Callable[..., PipelineSteps]
    # From the number of classes, the values to search for each setting, in order of preference.
    build_grid: Callable[[int], dict[str, list[Any]]] | None = None
    counts_votes: bool = False  # vote fractions are often 0, so their log-loss is not reported


def _build_scaling_steps(metric: str, scaling: str) -> PipelineSteps:
    if scaling == "auto":  # the classifier reports an unknown metric
        scaling = METRICS[metric].scaling if metric in METRICS else "none"
    return [MedianImputer(), Scaler(scaling)]


def _build_neighbors(scaling: str = "auto", **settings: Any) -> PipelineSteps:
    classifier = NearestNeighborClassifier(**settings)
    return [*_build_scaling_steps(classifier.metric, scaling), classifier]


def _build_kmeans(
    scaling: str = "auto", whiten: bool = False, covariance_of: Any = None, **settings: Any
) -> PipelineSteps:
    classifier = KMeansClassifier(**settings)
    whitener = [Whitener(covariance_of)] if whiten else []
    return [*_build_scaling_steps(classifier.metric, scaling), *whitener, classifier]


def _make_builder(class_path: str, imputes: bool = False) -> Callable[..., PipelineSteps]:
    """Import the classifier on demand, since scikit-learn's subpackages would slow every start."""

    def build_steps(**settings: Any) -> PipelineSteps:
        classifier = resolve_name(class_path)(**settings)
        return [MedianImputer(), classifier] if imputes else [classifier]

    return build_steps


FAMILIES = {
    "uncertainty": Family(
        "Uncertainty",
        lambda **settings: [UncertaintyClassifier(**settings)],
        lambda _: {"priors": [None, "uniform"]},  # it selects its own smoothing
    ),
    "neighbors": Family(
        "Neighbors",
        _build_neighbors,
        lambda _: {
            "metric": [name for name in METRICS if name != "minkowski"],  # p=2 is euclidean
            "n_neighbors": [1, 3, 7, 15],
        },
        counts_votes=True,
    ),
    "kmeans": Family(
        "K-means",
        _build_kmeans,
        lambda class_count: {
            "metric": [name for name, metric in METRICS.items() if metric.centroid],
            "n_clusters": [class_count, 2 * class_count, 4 * class_count],
        },
        counts_votes=True,
    ),
    "network": Family(
        "Network",
        lambda **settings: [MedianImputer(), NetworkClassifier(**settings)],
        lambda _: {"hidden_layer_sizes": [(5,), (10,), (25,), (50,), (25, 25)]},
    ),
    "pls_da": Family("PLS-DA", _make_builder("wineclass.models.pls:PLSDAClassifier")),
    "linear_discriminant": Family(
        "Linear discriminant",
        _make_builder("sklearn.discriminant_analysis:LinearDiscriminantAnalysis", imputes=True),
    ),
    "random_forest": Family(
        "Random forest", _make_builder("sklearn.ensemble:RandomForestClassifier")
    ),
    "gradient_boosting": Family(
        "Gradient boosting", _make_builder("sklearn.ensemble:HistGradientBoostingClassifier")
    ),
    "majority_class": Family("Majority class", _make_builder("sklearn.dummy:DummyClassifier")),
}
TUNABLE_FAMILIES = [name for name, family in FAMILIES.items() if family.build_grid]
