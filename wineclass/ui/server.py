"""The web app's server: Voila, configured to be safe on a shared machine."""

import asyncio
import gzip
import logging
import os
import secrets
import shutil
import signal
import socket
import sys
import threading
import webbrowser
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
from jupyter_server.auth import PasswordIdentityProvider
from tornado import web
from traitlets.config import Config
from voila.app import Voila

from wineclass.ui.kernels import VisitorKernelManager
from wineclass.ui.notebooks import NOTEBOOK_DIRECTORY, NativeKernelSpecManager, start_precompilation
from wineclass.ui.provisioners import start_fork_server
from wineclass.ui.widgets import read_plotly_script

JUPYTER_DATA_DIRECTORY = Path(__file__).parent / "jupyter"  # Voila looks for templates in it
PRECOMPILATION_DELAY = 10  # seconds; leaves the cores to the first page
MIN_OPEN_FILES = 4096  # Jupyter Server's minimum; a visitor needs 14, and macOS allows 256
CONTENT_SECURITY_POLICY = "default-src 'self' blob: data: 'unsafe-inline'; frame-ancestors 'self'"


class TicketHandler(web.RequestHandler):
    """Exchanges a single-use ticket for the token: other users can read a browser's arguments."""

    def get(self, ticket: str) -> None:
        if ticket in self.settings["tickets"]:
            self.settings["tickets"].remove(ticket)
            self.redirect(f"/?token={self.settings['identity_provider'].token}")
        else:
            self.redirect("/")


class ScriptHandler(web.RequestHandler):
    """Serves one gzipped script. Its URL has its version, so browsers may keep it."""

    def initialize(self, compressed_script: bytes) -> None:
        self._compressed_script = compressed_script

    def get(self) -> None:
        self.set_header("Content-Type", "text/javascript; charset=utf-8")
        self.set_header("Content-Encoding", "gzip")
        self.set_header("Cache-Control", "max-age=31536000, immutable")
        self.write(self._compressed_script)


class AppIdentityProvider(PasswordIdentityProvider):
    """Jupyter's token authentication, with the two routes that need no token."""

    def get_handlers(self) -> list[Any]:
        script = gzip.compress(read_plotly_script(), compresslevel=4)
        return [
            *super().get_handlers(),
            (r"/open/(.*)", TicketHandler),
            (r"/plotly\.min\.js", ScriptHandler, {"compressed_script": script}),
        ]


def run_server(
    *,
    notebook: Path | None,
    use_fork: bool,
    port: int,
    open_browser: bool,
    classroom: bool,
    max_visitors: int,
    reconnect_timeout: int,
) -> None:
    """Serve `notebook`, or else the app, until SIGINT or SIGTERM, and then exit the process.

    `use_fork` selects the kernel provisioner. The other parameters are those of `wineclass serve`.
    """
    _raise_open_file_limit()
    if use_fork:
        start_fork_server()
    data_directories = [str(JUPYTER_DATA_DIRECTORY), os.environ.get("JUPYTER_PATH")]
    os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, data_directories))
    config = Config()
    config.VoilaConfiguration = Config(
        template="lesson" if notebook else "wineclass",
        allow_template_override="NO",
        allow_theme_override="NO",
        file_allowlist=[],
        kernel_spec_manager_class=NativeKernelSpecManager,
        multi_kernel_manager_class=VisitorKernelManager,
        resources={"plotly_url": f"/plotly.min.js?v={version('plotly')}"},
    )
    config.VisitorKernelManager = Config(
        max_visitors=max_visitors,
        cull_idle_timeout=reconnect_timeout,
        cull_interval=1,
        transport_encryption="auto",
    )
    provisioner_name = "wineclass-fork" if use_fork else "wineclass-subprocess"
    config.KernelProvisionerFactory = Config(default_provisioner_name=provisioner_name)
    # A restarted kernel would have no widgets, so a kernel that dies is reported to its tab.
    config.KernelRestarter = Config(restart_limit=0, time_to_dead=1)
    ticket = secrets.token_urlsafe()
    server = Voila(
        config=config,
        config_file_paths=[],  # a voila.json must not override these settings
        notebook_path=str(notebook or NOTEBOOK_DIRECTORY / "app.ipynb"),
        ip="0.0.0.0" if classroom else "127.0.0.1",
        port=port,
        token=secrets.token_hex(24),
        identity_provider_class=AppIdentityProvider,
        open_browser=False,  # Voila's own URL has no token
        log_level=logging.ERROR,
        tornado_settings={
            "allow_remote_access": classroom,  # otherwise the Host header must be a local name
            "headers": {"Content-Security-Policy": CONTENT_SECURITY_POLICY},
            "tickets": {ticket},
            "xsrf_cookies": True,
            "log_function": lambda _: None,  # a logged URL would contain the token
        },
    )
    # Tornado warns about Jupyter's own WebSocket ping settings at the first connection.
    logging.getLogger("tornado.general").setLevel(logging.ERROR)
    server.initialize([])
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)  # Voila runs this loop

    def schedule_exit(*_: object) -> None:
        asyncio.run_coroutine_threadsafe(_exit_process(server), loop)

    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, schedule_exit)
    loop.call_soon(_announce_server, server, ticket if open_browser else None)
    loop.call_later(PRECOMPILATION_DELAY, start_precompilation)
    server.start()


def _raise_open_file_limit() -> None:
    if sys.platform != "win32":
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        soft_limit = max(soft_limit, min(MIN_OPEN_FILES, hard_limit))
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))


def _announce_server(server: Voila, ticket: str | None) -> None:
    """Print the server's addresses, and open the browser if there is a `ticket`."""
    suffix = f":{server.port}/?token={server.token}"
    click.echo(f"wineclass is running at http://127.0.0.1{suffix}")
    if server.ip != "127.0.0.1":
        click.echo(f"Others on your network open http://{socket.gethostname()}{suffix}")
    click.echo("Ctrl-C stops it.")
    if ticket:
        url = f"http://127.0.0.1:{server.port}/open/{ticket}"
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


async def _exit_process(server: Voila) -> None:
    """Shut down the kernels and exit, without waiting for the pages that are being rendered."""
    logging.disable()  # such a page would log the loss of its kernel
    await server.kernel_manager.close()
    shutil.rmtree(server.connection_dir, ignore_errors=True)
    try:
        click.echo("wineclass has stopped.")
    finally:
        os._exit(0)  # any remaining kernel watches this process, and exits with it
