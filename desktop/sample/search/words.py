"""Splits text into the numbered words that PostgreSQL's `english` configuration indexes."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

# fmt: off
_STOP_WORDS = frozenset("""
    a about above after again against all am an and any are as at be because been before being below between both but
    by can did do does doing don down during each few for from further had has have having he her here hers herself him
    himself his how i if in into is it its itself just me more most my myself no nor not now of off on once only or
    other our ours ourselves out over own s same she should so some such t than that the their theirs them themselves
    then there these they this those through to too under until up very was we were what when where which while who
    whom why will with you your yours yourself yourselves
""".split())  # noqa: SIM905
# fmt: on
_NAME = r"[a-z0-9]+(?:[._-][a-z0-9]+){0,20}"
_HOST = rf"{_NAME}\.[a-z]{{2,}}(?![a-z0-9])"
_WORD = r"\d*[^\W\d_][^\W_]*"
_TOKEN = re.compile(
    rf"""
      </?[a-z][^<>]*>                                       # looks like an HTML tag, so is skipped
    | (?:
          (?:{_NAME}@)?{_HOST}                              # an address, or most file names
        | (?:[a-z0-9]+/|\d*[a-z][a-z0-9]*\.|/)[a-z0-9_][a-z0-9_-]*(?:[./][a-z0-9_][a-z0-9_-]*)*  # a path
        | [-+]\d+(?:\.\d+)? | \d+(?:\.\d+)+
      )
    | (?P<hyphenated>{_WORD}(?:-{_WORD})+)
    | [^\W_]+
    """,
    re.VERBOSE,
)


def _tokens(text: str) -> Iterator[str]:
    for token in _TOKEN.finditer(text.lower()):
        if not token[0].startswith("<"):
            yield token[0]
        if token["hyphenated"]:
            yield from token[0].split("-")


def _stems(words: Iterable[str]) -> dict[str, str]:
    """SQLite's Porter stemmer, a close relative of PostgreSQL's. Numbers and file names stay whole."""
    plain = [word for word in words if word.isascii() and word.replace("-", "").isalpha()]
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE words USING fts5(word, tokenize=\"porter ascii tokenchars '-'\")")
        index.execute("CREATE VIRTUAL TABLE stems USING fts5vocab(words, instance)")
        index.executemany("INSERT INTO words (rowid, word) VALUES (?, ?)", enumerate(plain))
        return {plain[row]: stem for row, stem in index.execute("SELECT doc, term FROM stems")}


def numbered_words(text: str) -> list[tuple[int, str]]:
    """Each stem with its position, from 1. A stop word takes a position and is left out."""
    tokens = list(_tokens(text))
    stems = _stems(set(tokens))
    return [(position, stems.get(word, word)) for position, word in enumerate(tokens, 1) if word not in _STOP_WORDS]
