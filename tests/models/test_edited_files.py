"""A file with edited JSON or arrays, and valid checksums, gives a result or an InputError."""

import json
import os
import sys
import time
from contextlib import suppress

import numpy as np
import pytest

import wineclass as wc
from tests.models.archives import Archive
from tests.models.write_model_files import DIRECTORY
from wineclass.inference.model_file import encode_model
from wineclass.models.description import describe_model
from wineclass.models.storage import read_archive

resource = pytest.importorskip("resource")  # Windows lacks it

SEED_COUNT = int(os.environ.get("EDIT_SEED_COUNT", "6"))  # per file; raise it for a long search
NAMES = [
    *("v2_decided", "v2_reviewed", "v2_experts", "v2_spectra", "v2_cascade", "v2_clusters"),
    *("v2_forest", "v2_tuned", "v1a_tuned", "v1b_controls"),
]
# Far above the needs of the intact files, so that only an unbounded cost exceeds them. The
# slowest valid edit asks for the most trees that a file may have.
MAX_CPU_SECONDS, MAX_BYTES = 300, 500_000_000
JSON_VALUES = [
    *(None, True, 0, -1, 1, 2, 10**12, 10**30, 0.5, 1e-320, 1e308, np.nan, np.inf),
    *("", "auto", "a" * 1000, "\ud800", "os:getcwd", [], [0], [[]], {}, {"pairs": [[[], 1]]}),
]
ARRAY_VALUES = [0, -1, 1, 2, 100, 2**31, 2**62, 1e-320, 1e308, -1e308, np.nan, np.inf, -np.inf]
DTYPES = [bool, np.int8, np.uint64, np.float16, float, complex, str, "S3", ">f8", "M8[s]", "V8"]


def get_peak_bytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def choose(items, rng):
    return items[rng.integers(len(items))]


def list_nodes(parent):
    """Return the container and the key of every value in a JSON tree."""
    keys = list(parent) if isinstance(parent, dict) else range(min(len(parent), 3))
    children = [parent[key] for key in keys if isinstance(parent[key], dict | list)]
    return [(parent, key) for key in keys] + [n for child in children for n in list_nodes(child)]


def edit_header(archive, rng):
    nodes = list_nodes(archive.header)
    parent, key = choose(nodes, rng)
    match rng.integers(5):
        case 0:
            del parent[key]
        case 1:  # a value from elsewhere in the file is more often of a valid type
            values = [
                other[name] for other, name in nodes if type(other[name]) in (str, int, float)
            ]
            parent[key] = choose([v for v in values if type(v) is type(parent[key])] or [0], rng)
        case _:
            parent[key] = json.loads(json.dumps(choose(JSON_VALUES, rng)))


def edit_array(archive, rng):
    name = choose(sorted(archive.arrays), rng)
    array = archive.arrays.pop(name)
    with suppress(ValueError, TypeError, OverflowError, IndexError):  # the array is then deleted
        match rng.integers(8):
            case 0:
                array = array.astype(choose(DTYPES, rng))
            case 1:
                array = choose([array.T, array[None], array[1:], array[:0], array[::-1]], rng)
            case 2:
                array = choose(list(archive.arrays.values()), rng)
            case 3:
                array[...] = choose(ARRAY_VALUES, rng)
            case 4:
                return
            case _:
                array.flat[rng.integers(array.size)] = choose(ARRAY_VALUES, rng)
        archive.arrays[name] = array


def open_and_use(content, samples):
    model = wc.load_model(content)
    describe_model(model)
    uses = [
        lambda: wc.classify_samples(model, samples),
        lambda: model.explain(samples.take([0])),
        lambda: wc.verify_samples(model, samples, model.classes[0]),
        lambda: encode_model(model),
    ]
    for use in uses:
        with suppress(wc.InputError):
            use()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(SEED_COUNT))
@pytest.mark.parametrize("name", NAMES)
def test_edited_file_gives_a_result_or_an_input_error(name, seed):
    rng = np.random.default_rng([seed, NAMES.index(name)])
    archive = Archive(content := (DIRECTORY / f"{name}.wcm").read_bytes())
    data = read_archive(content, name).data
    samples = data.raw.select(data.input_features).take(slice(None, None, len(data) // 5))
    for _ in range(rng.integers(1, 3)):
        choose([edit_header, edit_array], rng)(archive, rng)

    start_time, start_bytes = time.process_time(), get_peak_bytes()
    with suppress(wc.InputError):
        open_and_use(archive.to_bytes(), samples)
    assert time.process_time() - start_time < MAX_CPU_SECONDS
    assert get_peak_bytes() - start_bytes < MAX_BYTES
