"""Layout analysis, inferred from the text's own regularities. Values with weak evidence stay unknown."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import islice, pairwise
from operator import attrgetter

from desktop.text_analysis.cites import Cite
from desktop.text_analysis.layout.counting import infer_line_numbers
from desktop.text_analysis.layout.headers_footers import mark_headers_footers
from desktop.text_analysis.layout.joins import mark_joins
from desktop.text_analysis.layout.margins import extract_margins
from desktop.text_analysis.layout.numbering import assign_page_numbers
from desktop.text_analysis.layout.pages import Page, Role, iter_lines
from desktop.text_analysis.layout.speakers import Interruption, InterruptionKind, find_interruptions
from desktop.text_analysis.limits import MAX_LINE_COUNT, CancellationCheck, RecordError
from desktop.text_analysis.words import fold_letters

_START = attrgetter("start")
_MAX_SPEECH_LENGTH = 5000
_MIN_HEADER_LENGTH = 12  # letters


class Layout:
    def __init__(
        self, text: str, sheets: Iterable[tuple[int, int, int | None]], check_cancelled: CancellationCheck
    ) -> None:
        """Each of `sheets` is a start offset, an end offset and a PDF page number."""
        self._text = text
        self.pages = extract_margins(_read_pages(text, sheets, check_cancelled), check_cancelled)
        mark_headers_footers(self.pages, check_cancelled)
        self._interruptions = find_interruptions(self.pages, check_cancelled)
        self.interruption_kinds = frozenset(interruption.kind for interruption in self._interruptions)
        assign_page_numbers(self.pages, check_cancelled)
        mark_joins(self.pages)
        infer_line_numbers(self.pages, check_cancelled)
        self.star_pages = self._find_star_pages()
        self.pages_by_number: dict[int, list[Page]] = {}
        for page in self.pages:
            if page.printed_number:
                self.pages_by_number.setdefault(page.printed_number, []).append(page)

    @cached_property
    def header_keys(self) -> list[str]:
        """The normalized letters of each running header and stamp, longest first."""
        roles = Role.HEADER_FOOTER, Role.STAMP
        keys = dict.fromkeys(
            fold_letters(line.text) for page in self.pages for line in page.lines if line.role in roles
        )
        return sorted((key for key in keys if len(key) >= _MIN_HEADER_LENGTH), key=len, reverse=True)

    def get_page_index(self, offset: int) -> int:
        return max(bisect_right(self.pages, offset, key=_START) - 1, 0)

    def get_pages_between(self, start: int, end: int) -> list[Page]:
        return self.pages[self.get_page_index(start) : self.get_page_index(end - 1) + 1]

    def find_interruptions(self, start: int, end: int, kind: InterruptionKind | None = None) -> list[Interruption]:
        """Return the interruptions of `kind`, or of any kind, that start in `range(start, end)`."""
        first, last = (bisect_left(self._interruptions, offset, key=_START) for offset in (start, end))
        return [interruption for interruption in self._interruptions[first:last] if kind in (None, interruption.kind)]

    def is_speaker_label_end(self, offset: int) -> bool:
        return any(
            0 <= label.end - offset <= 2
            for label in self.find_interruptions(offset - 50, offset, InterruptionKind.SPEAKER)
        )

    def find_speaker(self, offset: int) -> str:
        """Return the last speaker label before `offset`, on its page or the contiguous previous one, or ""."""
        index = self.get_page_index(offset)
        page = self.pages[index - 1 if index and self.pages[index].follows_previous else index]
        labels = self.find_interruptions(
            max(page.start, offset - _MAX_SPEECH_LENGTH), offset + 1, InterruptionKind.SPEAKER
        )
        return self._text[labels[-1].start : labels[-1].end].strip(" .:·\t") if labels else ""

    def build_cite(self, start: int, end: int) -> Cite:
        first, last = self.pages[self.get_page_index(start)], self.pages[self.get_page_index(end - 1)]
        star_count = bisect_right(self.star_pages, start, key=lambda star_page: star_page[0])
        return Cite(
            page=first.printed_number,
            line=self._find_line_number(first, start),
            last_page=last.printed_number,
            last_line=self._find_line_number(last, end - 1),
            pdf_page=first.pdf_page,
            last_pdf_page=last.pdf_page,
            bates=first.bates,
            star_page=self.star_pages[star_count - 1][1] if star_count else None,
            offset=start,
        )

    def _find_line_number(self, page: Page, offset: int) -> int | None:
        """Return the line number at `offset`. An offset in the margin belongs to that line."""
        next_index = bisect_right(page.lines, offset, key=_START)
        for line in page.lines[max(next_index - 1, 0) : next_index + 1]:
            separator = self._text[min(offset, line.end) : max(offset, line.start)]
            if line.start <= offset < line.end or "\n" not in separator:
                return line.number
        return None

    def _find_star_pages(self) -> list[tuple[int, int]]:
        """Return (offset, number) pairs if the numbers are consecutive. Mixed pagination of two reporters gives []."""
        markers = self.find_interruptions(0, len(self._text), InterruptionKind.STAR_PAGE)
        star_pages = [(marker.start, int(self._text[marker.start : marker.end].strip("[*]"))) for marker in markers]
        return star_pages if len(star_pages) > 1 and all(b == a + 1 for (_, a), (_, b) in pairwise(star_pages)) else []


def _read_pages(
    text: str, sheets: Iterable[tuple[int, int, int | None]], check_cancelled: CancellationCheck
) -> list[Page]:
    pages, line_count = [], 0
    for start, end, pdf_page in sheets:
        check_cancelled()
        pages.append(Page(start, end, pdf_page, []))
        lines = iter_lines(text, start, end)
        while batch := list(islice(lines, 1000)):
            check_cancelled()
            pages[-1].lines += batch
            line_count += len(batch)
            if line_count > MAX_LINE_COUNT:
                raise RecordError(
                    f"This document has over {MAX_LINE_COUNT:,} lines, too many to search. Read it by offset."
                )
    return pages
