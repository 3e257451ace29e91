"""`KosmosGateway` implementation over the JSON APIs."""

import asyncio
import datetime as dt
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from desktop.core.state.settings import Connection
from desktop.services.kosmos.api.probe import probe_event_types
from desktop.services.kosmos.models import (
    Calendar,
    Conversation,
    Document,
    Event,
    Hits,
    Invoice,
    Matter,
    Matters,
    PracticeSearch,
    RouteMissingError,
    SaveResponse,
    Section,
    Thread,
)
from desktop.services.kosmos.parsers.events import parse_calendar_event
from desktop.services.kosmos.parsers.practice_search import SearchResults, parse_search_results
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.source import FirmDate, KosmosGateway, WriteRequest

if TYPE_CHECKING:  # lazy: keeps tool listing fast
    from desktop.services.kosmos.api.client import KosmosClient

_BODY_KEYS = {"document_ids": "documents", "highlight_ids": "highlights"}  # tool parameter to JSON key


class ApiGateway(KosmosGateway):
    def __init__(self, http: KosmosClient, state_directory: Path, connection: Connection) -> None:
        super().__init__(http.throttle, state_directory, connection.name)
        self.http, self.features = http, connection.abilities.features
        self.time_zone: str | None = None  # the firm's, set by the first calendar response

    async def aclose(self) -> None:
        self.clear_read_cache()
        await self.http.aclose()

    async def list_open_matters(self, query: str = "") -> list[Matter]:
        """The route moved when Kosmos removed notes, so `fallback_path` is tried if `primary_path` is missing."""
        primary_path, fallback_path = "/notes/api/matters/", "/case/api/matters/"
        if "notes" not in self.features or "matters" in self.features:
            primary_path, fallback_path = fallback_path, primary_path
        with suppress(RouteMissingError):
            return (await self.http.read(primary_path, Matters, {"q": query} if query else None)).matters
        return (await self.http.read(fallback_path, Matters, {"q": query} if query else None)).matters

    async def list_known_matters(self, query: str = "") -> tuple[list[Matter], bool]:
        if "directory" in self.features:
            with suppress(RouteMissingError):
                return (await self.http.read("/matters/api/", Matters, {"q": query} if query else None)).matters, True
        return await super().list_known_matters(query)

    async def read_section(self, matter_id: int, section: str) -> Section:
        return await self.http.read(f"/case/api/matter/{matter_id}/{section}/", Section)

    async def read_document(self, document_id: int) -> Document:
        return await self.http.read(f"/case/api/documents/{document_id}/", Document)

    async def read_thread(self, matter_id: int, thread_id: str) -> Thread:
        return await self.http.read(f"/case/api/matter/{matter_id}/emails/{quote(thread_id, safe='')}/", Thread)

    async def read_conversation(self, matter_id: int, conversation_id: int) -> Conversation:
        return await self.http.read(f"/case/api/matter/{matter_id}/conversations/{conversation_id}/", Conversation)

    async def read_invoice(self, invoice_id: int) -> Invoice:
        return await self.http.read(f"/case/api/invoices/{invoice_id}/", Invoice)

    async def search_matter(self, matter_id: int, queries: list[str], kinds: list[str], limit: int) -> Hits:
        body = {"queries": queries, "kinds": kinds, "limit": limit}
        search_request = self.http.read(f"/case/api/matter/{matter_id}/search/", Hits, body=body)
        if not set(kinds) <= {"note", "library"}:
            return await search_request
        # A Kosmos upgraded to a version without notes would silently search all other kinds instead.
        hits, _ = await asyncio.gather(search_request, self.http.read("/notes/api/matters/", Matters, {"q": "zzzz"}))
        return hits

    async def search_practice(self, query: str, scope: str) -> SearchResults:
        response = await self.http.read("/search/api/", PracticeSearch, {"q": query, "scope": scope})
        return parse_search_results(response.text, response.total)

    @property
    def has_calendar(self) -> bool:
        return "calendar" in self.features

    async def list_events(self, start: dt.date, end: dt.date) -> ParsedRows[Event]:
        calendar = await self.http.read("/events/api/", Calendar, {"start": str(start), "end": str(end)})
        self.time_zone = calendar.time_zone
        return ParsedRows(tuple(map(parse_calendar_event, calendar.events)))

    def get_cached_today(self) -> FirmDate:
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            if self.time_zone:
                return FirmDate(dt.datetime.now(ZoneInfo(self.time_zone)).date(), self.time_zone)
        return super().get_cached_today()

    async def _fetch_today(self) -> None:
        if self.time_zone is None and self.has_calendar:
            await self.list_events(dt.date(2000, 1, 1), dt.date(2000, 1, 1))

    async def has_event_types(self) -> bool:
        return await probe_event_types(self.http, self.features)

    async def acquire_slot(self) -> None:
        await self.http.acquire_slot()

    async def send_invalid_write(self, write: WriteRequest) -> None:
        await self.http.read(write.path, SaveResponse, body=write.values)

    async def _send_write(self, write: WriteRequest) -> SaveResponse:
        body = {_BODY_KEYS.get(key, key): value for key, value in write.values.items()}
        return await self.http.write(write.path, SaveResponse, body)
