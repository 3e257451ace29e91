"""Detection of stamps, running headers and footers, and Bates numbers, which are not body text."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator

from rapidfuzz import fuzz, process

from desktop.text_analysis.layout.numbering import PAGE_NUMBER
from desktop.text_analysis.layout.pages import Line, Page, Role
from desktop.text_analysis.layout.speakers import SPEAKER
from desktop.text_analysis.limits import CancellationCheck

_MAX_EDGE_LINE_COUNT = 8  # header or footer lines at one edge
_PAGE_WINDOW_RADIUS = 4  # a filing may bundle many papers, each with its own running header
_MAX_HEADER_LENGTH = 200
_STAMP_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"^(?:\w+ ){0,3}Case\b|\b\d\d?-[a-z]{2}-\d{3}|^\d\d-\d{4,5}\b",
        r"\b(?:Doc(?:ument)?|Dkt(?:Entry)?|ECF|Entry)\b\W{0,4}(?:No\.|Number)? ?\d",
        r"\b(?:Filed|Entered)\b.{0,20}\d\d?/\d\d?/\d\d",
        r"\b(?:Page|Pg):? ?\d+ ?of ?\d+|\bPage ?ID\b",
    )
]
_STAMPED_PAGE = re.compile(r"\b(?:Page|Pg):? ?(\d{1,6}) ?of ?\d", re.IGNORECASE)
_END_OF_STAMP = re.compile(r"(?:(?:Page ?)?ID ?)?#:? ?\d+|Page ?ID\W{0,4}\d*|of \d+.{0,20}|\d{3,7}")
_BATES = re.compile(r"\b[A-Z]{2,}(?:[-_][A-Z]+)*(?:[-_ ]?0\d{3,9}|[-_]?\d{5,10})$")
_FILLER = re.compile(r"[/\\ ]{2,}")
_ROMAN = re.compile(r"[-–(]? ?[ivx]{1,6} ?[-–)]?")
_DIGITS = re.compile(r"\d+")
_NOT_LETTERS = re.compile(r"[\W\d_]+")


def mark_headers_footers(pages: list[Page], check_cancelled: CancellationCheck) -> None:
    edges = []
    for index, page in enumerate(pages):
        check_cancelled()
        _mark_stamps(page)
        edges += _build_edges(page, index)
    pages_by_signature: dict[str, list[int]] = defaultdict(list)
    for _ in range(_MAX_EDGE_LINE_COUNT + 1):
        active_edges = [edge for edge in edges if edge.lines]
        for edge in active_edges:
            check_cancelled()
            for signature in {signature for line in edge.lines[:2] for signature in edge.get_signatures(line)}:
                _insert_unique(pages_by_signature[signature], edge.index)
        if not sum(edge.strip_repeated_line(pages_by_signature, len(pages), check_cancelled) for edge in active_edges):
            break
    header_keys = sorted(
        {key for edge in edges for line in edge.stripped_lines if len(key := _extract_letters(line)) >= 12}
    )[:200]
    for edge in edges:
        check_cancelled()
        edge.assign_roles(header_keys)
    _mark_unread(pages, edges, check_cancelled)
    _read_bates_numbers(pages, check_cancelled)


def _insert_unique(indexes: list[int], index: int) -> None:
    position = bisect_left(indexes, index)
    if indexes[position : position + 1] != [index]:
        indexes.insert(position, index)


def _extract_letters(line: Line) -> str:
    return _NOT_LETTERS.sub("", line.text[:_MAX_HEADER_LENGTH])


def _mark_stamps(page: Page) -> None:
    """Detect court stamps by pattern, since a one-page scan has no repetition to detect."""
    lines = page.get_text_lines()
    for index, line in enumerate(lines):
        if _FILLER.fullmatch(line.text):
            line.role = Role.HEADER_FOOTER
        if (
            line.number
            or _MAX_EDGE_LINE_COUNT <= index < len(lines) - _MAX_EDGE_LINE_COUNT
            or len(line.text) > _MAX_HEADER_LENGTH
        ):
            continue
        if not _STAMP_PATTERNS[0].search(line.text) and "Page" not in line.text:
            continue
        if sum(bool(pattern.search(line.text)) for pattern in _STAMP_PATTERNS) >= 3:
            line.role = Role.STAMP
            page_match = _STAMPED_PAGE.search(line.text)
            for next_line in lines[index + 1 : index + 2]:
                if _is_stamp_continuation(line, next_line):
                    next_line.role, page_match = Role.STAMP, page_match or _STAMPED_PAGE.search(next_line.text)
            page.stamp_number = int(page_match[1]) if page_match else page.stamp_number


def _is_stamp_continuation(stamp: Line, next_line: Line) -> bool:
    """Return whether `next_line` is the wrapped second line of `stamp`."""
    if next_line.number:
        return False
    if not re.search(r"\b(?:Page|Pg):? ?\d", stamp.text) and _STAMPED_PAGE.search(next_line.text[:_MAX_HEADER_LENGTH]):
        return True
    is_unfinished = not next_line.text.isdigit() or stamp.text.endswith((":", "#", "ID", "of"))
    return is_unfinished and bool(_END_OF_STAMP.fullmatch(next_line.text))


class _Edge:
    """The lines at a page's top or bottom, outermost first."""

    def __init__(self, page: Page, index: int, lines: list[Line], is_outside_margin: bool) -> None:
        self.page, self.index, self.lines, self.is_outside_margin = page, index, lines, is_outside_margin
        self.stripped_lines: list[Line] = []
        self.skipped_lines: list[Line] = []
        self._signatures: dict[int, list[str]] = {}

    def get_signatures(self, line: Line) -> list[str]:
        """Return the page-invariant keys of `line`. Without a numbered margin, only a page counter may vary."""
        if line.start not in self._signatures:
            self._signatures[line.start] = list(self._iter_signatures(" ".join(line.text.split())))
        return self._signatures[line.start]

    def _iter_signatures(self, text: str) -> Iterator[str]:
        label = SPEAKER.match(text)
        if (
            len(text) > _MAX_HEADER_LENGTH
            or text.isdigit()
            or (label and not self.is_outside_margin and _is_speech(label))
        ):
            return
        if self.page.last_line_number or _BATES.search(text):
            yield _DIGITS.sub("#", text)
            return
        yield text
        for number in list(_DIGITS.finditer(text))[-4:]:
            yield f"{text[: number.start()]}\n{int(number[0]) - self.index}\n{text[number.end() :]}"

    def strip_repeated_line(
        self, pages_by_signature: dict[str, list[int]], page_count: int, check_cancelled: CancellationCheck
    ) -> bool:
        check_cancelled()
        for depth, line in enumerate(self.lines[:2]):
            if self._is_header_or_footer(line, pages_by_signature, page_count):
                if depth and not (self.page.last_line_number or self.lines[0].text.isdigit()):
                    break
                self.skipped_lines += self.lines[:depth]
                self.stripped_lines.append(line)
                del self.lines[: depth + 1]
                return True
        return False

    def _is_header_or_footer(self, line: Line, pages_by_signature: dict[str, list[int]], page_count: int) -> bool:
        if PAGE_NUMBER.fullmatch(line.text) or _ROMAN.fullmatch(line.text):
            if line.text.isalnum():  # a bare number may be part of the text
                return (
                    bool(self.page.last_line_number)
                    and sum(stripped_line.text.isdigit() for stripped_line in self.stripped_lines) < 2
                )
            return not line.text.startswith("(")
        # A sheet's header is on one page in four.
        radius = 4 * _PAGE_WINDOW_RADIUS if self.page.is_condensed else _PAGE_WINDOW_RADIUS
        first = max(min(self.index - radius, page_count - 2 * radius - 1), 0)
        last = min(first + 2 * radius, page_count - 1)
        resembles_prose = line.text[0].islower() or (line.text[-1] in ".?,;" and len(line.text) < 20)
        if (resembles_prose or SPEAKER.match(line.text)) and not self.is_outside_margin:
            min_count = max(3, 0.7 * (last - first + 1))
        else:
            min_count = 2 if self.is_outside_margin or (page_count <= 4 and len(line.text) >= 12) else 3
        return any(
            bisect_right(pages_by_signature[signature], last) - bisect_left(pages_by_signature[signature], first)
            >= min_count
            for signature in self.get_signatures(line)
        )

    def assign_roles(self, header_keys: list[str]) -> None:
        if len(self.stripped_lines) > _MAX_EDGE_LINE_COUNT and not self.is_outside_margin:
            self.stripped_lines = []  # the pages are identical throughout, as forms are
            return
        if self.page.has_damaged_margin:  # OCR output for one header varies between pages
            for line in [*self.skipped_lines, *self.lines[:1]]:
                if process.extractOne(_extract_letters(line), header_keys, scorer=fuzz.ratio, score_cutoff=85):
                    self.stripped_lines.append(line)
        noise_lines = [line for line in self.skipped_lines if self.page.last_line_number and _is_ocr_noise(line.text)]
        for line in self.stripped_lines + noise_lines:  # noise outside a running header is a misread page number
            line.role = Role.HEADER_FOOTER
        for line in [*self.skipped_lines, *self.lines] if self.is_outside_margin else self.skipped_lines:
            if line.role is Role.BODY and self.page.last_line_number:
                self.page.has_ambiguous_lines = True
                line.role = Role.ASIDE


