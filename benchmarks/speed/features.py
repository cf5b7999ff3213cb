"""Spectra, claims, model files, catalogues, file formats and commands, small and large.

The peers do less in most rows: they carry no errors, give no intervals and detect no column roles.
The target is the peer's time, or twice that for reading a table.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from astropy.table import Table
from ddsimca import ddsimca
from scipy.io import loadmat, savemat
from scipy.signal import savgol_filter
from scipy.stats import zscore
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.inspection import permutation_importance
from sklearn.metrics import confusion_matrix, precision_recall_curve
from sklearn.model_selection import KFold, cross_val_predict, cross_validate
from sklearn.preprocessing import normalize

import wineclass as wc
from benchmarks.harness import Timing, make_clustered_data, measure_time
from wineclass.inference.claims import ClaimVerifier
from wineclass.inference.replicates import combine_replicates
from wineclass.io.writing import open_table_writer
from wineclass.preprocessing.registry import build_step

BUDGET = 0.05  # seconds of repeats for one timing
SEED = 7  # no other suite uses it
# The shape of the spectra, the rows of a catalogue, and the rows of a training table.
SIZES = {"small": ((90, 200), 300, 150), "large": ((1_000, 2_000), 100_000, 1_000)}
MAX_SLOW_FORMAT_ROWS = 10_000

PEER_IMPORTS = "import joblib, pandas as pd"
READ_SPECTRA = """
X = pd.read_csv("spectra.csv", engine="pyarrow"); y = X.pop("class")
X = X.sub(X.mean(axis=1), axis=0).div(X.std(axis=1), axis=0)
"""
COMMANDS = {  # our arguments: the peer's name and script
    "inspect spectra.csv": ("pandas", 'print(pd.read_csv("spectra.csv").dtypes)'),
    "fit spectra.csv -o model.wcm --method pls_da --preprocess snv": (
        "scikit-learn",
        f"""{READ_SPECTRA}
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import cross_val_score
model, Y = PLSRegression(10, scale=False), pd.get_dummies(y, dtype=float)
print(cross_val_score(model, X, Y)); joblib.dump(model.fit(X, Y), "model.joblib")""",
    ),
    "classify model.wcm spectra.csv -o out.csv": (
        "scikit-learn",
        f'{READ_SPECTRA}pd.DataFrame(joblib.load("model.joblib").predict(X)).to_csv("peer.csv")',
    ),
    "verify model.wcm spectra.csv --claim c0 -o out.csv": (
        "ddsimca",
        f"""{READ_SPECTRA}
from ddsimca import ddsimca
model = ddsimca(pd.concat([y, X], axis=1)[y == "c0"], 10)
pd.DataFrame(model.predict(X).F).to_csv("peer.csv")""",
    ),
    "compare table.csv --folds 2 --repeats 1": (
        "scikit-learn, five methods",
        """
