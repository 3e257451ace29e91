"""Page boundaries within a condensed sheet. A wrong boundary would assign a page its neighbour's number."""

import re
from itertools import pairwise
from typing import NamedTuple

from desktop.text_analysis.layout.numbering import parse_page_number
from desktop.text_analysis.layout.pages import Line

_DIGITS = re.compile(r"\d+")
_MAX_GAP_LINE_COUNT = 8  # lines between the text of two consecutive pages

MarginRange = tuple[int, int]  # the indexes of a margin's first and last lines


class Cuts(NamedTuple):
    starts: list[int]  # line index of every page but the first
    is_ambiguous: bool  # page numbers may be above or below their pages


def cut_between_numbered_lines(lines: list[Line], margins: list[MarginRange]) -> Cuts:
    gaps = [lines[last + 1 : first][:50] for (_, last), (first, _) in pairwise(margins)]
    is_above, is_below = _detect_number_position(lines[: margins[0][0]][:50], gaps, lines[margins[-1][1] + 1 :][:50])
    starts = [last + 1 for _, last in margins[:-1]] if is_above else [first for first, _ in margins[1:]]
    return Cuts(starts, is_above == is_below)


def cut_between_blocks(lines: list[Line], margins: list[MarginRange]) -> Cuts:
    """Split `lines` so that each page has the same header lines before its number block as the first page."""
    last_index = len(lines) - 1
    # The text precedes its block, so process in reverse.
    if margins[0][0] > last_index - margins[-1][1]:
        cuts = cut_between_blocks(
            lines[::-1], [(last_index - last, last_index - first) for first, last in reversed(margins)]
        )
        return Cuts([len(lines) - start for start in reversed(cuts.starts)], cuts.is_ambiguous)
    top = lines[: margins[0][0]][-_MAX_GAP_LINE_COUNT:]
    gaps = [lines[last + 1 : first][-_MAX_GAP_LINE_COUNT:] for (_, last), (first, _) in pairwise(margins)]
    is_above, is_below = _detect_number_position(top, gaps, lines[margins[-1][1] + 1 :][-_MAX_GAP_LINE_COUNT:])
    starts, is_ambiguous = [], is_above == is_below and any(map(_parse_page_numbers, gaps))
    for gap, (first, _) in zip(gaps, margins[1:], strict=True):
        header_lines: list[Line] = []
        for line, top_line in zip(reversed(gap), reversed(top), strict=False):
            if _DIGITS.sub("#", line.text) != _DIGITS.sub("#", top_line.text) or (
                is_below and parse_page_number(line.text)
            ):
                break
            header_lines.append(line)
        starts.append(first - len(header_lines))
        is_ambiguous |= is_above and _parse_page_numbers(header_lines) != _parse_page_numbers(gap)
    return Cuts(starts, is_ambiguous)


def _parse_page_numbers(lines: list[Line]) -> set[int]:
    return {number for line in lines if (number := parse_page_number(line.text))}


def _detect_number_position(top: list[Line], gaps: list[list[Line]], bottom: list[Line]) -> tuple[bool, bool]:
    """Return whether the page numbers in `gaps` are in sequence with one in `top`, and with one in `bottom`."""
    inner = set().union(*map(_parse_page_numbers, gaps))
    outer = _parse_page_numbers(top), _parse_page_numbers(bottom)
    is_above, is_below = (any({number - 1, number + 1} & inner for number in numbers - inner) for numbers in outer)
    if is_above == is_below and bool(outer[0]) != bool(outer[1]):
        return bool(outer[0]), bool(outer[1])
    return is_above, is_below
