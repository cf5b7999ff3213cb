"""The pages' content and controls, in Chromium."""

import io

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import wineclass as wc
from tests.browser import journeys
from tests.browser.driver import wait_until
from tests.ui.user import make_table

COUNT_STORED_RUNS = "Object.values(JSON.parse(sessionStorage['wineclass results'])).flat().length"


def test_neighbors_page_matches_scikit_learn(visitor):
    journeys.check_neighbors_page(visitor)


def test_pages_fit_the_viewport(visitor):
    for _ in journeys.iterate_views(visitor):
        for card in visitor.page.locator(".wc-card").all():
            box = card.bounding_box()
            assert card.inner_text().strip()
            assert box["y"] + box["height"] <= 768
            assert box["x"] + box["width"] <= 1366
        assert visitor.page.locator(".wc-problem").count() == 0


def test_views_fit_narrow_windows(visitor):
    assert journeys.find_layout_faults(visitor, journeys.iterate_views(visitor)) == {}


def test_views_fit_many_classes_with_long_names(visitor, tmp_path):
    table = make_table(row_count=210, feature_count=16, class_count=7)
    table["class"] = table["class"].str.replace("kind ", "surface_fault_")
    table.columns = table.columns.str.replace(r"^f(?=\d)", "mean_of_luminosity_", regex=True)
    table.iloc[:, 1] *= 1e-14
    table.to_csv(tmp_path / "faults.csv", index=False)
    visitor.open_page("Your table")
    visitor.upload_file(tmp_path / "faults.csv")
    views = journeys.iterate_views(visitor, ["Data", "Uncertainty", "Network"])
    assert journeys.find_layout_faults(visitor, views) == {}


def test_controls_work_by_keyboard(visitor):
    visitor.open_page("Neighbors")
    keyboard, fields = visitor.tab.keyboard, visitor.page.locator(".wc-controls .wc-field")
    visitor.tab.locator(".wc-view-tabs input").last.focus()
    for field in fields.filter(has_not=visitor.tab.locator(":disabled")).all():
        before = visitor.tab.locator(".wc-page-neighbors").inner_text()
        for _ in range(3):  # a slider has a handle and a readout
            if not field.locator(":focus").count():
                keyboard.press("Tab")
        keyboard.press("Enter" if field.locator("button").count() else "ArrowRight")
        assert wait_until(lambda text=before: visitor.page.inner_text() != text)
        visitor.wait_until_idle()
        assert field.locator(":focus").count() == 1
    card = visitor.get_card("confusion")
    card.get_by_text("↗").press("Enter")
    assert card.bounding_box()["width"] > 1200
    keyboard.press("Escape")
    assert card.bounding_box()["width"] < 700
    keyboard.press("Enter")
    assert card.get_by_text("×").is_visible()
    keyboard.press("Tab")  # to a button that the panel covers
    assert card.bounding_box()["width"] < 700


@pytest.mark.parametrize(
    ("page", "card_names", "change"),
    [
        ("Neighbors", ["metrics"], ("set_slider", "Neighbors, k", 17)),
        ("Neighbors", ["metrics"], ("select_option", "Metric", "cosine")),
        ("K-means", ["clusters"], ("set_slider", "Clusters, k", 4)),
        ("Network", ["diagram"], ("select_option", "Test row", "33 (class 1)")),
    ],
)
def test_partial_redraw_equals_a_full_redraw(visitor, page, card_names, change):
    visitor.open_page(page)
    get_picture = """plot => [...plot.querySelectorAll(
            ".plot :is(image, path, text), .overplot *, .colorbar text")]
        .map(node => [node.getAttribute("href"), node.getAttribute("d"), node.textContent])"""
    plots = [visitor.get_card(name).locator(".js-plotly-plot") for name in card_names]
    first = [plot.evaluate(get_picture) for plot in plots]
    for plot in plots:
        plot.evaluate("plot => void plot.on('plotly_react', () => (plot.wasRedrawn = true))")
    getattr(visitor, change[0])(*change[1:])
    for plot, previous in zip(plots, first, strict=True):
        assert not plot.evaluate("plot => plot.wasRedrawn")
        partial = plot.evaluate(get_picture)
        plot.evaluate("plot => Plotly.newPlot(plot, plot.data, plot.layout).then(() => null)")
        assert previous != partial == plot.evaluate(get_picture)


