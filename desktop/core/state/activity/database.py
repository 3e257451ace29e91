"""Opens, creates and replaces the activity database file, which multiple processes share."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

from desktop.core.errors import StateError
from desktop.core.state.activity.events import Event
from desktop.core.state.activity.schema import FORMAT_VERSION, SCHEMA, insert_event, migrate_schema
from desktop.core.system.files import hold_file_lock

BUSY_TIMEOUT_SECONDS = 10

type _FileId = tuple[int, int]


class _CorruptDatabaseError(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_NOTADB


class Database:
    """One lazily opened connection, serialized by a lock.

    It is closed by `close`, when this object is garbage-collected, or at interpreter exit, whichever is first.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._open_file_id: _FileId | None = None
        self._finalizer: weakref.finalize[..., Database] | None = None

    def run[T](self, operation: Callable[[sqlite3.Connection], T], *, create: bool = False) -> T | None:
        """Return the result of `operation`, or None if the database does not exist and `create` is false."""
        with self._lock:
            try:
                try:
                    return self._run_once(operation, create)
                except sqlite3.DatabaseError as error:
                    if _get_sqlite_code(error) not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                        raise
                    self.close()
                    self._recreate_database(corrupt_file_id=self._open_file_id)
                    return self._run_once(operation, create)
            except (sqlite3.Error, OSError) as error:
                self.close()
                cause = getattr(error, "strerror", None) or error
                raise StateError(
                    f"Casekey could not use its activity log: {cause}.",
                    "Try again in a moment."
                    if _get_sqlite_code(error) == sqlite3.SQLITE_BUSY
                    else "Free some disk space, or ask IT to check that you may change that folder.",
                    str(self._path),
                ) from error

    def close(self) -> None:
        with self._lock:
            if self._finalizer:
                self._finalizer()
            self._db = self._finalizer = None

    def _run_once[T](self, operation: Callable[[sqlite3.Connection], T], create: bool) -> T | None:
        # Checked on every call: rows written to a deleted or quarantined file would be lost.
        while (file_id := self._get_file_id()) != self._open_file_id or not self._db:
            self.close()
            if file_id:
                self._open_file_id = file_id
                self._db = sqlite3.connect(
                    f"file://{quote(self._get_uri_path())}?mode=rw",  # never creates the file
                    uri=True,
                    timeout=BUSY_TIMEOUT_SECONDS,
                    isolation_level=None,
                    check_same_thread=False,
                )
                self._finalizer = weakref.finalize(self, _close_if_idle, self._db, self._lock)
            elif create:
                self._recreate_database(corrupt_file_id=None)
            else:
                return None
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise StateError(
                "The activity log was written by a newer version of Casekey.",
                "Update Casekey, then restart Claude.",
                f"{self._path}: format {version}",
            )
        if version < 1:
            raise _CorruptDatabaseError("the file is not an activity log")
        if version < FORMAT_VERSION:
            migrate_schema(self._db)
        with self._db:  # commits or rolls back any transaction that `operation` began
            return operation(self._db)

    def _get_uri_path(self) -> bytes:
        """`Path.as_uri` would turn the server of a UNC path into a URI host, which SQLite rejects."""
        path = os.fsencode(self._path.absolute().as_posix())
        return path if path.startswith(b"/") else b"/" + path

    def _get_file_id(self) -> _FileId | None:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_dev, status.st_ino

    def _recreate_database(self, corrupt_file_id: _FileId | None) -> None:
        """Build the database under a temporary name, so that no process opens it partially initialized."""
        with hold_file_lock(self._path.with_suffix(".lock")):
            if self._get_file_id() != corrupt_file_id:
                return  # another process already recreated it
            quarantine_path = self._path.with_name(f"activity-damaged-{time.time_ns()}.db")
            temporary_path = self._path.with_suffix(".new")
            for suffix in ("", "-journal", "-wal", "-shm"):
                Path(f"{temporary_path}{suffix}").unlink(missing_ok=True)
            temporary_path.touch(mode=0o600)  # SQLite gives its sidecar files the same mode
            with closing(sqlite3.connect(temporary_path, isolation_level=None)) as db:
                db.executescript(f"BEGIN; {SCHEMA} COMMIT;")
                migrate_schema(db)
                if corrupt_file_id:
                    # Start far above the old log's row ids, which running servers and windows still reference.
                    db.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", (int(time.time()),))
                    detail = f"The activity log was damaged. It was kept as {quarantine_path.name}."
                    insert_event(db, Event("", "recover", "done", detail=detail))
                db.execute("PRAGMA journal_mode = WAL")
            # Move sidecar files even if the database is missing: SQLite would replay them into the new one.
            for suffix in ("", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    Path(f"{self._path}{suffix}").rename(f"{quarantine_path}{suffix}")
            temporary_path.replace(self._path)


def _close_if_idle(connection: sqlite3.Connection, lock: threading.RLock) -> None:
    """Close `connection` unless another thread holds `lock`, as a daemon thread can at interpreter exit."""
    if lock.acquire(blocking=False):
        try:
            connection.close()
        finally:
            lock.release()


def _get_sqlite_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
