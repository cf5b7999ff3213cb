"""The batch check: the fraction of the samples that no mix of the training classes explains.

If a fraction ε of the samples comes from elsewhere, the probability of any set of values differs
by at most ε between the samples and the mix. A forest that tells the samples from the training
rows finds the set with the largest difference, which is therefore a lower bound on ε.
"""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from wineclass.core.categories import CategoryLevels
from wineclass.core.text import format_count, join_truncated, quote_text
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.controls import get_control_mask
from wineclass.data.dataset import Dataset
from wineclass.data.folds import encode_class_indices, get_group_indices, get_specimen_indices
from wineclass.inference.degradation import degrade_rows, draw_donors
from wineclass.preprocessing.registry import preprocess

# These sizes resolve an unexplained fraction of about 2%, and bound the time of the check.
MAX_CHECKED_SAMPLES, MAX_CHECKED_ROWS = 1000, 2000
MIN_CHECKED_SAMPLES = 5  # fewer, like any single row, are judged by their typicality alone
# In standard errors, of the largest of many differences. Of 100 random splits of 20 real tables,
# 2.75 failed 8 and 3.5 failed 2.
CRITICAL_VALUE = 3.5
# Rows with equal levels share their leaves, so their votes are not independent. On two real tables
# of categories alone, this noise lowers the mean largest difference of random splits from 2.0
# standard errors to 1.4, which is about that of numeric tables.
INDICATOR_NOISE = 0.2
# The features that hold this fraction of a forest's importance count as separating the classes.
RELEVANT_IMPORTANCE = 0.8
MIN_NAMED_SHIFT = 0.5  # in standard deviations: Cohen's "medium" effect
MAX_NAMED_FEATURES = 3  # keeps a finding to one sentence; it affects no estimate
# A conformal p-value needs 19 rows to reach 0.05, and each class needs one in each of five folds.
MIN_CONTROL_COUNT, MIN_CONTROLS_PER_CLASS = 20, 5


@dataclass(frozen=True, eq=False)
class BatchCheck:
    """The result of `check_batch`. Its `str` is the headline of a classification.

    Attributes
    ----------
    unexplained : float
        The fraction of the samples that no mix of the training classes, or of their controls,
        explains. It is 0 unless the difference is significant.
    drift : float
        The same without the controls.
    relevant_drift : float
        The same in the features that separate the classes. Intervals widen with this.
    p_values : Series
        The p-value of each compared sample, indexed by its row number. It is small where the
        samples are denser than the mix, and uniform if the mix explains them.
    shifts : Series
        The features whose mean has moved, in standard deviations of the mix, the largest first.
        A level whose frequency has changed is named "feature = level".
    sample_count : int
        The number of independent samples that were compared.
    control_count, advised_control_count : int
        The number of controls in the training table, and the number to measure.
    """

    unexplained: float
    drift: float
    relevant_drift: float
    p_values: pd.Series = field(repr=False)
    shifts: pd.Series = field(repr=False)
    sample_count: int
    control_count: int
    advised_control_count: int

    def __str__(self) -> str:
        return self.describe()

    @property
    def has_failed(self) -> bool:
        """Whether a significant fraction of the samples is unexplained."""
        return self.unexplained > 0

    @property
    def headline(self) -> str:
        """The finding, in one sentence."""
        controls = format_count(self.control_count, "control")
        if self.sample_count < MIN_CHECKED_SAMPLES:
            return "There are too few samples to check them as a batch."
        if self.has_failed:
            reference = "the training table" + (
                f" and the {controls}" if self.control_count else ""
            )
            return (
                f"This batch differs from {reference}: {self.unexplained:.0%} of the samples fit "
                f"no mix of the classes{self._format_shifts()}."
            )
        if self.drift:
            return (
                f"This batch differs from the training table{self._format_shifts()}, but resembles "
                f"the {controls}, on which the results are calibrated."
            )
        return "This batch resembles the training table."

    def describe(self, verifying: bool = False) -> str:
        """Return the headline and, if the check has failed, what follows and what to do."""
        return f"{self.headline} {self.format_advice(verifying)}".strip()

    def format_advice(self, verifying: bool = False) -> str:
        """Return what a failed check means for a classification, or for a verification."""
        if not self.has_failed:
            return ""
        if self.control_count:
            cause = "adulteration" if verifying else "a class that the training table lacks"
            return f"Unless the controls come from another batch, the likely cause is {cause}."
        if verifying:
            return (
                "Either many samples are adulterated, or the instrument or harvest has changed. To "
                f"tell which, measure {self.advised_control_count} genuine samples with this "
                "batch, and add them as controls."
            )
        if not self.relevant_drift:
            return (
                "The features that separate the classes best are not affected, but some samples "
                "may belong to a class that the training table lacks."
            )
        return (
            "The intervals are widened for this, but single verdicts may be wrong: measure "
            f"{self.advised_control_count} samples of known class with this batch, and add them "
            "as controls."
        )

    def _format_shifts(self) -> str:
        largest = self.shifts.head(MAX_NAMED_FEATURES).items()
        names = [f"{quote_text(name)} by {shift:+.1f} SD" for name, shift in largest]
        return f" (moved: {join_truncated(names, len(self.shifts))})" if names else ""


