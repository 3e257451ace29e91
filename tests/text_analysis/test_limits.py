import pytest

from desktop.text_analysis import Comparison, Document, RecordError, check_quotation, read_range, search_document
from desktop.text_analysis.index import Index
from tests.text_analysis.filings import build_pdf_text, build_transcript_pages

TEXT = build_pdf_text(build_transcript_pages(range(1, 21)))
OPERATIONS = {
    "check": lambda document, check_cancelled: check_quotation(
        document, "roof lease osprey", check_cancelled=check_cancelled
    ),
    "find": lambda document, check_cancelled: search_document(
        document, "roof", check_cancelled=check_cancelled
    ).report(),
    "range": lambda document, check_cancelled: read_range(document, "3-9", check_cancelled=check_cancelled),
    "compare": lambda document, check_cancelled: Comparison(
        document, Document("roof"), check_cancelled
    ).format_report(),
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_operation_can_be_cancelled_at_any_check_and_retried(operation):
    calls = []
    expected = operation(Document(TEXT), lambda: calls.append(None))
    for allowed_count in (0, len(calls) // 2, len(calls) - 1):
        document, remaining = Document(TEXT), [None] * allowed_count
        with pytest.raises(IndexError, match="pop from empty list"):
            operation(document, remaining.pop)
        assert operation(document, lambda: None) == expected


@pytest.mark.parametrize("limit", ["document.MAX_CHARACTER_COUNT", "document.MAX_PAGE_COUNT", "layout.MAX_LINE_COUNT"])
def test_oversized_document_is_readable_but_not_searchable(monkeypatch, limit):
    monkeypatch.setattr(f"desktop.text_analysis.{limit}", 10)
    document = Document(TEXT)
    with pytest.raises(RecordError, match="over 10 "):
        search_document(document, "roof")
    assert check_quotation(document, "roof").verdict == "unreadable"
    assert document.last_pdf_page == 20


def test_repetitive_near_matches_do_not_take_quadratic_time(monkeypatch):
    compared_counts, get_words_between = [], Index.get_words_between

    def count_compared_words(*arguments):
        words = get_words_between(*arguments)
        compared_counts.append(len(words))
        return words

    monkeypatch.setattr(Index, "get_words_between", count_compared_words)
    monkeypatch.setattr("desktop.text_analysis.finding._COMPARISON_BUDGET", 20_000)
    document, query = Document("0 " * 50_000), "0 " * 199 + ", 0"
    assert "The search stopped at offset=" in search_document(document, query).report()
    assert "too often" in " ".join(check_quotation(document, query).notes)
    assert sum(compared_counts) < 300_000
