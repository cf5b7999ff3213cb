"""The web app's kernel provisioners, which pyproject.toml registers as entry points."""

import asyncio
import gc
import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.process import BaseProcess
from typing import Any

from jupyter_client.provisioning import LocalProvisioner

APP_MODULE = "wineclass.ui.app"  # importing it is most of a kernel's start-up time


class SubprocessProvisioner(LocalProvisioner):
    """Launches each kernel in a new interpreter."""

    async def send_signal(self, signum: int) -> None:
        # Jupyter sends SIGINT before a shutdown, at which each worker would print a traceback.
        if signum != signal.SIGINT:
            await super().send_signal(signum)


class ForkProvisioner(LocalProvisioner):
    """Forks each kernel from multiprocessing's fork server, which has imported `APP_MODULE`."""

    _kernel: BaseProcess | None = None

    @property
    def has_process(self) -> bool:
        return self._kernel is not None

    async def launch_kernel(self, cmd: list[str], **kwargs: Any) -> Any:
        context = multiprocessing.get_context("forkserver")
        arguments = cmd[cmd.index("ipykernel_launcher") + 1 :]
        kernel = context.Process(target=_run_kernel, args=(arguments, kwargs["cwd"]))
        await asyncio.to_thread(kernel.start)  # blocks until the fork server has imported the app
        self._kernel = kernel
        return self.connection_info

    async def poll(self) -> int | None:
        return self._kernel.exitcode if self._kernel else 0

    async def wait(self) -> int | None:
        while (exit_code := await self.poll()) is None:
            await asyncio.sleep(0.1)
        self._kernel = None
        return exit_code

    async def send_signal(self, signum: int) -> None:
        if self._kernel and self._kernel.pid and signum != signal.SIGINT:  # as above
            with suppress(ProcessLookupError):
                os.killpg(self._kernel.pid, signum)

    async def terminate(self, restart: bool = False) -> None:
        await self.send_signal(signal.SIGTERM)

    async def kill(self, restart: bool = False) -> None:
        await self.send_signal(signal.SIGKILL)


def start_fork_server() -> None:
    """Start the parent of all forked kernels, which imports the app in the background."""
    os.environ["PYTHONSAFEPATH"] = "1"  # files in the working directory must not shadow modules
    multiprocessing.set_forkserver_preload([__name__, "ipykernel.kernelapp", APP_MODULE])
    # The child inherits SIG_IGN, so Ctrl-C cannot interrupt its imports with a traceback.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, handler)


def _run_kernel(arguments: list[str], working_directory: str) -> None:
    from ipykernel.kernelapp import IPKernelApp

    gc.freeze()  # a collection would write to, and so copy, the pages shared with the parent
    os.setsid()
    threading.Thread(target=_exit_with_server, daemon=True).start()
    os.chdir(working_directory)
    IPKernelApp.launch_instance([*arguments, "--quiet"])


def _exit_with_server() -> None:
    """Wait until the web server's process exits, then end this kernel and its workers."""
    if server := multiprocessing.parent_process():
        server.join()
        os.killpg(0, signal.SIGTERM)
