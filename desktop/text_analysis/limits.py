"""Size limits, cancellation and the package's exception type."""

from collections.abc import Callable, Iterable

MAX_CHARACTER_COUNT = 20_000_000  # about 14,000 pages of a deposition
MAX_LINE_COUNT = 1_000_000
MAX_PAGE_COUNT = 50_000
MAX_QUOTATION_LENGTH = 5_000
MAX_RESULT_BYTES = 40_000

CancellationCheck = Callable[[], object]
"""Called often during long operations. It cancels by raising, as `anyio.from_thread.check_cancelled` does."""


class RecordError(Exception):
    """An error whose message is shown to the user or the model."""


def ignore_cancellation() -> None:
    pass


def get_byte_count(text: str) -> int:
    return len(text.encode(errors="replace"))


def truncate_to_bytes(text: str, max_bytes: int) -> str:
    if get_byte_count(text) <= max_bytes:
        return text
    return text.encode(errors="replace")[: max(max_bytes - get_byte_count("…"), 0)].decode(errors="ignore") + "…"


def take_rows_within_limit(rows: Iterable[str], max_bytes: int) -> list[str]:
    """Return the leading `rows` within `max_bytes`; at least one, truncated if needed, so that paging advances."""
    included_rows: list[str] = []
    for row in rows:
        if get_byte_count(row) >= max_bytes:
            return included_rows or [truncate_to_bytes(row, max_bytes - 1)]
        included_rows.append(row)
        max_bytes -= get_byte_count(row) + 1
    return included_rows
