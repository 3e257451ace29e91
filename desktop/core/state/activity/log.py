"""Writing to and reading from the activity log."""

import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import msgspec

from desktop.core.errors import InvalidInputError
from desktop.core.state.activity.clock import CLOCK_GRACE_SECONDS, get_trusted_time
from desktop.core.state.activity.database import Database
from desktop.core.state.activity.events import NON_CALL_ACTIONS, Event, Filter, Row
from desktop.core.state.activity.export import FIELD_SEPARATOR, PackedRow, write_csv
from desktop.core.state.activity.schema import (
    UID_EXPRESSION,
    encode_record_ids,
    get_or_create_kind_id,
    insert_event,
    sanitize_log_text,
)

_NO_FILTER = Filter()
_EXPORT_BATCH_SIZE = 5_000
_PRUNE_BATCH_SIZE = 250
_MAX_ROW_ID = 2**63 - 1

_KINDS_QUERY = """SELECT id FROM kinds WHERE connection = ifnull(:connection, connection)
    AND action = ifnull(:action, action) AND outcome = ifnull(:outcome, outcome)"""
_CALL_KINDS_QUERY = f"{_KINDS_QUERY} AND outcome != 'done' AND action NOT IN {NON_CALL_ACTIONS}"
_COLUMNS = f"""time, printf('{FIELD_SEPARATOR.join(["%s"] * 5)}', user, connection, client, action, outcome),
    matter_ids, record_ids, size || ',' || duration_ms, detail, {UID_EXPRESSION},
    printf('%s{FIELD_SEPARATOR}%s', computer, service_user), events.id"""
_SELECT = f"SELECT {_COLUMNS} FROM events CROSS JOIN kinds ON kinds.id = kind"
# The unary plus keeps SQLite on the primary key, so it stops scanning each kind once the page is full.
_FILTERED_ROWS_QUERY = f"""
    {_SELECT} WHERE events.id IN (
        SELECT event FROM lookup WHERE matter = :matter_id AND kind IN ({_KINDS_QUERY}) AND +time >= :since
        AND event < :before AND event > max(
            :after, (SELECT id - 1 FROM events WHERE latest >= :since ORDER BY latest, id LIMIT 1))
        ORDER BY event DESC LIMIT :limit
    ) ORDER BY events.id DESC"""
_ALL_ROWS_QUERY = f"{_SELECT} WHERE events.id < :before ORDER BY events.id DESC LIMIT :limit"
_REPORT_ROWS_QUERY = f"""
    {_SELECT} WHERE events.id < :before
    AND (matter_ids = '[]' OR events.id = (SELECT min(id) FROM events)
        OR (instr(matter_ids, :matter_id) AND CAST(:matter_id AS INTEGER) IN (SELECT value FROM json_each(matter_ids))))
    ORDER BY events.id DESC LIMIT :limit"""
_CALL_COUNT_QUERY = f"""
    SELECT count(*) FROM lookup INDEXED BY lookup_by_time
    WHERE matter = :matter_id AND kind IN ({_CALL_KINDS_QUERY}) AND time >= max(:start, :since) AND time < :end"""


