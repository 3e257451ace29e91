"""Comparison of the headers and footers that repeat across pages, which the layout analysis keeps out of the body."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise, takewhile
from typing import NamedTuple

from rapidfuzz import fuzz, process

from desktop.text_analysis.cites import format_number_ranges
from desktop.text_analysis.layout.numbering import PAGE_NUMBER
from desktop.text_analysis.layout.pages import Line, Page, Role
from desktop.text_analysis.limits import CancellationCheck
from desktop.text_analysis.tokens import split_tokens
from desktop.text_analysis.words import WORD, format_single_line

MAX_EDGE_LINE_COUNT = 8
MAX_PAIRED_HEADER_COUNT = 200  # pairing is quadratic; further headers are listed as plain removals and additions
MIN_PAIR_SIMILARITY = 50
MAX_OCR_NOISE_LENGTH = 5

_DIGITS = re.compile(r"\d+")
_AMOUNT = re.compile(r"[$€£] ?\d[\d,.]*|\d+(?:,\d{3})+")
_ROMAN_PAGE_NUMBER = re.compile(r"(?:Page |[-–(] ?)?[ivx]{1,6}(?: ?[-–)])?")
_PLACEHOLDER = "\0"
# A page counter with its label, its total and the punctuation that sets it apart, or the Bates number around it.
_COUNTER_PHRASE = re.compile(
    rf"[-–—|•(\[ ]*(?:(?i:\b(?:page|pg|p)\b)[.: ]*|\b[A-Z][-_A-Z]*)?{_PLACEHOLDER}(?: ?(?:of|/) ?\d+)?[-–—|•)\] ]*"
)
# State courts' e-filing stamps, which the layout analysis classifies as ordinary headers.
_FILING_STAMP = re.compile(r"\bNYSCEF\b|(?:^FILED|(?i:\be-?filed|electronically filed))\b.{0,60}\d\d?/\d\d?/\d\d")

type HeaderKey = tuple[str, ...]  # the tokens of a line, without its page number


class Header(NamedTuple):
    text: str
    pages: list[Page]

    def format_location(self) -> str:
        pdf_pages = {page.pdf_page for page in self.pages if page.pdf_page}
        if pdf_pages:
            return f"PDF page{'s' * (len(pdf_pages) > 1)} {format_number_ranges(pdf_pages)}"
        return f"{len(self.pages):,} page{'s' * (len(self.pages) > 1)}"


class HeaderChange(NamedTuple):
    removed: Header | None
    added: Header | None


class RunningHeaders:
    """The header and footer lines of one document."""

    def __init__(self, pages: list[Page], templates: set[str], check_cancelled: CancellationCheck) -> None:
        """A body line at a page's edge is included if it matches one of `templates`, from `find_templates`."""
        self.pages = pages
        self.body_line_starts: set[int] = set()  # of those body lines, which the body's comparison must skip
        self.keys_by_page: list[dict[HeaderKey, str]] = [{} for _ in pages]  # with each line's display text
        occurrences_by_template: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for page_index, page in enumerate(pages):
            check_cancelled()
            edge_lines = _find_matching_edge_lines(page, templates)
            self.body_line_starts.update(line.start for line in edge_lines)
            for line in [*_iter_header_lines(page), *edge_lines]:
                text = format_single_line(line.text.removesuffix(page.bates))
                occurrences_by_template[_DIGITS.sub("#", text)].append((page_index, text))
        for occurrences in occurrences_by_template.values():
            check_cancelled()
            counter_indexes = _find_counter_indexes(occurrences, pages)
            for page_index, text in occurrences:
                is_fragment = len(occurrences) == 1 and len(text) <= MAX_OCR_NOISE_LENGTH
                is_ocr_noise = (
                    is_fragment and pages[page_index].last_line_number
                )  # a misread page number on numbered paper
                if not is_ocr_noise and WORD.search(header_text := _remove_counters(text, counter_indexes)):
                    self.keys_by_page[page_index][split_tokens(header_text)] = header_text

    def find_unmatched(self, other: RunningHeaders, check_cancelled: CancellationCheck) -> dict[HeaderKey, Header]:
        """Return the headers that `other` lacks, altogether or on a page that starts with the same text in both."""
        other_keys = {key for keys in other.keys_by_page for key in keys}
        unmatched: dict[HeaderKey, Header] = {}
        for page_index, (page, keys) in enumerate(zip(self.pages, self.keys_by_page, strict=True)):
            check_cancelled()
            first_line = self._get_first_body_line(page_index)
            is_aligned = first_line and first_line == other._get_first_body_line(page_index)
            for key, text in keys.items():
                if key not in (other.keys_by_page[page_index] if is_aligned else other_keys):
                    unmatched.setdefault(key, Header(text, [])).pages.append(page)
        return unmatched

    def _get_first_body_line(self, page_index: int) -> str:
        lines = self.pages[page_index].get_text_lines() if page_index < len(self.pages) else []
        return next((line.text for line in lines if line.start not in self.body_line_starts), "")


