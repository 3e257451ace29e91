"""Queries, CSV export and retention of the activity log."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import TextIO

from desktop.core.access.policy.keys import MAX_RETENTION_DAYS
from desktop.core.errors import InvalidInputError
from desktop.core.state.activity import Filter, Row
from desktop.core.state.activity.changes import LimitChange, describe_changes, parse_changes
from desktop.core.state.activity.events import LIMIT_ACTIONS
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.fleet.delivery import Delivery
from desktop.core.system.files import translate_save_errors


def read_activity(home: AppEnvironment, row_filter: Filter, limit: int, before_id: int | None = None) -> list[Row]:
    return home.activity.rows(row_filter, before_id, limit=limit)


def parse_limit_changes(row: Row) -> list[LimitChange]:
    return parse_changes(row.detail) if row.action in LIMIT_ACTIONS else []


def list_recent_calls(home: AppEnvironment, max_count: int) -> list[Row]:
    """Return up to `max_count` calls, newest first. Repeated calls, as for a long document's pages, count as one."""
    distinct_rows: dict[object, Row] = {}
    for row in read_activity(home, Filter(), 200):
        if row.is_call:
            distinct_rows.setdefault((row.connection, row.action, row.outcome, row.matter_ids, row.record_ids), row)
    return list(distinct_rows.values())[:max_count]


def count_calls_per_day(home: AppEnvironment, row_filter: Filter) -> list[tuple[date, int]]:
    return home.activity.count_calls_per_day(row_filter)


def write_csv(home: AppEnvironment, row_filter: Filter, stream: TextIO) -> None:
    home.activity.export_csv(stream, row_filter)


def save_csv(home: AppEnvironment, row_filter: Filter, file: Path) -> None:
    with open_for_atomic_write(file, "the export") as stream:
        write_csv(home, row_filter, stream)


@contextmanager
def open_for_atomic_write(file: Path, description: str) -> Iterator[TextIO]:
    partial_file = Path(f"{file}.part")  # a truncated export must not be mistaken for the complete log
    with translate_save_errors(description):
        try:
            with partial_file.open("w", encoding="utf-8", newline="") as stream:
                yield stream
            partial_file.replace(file)
        finally:
            partial_file.unlink(missing_ok=True)


def get_retention_days(home: AppEnvironment) -> int:
    return home.read_policy().retention_days or home.settings.read().retention_days


def set_retention_days(home: AppEnvironment, days: int) -> None:
    if not 1 <= days <= MAX_RETENTION_DAYS:
        raise InvalidInputError(f"Activity can be kept for 1 to {MAX_RETENTION_DAYS} days.")
    old_days = home.settings.read().retention_days
    home.settings.set(retention_days=days)
    for detail in describe_changes({"retention_days": old_days}, {"retention_days": days}):
        home.log_user_action("", "retention", detail)
    prune_activity(home)


def prune_activity(home: AppEnvironment) -> None:
    """Delete expired rows, except those not yet delivered to the firm's report directory."""
    if not home.read_policy().error:  # an unreadable policy may specify a longer retention than the settings
        report_directory, _ = home.get_report_destinations()
        delivered_cursor = (
            Delivery(home.activity, report_directory).progress.get_last_exported_id() if report_directory else None
        )
        home.activity.prune(get_retention_days(home), delivered_cursor)
