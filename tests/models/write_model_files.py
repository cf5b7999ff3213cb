"""Write the model files that every later release must open, and what it must find in them.

    python tests/models/write_model_files.py PREFIX [CASE]...

It uses the wineclass that is on the path, so it also runs with earlier releases. The files of a
released format are never written again:

    v1a   format version 1, commit fdbab62
    v1b   format version 1 with `review`, `is_control` and `held_out.bin`, commit b0d7f2c
    v2    format version 2
"""

import hashlib
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd

import wineclass as wc

DIRECTORY = Path(__file__).with_name("model_files")


def make_assay_table():
    """Return replicates with ids, weights, units, errors, limits, gaps and derived features."""
    rng = np.random.default_rng(0)
    lines = ["id,class,Fe [mg/kg],Fe_err,Pb [µg/kg],Zn,moisture,member_weight"]
    for row in range(48):
        specimen, class_index = row // 2, row // 16
        iron, lead, zinc, moisture = np.exp(rng.normal([2, 0.4, 1, 2], 0.25) + 0.4 * class_index)
        cells = [
            *(f"00{specimen}", ["Puglia", "Sardegna", "Umbría"][class_index]),
            *(f"{iron:.2f}", f"{0.03 * iron:.2f}", "<1.5" if lead < 1.5 else f"{lead:.2f}"),
            *("" if row % 11 == 5 else f"{zinc:.2f}", f"{moisture:.1f}", str(1 + specimen % 3)),
        ]
        lines.append(",".join(cells))
    data = wc.read_table("\n".join(lines).encode(), name="assay.csv")
    iron, lead, zinc, _ = data.features
    data = data.derive({"ratio": f"`{iron}` / `{zinc}`"}).log_scale([lead])
    return data.select(["ratio", iron, lead])


def make_spectra():
    """Return three scans of each specimen, with integer labels and explicit groups."""
    rng = np.random.default_rng(1)
    wavelengths, labels = np.arange(1000, 1480, 20), np.repeat([1, 2], 18)
    bands = np.exp(-(((wavelengths - 1200 - 10 * labels[:, None]) / 70) ** 2))
    X = rng.uniform(0.8, 1.2, (36, 1)) * (1 + bands) + rng.normal(0, 0.06, bands.shape)
    X = pd.DataFrame(X.round(3), columns=wavelengths.astype(str))
    return wc.Dataset(X, labels, name="spectra", group_ids=np.arange(36) // 3)


def make_threshold_table():
    """Return classes that thresholds separate, so that the mixture gains from experts."""
    X = np.random.default_rng(2).uniform(-1, 1, (210, 6)).round(2)
    labels = np.where((X[:, 0] > 0.5) | (X[:, 1] > 0.5), "high", "low")
    return wc.Dataset(pd.DataFrame(X).add_prefix("x"), labels, name="thresholds")


def fit_reviewed_model(family):
    data = make_assay_table()
    controls = data.raw.take([0, 1, 20, 21, 40, 41])
    data = data.exclude(["003"]).relabel({"007": "Sardegna"}).keep_suspects(["0012"])
    return wc.fit_model(wc.Method(family), data).with_controls(controls)


def fit_decided_model():
    """Return a model with categories and its own alpha and error, which need version 2."""
    data = make_threshold_table().take(slice(60))
    colors = pd.Categorical.from_codes(np.arange(60) % 4 - 1, ["white", "red", "rosé"])
    data = replace(data, X=data.X.assign(color=colors))
    model = wc.fit_model(wc.Method("uncertainty", priors={"high": 1, "low": 3}), data)
    return model.with_defaults(alpha=0.01, error="2%")


def fit_case(make_table, family, **settings):
    return lambda: wc.fit_model(wc.Method(family, **settings), make_table(), 7)


CASES = {
    "experts": fit_case(make_threshold_table, "uncertainty"),
    "assay": fit_case(
        make_assay_table, "uncertainty", priors={"Puglia": 2, "Sardegna": 1, "Umbría": 1}
    ),
    "tuned": fit_case(make_assay_table, "neighbors", tune=True),
    "spectra": fit_case(
        make_spectra, "pls_da", preprocessing=["range:1040,1400", "msc", "savgol:5,2,1", "snv"]
    ),
    "cascade": fit_case(make_assay_table, "network", network="cascade", hidden_layer_sizes=(3, 2)),
    "clusters": fit_case(make_assay_table, "kmeans", metric="cityblock", whiten=True),
    "forest": fit_case(make_assay_table, "random_forest", n_estimators=5),
    "reviewed": lambda: fit_reviewed_model("uncertainty"),
    "controls": lambda: fit_reviewed_model("linear_discriminant"),
    "decided": fit_decided_model,
}


def compute_digest(part):
    """Return a checksum of an array's exact values, which does not depend on their layout."""
    if part is None:
        return None
    return hashlib.sha256(json.dumps(np.asarray(part).tolist()).encode()).hexdigest()[:16]


def describe_stored_parts(model):
    """Return all that a model file must preserve exactly, as JSON values."""
    data, parts = model.data, {}
    for prefix, table in ("", data), ("raw ", data.raw.select(data.input_features)):
        parts[f"{prefix}features"], parts[f"{prefix}units"] = table.features, dict(table.units)
        for name in "X", "errors", "limits", "error_covariances":
            parts[prefix + name] = compute_digest(getattr(table, name))
    for name in "y", "weights", "group_ids", "is_control":
        if (column := getattr(data, name, None)) is not None:
            parts[name] = [column.name, str(column.dtype), compute_digest(column)]
    parts |= {
        "name": data.name,
        "ids": [data.X.index.name, compute_digest(data.X.index)],
        "groups": compute_digest(data.groups),
        "categories": {
            name: column.cat.categories.tolist()
            for name, column in data.X.select_dtypes("category").items()
        },
        "steps": [[type(step).__name__, vars(step)] for step in data.steps],
        "step_notes": data.step_notes,
        "method": repr(model.method),
        "searched_method": repr(model.searched_method),
        "random_state": model.random_state,
        "scores": dict(model.scores),
    }
    if data.reading:
        parts |= {f"reading.{name}": value for name, value in asdict(data.reading).items()}
    if hasattr(data, "review"):
        parts["review"] = asdict(data.review)
    if hasattr(model, "alpha"):
        parts |= {"alpha": model.alpha, "error": model.error}
    return json.loads(json.dumps(parts))


def compute_results(model):
    """Return the results for raw training rows that are scaled by a few percent."""
    raw = model.data.raw.select(model.data.input_features)
    X = raw.X.iloc[:: len(raw) // 12]
    numbers = X.select_dtypes("number")
    factors = 1 + 0.05 * np.cos(np.arange(numbers.size)).reshape(numbers.shape)
    results = model.assess(wc.Dataset(X.assign(**numbers * factors)))
    return {
        "predicted": results["predicted"].tolist(),
        "probabilities": results.filter(regex="^p_").to_numpy().round(8).tolist(),
    }


def write_files(prefix, names):
    expected = {}
    for name in names:
        model = wc.score_model(CASES[name]())
        assert name != "experts" or len(model.classifier.expert_weights_) > 1
        wc.save_model(model, DIRECTORY / f"{prefix}_{name}.wcm")
        expected[name] = {"parts": describe_stored_parts(model), **compute_results(model)}
    lines = [f"{json.dumps(name)}: {json.dumps(case)}" for name, case in expected.items()]
    (DIRECTORY / f"{prefix}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_files(sys.argv[1], sys.argv[2:] or CASES)
