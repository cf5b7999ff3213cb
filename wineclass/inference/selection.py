"""Selecting the samples of one class at a stated purity."""

from copy import replace
from dataclasses import dataclass, field
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from wineclass.core.exceptions import InputError, Option
from wineclass.core.labels import get_class_index
from wineclass.core.text import format_percent
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.inference.fractions import estimate_class_mix, get_outlier_mask
from wineclass.inference.label_shift import (
    ClassMix,
    compute_interval,
    format_estimate,
    widen_interval,
)
from wineclass.inference.precision import estimate_foreign_fractions
from wineclass.models.model import Model

THRESHOLD_COUNT = 200  # steps of half a percentage point in completeness
# More than for the fractions, because a chosen threshold tends to lie just above a contaminant.
PSEUDO_COUNT = 1.5

_CURVES: WeakKeyDictionary[ClassMix, dict[int, pd.DataFrame]] = WeakKeyDictionary()


class UnreachablePurityError(InputError):
    """No threshold reaches the purity."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The samples, except outliers, whose adjusted probability of a class reaches a threshold.

    Attributes
    ----------
    label : object
        The class.
    threshold : float
        It applies to `adjust_probabilities`, not to the model's own probabilities.
    purity, completeness : float
        The estimated fraction of selected samples that belong to the class (precision), and of
        the class's samples that are selected (recall).
    purity_interval, completeness_interval : tuple of (float, float)
        Their 95% intervals for this batch, which allow for its size and for any drift.
    curve : DataFrame
        The result of `compute_purity_curve`.
    mix : ClassMix
        The class mix for which the figures hold.
    mask : ndarray of shape (n_samples,)
        True for each selected sample. From `find_selection` it covers only the mix's subsample.
    """

    label: Any
    threshold: float
    purity: float
    completeness: float
    purity_interval: tuple[float, float]
    completeness_interval: tuple[float, float]
    curve: pd.DataFrame = field(repr=False)
    mix: ClassMix = field(repr=False)
    mask: NDArray[np.bool_] = field(repr=False)

    def __str__(self) -> str:
        purity = format_estimate(self.purity, self.purity_interval)
        completeness = format_estimate(self.completeness, self.completeness_interval)
        return (
            f"Selecting {self.label} at an adjusted probability of {self.threshold:.4g} or more "
            f"gives a purity of {purity} and a completeness of {completeness}."
        )

    def adjust_probabilities(self, probabilities: ArrayLike) -> FloatArray:
        """Return the class's adjusted probability, given the model's `predict_proba`."""
        return self.mix.adjust_probabilities(probabilities)[:, self.mix.classes.index(self.label)]

    def add_columns(self, results: pd.DataFrame, model: Model, samples: Dataset) -> pd.DataFrame:
        """Return the model's `results` for `samples` with `selected` and `adjusted_probability`."""
        posteriors = self.mix.compute_posteriors(model.remove_priors(results, samples))
        adjusted = posteriors[:, self.mix.classes.index(self.label)]
        is_selected = (adjusted >= self.threshold) & ~get_outlier_mask(model, results)
        added = {"adjusted_probability": adjusted, "selected": is_selected}
        results = results.rename(columns={name: f"{name}_input" for name in added})
        for name, values in added.items():
            results.insert(1, name, values)
        return results


