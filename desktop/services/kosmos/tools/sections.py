"""Reads one section of a matter, applies the access rules, and reports Kosmos's silent row limits."""

import datetime as dt
from collections.abc import Awaitable, Callable

from desktop.services.interface.call import ToolContext
from desktop.services.interface.paging import Snapshot
from desktop.services.kosmos.models import Section, Task
from desktop.services.kosmos.parsers.events import MAX_PAST_EVENT_COUNT, MAX_UPCOMING_EVENT_COUNT
from desktop.services.kosmos.parsers.hints import split_hint
from desktop.services.kosmos.parsers.listings import READ_TOOLS, split_listing
from desktop.services.kosmos.parsers.people import MAX_KNOWLEDGE_LENGTH, parse_party_choices
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.parsers.sections import EVENTS, TASKS, TIMELINE, WITNESSES
from desktop.services.kosmos.parsers.tasks import MAX_SECTION_TASK_COUNT
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.formatting import format_event_row, format_task_row, format_unparsed_rows
from desktop.services.kosmos.tools.hints import remove_unavailable_hints

MAX_DATE_DIFFERENCE = dt.timedelta(days=1)  # between the firm's date and this computer's
_CHECKED_SECTIONS = (*READ_TOOLS, "highlights")


async def fetch_matter_name(call: ToolContext[KosmosGateway], matter_id: int | None) -> str:
    if matter_id is None:
        return ""
    return (await call.client.read_section(matter_id, "overview")).matter or f"Matter {matter_id}"


async def read_section(call: ToolContext[KosmosGateway], matter_id: int, section: str) -> Snapshot:
    if section not in _CHECKED_SECTIONS:
        response = await read_formatted_section(call, matter_id, section)
        return Snapshot(response.text, cut_at_source=response.cut_at_source)
    # Imported lazily to keep tool listing fast.
    from desktop.services.kosmos.authorization.highlight_filter import filter_highlights
    from desktop.services.kosmos.authorization.listing_filter import filter_listing

    call.rules.require_section(section)
    response = await call.client.read_section(matter_id, section)
    if section == "highlights":
        return filter_highlights(call, matter_id, response)
    return filter_listing(call, matter_id, section, response)


async def read_formatted_section(call: ToolContext[KosmosGateway], matter_id: int, section: str) -> Section:
    if section in _CHECKED_SECTIONS:
        raise ValueError(f"section={section} can contain marked text, so it must be read with read_section.")
    call.rules.require_section(section)
    response = await call.client.read_section(matter_id, section)
    if format_section := _FORMATTERS.get(section):
        response.text = "\n".join(await format_section(call, matter_id, response)) or split_hint(response.text)[0]
    return response


def cache_listed_tasks(call: ToolContext[KosmosGateway], matter_id: int | None, tasks: ParsedRows[Task]) -> None:
    """The JSON API cannot look a task up by id, and an approval must say which task it is."""
    call.client.listed_tasks[matter_id] = {task.id: task for task in tasks.rows if task.id}


async def has_blocked_document(call: ToolContext[KosmosGateway], matter_id: int) -> bool:
    """True also where the listing is truncated or not understood, since absence then proves nothing."""
    if not call.rules.blocked_documents:
        return False
    section = await call.client.read_section(matter_id, "documents")
    listing = split_listing("documents", section.text, section.cut_at_source)
    is_blocked = any(row.document_id in call.rules.blocked_documents for row in listing.rows)
    return is_blocked or section.cut_at_source or bool(listing.unparsed_text)


async def _format_tasks(call: ToolContext[KosmosGateway], matter_id: int, section: Section) -> list[str]:
    tasks, today = call.client.parse_section(section, TASKS), call.client.get_cached_today().date
    cache_listed_tasks(call, matter_id, tasks)
    if any(task.is_open and task.date and abs(task.date - today) <= MAX_DATE_DIFFERENCE for task in tasks.rows):
        today = (await call.client.get_today()).date  # only then is the firm's date worth a request
    lines = [*(format_task_row(task, today) for task in tasks.rows), *format_unparsed_rows(tasks)]
    if tasks.is_truncated:
        lines.append(
            f"[Kosmos lists at most {MAX_SECTION_TASK_COUNT} tasks, open ones first and by importance (P7 is highest), "
            "so more may exist, overdue ones too. Only Kosmos itself shows all.]"
        )
    return lines


async def _format_events(call: ToolContext[KosmosGateway], _: int, section: Section) -> list[str]:
    events = call.client.parse_section(section, EVENTS)
    lines = [*map(format_event_row, events.rows), *format_unparsed_rows(events)]
    if events.is_truncated:
        last_date = max((event.date for event in events.rows if event.date), default="these")
        tool = next((name for name in ("list_events", "agenda") if call.has_tool(name)), None)
        lines.append(
            f"[Kosmos lists only the next {MAX_UPCOMING_EVENT_COUNT} and the last {MAX_PAST_EVENT_COUNT} events, so "
            f"more may exist, such as a trial after {last_date}."
            + (f" Look for them with {tool}.]" if tool and call.client.has_calendar else "]")
        )
    return lines


async def _format_timeline(call: ToolContext[KosmosGateway], matter_id: int, section: Section) -> list[str]:
    if not await has_blocked_document(call, matter_id):
        return [section.text]
    facts = call.client.parse_section(section, TIMELINE)
    omitted = f" So are {facts.unparsed_count} row(s) that Casekey does not understand." if facts.unparsed_rows else ""
    return [*(f"- {fact.text}" for fact in facts.rows), f"[Sources are left out.{omitted}]"]


async def _format_witnesses(call: ToolContext[KosmosGateway], _: int, section: Section) -> list[str]:
    if not any(witness.is_knowledge_truncated for witness in call.client.parse_section(section, WITNESSES).rows):
        return [section.text]
    notice = (
        f"Kosmos cuts what a witness knows at {MAX_KNOWLEDGE_LENGTH} characters. Only Kosmos itself shows the rest."
    )
    return [section.text, f"[{notice}]"]


async def _format_contacts(call: ToolContext[KosmosGateway], _: int, section: Section) -> list[str]:
    if choices := parse_party_choices(section):
        return [split_hint(section.text)[0], *([f"For add_contact. {choices}"] if call.has_tool("add_contact") else [])]
    return [remove_unavailable_hints(call, section.text)]


async def _format_ledger(call: ToolContext[KosmosGateway], _: int, section: Section) -> list[str]:
    return [remove_unavailable_hints(call, section.text)]


_FORMATTERS: dict[str, Callable[[ToolContext[KosmosGateway], int, Section], Awaitable[list[str]]]] = {
    "tasks": _format_tasks,
    "events": _format_events,
    "timeline": _format_timeline,
    "witnesses": _format_witnesses,
    "contacts": _format_contacts,
    "ledger": _format_ledger,
}
