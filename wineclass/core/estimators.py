"""Behavior that the estimators share: atomic fitting and seeding."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate

import numpy as np
from sklearn.utils import check_random_state

from wineclass.core.exceptions import InputError

type Seed = int | np.random.Generator | np.random.RandomState | None


def restore_on_failure[E, **P](
    fit: Callable[Concatenate[E, P], E],
) -> Callable[Concatenate[E, P], E]:
    """Decorate a `fit` method so that an exception restores the estimator's attributes."""

    @wraps(fit)
    def fit_atomically(estimator: E, /, *args: P.args, **kwargs: P.kwargs) -> E:
        attributes: dict[str, Any] = vars(estimator).copy()
        try:
            return fit(estimator, *args, **kwargs)
        except BaseException:
            estimator.__dict__ = attributes
            raise

    return fit_atomically


def make_generator(random_state: Seed) -> np.random.Generator:
    """Return a generator for `random_state`. None uses NumPy's global state, as in scikit-learn."""
    try:
        seed = check_random_state(None) if random_state is None else random_state
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise InputError(
            f"random_state must be None, a non-negative integer or a NumPy generator, "
            f"got {random_state!r}."
        ) from None
