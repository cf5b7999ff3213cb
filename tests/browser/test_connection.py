"""What a tab shows when its connection, its kernel or its server is lost, or the server is full."""

import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.browser.driver import (
    find_free_port,
    find_kernels,
    is_alive,
    run_process,
    run_server,
    signal_processes,
    wait_until,
)
from tests.ui.user import make_table

ROOT = Path(__file__).parents[2]
# Suspends the kernels just before the first page load sends its request for the widget's assets.
DELAY_STATE_REQUEST = """
const send = WebSocket.prototype.send;
WebSocket.prototype.send = async function (data) {
    const text = new TextDecoder().decode(data);
    if (text.includes('"assets"') && !sessionStorage.stateRequested) {
        await suspendKernels();
        sessionStorage.stateRequested = true;
    }
    send.call(this, data);
};
"""


class Proxy:
    """A TCP relay to a local server. While `is_down` is set, it silently discards all traffic."""

    def __init__(self, url):
        self.server_port = urlsplit(url).port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self.server_port}", f":{self.listener.getsockname()[1]}")
        self.is_down = False
        self.sockets = []
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def close_connections(self):
        while self.sockets:
            with self.sockets.pop() as connection, suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self.server_port))
                self.sockets += [client, server]
                for pair in (client, server), (server, client):
                    threading.Thread(target=self._relay_bytes, args=pair, daemon=True).start()

    def _relay_bytes(self, source, destination):
        with suppress(OSError):
            while data := source.recv(2**16):
                if not self.is_down:
                    destination.sendall(data)
            destination.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def create_proxy():
    proxies = []
    yield lambda url: proxies.append(Proxy(url)) or proxies[-1]
    for proxy in proxies:
        proxy.listener.close()
        proxy.close_connections()


def get_metric_select(visitor):
    return visitor.get_field("Metric").locator("select")


def assert_disconnected(visitor, text="connection to the server is lost"):
    banner = visitor.tab.get_by_role("alert").filter(has_text=text)
    expect(banner).to_be_visible()
    select = visitor.tab.locator(".wc-app select").first
    assert not select.evaluate("select => (select.focus(), select === document.activeElement)")


def assert_responsive(visitor, metric):
    expect(visitor.tab.locator("#wc-connection")).to_be_hidden()
    summary = visitor.get_summary()
    get_metric_select(visitor).select_option(metric)
    expect(visitor.page.locator(".wc-sentence")).not_to_have_text(summary)
    script = visitor.page.locator("dialog[open] pre")
    visitor.wait_until_idle()
    visitor.page.get_by_text("Copy as Python").click()
    expect(script).to_contain_text(metric)
    visitor.tab.keyboard.press("Escape")


def open_neighbors(create_visitor, url):
    visitor = create_visitor(url)
    visitor.wait_until_idle()
    visitor.open_page("Neighbors")
    return visitor


def test_banner_appears_in_an_outage_and_clears(server, create_visitor, create_proxy):
    proxy = create_proxy(server[1])
    visitor = open_neighbors(create_visitor, proxy.url)
    metric, summary = get_metric_select(visitor).input_value(), visitor.get_summary()
    # The banner must not wait for a request to time out, so no request does.
    visitor.tab.evaluate("() => { AbortSignal.timeout = () => new AbortController().signal; }")
    proxy.is_down = True
    get_metric_select(visitor).select_option("cosine")  # the kernel never receives this
    assert_disconnected(visitor)
    proxy.is_down = False
    proxy.close_connections()
    expect(get_metric_select(visitor)).to_have_value(metric)
    assert visitor.get_summary() == summary
    assert_responsive(visitor, "cityblock")


def test_banner_appears_when_the_kernel_dies(create_visitor):
    with run_server() as (process, url):
        visitor = create_visitor(url)
        visitor.wait_until_idle()
        for kernel in find_kernels(process):  # the spare one too
            kernel.kill()
        assert_disconnected(visitor, "this session has ended")
        with visitor.tab.expect_navigation():
            visitor.tab.get_by_role("button", name="Reload").click()
        visitor.wait_until_idle()
        expect(visitor.tab.locator("#wc-connection")).to_be_hidden()
        process.terminate()
        assert_disconnected(visitor)


def test_reload_ends_its_kernel_and_banner_appears_under_jupyter_server(create_visitor):
    """Binder runs Voila as an extension, which finds the template in Jupyter's data path."""
    port, prefix = find_free_port(), "/user/visitor/"
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", f"--port={port}"]
    command += [f"--ServerApp.base_url={prefix}", "--IdentityProvider.token=binder"]
    env = os.environ | {"JUPYTER_PATH": str(ROOT / "wineclass/ui/jupyter")}
    with run_process(command, cwd=ROOT, env=env) as (process, _):
        url = f"http://127.0.0.1:{port}{prefix}voila/render/dashboards/app.ipynb?token=binder"
        visitor = open_neighbors(create_visitor, url)
        assert_responsive(visitor, "cityblock")
        [kernel] = find_kernels(process)
        visitor.tab.reload()
        visitor.wait_until_idle()
        assert wait_until(lambda: not is_alive(kernel), timeout=30)
        process.terminate()  # Jupyter answers the page until its kernel has exited
        assert_disconnected(visitor)


