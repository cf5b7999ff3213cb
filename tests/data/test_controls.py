from copy import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import wineclass as wc
from wineclass.data.controls import append_controls
from wineclass.inference.model_file import encode_model

TRAINING = wc.Dataset({"Fe": [1.0, 10.0, 100.0], "Zn": [1.0, 2.0, 3.0]}, ["red", "red", "white"])


def test_append_controls_replays_steps_and_aligns_parts():
    data = replace(TRAINING, weights=[1, 2, 6]).derive({"sum": "Fe + Zn"}).log_scale(["Fe"])
    X = {"Zn": [4.0, 5.0], "Cu": [0.0, 0.0], "Fe": [1000.0, 10.0]}
    controls = wc.Dataset(X, ["WHITE ", "red"], [[0.3, 9, 0.4]] * 2, [[0, 0, 0], [-1, 0, 0]])
    joined = append_controls(data, controls)
    assert_allclose(joined.X.iloc[3:], [[3, 4, 1004], [1, 5, 15]])
    assert_allclose(joined.errors["sum"].iloc[:4], [np.nan, np.nan, np.nan, 0.5])
    assert_array_equal(joined.limits["Zn"], [0, 0, 0, 0, -1])
    assert_array_equal(joined.raw.X["Fe"], [1, 10, 100, 1000, 10])
    assert joined.y.tolist() == ["red", "red", "white", "white", "red"]
    assert joined.weights.tolist() == [1, 2, 6, 3, 3]
    assert joined.is_control.tolist() == [False, False, False, True, True]
    assert (joined.steps, joined.groups) == (data.steps, None)


@pytest.mark.parametrize(
    ("groups", "control_groups", "expected"),
    [
        ([0, 0, 1], [0, 0, 1], [0, 0, 1, 2, 2, 3]),
        (None, ["1", "1", None], [0, 1, 2, 3, 3, 4]),
        (["a", None, "a"], None, [0, 1, 0, 2, 3, 4]),
    ],
)
def test_append_controls_keeps_groups_distinct(groups, control_groups, expected):
    joined = append_controls(
        replace(TRAINING, group_ids=groups), replace(TRAINING, group_ids=control_groups)
    )
    assert pd.factorize(joined.groups)[0].tolist() == expected


def test_append_controls_adds_a_class_and_replaces_earlier_controls():
    data = append_controls(replace(TRAINING, y=[1, 1, 2]), replace(TRAINING, y=[2, 2, 2]))
    joined = append_controls(data, replace(TRAINING, y=["Rosé", "rosé", None]))
    assert joined.classes == ["1", "2", "Rosé"]
    assert joined.is_control.tolist() == [False] * 6 + [True] * 2
    assert joined.X.index.is_unique
    assert joined.notes[-1].endswith("New classes: “Rosé”. Left out: 1 row without a label.")


def test_append_controls_refuses_unlabelled_rows():
    with pytest.raises(wc.InputError, match="a control needs a known class"):
        append_controls(TRAINING, wc.Dataset(TRAINING.X))


@pytest.mark.parametrize("header", ["Class", "color"])
def test_read_controls_finds_the_label(header):
    content = f"id,Zn,vat,Fe,{header}\nA,1.5,x,2.5,Red\nB,2.5,y,3.5,\nC,3.5,z,4.5,white"
    controls = wc.read_controls(content.encode(), TRAINING)
    assert append_controls(TRAINING, controls).y.iloc[3:].to_dict() == {"A": "red", "C": "white"}


def test_read_controls_needs_a_label_unless_there_is_one_class():
    content = b"Fe,Zn\n1.5,2.5"
    assert wc.read_controls(content, TRAINING.take([0])).y.tolist() == ["red"]
    with pytest.raises(wc.InputError, match="needs a column “class”"):
        wc.read_controls(content, TRAINING)


def test_with_controls_survives_the_model_file():
    data = TRAINING.log_scale(["Fe"]).select(["Fe"])
    model = wc.fit_model(wc.Method("neighbors"), data)
    model = model.with_controls(wc.Dataset({"Fe": [1e5]}, ["rosé"]))
    loaded = wc.load_model(encode_model(model))
    assert loaded.data.is_control.tolist() == [False, False, False, True]
    assert loaded.predict(wc.Dataset({"Fe": [5e4]})).tolist() == ["rosé"]


def test_assess_is_never_clear_with_unreadable_cells():
    model = wc.fit_model(wc.Method("uncertainty"), iris := wc.load_iris())
    samples = replace(iris.take([0, 0]), has_unreadable_cells=[False, True])
    assert model.assess(samples)["verdict"].tolist() == ["clear", "ambiguous"]
