"""CSV export of rows, escaped against spreadsheet formula injection."""

import codecs
import re
import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import batched
from typing import Any, TextIO

import msgspec

from desktop.core.state.activity.events import Row

CSV_HEADERS = (
    *("Time", "User", "Connection", "Client", "Action", "Outcome"),
    *("Matters", "Records", "Size", "Duration (ms)", "Detail", "Id", "Computer", "Service user"),
)
# See `pack_row`. SQL queries return this directly, with co-occurring cells joined, which halves the export time.
type PackedRow = Sequence[Any]
FIELD_SEPARATOR = "\x1f"  # never occurs in a row, whose text is printable

# Where the list separator is a semicolon, Excel starts a new cell after one, even inside quotes.
_FORMULA_START = re.compile(r'(^|;)(?=[ "]*[=+\-@＝＋－＠])')
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_is_safe_cell = re.compile(r"[0-9a-z][0-9a-z:| -]*").fullmatch  # matches ids
_PADDED_SECONDS = [f"{second:02}" for second in range(60)]
_LINES_PER_WRITE = 1_000
_CELL_CACHE_SIZE = 8_192  # most cells repeat


def write_csv(stream: TextIO, rows: Iterable[PackedRow]) -> None:
    if codecs.lookup(getattr(stream, "encoding", None) or "utf-8").name == "utf-8":
        stream.write("\ufeff")  # without it Excel assumes the local code page
    stream.write(",".join(CSV_HEADERS) + "\n")
    for lines in batched(map(_format_line, rows), _LINES_PER_WRITE, strict=False):
        stream.write("".join(lines))


def pack_row(row: Row) -> PackedRow:
    call_fields = FIELD_SEPARATOR.join((row.user, row.connection, row.client, row.action, row.outcome))
    origin_fields = FIELD_SEPARATOR.join((row.computer, row.service_user))
    metrics = f"{row.size},{row.duration_ms}"
    return row.time, call_fields, row.matter_ids, row.record_ids, metrics, row.detail, row.uid, origin_fields, row.id


def _format_line(packed_row: PackedRow) -> str:
    """Avoids `csv.writer`, which would rescan every character of every repeated cell."""
    timestamp, call_fields, matters, records, metrics, detail, uid, origin_fields, _ = packed_row
    minute, second = divmod(int(timestamp), 60)
    minute_prefix, utc_offset = _format_minute(minute)
    return (
        f"{minute_prefix}{_PADDED_SECONDS[second]}{utc_offset},{_escape_joined_cells(call_fields)},"
        f"{_format_list_cell(matters)},{_format_list_cell(records)},{metrics},"
        f"{detail and _escape_joined_cells(detail)},{uid if _is_safe_cell(uid) else _escape_cell(uid)},"
        f"{_escape_joined_cells(origin_fields)}\n"
    )


@lru_cache(maxsize=1)
def _format_minute(minute: int) -> tuple[str, str]:
    local_time = time.localtime(minute * 60)
    hours, minutes = divmod(abs(local_time.tm_gmtoff) // 60, 60)
    return time.strftime(
        "%Y-%m-%d %H:%M:", local_time
    ), f"{'-' if local_time.tm_gmtoff < 0 else '+'}{hours:02}:{minutes:02}"


@lru_cache(maxsize=_CELL_CACHE_SIZE)
def _escape_joined_cells(joined: str) -> str:
    return ",".join(map(_escape_cell, joined.split(FIELD_SEPARATOR)))


def _escape_cell(text: str) -> str:
    if _is_safe_cell(text):
        return text
    text = _FORMULA_START.sub(r"\1'", text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


@lru_cache(maxsize=1_024)  # smaller, because a list can be long
def _format_list_cell(items: str | tuple[object, ...]) -> str:
    """`items` is a tuple, or a JSON array as stored in the log."""
    return _escape_cell(" | ".join(map(str, msgspec.json.decode(items) if isinstance(items, str) else items)))
