"""Detection of margin line numbers, which also delimit the pages of a condensed sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from msgspec import Struct

from desktop.text_analysis.layout.pages import Line, Page, Role
from desktop.text_analysis.layout.sheets import cut_between_blocks, cut_between_numbered_lines
from desktop.text_analysis.layout.speakers import SPEAKER
from desktop.text_analysis.layout.time_stamps import TIME, remove_ocr_noise, remove_time_stamps
from desktop.text_analysis.limits import CancellationCheck

_NUMBER_FIRST = re.compile(rf"(?:{TIME}[\s·]+)?(\d\d?)(?=[\s·]|$|[A-Za-z(][A-Za-z.' ]|\d\d:\d\d:\d\d)")
_NUMBER_LAST = re.compile(r"(?<!\d)(?<!\d[:,.])(\d\d?)$")
_NUMBERS_IN_A_ROW = re.compile(r"(?:\d\d?\s+){11,}\d\d")
_MONTH = re.compile(r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\b")
_STANDARD_LINE_COUNTS = (25, 28)
_VALID_LINE_COUNTS = range(18, 37)
_MIN_MARGIN_LENGTH = 10  # a shorter run of numbers is more likely a list
_MAX_MISSING_COUNT = 3  # consecutive numbers lost by OCR
_MAX_UNNUMBERED_COUNT = 6  # consecutive lines, as in a single-spaced caption


class _MarginNumber(Struct, gc=False):
    index: int  # index of the line
    number: int
    start: int  # offset of the line's text without the number
    end: int | None
    previous: _MarginNumber | None = None
    score: int = 0


_Margin = list[_MarginNumber]


def extract_margins(sheets: list[Page], check_cancelled: CancellationCheck) -> list[Page]:
    """Remove the margins from the lines of `sheets`, and return the printed pages."""
    runs_by_sheet = []
    for sheet in sheets:
        check_cancelled()
        runs_by_sheet.append(_find_candidate_runs(sheet.lines, check_cancelled))
    line_counts = Counter(
        run[-1].number
        for sheet, runs in zip(sheets, runs_by_sheet, strict=True)
        for run in runs
        if len(run) >= _MIN_MARGIN_LENGTH or _is_remnant(run, sheet.lines)
    )
    pages: list[Page] = []
    for sheet, runs in zip(sheets, runs_by_sheet, strict=True):
        margins: list[_Margin] = []
        for run in runs:
            check_cancelled()
            is_continuation = bool(margins) or bool(
                pages and pages[-1].last_line_number and not pages[-1].has_detached_margin
            )
            if _is_margin(run, sheet.lines, line_counts, is_continuation):
                margins.append(run)
        for page in _split_sheet(sheet, margins, line_counts):
            check_cancelled()
            if page.last_line_number:
                remove_time_stamps(page)
            if page.has_damaged_margin:
                remove_ocr_noise(page)
            pages.append(page)
    return pages


def _find_candidate_runs(lines: list[Line], check_cancelled: CancellationCheck) -> list[_Margin]:
    def iter_entries(at_end: bool) -> Iterator[_MarginNumber]:
        for index, line in enumerate(lines):
            if index % 1000 == 999:
                check_cancelled()
            if at_end:
                if match := _NUMBER_LAST.search(line.text, max(len(line.text) - 2, 0)):
                    yield _MarginNumber(index, int(match[1]), 0, match.start())
            elif match := _NUMBER_FIRST.match(line.text):
                yield _MarginNumber(index, int(match[1]), match.end(), None)

    leading_runs = [_remove_outliers(run, lines) for run in _find_ascending_runs(iter_entries(at_end=False))]
    numbered_count = sum(len(run) for run in leading_runs)
    if numbered_count >= 0.8 * len(lines) or any(len(run) >= 25 and run[0].number == 1 for run in leading_runs):
        return leading_runs
    trailing_runs = [run for run in _find_ascending_runs(iter_entries(at_end=True)) if len(run) >= _MIN_MARGIN_LENGTH]
    if not any(sum(map(bool, _get_line_texts(run, lines))) > 2 for run in trailing_runs):
        return leading_runs  # the same blocks, except for a “Page 9” that extends one of them
    return trailing_runs if sum(len(run) for run in trailing_runs) > numbered_count else leading_runs


def _find_ascending_runs(entries: Iterable[_MarginNumber]) -> list[_Margin]:
    """Return the runs of ascending numbers in `entries` that overlap no run with a higher score."""
    latest_by_number: dict[int, _MarginNumber] = {}
    linked = []
    for entry in entries:
        for step in range(1, _MAX_MISSING_COUNT + 2):
            previous = latest_by_number.get(entry.number - step)
            if previous and entry.index - previous.index <= _MAX_UNNUMBERED_COUNT + 1:
                score = previous.score + (3 if step == entry.index - previous.index else 2 if step == 1 else 1)
                if score > entry.score:
                    entry.previous, entry.score = previous, score
                if step == 1 == entry.index - previous.index:
                    break
        competitor = latest_by_number.get(entry.number)
        if entry.number and not (
            competitor and competitor.score > entry.score and entry.index - competitor.index <= _MAX_UNNUMBERED_COUNT
        ):
            latest_by_number[entry.number] = entry
        linked.append(entry)
    runs: list[_Margin] = []
    used_indexes: set[int] = set()
    for last in sorted((entry for entry in linked if entry.previous), key=lambda entry: -entry.score):
        run = [last]
        while run[-1].previous and run[-1].index not in used_indexes:
            run.append(run[-1].previous)
        if run[-1].index not in used_indexes:
            used_indexes.update(range(run[-1].index, last.index + 1))
            runs.append(run[::-1])
    return sorted(runs, key=lambda run: run[0].index)


def _remove_outliers(run: _Margin, lines: list[Line]) -> _Margin:
    """Remove numbers that continue a block's sequence by coincidence, with text between them and the block."""
    segments = [run[:1]]
    for previous, entry in pairwise(run):
        intervening_lines = lines[previous.index + 1 : entry.index]
        if intervening_lines and any(len(line.text) > 3 for line in intervening_lines):
            segments.append([])
        segments[-1].append(entry)
    main_segment = max(segments, key=len)
    return main_segment if len(run) - len(main_segment) <= 4 and _is_block(main_segment, lines) else run


