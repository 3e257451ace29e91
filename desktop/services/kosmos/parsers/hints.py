"""The line at the end of a listing in which Kosmos recommends its own tools."""

import re
from collections.abc import Callable

_TOOL_NAME = r"\b(?:add|assign|check|complete|delete|find|list|read|remove|search|set|update)(?:_[a-z]+)+\b"


def split_hint(text: str) -> tuple[str, str]:
    """Return `text` without its hint, and the hint: a last line that is no row and names a tool."""
    body, _, last_line = text.rstrip("\n").rpartition("\n")
    if body and re.match(rf"(?![-\s]).*?{_TOOL_NAME}", last_line):
        return body.rstrip("\n"), last_line
    return text, ""


def filter_hint(hint: str, is_available: Callable[[str], bool]) -> str:
    """Return the sentences of `hint` that name only tools for which `is_available` is true."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", hint)
    return " ".join(sentence for sentence in sentences if all(map(is_available, re.findall(_TOOL_NAME, sentence))))


def split_overflow_notice(text: str) -> tuple[str, int]:
    """Return a cross-matter listing without its closing notice, and the count of rows that Kosmos left out."""
    notice = re.search(r"\n\[(\d{1,9}) more[^\n\]]*\]\Z", text)
    return (text[: notice.start()], int(notice[1])) if notice else (text, 0)
