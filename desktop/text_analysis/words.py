"""Text normalization for matching. Letters and digits must be equal; the typesetting between them may vary."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

WORD = re.compile(r"[^\W_\u02bc]+")
SOFT_HYPHEN = "\xad"
_ACCENTS = re.compile("[\u0300-\u036f]")
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"  # Thai, Chinese, Japanese
_UNSPACED = re.compile(f"[{UNSPACED}]")
_HYPHENATION = re.compile(r"[-\u2010\xad][ \t\r]*\n\s*|\xad")
_PUNCTUATION_TABLE = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u02bc`\u2032", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u2033", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212\xad", "-")
    | {"·": " "}
)
_CONTROL = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\ud800-\udfff]")  # includes surrogates
_OPENING_QUOTE = re.compile(r"(?<![^\s(\[—-])['\"‘“](?=\S)")


class _LetterFoldingTable(dict[int, str | None]):
    def __missing__(self, code: int) -> str | None:
        character = chr(code)
        if not WORD.match(character):
            folded = None
        elif unicodedata.category(character) == "No":  # 10² is not 102
            folded = character
        else:
            unaccented = _ACCENTS.sub("", unicodedata.normalize("NFKD", character).casefold())
            folded = "".join(WORD.findall(unicodedata.normalize("NFC", unaccented))) or character
        if code < 0x10000:
            self[code] = folded
        return folded


_LETTER_FOLDING_TABLE = _LetterFoldingTable()
_OTHER_LETTER = re.compile(r"[^\x00-\x7f\W]")
_NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())


def fold_letters(text: str) -> str:
    """Return the letters and digits of `text`, without case, accents or ligatures."""
    if text.isascii() or not _OTHER_LETTER.search(text):  # several times as fast
        return text.encode("ascii", "ignore").translate(None, _NOT_ALPHANUMERIC).lower().decode()
    return text.translate(_LETTER_FOLDING_TABLE)


def remove_invisible(text: str) -> str:
    """Remove format characters. A control character may be an unreadable letter, so it becomes U+FFFD."""
    text = _CONTROL.sub("\ufffd", text)
    if text.isascii():
        return text
    return "".join(
        character for character in text if character == SOFT_HYPHEN or unicodedata.category(character) != "Cf"
    )


def is_unspaced(character: str) -> bool:
    return bool(_UNSPACED.match(character))


@lru_cache(maxsize=4096)
def normalize_punctuation(gap: str) -> str:
    """Return `gap` with one form each of dash, quotation mark and space."""
    gap = unicodedata.normalize("NFKC", _ACCENTS.sub("", remove_invisible(gap)).translate(_PUNCTUATION_TABLE))
    return re.sub(r"\s+", " ", re.sub(r"-(?:\s*-)+", "--", re.sub("_+", "_", gap))).replace("''", '"')


def get_gap_variants(gap: str, left: str, right: str, has_unit_marks: bool = False) -> frozenset[str]:
    """Return the normalized forms of `gap` between characters `left` and `right`. Gaps match if they share one."""
    is_unspaced_script = not (left + right).isascii() and (is_unspaced(left) or is_unspaced(right))
    return _compute_gap_variants(gap, left.isdigit(), right.isdigit(), is_unspaced_script, has_unit_marks)


@lru_cache(maxsize=4096)
def _compute_gap_variants(
    gap: str, digit_before: bool, digit_after: bool, is_unspaced_script: bool, has_unit_marks: bool
) -> frozenset[str]:
    if _HYPHENATION.fullmatch(remove_invisible(gap)):
        return frozenset(["-"] if digit_before or digit_after else ["-", ""])
    spaced = normalize_punctuation(gap)
    punctuation = spaced.replace(" ", "").replace("--", "-")
    if not punctuation:
        return frozenset(["" if is_unspaced_script else spaced])
    if digit_after and (spaced.endswith(" .") or (digit_before and spaced in (".", ",", ":"))):
        return frozenset([f"{punctuation}0"])  # part of the number: “1,000” is not “1, 000”
    if not (has_unit_marks and digit_before):
        # Nested quotation marks become single ones, and may move past a comma.
        unquoted = punctuation.replace('"', "").replace("'", "")
        punctuation = unquoted + "'" * (len(unquoted) < len(punctuation))
    return frozenset([punctuation])


@dataclass(frozen=True)
class Phrase:
    """A normalized search phrase."""

    words: list[str]
    key: str  # the concatenated words
    gaps: dict[int, str]  # keyed by the position in `key` that each gap precedes
    leading_text: str
    trailing_text: str
    has_unit_marks: bool  # no nested quotation opens, so 5' and 5" are measurements

    @classmethod
    def from_text(cls, text: str) -> Phrase:
        words: list[str] = []
        gaps: dict[int, str] = {}
        position = end = 0
        for match in WORD.finditer(text):
            gaps[position] = text[end : match.start()]
            words.append(fold_letters(match[0]))
            position, end = position + len(words[-1]), match.end()
        return cls(words, "".join(words), gaps, gaps.pop(0, ""), text[end:], not _OPENING_QUOTE.search(text))


def format_single_line(text: str) -> str:
    """Return `text` as one line for display. A word split across lines keeps its hyphen."""
    return " ".join(remove_invisible(text).replace("·", " ").replace(SOFT_HYPHEN, "-").split())


def truncate_middle(text: str, max_length: int) -> str:
    return (
        text
        if len(text) <= max_length
        else f"{text[: max_length // 2].rstrip()} [cut] {text[-max_length // 2 :].lstrip()}"
    )