def _get_line_texts(run: _Margin, lines: list[Line]) -> list[str]:
    return [lines[entry.index].text[entry.start : entry.end].strip(" \t·") for entry in run]


def _is_margin(run: _Margin, lines: list[Line], line_counts: Counter[int], is_continuation: bool) -> bool:
    texts, line_count = _get_line_texts(run, lines), run[-1].number
    if 2 * sum(bool(_MONTH.match(text)) for text in texts) > len(run):
        return False  # a list of dates
    if len(run) >= _MIN_MARGIN_LENGTH and line_count in _VALID_LINE_COUNTS:
        is_standard = any(
            line_count - missing_count in _STANDARD_LINE_COUNTS for missing_count in (-2, -1, 0, 1)
        ) and run[0].number in (1, 10)
        if is_standard or line_counts[line_count] > 1 or line_counts.total() > 1 or not any(texts):
            return True
    if _is_remnant(run, lines) and line_counts[line_count] > 1:
        return True
    if sum(bool(SPEAKER.match(text)) for text in texts) >= 2 and len(run) > 0.7 * (run[-1].index - run[0].index):
        return True
    # A transcript's last page may have fewer lines.
    is_complete = run[0].number == 1 and len(run) == line_count == run[-1].index - run[0].index + 1
    return is_continuation and is_complete and any(texts) and line_count < _VALID_LINE_COUNTS.start


def _is_remnant(run: _Margin, lines: list[Line]) -> bool:
    """Return whether `run` is the last few numbers of a margin whose other numbers OCR lost."""
    is_contiguous = run[-1].index - run[0].index == len(run) - 1
    return is_contiguous and run[-1].number in _STANDARD_LINE_COUNTS and not any(_get_line_texts(run, lines))


def _split_sheet(sheet: Page, margins: list[_Margin], line_counts: Counter[int]) -> Iterator[Page]:
    lines = sheet.lines
    _extract_single_line_margin(sheet)
    blocks, inline = [], []
    for margin in margins:
        if _is_block(margin, lines) or _is_remnant(margin, lines):
            blocks.append(_remove_page_number(margin, lines, line_counts, is_detached=True))
        else:
            inline.append(_remove_page_number(margin, lines, line_counts, is_detached=False))
    if not margins:
        yield sheet
        return
    for block in blocks if inline else []:
        _extract_block_margin(sheet, lines, block, line_counts)
    margins = inline or blocks
    starts: list[int] = []
    is_ambiguous = sheet.has_detached_margin
    if len(margins) > 1:
        cut_sheet = cut_between_numbered_lines if inline else cut_between_blocks
        starts, is_cut_ambiguous = cut_sheet(lines, [(margin[0].index, margin[-1].index) for margin in margins])
        is_ambiguous |= is_cut_ambiguous
    offsets = [sheet.start, *(lines[first].start for first in starts), sheet.end]
    for margin, (first, stop), (start, end) in zip(
        margins, pairwise([0, *starts, len(lines)]), pairwise(offsets), strict=True
    ):
        page = replace(sheet, start=start, end=end, lines=lines[first:stop], last_line_number=margin[-1].number)
        page.has_damaged_margin, page.has_detached_margin = len(margin) < page.last_line_number, not inline
        page.is_number_ambiguous, page.has_ambiguous_lines, page.is_condensed = (
            is_ambiguous,
            is_ambiguous,
            len(margins) > 1,
        )
        if inline:
            page.is_interleaved = _is_interleaved(margin, lines)
            page.is_number_ambiguous |= page.is_interleaved
            _extract_inline_margin(lines, margin)
        else:
            _extract_block_margin(page, lines, margin, line_counts)
        yield page


