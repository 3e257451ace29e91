import pytest

from desktop.text_analysis import Document, check_quotation, search_document
from tests.text_analysis.filings import (
    LAYOUTS,
    build_inline_page,
    build_margin,
    build_pdf_text,
    build_transcript_pages,
    generate_testimony,
)

INSERTED_LINES = {(6, 25): ["over the", "small page"], (8, 25): ["on to the", "next sheet"]}
SHEET_LAYOUTS = {
    **{name: LAYOUTS[name] for name in ("inline", "block first", "block, then the number", "block last", "scanned")},
    "number above": lambda page, lines: [f"Page {page}", *build_inline_page(page, lines)[:-2]],
    "number above a block": lambda page, lines: [str(page), *build_margin(), *lines],
    "number below the text": lambda page, lines: [*build_margin(), *lines, str(page)],
    "number below a block": lambda page, lines: [*lines, *build_margin(), f"Page {page}"],
}


def build_condensed_document(layout, order=(0, 1, 2, 3)):
    pages = build_transcript_pages(range(1, 17), layout, INSERTED_LINES)
    sheets = [[line for page_offset in order for line in pages[first + page_offset]] for first in range(0, 16, 4)]
    return Document(build_pdf_text([["M. Invented, January 2, 2026", *sheet, "Invented Offices"] for sheet in sheets]))


@pytest.mark.parametrize("layout", SHEET_LAYOUTS.values(), ids=SHEET_LAYOUTS)
def test_condensed_sheet_is_split_into_four_pages(layout):
    document = build_condensed_document(layout)
    assert [page.printed_number for page in document.get_layout().pages] == list(range(1, 17))
    for quotation, cite in (("over the small page", "6:25-7:1"), ("on to the next sheet", "8:25-9:1")):
        check = check_quotation(document, quotation)
        assert (check.verdict, str(check.cite)) == ("exact", f"{cite} (PDF page 2)")


@pytest.mark.parametrize("order", [(0, 2, 1, 3), (2, 0, 3, 1), (3, 2, 1, 0)])
def test_pages_drawn_out_of_order_keep_their_own_numbers(order):
    document = build_condensed_document(SHEET_LAYOUTS["number above"], order)
    assert [page.printed_number for page in document.get_layout().pages] == [
        n + page_offset for n in (1, 5, 9, 13) for page_offset in order
    ]
    assert check_quotation(document, "over the small page").verdict == "unreadable"


def test_interleaved_columns_are_reported():
    left, right = generate_testimony(25, 1), generate_testimony(25, 2)
    rows = [
        f"{n} {left_line} {n} {right_line}"
        for n, (left_line, right_line) in enumerate(zip(left, right, strict=True), 1)
    ]
    document, quotation = Document(build_pdf_text([["Page 4", *rows]])), " ".join(right[4:6])
    check = check_quotation(document, quotation)
    assert check.verdict == "unreadable"
    assert "two columns were read as one" in check.notes[-1]
    assert "could not be confirmed" in search_document(document, quotation).report()
    assert str(check_quotation(document, right[5]).cite) == "PDF page 1"
