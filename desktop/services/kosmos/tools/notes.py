"""Note tools, for the Kosmos generations that have notes."""

from itertools import takewhile
from operator import eq
from typing import Annotated, Literal

from msgspec import Meta

from desktop.core.errors import NOT_SAVED, InvalidInputError
from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import Id, Offset, record_parameter, text_parameter, tool
from desktop.services.interface.paging import Snapshot
from desktop.services.interface.tool import NO_DIFFERENCE, PreparedWrite, Summary, WriteResult
from desktop.services.kosmos.api.source import ApiGateway
from desktop.services.kosmos.models import Note, NoteMatches, Notes, NoteWithContent
from desktop.services.kosmos.source import WriteRequest
from desktop.services.kosmos.tools.arguments import (
    MatterId,
    OptionalMatterId,
)

NoteId = Annotated[
    Id, record_parameter("note", "lib", "id"), Meta(description="The note's id, from a listing or a search.")
]
MAX_NOTE_LENGTH = 400_000  # characters that fit Kosmos's 2.5 MB request limit in any script
MAX_MATCH_COUNT = 100
CONTEXT_LINE_COUNT = 3
MAX_DIFF_LINE_COUNT = 600  # diffing is quadratic, so more lines are shown as one deletion and one insertion


def _format_rows(call: ToolContext[ApiGateway], notes: list[Note]) -> list[str]:
    return [
        f"- [id {note.id}] {note.path} (edited {note.updated_at[:10]})"
        + (
            f"\n  {' '.join(preview.split())}"
            if (preview := note.excerpt or note.summary) and call.is_on("read_note")
            else ""
        )
        for note in notes
        if note.matter_id is None or call.rules.allows_matter(note.matter_id)
    ]


async def _list_notes(call: ToolContext[ApiGateway], scope: str) -> Snapshot:
    response = await call.client.http.read("/notes/api/notes/", Notes, {"scope": scope})
    return Snapshot("\n".join(_format_rows(call, response.notes)) or "No notes.")


@tool("List the firm's library", feature="notes")
async def list_library(call: ToolContext[ApiGateway]) -> Snapshot:
    """List the firm's library: research, templates and checklists that belong to no matter. Read one with read_note."""
    return await _list_notes(call, "library")


@tool("List a matter's notes", feature="notes")
async def list_matter_notes(call: ToolContext[ApiGateway], matter_id: MatterId) -> Snapshot:
    """List the notes of one matter, latest edit first. Read one with read_note."""
    return await _list_notes(call, f"matter:{matter_id}")


@tool("Search notes", feature="notes")
async def search_notes(
    call: ToolContext[ApiGateway],
    query: Annotated[str, text_parameter("Words in a note's title or text.", 2, 500)],
    matter_id: Annotated[
        OptionalMatterId, Meta(description="Only this matter's notes. Leave out for all, library included.")
    ]
    | None = None,
    limit: Annotated[
        int, Meta(ge=1, le=MAX_MATCH_COUNT, description="The most title matches, and the most text matches.")
    ] = 20,
) -> Snapshot:
    """Search the titles and text of notes, across matters and the firm's library, or within one matter."""
    scope = "all" if matter_id is None else f"matter:{matter_id}"
    # Restricted notes must neither count toward `limit` nor be inferable from it.
    request_limit = MAX_MATCH_COUNT if call.rules.has_matter_restrictions else limit
    response = await call.client.http.read(
        "/notes/api/search/", NoteMatches, {"q": query, "scope": scope, "limit": request_limit}
    )
    rows_by_heading = {
        "In the title:": _format_rows(call, response.title_matches),
        "In the text:": _format_rows(call, response.content_matches),
    }
    lines = [line for heading, rows in rows_by_heading.items() if rows for line in (heading, *rows[:limit])] or [
        "No notes match."
    ]
    if any(len(rows) >= limit for rows in rows_by_heading.values()):
        lines.append(
            f"[Stopped at the limit of {limit}, so more may match. Narrow the query, or raise limit up to 100.]"
        )
    elif call.rules.has_matter_restrictions and matter_id is None:
        lines.append(
            f"[Only notes available to Claude are listed, from among Kosmos's best {MAX_MATCH_COUNT} matches.]"
        )
    return Snapshot("\n".join(lines))


async def _fetch_note(call: ToolContext[ApiGateway], note_id: int) -> NoteWithContent:
    note = await call.client.http.read(f"/notes/api/notes/{note_id}/", NoteWithContent)
    call.require_matter(note.matter_id)
    return note


@tool("Read a note", feature="notes")
async def read_note(call: ToolContext[ApiGateway], note_id: NoteId, offset: Offset = 0) -> str:
    """Read a note from a matter or from the firm's library, as Markdown."""

    async def fetch_snapshot() -> Snapshot:
        note = await _fetch_note(call, note_id)
        empty_notice = "" if note.content else "\nThe note is empty."
        return Snapshot(note.content, f"[id {note.id}] {note.path} (edited {note.updated_at}){empty_notice}")

    note = await call.snapshot(("read_note", note_id), fetch_snapshot, fresh=offset == 0, restarts=offset == 0)
    page = note.page(offset, call.room, f"{call.connection.prefix}read_note")
    content_hash, read_offset = call.read_progress.get(note_id, (None, 0))
    read_offset = read_offset if content_hash == hash(note.text) else 0
    if offset <= read_offset:
        read_offset = max(read_offset, note.get_page_end(offset, call.room))
    call.read_progress[note_id] = hash(note.text), read_offset
    return page