def test_pointer_drags_a_line_and_places_a_sample(visitor):
    visitor.open_page("Neighbors")
    visitor.click_point("by_k", 12.2, 0.9)
    assert visitor.get_field("Neighbors, k").locator("[type=number]").input_value() == "12"
    marker = visitor.get_card("by_k").locator(".wc-marker")
    position = marker.bounding_box()["x"]
    visitor.click_point("by_k", 12.4, 0.9)  # rounds to the same k, so nothing is redrawn
    assert marker.bounding_box()["x"] == position
    visitor.open_view("Decision regions")
    visitor.click_point("regions", -3, 2)
    assert wait_until(lambda: "predicted as class 3" in visitor.get_summary())
    sample = visitor.get_traces("regions")[-1]
    np.testing.assert_allclose([*sample["x"], *sample["y"]], [-3, 2], atol=0.05)


def test_charts_respond_to_clicks(visitor):
    visitor.click_point("matrices", 0, 9)
    assert visitor.get_card("pair").locator("h3").inner_text() == "Color intensity against Alcohol"
    visitor.open_page("Neighbors")
    visitor.click_point("confusion", 2, 2)
    assert (
        visitor.get_card("samples").locator("tbody tr").count()
        == visitor.get_confusion_counts()[2][2]
    )


def test_uncertainty_page_matches_the_library(visitor):
    visitor.open_page("Uncertainty")
    visitor.select_option("Sample", "type a new one…")
    for name, typed in ("Alcohol", "13,1"), ("Hue", "0.9"), ("Flavonoids", "<1.5"), ("Ash", "99"):
        visitor.page.get_by_label(f"{name}: value", exact=True).fill(typed)
        visitor.tab.keyboard.press("Enter")
    visitor.page.get_by_label("Ash: not measured", exact=True).check()
    box = visitor.page.get_by_label("Hue: error", exact=True).bounding_box()
    visitor.tab.mouse.move(box["x"] + 10, box["y"] + box["height"] / 2)
    visitor.tab.mouse.down()
    visitor.tab.mouse.move(box["x"] + box["width"] + 20, box["y"] + box["height"] / 2, steps=60)
    visitor.tab.mouse.up()
    visitor.wait_until_idle()

    wine = wc.load_wine()
    train = wc.random_split(wine, 0).train
    sample = pd.DataFrame({"Alcohol": [13.1], "Hue": 0.9, "Flavonoids": 1.5}).reindex(
        columns=wine.features
    )
    errors = wine.X.std() * np.where(wine.X.columns == "Hue", 3, 0.3)
    model = wc.UncertaintyClassifier().fit(train.X, train.y)
    expected = model.predict_proba(sample, errors, -1 * (wine.X.columns == "Flavonoids"))[0]
    np.testing.assert_allclose(visitor.get_traces("probabilities")[0]["x"], expected, atol=2e-3)


def test_cards_export_files_and_script(visitor, tmp_path):
    visitor.open_page("K-means")
    card = visitor.get_card("confusion")
    saved = {kind: visitor.download_file(card.get_by_text(kind)) for kind in ("CSV", "PNG", "SVG")}
    counts = pd.read_csv(io.BytesIO(saved["CSV"]), index_col=0)
    assert counts.to_numpy().tolist() == visitor.get_confusion_counts()
    assert saved["PNG"].startswith(b"\x89PNG")
    assert b"precision" in saved["SVG"]
    assert b"Confusion matrix of the test rows" in saved["SVG"]
    with visitor.tab.expect_download() as download:
        card.get_by_text("CSV").click()
    assert download.value.suggested_filename == "wine-k-means-confusion-matrix-of-the-test-rows.csv"
    visitor.set_slider("Clusters, k", 5)
    with visitor.tab.expect_download() as download:
        card.get_by_text("SVG").click()
    assert download.value.suggested_filename.endswith("-the-test-rows-clusters-k-5.svg")
    assert "Clusters, k: 5 · Metric: euclidean" in download.value.path().read_text("utf-8")
    visitor.page.get_by_text("Copy as Python").click()
    assert "wc.Method('kmeans'" in visitor.page.locator("dialog[open] pre").inner_text()


def test_report_opens_offline(visitor, create_visitor, tmp_path):
    visitor.open_page("Compare")
    report = tmp_path / "report.html"
    report.write_bytes(visitor.download_file(visitor.page.get_by_text("Download the report")))
    reader = create_visitor(report.as_uri())
    reader.tab.wait_for_load_state()
    assert reader.tab.locator(".js-plotly-plot").count() == 1 + len(wc.default_methods())
    assert visitor.get_summary() in reader.tab.inner_text("body")
    assert reader.script_errors == reader.external_requests == []


