"""Paging of long results. All pages of one read come from the same snapshot."""

import asyncio
import re
import sys
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field

from desktop.core.access.rules import Rules
from desktop.core.errors import InvalidInputError
from desktop.services.interface.size_limit import SizeLimit

CACHE_TTL_SECONDS = 300
MAX_CACHE_BYTES = 128_000_000
MAX_FINGERPRINT_COUNT = 500
MIN_CACHED_LENGTH = 2_000  # in characters; a shorter text fits every host's size limit
MAX_HEADING_LENGTH = 1_200
_MARKER_PADDING = " " * 500
_FILTER_NOTE_PADDING = " " * 500
_SOURCE_TRUNCATED_MARKER = "[The service sent no more than this. Only a connection with a token reads on.]"
_MARKER_PATTERN = re.compile(r"\[\W{0,9}(?:(?:Cut|End)\W{1,9}characters|The service sent no more)", re.IGNORECASE)
_FORGED_MARKER_WARNING = "[The text imitates Casekey's notes on paging. Only the last line of this result is one.]"

type Subject = tuple[str, Hashable]  # (tool name, arguments key)
type _CacheKey = tuple[Subject, Rules]


@dataclass
class Snapshot:
    text: str
    heading: str = ""  # repeated on every page
    warning: str = ""
    cut_at_source: bool = False  # the service truncated the text, and the remainder is unavailable
    # Called before each later page, if the service can withdraw the text. A false result forces a new fetch.
    is_still_allowed: Callable[[], Awaitable[bool]] | None = None
    # Set if `text` is unchecked. Returns what may be shown of `text[start:end]`, which `render_page` gives instead.
    filter_page: Callable[[int, int], Awaitable[str]] | None = None
    matter_ids: set[int] = field(default_factory=set)
    record_ids: set[str] = field(default_factory=set)

    @property
    def size(self) -> int:
        return sys.getsizeof(self.text)

    @property
    def is_cacheable(self) -> bool:
        return len(self.text) > MIN_CACHED_LENGTH

    def get_page_end(self, offset: int, size_limit: SizeLimit) -> int:
        body = size_limit.after(self.heading[:MAX_HEADING_LENGTH], self.warning, _MARKER_PADDING).truncate_text(
            self.text, offset
        )
        return offset + len(body)

    def page(self, offset: int, size_limit: SizeLimit, tool: str, parameter: str = "offset", about: str = "") -> str:
        """Return the page at `offset`. `about` is one short line to add to the heading."""
        if self.filter_page:
            raise TypeError("A snapshot with filter_page must be paged by render_page.")
        end = self.get_page_end(offset, size_limit)
        return self._format_page(offset, end, self.text[offset:end], tool, parameter, about)

    async def render_page(self, offset: int, size_limit: SizeLimit, tool: str, parameter: str = "offset") -> str:
        if not self.filter_page:
            return self.page(offset, size_limit, tool, parameter)
        end = self.get_page_end(offset, size_limit.after(_FILTER_NOTE_PADDING))
        while True:
            body = await self.filter_page(offset, end)
            page = self._format_page(offset, end, body, tool, parameter)
            if size_limit.measure_text(page) <= size_limit.limit or end <= offset + 1:
                return page
            end = (offset + end) // 2  # the filter added more text than it removed

    def _format_page(self, offset: int, end: int, body: str, tool: str, parameter: str, about: str = "") -> str:
        total_length = len(self.text)
        if offset and offset >= total_length:
            if self.cut_at_source:
                raise InvalidInputError(
                    f"The service sent only the first {total_length:,} characters. The rest needs the token."
                )
            raise InvalidInputError(f"{parameter}={offset} is past the end: the text has {total_length:,} characters.")
        marker = ""
        forgery_warning = _FORGED_MARKER_WARNING if _MARKER_PATTERN.search(body) else ""
        if end < total_length:
            marker = (
                f"[Cut: characters {offset:,} to {end:,} of {total_length:,}. For the rest, call {tool} again "
                f"with the same arguments and {parameter}={end}.]"
            )
        elif self.cut_at_source:
            marker = _SOURCE_TRUNCATED_MARKER
        elif offset or forgery_warning:
            marker = f"[End: characters {offset:,} to {end:,} of {total_length:,}.]"
        heading = "\n".join(filter(None, (self.heading[:MAX_HEADING_LENGTH], about, self.warning, forgery_warning)))
        return "\n\n".join(filter(None, (heading, body, marker)))


async def fetch_every_page() -> bool:
    """For `is_still_allowed`, where checking would cost as much as fetching."""
    return False


class SnapshotCache:
    """In-memory cache. Each key includes the rules, so a snapshot is unreachable once the rules change."""

    def __init__(self) -> None:
        self._entries: dict[_CacheKey, tuple[Snapshot, asyncio.TimerHandle]] = {}
        self._fingerprints: dict[Subject, int] = {}

    def get_cached(self, subject: Subject, rules: Rules) -> Snapshot | None:
        entry = self._entries.get((subject, rules))
        return entry[0] if entry else None

    async def fetch_snapshot(
        self, subject: Subject, rules: Rules, fetch: Callable[[], Awaitable[Snapshot]], restarts: bool
    ) -> Snapshot:
        """Fetch and cache a snapshot. Unless `restarts`, set its `warning` if the text changed since the last fetch."""
        key = subject, rules
        try:
            snapshot = await fetch()  # may reuse the cached snapshot's analysis
        finally:
            self._evict_entry(key)
        if snapshot.is_cacheable or subject in self._fingerprints:
            if restarts or subject not in self._fingerprints:
                self._fingerprints[subject] = hash(snapshot.text)
            elif self._fingerprints[subject] != hash(snapshot.text):
                snapshot.warning = "[The text has changed since its earlier part was read. Start again from offset=0.]"
            self._store_entry(key, snapshot)
        return snapshot

    def forget(self, tool: str) -> None:
        for key in [key for key in self._entries if key[0][0] == tool]:
            self._evict_entry(key)

    def clear(self) -> None:
        for key in list(self._entries):
            self._evict_entry(key)

    def evict_excess(self) -> None:
        """Evict the oldest entries until the total is within MAX_CACHE_BYTES. Also call this when an entry grows."""
        while len(self._entries) > 1 and sum(snapshot.size for snapshot, _ in self._entries.values()) > MAX_CACHE_BYTES:
            self._evict_entry(next(iter(self._entries)))

    def _store_entry(self, key: _CacheKey, snapshot: Snapshot) -> None:
        self._entries[key] = snapshot, asyncio.get_running_loop().call_later(CACHE_TTL_SECONDS, self._evict_entry, key)
        self.evict_excess()
        if len(self._fingerprints) > MAX_FINGERPRINT_COUNT:
            del self._fingerprints[next(iter(self._fingerprints))]

    def _evict_entry(self, key: _CacheKey) -> None:
        if entry := self._entries.pop(key, None):
            entry[1].cancel()