@tool("Add to or replace a note", feature="notes", destructive=True)
async def write_note(
    call: ToolContext[ApiGateway],
    note_id: NoteId,
    content: Annotated[str, text_parameter("Markdown.", 1, MAX_NOTE_LENGTH)],
    mode: Annotated[Literal["append", "replace"], Meta(description="replace overwrites the whole note.")] = "append",
) -> PreparedWrite:
    """Add text to the end of an existing note, or replace all of its text. The user must first switch on AI editing
    for that note in Kosmos (the sparkles button; it lasts 24 hours). Before replacing, read the whole note."""
    note = await _fetch_note(call, note_id)
    is_replacement = mode == "replace"
    if is_replacement:
        _require_fully_read(call, note)

    async def send_write() -> WriteResult:
        saved = await call.client.save(
            WriteRequest(
                "write_note", f"/notes/api/notes/{note_id}/write/", {"content": content, "mode": mode}, note.matter_id
            )
        )
        if is_replacement:
            call.read_progress[note_id] = hash(content), len(content)
        elif note_id in call.read_progress:
            _advance_read_offset(call, note, content)
        return WriteResult("saved", f"{saved.message} [id {note_id}]")

    async def read_back() -> bool | None:
        current_text = (await _fetch_note(call, note_id)).content
        is_saved = current_text == content if is_replacement else _has_appended(note.content, current_text, content)
        if is_saved:
            return True
        return False if current_text == note.content else None

    copy_count = 0 if is_replacement else f"\n{note.content}\n".count(f"\n{content}\n")
    return PreparedWrite(
        [("Note", note.path), ("New text" if is_replacement else "Text to add", content)],
        send_write,
        read_back,
        note.matter_id,
        note.matter or "",
        title="Replace the whole of a note" if is_replacement else "Add to a note",
        identities=((note_id, mode, content.split()),),
        diff=_format_diff(note.content, content) if is_replacement else "",
        is_addition=not is_replacement,
        summary=Summary(
            "Replace note" if is_replacement else "Add to note", note.path, remark=f"{len(content.split()):,} words"
        ),
        duplicate_of=content if copy_count else "",
        copies=copy_count,
        subject=f"note {note_id}",
    )


def _has_appended(previous_text: str, current_text: str, appended_text: str) -> bool:
    """Match `appended_text` as whole paragraphs: another user may have appended longer text that contains it."""
    prefix = previous_text.rstrip()
    return current_text.startswith(prefix) and f"\n\n{appended_text}\n\n" in f"\n\n{current_text[len(prefix) :]}\n\n"


def _require_fully_read(call: ToolContext[ApiGateway], note: NoteWithContent) -> None:
    """Raise unless the current text was read in full: Kosmos overwrites unconditionally, losing unread text."""
    content_hash, read_offset = call.read_progress.get(note.id, (None, 0))
    if content_hash not in (None, hash(note.content)):
        raise InvalidInputError("the note has been edited since it was read.", "Read it again first.", prefix=NOT_SAVED)
    if len(note.content) > read_offset:
        raise InvalidInputError(
            f"the note has {len(note.content):,} characters, and replacing it would destroy the "
            "part that has not been read.",
            f"Read on with read_note from offset={read_offset} to the end, or append instead.",
            prefix=NOT_SAVED,
        )


def _advance_read_offset(call: ToolContext[ApiGateway], note: NoteWithContent, appended_text: str) -> None:
    """Count `appended_text` as read, so that this server's own append does not require a reread."""
    content_hash, read_offset = call.read_progress[note.id]
    if content_hash == hash(note.content) and read_offset >= len(note.content):
        new_text = f"{note.content.rstrip()}\n\n{appended_text}" if note.content.strip() else appended_text
        call.read_progress[note.id] = hash(new_text), len(new_text)


def _format_diff(old_text: str, new_text: str) -> str:
    import difflib

    old_lines, new_lines = old_text.split("\n"), new_text.split("\n")
    prefix_count = _count_skippable_lines(old_lines, new_lines)
    old_lines, new_lines = old_lines[prefix_count:], new_lines[prefix_count:]
    if suffix_count := _count_skippable_lines(old_lines[::-1], new_lines[::-1]):
        old_lines, new_lines = old_lines[:-suffix_count], new_lines[:-suffix_count]
    if max(len(old_lines), len(new_lines)) > MAX_DIFF_LINE_COUNT:
        return "\n".join([*(f"-{line}" for line in old_lines), *(f"+{line}" for line in new_lines)])
    lines = list(difflib.unified_diff(old_lines, new_lines, lineterm="", n=CONTEXT_LINE_COUNT))[2:]
    return "\n".join("@@" if line.startswith("@@") else line for line in lines) or NO_DIFFERENCE


def _count_skippable_lines(old_lines: list[str], new_lines: list[str]) -> int:
    """Return the number of equal leading lines that are not needed as diff context."""
    return max(sum(takewhile(bool, map(eq, old_lines, new_lines, strict=False))) - CONTEXT_LINE_COUNT, 0)
