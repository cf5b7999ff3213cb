"""The training objective: a loss over the samples, plus weight decay."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wineclass.core.validation import FloatArray
from wineclass.network.model import ForwardPass, Network

TINY = np.finfo(float).tiny


class Point(NamedTuple):
    """An evaluation of the objective. `value` is the `loss` plus the weight decay."""

    weights: FloatArray
    value: float
    gradient: FloatArray
    loss: float


type Function = Callable[[FloatArray], Point]  # what gradient-based trainers need of an objective


class Loss(NamedTuple):
    """A loss, as functions of the outputs and the targets."""

    name: str
    compute_total: Callable[[FloatArray, FloatArray], float]
    compute_delta: Callable[[Network, FloatArray, FloatArray], FloatArray]  # ∂total / ∂last sums
    count_terms: Callable[[FloatArray], int]  # the divisor of the total


def _sum_squared_errors(outputs: FloatArray, targets: FloatArray) -> float:
    errors = outputs - targets
    return float(np.vdot(errors, errors))


SQUARED_ERROR = Loss(
    "mean squared error",
    compute_total=_sum_squared_errors,
    compute_delta=lambda network, outputs, targets: network.output.backpropagate(
        outputs, 2 * (outputs - targets)
    ),
    count_terms=lambda targets: targets.size,
)
CROSS_ENTROPY = Loss(  # of softmax outputs
    "cross-entropy",
    compute_total=lambda outputs, targets: -np.log(np.add.reduce(outputs * targets) + TINY).sum(),
    compute_delta=lambda network, outputs, targets: outputs - targets,
    count_terms=lambda targets: targets.shape[1],
)


class Objective:
    """(The total loss + alpha ‖w‖²) / the number of its terms, summed block by block."""

    def __init__(
        self,
        network: Network,
        loss: Loss,
        inputs: FloatArray,
        targets: FloatArray,
        alpha: float = 0.0,
    ) -> None:
        self.network, self.loss, self.alpha = network, loss, alpha
        self.inputs, self.targets = inputs, targets
        self.term_count = loss.count_terms(targets)
        blocks = network.split_samples(inputs.shape[1])
        self._blocks = [(inputs[:, block], targets[:, block]) for block in blocks]
        self._last_forward: tuple[FloatArray, ForwardPass] | None = None

    def __call__(self, weights: FloatArray) -> Point:
        network, thetas = self.network, self.network.unpack_weights(weights)
        total, gradient = 0.0, 2 * self.alpha * weights
        for inputs, targets in self._blocks:
            layer_inputs, _, outputs = forward = network.forward(thetas, inputs)
            total += self.loss.compute_total(outputs, targets)
            delta = self.loss.compute_delta(network, outputs, targets)
            deltas = network.backward(thetas, layer_inputs, delta)
            gradient += compute_weight_gradient(deltas, layer_inputs)
        self._last_forward = (weights, forward) if len(self._blocks) == 1 else None
        value = total + self.alpha * weights.dot(weights)
        count = self.term_count
        return Point(weights, value / count, gradient / count, total / count)

    def compute_forward(self, weights: FloatArray) -> ForwardPass:
        """Return the forward pass of all samples, reusing that of the last evaluation."""
        if self._last_forward and self._last_forward[0] is weights:
            return self._last_forward[1]
        return self.network.forward(self.network.unpack_weights(weights), self.inputs)

    def compute_loss(self, weights: FloatArray) -> float:
        """Return the mean loss without the decay, skipping the backward pass."""
        thetas = self.network.unpack_weights(weights)
        total = sum(
            self.loss.compute_total(self.network.forward(thetas, inputs).outputs, targets)
            for inputs, targets in self._blocks
        )
        return total / self.term_count


def compute_weight_gradient(deltas: list[FloatArray], layer_inputs: list[FloatArray]) -> FloatArray:
    """Convert gradients by each layer's sums into a flat gradient by the weights."""
    pairs = zip(deltas, layer_inputs, strict=True)
    return np.concatenate([delta.dot(inputs.T) for delta, inputs in pairs], axis=None)
