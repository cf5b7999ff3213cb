"""The web app's server: Voila, with defaults that are safe on a shared machine."""

import asyncio
import gzip
import logging
import os
import secrets
import shutil
import signal
import socket
import threading
import webbrowser
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
from tornado import ioloop, web
from traitlets.config import Config
from voila.app import Voila
from voila.tornado.handler import TornadoVoilaHandler

from wineclass.ui.kernels import USE_FORK, AppKernelManager, VisitorKernelManager
from wineclass.ui.notebooks import NOTEBOOK_DIRECTORY, NativeKernelSpecManager, start_precompilation
from wineclass.ui.widgets import read_plotly_script

TEMPLATE_DIRECTORY = Path(__file__).parent / "template"
PRECOMPILATION_DELAY = 10  # seconds; leaves the cores to the first page
CONTENT_SECURITY_POLICY = "default-src 'self' blob: data: 'unsafe-inline'; frame-ancestors 'self'"


class AppHandler(TornadoVoilaHandler):
    """Serves the app with a kernel of its own, or status 503 if the server is full."""

    @web.authenticated
    async def get(self, path: str | None = None) -> None:
        if path:
            self.redirect_to_file(path)
            return
        # Reading it sets the cookie without which a closing tab may not shut down its kernel.
        self.xsrf_token  # noqa: B018
        chunks = self.get_generator()
        # The kernel is counted by the time of the first chunk; until then, other requests wait.
        async with self.settings["admission_lock"]:
            if not await self.kernel_manager.admit_visitor(self.get_cookie("wineclass-unloading")):
                self.set_status(503)
                page = self.get_template("full.html")
                self.write(page.render(max_visitors=self.kernel_manager.max_visitors))
                return
            self.write(await anext(chunks))
        async for chunk in chunks:
            self.write(chunk)
            self.flush()

    def should_use_rendered_notebook(self, *_: Any) -> bool:
        # Voila would queue simultaneous visitors for a spare kernel that has not started yet.
        return self.kernel_manager.claim_spare_kernel()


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


class Server(Voila):
    """Voila with the app's template, handlers and shutdown."""

    def setup_template_dirs(self) -> None:
        super().setup_template_dirs()
        self.template_paths.insert(0, str(TEMPLATE_DIRECTORY))

    def init_handlers(self) -> list[Any]:
        script = gzip.compress(read_plotly_script(), compresslevel=4)
        return [
            (r"/plotly\.min\.js", ScriptHandler, {"compressed_script": script}),
            (r"/open/(.*)", TicketHandler),
            *(
                (path, AppHandler if handler is TornadoVoilaHandler else handler, *rest)
                for path, handler, *rest in super().init_handlers()
            ),
        ]

    def listen(self) -> None:
        loop = ioloop.IOLoop.current()
        for signal_number in signal.SIGINT, signal.SIGTERM:
            signal.signal(signal_number, lambda *_: self._schedule_exit(loop))
        loop.add_callback(self._print_urls)
        loop.call_later(PRECOMPILATION_DELAY, start_precompilation)
        super().listen()

    def launch_browser(self) -> None:
        ticket = secrets.token_urlsafe()
        self.app.settings["tickets"].add(ticket)
        url = f"http://127.0.0.1:{self.port}/open/{ticket}"
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    def _print_urls(self) -> None:
        suffix = f":{self.port}/?token={self.token}"
        click.echo(f"wineclass is running at http://127.0.0.1{suffix}")
        if self.ip != "127.0.0.1":
            click.echo(f"Others on your network open http://{socket.gethostname()}{suffix}")
        click.echo("Ctrl-C stops it.")

    def _schedule_exit(self, loop: Any) -> None:
        loop.asyncio_loop.call_soon_threadsafe(loop.add_callback, self._exit_process)

    async def _exit_process(self) -> None:
        """Shut down the kernels and exit, without Voila's wait for those that are starting."""
        logging.disable()  # a page that is being rendered would log the loss of its kernel
        manager = self.kernel_manager
        shutdowns = map(manager.shutdown_kernel, manager.list_kernel_ids())
        await asyncio.gather(*shutdowns, return_exceptions=True)
        shutil.rmtree(self.connection_dir, ignore_errors=True)
        try:
            click.echo("wineclass has stopped.")
        finally:
            os._exit(0)  # any remaining kernel watches this process, and exits with it


def run_server(
    *, port: int, open_browser: bool, classroom: bool, max_visitors: int, reconnect_timeout: int
) -> None:
    """Serve the app until SIGINT or SIGTERM. The parameters are those of `wineclass serve`."""
    if USE_FORK:
        from wineclass.ui.forking import start_fork_server

        start_fork_server()
    config = Config()
    config.VoilaConfiguration = Config(
        allow_template_override="NO",
        allow_theme_override="NO",
        file_allowlist=[],
        extension_allowlist=[],
        kernel_spec_manager_class=NativeKernelSpecManager,
        multi_kernel_manager_class=VisitorKernelManager,
        preheat_kernel=True,
        resources={"plotly_url": f"/plotly.min.js?v={version('plotly')}"},
    )
    config.VisitorKernelManager = Config(
        kernel_manager_class=f"{AppKernelManager.__module__}.{AppKernelManager.__name__}",
        max_visitors=max_visitors,
        cull_idle_timeout=reconnect_timeout,
        cull_interval=1,
        transport_encryption="auto",
        fill_delay=2,  # seconds; the next spare kernel starts after this page has loaded
    )
    # A restarted kernel would have no widgets, so a kernel that dies is reported to its tab.
    config.KernelRestarter = Config(restart_limit=0, time_to_dead=1)
    server = Server(
        config=config,
        config_file_paths=[],  # a voila.json must not override these settings
        notebook_path=str(NOTEBOOK_DIRECTORY / "app.ipynb"),
        ip="0.0.0.0" if classroom else "127.0.0.1",
        port=port,
        token=secrets.token_hex(24),
        open_browser=open_browser,
        log_level=logging.ERROR,
        tornado_settings={
            "admission_lock": asyncio.Lock(),
            "allow_remote_access": classroom,  # otherwise the Host header must be a local name
            "headers": {"Content-Security-Policy": CONTENT_SECURITY_POLICY},
            "tickets": set(),
            "xsrf_cookies": True,
            "log_function": lambda _: None,  # a logged URL would contain the token
        },
    )
    # Tornado warns about Jupyter's own WebSocket ping settings at the first connection.
    logging.getLogger("tornado.general").setLevel(logging.ERROR)
    server.initialize([])
    server.start()
