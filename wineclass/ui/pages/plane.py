"""A plane through the feature space, on which decision regions are computed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wineclass.core.categories import mask_categories
from wineclass.core.validation import FloatArray
from wineclass.data.dataset import Dataset
from wineclass.evaluation.importance import PrincipalComponents, compute_principal_components
from wineclass.ui import scripts
from wineclass.ui.figures.samples import MAX_POINTS
from wineclass.ui.scripts import Recorded, record_equivalent, wc
from wineclass.ui.state import AppState, cache_by

COMPONENT_COUNT = 5
MARGIN = 0.2  # on each side of the rows, as a fraction of their range
MIN_POSITIVE = 1e-12


@dataclass(frozen=True, eq=False)
class Plane:
    """Two axes through one sample, whose values, errors and limits are otherwise held fixed."""

    sample: Recorded
    position: FloatArray  # the sample's two coordinates, NaN for a missing value
    origin: FloatArray  # the values at the coordinates (0, 0)
    axes: FloatArray  # of shape (2, n_features): the change of the values per unit
    points: Dataset  # training rows, with the two coordinates as features
    bounds: FloatArray  # of shape (2, 2): the lowest and highest value of each coordinate
    is_positive: bool  # whether values are clipped, for a metric that rejects negative ones

    def build_rows(self, coordinates: FloatArray | Recorded, name: str = "rows") -> Recorded:
        """Return a copy of the sample at each of these coordinates, of shape (n_points, 2)."""
        offsets = scripts.np.matmul(coordinates, self.axes).assign_to("offsets")
        values = scripts.np.add(self.origin, offsets).assign_to("values")
        values = values.clip(MIN_POSITIVE) if self.is_positive else values
        rows = self.sample.take(scripts.np.zeros(len(values.value), "int")).assign_to(name)
        X = scripts.pd.DataFrame(values, rows.X.index, rows.X.columns)
        if names := rows.value.categorical_features:
            X = scripts.pd.concat([X.drop(columns=names), rows.X[names]], axis=1)[rows.features]
        return scripts.replace(rows, X=X, source=None).assign_to(name)

    def build_grid(self, size: int) -> tuple[Recorded, Recorded]:
        """Return an index of `size` × `size` points, by y and then x, and the sample at each."""
        x, y = (scripts.np.linspace(low, high, size) for low, high in self.bounds)
        index = scripts.pd.MultiIndex.from_product([y, x], names=self.points.features[::-1])
        index = index.assign_to("grid")
        coordinates = scripts.np.column_stack([index.get_level_values(i) for i in (1, 0)])
        return index, self.build_rows(coordinates.assign_to("coordinates"))

    def assess_grid(
        self, model: Recorded, size: int, chunk_rows: int, checkpoint: Callable[[float], object]
    ) -> Recorded:
        """Return the model's results on `size` × `size` points, indexed by y and x."""
        index, rows = self.build_grid(size)
        chunks = []
        for start in range(0, size**2, chunk_rows):
            checkpoint(start / size**2)
            chunks.append(model.value.assess(rows.value.take(slice(start, start + chunk_rows))))
        results = record_equivalent(pd.concat(chunks), model.assess, rows)
        return results.set_axis(index).assign_to("regions")


def build_plane(
    state: AppState,
    recorded_sample: Recorded,
    names: tuple[str, str],
    uses_components: bool,
    is_positive: bool = False,
) -> Plane:
    """Return the plane of two features, or of two principal components, through a sample."""
    sample = recorded_sample.value
    rows, values = _select_rows(state), mask_categories(sample.X).to_numpy(float)[0]
    if uses_components:
        components, X = compute_components(state), mask_categories(rows.values)
        loadings, deviations = (
            components.loadings[list(names)].reindex(X.columns, fill_value=0).to_numpy().T,
            X.std(ddof=0).fillna(0).to_numpy(),
        )
        axes, mean = loadings * deviations, X.mean().to_numpy()
        values = np.where(np.isnan(values), mean, values)
        position = loadings @ np.nan_to_num(
            (values - mean) / np.where(deviations > 0, deviations, 1)
        )
        origin = values - position @ axes
        units = {
            name: f"{components.explained_variance[name]:.0%} of the variance" for name in names
        }
        points = Dataset(components.scores[list(names)], rows.y, units=units)
    else:
        axes = np.array([sample.X.columns == name for name in names], dtype=float)
        position, origin = (
            sample.X[list(names)].to_numpy(float)[0],
            np.where(axes.any(axis=0), 0, values),
        )
        points = Dataset(rows.values[list(names)], rows.y, units=rows.units)
    low, high = points.X.quantile([0.005, 0.995]).fillna(0).to_numpy()
    margins = MARGIN * np.where(high > low, high - low, 1)
    bounds = np.column_stack([low - margins, high + margins])
    if sample.limits is not None:  # a value that varies over the plane is not a limit
        limits = sample.limits.to_numpy() * ~axes.any(axis=0)
        recorded_sample = scripts.replace(recorded_sample, limits=limits)
    return Plane(recorded_sample, position, origin, axes, points, bounds, is_positive)


@cache_by("split_settings", "seed", max_size=4)
def build_median_plane(state: AppState, *arguments: Any) -> Plane:
    """Return `build_plane` through the training rows' medians and most frequent levels."""
    data, rows = state.recorded_data, _select_rows(state)
    center = mask_categories(rows.values).median().to_dict()
    center |= {name: next(iter(rows.X[name].mode()), None) for name in rows.categorical_features}
    X = scripts.pd.DataFrame([list(center.values())], columns=data.features)
    if rows.categorical_features:
        X = X.astype(dict.fromkeys(rows.categorical_features, "category"))
    return build_plane(state, wc.Dataset(X, steps=data.steps).assign_to("medians"), *arguments)


@cache_by("split_settings", "seed")
def compute_components(state: AppState) -> PrincipalComponents:
    return compute_principal_components(_select_rows(state), COMPONENT_COUNT, scale=True)


@cache_by("split_settings", "seed")
def _select_rows(state: AppState) -> Dataset:
    """Return evenly spaced training rows, with the first row of every class among them."""
    train = state.split.train
    is_selected = ~pd.Index(train.labels).duplicated()
    is_selected[:: -(-len(train) // MAX_POINTS)] = True
    return train.take(is_selected)
