"""The `Line` and `Page` models that the layout passes annotate."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from msgspec import Struct

MAX_LINE_LENGTH = 1000  # longer lines are split, so that no pass handles a multi-megabyte string
PADDING = " \t\r\v\xa0·"  # some reporters pad with middle dots
_LINE = re.compile(rf"[^\n\f]{{1,{MAX_LINE_LENGTH}}}")
_BATES_COMPONENTS = re.compile(r"(.*?)(\d+)")
_CHUNK_LENGTH = 100_000


class Role(Enum):
    BODY = auto()
    ASIDE = auto()  # text that can interrupt a sentence, such as a footnote
    HEADER_FOOTER = auto()  # a running header, page number or Bates number
    STAMP = auto()  # a court's filing stamp, which numbers the PDF's pages
    MARGIN = auto()  # line numbers or time stamps on lines of their own


_TEXT_ROLES = (Role.BODY, Role.ASIDE)


class Line(Struct, gc=False):  # avoids repeated GC traversal of a million instances
    start: int
    text: str
    number: int | None = None
    role: Role = Role.BODY

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_text(self) -> bool:
        return bool(self.text) and self.role in _TEXT_ROLES

    def trim_text(self, start: int, end: int | None = None) -> None:
        substring = self.text[start:end]
        self.start += start + len(substring) - len(substring.lstrip(PADDING))
        self.text = substring.strip(PADDING)


@dataclass(slots=True)
class Page:
    """One printed page. A condensed sheet contains several."""

    start: int
    end: int
    pdf_page: int | None
    lines: list[Line]
    printed_number: int | None = None
    raw_number: int | None = None  # the page number candidate, whether or not it was accepted
    bates: str = ""
    stamp_number: int | None = None  # the page number in the court's e-filing stamp
    last_line_number: int = 0  # in the margin; 0 without a margin
    has_detached_margin: bool = False  # the numbers were extracted as a block
    has_damaged_margin: bool = False
    is_number_ambiguous: bool = False  # the number may be the neighbouring page's
    has_ambiguous_lines: bool = False  # line indexes do not determine line numbers
    is_transcript: bool = False  # on numbered paper, among pages with speakers
    has_testimony: bool = False  # has questions or court speakers, with or without a margin
    is_condensed: bool = False  # shares a sheet with other pages
    is_interleaved: bool = False  # its lines are merged with those of the adjacent page
    is_unread: bool = False
    follows_previous: bool = True  # a sentence may continue from the previous page

    def get_text_lines(self) -> list[Line]:
        return [line for line in self.lines if line.text and line.role in _TEXT_ROLES]


def get_bates_distance(previous_page: Page, page: Page) -> int:
    """Return the increase in Bates number, or 1 if there is none or the prefixes differ."""
    previous_match, match = _BATES_COMPONENTS.fullmatch(previous_page.bates), _BATES_COMPONENTS.fullmatch(page.bates)
    return (
        max(int(match[2]) - int(previous_match[2]), 1)
        if previous_match and match and previous_match[1] == match[1]
        else 1
    )


def iter_lines(text: str, start: int, end: int) -> Iterator[Line]:
    """Yield the non-blank lines of `text[start:end]`."""
    while start < end:
        stop = min(start + _CHUNK_LENGTH, end)
        if stop < end:
            stop = text.rfind("\n", start, stop) + 1 or stop
        for match in _LINE.finditer(text, start, stop):
            line = match[0]
            if stripped := line.strip(PADDING):
                yield Line(match.start() + line.find(stripped), stripped)
        start = stop