class _Difference(NamedTuple):
    """The comparison of reference rows `X`, of known classes, with `X_samples`."""

    X: pd.DataFrame
    class_indices: IndexArray
    X_samples: pd.DataFrame
    unexplained: float
    weights: FloatArray  # (n_rows,) give the reference rows the best class mix, and sum to 1
    class_votes: FloatArray  # (n_samples, n_classes), from the trees that have not seen the sample
    p_values: FloatArray  # (n_samples,), small where samples are denser than the mix


def check_batch(data: Dataset, samples: Dataset, preprocessing: Sequence[str] = ()) -> BatchCheck:
    """Test whether a mix of the training classes explains the samples. It needs no model.

    Larger stated errors, more missing values and replicates are allowed for.

    Parameters
    ----------
    data : Dataset
        The training table, of one class or more, with any controls.
    samples : Dataset
        The batch. At most 1,000 random specimens are compared.
    preprocessing : sequence of str, default=()
        Steps such as ``"snv"``. A difference that they remove does not count.

    Returns
    -------
    BatchCheck

    Examples
    --------
    >>> import wineclass as wc
    >>> train, _, test = wc.random_split(wc.load_wine(), random_state=0)
    >>> print(wc.check_batch(train, test))
    This batch resembles the training table.
    >>> wc.check_batch(train, wc.Dataset(test.X.assign(Ash=test.X["Ash"] + 1))).shifts.index[0]
    'Ash'
    """
    rng = np.random.default_rng(0)
    advised_count = max(MIN_CONTROL_COUNT, MIN_CONTROLS_PER_CLASS * len(data.classes))
    is_control = get_control_mask(data)
    rows, samples = _draw_samples(data, samples, rng)
    counts = len(samples), int(is_control.sum()), advised_count
    passed = BatchCheck(0.0, 0.0, 0.0, pd.Series(dtype=float), pd.Series(dtype=float), *counts)
    if len(samples) < MIN_CHECKED_SAMPLES:
        return passed
    overall = _compare_tables(_draw_reference(data, ~is_control, rng), samples, preprocessing, rng)
    if not overall.unexplained:
        return replace(passed, p_values=pd.Series(overall.p_values, rows))

    features = _find_relevant_features(overall.X, overall.class_indices, rng)
    relevant = _measure_difference(
        overall.X[features], overall.class_indices, overall.X_samples[features]
    )
    # Both are lower bounds, and fewer features can give the tighter one.
    drift = remaining = max(overall, relevant, key=attrgetter("unexplained"))
    if is_control.any():
        # Controls stand for their classes, and the training rows for the other classes.
        has_controls = np.isin(data.labels, data.labels[is_control])
        reference = _draw_reference(data, is_control | ~has_controls, rng)
        from_controls = _compare_tables(reference, samples, preprocessing, rng)
        remaining = min(drift, from_controls, key=attrgetter("unexplained"))
    p_values = pd.Series(remaining.p_values, rows)
    shifts = _compute_shifts(overall.X, overall.weights, overall.X_samples)
    return BatchCheck(
        remaining.unexplained, drift.unexplained, relevant.unexplained, p_values, shifts, *counts
    )


