"""A document's text. Each analysis result is computed lazily and cached."""

from bisect import bisect_right
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from typing import Literal

from desktop.text_analysis.cites import format_number_ranges
from desktop.text_analysis.index import Index, Span
from desktop.text_analysis.layout import Layout
from desktop.text_analysis.layout.joins import is_excerpt
from desktop.text_analysis.layout.pages import iter_lines
from desktop.text_analysis.layout.speakers import Interruption, InterruptionKind
from desktop.text_analysis.limits import (
    MAX_CHARACTER_COUNT,
    MAX_PAGE_COUNT,
    CancellationCheck,
    RecordError,
    ignore_cancellation,
)
from desktop.text_analysis.markers import Markers

_SPARSE_PAGE_LENGTH = 30

Extent = Literal["whole", "cut", "unknown"]
"""Whether the text is the complete document, is truncated, or is of unknown completeness."""


class View(Enum):
    TEXT = auto()  # excludes margins, running headers and stamps
    CONTINUOUS = auto()  # also excludes footnotes, star pages and a header on line 1
    PROSE = auto()  # also excludes speaker labels
    AS_PRINTED = auto()


_SKIPPED_KINDS = {
    View.CONTINUOUS: set(InterruptionKind) - {InterruptionKind.SPEAKER},
    View.PROSE: set(InterruptionKind),
}