def find_templates(pages: list[Page], check_cancelled: CancellationCheck) -> set[str]:
    """Return the text of each header and footer, with its numbers masked."""
    templates: set[str] = set()
    for page in pages:
        check_cancelled()
        templates.update(map(_get_template, _iter_header_lines(page)))
    return templates


def compare_headers(old: RunningHeaders, new: RunningHeaders, check_cancelled: CancellationCheck) -> list[HeaderChange]:
    """Return one change for each distinct line, however many pages it is on."""
    removed, added = old.find_unmatched(new, check_cancelled), new.find_unmatched(old, check_cancelled)
    is_rewrapped = removed.keys().isdisjoint(added) and _join_keys(removed) == _join_keys(added)
    if is_rewrapped:
        return []
    changes = []
    for index, (key, header) in enumerate(removed.items()):
        candidates = added if max(index, len(added)) < MAX_PAIRED_HEADER_COUNT else {}
        texts = {other_key: other.text for other_key, other in candidates.items() if other_key != key}
        match = process.extractOne(header.text, texts, scorer=fuzz.ratio, score_cutoff=MIN_PAIR_SIMILARITY)
        changes.append(HeaderChange(header, added.pop(match[2]) if match else None))
    return changes + [HeaderChange(None, header) for header in added.values()]


def _join_keys(headers: Mapping[HeaderKey, Header]) -> list[str]:
    return [token for key in headers for token in key]


def _get_template(line: Line) -> str:
    return _AMOUNT.sub("#", _DIGITS.sub("0", format_single_line(line.text))).replace("0", "#")


def _iter_header_lines(page: Page) -> Iterator[Line]:
    for line in page.lines:
        if line.role is Role.HEADER_FOOTER and WORD.search(line.text.removesuffix(page.bates)):
            is_page_number = PAGE_NUMBER.fullmatch(line.text) or _ROMAN_PAGE_NUMBER.fullmatch(line.text)
            if not is_page_number and not _FILING_STAMP.search(line.text):
                yield line


def _find_matching_edge_lines(page: Page, templates: set[str]) -> list[Line]:
    """Find headers that are classified as body text because too few pages of their own document repeat them."""
    if not templates:
        return []
    page_templates = set(map(_get_template, _iter_header_lines(page)))
    lines = page.get_text_lines()

    def claim_template(line: Line) -> bool:
        template = _get_template(line)
        is_header = not line.number and template in templates and template not in page_templates
        page_templates.add(template)
        return is_header

    top_lines = list(takewhile(claim_template, lines[:MAX_EDGE_LINE_COUNT]))
    matches = top_lines + list(takewhile(claim_template, lines[: -MAX_EDGE_LINE_COUNT - 1 : -1]))
    return matches if len(matches) < len(lines) else []


def _find_counter_indexes(occurrences: list[tuple[int, str]], pages: list[Page]) -> set[int]:
    """Return the indexes, among the numbers of one template, of those that count pages.

    Each of `occurrences` is a page index and the line's text on that page.
    """
    page_indexes = [page_index for page_index, _ in occurrences]
    counter_indexes = set()
    for number_index, matches in enumerate(zip(*(_DIGITS.finditer(text) for _, text in occurrences), strict=True)):
        first = matches[0]
        if any(amount.start() <= first.start() < amount.end() for amount in _AMOUNT.finditer(first.string)):
            continue
        values = [(page_index, int(match[0])) for page_index, match in zip(page_indexes, matches, strict=True)]
        step_count = sum(
            value < next_value
            and (next_value - value == next_index - index or next_value == pages[next_index].printed_number)
            for (index, value), (next_index, next_value) in pairwise(values)
        )
        is_labelled = re.search(r"(?i)\b(?:page|pg)[.: ]*$", first.string[: first.start()])
        if 2 * step_count >= max(len(values) - 1, 1) or (is_labelled and len(values) == 1):
            counter_indexes.add(number_index)
    return counter_indexes


def _remove_counters(text: str, counter_indexes: set[int]) -> str:
    matches = list(_DIGITS.finditer(text))
    for match in (matches[index] for index in sorted(counter_indexes, reverse=True)):
        text = text[: match.start()] + _PLACEHOLDER + text[match.end() :]
    return _COUNTER_PHRASE.sub(" ", text).replace(_PLACEHOLDER, "").strip()
