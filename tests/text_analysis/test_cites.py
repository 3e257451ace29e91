import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.text_analysis import Cite, Document, RecordError, read_range
from desktop.text_analysis.cites import Pin, parse_pins
from tests.text_analysis.filings import (
    LAYOUTS,
    build_deposition,
    build_pdf_text,
    build_transcript_pages,
    generate_testimony,
)

seeded_settings = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@pytest.mark.parametrize(
    ("cite", "pins"),
    [
        ("55", [(55, None, 55, None)]),
        ("Id. at 155–57.", [(155, None, 157, None)]),
        ("(Alder Dep. 55:3—56:2.)", [(55, 3, 56, 2)]),
        ("Tr. vol. 2, 55:3-7, 12-14; 60:1", [(55, 3, 55, 7), (55, 12, 55, 14), (60, 1, 60, 1)]),
        ("Ex. 4, p. 55, ll. 3-7", [(55, 3, 55, 7)]),
        ("page 55, line 3 to page 56, line 2", [(55, 3, 56, 2)]),
        ("3/4/2021 Hr'g Tr. 12 (Mar. 4, 2021)", [(12, None, 12, None)]),
        ("No. 2:19-cv-00123, ECF No. 12-3 at 5 n.2", [(5, None, 5, None)]),
        ("Dep. at 55, 10:30 a.m.", [(55, None, 55, None)]),
        ("at *390", [(390, None, 390, None, "star")]),
        ("PDF page 19", [(19, None, 19, None, "pdf")]),
        ("Ex. 4", []),
        ("Decl. ¶ 12", []),
        ("57-55", []),
        ("55:7-3", []),
        ("0", []),
    ],
)
def test_parse_pins_accepts_common_citation_formats(cite, pins):
    assert parse_pins(cite) == [Pin(*pin) for pin in pins]


@seeded_settings
@given(st.lists(st.tuples(st.integers(1, 9999), st.integers(1, 28)), min_size=2, max_size=2), st.booleans())
def test_formatted_cite_round_trips(endpoints, has_lines):
    (page, line), (last_page, last_line) = [(page, line if has_lines else None) for page, line in sorted(endpoints)]
    cite_text = str(Cite(page, line, last_page, last_line, pdf_page=19))
    assert parse_pins(cite_text) == [Pin(page, line, last_page, last_line)]


@seeded_settings
@given(
    st.lists(st.sampled_from([*"0159:-–,;*()¶ ٣²", "at ", "p. ", "line ", "PDF page ", "Dep. "])).map("".join)
    | st.text()
)
def test_parsed_ranges_are_ascending(cite):
    for pin in parse_pins(cite):
        assert (pin.page, pin.line or 0) <= (pin.last_page, pin.last_line or pin.line or 0)


@pytest.mark.parametrize("layout", ["inline, timed", "block first"])
def test_read_range_includes_printed_page_and_line_numbers(layout):
    document = Document(
        build_deposition("A. I paid", "them only", "12 cents.", position=(55, 24), layout=LAYOUTS[layout])
    )
    assert read_range(document, "55:24-56:1").splitlines() == [
        "--- p. 55 (PDF page 4) ---",
        "24  A. I paid",
        "25  them only",
        "--- p. 56 (PDF page 5) ---",
        " 1  12 cents.",
    ]
    assert len(read_range(document, "55").splitlines()) == 26
    assert read_range(document, "55-57").startswith("[Of that range, this document has only p. 55-56.")


def test_page_with_unknown_line_numbers_is_returned_in_full_with_a_notice():
    pages = build_transcript_pages([1, 2, 3], LAYOUTS["block first"])
    lines = read_range(Document(build_pdf_text([pages[0], pages[1][:-1], pages[2]])), "2:3-4").splitlines()
    assert "not known" in lines[1]
    assert lines[2:] == [f"    {line}" for line in generate_testimony(24, 2)]


def test_long_range_is_truncated_with_a_continuation_offset():
    text = read_range(Document(build_deposition()), "54-56", 2000)
    assert len(text.encode()) <= 2000
    assert text.splitlines()[-1].startswith("[Cut at p. 55.")


@pytest.mark.parametrize(
    ("text", "pages", "message"),
    [
        (build_deposition(), "50", "No page here is numbered 50. Its printed pages are 48, 54-56, 64"),
        (build_deposition(), "55:30", "only 25 lines"),
        (build_deposition(), "the end", "Give one range"),
        (build_pdf_text(build_transcript_pages([1, 2, 3]) * 2), "2", r"2 pages here are numbered 2 \(PDF pages 2, 5\)"),
        (build_pdf_text([generate_testimony(4)]), "1", "could not be read"),
    ],
    ids=["omitted", "no such line", "no range", "ambiguous", "unknown"],
)
def test_invalid_or_ambiguous_range_raises(text, pages, message):
    with pytest.raises(RecordError, match=message):
        read_range(Document(text), pages)
