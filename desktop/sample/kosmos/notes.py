"""The notes API."""

import re

from desktop.sample.kosmos.call import Call
from desktop.sample.kosmos.records import Note, now
from desktop.sample.search import fulltext
from desktop.sample.web import HttpError, Json

_EXCERPT_WORDS = 18


def note_path(call: Call, note: Note) -> str:
    return "/".join(filter(None, [call.data.matter_name(note.matter_id), note.folder, note.title]))


def _note_json(call: Call, note: Note) -> Json:
    return {
        "id": note.id,
        "title": note.title,
        "path": note_path(call, note),
        "matter_id": note.matter_id,
        "matter": call.data.matter_name(note.matter_id),
        "updated_at": note.updated_at,
    }


def _in_scope(call: Call) -> tuple[str, list[Note]]:
    """The scope as understood (an unknown one is `all`) and its notes, latest edit first."""
    scope = call.text("scope")
    owners: set[int | None] = {matter.id for matter in call.visible_matters() if matter.status == "Open"}
    if one_matter := re.fullmatch(r"matter:([0-9]+)", scope):
        owners = {call.open_matter(one_matter[1]).id}
    elif scope == "library":
        owners = {None}
    elif scope != "matters":
        scope, owners = "all", owners | {None}
    notes = (note for note in call.data.notes.values() if note.matter_id in owners)
    return scope, sorted(notes, key=lambda note: note.updated_at, reverse=True)


def list_notes(call: Call) -> Json:
    scope, notes = _in_scope(call)
    return {"scope": scope, "notes": [{**_note_json(call, note), "summary": note.summary} for note in notes]}


def read_note(call: Call, note_id: int) -> Json:
    note = call.visible_record(call.data.notes, note_id, "note")
    return {**_note_json(call, note), "content": note.content}


def search_notes(call: Call) -> Json:
    query = call.text("q")
    if len(query) < 2:
        raise HttpError(400, "Search for at least 2 characters.")
    scope, notes = _in_scope(call)
    limit = min(int(call.text("limit")) or 20, 100) if call.text("limit").isdecimal() else 20
    wanted = query.lower()
    by_title = {note.id: note for note in notes if wanted in note_path(call, note).lower()}
    titles = sorted(
        by_title.values(),
        key=lambda n: (not n.title.lower().startswith(wanted), wanted not in n.title.lower()),
    )
    found = fulltext.search(query, [(n, n.title, n.content) for n in notes if n.id not in by_title])
    return {
        "scope": scope,
        "query": query,
        "title_matches": [_note_json(call, note) for note in titles[:limit]],
        "content_matches": [
            {**_note_json(call, note), "excerpt": fulltext.excerpt(query, note.content, _EXCERPT_WORDS, "**")}
            for note in found[:limit]
        ],
    }


def write_note(call: Call, note_id: int) -> Json:
    note = call.visible_record(call.data.notes, note_id, "note")
    if not note.writable:
        raise HttpError(
            403,
            "Claude may not write to this note. Open it in Kosmos and press the sparkles button "
            "to allow writing for 24 hours.",
        )
    content = (call.args.get("content") or "").strip()  # not text: a 500, as in Kosmos
    if not content:
        raise HttpError(400, "There is no content to write.")
    replace = call.args.get("mode") == "replace"
    note.content = content if replace or not note.content else f"{note.content.rstrip()}\n\n{content}"
    note.updated_at = now()
    return {**_note_json(call, note), "message": f'{"Rewrote" if replace else "Appended to"} "{note.title}".'}
