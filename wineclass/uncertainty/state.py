"""What the classifier's searches chose, to and from the named arrays of a model file.

docs/model-files.md lists the names. A later addition needs a default for files that lack it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wineclass.core.calibration import Pool
from wineclass.core.state import State, read_array, read_floats, read_indices, read_number
from wineclass.core.validation import check_choice
from wineclass.uncertainty.ensemble.conditions import CONDITIONS, HeldOutPredictions
from wineclass.uncertainty.ensemble.experts import EXPERTS
from wineclass.uncertainty.ensemble.pooling import TunedSettings
from wineclass.uncertainty.mixture.kernels import KernelSetting
from wineclass.uncertainty.mixture.tuning import WIDTHS_BY_SHAPE
from wineclass.uncertainty.verdicts.class_model import DISTANCE_COUNT, ClassSettings
from wineclass.uncertainty.verdicts.conformal import Scores
from wineclass.uncertainty.verdicts.typicality import TypicalityCalibration

CLASS_SETTING_NAMES = (  # in the order of `ClassSettings`
    *("ridge", "pooling", "scale", "degrees_of_freedom"),
    *("neighbor_scale", "neighbor_degrees_of_freedom"),
)


class SearchResults(NamedTuple):
    """All that needs cross-validation. With the training rows, it determines the classifier."""

    settings: TunedSettings
    held_out: HeldOutPredictions | None
    mixture_held_out: HeldOutPredictions | None  # of the same entries, without the experts
    typicality: TypicalityCalibration


def encode_state(results: SearchResults) -> State:
    """Return the results as named arrays."""
    kernel, pool = results.settings.kernel, results.settings.pool
    state: dict[str, ArrayLike] = {
        "kernel/shape": kernel.shape,
        "kernel/smoothing": kernel.smoothing,
        "kernel/ridge_factor": kernel.ridge_factor,
        "kernel/level_weight": kernel.level_weight,
    }
    if pool is not None:
        state |= {
            "experts/names": results.settings.expert_names,
            "experts/weights": pool.weights,
            "experts/offsets": pool.offsets,
        }
    if results.held_out is not None and results.mixture_held_out is not None:
        state |= {
            "held_out/log_likelihoods": results.held_out.log_likelihoods,
            "held_out/mixture_log_likelihoods": results.mixture_held_out.log_likelihoods,
            "held_out/classes": results.held_out.classes,
            "held_out/weights": results.held_out.weights,
            "held_out/conditions": results.held_out.conditions,
        }
    typicality = results.typicality
    for name, value in zip(CLASS_SETTING_NAMES, typicality.settings, strict=True):
        state[f"typicality/{name}"] = value
    return state | {
        "typicality/scores": typicality.scores.values,
        "typicality/class_fractions": typicality.scores.class_fractions,
        "typicality/classes": typicality.classes,
        "typicality/weights": typicality.weights,
        "typicality/is_control": typicality.is_control,
    }


def decode_state(state: State, class_count: int) -> SearchResults:
    """Reverse `encode_state`. Raise InputError unless every shape, index and name is valid."""
    held_out = mixture_held_out = None
    if "held_out/classes" in state:
        held_out = _decode_held_out(state, "held_out/log_likelihoods", class_count)
        mixture_held_out = _decode_held_out(state, "held_out/mixture_log_likelihoods", class_count)
    settings = _decode_settings(state, class_count)
    typicality = _decode_typicality(state, class_count)
    return SearchResults(settings, held_out, mixture_held_out, typicality)


def _decode_settings(state: State, class_count: int) -> TunedSettings:
    shape = read_array(state, "kernel/shape", (), "U").item()
    check_choice("kernel/shape", shape, WIDTHS_BY_SHAPE)
    smoothing = read_number(state, "kernel/smoothing", low=0)
    ridge_factor = read_number(state, "kernel/ridge_factor", low=0)
    level_weight = read_number(state, "kernel/level_weight", low=0)
    kernel = KernelSetting(shape, smoothing, ridge_factor, level_weight)
    if "experts/names" not in state:
        return TunedSettings(kernel)
    # Without repeats, so that a file cannot multiply the time of the fit.
    names = tuple(dict.fromkeys(read_array(state, "experts/names", (None,), "U").tolist()))
    for name in names:
        check_choice("experts/names", name, EXPERTS)
    weights = read_floats(state, "experts/weights", (len(CONDITIONS), 1 + len(names)), low=0)
    offsets = read_floats(state, "experts/offsets", (len(CONDITIONS), class_count))
    return TunedSettings(kernel, names, Pool(weights, offsets))


def _decode_held_out(state: State, name: str, class_count: int) -> HeldOutPredictions:
    classes = read_indices(state, "held_out/classes", (None,), class_count)
    return HeldOutPredictions(
        read_floats(state, name, (len(classes), class_count), low=-np.inf),
        classes,
        read_floats(state, "held_out/weights", classes.shape, low=0),
        read_indices(state, "held_out/conditions", classes.shape, len(CONDITIONS)),
    )


def _decode_typicality(state: State, class_count: int) -> TypicalityCalibration:
    settings = [read_number(state, f"typicality/{name}", low=0) for name in CLASS_SETTING_NAMES]
    classes = read_indices(state, "typicality/classes", (None,), class_count)
    scores = Scores(
        read_floats(state, "typicality/scores", (len(classes), DISTANCE_COUNT), low=-np.inf),
        read_floats(state, "typicality/class_fractions", classes.shape, 0, 1),
    )
    weights = read_floats(state, "typicality/weights", classes.shape, low=0)
    is_control = read_array(state, "typicality/is_control", classes.shape, "b")
    return TypicalityCalibration(ClassSettings(*settings), scores, classes, weights, is_control)