class ActivityLog:
    """Safe to use from multiple threads and processes. Failures raise StateError."""

    def __init__(self, state_directory: Path) -> None:
        self.path = state_directory / "activity.db"
        # Separate connections, so that a long read never blocks a tool call.
        self._writer = Database(self.path)
        self._reader = Database(self.path)
        self.on_change: Callable[[], object] = lambda: None  # called on the thread that wrote a row

    def record(self, event: Event, *, durable: bool = False) -> int:
        """Return the new row's id. A row survives a process crash; with `durable`, also a power failure."""
        row_id = self._run_transaction(partial(insert_event, event=event), durable=durable, create=True)
        assert row_id is not None
        self.on_change()
        return row_id

    def finish(
        self,
        row_id: int,
        outcome: str,
        size: int = 0,
        duration_ms: int = 0,
        record_ids: tuple[str, ...] = (),
        detail: str = "",
    ) -> None:
        """Set the outcome of a row recorded as "sending". `record_ids` are appended to the row's own."""

        def update_row(db: sqlite3.Connection) -> None:
            pending_row = db.execute(
                "SELECT connection, action, record_ids FROM events JOIN kinds ON kinds.id = kind"
                " WHERE events.id = ? AND outcome = 'sending'",
                (row_id,),
            ).fetchone()
            if pending_row:  # missing if the log was replaced in the meantime
                connection, action, stored_ids = pending_row
                kind = get_or_create_kind_id(db, connection, action, outcome)
                all_ids = encode_record_ids((*msgspec.json.decode(stored_ids), *record_ids))
                db.execute(
                    "UPDATE events SET kind = ?, size = ?, duration_ms = ?, record_ids = ?, detail = ? WHERE id = ?",
                    (kind, size, duration_ms, all_ids, sanitize_log_text(detail), row_id),
                )

        self._run_transaction(update_row)
        self.on_change()

    def rows(
        self,
        filter: Filter = _NO_FILTER,
        before_id: int | None = None,
        after_id: int | None = None,
        limit: int = 200,
    ) -> list[Row]:
        """Return up to `limit` rows with ids strictly between `after_id` and `before_id`, newest first."""
        before = _MAX_ROW_ID if before_id is None else before_id
        results = self._run_query(_FILTERED_ROWS_QUERY, filter, before=before, after=after_id or 0, limit=limit)
        return list(map(_unpack_row, results))

    def iter_rows(self, filter: Filter = _NO_FILTER) -> Iterator[Row]:
        """Iterate over the matching rows, newest first, in bounded memory."""
        return map(_unpack_row, self._iter_packed_rows(filter))

    def iter_report_rows(self, matter_id: int) -> Iterator[Row]:
        """Iterate, newest first, over the rows of `matter_id`, the rows without a matter, and the oldest row."""
        return map(_unpack_row, self._iter_query_results(_REPORT_ROWS_QUERY, Filter(matter_id=matter_id)))

    def get_rows_after(self, after_id: int, limit: int) -> list[Row]:
        """Return up to `limit` rows with ids greater than `after_id`, oldest first."""
        query = f"{_SELECT} WHERE events.id > :after ORDER BY events.id LIMIT :limit"
        return list(map(_unpack_row, self._run_query(query, _NO_FILTER, after=after_id, limit=limit)))

    def find_last_id_before(self, timestamp: float) -> int:
        """Return an id that is less than the id of every row written since `timestamp`."""
        query = "SELECT id FROM events WHERE latest < :moment ORDER BY latest DESC, id DESC LIMIT 1"
        results = self._run_query(query, _NO_FILTER, moment=timestamp)
        return results[0][0] if results else 0

    def note(self, name: str) -> bytes:
        query = "SELECT value FROM notes WHERE name = ?"
        result = self._reader.run(lambda db: db.execute(query, (name,)).fetchone())
        return result[0] if result else b""

    def compare_and_set_metadata(
        self,
        name: str,
        expected_value: bytes,
        new_value: bytes,
        *,
        required_row: Row | None = None,
        events: Iterable[Event] = (),
    ) -> bool:
        """Set `name` and insert `events` atomically, unless `expected_value` is stale or `required_row` is missing."""

        def compare_and_set(db: sqlite3.Connection) -> bool:
            (stored,) = db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone() or (b"",)
            row_exists_query = f"SELECT 1 FROM events WHERE id = ? AND {UID_EXPRESSION} = ?"
            if stored != expected_value or (
                required_row and not db.execute(row_exists_query, (required_row.id, required_row.uid)).fetchone()
            ):
                return False
            db.execute("REPLACE INTO notes VALUES (?, ?)", (name, new_value))
            for event in events:
                insert_event(db, event)
            return True

        return bool(self._run_transaction(compare_and_set, create=True))

    def count_calls_per_day(self, filter: Filter = _NO_FILTER, days: int = 30) -> list[tuple[date, int]]:
        """Return the tool call count of each local day, including zeros, oldest first and ending today."""
        today, counts = date.today(), []
        for day in (today - timedelta(age) for age in reversed(range(days))):
            results = self._run_query(
                _CALL_COUNT_QUERY,
                filter,
                start=_get_midnight_timestamp(day),
                end=_get_midnight_timestamp(day + timedelta(1)),
            )
            counts.append((day, results[0][0] if results else 0))
        return counts if self.path.exists() else []

    def last_used(self, connection: str | None = None) -> float | None:
        """Return the time of the last tool call that was not denied, whether or not it succeeded."""
        return self._get_latest_time(f"{_CALL_KINDS_QUERY} AND outcome != 'denied'", Filter(connection))

    def get_last_start_time(self, connection: str | None = None) -> float | None:
        """Return the time at which Claude last started the server."""
        return self._get_latest_time(_KINDS_QUERY, Filter(connection, action="start"))

    def export_csv(self, text_stream: TextIO, filter: Filter = _NO_FILTER) -> None:
        """Write the matching rows, newest first. `text_stream` should be UTF-8."""
        write_csv(text_stream, self._iter_packed_rows(filter))

    def prune(self, days: int, up_to_id: int | None = None) -> int:
        """Delete rows older than `days` and return their count. A large backlog is slow: call this from a thread.

        After a clock jump or a long idle period, the skipped days count toward row age only a week later.
        """
        if days < 1:
            raise InvalidInputError("Activity must be kept for at least one day.", "Choose a longer time.")
        if not self.path.exists():
            return 0
        cutoff = self._get_trusted_time() - days * 86_400
        expired_query = (
            "SELECT id FROM events WHERE id > :after AND id <= :last AND time < :cutoff ORDER BY id LIMIT :limit"
        )
        last_id = _MAX_ROW_ID if up_to_id is None else up_to_id
        deleted_count = after_id = 0
        while ids := self._run_query(
            expired_query, _NO_FILTER, after=after_id, last=last_id, cutoff=cutoff, limit=_PRUNE_BATCH_SIZE
        ):
            start_time = time.monotonic()
            deleted_count += (
                self._run_transaction(
                    partial(_delete_expired_rows, first_id=ids[0][0], last_id=ids[-1][0], cutoff=cutoff)
                )
                or 0
            )
            after_id = ids[-1][0]
            time.sleep(min(time.monotonic() - start_time, 0.1))  # SQLite locks are not fair: yield to servers
        return deleted_count

    def close(self) -> None:
        """Close both connections. The next operation reopens them."""
        self._reader.close()
        self._writer.close()

    def _get_trusted_time(self) -> float:
        now = time.time()
        query = "SELECT time FROM events WHERE time < :before ORDER BY id DESC LIMIT 1"
        results = self._run_query(query, _NO_FILTER, before=now - CLOCK_GRACE_SECONDS)
        return get_trusted_time(self.path.with_suffix(".clock"), now, results[0][0] if results else None)

    def _run_transaction[T](
        self, operation: Callable[[sqlite3.Connection], T], *, durable: bool = False, create: bool = False
    ) -> T | None:
        def run_in_transaction(db: sqlite3.Connection) -> T:
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            db.execute(f"PRAGMA fullfsync = {durable}")  # plain fsync on macOS does not flush the drive cache
            db.execute("BEGIN IMMEDIATE")
            return operation(db)

        return self._writer.run(run_in_transaction, create=create)

    def _run_query(self, query: str, filter: Filter, **values: float) -> list[Any]:
        matter = "" if filter.matter_id is None else str(filter.matter_id)
        parameters = asdict(filter) | values | {"matter_id": matter, "since": filter.since or 0}
        return self._reader.run(lambda db: db.execute(query, parameters).fetchall()) or []

    def _get_latest_time(self, kinds_query: str, filter: Filter) -> float | None:
        latest_time_query = "SELECT max(time) FROM lookup WHERE matter = '' AND kind = selected.id AND time < :tomorrow"
        tomorrow = time.time() + 86_400  # a future-dated row would remain the latest for months
        results = self._run_query(
            f"SELECT max(({latest_time_query})) FROM ({kinds_query}) AS selected", filter, tomorrow=tomorrow
        )
        return results[0][0] if results else None

    def _iter_packed_rows(self, filter: Filter) -> Iterator[PackedRow]:
        return self._iter_query_results(_ALL_ROWS_QUERY if filter == _NO_FILTER else _FILTERED_ROWS_QUERY, filter)

    def _iter_query_results(self, query: str, filter: Filter) -> Iterator[PackedRow]:
        before = _MAX_ROW_ID
        while batch := self._run_query(query, filter, before=before, after=0, limit=_EXPORT_BATCH_SIZE):
            yield from batch
            before = batch[-1][-1]


def _unpack_row(values: PackedRow) -> Row:
    timestamp, call_fields, matter_ids, record_ids, metrics, detail, uid, origin_fields, row_id = values
    user, connection, client, action, outcome = call_fields.split(FIELD_SEPARATOR)
    computer, service_user = origin_fields.split(FIELD_SEPARATOR)
    size, duration_ms = map(int, metrics.split(","))
    matters, records = tuple(msgspec.json.decode(matter_ids)), tuple(msgspec.json.decode(record_ids))
    return Row(
        connection, action, outcome, client, matters, records, size, duration_ms, detail, service_user,
        id=row_id, time=timestamp, user=user, uid=uid, computer=computer,
    )  # fmt: skip


def _delete_expired_rows(db: sqlite3.Connection, first_id: int, last_id: int, cutoff: float) -> int:
    return db.execute("DELETE FROM events WHERE id BETWEEN ? AND ? AND time < ?", (first_id, last_id, cutoff)).rowcount


def _get_midnight_timestamp(day: date) -> float:
    return datetime(day.year, day.month, day.day).timestamp()
