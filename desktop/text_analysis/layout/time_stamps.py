"""Removal of video time stamps and of OCR noise from margins."""

import re
from collections import Counter
from itertools import groupby

from desktop.text_analysis.layout.pages import Page, Role
from desktop.text_analysis.layout.speakers import SPEAKER

TIME = r"\d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?"
_TIME_FIRST = re.compile(rf"({TIME})([\s·]+|$)")
_TIME_LAST = re.compile(rf"(?<![^\s·])({TIME})$")
_TRAILING_NOISE = re.compile(r"(?<!\S)(?:\w\w:|\S{1,2}:\d\d)$")
_MAX_NOISE_LENGTH = 5
_MIN_NOISE_LINE_COUNT = 4  # consecutive lines


def remove_time_stamps(page: Page) -> None:
    """Remove times that are separated from the text or occur on most lines. A spoken time is preserved."""
    lines = page.get_text_lines()
    timed_lines = [line for line in lines if ":" in line.text]
    standalone_lines = [line for line in timed_lines if _TIME_FIRST.fullmatch(line.text)]
    for line in standalone_lines if len(standalone_lines) >= 3 else [line for line in standalone_lines if line.number]:
        line.trim_text(0, 0)
    trailing_matches = [
        (line, match) for line in timed_lines if (match := _TIME_LAST.search(line.text, max(len(line.text) - 12, 0)))
    ]
    for line, match in trailing_matches:
        is_separated = line.text[: match.start()][-3:] in ("   ", "· ·", " · ") or line.text[match.start() - 1] == "\t"
        if is_separated or _is_stamp_column(match[1], len(trailing_matches), len(lines)):
            line.trim_text(0, match.start())
    leading_matches = [(line, match) for line in timed_lines if (match := _TIME_FIRST.match(line.text))]
    for line, match in leading_matches:
        if _is_stamp_column(match[1], len(leading_matches), len(lines)):
            line.trim_text(match.end())


def _is_stamp_column(time: str, timed_line_count: int, line_count: int) -> bool:
    return timed_line_count >= 3 and (time.count(":") == 2 or 2 * timed_line_count >= line_count)


def remove_ocr_noise(page: Page) -> None:
    """Remove a detached column of stamps or numbers, and identical OCR noise at the ends of lines."""
    for is_noise, group in groupby(
        page.get_text_lines(), key=lambda line: not line.number and _is_ocr_noise(line.text)
    ):
        column = list(group)
        for line in column if is_noise and len(column) >= _MIN_NOISE_LINE_COUNT else []:
            line.role = Role.MARGIN
    first = page.lines[0]
    is_garbled = first.text.count(" ") >= 3 and max(map(len, first.text.split())) <= 3 and not SPEAKER.match(first.text)
    if is_garbled and page.has_detached_margin and page.lines[1].role is Role.MARGIN:
        first.role = Role.MARGIN  # the numbers 1 to 9, read as one line
    lines = page.get_text_lines()
    trailing_matches = [
        (line, match) for line in lines if (match := _TRAILING_NOISE.search(line.text, max(len(line.text) - 5, 0)))
    ]
    if 3 * max(Counter(match[0] for _, match in trailing_matches).values(), default=0) >= max(len(lines), 12):
        for line, match in trailing_matches:
            if not match.start():
                page.has_ambiguous_lines = True
            line.trim_text(0, match.start())


def _is_ocr_noise(text: str) -> bool:
    return len(text) <= _MAX_NOISE_LENGTH and not SPEAKER.match(text) and (":" in text or not text[0].isalpha())
