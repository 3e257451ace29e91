"""Rate limiting of requests and multi-matter scans, so that one server does not use up the office's rate limit."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar

from desktop.core.network.limiter import on_rate_limit

# Kosmos's proxy allows a whole office 10 requests a second, in bursts of 20.
REQUESTS_PER_SECOND = 8
BURST_SIZE = 12
SCAN_REQUESTS_PER_SECOND = 8
SCAN_BURST_SIZE = 12
RECOVERY_SECONDS = 2  # for the proxy's burst allowance to refill
MIN_SCAN_REQUESTS_PER_SECOND = 1
BACKOFF_DURATION_SECONDS = 120  # after the last rate-limit response
MAX_YIELD_SECONDS = 2  # so that one hung request cannot block a scan indefinitely
_POLL_INTERVAL_SECONDS = 0.05

_current_scan: ContextVar[object | None] = ContextVar("sweep", default=None)


class RateLimiter:
    """Limits the rate of all requests of one connection."""

    def __init__(self, url: str) -> None:
        self._is_limited = url.startswith("https:")  # plain HTTP is loopback, which has no rate-limiting proxy
        self._lock = asyncio.Lock()
        self._last_slot_time = 0.0

    async def acquire_slot(self) -> None:
        """Wait for the next slot. It is consumed only after the wait, so a cancelled call delays no other."""
        if self._is_limited:
            async with self._lock:
                slot_time = (
                    max(self._last_slot_time, time.monotonic() - BURST_SIZE / REQUESTS_PER_SECOND)
                    + 1 / REQUESTS_PER_SECOND
                )
                await asyncio.sleep(slot_time - time.monotonic())
                self._last_slot_time = slot_time


class ScanThrottle:
    """Throttles scans. There is one per connection, so concurrent scans share its rate."""

    def __init__(self) -> None:
        self._active_scans: set[object] = set()
        self._foreground_request_count = 0
        self._lock = asyncio.Lock()
        self._burst_remaining = SCAN_BURST_SIZE
        self._last_sent_at = time.monotonic()
        self._resume_at = -math.inf
        self._backoff_rate: float = SCAN_REQUESTS_PER_SECOND

    @property
    def _current_rate(self) -> float:
        if time.monotonic() >= self._resume_at + BACKOFF_DURATION_SECONDS:
            return SCAN_REQUESTS_PER_SECOND
        return self._backoff_rate

    @contextmanager
    def begin_scan(self) -> Iterator[None]:
        """Throttle every request in this context, including child tasks'. After exit, those are cancelled unsent."""
        if not self._active_scans:
            refill_count = int((time.monotonic() - self._last_sent_at) * self._current_rate)
            self._burst_remaining = min(self._burst_remaining + refill_count, SCAN_BURST_SIZE)
        scan = object()
        self._active_scans.add(scan)
        token = _current_scan.set(scan)
        try:
            yield
        finally:
            _current_scan.reset(token)
            self._active_scans.remove(scan)

    @asynccontextmanager
    async def track_request(self) -> AsyncIterator[None]:
        with on_rate_limit(self._reduce_rate):
            if scan := _current_scan.get():
                await self._wait_for_slot(scan)
                yield
                return
            self._foreground_request_count += 1
            try:
                yield
            finally:
                self._foreground_request_count -= 1

    def _reduce_rate(self) -> None:
        """Pause scans for `RECOVERY_SECONDS` and halve their rate. Concurrent rejections count once."""
        if time.monotonic() >= self._resume_at:
            self._backoff_rate = max(self._current_rate / 2, MIN_SCAN_REQUESTS_PER_SECOND)
            self._resume_at = time.monotonic() + RECOVERY_SECONDS
            self._burst_remaining = 0

    async def _wait_for_slot(self, scan: object) -> None:
        async with self._lock:
            if scan in self._active_scans and not self._burst_remaining:
                await asyncio.sleep(self._last_sent_at + 1 / self._current_rate - time.monotonic())
            if time.monotonic() < self._resume_at:
                await asyncio.sleep(self._resume_at - time.monotonic())
            deadline = time.monotonic() + MAX_YIELD_SECONDS
            while self._foreground_request_count and time.monotonic() < deadline:
                await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            if scan not in self._active_scans:  # a task that outlived its call, as those of a failed `gather` do
                raise asyncio.CancelledError
            self._burst_remaining = max(self._burst_remaining - 1, 0)
            self._last_sent_at = time.monotonic()
