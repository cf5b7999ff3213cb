"""A classifier family with its settings, which pages, scripts and model files can name."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from wineclass.core.exceptions import InputError
from wineclass.core.validation import check_choice
from wineclass.models.families import FAMILIES
from wineclass.preprocessing.registry import build_steps, describe_steps

SEARCH_PREPROCESSING = "auto"


class Method:
    """A family of classifiers with its settings and preprocessing. It is immutable and hashable.

    Parameters
    ----------
    family : str
        "uncertainty", "neighbors", "kmeans", "network", "pls_da", "linear_discriminant",
        "random_forest", "gradient_boosting" or "majority_class".
    **settings
        The parameters of the family's estimator, and any of the following.

        - ``preprocessing``: a list of steps such as ``["snv", "savgol:15,2,1"]``, or "auto" to
          choose among the usual chains for spectra by cross-validation.
        - ``tune``: True chooses the settings that are not given by cross-validation.
        - ``scaling`` for neighbors and k-means; ``whiten`` and ``covariance_of`` for k-means.

    Attributes
    ----------
    family : str
    settings : dict

    Examples
    --------
    >>> import wineclass as wc
    >>> wc.Method("neighbors", metric="chi2", n_neighbors=5).name
    'Neighbors (chi2, k=5)'
    """

    def __init__(self, family: str, **settings: Any) -> None:
        check_choice("The method", family, FAMILIES)
        steps = settings.pop("preprocessing", None)
        if isinstance(steps, str) and steps != SEARCH_PREPROCESSING:
            steps = [steps]
        self.family = family
        self.settings = _convert_to_builtin(settings | ({"preprocessing": steps} if steps else {}))

    def __repr__(self) -> str:
        settings = "".join(f", {name}={value!r}" for name, value in self.settings.items())
        return f"Method({self.family!r}{settings})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Method):
            return NotImplemented
        return (self.family, self.settings) == (other.family, other.settings)

    def __hash__(self) -> int:
        return hash((self.family, frozenset(self.settings)))

    @property
    def preprocessing(self) -> tuple[str, ...]:
        """The preprocessing steps, or none while they are left to a search."""
        steps = self.settings.get("preprocessing", ())
        return () if steps == SEARCH_PREPROCESSING else steps

    @property
    def needs_search(self) -> bool:
        """Whether `fit_model` has to choose settings or preprocessing by cross-validation."""
        is_tuned = bool(self.settings.get("tune"))
        return is_tuned or self.settings.get("preprocessing") == SEARCH_PREPROCESSING

    @property
    def name(self) -> str:
        """The family's title, with the metric and the settings that differ from the defaults."""
        family = FAMILIES[self.family]
        defaults = family.build_steps()[-1].get_params() | _STEP_DEFAULTS
        settings = self.settings
        if (metric := defaults.pop("metric", None)) and not settings.get("tune"):
            settings = {"metric": metric} | settings
        phrases = [
            _FORMATTERS[name](value) if name in _FORMATTERS else f"{name.replace('_', ' ')} {value}"
            for name, value in settings.items()
            if name not in defaults or value != defaults[name]
        ]
        return f"{family.title} ({', '.join(phrases)})" if phrases else family.title

    def replace(self, **settings: Any) -> Method:
        """Return a copy with these settings changed. A setting of None is removed.

        Parameters
        ----------
        **settings
            As for `Method`.

        Returns
        -------
        Method

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.Method("neighbors", tune=True).replace(tune=None, n_neighbors=3)
        Method('neighbors', n_neighbors=3)
        """
        removed = {name for name, value in settings.items() if value is None}
        merged = (self.settings | settings).items()
        return Method(self.family, **{name: value for name, value in merged if name not in removed})

    def build(self, random_state: int | None = 0) -> BaseEstimator:
        """Return the unfitted classifier, in a pipeline if it needs other steps.

        Parameters
        ----------
        random_state : int or None, default=0
            The classifier's seed, unless the settings give one.

        Returns
        -------
        BaseEstimator
            The classifier, or a `Pipeline` that ends with it.

        Examples
        --------
        >>> import wineclass as wc
        >>> wc.Method("neighbors", metric="chi2").build()[-2]
        Scaler(scaling='l2')
        """
        if self.needs_search:
            raise InputError("A tuned method has no settings until it sees data: use fit_model.")
        settings = self.replace(tune=None, preprocessing=None).settings
        try:
            steps = FAMILIES[self.family].build_steps(**settings)
        except TypeError as error:
            raise InputError(f"{self!r} has a setting that it cannot use: {error}.") from error
        if "random_state" in steps[-1].get_params(deep=False):
            steps[-1].random_state = settings.get("random_state", random_state)
        steps = [*build_steps(self.preprocessing), *steps]
        return make_pipeline(*steps) if len(steps) > 1 else steps[0]


def add_preprocessing(method: Method, steps: Sequence[str]) -> Method:
    """Return the method with these steps in place of its own. The baseline takes none."""
    return method if method.family == "majority_class" else method.replace(preprocessing=steps)


def _format_priors(priors: Any) -> str:
    if not isinstance(priors, Mapping):
        return f"{priors} priors"
    total = sum(priors.values()) or 1
    return "priors " + ", ".join(f"{label}: {100 * p / total:.3g}%" for label, p in priors.items())


def _format_preprocessing(steps: str | tuple[str, ...]) -> str:
    return "preprocessing searched" if steps == SEARCH_PREPROCESSING else describe_steps(steps)


_FORMATTERS: dict[str, Callable[[Any], str]] = {
    **dict.fromkeys(["metric", "network", "trainer", "activation"], str),
    **dict.fromkeys(["n_neighbors", "n_clusters"], "k={}".format),
    "covariance_of": "class {} covariance".format,
    "hidden_layer_sizes": lambda sizes: ("+".join(map(str, np.ravel(sizes))) or "0") + " neurons",
    "preprocessing": _format_preprocessing,
    "priors": _format_priors,
    "scaling": lambda scaling: "raw" if scaling == "none" else f"{scaling} scaling",
    "ensemble": lambda is_on: "ensemble" if is_on else "mixture only",
    "tune": lambda _: "tuned",
    "whiten": lambda _: "whitened",
}
_STEP_DEFAULTS = {"scaling": "auto", "whiten": False, "covariance_of": None, "tune": False}


def _convert_to_builtin(value: Any) -> Any:
    """Replace NumPy and pandas types, so that the repr runs in a script that lacks them."""
    if isinstance(value, Mapping | pd.Series):
        return {_convert_to_builtin(key): _convert_to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(map(_convert_to_builtin, value))
    return value.item() if isinstance(value, np.generic) else value
