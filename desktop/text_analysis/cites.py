"""Formatting and parsing of legal citations."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

MAX_CITE_LENGTH = 300


@dataclass(frozen=True)
class Cite:
    """The location of a passage. Unknown fields are None."""

    page: int | None = None
    line: int | None = None
    last_page: int | None = None
    last_line: int | None = None
    pdf_page: int | None = None
    last_pdf_page: int | None = None
    bates: str = ""
    star_page: int | None = None
    offset: int = 0

    def __str__(self) -> str:
        if self.page and self.last_page and (self.last_page, self.last_line or 99) < (self.page, self.line or 0):
            # “pp. 12-3” would parse as pages 12 to 13.
            return str(replace(self, last_page=None, last_line=None))
        printed_text, pdf_text = (
            self._format_printed_range(),
            "" if self.pdf_page is None else f"PDF page {self.pdf_page}",
        )
        location = f"{printed_text} ({pdf_text})" if printed_text and pdf_text else printed_text or pdf_text
        spans_pages = self.page and self.line and self.last_page not in (None, self.page) and not self.last_line
        components = [
            location,
            spans_pages and f"ending on p. {self.last_page}",
            self.bates,
            self.star_page and f"at *{self.star_page}",
        ]
        return (
            ", ".join(component for component in components if isinstance(component, str) and component)
            or f"character {self.offset:,}"
        )

    def _format_printed_range(self) -> str:
        if not self.page:
            return ""
        if not self.line:
            return f"p. {self.page}" if self.last_page in (None, self.page) else f"pp. {self.page}-{self.last_page}"
        if not self.last_page or not self.last_line or (self.last_page, self.last_line) == (self.page, self.line):
            return f"{self.page}:{self.line}"
        if self.last_page == self.page:
            return f"{self.page}:{self.line}-{self.last_line}"
        return f"{self.page}:{self.line}-{self.last_page}:{self.last_line}"


class Pin(NamedTuple):
    """A cited or requested range of pages and lines."""

    page: int
    line: int | None
    last_page: int
    last_line: int | None
    kind: Literal["printed", "pdf", "star"] = "printed"


_NUMBER = r"\d{1,6}(?!\d)"
_RANGE_DASH = r" ?(?:-|to|through|thru) ?"
_RANGE = re.compile(
    rf"(\*?)({_NUMBER})(?::({_NUMBER}))?(?:{_RANGE_DASH}\*?({_NUMBER})(?::({_NUMBER}))?)?(?![\w/:]|\.\d)"
)
_PDF_PAGES = re.compile(rf"\(?\bpdf (?:pages?|pp?\.?) ?({_NUMBER})(?:{_RANGE_DASH}({_NUMBER}))?\)?")
_PAGE_WORD = r"(?:pages?|pp?\.|pgs?\.?)"
_LINE_WORD = re.compile(r"(?<=\d),? ?(?:at )?(?:lines?|ll?\.|lns?\.?) ?(?=\d)")
_PIN_PREFIX = re.compile(
    rf"(?:\bat|\b{_PAGE_WORD}|\b(?:tr|dep|depo|rt|r|trans|transcript|deposition)\b\.?,?) ?(?=\*?\d)"
)
_NOT_A_PIN = re.compile(
    r"\b\d+:\d\d-[a-z]{2}-[\w-]+"  # a case number
    r"|\b\d\d?:\d\d(?::\d\d)? ?[ap]\.?m\b"
    r"|\b\d{1,4}[/-]\d\d?[/-]\d{2,4}\b"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d\d?, \d{4}"
    r"|\([^()]*\b(?:19|20)\d\d\)"
    r"|(?:¶+|§+|\bparas?\.?|\bnn?\.) ?\d[\d.-]*"
)
_RANGE_SEPARATOR = re.compile(r" ?(?:[,;&]|,? ?and) ?")


def parse_pins(cite: str) -> list[Pin]:
    """Parse `55:3-7`, `at 55`, `Dep. 55:3-56:2, 60:1` or `p. 55, ll. 3-7`. Return [] if `cite` is ambiguous."""
    if len(cite) > MAX_CITE_LENGTH:
        return []
    text = " ".join(unicodedata.normalize("NFKC", cite).lower().split())
    text = _NOT_A_PIN.sub(" ", re.sub("[-\u2010-\u2015\u2212]+", "-", text))
    pdf_pins = [Pin(int(first), None, int(last or first), None, "pdf") for first, last in _PDF_PAGES.findall(text)]
    text = _LINE_WORD.sub(":", _PDF_PAGES.sub(" ", text))
    text = re.sub(r"(?<=\d) ?: ?(?=\d)", ":", re.sub(rf"(?<=\d){_RANGE_DASH}{_PAGE_WORD} ?(?=\d)", "-", text))
    text = " ".join(text.split()).strip("()[] .")
    # Use the last prefix, preferring a printed page to a star page.
    prefixes = sorted(_PIN_PREFIX.finditer(text), key=lambda match: text[match.end()] != "*")
    prefix = re.search(r"(?<![\d:*-])(?=\d+:\d)", text) or [None, *prefixes][-1]
    pins = _parse_ranges(text, prefix.end()) if prefix else []
    if not prefix and re.fullmatch(r"(?:[\d*,; &-]|and|to|through)+", text):
        pins = _parse_ranges(text, 0)
    return pins or [pin for pin in pdf_pins if 0 < pin.page <= pin.last_page]


def _parse_ranges(text: str, position: int) -> list[Pin]:
    pins: list[Pin] = []
    while match := _RANGE.match(text, position):
        page, line, range_end, end_line = (int(number) if number else None for number in match.groups()[1:])
        assert page is not None
        if line is None and end_line is None and pins and pins[-1].last_line and pins[-1].last_line < page <= 36:
            page, line = pins[-1].last_page, page  # in “55:3-7, 12-14”, 12-14 are line numbers
        if line is not None and end_line is None and (range_end is None or range_end >= line):
            pin = Pin(page, line, page, range_end or line)
        else:
            pin = Pin(page, line, _expand_last_page(page, range_end), end_line, "star" if match[1] else "printed")
        is_reversed = (pin.last_page, pin.last_line or pin.line or 0) < (pin.page, pin.line or 0)
        if (
            is_reversed
            or 0 in (page, line, range_end, end_line)
            or (line and range_end and range_end < line and not end_line)
        ):
            return []
        pins.append(pin)
        if not (separator := _RANGE_SEPARATOR.match(text, match.end())):
            break
        position = separator.end()
    return pins


def _expand_last_page(page: int, last: int | None) -> int:
    """Expand an abbreviated `last` page: “155-57” ends on page 157."""
    if last is None:
        return page
    return int(str(page)[: -len(str(last))] + str(last)) if len(str(last)) < len(str(page)) else last


def format_number_ranges(numbers: Iterable[int], max_range_count: int = 12) -> str:
    """Format `numbers` as ranges, such as “2-5, 9”."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    ranges_text = ", ".join(
        str(first) if first == last else f"{first}-{last}" for first, last in runs[:max_range_count]
    )
    omitted_count = sum(last - first + 1 for first, last in runs[max_range_count:])
    return f"{ranges_text} and {omitted_count:,} more" if omitted_count else ranges_text