def test_study_page_streams_and_stops_a_sweep(visitor):
    visitor.open_page("Study")
    visitor.get_field("Part of the study").locator("select").select_option("networks: types sweep")
    visitor.page.get_by_text("of 1,872 networks trained").wait_for()
    visitor.page.get_by_role("button", name="Stop").click()

    def count_shown_runs():
        visitor.wait_until_idle()
        return int(visitor.get_summary().split()[0].replace(",", ""))

    # The page is idle at once, but the job draws and stores its last runs when its thread ends.
    assert wait_until(lambda: count_shown_runs() == visitor.tab.evaluate(COUNT_STORED_RUNS))
    assert 0 < count_shown_runs() < 1872
    summary = visitor.get_summary()
    visitor.tab.reload()
    visitor.page.get_by_role("button", name="Finish").wait_for()
    expect(visitor.page.locator(".wc-sentence")).to_have_text(summary)


def test_upload_is_private_to_its_visitor(server, visitor, create_visitor, tmp_path):
    journeys.check_upload_and_download(visitor, tmp_path)
    other = create_visitor(server[1])
    other.wait_until_idle()
    assert other.get_summary().startswith("178 samples")
    assert "big.csv" not in other.tab.content()


def test_network_playback_pauses_at_once_on_a_slow_browser(visitor):
    visitor.open_page("Network")
    visitor.open_view("Decision regions")
    visitor.select_option("Trainer", "gd: Gradient descent")
    slider, note = visitor.page.get_by_label("Epoch", exact=True), visitor.page.locator(".wc-note")
    session = visitor.context.new_cdp_session(visitor.tab)
    session.send("Emulation.setCPUThrottlingRate", {"rate": 6})
    visitor.page.get_by_role("button", name="Play", exact=True).click()
    assert wait_until(lambda: 20 < int(slider.input_value()) < 700)
    visitor.page.get_by_role("button", name="Pause").click()
    epoch = int(slider.input_value())
    visitor.wait_until_idle()
    assert f"after epoch {epoch};" in note.inner_text()
    visitor.page.get_by_role("button", name="Step ›").click()
    visitor.wait_until_idle()
    assert f"after epoch {epoch + 1};" in note.inner_text()


@pytest.mark.parametrize(("width", "height"), [(1280, 800), (1024, 768)])
def test_first_screens_need_no_scrolling(visitor, width, height):
    is_complete = "node => node.scrollHeight <= node.clientHeight"
    visitor.tab.set_viewport_size({"width": width, "height": height})
    visitor.wait_until_idle()
    assert visitor.get_card("means").locator(".wc-scroll").evaluate(is_complete)
    assert visitor.get_card("matrices").locator(".xtick").count() == 13
    visitor.open_page("Network")
    for view in "Overview", "Decision regions":
        visitor.open_view(view)
        assert visitor.page.locator(".wc-controls").evaluate(is_complete), view


def test_touch_scrolling_leaves_k_unchanged(visitor):
    visitor.open_page("Neighbors")
    session = visitor.context.new_cdp_session(visitor.tab)
    session.send("Emulation.setTouchEmulationEnabled", {"enabled": True})
    box = visitor.page.locator("[data-pointer=threshold]").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    readout = visitor.get_field("Neighbors, k").locator("[type=number]")

    def swipe(dx, dy):
        points = [[{"x": x + dx * step, "y": y + dy * step}] for step in range(10)]
        types = ["touchStart", *["touchMove"] * 9, "touchEnd"]
        for event_type, touches in zip(types, [*points, []], strict=True):
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touches})
        visitor.wait_until_idle()

    swipe(1, -8)
    assert readout.input_value() == "1"
    swipe(8, 1)
    assert int(readout.input_value()) > 12


def test_double_click_discards_only_the_rejected_file(visitor, tmp_path):
    make_table().to_csv(tmp_path / "good.csv", index=False)
    make_table()[:0].to_csv(tmp_path / "bad.csv", index=False)
    visitor.open_page("Your table")
    for name in "good.csv", "bad.csv":
        visitor.upload_file(tmp_path / name)
    visitor.page.get_by_role("button", name="Discard bad.csv").dblclick(delay=150)
    visitor.wait_until_idle()
    assert visitor.get_summary().startswith("good.csv")
    visitor.page.get_by_role("button", name="Remove good.csv").click()
    visitor.page.get_by_role("button", name="Undo removing good.csv").click()
    visitor.wait_until_idle()
    visitor.reload_page()
    visitor.page.get_by_role("button", name="Remove good.csv").wait_for()
