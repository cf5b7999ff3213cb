import warnings

import numpy as np
import pandas as pd
import pytest

import wineclass as wc
from wineclass.inference.claims import ClaimVerifier
from wineclass.ui import figures


@pytest.fixture(scope="module", params=[[2], [1, 2, 3]], ids=["one class", "three classes"])
def wine_verifier(request):
    wines = wc.load_wine()
    return ClaimVerifier(wines.take(wines.y.isin(request.param)).take(slice(0, None, 2)))


@pytest.mark.parametrize("per_sample", [False, True])
def test_plot_acceptance_agrees_with_every_decision(wine_verifier, per_sample):
    wines, verifier = wc.load_wine(), wine_verifier
    verify = wc.verify_claims_per_sample if per_sample else wc.verify_claims
    with warnings.catch_warnings(action="ignore"):
        results = verify(verifier, wc.Dataset(wines.X, group_ids=np.arange(178) // 2), 2)
    boundary, _, *traces, names = figures.plot_acceptance(verifier, 2, results).data
    assert sum(len(trace.x) for trace in traces) == len(results)
    for trace in traces:
        heights = np.interp(trace.x, boundary.x, boundary.y, right=-np.inf)
        assert ((trace.y < heights) == trace.name.startswith("accepted")).all()
    rejected = results.index[~results["accepted"]].astype(str)
    assert names.text[0] == rejected[0]
    assert 1 < len(names.text) == rejected.isin(names.text).sum()  # overlapping names are omitted


def test_plot_spectra_descending_axis_gaps_and_escaped_labels():
    X = pd.DataFrame([[1, np.nan, 5], [3, np.nan, 9]], columns=["1200", "1100", "1000"])
    figure = figures.plot_spectra(wc.Dataset(X, ["<b>"] * 2))
    band, line = figure.data
    assert (list(line.x), list(line.y), line.name) == ([1200, 1000], [2, 7], "&lt;b&gt;")
    assert list(band.y) == [1, 5, 9, 3]
    assert figure.layout.xaxis.range == (1200, 1000)
