"""Notifies a throttle of rate-limited requests, which the HTTP client otherwise retries transparently."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[], None] | None] = ContextVar("rate limit listener", default=None)


@contextmanager
def on_rate_limit(listener: Callable[[], None]) -> Iterator[None]:
    """Call `listener` for each rate-limited request in this context, including child tasks."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_rate_limit() -> None:
    if listener := _listener.get():
        listener()
