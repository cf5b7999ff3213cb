"""Access control, start-up and shutdown of `wineclass serve`."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

import wineclass as wc
from tests.browser.driver import (
    WINECLASS,
    find_free_port,
    find_kernels,
    is_alive,
    run_process,
    run_server,
    wait_until,
)


class NoRedirectHandler(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


def fetch_url(url, **headers):
    opener = urllib.request.build_opener(NoRedirectHandler, urllib.request.ProxyHandler({}))
    try:
        return opener.open(urllib.request.Request(url, headers=headers), timeout=60)
    except urllib.error.HTTPError as response:
        return response


def test_serve_rejects_execute_requests(visitor, tmp_path):
    send_requests = """async (code) => {
        const { kernelId } = document.body.dataset;
        const socket = new WebSocket(`ws://${location.host}/api/kernels/${kernelId}/channels`);
        await new Promise((resolve) => (socket.onopen = resolve));
        const answered = new Promise((resolve) => (socket.onmessage = ({ data }) =>
            JSON.parse(data).parent_header.msg_id === "comm_info_request" && resolve()));
        for (const msg_type of ["execute_request", "comm_info_request"]) {
            const header = { msg_id: msg_type, msg_type, session: "s", version: "5.3" };
            const rest = { parent_header: {}, metadata: {}, channel: "shell" };
            socket.send(JSON.stringify({ header, content: { code, silent: true }, ...rest }));
        }
        await answered;
    }"""
    visitor.tab.evaluate(send_requests, f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert not (tmp_path / "ran").exists()


def test_serve_defaults_are_private(server):
    process, url = server
    root, _, token = url.partition("?")
    sockets = process.net_connections()
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
    assert fetch_url(root).headers["Location"].startswith("/login")
    assert fetch_url(f"{root}?token=wrong").headers["Location"].startswith("/login")
    assert fetch_url(url, Host="classroom.example").status == 403
    for name in "private.png", "app.ipynb":
        assert fetch_url(f"{root}voila/files/{name}?{token}").status == 403


def test_serve_opens_the_browser_with_a_single_use_ticket(tmp_path):
    opened, script = tmp_path / "opened", tmp_path / "browser.py"
    script.write_text(f"import sys; open({str(opened)!r}, 'w').write(sys.argv[1])")
    env = os.environ | {"BROWSER": f"'{sys.executable}' '{script}' %s"}
    with run_process([*WINECLASS, "serve", "--port", find_free_port()], env=env) as (_, url):
        assert wait_until(lambda: opened.exists() and opened.read_text())
        assert fetch_url(opened.read_text()).headers["Location"] == f"/?{urlsplit(url).query}"
        assert fetch_url(opened.read_text()).headers["Location"] == "/"


def test_serve_classroom_needs_the_token_and_raises_the_open_file_limit():
    with_macos_limit = ["sh", "-c", 'ulimit -S -n 256 && exec "$@"', "sh", *WINECLASS]
    with run_server("--classroom", wineclass=with_macos_limit) as (process, url):
        assert process.rlimit(psutil.RLIMIT_NOFILE)[0] == 4096
        assert fetch_url(url, Host="classroom.example").status == 200
        assert fetch_url(url.partition("?")[0], Host="classroom.example").status == 302


def test_serve_file_applies_the_reading_options(create_visitor, tmp_path):
    iris = wc.load_iris()
    table = iris.X.assign(Species=iris.y, Site=["a", "b"] * 75)
    table.to_csv(tmp_path / "iris.csv", sep=";", decimal=",")
    with run_server("iris.csv", "--label", "Site", cwd=tmp_path) as (_, url):
        visitor = create_visitor(url)
        visitor.wait_until_idle()
        assert visitor.get_summary().startswith("150 samples in 2 classes, with 4 features")


def test_serve_encrypts_kernel_traffic_and_leaves_no_process_when_killed(tmp_path):
    with run_server(env=os.environ | {"TMPDIR": str(tmp_path)}) as (process, url):
        fetch_url(url).read()
        connection_files = list(Path(tmp_path).glob("voila_*/kernel-*.json"))
        assert connection_files
        assert all(json.loads(path.read_text())["curve_publickey"] for path in connection_files)
        kernels = find_kernels(process)
        process.kill()
        assert kernels
        assert wait_until(lambda: not any(map(is_alive, kernels)), timeout=20)


@pytest.mark.parametrize("stage", ["importing", "starting the kernel", "serving"])
def test_serve_exits_on_ctrl_c_with_one_line(stage):
    command = [*WINECLASS, "serve", "--no-browser", "--port", str(find_free_port())]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = psutil.Popen(command, start_new_session=True, **pipes)
    try:
        if stage == "importing":
            while not any("zmq" in region.path for region in process.memory_maps()):
                time.sleep(0.01)
        else:
            url = process.stdout.readline().split()[-1]
            if stage == "serving":
                fetch_url(url).read()
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        output = process.communicate(timeout=60)[0]  # also waits for every child to close the pipe
    finally:
        if process.poll() is None:
            process.kill()
    expected = "Aborted!" if stage == "importing" else "wineclass has stopped."
    assert output.replace("Ctrl-C stops it.", "").strip() == expected
