from contextlib import contextmanager

from tests.browser import journeys
from tests.browser.driver import run_lab

# anywidget's timeout fires at once, as it does after 2 s on a busy computer.
EXPIRE_LOAD_TIMEOUT = """() => {
    const { timeout } = AbortSignal;
    AbortSignal.timeout = (duration) => {
        if (duration !== 2000) return timeout(duration);
        const controller = new AbortController();
        queueMicrotask(() => controller.abort());
        return controller.signal;
    };
}"""


@contextmanager
def open_lab(create_visitor, directory):
    with run_lab(directory) as (_, url):
        visitor = create_visitor(url)
        visitor.tab.get_by_text("| Idle").wait_for()
        yield visitor


def run_cell(visitor):
    visitor.tab.locator(".jp-CodeCell .cm-content").click()
    visitor.tab.keyboard.press("Control+Enter")


def save_notebook(visitor):
    visitor.tab.locator(".jp-CodeCell .cm-content").click()
    with visitor.tab.expect_response(
        lambda response: response.request.method == "PUT" and "contents" in response.url
    ):
        visitor.tab.keyboard.press("Control+s")


def test_lab_shows_the_dashboard_after_a_load_timeout_and_a_reload(create_visitor, tmp_path):
    with open_lab(create_visitor, tmp_path) as visitor:
        visitor.tab.evaluate(EXPIRE_LOAD_TIMEOUT)
        run_cell(visitor)
        journeys.check_neighbors_page(visitor)
        summary = visitor.get_summary()
        save_notebook(visitor)
        visitor.tab.reload()
        visitor.get_card("confusion").locator(".js-plotly-plot").wait_for()
        assert visitor.get_summary() == summary


def test_lab_tabs_share_the_state_but_not_the_downloads(create_visitor, tmp_path):
    with open_lab(create_visitor, tmp_path) as first:
        run_cell(first)
        first.open_page("Neighbors")
        save_notebook(first)
        second = create_visitor(first.url)
        second.get_card("confusion").locator(".js-plotly-plot").wait_for()
        downloads = []
        first.tab.on("download", lambda download: downloads.append(download))
        assert second.download_file(second.get_card("confusion").get_by_text("CSV"))
        second.set_slider("Neighbors, k", 7)
        first.page.get_by_text("its 7 nearest neighbors").wait_for()
        assert downloads == first.script_errors == second.script_errors == []


def test_lab_runs_copied_notebooks_and_keeps_edits(create_visitor, tmp_path):
    edited = tmp_path / "dashboards/network.ipynb"
    edited.parent.mkdir()
    edited.write_text("my edits")
    with open_lab(create_visitor, tmp_path) as visitor:
        run_cell(visitor)
        journeys.check_neighbors_page(visitor)
        journeys.check_shortcuts_are_suppressed(visitor)
        views = journeys.iterate_views(visitor, ["Data", "Uncertainty", "Neighbors", "Network"])
        assert journeys.find_layout_faults(visitor, views) == {}
        journeys.check_upload_and_download(visitor, tmp_path)
        assert visitor.tab.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0
    assert edited.read_text() == "my edits"