from sklearn import discriminant_analysis, ensemble, model_selection, neighbors, neural_network
X = pd.read_csv("table.csv"); y = X.pop("class"); X = (X - X.mean()) / X.std()
for method in [
    discriminant_analysis.LinearDiscriminantAnalysis, neighbors.KNeighborsClassifier,
    ensemble.RandomForestClassifier, ensemble.HistGradientBoostingClassifier,
    neural_network.MLPClassifier,
]:
    print(model_selection.cross_val_score(method(), X, y, cv=2))""",
    ),
}


def make_table(row_count: int) -> pd.DataFrame:
    X, y = make_clustered_data(row_count, 8, 3, SEED)
    return pd.DataFrame(X.round(5), columns=[*"ugrizJHK"]).assign(**{"class": [f"c{k}" for k in y]})


def make_spectra(row_count: int, channel_count: int) -> pd.DataFrame:
    """Return sums of eight peaks, with a random gain and white noise."""
    table, rng = make_table(row_count), np.random.default_rng(SEED)
    peaks = np.exp(-((12 * (np.linspace(0, 1, channel_count) - rng.random((8, 1)))) ** 2))
    X = table.iloc[:, :8].to_numpy() @ peaks * rng.uniform(0.8, 1.2, (row_count, 1))
    X = rng.normal(X + 1, 0.01).round(5)
    spectra = pd.DataFrame(X, columns=[str(1000 + 2 * k) for k in range(channel_count)])
    return pd.concat([spectra, table["class"]], axis=1)


def to_dataset(table: pd.DataFrame, **parts) -> wc.Dataset:
    return wc.Dataset(table.drop(columns="class"), table["class"], **parts)


def time_pair(
    workload: str,
    ours: Callable,
    peer_name: str,
    peer: Callable,
    matches: Callable | None = None,
    target: float = 1,
) -> Timing:
    """Time both functions. `matches` takes their results, and returns whether they agree."""
    seconds, actual = measure_time(ours, BUDGET)
    peer_seconds, expected = measure_time(peer, BUDGET)
    results_match = matches and bool(matches(actual, expected))
    return Timing(workload, "library", seconds, peer_name, peer_seconds, target, results_match)


def time_steps(spectra: pd.DataFrame) -> Iterator[Timing]:
    X = np.ascontiguousarray(spectra.drop(columns="class"))
    vandermonde = np.vander(np.linspace(-1, 1, X.shape[1]), 3)

    def correct_scatter():
        gains, offsets = np.linalg.pinv(np.vander(X.mean(axis=0), 2)) @ X.T
        return (X - offsets[:, None]) / gains[:, None]

    peers = {
        "snv": ("SciPy", lambda: zscore(X, axis=1, ddof=1)),
        "msc": ("NumPy", correct_scatter),
        "savgol:15,2,1": ("SciPy", lambda: savgol_filter(X, 15, 2, 1)),
        "baseline": ("NumPy", lambda: X - X @ np.linalg.pinv(vandermonde).T @ vandermonde.T),
        "normalize": ("scikit-learn", lambda: normalize(X)),
        "clr": ("NumPy", lambda: (logs := np.log(X)) - logs.mean(axis=1, keepdims=True)),
    }
    for step, peer in peers.items():
        ours = partial(build_step(step).fit_transform, X)
        yield time_pair(f"{step}, {format_shape(X)}", ours, *peer, np.allclose)


def time_authenticity(spectra: pd.DataFrame) -> Iterator[Timing]:
    data = to_dataset(spectra)
    X, y, shape = data.X, data.y, format_shape(data.X)
    targets = pd.get_dummies(y, dtype=float)

    def fit_pls():
        # Cross-validation gives the held-out outputs that calibrated probabilities need.
        model = PLSRegression(10, scale=False)
        cross_val_predict(model, X, targets, cv=KFold())
        scores = model.fit(X, targets).transform(X)
        return LinearDiscriminantAnalysis().fit(scores, y).predict(scores)

    yield time_pair(
        f"PLS-DA with 10 components, {shape}",
        lambda: wc.PLSDAClassifier(10).fit(X, y).predict(X),
        "scikit-learn",
        fit_pls,
        lambda actual, expected: np.mean(actual == expected) > 0.98,
    )

    def fit_ddsimca():
        table = pd.concat([y, X], axis=1)
        return {label: ddsimca(table[y == label], 10) for label in data.classes}

    verifier, models = ClaimVerifier(data), fit_ddsimca()
    yield time_pair(
        f"claim test, fit, {shape}", lambda: ClaimVerifier(data), "ddsimca", fit_ddsimca
    )
    yield time_pair(
        f"claims and blends, {shape}",
        lambda: verifier.verify(data, y),
        "ddsimca",
        lambda: [model.predict(X[y == label]) for label, model in models.items()],
    )
    scans = wc.Dataset(X, group_ids=(groups := np.arange(len(X)) // 2))
    yield time_pair(
        f"replicates combined, {shape}",
        lambda: combine_replicates(scans).X,
        "pandas",
        lambda: X.groupby(groups).mean(),
        np.allclose,
    )


def time_models(table: pd.DataFrame, directory: Path) -> Iterator[Timing]:
    data, ours, theirs = to_dataset(table), directory / "model.wcm", directory / "model.joblib"
    model, shape = wc.fit_model(wc.Method("uncertainty"), data), format_shape(data.X)
    save, dump = partial(wc.save_model, model, ours), partial(joblib.dump, model, theirs, 1)
    yield time_pair(f"save a model, {shape}", save, "joblib, compressed", dump)
    yield time_pair(
        f"load a model, {shape}",
        partial(wc.load_model, ours),
        "joblib, compressed",
        partial(joblib.load, theirs),
        lambda *models: np.array_equal(*(m.predict_proba(data.take(slice(50))) for m in models)),
    )

    def permute_features():
        X, y = data.X.to_numpy(), data.labels
        fits = cross_validate(
            LinearDiscriminantAnalysis(), X, y, return_estimator=True, return_indices=True
        )
        for estimator, rows in zip(fits["estimator"], fits["indices"]["test"], strict=True):
            permutation_importance(estimator, X[rows], y[rows])

    linear = wc.fit_model(wc.Method("linear_discriminant"), data)
    rank = partial(wc.rank_features, linear)
    yield time_pair(f"rank features, {shape}", rank, "scikit-learn", permute_features)


def time_catalogue(table: pd.DataFrame, training_count: int) -> Iterator[Timing]:
    data = to_dataset(table, errors=np.full((len(table), 8), 0.05))
    X, errors, shape = data.X, data.errors, format_shape(data.X)
    pairs = [("u", "g"), ("g", "r"), ("r", "i"), ("i", "z")]

    def derive_colors():
        colors = pd.DataFrame({a + b: X[a] - X[b] for a, b in pairs})
        return colors, pd.DataFrame({a + b: np.hypot(errors[a], errors[b]) for a, b in pairs})

    yield time_pair(
        f"four colors with their errors, {shape}",
        lambda: data.derive({a + b: f"{a} - {b}" for a, b in pairs}),
        "pandas, no covariances",
        derive_colors,
        lambda actual, expected: np.allclose(
            [actual.X.iloc[:, 8:], actual.errors.iloc[:, 8:]], expected
        ),
    )

    known = to_dataset(table[:training_count])
    samples = wc.Dataset(X[training_count:])

    def select_sources():
        model = wc.fit_model(wc.Method("linear_discriminant"), known)
        return wc.select_by_purity(model, samples, "c0", 0.7).mix.fractions["fraction"]

    def invert_confusion():
        model, y = LinearDiscriminantAnalysis().fit(known.X, known.y), known.labels
        held_out = cross_val_predict(model, known.X, y, method="predict_proba")
        confusion = confusion_matrix(y, model.classes_[held_out.argmax(axis=1)], normalize="true")
        counts = np.bincount(model.predict_proba(samples.X).argmax(axis=1))
        fractions = np.linalg.solve(confusion.T, counts / counts.sum())
        weights = (fractions / known.y.value_counts().sort_index())[y]
        precision_recall_curve(y == "c0", held_out[:, 0], sample_weight=weights)
        return fractions

    workload = f"class fractions and a selection, {format_shape(samples.X)}"
    peer_name, matches = "scikit-learn, no intervals", partial(np.allclose, atol=0.05)
    yield time_pair(workload, select_sources, peer_name, invert_confusion, matches)


def time_formats(table: pd.DataFrame, directory: Path) -> Iterator[Timing]:
    def read_astropy(path, **options):
        return Table.read(path, **options).to_pandas()

    def write_astropy(frame, path, **options):
        Table.from_pandas(frame).write(path, overwrite=True, **options)

    def write_matlab(frame, path):
        savemat(path, {"X": frame.iloc[:, :8].to_numpy(), "y": pd.factorize(frame["class"])[0]})

    def write_ours(frame, path):
        with open_table_writer(path) as writer:
            writer.write(frame)

    def get_astropy_functions(name):
        return "astropy", partial(read_astropy, format=name), partial(write_astropy, format=name)

    def has_same_values(actual, expected):
        return np.allclose(actual.X, expected.iloc[:, :8])

    write_csv = partial(pd.DataFrame.to_csv, index=False)
    write_excel = partial(pd.DataFrame.to_excel, index=False, engine="xlsxwriter")
    formats = {  # suffix: the library, its reader and its writer
        ".parquet": ("pandas", pd.read_parquet, pd.DataFrame.to_parquet),
        ".fits": get_astropy_functions("fits"),
        ".mat": ("SciPy", lambda path: pd.DataFrame(loadmat(path)["X"]), write_matlab),
        ".csv.gz": ("pandas", pd.read_csv, write_csv),
        ".xlsx": ("pandas", partial(pd.read_excel, engine="calamine"), write_excel),
        ".vot": get_astropy_functions("votable"),
        ".ecsv": get_astropy_functions("ascii.ecsv"),
        ".tbl": get_astropy_functions("ascii.ipac"),
    }
    for suffix, (library, read, write) in formats.items():
        frame = table if suffix in (".parquet", ".fits", ".mat") else table[:MAX_SLOW_FORMAT_ROWS]
        path, name = directory / f"peer{suffix}", f"{suffix}, {format_shape(frame)}"
        if suffix in (".mat", ".csv.gz", ".tbl"):  # wineclass only reads these
            write(frame, path)
        else:
            ours = partial(write_ours, frame, directory / f"ours{suffix}")
            yield time_pair(f"write {name}", ours, library, partial(write, frame, path))
        ours, peer = partial(wc.read_table, path), partial(read, path)
        yield time_pair(f"read {name}", ours, library, peer, has_same_values, target=0.5)


def time_commands(spectra: pd.DataFrame, table: pd.DataFrame, directory: Path) -> Iterator[Timing]:
    """Time one run of each command, start-up included. Earlier rows have warmed the caches."""

    def time_python(*arguments: str) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=directory, check=True, capture_output=True)
        return time.perf_counter() - start

    for name, frame in {"spectra": spectra, "table": table}.items():
        with open_table_writer(directory / f"{name}.csv") as writer:
            writer.write(frame)
    for command, (peer_name, script) in COMMANDS.items():
        seconds = time_python("-m", "wineclass", *command.split())
        peer_seconds = time_python("-c", f"{PEER_IMPORTS}\n{script}")
        frame = (spectra if "spectra.csv" in command else table).drop(columns="class")
        workload = f"`{command.split()[0]}`, {format_shape(frame)}"
        yield Timing(workload, "command line", seconds, peer_name, peer_seconds, 1)


def format_shape(table: pd.DataFrame | np.ndarray) -> str:
    return "{:,} × {:,}".format(*table.shape)


def run() -> Iterator[Timing]:
    for spectra_shape, row_count, training_count in SIZES.values():
        spectra, table = make_spectra(*spectra_shape), make_table(row_count)
        with tempfile.TemporaryDirectory() as name:
            yield from time_steps(spectra)
            yield from time_authenticity(spectra)
            yield from time_models(table[:training_count], Path(name))
            yield from time_catalogue(table, training_count)
            yield from time_formats(table, Path(name))
            yield from time_commands(spectra, table[:training_count], Path(name))
