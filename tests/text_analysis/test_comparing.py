import random
import re
import textwrap
from itertools import batched

import pytest

from desktop.text_analysis import Document, RecordError
from tests.text_analysis.filings import (
    LAYOUTS,
    WORDS,
    build_pdf_text,
    format_comparison,
    format_stamp,
    generate_testimony,
)


def build_contract(text, width, height):
    lines = textwrap.wrap(text, width)
    pages = [lines[first : first + height] for first in range(0, len(lines), height)]
    return Document(build_pdf_text([["Invented lease", *page] for page in pages], lambda page: f"- {page} -"))


def generate_clauses(clause_count, seed=1):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=20)) + ", well-known." for _ in range(clause_count)]


def test_layout_differences_are_ignored():
    text = " ".join(generate_clauses(100))
    assert format_comparison(build_contract(text, 60, 30), build_contract(text, 85, 40)).startswith(
        "No differences in the wording."
    )
    typeset = Document("a re-\nplacement o\ufb03ce—“it’s”"), Document('a replacement office -- "it\'s"')
    assert format_comparison(*typeset).startswith("No differences")


def test_few_changes_in_long_documents_give_a_short_report():
    old = generate_clauses(600)
    new = old.copy()
    old[100], new[100] = "Rent is $5,000 a month.", "Rent is $5,500 a month."
    old[300], new[300] = "Tenant may sublet.", "Tenant may not sublet."
    del new[500]
    report = format_comparison(build_contract(" ".join(old), 60, 30), build_contract(" ".join(new), 85, 40))
    assert report.startswith("3 changes.")
    assert re.search(r"1\. p\. 9 \(PDF page 9\) → p\. 5 \(PDF page 5\): .*\[-5,000-\] \{\+5,500\+\}", report)
    assert "may {+not+} sublet" in report
    assert len(report) < 1100


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("the Premises", "the premises"),
        ("fees, costs", "fees costs"),
        ("to re-sign", "to resign"),
        ("1.5", "15"),
        ("ends", "ends here"),
        ("is -5", "is 5"),
        ("解除する", "解除しない"),
    ],
)
def test_case_punctuation_and_sign_changes_are_detected(old, new):
    assert format_comparison(Document(f"It {old}"), Document(f"It {new}")).startswith("1 change.")
    assert format_comparison(Document(f"{new} it"), Document(f"{old} it")).startswith("1 change.")


def test_long_report_is_paginated():
    old = generate_clauses(60)
    documents = Document(" ".join(old)), Document(" ".join(f"{clause} Void" for clause in old))
    listed_numbers, start = [], 1
    while start:
        report = format_comparison(*documents, 2000, int(start))
        assert len(report.encode()) <= 2000
        listed_numbers += re.findall(r"^(\d+)\. .*Void", report, re.MULTILINE)
        start = next(iter(re.findall(r"start=(\d+)", report)), None)
    assert listed_numbers == [str(number) for number in range(1, 61)]


def test_unread_pages_are_reported():
    document = Document(build_pdf_text([generate_clauses(2)]))
    assert "In the second document: PDF page 2 has no text" in format_comparison(
        document, Document(build_pdf_text([generate_clauses(2), []]))
    )
    with pytest.raises(RecordError, match="second document has no text"):
        format_comparison(document, Document(build_pdf_text([[]])))


def test_leading_punctuation_is_cited_on_its_own_page():
    report = format_comparison(
        *(Document(build_pdf_text([["The rent is due"], [f"{mark}monthly in advance"]])) for mark in ("", "("))
    )
    assert "\n1. PDF page 2: " in report


@pytest.mark.parametrize("step", [1, 7, 30])
def test_chunk_length_does_not_affect_the_result(monkeypatch, step):
    monkeypatch.setattr("desktop.text_analysis.tokens._CHUNK_LENGTH", step)
    wrapped = "a re-\nplace-\nment (of\n1,000 “well-\nknown” --\n-- parts),\n[see] well-known 5–\n7"
    whole = "a replacement (of 1,000 “well-known” -- parts), [see] well-known 5–7"
    assert format_comparison(Document(wrapped), Document(whole)).startswith("No differences")


OLD_PRICE, NEW_PRICE = "Purchase price $500,000", "Purchase price $350,000"
PRICE_CHANGE = f"[-{OLD_PRICE}-] {{+{NEW_PRICE}+}}"


