"""The data access interface that the tools use for both the JSON API and the MCP server."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from desktop.core.errors import ServiceConnectionError, ServiceError
from desktop.core.state.markers import get_layout_markers, get_write_markers
from desktop.services.kosmos.models import (
    Conversation,
    Document,
    Event,
    Hits,
    Invoice,
    Matter,
    SaveResponse,
    Section,
    Task,
    Thread,
)
from desktop.services.kosmos.parsers.practice_search import SearchResults
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.parsers.sections import SectionFormat
from desktop.services.kosmos.read_cache import NO_MATTER_MARKER, ReadCache
from desktop.services.kosmos.record_reader import RecordReader
from desktop.services.kosmos.throttle import ScanThrottle

MAX_HIT_COUNT = 40
MAX_RECORDED_QUERY_COUNT = 2_000


@dataclass(frozen=True)
class WriteRequest:
    tool: str  # the tool name on Kosmos's MCP server
    path: str  # the JSON API route
    values: dict[str, Any]  # keyed by the tool's parameter names
    matter_id: int | None = None  # the matter whose cached reads the write invalidates


@dataclass(frozen=True)
class FirmDate:
    date: dt.date
    origin: str  # the firm's time zone, or another phrase that says how `date` is known


class KosmosGateway(ABC):
    """Reads and writes Kosmos records. The tools apply the access rules. Cached data lasts as long as the token."""

    def __init__(self, throttle: ScanThrottle, state_directory: Path, connection_name: str) -> None:
        self.throttle = throttle
        self._write_markers = get_write_markers(state_directory)
        self._layout_markers = get_layout_markers(state_directory, connection_name)
        self._read_cache = ReadCache()
        self.listed_tasks: dict[int | None, dict[int, Task]] = {}  # by matter id (None: the user's list) and task id
        self.matching_queries: dict[tuple[int, str], str] = {}  # a query that returned the record, by matter and handle

    def record_matching_query(self, matter_id: int, handle: str, query: str) -> None:
        self.matching_queries[matter_id, handle] = query
        if len(self.matching_queries) > MAX_RECORDED_QUERY_COUNT:
            del self.matching_queries[next(iter(self.matching_queries))]

    def get_read_cache(self, rules: object) -> ReadCache:
        """Return the cache without the entries that other `rules`, or a write by any server, have outdated."""
        if self._read_cache.rules != rules:
            self.clear_read_cache()
            self._read_cache.rules = rules
        self._read_cache.remove_stale(self._write_markers.get_times())
        return self._read_cache

    def clear_read_cache(self) -> None:
        self._read_cache.close()
        self._read_cache = ReadCache()

    @contextmanager
    def mark_write(self, marker_name: str) -> Iterator[None]:
        """The marker is also touched beforehand, in case the process is killed during the write."""
        self._write_markers.touch(marker_name)
        try:
            yield
        finally:
            self._write_markers.touch(marker_name)

    def record_layout[T: ParsedRows[Any]](self, listing_name: str, parsed: T) -> T:
        """Return `parsed`, after telling the status and the fleet whether the layout of `listing_name` is known.

        One unparsed row is most likely user text, and so is any number once another listing of the kind parses.
        """
        if parsed.has_unknown_layout and parsed.unparsed_count > 1:
            self._layout_markers.touch(listing_name)
        elif parsed.rows and not parsed.unparsed_rows:
            self._layout_markers.remove(listing_name)
        return parsed

    async def read_rows[T](self, matter_id: int, section_format: SectionFormat[T]) -> ParsedRows[T]:
        return self.parse_section(await self.read_section(matter_id, section_format.name), section_format)

    def parse_section[T](self, section: Section, section_format: SectionFormat[T]) -> ParsedRows[T]:
        return self.record_layout(section_format.name, section_format.parse(section))

    @property
    def records(self) -> RecordReader | None:
        """The lookups by id and the user's own lists, which only the current MCP server supports."""
        return None

    @property
    @abstractmethod
    def has_calendar(self) -> bool: ...

    @abstractmethod
    async def list_events(self, start: dt.date, end: dt.date) -> ParsedRows[Event]:
        """Return the events of every matter and of the firm from `start` through `end`. Requires `has_calendar`."""

    def get_cached_today(self) -> FirmDate:
        """Return the firm's date if `get_today` has learned it, and otherwise this computer's."""
        return FirmDate(dt.date.today(), "by this computer")

    async def get_today(self) -> FirmDate:
        """Return the firm's date where Kosmos can tell it, and otherwise this computer's."""
        try:
            await self._fetch_today()
        except ServiceConnectionError:
            raise
        except ServiceError:
            pass  # the result says that it is this computer's date
        return self.get_cached_today()

    @abstractmethod
    async def _fetch_today(self) -> None:
        """Ask Kosmos for what `get_cached_today` needs, unless that is cached."""

    @abstractmethod
    async def has_event_types(self) -> bool:
        """Ask Kosmos whether it stores `event_type`. False if it cannot tell."""

    @abstractmethod
    async def send_invalid_write(self, write: WriteRequest) -> None:
        """Send a write whose values Kosmos cannot store, to learn from InvalidValueError what it checks first."""

    @abstractmethod
    async def aclose(self) -> None: ...

    @abstractmethod
    async def list_open_matters(self, query: str = "") -> list[Matter]: ...

    async def list_known_matters(self, query: str = "") -> tuple[list[Matter], bool]:
        """Return all listable matters, and whether they include every status (True) or only open ones.

        The all-status list also matches `query` against client names.
        """
        return await self.list_open_matters(query), False

    @abstractmethod
    async def read_section(self, matter_id: int, section: str) -> Section: ...

    @abstractmethod
    async def read_document(self, document_id: int) -> Document: ...

    @abstractmethod
    async def read_thread(self, matter_id: int, thread_id: str) -> Thread: ...

    @abstractmethod
    async def read_conversation(self, matter_id: int, conversation_id: int) -> Conversation: ...

    @abstractmethod
    async def read_invoice(self, invoice_id: int) -> Invoice: ...

    @abstractmethod
    async def search_matter(self, matter_id: int, queries: list[str], kinds: list[str], limit: int) -> Hits: ...

    async def search_verified_hits(self, matter_id: int, query: str, kind: str) -> Hits:
        """Return up to `MAX_HIT_COUNT` verified hits. The result is marked unverified if any hit was dropped."""
        return await self.search_matter(matter_id, [query], [kind], MAX_HIT_COUNT)

    @abstractmethod
    async def search_practice(self, query: str, scope: str) -> SearchResults: ...

    @abstractmethod
    async def acquire_slot(self) -> None:
        """Wait for the rate limiter. Called before each write attempt."""

    async def save(self, write: WriteRequest) -> SaveResponse:
        """Send `write` immediately, with no retry."""
        with self.mark_write(str(write.matter_id or NO_MATTER_MARKER)):
            return await self._send_write(write)

    @abstractmethod
    async def _send_write(self, write: WriteRequest) -> SaveResponse: ...
