"""Server processes and a Chromium page driver, shared by the tests and the benchmarks."""

import os
import queue
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import psutil

WINECLASS = [sys.executable, "-m", "wineclass"]
if os.environ.get("TEST_WITHOUT_FORK"):  # kernels then start as on macOS and Windows
    _DISABLE_FORK = "import wineclass.cli; wineclass.cli.serve.USE_FORK = False"
    WINECLASS = [sys.executable, "-c", f"{_DISABLE_FORK}; wineclass.cli.main()"]
CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
VIEWPORT = {"width": 1366, "height": 768}

# The page cancels this event while an upload is not yet stored for a reload.
IS_WORK_STORED = "dispatchEvent(new Event('beforeunload', { cancelable: true }))"


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout=60):
    """Poll `condition` until it is true or `timeout` seconds pass; return its last value."""
    deadline = time.monotonic() + timeout
    while not (result := condition()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return result


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def signal_processes(processes, signal_number):
    """Send the signal to those that still exist: the previous test's kernel may be exiting."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal_number)


@contextmanager
def run_process(command, **popen_options):
    """Yield the process and the first local URL that it prints; terminate it on exit."""
    process = psutil.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        **popen_options,
    )
    urls = queue.Queue()
    process.output_lines = []

    def read_output():
        for line in process.stdout:
            process.output_lines.append(line)
            if match := re.search(r"http://(127\.0\.0\.1|localhost):\d+\S*", line):
                urls.put(match[0])
        urls.put(None)

    threading.Thread(target=read_output, daemon=True).start()
    try:
        url = urls.get(timeout=120)
        assert url, "".join(process.output_lines)
        # Jupyter prints its URL before it binds the port.
        assert wait_until(lambda: is_listening(urlsplit(url).port))
        yield process, url
    finally:
        if process.poll() is None:
            children = process.children(recursive=True)
            process.terminate()
            process_tree = [process, *children]
            wait_until(lambda: not any(map(is_alive, process_tree)), timeout=10)
            signal_processes(process_tree, signal.SIGKILL)
            process.wait()


def run_server(*arguments, wineclass=WINECLASS, **popen_options):
    """Run `wineclass serve` on a free port, as `run_process` does."""
    command = [*wineclass, "serve", "--no-browser", "--port", find_free_port(), *arguments]
    return run_process(command, **popen_options)


def run_lab(directory):
    """Run `wineclass lab` in `directory`, with its own Jupyter settings, as `run_process` does."""
    home = {f"JUPYTER_{kind}_DIR": str(directory / ".jupyter") for kind in ("CONFIG", "DATA")}
    command = [*WINECLASS, "lab", "--no-browser", "--allow-root", "--port", find_free_port()]
    return run_process(command, cwd=directory, env=os.environ | home)


def find_kernels(server):
    """Return the server's kernel processes: the descendants that lead a session of their own."""
    kernels = []
    for process in server.children(recursive=True):
        with suppress(ProcessLookupError):  # the process has exited since it was listed
            if os.getsid(process.pid) == process.pid:
                kernels.append(process)
    return kernels


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)


class Visitor:
    """One tab in its own browser context. It records script errors and external requests."""

    def __init__(self, browser, url):
        self.url = url
        self.context = browser.new_context(viewport=VIEWPORT)
        self.context.set_default_timeout(90_000)
        self.tab = self.context.new_page()
        self.script_errors, self.external_requests = [], []
        self.tab.on("pageerror", lambda error: self.script_errors.append(str(error)))
        self.tab.on("request", self._record_request)
        self.tab.goto(url, wait_until="commit")
        self.page = self.tab.locator(".wc-page:not(.wc-hidden)")

    def _record_request(self, request):
        if urlsplit(request.url).hostname not in (None, "127.0.0.1", "localhost"):
            self.external_requests.append(request.url)

    def open_page(self, title):
        self._select_tab("wc-tabs", "page", title)

    def open_view(self, title):
        self._select_tab("wc-subtabs", "view", title)

    def _select_tab(self, css_class, kind, title):
        self.tab.locator(f".{css_class} button", has_text=re.compile(rf"^\s*{title}\s*$")).click()
        self.tab.locator(f".wc-{kind}-{title.lower().replace(' ', '-')}:not(.wc-hidden)").wait_for()
        self.wait_until_idle()

    def wait_until_idle(self):
        """Wait until the visible page has had a summary and no pending work for 700 ms.

        The page marks an unanswered request after 500 ms. Frames are counted too, since time also
        passes while the main thread is blocked.
        """
        self.tab.wait_for_function(
            """token => {
                const page = document.querySelector(".wc-page:not(.wc-hidden)");
                const idle = page?.querySelector(":not(.wc-busy) > * > .wc-sentence:not(:empty)")
                    && !page.closest(".wc-waiting, .wc-restoring")
                    && (window.Plotly || !page.querySelector(".wc-plot:not([hidden])"));
                const now = Date.now();
                if (!idle || window.idle?.token !== token) {
                    window.idle = { token, since: now, frameCount: 0 };
                }
                return ++window.idle.frameCount > 10 && now - window.idle.since > 700;
            }""",
            arg=os.urandom(4).hex(),
        )

    def reload_page(self):
        """Reload once the work is stored, when the page no longer asks for confirmation."""
        self.tab.wait_for_function(f"() => {IS_WORK_STORED}")
        self.tab.reload()

    def get_field(self, label):
        return self.page.locator(".wc-field").filter(has=self.tab.get_by_text(label, exact=True))

    def select_option(self, label, option):
        self.get_field(label).locator("select").select_option(option)
        self.wait_until_idle()

    def set_slider(self, label, value):
        readout = self.get_field(label).locator("[type=number]")
        readout.fill(str(value))
        readout.press("Enter")
        self.wait_until_idle()

    def upload_file(self, path, index=0):
        self.page.locator("input[type=file]").nth(index).set_input_files(path)
        self.page.locator(".wc-upload > button:disabled").wait_for(state="detached")
        self.wait_until_idle()

    def get_card(self, name):
        return self.page.locator(f"[data-card={name}]")

    def get_traces(self, card_name):
        return self.get_card(card_name).locator(".js-plotly-plot").evaluate("plot => plot.data")

    def get_confusion_counts(self):
        return self.get_traces("confusion")[0]["meta"]["counts"]

    def click_point(self, card_name, x, y):
        """Click the data coordinates (`x`, `y`) of the chart's first axes."""
        plot = self.get_card(card_name).locator(".js-plotly-plot")
        position = plot.evaluate(
            """({ _fullLayout: { xaxis, yaxis } }, [x, y]) =>
                ({ x: xaxis._offset + xaxis.l2p(x), y: yaxis._offset + yaxis.l2p(y) })""",
            [x, y],
        )
        plot.hover(position=position)
        plot.click(position=position)
        self.wait_until_idle()

    def download_file(self, button):
        with self.tab.expect_download() as download:
            button.click()
        return download.value.path().read_bytes()

    def get_summary(self):
        return self.page.locator(".wc-sentence").inner_text()
