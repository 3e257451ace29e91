"""Verification of quotations against a document."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from desktop.text_analysis.alterations import Aligner, Alignment, Quotation
from desktop.text_analysis.cites import Cite
from desktop.text_analysis.context import add_context
from desktop.text_analysis.document import Document, View
from desktop.text_analysis.index import BREAK_LABEL, Span
from desktop.text_analysis.layout.speakers import InterruptionKind
from desktop.text_analysis.limits import (
    MAX_QUOTATION_LENGTH,
    MAX_RESULT_BYTES,
    CancellationCheck,
    RecordError,
    get_byte_count,
    ignore_cancellation,
    truncate_to_bytes,
)
from desktop.text_analysis.matching import Matcher, TooRepetitiveError
from desktop.text_analysis.pins import CiteValidator
from desktop.text_analysis.similar import find_closest_passage, remove_headers
from desktop.text_analysis.splices import find_splice
from desktop.text_analysis.words import (
    WORD,
    Phrase,
    fold_letters,
    format_single_line,
    remove_invisible,
    truncate_middle,
)

Verdict = Literal["exact", "altered", "wrong cite", "misquoted", "not found", "unreadable"]

_COMPARISON_BUDGET = 30_000
_MAX_ALTERNATIVE_COUNT = 3
_MAX_DISPLAY_LENGTH = 700
_CONTEXT_LENGTH = 80
_ENCLOSED = re.compile(r"[\"“](.*)[\"”][.,;]?", re.DOTALL)
_VERDICT_HINT = (
    "Only `exact` and `altered` confirm the words. Whether an alteration is fair is for the lawyer to judge."
)
_TRUNCATION_NOTICE = " A note that ends in … was cut, and may have more warnings: send that one again with fewer."


@dataclass(frozen=True)
class QuotationCheck:
    verdict: Verdict
    cite: Cite | None = None
    notes: tuple[str, ...] = ()  # most severe first
    span: Span | None = None  # offsets in the text

    @classmethod
    def create_unreadable(cls, reason: str) -> QuotationCheck:
        """Return the result for a document that could not be fetched."""
        return cls("unreadable", None, (format_single_line(reason),))


def check_quotation(
    document: Document, text: str, cite: str = "", check_cancelled: CancellationCheck = ignore_cancellation
) -> QuotationCheck:
    """Check `text` against `document`. An error becomes an "unreadable" verdict, so that a batch continues."""
    try:
        return _Checker(document, normalize_quotation(text), cite, check_cancelled).run_check()
    except RecordError as error:
        return QuotationCheck.create_unreadable(f"Not checked. {error}")


def normalize_quotation(text: str) -> str:
    """Return `text` without enclosing quotation marks. Raise `RecordError` if it is too long or empty."""
    if len(text) > MAX_QUOTATION_LENGTH:
        raise RecordError(f"The wording has over {MAX_QUOTATION_LENGTH:,} characters. Give it in parts.")
    text = remove_invisible(text).strip()
    enclosed = _ENCLOSED.fullmatch(text)
    quotation = enclosed[1].strip() if enclosed and enclosed[1].strip() else text
    if not quotation.strip("\xad·") or not any(character.isprintable() for character in quotation):
        raise RecordError("There is nothing to look for: the wording is empty or invisible.")
    return quotation


def format_checks(checks: Sequence[QuotationCheck], max_bytes: int = MAX_RESULT_BYTES) -> str:
    """Format one row per check. The longest notes are truncated to `max_bytes`; verdicts and cites never are."""
    counts = {
        verdict: sum(check.verdict == verdict for check in checks)
        for verdict in dict.fromkeys(check.verdict for check in checks)
    }
    summary = (
        f"Checked {len(checks)}: {', '.join(f'{count} {verdict}' for verdict, count in counts.items())}. "
        f"{_VERDICT_HINT}"
    )
    rows = [
        f"{number}. {check.verdict}{f': {check.cite}' if check.cite else ''}." for number, check in enumerate(checks, 1)
    ]
    notes = [" ".join(check.notes) for check in checks]
    available_bytes = max_bytes - get_byte_count(summary) - sum(get_byte_count(row) + 2 for row in rows)
    if sum(map(get_byte_count, notes)) > available_bytes:
        summary, available_bytes = summary + _TRUNCATION_NOTICE, available_bytes - get_byte_count(_TRUNCATION_NOTICE)
    for done_count, number in enumerate(sorted(range(len(rows)), key=lambda number: get_byte_count(notes[number]))):
        note = truncate_to_bytes(notes[number], available_bytes // (len(rows) - done_count))
        rows[number] = f"{rows[number]} {note}".rstrip()
        available_bytes -= get_byte_count(note)
    return "\n".join([summary, *rows])


@dataclass
class _Occurrence:
    alignment: Alignment
    cite: Cite
    is_altered: bool


class _Checker:
    def __init__(self, document: Document, quotation: str, cite: str, check_cancelled: CancellationCheck) -> None:
        if not WORD.search(quotation):
            raise RecordError("The quotation has no words.")
        self._document, self._quotation, self._check_cancelled = document, quotation, check_cancelled
        self._layout = document.get_layout(check_cancelled)
        self._cite_validator = CiteValidator(self._layout, cite)
        self._cited_spans = self._cite_validator.find_spans()
        self._variants = Quotation.parse_variants(quotation)
        self._rejection_reason, self._is_budget_exhausted = "", False

    def run_check(self) -> QuotationCheck:
        cited_occurrence = self._select_best(self._iter_occurrences(self._cited_spans)) if self._cited_spans else None
        if cited_occurrence and self._cite_validator.validate_location(cited_occurrence.cite)[0] is not False:
            return self._build_confirmed_check(cited_occurrence, [])
        occurrences = list(
            islice(
                self._iter_occurrences([(0, len(self._document.text))], first_variant_only=True),
                _MAX_ALTERNATIVE_COUNT + 2,
            )
        )
        if best := cited_occurrence or self._select_best(iter(occurrences)):
            return self._build_confirmed_check(
                best, [occurrence for occurrence in occurrences if occurrence.cite != best.cite]
            )
        return self._build_unconfirmed_check()

    def _select_best(self, occurrences: Iterator[_Occurrence]) -> _Occurrence | None:
        def get_rank(occurrence: _Occurrence) -> tuple[int, bool, int, int]:
            is_correct = self._cite_validator.validate_location(occurrence.cite)[0]
            omitted_length = sum(
                b.position - a.stop
                for a, b in zip(occurrence.alignment.matches, occurrence.alignment.matches[1:], strict=False)
            )
            return (
                {True: 0, None: 1, False: 2}[is_correct],
                occurrence.is_altered,
                omitted_length,
                len(occurrence.alignment.warnings),
            )

        return min(occurrences, key=get_rank, default=None)

    def _iter_occurrences(self, spans: list[Span], first_variant_only: bool = False) -> Iterator[_Occurrence]:
        seen_offsets: set[int] = set()
        attempts = [(variant, view) for variant in self._variants for view in self._document.list_views()]
        for variant, view in [*attempts, (self._variants[0], View.AS_PRINTED)]:
            if seen_offsets and (first_variant_only or view is View.AS_PRINTED):
                return
            for alignment in self._iter_alignments(variant, view, spans):
                if alignment.span[0] not in seen_offsets and (
                    view is not View.AS_PRINTED or self._is_copied(alignment.span)
                ):
                    seen_offsets.add(alignment.span[0])
                    is_altered = self._add_layout_notes(alignment, view) or variant.is_altered
                    yield _Occurrence(alignment, self._layout.build_cite(*alignment.span), is_altered)

    def _iter_alignments(self, variant: Quotation, view: View, spans: list[Span]) -> Iterator[Alignment]:
        index = self._document.get_index(view, self._check_cancelled)
        aligner = Aligner(Matcher(self._layout, index, self._check_cancelled, _COMPARISON_BUDGET), variant)
        try:
            for start, end in spans:
                # An altered quotation is anchored on its longest fragment, which may be on the next page.
                yield from aligner.iter_alignments(
                    index.get_position(start), index.get_position(end) + 2000 * (len(variant.fragments) > 1)
                )
        except TooRepetitiveError:
            self._is_budget_exhausted = True
        self._rejection_reason = self._rejection_reason or aligner.rejection_reason

    def _is_copied(self, span: Span) -> bool:
        """Return whether `span` is a running header, or was copied line by line with its margin.

        In any other case a line number does not count as a word.
        """
        index = self._document.get_index(View.TEXT)
        lines = self._document.get_index(View.AS_PRINTED).get_excerpt(*span).split("\n")
        line_keys = [fold_letters(line) for line in self._quotation.splitlines() if fold_letters(line)]
        if len(line_keys) > 1 and line_keys == [key for line in lines if (key := fold_letters(line))]:
            return True
        return not WORD.search(index.get_excerpt(*span).replace(BREAK_LABEL, "")) and any(
            map(str.isalpha, self._quotation)
        )

    def _add_layout_notes(self, alignment: Alignment, view: View) -> bool:
        """Add notes on the interruptions that `view` skips, and return whether they make the quotation altered."""
        kinds = {
            interruption.kind
            for match in alignment.matches
            for interruption in self._document.find_skipped(view, match.start, match.end)
        }
        if InterruptionKind.SPEAKER in kinds:
            alignment.warnings.append("It runs across a change of speaker without saying so.")
        if InterruptionKind.FOOTNOTE_CALL in kinds:
            alignment.changes.append("A footnote's number is left out.")
        if kinds & {InterruptionKind.SPEAKER, InterruptionKind.ASIDE}:
            alignment.changes.append(f"The record reads: “{self._format_source_text(alignment.span)}”")
        return bool(kinds - {InterruptionKind.STAR_PAGE, InterruptionKind.NUMBERED_HEADER})

    def _format_source_text(self, span: Span, extra_word_count: int = 0) -> str:
        """Return the text of `span`, extended to whole words with punctuation and by `extra_word_count` each side."""
        index, (start, end) = self._document.get_index(View.TEXT), span
        excerpt = index.get_excerpt(start, end)
        before = (
            index.get_excerpt(max(start - _CONTEXT_LENGTH, 0), end).removesuffix(excerpt).rpartition(BREAK_LABEL)[2]
        )
        after = index.get_excerpt(start, end + _CONTEXT_LENGTH).removeprefix(excerpt).partition(BREAK_LABEL)[0]
        context_pattern = re.compile(rf"\S{{0,20}}(?:\s+\S{{1,20}}(?=\s)){{0,{extra_word_count}}}")
        prefix_match, suffix_match = context_pattern.match(before[::-1]), context_pattern.match(after)
        assert prefix_match and suffix_match
        return truncate_middle(
            format_single_line(prefix_match[0][::-1] + excerpt + suffix_match[0]), _MAX_DISPLAY_LENGTH
        )

    def _build_confirmed_check(self, occurrence: _Occurrence, others: list[_Occurrence]) -> QuotationCheck:
        is_correct, cite_note = self._cite_validator.validate_location(occurrence.cite)
        add_context(occurrence.alignment, self._quotation, self._layout, self._document.get_index(View.TEXT))
        notes = [f"WARNING: {warning}" for warning in dict.fromkeys(occurrence.alignment.warnings)]
        if is_correct is False:
            notes.append(f"The words are here{', altered' if occurrence.is_altered else ''}, not at the cite given.")
        notes += [cite_note, *occurrence.alignment.changes]
        if others:
            overflow_text = " and more" if len(others) > _MAX_ALTERNATIVE_COUNT else ""
            notes.append(
                f"Also at {'; '.join(str(other.cite) for other in others[:_MAX_ALTERNATIVE_COUNT])}{overflow_text}."
            )
        verdict: Verdict = "wrong cite" if is_correct is False else "altered" if occurrence.is_altered else "exact"
        return QuotationCheck(verdict, occurrence.cite, tuple(filter(None, notes)), occurrence.alignment.span)

    def _build_unconfirmed_check(self) -> QuotationCheck:
        document, index = self._document, self._document.get_index(View.TEXT, self._check_cancelled)
        fragments = self._variants[-1].fragments
        phrase = Phrase.from_text(" ".join(word for fragment in fragments for word in fragment.words))
        if splice := find_splice(document, phrase.key, self._check_cancelled):
            splice_notes = tuple(filter(None, [splice.reason, document.describe_unsearched()]))
            cite = self._layout.build_cite(*splice.first_span)
            return QuotationCheck(
                "misquoted" if splice.is_nonadjacent else "unreadable", cite, splice_notes, splice.first_span
            )
        cited_ranges = [(index.get_position(start), index.get_position(end)) for start, end in self._cited_spans]
        passage = find_closest_passage(index, phrase, cited_ranges, self._check_cancelled)
        body_phrase = remove_headers(phrase, self._layout.header_keys)
        body_passage = (
            find_closest_passage(index, body_phrase, cited_ranges, self._check_cancelled) if body_phrase else None
        )
        if body_passage and (not passage or body_passage.similarity > passage.similarity):
            passage, self._rejection_reason = (
                body_passage,
                self._rejection_reason or "It includes the words of a running head or stamp.",
            )
        if passage and passage.has_same_letters and len(phrase.words) < 3:
            passage = None  # one or two words inside a longer word are no evidence
        if not passage and len(fragments) > 1:
            passage = find_closest_passage(
                index, max(fragments, key=lambda fragment: len(fragment.key)), cited_ranges, self._check_cancelled
            )
        unsearched = [document.describe_unsearched()]
        if self._is_budget_exhausted:
            unsearched.append("The text repeats these words too often to try every place: give a cite, or more words.")
        if not passage:
            unreadable = self._is_budget_exhausted or document.is_partly_unread()
            notes = ["It is not in the text that could be read." if unreadable else "Nothing like it is in the text."]
            return QuotationCheck(
                "unreadable" if unreadable else "not found", None, tuple(filter(None, notes + unsearched))
            )
        span = passage.start, passage.end
        # The difference may be just outside the span.
        extra_word_count = 2 if passage.has_same_letters or self._rejection_reason else 0
        notes = [self._rejection_reason, f"The record reads: “{self._format_source_text(span, extra_word_count)}”"]
        if passage.has_same_letters and not self._rejection_reason:
            notes.append("The letters agree; punctuation, spacing or where a word or number ends does not.")
        elif any(gap and gap.has_ellipsis for gap in self._variants[-1].gaps[1:-1]) and not self._rejection_reason:
            notes.append("An ellipsis may span about a page, in order, and never pages that are left out.")
        if BREAK_LABEL in index.get_excerpt(max(passage.start - 5, 0), passage.end + 5):
            notes.append("The text breaks off here: the next or last page in the file may not be the adjoining one.")
        pages = self._layout.get_pages_between(*span)
        if any(page.has_damaged_margin for page in pages):
            notes.append("The page seems to be a scan, whose words may be misread: look at it before correcting.")
        is_interleaved = any(page.is_interleaved for page in pages)
        return QuotationCheck(
            "unreadable" if is_interleaved else "misquoted",
            self._layout.build_cite(*span),
            tuple(filter(None, notes + unsearched)),
            span,
        )
