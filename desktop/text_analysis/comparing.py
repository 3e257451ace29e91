"""Layout-independent comparison of two documents."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.distance import Indel

from desktop.text_analysis.document import Document
from desktop.text_analysis.limits import (
    MAX_RESULT_BYTES,
    CancellationCheck,
    RecordError,
    get_byte_count,
    ignore_cancellation,
    take_rows_within_limit,
    truncate_to_bytes,
)
from desktop.text_analysis.running_headers import HeaderChange, RunningHeaders, compare_headers, find_templates
from desktop.text_analysis.tokens import Tokens

_SYNC_TOKEN_COUNT = 24  # consecutive equal tokens that resynchronize the two texts
_MAX_SYNC_DISTANCE = 131_072  # tokens searched for a synchronization point
_MAX_DIFF_TOKEN_COUNT = 6000  # longest differing range that is diffed token by token
_MIN_EDIT_SEPARATION = 4  # unchanged tokens that separate two changes
_CONTEXT_TOKEN_COUNT = 6
_IGNORED_NOTICE = "Layout, page and Bates numbers, and court stamps are not compared."


class _TextEdit(NamedTuple):
    old: range
    new: range


class Comparison:
    """The changes from `old` to `new`: first those in headers and footers, then those in the body."""

    def __init__(self, old: Document, new: Document, check_cancelled: CancellationCheck = ignore_cancellation) -> None:
        old_pages, new_pages = old.get_layout(check_cancelled).pages, new.get_layout(check_cancelled).pages
        templates = find_templates(old_pages, check_cancelled) | find_templates(new_pages, check_cancelled)
        old_headers, new_headers = (
            RunningHeaders(pages, templates, check_cancelled) for pages in (old_pages, new_pages)
        )
        self._old_tokens = Tokens(old, check_cancelled, old_headers.body_line_starts)
        self._new_tokens = Tokens(new, check_cancelled, new_headers.body_line_starts)
        self._unsearched_notes = []
        for name, document, tokens in (("first", old, self._old_tokens), ("second", new, self._new_tokens)):
            if not tokens.items:
                raise RecordError(
                    f"The {name} document has no text to compare. {document.describe_unsearched()}".strip()
                )
            tokens.resolve_soft_hyphens(self._old_tokens.hyphenated | self._new_tokens.hyphenated)
            if note := document.describe_unsearched():
                self._unsearched_notes.append(f"In the {name} document: {note}")
        self.changes: list[HeaderChange | _TextEdit] = [
            *compare_headers(old_headers, new_headers, check_cancelled),
            *_iter_edits(self._old_tokens.items, self._new_tokens.items, check_cancelled),
        ]

    def format_report(self, max_bytes: int = MAX_RESULT_BYTES, start: int = 1) -> str:
        """List the changes from number `start` on, within `max_bytes`."""
        change_count, unsearched_notes = len(self.changes), self._unsearched_notes
        if not change_count:
            heading = (
                f"No differences in the wording{' that could be read' if unsearched_notes else ''}. {_IGNORED_NOTICE}"
            )
            return truncate_to_bytes("\n".join([heading, *unsearched_notes]), max_bytes)
        if not 1 <= start <= change_count:
            raise RecordError(f"The changes are numbered 1 to {change_count:,}.")
        heading = (
            f"{change_count:,} change{'s' * (change_count > 1)}. First → second: [-removed-] {{+added+}}. "
            f"{_IGNORED_NOTICE}"
        )
        rows = take_rows_within_limit(
            map(self._format_row, range(start, change_count + 1)),
            max_bytes - get_byte_count(heading + "".join(unsearched_notes)) - 120,
        )
        next_number = start + len(rows)
        if next_number <= change_count:
            rows.append(f"[Listed up to change {next_number - 1}. For the rest, call again with start={next_number}.]")
        return truncate_to_bytes("\n".join([heading, *unsearched_notes, *rows]), max_bytes)

    def _format_row(self, number: int) -> str:
        change = self.changes[number - 1]
        if isinstance(change, HeaderChange):
            return f"{number}. {_format_header_change(change)}"
        return _format_edit(number, change, self._old_tokens, self._new_tokens)


def _format_header_change(change: HeaderChange) -> str:
    removed, added = change
    locations = dict.fromkeys(header.format_location() for header in change if header)
    segments = [
        removed and f"[-{_escape_diff_markers(removed.text)}-]",
        added and f"{{+{_escape_diff_markers(added.text)}+}}",
    ]
    side = "" if removed and added else f" of the {'first' if removed else 'second'} document"
    return f"Header or footer on {' → '.join(locations)}{side}: {' '.join(filter(None, segments))}"


def _format_edit(number: int, change: _TextEdit, old_tokens: Tokens, new_tokens: Tokens) -> str:
    old, new = change
    removed, added = _format_tokens(old_tokens, old.start, old.stop), _format_tokens(new_tokens, new.start, new.stop)
    segments = [
        _format_tokens(old_tokens, old.start - _CONTEXT_TOKEN_COUNT, old.start),
        removed and f"[-{removed}-]",
        added and f"{{+{added}+}}",
        _format_tokens(old_tokens, old.stop, old.stop + _CONTEXT_TOKEN_COUNT),
    ]
    locations = dict.fromkeys([str(old_tokens.build_cite(old)), str(new_tokens.build_cite(new))])
    return f"{number}. {' → '.join(locations)}: …{' '.join(filter(None, segments))}…"


def _format_tokens(tokens: Tokens, first: int, stop: int) -> str:
    return _escape_diff_markers(tokens.format_range(first, stop))


def _escape_diff_markers(text: str) -> str:
    """Insert a space into each sequence in `text` that resembles a removal or addition marker."""
    return re.sub(r"\[(?=-)|-(?=\])|\{(?=\+)|\+(?=\})", r"\g<0> ", text)


def _iter_edits(old: list[str], new: list[str], check_cancelled: CancellationCheck) -> Iterator[_TextEdit]:
    old_index = new_index = 0
    while old_index < len(old) or new_index < len(new):
        check_cancelled()
        step = next(
            (step for step in (512, 16, 1) if old[old_index : old_index + step] == new[new_index : new_index + step]), 0
        )
        if step:
            old_index, new_index = old_index + step, new_index + step
            continue
        old_stop, new_stop = _find_sync_point(old, new, old_index, new_index, check_cancelled)
        yield from _iter_token_edits(old, new, range(old_index, old_stop), range(new_index, new_stop))
        old_index, new_index = old_stop, new_stop


def _find_sync_point(
    old: list[str], new: list[str], old_index: int, new_index: int, check_cancelled: CancellationCheck
) -> tuple[int, int]:
    """Return the nearest indexes at which `old` and `new` match again. Stopping there keeps the diff linear."""
    seen_old: dict[int, int] = {}
    seen_new: dict[int, int] = {}
    for distance in range(min(_MAX_SYNC_DISTANCE, max(len(old) - old_index, len(new) - new_index))):
        if distance % 1000 == 999:
            check_cancelled()
        old_probe, new_probe = old_index + distance, new_index + distance
        old_hash, new_hash = (
            hash(tuple(old[old_probe : old_probe + _SYNC_TOKEN_COUNT])),
            hash(tuple(new[new_probe : new_probe + _SYNC_TOKEN_COUNT])),
        )
        seen_old.setdefault(old_hash, old_probe)
        seen_new.setdefault(new_hash, new_probe)
        if old_probe < len(old) and old_hash in seen_new:
            return old_probe, seen_new[old_hash]
        if new_probe < len(new) and new_hash in seen_old:
            return seen_old[new_hash], new_probe
    return min(old_index + _MAX_SYNC_DISTANCE, len(old)), min(new_index + _MAX_SYNC_DISTANCE, len(new))


def _iter_token_edits(old: list[str], new: list[str], removed: range, added: range) -> Iterator[_TextEdit]:
    if max(len(removed), len(added)) > _MAX_DIFF_TOKEN_COUNT:
        yield _TextEdit(removed, added)
        return
    pending: _TextEdit | None = None
    for edit in Indel.opcodes(old[removed.start : removed.stop], new[added.start : added.stop]):
        if edit.tag != "equal":
            old_index, new_index = removed.start + edit.src_start, added.start + edit.dest_start
            if pending and old_index - pending.old.stop < _MIN_EDIT_SEPARATION:
                old_index, new_index = pending.old.start, pending.new.start
            elif pending:
                yield pending
            pending = _TextEdit(
                range(old_index, removed.start + edit.src_end), range(new_index, added.start + edit.dest_end)
            )
    if pending:
        yield pending
