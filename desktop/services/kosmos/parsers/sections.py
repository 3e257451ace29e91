"""The sections whose rows Casekey depends on, each with its parser."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from desktop.services.kosmos.models import Section
from desktop.services.kosmos.parsers.billing import parse_time_entries
from desktop.services.kosmos.parsers.events import parse_events
from desktop.services.kosmos.parsers.highlights import parse_highlights
from desktop.services.kosmos.parsers.listings import parse_documents, parse_threads
from desktop.services.kosmos.parsers.matters import parse_overview
from desktop.services.kosmos.parsers.people import parse_parties, parse_witnesses
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.parsers.tasks import parse_tasks
from desktop.services.kosmos.parsers.timeline import parse_facts


@dataclass(frozen=True)
class SectionFormat[T]:
    name: str
    parse: Callable[[Section], ParsedRows[T]]


OVERVIEW = SectionFormat("overview", parse_overview)
CONTACTS = SectionFormat("contacts", parse_parties)
ACTIVITY = SectionFormat("activity", parse_time_entries)
EVENTS = SectionFormat("events", parse_events)
TASKS = SectionFormat("tasks", parse_tasks)
TIMELINE = SectionFormat("timeline", parse_facts)
WITNESSES = SectionFormat("witnesses", parse_witnesses)
DOCUMENTS = SectionFormat("documents", lambda section: parse_documents(section.text, section.cut_at_source))
EMAILS = SectionFormat("emails", lambda section: parse_threads(section.text, section.cut_at_source))
HIGHLIGHTS = SectionFormat("highlights", lambda section: parse_highlights(section.text, section.cut_at_source))

SECTION_FORMATS: tuple[SectionFormat[Any], ...] = (
    *(OVERVIEW, CONTACTS, ACTIVITY, EVENTS, TASKS, TIMELINE, WITNESSES),
    *(DOCUMENTS, EMAILS, HIGHLIGHTS),
)
