import json
import os

import pytest
from playwright.sync_api import expect

from tests.browser import driver

expect.set_options(timeout=120_000)


@pytest.fixture(scope="session")
def browser():
    if driver.CHROMIUM is None:
        abort_test = pytest.fail if os.environ.get("CI") else pytest.skip
        abort_test("Chromium is not on PATH: install it, or set CHROMIUM to its executable.")
    with driver.launch_chromium() as browser:
        yield browser


@pytest.fixture
def create_visitor(browser):
    """A function that opens a URL in a new `Visitor`, which is closed after the test."""
    visitors = []

    def create_visitor(url):
        visitors.append(driver.Visitor(browser, url))
        return visitors[-1]

    yield create_visitor
    for visitor in visitors:
        if not visitor.tab.is_closed():
            visitor.tab.goto("about:blank")  # unloading the page shuts down its kernel
        visitor.context.close()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The process and URL of a server whose working directory has files that it must ignore."""
    directory = tmp_path_factory.mktemp("home")
    (directory / "private.png").write_bytes(b"private")
    (directory / "voila.json").write_text('{"Voila": {"token": "", "ip": "0.0.0.0"}}')
    (directory / "kernels/python3").mkdir(parents=True)
    spec = {"argv": ["no-such-python"], "display_name": "other", "language": "python"}
    (directory / "kernels/python3/kernel.json").write_text(json.dumps(spec))
    env = os.environ | {"JUPYTER_PATH": str(directory)}
    with driver.run_server(cwd=directory, env=env) as process_and_url:
        yield process_and_url


@pytest.fixture
def visitor(server, create_visitor):
    """A visitor of `server` whose first page is painted."""
    visitor = create_visitor(server[1])
    visitor.wait_until_idle()
    yield visitor
    assert visitor.script_errors == visitor.external_requests == []