def measure_excess(
    scores: FloatArray, class_indices: IndexArray, fractions: FloatArray, sample_scores: FloatArray
) -> float:
    """Return the significant excess of high scores in the samples over a mix of classes, 0 to 1.

    This is a one-sided Kolmogorov-Smirnov distance, at the threshold where it is most certain.
    `scores` and `class_indices` describe independent reference rows, and `fractions` the mix.
    """
    thresholds = np.unique(sample_scores)
    tables = [sample_scores, *(scores[class_indices == k] for k in range(len(fractions)))]
    sizes = np.array([len(table) for table in tables])
    # (n_thresholds, 1 + n_classes): the rows at or above each threshold.
    counts = sizes - np.column_stack([np.searchsorted(np.sort(t), thresholds) for t in tables])

    # difference = P(above | samples) - Σ fraction × P(above | class)
    coefficients = np.r_[1, -fractions]
    differences = (counts / sizes) @ coefficients
    # Agresti and Caffo (2000) add one success and one failure, so that no variance is 0.
    rates = (counts + 1) / (sizes + 2)
    variances = (rates * (1 - rates) / (sizes + 2)) @ coefficients**2
    bounds = differences - CRITICAL_VALUE * np.sqrt(variances)
    best = bounds.argmax()
    return float(differences[best]) if bounds[best] > 0 else 0.0


def _draw_samples(
    data: Dataset, samples: Dataset, rng: np.random.Generator
) -> tuple[IndexArray, Dataset]:
    """Return the index and values of one random row of at most MAX_CHECKED_SAMPLES specimens."""
    rows = _draw_independent_rows(get_group_indices(samples), rng)[:MAX_CHECKED_SAMPLES]
    samples = replace(data.replay(samples.take(rows)), y=None)
    if len(samples) < MIN_CHECKED_SAMPLES:
        return rows, samples
    independent = _draw_independent_rows(get_specimen_indices(samples), rng)
    return rows[independent], samples.take(independent)


