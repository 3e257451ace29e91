"""Property tests. `CHECKS` also suits a coverage-guided fuzzer: each check takes one random number generator."""

import random
import re
import unicodedata
from contextlib import suppress

import pytest

from desktop.text_analysis import (
    Cite,
    Document,
    RecordError,
    check_quotation,
    format_checks,
    read_range,
    search_document,
)
from desktop.text_analysis.cites import parse_pins
from tests.text_analysis.filings import (
    LAYOUTS,
    build_pdf_text,
    build_transcript_pages,
    format_comparison,
    format_stamp,
    generate_testimony,
)

SPECIAL_CHARACTERS = [
    *"\0\x1b\x7f\x85\r\f\t\v\xa0\xad·\u0301\u02bc\u200b\u2028\u202e\u2066\ufeff\ud800\udfff\U000e0041",
    *"²①٣५７ßİﬁﷺ解ก😀_-–—.,:;*[]()“”'…$¶",
]  # fmt: skip
FRAGMENTS = [
    *SPECIAL_CHARACTERS, "0", "1", "2", "9", "25", "26", "55", "٥٥", "000012", "10:02:03", "9" * 30, "9" * 5000,
    "Q.", "A.", "no",
    "not", "the", "roof", "at", "to", "and", "p.", "ll.", "line", "Dep.", "Page", "ACME-", "[sic]", " ", " ", " ", "\n",
    "\n", "-\n", ". . .", "THE COURT:", "PDF page ", "*12", "word.1", format_stamp(2), "[break in the text]",
    "\n--- Page 2 ---\n", "\n--- Page 0 ---\n", "\n--- Page 999999999 ---\n",
]  # fmt: skip
FOOTERS = [format_stamp, None, lambda page: f"ACME-{page + 40:06}", lambda page: f"DEP {page + 40:06}"]


def generate_noise(rng, max_count):
    return "".join(rng.choice(FRAGMENTS) for _ in range(rng.randint(0, max_count)))


def generate_excerpt(rng):
    """Return the printed page numbers and the lines of each page."""
    first = rng.choice([1, 8, 22, 97, 1998])
    page_numbers = sorted(rng.sample(range(first, first + 8), rng.randint(1, 6)))
    return page_numbers, build_transcript_pages(page_numbers, rng.choice(list(LAYOUTS.values())))


def corrupt_text(rng, text):
    for _ in range(rng.randint(0, 12)):
        offset = rng.randint(0, len(text))
        text = text[:offset] + generate_noise(rng, 5) + text[offset + rng.choice([0, 0, 1, 40, 900]) :]
    return text


def generate_text(rng):
    return (
        corrupt_text(rng, build_pdf_text(generate_excerpt(rng)[1], rng.choice(FOOTERS)))
        if rng.randint(0, 2)
        else generate_noise(rng, 80)
    )


def assert_printable(report, max_bytes=3000):
    assert len(report.encode()) <= max_bytes
    assert not [
        character for character in set(report) - {"\n"} if unicodedata.category(character) in ("Cc", "Cf", "Zl", "Zp")
    ]


def check_output_is_printable_or_error_is_raised(rng):
    text = generate_text(rng)
    document, start = Document(text), rng.randint(0, len(text))
    substring = text[start : start + rng.randint(1, 90)]
    quotations = [substring, substring[:20] + generate_noise(rng, 3) + substring[30:], generate_noise(rng, 8)]
    report = format_checks(
        [check_quotation(document, quotation, generate_noise(rng, 6)) for quotation in quotations], 3000
    )
    assert_printable(report)
    assert [row[:3] for row in report.split("\n")[1:]] == ["1. ", "2. ", "3. "]
    for operation in (
        lambda: search_document(document, rng.choice(quotations)).report(3000),
        lambda: read_range(document, rng.choice(["1-9999", "9:3-22:1", generate_noise(rng, 4)]), 3000),
        lambda: format_comparison(document, Document(corrupt_text(rng, text)), 3000),
    ):
        with suppress(RecordError):
            assert_printable(operation())


def check_cite_is_never_wrong(rng):
    page_numbers, pages = generate_excerpt(rng)
    sheet, row = rng.randrange(len(pages)), rng.randrange(25)
    imitation = rng.choice([None, None, "--- Page {} ---", "Page {}", "- {} -", "{}"])
    if not imitation:  # a lost line and an added line would cancel undetectably
        pages = [[line for line in page if rng.randint(0, 40)] for page in pages]
    elif len(pages) > 1:  # on the last page, a forged marker is indistinguishable from a real one
        host_page = rng.choice(pages[:-1])
        host_page.insert(len(host_page) // 2, imitation.format(rng.randint(1, 9)))
    text, quotation = build_pdf_text(pages, rng.choice(FOOTERS)), generate_testimony(25, page_numbers[sheet])[row]
    document = Document(text)
    check = check_quotation(document, quotation)
    assert (check.verdict == "exact") == (quotation in text)
    if check.verdict == "exact":
        assert check.cite.pdf_page in (sheet + 1, None)
        assert check.cite.page in (page_numbers[sheet], None)
        assert check.cite.line in (row + 1, None)
        assert check_quotation(document, quotation, str(check.cite)).verdict == "exact"
        assert f"- {check.cite}, offset=" in search_document(document, quotation).report()
        if check.cite.page:
            wrong_cite = re.sub(r"\d+", str(check.cite.page + 3), str(check.cite), count=1)
            assert check_quotation(document, quotation, wrong_cite).verdict == "wrong cite"


def check_cite_round_trips(rng):
    page, last_page = (rng.choice([1, 3, 9, 12, 36, 155, 157, 2021, 99_999]) for _ in range(2))
    line, last_line = (rng.choice([None, 1, 9, 25]) for _ in range(2))
    extra_fields = {"bates": rng.choice(["", "ACME-000012"]), "star_page": rng.choice([None, 390])}
    pin = parse_pins(str(Cite(page, line, last_page, last_line, rng.choice([None, 19, 1999]), **extra_fields)))[0]
    assert (pin.kind, pin.page, pin.line) == ("printed", page, line)
    assert (pin.last_page, pin.last_line) in [(last_page, last_line), (last_page, None), (page, line)]


def check_ranges_are_ascending(rng):
    for pin in parse_pins(generate_noise(rng, 12)):
        assert (0, 0) < (pin.page, pin.line or 0) <= (pin.last_page, pin.last_line or pin.line or 0)
        assert pin.page > 0


def check_single_word_change_is_detected(rng):
    page_numbers, pages = generate_excerpt(rng)
    word = re.search(r"z\w+", rng.choice(generate_testimony(25, rng.choice(page_numbers))))[0]
    old, new = Document(build_pdf_text(pages)), Document(build_pdf_text(pages).replace(word, "osprey"))
    heading, *rows = format_comparison(old, new).split("\n")
    assert heading.startswith("1 change.")
    assert rows[-1].startswith(f"1. {check_quotation(old, word).cite}: ")
    assert f"[-{word}-] {{+osprey+}}" in rows[-1]
    text = generate_text(rng)
    with suppress(RecordError):
        assert format_comparison(Document(text), Document(text)).startswith("No differences")


CHECKS = {
    check_output_is_printable_or_error_is_raised: 100,
    check_cite_is_never_wrong: 200,
    check_cite_round_trips: 1000,
    check_ranges_are_ascending: 2000,
    check_single_word_change_is_detected: 40,
}


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
def test_property_holds_for_each_seed(check):
    for seed in range(CHECKS[check]):
        check(random.Random(seed))
