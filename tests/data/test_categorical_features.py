"""A categorical feature passes through a Dataset, and changes nothing about the numeric ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import wineclass as wc
from wineclass.data.controls import append_controls
from wineclass.data.noise import add_noise
from wineclass.inference.replicates import combine_replicates
from wineclass.preprocessing.registry import preprocess

X = pd.DataFrame(
    {
        "u": [4.0, 2.0, 1.0, 8.0],
        "sex": pd.Categorical(["male", "female", None, "male"]),
        "g": [1.0, np.nan, 3.0, 5.0],
        "r": [2.0, 7.0, 6.0, 3.0],
    }
)
LIMITS = np.tile([[0], [-1], [0], [0]], 4)
DATA = wc.Dataset(X, list("abab"), np.full(X.shape, 0.1), LIMITS)
NUMERIC = wc.Dataset(X.drop(columns="sex"), list("abab"), np.full((4, 3), 0.1), LIMITS[:, :3])


def test_a_category_has_no_error_or_limit():
    assert DATA.categorical_features == ["sex"]
    assert DATA.errors["sex"].isna().all()
    assert not DATA.limits["sex"].any()
    correlated = wc.Dataset(X, error_covariances=np.eye(4) + 0.5)
    assert correlated.errors["sex"].isna().all()
    assert not correlated.error_covariances[:, 1].any()


@pytest.mark.parametrize(
    "transform",
    [
        lambda data: data.log_scale(data.features),
        lambda data: data.derive({"u_g": "u - g", "g_r": "g - r"}),
        lambda data: data.log_scale(["u"]).derive({"u_g": "u - g"}).replay(data),
        lambda data: wc.with_errors(wc.Dataset(data.X), "2%"),
        lambda data: preprocess(data, ["snv"]),
        lambda data: wc.Dataset(data.values),
    ],
)
def test_steps_keep_the_category_and_give_the_same_numbers(transform):
    result, expected = transform(DATA), transform(NUMERIC)
    assert result.features[1] == "sex"
    assert result.X["sex"].equals(DATA.X["sex"])
    for part, expected_part in zip(result.numeric.measurements, expected.measurements, strict=True):
        assert_array_equal(part, expected_part)


def test_noise_leaves_a_category_unchanged():
    noisy = add_noise(DATA, np.ones(X.shape), np.random.default_rng(0))
    assert noisy.X["sex"].equals(DATA.X["sex"])
    assert noisy.errors["sex"].isna().all()
    assert noisy.X["u"].iloc[0] != 4


def test_summaries_leave_categories_out():
    assert_frame_equal(wc.means(DATA), wc.means(NUMERIC))
    assert_frame_equal(wc.correlations(DATA)["all"], wc.correlations(NUMERIC)["all"])


@pytest.mark.parametrize("expressions", [{"x": "2 * sex"}, {"sex": "u - g"}])
def test_an_expression_cannot_use_a_category(expressions):
    with pytest.raises(wc.InputError, match="'sex' is a categorical feature"):
        DATA.derive(expressions)


def test_plain_text_is_refused_with_advice():
    with pytest.raises(wc.InputError, match="dtype 'category'"):
        wc.Dataset(X.astype({"sex": str}))


def test_controls_take_the_spelling_of_the_training_table():
    levels = pd.Categorical(["MALE", "MALE", "MALE", "juvenile"])
    joined = append_controls(DATA, wc.Dataset(X.assign(sex=levels), list("abab")))
    assert joined.X["sex"].tolist()[4:] == ["male", "male", "male", "juvenile"]
    assert joined.categories.levels == {"sex": ("female", "juvenile", "male")}


def test_replicates_keep_a_level_unless_they_differ():
    combined = combine_replicates(wc.Dataset(X, limits=LIMITS, group_ids=list("ppqq")))
    assert combined.X["sex"].isna().tolist() == [True, False]
    assert combined.X.loc["q"].tolist() == [4.5, "male", 4.0, 4.5]


def test_a_table_of_categories_alone_can_be_split():
    data = wc.Dataset({"code": pd.Categorical([1, 2, 3] * 10)}, ["a", "b"] * 15)
    assert data.categories.levels == {"code": ("1", "2", "3")}
    assert set(wc.standard_split(data).test.X["code"]) == {"3"}
    assert sum(map(len, wc.random_split(data, 0))) == 30
