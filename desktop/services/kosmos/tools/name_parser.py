"""Splits a name into its words, titles and suffixes. Some words are a suffix in one name and a surname in another."""

import re
import unicodedata
from collections.abc import Iterator, Set
from dataclasses import dataclass
from enum import Enum, auto

from desktop.text_analysis.words import fold_letters

_WORD = re.compile(r"(?:[^\W\d_]\.){2,}|[^\W_]+(?:['’ʼ`][^\W_]+)*")  # L.L.C. and O'Neil are one word each
# “Al”, “In” and “Re” alone are names, or parts of one.
_IGNORED_PHRASE = re.compile(r"['’]s\b|\bet\.? al\b|(?<![\w-])in re\b(?=:?\s+\w)|\bre:", re.IGNORECASE)
_UNACCENTED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})
# fmt: off
_TITLES = frozenset("mr mrs ms miss mx dr prof hon".split())  # noqa: SIM905
_STOP_WORDS = _TITLES | frozenset("esq the and of v vs versus in re".split())  # noqa: SIM905
_PERSON_SUFFIXES = frozenset("jr sr ii iii iv md phd cpa".split())  # noqa: SIM905
_COMPANY_SUFFIXES = frozenset("""
    inc incorporated llc llp lllp lp ltd limited corp corporation co company pc pllc plc pa na gmbh ag sa bv
""".split())  # noqa: SIM905
_COMPANY_WORDS = frozenset("""
    properties property group holdings partners associates services insurance bank trust estate law firm office
    county city state court national international management construction family matter marriage
""".split())  # noqa: SIM905
# The words above that are also people's names.
_HOMOGRAPHS = frozenset("co na pa sa ag ii iv md hon in re the miss ms law bank court".split())  # noqa: SIM905
# fmt: on
_SUFFIXES = _PERSON_SUFFIXES | _COMPANY_SUFFIXES
_GENERIC_WORDS = _STOP_WORDS | _SUFFIXES | _COMPANY_WORDS
_COMPANY_MARKERS = (_COMPANY_WORDS | _COMPANY_SUFFIXES) - _HOMOGRAPHS


class _Kind(Enum):
    WORD = auto()
    OPTIONAL = auto()  # a word of the name, or else a suffix or title: “Ana Co” and “Acme Co” look alike
    SUFFIX = auto()
    STOP_WORD = auto()


@dataclass(frozen=True)
class NameToken:
    word: str  # without case or accents
    text: str  # as typed
    is_optional: bool = False
    precedes_comma: bool = False
    may_be_surname: bool = False  # although it is generic

    @property
    def is_generic(self) -> bool:
        """Whether sharing only this word says nothing, unless it is a surname."""
        return self.word in _GENERIC_WORDS


@dataclass(frozen=True)
class Name:
    tokens: tuple[NameToken, ...]  # without titles and suffixes
    suffixes: frozenset[str]

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(token.word for token in self.tokens)

    @property
    def surname(self) -> NameToken:
        """Raises IndexError if there are no `tokens`."""
        return next((token for token in self.tokens[:4] if token.precedes_comma), self.tokens[-1])

    @property
    def may_be_company(self) -> bool:
        return bool(self.suffixes & _COMPANY_SUFFIXES or (_COMPANY_WORDS | _COMPANY_SUFFIXES).intersection(self.words))

    def drop_optional_tokens(self, retained_words: Set[str] = frozenset()) -> Name:
        """Move each optional token that is not in `retained_words` to `suffixes`."""
        tokens = tuple(token for token in self.tokens if not token.is_optional or token.word in retained_words)
        dropped_words = set(self.words).difference(token.word for token in tokens)
        return Name(tokens, self.suffixes | dropped_words) if tokens else self


@dataclass(frozen=True)
class _Occurrence:
    """A word with its neighbors and the punctuation on each side. A missing neighbor is an empty string."""

    word: str
    text: str
    previous_word: str
    next_word: str
    separator_before: str
    separator_after: str

    @property
    def is_in_company_name(self) -> bool:
        return self.previous_word in _COMPANY_MARKERS or self.next_word in _COMPANY_MARKERS


def parse_name(text: str) -> Name:
    text = _IGNORED_PHRASE.sub("", unicodedata.normalize("NFC", text))
    classified = [(occurrence, _classify_word(occurrence)) for occurrence in _iter_occurrences(text)]
    retained = [(occurrence, kind) for occurrence, kind in classified if kind in (_Kind.WORD, _Kind.OPTIONAL)]
    tokens: list[NameToken] = []
    for occurrence, kind in retained or classified:
        if occurrence.text.endswith("."):
            tokens += [NameToken(initial, initial) for initial in occurrence.word]
            continue
        is_abbreviation = occurrence.text.isupper() and occurrence.word in _SUFFIXES and not text.isupper()
        may_be_surname = occurrence.word in _HOMOGRAPHS and not (is_abbreviation or occurrence.is_in_company_name)
        precedes_comma = occurrence.separator_after.startswith(",")
        tokens.append(
            NameToken(occurrence.word, occurrence.text, kind is _Kind.OPTIONAL, precedes_comma, may_be_surname)
        )
    return Name(tuple(tokens), frozenset(occurrence.word for occurrence, kind in classified if kind is _Kind.SUFFIX))


def _iter_occurrences(text: str) -> Iterator[_Occurrence]:
    texts, separators = _WORD.findall(text), _WORD.split(text)
    words = ["", *(fold_letters(word).translate(_UNACCENTED) for word in texts), ""]
    for index, word_text in enumerate(texts):
        previous_word, word, next_word = words[index : index + 3]
        yield _Occurrence(word, word_text, previous_word, next_word, separators[index], separators[index + 1])


def _classify_word(occurrence: _Occurrence) -> _Kind:
    word = occurrence.word
    if word not in _SUFFIXES and word not in _STOP_WORDS:
        return _Kind.WORD
    usual_kind = _Kind.SUFFIX if word in _SUFFIXES else _Kind.STOP_WORD
    if word not in _HOMOGRAPHS or occurrence.text.endswith("."):  # as in N.A.
        return usual_kind
    is_dotted, is_last = occurrence.separator_after.startswith("."), not occurrence.next_word
    is_title = word in _TITLES and is_dotted and not is_last  # or a surname that ends a sentence
    if occurrence.previous_word in _TITLES and (is_last or not occurrence.text.islower()):
        return _Kind.OPTIONAL if is_title else _Kind.WORD  # Mr. Na
    if not occurrence.previous_word and (word in _SUFFIXES or occurrence.separator_after.startswith(",")):
        return _Kind.WORD  # Na, Tae-yang
    if word in _SUFFIXES:
        is_conjoined = occurrence.previous_word == "and" or "&" in occurrence.separator_before
        is_company = occurrence.previous_word in _COMPANY_MARKERS or (word == "co" and (is_dotted or is_conjoined))
        return _Kind.SUFFIX if is_company else _Kind.OPTIONAL
    if is_last:
        return _Kind.STOP_WORD if "," in occurrence.separator_before else _Kind.OPTIONAL  # “Holly, Ms.”; “Alice Hon”
    is_hyphenated = "-" in (occurrence.separator_before, occurrence.separator_after)
    is_name_like = word in ("hon", "in", "re") and not is_dotted and (is_hyphenated or not occurrence.text.islower())
    return _Kind.OPTIONAL if is_name_like else _Kind.STOP_WORD
