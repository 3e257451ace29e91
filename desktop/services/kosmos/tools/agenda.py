"""The `agenda` tool: overdue and upcoming tasks and events across matters."""

import datetime as dt
from collections import Counter
from itertools import groupby
from typing import Annotated

from msgspec import Meta

from desktop.core.errors import AccessDeniedError
from desktop.services.interface.call import RecordRestrictedError, ToolContext
from desktop.services.interface.define import tool
from desktop.services.interface.paging import Snapshot
from desktop.services.kosmos.models import Event, Matter, Task
from desktop.services.kosmos.parsers.rows import collapse_whitespace
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.agenda_reader import PENDING_EVENT_DAYS, AgendaItem, AgendaReader, read_calendar
from desktop.services.kosmos.tools.arguments import OptionalMatterId, Refresh
from desktop.services.kosmos.tools.assignees import OwnershipClassifier
from desktop.services.kosmos.tools.formatting import UNVERIFIED_ROW_NOTE, format_date, format_times, format_today
from desktop.services.kosmos.tools.matter_index import format_matter_label, list_allowed_matters
from desktop.services.kosmos.tools.matter_restrictions import get_restriction_notices
from desktop.services.kosmos.tools.matter_scan import open_scan


@tool("What is due", repeats=("find_matter", "read_matter"))
async def agenda(
    call: ToolContext[KosmosGateway],
    days: Annotated[int, Meta(ge=0, le=90, description="How many days ahead. 0 is today only.")] = 7,
    only_mine: Annotated[bool, Meta(description="Leave out what is assigned to others.")] = False,
    matter_id: Annotated[OptionalMatterId, Meta(description="Leave out for every matter.")] | None = None,
    refresh: Refresh = False,
) -> Snapshot:
    """What is overdue and what is coming across all open matters, in one call: tasks and events by day, with
    matter, priority (P7 is highest) and who each is for. It says what it could not read: pass that on. A deadline
    that is only in a document or e-mail is not on it. In a large firm it may say INCOMPLETE: call it again to carry
    on."""
    has_tasks = call.rules.allows_section("tasks")
    has_events = call.rules.allows_section("events") and call.is_on("list_events")
    if not (has_tasks or has_events):
        raise AccessDeniedError("Tasks and events are switched off in Casekey.", reason="section off")
    with open_scan(call, refresh=refresh) as scan:
        known_matters, _ = await list_allowed_matters(call)
        if matter_id and not any(matter.is_open and matter.id == matter_id for matter in known_matters):
            raise RecordRestrictedError
        calendar, no_calendar_reason = await read_calendar(call, days) if has_events else (None, "")
        today = await call.client.get_today()
        last_date = today.date + dt.timedelta(days=days)
        reader = AgendaReader(call, scan, known_matters, matter_id, only_mine, today, last_date)
        await reader.read_items(has_tasks, calendar, needs_event_sections=bool(no_calendar_reason))
    summary, notes = scan.describe_coverage(counts_matters=reader.has_scanned)
    if reader.is_incomplete and scan.is_complete:
        summary = f"INCOMPLETE. {summary} {scan.retry_instruction} read the remaining events and tasks in full."
    if calendar and not calendar.is_complete:
        summary = f"INCOMPLETE calendar. {summary}"
        reason = "has over 100 events on one day" if calendar.is_truncated else "has rows that were not understood"
        notes.append(f"The calendar {reason}, so events are missing. The user can see them in Kosmos.")
    notes += reader.notes
    if no_calendar_reason:
        notes.append(
            f"{no_calendar_reason} Events come from open matters' own lists, so people, the firm's own events and "
            "events that began before today are missing, and on an older Kosmos times too."
        )
    elif has_events:
        notes.append(f"Past events count only if still Pending, for {PENDING_EVENT_DAYS} days.")
    if not (has_tasks and has_events):
        notes.append(f"{'Events' if has_tasks else 'Tasks'} are switched off in Casekey, and were not read.")
    items, uncertain_items = reader.items, list[AgendaItem]()
    if only_mine:
        items, uncertain_items = _select_own_items(reader, call.connection.abilities.user, notes)
    if calendar and call.client.records and any(item.row.assignees is None and not item.is_own for item in items):
        notes.append("Where an event names no people, they were not read." + " only_mine reads them." * (not only_mine))
    call.matter_ids.update(item.matter.id for item in items if isinstance(item.matter, Matter))
    lines = [f"[{note}]" for note in (*get_restriction_notices(call), *notes)]
    lines += _format_days(items, uncertain_items, today.date, call.connection.abilities.user or "the user")
    return Snapshot(
        "\n".join(lines), collapse_whitespace(f"{format_today(today)}; through {format_date(last_date)}. {summary}")
    )


