import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.text_analysis import Document, check_quotation, search_document
from tests.text_analysis.filings import (
    LAYOUTS,
    build_deposition,
    build_inline_page,
    build_margin,
    build_pdf_text,
    build_pleading_page,
    build_transcript_pages,
    format_stamp,
    generate_testimony,
)

parametrize_layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def get_exact_cite(text, quotation):
    check = check_quotation(Document(text), quotation)
    assert check.verdict == "exact", check
    return str(check.cite)


def get_page_numbers(text):
    return [page.printed_number for page in Document(text).get_layout().pages]


@parametrize_layouts
def test_cite_has_printed_page_line_and_pdf_page(layout):
    text = build_deposition("A. I paid", "them only", "12 cents.", position=(55, 24), layout=layout)
    assert get_exact_cite(text, "I paid them only") == "55:24-25 (PDF page 4)"
    assert get_exact_cite(text, "I paid them only 12 cents") == "55:24-56:1 (PDF page 4)"
    assert get_page_numbers(text) == [None, 48, 54, 55, 56, 64]


@parametrize_layouts
def test_nothing_matches_across_omitted_pages(layout):
    inserted_lines = {(48, 25): ["Q. Did you take the money?"], (64, 1): ["A. Yes, all of it."]}
    document = Document(build_pdf_text(build_transcript_pages([46, 47, 48, 64, 65], layout, inserted_lines)))
    for spliced in ("take the money? A. Yes, all of it", "take the money? Yes", "take the money? . . . Yes, all of it"):
        assert check_quotation(document, spliced).verdict in ("misquoted", "not found")
        assert not search_document(document, spliced).count


@parametrize_layouts
def test_page_numbers_in_sequence_with_the_margin_are_not_line_numbers(layout):
    text = build_pdf_text(
        build_transcript_pages(range(22, 32), layout, {(26, 25): ["the last line"], (28, 1): ["the first line"]})
    )
    assert get_page_numbers(text) == list(range(22, 32))
    assert get_exact_cite(text, "the last line") == "26:25 (PDF page 5)"
    assert get_exact_cite(text, "the first line") == "28:1 (PDF page 7)"


@parametrize_layouts
@pytest.mark.parametrize("seed", range(4))
def test_missing_lines_and_pages_never_yield_a_wrong_cite(layout, seed):
    rng = random.Random(seed)
    page_numbers = sorted(rng.sample(range(1, 30), 18))
    text = build_pdf_text(
        [[line for line in page if rng.random() > 0.03] for page in build_transcript_pages(page_numbers, layout)]
    )
    document_layout, cited_count = Document(text).get_layout(), 0
    for page in page_numbers:
        for number, line in enumerate(generate_testimony(25, page), 1):
            if (start := text.find(re.search(r"z\w+", line)[0])) >= 0:
                location = document_layout.build_cite(start, start + 1)
                assert location.page in (None, page)
                assert location.line in (None, number)
                cited_count += location.page is not None
    assert cited_count > 225  # half of the lines


def test_pleading_paper_has_no_inferred_line_numbers():
    pages = [
        build_pleading_page(page, [line.removeprefix("Q. ") for line in generate_testimony(28, page)])
        for page in range(1, 6)
    ]
    pages[2][-1], pages[3][30] = "the motion must", "be granted"
    assert (
        get_exact_cite(build_pdf_text([["EXHIBIT A"], *pages]), "the motion must be granted") == "pp. 3-4 (PDF page 4)"
    )


def test_block_page_with_a_missing_line_has_no_line_numbers():
    pages = build_transcript_pages(range(1, 6), LAYOUTS["block first"], {(3, 9): ["the very words"]})
    del pages[2][30]
    assert get_exact_cite(build_pdf_text(pages), "the very words") == "p. 3 (PDF page 3)"


