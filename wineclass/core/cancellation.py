"""Cooperative cancellation, without a parameter on every function between a page and a loop.

The loops that long computations share call `raise_if_cancelled`. It does nothing unless a caller
has entered `cancel_on`.

>>> token = threading.Event()
>>> token.set()
>>> with cancel_on(token):
...     raise_if_cancelled()
Traceback (most recent call last):
    ...
wineclass.core.cancellation.Cancelled
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_token: ContextVar[threading.Event | None] = ContextVar("cancellation_token", default=None)


class Cancelled(BaseException):
    """Raised in a cancelled computation. Like KeyboardInterrupt, it passes `except Exception`."""


@contextmanager
def cancel_on(token: threading.Event | None) -> Iterator[None]:
    """Cancel the block once `token` is set. With None, it ignores an enclosing block's token."""
    with _token.set(token):
        yield


def raise_if_cancelled() -> None:
    if (token := _token.get()) is not None and token.is_set():
        raise Cancelled
