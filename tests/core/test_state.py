import numpy as np
import pytest
from sklearn.base import clone

import wineclass as wc
from wineclass.core.state import read_array, read_floats, read_indices

WINE = wc.load_wine().take(slice(None, None, 3))
CLASSIFIERS = [
    wc.UncertaintyClassifier(),
    wc.UncertaintyClassifier(smoothing=0.5, shape="round"),
    wc.KMeansClassifier(5, "cosine"),
    wc.NetworkClassifier((3,)),
    wc.NetworkClassifier((2, 2), "cascade", "br", max_epochs=5),
    wc.PLSDAClassifier(random_state=None),
]


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=repr)
def test_fit_with_a_state_restores_every_public_attribute(classifier):
    """The classifiers have no seed, so a repeated search would differ."""
    fitted = clone(classifier).fit(WINE.X, WINE.y)
    restored = clone(classifier).fit(WINE.X, WINE.y, state=fitted.export_state())
    assert vars(restored).keys() == vars(fitted).keys()
    for name in filter(lambda name: name.endswith("_"), vars(fitted)):
        np.testing.assert_equal(getattr(restored, name), getattr(fitted, name), name)
    np.testing.assert_equal(restored.export_state(), fitted.export_state())
    method = next(name for name in ("assess", "predict_proba", "predict") if hasattr(fitted, name))
    samples = 1.1 * WINE.X
    np.testing.assert_array_equal(*(getattr(one, method)(samples) for one in (restored, fitted)))


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda state: read_array(state, "b", (2,), "i"), "'b' is absent"),
        (lambda state: read_array(state, "a", (3,), "i"), r"has shape \(2,\)"),
        (lambda state: read_array(state, "a", (None, None), "i"), r"has shape \(2,\)"),
        (lambda state: read_indices(state, "gap", (1,), 5), "dtype float64"),
        (lambda state: read_indices(state, "a", (None,), 2), "outside the range 0 to 1"),
        (lambda state: read_floats(state, "gap", (1,), low=-np.inf), "outside the range"),
    ],
)
def test_readers_refuse_an_invalid_array(read, message):
    with pytest.raises(wc.InputError, match=message):
        read({"a": [0, 2], "gap": [np.nan]})