class Document:
    """Thread-safe. A cancelled operation caches no partial result."""

    def __init__(self, text: str, extent: Extent = "whole") -> None:
        self.text, self.extent = text, extent
        self._layout: Layout | None = None
        self._indexes: dict[View, Index] = {}

    @cached_property
    def _markers(self) -> Markers:
        return Markers(self.text)

    @property
    def last_pdf_page(self) -> int | None:
        """The last PDF page number; None unless page markers exist and are in order."""
        markers = self._markers
        return markers.numbers[-1] if markers.numbers and not markers.ambiguous_indexes else None

    def get_pdf_page(self, offset: int) -> int | None:
        """Return the PDF page that contains `offset`. Text before the first marker belongs to that marker's page."""
        markers = self._markers
        return markers.numbers[max(bisect_right(markers.starts, offset) - 1, 0)] if markers.numbers else None

    def get_pdf_page_offset(self, page: int) -> int | None:
        markers = self._markers
        return markers.starts[markers.numbers.index(page)] if page in markers.numbers else None

    @property
    def is_blank(self) -> bool:
        """Whether there is no text besides page markers, as in a scan without OCR."""
        return not any(next(iter_lines(self.text, start, end), None) for start, end, _ in self._iter_sheets())

    def _iter_sheets(self) -> Iterator[tuple[int, int, int | None]]:
        starts = self._markers.starts
        if not starts:
            start = 0
            while 0 <= (end := self.text.find("\f", start)) < len(self.text) - 2:
                yield start, end, None
                start = end + 1
            yield start, len(self.text), None
            return
        if next(iter_lines(self.text, 0, starts[0]), None):
            yield 0, starts[0], None
        yield from self._markers.iter_sheets(len(self.text))

    def get_layout(self, check_cancelled: CancellationCheck = ignore_cancellation) -> Layout:
        if self._layout is None:
            is_too_long = len(self.text) > MAX_CHARACTER_COUNT
            if is_too_long or (len(self._markers.starts) or self.text.count("\f")) > MAX_PAGE_COUNT:
                limit = f"{MAX_CHARACTER_COUNT:,} characters" if is_too_long else f"{MAX_PAGE_COUNT:,} pages"
                raise RecordError(f"This document has over {limit}, too many to search. Read it by offset.")
            self._layout = Layout(self.text, self._iter_sheets(), check_cancelled)
        return self._layout

    def list_views(self, check_cancelled: CancellationCheck = ignore_cancellation) -> list[View]:
        """Return the views whose text differs, most complete first."""
        kinds = self.get_layout(check_cancelled).interruption_kinds
        is_distinct_by_view = {
            View.TEXT: True,
            View.CONTINUOUS: kinds & _SKIPPED_KINDS[View.CONTINUOUS],
            View.PROSE: InterruptionKind.SPEAKER in kinds,
        }
        return [view for view, is_distinct in is_distinct_by_view.items() if is_distinct]

    def get_index(self, view: View, check_cancelled: CancellationCheck = ignore_cancellation) -> Index:
        if view not in self._indexes:
            self._indexes[view] = Index(
                self.text, self._iter_spans(self.get_layout(check_cancelled), view), check_cancelled
            )
        return self._indexes[view]

    def find_skipped(self, view: View, start: int, end: int) -> list[Interruption]:
        if view not in _SKIPPED_KINDS:
            return []
        return [
            interruption
            for interruption in self.get_layout().find_interruptions(start, end)
            if interruption.kind in _SKIPPED_KINDS[view]
        ]

    def _iter_spans(self, layout: Layout, view: View) -> Iterator[Span | None]:
        for page in layout.pages:
            if not page.follows_previous:
                yield None
            lines = iter_lines(self.text, page.start, page.end) if view is View.AS_PRINTED else page.get_text_lines()
            skipped = self.find_skipped(view, page.start, page.end)[::-1]
            for line in lines:
                start, end = line.start, line.start + len(line.text)
                while skipped and skipped[-1].start < end:
                    interruption = skipped.pop()
                    if start < interruption.start:
                        yield start, interruption.start
                    start = max(start, interruption.end)
                if start < end:
                    yield start, end

    def find_unread_pages(self, check_cancelled: CancellationCheck = ignore_cancellation) -> list[int]:
        """Return the numbers of the PDF pages that have no text except stamps: scans or blank pages."""
        numbers = self._markers.numbers
        unread_pages = [
            page.pdf_page for page in self.get_layout(check_cancelled).pages if page.is_unread and page.pdf_page
        ]
        # An extractor may write no marker for a page without text.
        unmarked_pages = set(range(1, min(max(numbers, default=0), MAX_PAGE_COUNT))).difference(numbers)
        return sorted({*unread_pages, *unmarked_pages})

    def is_partly_unread(self, check_cancelled: CancellationCheck = ignore_cancellation) -> bool:
        pages = self.get_layout(check_cancelled).pages
        return (
            self.extent == "cut"
            or any(page.is_unread or page.is_interleaved for page in pages)
            or bool(self.find_unread_pages())
        )

    def describe_unsearched(self, check_cancelled: CancellationCheck = ignore_cancellation) -> str:
        """Return the caveat that every negative result must include; empty if the whole document was searched."""
        self.get_layout(check_cancelled)
        return self._unsearched_description

    @cached_property
    def _unsearched_description(self) -> str:
        pages, notes = self.get_layout().pages, []
        if unread_pages := self.find_unread_pages():
            subject = (
                f"PDF page {unread_pages[0]} has"
                if len(unread_pages) == 1
                else f"PDF pages {format_number_ranges(unread_pages)} have"
            )
            notes.append(f"{subject} no text to search (scanned or blank), so someone must look there.")
        if blank_count := sum(page.is_unread and not page.pdf_page for page in pages):
            subject = "The document has" if blank_count == len(pages) else f"{blank_count:,} of its pages have"
            notes.append(f"{subject} no text to search (scanned or blank), so someone must look at it.")
        sparse_pages = [
            page.pdf_page
            for page in pages
            if page.pdf_page and page.stamp_number and not page.is_unread and not page.last_line_number
            if sum(len(line.text) for line in page.get_text_lines()) < _SPARSE_PAGE_LENGTH
        ]
        if sparse_pages:
            notes.append(
                f"Only a few words were read on PDF page {format_number_ranges(sparse_pages)} "
                "(a cover sheet, or a scan)."
            )
        if interleaved_pages := [page.pdf_page for page in pages if page.is_interleaved and page.pdf_page]:
            notes.append(
                f"On PDF page {format_number_ranges(interleaved_pages)}, two columns were read as one, "
                "so phrases are broken up."
            )
        if self._markers.ambiguous_indexes:
            notes.append("Its page markers are out of order, so the PDF page is not given for some of it.")
        if is_excerpt(pages):
            notes.append(
                f"It is an excerpt, with printed pages {format_number_ranges(self.get_layout().pages_by_number)}."
            )
        searched_range = f"{len(self.text):,} characters" + (
            f", to PDF page {self.last_pdf_page}" if self.last_pdf_page else ""
        )
        if self.extent == "cut":
            notes.append(f"The text is cut short: only the first {searched_range}, could be searched.")
        elif self.extent == "unknown":
            notes.append(
                f"What was searched is the text received ({searched_range}), which may not be the whole document."
            )
        return " ".join(notes)
