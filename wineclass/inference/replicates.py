"""One result per specimen, from the rows that measure it repeatedly.

Estimates come from the replicates' mean. P-values combine those of the rows, because the models
are calibrated on single rows, which vary more than a mean does.
"""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from wineclass.core.categories import mask_categories, replace_columns
from wineclass.core.validation import FloatArray, IndexArray
from wineclass.data.alignment import align_series
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.data.folds import get_group_indices
from wineclass.inference.claims import ClaimVerifier, fit_verifier
from wineclass.inference.findings import NOT_TESTED, decide_claims
from wineclass.io.values.extras import MISSING_VALUES_COLUMN, list_missing_values
from wineclass.models.fitting import get_predictor
from wineclass.models.model import Model, check_alpha, resolve_defaults
from wineclass.models.predictor import append_extra_columns
from wineclass.models.screening import describe_shifted_features
from wineclass.uncertainty.verdicts.conformal import MAX_P_VALUE, MIN_P_VALUE

MIN_CORRELATION = 0.15  # between replicates' scores, which share at least the calibration's error
# One bad row must not be averaged away, so it is tested alone too. That raises alpha by at most
# this fraction.
SINGLE_ROW_WEIGHT = 0.1
MAX_SCATTER_P_VALUE = 0.005  # below it, the scatter alone rejects a sample at the usual alpha


def combine_replicates(samples: Dataset) -> Dataset:
    """Return one row per specimen: the mean of its replicates' raw values, with its error.

    Replicates share a `group_ids` entry, or else an id. The error is propagated from the stated
    errors alone: the training rows already contain the scatter between replicates. A value stays a
    limit only if it is one in every replicate. A category on which they differ is missing. The
    order, labels and extra columns are those of each first replicate.

    >>> scans = Dataset({"Fe": [1.0, 3.0]}, errors=[[0.75], [1.0]], group_ids=["oil", "oil"])
    >>> combined = combine_replicates(scans)
    >>> combined.X["Fe"].to_dict(), combined.errors["Fe"].to_dict()
    ({'oil': 2.0}, {'oil': 0.625})
    """
    raw, groups = samples.raw, get_group_indices(samples)
    first = raw.take(np.unique(groups, return_index=True)[1])
    index = first.X.index
    if first.group_ids is not None:
        ids = first.group_ids
        index = pd.Index(ids.astype(object).where(ids.notna(), index.to_series(index)))
    values = mask_categories(raw.values).reset_index(drop=True)
    counts = values.groupby(groups).count().to_numpy()
    means = values.groupby(groups).mean()
    variances = np.full(means.shape, np.nan)
    if raw.errors is not None:
        squares = (raw.errors**2).where(values.notna().to_numpy())
        variances = squares.groupby(groups).mean().to_numpy() / counts.clip(1)
    covariances = limits = None
    if raw.error_covariances is not None:
        covariances = np.zeros((len(index), *raw.error_covariances.shape[1:]))
        np.add.at(covariances, groups, raw.error_covariances)
        covariances /= np.bincount(groups)[:, None, None] ** 2
        np.einsum("nii->ni", covariances)[:] = np.nan_to_num(variances)
    if raw.limits is not None:
        signs = raw.limits.where(raw.X.notna().to_numpy()).groupby(groups).mean()
        limits = np.trunc(signs.fillna(0).to_numpy())
        means = means.mask(limits != 0, mask_categories(raw.X).groupby(groups).mean())
    levels = {name: raw.X[name].groupby(groups) for name in raw.categorical_features}
    agreed = {name: column.first().where(column.nunique() == 1) for name, column in levels.items()}
    means = replace_columns(means, agreed)
    extra = None if first.extra_columns is None else first.extra_columns.set_axis(index)
    if extra is not None and MISSING_VALUES_COLUMN in extra:
        extra[MISSING_VALUES_COLUMN] = list_missing_values(means)
    unreadable = samples.has_unreadable_cells
    if unreadable is not None:
        unreadable = unreadable.groupby(groups).any().set_axis(index)
    combined = Dataset(
        means.set_axis(index),
        None if first.y is None else first.y.set_axis(index),
        None if np.isnan(variances).all() else np.sqrt(variances),
        limits,
        name=samples.name,
        units=raw.units,
        error_covariances=covariances,
        extra_columns=extra,
        has_unreadable_cells=unreadable,
    )
    return samples.replay(combined)


