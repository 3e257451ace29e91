"""`KosmosGateway` implementation that parses the text results of Kosmos's MCP server."""

import datetime as dt
import secrets
import time
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from desktop.core.errors import RequestRejectedError, ServiceError
from desktop.core.network.failures import OutcomeUnknownError
from desktop.core.state.settings import Connection
from desktop.services.kosmos.models import (
    Conversation,
    Document,
    Event,
    Hits,
    InvalidValueError,
    Invoice,
    Matter,
    RecordNotFoundError,
    SaveResponse,
    Section,
    Text,
    Thread,
    UnknownLayoutError,
)
from desktop.services.kosmos.parsers.matter_search import parse_hits
from desktop.services.kosmos.parsers.matters import parse_matter_name, parse_matters
from desktop.services.kosmos.parsers.mcp_results import parse_document, parse_invoice, parse_refusal, parse_result
from desktop.services.kosmos.parsers.people import parse_is_witness_created
from desktop.services.kosmos.parsers.practice_search import SearchResults, parse_search_results
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.read_cache import ANY_MATTER_MARKER
from desktop.services.kosmos.record_reader import RecordReader
from desktop.services.kosmos.source import MAX_HIT_COUNT, FirmDate, KosmosGateway, WriteRequest
from desktop.services.kosmos.throttle import RateLimiter, ScanThrottle
from desktop.services.mcp_client.results import RemoteToolResult
from desktop.services.mcp_client.tools import MAX_ERROR_TEXT_LENGTH, ToolServer


