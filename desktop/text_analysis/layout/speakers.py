"""Detection of speaker labels, footnotes and star pages, which interrupt a sentence without belonging to it."""

import re
from collections import Counter
from collections.abc import Iterator
from enum import Enum

from msgspec import Struct

from desktop.text_analysis.layout.pages import Line, Page, Role
from desktop.text_analysis.limits import CancellationCheck

SPEAKER = re.compile(
    r"(?P<letter>[QA])(?P<after>[.:]|[ ·]{2}|\t|$| (?=[A-Z]))"
    r"|(?:[A-Z][A-Z.'’\- ]{1,40}[A-Z]|(?:By )?(?:Mrs?\.|Ms\.|Dr\.) [A-Z][\w'’-]+|The (?:Court|Witness)) ?:(?!\S)"
)
_COURT_SPEAKER = re.compile(r"(?:BY )?(?:THE (?:COURT|WITNESS)|M[RS]S?\.)", re.IGNORECASE)
_STAR_PAGE = re.compile(r"(?<![^\s\[])(?<!\bat )(?<!\d )\[?\*{1,3}(\d{1,5})\]?(?!\S)")
_FOOTNOTE_CALL = re.compile(r"(?<=[a-z)”][.,;”’)])(?<!\b[Nn]o\.)(?<!\bp\.)\d\d?(?!\S)|(?<=[a-z]{4})\d\d?(?!\S)")
_DETACHED_CALL = re.compile(r"\d\d?(?!\S)(?! [A-Z][\w.]*\.)")  # not a volume, as in “42 U.S.C.”
_FOOTNOTE = re.compile(r"(\d\d?)(?:\s+[A-Z“\"]|$)")


class InterruptionKind(Enum):
    SPEAKER = "speaker"
    STAR_PAGE = "star page"
    FOOTNOTE_CALL = "footnote call"
    ASIDE = "aside"
    NUMBERED_HEADER = "running head on line 1"


class Interruption(Struct, gc=False):
    start: int
    end: int
    kind: InterruptionKind


class _Label(Struct, gc=False):
    page: Page
    start: int
    text: str
    letter: str | None  # “Q” or “A”
    separator: str | None  # the text that follows `letter`


def find_interruptions(pages: list[Page], check_cancelled: CancellationCheck) -> list[Interruption]:
    """Return the interruptions in text order. Also mark transcript pages and footnote lines."""
    labels: list[_Label] = []
    interruptions = list(_iter_numbered_headers(pages))
    for page in pages:
        lines = page.get_text_lines()
        for line_index, line in enumerate(lines):
            if line_index % 1000 == 0:
                check_cancelled()
            if speaker := SPEAKER.match(line.text):
                labels.append(_Label(page, line.start, speaker[0], *speaker.groups()))
            if "*" in line.text:
                interruptions += [
                    _build_interruption(line, star, InterruptionKind.STAR_PAGE)
                    for star in _STAR_PAGE.finditer(line.text)
                ]
    # “A.” may start a heading, and “A” a sentence. It is a label only if a “Q” has the same separator.
    question_separators = {label.separator for label in labels if label.letter == "Q"}
    label_counts = Counter(label.text for label in labels)
    turn_counts: Counter[int] = Counter()
    for label in labels:
        check_cancelled()
        page, is_court_speaker = label.page, not label.letter and bool(_COURT_SPEAKER.match(label.text))
        is_recognized = (
            label.separator in question_separators if label.letter else is_court_speaker or label_counts[label.text] > 3
        )
        if is_recognized or (page.last_line_number and not label.letter):
            interruptions.append(Interruption(label.start, label.start + len(label.text), InterruptionKind.SPEAKER))
            turn_counts[page.last_line_number] += is_recognized
            page.has_testimony |= label.letter == "Q" or (is_court_speaker and label.text.isupper())
    line_counts = Counter(page.last_line_number for page in pages)
    for page in pages:
        check_cancelled()
        page.is_transcript = bool(page.last_line_number) and turn_counts[page.last_line_number] >= max(
            2, line_counts[page.last_line_number] / 2
        )
        if not page.is_transcript and page.pdf_page is not None:
            interruptions += _iter_footnote_calls(page.get_text_lines()[-200:])
        interruptions += [
            Interruption(line.start, line.end, InterruptionKind.ASIDE) for line in page.lines if line.role is Role.ASIDE
        ]
    return sorted(interruptions, key=lambda interruption: (interruption.start, -interruption.end))


def _build_interruption(line: Line, match: re.Match[str], kind: InterruptionKind) -> Interruption:
    return Interruption(line.start + match.start(), line.start + match.end(), kind)


def _iter_numbered_headers(pages: list[Page]) -> Iterator[Interruption]:
    """Yield headers on line 1, where some reporters print the witness's name on every page."""
    first_lines = [next((line for line in page.lines if line.number == 1 and line.is_text), None) for page in pages]
    for index, line in enumerate(first_lines):
        if line and line.text[0].isupper() and line.text[-1] not in ".?" and not SPEAKER.match(line.text):
            nearby_lines = first_lines[max(index - 2, 0) : index + 3]
            if sum(other is not None and other.text == line.text for other in nearby_lines) >= 2:
                yield Interruption(line.start, line.end, InterruptionKind.NUMBERED_HEADER)


def _iter_footnote_calls(lines: list[Line]) -> Iterator[Interruption]:
    """Yield footnote calls and mark footnote lines.

    A footnote starts with a number that occurs earlier on the page, attached to a word or displaced to the next line.
    """
    if not any(_FOOTNOTE.match(line.text) for line in lines):
        return
    calls: dict[str, Interruption] = {}
    is_in_footnotes = False
    for index, line in enumerate(lines):
        if (footnote := _FOOTNOTE.match(line.text)) and footnote[1] in calls:
            is_in_footnotes = True
            yield calls.pop(footnote[1])
        if is_in_footnotes:
            line.role = Role.ASIDE
        else:
            calls |= {
                call[0]: _build_interruption(line, call, InterruptionKind.FOOTNOTE_CALL)
                for call in _FOOTNOTE_CALL.finditer(line.text)
            }
            if index and lines[index - 1].text[-1] in ".,;”)" and (detached_call := _DETACHED_CALL.match(line.text)):
                calls[detached_call[0]] = _build_interruption(line, detached_call, InterruptionKind.FOOTNOTE_CALL)
