"""Conjugate gradient trainers, which combine the gradient with the previous directions."""

from collections.abc import Callable
from itertools import count

import numpy as np

from wineclass.core.validation import FloatArray
from wineclass.network.line_search import search_line
from wineclass.network.objective import Function, Point
from wineclass.network.trainers.descent import multiply_hessian
from wineclass.network.training import Iterates


def iterate_fletcher_reeves(function: Function, point: Point) -> Iterates:
    return _iterate_conjugate(function, point, lambda g, old, d: g.dot(g) / old.dot(old) * d - g)


def iterate_polak_ribiere(function: Function, point: Point) -> Iterates:
    return _iterate_conjugate(
        function, point, lambda g, old, d: g.dot(g - old) / old.dot(old) * d - g
    )


def iterate_powell_beale(function: Function, point: Point) -> Iterates:
    """Keep each direction conjugate also to the first direction of its restart cycle."""
    cycle: list[FloatArray] = []  # that direction, and the change of gradient along it

    def update_direction(g: FloatArray, old: FloatArray, d: FloatArray) -> FloatArray:
        y = g - old
        direction = g.dot(y) / d.dot(y) * d - g
        if cycle and abs(g.dot(old)) < 0.2 * g.dot(g):
            three_term = direction + g.dot(cycle[1]) / cycle[0].dot(cycle[1]) * cycle[0]
            if 0.8 <= -three_term.dot(g) / g.dot(g) <= 1.2:
                return three_term
        cycle[:] = d, y
        return direction

    return _iterate_conjugate(function, point, update_direction)


def _iterate_conjugate(
    function: Function,
    point: Point,
    update: Callable[[FloatArray, FloatArray, FloatArray], FloatArray],
) -> Iterates:
    """Search along each ``update(gradient, old_gradient, old_direction)``, with restarts."""
    direction, is_steepest = -point.gradient, True
    change = -min(point.value, float(np.linalg.norm(direction)))
    for epoch in count(1):
        # The first trial assumes the same first-order change as in the last step.
        old, step = point, change / point.gradient.dot(direction)
        point = search_line(function, old, direction, step, slope_ratio=0.1)
        if point is not old:
            yield point
            change = old.gradient.dot(point.weights - old.weights)
            direction = update(point.gradient, old.gradient, direction)
        elif is_steepest:
            return
        is_steepest = (
            point is old or epoch % direction.size == 0 or not point.gradient.dot(direction) < 0
        )
        if is_steepest:
            direction = -point.gradient


def iterate_scaled(function: Function, point: Point, damping: float = 5e-7) -> Iterates:
    """Run Møller's method, which replaces the line search by a damped curvature estimate."""
    direction, curvature = -point.gradient, None
    for epoch in count(1):
        squared_norm, decrease = direction.dot(direction), -direction.dot(point.gradient)
        if curvature is None:
            curvature = direction.dot(multiply_hessian(function, point, direction))
        if curvature + damping * squared_norm <= 0:
            damping = -2 * curvature / squared_norm
        damped = curvature + damping * squared_norm
        trial = function(point.weights + decrease / damped * direction)
        gain_ratio = 2 * damped * (point.value - trial.value) / decrease**2  # 1 if quadratic
        if gain_ratio >= 0:
            beta = trial.gradient.dot(trial.gradient - point.gradient) / decrease
            direction = (beta if epoch % direction.size else 0) * direction - trial.gradient
            point, curvature = trial, None
        if gain_ratio >= 0.75:
            damping /= 4
        elif gain_ratio < 0.25:
            damping += damped * (1 - max(gain_ratio, -100)) / squared_norm
        yield point
