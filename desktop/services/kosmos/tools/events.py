"""Adding an event to the calendar."""

import asyncio
import datetime as dt
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import build_input_error, enum_aliases, text_parameter, tool
from desktop.services.interface.tool import PreparedWrite
from desktop.services.kosmos.models import (
    Event,
)
from desktop.services.kosmos.parsers.rows import ParsedRows, fold_text
from desktop.services.kosmos.parsers.sections import EVENTS
from desktop.services.kosmos.source import KosmosGateway, WriteRequest
from desktop.services.kosmos.tools.arguments import OptionalMatterId, Time, require_plausible_dates
from desktop.services.kosmos.tools.verification import WriteVerifier
from desktop.services.kosmos.tools.writing import prepare_addition, require_matter_name

LAST_MINUTE = dt.time(23, 59)


@tool("Add a calendar event", feature="office")
async def add_event(
    call: ToolContext[KosmosGateway],
    description: Annotated[str, text_parameter("The event's title.", 4, 255)],
    date: Annotated[dt.date, Meta(description="YYYY-MM-DD.")],
    matter_id: Annotated[OptionalMatterId, Meta(description="Leave out for a firm event with no matter.")]
    | None = None,
    end_date: Annotated[dt.date, Meta(description="The last day, if it lasts several.")] | None = None,
    start_time: Time | None = None,
    end_time: Time | None = None,
    party: Annotated[str, text_parameter("Who it is with.", most=50)] | None = None,
    location: Annotated[str, text_parameter("Where it is.", most=255)] | None = None,
    event_type: Annotated[Literal["Zoom", "Virtual", "Phone", "In-person"], enum_aliases()] | None = None,
    details: Annotated[str, text_parameter("Further notes.", most=10_000)] | None = None,
    assigned_to_me: Annotated[bool, Meta(description="Unless true, it goes on everyone's calendar.")] = False,
) -> PreparedWrite:
    """Add an event to the calendar. Times are in the firm's time zone; with no start_time it lasts all day, and with
    no end_time one hour. It cannot be edited or removed from here."""
    require_plausible_dates(date=date, end_date=end_date)
    if end_date and end_date < date:
        raise build_input_error("`end_date` is before `date`.")
    if end_time and not start_time:
        raise build_input_error("`end_time` needs a `start_time`.")
    if event_type and not await call.client.has_event_types():
        raise build_input_error(
            "this Kosmos has no `event_type`, and would drop it. Put it in `location` or `details`."
        )
    end_date = end_date if end_date != date else None
    start = dt.time.fromisoformat(start_time) if start_time else None
    if start and end_time and not end_date and dt.time.fromisoformat(end_time) <= start:
        raise build_input_error(
            "`end_time` must be after `start_time`. For an event that ends the next day, give `end_date`."
        )
    remarks = [] if assigned_to_me else ["It is on everyone's calendar."]
    if start_time and start and not end_time and start < LAST_MINUTE:  # Kosmos gives a later start no end
        end_time = f"{start.hour + 1:02}{start_time[2:]}" if start.hour < 23 else f"{LAST_MINUTE:%H:%M}"
        remarks.append(f"No end was given, so it ends at {end_time}.")
    values = {
        "matter_id": matter_id,
        "description": description,
        "date": date,
        "end_date": end_date,
        "start_time": start_time,
        "end_time": end_time,
        "party": party,
        "location": location,
        "event_type": event_type,
        "details": details,
        "assigned_to_me": assigned_to_me,
    }
    label = description + (f" with {party}" if party else "") + (f" ({location})" if location else "")

    def is_copy(event: Event) -> bool:
        is_same_time = not event.has_times or str(event.start_time or "")[:5] == (start_time or "")[:5]
        return event.date == date and is_same_time and event.has_description(description, label)

    read_rows = None
    if call.client.has_calendar:
        read_rows = partial(_read_calendar_day, call, matter_id, date, description)
    elif matter_id:
        read_rows = partial(call.client.read_rows, matter_id, EVENTS)
    key = date, fold_text(description)
    return await prepare_addition(
        call,
        WriteRequest("add_event", "/case/api/events/", values),
        handle="event",
        verifier=WriteVerifier("events", read_rows, description, is_copy, key) if read_rows else None,
        display_values={"assigned_to_me": "Yes" if assigned_to_me else "No: it goes on everyone's calendar"},
        format_confirmation=lambda saved: " ".join(["Saved.", saved.message, *remarks]),
        is_scheduled=True,
    )


async def _read_calendar_day(
    call: ToolContext[KosmosGateway], matter_id: int | None, date: dt.date, description: str
) -> ParsedRows[Event]:
    """Return one matter's events on `date`. Where Kosmos can, each that mentions `description` is read by id."""
    if not (records := call.client.records):
        name, day = await asyncio.gather(require_matter_name(call, matter_id), call.client.list_events(date, date))
        return day.select(lambda event: event.matter_name == name)
    day = await records.list_events(date, date)
    events, unparsed_rows = [], list(day.unparsed_rows)
    for event in day.rows:
        if event.id and fold_text(description) in fold_text(event.text):
            lookup = await records.read_event(event.id)
            events += [replace(row, text=event.text) for row in lookup.rows if row.matter_id == matter_id]
            unparsed_rows += lookup.unparsed_rows
    return ParsedRows(tuple(events), tuple(unparsed_rows), day.is_truncated)
