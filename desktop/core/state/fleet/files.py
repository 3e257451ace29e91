"""File formats of the report directory. Any user may have written the files, so each is validated on read.

user@computer.id/state.json        the status of that installation
user@computer.id/2027-01.0.jsonl   its rows for that month (UTC), newest first, one file per 1,000 row ids
"""

import calendar
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal
from urllib.parse import quote, unquote

import msgspec
from msgspec import Meta, Struct

from desktop.core.access.rules import Rules
from desktop.core.state.activity import OUTCOMES, Row
from desktop.core.state.activity.schema import MAX_TEXT_LENGTH, sanitize_log_text

STATE_FILE = "state.json"
ROWS_PER_FILE = 1_000
ROWS_FILE_PATTERN = re.compile(r"(?P<month>(?:19[7-9][0-9]|2[0-9]{3})-(?:0[1-9]|1[0-2]))\.(?P<part>[0-9]{1,16})\.jsonl")
COMPUTER_DIRECTORY_PATTERN = re.compile(r"(?P<user>[^@]+)@(?P<computer>[^@]*)\.[0-9a-f]{8}")

MAX_STATE_BYTES = 1_000_000
MAX_ROWS_BYTES = 64_000_000
MAX_LINE_BYTES = 1_000_000
BLOCK_BYTES = 16_000
MAX_CORRUPT_LINE_COUNT = 1_000  # per file, after which the remaining lines are skipped

Timestamp = Annotated[float, Meta(ge=0, le=32_000_000_000)]  # the range that Windows can format
DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)

_decode_row = msgspec.json.Decoder(Row).decode
_TEXT_FIELDS = ("connection", "action", "client", "detail", "service_user", "user", "uid", "computer")


class CorruptReportError(Exception):
    """The message describes the defect and never contains file content."""


class ConnectionState(Struct, frozen=True):
    name: str
    service: str
    url: str
    service_user: str
    state: str
    token_days: Annotated[int, Meta(ge=0, le=1_000_000)] | None
    token_overdue: bool
    limits: Rules


class State(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    time: Timestamp = 0
    version: str
    system: str
    state: str
    problem: str = ""
    policy: str = ""  # the policy fingerprint
    policy_error: str = ""
    needs_update: bool = False
    retention_days: int | None = None
    connections: Annotated[tuple[ConnectionState, ...], Meta(max_length=100)] = ()
    bypasses: Annotated[tuple[str, ...], Meta(max_length=100)] = ()  # Claude config entries with their own token


def format_directory_name(user: str, computer: str, installation_id: str) -> str:
    """Names are percent-encoded, because a Windows share rejects many characters."""
    return f"{quote(user, safe='')}@{quote(computer, safe='')}.{installation_id}"


def parse_directory_name(directory: Path) -> tuple[str, str]:
    match = COMPUTER_DIRECTORY_PATTERN.fullmatch(directory.name)
    assert match
    return sanitize_log_text(unquote(match["user"])), sanitize_log_text(unquote(match["computer"]))


def get_rows_file_name(row: Row) -> str:
    return f"{time.strftime('%Y-%m', time.gmtime(row.time))}.{row.id // ROWS_PER_FILE}.jsonl"


def get_month_range(month: str) -> tuple[int, int]:
    year, month_number = map(int, month.split("-"))
    start = calendar.timegm((year, month_number, 1, 0, 0, 0))
    return start, start + calendar.monthrange(year, month_number)[1] * 86_400


def require_real_directory(directory: Path) -> None:
    status = directory.lstat()
    is_junction = sys.platform == "win32" and status.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    if is_junction or not stat.S_ISDIR(status.st_mode):
        raise CorruptReportError("it is a link or a file, not a folder")


def read_state(directory: Path) -> State:
    """Raises OSError or CorruptReportError."""
    require_real_directory(directory)
    with _open_regular_file(directory / STATE_FILE, MAX_STATE_BYTES) as file:
        content, modified_time = file.read(MAX_STATE_BYTES), os.fstat(file.fileno()).st_mtime
    try:
        state = msgspec.convert(_sanitize_value(msgspec.json.decode(content)), State)
    except DECODE_ERRORS:
        raise CorruptReportError("it is damaged, or from a newer Casekey") from None
    # A future timestamp would make a computer appear active long after its last report.
    return msgspec.structs.replace(state, time=max(0, min(state.time, modified_time)))


def encode_rows(rows: Iterable[Row]) -> bytes:
    """Sort newest first, so that a reader can merge files without sorting and open only those that it needs."""
    newest_first = sorted(rows, key=lambda row: (row.time, row.id, row.uid), reverse=True)
    return msgspec.json.Encoder().encode_lines(newest_first)


def read_blocks(path: Path) -> Generator[bytes]:
    """Yield the content of a rows file in blocks of complete lines. Raises OSError or CorruptReportError."""
    with _open_regular_file(path, MAX_ROWS_BYTES) as file:
        while file.tell() < MAX_ROWS_BYTES and (block := file.read(BLOCK_BYTES)):  # it may grow while it is read
            if b"\0" in block:  # a crash can leave NUL bytes, and a sparse file can hold gigabytes of them
                yield block.partition(b"\0")[0]
                raise CorruptReportError("it is damaged")
            yield block + file.readline(MAX_LINE_BYTES)


def parse_rows(blocks: Iterable[bytes], file_name: str, on_corrupt_line: Callable[[], object]) -> Iterator[Row]:
    """Yield each valid row, with its text made printable. Raises CorruptReportError."""
    start, end = get_month_range(file_name.partition(".")[0])
    corrupt_line_count = 0
    for block in blocks:
        is_printable = _is_printable_json(block)
        for line in block.splitlines():
            try:
                row = _decode_row(line)
            except DECODE_ERRORS:
                row = None
            if row and row.uid and start <= row.time < end and row.outcome in OUTCOMES:
                yield row if is_printable and len(line) <= MAX_TEXT_LENGTH else _sanitize_row(row)
                continue
            on_corrupt_line()
            if (corrupt_line_count := corrupt_line_count + 1) >= MAX_CORRUPT_LINE_COUNT:
                raise CorruptReportError("it is damaged")


def _open_regular_file(path: Path, max_bytes: int) -> BinaryIO:
    """Never follows a symlink or blocks on a FIFO, even if `path` is replaced after the `lstat` check."""
    status = path.lstat()
    if not stat.S_ISREG(status.st_mode):
        raise CorruptReportError("it is not an ordinary file")
    if status.st_size > max_bytes:
        raise CorruptReportError("it is too large")
    extra_flags = 0
    if sys.platform != "win32":
        extra_flags = os.O_NOFOLLOW | os.O_NONBLOCK
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | extra_flags))


def _is_printable_json(lines: bytes) -> bool:
    """JSON can hold an ASCII control character only as an escape, apart from DEL."""
    if b"\\" in lines or b"\x7f" in lines:
        return False
    return lines.isascii() or lines.replace(b"\n", b"").decode(errors="surrogateescape").isprintable()


def _sanitize_row(row: Row) -> Row:
    texts: dict[str, Any] = {name: sanitize_log_text(getattr(row, name)) for name in _TEXT_FIELDS}
    return replace(row, record_ids=tuple(map(sanitize_log_text, row.record_ids)), **texts)


def _sanitize_value(value: object) -> object:
    if isinstance(value, dict):
        return {name: _sanitize_value(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_sanitize_value, value))
    return sanitize_log_text(value) if isinstance(value, str) else value
