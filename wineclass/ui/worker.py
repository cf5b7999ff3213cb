"""The threads that do the dashboard's work, so that the kernel can always receive Stop."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from wineclass.core.cancellation import Cancelled, cancel_on

logger = logging.getLogger(__name__)


class Worker:
    """Runs one task at a time, and keeps only the newest of those that are waiting."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "wineclass-view")
        self._future: Future[None] | None = None
        self._latest_token = self._running_token = threading.Event()

    @property
    def is_cancelled(self) -> bool:
        """Whether the running task has been stopped or replaced."""
        return self._running_token.is_set()

    @property
    def is_replaced(self) -> bool:
        return self._running_token is not self._latest_token

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise Cancelled

    def submit(self, task: Callable[[], None], replace: bool = True) -> None:
        """Run `task` next. Unless `replace`, it shares the cancellation of the previous task."""
        if replace:
            previous, self._latest_token = self._latest_token, threading.Event()
            previous.set()
        if self._future is not None:
            self._future.cancel()
        self._future = self._executor.submit(self._run_task, task, self._latest_token)

    def stop(self) -> None:
        self._latest_token.set()

    def wait(self, timeout: float | None = None) -> None:
        if self._future is not None:
            self._future.result(timeout)

    def close(self) -> None:
        """Cancel all tasks and join the thread."""
        self.stop()
        self._executor.shutdown(cancel_futures=True)

    def _run_task(self, task: Callable[[], None], token: threading.Event) -> None:
        self._running_token = token
        with cancel_on(token):
            task()


class MessageQueue:
    """Handles the browser's messages in order, in a thread. Stop cancels the one being handled.

    A handler can be slow, such as one that reads a large file.
    """

    def __init__(self, handle_message: Callable[[dict[str, Any], Sequence[Any]], None]) -> None:
        self._executor = ThreadPoolExecutor(1, "wineclass-events")
        self._handle_message = handle_message
        self._token = threading.Event()

    def put(self, content: dict[str, Any], buffers: Sequence[Any]) -> None:
        if content.get("body", {}).get("event") == "stop":
            self._token.set()
        self._executor.submit(self._run_handler, content, buffers)

    def close(self) -> None:
        """Cancel all messages and join the thread."""
        self._token.set()
        self._executor.shutdown(cancel_futures=True)

    def _run_handler(self, content: dict[str, Any], buffers: Sequence[Any]) -> None:
        self._token = threading.Event()
        try:
            with cancel_on(self._token):
                self._handle_message(content, buffers)
        except Exception:  # nothing reads the future's result
            logger.exception("A message from the browser could not be handled")
