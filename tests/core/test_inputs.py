"""`Dataset` and the classifier accept and refuse the same measurements."""

import numpy as np
import pandas as pd
import pytest

import wineclass as wc

X = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [2.0, np.nan, 1, 5]})
ONES, IDENTITIES = np.ones(X.shape), np.tile(np.eye(2), (4, 1, 1))


@pytest.fixture(params=["dataset", "classifier"])
def validate(request):
    if request.param == "dataset":
        return lambda **parts: wc.Dataset(X, **parts)
    return lambda **parts: wc.UncertaintyClassifier(1).fit(X, [0, 0, 1, 1], **parts)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"errors": -ONES}, "errors holds -1.0 in column 'a'"),
        ({"limits": ONES * [0, 2]}, "limits holds 2.0 in column 'b'"),
        ({"error_covariances": -IDENTITIES}, "a variance cannot be negative"),
        ({"error_covariances": IDENTITIES, "errors": 1.002 * ONES}, "differs from the diagonal"),
    ],
)
def test_invalid_measurements_are_refused(validate, parts, message):
    with pytest.raises(wc.InputError, match=message):
        validate(**parts)


@pytest.mark.parametrize(
    "errors",
    [1.0005 * ONES, np.where(X.isna(), 7, ONES), ONES * [1, np.nan]],
    ids=["rounded", "differs at a missing value", "partly stated"],
)
def test_errors_that_agree_with_covariances_are_accepted(validate, errors):
    result = validate(errors=errors, error_covariances=IDENTITIES)
    if isinstance(result, wc.Dataset):
        np.testing.assert_array_equal(result.errors, np.nan_to_num(errors, nan=1))
    else:
        assert result.classes_.tolist() == [0, 1]
