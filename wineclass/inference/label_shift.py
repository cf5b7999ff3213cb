"""Estimating a batch's class mix from probabilities, with intervals that allow for drift.

The steps are numbered as in docs/class-fractions.md.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import nnls
from scipy.sparse import csr_array
from scipy.special import softmax

from wineclass.core.calibration import fit_pool
from wineclass.core.exceptions import InputError
from wineclass.core.text import format_percent
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.inference.batch_check import BatchCheck

DRAW_COUNT = 1000  # the ends of an interval then vary by 2% of its width
MAX_BOOTSTRAP_UNITS = 1000  # more rows are pooled at random, which keeps the variance of a mean
PSEUDO_COUNT = 0.5  # Jeffreys' prior: a confusion that was never observed is not impossible
# The samples' errors do not reveal how they depend on the features, so the correction for added
# noise has a systematic error. This is its relative standard deviation, which allows for the bias
# that docs/class-fractions.md reports.
NOISE_CORRECTION_ERROR = 0.15
# The variance that a drift ε adds to one class's mean alone, in ε² × the variance of one sample.
# On the batches of docs/batches.md, every value from 0.03 to 2/3 covers 95% of the fractions.
DRIFT_VARIANCE = 1 / 4
UNKNOWN_CLASS = "unknown"
_PROBABILITY_FLOOR = 1e-6  # a vote count of 0 must have a finite logarithm
# Keeps the equations of rare classes well conditioned: with 0, drifted intervals are 0.05 wider.
_UNIFORM_WEIGHT = 0.2

type Interval = tuple[float, float]


class Holdout(NamedTuple):
    """Training rows as predicted by models that have not seen them, at the samples' errors."""

    probabilities: FloatArray  # (n_rows, n_classes)
    class_indices: IndexArray
    weights: FloatArray
    specimens: IndexArray
    is_control: NDArray[np.bool_]


class Predictions(NamedTuple):
    """Samples as predicted by the model without priors."""

    probabilities: FloatArray  # (n_samples, n_classes)
    specimens: IndexArray
    is_outlier: NDArray[np.bool_]

    @property
    def specimen_count(self) -> int:
        return int(self.specimens.max()) + 1

    @property
    def weights(self) -> FloatArray:
        """Row weights that sum to 1, and that are equal in total for all specimens."""
        weights = 1 / np.bincount(self.specimens)[self.specimens]
        return weights / weights.sum()

    def take(self, rows: ArrayLike) -> Predictions:
        """Return the predictions of these row numbers."""
        return Predictions._make(part[np.asarray(rows, int)] for part in self)


class Drift(NamedTuple):
    """What the batch check has found, as far as it affects the classes."""

    from_training: float = 0.0  # the fraction of the samples that the training rows do not explain
    unexplained: float = 0.0  # the fraction that no controls explain either
    unknown: float = 0.0  # the fraction that are outliers, beyond those that any class has
    worst_samples: Predictions | None = None  # the fraction `check.unexplained` that fits worst
    check: BatchCheck | None = None


