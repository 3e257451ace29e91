"""Handles, which identify single records in rules, such as doc:7 and thread:19ab3f."""

import re

from desktop.core.network.address import INVISIBLE_CHARACTERS

_THREAD_PATTERN = re.compile(r"\[?(?:thread[: ] ?)?([^\s\[\]/\\:.,][^\s\[\]/\\:,]{0,254}?)\]?[.,]?", re.IGNORECASE)


def format_document_handle(document_id: int) -> str:
    return f"doc:{document_id}"


def parse_thread_handle(text: str) -> str:
    """Return the handle for `text`, a bare thread key or a handle as Claude displays it. Raises ValueError."""
    match = _THREAD_PATTERN.fullmatch(INVISIBLE_CHARACTERS.sub("", text).strip())
    if not match or not match[1].isprintable() or match[1].lower() == "thread":
        raise ValueError("a thread's key is one word, such as 19ab3f")
    return f"thread:{match[1]}"
