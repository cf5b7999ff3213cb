import numpy as np
import pandas as pd
import pytest

from wineclass import InputError
from wineclass.core.categories import MAX_LEVELS, CategoryLevels


def fit_levels(values):
    return CategoryLevels.from_table(pd.DataFrame({"a": pd.Categorical(values)}))


def encode_values(categories, values):
    return categories.encode(pd.DataFrame({"a": values}))[:, 0].tolist()


def test_only_levels_that_occur_in_category_columns_are_kept():
    X = pd.DataFrame(
        {
            "mass": [1.0, 2, 3],
            "sex": pd.Categorical(["m", None, "f"], ["m", "unused", "f"]),
            "empty": pd.Categorical([None] * 3),
        }
    )
    categories = CategoryLevels.from_table(X)
    assert categories.levels == {"sex": ("f", "m"), "empty": ()}
    assert categories.encode(X).tolist() == [[1, -1], [-1, -1], [0, -1]]


def test_an_array_has_no_levels():
    categories = CategoryLevels.from_table(np.ones((3, 2)))
    assert not categories
    assert categories.encode(np.ones((3, 2))).shape == (3, 0)


@pytest.mark.parametrize("dtype", ["category", "str", object])
def test_levels_match_whatever_their_case_or_spacing(dtype):
    categories = fit_levels(["pale pink"] * 5 + ["Pale Pink", "red"])
    values = pd.Series(["PALE\xa0 pink ", "Red.", "blue", None, " ", "blue"], dtype=dtype)
    assert categories.levels == {"a": ("pale pink", "red")}
    assert encode_values(categories, values) == [0, 1, -1, -1, -1, -1]
    assert categories.list_unseen(pd.DataFrame({"a": values})) == {"a": {"blue": 2}}


def test_frequent_spellings_that_differ_in_case_are_separate_levels():
    categories = fit_levels(["AA", "aa"] * 5)
    assert encode_values(categories, ["aa", "AA", "Aa"]) == [1, 0, -1]


def test_integer_codes_match_as_floats_and_as_text():
    categories = fit_levels([1, 2])
    assert encode_values(categories, [2.0, np.nan, 1.5]) == [1, -1, -1]
    assert encode_values(categories, ["2", "1"]) == [1, 0]


def test_too_many_levels_are_refused():
    assert fit_levels(range(MAX_LEVELS)).level_counts == [MAX_LEVELS]
    with pytest.raises(InputError, match="“a” has 101 different values"):
        fit_levels(range(MAX_LEVELS + 1))


def test_an_absent_column_is_refused():
    with pytest.raises(InputError, match="'a' is absent"):
        fit_levels(["x"]).encode(np.ones((1, 1)))
