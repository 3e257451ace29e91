"""Matter and document names, fetched on first display and cached while the window is open."""

import time
from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from desktop.facade.names import NameLookup, Record, is_row_from_current_site, look_up_names
from desktop.facade.types import SERVICES, AppEnvironment, Connection, Row
from desktop.ui.background import run_in_background
from desktop.ui.formatting import escape_invisible_characters, truncate_text
from desktop.ui.monitor import Monitor

BATCH_DELAY_MS = 150  # batches one screen of names into one lookup, after the paint
CACHE_TTL_SECONDS = 60

type _CacheKey = tuple[str, float]  # connection name and `connected_at`: another user's token sees other matters


class NameCache(QObject):
    changed = Signal()

    def __init__(self, home: AppEnvironment, monitor: Monitor) -> None:
        super().__init__(monitor)
        self._home, self._monitor = home, monitor
        self._names: dict[_CacheKey, NameLookup] = {}
        self._requested_records: dict[_CacheKey, set[Record]] = {}
        self._queued_records: dict[str, set[Record]] = {}
        self._is_fetching = False
        self._batch_timer = QTimer(self, singleShot=True, interval=BATCH_DELAY_MS)
        self._batch_timer.timeout.connect(self._fetch_queued)
        self._fetched_at = 0.0

    def get_matter_connection(self, connection_name: str) -> Connection | None:
        """Return the connection if it still exists and its service has matters, else None."""
        connection = self._monitor.overview.settings.connections.get(connection_name)
        return (
            connection if connection and connection.kind in SERVICES and SERVICES[connection.kind].has_matters else None
        )

    def get_row_connection(self, row: Row) -> Connection | None:
        connection = self.get_matter_connection(row.connection)
        return (
            connection
            if connection and is_row_from_current_site(row, connection, self._monitor.overview.settings)
            else None
        )

    def get_cached_names(self, connection_name: str, record: Record) -> NameLookup:
        """Return the cached names. If `record` was never requested, queue it; `changed` is emitted after the fetch."""
        if not (connection := self.get_matter_connection(connection_name)):
            return NameLookup()
        key = connection_name, connection.connected_at
        names, requested_records = self._names.get(key, NameLookup()), self._requested_records.setdefault(key, set())
        if record not in requested_records:
            requested_records.add(record)
            self._queued_records.setdefault(connection_name, set()).add(record)
            if not self._batch_timer.isActive():
                self._batch_timer.start()
        return names

    def get_display_name(self, connection_name: str, record: Record) -> str:
        """Return the name of `record`, ignoring matter restrictions, for the page that edits them."""
        record_name = self.get_cached_names(connection_name, record).found.get(record)
        return truncate_text(escape_invisible_characters(record_name), 200) if record_name else str(record)

    def get_name_unless_restricted(self, connection_name: str, record: Record) -> str:
        connection = self.get_matter_connection(connection_name)
        if not connection or record.is_restricted(connection.get_effective_rules(self._monitor.overview.policy.limits)):
            return str(record)
        return self.get_display_name(connection_name, record)

    def _fetch_queued(self) -> None:
        while self._queued_records and not self._is_fetching:
            connection_name, records = self._queued_records.popitem()
            if connection := self.get_matter_connection(connection_name):
                self._fetch_names(connection, records)

    def _fetch_names(self, connection: Connection, records: set[Record]) -> None:
        def store_result(names: NameLookup) -> None:
            self._names[key], self._is_fetching = names, False
            self._fetched_at = time.monotonic()
            self.changed.emit()
            self._fetch_queued()

        key, self._is_fetching = (connection.name, connection.connected_at), True
        cached_names = self._names.get(key, NameLookup())
        run_in_background(
            self,
            partial(look_up_names, self._home, connection, cached_names, records),
            store_result,
            lambda _: store_result(cached_names),
        )

    def clear_cache(self) -> None:
        self._names, self._requested_records = {}, {}

    def clear_cache_if_stale(self) -> None:
        """Do not call from a timer: a locked keychain would prompt for its password repeatedly."""
        if time.monotonic() - self._fetched_at > CACHE_TTL_SECONDS:
            self.clear_cache()