def _select_own_items(
    reader: AgendaReader, user_name: str, notes: list[str]
) -> tuple[list[AgendaItem], list[AgendaItem]]:
    """Return the items that may be the user's, and the subset with an ambiguous first name. Appends to `notes`."""
    classifier = OwnershipClassifier(user_name, [*reader.scanned_rows, *(item.row for item in reader.items)])
    if "@" in user_name or not classifier.is_user_known:
        if any(item.row.assignees != () and not item.is_own for item in reader.items):
            notes.append("Kosmos does not give the user's name, so EVERYONE's items are listed.")
        return reader.items, []
    ownerships = [(item, "own" if item.is_own else classifier.classify(item.row)) for item in reader.items]
    other_counts = Counter(" and ".join(item.row.assignees or ()) for item, kind in ownerships if kind == "other")
    omitted_text = ", ".join(f"{count} for {collapse_whitespace(names)}" for names, count in other_counts.most_common())
    notes.append(f"Only what is for {user_name} or for nobody.{f' Left out: {omitted_text}.' if omitted_text else ''}")
    return [item for item, kind in ownerships if kind != "other"], [
        item for item, kind in ownerships if kind == "uncertain"
    ]


def _format_days(
    items: list[AgendaItem], uncertain_items: list[AgendaItem], today: dt.date, user_name: str
) -> list[str]:
    """A matter is named at its first row, and after that given by its handle."""

    def get_sort_key(item: AgendaItem) -> tuple[dt.date, int, dt.time]:
        """Events come first. A running one is under today, and a past one under its last day."""
        first_date = item.row.date or today
        if isinstance(item.row, Task):
            return first_date, -(item.row.importance or 0), dt.time.min
        last_date = max(first_date, item.row.end_date or first_date)
        return last_date if last_date < today else max(first_date, today), -99, item.row.start_time or dt.time.min

    lines, named_matter_ids = [], set()
    for date, day_items in groupby(sorted(items, key=get_sort_key), key=lambda item: get_sort_key(item)[0]):
        lines.append(f"{'OVERDUE since ' if date < today else ''}{format_date(date)}")
        for item in day_items:
            if isinstance(item.matter, str):
                matter = collapse_whitespace(item.matter) or "no matter"
            else:
                matter = (
                    f"[matter:{item.matter.id}]"
                    if item.matter.id in named_matter_ids
                    else format_matter_label(item.matter)
                )
                named_matter_ids.add(item.matter.id)
            row = item.row
            text = _format_task(row) if isinstance(row, Task) else _format_event(row, is_past=date < today)
            people = list(row.assignees or ([user_name] if item.is_own else []))
            if isinstance(row, Event) and item in uncertain_items:
                initials = f" ({', '.join(row.initials)})" if row.initials else ""
                people.append(f"UNCERTAIN: it may be for a colleague with the user's first name{initials}")
            lines.append("; ".join([f"- {text}", *map(collapse_whitespace, people), matter]))
    return lines or ["Nothing is overdue or coming in what was read."]


def _format_task(task: Task) -> str:
    status = "" if task.status.lower() == "pending" else f", {task.status}"
    handle = f" [task:{task.id}]" if task.id else ""
    warning = "" if task.is_verified else f" ({UNVERIFIED_ROW_NOTE})"
    return f"P{task.importance} {task.description}{status}{handle}{warning}"


def _format_event(event: Event, is_past: bool) -> str:
    is_multi_day = event.date and event.end_date and event.end_date > event.date
    fields = [
        f"{format_times(event) or 'Event:'} {event.description}",
        " to ".join(format_date(date) for date in (event.date, event.end_date) if date and is_multi_day),
        event.location,
        event.meeting_url,
        f"event {'still marked Pending' if event.status else 'not marked complete'}" if is_past else "",
        event.status if event.status != "Pending" else "",
    ]
    return collapse_whitespace(", ".join(filter(None, fields)))
