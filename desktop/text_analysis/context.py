"""Warnings and notes about the source text around a confirmed quotation."""

import re
from itertools import groupby

from desktop.text_analysis.alterations import Alignment
from desktop.text_analysis.index import BREAK_LABEL, Index, Span
from desktop.text_analysis.layout import Layout
from desktop.text_analysis.layout.speakers import InterruptionKind
from desktop.text_analysis.meaning import find_negations, find_qualifiers
from desktop.text_analysis.words import WORD

_CONTEXT_LENGTH = 250  # characters
_MAX_CONTEXT_WORD_COUNT = 25
_MIN_REDACTION_LINE_COUNT = 3
_END_OF_SENTENCE = re.compile(
    rf"(?<!\b[MD]r)(?<!\bMs)(?<!\bMrs)(?<!\bv)[.?!][\"”’')]*(?: (?![a-z0-9])|$)|;|{re.escape(BREAK_LABEL)}"
)
_NEW_CLAUSE = re.compile(r",|\b(?:and|because|so)\b")
_EARLIER_CLAUSES = re.compile(r"^(?:[A-Z .]+:)?\W*No,|.*, (?:and|but|so)\b")
_CONTRAST = re.compile(r"\b(?:but|although|though|until|subject to)\b", re.IGNORECASE)
_WITNESS_LABELS = ("A", "THE WITNESS", "THE DEPONENT")


def add_context(alignment: Alignment, quotation: str, layout: Layout, index: Index) -> None:
    _add_sentence_notes(alignment, quotation, index)
    _add_speaker_notes(alignment, quotation, layout, index)
    if _contains_blank_lines(layout, alignment.span):
        alignment.warnings.append("It runs across blank lines, where words may have been redacted.")
    pages = layout.get_pages_between(*alignment.span)
    if len(pages) > 1 and not all(page.printed_number or page.bates for page in pages):
        alignment.warnings.append("It crosses pages whose numbers are not known: check that none is left out between.")


def _add_sentence_notes(alignment: Alignment, quotation: str, index: Index) -> None:
    before, after = _get_sentence_prefix(index, alignment.span[0]), _get_sentence_suffix(index, alignment.span[1])
    own_clause, remainder = _EARLIER_CLAUSES.sub("", before), after.strip(" ,")
    if negations := find_negations(own_clause):
        alignment.warnings.append(f"A negation (“{negations[-1]}”) stands before the quoted words: “{before}”.")
    elif find_qualifiers(own_clause):
        alignment.warnings.append(f"The sentence qualifies the quoted words. Before them it has “{before}”.")
    if negations := find_negations(_NEW_CLAUSE.split(after)[0]):
        alignment.warnings.append(f"A negation (“{negations[0]}”) stands after the quoted words: “{remainder}”.")
    elif find_qualifiers(after) or _CONTRAST.search(after):
        alignment.warnings.append(f"The sentence qualifies the quoted words. It goes on: “{remainder}”.")
    elif re.search(r"\w\.$", quotation) and WORD.search(remainder):
        alignment.changes.append(f"The quotation ends with a period, but the sentence goes on: “{remainder}”.")


def _add_speaker_notes(alignment: Alignment, quotation: str, layout: Layout, index: Index) -> None:
    start, end = alignment.span
    speaker, labels = layout.find_speaker(start), layout.find_interruptions(start, end, InterruptionKind.SPEAKER)
    if re.match(r"\W*\?", index.format_excerpt(end, end + 5)) and "?" not in quotation[-4:]:
        alignment.warnings.append("In the record these words end a question.")
    elif speaker == "Q" and not labels and "?" not in quotation:
        alignment.warnings.append("These are the questioner's words: the last label before them is “Q”.")
    elif (
        speaker.upper() not in ("", "Q", *_WITNESS_LABELS)
        and not labels
        and layout.get_pages_between(start, end)[0].has_testimony
    ):
        alignment.changes.append(f"The last speaker named before it is “{speaker}”.")


def _get_sentence_prefix(index: Index, start: int) -> str:
    words = _END_OF_SENTENCE.split(index.format_excerpt(max(start - _CONTEXT_LENGTH, 0), start))[-1].split()
    return " ".join(words[-_MAX_CONTEXT_WORD_COUNT:])


def _get_sentence_suffix(index: Index, end: int) -> str:
    return " ".join(
        _END_OF_SENTENCE.split(index.format_excerpt(end, end + _CONTEXT_LENGTH))[0].split()[:_MAX_CONTEXT_WORD_COUNT]
    )


def _contains_blank_lines(layout: Layout, span: Span) -> bool:
    pages = [page for page in layout.get_pages_between(*span) if page.is_transcript]
    lines = (line for page in pages for line in page.lines if line.number and span[0] < line.start < span[1])
    return any(
        not has_text and len(list(run)) >= _MIN_REDACTION_LINE_COUNT
        for has_text, run in groupby(lines, lambda line: bool(line.text))
    )
