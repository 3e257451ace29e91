"""Line numbers for pages whose margin was extracted separately from their text."""

from desktop.text_analysis.layout.pages import Page
from desktop.text_analysis.limits import CancellationCheck


def infer_line_numbers(pages: list[Page], check_cancelled: CancellationCheck) -> None:
    """Number each transcript page with as many lines as margin numbers. On pleading paper that is no evidence."""
    if len(pages) == 1:  # an undetected running header would count as a line
        return
    pages_by_line_count: dict[int, list[tuple[Page, bool]]] = {}
    for page in pages:
        check_cancelled()
        if page.has_detached_margin and not page.is_unread:
            pages_by_line_count.setdefault(page.last_line_number, []).append(
                (page, len(page.get_text_lines()) == page.last_line_number)
            )
    for line_count, group in pages_by_line_count.items():
        full_pages = [page for page, is_full in group if is_full]
        overfull_count = sum(
            0 < len(page.get_text_lines()) - line_count <= 2 and not page.has_ambiguous_lines for page, _ in group
        )
        # If many pages have an extra line, a header or footer was missed, so a page of equal count lacks a line.
        if len(full_pages) < 1.5 * overfull_count or 4 * len(group) < len(pages_by_line_count.get(line_count - 1, [])):
            continue
        for page in full_pages:
            check_cancelled()
            lines = page.get_text_lines()
            is_fragmented = any(len(line.text) <= 2 and line.text[0] in "QA0123456789" for line in lines)
            if page.is_transcript and not page.has_ambiguous_lines and not is_fragmented:
                for number, line in enumerate(lines, 1):
                    line.number = number
