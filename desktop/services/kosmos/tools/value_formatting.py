"""Formats the values of a write for display to the user."""

import datetime as dt
from typing import Any

_IMPORTANCE_LABELS = ("Lowest", "Very low", "Low", "Normal", "High", "Very high", "Highest")
DEFAULT_IMPORTANCE = 4
_LABELS = {"actions": "Work done", "highlight_ids": "Highlight", "document_ids": "Document", "email": "E-mail"}


def format_field_label(key: str) -> str:
    return _LABELS.get(key, key.replace("_", " ").capitalize())


def format_value(key: str, value: Any) -> str:
    if isinstance(value, dt.date):
        return f"{value:%A} {value.day} {value:%B %Y}"
    if key == "importance":
        return f"{_IMPORTANCE_LABELS[value - 1]} ({value} of {len(_IMPORTANCE_LABELS)})"
    return str(value)


def format_short_date(date: dt.date | None) -> str:
    return f"{date:%a} {date.day} {date:%b %Y}" if date else ""


def format_importance(importance_level: int | None) -> str:
    return (
        f"{_IMPORTANCE_LABELS[importance_level - 1]} importance"
        if importance_level and importance_level != DEFAULT_IMPORTANCE
        else ""
    )