def _is_ocr_noise(text: str) -> bool:
    return len(text) <= 5 and not SPEAKER.match(text) and text[-1] not in ".?" and not text.isalpha()


def _is_speech(label: re.Match[str]) -> bool:
    return bool(label["letter"]) or label[0].startswith(("THE ", "MR", "MS", "BY "))


def _build_edges(page: Page, index: int) -> list[_Edge]:
    lines = [line for line in page.lines if line.is_text or line.number]
    numbered_indexes = [position for position, line in enumerate(lines) if line.number]
    depth = 2 * _MAX_EDGE_LINE_COUNT + 2
    if not numbered_indexes:
        return [_Edge(page, index, lines[:depth], False), _Edge(page, index, lines[: -depth - 1 : -1], False)]
    top, bottom = lines[: numbered_indexes[0]], lines[: numbered_indexes[-1] : -1]
    is_intact = not page.has_damaged_margin
    return [_Edge(page, index, top[:depth], is_intact), _Edge(page, index, bottom[:depth], is_intact)]


def _mark_unread(pages: list[Page], edges: list[_Edge], check_cancelled: CancellationCheck) -> None:
    """Mark pages with only headers and footers as unread. A line that repeats only on them may be body text."""
    for page in pages:
        check_cancelled()
        for line in page.lines[:2] + page.lines[-2:]:
            if line.is_text and not line.number and _BATES.fullmatch(line.text) and "00" in line.text:
                line.role = Role.HEADER_FOOTER
        page.is_unread = not any(line.is_text and any(map(str.isalnum, line.text)) for line in page.lines)
    readable_page_keys = {
        _extract_letters(line) for edge in edges if not edge.page.is_unread for line in edge.stripped_lines
    }
    for edge in edges:
        if edge.page.is_unread:
            ambiguous_lines = [line for line in edge.stripped_lines if _extract_letters(line) not in readable_page_keys]
            for line in ambiguous_lines:
                if not PAGE_NUMBER.fullmatch(line.text) and not _BATES.search(line.text):
                    line.role = Role.BODY
    for page in pages:
        if page.is_unread and sum(len(line.text) for line in page.get_text_lines()) > 2 * _MAX_HEADER_LENGTH:
            page.is_unread = False


def _read_bates_numbers(pages: list[Page], check_cancelled: CancellationCheck) -> None:
    """Assign each Bates number that is unique to one page; job and case numbers repeat."""
    pages_by_bates: dict[str, list[Page]] = defaultdict(list)
    for page in pages:
        check_cancelled()
        for line in page.lines:
            if line.role is Role.HEADER_FOOTER and (bates := _BATES.search(line.text)):
                pages_by_bates[bates[0]].append(page)
    for number, bates_pages in pages_by_bates.items():
        if len(bates_pages) == 1:
            bates_pages[0].bates = number
