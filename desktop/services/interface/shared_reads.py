"""A read cache shared by writes that are validated together, so that a batch repeats no request."""

import time
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

CACHE_TTL_SECONDS = 30

_active_results: ContextVar[dict[Hashable, Any] | None] = ContextVar("shared_reads", default=None)


class SharedReads:
    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._created_at = time.time()  # the wall clock, since the monotonic clock stops during system sleep

    @property
    def age(self) -> float:
        return abs(time.time() - self._created_at)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if self.age > CACHE_TTL_SECONDS:
            self._results, self._created_at = {}, time.time()
        token = _active_results.set(self._results)
        try:
            yield
        finally:
            _active_results.reset(token)


async def read_shared[T](key: Hashable, read: Callable[[], Awaitable[T]]) -> T:
    """Cache `read` under `key`. Outside `SharedReads.in_use`, as in write verification, always call `read`."""
    results = _active_results.get()
    if results is None:
        return await read()
    if key not in results:
        results[key] = await read()
    result: T = results[key]
    return result