def _draw_reference(data: Dataset, mask: np.ndarray, rng: np.random.Generator) -> Dataset:
    """Return one random row of each specimen in `mask`. Large classes are subsampled."""
    if data.weights is not None:
        mask = mask & (data.weights.to_numpy() > 0)
    rows = np.flatnonzero(mask)
    rows = rows[_draw_independent_rows(get_specimen_indices(data)[rows], rng)]
    class_ranks = pd.Series(rows).groupby(data.labels[rows]).cumcount().to_numpy()
    return data.take(rows[class_ranks <= MAX_CHECKED_ROWS // len(data.classes)])


def _draw_independent_rows(specimens: IndexArray, rng: np.random.Generator) -> IndexArray:
    """Return one row of each specimen, in random order. Trees would recognize a replicate."""
    order = rng.permutation(len(specimens))
    return rng.permutation(order[np.unique(specimens[order], return_index=True)[1]])


def _compare_tables(
    reference: Dataset, samples: Dataset, steps: Sequence[str], rng: np.random.Generator
) -> _Difference:
    """Compare the tables after the preprocessing `steps`, allowing for errors and gaps."""
    class_indices = encode_class_indices(reference)

    def compare(rows: Dataset, sample_rows: Dataset) -> _Difference:
        values = (preprocess(table, steps, reference).values for table in (rows, sample_rows))
        X, X_samples = (_encode_levels(X, reference.categories, rng) for X in values)
        limit = float(np.finfo(np.float32).max)  # the variance of a larger value could overflow
        X, X_samples = X.clip(-limit, limit), X_samples.clip(-limit, limit)
        return _measure_difference(X, class_indices, X_samples)

    if not (as_measured := compare(reference, samples)).unexplained:
        return as_measured
    # Each table gets the errors and gaps by which the other is worse.
    donors = draw_donors(class_indices, as_measured.class_votes, rng)
    noisy_reference = degrade_rows(reference, as_measured.weights, samples, donors, rng)
    mixed = reference.take(rng.choice(len(reference), len(reference), p=as_measured.weights))
    donors = rng.choice(len(mixed), len(samples))
    noisy_samples = degrade_rows(samples, np.ones(len(samples)), mixed, donors, rng)
    if noisy_reference is reference and noisy_samples is samples:
        return as_measured
    # The lower result counts: one table may have the same errors without stating them.
    degraded = compare(noisy_reference, noisy_samples)
    return min(degraded, as_measured, key=attrgetter("unexplained"))


def _encode_levels(
    X: pd.DataFrame, categories: CategoryLevels, rng: np.random.Generator
) -> pd.DataFrame:
    """Return X with noisy indicators in place of its categorical features."""
    if not categories:
        return X
    expanded, numeric_count = categories.expand(X), X.shape[1] - len(categories.features)
    noise = rng.normal(0, INDICATOR_NOISE, expanded.shape)
    noise[:, :numeric_count] = 0
    return expanded + noise


def _find_relevant_features(
    X: pd.DataFrame, class_indices: IndexArray, rng: np.random.Generator
) -> pd.Index:
    """Return the features that separate the classes best, or all if none does."""
    from sklearn.ensemble import RandomForestClassifier  # slow to import

    # A column of random numbers shows how much importance a feature gets by chance.
    probed = np.column_stack([_standardize(X), rng.random(len(X))])
    forest = RandomForestClassifier(50, min_samples_leaf=2, random_state=0)
    *importances, chance = forest.fit(probed, class_indices).feature_importances_
    ranked = (pd.Series(importances, X.columns) - chance).clip(0).sort_values(ascending=False)
    if not ranked.any():
        return X.columns
    count = np.searchsorted(ranked.cumsum(), RELEVANT_IMPORTANCE * ranked.sum()) + 1
    return ranked.index[:count]


def _standardize(X: pd.DataFrame) -> FloatArray:
    """Trees work in single precision, which cannot resolve large values with a small spread."""
    return ((X - X.mean()) / X.std().where(lambda spread: spread > 0, 1)).to_numpy()


def _measure_difference(
    X: pd.DataFrame, class_indices: IndexArray, X_samples: pd.DataFrame
) -> _Difference:
    """Fit one forest with the samples as an extra class, and compare its out-of-bag votes."""
    from sklearn.ensemble import ExtraTreesClassifier  # slow to import

    class_sizes = np.bincount(class_indices)
    y = np.r_[class_indices, np.full(len(X_samples), len(class_sizes))]
    standardized = _standardize(pd.concat([X, X_samples]))
    forest = ExtraTreesClassifier(
        min_samples_leaf=2, bootstrap=True, oob_score=True, random_state=0
    )
    votes = forest.fit(
        standardized, y
    ).oob_decision_function_  # (n_rows + n_samples, n_classes + 1)

    # The samples' mean vote is the mix of the classes' mean votes.
    class_votes = votes[:, :-1] + 1 / forest.n_estimators
    class_votes /= class_votes.sum(axis=1, keepdims=True)
    means = pd.DataFrame(class_votes).groupby(y).mean().to_numpy()
    fractions = nnls(means[:-1].T, means[-1])[0]
    fractions /= fractions.sum()

    # A vote over its class's size is proportional to that class's density.
    densities = votes / np.bincount(y)
    scores = densities[:, -1] - densities[:, :-1] @ fractions
    scores /= densities.sum(axis=1)
    row_scores, sample_scores = np.split(scores, [len(X)])
    unexplained = measure_excess(row_scores, class_indices, fractions, sample_scores)
    weights = (fractions / class_sizes)[class_indices]
    p_values = _compute_p_values(scores, class_votes.argmax(axis=1), len(X))
    return _Difference(
        X, class_indices, X_samples, unexplained, weights, class_votes[len(X) :], p_values
    )


def _compute_p_values(scores: FloatArray, predicted: IndexArray, row_count: int) -> FloatArray:
    """Return each sample's conformal p-value among the reference rows of its predicted class.

    The arrays hold `row_count` reference rows, and then the samples.
    """
    is_peer = predicted[row_count:, None] == predicted[:row_count]  # (n_samples, n_rows)
    is_higher = scores[row_count:, None] < scores[:row_count]
    # The random term makes the p-values uniform even if a class has few rows (Vovk et al. 2005).
    ranks = (is_peer & is_higher).sum(axis=1) + np.random.default_rng(0).random(len(is_peer))
    return ranks / (is_peer.sum(axis=1) + 1)


def _compute_shifts(X: pd.DataFrame, weights: FloatArray, X_samples: pd.DataFrame) -> pd.Series:
    """Return (mean of the samples - mean of the mix) / SD of the mix, where that is large."""
    totals = X.notna().mul(weights, axis=0).sum()
    means = X.mul(weights, axis=0).sum() / totals
    variances = ((X - means) ** 2).mul(weights, axis=0).sum() / totals
    shifts = (X_samples.mean() - means) / np.sqrt(variances.where(variances > 0, X_samples.var()))
    standard_errors = np.sqrt(np.sum(weights**2) + 1 / X_samples.count())
    is_large = shifts.abs() >= np.maximum(MIN_NAMED_SHIFT, CRITICAL_VALUE * standard_errors)
    return shifts[is_large].sort_values(key=np.abs, ascending=False)
