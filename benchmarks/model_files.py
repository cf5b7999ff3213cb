"""The time to open a model file over the time to fit its model, for each family.

python -m benchmarks.model_files
"""

import pandas as pd

import wineclass as wc
from benchmarks.harness import make_clustered_data, measure_cpu_time
from wineclass.inference.model_file import encode_model
from wineclass.models.families import FAMILIES


def make_table(row_count, feature_count):
    """Return classes that overlap, as do those of tables on which a fit takes long."""
    X, y = make_clustered_data(row_count, feature_count, 3)
    data = wc.Dataset(pd.DataFrame(X).add_prefix("x"), y)
    return wc.Dataset(wc.disturb(data, data.X.std()).X, y)


def main():
    for data in wc.load_wine(), make_table(2000, 13), make_table(20_000, 13):
        seconds, _ = measure_cpu_time(wc.fit_verifier, data)
        print(f"{len(data):,} rows; the claim test takes {1000 * seconds:,.0f} ms")
        for family in FAMILIES:
            fit_time, model = measure_cpu_time(wc.fit_model, wc.Method(family), data)
            load_time, _ = measure_cpu_time(wc.load_model, content := encode_model(model))
            print(
                f"  {family:<20} fit {1000 * fit_time:7,.0f} ms, load {1000 * load_time:6,.0f} ms, "
                f"ratio {load_time / fit_time:5.2f}, {len(content) / 1000:,.0f} kB",
                flush=True,
            )


if __name__ == "__main__":
    main()
