"""Probes: test samples whose stored results show whether a later release decides differently."""

import numpy as np
import pandas as pd

from wineclass.core.exceptions import InputError
from wineclass.data.dataset import Dataset
from wineclass.inference.claims import ClaimVerifier
from wineclass.models.model import Model
from wineclass.models.table_storage import Arrays

PROBE_COUNT = 16
PROBE_TOLERANCE = 1e-4  # other SIMD and BLAS kernels moved a probability by up to 3e-6
RESULT_TITLES = {
    "probabilities": "probabilities",
    "typicality": "typicalities",
    "verdict": "verdicts",
    "plausible": "plausible classes",
    "p_value": "claims' p-values",
    "finding": "claims' findings",
    "adulterant": "adulterants",
    "fraction": "adulterants' fractions",
}


def make_probes(data: Dataset) -> Dataset:
    """Return samples from pure training rows to even blends, labelled as their major part.

    Their errors range from negligible to dominant, and two of them lack a value.
    """
    by_class = np.argsort(data.labels, kind="stable")
    major_rows = by_class[np.linspace(0, len(data) - 1, PROBE_COUNT).astype(int)]
    X = data.take(major_rows).values.reset_index(drop=True)
    numeric = data.numeric.features
    major = X[numeric].to_numpy(float)
    minor = np.roll(major, PROBE_COUNT // 2, axis=0)  # mostly of another class
    fractions = np.resize([0.02, 0.15, 0.3, 0.45], PROBE_COUNT)[:, None]
    blends = major + fractions * np.nan_to_num(minor - major)
    if len(numeric) > 1:
        blends[1, 0] = blends[-2, -1] = np.nan
    X = pd.concat([pd.DataFrame(blends, columns=numeric), X.drop(columns=numeric)], axis=1)
    spreads = data.X[numeric].std().where(lambda spread: spread > 0, 1.0)
    errors = np.outer(np.geomspace(0.01, 1, PROBE_COUNT), spreads)
    labels = data.labels[major_rows]
    return Dataset(X[data.features], labels, pd.DataFrame(errors, None, numeric), steps=data.steps)


def assess_probes(model: Model, probes: Dataset) -> Arrays:
    """Return the classifier's results. One without probabilities gives 1 for its prediction."""
    if len(model.classes) < 2:
        return {}
    results = model.assess(probes)
    columns = [f"p_{label}" for label in model.classes]
    if columns[0] in results:
        probabilities = results[columns].to_numpy(float)
    else:
        probabilities = results[["predicted"]].to_numpy(object) == np.array(model.classes, object)
    arrays = _convert_to_arrays(results.filter(["typicality", "verdict", "plausible"]))
    return {"probabilities": probabilities.astype(float)} | arrays


def verify_probes(model: Model, probes: Dataset, verifier: ClaimVerifier | None = None) -> Arrays:
    """Return the claim test's results for the probes' labels, or none if it refuses the table."""
    try:
        verifier = verifier or ClaimVerifier(model.data, model.preprocessing)  # assumes no error
        results = verifier.verify(probes, probes.labels, model.alpha)
    except InputError:
        return {}
    return _convert_to_arrays(results[["p_value", "finding", "adulterant", "fraction"]])


def describe_changes(stored: Arrays, current: Arrays) -> list[str]:
    """Return a phrase for each kind of stored result that the current ones do not reproduce."""
    phrases = []
    for name, title in RESULT_TITLES.items():
        if (old := stored.get(name)) is None:
            continue
        new = current.get(name)
        if new is None or (old.shape, old.dtype.kind) != (new.shape, new.dtype.kind):
            phrases.append(f"the {title} cannot be reproduced")
        elif old.dtype.kind == "U":
            if count := np.count_nonzero(old != new):
                phrases.append(f"the {title} differ for {count} of {len(old)}")
        elif not np.allclose(old, new, 0, PROBE_TOLERANCE, equal_nan=True):
            difference = np.abs(np.nan_to_num(old) - np.nan_to_num(new)).max()
            phrases.append(f"the {title} differ by up to {difference:.2g}")
    return phrases


def _convert_to_arrays(results: pd.DataFrame) -> Arrays:
    """Return each column as floats or as text, in which a missing value is empty."""
    arrays = {}
    for name, column in results.items():
        if name in ("typicality", "p_value", "fraction"):
            arrays[str(name)] = column.to_numpy(float)
        else:
            arrays[str(name)] = np.array(["" if pd.isna(value) else str(value) for value in column])
    return arrays
