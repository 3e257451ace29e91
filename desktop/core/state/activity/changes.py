"""Formats differences between two sets of limits as log details, and parses them back for reports.

Example: "writes off (was ask), blocked_matters added 7 9". An optional list is also reported as "on" or "off".
"""

import re
from collections.abc import Iterator, Mapping
from textwrap import shorten, wrap
from typing import Any, NamedTuple

from desktop.core.state.activity.schema import MAX_TEXT_LENGTH

_MAX_VALUE_LENGTH = 150
_CHANGE_PATTERN = re.compile(r"(\w+)(?: (\S+))?(?: (.*))?")


class LimitChange(NamedTuple):
    name: str
    how: str  # "added", "removed" or the new value; empty in rows from 0.1.0
    items: list[str]


def describe_changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Diff two mappings of JSON values (sets as lists). Returns several details if one exceeds `MAX_TEXT_LENGTH`."""
    details: list[str] = []
    for name in {**before, **after}:
        for clause in _format_clauses(name, before.get(name), after.get(name)):
            if details and len(joined := f"{details[-1]}, {clause}") <= MAX_TEXT_LENGTH:
                details[-1] = joined
            else:
                details.append(clause)
    return details


def parse_changes(detail: str) -> list[LimitChange]:
    matches = filter(None, map(_CHANGE_PATTERN.fullmatch, detail.split(", ")))
    return [LimitChange(match[1], match[2] or "", (match[3] or "").split()) for match in matches]


def _format_clauses(name: str, old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    if not isinstance(old, list) and not isinstance(new, list):
        yield f"{name} {_format_value(new)} (was {_format_value(old)})"
    elif new is None:
        yield f"{name} off"
    else:
        if old is None:
            yield f"{name} on"
        for operation, items in (("added", set(new) - set(old or ())), ("removed", set(old or ()) - set(new))):
            prefix = f"{name} {operation} "
            item_text = " ".join(map(str, sorted(items)))
            yield from wrap(item_text, MAX_TEXT_LENGTH, initial_indent=prefix, subsequent_indent=prefix)


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return (
        "unset" if value in (None, "") else shorten(str(value), _MAX_VALUE_LENGTH, placeholder="…").replace(", ", " ")
    )
