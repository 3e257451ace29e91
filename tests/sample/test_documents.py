import difflib
import re
from datetime import date

import pytest

from desktop.sample.documents.extracted import with_text
from desktop.sample.kosmos.data import Data
from desktop.sample.obscura.archive import Archive


@pytest.fixture(scope="module")
def documents():
    return Data().documents


def pdf_pages(text):
    parts = re.split(r"(?:^|\n\n)--- Page (\d+) ---\n", text)[1:]
    return dict(zip(map(int, parts[::2]), parts[1::2], strict=True))


# Dates in the text are of different lengths on these days, which must not move a line.
@pytest.mark.parametrize("today", [date(2027, 1, 4), date(2027, 8, 9)])
@pytest.mark.parametrize(
    ("file", "words", "printed_page", "line", "pdf_page"),
    [
        ("deposition.toml", "blue tarpaulin", 47, 11, 48),
        ("deposition.toml", "$48,750", 112, 4, 113),
        ("deposition.toml", "“Patch it and pray", 187, 11, 188),
        ("deposition.toml", "green notebook", 243, 22, 244),
        ("deposition.toml", "I threw it away", 243, 24, 244),
        ("deposition.toml", "Osprey", 288, 6, 289),
        ("excerpt.toml", "five buckets", 47, 25, 3),
        ("excerpt.toml", "full to the brim", 48, 1, 4),
        ("excerpt.toml", "hide the buckets?", 48, 25, 4),
        ("excerpt.toml", "A. Yes.", 64, 1, 5),
    ],
)
def test_known_answers_are_where_the_manual_says(today, file, words, printed_page, line, pdf_page):
    pages = pdf_pages(with_text({"script": {"file": file}}, today)["text"])
    assert [number for number, page in pages.items() if words in page] == [pdf_page]
    assert re.search(rf"^{line} .*{re.escape(words)}", pages[pdf_page], re.M)
    assert f"\nPage {printed_page}\n" in pages[pdf_page]


def test_every_page_of_the_deposition_has_a_head_a_number_and_a_stamp(documents):
    cover, *pages = pdf_pages(documents[1].text).values()
    assert (cover.splitlines()[0], len(pages)) == ("EXHIBIT B", 300)
    for printed, page in enumerate(pages, 1):
        head, *lines, number, _, _, stamp, _ = page.splitlines()
        assert head.startswith("Martin Holly - ")
        assert [int(line.split()[0]) for line in lines] == list(range(1, 26))
        assert (number, f"Page {printed + 1} of 301" in stamp) == (f"Page {printed}", True)


def test_the_excerpt_leaves_out_the_real_answer(documents):
    assert re.findall(r"^Page (\d+)$", documents[14].text, re.M) == ["1", "47", "48", "64", "65", "90"]
    assert "never did" not in documents[14].text


def test_the_hearings_margin_comes_as_a_block(documents):
    pages = {number: page.splitlines() for number, page in pdf_pages(documents[15].text).items()}
    for number, lines in pages.items():
        assert (lines[:25], lines[26]) == ([str(n) for n in range(1, 26)], str(number))
    for page, line, words in [(9, 14, "does not dispute"), (17, 24, "I will not"), (18, 1, "earthquake")]:
        assert words in pages[page][26 + line]


def test_the_orders_scanned_pages_have_only_a_stamp(documents):
    pages = pdf_pages(documents[16].text)
    stamp = re.compile(r"Case CV-1042 .* Page \d of 6")
    assert [number for number, page in pages.items() if stamp.fullmatch(page)] == [3, 4, 5, 6]
    assert (documents[16].ocr_status, len(documents[16].text) > 500) == ("extracted", True)


def test_the_contracts_differ_in_five_clauses_and_in_nearly_every_line(documents):
    first, second = documents[17].text, documents[18].text

    def clauses(text):
        body = re.sub(r"^(--- Page \d+ ---|Restoration Agreement, .*|\d+|- \d+ -)$", "", text, flags=re.M)
        return [" ".join(clause.split()) for clause in re.split(r"\n(?=\d+\.\d )", body)]

    changed = [old.split()[0] for old, new in zip(clauses(first), clauses(second), strict=True) if old != new]
    assert changed == ["3.1", "10.4", "14.2", "16.5", "20.7"]
    assert [round(len(text), -3) for text in (first, second)] == [87_000, 87_000]
    assert difflib.SequenceMatcher(None, first.splitlines(), second.splitlines()).ratio() < 0.2


def test_obscura_has_pages_with_no_page_marks():
    text = Archive().documents[7].text
    assert (text.count("\f"), "--- Page" in text) == (23, False)
