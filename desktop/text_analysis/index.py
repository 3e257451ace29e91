"""A search index: a text's concatenated letters, with a mapping back to its words."""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, islice
from operator import attrgetter

from msgspec import Struct

from desktop.text_analysis.limits import CancellationCheck
from desktop.text_analysis.words import WORD, fold_letters, format_single_line

BREAK = "\n"  # marks omitted pages and both ends of the key; no phrase contains it
BREAK_LABEL = "[break in the text]"
_CHUNK_LENGTH = 500_000  # characters searched per call, which holds the GIL
_MAX_CACHED_SPAN_COUNT = 3000
_POSITION = attrgetter("position")
_GAPS_AND_WORDS = re.compile(f"({WORD.pattern})")
_MAX_GAP_LINE_COUNT = 30  # consecutive lines without a word

Span = tuple[int, int]


class Word(Struct, gc=False):
    position: int  # in `Index.key`
    key: str
    start: int  # offset in the text
    end: int
    gap: str  # the text between the previous word and this one

    @property
    def stop(self) -> int:
        return self.position + len(self.key)


class Index:
    def __init__(self, text: str, spans: Iterable[Span | None], check_cancelled: CancellationCheck) -> None:
        """Index the `spans` of `text`, in order. None denotes a break."""
        self.text = text
        self._starts, self._ends, self._positions = array("i"), array("i"), array("i", [0])
        self._word_cache: dict[int, list[Word]] = {}
        delimited_spans, key_chunks = _delimit_spans(spans), []
        while batch := list(islice(delimited_spans, 500)):
            check_cancelled()
            keys = [fold_letters(text[start:end]) if start < end else BREAK for start, end in batch]
            self._starts.extend([start for start, _ in batch])
            self._ends.extend([end for _, end in batch])
            self._positions.extend(accumulate(map(len, keys), initial=self._positions.pop()))
            key_chunks.append("".join(keys))
        self._positions.pop()
        self.key = "".join(key_chunks)
        self.breaks = [match.start() for match in re.finditer(BREAK, self.key)]

    def iter_positions(self, key: str, start: int, stop: int, check_cancelled: CancellationCheck) -> Iterator[int]:
        """Yield each position in `range(start, stop)` at which `key` begins."""
        stop = min(stop, len(self.key))
        for first in range(max(start, 0), stop, _CHUNK_LENGTH):
            check_cancelled()
            last = min(first + _CHUNK_LENGTH, stop) + len(key) - 1
            position = self.key.find(key, first, last)
            while position >= 0:
                yield position
                position = self.key.find(key, position + 1, last)

    def get_position(self, offset: int) -> int:
        """Return the key position of the first line that ends after the text `offset`."""
        span_index = bisect_right(self._ends, offset)
        return self._positions[span_index] if span_index < len(self._positions) else len(self.key)

    def find_segment(self, position: int) -> Span:
        after = bisect_right(self.breaks, position)
        return self.breaks[after - 1] + 1, self.breaks[min(after, len(self.breaks) - 1)]

    def iter_words_from(self, position: int) -> Iterator[Word]:
        """Yield words, starting with the one that contains `position`."""
        for span_index in range(bisect_right(self._positions, position) - 1, len(self._positions)):
            words = self._get_span_words(span_index)
            yield from words[max(bisect_right(words, position, key=_POSITION) - 1, 0) :]

    def get_words_between(self, start: int, stop: int) -> list[Word]:
        words = []
        for word in self.iter_words_from(start):
            if word.position >= stop:
                break
            words.append(word)
        return words

    def get_word_at(self, position: int) -> Word:
        words = self._get_span_words(bisect_right(self._positions, position) - 1)
        return words[bisect_right(words, position, key=_POSITION) - 1]

    def get_excerpt(self, start: int, end: int) -> str:
        """Return the text from offset `start` to `end`, without the ranges that this index excludes."""
        chunks = []
        for span_index in range(bisect_right(self._ends, start), bisect_left(self._starts, end)):
            if self._starts[span_index] == self._ends[span_index]:
                chunks.append(f" {BREAK_LABEL} " if 0 < span_index < len(self._starts) - 1 else "")
            else:
                chunks.append(self._get_separator(span_index) * bool(chunks))
                chunks.append(self.text[max(self._starts[span_index], start) : min(self._ends[span_index], end)])
        return "".join(chunks)

    def format_excerpt(self, start: int, end: int) -> str:
        return format_single_line(self.get_excerpt(start, end))

    def iter_spans(self) -> Iterator[Span]:
        """Yield the indexed spans of the text. An empty span is a break."""
        return zip(self._starts, self._ends, strict=True)

    def _get_separator(self, span_index: int) -> str:
        return "" if self._starts[span_index] == self._ends[span_index - 1] else "\n"

    def _get_span_words(self, span_index: int) -> list[Word]:
        if (cached_words := self._word_cache.get(span_index)) is not None:
            return cached_words
        start, end, position = self._starts[span_index], self._ends[span_index], self._positions[span_index]
        words, gap = [], self._get_gap_before(span_index)
        if start == end:
            words.append(Word(position, BREAK, start, end, gap + "\n"))
        chunks = _GAPS_AND_WORDS.split(self.text[start:end])
        for before, word in zip(chunks[::2], chunks[1::2], strict=False):
            key = word.lower() if word.isascii() else fold_letters(word)
            end = start + len(before) + len(word)
            words.append(Word(position, key, end - len(word), end, gap + before))
            position, start, gap = position + len(key), end, ""
        if len(self._word_cache) > _MAX_CACHED_SPAN_COUNT:
            self._word_cache = {}
        self._word_cache[span_index] = words
        return words

    def _get_gap_before(self, span_index: int) -> str:
        gap = ""
        for earlier_index in range(span_index - 1, max(span_index - _MAX_GAP_LINE_COUNT, -1), -1):
            text = self.text[self._starts[earlier_index] : self._ends[earlier_index]]
            if not text:
                return "\n" + gap
            last_word = WORD.search(text[::-1])
            gap = (
                text[len(text) - last_word.start() if last_word else 0 :] + self._get_separator(earlier_index + 1) + gap
            )
            if last_word:
                break
        return gap


def _delimit_spans(spans: Iterable[Span | None]) -> Iterator[Span]:
    """Yield `spans` with each break as an empty span: one at each end, and never two consecutively."""
    last = 0, 0
    yield last
    for span in chain(spans, [None]):
        if span or last[0] < last[1]:
            last = span or (last[1], last[1])
            yield last
