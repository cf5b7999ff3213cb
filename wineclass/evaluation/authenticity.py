"""Cross-validation of the claim test: sensitivity, specificity and the detection of blends."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.core.labels import match_class
from wineclass.core.text import format_percent
from wineclass.core.validation import check_count
from wineclass.data.dataset import Dataset
from wineclass.data.errors import with_errors
from wineclass.data.folds import assign_folds, get_specimen_weights, iter_folds
from wineclass.data.noise import add_noise
from wineclass.evaluation.class_scores import estimate_rate
from wineclass.inference.batch import BatchRecord
from wineclass.inference.blends import blend_samples
from wineclass.inference.claims import ClaimVerifier
from wineclass.models.model import Model, resolve_defaults

DETECTION_LEVEL = 0.95


class ClaimValidation(NamedTuple):
    """The held-out performance of `verify_claims`. Each rate has a 95% `_low` and `_high`.

    Attributes
    ----------
    classes : DataFrame
        By claimed class: `specimens`; `sensitivity`, the rate of genuine samples accepted;
        `specificity`, the rate of other classes' samples rejected; and `detection_limit`, the
        lowest tested fraction from which 95% of blends are rejected. NaN was not measurable.
    detection : DataFrame
        `claimed`, `fraction` and `detection_rate`. It is empty for a table of one class.
    """

    classes: pd.DataFrame
    detection: pd.DataFrame


def cross_validate_claims(
    model: Model | ClaimVerifier,
    alpha: float | None = None,
    *,
    fractions: Sequence[float] = (0.05, 0.1, 0.2, 0.3, 0.5, 0.75),
    adulterant: Any = None,
    error: str | float | None = None,
    samples: Dataset | None = None,
    folds: int = 5,
    random_state: int | None = 0,
    progress: Callable[[float], object] = lambda fraction: None,
) -> ClaimValidation:
    """Refit the claim test in each fold, and verify held-out samples and their blends.

    Parameters
    ----------
    model : Model or ClaimVerifier
        Provides the training table and the preprocessing steps.
    alpha : float, default=None
        The significance level; by default the model's.
    fractions : sequence of float, default=(0.05, 0.1, 0.2, 0.3, 0.5, 0.75)
        The adulterant fractions to simulate, besides 0.
    adulterant : label, default=None
        The class to blend in. By default, each blend has a random sample of another class.
    error : str or float, default=None
        The assumed error, as for `with_errors`. Each held-out sample and blend gets this error,
        and noise of that size.
    samples : Dataset, default=None
        The samples to be verified. Their median stated error of a feature replaces `error`.
    folds, random_state, progress
        As for `rank_features`.

    Returns
    -------
    ClaimValidation
        Two DataFrames: `classes`, by claimed class, and `detection`, by class and fraction.

    Examples
    --------
    >>> import wineclass as wc
    >>> model = wc.fit_model(wc.Method("neighbors"), wc.load_wine())
    >>> validation = cross_validate_claims(model, fractions=[0.3], folds=2)
    >>> print((validation.classes["specificity"] > 0.9).all())
    True
    """
    alpha, error = resolve_defaults(model, alpha, error)
    steps, data = model.preprocessing, model.data
    if adulterant is not None and adulterant not in data.classes:
        raise InputError(f"The adulterant “{adulterant}” is not a class of {data.name}.")
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise InputError(f"The fractions must be between 0 and 1, got {list(fractions)}.")
    raw, labels, weights = data.raw, data.labels, get_specimen_weights(data)
    rng, levels = np.random.default_rng(random_state), sorted({0, *fractions})
    stated_errors, noise_rng = get_stated_errors(samples, error), rng.spawn(1)[0]
    noisy = _add_noise(raw, stated_errors, error, noise_rng)
    # NaN marks the tests that cannot be run, for lack of training specimens or of adulterants.
    claims = {label: np.full(len(data), np.nan) for label in data.classes}
    blends = np.full((len(levels), len(data)), np.nan)
    check_count("folds", folds, minimum=2)
    fold_indices = assign_folds(data, folds, np.random.default_rng(random_state))
    for train, test in iter_folds(fold_indices, progress):
        verifier = ClaimVerifier(data.take(train), steps)
        members, partners = [], []
        for label in verifier.list_testable(data.classes):
            claims[label][test] = verifier.compute_p_values(noisy.take(test), label) > alpha
            own, others = test[labels[test] == label], test[labels[test] != label]
            others = others if adulterant is None else others[labels[others] == adulterant]
            if len(others):
                members += own.tolist()
                partners += rng.choice(others, len(own)).tolist()
        for index, fraction in enumerate(levels if members else []):
            mixed = blend_samples(raw.take(members), raw.take(partners), fraction)
            mixed = _add_noise(mixed, stated_errors, error, noise_rng)
            blends[index, members] = verifier.compute_p_values(mixed, labels[members]) > alpha

    def estimate(name: str, accepted: np.ndarray, rows: np.ndarray, value: int) -> dict[str, float]:
        rows = rows & ~np.isnan(accepted)
        return estimate_rate(name, accepted[rows] == value, weights[rows])

    summary, detection = {}, []
    for label, accepted in claims.items():
        is_member = labels == label
        rates = [estimate("detection_rate", row, is_member, 0) for row in blends]
        curve = pd.DataFrame(rates).assign(claimed=label, fraction=levels).dropna()
        is_detected = (curve["detection_rate"] >= DETECTION_LEVEL)[::-1].cummin()[::-1]
        detection.append(curve[["claimed", "fraction", *rates[0]]])
        summary[label] = {
            "specimens": round(weights[is_member].sum()),
            **estimate("sensitivity", accepted, is_member, 1),
            **estimate("specificity", accepted, ~is_member, 0),
            "detection_limit": curve.loc[is_detected, "fraction"].min(),
        }
    classes = pd.DataFrame.from_dict(summary, orient="index").rename_axis("class")
    return ClaimValidation(classes, pd.concat(detection, ignore_index=True))


def score_known_claims(record: BatchRecord) -> pd.DataFrame | None:
    """Return the measured sensitivity and specificity by claimed class, with 95% intervals.

    The result is None unless the record's column of true classes names a training class.
    """
    classes, rows = record.data.classes, []
    for (claimed, is_accepted, truth), count in record.outcomes.items():
        if str(truth).strip():
            k = match_class(classes, truth)
            rows.append((claimed, is_accepted, k is not None, k == classes.index(claimed), count))
    outcomes = pd.DataFrame(rows, columns=["class", "accepted", "is_class", "is_genuine", "count"])
    if not outcomes["is_class"].any():
        return None
    scores = {}
    for label, claims in outcomes.groupby("class"):
        accepted, counts = claims["accepted"].to_numpy(), claims["count"].to_numpy()
        is_genuine = claims["is_genuine"].to_numpy()
        scores[label] = {
            "genuine_samples": counts[is_genuine].sum(),
            **estimate_rate("sensitivity", accepted[is_genuine], counts[is_genuine]),
            "false_samples": counts[~is_genuine].sum(),
            **estimate_rate("specificity", ~accepted[~is_genuine], counts[~is_genuine]),
        }
    return pd.DataFrame.from_dict(scores, orient="index").rename_axis("class")


def describe_known_claims(record: BatchRecord) -> str:
    """Return the totals of `score_known_claims` in a sentence, if true classes were given."""
    if not (column := record.settings.get("truth")):
        return ""
    if (scores := score_known_claims(record)) is None:
        return f"The column “{column}” names no training class, so no rate is measured from it."
    phrases = []
    for rate, kind, verb in (
        ("sensitivity", "genuine", "accepted"),
        ("specificity", "false", "rejected"),
    ):
        if total := (counts := scores[f"{kind}_samples"]).sum():
            correct = round((scores[rate] * counts).sum())
            phrases.append(
                f"{correct:,} of {total:,} {kind} samples are {verb} "
                f"({rate} {format_percent(correct / total, 0)})"
            )
    return f"By the true classes in “{column}”, {', and '.join(phrases)}."


def get_stated_errors(samples: Dataset | None, error: str | float | None) -> pd.Series:
    """Return the median error of each raw feature whose values mostly state one besides `error`."""
    if samples is None or (errors := samples.raw.errors) is None:
        return pd.Series(dtype=float)
    errors = errors.mask(errors.to_numpy() == _compute_assumed_errors(samples.raw, error))
    return errors.median()[2 * errors.count() >= samples.raw.X.count()].dropna()


def _compute_assumed_errors(raw: Dataset, error: str | float | None) -> np.ndarray:
    return np.asarray(with_errors(Dataset(raw.X), error or 0).errors)


def _add_noise(
    raw: Dataset, stated_errors: pd.Series, error: str | float | None, rng: np.random.Generator
) -> Dataset:
    """Return the rows with the noise that raises their errors to the stated or assumed ones."""
    if stated_errors.empty and not error:
        return raw
    stated = stated_errors.reindex(raw.X.columns).to_numpy()
    own = np.nan_to_num(0 if raw.errors is None else raw.errors)
    errors = np.fmax(own, np.where(np.isnan(stated), _compute_assumed_errors(raw, error), stated))
    return add_noise(raw, np.sqrt(errors**2 - own**2), rng)
