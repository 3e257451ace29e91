"""Fuzzy comparison of the names of people and companies."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from enum import IntEnum

from rapidfuzz import process
from rapidfuzz.distance import OSA, JaroWinkler

from desktop.services.kosmos.tools.name_parser import Name, NameToken, parse_name
from desktop.text_analysis.words import is_unspaced

MAX_JOINED_WORD_COUNT = 3
MAX_SEARCH_WORD_COUNT = 3
MIN_SIMILARITY = 0.88  # Hollie and Holly


class MatchLevel(IntEnum):
    NONE = 0
    ONE_WORD = 1  # such as Bob Smith and Robert Smith
    NEAR = 2
    SAME = 3


class NameIndex:
    """Narrows many texts to the few worth comparing with a name. It omits none that matches at any level."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts_by_word: dict[str, set[str]] = defaultdict(set)
        for text in set(texts):
            for word in parse_name(text).words:
                self._texts_by_word[word].add(text)

    def find_candidates(self, name: str) -> set[str]:
        query, vocabulary = parse_name(name), list(self._texts_by_word)
        concatenations = "".join(query.words), "".join(query.drop_optional_tokens().words)
        matches = {word for word in vocabulary if any(word in text for text in concatenations)}
        for word in query.words:
            if not _is_initial(word):
                matches.update(other for other in vocabulary if word in other)
                typos = process.extract_iter(word, vocabulary, scorer=OSA.distance, score_cutoff=1)
                similar_words = process.extract_iter(
                    word, vocabulary, scorer=JaroWinkler.similarity, score_cutoff=MIN_SIMILARITY
                )
                matches.update((match[0] for match in typos), (match[0] for match in similar_words))
        return {text for word in matches for text in self._texts_by_word[word]}


def compare_names(query_text: str, stored_text: str, *, is_person: bool = False) -> MatchLevel:
    """Compare two whole names. With `is_person`, sharing only a first name is no match."""
    query, stored = _parse_pair(query_text, stored_text)
    query_words, stored_words = _join_words(query.words, stored.words), _join_words(stored.words, query.words)
    if not (query_words and stored_words):
        return MatchLevel.NONE
    if sorted(query_words) == sorted(stored_words):
        return MatchLevel.SAME if query.suffixes == stored.suffixes else MatchLevel.NEAR
    if _matches_each_word(query_words, stored_words) or _matches_each_word(stored_words, query_words):
        return MatchLevel.NEAR
    significant_words = set(stored_words)
    if is_person and not _is_first_word_significant(query, stored):
        significant_words = {stored.surname.word, *stored_words[1:]}  # a double surname shares either half
    is_related = _shares_word(query, query_words, significant_words) or _shares_surname(query, [stored.surname])
    return MatchLevel.ONE_WORD if is_related else MatchLevel.NONE


def compare_name_to_title(query_text: str, title_text: str) -> MatchLevel:
    """Compare a name with any part of a longer title, such as a matter's."""
    query, title = _parse_pair(query_text, title_text)
    query_words, title_words = _join_words(query.words, title.words), _join_words(title.words, query.words)
    if not query_words:
        return MatchLevel.NONE
    if set(query_words) <= set(title_words):
        return MatchLevel.SAME if query.suffixes <= title.suffixes else MatchLevel.NEAR
    if _matches_each_word(query_words, title_words):
        return MatchLevel.NEAR
    is_related = _shares_word(query, query_words, set(title_words)) or _shares_surname(query, title.tokens)
    return MatchLevel.ONE_WORD if is_related else MatchLevel.NONE


def is_mentioned(query_text: str, prose: str) -> bool:
    """Return whether `prose` has every word of the name except initials, spelled the same."""
    query, parsed_prose = _parse_pair(query_text, prose)
    words = {word for word in query.words if not _is_initial(word)}
    return bool(words) and words <= set(parsed_prose.words)


