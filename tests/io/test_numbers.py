import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wineclass.io.cells.numbers import is_number, parse_numbers

FINITE = st.floats(allow_nan=False, allow_infinity=False)
CENTS = st.integers(1, 10**11).map(lambda cents: cents / 100)
FRAGMENTS = [*"0123456789.,+-−<>≤±%()e ×^'\xa0", "LOD", "nd", "+/-", "10", "999", "³", "٣"]
CELLS = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join) | st.text(max_size=6)


def parse_cells(*cells, decimal="."):
    return parse_numbers(pa.chunked_array([cells], pa.string()), decimal)


def localize_number(text, decimal):
    return text.translate(str.maketrans(".,", ",.")) if decimal == "," else text


@pytest.mark.slow
@given(FINITE, st.sampled_from(".,"), st.sampled_from(["1", "n/a", "<2"]))
def test_parse_numbers_inverts_repr(value, decimal, neighbor):
    cell = localize_number(repr(value), decimal)
    assert parse_cells(neighbor, cell, decimal=decimal).values[1] == value


@pytest.mark.slow
@given(CENTS, st.sampled_from(".,"), st.sampled_from(["-{}", "−{}", "({})", "{}-"]), st.booleans())
def test_parse_numbers_negative_notations(value, decimal, notation, has_thousands):
    digits = f"{value:,.2f}" if has_thousands else f"{value:.2f}"
    cell = notation.format(localize_number(digits, decimal))
    assert is_number(cell)
    assert parse_cells(cell, decimal=decimal).values[0] == -value


@pytest.mark.slow
@given(CENTS, CENTS, st.sampled_from(["±", " ± ", "+/-"]), st.sampled_from(["", "<", "> "]))
def test_parse_numbers_error_and_limit(value, error, separator, sign):
    numbers = parse_cells(f"{sign}{value:.2f}{separator}{error:.2f}")
    assert (numbers.values[0], numbers.errors[0]) == (value, error)
    assert (0 if numbers.limits is None else numbers.limits[0]) == {"": 0, "<": -1, "> ": 1}[sign]


@pytest.mark.slow
@given(st.lists(CELLS, min_size=1, max_size=4), st.sampled_from(".,"))
def test_parse_numbers_is_independent_of_other_cells(cells, decimal):
    together = parse_cells(*cells, decimal=decimal).values
    separately = [parse_cells(cell, decimal=decimal).values[0] for cell in cells]
    np.testing.assert_array_equal(together, separately)


@pytest.mark.parametrize(
    "cell", ["1.2.3", "12-14", "2020-01-02", "1e", "(1.5", "--3", "1/2", "4 5"]
)
def test_parse_numbers_rejects_malformed_cell(cell):
    numbers = parse_cells("1", cell)
    assert np.isnan(numbers.values[1])
    assert numbers.is_text.tolist() == [False, True]
