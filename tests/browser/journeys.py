"""Sequences of actions and checks that several browser tests share."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import wineclass as wc
from tests.ui.user import make_table

FIND_LAYOUT_FAULTS = Path(__file__).with_name("find_layout_faults.js").read_text("utf-8")


def iterate_views(visitor, pages=None):
    """Open each view of these pages, or of all pages, and yield its name."""
    for page in pages or map(str.strip, visitor.tab.locator(".wc-tabs button").all_inner_texts()):
        visitor.open_page(page)
        views = visitor.tab.locator(".wc-subtabs button").all_inner_texts()
        for view in map(str.strip, views):
            visitor.open_view(view)
            yield f"{page}/{view}"
        if not views:
            yield page


def find_layout_faults(visitor, views, widths=(1280, 1024, 768)):
    """Return what is cut, overlapping or too small, by view and width."""
    faults, viewport = {}, visitor.tab.viewport_size
    for view in views:
        for width in widths:
            visitor.tab.set_viewport_size(viewport | {"width": width})
            visitor.wait_until_idle()
            if found := visitor.tab.evaluate(FIND_LAYOUT_FAULTS):
                faults[view, width] = found
    visitor.tab.set_viewport_size(viewport)
    return faults


def check_neighbors_page(visitor):
    visitor.wait_until_idle()
    visitor.open_page("Neighbors")
    train, _, test = wc.random_split(wc.load_wine(), 0)
    expected = []
    for metric, k in ("euclidean", 1), ("cityblock", 1), ("cityblock", 9):
        visitor.select_option("Metric", metric)
        visitor.set_slider("Neighbors, k", k)
        peer = make_pipeline(StandardScaler(), KNeighborsClassifier(k, metric=metric))
        predicted = peer.fit(train.X, train.y).predict(test.X)
        expected.append(confusion_matrix(test.y, predicted).tolist())
        assert visitor.get_confusion_counts() == expected[-1]
    assert expected[0] != expected[-1]


def check_upload_and_download(visitor, directory):
    """The table is larger than the 10 MiB at which Jupyter's socket would close."""
    rng = np.random.default_rng(0)
    class_indices = rng.integers(2, size=60_000)
    table = pd.DataFrame(
        rng.normal(size=(len(class_indices), 10)) + 6 * class_indices[:, None]
    ).add_prefix("x")
    labels = np.array(["<b>low</b>", "$high$"])[class_indices]
    table.assign(label=labels).to_csv(directory / "big.csv", index=False)
    assert (directory / "big.csv").stat().st_size > 10 * 2**20
    table[:5].rename_axis("id").to_csv(directory / "new.csv")

    visitor.open_page("Your table")
    visitor.upload_file(directory / "big.csv")
    assert visitor.get_summary().startswith("big.csv: 60,000 labelled rows, 10 features, 2 classes")
    visitor.open_page("New samples")
    visitor.upload_file(directory / "new.csv")
    ticks = visitor.get_card("counts").locator(".xtick").all_text_contents()
    assert [tick for tick in ticks if tick != "no class"] == ["$high$", "<b>low</b>"]
    content = visitor.download_file(visitor.page.get_by_text("Download all verdicts"))
    assert pd.read_csv(io.BytesIO(content))["predicted"].tolist() == labels[:5].tolist()


def check_shortcuts_are_suppressed(visitor):
    """In JupyterLab, "m" in a dropdown selects an option and leaves the cell as code."""
    visitor.open_page("Neighbors")
    menu = visitor.get_field("Metric").locator("select")
    menu.press("m")
    visitor.wait_until_idle()
    assert menu.input_value().startswith("m")
    assert visitor.tab.locator(".jp-CodeCell .wc-app").count() == 1


def configure_table(visitor, directory):
    """Upload a table, and give it a role, two steps, samples and a pin."""
    table = make_table(row_count=45)
    table.to_csv(directory / "first.csv", index=False)
    table[:5].drop(columns="class").to_csv(directory / "new.csv", index=False)
    visitor.open_page("Your table")
    visitor.upload_file(directory / "first.csv")
    visitor.page.get_by_label("role: f0").select_option("ignored")
    visitor.wait_until_idle()
    visitor.page.get_by_label("log scale: f1").check()
    visitor.wait_until_idle()
    visitor.page.get_by_label("use: f2").uncheck()
    visitor.open_page("New samples")
    visitor.upload_file(directory / "new.csv")
    visitor.open_page("Neighbors")
    visitor.select_option("Metric", "cosine")
    visitor.page.get_by_text("Pin to Compare").click()
    visitor.page.get_by_text("Unpin from Compare").wait_for()


def check_configured_table(visitor):
    visitor.open_page("Your table")
    assert visitor.get_summary().startswith("first.csv: 45 labelled rows, 2 features")
    assert visitor.page.get_by_label("role: f0").input_value() == "ignored"
    assert visitor.page.get_by_label("log scale: f1").is_checked()
    assert not visitor.page.get_by_label("use: f2").is_checked()
    visitor.open_page("New samples")
    assert visitor.get_summary().startswith("5 samples from new.csv")
    visitor.open_page("Neighbors")
    assert visitor.get_field("Metric").locator("select").input_value() == "cosine"
    assert visitor.page.get_by_text("Unpin from Compare").is_visible()