@pytest.mark.parametrize("footer", ["Case No. 3:26-cv-00001-ZZ {}", "{}Motion", "MOTION -{}- No. 26-1", "ORDER - {}"])
def test_sequential_footer_number_is_the_page_number(footer):
    pages = [[*build_margin(1, 28), footer.format(page), *generate_testimony(20, page)] for page in range(1, 6)]
    assert get_page_numbers(build_pdf_text([["EXHIBIT A"], *pages])) == [None, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("footer", ["{}", "Exhibit 4, Page {}", "{} of 900", "2-ER-{}", "ACME-000{}"])
def test_exhibit_pagination_is_not_the_printed_page(footer):
    text = build_pdf_text(
        build_transcript_pages([7, 8, 9, 20, 21, 40], LAYOUTS["block last"]), lambda page: footer.format(page + 300)
    )
    assert get_page_numbers(text) == [7, 8, 9, 20, 21, 40]


def test_secondary_pagination_is_detected_by_cover_sheet_prefix_or_gaps():
    consecutive_pages, excerpt_pages = (
        build_transcript_pages(pages, LAYOUTS["block last"]) for pages in (range(7, 17), [7, 19, 44, 80])
    )
    assert get_page_numbers(build_pdf_text([["EXHIBIT A"], *consecutive_pages], lambda page: str(page + 300))) == [
        None,
        *range(7, 17),
    ]
    assert get_page_numbers(build_pdf_text(consecutive_pages, lambda page: f"R {page + 300}")) == list(range(7, 17))
    assert get_page_numbers(build_pdf_text(excerpt_pages, lambda page: str(page + 300))) == [7, 19, 44, 80]


def test_page_number_in_a_wrapped_stamp_is_ignored():
    def format_wrapped_stamp(page):
        return f"26-00001-zz Doc 7 Filed 01/02/26 Entered 01/02/26 17:02:11 Exhibit C\nPg {page} of 9"

    assert get_page_numbers(
        build_pdf_text(build_transcript_pages(range(52, 58), LAYOUTS["number in the head"]), format_wrapped_stamp)
    ) == list(range(52, 58))


def test_consecutive_excerpts_are_numbered_separately():
    assert get_page_numbers(
        build_pdf_text([*build_transcript_pages([12, 13, 40]), ["EXHIBIT B"], *build_transcript_pages([7, 8])])
    ) == [12, 13, 40, None, 7, 8]


@pytest.mark.parametrize("page_numbers", [[4, 5, 6, 1, 2, 9, 10], [20, 29, 2, 3, 4], [9, 11, 10, 12]])
def test_interpolation_never_contradicts_a_printed_number(page_numbers):
    pages = [LAYOUTS["block last"](page, generate_testimony(25, seed)) for seed, page in enumerate(page_numbers)]
    assert all(
        detected in (None, page)
        for detected, page in zip(get_page_numbers(build_pdf_text(pages)), page_numbers, strict=True)
    )


def test_an_excerpt_of_a_pleading_is_numbered():
    pages = [
        [str(page), *build_pleading_page(page, generate_testimony(1, page))[1:-1], f"words {'x' * page}"]
        for page in (6, 10, 20)
    ]
    assert get_page_numbers(build_pdf_text(pages)) == [6, 10, 20]


def test_ambiguous_pagination_yields_no_page_numbers():
    assert (
        get_page_numbers(
            build_pdf_text(build_transcript_pages(range(7, 13), LAYOUTS["block last"]), lambda page: str(page + 300))
        )
        == [None] * 6
    )


def test_stamp_number_is_not_the_printed_page():
    assert (
        get_exact_cite(
            build_pdf_text([generate_testimony(9, page) for page in range(1, 5)]), generate_testimony(9, 3)[5]
        )
        == "PDF page 3"
    )


def test_misread_page_numbers_are_corrected_from_neighbours():
    text = (
        build_pdf_text(build_transcript_pages(range(62, 70), LAYOUTS["scanned"]))
        .replace("Page 65", "Page 55")
        .replace("Page 66", "Page 56")
    )
    assert get_page_numbers(text) == list(range(62, 70))
    assert get_page_numbers(build_pdf_text(build_transcript_pages([11, 12, 13, 74], LAYOUTS["scanned"]))) == [
        11,
        12,
        None,
        None,
    ]  # or 11, 12, 73, 74


def test_cite_includes_bates_number_and_star_page():
    stamped = build_pdf_text(
        [generate_testimony(9, page) for page in range(1, 5)], lambda page: f"CONFIDENTIAL ACME-{page + 40:06}"
    )
    assert get_exact_cite(stamped, generate_testimony(9, 3)[5]) == "PDF page 3, ACME-000043"
    opinion = build_pdf_text(
        [["We turn *389 to the lease. It was", "never *390 signed by anyone, see id. at *2."]], None
    )
    assert get_exact_cite(opinion, "It was never signed") == "PDF page 1, at *389"
    assert get_exact_cite(opinion, "signed by anyone") == "PDF page 1, at *390"


@pytest.mark.parametrize("line_format", ["{number}{line}", "{line}{number}"])
def test_line_number_merged_with_a_figure_is_removed(line_format):
    text = build_deposition(
        "A. It was", "300 or 400", "in all.", layout=lambda page, lines: build_inline_page(page, lines, line_format)
    )
    assert get_exact_cite(text, "300 or 400 in all") == "55:4-5 (PDF page 4)"


def test_spoken_time_is_not_a_time_stamp():
    assert (
        get_exact_cite(build_deposition("A. I left at 10:30", "or so."), "I left at 10:30 or so")
        == "55:3-4 (PDF page 4)"
    )


@pytest.mark.parametrize(
    "footer", [format_stamp, lambda page: f"Received by the Invented County Clerk, sheet {page}", None]
)
def test_pages_with_only_a_stamp_are_unread(footer):
    document = Document(build_pdf_text([generate_testimony(9), [], [], [], [], generate_testimony(9, 2)], footer))
    assert document.find_unread_pages() == [2, 3, 4, 5]


def test_identical_pages_retain_their_text():
    assert search_document(Document(build_pdf_text([generate_testimony(30)] * 6)), generate_testimony(30)[1]).count == 6
    bills = build_pdf_text([[f"Amount due ${page * 37}", *generate_testimony(5, page)] for page in range(1, 7)])
    assert search_document(Document(bills), "Amount due").count == 6


@pytest.mark.parametrize("separator", ["\n", "\f"])
def test_a_text_without_markers_has_no_pdf_page(separator):
    text = separator.join(
        "\n".join(page) for page in build_transcript_pages([7, 8, 9], said={(8, 25): ["over the", "page end"]})
    )
    assert get_exact_cite(text, "over the page end") == "8:25-9:1"
    assert get_exact_cite("Just a letter.", "a letter") == "character 5"


def test_reading_by_offset_does_not_compute_the_layout(monkeypatch):
    monkeypatch.setattr("desktop.text_analysis.document.Layout", None)
    document = Document("see --- Page 9 --- there\n--- Page 2 ---\r\ntext\n--- Page 3 ---")
    assert (document.last_pdf_page, document.get_pdf_page_offset(9), document.get_pdf_page(0)) == (3, None, 2)
    assert not document.is_blank
    assert Document("--- Page 1 ---\n\n--- Page 2 ---\n").is_blank


FRAGMENTS = [
    *build_margin(0, 30),
    "\n".join(build_margin()),
    "\n".join(build_inline_page(3, generate_testimony(25))),
    "Page 4",
    "- 5 -",
    "10:02:03",
    "Q.",
    "A. No.",
    "\f",
]
FRAGMENTS += [
    "--- Page 1 ---",
    "--- Page 7 ---",
    format_stamp(2),
    "*390",
    "*391",
    "ACME-000012",
    "word.1",
    "1 Note",
    "--",
    "·",
    "²",
    "",
]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=8), max_size=60))
def test_layout_lines_match_their_offsets_in_any_text(fragments):
    text = "\n".join(fragments)
    document = Document(text)
    lines = [line for page in document.get_layout().pages for line in page.lines]
    assert all(text[line.start : line.end] == line.text for line in lines)
    assert [line.start for line in lines] == sorted(line.start for line in lines)
    for query in ("no", "1 2", "word . . . note", "--"):
        assert search_document(document, query).report()
