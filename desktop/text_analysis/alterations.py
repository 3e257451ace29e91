"""Alignment of a quotation with its source, verbatim or with legitimate ellipses and brackets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from desktop.text_analysis.index import BREAK_LABEL, Span
from desktop.text_analysis.layout.speakers import InterruptionKind
from desktop.text_analysis.matching import Match, Matcher
from desktop.text_analysis.meaning import find_negations, find_qualifiers, has_content_change, is_contradiction
from desktop.text_analysis.words import WORD, Phrase, fold_letters, format_single_line, truncate_middle

MAX_OMISSION_LENGTH = 1500  # in letters: slightly more than one page of testimony
_MAX_REPLACED_LENGTH = 60
_MAX_FRAGMENT_COUNT = 40
_MAX_DISPLAY_LENGTH = 300
_ELLIPSIS = r"(?:\.\s?){2,}\.|(?:\.\s?)?…(?:\s?\.)?|(?:\*\s?){2,}\*"
_ALTERATION = re.compile(rf"\[\s?(?:{_ELLIPSIS})\s?\]|{_ELLIPSIS}|\[(?P<inside>[^\[\]]{{0,100}})\]")
_RECASED_PREFIX = re.compile(r"\[(\w+(?=\]\w)|(?<!\w\[)\w(?=\]['’.-]\w))\]")
_BRACKETED = re.compile(r"\[[^\[\]]*\]")
_WORD_WITH_ELLIPSIS = re.compile(rf"\W*(?:{_ELLIPSIS})\W*\w+\W*|\W*\w+\W*(?:{_ELLIPSIS})\W*")
_EDITORIAL_NOTE = re.compile(r"sic|(?:\w+ )+(?:added|omitted|in original)", re.IGNORECASE)
_INFLECTION = re.compile(r"e?[sd]?|e?n|ing|[a-z](?:ing|ed)|y|ie[sd]|ly", re.IGNORECASE)
_END_OF_CLAUSE = re.compile(rf"[.?!;:]\s|{re.escape(BREAK_LABEL)}")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3}|_{1,2})(?=[^\W\d_])([^*_]{1,500})(?<=\S)\1(?![\w*])")
_EXTENDED_NUMBER = re.compile(r"\d\[[,.]\d|\d[,.]\][,.]?\d")


class QuotationGap(NamedTuple):
    """The alteration between two verbatim fragments of a quotation."""

    inserted: str | None  # bracketed text; None for a bare ellipsis
    has_ellipsis: bool
    suffix: str | None = None  # bracketed suffix of the preceding word, as in “agree[d]”


@dataclass
class Quotation:
    fragments: list[Phrase]
    gaps: list[QuotationGap | None]  # one before each fragment, and one after the last
    is_recased: bool = False

    @classmethod
    def parse_variants(cls, text: str) -> list[Quotation]:
        """Return the parses of `text`, least altered first: its brackets and ellipses may be in the source."""
        unbracketed_text, is_recased = _RECASED_PREFIX.subn(r"\1", text)
        variants = [cls([Phrase.from_text(text)], [None, None])]
        if is_recased:
            variants.append(cls([Phrase.from_text(unbracketed_text)], [None, None], is_recased=True))
        if not _EXTENDED_NUMBER.search(text):
            variants += cls._parse_fragments(unbracketed_text, bool(is_recased))
        plain_text = _EMPHASIS.sub(r"\2", text)  # Markdown emphasis
        return variants if plain_text == text else variants + cls.parse_variants(plain_text)

    @classmethod
    def _parse_fragments(cls, text: str, is_recased: bool) -> list[Quotation]:
        fragments: list[Phrase] = []
        gaps: list[QuotationGap | None] = [None]
        end = 0
        for match in [*_ALTERATION.finditer(text), None]:
            fragment_text = text[end : match.start() if match else None]
            if WORD.search(fragment_text):
                fragments.append(Phrase.from_text(fragment_text))
                gaps.append(None)
            if match:
                gaps[-1] = _extend_gap(gaps[-1], match["inside"], is_attached=fragment_text[-1:].isalpha())
                end = match.end()
        return [cls(fragments, gaps, is_recased)] if any(gaps) and 0 < len(fragments) <= _MAX_FRAGMENT_COUNT else []

    @property
    def is_altered(self) -> bool:
        return self.is_recased or any(self.gaps)


def _extend_gap(gap: QuotationGap | None, bracket_text: str | None, is_attached: bool) -> QuotationGap:
    gap = gap or QuotationGap(None, has_ellipsis=False)
    if bracket_text is None:
        return gap._replace(has_ellipsis=True)
    if is_attached and not _EDITORIAL_NOTE.fullmatch(bracket_text) and (not bracket_text or WORD.search(bracket_text)):
        return gap._replace(suffix=bracket_text)
    return gap._replace(inserted=f"{gap.inserted or ''} {bracket_text}".strip())


def _has_inserted_words(gap: QuotationGap) -> bool:
    """Return whether `gap` inserts words other than an editorial note such as “[sic]”."""
    return bool(gap.inserted and WORD.search(gap.inserted) and not _EDITORIAL_NOTE.fullmatch(gap.inserted))


@dataclass
class Alignment:
    matches: list[Match]
    changes: list[str] = field(default_factory=list)  # descriptions of the quotation's alterations
    warnings: list[str] = field(default_factory=list)

    @property
    def span(self) -> Span:
        return self.matches[0].start, self.matches[-1].end


class Aligner:
    """Anchors on the longest fragment, and selects the nearest match for each other fragment."""

    def __init__(self, matcher: Matcher, quotation: Quotation) -> None:
        self._matcher, self._index, self._quotation = matcher, matcher.index, quotation
        self.rejection_reason = ""  # why brackets or closing punctuation were rejected

    def iter_alignments(self, start: int, stop: int) -> Iterator[Alignment]:
        fragments = self._quotation.fragments
        anchor = max(range(len(fragments)), key=lambda fragment_index: len(fragments[fragment_index].key))
        for match in self._iter_matches(anchor, start, stop):
            before = self._extend_alignment(anchor, match, -1)
            after = None if before is None else self._extend_alignment(anchor, match, 1)
            if before is not None and after is not None:
                yield self._build_alignment([*before[::-1], match, *after])

    def _iter_matches(self, fragment_index: int, start: int, stop: int) -> Iterator[Match]:
        matcher, fragment, gap = (
            self._matcher,
            self._quotation.fragments[fragment_index],
            self._quotation.gaps[fragment_index + 1],
        )
        for match in matcher.iter_candidates(fragment, start, stop):
            matcher.consume_budget(len(fragment.words), match)
            if not matcher.has_start_boundary(fragment, match, strict=True):
                continue
            if gap and gap.suffix is not None:
                word_match = match._replace(stop=match.last.stop)
                suffix = match.last.key[len(match.last.key) - (word_match.stop - match.stop) :]
                is_inflection = suffix == fold_letters(gap.suffix) or all(
                    map(_INFLECTION.fullmatch, (suffix, fold_letters(gap.suffix)))
                )
                source_word, quoted_word = match.last.key, fragment.words[-1] + gap.suffix
                if (
                    not is_inflection
                    or is_contradiction(source_word, quoted_word)
                    or not matcher.has_end_boundary(fragment, word_match, strict=True)
                ):
                    continue
            elif not matcher.has_end_boundary(fragment, match, strict=True):
                continue
            if matcher.matches_punctuation(fragment, match, ignore_brackets=self._quotation.is_altered):
                yield match._replace(stop=match.last.stop) if gap and gap.suffix is not None else match

    def _extend_alignment(self, fragment_index: int, match: Match, direction: int) -> list[Match] | None:
        """Return the matches of the fragments past `fragment_index` in `direction`, nearest first, or None."""
        fragments, next_index = self._quotation.fragments, fragment_index + direction
        gap = self._quotation.gaps[max(fragment_index, next_index)]
        if not 0 <= next_index < len(fragments):
            return [] if self._is_valid_edge(gap, match, direction) else None
        assert gap
        max_distance = MAX_OMISSION_LENGTH if gap.has_ellipsis else _MAX_REPLACED_LENGTH
        first, last = self._index.find_segment(match.position)
        if direction > 0:
            candidates = self._iter_matches(next_index, match.stop, min(match.stop + max_distance + 1, last))
        else:
            max_position = match.position - len(fragments[next_index].key)
            candidates = reversed(
                list(self._iter_matches(next_index, max(max_position - max_distance, first), max_position + 1))
            )
        for candidate in candidates:
            left, right = (match, candidate) if direction > 0 else (candidate, match)
            if (
                self._can_bridge_gap(gap, left, right)
                and (remaining_matches := self._extend_alignment(next_index, candidate, direction)) is not None
            ):
                return [candidate, *remaining_matches]
        return None

    def _get_omitted_text(self, left: Match, right: Match) -> str:
        text = self._index.format_excerpt(left.end, right.start)
        return re.sub(r"^[.?!] ", "", text.strip(" ,;")) if WORD.search(text) else ""

    def _has_speaker_change(self, left: Match, right: Match) -> bool:
        return bool(self._matcher.layout.find_interruptions(left.end, right.start, InterruptionKind.SPEAKER))

    def _can_bridge_gap(self, gap: QuotationGap, left: Match, right: Match) -> bool:
        if left.stop > right.position:
            return False
        omitted_text = self._get_omitted_text(left, right)
        # An ellipsis directly after a speaker label must not attribute another speaker's words to that label.
        if self._has_speaker_change(left, right) and (
            not gap.has_ellipsis or self._matcher.layout.is_speaker_label_end(left.end)
        ):
            return False
        if self._is_source_alteration_changed(gap, self._index.format_excerpt(left.end, right.start)):
            return False
        if gap.inserted is None or _EDITORIAL_NOTE.fullmatch(gap.inserted):
            return gap.has_ellipsis or not omitted_text
        if gap.has_ellipsis and not find_negations(gap.inserted):
            return (
                len(omitted_text) > _MAX_REPLACED_LENGTH
                or find_negations(omitted_text) != []
                or self._can_substitute(omitted_text, gap)
            )
        return self._can_substitute(omitted_text, gap)

    def _is_source_alteration_changed(self, gap: QuotationGap, original: str) -> bool:
        """Return whether `gap` differs from brackets or an ellipsis in `original` that a reader would take it for."""
        if gap.inserted is None:
            return gap.has_ellipsis and len(original) < 40 and bool(_WORD_WITH_ELLIPSIS.fullmatch(original))
        return (
            not gap.has_ellipsis
            and bool(_BRACKETED.search(original))
            and fold_letters(original) != fold_letters(gap.inserted)
        )

    def _can_substitute(self, original: str, gap: QuotationGap) -> bool:
        if is_contradiction(original, gap.inserted or ""):
            description = f"stands for “{original}”" if original else "is added"
            self.rejection_reason = (
                self.rejection_reason or f"“[{gap.inserted}]” {description}, which changes the meaning."
            )
            return False
        return True

    def _is_valid_edge(self, gap: QuotationGap | None, match: Match, direction: int) -> bool:
        if gap and gap.inserted and _has_inserted_words(gap):
            # At an edge the replaced text is unknown, so compare the insertion with the adjacent words.
            word_count = len(gap.inserted.split()) + bool(find_negations(gap.inserted))
            adjacent_text = self._get_adjacent_words(match, direction, word_count)
            if direction > 0 and not adjacent_text:  # for example, a bracketed answer after its question
                adjacent_text = " ".join(
                    self._index.format_excerpt(match.end, match.end + 200).split()[1 : word_count + 2]
                )
            return self._can_substitute(adjacent_text, gap)
        if direction > 0 and not gap:
            is_question, trailing_text = (
                "?" in self._matcher.get_gap_after(match),
                self._quotation.fragments[-1].trailing_text,
            )
            if is_question and "?" not in trailing_text and "." in trailing_text:
                self.rejection_reason = "The record has a question, which the quotation ends as a statement."
                return False
        return True

    def _get_adjacent_words(self, match: Match, direction: int, word_count: int) -> str:
        """Return up to `word_count` words of the same clause, next to `match` in `direction`."""
        if direction > 0:
            return " ".join(
                _END_OF_CLAUSE.split(self._index.format_excerpt(match.end, match.end + 200))[0].split()[:word_count]
            )
        before = self._index.format_excerpt(max(match.start - 200, 0), match.start) + " "
        return " ".join(_END_OF_CLAUSE.split(before)[-1].split()[-word_count:])

    def _build_alignment(self, matches: list[Match]) -> Alignment:
        alignment, gaps = Alignment(matches), self._quotation.gaps
        if self._quotation.is_recased:
            alignment.changes.append("Brackets change only a capital.")
        for gap, left, right in zip(gaps, [None, *matches], [*matches, None], strict=True):
            if gap and gap.suffix is not None and left:
                alignment.changes.append(
                    f"The record's word is “{self._index.format_excerpt(left.last.start, left.end)}”."
                )
            if gap and left and right:
                self._describe_gap(alignment, gap, left, right)
        for gap, match, direction in ((gaps[0], matches[0], -1), (gaps[-1], matches[-1], 1)):
            if gap and (gap.has_ellipsis or gap.inserted is not None):
                self._describe_edge(alignment, gap, match, direction)
        return alignment

    def _describe_edge(self, alignment: Alignment, gap: QuotationGap, match: Match, direction: int) -> None:
        adjacent_text, inserted = self._get_adjacent_words(match, direction, 25), format_single_line(gap.inserted or "")
        if WORD.search(adjacent_text):
            message = f"Just {'before' if direction < 0 else 'after'} it, the record has “{adjacent_text.strip(' ,')}”"
            if _has_inserted_words(gap) and has_content_change(self._get_adjacent_words(match, direction, 1), inserted):
                alignment.warnings.append(f"{message}, where the quotation has “[{inserted}]”.")
            else:
                alignment.changes.append(f"{message}.")
        elif inserted:
            alignment.changes.append(f"“[{inserted}]” is added.")

    def _describe_gap(self, alignment: Alignment, gap: QuotationGap, left: Match, right: Match) -> None:
        omitted_text = self._get_omitted_text(left, right)
        display_text = truncate_middle(omitted_text, _MAX_DISPLAY_LENGTH)
        if gap.inserted is not None:
            inserted = f"“[{format_single_line(gap.inserted)}]”"
            notes = (
                alignment.warnings
                if _has_inserted_words(gap) and has_content_change(omitted_text, inserted)
                else alignment.changes
            )
            notes.append(f"{inserted} stands for “{display_text}”." if omitted_text else f"{inserted} is added.")
        elif gap.has_ellipsis:
            alignment.changes.append(
                f"Left out: “{display_text}”." if omitted_text else "The ellipsis leaves out no words."
            )
        if gap.has_ellipsis and (negations := find_negations(omitted_text)):
            alignment.warnings.append(f"What is left out includes a negation (“{negations[0]}”).")
        elif qualifiers := [word for word in find_qualifiers(omitted_text) if word not in (gap.inserted or "")]:
            alignment.warnings.append(f"What is left out includes a qualification (“{qualifiers[0]}”).")
        if self._has_speaker_change(left, right):
            alignment.warnings.append("What is left out includes another speaker.")
