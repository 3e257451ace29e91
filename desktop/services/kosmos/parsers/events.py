"""A matter's events section, the firm's calendar on either transport, and one event read by id."""

import datetime as dt
import re

from desktop.services.kosmos.models import CalendarEvent, Event, Text
from desktop.services.kosmos.parsers.hints import split_overflow_notice
from desktop.services.kosmos.parsers.rows import (
    DATE,
    HANDLE_ROW_START,
    ID,
    MATTER_SUFFIX,
    ParsedRows,
    collapse_whitespace,
    parse_date,
    parse_record,
    parse_rows,
    parse_time,
    select_row_start,
    split_rows,
)

MAX_UPCOMING_EVENT_COUNT = 15
MAX_PAST_EVENT_COUNT = 5

_NAME_SEPARATOR = r", (?![a-z])"  # Kosmos lowercases the suffix of a name, as in "Smith, jr."
_ROW = (
    rf"(?s)- (?:\[event:(?P<id>{ID})\] )?(?P<text>\[(?P<date>{DATE}|\(no date\))(?: through (?P<end_date>{DATE}))?"
    r"(?: (?P<start_time>\d\d:\d\d)(?:-(?P<end_time>\d\d:\d\d))?)?\] ?(?P<description>.*?)"
    r"(?: \[(?P<status>Complete|Missed)\])?)"
)


def parse_events(section: Text) -> ParsedRows[Event]:
    """Kosmos divides past from upcoming by its own UTC date, so the caps are tested with a day's tolerance."""
    row_start = select_row_start(section.text, rf"- \[{DATE}")
    row_texts = split_rows(section.text, row_start, section.cut_at_source)
    parsed = parse_rows(row_texts, lambda row_text: _parse_row(row_text, _ROW))
    days_ahead = [(event.date - dt.date.today()).days for event in parsed.rows if event.date]
    is_truncated = (
        sum(days >= -1 for days in days_ahead) >= MAX_UPCOMING_EVENT_COUNT
        or sum(days <= 1 for days in days_ahead) >= MAX_PAST_EVENT_COUNT
    )
    return ParsedRows(parsed.rows, parsed.unparsed_rows, is_truncated or section.cut_at_source)


def parse_event_list(result: Text) -> tuple[ParsedRows[Event], int]:
    """Return the rows of a `list_events` result, and the count of events that Kosmos left out."""
    text, omitted_count = split_overflow_notice(result.text)
    row_texts = split_rows(text, HANDLE_ROW_START)
    parsed = parse_rows(row_texts, lambda row_text: _parse_row(row_text, _ROW + MATTER_SUFFIX), bool(omitted_count))
    return parsed, omitted_count


def parse_event(result: Text, event_id: int) -> ParsedRows[Event]:
    """The result of `read_event`, as one row."""
    fields_pattern = (
        r"date: (?P<date>.*)\nend_date: (?P<end_date>.*)\nstart_time: (?P<start_time>.*)\nend_time: (?P<end_time>.*)\n"
        rf"status: (?P<status>.*)\nmatter: (?P<matter>.*?)(?: \[id (?P<matter_id>{ID})\])?\n"
        r"assigned_to: (?P<assignees>.*)\nlocation: (?P<location>(?s:.*?))\nmeeting_url: (?P<meeting_url>.*)"
    )

    def build_event(description: str, fields: re.Match[str]) -> Event:
        values = {name: "" if value == "(blank)" else value for name, value in fields.groupdict("").items()}
        return Event(
            id=event_id,
            description=description,
            date=parse_date(values["date"]),
            end_date=parse_date(values["end_date"]),
            start_time=parse_time(values["start_time"]),
            end_time=parse_time(values["end_time"]),
            status=values["status"],
            matter_id=int(values["matter_id"]) if values["matter_id"] else None,
            matter_name=values["matter"] if values["matter_id"] else "",
            assignees=()
            if values["assignees"].startswith("(")
            else tuple(re.split(_NAME_SEPARATOR, values["assignees"])),
            location=collapse_whitespace(values["location"]),
            meeting_url=values["meeting_url"],
        )

    return parse_record(result.text, f"event:{event_id}", fields_pattern, build_event)


def parse_calendar_event(event: CalendarEvent) -> Event:
    """The calendar's `title` is the matter name, the description and the assignees' initials, joined by dashes."""
    title = collapse_whitespace(event.title.removeprefix(f"{event.matter} - "))
    suffix = re.fullmatch(r"(.+) - ([\w.]{1,5}(?:, [\w.]{1,5})*)", title) if event.assignees != [] else None
    initials = tuple(suffix[2].split(", ")) if suffix else ()
    first_letters = {name[:1].casefold() for name in event.assignees or ()}
    has_known_initials = suffix and all(letters[0].casefold() in first_letters for letters in initials)
    return Event(
        id=event.id,
        description=suffix[1] if suffix and has_known_initials else title,
        # Initials are free text, so any last part can be them.
        alternative_descriptions=(title, title.rpartition(" - ")[0]) if event.assignees != [] else (),
        text=f"[{event.date}] {title}",
        date=event.date,
        end_date=event.end_date,
        start_time=event.start_time,
        end_time=event.end_time,
        status=event.status or "",
        matter_name=event.matter or "",
        assignees=None if event.assignees is None else tuple(event.assignees),
        has_first_names=True,
        initials=initials if has_known_initials else (),
        location=event.location or "",
        meeting_url=event.meeting_url or "",
        details=event.details or "",
        event_type=event.event_type or "",
    )


def _parse_row(row_text: str, pattern: str) -> Event | None:
    if not (match := re.fullmatch(pattern, row_text)):
        return None
    return Event(
        id=int(match["id"]) if match["id"] else None,
        description=collapse_whitespace(match["description"]),
        text=match["text"],
        date=parse_date(match["date"]),
        end_date=parse_date(match["end_date"]),
        start_time=parse_time(match["start_time"]),
        end_time=parse_time(match["end_time"]),
        has_times=bool(match["id"]),
        status=match["status"] or "",
        matter_name=match.groupdict().get("matter", ""),
    )
