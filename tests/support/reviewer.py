"""A headless driver of the app's review list."""

import threading

from desktop.facade.review import start_review_listener


class Reviewer:
    def __init__(self, home):
        self._rows_changed = threading.Condition()
        self._returned_ids = set()
        self.changes, self._listener = start_review_listener(home, self._notify_waiters)
        self.rows = self.changes.rows

    def close(self):
        self._listener.close()

    def _notify_waiters(self):
        with self._rows_changed:
            self._rows_changed.notify_all()

    def until(self, condition):
        with self._rows_changed:
            result = self._rows_changed.wait_for(condition, 60)
        assert result, [row.progress for row in self.rows()]
        return result

    def next(self):
        """Wait for and return the first row that has not been returned yet."""
        row = self.until(lambda: next((row for row in self.rows() if row.id not in self._returned_ids), None))
        self._returned_ids.add(row.id)
        return row

    def save(self, *rows):
        self.changes.save([row.id for row in rows or self.rows()])

    def deny(self, *rows):
        self.changes.deny([row.id for row in rows or self.rows()])

    def wait_for_final_statuses(self):
        """Wait until every row is in a terminal state, and return their statuses."""
        self.until(lambda: all(row.progress.is_over for row in self.rows()))
        return [row.progress for row in self.rows()]
