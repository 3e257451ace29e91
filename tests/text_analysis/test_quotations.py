import re

import pytest

from desktop.text_analysis import Document, QuotationCheck, check_quotation, format_checks
from tests.text_analysis.filings import (
    LAYOUTS,
    build_deposition,
    build_pdf_text,
    build_pleading_page,
    build_transcript_pages,
    generate_testimony,
)

TESTIMONY = Document(
    build_deposition(
        "Q. What did he tell you?",
        'A. He said, "patch it and pray, because',
        "we're selling the building.\" I threw it",
        "away. The tenant is not permitted to sublet.",
        "Q. You signed it?",
        "MR. INVENTED: Objection.",
        "THE WITNESS: No, I never did.",
    )
)


def check_text(text, quotation, cite=""):
    return check_quotation(text if isinstance(text, Document) else Document(text), quotation, cite)


def format_check_row(text, quotation, cite=""):
    return format_checks([check_text(text, quotation, cite)]).splitlines()[1]


@pytest.mark.parametrize(
    ("quotation", "verdict", "note"),
    [
        ("Patch it and pray.", "exact", "55:4 (PDF page 4)"),
        ("“He said, ‘patch it and pray, because we’re selling the building.’”", "exact", "55:4-5"),
        ("Q: What did he tell you? A: He said", "exact", "55:3-4"),
        ('4  A. He said, "patch it and pray, because\n 5  we\'re selling the building." I threw it', "exact", "55:4-5"),
        ("Invented Reporting", "exact", "Also at"),
        ("What did he tell you? He said", "altered", "change of speaker"),
        ("Patch it and pray . . . we're selling the building", "altered", "Left out: “because”"),
        ("Patch it and pray… we're selling", "altered", "Left out: “because”"),
        ("[p]atch it and pray", "altered", "capital"),
        ("[W]e're selling", "altered", "capital"),
        ("I threw [the notebook] away", "altered", "“[the notebook]” stands for “it”"),
        ("[Mr. Birch] said, 'patch it", "altered", "has “He”"),
        ("we're sell[ing] the building", "altered", "“selling”"),
        ("patch[ed] it and pray[ed]", "altered", "“patch”"),
        ("I threw it [sic] away", "altered", "“[sic]” is added"),
        ("the tenant is . . . permitted to sublet", "altered", "WARNING: What is left out includes a negation (“not”)"),
        ("You signed it? . . . I never did", "altered", "WARNING: What is left out includes another speaker"),
        ("permitted to sublet", "exact", "WARNING: A negation (“not”) stands before"),
        ("You signed it,", "exact", "WARNING: In the record these words end a question"),
        ("The tenant is permitted to sublet", "misquoted", "is not permitted to sublet"),
        ("The tenant is [now] permitted to sublet", "misquoted", "changes the meaning"),
        ("You signed it.", "misquoted", "ends as a statement"),
        ("A. What did he tell you?", "misquoted", "Q. What did he tell you?"),
        ("MR. INVENTED: No, I never did.", "misquoted", "THE WITNESS"),
        ("MR. INVENTED: . . . No, I never did.", "misquoted", "THE WITNESS"),
        ("I threw it 6 away", "misquoted", "I threw it away"),
        ("selling the building . . . patch it and pray", "misquoted", "in order"),
        ("the osprey flew at midnight", "not found", "excerpt, with printed pages 48, 54-56, 64"),
        ("\u200b\u2060", "unreadable", "nothing to look for"),
        ("word " * 2000, "unreadable", "Give it in parts"),
    ],
    ids=lambda value: value[:30],
)
def test_quotation_gets_expected_verdict_and_note(quotation, verdict, note):
    report_row = format_check_row(TESTIMONY, quotation)
    assert report_row.startswith(f"1. {verdict}")
    assert note in report_row


