"""Fuzzy search for passages. Similarity locates a passage; it never confirms a quotation."""

import math
import re
from collections import Counter, defaultdict
from itertools import accumulate, islice
from typing import NamedTuple

from msgspec.structs import replace
from rapidfuzz.distance import Indel

from desktop.text_analysis.index import BREAK, Index, Span, Word
from desktop.text_analysis.limits import CancellationCheck
from desktop.text_analysis.meaning import COMMON_WORDS
from desktop.text_analysis.words import Phrase, is_unspaced

_MAX_ANCHOR_COUNT = 6  # per anchor length
_MAX_ANCHOR_HIT_COUNT = 40  # per anchor
_MAX_CANDIDATE_COUNT = 4  # positions compared per anchor length
_PASSAGE_LENGTH = 250  # in letters
_MAX_TERM_COUNT = 12
_MAX_TERM_HIT_COUNT = 5000  # per term
_SUFFIX = re.compile(r"(?<=\w{4})(?:ing|ed|es|s|e|ly)$")


class SimilarPassage(NamedTuple):
    similarity: float  # fraction of the phrase's words that the passage has, in order
    start: int
    end: int
    has_same_letters: bool


def find_closest_passage(
    index: Index, phrase: Phrase, preferred_ranges: list[Span], check_cancelled: CancellationCheck
) -> SimilarPassage | None:
    """Return the passage most similar to `phrase`. One in `preferred_ranges` wins a tie."""
    words = _split_unspaced(phrase.words)
    best: SimilarPassage | None = None
    lengths = dict.fromkeys([len(words), len(words) // 2, len(words) // 4, 3, 2, *([1] if len(words) <= 5 else [])])
    for ranges in (preferred_ranges, [(0, len(index.key))]):
        for length in (length for length in lengths if min(2, len(words) // 3) <= length <= len(words) and length):
            for position in _find_candidate_starts(index, words, length, ranges, check_cancelled):
                passage = _compare_words(index, words, position)
                if passage and (
                    not best
                    or (passage.similarity, passage.has_same_letters) > (best.similarity, best.has_same_letters)
                ):
                    best = passage
            if best and best.similarity >= 0.8:
                return best
    return best


def remove_headers(phrase: Phrase, header_keys: list[str]) -> Phrase | None:
    """Return `phrase` without `header_keys`, which a copy across a page break may include.

    Return None if it contains no header, or fewer than three other words.
    """
    key = phrase.key
    for header_key in header_keys:
        key = key.replace(header_key, " " * len(header_key))
    starts = accumulate(map(len, phrase.words), initial=0)
    words = [word for word, start in zip(phrase.words, starts, strict=False) if key[start] != " "]
    return Phrase.from_text(" ".join(words)) if 3 <= len(words) < len(phrase.words) else None


def _split_unspaced(words: list[str]) -> list[str]:
    return [unit for word in words for unit in (word if is_unspaced(word[0]) else [word])]


def _find_candidate_starts(
    index: Index, words: list[str], length: int, ranges: list[Span], check_cancelled: CancellationCheck
) -> list[int]:
    """Return likely start positions of `words`, by votes of anchors of `length` words. Rare anchors weigh more."""
    votes: Counter[int] = Counter()
    starts_by_region: dict[int, int] = {}
    last = len(words) - length
    anchor_count = min(_MAX_ANCHOR_COUNT, math.ceil(len(words) / length))
    for first in {round(number * last / max(anchor_count - 1, 1)) for number in range(anchor_count)}:
        key, prefix_length = "".join(words[first : first + length]), sum(map(len, words[:first]))
        hits = [
            hit
            for span in ranges
            for hit in islice(index.iter_positions(key, *span, check_cancelled), _MAX_ANCHOR_HIT_COUNT)
        ]
        for hit in hits:
            region = (hit - prefix_length) // 40
            starts_by_region.setdefault(region, max(hit - prefix_length, index.find_segment(hit)[0]))
            votes[region] += 1000 // len(hits) + 1
    return [starts_by_region[region] for region, _ in votes.most_common(_MAX_CANDIDATE_COUNT)]


def _compare_words(index: Index, words: list[str], position: int) -> SimilarPassage | None:
    key = "".join(words)
    first, last = index.find_segment(position)
    if index.key.startswith(key, position):
        return SimilarPassage(
            1, index.get_word_at(position).start, index.get_word_at(position + len(key) - 1).end, True
        )
    padding = 30 + len(key) // 3
    nearby_words = _split_unspaced_words(
        index.get_words_between(max(position - padding, first), min(position + len(key) + padding, last))
    )
    blocks = [opcode for opcode in Indel.opcodes(words, [word.key for word in nearby_words]) if opcode.tag == "equal"]
    # An isolated word far from the other matches is a coincidence.
    for edge, inner in ((0, 1), (-1, -2)):
        while len(blocks) > 1 and blocks[edge].src_end - blocks[edge].src_start == 1:
            a, b = sorted((blocks[edge], blocks[inner]), key=lambda block: block.src_start)
            if b.dest_start - a.dest_end <= b.src_start - a.src_end + 2:
                break
            del blocks[edge]
    shared_words = [word for block in blocks for word in words[block.src_start : block.src_end]]
    content_words = [word for word in words if word not in COMMON_WORDS]
    shared_content_count = sum(word not in COMMON_WORDS for word in shared_words)
    if len(shared_words) < max(2, 0.45 * len(words)) or shared_content_count < 0.4 * len(content_words):
        return None
    start = max(blocks[0].dest_start - blocks[0].src_start, 0)
    end = min(blocks[-1].dest_end + len(words) - blocks[-1].src_end, len(nearby_words))
    similarity = len(shared_words) / max(len(words), end - start)
    if blocks[0].src_start > len(words) / 3:
        similarity -= 0.15  # of two separate halves, prefer the first
    return SimilarPassage(similarity, nearby_words[start].start, nearby_words[end - 1].end, False)


def _split_unspaced_words(words: list[Word]) -> list[Word]:
    return [
        replace(word, key=unit, start=word.start + offset, end=word.start + offset + 1) if unit != word.key else word
        for word in words
        if word.key != BREAK
        for offset, unit in enumerate(_split_unspaced([word.key]))
    ]


def find_best_passages(
    index: Index, phrase: Phrase, max_count: int, check_cancelled: CancellationCheck
) -> list[tuple[float, Span]]:
    """Return the passages with the most content words of `phrase`, in any order or inflection, with that fraction."""
    terms = list(dict.fromkeys(_SUFFIX.sub("", word) for word in phrase.words if word not in COMMON_WORDS))
    terms = sorted(terms, key=len, reverse=True)[:_MAX_TERM_COUNT]
    regions: dict[int, dict[str, Word]] = defaultdict(dict)
    weights = {}
    for term in terms:
        hit_count = 0
        for position in islice(index.iter_positions(term, 0, len(index.key), check_cancelled), _MAX_TERM_HIT_COUNT):
            check_cancelled()
            word = index.get_word_at(position)
            if word.position == position and len(word.key) - len(term) <= (4 if len(term) > 3 else 1):
                hit_count += 1
                for region in (position // _PASSAGE_LENGTH, position // _PASSAGE_LENGTH + 1):
                    regions[region].setdefault(term, word)
        weights[term] = 1 / math.log(2 + hit_count)
    passages: list[tuple[float, Span]] = []
    for words in sorted(regions.values(), key=lambda words: -sum(weights[term] for term in words)):
        start, end = min(word.start for word in words.values()), max(word.end for word in words.values())
        if len(passages) == max_count or len(words) <= len(terms) / 3:
            break
        if all(end < other[0] or start > other[1] for _, other in passages):
            passages.append((len(words) / len(terms), (start, end)))
    return passages