def build_draft(header="", footer="", page_count=6, is_numbered=False):
    """`header` and `footer` are format strings with `{page}`, or lists of them that repeat across the pages."""

    def format_line(templates, page):
        template = templates if isinstance(templates, str) else templates[(page - 1) % len(templates)]
        return template.format(page=page)

    lines = [line.removeprefix("Q. ").removeprefix("A. ") for line in generate_testimony(150)]
    pages = []
    for page, body in enumerate(batched(lines, 150 // page_count, strict=True), 1):
        body = [f"{number:2}  {line}" for number, line in enumerate(body, 1)] if is_numbered else body
        pages.append([format_line(header, page), *body, format_line(footer, page)])
    return Document(build_pdf_text(pages, None))


def list_changes(old, new):
    return [row.partition(". ")[2] for row in format_comparison(old, new).splitlines()[1:]]


@pytest.mark.parametrize("is_numbered", [False, True])
@pytest.mark.parametrize("edge", ["header", "footer"])
@pytest.mark.parametrize("suffix", ["", " - Page {page} of 6", "    {page}", "  ABC00010{page}"])
def test_a_changed_header_or_footer_is_reported_once(edge, suffix, is_numbered):
    drafts = (build_draft(**{edge: price + suffix}, is_numbered=is_numbered) for price in (OLD_PRICE, NEW_PRICE))
    assert list_changes(*drafts) == [f"Header or footer on PDF pages 1-6: {PRICE_CHANGE}"]


@pytest.mark.parametrize(("page_count", "location"), [(1, "page 1"), (2, "pages 1-2"), (10, "pages 1-10")])
def test_header_comparison_is_independent_of_pagination(page_count, location):
    old = build_draft(OLD_PRICE)
    assert list_changes(old, build_draft(OLD_PRICE, page_count=page_count)) == []
    assert list_changes(old, build_draft(NEW_PRICE, page_count=page_count)) == [
        f"Header or footer on PDF pages 1-6 → PDF {location}: {PRICE_CHANGE}"
    ]


@pytest.mark.parametrize("is_numbered", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "location"),
    [
        ([OLD_PRICE, "Invented Seller"], [NEW_PRICE, "Invented Seller"], "pages 1, 3, 5"),
        (OLD_PRICE, [OLD_PRICE] * 3 + [NEW_PRICE] + [OLD_PRICE] * 2, "page 4"),
        (OLD_PRICE, [OLD_PRICE] * 2 + [NEW_PRICE] * 4, "pages 3-6"),
        ([OLD_PRICE] * 3 + [NEW_PRICE] * 3, [OLD_PRICE] * 2 + [NEW_PRICE] * 4, "page 3"),
    ],
)
def test_partial_header_change_lists_its_pages(old, new, location, is_numbered):
    drafts = (build_draft(header, is_numbered=is_numbered) for header in (old, new))
    assert list_changes(*drafts) == [f"Header or footer on PDF {location}: {PRICE_CHANGE}"]


def test_a_header_in_only_one_draft_is_reported():
    plain, marked = build_draft(), build_draft("Subject to board approval")
    prefix = "Header or footer on PDF pages 1-6 of the"
    assert list_changes(plain, marked) == [f"{prefix} second document: {{+Subject to board approval+}}"]
    assert list_changes(marked, plain) == [f"{prefix} first document: [-Subject to board approval-]"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("Draft 3", "Draft 4"), ("Order PO-12345", "Order PO-54321"), ("Fee ${page}", "Fee $1{page}"), ("Ltd", "LLC")],
)
def test_other_header_text_is_not_treated_as_a_page_or_bates_number(old, new):
    assert list_changes(build_draft(old), build_draft(new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("- {page} -", "Page {page} of 6"),
        ("Lease | Page {page} of 6", "Lease | Page 1{page} of 19"),
        ("Invented lease {page}", "Invented lease"),
        ("ABC00010{page}", "XYZ-00770{page}"),
        ("ABC00010{page} Confidential", "Confidential XYZ00770{page}"),
        (format_stamp(1).partition("\n")[0].replace("Page 1", "Page {page}"), ""),
        ("FILED: INVENTED COUNTY CLERK 01/02/2026 10:00 AM\nNYSCEF DOC. NO. 5", ""),
        ("Seller’s  copy – final", "Seller's copy - final"),
        ("Invented lease of the mill", "Invented lease\nof the mill"),
    ],
)
def test_footer_page_numbers_stamps_and_typesetting_are_ignored(old, new):
    assert format_comparison(build_draft(footer=old), build_draft(footer=new)).startswith("No differences")


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_renumbered_transcript_pages_have_no_header_change(layout):
    pages = [generate_testimony(25, seed) for seed in range(1, 7)]
    old, new = (
        Document(build_pdf_text([layout(first + n, lines) for n, lines in enumerate(pages)])) for first in (31, 72)
    )
    assert "Header or footer" not in format_comparison(old, new)


def test_diff_markers_in_a_header_are_escaped():
    assert "{+b" not in format_comparison(build_draft("Invented lease"), build_draft("Invented lease-] {{+b"))
