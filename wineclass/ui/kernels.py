"""The lifetime of the web app's kernels: one per visitor, and a spare for the next visitor."""

import asyncio
import time
from typing import Any

from jupyter_server import CallContext
from jupyter_server.services.kernels.kernelmanager import AsyncMappingKernelManager
from tornado.ioloop import IOLoop
from tornado.web import HTTPError
from traitlets import Integer

from wineclass.ui.provisioners import APP_MODULE

PAGE_LOAD_TIMEOUT = 120  # seconds during which a page that is loading counts as connected
EVICTION_TIMEOUT = 120  # seconds disconnected, after which a full server may reassign a session
SPARE_DELAY = 2  # seconds; the next spare kernel starts after this visitor's page has loaded


class VisitorKernelManager(AsyncMappingKernelManager):
    """Caps the number of visitors, and culls a kernel by how long its tab has been disconnected.

    Jupyter culls by the kernel's last message, which is old for a spare kernel or a quiet tab.
    """

    max_visitors = Integer(config=True)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._last_seen: dict[str, float] = {}  # monotonic time, by the id of a visitor's kernel
        self._spare_id = ""
        self._start_lock = asyncio.Lock()
        IOLoop.current().add_callback(self._start_spare)

    async def start_kernel(self, **_: Any) -> str:  # type: ignore[override]
        """Return the id of a new visitor's kernel, or raise status 503 if the server is full."""
        async with self._start_lock:
            if len(self._last_seen) >= self.max_visitors:
                await self._evict_visitor()
            kernel_id = self._spare_id if await self._has_spare() else await self._launch_kernel()
            self._spare_id = ""
            self._last_seen[kernel_id] = time.monotonic() + PAGE_LOAD_TIMEOUT
        IOLoop.current().call_later(SPARE_DELAY, self._start_spare)
        return kernel_id

    def notify_disconnect(self, kernel_id: str) -> None:
        super().notify_disconnect(kernel_id)
        if kernel_id in self._last_seen:
            self._last_seen[kernel_id] = time.monotonic()

    async def cull_kernel_if_idle(self, kernel_id: str) -> None:
        if self._get_disconnected_seconds(kernel_id) > self.cull_idle_timeout:
            await self.shutdown_kernel(kernel_id)

    async def shutdown_kernel(  # type: ignore[override]
        self, kernel_id: str, *args: Any, **kwargs: Any
    ) -> None:
        self._last_seen.pop(kernel_id, None)
        if kernel_id in self and not self.get_kernel(kernel_id).shutting_down:
            await super().shutdown_kernel(kernel_id, *args, **kwargs)

    async def close(self) -> None:
        """Shut down every kernel, including one that is starting, and start no more."""
        await self._start_lock.acquire()  # never released
        # The spare has no state to clean up, and may be too busy importing to answer a request.
        shutdowns = [
            self.shutdown_kernel(kernel_id, now=kernel_id == self._spare_id)
            for kernel_id in self.list_kernel_ids()
        ]
        await asyncio.gather(*shutdowns, return_exceptions=True)

    def remove_kernel(self, kernel_id: str) -> Any:
        self._last_seen.pop(kernel_id, None)  # also called for a kernel that has died
        return super().remove_kernel(kernel_id)

    async def _launch_kernel(self, *arguments: str) -> str:
        # IPython's history is a SQLite file, for which simultaneous kernels would contend.
        extra_arguments = ["--HistoryManager.enabled=False", *arguments]
        return await super().start_kernel(cwd=self.root_dir, extra_arguments=extra_arguments)

    async def _has_spare(self) -> bool:
        return self._spare_id in self and await self.is_alive(self._spare_id)

    async def _start_spare(self) -> None:
        async with self._start_lock:
            if not await self._has_spare():
                preload = f"--IPKernelApp.exec_lines=import {APP_MODULE}"
                self._spare_id = await self._launch_kernel(preload)

    async def _evict_visitor(self) -> None:
        """Shut down the kernel of the tab that is reloading, or else of an abandoned tab."""
        kernel_id = CallContext.get(CallContext.JUPYTER_HANDLER).get_cookie("wineclass-unloading")
        if kernel_id not in self._last_seen:
            kernel_id = max(self._last_seen, key=self._get_disconnected_seconds)
            if self._get_disconnected_seconds(kernel_id) < EVICTION_TIMEOUT:
                raise HTTPError(503, "its limit of open tabs (%d)", self.max_visitors)
        await self.shutdown_kernel(kernel_id)

    def _get_disconnected_seconds(self, kernel_id: str) -> float:
        if kernel_id not in self._last_seen or self.kernel_model(kernel_id)["connections"]:
            return 0
        return time.monotonic() - self._last_seen[kernel_id]
