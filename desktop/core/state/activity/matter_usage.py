"""Aggregates the activity log for one matter, disclosing nothing about any other matter."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from desktop.core.state.activity.changes import LimitChange, parse_changes
from desktop.core.state.activity.events import LIMIT_ACTIONS, NO_TEXT_DETAIL, SKIPPED_RECORD_ACTION, Row

_CONNECTION_ACTIONS = ("pause", "resume", "revoke")
_GENERAL_LIMITS = ("writes", "money", "tools_off", "sections_off", "enabled", "retention_days", "allowed_clients")


class Party(NamedTuple):
    user: str
    computer: str
    client: str
    service_user: str


@dataclass
class UsageStats:
    count: int = 0
    first: float = float("inf")
    last: float = 0
    users: set[str] = field(default_factory=set)

    def add(self, row: Row) -> None:
        self.count, self.first, self.last = self.count + 1, min(self.first, row.time), max(self.last, row.time)
        self.users.add(row.user)


class MatterUsage:
    def __init__(self, matter_id: int, known_records: Collection[str], is_write: Callable[[str], bool]) -> None:
        """`known_records` are the handles that the service lists under `matter_id`."""
        self.matter_id, self._known_records, self._is_write = matter_id, known_records, is_write
        self.requests = UsageStats()
        self.parties: dict[Party, UsageStats] = defaultdict(UsageStats)
        self.records_read: dict[str, UsageStats] = defaultdict(UsageStats)
        self.reads_by_day: dict[tuple[date, str], Counter[str]] = defaultdict(Counter)  # by day and user
        self.writes: list[Row] = []
        self.refusals: list[Row] = []  # denied calls, and records that a successful call skipped
        self.connections: set[str] = set()
        self.failed_reads = self.multi_matter_call_count = self.calls_without_matter = self.refusals_without_matter = 0
        self.other_site_call_count = 0  # excluded, because their matter id refers to another site
        self.log_start_time: float | None = None
        self._limit_rows: list[Row] = []
        self._recoveries: list[Row] = []

    def add_rows(self, rows: Iterable[Row]) -> None:
        for row in rows:
            if row.is_call and self.matter_id in row.matter_ids:
                self._add_call(row)
            elif row.action == SKIPPED_RECORD_ACTION:
                self._add_skipped_records(row)
            elif row.is_call and not row.matter_ids and row.outcome == "denied":
                self.refusals_without_matter += 1
            elif row.is_call and not row.matter_ids:
                self.calls_without_matter += 1
            elif row.action in (*LIMIT_ACTIONS, *_CONNECTION_ACTIONS):
                self._limit_rows.append(row)
            elif row.action == "recover":
                self._recoveries.append(row)

    def is_relevant(self, row: Row) -> bool:
        """Prefilter `row`. As a side effect, updates the earliest timestamp seen in the log."""
        self.log_start_time = min(row.time, self.log_start_time or row.time)
        return self.matter_id in row.matter_ids or not row.matter_ids

    def get_matter_record_ids(self, row: Row) -> list[str]:
        """A multi-matter call does not log each record's matter, so only `known_records` are returned for it."""
        return [
            record_id for record_id in row.record_ids if len(row.matter_ids) == 1 or record_id in self._known_records
        ]

    @property
    def recovery_times(self) -> list[float]:
        return sorted(row.time for row in self._recoveries)

    def get_limit_changes(self) -> list[tuple[Row, LimitChange]]:
        """Return the limit changes of the users who accessed the matter, oldest first."""
        changes = []
        for row in reversed(self._limit_rows):
            if row.user not in self.requests.users or row.connection not in ("", *self.connections):
                continue
            if row.action in _CONNECTION_ACTIONS:
                changes.append((row, LimitChange(row.action, "", [])))
            else:
                changes += [
                    (row, matter_change)
                    for change in parse_changes(row.detail)
                    if (matter_change := self._filter_change(change))
                ]
        return changes

    def _filter_change(self, change: LimitChange) -> LimitChange | None:
        if change.name in _GENERAL_LIMITS or (change.name == "only_matters" and change.how in ("on", "off")):
            return change
        if change.name in ("blocked_matters", "only_matters"):
            matter_items = [item for item in change.items if item == str(self.matter_id)]
        elif change.name in ("blocked_documents", "released"):
            handles = (item if ":" in item else f"doc:{item}" for item in change.items)
            matter_items = [item for item in handles if item in self._known_records or item in self.records_read]
        else:
            return None
        return change._replace(items=matter_items) if matter_items else None

    def _add_skipped_records(self, row: Row) -> None:
        """The call that skipped them has its own row, so `row` is not counted as a request."""
        if self.matter_id not in row.matter_ids:
            self.refusals_without_matter += not row.matter_ids and row.outcome == "denied"
        elif row.outcome == "denied":
            self.refusals.append(row)
        else:
            self.failed_reads += len(row.record_ids)

    def _add_call(self, row: Row) -> None:
        self.requests.add(row)
        self.parties[Party(row.user, row.computer, row.client, row.service_user)].add(row)
        self.connections.add(row.connection)
        self.multi_matter_call_count += len(row.matter_ids) > 1
        if row.outcome == "denied":
            self.refusals.append(row)
        elif row.outcome in ("approved", "sending") or self._is_write(row.action):
            self.writes.append(row)
        elif row.outcome == "failed":
            self.failed_reads += 1
        else:
            self.reads_by_day[date.fromtimestamp(row.time), row.user][row.action] += 1
            for record in [] if row.detail == NO_TEXT_DETAIL else self.get_matter_record_ids(row):
                self.records_read[record].add(row)
