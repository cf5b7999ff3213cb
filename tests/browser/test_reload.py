"""A reloaded tab gets its work back, and nobody else does."""

from tests.browser import journeys
from tests.browser.driver import wait_until

COUNT_STORED_FILES = """() => new Promise((resolve) => {
    indexedDB.open("wineclass").onsuccess = ({ target }) => {
        const request = target.result.transaction("files").objectStore("files").count();
        request.onsuccess = () => resolve(request.result);
    };
})"""


def record_dialogs(visitor):
    dialog_types = []
    visitor.tab.on("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.dismiss()))
    return dialog_types


def test_reload_restores_the_work_in_that_tab_only(server, visitor, tmp_path):
    journeys.configure_table(visitor, tmp_path)
    for path in tmp_path.glob("*.csv"):
        path.unlink()
    dialog_types = record_dialogs(visitor)
    for _ in range(2):
        visitor.reload_page()
        visitor.page.get_by_text("Unpin from Compare").wait_for()
    journeys.check_configured_table(visitor)
    assert dialog_types == []

    other_tab = visitor.context.new_page()
    other_tab.goto(server[1])
    other_tab.get_by_text("178 samples").wait_for()
    other_tab.wait_for_timeout(2000)
    assert "first.csv" not in other_tab.content()
    other_tab.goto("about:blank")


def test_reload_after_expiry_deletes_the_work(visitor, tmp_path):
    journeys.configure_table(visitor, tmp_path)
    assert wait_until(lambda: visitor.tab.evaluate(COUNT_STORED_FILES) == 2)
    visitor.tab.add_init_script("{ const { now } = Date; Date.now = () => now() + 11 * 60_000; }")
    visitor.tab.reload()
    assert wait_until(lambda: visitor.tab.evaluate(COUNT_STORED_FILES) == 0)
    visitor.wait_until_idle()
    assert visitor.get_summary().startswith("178 samples")
    assert visitor.tab.evaluate("JSON.stringify(sessionStorage)").count("first.csv") == 0


def test_reload_asks_first_if_storage_fails(visitor, tmp_path):
    visitor.tab.evaluate("() => { indexedDB.open = () => { throw new Error('disabled'); }; }")
    journeys.configure_table(visitor, tmp_path)
    dialog_types = record_dialogs(visitor)
    with visitor.tab.expect_event("dialog"):
        visitor.tab.evaluate("location.reload()")
    assert dialog_types == ["beforeunload"]
    journeys.check_configured_table(visitor)
    visitor.tab.close()
