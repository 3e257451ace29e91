"""Reads the data files. Their dates count working days from today, so the calendar never runs dry."""

import re
import tomllib
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from desktop import RESOURCES
from desktop.sample.web import Json

FOLDER = RESOURCES / "sample"
_DATE_KEYS = {"date", "end_date", "due", "date_start", "date_end", "date_filed", "completed"}


def working_day(offset: int, today: date) -> date:
    """On a weekend, day 0 is the coming Monday."""
    weeks, weekday = divmod(min(today.weekday(), 5) + offset, 5)
    return today + timedelta(days=7 * weeks + weekday - today.weekday())


def _dated(value: Any, today: date) -> Any:
    if isinstance(value, dict):
        return {
            key: working_day(item, today) if key in _DATE_KEYS else _dated(item, today) for key, item in value.items()
        }
    if isinstance(value, list):
        return [_dated(item, today) for item in value]
    if isinstance(value, str):
        return re.sub(r"\{day ([-+]?\d+)\}", lambda day: _spelled(working_day(int(day[1]), today)), value)
    return value


def _spelled(day: date) -> str:
    return f"{day:%B} {day.day}, {day.year}"


@cache
def _parse(path: Path) -> Json:
    return tomllib.loads(path.read_text(encoding="utf-8"))


def load(path: Path, today: date) -> Json:
    """A fresh copy of the file's data, with real dates."""
    dated: Json = _dated(_parse(path), today)
    return dated
