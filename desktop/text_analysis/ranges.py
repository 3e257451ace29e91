"""Extraction of a range of printed pages."""

from collections.abc import Iterator

from desktop.text_analysis.cites import Pin, format_number_ranges, parse_pins
from desktop.text_analysis.document import Document
from desktop.text_analysis.layout import Layout
from desktop.text_analysis.layout.pages import Page
from desktop.text_analysis.limits import (
    MAX_RESULT_BYTES,
    CancellationCheck,
    RecordError,
    get_byte_count,
    ignore_cancellation,
    truncate_to_bytes,
)
from desktop.text_analysis.words import format_single_line

_FALLBACK_HINT = "Read by the PDF's page or by offset instead."


def read_range(
    document: Document,
    pages: str,
    max_bytes: int = MAX_RESULT_BYTES,
    check_cancelled: CancellationCheck = ignore_cancellation,
) -> str:
    """Return the text of `pages`, a range such as `55`, `55-57` or `55:3-56:10`."""
    pins = parse_pins(pages)
    if len(pins) != 1 or pins[0].kind != "printed":
        raise RecordError("Give one range of printed pages, such as 55, 55-57 or 55:3-56:10.")
    pin, layout = pins[0], document.get_layout(check_cancelled)
    selected_pages = _select_pages(document, layout, pin)
    missing_notice = _format_missing_notice(selected_pages, pin)
    rows: list[str] = []
    available_bytes = max_bytes - get_byte_count(missing_notice) - 150
    for page in selected_pages:
        for offset, row in _iter_rows(page, pin):
            check_cancelled()
            available_bytes -= get_byte_count(row) + 1
            if available_bytes < 0:
                rows.append(
                    f"[Cut at p. {page.printed_number}. For the rest, ask for fewer pages, "
                    f"or read on from offset={offset}.]"
                )
                return truncate_to_bytes("\n".join(filter(None, [missing_notice, *rows])), max_bytes)
            rows.append(row)
    return "\n".join(filter(None, [missing_notice, *rows]))


def _select_pages(document: Document, layout: Layout, pin: Pin) -> list[Page]:
    pages_by_number = layout.pages_by_number
    truncation_notice = "" if document.extent == "whole" else " The text received may stop short of the document's end."
    if not pages_by_number:
        raise RecordError(
            f"The printed page numbers of this document could not be read. {_FALLBACK_HINT}{truncation_notice}"
        )
    numbers = sorted(number for number in pages_by_number if pin.page <= number <= pin.last_page)
    if not numbers:
        unnumbered_pages = [page.pdf_page for page in layout.pages if page.pdf_page and not page.printed_number]
        unnumbered_notice = (
            f" No printed number could be read on PDF page {format_number_ranges(unnumbered_pages)}."
            if unnumbered_pages
            else ""
        )
        requested_range = str(pin.page) if pin.page == pin.last_page else f"{pin.page}-{pin.last_page}"
        raise RecordError(
            f"No page here is numbered {requested_range}. "
            f"Its printed pages are {format_number_ranges(pages_by_number)}."
            f"{unnumbered_notice}{truncation_notice}"
        )
    for number in numbers:
        if len(pages_by_number[number]) > 1:
            pdf_pages = format_number_ranges(page.pdf_page for page in pages_by_number[number] if page.pdf_page)
            location = f" (PDF pages {pdf_pages})" if pdf_pages else ""
            raise RecordError(
                f"{len(pages_by_number[number])} pages here are numbered {number}{location}. {_FALLBACK_HINT}"
            )
    first = pages_by_number[numbers[0]][0]
    if pin.line and first.printed_number == pin.page and first.last_line_number and pin.line > first.last_line_number:
        raise RecordError(f"Page {pin.page} has only {first.last_line_number} lines.")
    return [pages_by_number[number][0] for number in numbers]


def _format_missing_notice(selected_pages: list[Page], pin: Pin) -> str:
    if len(selected_pages) == pin.last_page - pin.page + 1:
        return ""
    available_pages = format_number_ranges(page.printed_number or 0 for page in selected_pages)
    return (
        f"[Of that range, this document has only p. {available_pages}. "
        "The rest is left out, or its numbers could not be read.]"
    )


def _iter_rows(page: Page, pin: Pin) -> Iterator[tuple[int, str]]:
    pdf_label = f" (PDF page {page.pdf_page})" if page.pdf_page else ""
    yield page.start, f"--- p. {page.printed_number}{pdf_label}{f', {page.bates}' if page.bates else ''} ---"
    if page.is_unread:
        yield page.start, "[No text could be read on this page: it is scanned or blank.]"
    first = pin.line if page.printed_number == pin.page else None
    last = pin.last_line if page.printed_number == pin.last_page else None
    lines = page.get_text_lines()
    if page.last_line_number and not any(line.number for line in lines):
        yield page.start, "[The line numbers of this page are not known, so all of it follows, without them.]"
    # An unnumbered line is bounded by its neighbours' numbers, and is included if it could be in the range.
    numbers = [line.number for line in lines if line.number]
    numbered_count = 0
    for line in lines:
        min_number = line.number or (numbers[numbered_count - 1] if numbered_count else 0)
        max_number = line.number or (numbers[numbered_count] - 1 if numbered_count < len(numbers) else 99)
        numbered_count += bool(line.number)
        if max_number >= (first or 0) and min_number <= (last or 99):
            # Indented, so that it cannot imitate a marker.
            yield line.start, f"{line.number or '':>2}  {format_single_line(line.text)}"