def select_by_purity(model: Model, samples: Dataset, label: Any, purity: float = 0.9) -> Selection:
    """Select the most complete sample of one class that has the given purity.

    Parameters
    ----------
    model : Model
        Any model that gives probabilities.
    samples : Dataset
        The samples. The purity holds for their estimated class mix and their errors.
    label : object
        The class to select.
    purity : float, default=0.9
        The fraction of the selected samples that should belong to the class, between 0 and 1.

    Returns
    -------
    Selection

    Raises
    ------
    InputError
        If no threshold reaches `purity`. The message states the highest purity that one does.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("linear_discriminant"), wine := wc.load_wine())
    >>> selection = wc.select_by_purity(model, wine, 3, purity=0.9)
    >>> selection.mask.shape, selection.purity >= 0.9
    ((178,), True)
    """
    if isinstance(model, Model):  # report a mistake before cross-validating
        check_selection(model.classes, label, purity)
    selection = find_selection(estimate_class_mix(model, samples), label, purity)
    if len(selection.mask) == len(samples):
        return selection
    samples = with_errors(samples, model.error)
    size = len(selection.mask)  # the subsample is within the memory limit
    chunks = (samples.take(slice(start, start + size)) for start in range(0, len(samples), size))
    tables = (selection.add_columns(model.assess(chunk), model, chunk) for chunk in chunks)
    return replace(selection, mask=np.concatenate([table["selected"] for table in tables]))


def check_selection(classes: list[Any], label: Any, purity: float) -> int:
    """Return the index of the class that `label` is or spells, after validating `purity`."""
    if not isinstance(purity, Real) or not 0 < purity < 1:
        raise InputError(f"The purity must be between 0 and 1, such as 0.9; got {purity!r}.")
    return get_class_index(classes, label)


def find_selection(
    mix: ClassMix,
    label: Any,
    purity: float = 0.9,
    *,
    threshold: float | None = None,
) -> Selection:
    """Return the selection at the lowest threshold that reaches `purity`, or at `threshold`.

    `threshold` applies to the adjusted probability. An unreachable `purity` raises an InputError.
    """
    index = check_selection(mix.classes, label, purity)
    label = mix.classes[index]
    curve = get_purity_curve(mix, label)
    if threshold is not None:
        if not 0 <= threshold <= 1:
            raise InputError(f"The threshold must be from 0 to 1, got {threshold!r}.")
        row = compute_purity_curve(mix, label, [threshold]).iloc[0]
    else:
        candidates = curve[curve["selected_fraction"] > 0]
        if candidates.empty:
            raise UnreachablePurityError(
                f"A purity of {format_percent(purity)} cannot be reached: all samples are outliers."
            )
        if not (is_pure := candidates["purity"] >= purity).any():
            row = candidates.loc[candidates["purity"].idxmax()]
            raise UnreachablePurityError(
                f"A purity of {format_percent(purity)} cannot be reached for {label!r}, which "
                f"makes up about {format_percent(mix.fractions['fraction'].iloc[index])} of the "
                "samples. The highest is "
                f"{np.floor(1000 * row['purity']) / 1000:.1%}, at a completeness of "
                f"{format_percent(row['completeness'], 0)}.",
                hint="Lower {option}, or add training rows or features.",
                option=Option("purity"),
            )
        row = candidates[is_pure].iloc[0]
    values = row.to_dict()
    scores = mix.compute_posteriors(mix.samples.probabilities)[:, index]
    return Selection(
        label,
        values["threshold"],
        values["purity"],
        values["completeness"],
        (values["purity_low"], values["purity_high"]),
        (values["completeness_low"], values["completeness_high"]),
        curve,
        mix,
        (scores >= values["threshold"]) & ~mix.samples.is_outlier,
    )


def get_purity_curve(mix: ClassMix, label: Any) -> pd.DataFrame:
    """Return `compute_purity_curve` at its default thresholds. It is kept with the mix."""
    curves, index = _CURVES.setdefault(mix, {}), get_class_index(mix.classes, label)
    if index not in curves:
        curves[index] = compute_purity_curve(mix, label)
    return curves[index]


