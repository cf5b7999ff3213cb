import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import wineclass as wc
from wineclass.cli import main
from wineclass.data.examples import EXAMPLES
from wineclass.data.tutorials import EXAMPLE_FILES


def write_example(name, directory):
    return CliRunner().invoke(main, ["example", name, "-o", str(directory)])


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLE_FILES)
def test_written_files_read_back_as_the_loaded_tables(name, tmp_path):
    directory = tmp_path / "new"
    assert write_example(name, directory).exit_code == 0
    training = wc.read_table(directory / EXAMPLE_FILES[name]["training"])
    for subset, file_name in EXAMPLE_FILES[name].items():
        expected = EXAMPLES[name](subset)
        read = wc.read_samples if expected.y is None else wc.read_controls
        actual = read(directory / file_name, training)
        np.testing.assert_allclose(actual.X, expected.X)
        assert actual.X.index.map(str).equals(expected.X.index.map(str))
        assert actual.classes == expected.classes
        if expected.errors is not None:
            np.testing.assert_allclose(actual.errors, expected.errors)


def test_existing_file_is_not_replaced(tmp_path):
    assert [write_example("oils", tmp_path / "twice").exit_code for _ in range(2)] == [0, 0]
    (own_file := tmp_path / "controls.csv").write_text("my measurements")
    assert "exists with other content" in write_example("oils", tmp_path).output
    assert own_file.read_text() == "my measurements"
    assert not (tmp_path / "known.csv").exists()


def test_catalogue_has_the_documented_fractions_errors_and_drift():
    training, samples, drifted = map(wc.load_catalogue, ["training", "samples", "drifted"])
    assert (samples.extra_columns["true_class"] == "QSO").mean() == pytest.approx(0.1, abs=0.02)
    assert (samples.errors.mean() / training.errors.mean()).between(2.8, 3.2).all()
    before = training.X.eval("g - r").groupby(training.y).mean()
    after = drifted.X.eval("g - r").groupby(drifted.extra_columns["true_class"]).mean()
    pd.testing.assert_series_equal(after, before + 0.4, atol=0.05, check_names=False)


def test_unknown_subset_is_refused():
    with pytest.raises(wc.InputError, match="drifted"):
        wc.load_oils("bottles")
