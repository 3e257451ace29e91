"""The “--- Page 12 ---” markers that an extractor writes before each PDF page. Page text may imitate one."""

import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress

_MARKER = re.compile(r"--- Page (?<![^\n\f]--- Page )([0-9]{1,9}) ---(?![^\r\n])")
_CHUNK_LENGTH = 1_000_000


class Markers:
    def __init__(self, text: str) -> None:
        self.starts, self.ends, self.numbers = array("q"), array("q"), array("q")
        for first in range(0, len(text), _CHUNK_LENGTH):
            for marker in _MARKER.finditer(text, first, first + _CHUNK_LENGTH + 30):
                if marker.start() < first + _CHUNK_LENGTH:
                    self.starts.append(marker.start())
                    self.ends.append(marker.end())
                    self.numbers.append(int(marker[1]))
        preamble = text[: self.starts[0]] if self.starts else ""
        # The text is not paginated by markers.
        if preamble.strip() and (len(self.starts) == 1 or "\f" in preamble):
            self._filter_markers([])
        self.ambiguous_indexes = _find_unordered_indexes(self.numbers)
        if self.ambiguous_indexes:
            is_genuine = [not _is_outlier(self.numbers, index) for index in range(len(self.numbers))]
            if not _find_unordered_indexes(list(compress(self.numbers, is_genuine))):
                self._filter_markers(is_genuine)
                self.ambiguous_indexes = set()

    def _filter_markers(self, selectors: list[bool]) -> None:
        self.starts, self.ends, self.numbers = (
            array("q", compress(values, selectors)) for values in (self.starts, self.ends, self.numbers)
        )

    def iter_sheets(self, text_length: int) -> Iterator[tuple[int, int, int | None]]:
        """Yield the start offset, end offset and PDF page number of the text after each marker."""
        for index, number in enumerate(self.numbers):
            end = self.starts[index + 1] if index + 1 < len(self.starts) else text_length
            yield self.ends[index], end, None if index in self.ambiguous_indexes else number


def _is_outlier(numbers: Sequence[int], index: int) -> bool:
    """Return whether `numbers[index]` is like the 9 in “3, 9, 4”, which is a line of page 3."""
    if not 0 < index < len(numbers) - 1:
        return False
    before, number, after = numbers[index - 1 : index + 2]
    return after == before + 1 and number not in (before, after)


def _find_unordered_indexes(numbers: Sequence[int]) -> set[int]:
    """Return the indexes of both numbers in each non-ascending pair, since either may be forged. Index 0 is exempt."""
    prefix_maxima = list(accumulate(numbers, max))
    suffix_minima = list(accumulate(reversed(numbers), min))[::-1]
    return {
        index
        for index in range(1, len(numbers))
        if numbers[index] <= prefix_maxima[index - 1]
        or (index + 1 < len(numbers) and numbers[index] >= suffix_minima[index + 1])
    }