def compute_purity_curve(
    mix: ClassMix, label: Any, thresholds: ArrayLike | None = None
) -> pd.DataFrame:
    """Return the purity and completeness of one class at each threshold.

    The default `thresholds` are up to 240 increasing values from 0, most of them at even steps of
    completeness. The columns are `threshold`; `purity` and `completeness`, each with its 95%
    interval in `*_low` and `*_high`; and `selected_fraction`, the fraction of specimens selected.
    """
    index = get_class_index(mix.classes, label)
    scores = mix.compute_posteriors(mix.holdout.probabilities)[:, index]
    if thresholds is None:
        member_scores = scores[mix.holdout.class_indices == index]
        steps = np.linspace(0, 1, THRESHOLD_COUNT + 1)
        grid = np.r_[steps[::5], np.quantile(member_scores, steps, method="lower")]
        # The factor lets a sample that ties with a held-out row pass despite rounding.
        thresholds = np.unique(grid.clip(max=member_scores.max())) * (1 - 1e-9)
    thresholds = np.asarray(thresholds, dtype=float)
    rates, rate_draws = mix.compute_class_means(
        (scores[:, None] >= thresholds).astype(float),
        (np.eye(len(mix.classes))[:, [index]] >= thresholds).astype(float),
        PSEUDO_COUNT,
    )
    # purity = fraction × rate of the class / Σ fraction × rate, for each draw and threshold
    selected = mix.draws[:, :, None] * rate_draws
    purity_draws = selected[:, index] / np.maximum(selected.sum(axis=1), np.finfo(float).tiny)
    # A rare class's contaminants may be absent from the held-out rows, so the purity must also
    # be supported by the mean probability of the selected samples.
    selected_fractions, score_sums = _sum_selected(mix, index, thresholds)
    is_any = selected_fractions > 0
    mean_scores = np.divide(score_sums, selected_fractions, np.zeros_like(score_sums), where=is_any)
    purity = np.minimum(purity_draws.mean(axis=0), mean_scores)
    purity_draws = mix.draw_batch_rates(purity_draws, selected_fractions)
    purity_low, purity_high = compute_interval(purity, purity_draws)

    # A foreign class gathers in the selection of the class that it resembles.
    foreign, foreign_high = estimate_foreign_fractions(
        mix, lambda probabilities: mix.compute_posteriors(probabilities)[:, [index]] >= thresholds
    )
    purity = (1 - foreign) * purity
    unexplained = np.maximum(mix.drift.unexplained, foreign_high)
    purity_low, purity_high = widen_interval(purity_low, purity_high, unexplained)

    # A class loses the members that are outliers by chance.
    inlier_rate = 1 - mix.chance_outlier_rate
    completeness = inlier_rate * rates[index]
    fraction_draws = mix.draws[:, [index]].clip(np.finfo(float).eps)
    completeness_draws = inlier_rate * rate_draws[:, index]
    completeness_draws = mix.draw_batch_rates(completeness_draws, fraction_draws.mean())
    # Drifted members can pass far less often than held-out rows do. Whatever the drift,
    # completeness × the class's fraction ≤ the selected fraction.
    fraction = max(mix.fractions["fraction"].iloc[index], np.finfo(float).eps)
    completeness = np.minimum(completeness, selected_fractions / fraction)
    completeness_draws = np.minimum(completeness_draws, selected_fractions / fraction_draws)
    low, high = compute_interval(completeness, completeness_draws)
    completeness_low, completeness_high = widen_interval(low, high, mix.drift.unexplained)
    return pd.DataFrame(
        {
            "threshold": thresholds,
            "purity": purity,
            "purity_low": purity_low,
            "purity_high": purity_high,
            "completeness": completeness,
            "completeness_low": completeness_low,
            "completeness_high": completeness_high,
            "selected_fraction": selected_fractions,
        }
    )


def _sum_selected(
    mix: ClassMix, index: int, thresholds: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the total weight of the samples that each threshold selects, and weight × score."""
    scores = mix.compute_posteriors(mix.samples.probabilities)[:, index]
    order = np.argsort(-scores)
    weights = (mix.samples.weights * ~mix.samples.is_outlier)[order]
    counts = np.searchsorted(-scores[order], -thresholds, side="right")
    return np.r_[0, weights.cumsum()][counts], np.r_[0, (weights * scores[order]).cumsum()][counts]
