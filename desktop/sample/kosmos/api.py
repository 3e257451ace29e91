"""The JSON API's routes, and the generations that have each."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from desktop.sample.kosmos import notes, practice_search, reads, search, writes
from desktop.sample.kosmos.call import Feature
from desktop.sample.web import Json

Operation = Callable[..., Json]
CALENDAR = "/events/api/"
MATTERS = "/matters/api/"
_MATTER = "/case/api/matter/{matter_id:int}"


class Endpoint(NamedTuple):
    path: str
    methods: dict[str, Operation]
    feature: Feature = Feature.CORE


def _section_and_write(path_segment: str, section: str, write: Operation) -> Endpoint:
    return Endpoint(f"{_MATTER}/{path_segment}/", {"GET": partial(reads.read_section, section=section), "POST": write})


ENDPOINTS = [
    Endpoint("/notes/api/matters/", {"GET": reads.list_matters}, Feature.NOTES),
    Endpoint("/notes/api/notes/", {"GET": notes.list_notes}, Feature.NOTES),
    Endpoint("/notes/api/notes/{note_id:int}/", {"GET": notes.read_note}, Feature.NOTES),
    Endpoint("/notes/api/notes/{note_id:int}/write/", {"POST": notes.write_note}, Feature.NOTES),
    Endpoint("/notes/api/search/", {"GET": notes.search_notes}, Feature.NOTES),
    Endpoint("/case/api/matters/", {"GET": reads.list_matters}, Feature.CASE_MATTER_LIST),
    Endpoint(_MATTER + "/search/", {"POST": search.search_matter}),
    _section_and_write("facts", "timeline", writes.add_fact),
    _section_and_write("witnesses", "witnesses", writes.add_witness),
    Endpoint(_MATTER + "/time/", {"POST": writes.add_time_entry}, Feature.MORE_WRITES),
    Endpoint(_MATTER + "/{section}/", {"GET": reads.read_section}),
    Endpoint(_MATTER + "/emails/{thread_id}/", {"GET": reads.read_thread}),
    Endpoint(_MATTER + "/conversations/{conversation_id:int}/", {"GET": reads.read_conversation}),
    Endpoint("/case/api/documents/{document_id:int}/", {"GET": reads.read_document}),
    Endpoint("/case/api/invoices/{invoice_id:int}/", {"GET": reads.read_invoice}),
    Endpoint("/case/api/tasks/", {"POST": writes.add_task}),
    Endpoint("/case/api/tasks/{task_id:int}/complete/", {"POST": writes.complete_task}, Feature.MORE_WRITES),
    Endpoint("/case/api/events/", {"POST": writes.add_event}, Feature.MORE_WRITES),
    Endpoint("/case/api/contacts/", {"POST": writes.add_contact}, Feature.MORE_WRITES),
    Endpoint("/search/api/", {"GET": practice_search.search_practice}),
    Endpoint(CALENDAR, {"GET": reads.list_events}),
    Endpoint(MATTERS, {"GET": reads.list_structured_matters}, Feature.MATTERS_API),
    Endpoint(MATTERS + "{matter_id:int}/", {"GET": reads.read_structured_matter}, Feature.MATTERS_API),
]
