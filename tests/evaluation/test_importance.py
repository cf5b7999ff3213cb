import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import wineclass as wc
from wineclass.evaluation.authenticity import cross_validate_claims
from wineclass.evaluation.class_scores import compute_class_scores, predict_held_out
from wineclass.evaluation.importance import compute_principal_components
from wineclass.inference.claims import ClaimVerifier

LINEAR = wc.Method("linear_discriminant")


def make_table(columns, informative, shift=3.0):
    y = np.arange(120) % 2
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, len(columns))), columns=columns)
    X[informative] += shift * y[:, None]
    return wc.Dataset(X, y)


@pytest.mark.slow
def test_rank_features_finds_informative_feature():
    ranking = wc.rank_features(wc.fit_model(LINEAR, make_table(list("abcd"), ["c"])))
    assert ranking.index[0] == "c"
    assert ranking["low"].iloc[0] > 0.5
    assert ranking["importance"].iloc[1:].abs().max() < 0.03


@pytest.mark.slow
def test_rank_features_bands_after_preprocessing():
    data = make_table([f"nm_{1200 - 2 * index}" for index in range(60)], ["nm_1152", "nm_1150"])
    method = wc.Method("pls_da", preprocessing=["range:1102,1180", "snv"])
    ranking = wc.rank_features(method, data, band_count=4)
    assert ranking.index[0] == "1142–1160"
    assert sorted(ranking["start"]) == [1102, 1122, 1142, 1162]


def test_predict_held_out_keeps_replicates_together():
    data = make_table(list("abcd"), ["a"], shift=0).take(np.repeat(np.arange(120), 2))
    scores = compute_class_scores(predict_held_out(wc.Method("neighbors"), data), data)
    assert scores["specimens"].tolist() == [60, 60]
    assert scores["auc"].max() < 0.65  # a leak gives 1


def test_compute_class_scores_matches_scikit_learn():
    data = make_table(list("ab"), ["a"], shift=1.5)
    probabilities = predict_held_out(LINEAR, data)
    scores, predicted = compute_class_scores(probabilities, data).loc[1], probabilities[1] > 0.5
    interval = binomtest(predicted[data.y == 1].sum(), 60).proportion_ci()
    expected = {
        "sensitivity": recall_score(data.y, predicted),
        "sensitivity_low": interval.low,
        "sensitivity_high": interval.high,
        "specificity": recall_score(data.y, predicted, pos_label=0),
        "precision": precision_score(data.y, predicted),
        "auc": roc_auc_score(data.y, probabilities[1]),
    }
    assert scores[list(expected)].to_dict() == pytest.approx(expected)


def test_compute_principal_components_matches_correlation_eigenvalues():
    wines = wc.load_wine()
    eigenvalues, eigenvectors = np.linalg.eigh(wines.X.corr())
    components = compute_principal_components(wines, 3)
    np.testing.assert_allclose(components.explained_variance, eigenvalues[:-4:-1] / 13)
    np.testing.assert_allclose(components.loadings.abs(), abs(eigenvectors[:, :-4:-1]))


@pytest.mark.slow
def test_cross_validate_claims_detection_limit():
    validation = cross_validate_claims(
        ClaimVerifier(make_table(list("abc"), ["a"], shift=20)), fractions=[0.02, 0.4], folds=3
    )
    assert validation.classes["detection_limit"].tolist() == [0.4, 0.4]
    assert validation.classes["specificity"].tolist() == [1, 1]
    pure = validation.detection.query("fraction == 0")
    np.testing.assert_allclose(pure["detection_rate"], 1 - validation.classes["sensitivity"])
    assert (validation.classes["sensitivity_high"] > 0.95).all()


@pytest.mark.slow
def test_cross_validate_claims_single_class():
    data = make_table(list("abc"), ["a"]).take(slice(0, None, 2))
    validation = cross_validate_claims(ClaimVerifier(data), folds=2)
    assert validation.classes["sensitivity"].item() > 0.85
    assert validation.classes["specificity"].isna().all()
    assert validation.detection.empty


@pytest.mark.parametrize(
    "function",
    [
        wc.rank_features,
        wc.cross_validate_claims,
        lambda model, progress: wc.estimate_class_mix(model, model.data, progress=progress),
    ],
)
def test_progress_callback_aborts_cross_validation(function):
    def abort_after_start(fraction):
        if fraction > 0:
            raise InterruptedError(fraction)

    model = wc.fit_model(wc.Method("linear_discriminant"), wc.load_iris())
    with pytest.raises(InterruptedError) as raised:
        function(model, progress=abort_after_start)
    assert raised.value.args[0] <= 0.2
