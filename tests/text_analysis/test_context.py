import pytest

from desktop.text_analysis import Document, check_quotation
from tests.text_analysis.filings import build_deposition, build_pdf_text, build_transcript_pages, generate_testimony

TESTIMONY = Document(
    build_deposition(
        "Q. You signed the lease on May 5, correct?",
        "A. I gave him the key, but only after he shouted.",
        "I don't believe that anyone in the office ever",
        "said the pipe was broken. If I had known, I would",
        "have left. It was safe for no one. He paid $5,000",
        "or so. Smith hit Jones. I rarely saw the boiler.",
        "MR. INVENTED: He owes us rent.",
        "THE WITNESS: No, I kept the receipt. It is not mine,",
        "and the door was shut. I was un-",
        "able to see. I threw it away.",
    )
)


@pytest.mark.parametrize(
    ("quotation", "verdict", "note"),
    [
        ("You signed the lease on May 5.", "exact", "WARNING: These are the questioner's words"),
        ("I gave him the key.", "exact", "WARNING: The sentence qualifies the quoted words. It goes on: “but only"),
        ("I gave him the key . . . .", "altered", "but only after he shouted"),
        ("the pipe was broken", "exact", "WARNING: A negation (“don't”) stands before"),
        ("I would have left", "exact", "Before them it has “If I had known,”"),
        ("It was safe", "exact", "WARNING: A negation (“no”) stands after"),
        ("He paid $5,000.", "exact", "the sentence goes on: “or so”"),
        ("He paid $5,000[,000]", "misquoted", "He paid $5,000"),
        ("Smith [kissed] Jones", "altered", "WARNING: “[kissed]” stands for “hit”"),
        ("[Jones] hit [Smith]", "altered", "WARNING: Just before it, the record has “Smith”"),
        ("I . . . saw the boiler", "altered", "WARNING: What is left out includes a negation (“rarely”)"),
        ("I [often] saw the boiler", "misquoted", "“[often]” stands for “rarely”"),
        ("He owes us rent", "exact", "The last speaker named before it is “MR. INVENTED”"),
        ("able to see", "misquoted", "un- able to see"),
    ],
)
def test_misleading_context_is_reported(quotation, verdict, note):
    check = check_quotation(TESTIMONY, quotation)
    assert check.verdict == verdict
    assert note in " ".join(check.notes)


@pytest.mark.parametrize(
    "quotation", ["I kept the receipt.", "the door was shut", "I threw [the note] away", "Smith *hit* **Jones**."]
)
def test_accurate_quotation_has_no_warning(quotation):
    check = check_quotation(TESTIMONY, quotation)
    assert check.verdict in ("exact", "altered")
    assert "WARNING" not in " ".join(check.notes)


def test_blank_lines_in_a_quotation_warn_of_redaction():
    text = build_deposition("Q. Did you take it?", "", "", "", "A. Yes.")
    assert "redacted" in check_quotation(Document(text), "Q. Did you take it? A. Yes.").notes[0]


def test_duplicate_transcript_page_number_is_reported():
    document = Document(
        build_pdf_text(
            [
                *build_transcript_pages([7, 8, 9]),
                ["EXHIBIT B"],
                *build_transcript_pages([5, 6, 7], said={(7, 4): ["the very words"]}),
            ]
        )
    )
    assert "More than one transcript here has a page 7" in check_quotation(document, "the very words", "7:4").notes[0]
    assert not check_quotation(document, generate_testimony(25, 8)[3], "8:4").notes
