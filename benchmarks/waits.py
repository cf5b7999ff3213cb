"""CPU seconds of the claim test, the batch check, controls and model files, on one thread.

python -m benchmarks.waits [TABLE]...
"""

import os
import subprocess
import sys
import tempfile
import warnings

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import wineclass as wc
from benchmarks.harness import make_clustered_data, measure_cpu_time
from benchmarks.speed.features import SEED, make_spectra, make_table, to_dataset
from wineclass.inference.model_file import encode_model

CONTROL_COUNT = 50
COMMANDS = {
    "`fit`": "fit training.csv -o model.wcm --method linear_discriminant",
    "`classify --controls`": "classify model.wcm samples.csv -o out.csv --controls controls.csv",
    "`verify`": "verify model.wcm samples.csv -o out.csv --claim class",
}


def make_many_classes(row_count: int, class_count: int) -> pd.DataFrame:
    X, y = make_clustered_data(row_count, 13, class_count, SEED)
    return pd.DataFrame(X.round(5)).add_prefix("x").assign(**{"class": [f"c{k}" for k in y]})


def make_categorical_table(row_count: int) -> pd.DataFrame:
    """Return 4 numeric features, and 4 categorical ones of 8 levels."""
    table, levels = make_table(row_count), [*"abcdefgh"]
    return table.assign(**{name: pd.qcut(table[name], 8, levels) for name in "zJHK"})


# One half of each table is for training, and the other half holds the samples.
TABLES = {
    "small": lambda: make_table(400),
    "tall": lambda: make_table(40_000),
    "categorical": lambda: make_categorical_table(10_000),
    "50-classes": lambda: make_many_classes(6_000, 50),
    "spectra": lambda: make_spectra(2_000, 2_000),
}


def time_library(training: wc.Dataset, samples: wc.Dataset) -> dict[str, float]:
    model, seconds = wc.fit_model(wc.Method("linear_discriminant"), training), {}
    seconds["fit_verifier"], verifier = measure_cpu_time(wc.fit_verifier, model)
    seconds["verify_claims"], _ = measure_cpu_time(wc.verify_claims, verifier, samples, samples.y)
    seconds["check_batch"], _ = measure_cpu_time(wc.check_batch, training, samples)
    seconds["save_model"], content = measure_cpu_time(encode_model, model)
    seconds["load_model"], _ = measure_cpu_time(wc.load_model, content)
    return seconds


def time_commands(training: pd.DataFrame, samples: pd.DataFrame) -> dict[str, float]:
    """Time one run of each command, start-up included. Windows reports no time for it."""
    files = {"training": training, "samples": samples, "controls": samples[:CONTROL_COUNT]}
    environment, seconds = os.environ | {"OMP_NUM_THREADS": "1"}, {}
    with tempfile.TemporaryDirectory() as directory:
        for name, table in files.items():
            table.to_csv(f"{directory}/{name}.csv", index=False)
        for name, command in COMMANDS.items():
            start = os.times()
            arguments = [sys.executable, "-m", "wineclass", *command.split()]
            subprocess.run(
                arguments, cwd=directory, env=environment, check=True, capture_output=True
            )
            elapsed = os.times_result(np.subtract(os.times(), start))
            seconds[name] = elapsed.children_user + elapsed.children_system
    return seconds


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore", UserWarning)  # the claim test's notes
    for name in names or TABLES:
        table = TABLES[name]()
        halves = table[::2], table[1::2]
        with threadpool_limits(1):
            seconds = time_library(*map(to_dataset, halves)) | time_commands(*halves)
        times = ", ".join(f"{work} {time:.2f}" for work, time in seconds.items())
        print(f"{name}, {len(table) // 2:,} × {table.shape[1] - 1:,}: {times}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
