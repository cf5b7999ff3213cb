"""Which features matter: held-out permutation importances, and principal components."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA

from wineclass.core.categories import mask_categories, restore_categories
from wineclass.core.validation import check_count
from wineclass.data.dataset import Dataset
from wineclass.data.folds import assign_folds, encode_class_indices, get_group_indices, iter_folds
from wineclass.data.replicates import group_replicates
from wineclass.evaluation.class_scores import get_method_and_data, predict_classes
from wineclass.models.fitting import fit_model
from wineclass.models.methods import Method
from wineclass.models.model import Model
from wineclass.preprocessing.channels import get_channel_positions
from wineclass.preprocessing.registry import preprocess
from wineclass.preprocessing.scaling import Scaler

PERMUTED_ROWS = 400  # per fold and feature: a small fold is repeated, a large one sampled


def rank_features(
    method: Model | Method | BaseEstimator,
    data: Dataset | None = None,
    *,
    band_count: int = 20,
    folds: int = 5,
    random_state: int | None = 0,
    progress: Callable[[float], object] = lambda fraction: None,
) -> pd.DataFrame:
    """Rank the features by how much permuting each one worsens held-out predictions.

    Spectra are permuted in bands, after their preprocessing steps. An importance shows what the
    model relies on, so correlated features may share one.

    Parameters
    ----------
    method : Model, Method or BaseEstimator
        What to refit in each fold.
    data : Dataset, default=None
        The labelled table; by default, a Model's own.
    band_count : int, default=20
        The number of bands of adjacent channels, if the table holds spectra.
    folds : int, default=5
        The number of stratified folds.
    random_state : int or None, default=0
        The seed of the folds, the fits and any resampling.
    progress : callable
        Called with the fraction that is complete. An exception from it aborts the work.

    Returns
    -------
    DataFrame
        By feature or band, most important first: `importance`, the increase of the Brier score;
        its 95% interval over specimens, `low` and `high`; and for spectra, the band's `start` and
        `end`.

    Examples
    --------
    >>> import wineclass as wc
    >>> ranking = rank_features(wc.Method("linear_discriminant"), wc.load_wine())
    >>> ranking.index[0], ranking.columns.tolist()
    ('Flavonoids', ['importance', 'low', 'high'])
    """
    check_count("band_count", band_count)
    check_count("folds", folds, minimum=2)
    method, data = get_method_and_data(method, data)
    data = group_replicates(data)
    steps: Sequence[str] = ()
    if isinstance(method, Method):
        if method.needs_search:
            method = fit_model(method, data, random_state).method
        steps, method = method.preprocessing, method.replace(preprocessing=None)
    first_row = preprocess(data.take([0]), steps, data)
    positions = get_channel_positions(data.numeric.features)
    bands = [[name] for name in first_row.features]
    if positions is not None:
        channels = np.array(first_row.numeric.features, object)
        bands = [band.tolist() for band in np.array_split(channels, min(band_count, len(channels)))]
        bands += [[name] for name in data.categorical_features]

    rng, groups = np.random.default_rng(random_state), get_group_indices(data)
    targets = np.eye(len(data.classes))[encode_class_indices(data)]
    increases = []
    fold_indices = assign_folds(data, folds, np.random.default_rng(random_state))
    for fold, (train_rows, test_rows) in enumerate(iter_folds(fold_indices, progress)):
        prepared = preprocess(data, steps, data.take(train_rows))
        model = fit_model(method, prepared.take(train_rows), random_state)
        rows = rng.permutation(test_rows)
        rows = np.resize(rows, min(PERMUTED_ROWS, 5 * len(rows)))
        test, donors = prepared.take(rows), prepared.take(rng.integers(len(data), size=len(rows)))
        losses: list[np.ndarray] = []
        for band in [[], *bands]:
            progress((fold + len(losses) / (len(bands) + 1)) / folds)
            probabilities = predict_classes(model, _swap_columns(test, donors, band), data.classes)
            losses.append(((probabilities - targets[rows]) ** 2).sum(axis=1))
        increases.append(pd.DataFrame(np.transpose(losses[1:] - losses[0]), groups[rows]))

    by_specimen = pd.concat(increases).groupby(level=0).mean()
    means, margins = by_specimen.mean(), stdtrit(len(by_specimen) - 1, 0.975) * by_specimen.sem()
    ranking = pd.DataFrame({"importance": means, "low": means - margins, "high": means + margins})
    ranking.index = pd.Index([band[0] for band in bands], name="feature")
    if positions is not None:
        by_name = pd.Series(positions, data.numeric.features).reindex(data.features)
        limits = [(by_name[band].min(), by_name[band].max()) for band in bands]
        ranking[["start", "end"]] = limits
        names = [f"{start:g}–{end:g}" for start, end in limits if not np.isnan(start)]
        ranking.index = pd.Index([*names, *data.categorical_features], name="band")
    return ranking.sort_values("importance", ascending=False, kind="stable")


def _swap_columns(samples: Dataset, donors: Dataset, names: list[str]) -> Dataset:
    """Return the samples with the donors' values, errors and limits in these columns."""
    is_swapped = samples.X.columns.isin(names)
    own, other = (t.measurements._replace(X=mask_categories(t.X)) for t in (samples, donors))
    X, errors, limits = (
        None if part is None or donor_part is None else np.where(is_swapped, donor_part, part)
        for part, donor_part in zip(own[:3], other[:3], strict=True)
    )
    covariances = own.error_covariances
    if covariances is not None and other.error_covariances is not None:
        covariances = covariances * np.outer(~is_swapped, ~is_swapped)
        covariances += other.error_covariances * np.outer(is_swapped, is_swapped)
    X = restore_categories(pd.DataFrame(X, columns=samples.features), samples.X)
    X = restore_categories(X, donors.X[names])
    return Dataset(X, None, errors, limits, error_covariances=covariances, steps=samples.steps)


class PrincipalComponents(NamedTuple):
    """The scores by sample, the loadings by feature, and each component's variance fraction."""

    scores: pd.DataFrame
    loadings: pd.DataFrame
    explained_variance: pd.Series


def compute_principal_components(
    data: Dataset, n_components: int = 5, *, scale: bool | None = None
) -> PrincipalComponents:
    """Return the principal components of a table. A missing value counts as its feature's mean.

    `scale` autoscales the features; None does so unless the table holds spectra. Categorical
    features are left out.

    Examples
    --------
    >>> import wineclass as wc
    >>> compute_principal_components(wc.load_wine(), 2).explained_variance.round(3).to_dict()
    {'PC1': 0.362, 'PC2': 0.192}
    """
    data = data.numeric
    count = min(check_count("n_components", n_components), *data.X.shape)
    scaler = Scaler().fit(data.values)
    X = np.nan_to_num(scaler.transform(data.values))
    if not (get_channel_positions(data.features) is None if scale is None else scale):
        X *= scaler.scale_
    pca = PCA(count, random_state=0)
    names = [f"PC{number + 1}" for number in range(count)]
    return PrincipalComponents(
        pd.DataFrame(pca.fit_transform(X), data.X.index, names),
        pd.DataFrame(pca.components_.T, data.features, names),
        pd.Series(pca.explained_variance_ratio_, names),
    )
