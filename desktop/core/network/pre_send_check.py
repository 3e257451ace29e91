"""A check that runs just before a write is sent, since token renewal and connecting can each take many seconds."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_check: ContextVar[tuple[object, Callable[[], None]] | None] = ContextVar("last_check", default=None)


@contextmanager
def register_pre_send_check(check: Callable[[], None]) -> Iterator[None]:
    """`check` raises to abort a write. It applies only to the current task, so OAuth token renewal is unaffected."""
    token = _check.set((asyncio.current_task(), check))
    try:
        yield
    finally:
        _check.reset(token)


def run_pre_send_check() -> None:
    if (registration := _check.get()) and registration[0] is asyncio.current_task():
        registration[1]()