def combine_p_values(
    row_p_values: FloatArray, groups: IndexArray, mean_p_values: FloatArray
) -> FloatArray:
    """Return each specimen's p-value, from those of its rows (NaN if empty) and of their mean.

    This is Stouffer's method for equally correlated tests. A genuine row's normal score has
    variance 1, so the variance among replicates estimates 1 - correlation. At any alpha below 0.5,
    a specimen is rejected if all its rows are, if their mean is, or if one row is far out.

    >>> combine_p_values(np.array([0.2, 0.2]), np.array([0, 0]), np.array([0.6])).round(3)
    array([0.2])
    """
    scores = pd.Series(ndtri(row_p_values.clip(MIN_P_VALUE, MAX_P_VALUE))).groupby(groups)
    counts = scores.count().to_numpy()
    correlations = (1 - scores.var().to_numpy()).clip(MIN_CORRELATION)
    variances = correlations + (1 - correlations) / counts.clip(1)
    p_values = ndtr(scores.mean().to_numpy() / np.sqrt(variances))
    # The mean's test is more powerful if stated errors dominate. Wherever the two tests differ,
    # one is conservative, so their minimum needs no correction for multiple testing.
    p_values = np.minimum(p_values, mean_p_values)
    single_row_p_values = _correct_smallest(row_p_values, groups) / SINGLE_ROW_WEIGHT
    p_values = np.minimum(p_values, single_row_p_values).clip(MIN_P_VALUE)
    return np.where(counts > 1, p_values, mean_p_values)


def apply_model_per_sample(model: Model, samples: Dataset) -> pd.DataFrame:
    """Classify the mean of each specimen's replicates, and combine their typicalities.

    Parameters
    ----------
    model : Model
        The result of `fit_model` or `load_model`.
    samples : Dataset
        Replicates share a `group_ids` entry, or else an id.

    Returns
    -------
    DataFrame
        The columns of `apply_model`, `replicate_count`, and `replicates_disagree`: whether the
        replicates, classified separately, differ in their class or in being outliers.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("neighbors"), wines := wc.load_wine())
    >>> scans = Dataset(wines.X.iloc[[0, 1, 2, 177]], group_ids=["a", "a", "b", "b"])
    >>> apply_model_per_sample(model, scans)["replicates_disagree"].to_dict()
    {'a': False, 'b': True}
    """
    if isinstance(model, Model):
        samples = with_errors(samples, model.error)
        for message in describe_shifted_features(model.data, samples):
            warnings.warn(message, UserWarning, stacklevel=2)
    return assess_specimens(model, samples)


def assess_specimens(
    model: Model, samples: Dataset, combined: Dataset | None = None
) -> pd.DataFrame:
    """Return the result of `apply_model_per_sample`, without its warnings.

    `combined` is the result of `combine_replicates`, if it is already known.
    """
    predictor = get_predictor(model)
    rows = predictor.assess(samples)
    outcomes = rows["predicted"].astype(object)
    results = predictor.assess(combine_replicates(samples) if combined is None else combined)
    if predictor.uses_errors:
        outcomes = outcomes.mask((rows["verdict"] == "none").to_numpy())
        prepared = model.data.replay(samples) if isinstance(model, Model) else samples
        is_empty = prepared.X.isna().to_numpy().all(axis=1)
        results["typicality"] = combine_p_values(
            rows["typicality"].mask(is_empty).to_numpy(),
            get_group_indices(samples),
            results["typicality"].to_numpy(),
        )
        is_outlier = results["typicality"].to_numpy() < predictor.classifier.none_below
        results["verdict"] = results["verdict"].mask(is_outlier, "none")
    return _add_agreement(results, outcomes, samples)


