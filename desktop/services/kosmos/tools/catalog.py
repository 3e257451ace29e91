"""Every Kosmos tool, in the order in which hosts list them."""

import dataclasses
from typing import Any

from desktop.services.interface.tool import Tool
from desktop.services.kosmos.tools import (
    agenda,
    batches,
    cites,
    contacts,
    events,
    facts,
    matter_search,
    matters,
    notes,
    people,
    practice_search,
    reading,
    search,
    tasks,
    time_entries,
    witnesses,
)

TOOLS = (
    *(matter_search.find_matter, matters.read_matter, matters.matter_brief, matters.list_events, agenda.agenda),
    *(people.who_is, search.search_matter, practice_search.search_kosmos),
    *(reading.read_document, reading.read_email_thread, reading.read_conversation, reading.read_invoice),
    *(cites.find_in_document, cites.find_in_matter, cites.check_quotes, cites.compare_documents),
    *(notes.list_library, notes.list_matter_notes, notes.search_notes, notes.read_note, notes.write_note),
    *(facts.add_fact, witnesses.add_witness, tasks.add_task, time_entries.add_time_entry, events.add_event),
    *(tasks.complete_task, contacts.add_contact, batches.add_facts, batches.add_tasks, batches.add_time_entries),
)


def build_kosmos_tools(features: frozenset[str]) -> list[Tool]:
    """Return the tools for a Kosmos with `features`, without the choices and parameters that it lacks."""
    omitted_choices = () if "notes" in features else search.NOTE_CHOICES
    omitted_parameters = () if "event_type" in features else ("event_type",)

    def prune_schema(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        return {
            key: [choice for choice in value if choice not in omitted_choices] if key == "enum" else prune_schema(value)
            for key, value in node.items()
            if key not in omitted_parameters
        }

    supported_tools = [tool for tool in TOOLS if not tool.feature or tool.feature in features]
    return [dataclasses.replace(tool, schema=prune_schema(tool.schema)) for tool in supported_tools]
