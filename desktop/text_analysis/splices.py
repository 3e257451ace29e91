"""Detection of a quotation that joins the end of one page to the start of a page not known to follow it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from desktop.text_analysis.document import Document
from desktop.text_analysis.index import BREAK, Span
from desktop.text_analysis.layout import Layout
from desktop.text_analysis.layout.pages import Page
from desktop.text_analysis.limits import CancellationCheck


class Splice(NamedTuple):
    first_span: Span
    is_nonadjacent: bool  # the two pages are known not to be consecutive
    reason: str


def find_splice(document: Document, key: str, check_cancelled: CancellationCheck) -> Splice | None:
    joins = list(_iter_ambiguous_joins(document.get_layout(check_cancelled)))
    for view in document.list_views():
        index = document.get_index(view, check_cancelled)
        for previous_page, page in joins:
            check_cancelled()
            stop, start = index.get_position(previous_page.end), index.get_position(page.start)
            if index.key[stop - 1] == BREAK:
                stop -= 1
            page_suffix = index.key[max(stop - len(key) + 1, 0) : stop].rpartition(BREAK)[2]
            match_index = (page_suffix + index.key[start : start + len(key) - 1]).find(key)
            position = stop - len(page_suffix) + match_index
            if match_index >= 0 and (first := index.get_word_at(position)).position == position:
                return Splice((first.start, index.get_word_at(stop - 1).end), *_classify_join(previous_page, page))
    return None


def _iter_ambiguous_joins(layout: Layout) -> Iterator[tuple[Page, Page]]:
    for previous_page, page in pairwise(page for page in layout.pages if not page.is_unread):
        if not page.follows_previous:
            next_pages = layout.pages_by_number.get((previous_page.printed_number or -1) + 1, [])
            yield previous_page, page
            if len(next_pages) == 1 and next_pages[0] is not page:
                yield previous_page, next_pages[0]


def _classify_join(previous_page: Page, page: Page) -> tuple[bool, str]:
    description = f"It joins the end of {_format_page_name(previous_page)} to the start of {_format_page_name(page)}"
    if previous_page.printed_number and page.printed_number and page.printed_number != previous_page.printed_number + 1:
        return True, f"{description}, which is not the next page."
    return False, f"{description}, and the file does not show that they adjoin. Someone must look there."


def _format_page_name(page: Page) -> str:
    if page.printed_number:
        return f"page {page.printed_number}"
    return f"PDF page {page.pdf_page}" if page.pdf_page else "a page"
