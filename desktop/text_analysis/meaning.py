"""Words whose omission or replacement reverses a sentence. English only, and never used to confirm a quotation."""

import re

_NEGATION = re.compile(
    r"\b(?:no|not|never|none|nor|neither|nobody|nothing|nowhere|cannot|without|non|nope|hardly|scarcely|unable|"
    r"barely|rarely|seldom|\w+n['’]t|(?:huh|uh)-uh)\b(?!\.? ?\d)|\b(?:not|never|without)\b",
    re.IGNORECASE,
)
_QUALIFIER = re.compile(
    r"\b(?:unless|except|only|if|whether|provided (?:that|however)|alleged(?:ly)?|den(?:y|ies|ied)|refused?|failed|"
    r"doubt(?:s|ed)?|false(?:ly)?|untrue|almost|maybe|perhaps|possibly|probably)\b",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"\d+(?:[.,]\d+)*|\b(?:zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w{3,5}teen|"
    r"(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand|million|billion)\b"
)
_NEGATIVE_PREFIXES = ("un", "in", "im", "il", "ir", "non", "dis", "mis")
_ANTONYMS = [
    tuple(re.compile(rf"\b(?:{side})\b") for side in pair.split("/"))
    for pair in (
        "before|prior|earlier|early/after|later|late",
        "more|greater|most|higher|above|over/less|fewer|least|lower|below|under",
        "shall|must|will|required/may|might|optional", "all|every|always/some|few|sometimes|rarely", "and/or",
        "true|correct|right/false|wrong", "left/right", "guilty/innocent", "open(?:ed)?/closed?|shut", "on/off",
        "admit\\w*|grant\\w*|accept\\w*|approv\\w*|agree\\w*|allow\\w*|permit\\w*/den(?:y|i)\\w*|reject\\w*|refus\\w*|"
        "prohibit\\w*|forbid\\w*|barred",
        "increas\\w*|rose|raised?/decreas\\w*|reduc\\w*|fell|lowered", "includ\\w*/exclud\\w*", "won/lost",
        "affirm\\w*|sustain\\w*/revers\\w*|overrul\\w*", "bought|buy\\w*/sold|sell\\w*", "safe/dangerous",
        "remember\\w*|recall\\w*/forg[eo]t\\w*", "plaintiffs?/defendants?", "landlords?|lessors?/tenants?|lessees?",
        "red/green", "present/absent", "valid/void", "first/last", "pass(?:ed)?/fail(?:ed)?",
    )
]  # fmt: skip
COMMON_WORDS = frozenset(
    """a an and are as at be been but by did do does for from had has have he her his how i in is it its me my of on or
    q s she so t that the their them they this to was we were what when where which who why with you your""".split()  # noqa: SIM905
)
_PRONOUNS = frozenset(["him", "us", "our", "these", "those", "there", "here", "hers", "mine", "am"])


def find_negations(text: str) -> list[str]:
    return _NEGATION.findall(text)


def find_qualifiers(text: str) -> list[str]:
    return _QUALIFIER.findall(text)


def has_content_change(original: str, substitute: str) -> bool:
    """Return whether `substitute` changes more of `original` than a pronoun or an inflection."""
    old_words, new_words = (re.findall(r"\w+", text.lower()) for text in (original, substitute))
    content_words = [word for word in old_words if word not in COMMON_WORDS and word not in _PRONOUNS]
    return any(all(word[:4] != other[:4] for other in new_words) for word in content_words)


def is_contradiction(original: str, substitute: str) -> bool:
    """Return whether `substitute` contradicts `original` by a negation, a number or an antonym."""
    original, substitute = original.lower(), substitute.lower()
    if len(find_negations(original)) != len(find_negations(substitute)):
        return True
    old_numbers, new_numbers = (set(_NUMBER.findall(text.replace(",", ""))) for text in (original, substitute))
    if old_numbers and new_numbers and not (old_numbers <= new_numbers or new_numbers <= old_numbers):
        return True
    old_words, new_words = (set(re.findall(r"\w+", text)) for text in (original, substitute))
    old_words, new_words = old_words - new_words, new_words - old_words
    for words, other_words in ((old_words, new_words), (new_words, old_words)):
        if any(prefix + word in other_words for word in words if len(word) > 3 for prefix in _NEGATIVE_PREFIXES):
            return True
        if any(
            pattern.search(" ".join(words)) and antonym_pattern.search(" ".join(other_words))
            for pattern, antonym_pattern in _ANTONYMS
        ):
            return True
    return False
