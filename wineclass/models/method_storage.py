"""A method inside a model file, which outlives the defaults and the parameters of a release."""

from typing import Any

from wineclass.core.exceptions import InputError
from wineclass.models.methods import Method
from wineclass.models.predictor import list_estimators
from wineclass.models.schema import StoredMethod, decode_setting, encode_setting
from wineclass.preprocessing.scaling import Scaler

# The settings of a Method that `resolve_settings` does not list, since they add or choose steps.
PIPELINE_SETTINGS = {"preprocessing", "tune", "whiten", "covariance_of"}
# Opening or using a file repeats fits, so the settings that multiply their cost are bounded, at
# 100 times the default. The table's size bounds the rest.
MAX_SETTINGS = {
    "kmeans": {"n_init": 1000},
    "network": {"max_epochs": 100_000},
    "random_forest": {"n_estimators": 10_000, "n_jobs": 1000},
    "gradient_boosting": {"max_iter": 10_000},
}


def encode_method(method: Method) -> StoredMethod:
    """Return the method with the settings that were given."""
    settings = {name: encode_setting(name, value) for name, value in method.settings.items()}
    return StoredMethod(method.family, settings)


def resolve_settings(method: Method, random_state: int | None) -> dict[str, Any]:
    """Return the encoded value of every parameter of the classifier, and of any scaling."""
    *steps, classifier = list_estimators(method.build(random_state))
    settings = classifier.get_params(deep=False)
    for step in steps:
        if isinstance(step, Scaler):
            settings["scaling"] = step.scaling
    return {name: encode_setting(name, value) for name, value in settings.items()}


def decode_method(stored: StoredMethod, notes: list[str]) -> Method:
    """Return the method as far as this release can fit it, and add any deviation to `notes`."""
    known_names = resolve_settings(Method(stored.family), 0).keys() | PIPELINE_SETTINGS
    settings = {}
    for name, value in stored.settings.items():
        if name in known_names:
            settings[name] = decode_setting(value)
        else:
            notes.append(f"This release has no setting {name!r:.50}, and ignores it.")
    method = Method(stored.family, **settings)
    excess = find_excess_settings(method)
    notes += [f"The setting {name} is reduced to {limit:,}." for name, limit in excess.items()]
    return method.replace(**excess)


def pin_defaults(stored: StoredMethod, resolved: dict[str, Any], seed: int | None) -> StoredMethod:
    """Return the method with each default of its `resolved` settings that has since changed."""
    current = resolve_settings(decode_method(stored, []), seed)
    changed = {name: value for name, value in resolved.items() if current.get(name, value) != value}
    return StoredMethod(stored.family, changed | stored.settings)


def find_excess_settings(method: Method) -> dict[str, int]:
    """Return the limit of each setting that exceeds it."""
    limits = MAX_SETTINGS.get(method.family, {})
    return {
        name: limit for name, limit in limits.items() if (method.settings.get(name) or 0) > limit
    }


def check_refit_settings(method: Method) -> None:
    """Refuse a method whose refit on opening would have other settings."""
    for name, limit in find_excess_settings(method).items():
        raise InputError(f"A model file allows {name} up to {limit:,}: reduce it, and fit again.")
