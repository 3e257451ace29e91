"""Search for a query in one or more documents, with results formatted for the model."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from heapq import merge
from itertools import islice
from typing import Literal, NamedTuple

from desktop.text_analysis.document import Document, View
from desktop.text_analysis.index import Index
from desktop.text_analysis.limits import (
    MAX_RESULT_BYTES,
    CancellationCheck,
    get_byte_count,
    ignore_cancellation,
    take_rows_within_limit,
    truncate_to_bytes,
)
from desktop.text_analysis.matching import Matcher, TooRepetitiveError
from desktop.text_analysis.quotations import check_quotation, normalize_quotation
from desktop.text_analysis.similar import find_best_passages
from desktop.text_analysis.words import Phrase, format_single_line, truncate_middle

MAX_OCCURRENCE_COUNT = 40
MAX_NEAR_MATCH_COUNT = 3
MAX_PASSAGE_COUNT = 5
CONTEXT_LENGTH = 200
_COMPARISON_BUDGET = 500_000
_CHUNK_LENGTH = 500_000
_NOT_FOUND_MESSAGE = (
    "That does not occur in the text. Matching is literal: try a shorter phrase, one word, or a synonym."
)


class Occurrence(NamedTuple):
    start: int  # the `offset` at which `find` lists this occurrence first
    row: str


@dataclass
class SearchResult:
    """A search result. It references only its formatted rows, not the document, so many can be retained."""

    kind: Literal["occurrences", "near", "passages", "nothing"]
    heading: str
    places: list[Occurrence] = field(default_factory=list)
    count: int = 0  # verbatim occurrences in the whole document
    next_offset: int | None = None  # offset of the first occurrence that is not listed
    not_searched: str = ""
    similarity: float = 0

    def report(self, max_bytes: int = MAX_RESULT_BYTES, continuation_hint: str = "call again with") -> str:
        available_bytes = max_bytes - get_byte_count(self.heading + self.not_searched + continuation_hint) - 90
        rows = take_rows_within_limit((occurrence.row for occurrence in self.places), available_bytes)
        offset = self.places[len(rows)].start if len(rows) < len(self.places) else self.next_offset
        truncation_notice = f"[Only {len(rows)} are listed. For the next ones, {continuation_hint} offset={offset}.]"
        lines = [self.heading, *rows, truncation_notice if self.count and offset is not None else "", self.not_searched]
        return truncate_to_bytes("\n".join(filter(None, lines)), max_bytes)


def search_document(
    document: Document, query: str, offset: int = 0, check_cancelled: CancellationCheck = ignore_cancellation
) -> SearchResult:
    """Count all occurrences of `query` and list the first from `offset`. Without any, return near matches."""
    search = _Search(document, normalize_quotation(query), check_cancelled)
    findings = search.find_occurrences(offset) or search.find_near_matches() or search.find_passages()
    findings.not_searched = " ".join(filter(None, [search.stop_notice, document.describe_unsearched(check_cancelled)]))
    return findings


def format_search_results(results: Sequence[tuple[str, SearchResult]], max_bytes: int = MAX_RESULT_BYTES) -> str:
    """Format `results`: pairs of a document's title, with its id, and its findings.

    The caller reports the documents that it did not search.
    """
    matching_results = [(format_single_line(title), findings) for title, findings in results if findings.count]
    total_count = sum(findings.count for _, findings in matching_results)
    heading = (
        f"{_format_occurrence_count(total_count)} in {f'{len(matching_results)} of ' if total_count else ''}"
        f"the {len(results)} documents searched."
    )
    listed_results = matching_results
    if not listed_results:
        near_results = [(format_single_line(title), findings) for title, findings in results if findings.places]
        listed_results = sorted(near_results, key=lambda result: (result[1].kind != "near", -result[1].similarity))[
            :MAX_PASSAGE_COUNT
        ]
        heading += " What follows is NOT that wording, only what comes nearest." if listed_results else ""
    titles = {title for title, _ in listed_results}
    unsearched_rows = [
        f"- {format_single_line(title)}: {findings.not_searched}"
        for title, findings in results
        if findings.not_searched and format_single_line(title) not in titles
    ]
    unsearched_section = _format_list(
        "Not fully searched:", unsearched_rows, max_bytes // 4, "that were not fully searched"
    )
    available_bytes = max_bytes - get_byte_count(heading + unsearched_section) - 10
    section_bytes = max(available_bytes // max(len(listed_results), 1) - 200, 1500)
    sections = [
        f"\n{truncate_to_bytes(title, 190)}\n{findings.report(section_bytes, 'search this document alone with')}"
        for title, findings in listed_results
    ]
    return truncate_to_bytes(
        "\n".join(
            filter(None, [_format_list(heading, sections, available_bytes, "with such places"), unsearched_section])
        ),
        max_bytes,
    )


def _format_list(heading: str, rows: list[str], max_bytes: int, description: str) -> str:
    if not rows:
        return "" if heading.endswith(":") else heading
    included_rows = take_rows_within_limit(rows, max_bytes - 100)
    overflow_rows = (
        [f"[And {len(rows) - len(included_rows)} more documents {description}.]"]
        if len(included_rows) < len(rows)
        else []
    )
    return "\n".join([heading, *included_rows, *overflow_rows])


def _format_occurrence_count(count: int) -> str:
    return f"{count} occurrence{'' if count == 1 else 's'}"


def _split_context(index: Index, start: int, end: int, context_length: int) -> tuple[str, str, str]:
    """Return the prefix, match and suffix. Slicing longer excerpts preserves whitespace next to the match."""
    match_text = index.get_excerpt(start, end)
    prefix = index.get_excerpt(max(start - context_length, 0), end).removesuffix(match_text)
    return prefix, match_text, index.get_excerpt(start, end + context_length).removeprefix(match_text)


class _Hit(NamedTuple):
    start: int
    end: int
    is_whole_word: bool


class _Search:
    def __init__(self, document: Document, query: str, check_cancelled: CancellationCheck) -> None:
        self._document, self._query, self._check_cancelled = document, query, check_cancelled
        self._phrase, self._layout = Phrase.from_text(query), document.get_layout(check_cancelled)
        self._text_index = document.get_index(View.TEXT, check_cancelled)
        self.stop_notice = ""

    def _iter_hits(self, index: Index) -> Iterator[_Hit]:
        phrase, matcher = self._phrase, Matcher(self._layout, index, self._check_cancelled, _COMPARISON_BUDGET)
        previous_stop = 0
        try:
            for match in matcher.iter_candidates(phrase, 0, len(index.key)):
                if match.position < previous_stop:
                    continue
                is_whole_word = matcher.has_start_boundary(phrase, match, False) and matcher.has_end_boundary(
                    phrase, match, False
                )
                is_match = matcher.matches_punctuation(phrase, match)
                if is_match:
                    yield _Hit(match.start, match.end, is_whole_word)
                if is_match and is_whole_word:
                    previous_stop = match.stop
                else:
                    matcher.consume_budget(max(len(phrase.words), len(phrase.key) // 10) - 1, match)
        except TooRepetitiveError as error:
            self.stop_notice = f"The search stopped at offset={error.offset}: the text nearly matches too often."

    def _iter_symbol_hits(self) -> Iterator[_Hit]:
        text, start = self._document.text, 0
        while start < len(text):
            self._check_cancelled()
            match_offset = text.find(self._query, start, start + _CHUNK_LENGTH + len(self._query))
            start = start + _CHUNK_LENGTH if match_offset < 0 else match_offset + len(self._query)
            if match_offset >= 0 and self._text_index.get_excerpt(match_offset, start):
                yield _Hit(match_offset, start, True)

    def _iter_all_hits(self) -> Iterator[_Hit]:
        if not self._phrase.key:
            return self._iter_symbol_hits()
        views = self._document.list_views() if len(self._phrase.words) > 1 else [View.TEXT]
        return merge(*(self._iter_hits(self._document.get_index(view, self._check_cancelled)) for view in views))

    def find_occurrences(self, offset: int) -> SearchResult | None:
        findings, partial_count, end = SearchResult("occurrences", ""), 0, 0
        partial_hits: list[_Hit] = []
        previous = None
        for hit in self._iter_all_hits():
            if hit.start < end or hit == previous:
                continue
            previous = hit
            if not hit.is_whole_word:
                partial_count += 1
                partial_hits += [hit] if len(partial_hits) < 200 else []
                continue
            findings.count, end = findings.count + 1, hit.end
            if hit.start >= offset and len(findings.places) < MAX_OCCURRENCE_COUNT:
                findings.places.append(self._build_occurrence(self._text_index, hit.start, hit.end))
            elif hit.start >= offset and findings.next_offset is None:
                findings.next_offset = hit.start
        partial_summary = (
            f"{partial_count} inside longer words or numbers, such as {self._format_enclosing_words(partial_hits)}"
        )
        if findings.count:
            findings.heading = (
                f"{_format_occurrence_count(findings.count)}{f' (and {partial_summary})' if partial_count else ''}:"
            )
            return findings
        if partial_count:
            examples = [
                self._build_occurrence(self._text_index, hit.start, hit.end)
                for hit in partial_hits[:MAX_NEAR_MATCH_COUNT]
            ]
            hint = " Search for those to list them all." if partial_count > len(examples) else ""
            return SearchResult("near", f"0 occurrences as written, but {partial_summary}.{hint}", examples)
        return None

    def _format_enclosing_words(self, hits: list[_Hit]) -> str:
        def get_enclosing_word(hit: _Hit) -> str:
            prefix, match_text, suffix = _split_context(self._text_index, hit.start, hit.end, 30)
            before, after = re.split(r"[^\w.,'’]", prefix)[-1], re.split(r"[^\w.,'’]", suffix)[0]
            return format_single_line(f"{before}{match_text}{after}".strip(".,'’"))[:120]

        return ", ".join(f"“{form}”" for form, _ in Counter(map(get_enclosing_word, hits)).most_common(6))

    def find_near_matches(self) -> SearchResult | None:
        if not self._phrase.key:
            return None
        printed_index = self._document.get_index(View.AS_PRINTED, self._check_cancelled)
        if hits := list(
            islice((hit for hit in self._iter_hits(printed_index) if hit.is_whole_word), MAX_NEAR_MATCH_COUNT)
        ):
            heading = "It occurs only if line numbers, headers or footers are read as part of the text. First places:"
            return SearchResult(
                "near", heading, [self._build_occurrence(printed_index, hit.start, hit.end) for hit in hits]
            )
        check = check_quotation(self._document, self._query, check_cancelled=self._check_cancelled)
        if not check.span:
            return None
        occurrence = self._build_occurrence(self._text_index, *check.span)
        if check.verdict == "unreadable":
            return SearchResult(
                "near", f"That wording could not be confirmed. {check.notes[0]}", [occurrence], similarity=0.5
            )
        if check.verdict == "misquoted":
            heading = "That exact wording does NOT occur. Something like it does, so compare with:"
            others = [
                other
                for other in self.find_passages().places
                if not 0 <= other.start - occurrence.start <= check.span[1] - occurrence.start
            ]
            subheadings = ["Other passages with some of its words:"] if others else []
            rows = [
                occurrence,
                *(Occurrence(occurrence.start, line) for line in subheadings),
                *others[:MAX_NEAR_MATCH_COUNT],
            ]
            return SearchResult("near", heading, rows, similarity=0.5)
        heading = " ".join(["It occurs as altered by its ellipses or brackets.", *check.notes])
        return SearchResult("near", heading, [occurrence], similarity=1)

    def find_passages(self) -> SearchResult:
        passages = find_best_passages(self._text_index, self._phrase, MAX_PASSAGE_COUNT, self._check_cancelled)
        if not passages:
            return SearchResult("nothing", _NOT_FOUND_MESSAGE)
        heading = "That does not occur as a phrase. These are the best passages for its words, NOT occurrences of it:"
        return SearchResult(
            "passages",
            heading,
            [self._build_occurrence(self._text_index, *span) for _, span in passages],
            similarity=passages[0][0],
        )

    def _build_occurrence(self, index: Index, start: int, end: int) -> Occurrence:
        context_start = max(start - CONTEXT_LENGTH, 0)
        prefix, match_text, suffix = _split_context(index, start, end, CONTEXT_LENGTH)
        excerpt = format_single_line(f"{prefix}«{truncate_middle(match_text, 1000)}»{suffix}")
        return Occurrence(start, f"- {self._layout.build_cite(start, end)}, offset={context_start}: …{excerpt}…")
