"""Kosmos's records: the JSON fields that Casekey uses, and the models that `parsers` builds from text."""

import datetime as dt
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from desktop.core.errors import RequestRejectedError, ServiceError, StaleCapabilitiesError

# notes: the notes API. matters: the matter list that replaced it. directory: matters of every status.
# office: time entries, events, contacts and completing tasks. event_type: events have that field.
Feature = Literal["notes", "matters", "calendar", "directory", "office", "event_type"]

# What cross-matter listings print in place of a matter name. A matter can have either name too.
NO_MATTER_LABELS = ("Admin", "Firm", "No matter")


class RecordNotFoundError(RequestRejectedError):
    """The record is missing, closed or hidden: Kosmos returns the same response for each."""


class InvalidValueError(RequestRejectedError):
    """Kosmos answered HTTP 400. `message` is its own text."""

    def __init__(self, title: str, message: str) -> None:
        super().__init__(title)
        self.message = message


class RouteMissingError(StaleCapabilitiesError):
    """This generation of Kosmos has no such endpoint."""


class UnknownLayoutError(ServiceError):
    """A result depends on text from Kosmos that does not parse."""

    def __init__(self, subject: str, consequence: str) -> None:
        super().__init__(
            f"Casekey does not understand part of Kosmos's {subject}, so {consequence}.",
            "The user can do this in Kosmos. Casekey's Doctor tells whether Casekey needs an update.",
        )


class Matter(Struct):
    id: int
    name: str | None
    is_verified: bool = True  # client-side: False if parsed from text, where a matter name can forge a row
    # Only the all-status matter list has these fields.
    status: str | None = "Open"
    client: str | None = ""
    description: str | None = ""
    updated_at: str | None = ""

    @property
    def is_open(self) -> bool:
        return self.status == "Open"


class User(Struct):
    name: str = ""
    email: str = ""


class Matters(Struct):
    matters: list[Matter]
    user: User | None = None


class Text(Struct, kw_only=True):
    text: str
    cut_at_source: bool = False  # client-side: only Kosmos's MCP server truncates


class Section(Text):
    matter: str | None


class PracticeSearch(Struct):
    total: int
    text: str


class Note(Struct):
    id: int
    path: str
    matter_id: int | None
    matter: str | None
    updated_at: str
    summary: str | None = ""
    excerpt: str = ""


class NoteWithContent(Note, kw_only=True):
    content: str


class Notes(Struct):
    notes: list[Note]


class NoteMatches(Struct):
    title_matches: list[Note]
    content_matches: list[Note]


class Document(Text):
    name: str | None
    matter: str | None
    category: str | None
    date: str | None
    ocr_status: str | None
    is_verified: bool = True  # client-side: False if parsed from text with an ambiguous heading


class Thread(Text):
    """An e-mail thread. `parsers.threads` parses its `text`."""


class Conversation(Text):
    title: str | None
    matter: str | None
    kind: str | None
    llm: str | None


class Invoice(Text):
    matter: str | None


class Hit(Struct):
    kind: str
    id: int | str
    handle: str
    name: str | None
    category: str | None = None
    date: str | None = None
    snippet: str | None = None
    matched: list[str] = []
    semantic: bool = False
    fuzzy: bool = False
    summary: str | None = None
    document_id: int | None = None
    is_verified: bool = True  # client-side: False if parsed from text, which omits a highlight's document

    @property
    def is_keyword_match(self) -> bool:
        return not (self.semantic or self.fuzzy)


class Hits(Struct):
    queries: list[str]
    hits: list[Hit]
    note: str | None = None
    is_verified: bool = True  # client-side: False if parsed from text, where a snippet can forge a row
    unparsed_count: int = 0  # client-side: the number of text rows that did not parse


class CalendarEvent(Struct):
    title: str
    date: dt.date
    matter: str | None
    id: int | None = None
    end_date: dt.date | None = None
    start_time: dt.time | None = None
    end_time: dt.time | None = None
    location: str | None = None
    status: str | None = None
    event_type: str | None = None  # None only where Kosmos has no such field
    assignees: list[str] | None = None
    details: str | None = None
    meeting_url: str | None = None


class Calendar(Struct):
    time_zone: str
    events: list[CalendarEvent]


class SaveResponse(Struct):
    id: int | None  # None from Kosmos's MCP server
    message: str
    matter: str | None = None
    created: bool = True
    changed: bool = True


class Row(Struct, frozen=True, kw_only=True):
    """One record of a listing."""

    description: str  # its name, title or narrative, on one line
    id: int | None = None  # None where the generation prints no handle
    date: dt.date | None = None
    text: str = ""  # the row as printed, without its dash and handle
    # Other values that `description` can have, where the layout does not delimit it.
    alternative_descriptions: tuple[str, ...] = ()
    is_verified: bool = True  # False if the row may be user text inside the row above it

    def has_description(self, *descriptions: str) -> bool:
        """Whether the description can equal one of `descriptions`, ignoring case and whitespace."""
        expected = {" ".join(description.split()).casefold() for description in descriptions}
        return any(
            description.casefold() in expected for description in (self.description, *self.alternative_descriptions)
        )


class ScheduledRow(Row, frozen=True, kw_only=True):
    status: str = ""
    assignees: tuple[str, ...] | None = None  # None where the row does not give them
    matter_name: str = ""  # empty in a matter's own section, and for a record with no matter
    matter_id: int | None = None  # known only for a record that was read by id


class Task(ScheduledRow, frozen=True, kw_only=True):
    """`date` is the due date."""

    importance: int | None = None
    has_unfinished_checklist: bool = False

    @property
    def is_open(self) -> bool:
        """An unknown status counts as open."""
        return self.status.lower() not in ("done", "complete", "completed")


class Event(ScheduledRow, frozen=True, kw_only=True):
    """In a listing's row, `description` includes the party and the location, and a Pending `status` is empty."""

    end_date: dt.date | None = None
    start_time: dt.time | None = None
    end_time: dt.time | None = None
    has_times: bool = True  # False where the generation prints none, so that no `start_time` is not all day
    has_first_names: bool = False  # whether `assignees` can be first names only
    initials: tuple[str, ...] = ()  # of the assignees, from the calendar's title
    location: str = ""
    meeting_url: str = ""
    details: str = ""
    event_type: str = ""


class TimeEntry(Row, frozen=True, kw_only=True):
    hours: Decimal
    author: str | None = None  # None in the list of the user's own entries
    matter_name: str = ""  # given only in that list


class Fact(Row, frozen=True, kw_only=True):
    time: dt.time | None = None
    importance: int | None = None
    sources: str = ""


class Witness(Row, frozen=True, kw_only=True):
    alignment: str
    affiliation: str = ""
    knowledge: str = ""
    is_knowledge_truncated: bool = False


class Contact(Row, frozen=True, kw_only=True):
    company: str = ""
    emails: tuple[str, ...] = ()
    phones: tuple[str, ...] = ()

    @property
    def details(self) -> list[str]:
        return [detail for detail in (self.company, *self.emails, *self.phones) if detail]


class Party(Contact, frozen=True, kw_only=True):
    """A contact on a matter. `id` is the contact's."""

    role: str  # followed by the group, where the generation prints it


class Intake(Row, frozen=True, kw_only=True):
    summary: str  # its date, status and practice area


class Overview(Struct, frozen=True):
    name: str
    client: str
    description: str
