"""Trainers that take damped Gauss-Newton steps on a sum of squared errors."""

from contextlib import suppress

from numpy.linalg import LinAlgError

from wineclass.network.gauss_newton import System, build_system, count_errors
from wineclass.network.objective import Objective, Point
from wineclass.network.training import Iterates

MIN_DAMPING, MAX_DAMPING = 1e-20, 1e10
MIN_ALPHA = 1e-6
PRIOR_SAMPLES = 3
CONVERGENCE_TOLERANCE = 1e-4


def iterate_marquardt(objective: Objective, point: Point, damping: float = 1.0) -> Iterates:
    while result := _find_step(objective, build_system(objective, point.weights), point, damping):
        point, damping = result
        yield point


def iterate_bayesian(objective: Objective, point: Point, damping: float = 1.0) -> Iterates:
    """After each step, set the weight decay to the value that maximizes the evidence.

    `objective.alpha` is MacKay's α/β, the noise's variance over the weights' variance. Labels
    can be fitted exactly, and the noise and the decay would then both vanish; so the noise is
    estimated with PRIOR_SAMPLES pseudo-samples, each with the error of the mean target.
    """
    network, sample_count = objective.network, objective.inputs.shape[1]
    error_count = count_errors(network, sample_count + PRIOR_SAMPLES)
    prior_error = PRIOR_SAMPLES * objective.targets.var(axis=1).sum()
    system = build_system(objective, point.weights)
    while result := _find_step(objective, system, point, damping):
        (weights, value, _, loss), damping = result
        system = build_system(objective, weights)
        gamma = system.count_effective_parameters(objective.alpha)
        noise = (loss * objective.term_count + prior_error) / (error_count - gamma)
        alpha = min(max(noise * gamma / weights.dot(weights), MIN_ALPHA), 1 / MIN_ALPHA)
        change = abs(objective.alpha / alpha - 1) + abs(value / point.value - 1)
        objective.alpha = alpha
        point = objective(weights)
        yield point
        if change < CONVERGENCE_TOLERANCE:
            return


def _find_step(
    objective: Objective, system: System, point: Point, damping: float
) -> tuple[Point, float] | None:
    """Raise the damping until a step lowers the objective. Return the point and next damping.

    The damping follows the gain ratio (Nielsen's rule), so most epochs need one factorization.
    Dividing and multiplying it by ten needs two.
    """
    growth = 2
    while damping <= MAX_DAMPING:
        with suppress(LinAlgError):
            step = system.compute_step(objective.alpha, damping)
            trial = objective(point.weights + step)
            if trial.value < point.value:
                predicted = step.dot(damping / objective.term_count * step - point.gradient / 2)
                gain_ratio = min(abs((point.value - trial.value) / predicted), 1)
                return trial, max(damping * max(1 / 3, 1 - (2 * gain_ratio - 1) ** 3), MIN_DAMPING)
        damping *= growth
        growth *= 2
    return None
