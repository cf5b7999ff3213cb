import hashlib
import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wineclass as wc
from tests.ui.user import make_table
from wineclass.core.text import format_percent
from wineclass.inference.batch import create_record
from wineclass.ui.report import _get_checksum, build_report
from wineclass.ui.report_html import render_table


class ParsedPage(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.slow
def test_report_is_self_contained_and_escapes_user_text():
    table = make_table().rename(columns={"f0": "<marquee>f"})
    table["class"] = table["class"].replace({"kind 0": "</script><marquee>"})
    content = table.assign(id="<marquee>" + table["id"]).to_csv(index=False).encode()
    data = wc.read_table(content, name="<marquee>.csv")
    comparison = wc.compare(data, [wc.Method("neighbors"), wc.Method("kmeans")], random_state=17)
    model, samples = wc.fit_model(wc.Method("uncertainty"), data), data.take([4])
    record = create_record(data, samples, model.assess(samples), model=model)
    page = ParsedPage(build_report(comparison, record))

    names = [tag for tag, _ in page.tags]
    assert "marquee" not in names
    assert names.count("figure") == 3
    assert not any({"src", "href"} & attributes.keys() for _, attributes in page.tags)
    assert {"</script><marquee>", "<marquee>f", "<marquee>s004", comparison.summary} <= set(
        page.texts
    )
    text = " ".join(page.texts)
    assert hashlib.sha256(content).hexdigest() in text
    assert "seed 17." in text
    assert re.search(r"Python 3\S+, wineclass \d", text)


def test_render_table_splits_wide_tables_and_repeats_the_id():
    table = pd.DataFrame(
        np.arange(10**6, 10**6 + 60).reshape(2, 30), pd.Index(["a", "b"], name="id")
    )
    page = render_table(table)
    assert page.count("<td>a</td>") == page.count("<table>") == 3
    assert sorted(re.findall(r"<td>(\d+)<", page)) == [str(n) for n in table.to_numpy().ravel()]


@pytest.mark.slow
def test_report_plots_spectra_and_lists_an_excerpt():
    X = np.random.default_rng(0).normal(size=(1200, 100))
    samples = wc.Dataset(pd.DataFrame(X, columns=map(str, range(900, 1000))), ["a", "b"] * 600)
    model = wc.fit_model(wc.Method("neighbors"), data := samples.take(slice(20)))
    page = build_report(record=create_record(data, samples, model.assess(samples), model=model))
    assert page.count("40 of 1,200 rows.") == 2
    assert "40 of the spectra" in page
    assert f"<td>{X[39, -1]:.7g}</td>" in page


@pytest.mark.slow
def test_report_gives_a_method_one_accuracy_and_a_readable_name():
    iris = wc.load_iris()
    estimator = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    for method in wc.Method("linear_discriminant"), estimator:
        record = wc.classify_samples(wc.fit_model(method, iris), iris.take([0]))
        assert build_report(record=record).count("The accuracy in 5-fold") == 1
        text = " ".join(ParsedPage(build_report(wc.compare(iris, [method]), record)).texts)
        assert "The accuracy in" not in text
    assert "StandardScaler, then LogisticRegression with max_iter 500" in text
    assert "Pipeline(" not in text


@pytest.mark.parametrize("digits", [0, 1, 2])
def test_format_percent_reaches_the_ends_only_at_0_and_1(digits):
    gaps = np.geomspace(1e-8, 0.5, 200)
    for fraction in [*gaps, *(1 - gaps)]:
        number = float(format_percent(fraction, digits).split()[-1][:-1])
        assert 0 < number < 100
        assert abs(number - 100 * fraction) <= max(0.5 * 10**-digits, 0.01) + 1e-9


def test_report_checksum_distinguishes_a_limit_from_a_value():
    X, y = {"Pb": [3.0, 4.0]}, pd.Series(["a", "b"], name="y")
    digest = hashlib.sha256(b",Pb,y\n0,<3,a\n1,4.0,b\n").hexdigest()
    assert _get_checksum(wc.Dataset(X, y, limits=[[-1], [0]])).startswith(digest)
    assert not _get_checksum(wc.Dataset(X, y)).startswith(digest)