def _extract_single_line_margin(sheet: Page) -> None:
    for line in sheet.lines:
        if line.text[0].isdigit() and _NUMBERS_IN_A_ROW.fullmatch(line.text):
            numbers = [int(number) for number in line.text.split()]
            if numbers == list(range(numbers[0], numbers[-1] + 1)) and numbers[-1] in _STANDARD_LINE_COUNTS:
                # A second margin on this sheet.
                sheet.is_number_ambiguous = sheet.has_ambiguous_lines = sheet.has_detached_margin
                line.role, sheet.last_line_number, sheet.has_detached_margin = Role.MARGIN, numbers[-1], True


def _is_interleaved(margin: _Margin, lines: list[Line]) -> bool:
    """Return whether two adjacent pages were extracted as one column, so that each line has its number twice."""
    duplicate_count = sum(
        str(entry.number) in text.split() for entry, text in zip(margin, _get_line_texts(margin, lines), strict=True)
    )
    return duplicate_count >= _MIN_MARGIN_LENGTH


def _extract_inline_margin(lines: list[Line], margin: _Margin) -> None:
    for previous, entry in pairwise(margin):
        step = entry.number - previous.number
        is_aligned = step == entry.index - previous.index
        if step == 1 or is_aligned:  # a number inconsistent with both neighbours may be misread
            lines[previous.index].number, lines[entry.index].number = previous.number, entry.number
        if step == 1 or not is_aligned:
            continue
        # The numbers between these two were lost, or merged with a number in the text.
        for number, line in enumerate(lines[previous.index + 1 : entry.index], previous.number + 1):
            line.number = number
            if entry.start and line.text.startswith(str(number)):
                line.trim_text(len(str(number)))
            elif not entry.start and line.text.endswith(str(number)):
                line.trim_text(0, -len(str(number)))
    for entry in margin:
        lines[entry.index].trim_text(entry.start, entry.end)


def _is_block(margin: _Margin, lines: list[Line]) -> bool:
    """Return whether the numbers are on lines of their own. The last may be merged with the page's first words."""
    intervening_lines = lines[margin[0].index + 1 : margin[-1].index]
    return len(margin) >= _MIN_MARGIN_LENGTH and all(
        len(line.text) <= 3 or _is_timed_number(line.text) for line in intervening_lines
    )


def _is_timed_number(text: str) -> bool:
    return not re.sub(TIME, "", text[:40]).strip("0123456789 ·")


def _remove_page_number(margin: _Margin, lines: list[Line], line_counts: Counter[int], is_detached: bool) -> _Margin:
    """Remove a page or footnote number that extends `margin`, such as page 26 directly after line 25."""
    last, previous = margin[-1].number, margin[-2].number
    if is_detached or not _get_line_texts(margin[-1:], lines)[0]:
        if (line_counts[previous], previous in _STANDARD_LINE_COUNTS) > (
            line_counts[last],
            last in _STANDARD_LINE_COUNTS,
        ):
            return margin[:-1]
        if previous in _STANDARD_LINE_COUNTS and last not in _STANDARD_LINE_COUNTS and line_counts[last] == 1:
            return margin[:-1]
    if margin[1].number - margin[0].number > 1 and not _get_line_texts(margin[:1], lines)[0]:
        return margin[1:]
    return margin


def _extract_block_margin(page: Page, lines: list[Line], margin: _Margin, line_counts: Counter[int]) -> None:
    first, last = margin[0], margin[-1]
    for line in lines[first.index + 1 : last.index]:
        line.role = Role.MARGIN
    for entry, text in zip((first, last), _get_line_texts([first, last], lines), strict=True):
        if text and not _is_timed_number(text):
            lines[entry.index].trim_text(entry.start, entry.end)
            page.has_ambiguous_lines = True
        else:
            lines[entry.index].role = Role.MARGIN
    page.last_line_number, page.has_detached_margin, page.has_damaged_margin = (
        last.number,
        True,
        len(margin) < last.number,
    )
    if any(
        line_counts[last.number + missing_count] > line_counts[last.number]
        for missing_count in range(1, _MAX_MISSING_COUNT + 1)
    ):
        page.has_ambiguous_lines = True  # OCR lost the last numbers
