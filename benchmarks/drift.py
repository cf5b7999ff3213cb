"""Confidence on later batches: `python -m benchmarks.drift TABLE[=BATCH,BATCH]...`.

Prints the table of docs/batches.md. Each CSV has the columns `class` and `batch`, and may have
`group`. The batches named after it train the model, and each other one is classified. If none is
named, the table needs no `batch`, and each class in turn is withheld from training.
"""

import argparse
from copy import replace

import numpy as np
import pandas as pd

import wineclass as wc
from wineclass.data.folds import assign_folds

MAX_ROWS = 600
CONTROL_COUNT = 20
MIN_SELECTED_COUNT = 10  # the purity of fewer samples is mostly chance


def read_batches(path):
    table = pd.read_csv(path, dtype={"class": str, "batch": str, "group": str})
    X = table.drop(columns=table.columns.intersection(["class", "batch", "group"]))
    return wc.Dataset(X, table["class"], group_ids=table.get("group")), table["batch"].to_numpy()


def score_batch(model, batch):
    """Return how the stated fractions, purities and accuracy compare with the true labels."""
    record = wc.classify_samples(model, replace(batch, y=None))
    estimates = record.mix.fractions.loc[model.classes]
    expected = batch.y.value_counts(normalize=True).reindex(model.classes, fill_value=0)
    purity_results = []
    for label in model.classes:
        selection = wc.select_class(record, label).selection
        if selection and selection.mask.sum() >= MIN_SELECTED_COUNT:
            purity = np.mean(batch.labels[selection.mask] == label)
            purity_results.append(purity >= selection.purity_interval[0])
    is_correct = record.results["predicted"].to_numpy() == batch.labels
    low, high = record.representativeness.accuracy_interval
    return {
        "failed": record.check.has_failed,
        "coverage": expected.between(estimates["low"], estimates["high"]).mean(),
        "width": (estimates["high"] - estimates["low"]).mean(),
        "error": (estimates["fraction"] - expected).abs().mean(),
        "purity_holds": np.mean(purity_results) if purity_results else np.nan,
        "accuracy_covered": low <= is_correct.mean() <= high,
        "accuracy_width": high - low,
        "clear_and_wrong": np.mean((record.results["verdict"] == "clear").to_numpy() & ~is_correct),
    }


def score_table(path, training_batches, rng):
    """Yield the kind and the scores of the held-out training rows, and of each later batch."""
    data, batch_names = read_batches(path)
    is_known = np.isin(batch_names, training_batches)
    known = data.take(is_known)
    is_held_out = assign_folds(known, 3, rng) == 0
    rows = rng.permutation(np.flatnonzero(~is_held_out))[:MAX_ROWS]
    model = wc.fit_model(wc.Method("uncertainty"), known.take(rows))
    yield {"kind": "same batches"} | score_batch(model, known.take(is_held_out))
    for name in np.unique(batch_names[~is_known]):
        batch = data.take(rng.permutation(np.flatnonzero(batch_names == name)))
        yield {"kind": "later batch"} | score_batch(model, batch)
        updated = model.with_controls(batch.take(slice(CONTROL_COUNT)))
        yield {"kind": "with controls"} | score_batch(
            updated, batch.take(slice(CONTROL_COUNT, None))
        )


def score_withheld_classes(path, rng):
    """Yield the scores of a batch of all classes, for each class that the model lacks."""
    data = wc.read_table(path, label="class").labelled()
    is_held_out = assign_folds(data, 2, rng) == 0
    training, batch = (
        data.take(rng.permutation(np.flatnonzero(mask))[:MAX_ROWS])
        for mask in (~is_held_out, is_held_out)
    )
    for label in training.classes:
        model = wc.fit_model(wc.Method("uncertainty"), training.take(training.labels != label))
        yield {"kind": "foreign class"} | score_batch(model, batch)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", metavar="TABLE[=BATCH,BATCH]")
    parser.add_argument("--repeats", type=int, default=4, help="of the tables with batches")
    arguments = parser.parse_args()
    scores, rng = [], np.random.default_rng(0)
    for argument in arguments.tables:
        path, _, batches = argument.partition("=")
        if not batches:
            scores += score_withheld_classes(path, rng)
            continue
        for _ in range(arguments.repeats):
            scores += score_table(path, batches.split(","), rng)
    by_kind = pd.DataFrame(scores).groupby("kind")
    print(by_kind.mean().round(3).assign(count=by_kind.size()).T.to_string())


if __name__ == "__main__":
    main()
