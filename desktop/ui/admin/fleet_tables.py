"""The fleet's two tables: the computers, and their merged activity."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtWidgets import QTableView

from desktop.facade.fleet import Computer, Row
from desktop.ui import theme
from desktop.ui.activity_labels import OUTCOME_LABELS
from desktop.ui.formatting import format_count, format_relative_time, get_client_label
from desktop.ui.tables import set_up_table
from desktop.ui.widgets import format_tooltip

type Index = QModelIndex | QPersistentModelIndex

# Maps each heading to the widest text that its column must fit. The last column stretches.
COMPUTER_COLUMNS = {
    "Person": "maria.example",
    "Computer": "LAPTOP-0000",
    "Version": "Version",
    "Token": "000 days",
    "Last seen": "28 Dec 2027",
    "Health": "",
}
ACTIVITY_COLUMNS = {
    "Time": "28 Dec 2027 23:59",
    "Person": "maria.example",
    "Action": "Read document",
    "Outcome": "Approved",
    "About": "",
}
_ROOT_INDEX = QModelIndex()


class TableRow(NamedTuple):
    cells: Sequence[str]
    details: Sequence[str]  # values without a column
    warning_column: int | None  # index of the cell drawn in the warning color


def format_computer_row(computer: Computer) -> TableRow:
    state_cells, details = ("", "", ""), [f"{computer.user} on {computer.computer}: {computer.health}"]
    if state := computer.state:
        last_seen = datetime.fromtimestamp(state.time)
        token = "" if computer.token_days is None else format_count(computer.token_days, "day")
        state_cells = state.version, token, f"{last_seen.day} {last_seen:%b %Y}"
        details.append(f"Last seen {format_relative_time(state.time)}. Policy in force: {state.policy or 'none'}.")
        details += [
            f"{connection.service}: {connection.url} {connection.service_user}".strip()
            for connection in state.connections
        ]
    cells = computer.user, computer.computer, *state_cells, computer.health
    return TableRow(cells, details, len(cells) - 1 if computer.problems else None)


def format_activity_row(row: Row) -> TableRow:
    timestamp = datetime.fromtimestamp(row.time)
    records = (record.replace(":", " ", 1) for record in row.record_ids[:20])
    subject = ", ".join(
        filter(None, [*(f"matter {matter_id}" for matter_id in row.matter_ids[:20]), *records, row.detail])
    )
    action, outcome = row.action.replace("_", " ").capitalize(), OUTCOME_LABELS.get(row.outcome, row.outcome)
    details = [
        f"{action}: {outcome}",
        subject,
        f"By {get_client_label(row.client) or row.client}, as {row.user} on {row.computer}",
    ]
    cells = f"{timestamp.day} {timestamp:%b %Y %H:%M}", row.user, action, outcome, subject
    return TableRow(cells, details, cells.index(outcome, 3) if row.outcome in ("denied", "failed", "sending") else None)


class _TableModel(QAbstractTableModel):
    def __init__(self, headings: list[str], parent: QTableView) -> None:
        super().__init__(parent)
        self._headings = headings
        self.lines: list[TableRow] = []

    def rowCount(self, parent: Index = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.lines)

    def columnCount(self, parent: Index = _ROOT_INDEX) -> int:
        return len(self._headings)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        is_heading = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self._headings[section] if is_heading else None

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        line = self.lines[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return line.cells[index.column()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return format_tooltip(*filter(None, line.details))
        if role == Qt.ItemDataRole.ForegroundRole and index.column() == line.warning_column:
            return theme.get_color("warning")
        return None


class FleetTable(QTableView):
    def __init__(self, name: str, columns: dict[str, str], max_visible_rows: int) -> None:
        super().__init__()
        self._model, self._max_visible_rows = _TableModel(list(columns), self), max_visible_rows
        set_up_table(self, name, self._model, row_padding=12)
        self.setAlternatingRowColors(True)
        header = self.horizontalHeader()
        header.setStretchLastSection(True)
        for index, text in enumerate(columns.values()):
            header.resizeSection(index, self.fontMetrics().horizontalAdvance(text) + 20)
        self.hide()

    @property
    def lines(self) -> list[TableRow]:
        return self._model.lines

    def set_rows(self, lines: list[TableRow]) -> None:
        self._model.beginResetModel()
        self._model.lines = lines
        self._model.endResetModel()
        height = min(len(lines), self._max_visible_rows) * self.verticalHeader().defaultSectionSize()
        self.setFixedHeight(height + self.horizontalHeader().sizeHint().height() + 2 * self.frameWidth() + 2)
        self.setVisible(bool(lines))
