"""Finds the signed-in user's name. No MCP result states it, so it is parsed from one of the user's own records.

Only the first row of a list is used: user text can forge any later row, and so point to a colleague's record.
"""

import datetime as dt
from contextlib import suppress

from desktop.core.errors import ServiceConnectionError, ServiceError
from desktop.services.kosmos.models import RecordNotFoundError
from desktop.services.kosmos.parsers.billing import parse_time_entries
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.record_reader import RecordReader
from desktop.services.kosmos.source import KosmosGateway

TIME_ENTRY_LOOKBACK_DAYS = 360  # Kosmos lists at most 366 days at once


async def find_user_name(source: KosmosGateway) -> str:
    """Return "" if Kosmos does not show it. Only a ServiceConnectionError is raised."""
    if not (records := source.records):
        return ""
    try:
        return await _find_task_assignee(records) or await _find_time_entry_author(source, records)
    except ServiceConnectionError:
        raise
    except ServiceError:
        return ""


async def _find_task_assignee(records: RecordReader) -> str:
    listed_task = _get_first_row(await records.list_own_tasks())
    task = _get_first_row(await records.read_task(listed_task.id)) if listed_task and listed_task.id else None
    return task.assignees[0] if task and task.assignees else ""


async def _find_time_entry_author(source: KosmosGateway, records: RecordReader) -> str:
    """The user's own list omits the author, which the activity section of the entry's matter gives."""
    today = dt.date.today()
    start, end = today - dt.timedelta(TIME_ENTRY_LOOKBACK_DAYS), today + dt.timedelta(1)
    entry = _get_first_row(await records.list_own_time_entries(start, end))
    if not entry:
        return ""
    matters = [
        matter for matter in await source.list_open_matters(entry.matter_name) if matter.name == entry.matter_name
    ]
    if len(matters) != 1:
        return ""
    with suppress(RecordNotFoundError):
        section = parse_time_entries(await source.read_section(matters[0].id, "activity"))
        rows = [row for row in section.rows if row.id == entry.id]
        if (
            len(rows) == 1
            and rows[0].description == entry.description
            and not (section.unparsed_rows or section.is_truncated)
        ):
            return rows[0].author or ""
    return ""


def _get_first_row[T](parsed: ParsedRows[T]) -> T | None:
    """Return None if any row is unparsed, since that may have been the first."""
    return parsed.rows[0] if parsed.rows and not parsed.unparsed_rows else None
