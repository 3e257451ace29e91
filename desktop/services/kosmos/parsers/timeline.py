"""A matter's timeline section."""

import re

from desktop.services.kosmos.models import Fact, Text
from desktop.services.kosmos.parsers.rows import (
    DATE,
    ParsedRows,
    collapse_whitespace,
    parse_date,
    parse_rows,
    parse_time,
    select_row_start,
    split_rows,
)

_ROW = (
    rf"(?s)- (?P<text>\[(?P<date>{DATE}|no date)(?: (?P<time>\d\d:\d\d(?::[\d.]+)?))?\] (?P<description>.*?) "
    r"\(importance (?P<importance>\d|None)\))(?:\n  Sources: (?P<sources>.*))?"
)


def parse_facts(section: Text) -> ParsedRows[Fact]:
    row_start = select_row_start(section.text, rf"- \[(?:{DATE}|no date)")
    return parse_rows(split_rows(section.text, row_start, section.cut_at_source), _parse_row, section.cut_at_source)


def _parse_row(row_text: str) -> Fact | None:
    if not (match := re.fullmatch(_ROW, row_text)):
        return None
    return Fact(
        description=collapse_whitespace(match["description"]),
        text=match["text"],
        date=parse_date(match["date"]),
        time=parse_time(match["time"]),
        importance=int(match["importance"]) if match["importance"].isdecimal() else None,
        sources=match["sources"] or "",
    )
