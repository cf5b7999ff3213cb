"""Selection and class fractions on labelled catalogues: `python -m benchmarks.catalogues TABLE...`.

Prints the tables of docs/class-fractions.md. A model is fitted on half of a table, and target
catalogues with random class mixes are drawn from the other half.
"""

import argparse
import time
from copy import replace
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import precision_recall_curve

import wineclass as wc
from wineclass.core.exceptions import InputError
from wineclass.data.folds import assign_folds, encode_class_indices, iter_folds
from wineclass.inference.selection import find_selection

PURITY = 0.9
FOREST_DRAW_COUNT = 16
MAX_SHIFT = 50.0
RARE_FRACTION = 0.02


def add_noise(data, rng):
    """Return the rows with stated noise of 0.1 to 1 robust standard deviations."""
    scale = np.diff(np.nanpercentile(data.X, [16, 84], axis=0), axis=0) / 2
    added = scale * 10 ** rng.uniform(-1, 0, data.X.shape)
    errors = np.hypot(added, 0 if data.errors is None else data.errors.fillna(0).to_numpy())
    return replace(data, X=data.X + rng.normal(0, added), errors=errors, error_covariances=None)


def fit_peers(train, rng):
    """Return each peer's function from a Dataset to probabilities."""
    X, y = train.X.to_numpy(), encode_class_indices(train)
    forest = RandomForestClassifier(200, random_state=0).fit(X, y)
    booster = LGBMClassifier(verbose=-1, n_jobs=1, random_state=0).fit(X, y)

    def predict_forest(data):
        X = data.X.to_numpy()
        if data.errors is None:
            return forest.predict_proba(X)
        noise = rng.normal(0, data.errors.fillna(0), (FOREST_DRAW_COUNT, *X.shape))
        probabilities = forest.predict_proba((X + noise).reshape(-1, X.shape[1]))
        return probabilities.reshape(FOREST_DRAW_COUNT, len(X), -1).mean(axis=0)

    return {"forest": predict_forest, "LightGBM": lambda data: booster.predict_proba(data.X.values)}


def compute_completeness(probabilities, class_indices):
    """Return the mean over classes of the best completeness at a true purity of PURITY."""
    curves = (precision_recall_curve(class_indices == k, p) for k, p in enumerate(probabilities.T))
    return np.mean([recall[precision >= PURITY].max() for precision, recall, _ in curves])


def compare_with_peers(predictors, test):
    for name, predict in predictors.items():
        predict(test)  # compiles the kernels
        start = time.process_time()
        probabilities = predict(test)
        rate = len(test) / (time.process_time() - start)
        completeness = compute_completeness(probabilities, encode_class_indices(test))
        yield {"method": name, "completeness": completeness, "rows_per_second": rate}


def draw_shifted_rows(class_indices, rng):
    """Return class fractions, each rescaled by up to MAX_SHIFT, and distinct rows drawn by them."""
    available = np.bincount(class_indices)
    factors = MAX_SHIFT ** rng.random(len(available))
    expected = 0.8 * available * factors / factors.max()
    counts = np.minimum(rng.poisson(expected), available)
    rows = [rng.permutation(np.flatnonzero(class_indices == k))[:n] for k, n in enumerate(counts)]
    return expected / expected.sum(), np.concatenate(rows)


def score_shifted_mix(model, test, rng):
    """Yield one record per class, for one target catalogue with a random class mix."""
    class_indices = encode_class_indices(test, model.classes)
    fractions, rows = draw_shifted_rows(class_indices, rng)
    # The rows are drawn and counted singly, even if they share a group such as a host star.
    samples, class_indices = replace(test.take(rows), group_ids=None), class_indices[rows]
    mix = wc.estimate_class_mix(model, samples)
    report = wc.assess_representativeness(model, samples, mix)
    accuracy = np.mean(mix.samples.probabilities.argmax(axis=1) == class_indices)
    shared = {"expected_accuracy": report.accuracy, "accuracy": accuracy}
    shared["warned"] = float(report.check.has_failed)
    for index, (label, estimate) in enumerate(mix.fractions.loc[model.classes].iterrows()):
        is_member = class_indices == index
        is_covered = float(estimate["low"] <= fractions[index] <= estimate["high"])
        record = shared | {
            "counting_error": abs(mix.predicted_fractions[label] - is_member.mean()),
            "fraction_error": abs(estimate["fraction"] - is_member.mean()),
            "coverage": is_covered,
            "rare_coverage": is_covered if fractions[index] < RARE_FRACTION else np.nan,
        }
        try:
            selection = find_selection(mix, label, PURITY)
        except InputError:
            yield record | {"reached": 0.0}
            continue
        purity = is_member[selection.mask].mean()
        is_met = float(purity >= selection.purity_interval[0])
        yield record | {"reached": 1.0, "purity": purity, "above_lower_bound": is_met}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--label", default="class")
    parser.add_argument("--mixes", type=int, default=4, help="per half and condition")
    parser.add_argument("--method", default="uncertainty")
    arguments = parser.parse_args()
    for path in arguments.tables:
        peers, scores, rng = [], [], np.random.default_rng(0)
        data = wc.read_table(path, label=arguments.label)
        for indices in iter_folds(assign_folds(data, 2, rng)):
            train, test = map(data.take, indices)
            model = wc.fit_model(wc.Method(arguments.method), train)
            predictors = {"wineclass": model.predict_proba} | fit_peers(train, rng)
            for condition, rows in ("measured", test), ("noisy", add_noise(test, rng)):
                keys = {"table": path.stem, "condition": condition}
                peers += [keys | record for record in compare_with_peers(predictors, rows)]
                for _ in range(arguments.mixes):
                    rows = add_noise(test, rng) if condition == "noisy" else test
                    scores += [keys | record for record in score_shifted_mix(model, rows, rng)]
        print_means(peers, scores)


def print_means(peers, scores):
    keys = ["table", "condition"]
    print(
        pd.DataFrame(peers).groupby([*keys, "method"]).mean().unstack().round(4).to_string(),
        flush=True,
    )
    if scores:
        print(pd.DataFrame(scores).groupby(keys).mean().round(4).to_string(), flush=True)


if __name__ == "__main__":
    main()
