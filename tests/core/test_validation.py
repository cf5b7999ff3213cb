import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import wineclass as wc

X = pd.DataFrame({"a": [0.0, 0.1, 5.0, 5.1], "b": [1.0, 1.1, 9.0, 9.1]})
Y = [1, 1, 2, 2]


@pytest.fixture(params=["NearestNeighborClassifier", "KMeansClassifier"])
def model(request):
    return getattr(wc, request.param)()


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "b", "a", "a"],
        [True, True, False, False],
        [2.0, 2.0, -1.0, -1.0],
        pd.Series(["b", "b", "a", "a"], dtype="category"),
        pd.Series([7, 7, 3, 3], dtype="Int64"),
        np.array([7, 7, 3, 3], dtype=object),
        pd.Series(["b", "b", "a", "a"]),
    ],
)
def test_predict_preserves_label_type(model, labels):
    assert model.fit(X, labels).predict(X).tolist() == list(labels)
    assert model.classes_.tolist() == sorted(set(labels))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, 1, 1, 1], "only one class, 1"),
        (["a", None, "b", "b"], "Row 2 has no label"),
        (["a", np.nan, "b", "b"], "Row 2 has no label"),
        ([1, 1, np.nan, 2], "Row 3 has no label"),
        ([1, 2], "4 rows but 2 labels"),
        ([0.1, 0.2, 0.3, 0.4], "continuous"),
        (np.array([1, 1, "a", "a"], dtype=object), "mix text and numbers"),
    ],
)
def test_fit_refuses_invalid_labels(model, labels, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, labels)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (X.assign(b=[1, 2, np.nan, 4]), r"row 3, column 'b' is missing \(NaN\).*impute"),
        (X.assign(b=pd.array([1, 2, None, 4], "Float64")), "row 3, column 'b' is missing"),
        (X.assign(a=[1, -np.inf, 3, 4]), "row 2, column 'a' is infinite"),
        (X.assign(b=["1", "x", "3", "4"]), "row 2, column 'b' is 'x', not a number"),
        (X[["b", "a"]], "another order"),
        (X[["a"]], "'b' is absent"),
        (X.assign(c=1.0), "'c' is new"),
    ],
)
def test_check_rows_names_the_invalid_cell(model, table, message):
    with pytest.raises(ValueError, match=message) as error_info:
        model.fit(X, Y).predict(table)
    assert "\n" not in str(error_info.value)


def test_check_columns_refuses_other_width(model):
    with pytest.raises(ValueError, match="X has 3 features"):
        model.fit(X.to_numpy(), Y).predict(np.ones((2, 3)))


def test_refit_on_array_clears_feature_names(model):
    assert not hasattr(model.fit(X, Y).fit(X.to_numpy(), Y), "feature_names_in_")


def test_failed_fit_leaves_estimator_unfitted(model):
    with pytest.raises(ValueError, match="one class"):
        model.fit(X, [1, 1, 1, 1])
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.slow
def test_validation_import_defers_scikit_learn():
    code = "import sys, wineclass.core.validation; print(*sys.modules)"
    assert "sklearn" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
