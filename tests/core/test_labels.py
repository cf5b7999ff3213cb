import pytest

import wineclass as wc
from wineclass.core.labels import match_class


@pytest.mark.parametrize(
    ("classes", "label", "expected"),
    [
        ([1, 2, 3], 2.0, 1),
        ([1, 2, 3], "3", 2),
        (["QSO", "star"], " qso", 0),
        (["AA", "Aa", "aa"], "Aa ", 1),
        (["AA", "Aa", "aa"], "aA", None),
        (["01", "02"], 1, None),
    ],
)
def test_match_class(classes, label, expected):
    assert match_class(classes, label) == expected


def test_select_by_purity_accepts_any_letter_case():
    model = wc.fit_model(wc.Method("linear_discriminant"), iris := wc.load_iris())
    assert wc.select_by_purity(model, iris, "SETOSA").label == "setosa"