def _get_time_zone_step() -> int:
    """Return the index of the current quarter hour. No time zone's date changes within one."""
    return int(time.time() // 900)


def accepts_event_type(tools: Iterable[dict[str, Any]]) -> bool:
    schema = next((tool.get("inputSchema") for tool in tools if tool.get("name") == "add_event"), None)
    return isinstance(schema, dict) and "event_type" in (schema.get("properties") or ())


class McpGateway(KosmosGateway):
    def __init__(self, server: ToolServer, state_directory: Path, connection: Connection) -> None:
        super().__init__(ScanThrottle(), state_directory, connection.name)
        self._server, self._rate_limiter = server, RateLimiter(connection.url)
        self._tools = connection.abilities.tools
        self._records = RecordReader(self._call_read_tool, self.record_layout)
        self._today_by_step: dict[int, dt.date | None] = {}

    async def aclose(self) -> None:
        self.clear_read_cache()
        await self._server.aclose()

    async def list_tools(self) -> tuple[dict[str, Any], ...]:
        self._tools = await self._server.list_tools()
        return self._tools

    async def call_tool(self, name: str, arguments: dict[str, Any], *, writing: bool = False) -> RemoteToolResult:
        """Call a tool that Casekey only relays, so a write may change any matter."""
        with self.mark_write(ANY_MATTER_MARKER) if writing else nullcontext():
            return await self._call_tool(name, arguments, writing)

    async def _call_tool(self, name: str, arguments: dict[str, Any], writing: bool) -> RemoteToolResult:
        """Return the reply, or raise if Kosmos rejected the call or crashed."""
        async with self.throttle.track_request():
            if not writing:  # a write acquired its slot before its last authorization check
                await self.acquire_slot()
            reply = await self._server.call_tool(name, arguments, writing=writing)
        if not reply.is_error:
            return reply
        title = f"Kosmos said: {reply.text[:MAX_ERROR_TEXT_LENGTH]}"
        status, message = parse_refusal(reply.text)
        if reply.was_executed and (not status or status >= 500):  # a crash, perhaps after saving
            raise OutcomeUnknownError("Kosmos", title) if writing else ServiceError(title)
        if status == 400:
            raise InvalidValueError(title, message)
        raise (RecordNotFoundError if status == 404 else RequestRejectedError)(title)

    async def _call_read_tool(self, tool: str, **arguments: Any) -> Text:
        return parse_result((await self._call_tool(tool, arguments, writing=False)).text)

    @property
    def records(self) -> RecordReader | None:
        return self._records if {tool.get("name") for tool in self._tools} >= RecordReader.TOOL_NAMES else None

    @property
    def has_calendar(self) -> bool:
        return self.records is not None

    async def list_events(self, start: dt.date, end: dt.date) -> ParsedRows[Event]:
        return await self._records.list_events(start, end)

    def get_cached_today(self) -> FirmDate:
        today = self._today_by_step.get(_get_time_zone_step())
        return FirmDate(today, "at the firm") if today else super().get_cached_today()

    async def _fetch_today(self) -> None:
        # A loop, because the quarter hour can end during the request.
        while (step := _get_time_zone_step()) not in self._today_by_step and self.records:
            self._today_by_step = {step: await self._records.find_today()}

    async def has_event_types(self) -> bool:
        return accepts_event_type(await self.list_tools())

    async def list_open_matters(self, query: str = "") -> list[Matter]:
        result = await self._call_read_tool("find_matter", query=query or " ")  # Kosmos rejects an empty query
        matters = self.record_layout("matters", parse_matters(result))
        if matters.unparsed_rows:
            raise UnknownLayoutError("list of matters", "it cannot tell which are open")
        return list(matters.rows)

    async def read_section(self, matter_id: int, section: str) -> Section:
        result = await self._call_read_tool("read_matter", matter_id=matter_id, section=section)
        name = parse_matter_name(result) if section == "overview" else None
        return Section(name, text=result.text, cut_at_source=result.cut_at_source)

    async def read_document(self, document_id: int) -> Document:
        return parse_document(await self._call_read_tool("read_document", document_id=document_id))

    async def read_thread(self, matter_id: int, thread_id: str) -> Thread:
        result = await self._call_read_tool("read_email_thread", matter_id=matter_id, thread_id=thread_id)
        return Thread(text=result.text, cut_at_source=result.cut_at_source)

    async def read_conversation(self, matter_id: int, conversation_id: int) -> Conversation:
        result = await self._call_read_tool("read_conversation", matter_id=matter_id, conversation_id=conversation_id)
        return Conversation(None, None, None, None, text=result.text, cut_at_source=result.cut_at_source)

    async def read_invoice(self, invoice_id: int) -> Invoice:
        return parse_invoice(await self._call_read_tool("read_invoice", invoice_id=invoice_id))

    async def search_matter(self, matter_id: int, queries: list[str], kinds: list[str], limit: int) -> Hits:
        queries = [" ".join(query.split()) for query in queries]  # Kosmos repeats them in each row's first line
        result = await self._call_read_tool(
            "search_matter", matter_id=matter_id, queries=queries, kinds=kinds, limit=limit
        )
        hits = parse_hits(result.text, queries)
        return Hits(queries, list(hits.rows), is_verified=False, unparsed_count=hits.unparsed_count)

    async def search_verified_hits(self, matter_id: int, query: str, kind: str) -> Hits:
        """With two queries, Kosmos ends each row with those that matched. Stored text cannot contain `nonce`."""
        nonce = f"zq{secrets.token_hex(6)}"
        search_result = await self.search_matter(
            matter_id, [f"{query} -{nonce}a", f"{query} -{nonce}b"], [kind], MAX_HIT_COUNT
        )
        has_nonce = [nonce in "".join(hit.matched) for hit in search_result.hits]
        # After a row without the nonce, a row with it may be the continuation of a multi-line name.
        hits = [hit for index, hit in enumerate(search_result.hits) if all(has_nonce[max(index - 1, 0) : index + 1])]
        return Hits([query], hits, is_verified=all(has_nonce) and not search_result.unparsed_count)

    async def search_practice(self, query: str, scope: str) -> SearchResults:
        return parse_search_results((await self._call_read_tool("search_kosmos", query=query, scope=scope)).text)

    async def acquire_slot(self) -> None:
        await self._rate_limiter.acquire_slot()

    async def send_invalid_write(self, write: WriteRequest) -> None:
        await self._call_read_tool(write.tool, **write.values)

    async def _send_write(self, write: WriteRequest) -> SaveResponse:
        message = (await self._call_tool(write.tool, write.values, writing=True)).text
        return SaveResponse(None, message, created=write.tool != "add_witness" or parse_is_witness_created(message))
