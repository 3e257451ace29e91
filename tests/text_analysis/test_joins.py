import pytest

from desktop.text_analysis import Document, check_quotation, search_document
from tests.text_analysis.filings import (
    LAYOUTS,
    build_inline_page,
    build_pdf_text,
    build_transcript_pages,
    generate_testimony,
)

SPLICE = "Did you take the money? A. Yes, all of it."
SPLICED_LINES = {(48, 25): ["Q. Did you take the money?"], (64, 1): ["A. Yes, all of it."]}


def generate_prose(page, *extra_lines):
    return [*(line.removeprefix("Q. ").removeprefix("A. ") for line in generate_testimony(9, page)), *extra_lines]


def test_splice_reports_both_pages():
    check = check_quotation(Document(build_pdf_text(build_transcript_pages([47, 48, 64], said=SPLICED_LINES))), SPLICE)
    assert (check.verdict, str(check.cite)) == ("misquoted", "48:25 (PDF page 2)")
    assert "end of page 48 to the start of page 64" in check.notes[0]


@pytest.mark.parametrize("layout", [lambda page, lines: lines, lambda page, lines: build_inline_page(page, lines)[:-2]])
def test_testimony_without_page_numbers_is_not_confirmed_across_pages(layout):
    document = Document(build_pdf_text(build_transcript_pages([47, 48, 64], layout, SPLICED_LINES)))
    check = check_quotation(document, SPLICE)
    assert check.verdict == "unreadable"
    assert "does not show that they adjoin" in check.notes[0]
    assert not search_document(document, SPLICE).count


def test_splice_across_an_unread_page_reports_the_pages_with_text():
    first, last = build_transcript_pages([48, 64], said=SPLICED_LINES)
    assert (
        "page 48 to the start of page 64"
        in check_quotation(Document(build_pdf_text([first, [], last])), SPLICE).notes[0]
    )


def test_nonadjacent_pages_are_numbered_from_their_headers():
    document = Document(build_pdf_text(build_transcript_pages([48, 64], LAYOUTS["number in the head"], SPLICED_LINES)))
    assert str(check_quotation(document, "all of it").cite) == "64:1 (PDF page 2)"
    assert check_quotation(document, SPLICE).verdict == "misquoted"


@pytest.mark.parametrize(("last", "verdict"), [(43, "exact"), (57, "unreadable")])
def test_gap_in_bates_numbers_marks_an_excerpt(last, verdict):
    pages = [generate_prose(1), generate_prose(2, "The tenant may"), ["keep the deposit", *generate_prose(3)]]
    text = build_pdf_text(pages, lambda page: f"ACME-{[41, 42, last][page - 1]:06}")
    assert check_quotation(Document(text), "The tenant may keep the deposit").verdict == verdict


def test_unverified_page_join_has_a_warning():
    text = build_pdf_text([generate_prose(1, "The tenant may"), ["keep the deposit", *generate_prose(2)]])
    check = check_quotation(Document(text), "The tenant may keep the deposit")
    assert check.verdict == "exact"
    assert "WARNING: It crosses pages whose numbers are not known" in check.notes[0]


def test_quotation_matches_across_a_header_on_line_1():
    inserted_lines = {(page, 1): ["M. INVENTED - CONFIDENTIAL"] for page in (7, 8, 9)}
    document = Document(
        build_pdf_text(
            build_transcript_pages([7, 8, 9], said=inserted_lines | {(7, 25): ["Q. Who paid?"], (8, 2): ["A. I did."]})
        )
    )
    check = check_quotation(document, "Q. Who paid? A. I did.")
    assert (check.verdict, str(check.cite)) == ("exact", "7:25-8:2 (PDF page 1)")
    assert check_quotation(document, "Who paid? M. INVENTED - CONFIDENTIAL A. I did.").verdict == "exact"


@pytest.mark.parametrize(
    ("actual_numbers", "ocr_number"),
    [([53, 54, 58, 59, 60], 55), ([55, 56, 87, 88, 109], 57), ([63, 64, 66, 67, 68], 65)],
)
def test_misread_page_number_does_not_hide_a_gap(actual_numbers, ocr_number):
    inserted_lines = {(actual_numbers[1], 25): SPLICED_LINES[48, 25], (actual_numbers[2], 1): SPLICED_LINES[64, 1]}
    document = Document(
        build_pdf_text(build_transcript_pages(actual_numbers, LAYOUTS["scanned"], inserted_lines)).replace(
            f"Page {actual_numbers[2]}\n", f"Page {ocr_number}\n"
        )
    )
    assert check_quotation(document, SPLICE).verdict == "unreadable"
    assert check_quotation(document, "all of it").cite.page is None


def test_bates_numbers_detect_a_misread_page_number():
    def get_page_numbers(actual_numbers, ocr_numbers):
        text = build_pdf_text(
            build_transcript_pages(ocr_numbers, LAYOUTS["scanned"]),
            lambda page: f"ACME-{actual_numbers[page - 1] + 400:06}",
        )
        return [page.printed_number for page in Document(text).get_layout().pages]

    assert get_page_numbers([53, 54, 55, 59, 60], [53, 54, 55, 59, 60]) == [53, 54, 55, 59, 60]
    assert get_page_numbers([53, 54, 58, 72, 73], [53, 54, 55, 72, 73])[2:] == [None, 72, 73]


def test_quotation_with_a_running_header_is_located_by_its_body_text():
    header = "PLAINTIFFS' INVENTED MOTION FOR LEAVE TO FILE UNDER SEAL"
    pages = [
        generate_prose(1, "The parties so named are Osprey Holdings"),
        generate_prose(2),
        generate_prose(3, f"I served {header} today."),
    ]
    pages.append(generate_prose(4))
    check = check_quotation(
        Document(build_pdf_text([[header, *page] for page in pages])), f"named are Osprey Holdings {header}"
    )
    assert (check.verdict, str(check.cite)) == ("misquoted", "PDF page 1")
    assert "running head" in check.notes[0]