def test_kernel_is_culled_by_time_disconnected_not_time_idle(create_visitor, create_proxy):
    timeout = 12
    with run_server("--reconnect-timeout", timeout) as (process, url):
        [kernel] = wait_until(lambda: find_kernels(process))
        proxy = create_proxy(url)
        time.sleep(timeout + 1)  # the spare kernel is now older than the timeout
        visitor = open_neighbors(create_visitor, proxy.url)
        visitor.tab.wait_for_timeout(1000 * (timeout + 1))  # and now the tab is idle for longer
        proxy.is_down = True
        proxy.close_connections()
        assert_disconnected(visitor)
        visitor.tab.wait_for_timeout(2000)
        proxy.is_down = False
        proxy.close_connections()
        assert_responsive(visitor, "cityblock")
        proxy.is_down = True
        proxy.close_connections()
        assert wait_until(lambda: not is_alive(kernel))


def test_full_server_admits_a_reload_and_then_the_next_visitor(create_visitor):
    with run_server("--max-visitors", 1) as (_, url):
        first = create_visitor(url)
        first.wait_until_idle()
        second = create_visitor(url)
        expect(second.tab.get_by_role("heading")).to_have_text("wineclass is full")
        assert first.tab.reload().status == 200
        first.wait_until_idle()
        first.tab.goto("about:blank")
        second.page.locator(".js-plotly-plot").first.wait_for()


def test_full_server_gives_a_disconnected_tabs_slot_to_the_next_visitor(
    create_visitor, create_proxy
):
    code = "import wineclass.cli, wineclass.ui.kernels as kernels; kernels.EVICTION_TIMEOUT = 1"
    command = [sys.executable, "-c", f"{code}; wineclass.cli.main()"]
    with run_server("--max-visitors", 1, wineclass=command) as (_, url):
        proxy = create_proxy(url)
        first = open_neighbors(create_visitor, proxy.url)
        proxy.is_down = True
        proxy.close_connections()
        create_visitor(url).page.locator(".js-plotly-plot").first.wait_for()
        proxy.is_down = False
        proxy.close_connections()
        expect(first.tab.locator("#wc-connection")).to_contain_text("has ended")


def test_simultaneous_visitors_are_all_painted(server, create_visitor):
    for visitor in [create_visitor(server[1]) for _ in range(4)]:
        visitor.get_card("pair").locator(".js-plotly-plot").wait_for()


def test_banner_appears_when_the_app_cannot_start(create_visitor, tmp_path):
    make_table().to_csv(path := tmp_path / "table.csv", index=False)
    with run_server(path) as (_, url):
        path.unlink()
        visitor = create_visitor(url)
        banner = visitor.tab.get_by_text("could not start")
        banner.or_(visitor.page).wait_for()
        visitor.tab.reload()  # the first kernel may have read the file in time
        expect(banner).to_be_visible()


def test_kernel_survives_a_cancelled_reload_and_ends_with_its_tab(server, visitor):
    visitor.open_page("Neighbors")
    visitor.tab.evaluate("addEventListener('beforeunload', (event) => event.preventDefault())")
    with visitor.tab.expect_event("dialog") as prompt:
        visitor.tab.evaluate("setTimeout(() => location.reload())")
    prompt.value.dismiss()
    assert_responsive(visitor, "cityblock")

    kernels = find_kernels(server[0])
    visitor.tab.on("dialog", lambda dialog: dialog.accept())
    visitor.tab.close(run_before_unload=True)
    other_tab = visitor.context.new_page()  # Playwright handles the dialog only while it is called
    assert wait_until(lambda: other_tab.title() or not all(map(is_alive, kernels)), timeout=30)


@pytest.mark.parametrize("fault", ["slow kernel", "dropped connection"])
def test_page_loads_despite_a_fault_during_the_load(fault, server, create_visitor, create_proxy):
    proxy = create_proxy(server[1])
    visitor = create_visitor("about:blank")
    kernels = []

    def suspend_kernels(*_):
        kernels.extend(find_kernels(server[0]))
        signal_processes(kernels, signal.SIGSTOP)

    visitor.tab.expose_function("suspendKernels", suspend_kernels)
    visitor.tab.add_init_script(DELAY_STATE_REQUEST)
    try:
        visitor.tab.goto(proxy.url, wait_until="commit")
        visitor.tab.wait_for_function("() => sessionStorage.stateRequested")
        visitor.tab.wait_for_timeout(5000)
        if fault == "dropped connection":
            proxy.is_down = True
    finally:
        signal_processes(kernels, signal.SIGCONT)
    if fault == "dropped connection":
        visitor.tab.wait_for_timeout(2000)
        proxy.is_down = False
        proxy.close_connections()
    visitor.page.locator(".js-plotly-plot").first.wait_for()


def test_banner_appears_when_a_script_fails_to_download(server, create_visitor):
    visitor = create_visitor("about:blank")
    visitor.tab.route("**/plotly.min.js*", lambda route: route.abort())
    visitor.tab.goto(server[1], wait_until="commit")
    expect(visitor.tab.get_by_role("button", name="Reload")).to_be_visible()
