"""Detection of whether each page continues the previous page in the file."""

from itertools import pairwise

from desktop.text_analysis.layout.pages import Page, get_bates_distance


def is_excerpt(pages: list[Page]) -> bool:
    numbered_pages = [(index, page.printed_number) for index, page in enumerate(pages) if page.printed_number]
    return any(next_number - number > last - first for (first, number), (last, next_number) in pairwise(numbered_pages))


def mark_joins(pages: list[Page]) -> None:
    """Set `follows_previous` from consecutive page numbers. Without numbers, assume it except in an excerpt."""
    is_excerpted = is_excerpt(pages) or any(_has_stamp_gap(*pair) for pair in pairwise(pages))
    for previous_page, page in pairwise(pages):
        has_missing_page = previous_page.pdf_page and page.pdf_page and page.pdf_page > previous_page.pdf_page + 1
        if previous_page.is_unread or page.is_unread or has_missing_page:
            page.follows_previous = False
        elif previous_page.printed_number and page.printed_number:
            page.follows_previous = page.printed_number == previous_page.printed_number + 1 and not _has_stamp_gap(
                previous_page, page
            )
        else:
            page.follows_previous = not (
                is_excerpted or _should_have_number(previous_page) or _should_have_number(page)
            )


def _should_have_number(page: Page) -> bool:
    """Return whether `page` needs a number to be joined. Testimony is always numbered, and usually excerpted.

    Plain paper may leave a page unnumbered.
    """
    if page.printed_number:
        return bool(page.last_line_number or page.has_testimony)
    return bool(page.raw_number or page.is_number_ambiguous or page.has_testimony or page.is_transcript)


def _has_stamp_gap(previous_page: Page, page: Page) -> bool:
    if previous_page.stamp_number and page.stamp_number and page.stamp_number > previous_page.stamp_number + 1:
        return True
    return get_bates_distance(previous_page, page) > 1
