"""From the state's `SampleDraft` to the sample that the Uncertainty page explains."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from wineclass.core.categories import CategoryLevels, mask_categories
from wineclass.core.exceptions import InputError
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset
from wineclass.inference.replicates import combine_replicates
from wineclass.ui import scripts
from wineclass.ui.figures.style import append_unit, assign_class_colors, shorten_names
from wineclass.ui.pages.classifier import select_test_samples
from wineclass.ui.scripts import Recorded, wc
from wineclass.ui.state import AppState, SampleDraft, cache_by
from wineclass.ui.state.application import SAMPLES_KEY
from wineclass.ui.widgets.sample_editor import Entry

DEFAULT_ERROR_DEVIATIONS = 0.3
HISTOGRAM_BINS = 40
NEWTON_STEPS = 8
MOVED_WEIGHT = 100


class DraftSample(NamedTuple):
    """One sample in raw units, before the table's steps. Each array has a value per input."""

    draft: SampleDraft  # with a valid origin and index
    row: Dataset  # as measured, without the user's edits
    values: FloatArray  # including those that are marked as not measured; a level is its index
    errors: FloatArray
    limits: FloatArray
    measured: np.ndarray
    categories: CategoryLevels

    def to_dataset(self) -> Recorded:
        values = np.where(self.measured, self.values, np.nan).tolist()
        cells = dict(zip(self.row.features, values, strict=True))
        for name, levels in self.categories.levels.items():
            cells[name] = levels[int(cells[name])] if 0 <= cells[name] < len(levels) else None
        X = scripts.pd.DataFrame([cells])
        if self.categories:
            X = X.astype(dict.fromkeys(self.categories.features, "category"))
        parts: dict[str, Any] = {"errors": [self.errors.tolist()]}
        if (limits := self.limits * self.measured).any():
            parts["limits"] = [limits.tolist()]
        covariances = self.row.error_covariances
        if covariances is not None:  # an edited error keeps its correlations
            stated = np.sqrt(covariances[0].diagonal())
            ratios = np.divide(self.errors, stated, out=np.zeros(len(stated)), where=stated > 0)
            covariances = covariances * np.outer(ratios, ratios)
            np.fill_diagonal(covariances[0], self.errors**2)
            parts["error_covariances"] = covariances
        return wc.Dataset(X.assign_to("X"), **parts).assign_to("sample")

    def get_entry(self, index: int) -> Entry:
        value = float(self.values[index])
        return Entry(
            name=self.row.features[index],
            value=None if np.isnan(value) else value,
            error=float(self.errors[index]),
            limit=int(self.limits[index]),
            measured=bool(self.measured[index]),
            is_edited=self.draft.origin != "typed"
            and self.row.features[index] in self.draft.values,
        )


def resolve_draft(state: AppState) -> DraftSample:
    """Apply the draft's edits to its row. Values without a stated error get the default."""
    draft, rows = _validate_origin(state)
    row = rows.take([draft.index or 0]).raw.select(state.data.input_features)
    X, categories = mask_categories(row.X), state.data.categories
    values, errors, limits = (
        np.full(len(row.features), fill) if part is None else part.to_numpy(float)[0].copy()
        for part, fill in ((X, np.nan), (row.errors, np.nan), (row.limits, 0.0))
    )
    [level_indices] = categories.encode(row.X)
    values[X.columns.get_indexer(categories.features)] = np.where(
        level_indices < 0, np.nan, level_indices
    )
    if draft.origin == "typed":
        values[:], errors[:], limits[:] = np.nan, np.nan, 0
        row = Dataset(X * np.nan)
    measured = ~np.isnan(values)
    for index, name in enumerate(row.features):
        if name in draft.values:
            value, limit, is_measured = draft.values[name]
            values[index], limits[index] = np.nan if value is None else value, np.sign(limit)
            measured[index] = is_measured and value is not None
    if (size := get_error_size(state, draft)) is not None:
        sized = size * compute_error_units(state, values, draft.error_is_percent)
        errors = np.array([float(f"{error:.3g}") for error in sized])  # as the editor shows them
    errors = np.array([draft.errors.get(*pair) for pair in zip(row.features, errors, strict=True)])
    return DraftSample(draft, row, values, np.nan_to_num(errors), limits, measured, categories)


def get_error_size(state: AppState, draft: SampleDraft) -> float | None:
    """Return the size of all errors, or None if the sample keeps those that its file states."""
    if draft.error_size is None and has_default_errors(state, draft):
        return DEFAULT_ERROR_DEVIATIONS
    return draft.error_size


def has_default_errors(state: AppState, draft: SampleDraft) -> bool:
    return draft.origin in ("test", "typed") and state.data.errors is None


def is_edited(state: AppState, draft: SampleDraft) -> bool:
    """Return whether the draft differs from its row. Errors that no file states are no edit."""
    has_other_errors = bool(draft.errors) or draft.error_size is not None
    return bool(draft.values) or (has_other_errors and not has_default_errors(state, draft))


def reset_draft(state: AppState, draft: SampleDraft) -> SampleDraft:
    """Return the draft without the changes that `is_edited` finds."""
    if has_default_errors(state, draft):
        return replace(draft, values={})
    return replace(draft, values={}, errors={}, error_size=None)


def compute_error_units(state: AppState, values: FloatArray, is_percent: bool) -> FloatArray:
    """Return the raw error of each value that equals 1%, or one standard deviation."""
    X = _get_input_values(state)
    magnitudes = np.nan_to_num(np.abs(values)) * ~X.columns.isin(state.data.categorical_features)
    if is_percent:
        return magnitudes / 100
    slopes = np.where(X.columns.isin(state.data.logged), magnitudes * np.log(10), 1)
    return _compute_input_deviations(state) * slopes


