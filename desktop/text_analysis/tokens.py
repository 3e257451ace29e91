"""Tokenization into words and punctuation for comparison. Case is significant, since it marks defined terms."""

import re
import sys
import unicodedata
from array import array
from collections.abc import Iterator, Set
from itertools import accumulate, compress

from desktop.text_analysis.document import Document, View
from desktop.text_analysis.index import Index
from desktop.text_analysis.limits import CancellationCheck
from desktop.text_analysis.words import (
    SOFT_HYPHEN,
    UNSPACED,
    WORD,
    normalize_punctuation,
    remove_invisible,
    truncate_middle,
)

_MAX_DISPLAY_LENGTH = 1200
_CHUNK_LENGTH = 50_000  # characters split per call, which holds the GIL
_MAX_CARRY_LENGTH = 5_000
_LETTERS = rf"[^\W_\u02bc{UNSPACED}]++"
_LINE_END = r"[ \t\r]*+\n\s*+"
# Combining accents and format characters.
_NONPRINTING = r"\u0300-\u036f\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff"
_WORD_JOINER = (
    rf"[-\u2010\u2011\u2013\xad](?:{_LINE_END})?|['\u2018\u2019\u201a\u02bc`\u2032]|(?<=\d)[.,](?=\d)"
    rf"|[{_NONPRINTING}]++(?:[-'\u2019](?:{_LINE_END})?)?"
)
_PUNCTUATION = r"[^\w\s]|[_\u02bc]"
_TOKEN = re.compile(
    rf"({_LETTERS}(?:(?:{_WORD_JOINER}){_LETTERS}){{0,50}}+[\u0300-\u036f]*+|(?:{_PUNCTUATION})(?:\s*+(?:{_PUNCTUATION}))*+|\S)"
)
_HYPHENATION = re.compile(rf"[-\u2010\xad]{_LINE_END}|\xad")
_GAP = re.compile(r"[^\w\u0300-\u036f\xad]|\u02bc")
_LIGATURE = re.compile("[\ufb00-\ufb06]")


class _NormalizedTokens(dict[str, str]):
    """A cache of each token's normalized form. A soft hyphen marks a word split across lines."""

    def __missing__(self, token: str) -> str:
        if WORD.match(token):
            word = _HYPHENATION.sub(_normalize_hyphenation, remove_invisible(token))
            word = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), word)
            normalized = unicodedata.normalize(
                "NFC", _GAP.sub(lambda match: normalize_punctuation(match[0]).strip(), word)
            )
        else:
            normalized = normalize_punctuation(token).replace(" ", "").replace("--", "-")
        self[token] = sys.intern(normalized)
        return self[token]


def _normalize_hyphenation(match: re.Match[str]) -> str:
    adjacent_characters = match.string[match.start() - 1], match.string[match.end()]
    return "-" if any(map(str.isdigit, adjacent_characters)) else SOFT_HYPHEN


def split_tokens(line: str) -> tuple[str, ...]:
    """Return the tokens of one `line`, normalized as `Tokens.items` are."""
    return tuple(filter(None, map(_NormalizedTokens().__getitem__, _TOKEN.findall(line))))


class Tokens:
    def __init__(
        self, document: Document, check_cancelled: CancellationCheck, skipped_line_starts: Set[int] = frozenset()
    ) -> None:
        self._layout, self._index = document.get_layout(check_cancelled), document.get_index(View.TEXT, check_cancelled)
        if skipped_line_starts:
            spans = (
                span for span in self._index.iter_spans() if span[0] == span[1] or span[0] not in skipped_line_starts
            )
            self._index = Index(document.text, (span if span[0] < span[1] else None for span in spans), check_cancelled)
        self.items: list[str] = []
        self._starts, self._ends = array("i"), array("i")
        normalized_tokens, carry = _NormalizedTokens(), ""
        for start, text, is_continued in _iter_chunks(self._index):
            check_cancelled()
            segments = _TOKEN.split(carry + text)  # whitespace and tokens alternate
            offsets = list(accumulate(map(len, segments), initial=start - len(carry)))
            carry = "".join(segments[-4:])  # the next chunk may complete a word that is split here
            if is_continued and len(carry) <= _MAX_CARRY_LENGTH:
                del segments[-4:]
            else:
                carry = ""
            items = list(map(normalized_tokens.__getitem__, segments[1::2]))
            self.items += filter(None, items)
            self._starts.extend(compress(offsets[1::2], items))
            self._ends.extend(compress(offsets[2::2], items))
        self.hyphenated = {word for word in normalized_tokens.values() if "-" in word}
        self._soft_hyphenated = {word for word in normalized_tokens.values() if SOFT_HYPHEN in word}

    def resolve_soft_hyphens(self, hyphenated: set[str]) -> None:
        """Replace each soft hyphen with a hyphen if the result is in `hyphenated`; otherwise remove it."""
        replacements = {}
        for word in self._soft_hyphenated:
            hyphenated_word = word.replace(SOFT_HYPHEN, "-")
            replacements[word] = hyphenated_word if hyphenated_word in hyphenated else word.replace(SOFT_HYPHEN, "")
        if replacements:
            self.items = [replacements.get(item, item) for item in self.items]

    def format_range(self, first: int, stop: int) -> str:
        first, stop = max(first, 0), min(stop, len(self.items))
        if stop - first > _MAX_DISPLAY_LENGTH:
            prefix, suffix = self.format_range(first, first + 100), self.format_range(stop - 100, stop)
            return f"{prefix} [{stop - first - 200:,} words and marks] {suffix}"
        return (
            truncate_middle(self._index.format_excerpt(self._starts[first], self._ends[stop - 1]), _MAX_DISPLAY_LENGTH)
            if first < stop
            else ""
        )

    def build_cite(self, tokens: range) -> str:
        first = min(tokens.start, len(self.items) - 1)
        return str(self._layout.build_cite(self._starts[first], self._ends[max(tokens.stop - 1, first)]))


def _iter_chunks(index: Index) -> Iterator[tuple[int, str, bool]]:
    """Yield each chunk's offset, its text, and whether the next chunk continues it.

    Characters that `index` excludes become newlines, which preserves offsets.
    """
    segments: list[str] = []
    first = last = 0
    for start, end in index.iter_spans():
        segments.append("\n" * (start - last) + index.text[start:end].replace("·", " "))
        last = end
        if start == end or last - first > _CHUNK_LENGTH:
            yield first, "".join(segments), start < end
            segments, first = [], last
