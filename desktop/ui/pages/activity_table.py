"""The activity log's paginated table model, and its chart of calls per day."""

from datetime import date
from enum import IntEnum

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QObject, QPersistentModelIndex, QRectF, Qt, Signal
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from desktop.facade.activity import Filter, Row, read_activity
from desktop.facade.types import SERVICES, AppEnvironment, CasekeyError
from desktop.ui import theme
from desktop.ui.activity_labels import format_action, format_outcome, format_subject
from desktop.ui.background import ErrorCallback, run_in_background
from desktop.ui.formatting import escape_invisible_characters, format_count, format_list_time, get_client_label
from desktop.ui.name_cache import NameCache
from desktop.ui.widgets import format_tooltip

type Index = QModelIndex | QPersistentModelIndex

PAGE_SIZE = 200
COLUMN_HEADINGS = ("When", "What", "About", "Outcome", "By")
_OUTCOME_TONES: dict[str, theme.Tone] = {
    "approved": "good",
    "denied": "warning",
    "failed": "danger",
    "sending": "warning",
}
_ROOT_INDEX = QModelIndex()


class Column(IntEnum):
    TIME, ACTION, SUBJECT, OUTCOME, CLIENT = range(5)


class ActivityModel(QAbstractTableModel):
    refreshed = Signal()  # emitted when the newest page has changed

    def __init__(self, home: AppEnvironment, name_cache: NameCache, on_error: ErrorCallback, parent: QObject) -> None:
        super().__init__(parent)
        self._home, self._name_cache, self._on_error = home, name_cache, on_error
        name_cache.changed.connect(self._show_names)
        self.filter = Filter()
        self.rows: list[Row] = []
        self._has_more = self._is_reading = False

    def set_filter(self, row_filter: Filter) -> None:
        self.filter, self._is_reading = row_filter, False
        self._fetch_page(None, reset=True)

    def refresh_rows(self) -> None:
        self._fetch_page(None)

    def rowCount(self, parent: Index = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = _ROOT_INDEX) -> int:
        return len(COLUMN_HEADINGS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        is_heading = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return COLUMN_HEADINGS[section] if is_heading else None

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role == Qt.ItemDataRole.DisplayRole:
            return self._format_cell(self.rows[index.row()], index.column())
        if role == Qt.ItemDataRole.ToolTipRole:
            return format_tooltip(*format_details(self.rows[index.row()], self._name_cache))
        if role == Qt.ItemDataRole.ForegroundRole and index.column() == Column.OUTCOME:
            return theme.get_color(_OUTCOME_TONES.get(self.rows[index.row()].outcome, "muted"))
        return None

    def _format_cell(self, row: Row, column: int) -> str:
        match column:
            case Column.TIME:
                return format_list_time(row.time)
            case Column.ACTION:
                return format_action(row)
            case Column.SUBJECT:  # evaluated only when painted, which triggers the name lookup
                return format_subject(row, self._name_cache)
            case Column.OUTCOME:
                return format_outcome(row)
        return _format_client(row)

    def _show_names(self) -> None:
        if self.rows:
            self.dataChanged.emit(self.index(0, Column.SUBJECT), self.index(len(self.rows) - 1, Column.SUBJECT))

    def canFetchMore(self, parent: Index) -> bool:
        return self._has_more

    def fetchMore(self, parent: Index) -> None:
        self._fetch_page(self.rows[-1].id)

    def _fetch_page(self, before_id: int | None, reset: bool = False) -> None:
        def store_result(page: list[Row]) -> None:
            if row_filter is self.filter:
                self._is_reading = False
                if before_id is None:
                    self._merge_newest_page(page, reset)
                else:
                    self._has_more = len(page) == PAGE_SIZE
                    self._insert_rows(len(self.rows), page)

        def handle_error(error: CasekeyError) -> None:
            self._is_reading = self._has_more = False
            self._on_error(error)

        row_filter = self.filter
        if not self._is_reading or before_id is not None:
            self._is_reading, self._has_more = True, self._has_more and before_id is None and not reset
            run_in_background(
                self, lambda: read_activity(self._home, row_filter, PAGE_SIZE, before_id), store_result, handle_error
            )

    def _merge_newest_page(self, page: list[Row], reset: bool) -> None:
        if page == self.rows[:PAGE_SIZE] and not reset:
            return
        new_rows = [row for row in page if not self.rows or row.id > self.rows[0].id]
        existing_rows = page[len(new_rows) :]
        if (
            reset
            or not existing_rows
            or [row.id for row in existing_rows] != [row.id for row in self.rows[: len(existing_rows)]]
        ):
            self.beginResetModel()
            self.rows, self._has_more = page, len(page) == PAGE_SIZE
            self.endResetModel()
        else:  # preserve the scroll position, and update the outcome of in-flight writes
            self.rows[: len(existing_rows)] = existing_rows
            self.dataChanged.emit(self.index(0, 0), self.index(len(existing_rows) - 1, len(COLUMN_HEADINGS) - 1))
            self._insert_rows(0, new_rows)
        self.refreshed.emit()

    def _insert_rows(self, start_index: int, rows: list[Row]) -> None:
        if rows:
            self.beginInsertRows(_ROOT_INDEX, start_index, start_index + len(rows) - 1)
            self.rows[start_index:start_index] = rows
            self.endInsertRows()


def format_details(row: Row, name_cache: NameCache) -> list[str]:
    """Return the text that a cell may truncate, and the values that have no column."""
    service = SERVICES[row.connection].label if row.connection in SERVICES else row.connection
    details = [f"{service}: {format_action(row)}" if service else format_action(row), format_outcome(row)]
    details.append(f"By {_format_client(row) or 'an unnamed program'}, as {row.service_user or row.user}")
    if row.outcome != "done":
        details.append(f"{format_count(row.size, 'character')} in {row.duration_ms:,} ms")
    return list(filter(None, [format_subject(row, name_cache), escape_invisible_characters("  ·  ".join(details))]))


def _format_client(row: Row) -> str:
    return escape_invisible_characters(get_client_label(row.client) or row.client)


class ActivityChart(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._days: list[tuple[date, int]] = []
        self.setFixedHeight(40 + 2 * self.fontMetrics().height())
        self.setAccessibleName("Requests per day")

    def show_days(self, days: list[tuple[date, int]]) -> None:
        self._days = days
        self.setAccessibleDescription(self._format_caption())
        self.setVisible(any(count for _, count in days))
        self.update()

    def _format_caption(self) -> str:
        counts = [count for _, count in self._days]
        return f"{format_count(sum(counts), 'request')} in {len(counts)} days, at most {max(counts, default=0):,} a day"

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._days:
            return
        line_height, align = self.fontMetrics().height(), Qt.AlignmentFlag
        max_count, bar_width = max(1, *(count for _, count in self._days)), self.width() / len(self._days)
        baseline, first_day = self.height() - line_height - 2, self._days[0][0]
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(theme.get_color("muted"))
            painter.drawText(self.rect(), align.AlignTop | align.AlignLeft, self._format_caption())
            painter.drawText(self.rect(), align.AlignBottom | align.AlignLeft, f"{first_day.day} {first_day:%b}")
            painter.drawText(self.rect(), align.AlignBottom | align.AlignRight, "Today")
            painter.setPen(Qt.PenStyle.NoPen)
            for index, (_, count) in enumerate(self._days):
                height = 2 + (baseline - line_height - 8) * count / max_count
                painter.setBrush(
                    theme.blend_color(theme.get_color("accent" if count else "text"), 0.7 if count else 0.15)
                )
                painter.drawRoundedRect(QRectF(index * bar_width + 2, baseline - height, bar_width - 4, height), 3, 3)
