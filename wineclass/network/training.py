"""The training loop that all trainers share, and its stopping criteria."""

import inspect
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wineclass.core.cancellation import raise_if_cancelled
from wineclass.core.validation import FloatArray
from wineclass.network.objective import Function, Point

# A trainer yields one point per epoch, and returns if it finds no lower one.
type Iterates = Generator[Point]
type Curves = dict[str, list[float]]

MIN_GRADIENT = 1e-9
DIVERGENCE_FACTOR = 1e6  # relative to the initial objective


@dataclass(frozen=True)
class Trainer:
    """A training algorithm: an entry of `TRAINERS`.

    Examples
    --------
    >>> from wineclass.network import TRAINERS
    >>> TRAINERS["gdm"].name, TRAINERS["gdm"].options
    ('Gradient descent with momentum', ['rate', 'momentum'])
    """

    name: str
    steps: Callable[..., Iterates]  # takes the objective, the initial point and any options
    patience: int = 5  # the default number of epochs over which improvement is measured
    least_squares: bool = False  # whether it needs the squared error and a Gauss-Newton matrix
    regularizes: bool = False  # whether it sets its own weight decay and stopping criterion
    help: str = ""

    @property
    def options(self) -> list[str]:
        """The valid keys of ``trainer_options``."""
        return list(inspect.signature(self.steps).parameters)[2:]


class TrainingResult(NamedTuple):
    """The weights of `best_epoch`, and the history of training."""

    weights: FloatArray
    curves: Curves
    best_epoch: int
    reason: str


@np.errstate(all="ignore")  # overflow is divergence, which is reported as the reason
def train_weights(
    trainer: Trainer,
    objective: Function,
    weights: FloatArray,
    *,
    max_epochs: int,
    patience: int | None = None,
    tol: float = 0.0,
    validation: Callable[[FloatArray], float] | None = None,
    callback: Callable[[TrainingResult], bool | None] | None = None,
    options: Mapping[str, float] | None = None,
) -> TrainingResult:
    """Train until a stopping criterion holds, and return the best weights.

    The best have the lowest validation loss or, without one, the lowest objective. A trainer
    that regularizes changes its objective every epoch, so its last weights are returned.
    """
    # The validation loss is noisy, so it gets more epochs.
    patience = patience or (max(20, 2 * trainer.patience) if validation else trainer.patience)
    curves: Curves = {"train": [], "validation": []} if validation else {"train": []}

    def record_losses(point: Point) -> float:
        curves["train"].append(float(point.loss))
        if validation is None:
            return point.value
        curves["validation"].append(float(validation(point.weights)))
        return curves["validation"][-1]

    def copy_curves() -> Curves:
        return {name: curve.copy() for name, curve in curves.items()}

    start = point = objective(weights)
    steps = trainer.steps(objective, start, **(options or {}))
    best_scores = [record_losses(start)]  # the running minimum
    best_epoch, reason = 0, "it reached the limit on epochs"
    for epoch in range(1, max_epochs + 1):
        raise_if_cancelled()
        is_stationary = point.gradient.dot(point.gradient) < MIN_GRADIENT**2
        if is_stationary or (next_point := next(steps, None)) is None:
            reason = "it reached a minimum"
            break
        point = next_point
        if not point.value <= DIVERGENCE_FACTOR * start.value:
            reason = "it diverged"
            break
        score = record_losses(point)
        if score < best_scores[-1] or trainer.regularizes:
            weights, best_epoch = point.weights, epoch
        best_scores.append(min(best_scores[-1], score))
        if callback and callback(
            TrainingResult(point.weights, copy_curves(), epoch, "it was asked to")
        ):
            reason = "it was asked to"
            break
        if not trainer.regularizes and _has_stalled(best_scores, patience, tol):
            reason = f"the {'validation' if validation else 'training'} loss no longer improved"
            break
    return TrainingResult(weights, curves, best_epoch, reason)


def _has_stalled(best_scores: list[float], patience: int, tol: float) -> bool:
    """Compare recent improvement with the total improvement, which tolerates a slow start."""
    if len(best_scores) <= patience:
        return False
    return best_scores[-1 - patience] - best_scores[-1] <= tol * (best_scores[0] - best_scores[-1])
