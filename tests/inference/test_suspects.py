import numpy as np
import pandas as pd
import pytest

import wineclass as wc


def make_classes(count, seed=0, feature_count=4):
    """Return two classes whose means are 10 standard deviations apart."""
    labels = np.repeat(["a", "b"], count)
    X = np.random.default_rng(seed).normal(size=(2 * count, feature_count))
    X[count:, 0] += 10
    return wc.Dataset(pd.DataFrame(X).rename(columns="x{}".format, index="s{}".format), labels)


@pytest.mark.parametrize("feature_count", [1, 4, pytest.param(30, marks=pytest.mark.slow)])
@pytest.mark.parametrize("mistake_count", [1, 3])
@pytest.mark.slow
def test_mislabelled_rows_are_named_and_left_out(feature_count, mistake_count):
    ids = [f"s{20 + index}" for index in range(mistake_count)]
    data = make_classes(20, 0, feature_count).relabel(dict.fromkeys(ids, "a"))
    suspects = wc.find_suspects(data).query("reason == 'fits another class'")
    assert suspects.index.tolist() == ids
    assert set(suspects["likelier_class"]) == {"b"}
    foreign = make_classes(100, 1, feature_count).take(slice(100, None))
    with pytest.warns(UserWarning, match="leaves out .* “s20” \\(fits “b”\\)"):
        assert not wc.verify_claims(wc.fit_verifier(data), foreign, "a")["accepted"].any()


@pytest.mark.slow
def test_clean_tables_have_few_suspects():
    counts = [len(wc.find_suspects(make_classes(30, seed))) for seed in range(40)]
    assert np.mean(counts) / 60 < 0.005


@pytest.mark.slow
def test_gross_outliers_do_not_widen_a_strict_limit():
    data = make_classes(50).take(slice(50))
    data = wc.Dataset(data.X + np.r_[[[0, 40, 0, 0], [0, 0, -25, 0]], np.zeros((48, 4))], data.y)
    verifier = wc.fit_verifier(data)
    assert verifier.suspects["reason"].to_dict() == {"s0": "outlier", "s1": "outlier"}
    foreign = make_classes(50, 1).take(slice(50, None))
    assert not verifier.verify(foreign, "a", alpha=0.01)["accepted"].any()
    kept = wc.fit_verifier(data.keep_suspects(["s0"]))
    assert kept.suspects["use"].to_dict() == {"s0": "kept", "s1": "left out"}
    assert kept.verify(foreign, "a", alpha=0.01)["accepted"].all()


def test_outlier_of_a_small_class_does_not_set_its_limit():
    data = make_classes(9).take(slice(9))
    verifier = wc.fit_verifier(
        wc.Dataset(data.X + np.r_[[[0, 200, 0, 0]], np.zeros((8, 4))], data.y)
    )
    assert verifier.suspects["use"].to_dict() == {"s0": "in the model only"}
    assert not verifier.verify(make_classes(20, 1).take(slice(20, None)), "a")["accepted"].any()
    assert "similar samples can pass" in verifier.list_notes()[0]


def test_copies_of_a_suspect_and_unlabelled_rows():
    data = make_classes(20).relabel({"s39": "a"}).take([0, *range(40), 39])
    data = wc.Dataset(data.X.reset_index(drop=True), [None, *data.y[1:]])
    assert wc.find_suspects(data)["position"].tolist() == [40, 41]


def test_comparison_lists_the_same_suspects():
    data = make_classes(20).relabel({"s3": "b", "s30": "a"})
    suspects = wc.compare(data, [wc.Method("linear_discriminant")], repeats=1).suspects
    assert suspects["id"].tolist() == wc.find_suspects(data).index.tolist() == ["s3", "s30"]
    assert suspects["predicted"].tolist() == ["a", "b"]
    assert suspects["wrong_share"].tolist() == [1, 1]


@pytest.mark.slow
def test_decisions_survive_the_model_file(tmp_path):
    data = make_classes(20).relabel({"s3": "b"}).exclude(["s5"]).keep_suspects(["s3"])
    wc.save_model(wc.fit_model(wc.Method("neighbors"), data), path := tmp_path / "model.wcm")
    loaded = wc.load_model(path)
    assert loaded.data.review == data.review
    assert "s5" not in loaded.data.X.index
    assert wc.fit_verifier(loaded).suspects["use"].to_dict() == {"s3": "kept"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.exclude(["s99"]), "no row with the id “s99”"),
        (lambda data: data.keep_suspects("s99"), "no row with the id “s99”"),
        (lambda data: data.relabel({"s1": "c"}), "“c” is not a class"),
    ],
)
def test_decision_about_unknown_row_or_class(change, message):
    with pytest.raises(wc.InputError, match=message):
        change(make_classes(5))


@pytest.mark.parametrize("control_count", [3, 20])
@pytest.mark.slow
def test_controls_of_a_shifted_batch_are_not_suspects(control_count):
    controls = make_classes(control_count, 1, 30).take(slice(control_count))
    shifted = wc.Dataset(controls.X * 3, controls.y)
    verifier = wc.fit_verifier(make_classes(100, 0, 30), controls=shifted)
    assert not verifier.data.is_control.iloc[verifier.suspects["position"]].any()