def select_search_words(text: str) -> list[str]:
    """Return the words worth a search of their own, as typed and without accents: Kosmos distinguishes the two."""
    name = parse_name(text)
    tokens = [token for token in name.tokens if not _is_initial(token.word)]
    selected = [token for token in tokens if not token.is_generic or (token.may_be_surname and token is name.surname)]
    selected = selected or tokens
    if len(selected) > MAX_SEARCH_WORD_COUNT:
        selected = [*selected[: MAX_SEARCH_WORD_COUNT - 1], selected[-1]]
    return list(dict.fromkeys(form for token in selected for form in (token.text.lower(), token.word)))


def _parse_pair(first_text: str, second_text: str) -> tuple[Name, Name]:
    """Parse both names. An optional token stays only if the other name has that word, alone or within a compound."""
    first, second = parse_name(first_text), parse_name(second_text)
    return _resolve_optional_tokens(first, second), _resolve_optional_tokens(second, first)


def _resolve_optional_tokens(name: Name, other: Name) -> Name:
    joined_words = _join_words(name.words, other.words)
    return name.drop_optional_tokens(retained_words={*other.words, *(set(name.words) - set(joined_words))})


def _is_first_word_significant(query: Name, stored: Name) -> bool:
    """Return whether sharing the first word of `stored` says more than a first name does."""
    query_surname, stored_surname = query.surname.word, stored.surname.word
    is_misspelled = len(stored_surname) > 4 and OSA.distance(query_surname, stored_surname) <= 2
    return query.may_be_company or stored.may_be_company or is_misspelled or query_surname == stored.words[0]


def _is_initial(word: str) -> bool:
    return len(word) == 1 and not is_unspaced(word)


def _join_words(words: Sequence[str], other_words: Sequence[str]) -> list[str]:
    """Join adjacent `words` where `other_words` has them as one, as in De La Cruz and Delacruz."""
    joined_words, index = [], 0
    while index < len(words):
        counts = range(MAX_JOINED_WORD_COUNT, 1, -1)
        word_count = next((count for count in counts if "".join(words[index : index + count]) in other_words), 1)
        joined_words.append("".join(words[index : index + word_count]))
        index += word_count
    return joined_words


def _matches_each_word(words: list[str], other_words: list[str]) -> bool:
    """Return whether each of `words` has its own similar word in `other_words`, and not by initials alone."""
    unmatched, has_whole_word = list(other_words), False
    for word in sorted(words, key=lambda word: (word not in other_words, -len(word))):
        match = word if word in unmatched else next((other for other in unmatched if _is_similar(word, other)), None)
        if match:
            has_whole_word |= not _is_initial(word)
        else:
            same_letter = (other for other in unmatched if other[0] == word[0])
            match = next((other for other in same_letter if _is_initial(other) or _is_initial(word)), None)
        if match:
            unmatched.remove(match)
        elif not _is_initial(word):  # a middle initial is often omitted
            return False
    return has_whole_word


def _is_similar(first: str, second: str) -> bool:
    shorter, longer = (first, second) if len(first) <= len(second) else (second, first)
    if is_unspaced(shorter[0]):
        return shorter in longer
    if len(shorter) < 3 or shorter.isdecimal():
        return False
    is_typo = len(longer) > 3 and OSA.distance(first, second, score_cutoff=1) <= 1
    is_near = len(shorter) > 3 and JaroWinkler.similarity(first, second) >= MIN_SIMILARITY
    return longer.startswith(shorter) or is_typo or is_near


def _shares_word(query: Name, query_words: list[str], other_words: Set[str]) -> bool:
    generic_words = {token.word for token in query.tokens if token.is_generic}
    return any(
        word == other or (len(word) > 4 and OSA.distance(word, other, score_cutoff=1) <= 1)
        for word in query_words
        if not _is_initial(word) and word not in generic_words and not word.isdecimal()
        for other in other_words
    )


def _shares_surname(query: Name, other_tokens: Iterable[NameToken]) -> bool:
    """A generic word, such as Law or Na, counts as shared only where both names may use it as a surname."""
    surname = query.surname
    return surname.may_be_surname and any(token.word == surname.word and token.may_be_surname for token in other_tokens)
