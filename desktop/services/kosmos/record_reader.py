"""Reads that only the current MCP server supports: records by id, the user's own lists, and the calendar."""

import asyncio
import datetime as dt
import math
from collections.abc import Awaitable, Callable
from itertools import pairwise
from typing import Any

from desktop.services.kosmos.models import Contact, Event, InvalidValueError, RecordNotFoundError, Task, Text, TimeEntry
from desktop.services.kosmos.parsers.billing import parse_own_time_entries
from desktop.services.kosmos.parsers.events import parse_event, parse_event_list
from desktop.services.kosmos.parsers.people import parse_contact
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.parsers.tasks import parse_own_tasks, parse_task

TARGET_PAGE_EVENT_COUNT = 70  # below Kosmos's cap of 100, because events are spread unevenly over days
MAX_DATE_OFFSET_DAYS = 3  # between this computer's date and the firm's

_DAY = dt.timedelta(days=1)


class RecordReader:
    """A lookup returns one row, or none if the record does not exist for this user."""

    TOOL_NAMES = frozenset(
        {"list_events", "read_event", "list_tasks", "read_task", "list_time_entries", "read_contact"}
    )

    def __init__(
        self,
        read: Callable[..., Awaitable[Text]],
        record_layout: Callable[[str, ParsedRows[Any]], ParsedRows[Any]],
    ) -> None:
        self._read, self._record_layout = read, record_layout

    async def read_task(self, task_id: int) -> ParsedRows[Task]:
        return await self._read_record("task", task_id, parse_task)

    async def read_event(self, event_id: int) -> ParsedRows[Event]:
        return await self._read_record("event", event_id, parse_event)

    async def read_contact(self, contact_id: int) -> ParsedRows[Contact]:
        return await self._read_record("contact", contact_id, parse_contact)

    async def list_own_tasks(self) -> ParsedRows[Task]:
        return self._record_layout("own tasks", parse_own_tasks(await self._read("list_tasks")))

    async def list_own_time_entries(self, start: dt.date, end: dt.date) -> ParsedRows[TimeEntry]:
        result = await self._read("list_time_entries", start=str(start), end=str(end))
        return self._record_layout("own time entries", parse_own_time_entries(result))

    async def list_events(self, start: dt.date, end: dt.date) -> ParsedRows[Event]:
        """Split the range while Kosmos caps it. The result is truncated only if a single day exceeds the cap."""
        page, omitted_count = parse_event_list(await self._read("list_events", start=str(start), end=str(end)))
        self._record_layout("calendar", page)
        day_count = (end - start).days + 1
        if not omitted_count or day_count == 1:
            return page
        page_count = min(max(math.ceil((len(page.rows) + omitted_count) / TARGET_PAGE_EVENT_COUNT), 2), day_count)
        bounds = [start + day_count * index // page_count * _DAY for index in range(page_count + 1)]
        pages = await asyncio.gather(*(self.list_events(first, stop - _DAY) for first, stop in pairwise(bounds)))
        return ParsedRows(
            tuple(dict.fromkeys(event for subpage in pages for event in subpage.rows)),  # a long event is in several
            tuple(dict.fromkeys(row_text for subpage in pages for row_text in subpage.unparsed_rows)),
            any(subpage.is_truncated for subpage in pages),
        )

    async def find_today(self) -> dt.date | None:
        """No result states the firm's date, but it is list_events' default `start`, which `end` cannot precede."""
        day = dt.date.today()
        for _ in range(MAX_DATE_OFFSET_DAYS + 1):
            is_previous_past, is_past = await asyncio.gather(self._is_past(day - _DAY), self._is_past(day))
            if is_previous_past and not is_past:
                return day
            day += _DAY if is_past else -_DAY
        return None

    async def _is_past(self, day: dt.date) -> bool:
        try:
            await self._read("list_events", end=str(day))
        except InvalidValueError:
            return True
        return False

    async def _read_record[T](
        self, kind: str, record_id: int, parse: Callable[[Text, int], ParsedRows[T]]
    ) -> ParsedRows[T]:
        try:
            result = await self._read(f"read_{kind}", **{f"{kind}_id": record_id})
        except RecordNotFoundError:
            return ParsedRows()
        return self._record_layout(f"{kind} details", parse(result, record_id))
