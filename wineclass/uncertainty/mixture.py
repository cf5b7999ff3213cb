"""The kernel mixture: one kernel per class, for any shape and width."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from wineclass.core.validation import FloatArray
from wineclass.uncertainty.imputation import impute_hot_deck
from wineclass.uncertainty.kernel import GaussianKernel
from wineclass.uncertainty.plain import PlainKernel
from wineclass.uncertainty.rows import TrainingRows
from wineclass.uncertainty.samples import Samples
from wineclass.uncertainty.scaling import WithinClassScaler


class KernelSetting(NamedTuple):
    shape: str
    smoothing: float
    ridge_factor: float = 1.0


class Mixture(NamedTuple):
    kernels: list[GaussianKernel] | list[PlainKernel]
    class_fractions: FloatArray  # of the training weight

    def compute_log_densities(self, samples: Samples, use_compiled: bool = False) -> FloatArray:
        """Return shape (n_samples, n_classes), up to a constant per sample."""
        return np.column_stack(
            [kernel.compute_log_density(samples, use_compiled)[0] for kernel in self.kernels]
        )


class MixtureBuilder:
    """Holds the statistics of a set of rows that the mixtures of all settings share."""

    def __init__(self, rows: TrainingRows, scaler: WithinClassScaler) -> None:
        self.classes = rows.split_classes()
        # Imputed in each fold, or a held-out row would be compared with values copied from it.
        self.hot_deck_rows = imputed = impute_hot_deck(rows)
        self.hot_deck_classes = self.classes if imputed is rows else imputed.split_classes()
        weights = np.array([rows.total_weight for rows in self.classes])
        self.class_fractions = weights / weights.sum()
        shrink = partial(rows.compute_scatter().shrink, min_variances=scaler.resolution_variances)
        self.shrink = lru_cache(1)(shrink)  # serves every width

    def build(self, setting: KernelSetting) -> Mixture:
        if setting.smoothing == 0:
            return Mixture(list(map(PlainKernel, self.hot_deck_classes)), self.class_fractions)
        return Mixture(self.build_gaussian_kernels(setting), self.class_fractions)

    def build_gaussian_kernels(self, setting: KernelSetting) -> list[GaussianKernel]:
        shape, smoothing, ridge_factor = setting
        if shape == "round":
            return [GaussianKernel.make_round(rows, smoothing**2) for rows in self.hot_deck_classes]
        covariances = self.shrink(ridge_factor, shape == "pooled")
        return [
            GaussianKernel.make_shaped(rows, smoothing, covariance)
            for rows, covariance in zip(self.classes, covariances, strict=True)
        ]
