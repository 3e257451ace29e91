"""Reads a query as `websearch_to_tsquery` does: words, "phrases", `or` and `-word`. None is a syntax error.

https://www.postgresql.org/docs/15/textsearch-controls.html#TEXTSEARCH-PARSING-QUERIES
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from desktop.sample.search.words import numbered_words

# A dash negates even across spaces, and a quote that is never closed runs to the end.
_OPERAND = re.compile(r'(?P<before>[-\s!&|()<]*)(?:"(?P<phrase>[^"]*)"?|(?P<word>[^-\s!&|()<"][^\s!&|()<":]*)|$)')
_OR = re.compile(r"[\s!&|()<]*or(?![-\w])(?=.\s*\S)", re.IGNORECASE | re.DOTALL)

_number_term_words = lru_cache(maxsize=4096)(numbered_words)  # long queries repeat their terms


@dataclass
class Term:
    """Stems that must stand at the same distances from each other as their positions here."""

    words: list[tuple[int, str]]
    negated: bool


def alternatives(query: str) -> list[list[Term]]:
    """A text matches when it satisfies every term of one alternative. Stop words alone give none."""
    found: list[list[Term]] = [[]]
    position = 0
    while position < len(query) and (operand := _OPERAND.match(query, position)):
        if words := _number_term_words(operand["phrase"] or operand["word"] or ""):
            found[-1].append(Term(words, negated=operand["before"].count("-") % 2 == 1))
        position = operand.end()
        if operator := _OR.match(query, position):
            found.append([])
            position = operator.end()
    return [terms for terms in found if terms]
