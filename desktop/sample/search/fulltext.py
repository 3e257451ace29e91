"""Matches and ranks texts within the limits of a PostgreSQL `tsvector`.

https://www.postgresql.org/docs/15/textsearch-limitations.html
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from desktop.sample.search.query import Term, alternatives
from desktop.sample.search.words import numbered_words

MAX_CHARACTERS = 900_000
LAST_POSITION = 16_383  # every later word is given this one, so no phrase is found there
MAX_POSITIONS_OF_A_WORD = 255
_TITLE_WEIGHT = 1.0
_BODY_WEIGHT = 0.1

_Index = dict[str, dict[int, float]]  # a stem's positions, each with its weight


@lru_cache(maxsize=2048)  # by content, so a record edited in place is never stale
def _index(title: str, body: str) -> _Index:
    index: _Index = {}
    title_words = numbered_words(title)
    body_start = title_words[-1][0] if title_words else 0
    body_words = numbered_words(body[:MAX_CHARACTERS])
    for words, start, weight in ((title_words, 0, _TITLE_WEIGHT), (body_words, body_start, _BODY_WEIGHT)):
        for position, stem in words:
            positions = index.setdefault(stem, {})
            if len(positions) < MAX_POSITIONS_OF_A_WORD:
                positions[min(start + position, LAST_POSITION)] = weight
    return index


def _occurs(term: Term, index: _Index) -> bool:
    (first_position, first_stem), *others = term.words
    return any(
        all(start + position - first_position in index.get(stem, ()) for position, stem in others)
        for start in index.get(first_stem, ())
    )


def _rank(terms: list[Term], index: _Index) -> float:
    """Like `ts_rank_cd`: each shortest stretch that has all the words adds to it, so repeats beat a title."""
    stems = {stem for term in terms if not term.negated for _, stem in term.words}
    places = sorted((position, weight, stem) for stem in stems for position, weight in index[stem].items())
    latest: dict[str, int] = {}
    rank, counted_start = 0.0, -1
    for end, (position, _, stem) in enumerate(places):
        latest[stem] = end
        start = min(latest.values())
        if len(latest) == len(stems) and start != counted_start:
            stretch = places[start : end + 1]
            other_words = max(position - places[start][0] - (end - start), 0)
            rank += len(stretch) / sum(1 / weight for _, weight, _ in stretch) / (1 + other_words)
            counted_start = start
    return rank


def search[T](query: str, texts: Iterable[tuple[T, str, str]]) -> list[T]:
    """The items of `texts` (an item, its title and its body) that match, best first."""
    choices = alternatives(query)
    ranked = []
    for item, title, body in texts:
        index = _index(title, body)
        if met := [terms for terms in choices if all(_occurs(term, index) != term.negated for term in terms)]:
            ranked.append((sum(_rank(terms, index) for terms in met), item))
    return [item for _, item in sorted(ranked, key=lambda entry: -entry[0])]


@lru_cache(maxsize=50_000)  # a large firm has more contacts than `_index` holds
def _stems_of_row(text: str) -> frozenset[str]:
    return frozenset(stem for _, stem in numbered_words(text))


def search_prefixes[T](query: str, texts: Iterable[tuple[T, str]]) -> list[T]:
    """The items whose text has a word starting with each word of the query. There are no operators."""
    prefixes = [stem for _, stem in numbered_words(query)]
    return [
        item
        for item, text in texts
        if prefixes and all(any(stem.startswith(prefix) for stem in _stems_of_row(text)) for prefix in prefixes)
    ]


def excerpt(query: str, body: str, length: int, emphasis: str = "") -> str:
    """`length` words from just before the first match, or the opening when only the title matched."""
    wanted = {stem for _, stem in numbered_words(query)}
    words = body.split()
    # Few words can match, so only those that start like a wanted stem are stemmed.
    starts = re.compile("|".join(re.escape(stem[:-1]) for stem in wanted), re.IGNORECASE)
    matching = {word for word in set(words) if starts.search(word) and wanted & _index("", word).keys()}
    first = next((number for number, word in enumerate(words) if word in matching), 0)
    shown = words[max(first - length // 3, 0) :][:length]
    return " ".join(f"{emphasis}{word}{emphasis}" if word in matching else word for word in shown)
