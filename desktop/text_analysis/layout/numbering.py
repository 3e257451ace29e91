"""Detection of the number printed on each page."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from desktop.text_analysis.layout.pages import Line, Page, Role, get_bates_distance
from desktop.text_analysis.limits import CancellationCheck

PAGE_NUMBER = re.compile(r"(?:(?:Page|PAGE)[ :]*|[-−–—\[(] *)?(\d{1,5})(?: of \d+| *[-−–—\])])?")
_NUMBER_IN_HEADER = re.compile(r"(?<![\d$])(?<!\d[-:/.,])[1-9]\d{0,3}(?![-:/.,]?\d)")
# These number other things: an exhibit's or appendix's pages, sheets, days, or the document's sections.
_OTHER_PAGINATION = re.compile(
    r"\b(?:ex|exh|exhibit|att|attachment|app|appx|appendix|[sj]?er|ja|id|sheet|pages|fax)(?![a-z]| parte)",
    re.IGNORECASE,
)
_OTHER_COUNTER = re.compile(
    r"\b(?:article|section|chapter|schedule|part|item|no|number|invoice|day|vol|volume|of|"
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:\w*(?:ary|ber)|ch|il|e|y|ust|t)?)\W{1,3}$"
    r"|^[A-Z]+[-_]?$|^(?-i:[A-Z]{1,3})[-.]? $|[#§¶]\W*$",
    re.IGNORECASE,
)
_COVER = re.compile(r"\W*(?:exhibit|appendix|attachment|tab)\b", re.IGNORECASE)
_DIGITS = re.compile(r"\d+")
_CONFUSABLE_DIGITS = [set(pair) for pair in ("17", "14", "38", "56", "58", "68", "08", "06", "09", "89", "27")]
_MAX_SEQUENCE_GAP = 3  # maximum distance, in pages, between two numbers of one sequence


class _Candidate(NamedTuple):
    number: int
    line: Line
    is_standalone: bool  # the line contains nothing else


_Slot = tuple[str, bool]  # the template around the number, and whether it is above the text
_Series = dict[int, list[_Candidate]]  # keyed by page index


def parse_page_number(text: str) -> int | None:
    match = PAGE_NUMBER.fullmatch(text)
    return int(match[1]) if match else None


def assign_page_numbers(pages: list[Page], check_cancelled: CancellationCheck) -> None:
    series_by_slot: dict[_Slot, _Series] = defaultdict(lambda: defaultdict(list))
    for index, page in enumerate(pages):
        check_cancelled()
        # A page without a margin, such as an index, may have been merged with its neighbour on the sheet.
        page.is_number_ambiguous |= (
            page.is_condensed and page.is_transcript and len(page.get_text_lines()) > 1.5 * page.last_line_number
        )
        for slot, candidate in _iter_candidates(page):
            series_by_slot[slot][index].append(candidate)
    _drop_secondary_pagination(series_by_slot, pages, check_cancelled)
    recurring_numbers = _find_recurring_numbers(series_by_slot)
    ranked_by_page: dict[int, list[tuple[tuple[bool, ...], int]]] = defaultdict(list)
    lined_page_count = sum(bool(page.last_line_number) for page in pages)
    for (template, _), series in series_by_slot.items():
        accepted = _remove_misread_runs(
            pages, _select_candidates(pages, dict(series), template, lined_page_count, check_cancelled)
        )
        accepted |= _select_sheet_candidates(pages, series)
        for index, candidates in series.items():
            for page_candidate in candidates:
                if page_candidate.is_standalone and (accepted or not pages[index].raw_number):
                    pages[index].raw_number = page_candidate.number
        # An exhibit's pagination is continuous where an excerpt's page numbers have gaps.
        has_gaps = any(accepted[b].number - accepted[a].number > b - a for a, b in pairwise(sorted(accepted)))
        for index, candidate in accepted.items():
            candidate.line.role = Role.HEADER_FOOTER
            if len(series) == 1 and recurring_numbers[index] and candidate.number not in recurring_numbers[index]:
                pages[index].is_number_ambiguous = True  # an isolated “Page 3” may be body text
            rank = _is_page_label(template), has_gaps and pages[index].is_transcript, candidate.is_standalone
            ranked_by_page[index].append((rank, candidate.number))
    for index, ranked_numbers in ranked_by_page.items():
        best_rank = max(rank for rank, _ in ranked_numbers)
        numbers = {number for rank, number in ranked_numbers if rank == best_rank}
        pages[index].is_number_ambiguous |= len(numbers) > 1
        if not pages[index].is_number_ambiguous:
            pages[index].printed_number = numbers.pop()
    _interpolate_numbers(pages)
    for page in list(_iter_misread_pages(pages)):
        page.printed_number, page.is_number_ambiguous = None, True


def _iter_candidates(page: Page) -> Iterator[tuple[_Slot, _Candidate]]:
    body = [line for line in page.lines if line.role is Role.BODY and (line.text or line.number)]
    edges = {id(line) for line in body[:1] + body[-1:]}
    middle = body[len(body) // 2].start if body else page.end
    for line in page.lines:
        if line.number or not (line.role is Role.HEADER_FOOTER or id(line) in edges):
            continue
        template, is_above = _DIGITS.sub("#", "".join(line.text.split())), line.start < middle
        if match := PAGE_NUMBER.fullmatch(line.text):
            number = int(match[1])
            resembles_bates = match[1][0] == "0" and not (page.is_transcript and is_above)
            resembles_stamp = " of " in line.text and page.is_transcript and number == page.pdf_page
            if number and not resembles_bates and not resembles_stamp and line.text[0] != "(":
                yield (template, is_above), _Candidate(number, line, True)
        elif line.role is Role.HEADER_FOOTER and not _OTHER_PAGINATION.search(line.text):
            for ordinal, match in enumerate(islice(_NUMBER_IN_HEADER.finditer(line.text), 6)):
                if not _OTHER_COUNTER.search(line.text[: match.start()]):
                    yield (f"{ordinal}{template}", is_above), _Candidate(int(match[0]), line, False)


def _is_page_label(template: str) -> bool:
    """Return True for “Page 5”, the original number, but not for “Page 5 of 80”, which may be a later stamp."""
    return "page" in template.lower() and "of#" not in template


def _is_in_sequence(series: _Series, index: int, number: int) -> bool:
    steps = (step for step in range(-_MAX_SEQUENCE_GAP, _MAX_SEQUENCE_GAP + 1) if step)
    return any(other.number == number + step for step in steps for other in series.get(index + step, []))


def _drop_secondary_pagination(
    series_by_slot: dict[_Slot, _Series], pages: list[Page], check_cancelled: CancellationCheck
) -> None:
    """Drop an exhibit's or appendix's continuous pagination, added over the original page numbers."""
    # Keyed by slot and by number minus page index.
    sequences: dict[tuple[_Slot, int], list[int]] = defaultdict(list)
    for slot, series in series_by_slot.items():
        for index, candidates in series.items():
            check_cancelled()
            for candidate in candidates:
                if _is_in_sequence(series, index, candidate.number):
                    sequences[slot, candidate.number - index].append(index)
    continuous = [sequence for sequence, indexes in sequences.items() if len(indexes) >= 0.9 * len(pages)]

    def is_contested(slot: _Slot, offset: int) -> bool:
        check_cancelled()
        competitors = [
            (other, page_indexes) for (other, other_offset), page_indexes in sequences.items() if other_offset != offset
        ]
        competitors += [
            (other, page_indexes)
            for other, series in series_by_slot.items()
            if (page_indexes := _find_ascending_pages(series, offset))
        ]
        outranks = _is_page_label(slot[0]) and not any(_is_page_label(template) for (template, _), _ in competitors)
        return (
            len({index for _, page_indexes in competitors for index in page_indexes}) >= 0.3 * len(pages)
            and not outranks
        )

    on_cover = [sequence for sequence in continuous if sequences[sequence][0] == 0 and _is_cover(pages[0])]
    for slot, offset in on_cover or [sequence for sequence in continuous if is_contested(*sequence)]:
        for index in sequences[slot, offset]:
            for candidate in series_by_slot[slot][index]:
                candidate.line.role = Role.HEADER_FOOTER if candidate.number - index == offset else candidate.line.role
            series_by_slot[slot][index] = [
                candidate for candidate in series_by_slot[slot][index] if candidate.number - index != offset
            ]


def _find_recurring_numbers(series_by_slot: dict[_Slot, _Series]) -> dict[int, set[int]]:
    """Return, by page index, the standalone numbers in slots that other pages also use."""
    recurring_numbers: dict[int, set[int]] = defaultdict(set)
    for series in series_by_slot.values():
        for index, candidates in series.items() if len(series) > 1 else []:
            recurring_numbers[index] |= {candidate.number for candidate in candidates if candidate.is_standalone}
    return recurring_numbers


def _find_ascending_pages(series: _Series, excluded_offset: int) -> list[int]:
    """Return the indexes of the pages whose standalone numbers ascend as in an excerpt, if at least 70% do."""
    offsets = [
        (index, candidate.number - index)
        for index in sorted(series)
        for candidate in series[index]
        if candidate.is_standalone
    ]
    offsets = [(index, offset) for index, offset in offsets if offset != excluded_offset]
    ascending_pairs = [(a, b) for (a, offset), (b, next_offset) in pairwise(offsets) if a < b and next_offset >= offset]
    return (
        [index for pair in ascending_pairs for index in pair]
        if len(ascending_pairs) >= 0.7 * (len(offsets) - 1)
        else []
    )


def _is_cover(page: Page) -> bool:
    texts = [line.text for line in page.get_text_lines() if not parse_page_number(line.text)]
    return not page.last_line_number and 0 < len(texts) <= 3 and bool(_COVER.match(texts[0]))


def _remove_misread_runs(pages: list[Page], accepted: dict[int, _Candidate]) -> dict[int, _Candidate]:
    """Remove short runs in which OCR made the same error on each page, so that the numbers look sequential."""
    runs = [
        (offset, list(run)) for offset, run in groupby(sorted(accepted), lambda index: accepted[index].number - index)
    ]
    for position, (offset, run) in enumerate(runs):
        adjacent_runs = [runs[other] for other in (position - 1, position + 1) if 0 <= other < len(runs)]
        is_interruption = len(adjacent_runs) == 2 and adjacent_runs[0][0] == adjacent_runs[1][0]
        is_misread = pages[run[0]].has_damaged_margin and any(
            len(other) > len(run) and _is_plausible_misreading(str(run[0] + other_offset), str(run[0] + offset))
            for other_offset, other in adjacent_runs
        )
        for index in run if len(run) <= _MAX_SEQUENCE_GAP and (is_interruption or is_misread) else []:
            del accepted[index]
    return accepted


def _select_candidates(
    pages: list[Page], series: _Series, template: str, lined_page_count: int, check_cancelled: CancellationCheck
) -> dict[int, _Candidate]:
    """Select numbers in sequence with a neighbour's, then those that are in order between them."""
    sequential: dict[int, _Candidate] = {}
    for index, candidates in series.items():
        check_cancelled()
        in_sequence = {option.number: option for option in candidates if _is_in_sequence(series, index, option.number)}
        if len(in_sequence) == 1:
            [sequential[index]] = in_sequence.values()
    unambiguous = {index: candidates[0] for index, candidates in series.items() if len(candidates) == 1} | sequential
    indexes = sorted(unambiguous)
    ascending_count = sum(unambiguous[a].number < unambiguous[b].number for a, b in pairwise(indexes))
    is_labelled = "page" in template.lower()
    is_ascending = ascending_count >= max(1, 0.7 * (len(indexes) - 1))
    is_widespread = is_ascending and len(sequential) >= 2 and 2 * len(indexes) > indexes[-1] - indexes[0]
    is_consistent = ascending_count == len(indexes) - 1 > 0 and len(indexes) >= 0.8 * lined_page_count
    accepted = {}
    for position, index in enumerate(indexes):
        page, candidate = pages[index], unambiguous[index]
        neighbours = [
            (other, unambiguous[other].number)
            for other in indexes[max(position - 1, 0) : position + 2]
            if other != index
        ]
        if index in sequential:
            # Two footnotes or table cells may be sequential by chance; a page number also occurs on most pages.
            is_accepted = template != "#" or page.last_line_number or len(sequential) >= min(3, len(pages) - 1)
        else:
            is_explicit = candidate.is_standalone and (is_labelled or (template != "#" and len(indexes) == 1))
            matches_pdf_page = candidate.is_standalone and candidate.number == page.pdf_page and len(pages) <= 2
            is_excerpted = (page.last_line_number and is_consistent) or (
                page.is_transcript and is_ascending and candidate.is_standalone
            )
            is_supported = is_explicit or matches_pdf_page or is_widespread or is_excerpted
            is_accepted = is_supported and _is_in_order(index, candidate.number, neighbours, page.has_damaged_margin)
        if is_accepted:
            accepted[index] = candidate
    return accepted


