import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from wineclass.evaluation.scores import (
    compute_accuracy_interval,
    compute_corrected_margin,
    compute_fold_scores,
    confusion,
)


@pytest.mark.parametrize("labels", [[3, 10, 2], ["b", "a", "<b>"], [True, False]])
def test_confusion_agrees_with_scikit_learn(labels):
    true, predicted = np.random.default_rng(0).choice(labels, size=(2, 60))
    matrix = confusion(true, predicted)
    assert matrix.index.tolist() == matrix.columns.tolist() == sorted(labels)
    np.testing.assert_array_equal(matrix, confusion_matrix(true, predicted))


def test_confusion_keeps_class_order_and_all_rows():
    matrix = confusion(["a", "a", "new"], ["a", "c", "a"], classes=["c", "unused", "a"])
    assert matrix.index.tolist() == ["c", "unused", "a", "new"]
    assert matrix.to_numpy().tolist() == [[0, 0, 0, 0], [0, 0, 0, 0], [1, 0, 1, 0], [0, 0, 1, 0]]


def test_confusion_matches_equal_labels_of_different_types():
    assert confusion([True, False], [1, 0]).to_numpy().tolist() == [[1, 0], [0, 1]]


def test_confusion_of_no_rows_is_all_zeros():
    assert confusion([], [], [1, 2]).to_numpy().tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("true", "predicted", "message"),
    [([1, 2], [1], "2 true labels but 1"), ([1, None], [1, 1], "no label")],
)
def test_confusion_refuses_bad_input(true, predicted, message):
    with pytest.raises(ValueError, match=message):
        confusion(true, predicted)


@pytest.mark.parametrize(("correct", "total"), [(38, 40), (0, 40), (40, 40), (1, 1), (7000, 9999)])
def test_compute_accuracy_interval_is_exact(correct, total):
    expected = stats.binomtest(correct, total).proportion_ci(method="exact")
    assert compute_accuracy_interval(correct, total) == pytest.approx(tuple(expected))


def test_compute_accuracy_interval_edge_cases():
    assert compute_accuracy_interval(0, 0) == (0, 1)
    with pytest.raises(ValueError, match="correct=40 must be between 0 and total=38"):
        compute_accuracy_interval(40, 38)


def test_compute_fold_scores_on_even_folds():
    scores = compute_fold_scores([[8, 1], [10, 2], [5, 0]], [[10, 2]] * 3)
    np.testing.assert_allclose(scores, [0.65, 1, 0.25])


def test_compute_fold_scores_average_to_pooled_score():
    scores = compute_fold_scores([[9, 0], [10, 0], [8, 0]], [[10, 1], [10, 0], [10, 0]])
    pooled = balanced_accuracy_score([0] * 30 + [1], [0] * 27 + [1] * 3 + [0])
    assert scores.mean() == pytest.approx(pooled)
    assert scores[0] == pytest.approx(pooled)


def test_compute_corrected_margin_matches_nadeau_bengio():
    scores = np.random.default_rng(0).uniform(0.8, 1, size=30)
    n_test, n_train = 18, 162
    spread = np.sqrt((1 / 30 + n_test / n_train) * np.var(scores, ddof=1))
    assert compute_corrected_margin(scores, folds=10) == pytest.approx(
        stats.t.ppf(0.975, 29) * spread
    )
