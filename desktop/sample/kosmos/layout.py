"""Small pieces of the plain text that Kosmos answers with."""

from collections.abc import Iterable


def optional(template: str, value: object) -> str:
    return template.format(value) if value else ""


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "..."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def dollars(amount: float) -> str:
    return f"{'-' if amount < 0 else ''}${abs(amount):,.2f}"


def listing(rows: Iterable[str], what: str, intro: str = "", outro: str = "") -> str:
    lines = [f"- {row}" for row in rows]
    return "\n".join(filter(None, [intro, *lines, outro])) if lines else f"No {what}."
