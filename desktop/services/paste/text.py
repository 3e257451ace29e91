"""Reversal of the formatting that e-mail, chat and word processors apply to text."""

import re

from desktop.core.network.address import INVISIBLE_CHARACTERS

_ASCII_PUNCTUATION = str.maketrans(
    dict.fromkeys("“”„‟″«»＂", '"') | dict.fromkeys("‘’‚‛′", "'") | dict.fromkeys("‐‑‒−", "-") | {"…": "..."}
)
_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;]*[mK]")  # in a terminal's saved output
_FENCE = re.compile(r"^(?:```|~~~)[a-z]{0,12}$|```", re.MULTILINE)


def normalize_paste(text: str) -> str:
    """Normalize quotes and spaces; remove blank lines, reply prefixes, code fences and invisible characters.

    En and em dashes are preserved: whether one replaces `-` or `--` depends on the token that contains it.
    """
    lines = INVISIBLE_CHARACTERS.sub("", _ANSI_ESCAPE.sub("", text)).translate(_ASCII_PUNCTUATION).splitlines()
    lines = [_FENCE.sub("", " ".join(line.split()).lstrip("> ")).strip() for line in lines]
    return "\n".join(filter(None, lines))
