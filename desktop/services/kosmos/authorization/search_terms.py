"""Query terms for Kosmos's search within a matter, which is PostgreSQL's English full-text search."""

import re
from collections.abc import Iterable

# PostgreSQL gives each of these a position in the index, but no entry.
STOP_WORDS = frozenset(
    """
    a about above after again against all am an and any are as at be because been before being below between both but
    by can did do does doing don down during each few for from further had has have having he her here hers herself him
    himself his how i if in into is it its itself just me more most my myself no nor not now of off on once only or
    other our ours ourselves out over own s same she should so some such t than that the their theirs them themselves
    then there these they this those through to too under until up very was we were what when where which while who
    whom why will with you your yours yourself yourselves
    """.split()  # noqa: SIM905
)
# A query without an indexed word matches nothing. With this term added, it matches every record instead.
MATCH_ALL = "-zqxjzqxj"

_WORD = r"[^\W_]+"
# PostgreSQL's tokens. A URL takes three positions, and a hyphenated word takes one for itself and one for each part.
_TOKEN = (
    r"(?P<url>(?:https?://)?(?:[\w-]{1,63}\.){1,8}[a-z]{2,24}/[^\s<>\"]+)|https?://|&#?\w{1,10};"
    r"|(?P<compound>[\w.-]{1,64}@[\w-]+(?:\.[\w-]+)+|[a-z0-9]+(?:/[a-z0-9_][\w.-]*)+|\d+(?:\.\d+)+"
    r"|\d*[a-z][a-z0-9]*(?:\.[a-z0-9]+)+)"
    r"|(?P<hyphenated>\d*[^\W\d_][^\W_]*(?:-\d*[^\W\d_][^\W_]*)+)|(?P<word>[^\W_]+)"
)


def quote_phrase(text: str) -> str:
    """Only inside quotation marks is `text` tokenized as the index tokenizes it, with no operators."""
    return '"' + " ".join(text.replace('"', " ").split()) + '"'


def strip_subject_prefixes(subject: str) -> str:
    """Return the part of `subject` that replies and forwards keep."""
    prefixes = r"^(?:(?:re|fwd?):\s*|\[[^]]*\]\s*)*(?:\(no subject\)$)?"
    return re.sub(prefixes, "", subject.strip(), flags=re.IGNORECASE)


def strip_tags(text: str) -> str:
    """Remove what Kosmos removes before indexing: HTML tags, and with them addresses in angle brackets."""
    return re.sub(r"<[a-zA-Z/!?][^<>]*>", "", text)


def split_words(text: str) -> list[str]:
    return re.findall(_WORD, text.lower())


def list_indexed_words(text: str) -> list[str]:
    """Return the distinct words of `text` that are not stop words, in order."""
    return [word for word in dict.fromkeys(split_words(text)) if word not in STOP_WORDS]


def extract_letters(text: str) -> str:
    """Return the lowercase letters and digits of `text`, for comparisons that ignore spacing and punctuation."""
    return "".join(split_words(text))


def tokenize_as_index(text: str, max_count: int = 1000) -> list[str]:
    """Return the first tokens of `text`, each at the position that Kosmos's index probably gives it."""
    tokens: list[str] = []
    for token in re.finditer(_TOKEN, text[: 20 * max_count].lower()):
        if token["url"]:
            tokens += ["", "", ""]
        elif token["hyphenated"]:
            tokens += ["", *token[0].split("-")]
        elif token.lastgroup:
            tokens.append(token[0])
    return tokens[:max_count]


def estimate_stem(word: str) -> str:
    """Return a prefix of `word` that the other words with its stem most likely share."""
    return word if word.isdecimal() else word[: max(3, len(word) - 4)]


def build_exclusions(words: Iterable[str], text: str) -> list[str]:
    """Return a negated term for each of `words` that `text` lacks in every inflection."""
    own_words = f" {' '.join(set(split_words(text)))} "
    return [
        f"-{word}"
        for word in dict.fromkeys(words)
        if f" {estimate_stem(word)}{' ' if word.isdecimal() else ''}" not in own_words
    ]