def verify_claims_per_sample(
    model: Model | ClaimVerifier, samples: Dataset, claimed: Any, alpha: float | None = None
) -> pd.DataFrame:
    """Verify each specimen's claim by its replicates' combined p-value.

    Parameters
    ----------
    model, samples, claimed, alpha
        As for `verify_claims`. A specimen whose replicates have different claims is not tested.

    Returns
    -------
    DataFrame
        The columns of `verify_claims`, `replicate_count`, and `replicates_disagree`: whether
        some replicates are accepted and others rejected when they are verified separately.
        The blend and the distances are those of the replicates' mean. The finding "replicates
        differ" rejects a specimen whose replicates differ more than those of the training table.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("neighbors"), wines := wc.load_wine())
    >>> scans = Dataset(wines.X.iloc[[0, 1, 2, 177]], group_ids=["a", "a", "b", "b"])
    >>> verify_claims_per_sample(model, scans, 1)["replicates_disagree"].to_dict()
    {'a': False, 'b': True}
    """
    alpha, error = resolve_defaults(model, alpha, None)
    verifier, samples = fit_verifier(model), with_errors(samples, error)
    results = verify_specimens(verifier, samples, combine_replicates(samples), claimed, alpha)
    for note in verifier.list_notes(alpha, results["claimed"].unique()):
        warnings.warn(note, UserWarning, stacklevel=2)
    return results


def verify_specimens(
    verifier: ClaimVerifier, samples: Dataset, combined: Dataset, claimed: Any, alpha: float
) -> pd.DataFrame:
    """Return the result of `verify_claims_per_sample`, without its warnings.

    `combined` is the result of `combine_replicates`.
    """
    check_alpha(alpha)
    groups = get_group_indices(samples)
    if np.ndim(claimed):  # a laboratory may write the claim beside one replicate only
        stated = align_series(claimed, samples.X, "claimed").reset_index(drop=True)
        claimed = stated.where(stated.notna(), stated.groupby(groups).transform("first")).to_numpy()
    rows = verifier.compute_statistics(samples, claimed)
    verifier.check_tested(rows["claimed"].unique(), samples.name)
    claims = rows["claimed"].groupby(groups)
    specimens = verifier.compute_statistics(combined, claims.first().to_numpy())
    p_values = combine_p_values(rows["p_value"].to_numpy(), groups, specimens["p_value"].to_numpy())
    scatter_p_values = np.ones(len(combined))
    if len(combined) < len(samples):
        row_p_values = verifier.replicate_scatter.compute_p_values(samples)
        scatter_p_values = _correct_smallest(row_p_values, groups)
    is_mixed = claims.nunique().to_numpy() > 1
    p_values = np.minimum(p_values, scatter_p_values / SINGLE_ROW_WEIGHT)
    specimens = specimens.assign(
        p_value=np.where(is_mixed, np.nan, p_values),
        reason=specimens["reason"].mask(is_mixed, NOT_TESTED + "conflicting claims"),
        replicates_differ=scatter_p_values < MAX_SCATTER_P_VALUE,
    )
    results = append_extra_columns(decide_claims(specimens, alpha), combined)
    return _add_agreement(results, decide_claims(rows, alpha)["accepted"], samples)


def _correct_smallest(row_p_values: FloatArray, groups: IndexArray) -> FloatArray:
    """Return each specimen's smallest p-value times their number (Bonferroni's correction)."""
    grouped = pd.Series(row_p_values).groupby(groups)
    return (grouped.min() * grouped.count()).to_numpy()


def _add_agreement(results: pd.DataFrame, outcomes: pd.Series, samples: Dataset) -> pd.DataFrame:
    grouped = outcomes.groupby(get_group_indices(samples))
    return results.assign(
        replicate_count=grouped.size().to_numpy(),
        replicates_disagree=grouped.nunique(dropna=False).to_numpy() > 1,
    )
