"""The lessons' live views, in each front end that a teacher may use."""

import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.driver import (
    find_free_port,
    find_kernels,
    is_alive,
    run_lab,
    run_process,
    run_server,
    wait_until,
)

NOTEBOOK_DIRECTORY = Path(__file__).parents[2] / "dashboards"
# The label of a control of each lesson's live view.
CONTROLS = {
    "data": "matrix",
    "kmeans": "k",
    "neighbors": "k",
    "network": "neurons",
    "uncertainty": "Proline",
}
LOAD_ICON_FONT = """async () =>
    (await document.fonts.load("900 1em 'Font Awesome 5 Free'")).map((font) => font.status)"""


@pytest.fixture(scope="module")
def voila(tmp_path_factory):
    """Voila with its defaults, on a copy of the notebooks."""
    directory = shutil.copytree(NOTEBOOK_DIRECTORY, tmp_path_factory.mktemp("voila") / "lessons")
    command = [sys.executable, "-m", "voila", "--no-browser", f"--port={find_free_port()}"]
    with run_process([*command, "--Voila.ip=127.0.0.1"], cwd=directory) as process_and_url:
        yield process_and_url


@pytest.fixture(scope="module")
def lab_url(tmp_path_factory):
    with run_lab(tmp_path_factory.mktemp("lab")) as (_, url):
        yield url


def get_control(visitor, label):
    caption = visitor.tab.locator(".widget-label").get_by_text(label, exact=True)
    return caption.locator("..").locator("select, .noUi-handle")


def check_lesson(visitor, name):
    """A control redraws the first chart, and the full page below it draws its own."""
    control = get_control(visitor, CONTROLS[name])
    plot = visitor.tab.locator("[data-card=figure] .js-plotly-plot").first
    read_picture = "plot => plot.querySelector('.main-svg').innerHTML.replace(/[\\da-f]{6}/g, '')"
    plot.scroll_into_view_if_needed()
    visitor.page.locator(".js-plotly-plot").first.wait_for(state="attached")
    before = plot.evaluate(read_picture)
    control.press("End")
    assert wait_until(lambda: plot.evaluate(read_picture) != before)
    assert plot.bounding_box()["width"] > 300
    assert visitor.tab.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0


@pytest.mark.parametrize("name", CONTROLS)
def test_lesson_works_under_plain_voila_and_its_kernel_ends(name, voila, create_visitor):
    process, url = voila
    visitor = create_visitor(f"{url}voila/render/{name}.ipynb")
    check_lesson(visitor, name)
    assert (kernels := find_kernels(process))
    visitor.tab.goto("about:blank")
    assert wait_until(lambda: not any(map(is_alive, kernels)), timeout=30)


@pytest.mark.parametrize("name", CONTROLS)
def test_lesson_works_in_jupyterlab(name, lab_url, create_visitor):
    root, token = lab_url.split("/lab")[0], lab_url.partition("?")[2]
    visitor = create_visitor(f"{root}/lab/workspaces/{name}/tree/dashboards/{name}.ipynb?{token}")
    visitor.tab.get_by_text("| Idle").wait_for()
    visitor.tab.get_by_role("menuitem", name="Run", exact=True).click()
    visitor.tab.get_by_text("Run All Cells", exact=True).click()
    check_lesson(visitor, name)


def test_serve_shares_a_lesson_with_the_token_and_the_visitor_cap(create_visitor):
    lesson = NOTEBOOK_DIRECTORY / "neighbors.ipynb"
    with run_server(lesson, "--max-visitors", 1) as (_, url):
        visitor = create_visitor(url)
        check_lesson(visitor, "neighbors")
        get_control(visitor, "page's k").press("End")
        expect(visitor.page).to_contain_text("its 25 nearest neighbors")
        visitor.set_slider("Neighbors, k", 7)
        expect(get_control(visitor, "page's k")).to_have_attribute("aria-valuenow", "7.0")
        assert visitor.tab.evaluate(LOAD_ICON_FONT) == ["loaded"]
        assert visitor.script_errors == visitor.external_requests == []
        assert "/login" in create_visitor(url.partition("?")[0]).tab.url
        expect(create_visitor(url).tab.get_by_role("heading")).to_have_text("wineclass is full")


def test_error_page_of_a_deleted_lesson_requests_no_other_host(create_visitor, tmp_path):
    lesson = Path(shutil.copy(NOTEBOOK_DIRECTORY / "data.ipynb", tmp_path))
    with run_server(lesson) as (_, url):
        lesson.unlink()
        visitor = create_visitor(url)
        visitor.tab.wait_for_load_state()
        expect(visitor.tab.get_by_role("heading")).to_have_text("404: Not Found")
        assert visitor.external_requests == []
