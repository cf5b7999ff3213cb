"""Pure functions from results to plotly figures, for the pages, notebooks and the report."""

from wineclass.ui.figures.catalogues import (
    build_error_ellipse,
    plot_class_fractions,
    plot_distributions,
    plot_purity_curve,
)
from wineclass.ui.figures.claims import plot_acceptance, plot_detection, plot_residuals
from wineclass.ui.figures.features import (
    plot_importances,
    plot_loadings,
    plot_roc_curves,
    plot_scores,
    plot_spectra,
)
from wineclass.ui.figures.network import learning_curves, network_diagram, plot_neuron_maps
from wineclass.ui.figures.regions import plot_regions
from wineclass.ui.figures.samples import clusters, feature_pair, heatmaps, plot_silhouettes
from wineclass.ui.figures.scores import (
    accuracy_bars,
    accuracy_by_k,
    confusion_matrix,
    plot_curves,
    score_intervals,
)
from wineclass.ui.figures.study import best_runs, mse_by_neurons, published_and_ours, splits
from wineclass.ui.figures.uncertainty import (
    accuracy_by_error,
    calibration,
    evidence,
    probability_bars,
    verdict_counts,
)

__all__ = [
    "accuracy_bars",
    "accuracy_by_error",
    "accuracy_by_k",
    "best_runs",
    "build_error_ellipse",
    "calibration",
    "clusters",
    "confusion_matrix",
    "evidence",
    "feature_pair",
    "heatmaps",
    "learning_curves",
    "mse_by_neurons",
    "network_diagram",
    "plot_acceptance",
    "plot_class_fractions",
    "plot_curves",
    "plot_detection",
    "plot_distributions",
    "plot_importances",
    "plot_loadings",
    "plot_neuron_maps",
    "plot_purity_curve",
    "plot_regions",
    "plot_residuals",
    "plot_roc_curves",
    "plot_scores",
    "plot_silhouettes",
    "plot_spectra",
    "probability_bars",
    "published_and_ours",
    "score_intervals",
    "splits",
    "verdict_counts",
]
