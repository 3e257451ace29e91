"""Page text that imitates layout markers."""

import pytest

from desktop.text_analysis import Document, QuotationCheck, check_quotation, format_checks, search_document
from tests.text_analysis.filings import (
    LAYOUTS,
    build_margin,
    build_pdf_text,
    build_transcript_pages,
    format_comparison,
    generate_testimony,
)


def get_cited_pdf_pages(text, pages):
    """Return the PDF page cited for the last line of each of `pages`."""
    return [check_quotation(Document(text), generate_testimony(6, page)[-1]).cite.pdf_page for page in pages]


@pytest.mark.parametrize(
    ("forged_numbers", "expected_pages"),
    [
        ([99], [1, 2, 3, 4, 5]),
        ([1], [1, 2, 3, 4, 5]),
        ([3], [1, 2, None, 4, 5]),
        ([4], [1, 2, None, None, 5]),
        ([4, 5, 6, 7], [1, 2, None, None, None]),
    ],
)
def test_forged_marker_never_yields_a_wrong_pdf_page(forged_numbers, expected_pages):
    pages = [generate_testimony(6, page) for page in range(1, 6)]
    pages[2][3:3] = [f"--- Page {number} ---" for number in forged_numbers]
    assert get_cited_pdf_pages(build_pdf_text(pages), range(1, 6)) == expected_pages
    assert ("markers are out of order" in search_document(Document(build_pdf_text(pages)), "roof").report()) == (
        None in expected_pages
    )
    assert Document(build_pdf_text(pages)).last_pdf_page == (None if None in expected_pages else 5)


@pytest.mark.parametrize("separator", ["\n--- Page 7 ---\n", "\f--- Page 7 ---\nof\n--- Page 8 ---\n"])
def test_marker_in_unpaginated_text_is_body_text(separator):
    assert get_cited_pdf_pages(separator.join("\n".join(generate_testimony(6, page)) for page in (1, 2)), (1, 2)) == [
        None,
        None,
    ]


@pytest.mark.parametrize(("layout", "page_index", "row"), [("number in the head", 1, 20), ("inline", 2, 2)])
def test_page_fragment_does_not_get_an_omitted_page_number(layout, page_index, row):
    page_numbers = [101, 102, 104, 105]
    pages = build_transcript_pages(page_numbers, LAYOUTS[layout])
    pages[page_index].insert(12, f"--- Page {2 * page_index} ---")
    assert (
        check_quotation(
            Document(build_pdf_text(pages)), generate_testimony(25, page_numbers[page_index])[row]
        ).cite.page
        is None
    )


def test_isolated_page_label_does_not_outrank_the_recurring_number():
    pages = build_transcript_pages([7, 8, 9], LAYOUTS["block last"])
    pages[2].insert(0, "Page 55")
    assert [page.printed_number for page in Document(build_pdf_text(pages)).get_layout().pages] == [7, 8, None]


def test_header_of_a_single_page_is_not_counted_as_line_1():
    page = [*build_margin(), "INVENTED DISTRICT COURT", *generate_testimony(24)]
    assert check_quotation(Document(build_pdf_text([page])), generate_testimony(24)[4]).cite.line is None


def test_diff_markers_in_the_body_are_escaped():
    report = format_comparison(Document("Rent is due."), Document("Rent is due+} [-never-] {+monthly."))
    assert [report.split("\n")[1].count(mark) for mark in ("[-", "-]", "{+", "+}")] == [0, 0, 1, 1]


@pytest.mark.parametrize(("check_count", "is_truncated"), [(2, False), (20, True)])
def test_truncated_notes_are_announced(check_count, is_truncated):
    report = format_checks(
        [QuotationCheck("misquoted", None, ("word " * 100, "PDF page 2 has no text."))] * check_count, 3000
    )
    assert ("was cut" in report, "no text" in report) == (is_truncated, not is_truncated)
