"""The activity log schema, designed so that no filter scans the `events` table.

A row can have several matters, which an index on a single table cannot seek. At a million rows, a single table takes
about twenty times as long to find a matter's rows and twice as long for the slowest query, and its file is twice the
size.
"""

import json
import os
import sqlite3
import time

from desktop.core.state.activity.events import OUTCOMES, Event
from desktop.core.system.account import get_computer_name, get_os_user

FORMAT_VERSION = 2
MAX_TEXT_LENGTH = 500

_ADD_LOOKUPS = """
    INSERT INTO lookup SELECT '', new.kind, new.id, new.time
    UNION SELECT CAST(value AS TEXT), new.kind, new.id, new.time FROM json_each(new.matter_ids);"""
_REMOVE_LOOKUPS = """
    DELETE FROM lookup WHERE kind = old.kind AND event = old.id
    AND matter IN (SELECT '' UNION ALL SELECT CAST(value AS TEXT) FROM json_each(old.matter_ids));"""

SCHEMA = f"""
-- The few combinations that occur. A filter picks some, then seeks each in `lookup`.
CREATE TABLE kinds (
    id INTEGER PRIMARY KEY, connection TEXT NOT NULL, action TEXT NOT NULL, outcome TEXT NOT NULL,
    UNIQUE (connection, action, outcome)
);
-- `latest` is the greatest time so far. It rises with the id even if the clock is set back.
CREATE TABLE events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, latest REAL NOT NULL, kind INTEGER NOT NULL,
    user TEXT NOT NULL, client TEXT NOT NULL, matter_ids TEXT NOT NULL, record_ids TEXT NOT NULL,
    size INTEGER NOT NULL, duration_ms INTEGER NOT NULL, detail TEXT NOT NULL
);
CREATE INDEX events_by_latest ON events (latest);
-- Each event appears under the matter '' and under each of its own matters.
CREATE TABLE lookup (
    matter TEXT, kind INTEGER, event INTEGER, time REAL NOT NULL, PRIMARY KEY (matter, kind, event)
) WITHOUT ROWID;
CREATE INDEX lookup_by_time ON lookup (matter, kind, time);
CREATE TRIGGER added AFTER INSERT ON events BEGIN {_ADD_LOOKUPS} END;
CREATE TRIGGER changed AFTER UPDATE OF kind ON events BEGIN {_REMOVE_LOOKUPS} {_ADD_LOOKUPS} END;
CREATE TRIGGER removed AFTER DELETE ON events BEGIN {_REMOVE_LOOKUPS} END;
PRAGMA user_version = 1;
"""
# No statement reads a row, so the migration time is independent of the log size.
_TO_FORMAT_2 = (
    "ALTER TABLE events ADD COLUMN uid TEXT",
    "ALTER TABLE events ADD COLUMN computer TEXT",
    "ALTER TABLE events ADD COLUMN service_user TEXT",
    # Metadata that must be replaced or restored together with the rows, such as export cursors.
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
    "PRAGMA user_version = 2",
)
# Format 1 stored no uid. The microsecond timestamp and the row id are the same in every copy of the log.
UID_EXPRESSION = "ifnull(uid, printf('%x-%x', time * 1e6, events.id))"


def migrate_schema(db: sqlite3.Connection) -> None:
    """Migrate to format 2 atomically, and only once even if several processes try concurrently."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        if db.execute("PRAGMA user_version").fetchone() == (1,):
            for statement in _TO_FORMAT_2:
                db.execute(statement)


def insert_event(db: sqlite3.Connection, event: Event) -> int:
    cursor = db.execute(
        "INSERT INTO events VALUES"
        " (NULL, :time, max(:time, ifnull((SELECT max(latest) FROM events), 0)), :kind, :user, :client,"
        " :matter_ids, :record_ids, :size, :duration_ms, :detail, :uid, :computer, :service_user)",
        {
            "time": time.time(),
            "kind": get_or_create_kind_id(db, event.connection, event.action, event.outcome),
            "user": sanitize_log_text(get_os_user()),
            "client": sanitize_log_text(event.client),
            "matter_ids": json.dumps(event.matter_ids),
            "record_ids": encode_record_ids(event.record_ids),
            "size": event.size,
            "duration_ms": event.duration_ms,
            "detail": sanitize_log_text(event.detail),
            "uid": os.urandom(10).hex(),
            "computer": sanitize_log_text(get_computer_name()),
            "service_user": sanitize_log_text(event.service_user),
        },
    )
    assert cursor.lastrowid is not None
    return cursor.lastrowid


def get_or_create_kind_id(db: sqlite3.Connection, connection: str, action: str, outcome: str) -> int:
    if outcome not in OUTCOMES:
        raise ValueError(f"Unknown outcome: {outcome!r}")
    kind = (sanitize_log_text(connection), sanitize_log_text(action), outcome)
    result = db.execute("SELECT id FROM kinds WHERE (connection, action, outcome) = (?, ?, ?)", kind).fetchone()
    return int(result[0] if result else db.execute("INSERT INTO kinds VALUES (NULL, ?, ?, ?)", kind).lastrowid or 0)


def encode_record_ids(record_ids: tuple[str, ...]) -> str:
    return json.dumps([sanitize_log_text(record_id) for record_id in dict.fromkeys(record_ids)])


def sanitize_log_text(text: str) -> str:
    """Truncate `text` and replace control characters, because clients choose their own names."""
    if len(text) > MAX_TEXT_LENGTH:
        text = text[: MAX_TEXT_LENGTH - 1] + "…"
    return text if text.isprintable() else "".join(character if character.isprintable() else " " for character in text)