@pytest.mark.parametrize(
    ("text", "quotation"),
    [
        ("she did sign it", "he did sign it"),
        ("I can't recall", "I can"),
        ("we're here", "were here"),
        ("it was un-\nlawful to enter", "lawful to enter"),
        ("a non-compliant roof", "compliant roof"),
        ("he chose to re-sign", "he chose to resign"),
        ("it was not able to", "it was notable to"),
        ("he paid $5,000,000", "he paid $5,000"),
        ("he paid $5 million", "he paid $5."),
        ("he paid 5.00 for it", "he paid 500 for it"),
        ("he paid €500 for it", "$500 for it"),
        ("a rise of 5 points", "a rise of 5%"),
        ("a change of -5 percent", "5 percent"),
        ("a change of -5 percent", "a change of 5 percent"),
        ("a rate of .5 percent", "5 percent"),
        ("a rate of 5 percent", ".5 percent"),
        ("lots 1, 200 and 3", "lots 1,200 and 3"),
        ("pages 10-\n12 of it", "pages 1012 of it"),
        ("it was 10² feet", "it was 102 feet"),
        ('a gap of 5" wide', "a gap of 5' wide"),
        ("so x ≠ y here", "so x = y here"),
        ("twenty-five days", "five days"),
        ("No, I did it.", "No I did it."),
        ("I did. Not him.", "I did not him"),
        ("he paid\n25 dollars", "he paid dollars"),
        ("The tenant may\nIN NO EVENT: sublet", "The tenant may sublet"),
        ("it gave [the] written notice", "it gave [the] notice"),
        ("it gave [a fair] notice", "it gave [a late] notice"),
        ("it gave written . . . notice", "it gave . . . notice"),
        ("it was lawful to enter", "it was [un]lawful to enter"),
        ("it was unlawful to enter", "it was []lawful to enter"),
        ("it was unlawful to enter", "it was [lawful] to enter"),
        ("I did sign it", "I did [not] sign it"),
        ("I did sign it", "I did[n't] sign it"),
        ("I didn't sign it", "I did[] sign it"),
        ("I cannot sign it", "I can[] sign it"),
        ("I did not sign it", "I did [] sign it"),
        ("I did not sign it", "I did [sign]"),
        ("I did sign it", "I did . . . [not] sign it"),
        ("He never paid the rent", "[He] paid the rent"),
        ("he was careless then", "he was care[ful] then"),
        ("she left before the fire", "she left [after] the fire"),
        ("the court denied the motion", "the court [granted] the motion"),
        ("within 30 days of it", "within [60] days of it"),
        ("within 30 days of it", "within 3[00] days of it"),
        ("within 30 days of it", "within [6]0 days of it"),
        ("Q. Did you sign?\nA. No.", "Did you sign? [Yes.]"),
        ("Q. Did you sign?\nA. No.\nQ. Sure?\nA. Yes.", "Did you sign? Yes."),
        ("Q. Did you sign?\nA. No.\nQ. Sure?\nA. Yes.", "Did you sign? [Answer:] Yes."),
        ("I took the " + "long way home and " * 200 + "money", "I took the . . . money"),
    ],
    ids=lambda value: value[:30],
)
def test_a_false_quotation_is_never_confirmed(text, quotation):
    assert check_text(text, quotation).verdict in ("misquoted", "not found")
    assert check_text(text, text).verdict == "exact"


@pytest.mark.parametrize(
    ("cite", "verdict", "note"),
    [
        ("55:4-5", "exact", ""),
        ("Alder Dep. 55:3–56:2", "exact", ""),
        ("at 55", "exact", ""),
        ("55:4", "exact", ""),
        ("48:1-9, 55:4-7", "exact", ""),
        ("PDF page 4", "exact", ""),
        ("ECF No. 7 at 4", "exact", "court's stamp"),
        ("¶ 12", "exact", "NOT checked"),
        ("55:5-9", "wrong cite", "55:4-5 (PDF page 4)"),
        ("55:1-4", "wrong cite", "55:4-5 (PDF page 4)"),
        ("56:4-5", "wrong cite", "55:4-5 (PDF page 4)"),
        ("at 4", "wrong cite", "4 is the PDF's page"),
        ("60:4", "wrong cite", "No readable page here is numbered 60"),
    ],
)
def test_supplied_cite_is_validated(cite, verdict, note):
    report_row = format_check_row(TESTIMONY, "because we're selling", cite)
    assert report_row.startswith(f"1. {verdict}: ")
    assert note in report_row


def test_unverifiable_cite_is_reported_as_not_checked():
    assert "NOT checked" in format_check_row(build_pdf_text([["the very words"]]), "the very words", "3:4")
    paper = build_pdf_text([build_pleading_page(page, [f"the very words {'x' * page}"]) for page in (1, 2, 3)])
    assert "lines were NOT checked" in format_check_row(paper, "words xx", "2:14")


def test_recased_letter_may_precede_an_apostrophe_or_source_brackets():
    assert check_text("the court gr[ants] leave", "[T]he court gr[ants] leave").verdict == "altered"
    assert check_text("and I'm sure of it", "[i]'m sure of it").verdict == "altered"


def test_cited_occurrence_is_preferred():
    inserted_lines = {(page, line): ["A. I do not recall."] for page in range(1, 41) for line in (3, 11)}
    document = Document(build_pdf_text(build_transcript_pages(range(1, 41), said=inserted_lines)))
    assert format_check_row(document, "I do not recall", "37:11") == "1. exact: 37:11 (PDF page 37)."
    assert format_check_row(document, "I do . . . recall", "37:11").startswith("1. altered: 37:11 ")
    assert format_check_row(document, "I do not recall", "37:20").startswith("1. wrong cite: 37:3 ")
    assert format_check_row(document, "I do not remember", "37:11").startswith("1. misquoted: 37:")
    assert "Also at 1:11 (PDF page 1); 2:3 (PDF page 2); 2:11 (PDF page 2) and more" in format_check_row(
        document, "I do not recall"
    )


