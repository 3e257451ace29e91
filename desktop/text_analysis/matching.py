"""Matching of a phrase at an index position: punctuation, spacing and word boundaries."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from desktop.text_analysis.index import BREAK, Index, Word
from desktop.text_analysis.layout import Layout
from desktop.text_analysis.layout.speakers import InterruptionKind
from desktop.text_analysis.limits import CancellationCheck
from desktop.text_analysis.words import Phrase, get_gap_variants, is_unspaced, normalize_punctuation

_SIGN = re.compile(r"[ (\[$](-?)[$€£]?(\.?)$")
_MULTIPLIERS = frozenset(["hundred", "thousand", "million", "billion", "trillion"])
_NO_BRACKETS = str.maketrans("", "", "[]")
_IGNORED_EDGE_PUNCTUATION = str.maketrans("", "", " '\".,;:[]。、")


class TooRepetitiveError(Exception):
    """The text has so many near matches that comparing all of them would not take linear time."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


class Match(NamedTuple):
    position: int
    stop: int
    first: Word
    last: Word

    @property
    def start(self) -> int:
        return min(self.first.start + self.position - self.first.position, self.first.end - 1)

    @property
    def end(self) -> int:
        return max(self.last.end - (self.last.stop - self.stop), self.last.start + 1)


class Matcher:
    def __init__(
        self, layout: Layout, index: Index, check_cancelled: CancellationCheck, comparison_budget: int
    ) -> None:
        """`comparison_budget` is the number of words that may be compared without a match."""
        self.layout, self.index, self.check_cancelled, self._comparison_budget = (
            layout,
            index,
            check_cancelled,
            comparison_budget,
        )

    def iter_candidates(self, phrase: Phrase, start: int, stop: int) -> Iterator[Match]:
        """Yield the ranges of the index whose letters equal `phrase.key`."""
        for position in self.index.iter_positions(phrase.key, start, stop, self.check_cancelled):
            self.check_cancelled()
            end = position + len(phrase.key)
            yield Match(position, end, self.index.get_word_at(position), self.index.get_word_at(end - 1))

    def consume_budget(self, word_count: int, match: Match) -> None:
        self._comparison_budget -= word_count
        if self._comparison_budget < 0:
            raise TooRepetitiveError(match.start)

    def matches_punctuation(self, phrase: Phrase, match: Match, ignore_brackets: bool = False) -> bool:
        """Return whether `match` has the spacing and punctuation of `phrase`, ignoring closing punctuation."""
        key, compared_offsets = phrase.key, set()
        previous_word = match.first
        for word in self.index.get_words_between(match.first.stop, match.stop) if match.first != match.last else []:
            key_offset = word.position - match.position
            gap, expected_gap = word.gap, phrase.gaps.get(key_offset, "")
            compared_offsets.add(key_offset)
            if gap != expected_gap:
                if ignore_brackets:
                    gap, expected_gap = gap.translate(_NO_BRACKETS), expected_gap.translate(_NO_BRACKETS)
                if not self._is_equivalent_gap(gap, expected_gap, previous_word, word, phrase.has_unit_marks):
                    return False
            previous_word = word
        intraword_offsets = (key_offset for key_offset in phrase.gaps if key_offset not in compared_offsets)
        if not all(
            "" in get_gap_variants(phrase.gaps[key_offset], key[key_offset - 1], key[key_offset])
            for key_offset in intraword_offsets
        ):
            return False
        if not phrase.leading_text and not phrase.trailing_text:
            return True
        edges = (phrase.leading_text, self.get_gap_before(match)), (phrase.trailing_text, self.get_gap_after(match))
        if any(_has_ellipsis(quoted) and not _has_ellipsis(actual) for quoted, actual in edges):
            return False
        leading_symbols, trailing_symbols = (
            _extract_symbols(phrase.leading_text),
            _extract_symbols(phrase.trailing_text),
        )
        return _extract_symbols(self.get_gap_before(match)).endswith(leading_symbols) and _extract_symbols(
            self.get_gap_after(match)
        ).startswith(trailing_symbols)

    def _is_equivalent_gap(
        self, gap: str, expected_gap: str, previous_word: Word, word: Word, has_unit_marks: bool
    ) -> bool:
        def is_equivalent(left: str, right: str) -> bool:
            context = previous_word.key[-1], word.key[0], has_unit_marks
            return not get_gap_variants(left, *context).isdisjoint(get_gap_variants(right, *context))

        if is_equivalent(gap, expected_gap):
            return True
        if expected_gap and self.layout.is_speaker_label_end(previous_word.end):  # “Q.”, “Q:” and “Q” are one label
            return is_equivalent(" " + gap.lstrip(" .:"), " " + expected_gap.lstrip(" .:"))
        # Each speaker's words may be quoted separately.
        if self.layout.find_interruptions(previous_word.end, word.start + 1, InterruptionKind.SPEAKER):
            return is_equivalent(gap, re.sub("['\"]", "", normalize_punctuation(expected_gap)))
        return False

    def get_gap_before(self, match: Match) -> str:
        return match.first.gap if match.position == match.first.position else ""

    def get_gap_after(self, match: Match) -> str:
        return self.index.get_word_at(match.stop).gap if match.stop == match.last.stop else ""

    def has_start_boundary(self, phrase: Phrase, match: Match, strict: bool) -> bool:
        """Return False for “he” in “she”; if `strict`, also for “compliant” in “non-compliant” and “5” in “-5”."""
        if match.position > match.first.position:
            return is_unspaced(phrase.key[0]) or is_unspaced(self.index.key[match.position - 1])
        if (
            strict
            and phrase.key[0].isdigit()
            and _extract_sign(" " + phrase.leading_text) != _extract_sign(match.first.gap)
        ):
            return False
        return not _is_same_token(self.index.get_word_at(match.position - 1), match.first, strict)

    def has_end_boundary(self, phrase: Phrase, match: Match, strict: bool) -> bool:
        """Return False for “$5,000” in “$5,000,000” and “can” in “can't”; if `strict`, also “$5” in “$5 million”."""
        if match.stop < match.last.stop:
            return is_unspaced(phrase.key[-1]) or is_unspaced(self.index.key[match.stop])
        next_word = self.index.get_word_at(match.stop)
        if normalize_punctuation(phrase.trailing_text).strip() == "-":
            return True
        if strict and next_word.key in _MULTIPLIERS and next_word.gap.isspace() and phrase.key[-1].isdigit():
            return False
        if strict and phrase.has_unit_marks and phrase.key[-1].isdigit():
            punctuation = {normalize_punctuation(phrase.trailing_text)[:1], normalize_punctuation(next_word.gap)[:1]}
            if punctuation == {"'", '"'}:
                return False
        is_possessive = next_word.key == "s" and normalize_punctuation(next_word.gap) == "'"
        return is_possessive or not _is_same_token(match.last, next_word, strict)


def _extract_symbols(gap: str) -> str:
    return normalize_punctuation(gap).translate(_IGNORED_EDGE_PUNCTUATION).replace("--", "-")


def _has_ellipsis(gap: str) -> bool:
    return "..." in normalize_punctuation(gap).replace(" ", "")


def _extract_sign(gap: str) -> str:
    match = _SIGN.search(normalize_punctuation(gap))
    return match[1] + match[2] if match else ""


def _is_same_token(left: Word, right: Word, strict: bool) -> bool:
    """Return whether `left` and `right` belong to one word or number."""
    if right.gap == " " or BREAK in (left.key, right.key) or is_unspaced(left.key[-1]) or is_unspaced(right.key[0]):
        return False
    punctuation = normalize_punctuation(right.gap)
    if "" in get_gap_variants(right.gap, left.key[-1], right.key[0]) or (
        punctuation == "'" and (strict or right.key == "t")
    ):
        return True
    if left.key[-1].isdigit() and right.key[0].isdigit() and punctuation in (".", ",", *((":", "/") if strict else ())):
        return True
    return strict and right.gap in ("-", "\u2010", "\u2011")
