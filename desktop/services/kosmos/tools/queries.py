"""Converts names and phrases to queries for Kosmos's searches."""

import re
from dataclasses import dataclass

_TERM = re.compile(r'(-?)(?:"([^"]*)"?|([^\s"]+))')
_HYPHEN = re.compile(r"(?<=\w)-(?=\w)")


def strip_search_operators(name: str) -> str:
    """Return `name` as a practice search query. Punctuation inside a word stays, since Kosmos indexes it."""
    words = [re.sub(r"^[^\w/]+|\W+$", "", word) for word in name.replace('"', " ").split()]
    return " ".join(word for word in words if word and not re.match(r"(?i)or(?![\w-])", word))


@dataclass(frozen=True)
class PhraseQuery:
    words: str  # the query sent to Kosmos
    alternatives: list[list[str]]  # a document matches if it has every phrase of one of these


def normalize_quotes(query: str) -> str:
    """Replace curly quotes, which Kosmos treats as punctuation and not as phrase delimiters."""
    return re.sub("[“”„]", '"', query)


def parse_phrase_query(query: str) -> PhraseQuery | None:
    """Return None if `query` has no phrase or hyphenated word, and so needs no word positions."""
    groups: list[tuple[list[str], list[str]]] = [([], [])]
    for term in _TERM.finditer(query):
        words, phrases = groups[-1]
        text = term[2] or term[3] or ""
        if term[0].lower() == "or":
            groups.append(([], []))
        elif term[1] or not (len(text.split()) > 1 or _HYPHEN.search(text)):
            words.append(term[0])
        else:
            phrases.append(text)
            words += _split_phrase(text)
    phrase_groups = [(words, phrases) for words, phrases in groups if words and phrases]
    if not phrase_groups:
        return None
    return PhraseQuery(
        " or ".join(" ".join(words) for words, _ in phrase_groups), [phrases for _, phrases in phrase_groups]
    )


def _split_phrase(phrase: str) -> list[str]:
    """Return the words without operators. A number after a hyphen is dropped: the index stores it as negative."""
    words = []
    for word in re.sub(r"-{2,}|[–—]", " ", phrase).split():
        first, *segments = _HYPHEN.split(word.strip("-"))
        words += [first, *(segment for segment in segments if not segment[0].isdecimal())]
    return [word for word in words if re.sub(r"\W", "", word).lower() not in ("", "or")]
