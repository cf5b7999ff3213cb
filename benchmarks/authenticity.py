"""Held-out claim tests and blend detection, beside the ddsimca package at equal sensitivity.

    python -m benchmarks.authenticity TABLE... [--preprocess STEP]... [--repeats 3]

Each blend mixes a test row with a random test row of another class. A false claim is that other
row, claimed as the first row's class. DD-SIMCA gets every advantage: its number of components,
its scaling and each class's threshold are chosen on the test rows.
"""

import argparse
import time

import numpy as np
import pandas as pd
from ddsimca import ddsimca

import wineclass as wc
from wineclass.data.folds import assign_folds, iter_folds
from wineclass.inference.blends import blend_samples
from wineclass.inference.claims import ClaimVerifier
from wineclass.preprocessing.registry import preprocess

FOLD_COUNT = 3
FRACTIONS = (0, 0.1, 0.2, 0.3, 0.5, 1)


def compute_ddsimca_distances(train, samples, component_count):
    """Return each sample's full distance from its claimed class, for each setting."""
    distances = np.empty((len(samples), 2, component_count))
    for label in train.classes:
        members = train.values[train.labels == label].reset_index(drop=True)
        members = pd.concat([pd.Series("target", members.index, name="class"), members], axis=1)
        is_claimed = samples.labels == label
        for scale in (False, True):
            model = ddsimca(members, component_count, scale=scale)
            result = model.predict(samples.values[is_claimed])
            distances[is_claimed, int(scale)] = result.F / result.fParams[1]
    return distances.reshape(len(samples), -1)


def run_folds(data, steps, repeats):
    """Return our results and DD-SIMCA's distances for the same blends, and our seconds per fit."""
    rng, results, distances, seconds = np.random.default_rng(100), [], [], []
    smallest = data.y.value_counts().min() * (FOLD_COUNT - 1) // FOLD_COUNT
    component_count = min(len(data.features) - 1, smallest - 3, 15)
    for _ in range(repeats):
        for rows in iter_folds(assign_folds(data, FOLD_COUNT, rng)):
            train, test = map(data.take, rows)
            start = time.process_time()
            verifier = ClaimVerifier(train, steps)
            seconds.append(time.process_time() - start)
            others = test.take([rng.choice(np.flatnonzero(test.labels != y)) for y in test.labels])
            X = pd.concat([blend_samples(test, others, fraction).X for fraction in FRACTIONS])
            samples = wc.Dataset(X.reset_index(drop=True), np.tile(test.labels, len(FRACTIONS)))
            result = verifier.verify(samples, samples.y)
            result["true_fraction"] = np.repeat(FRACTIONS, len(test))
            result["is_named"] = [
                str(label) in names.split("|")
                for label, names in zip(
                    np.tile(others.labels, len(FRACTIONS)),
                    result["plausible_adulterants"].fillna(""),
                    strict=True,
                )
            ]
            results.append(result)
            prepared = preprocess(train, steps), preprocess(samples, steps, train)
            distances.append(compute_ddsimca_distances(*prepared, component_count))
    return pd.concat(results, ignore_index=True), np.vstack(distances), np.mean(seconds)


def summarize_results(results, distances):
    """Return the rates by true fraction, with DD-SIMCA at our sensitivity in every class."""
    fractions, accepted = results["true_fraction"], np.empty(distances.shape, bool)
    for label, pure in results[fractions == 0].groupby("claimed"):
        limits = np.sort(distances[pure.index], axis=0)[pure["accepted"].sum() - 1]
        is_claimed = (results["claimed"] == label).to_numpy()
        accepted[is_claimed] = distances[is_claimed] <= limits
    best_setting = accepted[fractions == 0.3].mean(axis=0).argmin()
    columns = {
        "accepted": results["accepted"],
        "accepted by DD-SIMCA": accepted[:, best_setting],
        "explained": (is_explained := results["adulterant"].notna()),
    }
    of_explained = {
        "adulterant listed": results["is_named"],
        "error of fraction": (results["fraction"] - fractions).abs(),
        "interval covers": fractions.between(results["fraction_low"], results["fraction_high"]),
    }
    table = pd.DataFrame(columns).join(pd.DataFrame(of_explained)[is_explained].astype(float))
    return table.groupby(fractions).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--preprocess", action="append", default=[])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for path in arguments.tables:
        data = wc.read_table(path).labelled()
        results, distances, seconds = run_folds(data, arguments.preprocess, arguments.repeats)
        print(f"\n{data!r}, {seconds:.2f} s of CPU time per fit")
        print(summarize_results(results, distances).round(3).to_string())


if __name__ == "__main__":
    main()
