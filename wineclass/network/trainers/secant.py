"""Quasi-Newton trainers, which estimate the curvature from the changes of the gradient."""

import numpy as np

from wineclass.core.validation import FloatArray
from wineclass.network.line_search import search_line
from wineclass.network.objective import Function, Point
from wineclass.network.training import Iterates

MAX_STEPS = 200
MAX_STORED_VALUES = 2**24


class InverseHessian:
    """The BFGS updates of a scaled identity, kept as the latest steps instead of a matrix.

    This is the two-loop recursion with each loop done as one product with R⁻¹, where
    R[i, j] is step i times the change of gradient j, for i no later than j.
    """

    def __init__(self, weight_count: int, capacity: int) -> None:
        self._steps, self._changes = np.zeros((2, capacity, weight_count))
        self._r_inverse = np.zeros((capacity, capacity))
        self._curvatures = np.zeros(capacity)
        self.count = 0
        self.scale = 1.0

    def update(self, step: FloatArray, change: FloatArray) -> None:
        curvature = step.dot(change)
        if not curvature > 0:  # the matrix must stay positive definite
            return
        slot = self.count % len(self._curvatures)  # a ring buffer
        self.count += 1
        self._steps[slot], self._changes[slot], self._curvatures[slot] = step, change, curvature
        inverse = self._r_inverse[: self.count, : self.count]
        inverse[slot] = inverse[:, slot] = 0
        inverse[:, slot] = inverse @ self._steps[: self.count].dot(change) / -curvature
        inverse[slot, slot] = 1 / curvature
        self.scale = curvature / change.dot(change)

    def __matmul__(self, vector: FloatArray) -> FloatArray:
        steps, changes = self._steps[: self.count], self._changes[: self.count]
        inverse = self._r_inverse[: self.count, : self.count]
        coefficients = inverse @ steps.dot(vector)
        residual = self.scale * (vector - coefficients.dot(changes))
        corrections = self._curvatures[: self.count] * coefficients - changes.dot(residual)
        return residual + (corrections @ inverse).dot(steps)


def iterate_bfgs(function: Function, point: Point) -> Iterates:
    capacity = min(MAX_STEPS, max(5, MAX_STORED_VALUES // (2 * point.weights.size)))
    return _iterate_secant(function, point, capacity)


def iterate_one_step(function: Function, point: Point) -> Iterates:
    """Run Battiti's method: BFGS that stores only the last step."""
    return _iterate_secant(function, point, capacity=1)


def _iterate_secant(function: Function, point: Point, capacity: int) -> Iterates:
    inverse = InverseHessian(point.weights.size, capacity)
    while True:
        old, direction = point, -(inverse @ point.gradient)
        step = 1.0 if inverse.count else 1 / max(1.0, float(np.linalg.norm(direction)))
        point = search_line(function, old, direction, step, slope_ratio=0.9)
        if point is not old:
            yield point
            inverse.update(point.weights - old.weights, point.gradient - old.gradient)
        elif inverse.count:
            inverse.count, inverse.scale = 0, 1.0
        else:
            return
