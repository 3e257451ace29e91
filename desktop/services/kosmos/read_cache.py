"""In-memory cache of the listings that scans have read, so that the next scan can resume."""

import asyncio
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from desktop.services.kosmos.parsers.rows import ParsedRows

# The names of the write markers that are not a matter's id.
NO_MATTER_MARKER, ANY_MATTER_MARKER = "no-matter", "any-matter"


@dataclass(frozen=True)
class CachedRead:
    result: ParsedRows[Any]
    matter_id: int | None  # None for a result that a write to any matter can change
    started_at: float  # by the wall clock, which unlike the monotonic one advances while the computer sleeps
    ttl_seconds: float

    @property
    def age_seconds(self) -> float:
        return abs(time.time() - self.started_at)


class ReadCache:
    def __init__(self, rules: object = None) -> None:
        self.rules = rules  # in force when the entries were read
        self.unanswered_keys: set[Hashable] = set()
        self._entries: dict[Hashable, tuple[CachedRead, asyncio.TimerHandle]] = {}
        self._is_closed = False

    def get(self, key: Hashable) -> CachedRead | None:
        read, _ = self._entries.get(key, (None, None))
        return read if read and read.age_seconds < read.ttl_seconds else None

    def put(self, key: Hashable, read: CachedRead) -> None:
        self.remove(key)
        if not self._is_closed:
            self._entries[key] = read, asyncio.get_running_loop().call_later(read.ttl_seconds, self.remove, key)

    def remove(self, key: Hashable) -> None:
        if entry := self._entries.pop(key, None):
            entry[1].cancel()

    def remove_stale(self, write_times: Mapping[str, float]) -> None:
        """Remove each entry that was read before a write that can have changed it. `write_times` is by marker name."""
        last_write_time = max(write_times.values(), default=0)
        for key, (read, _) in list(self._entries.items()):
            matter_write_time = max(write_times.get(name, 0) for name in (str(read.matter_id), ANY_MATTER_MARKER))
            if read.started_at <= (last_write_time if read.matter_id is None else matter_write_time):
                self.remove(key)

    def close(self) -> None:
        """Clear the cache and ignore later `put` calls from scans that are still running."""
        self._is_closed = True
        for key in list(self._entries):
            self.remove(key)
