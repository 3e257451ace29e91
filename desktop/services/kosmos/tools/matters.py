"""Reading matters and the calendar."""

import asyncio
import datetime as dt
from typing import Annotated, Any, Literal

from msgspec import Meta

from desktop.core.access.rules import SECTIONS
from desktop.core.errors import AccessDeniedError, CasekeyError, InvalidInputError, ServiceConnectionError
from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import enum_aliases, record_parameter, tool
from desktop.services.interface.paging import Snapshot
from desktop.services.interface.size_limit import SizeLimit
from desktop.services.kosmos.api.source import ApiGateway
from desktop.services.kosmos.models import Event, RecordNotFoundError, Section
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.arguments import (
    MatterId,
)
from desktop.services.kosmos.tools.formatting import format_date, format_times, format_today
from desktop.services.kosmos.tools.matter_restrictions import classify_matter_names, get_restriction_notices
from desktop.services.kosmos.tools.sections import read_formatted_section, read_section

SectionName: Any = Annotated[Literal[SECTIONS], record_parameter("section"), enum_aliases(facts="timeline")]
BRIEF_SECTIONS = ("overview", "proceedings", "events", "tasks", "witnesses", "timeline")
MAX_RANGE_DAYS = 400


@tool("Read part of a matter")
async def read_matter(call: ToolContext[KosmosGateway], matter_id: MatterId, section: SectionName) -> Snapshot:
    """Read one section of an open matter. To catch up on the whole matter, use matter_brief instead.
    overview: status, client, description. contacts: the people and their roles. proceedings: courts and case numbers.
    events: the next 15 and last 5. tasks: up to 20. timeline: dated facts, with up to 3 sources each.
    witnesses. settlement: offers and demands. documents, emails, conversations: listings with the ids for
    read_document, read_email_thread and read_conversation. highlights: marked quotations. activity: time, expenses
    and fees. rates, ledger (balance and invoices) and trust (across all of the client's matters) need Kosmos's
    financial permission."""
    return await read_section(call, matter_id, section)


@tool("Catch up on a matter", repeats=("read_matter",))
async def matter_brief(call: ToolContext[KosmosGateway], matter_id: MatterId) -> str:
    """Catch up on an open matter in one call: overview, proceedings, events, tasks (marked if overdue), witnesses
    and timeline. It names any part that failed, was withheld or was shortened. Money, settlement, contacts,
    documents and e-mails are not included: use read_matter for those."""

    async def try_read_section(name: str) -> Section | CasekeyError:
        try:
            return await read_formatted_section(call, matter_id, name)
        except CasekeyError as error:
            return error

    results = dict(zip(BRIEF_SECTIONS, await asyncio.gather(*map(try_read_section, BRIEF_SECTIONS)), strict=True))
    texts = {name: result.text for name, result in results.items() if isinstance(result, Section)}
    errors = {name: error for name, error in results.items() if isinstance(error, CasekeyError)}
    if not texts:
        raise max(errors.values(), key=lambda error: isinstance(error, RecordNotFoundError | ServiceConnectionError))
    reasons = {
        name: f"[{'Withheld' if isinstance(error, AccessDeniedError) else 'Failed'}: {error.title[:300]}]"
        for name, error in errors.items()
    }
    size_limit = call.room.after(" " * 1400, *reasons.values())  # for headings and markers
    texts = _truncate_sections(texts, size_limit, f"{call.connection.prefix}read_matter") | reasons
    call.snapshots.forget("read_matter")  # the offsets in this result must not index an older snapshot
    body = "\n\n".join(f"## {name.title()}\n{texts[name]}" for name in BRIEF_SECTIONS)
    user_suffix = f", for {call.connection.abilities.user}" if call.connection.abilities.user else ""
    return f"Brief of matter {matter_id}{user_suffix}. {format_today(call.client.get_cached_today())}.\n\n{body}"


def _truncate_sections(texts: dict[str, str], size_limit: SizeLimit, tool_name: str) -> dict[str, str]:
    """Fit `texts` into `size_limit`: short sections stay complete, and long ones share the remainder equally."""
    truncated_texts = {}
    for index, (name, text) in enumerate(sorted(texts.items(), key=lambda item: len(item[1]))):
        max_length = len(SizeLimit(size_limit.limit // (len(texts) - index), size_limit.in_bytes).truncate_text(text))
        end_index = max_length if max_length == len(text) else text.rfind("\n- ", 0, max_length) + 1 or max_length
        truncated_texts[name] = text[:end_index]
        if end_index < len(text):
            truncated_texts[name] += (
                f'[Shortened: for the rest, call {tool_name} with section="{name}" and offset={end_index}.]'
            )
        size_limit = size_limit.after(text[:end_index])
    return truncated_texts


@tool("List calendar events", sections=("events",), feature="calendar")
async def list_events(
    call: ToolContext[ApiGateway],
    start: Annotated[dt.date, Meta(description="The first day, YYYY-MM-DD.")],
    end: Annotated[dt.date, Meta(description="The last day, included. At most 400 days after start.")],
) -> Snapshot:
    """The firm's calendar across all matters between two dates: hearings, depositions, deadlines and meetings,
    with times, places, meeting links and the firm's time zone. People are given by first name or initials.
    Tasks are not on it: for what is due, use agenda."""
    if not 0 <= (end - start).days <= MAX_RANGE_DAYS:
        raise InvalidInputError(f"`end` must be on or after `start`, and at most {MAX_RANGE_DAYS} days later.")
    events, caveat, omission_notes = list((await call.client.list_events(start, end)).rows), "", []
    if call.rules.has_matter_restrictions:
        names, ambiguous = await classify_matter_names(call, [event.matter_name for event in events])
        events = [event for event in events if event.matter_name in names]
        caveat = f" {get_restriction_notices(call)[0]}"
        if ambiguous:
            omission_notes.append(  # not in the heading, which is truncated when long
                f"Events of these matters are LEFT OUT, as their names do not identify them: {'; '.join(ambiguous)}. "
                "Read each one's events section with read_matter, or ask for fewer days."
            )
    heading = f"{len(events)} event(s) from {start} to {end}. Times are in {call.client.time_zone}.{caveat}"
    return Snapshot("\n".join([*omission_notes, *map(_format_calendar_row, events)]), heading)


def _format_calendar_row(event: Event) -> str:
    days = " to ".join(format_date(date) for date in (event.date, event.end_date) if date)
    title = " - ".join(filter(None, [event.matter_name, event.description, ", ".join(event.initials)]))
    extras = [event.location, event.event_type, event.status, ", ".join(event.assignees or ()), event.meeting_url]
    row = f"- {days} {format_times(event)}: {title}"
    row += f" ({'; '.join(filter(None, extras))})" if any(extras) else ""
    return row + (f"\n  {' '.join(event.details.split())}" if event.details else "")