def test_bates_numbers_and_star_pages_are_checked():
    stamped = build_pdf_text([generate_testimony(9, page) for page in range(1, 5)], lambda page: f"ACME-{page + 40:06}")
    cites = ("ACME-000043", "ACME000042-44", "ACME-000044")
    assert [check_text(stamped, generate_testimony(9, 3)[5], cite).verdict for cite in cites] == [
        "exact",
        "exact",
        "wrong cite",
    ]
    opinion = "We turn *389 to the lease. It was never *390 signed by anyone."
    assert [check_text(opinion, "by anyone", cite).verdict for cite in ("at *390", "at *389")] == [
        "exact",
        "wrong cite",
    ]


def test_quotation_matches_across_a_footnote():
    pages = [
        build_pleading_page(page, [line.removeprefix("Q. ") for line in generate_testimony(9, page)])
        for page in (1, 2, 3)
    ]
    pages[0] += ["He gave notice.1 The landlord then", "1 See the letter of May."]
    pages[1].insert(30, "changed the locks.")
    assert "footnote" in format_check_row(build_pdf_text(pages), "He gave notice. The landlord then changed the locks.")
    assert check_text(build_pdf_text(pages), "The landlord then changed the locks.").verdict == "altered"
    assert check_text(build_pdf_text(pages), "See the letter of May").verdict == "exact"


def test_footnote_call_may_be_on_the_next_line():
    first = ["He gave notice.", "1 The landlord then", "1 See the letter of May.", "- 1 -"]
    text = build_pdf_text([first, ["changed the locks.", "- 2 -"]])
    assert check_text(text, "He gave notice. The landlord then changed the locks.").verdict == "altered"


def test_negative_verdict_reports_unsearched_text():
    order = build_pdf_text([["The motion is granted as the", *generate_testimony(5)], [], [], [], []])
    assert re.match(
        r"1\. unreadable\. .*PDF pages 2-5 have no text", format_check_row(order, "the osprey flew at midnight")
    )
    assert re.match(
        r"1\. misquoted: .*PDF pages 2-5 have no text", format_check_row(order, "The motion is denied as the")
    )
    assert re.match(r"1\. unreadable\. .*first 9 characters", format_check_row(Document("Some text", "cut"), "osprey"))
    assert re.match(
        r"1\. not found\. .*9 characters.*may not be", format_check_row(Document("Some text", "unknown"), "osprey")
    )


def test_nothing_matches_across_an_unread_or_unnumbered_page():
    assert (
        check_text(build_pdf_text([["He took the"], [], ["money home"]]), "He took the money home").verdict != "exact"
    )
    pages = build_transcript_pages(
        [7, 8, 30], LAYOUTS["block last"], {(8, 25): ["He took the"], (30, 1): ["money home"]}
    )
    assert check_text(build_pdf_text([*pages[:2], pages[2][1:]]), "He took the money home").verdict == "unreadable"


def test_report_keeps_every_row_within_max_bytes_and_escapes_forged_rows():
    long_check = check_text("é " * 400 + "\n2. exact: 1:1", "é " * 399 + "x 2. exact")
    report = format_checks([long_check, QuotationCheck.create_unreadable("Gone\n3. exact")] * 50, 9000)
    assert len(report.encode()) <= 9000
    assert re.findall(r"^(\d+)\. (\w+)", report, re.MULTILINE) == [
        (str(number), "misquoted" if number % 2 else "unreadable") for number in range(1, 101)
    ]


def test_correct_bates_number_does_not_override_a_wrong_page_or_line():
    text = build_pdf_text(build_transcript_pages([7, 8, 9]), lambda page: f"ACME-{page + 40:06}")
    cites = ("8:6, ACME-000042", "9:6, ACME-000042", "8:9 (ACME-000042)", "8:6, ACME-000043")
    assert [check_text(text, generate_testimony(25, 8)[5], cite).verdict for cite in cites] == [
        "exact",
        *["wrong cite"] * 3,
    ]


@pytest.mark.parametrize(("layout", "has_warning"), [("scanned", True), ("inline", False)])
def test_misquotation_of_a_scan_warns_of_ocr_errors(layout, has_warning):
    text = build_deposition("A. The rnanager never called me back.", layout=LAYOUTS[layout])
    assert ("seems to be a scan" in format_check_row(text, "The manager never called me back.")) == has_warning
