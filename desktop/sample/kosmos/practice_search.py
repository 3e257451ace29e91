"""Search across the practice. A row shows more than it can be found by."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from desktop.sample.kosmos.call import Call, Feature
from desktop.sample.kosmos.layout import optional
from desktop.sample.kosmos.notes import note_path
from desktop.sample.search import fulltext
from desktop.sample.web import HttpError, Json

MAX_ROWS = 20


class _Row(NamedTuple):
    text: str
    indexed_words: str
    number_matches: bool = False


def _listed(*details: object) -> str:
    return ", ".join(str(detail) for detail in details if detail)


def _squashed(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _matters(call: Call, query: str) -> Iterator[_Row]:
    for matter in call.visible_matters():
        client = optional(", client {}", call.data.client_name(matter))
        status_note = optional("\n  Status note: {}", matter.work_status)
        yield _Row(
            f"[matter:{matter.id}] {matter.name} ({matter.status}{client}){status_note}",
            _listed(matter.name, matter.work_status, matter.description),
            query.isdigit() and query == matter.client_reference,
        )


def _proceedings(call: Call, query: str) -> Iterator[_Row]:
    number = _squashed(query)
    for case in call.data.proceedings.values():
        if call.sees(case.matter_id):
            details = _listed(case.case_number or "no case number", case.forum, case.nickname)
            owner = f"[matter:{case.matter_id}] {call.data.matter_name(case.matter_id)}"
            matches = bool(number) and number in _squashed(case.case_number)
            yield _Row(f"[proceeding:{case.id}] {details} in {owner}", "", matches)


def _contacts(call: Call, query: str) -> Iterator[_Row]:
    contacts = list(call.data.contacts.values())
    if call.is_generation_d and query.isdigit():
        contacts.sort(key=lambda contact: contact.name)
    for who in contacts:
        phones = [who.phone, who.phone2, who.phone3]
        yield _Row(
            f"[contact:{who.id}] {who.name}{optional(' ({})', _listed(who.company, who.email, who.phone))}",
            _listed(who.name, who.company, who.email, *(phones if call.is_generation_d else ()), who.notes),
            query.isdigit() and any(query in phone for phone in phones),
        )


def _intakes(call: Call, query: str) -> Iterator[_Row]:
    if call.user.intakes:
        for intake in call.data.intakes.values():
            yield _Row(
                f"[intake:{intake.id}] {intake.name} ({_listed(intake.date, intake.status, intake.practice_area)})",
                _listed(intake.name, intake.email, call.is_generation_d and intake.phone),
                query.isdigit() and query in intake.phone,
            )


def _notes(call: Call, _: str) -> Iterator[_Row]:
    for note in call.data.notes.values():
        if call.sees(note.matter_id):
            yield _Row(f"[note:{note.id}] {note_path(call, note)}", f"{note.title} {note.content}")


_ROWS: dict[str, Callable[[Call, str], Iterator[_Row]]] = {
    "matters": _matters,
    "proceedings": _proceedings,
    "contacts": _contacts,
    "intakes": _intakes,
    "notes": _notes,
}


def scopes(features: Feature) -> list[str]:
    return ["all", *(scope for scope in _ROWS if scope != "notes" or Feature.NOTES in features)]


def search_practice(call: Call) -> Json:
    query, scope, known = call.text("q"), call.text("scope") or "all", scopes(call.features)
    if not query:
        raise HttpError(400, "Give something to search for.")
    if scope not in known:
        raise HttpError(400, f"Unknown scope. Choose from: {', '.join(known)}.")
    total, blocks = 0, []
    for kind in known[1:] if scope == "all" else [scope]:
        rows = list(_ROWS[kind](call, query))
        found = [row.text for row in rows if row.number_matches]
        if not query.isdigit():
            found += fulltext.search_prefixes(query, ((row.text, row.indexed_words) for row in rows))
        if found:
            total += len(found)
            shown = "".join(f"\n- {text}" for text in found[:MAX_ROWS])
            rest = optional("\n  ...and {} more; search for something narrower.", len(found[MAX_ROWS:]))
            blocks.append(f"{kind.title()} ({len(found)}):{shown}{rest}")
    return {"query": query, "scope": scope, "total": total, "text": "\n\n".join(blocks) or "No results."}