def record_edit(draft: SampleDraft, before: Entry, after: Entry) -> SampleDraft:
    """Return the draft with the differences between two versions of an entry of the editor."""
    name, values, errors = after["name"], dict(draft.values), dict(draft.errors)
    if after["error"] != before["error"]:
        errors[name] = after["error"]
    if after | {"error": 0} != before | {"error": 0}:
        values[name] = after["value"], after["limit"], after["measured"]
    return replace(draft, values=values, errors=errors)


def move_sample(
    state: AppState, sample: DraftSample, target: pd.Series, is_moved: np.ndarray
) -> SampleDraft:
    """Return the draft with inputs that give the features `is_moved` their `target` values.

    The other features change as little as possible. Gauss-Newton steps invert derived features.
    """
    data, names = state.data, sample.row.features
    is_logged, scales = np.isin(names, data.logged), _compute_input_deviations(state)
    with np.errstate(all="ignore"):
        start = np.where(is_logged, np.log10(sample.values), sample.values)
    start = np.where(np.isfinite(start), start, _get_input_values(state).median().fillna(0))
    deviations = state.training.standard_deviations.replace(0, 1).to_numpy()
    weights = np.where(is_moved, MOVED_WEIGHT, 1) / deviations

    def to_raw(offsets: FloatArray) -> FloatArray:
        values = start + offsets * scales
        return np.power(10, values, out=values, where=is_logged)

    offsets, probes = (
        np.zeros(len(names)),
        np.vstack([np.zeros(len(names)), 1e-6 * np.eye(len(names))]),
    )
    for _ in range(NEWTON_STEPS):
        features = data.replay(Dataset(pd.DataFrame(to_raw(offsets + probes), columns=names))).X
        residuals = np.nan_to_num(
            (target.to_numpy() - mask_categories(features).to_numpy()) * weights
        )
        jacobian = (residuals[0] - residuals[1:]).T / 1e-6
        offsets += np.linalg.lstsq(jacobian, residuals[0], rcond=1e-8)[0]
        if np.abs(residuals[0]).max() < 1e-3:
            break
    is_changed = (np.abs(offsets) > 1e-6) | jacobian[is_moved].any(axis=0)
    raw_values = to_raw(offsets)
    decimals = 3 - np.floor(np.log10(compute_error_units(state, raw_values, False).clip(1e-300)))
    values = {
        names[index]: (round(float(raw_values[index]), int(decimals[index])), 0, True)
        for index in np.flatnonzero(is_changed)
    }
    return replace(sample.draft, values=sample.draft.values | values)


@cache_by(max_size=8)
def describe_features(state: AppState, indices: tuple[int, ...]) -> list[dict[str, Any]]:
    """Return the name, range and smoothed class histograms of these input features."""
    X, data = _get_input_values(state), state.data
    names = [append_unit(name, data.raw.units) for name in X.columns]
    short_names, class_indices = (
        shorten_names(names, 30),
        pd.Index(data.classes).get_indexer(data.labels),
    )
    features = []
    for index in indices:
        values = X.iloc[:, index].to_numpy()
        measured = values[~np.isnan(values)]
        low, high = np.percentile(measured, [1, 99]) if measured.size else (0.0, 0.0)
        margin = 0.2 * (high - low) or abs(high) or 1.0
        bounds = float(low - margin), float(high + margin)
        curves = []
        for class_index, color in enumerate(assign_class_colors(data.classes).values()):
            counts = np.histogram(values[class_indices == class_index], HISTOGRAM_BINS, bounds)[0]
            if counts.any():
                heights = gaussian_filter1d(counts.astype(float), 1.5)
                curves.append(
                    {"color": color, "heights": (heights / heights.max()).round(2).tolist()}
                )
        features.append(
            {
                "name": names[index],
                "shortName": short_names[names[index]],
                "logged": X.columns[index] in data.logged,
                "deviation": float(_compute_input_deviations(state)[index]),
                "bounds": bounds,
                "curves": curves,
                "levels": data.categories.levels.get(X.columns[index]),
            }
        )
    return features


@cache_by()
def _get_input_values(state: AppState) -> pd.DataFrame:
    """Return the training table's inputs, as logarithms where a feature is on a log scale."""
    data = state.data
    X = mask_categories(data.raw.X[data.input_features]).copy()
    logged = [name for name in data.logged if name in X.columns]
    X[logged] = data.X[logged].to_numpy()
    return X


@cache_by()
def _compute_input_deviations(state: AppState) -> FloatArray:
    return _get_input_values(state).std().fillna(0).to_numpy()


def _validate_origin(state: AppState) -> tuple[SampleDraft, Dataset]:
    """Return the draft and the table that it indexes, or a test row if its own is gone."""
    draft, rows = state.table.draft, None
    if draft.origin in ("training", "typed"):
        rows = state.data
    elif draft.origin == "test":
        rows = select_test_samples(state).value
    elif state.has_samples:
        with suppress(InputError):  # the samples lack a feature that has come into use
            rows = _combine_samples(state) if draft.is_combined else state.samples
    if rows is not None and (draft.origin == "typed" or draft.index in range(len(rows))):
        return draft, rows
    draft = draft if draft.origin == "test" else SampleDraft()
    return replace(draft, index=_find_central_row(state)), select_test_samples(state).value


@cache_by(*SAMPLES_KEY)
def _combine_samples(state: AppState) -> Dataset:
    return combine_replicates(state.samples)


@cache_by("split_settings", "seed")
def _find_central_row(state: AppState) -> int:
    """Return the test row nearest to the mean, which shows best what errors do."""
    offsets = select_test_samples(state).value.numeric.X - state.data.numeric.X.mean()
    return int(((offsets / state.training.standard_deviations) ** 2).fillna(2).sum(axis=1).argmin())
