"""Stale results, messages and a table's own state, as the browser's DOM shows them."""

import signal
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import wineclass as wc
from tests.browser import journeys
from tests.browser.driver import find_kernels, signal_processes
from tests.ui.user import make_table


@contextmanager
def suspend_kernels(server):
    signal_processes(kernels := find_kernels(server[0]), signal.SIGSTOP)
    try:
        yield
    finally:
        signal_processes(kernels, signal.SIGCONT)


def get_button(visitor, name):
    return visitor.page.get_by_role("button", name=name, exact=True)


def test_stale_results_are_dimmed_until_redrawn(visitor):
    visitor.open_page("Network")
    visitor.set_slider("Hidden layers", 3)
    visitor.select_option("Trainer", "gd: Gradient descent")  # 1,000 epochs, to be stopped
    readout = visitor.get_field("Hidden neurons").locator("[type=number]")
    readout.fill("350")
    readout.press("Enter")
    expect(visitor.page.locator(".wc-sentence")).to_contain_text("Training: epoch")
    for name in "confusion", "diagram":
        expect(visitor.get_card(name).locator(".wc-card-body")).to_have_css("opacity", "0.3")
        for suffix in "CSV", "PNG", "SVG":
            expect(visitor.get_card(name).get_by_text(suffix)).to_be_disabled()
    expect(visitor.get_card("curves").locator(".wc-card-body")).to_have_css("opacity", "1")
    expect(get_button(visitor, "Copy as Python")).to_be_disabled()

    get_button(visitor, "Stop").click()
    expect(get_button(visitor, "Finish")).to_be_visible()
    expect(visitor.get_card("confusion").locator(".wc-card-body")).to_have_css("opacity", "1")
    expect(visitor.get_card("confusion").get_by_text("CSV")).to_be_enabled()
    get_button(visitor, "Finish").click()
    expect(visitor.page.locator(".wc-sentence")).to_contain_text("Training: epoch")
    expect(get_button(visitor, "Finish")).to_be_hidden()


def test_downloads_are_disabled_until_their_result_exists(visitor):
    visitor.open_page("New samples")
    expect(get_button(visitor, "Download all verdicts")).to_be_disabled()
    visitor.tab.locator(".wc-tabs").get_by_text("Compare").click()
    methods = visitor.page.locator(".wc-checklist input")
    methods.first.wait_for()
    for checkbox in methods.all()[:-1]:  # the last is the majority class, which is quick
        checkbox.uncheck()
    report = get_button(visitor, "Download the report")
    expect(report).to_be_enabled()
    visitor.get_field("Find the best settings").locator("input").check()
    expect(report).to_be_disabled()
    get_button(visitor, "Stop").click()
    expect(get_button(visitor, "Finish")).to_be_visible()
    expect(report).to_be_disabled()
    visitor.get_field("Find the best settings").locator("input").uncheck()
    expect(report).to_be_enabled()


def test_rejected_edit_shows_a_message_and_is_undone(visitor, tmp_path):
    make_table(feature_count=1).to_csv(tmp_path / "narrow.csv", index=False)
    visitor.open_page("Your table")
    visitor.upload_file(tmp_path / "narrow.csv")
    visitor.page.get_by_label("use: f0").click()
    expect(visitor.tab.get_by_role("alert")).to_have_text("At least one feature must stay in use.")
    expect(visitor.page.get_by_label("use: f0")).to_be_checked()
    visitor.page.get_by_label("log scale: f0").click()
    expect(visitor.tab.get_by_role("alert")).to_have_count(0)


def test_second_table_shows_nothing_of_the_first(visitor, tmp_path):
    journeys.configure_table(visitor, tmp_path)
    make_table(class_count=2, seed=1).to_csv(tmp_path / "second.csv", index=False)
    visitor.open_page("Your table")
    visitor.upload_file(tmp_path / "second.csv")
    expect(visitor.page.get_by_label("log scale: f1")).not_to_be_checked()
    visitor.open_page("New samples")
    assert (
        visitor.get_summary()
        == "Upload samples to classify them. The training table is second.csv."
    )
    visitor.open_page("Neighbors")
    expect(get_button(visitor, "Pin to Compare")).to_be_visible()

    visitor.tab.locator(".wc-settings select").first.select_option("first.csv")
    journeys.check_configured_table(visitor)
    visitor.open_page("New samples")
    visitor.page.get_by_role("button", name="Remove").click()
    expect(visitor.page.locator(".wc-sentence")).to_contain_text("Upload samples")
    visitor.tab.locator(".wc-tabs").get_by_text("Compare").click()
    visitor.page.get_by_title("Remove Neighbors (cosine)").click()
    expect(visitor.page.locator(".wc-checklist")).not_to_contain_text("cosine")


