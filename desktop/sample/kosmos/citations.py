"""The abbreviated document name in a highlight's citation. Several documents can share one."""

import re

_ABBREVIATIONS = {"deposition": "Dep.", "exhibit": "Ex.", "letter": "Ltr.", "transcript": "Tr.", "of": "", "the": ""}
_OMITTED_WORDS = ("a", "and", "for", "in", "on")
_MIN_TRUNCATED_LENGTH = 8


def _abbreviate_word(word: str) -> str:
    base_word = word.lower().removesuffix("'s").rstrip("'.")
    if base_word in _OMITTED_WORDS:
        return ""
    default = f"{base_word[:3].capitalize()}." if len(base_word) >= _MIN_TRUNCATED_LENGTH else word
    abbreviation = _ABBREVIATIONS.get(base_word, default)
    is_possessive = abbreviation not in (word, "") and word.lower().endswith("'s")
    return abbreviation.removesuffix(".") + "'s" if is_possessive else abbreviation


def abbreviate_name(name: str, is_generation_d: bool) -> str:
    """Generation D also truncates each long word: "Police Collision Report" becomes "Police Col. Report"."""
    if is_generation_d:
        words = map(_abbreviate_word, re.findall(r"[\w.'&/]+|[,;]", name))
        return re.sub(r" (?=[,.;&])", "", " ".join(filter(None, words)))
    return " ".join(filter(None, (_ABBREVIATIONS.get(word.lower(), word) for word in re.findall(r"[\w.'&/]+", name))))