def _select_sheet_candidates(pages: list[Page], series: _Series) -> dict[int, _Candidate]:
    """Select the numbers of each condensed sheet that are consecutive, in any drawing order."""
    accepted: dict[int, _Candidate] = {}
    for _, indexes in groupby(sorted(series), lambda index: pages[index].pdf_page):
        sheet = {
            index: series[index][0] for index in indexes if len(series[index]) == 1 and series[index][0].is_standalone
        }
        numbers = sorted(candidate.number for candidate in sheet.values())
        if len(numbers) >= 4 and numbers == list(range(numbers[0], numbers[-1] + 1)):
            accepted |= sheet
    return accepted


def _is_in_order(index: int, number: int, neighbours: list[tuple[int, int]], is_scanned: bool) -> bool:
    """Return whether `number` is in order with both `neighbours`, or with either if numbering restarts there."""
    in_order = []
    for other, other_number in neighbours:
        expected = other_number + index - other
        if is_scanned and _is_plausible_misreading(str(expected), str(number)):
            return False
        in_order.append(number >= expected if other < index else number <= expected)
    is_restart = len(neighbours) == 2 and neighbours[1][1] <= neighbours[0][1]
    return any(in_order) if is_restart and not is_scanned else all(in_order)


def _is_plausible_misreading(expected: str, actual: str) -> bool:
    if len(expected) != len(actual):
        return expected in actual or actual in expected
    differences = [{a, b} for a, b in zip(expected, actual, strict=True) if a != b]
    return len(differences) == 1 and differences[0] in _CONFUSABLE_DIGITS