def test_error_unit_changes_only_the_display(visitor, tmp_path):
    make_table().assign(f1=20 + 1e-3 * make_table()["f1"], f1_err=0.0028).to_csv(
        tmp_path / "errors.csv", index=False
    )
    visitor.open_page("Your table")
    visitor.upload_file(tmp_path / "errors.csv")
    visitor.page.get_by_label("log scale: f1", exact=True).check()
    visitor.open_page("Uncertainty")
    assert float(visitor.page.get_by_label("f1: value").input_value()) == pytest.approx(20, abs=0.1)
    for unit, expected in ("absolute", "±0.0028"), ("percent", "0.014%"), ("absolute", "±0.0028"):
        visitor.select_option("Errors are", unit)
        expect(visitor.page.get_by_label("f1: error, typed")).to_have_value(expected)


def test_results_are_dimmed_while_the_kernel_does_not_answer(server, visitor):
    visitor.open_page("Neighbors")
    body = visitor.get_card("confusion").locator(".wc-card-body")
    with suspend_kernels(server):
        visitor.get_field("Metric").locator("select").select_option("cosine")
        expect(body).to_have_css("opacity", "0.3")
    expect(body).to_have_css("opacity", "1")


def test_table_cannot_be_changed_during_an_upload(server, visitor, tmp_path):
    wc.load_wine().X.head().to_csv(tmp_path / "samples.csv", index=False)
    visitor.open_page("New samples")
    menu = visitor.tab.locator(".wc-settings select").first
    with suspend_kernels(server):
        visitor.page.locator("input[type=file]").first.set_input_files(tmp_path / "samples.csv")
        expect(visitor.page.locator(".wc-upload button").first).to_be_disabled()
        menu.focus()
        expect(menu).not_to_be_focused()
    expect(visitor.page.locator(".wc-upload button").first).to_be_enabled()
    menu.focus()
    expect(menu).to_be_focused()


def test_refused_number_returns_to_the_value_in_use(visitor):
    visitor.open_page("Neighbors")
    for typed, expected in ("900", "25"), ("", "25"), ("2.7", "3"):
        visitor.set_slider("Neighbors, k", typed)
        for box in visitor.get_field("Neighbors, k").locator("input").all():
            expect(box).to_have_value(expected)
        expect(visitor.page.locator(".wc-note")).to_contain_text(f"its {expected} nearest")


def test_late_replies_keep_typed_text_and_edit_one_value(server, visitor, tmp_path):
    make_table().assign(f0_err=0.1, f1_err=0.2).to_csv(tmp_path / "errors.csv", index=False)
    visitor.open_page("Your table")
    visitor.upload_file(tmp_path / "errors.csv")
    first, second = (visitor.page.get_by_label(f"factor: f{index}_err") for index in (0, 1))
    with suspend_kernels(server):
        first.fill("2")
        second.fill("4")
    visitor.wait_until_idle()
    expect(second).to_be_focused()
    second.press("Enter")
    visitor.open_page("Uncertainty")
    expect(visitor.page.get_by_label("f1: error, typed")).to_have_value("±0.05")

    value, menu = (
        visitor.page.get_by_label("f2: value"),
        visitor.get_field("Sample").locator("select"),
    )
    menu.select_option(index=0)
    visitor.wait_until_idle()
    expected = value.input_value()
    menu.select_option(index=1)
    expect(value).not_to_have_value(expected)
    with suspend_kernels(server):
        menu.select_option(index=0)
        visitor.page.get_by_label("f3: not measured").check()
    expect(value).to_have_value(expected)
