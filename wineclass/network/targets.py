"""Target encodings of the classes, and the conversion of outputs to probabilities."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wineclass.core.validation import FloatArray
from wineclass.network.activations import Logistic, OutputActivation, Softmax


class Target(NamedTuple):
    """An entry of `TARGETS`. Both functions take the number of classes."""

    help: str
    make_targets: Callable[[int], FloatArray]  # one column of target outputs per class
    make_activation: Callable[[int], OutputActivation]  # for networks with bounded outputs


TARGETS = {
    "one_hot": Target("One-hot: one output per class", np.eye, lambda class_count: Softmax()),
    "class_number": Target(
        "A single output, rounded to the class's number",
        lambda class_count: np.arange(1.0, class_count + 1)[None],
        lambda class_count: Logistic(1, class_count),
    ),
}


def compute_class_scores(outputs: FloatArray, class_targets: FloatArray) -> FloatArray:
    """Return minus the squared distance to each class's target, shifted to a maximum of zero."""
    scores = 2 * class_targets.T @ outputs - (class_targets * class_targets).sum(axis=0)[:, None]
    return scores - scores.max(axis=0)
