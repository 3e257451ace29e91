import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.text_analysis import Document, RecordError, format_search_results, search_document
from tests.text_analysis.filings import (
    build_deposition,
    build_inline_page,
    build_pdf_text,
    build_transcript_pages,
    generate_testimony,
)


def search_text(text, query, offset=0, **limits):
    return search_document(Document(text), query, offset).report(**limits)


def count_occurrences(text, query):
    return search_document(Document(text), query).count


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("The Roof\r\n  LEAKED", "the roof leaked"),
        ("a replace-\nment", "a replacement"),
        ("a replacement", "a replace-\nment"),
        ("well-\nknown", "well-known"),
        ("well-known", "well-\nknown"),
        ("well-known", "known"),
        ("Ann's roof", "Ann"),
        ("he said “we’re selling” then", 'said "we\'re selling" then'),
        ("we're", "“we’re”"),
        ("the o\ufb03ce", "the office"),
        ("the office", "the o\ufb03ce"),
        ("re\u0301sume\u0301", "résumé"),
        ("Muñoz", "Munoz"),
        ("§ 1983", "§1983"),
        ("§ 1983", "§"),
        ("no\u200btice", "notice"),
        ("2019\xad2020 co\xadowner", "2019-2020 co-owner"),
        ("re\xadpair", "repair"),
        ("賃貸借契\n約を解除する", "契約を解除"),
        ("was never *390 signed", "never signed"),
        ("no\u00a0notice", "no notice"),
        ("2019\u20132020", "2019-2020"),
        ("I was -- well", "I was—well"),
        ("cost $4,750 (net) [sic].*", "cost $4,750 (net) [sic].*"),
        ("İstanbul", "İstanbul"),
        ("1½ hours at Acme™ on 40 m²", "1½ hours at Acme™ on 40 m²"),
        ("ends the page\n3\n--- Page 4 ---\nand goes on", "the page and goes"),
        ("x" * 990 + " straddles the piece", "straddles the"),
        ("x" * 983 + " straddles the piece", "straddles the"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_phrase_matches_regardless_of_typesetting(text, query):
    assert count_occurrences(f"--- Page 3 ---\nbefore {text} after", query) == 1


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("resign", "re sign"),
        ("re-sign", "resign"),
        ("cure within days", "cure within\n30 days"),
        ("abc", "a.c"),
        ("She did sign", "he did sign"),
        ("I can't", "I can"),
        ("the price was $5,000,000", "price was $5,000"),
        ("15.5 percent", "5 percent"),
        ("-\n" * 60, "-" * 40 + "x"),
        ("a-\n" * 60, "a-" * 40 + "x"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_different_words_do_not_match(text, query):
    assert count_occurrences(text, query) == 0


def test_occurrence_has_cite_excerpt_and_offset():
    text = build_deposition("A. I paid", "them only")
    heading, row = search_text(text, "paid them").splitlines()[:2]
    assert heading == "1 occurrence:"
    offset = re.fullmatch(r"- 55:3-4 \(PDF page 4\), offset=(\d+): ….* A\. I «paid them» only .*…", row)[1]
    assert "I paid" in text[int(offset) :][:250]


def test_partial_word_matches_are_counted_separately():
    text = search_text("Ann cannot. Annual. Ann.", "ann")
    assert text.startswith("2 occurrences (and 2 inside longer words or numbers, such as “cannot”, “Annual”):")
    assert search_text("Annual", "ann").startswith("0 occurrences as written, but 1 inside")


@pytest.mark.parametrize("max_bytes", [1500, 40_000])
def test_pagination_lists_every_occurrence_once(max_bytes):
    text = " ".join(f"osprey n{number}é" for number in range(100))
    listed_numbers, offset = [], 0
    while offset is not None:
        page = search_text(text, "osprey", int(offset), max_bytes=max_bytes)
        assert page.startswith("100 occurrences:")
        assert len(page.encode()) <= max_bytes
        listed_numbers += re.findall(r"«osprey» n(\d+)", page)
        offset = next(iter(re.findall(r"call again with offset=(\d+)", page)), None)
    assert listed_numbers == [str(number) for number in range(100)]


@pytest.mark.parametrize(
    ("query", "heading"),
    [
        ("3  A. I paid the plumber\n 4  in cash", "only if line numbers"),
        ("I paid the roofer in cash", "does NOT occur. Something like it does"),
        ("I paid . . . in cash", "as altered by its ellipses or brackets. Left out: “the plumber”"),
        ("when were plumbers given cash?", "best passages for its words, NOT occurrences"),
    ],
)
def test_near_matches_are_labelled(query, heading):
    findings = search_document(Document(build_deposition("A. I paid the plumber", "in cash.")), query)
    assert findings.count == 0
    assert heading in findings.heading
    assert findings.places[0].row.startswith("- 55:3-4 (PDF page 4)")


@pytest.mark.parametrize("query", ["osprey", "granted", "grant", "the motion is denied", "motion osprey"])
def test_every_result_lists_unread_pages(query):
    assert "PDF pages 2-5 have no text" in search_text(
        build_pdf_text([["The motion is granted.", *generate_testimony(3)], [], [], [], []]), query
    )


@pytest.mark.parametrize("query", ["", " \n", "\u200b\ufeff", "\xad", "x" * 6000], ids=len)
def test_a_query_that_cannot_be_searched_is_refused(query):
    with pytest.raises(RecordError):
        search_text("text", query)


def test_margin_is_detected_on_a_short_last_page():
    assert (
        count_occurrences(
            build_pdf_text([*build_transcript_pages([1, 2]), build_inline_page(3, ["nothing", "further"])]),
            "nothing further",
        )
        == 1
    )


def test_non_margin_numbers_remain_in_the_text():
    diary = [f"{day} March 2025 called" for day in range(1, 26)]
    table = [f"{row} widgets" for row in range(1, 15)]
    text = build_pdf_text([["shall pay", "1 million dollars", *diary], ["Stock", *table]])
    assert (
        count_occurrences(text, "shall pay 1 million")
        == count_occurrences(text, "5 March 2025")
        == count_occurrences(text, "7 widgets")
        == 1
    )


def test_a_footnote_between_pages_is_searched():
    pages = build_transcript_pages(range(1, 5))
    pages[1].append("A footnote on Osprey")
    assert count_occurrences(build_pdf_text(pages), "Osprey") == 1


def test_multi_document_report_respects_max_bytes():
    texts = {
        "Lease [doc:1]": "osprey " * 500,
        "Scan [doc:2]": build_pdf_text([[], []]),
        "Letter [doc:3]": "An osprey nest.",
    }

    def format_report(query):
        return format_search_results(
            [(title, search_document(Document(text), query)) for title, text in texts.items()], 8000
        )

    report_text = format_report("osprey")
    assert report_text.startswith("501 occurrences in 2 of the 3 documents searched.")
    assert len(report_text.encode()) <= 8000
    for expected_text in (
        "search this document alone with offset=",
        "An «osprey» nest",
        "Scan [doc:2]: PDF pages 1-2 have no",
    ):
        assert expected_text in report_text
    assert re.match(r"0 occurrences.*NOT that wording.*\n\nLetter", format_report("nest of ospreys"))
    assert "Scan [doc:2]" in format_report("heron")


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.text("abcé'$7-", min_size=1, max_size=9), min_size=1, max_size=40), st.integers(14, 30), st.data())
def test_phrase_matches_at_any_wrap_width(words, width, data):
    words = [f"x{word}x" for word in words]
    start = data.draw(st.integers(0, len(words) - 1))
    phrase = " ".join(words[start : start + data.draw(st.integers(1, 12))])
    lines = textwrap.wrap(" ".join(words), width, break_on_hyphens=False)
    assert count_occurrences(build_pdf_text(build_transcript_pages([1, 2, 3], said={(1, 22): lines})), phrase.upper())


def test_enclosing_word_excludes_adjacent_words():
    report_text = search_text("SCHEDULING ORDER. Experts shall be disclosed.", "expert")
    assert report_text.startswith(
        "0 occurrences as written, but 1 inside longer words or numbers, such as “Experts”.\n"
    )


def test_passage_requires_more_than_a_third_of_the_terms():
    assert "«" not in search_text("I would only be guessing.", "attorneys' eyes only")
    assert "«only for the eyes»" in search_text("It is only for the eyes of counsel.", "attorneys' eyes only")