class ClassMix:
    """The class mix of a table of samples, with its uncertainty. See `estimate_class_mix`.

    If noise was added to the held-out rows, `uncorrected` holds the fractions estimated without
    it. `prior_ratios` is the model's attribute of that name.

    Attributes
    ----------
    fractions : DataFrame of shape (n_classes, 3) or (n_classes + 1, 3)
        Each class's `fraction` of the specimens, and its 95% interval from `low` to `high`. A last
        row "unknown" appears if there are more outliers than the classes account for.
    predicted_fractions : Series of shape (n_classes,)
        The fraction of the specimens that the model assigns to each class, for comparison. An
        outlier counts for none.
    priors : dict
        The mean of each fraction's draws. Unlike `fraction`, it is never 0 or 1.
    draws : ndarray of shape (1000, n_classes)
        Draws of the fractions among the known classes, which the intervals summarize.
    """

    def __init__(
        self,
        classes: Sequence[Any],
        holdout: Holdout,
        samples: Predictions,
        drift: Drift = Drift(),  # noqa: B008 (immutable)
        uncorrected: FloatArray | None = None,
        prior_ratios: FloatArray | float = 1.0,
    ) -> None:
        self.classes = list(classes)
        self.holdout, self.samples, self.drift = holdout, samples, drift
        self._prior_ratios = prior_ratios
        self._counts = _compute_effective_counts(holdout, drift.from_training)
        self._coefficients = _fit_calibration(holdout, self._counts)
        rng = np.random.default_rng(len(classes))  # lower seeds belong to the classes
        has_controls = bool(holdout.is_control.any())
        self.known_fractions, draws = self._solve_moments(rng, has_controls)
        if uncorrected is not None:
            relative_errors = rng.normal(0, NOISE_CORRECTION_ERROR, (DRAW_COUNT, 1))
            draws = (draws + relative_errors * (self.known_fractions - uncorrected)).clip(0)
            draws /= draws.sum(axis=1, keepdims=True)
        self.draws = self._allow_for_drift(draws, rng)

        priors = self.draws.mean(axis=0) + _PROBABILITY_FLOOR
        self.priors = dict(zip(self.classes, (priors / priors.sum()).tolist(), strict=True))
        # A few controls can also suggest a shared drift that is not there.
        unshifted_draws = [self._solve_moments(rng, False)[1]] if has_controls else []
        self.fractions = self._tabulate_fractions([draws, *unshifted_draws], rng)
        predicted = (samples.probabilities * prior_ratios).argmax(axis=1)
        predicted_fractions = np.bincount(
            predicted, samples.weights * ~samples.is_outlier, len(classes)
        )
        self.predicted_fractions = pd.Series(
            predicted_fractions, pd.Index(classes, name="class"), name="predicted"
        )

    @property
    def chance_outlier_rate(self) -> float:
        """The fraction of the known classes' samples that are outliers."""
        rate, unknown = self.samples.weights @ self.samples.is_outlier, self.drift.unknown
        return float(np.clip((rate - unknown) / (1 - unknown), 0, 1)) if unknown < 1 else 1.0

    def adjust_probabilities(self, probabilities: ArrayLike) -> FloatArray:
        """Return the model's `predict_proba`, calibrated and adjusted to this class mix."""
        if not np.all(self._prior_ratios):
            raise InputError("A prior of 0 cannot be undone: use model.without_priors for the mix.")
        weights = np.asarray(probabilities) / self._prior_ratios
        return self.compute_posteriors(weights / weights.sum(axis=1, keepdims=True))

    def compute_posteriors(
        self, probabilities: FloatArray, priors: ArrayLike | None = None
    ) -> FloatArray:
        """Return the probabilities of the model without priors, calibrated and at `priors`."""
        priors = list(self.priors.values()) if priors is None else priors
        slope, intercepts = self._coefficients
        # In Fortran order, NumPy's loops run along the samples and not along few classes.
        logits = slope * np.log(np.add(probabilities, _PROBABILITY_FLOOR, order="F"))
        return softmax(logits + (intercepts + np.log(priors)), axis=1)

    def compute_class_means(
        self, values: FloatArray, pseudo_values: FloatArray, pseudo_count: float = PSEUDO_COUNT
    ) -> tuple[FloatArray, FloatArray]:
        """Return each class's mean of statistics of the held-out rows, and its bootstrap draws.

        `values` has one column per statistic. `pseudo_values` has their values for a row that is
        assigned to each class with certainty; such rows weigh `pseudo_count` in each class's draws.
        The results have shapes (n_classes, n_statistics) and (1000, n_classes, n_statistics). Every
        call uses the same bootstrap weights, so the draws pair with `draws`.
        """
        class_count, holdout = len(self.classes), self.holdout
        means, draws = [], []
        for index in range(class_count):
            rows, rng = holdout.class_indices == index, np.random.default_rng(index)
            counts = self._counts[rows]
            sums, totals = _bootstrap_sums(values[rows], counts, holdout.specimens[rows], rng)
            pseudo = rng.gamma(pseudo_count / class_count, size=(DRAW_COUNT, class_count))
            means.append(np.average(values[rows], axis=0, weights=counts))
            draws.append((sums + pseudo @ pseudo_values) / (totals + pseudo.sum(axis=1))[:, None])
        return np.array(means), np.stack(draws, axis=1)

    def estimate_shared_drift(
        self, values: FloatArray, rng: np.random.Generator
    ) -> tuple[FloatArray, FloatArray]:
        """Return what to add to `compute_class_means` for a drift that all classes share.

        The training rows of every class move by the mean difference between a control and the
        training rows of its own class. The arguments and shapes are those of that method.
        """
        _, class_indices, _, specimens, is_control = self.holdout
        # (n_rows, n_classes): each row's count, in the column of its class.
        counts = np.eye(len(self.classes))[class_indices] * self._counts[:, None]
        training_counts = counts * ~is_control[:, None]
        totals = training_counts.sum(axis=0)
        means = training_counts.T @ values / totals.clip(np.finfo(float).tiny)[:, None]
        residuals = values - means[class_indices]
        residuals[totals[class_indices] == 0] = 0  # a class that only the controls have

        control_counts = self._counts[is_control]
        offset = control_counts @ residuals[is_control] / (control_counts.sum() + 1)
        sums, weights = _bootstrap_sums(
            residuals[is_control], control_counts, specimens[is_control], rng
        )
        # A random training row joins each draw, since a few controls understate their scatter.
        sums += rng.choice(residuals[~is_control], DRAW_COUNT)
        offset_draws = sums / (weights + 1)[:, None]
        training_fractions = (totals / counts.sum(axis=0))[:, None]
        return training_fractions * offset, training_fractions * offset_draws[:, None]

    def draw_batch_rates(self, rate_draws: FloatArray, fractions: FloatArray | float) -> FloatArray:
        """Return draws of the rate that is observed in `fractions` of this batch's specimens.

        `rate_draws` are draws of its expected value, around which few specimens scatter binomially.
        """
        counts = np.maximum(np.rint(fractions * self.samples.specimen_count), 1).astype(int)
        return np.random.default_rng(0).binomial(counts, rate_draws.clip(0, 1)) / counts

    def _solve_moments(
        self, rng: np.random.Generator, has_shared_drift: bool
    ) -> tuple[FloatArray, FloatArray]:
        """Return the fractions among the known classes, and their draws (steps 3 to 5)."""
        probabilities, specimens, is_outlier = self.samples
        class_count, weights = len(self.classes), self.samples.weights
        if unknown := self.drift.unknown:  # outliers keep the weight that the classes account for
            unknown_fraction = min(unknown / weights[is_outlier].sum(), 1)
            weights = weights * (1 - unknown_fraction * is_outlier)
        counts = weights * self.samples.specimen_count + np.finfo(float).eps

        # The samples' mean of any statistic is the mix of its class means. Solving that needs no
        # calibration to be unbiased; the calibrated posterior only makes it precise. At uniform
        # priors, the interval of a class of 0.5% would be 1.7 times as wide.
        likelihoods = self.compute_posteriors(probabilities, np.ones(class_count))
        priors = _maximize_likelihood(likelihoods, counts)
        priors = (1 - _UNIFORM_WEIGHT) * priors + _UNIFORM_WEIGHT / class_count
        held_out = self.compute_posteriors(self.holdout.probabilities, priors)
        class_means, class_draws = self.compute_class_means(held_out, np.eye(class_count))
        if has_shared_drift:
            offsets, offset_draws = self.estimate_shared_drift(held_out, rng)
            class_means, class_draws = class_means + offsets, class_draws + offset_draws
        posteriors = self.compute_posteriors(probabilities, priors)
        mean = np.average(posteriors, axis=0, weights=counts)
        fractions = _solve_mixes(class_means[None], mean[None])[0]

        sums, _ = _bootstrap_sums(posteriors, counts, specimens, rng)
        sums += rng.gamma(PSEUDO_COUNT, size=sums.shape) @ class_means
        mean_draws = sums / sums.sum(axis=1, keepdims=True)
        # If no mix reaches `mean`, all draws would land on the same boundary. Without that residual
        # they scatter around the estimate as its sampling error does.
        residual = mean - fractions @ class_means
        return fractions, _solve_mixes(class_draws, mean_draws - residual)

    def _allow_for_drift(self, draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return draws of (1 - ε) × the explained samples' mix + ε × any mix (step 6)."""
        unexplained, unknown = self.drift.unexplained, self.drift.unknown
        explained = draws
        if (worst := self.drift.worst_samples) is not None:
            # Take back what the unexplained samples have added to the classes that they resemble.
            weights = worst.weights * ~worst.is_outlier if unknown else worst.weights
            priors = draws.mean(axis=0) + _PROBABILITY_FLOOR
            added = unexplained * weights @ self.compute_posteriors(worst.probabilities, priors)
            # Which samples they are is uncertain, so half of the draws leave the estimate as it is.
            added = added * rng.integers(2, size=(DRAW_COUNT, 1))
            explained = ((1 - unknown) * draws - added).clip(0) + _PROBABILITY_FLOOR * draws
            explained /= explained.sum(axis=1, keepdims=True)
        any_mixes = rng.dirichlet(np.ones(len(self.classes)), DRAW_COUNT)  # uniform
        return (1 - unexplained) * explained + unexplained * any_mixes

    def _tabulate_fractions(
        self, sampling_draws: list[FloatArray], rng: np.random.Generator
    ) -> pd.DataFrame:
        """Return `fractions`. `sampling_draws` are sets of draws without an allowance for drift."""
        unknown, names = self.drift.unknown, self.classes
        fractions = (1 - unknown) * self.known_fractions
        # A random mix is never pure, so alone it would exclude 0 and 1. Drift may also be harmless,
        # so the interval includes the one without it.
        low, high = compute_interval(fractions, self.draws)
        for draws in sampling_draws:
            sampling_low, sampling_high = compute_interval(fractions, (1 - unknown) * draws)
            low, high = np.minimum(low, sampling_low), np.maximum(high, sampling_high)
        # No finite batch excludes a fraction below that of one specimen's pseudo-count.
        resolution = PSEUDO_COUNT / (self.samples.specimen_count + 1)
        rows = np.column_stack([fractions, low.clip(max=1 - resolution), high.clip(min=resolution)])
        if unknown:
            names = [
                *names,
                f"{UNKNOWN_CLASS} (outliers)" if UNKNOWN_CLASS in names else UNKNOWN_CLASS,
            ]
            counts = np.array([unknown, 1 - unknown]) * self.samples.specimen_count + PSEUDO_COUNT
            high = compute_interval(unknown, rng.beta(counts[0], counts[1], DRAW_COUNT))[1]
            # The outliers may all be drifted members of known classes, so the interval starts at 0.
            rows = np.vstack([rows, [unknown, 0, max(high, self.drift.unexplained)]])
        return pd.DataFrame(rows, pd.Index(names, name="class"), ["fraction", "low", "high"])


def compute_interval(estimate: ArrayLike, draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the central 95% of `draws` along the first axis, extended to include `estimate`."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    return np.minimum(low, estimate), np.maximum(high, estimate)


def widen_interval(
    low: FloatArray, high: FloatArray, unexplained: FloatArray | float
) -> tuple[FloatArray, FloatArray]:
    """Return the interval of a rate that may be anything in an `unexplained` fraction of rows."""
    return (1 - unexplained) * low, (1 - unexplained) * high + unexplained


def format_estimate(value: float, interval: Interval) -> str:
    """Return a fraction with its interval, which never rounds to zero width or to 100%.

    >>> format_estimate(0.9999, (0.997, 1))
    '99.99% (95% interval 99.7% to 100.0%)'
    """
    digits = 2 if 0 < interval[1] - interval[0] < 0.001 else 1
    estimate, low, high = (format_percent(number, digits) for number in (value, *interval))
    return f"{estimate} (95% interval {low} to {high})"


def _compute_effective_counts(holdout: Holdout, drift: float) -> FloatArray:
    """Return how many samples of the batch each held-out row is worth. A specimen is worth 1.

    Drift adds variance to what the n training specimens of a class say about the batch. Beside
    controls they therefore count as 1 / (1 / n + DRIFT_VARIANCE × ε²).
    """
    counts = np.zeros(len(holdout.weights))
    for index, is_control in np.ndindex(holdout.probabilities.shape[1], 2):
        rows = (holdout.class_indices == index) & (holdout.is_control == is_control)
        if not rows.any():
            continue
        total: float = len(np.unique(holdout.specimens[rows]))
        if holdout.is_control.any() and not is_control:
            total = 1 / (1 / total + DRIFT_VARIANCE * drift**2)
        counts[rows] = total * holdout.weights[rows] / holdout.weights[rows].sum()
    return counts


def _fit_calibration(holdout: Holdout, counts: FloatArray) -> tuple[float, FloatArray]:
    """Return w and b in log likelihood = w × log probability + b, up to a constant."""
    fractions = np.bincount(holdout.class_indices, counts) / counts.sum()
    log_ratios = np.log((holdout.probabilities + _PROBABILITY_FLOOR) / fractions)
    one_condition = np.ones((len(counts), 1))
    pool, _ = fit_pool(
        log_ratios[:, :, None], one_condition, fractions, holdout.class_indices, counts
    )
    slope = float(pool.weights[0, 0])
    return slope, pool.offsets[0] - slope * np.log(fractions)


def _maximize_likelihood(
    likelihoods: FloatArray, counts: FloatArray, max_iter: int = 200
) -> FloatArray:
    """Return the priors of Saerens et al.'s expectation-maximization, with pseudo-counts."""
    priors = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    for _ in range(max_iter):
        evidences = likelihoods @ priors  # (n_samples,)
        class_counts = priors * ((counts / evidences) @ likelihoods) + PSEUDO_COUNT
        previous, priors = priors, class_counts / class_counts.sum()
        if np.abs(priors - previous).max() < 1e-5:
            break
    return priors


def _bootstrap_sums(
    values: FloatArray, counts: FloatArray, specimens: IndexArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Return the Bayesian bootstrap's sums (1000, n_statistics) and total weights (1000,).

    A specimen that counts as c samples gets a weight from Gamma(c), as in Rubin (1981) for c = 1.
    """
    specimens = pd.factorize(specimens)[0]
    units = rng.permutation(specimens.max() + 1)[specimens] % MAX_BOOTSTRAP_UNITS
    pooling = csr_array((counts, (units, np.arange(len(units)))))  # (n_units, n_rows)
    unit_counts = pooling.sum(axis=1)
    unit_means = (pooling @ values) / unit_counts[:, None]
    # A unit of m pooled specimens has a mean of variance 1 / m, so it weighs m times one draw.
    sizes = np.bincount(units[np.unique(specimens, return_index=True)[1]])
    weights = sizes * rng.gamma(unit_counts / sizes, size=(DRAW_COUNT, len(sizes)))
    return weights @ unit_means, weights.sum(axis=1)


def _solve_mixes(class_means: FloatArray, means: FloatArray) -> FloatArray:
    """Return, per draw, the fractions whose mix of `class_means` is nearest that draw's `means`.

    The shapes are (n_draws, n_classes, n_statistics) and (n_draws, n_statistics).
    """
    # With sum 1 the residual is linear in the fractions, so the last row only fixes their scale.
    residuals = (class_means - means[:, None]).mT
    systems = np.concat([residuals, np.ones_like(residuals[:, :1])], axis=1)
    target = np.eye(means.shape[1] + 1)[-1]
    fractions = np.array([nnls(system, target)[0] for system in systems])
    return fractions / fractions.sum(axis=1, keepdims=True)
