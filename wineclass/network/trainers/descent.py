"""First-order trainers without a line search."""

import numpy as np

from wineclass.core.validation import FloatArray
from wineclass.network.objective import Function, Point
from wineclass.network.training import Iterates


def iterate_descent(function: Function, point: Point, rate: float | None = None) -> Iterates:
    return _iterate_steps(function, point, rate, momentum=0.0, adapt=False)


def iterate_momentum(
    function: Function, point: Point, rate: float | None = None, momentum: float = 0.9
) -> Iterates:
    return _iterate_steps(function, point, rate, momentum, adapt=False)


def iterate_adaptive(
    function: Function, point: Point, rate: float | None = None, momentum: float = 0.9
) -> Iterates:
    return _iterate_steps(function, point, rate, momentum, adapt=True)


def _iterate_steps(
    function: Function, point: Point, rate: float | None, momentum: float, adapt: bool
) -> Iterates:
    """With `adapt`, raise the rate while the objective decreases, and reject increases over 4%."""
    rate = rate or estimate_stable_rate(function, point)
    step = np.zeros_like(point.weights)
    while True:
        step = momentum * step - rate * point.gradient
        trial = function(point.weights + step)
        if adapt and not trial.value <= 1.04 * point.value:
            rate, step = 0.7 * rate, np.zeros_like(step)
        else:
            rate *= 1.05 if adapt and trial.value < point.value else 1
            point = trial
        yield point


def iterate_resilient(function: Function, point: Point, first_step: float = 0.01) -> Iterates:
    """Give each weight its own step size, which grows while its gradient keeps its sign."""
    sizes = np.full_like(point.weights, first_step)
    signs = np.sign(point.gradient)
    while True:
        point = function(point.weights - sizes * signs)
        yield point
        old_signs, signs = signs, np.sign(point.gradient)
        agreement = old_signs * signs
        factors = np.where(agreement > 0, 1.2, np.where(agreement < 0, 0.5, 1))
        sizes = np.minimum(sizes * factors, 50)


def estimate_stable_rate(function: Function, point: Point) -> float:
    """Return 1 / the Hessian's largest eigenvalue. Descent diverges above twice this rate."""
    product = point.gradient
    for _ in range(8):
        product = multiply_hessian(function, point, product / np.linalg.norm(product))
    return 1 / max(1.0, float(np.linalg.norm(product)))


def multiply_hessian(function: Function, point: Point, direction: FloatArray) -> FloatArray:
    """Return the Hessian-vector product, by a forward difference of the gradient."""
    step = 5e-5 / np.linalg.norm(direction)
    return (function(point.weights + step * direction).gradient - point.gradient) / step
