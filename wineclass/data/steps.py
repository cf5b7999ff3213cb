"""The steps that a Dataset records, so that they can be replayed on new samples."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from wineclass.core.measurements import Measurements
from wineclass.core.text import format_names, quote_text
from wineclass.data.derivation import derive_measurements, find_dependencies
from wineclass.data.expressions import parse_expression

MAX_NAMES = 50


class Step(ABC):
    """A row-by-row change of a table's features. Its `str` describes it in a sentence."""

    @abstractmethod
    def apply(self, measurements: Measurements, outputs: list[str]) -> Measurements:
        """Return exactly the columns `outputs`, with their errors and limits."""

    def get_inputs(self, outputs: list[str]) -> list[str]:
        """Return the columns that are needed to compute the columns `outputs`."""
        return outputs

    def describe_changes(self, X: pd.DataFrame) -> list[str]:
        """Return a note on each kind of value in X that the step has to replace."""
        return []


@dataclass(frozen=True)
class Select(Step):
    """Keep `features` and drop `dropped`."""

    features: tuple[str, ...]
    dropped: tuple[str, ...] = ()

    def __str__(self) -> str:
        names = format_names(self.dropped, MAX_NAMES)
        return f"Drop {names}." if names else "Reorder the features."

    def apply(self, measurements: Measurements, outputs: list[str]) -> Measurements:
        return measurements.select_columns(outputs)


@dataclass(frozen=True)
class LogScale(Step):
    """Take log10 of `features`. A value of zero or less becomes an upper limit at its floor."""

    features: tuple[str, ...]
    floors: tuple[float, ...] = field(compare=False)  # lowest positive training values, or NaN

    def __str__(self) -> str:
        return f"Put {format_names(self.features, MAX_NAMES)} on a log₁₀ scale."

    def apply(self, measurements: Measurements, outputs: list[str]) -> Measurements:
        X, errors, limits, covariances = measurements.select_columns(outputs)
        values, is_logged = X.to_numpy(), X.columns.isin(self.features)
        floors = pd.Series(self.floors, self.features).reindex(X.columns).to_numpy()
        is_censored = is_logged & (values <= 0)
        if is_censored.any():
            flags = np.zeros(X.shape) if limits is None else limits
            # A lower limit of zero or less holds no information.
            values = np.where(is_censored, np.where(flags > 0, np.nan, floors), values)
            limits = np.where(is_censored, np.where(np.isnan(values), 0, -1), flags)
        slopes = np.divide(1, values * np.log(10), out=np.ones(X.shape), where=is_logged)
        slopes[is_censored] = np.nan
        if errors is not None:
            errors = errors * slopes
        if covariances is not None:
            slopes = np.nan_to_num(slopes)
            covariances = covariances * slopes[:, :, None] * slopes[:, None, :]
        values = np.log10(values, out=values.copy(), where=is_logged)
        return Measurements(pd.DataFrame(values, X.index, X.columns), errors, limits, covariances)

    def describe_changes(self, X: pd.DataFrame) -> list[str]:
        return [
            f"Values of zero or less in {quote_text(name)} have no logarithm, and are treated as "
            + (f"below {floor:g}, the lowest positive training value." if floor > 0 else "missing.")
            for name, floor in zip(self.features, self.floors, strict=True)
            if name in X.columns and (X[name] <= 0).any()
        ]


@dataclass(frozen=True)
class Derive(Step):
    """Append a feature for each (name, expression) pair of `definitions`."""

    definitions: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return f"Derive {'; '.join(f'{name} = {text}' for name, text in self.definitions)}."

    def get_inputs(self, outputs: list[str]) -> list[str]:
        derived = {name: parse_expression(text) for name, text in self.definitions}
        return [name for name in find_dependencies(derived, outputs) if name not in derived]

    def apply(self, measurements: Measurements, outputs: list[str]) -> Measurements:
        return derive_measurements(measurements, dict(self.definitions), columns=outputs)


def trace_columns(steps: Sequence[Step], features: list[str]) -> list[list[str]]:
    """Return the columns that are needed before the first step and after each step."""
    columns = [features]
    for step in reversed(steps):
        columns.append(step.get_inputs(columns[-1]))
    return columns[::-1]