def _iter_misread_pages(pages: list[Page]) -> Iterator[Page]:
    """Yield pages that may be misread: “54, 55, 59” may be 54, 58, 59, and would join non-adjacent pages."""
    for before, after in pairwise(pages):
        first, second = before.printed_number or before.raw_number, after.printed_number or after.raw_number
        distance = get_bates_distance(before, after)
        if first and second and (first < second or distance > 1) and second - first != distance:
            for page, actual, expected in ((before, first, second - distance), (after, second, first + distance)):
                if (
                    page.printed_number
                    and page.has_damaged_margin
                    and _is_plausible_misreading(str(expected), str(actual))
                ):
                    yield page


def _interpolate_numbers(pages: list[Page]) -> None:
    for before, page, after in zip(pages, pages[1:], pages[2:], strict=False):
        if (
            before.printed_number
            and after.printed_number == before.printed_number + 2
            and page.printed_number != before.printed_number + 1
        ):
            page.printed_number = None
    numbered_pages = [(index, page.printed_number) for index, page in enumerate(pages) if page.printed_number]
    for (first, number), (last, next_number) in pairwise(numbered_pages):
        # Next to an ambiguous marker, a `Page` may be a fragment of a real page.
        is_ambiguous = pages[0].pdf_page and not all(page.pdf_page for page in pages[first + 1 : last + 1])
        if next_number - number == last - first and not is_ambiguous:
            _fill_range(pages[first + 1 : last], range(number + 1, next_number))
    for index, number in numbered_pages:
        # A first page seldom shows its number. A cover sheet, which has few lines, has no number.
        if number == 2 and index and pages[index - 1].printed_number is None:
            first_page = pages[index - 1]
            has_same_format = (
                first_page.last_line_number == pages[index].last_line_number and not first_page.is_number_ambiguous
            )
            has_roman_numeral = any(line.text.strip("-– ").isalpha() for line in _get_short_header_lines(first_page))
            if (
                has_same_format
                and not has_roman_numeral
                and len(first_page.get_text_lines()) > 5
                and _can_have_number(first_page, 1)
            ):
                first_page.printed_number = 1


def _fill_range(pages: list[Page], missing: range) -> None:
    if all(_can_have_number(page, number) for page, number in zip(pages, missing, strict=True)):
        for page, number in zip(pages, missing, strict=True):
            page.printed_number = None if page.is_number_ambiguous else number


def _can_have_number(page: Page, number: int) -> bool:
    """Return False if `page` shows another number: it may be out of order, or belong to another paper."""
    actual = page.raw_number or number
    return actual == number or (page.has_damaged_margin and _is_plausible_misreading(str(number), str(actual)))


def _get_short_header_lines(page: Page) -> list[Line]:
    return [line for line in page.lines if line.role is Role.HEADER_FOOTER and len(line.text) < 8]
