"""A smoke test in Firefox, through WebDriver BiDi: Playwright cannot drive Firefox ESR."""

import itertools
import json
import os
import shutil
import subprocess
from contextlib import closing

import pytest
import websocket

import wineclass as wc
from tests.browser.driver import IS_WORK_STORED, VIEWPORT, find_kernels, is_alive, wait_until
from tests.ui.user import make_table

FIREFOX = shutil.which("firefox") or shutil.which("firefox-esr")
PAGE = ".wc-page:not(.wc-hidden)"


class FirefoxTab:
    """The first tab of a BiDi session. It records script errors."""

    def __init__(self, socket):
        self._socket, self._ids, self.script_errors = socket, itertools.count(), []
        self._send_request("session.new", capabilities={})
        self._send_request("session.subscribe", events=["log.entryAdded"])
        self._context = self._send_request("browsingContext.getTree")["contexts"][0]["context"]
        self.send_command("browsingContext.setViewport", viewport=VIEWPORT)

    def _send_request(self, method, **params):
        request_id = next(self._ids)
        self._socket.send(json.dumps({"id": request_id, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv())).get("id") != request_id:
            if message["params"].get("type") == "javascript":
                self.script_errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def send_command(self, method, **params):
        return self._send_request(method, context=self._context, **params)

    def evaluate(self, expression):
        """Return BiDi's description of the value, which is empty if the expression throws."""
        options = {"target": {"context": self._context}, "awaitPromise": False}
        reply = self._send_request("script.evaluate", expression=expression, **options)
        return reply.get("result", {})

    def read_property(self, selector, path):
        expression = f"JSON.stringify(document.querySelector({selector!r}).{path})"
        return json.loads(self.evaluate(expression).get("value", "null"))

    def wait_for_summary(self, text):
        selector = f"{PAGE} :not(.wc-busy) > * > .wc-sentence"
        assert wait_until(lambda: text in (self.read_property(selector, "innerText") or "-"))

    def click_element(self, expression):
        assert wait_until(lambda: self.evaluate(expression).get("type") == "node"), expression
        origin = {"type": "element", "element": self.evaluate(expression)}
        actions = [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}]
        actions += [{"type": name, "button": 0} for name in ("pointerDown", "pointerUp")]
        mouse = {"type": "pointer", "id": "mouse", "actions": actions}
        self.send_command("input.performActions", actions=[mouse])

    def open_page(self, title):
        buttons = "[...document.querySelectorAll('.wc-tabs button')]"
        self.click_element(f"{buttons}.find((button) => button.innerText.trim() === {title!r})")
        selector = f".wc-page-{title.lower().replace(' ', '-')}:not(.wc-hidden)"
        assert wait_until(lambda: self.read_property(selector, "className"))


@pytest.fixture
def firefox(tmp_path):
    if FIREFOX is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Firefox is not on PATH.")
    # Without DNS, Firefox's background services cannot contact their hosts.
    (tmp_path / "user.js").write_text('user_pref("network.dns.disabled", true);')
    command = [FIREFOX, "--headless", "--profile", tmp_path, "--remote-debugging-port", "0"]
    address_file = tmp_path / "WebDriverBiDiServer.json"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT) as process:
        try:
            assert wait_until(lambda: address_file.exists() and "}" in address_file.read_text())
            url = "ws://{ws_host}:{ws_port}/session".format(**json.loads(address_file.read_text()))
            with closing(websocket.create_connection(url, 90, suppress_origin=True)) as socket:
                yield FirefoxTab(socket)
        finally:
            process.terminate()


def test_firefox_draws_clicks_uploads_and_restores(firefox, server, tmp_path):
    firefox.send_command("browsingContext.navigate", url=server[1], wait="complete")
    for page in "K-means", "Network", "Uncertainty", "Neighbors":
        firefox.open_page(page)
        assert wait_until(lambda: firefox.read_property(f"{PAGE} .js-plotly-plot", "data.length"))

    # The middle of the plot area is k = 13, between 1 and 25.
    firefox.wait_for_summary("test rows correct")
    firefox.click_element(f"document.querySelector('{PAGE} [data-card=by_k] .nsewdrag')")
    train, _, test = wc.random_split(wc.load_wine(), 0)
    model = wc.fit_model(wc.Method("neighbors", n_neighbors=13), train)
    expected = wc.confusion(test.y, model.predict(test)).to_numpy().tolist()
    plot = f"{PAGE} [data-card=confusion] .js-plotly-plot"
    assert wait_until(lambda: firefox.read_property(plot, "data[0].meta.counts") == expected)
    assert wait_until(lambda: firefox.read_property(f"{PAGE} [type=range]", "value") == "13")

    make_table().to_csv(path := tmp_path / "mine.csv", index=False)
    firefox.open_page("Your table")
    file_input = firefox.evaluate(f"document.querySelector('{PAGE} [type=file]')")
    firefox.send_command("input.setFiles", element=file_input, files=[str(path)])
    firefox.wait_for_summary("mine.csv: 90 labelled rows")
    assert wait_until(lambda: firefox.evaluate(IS_WORK_STORED).get("value"))
    kernels = find_kernels(server[0])
    firefox.send_command("browsingContext.reload", wait="complete")
    firefox.wait_for_summary("mine.csv: 90 labelled rows")
    assert wait_until(lambda: not all(map(is_alive, kernels)), timeout=30)
    firefox.send_command("browsingContext.navigate", url="about:blank", wait="complete")
    assert firefox.script_errors == []
