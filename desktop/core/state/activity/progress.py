"""Export cursor for one destination. It is stored in the log, so replacing the log resets it."""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from desktop.core.state.activity.events import Row
from desktop.core.state.activity.log import ActivityLog

BATCH_SIZE = 2_000


class ExportCursor(Struct):
    place: str
    last_id: int = 0
    sending: list[int] = []  # ids of rows exported before their outcome was known
    files: dict[str, int] = {}  # sizes of the exported files, by name
    mount: str = ""  # the last seen mount point of the destination (`place`)
    state: str = ""  # hash of the last reported state of this computer
    state_at: float = 0


class ExportCursorStore:
    def __init__(self, log: ActivityLog, name: str, destination: str) -> None:
        self._log, self._name = log, name
        self._stored = log.note(name)
        stored = msgspec.json.decode(self._stored, type=ExportCursor) if self._stored else None
        self.is_new = stored is None or stored.place != destination
        self.mark = stored if stored and not self.is_new else ExportCursor(destination)

    def waiting(self, limit: int) -> list[Row]:
        """Return exported writes that now have an outcome, followed by up to `limit` new rows."""
        rows_by_id = {row_id: self._log.get_rows_after(row_id - 1, 1) for row_id in self.mark.sending}
        existing_rows = [rows[0] for row_id, rows in rows_by_id.items() if rows and rows[0].id == row_id]
        self.mark.sending = [row.id for row in existing_rows]
        return [row for row in existing_rows if row.outcome != "sending"] + self._log.get_rows_after(
            self.mark.last_id, limit
        )

    def export_pending_rows(self, send: Callable[[list[Row]], object], batch_size: int = BATCH_SIZE) -> None:
        """The cursor advances only after `send` returns, so a batch is resent after a crash."""
        while rows := self.waiting(batch_size)[:batch_size]:
            send(rows)
            unchanged_ids = set(self.mark.sending) - {row.id for row in rows}
            self.mark.sending = sorted(unchanged_ids | {row.id for row in rows if row.outcome == "sending"})
            self.mark.last_id = max(self.mark.last_id, rows[-1].id)
            if not self.save(required_row=rows[-1]):
                return

    def get_last_exported_id(self) -> int:
        """Return the highest id up to which no row is pending."""
        return min([self.mark.last_id, *(row.id - 1 for row in self.waiting(limit=0))])

    def save(self, required_row: Row | None = None) -> bool:
        encoded_cursor = msgspec.json.encode(self.mark)
        if is_saved := self._log.compare_and_set_metadata(
            self._name, self._stored, encoded_cursor, required_row=required_row
        ):
            self._stored = encoded_cursor
        return is_saved
