"""The review list's table: rows grouped by matter, with a check box on each pending row."""

from collections.abc import Callable
from functools import cache

from PySide6.QtCore import QEvent, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QColor, QIcon, QKeyEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from desktop import RESOURCES
from desktop.facade.review import Proposal, Row
from desktop.ui import theme
from desktop.ui.review import labels
from desktop.ui.widgets import set_role

TEXT_COLUMN, KIND_COLUMN, DATE_COLUMN, DETAIL_COLUMN, STATUS_COLUMN = range(5)
MAX_COLUMN_WIDTH = 190
_CHECKED, _UNCHECKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class _IconCache:
    """Caches icons and colors: rendering an icon for each of a thousand rows would block the UI thread."""

    def __init__(self) -> None:
        self.get_color = cache(theme.get_color)
        self.get_icon = cache(lambda name, tone: theme.create_icon(name, theme.get_color(tone), sizes=(16, 32)))


class RowItem(QTreeWidgetItem):
    def __init__(self, group: QTreeWidgetItem, row: Row) -> None:
        super().__init__(group)
        self.row, proposal = row, row.proposal
        self.setText(TEXT_COLUMN, labels.format_single_line(proposal.summary, 300))
        self.setText(KIND_COLUMN, labels.format_single_line(proposal.kind, 90))
        self.setText(DATE_COLUMN, proposal.day)
        self.setText(DETAIL_COLUMN, labels.format_detail(proposal))

    @property
    def is_waiting(self) -> bool:
        return self.row.progress.state == "waiting"

    @property
    def is_checked(self) -> bool:
        return self.is_waiting and self.checkState(TEXT_COLUMN) == _CHECKED

    def show_progress(self, icon_cache: _IconCache) -> None:
        status_label, _, tone = labels.describe_status(self.row)
        self.setText(STATUS_COLUMN, status_label)
        self.setIcon(STATUS_COLUMN, icon_cache.get_icon("attention", tone) if tone == "warning" else QIcon())
        self.setForeground(STATUS_COLUMN, icon_cache.get_color(tone))
        for column in (KIND_COLUMN, DATE_COLUMN, DETAIL_COLUMN):
            self.setForeground(column, icon_cache.get_color("muted"))
        if not self.is_waiting:
            self.setData(TEXT_COLUMN, Qt.ItemDataRole.CheckStateRole, None)
            icon_name = {"saved": "ok", "queued": "waiting", "saving": "waiting"}.get(self.row.progress.state, "note")
            # Keeps the text aligned once the check box is gone.
            self.setIcon(TEXT_COLUMN, icon_cache.get_icon(icon_name, tone))


class ReviewTable(QTreeWidget):
    check_state_changed = Signal()

    def __init__(self, get_connection_label: Callable[[str], str]) -> None:
        super().__init__()
        self._get_connection_label = get_connection_label
        self.items_by_id: dict[str, RowItem] = {}
        self._groups: dict[tuple[str, int | None], QTreeWidgetItem] = {}
        set_role(self, "list").setAccessibleName("Proposed changes")
        self.setHeaderLabels(["Change", "Kind", "Date", "Detail", "Status"])
        self.setRootIsDecorated(False)
        self.setItemsExpandable(False)
        self.setUniformRowHeights(True)
        self.setAllColumnsShowFocus(True)
        self.setIndentation(0)
        self.header().setStretchLastSection(False)
        self.header().setSectionsMovable(False)
        self.header().setSectionResizeMode(TEXT_COLUMN, QHeaderView.ResizeMode.Stretch)
        self.setColumnWidth(STATUS_COLUMN, self.fontMetrics().horizontalAdvance("Not saved: Claude closed") + 18)
        self._apply_style()
        self.itemChanged.connect(self._on_item_changed)

    @property
    def waiting(self) -> list[RowItem]:
        return [item for item in self.items_by_id.values() if item.is_waiting]

    def show_rows(self, rows: list[Row], check_new_rows: bool) -> None:
        """Synchronize the table with `rows`. Existing rows keep their position and check state."""
        with QSignalBlocker(self):
            for removed_id in self.items_by_id.keys() - {row.id for row in rows}:
                item = self.items_by_id.pop(removed_id)
                if group := item.parent():
                    group.removeChild(item)
            for row in rows:
                if row.id not in self.items_by_id:
                    item = self.items_by_id[row.id] = RowItem(self._get_or_create_group(row.proposal), row)
                    item.setCheckState(
                        TEXT_COLUMN, _to_check_state(check_new_rows and not labels.is_flagged(row.proposal))
                    )
                    item.show_progress(self._icon_cache)
                elif (item := self.items_by_id[row.id]).row.progress != row.progress:
                    item.row = row
                    item.show_progress(self._icon_cache)
            for key, group in list(self._groups.items()):
                if not group.childCount():
                    self.takeTopLevelItem(self.indexOfTopLevelItem(self._groups.pop(key)))
            self._update_group_summaries()
        self._fit_columns()

    def get_preferred_height(self) -> int:
        """Return the height of all rows plus one, so that an incoming row is visible."""
        row_count = len(self._groups) + len(self.items_by_id) + 1
        return self.header().sizeHint().height() + row_count * self._row_height + 2 * self.frameWidth()

    @property
    def _row_height(self) -> int:
        return self.fontMetrics().height() + 12

    def toggle(self, items: list[RowItem]) -> None:
        """Check `items`, or uncheck them if all are checked. A flagged row is only ever checked individually."""
        unflagged_items = [item for item in items if not labels.is_flagged(item.row.proposal)]
        should_check = not all(item.is_checked for item in unflagged_items)
        with QSignalBlocker(self):
            for item in unflagged_items if should_check else items:
                item.setCheckState(TEXT_COLUMN, _to_check_state(should_check))
            self._update_group_summaries()
        self.check_state_changed.emit()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Space toggles the current row, whichever of its cells is current."""
        item = self.currentItem()
        if event.key() != Qt.Key.Key_Space:
            super().keyPressEvent(event)
        elif isinstance(item, RowItem) and item.is_waiting:
            item.setCheckState(TEXT_COLUMN, _to_check_state(not item.is_checked))
        elif item and not isinstance(item, RowItem):
            self.toggle([child for child in get_child_rows(item) if child.is_waiting])

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self.styleSheet():  # theme change
            self._apply_style()
        super().changeEvent(event)

    def _apply_style(self) -> None:
        if (sheet := _build_style_sheet()) != self.styleSheet():
            self._icon_cache = _IconCache()
            self.setStyleSheet(sheet)
            with QSignalBlocker(self):
                for item in self.items_by_id.values():
                    item.show_progress(self._icon_cache)
                self._update_group_summaries()

    def _fit_columns(self) -> None:
        """Fit the secondary columns to their content; TEXT_COLUMN takes the remaining width."""
        for column in (KIND_COLUMN, DATE_COLUMN, DETAIL_COLUMN):
            texts = {item.text(column) for item in self.items_by_id.values()} - {""}
            max_text_width = max(map(self.fontMetrics().horizontalAdvance, texts), default=0)
            self.setColumnHidden(column, not texts)
            self.setColumnWidth(column, min(max(max_text_width, 36) + 24, MAX_COLUMN_WIDTH))

    def _get_or_create_group(self, proposal: Proposal) -> QTreeWidgetItem:
        key = proposal.connection, proposal.entry.matter_id
        if key not in self._groups:
            group = self._groups[key] = QTreeWidgetItem(self)
            group.setFirstColumnSpanned(True)
            group.setExpanded(True)
            group.setSizeHint(TEXT_COLUMN, QSize(0, self._row_height))
            font = self.font()
            font.setBold(True)
            group.setFont(TEXT_COLUMN, font)
        return self._groups[key]

    def _update_group_summaries(self) -> None:
        show_connection_label = len({connection for connection, _ in self._groups}) > 1
        for (connection, _), group in self._groups.items():
            items = get_child_rows(group)
            waiting = [item for item in items if item.is_waiting]
            proposals = [item.row.proposal for item in waiting or items]
            summary_texts = [
                labels.format_matter(proposals[0]),
                labels.format_totals(proposals) + (" waiting" if waiting else ""),
            ]
            group.setText(
                TEXT_COLUMN,
                "  ·  ".join(
                    [self._get_connection_label(connection), *summary_texts] if show_connection_label else summary_texts
                ),
            )
            group.setBackground(TEXT_COLUMN, theme.blend_color(theme.get_color("text"), 0.06))
            check_states = {item.is_checked for item in waiting}
            if not check_states:
                group.setData(TEXT_COLUMN, Qt.ItemDataRole.CheckStateRole, None)
            else:
                group.setCheckState(
                    TEXT_COLUMN,
                    Qt.CheckState.PartiallyChecked if len(check_states) > 1 else _to_check_state(True in check_states),
                )

    def _on_item_changed(self, item: QTreeWidgetItem) -> None:
        if isinstance(item, RowItem):
            with QSignalBlocker(self):
                self._update_group_summaries()
            self.check_state_changed.emit()
        else:
            self.toggle([child for child in get_child_rows(item) if child.is_waiting])


def get_child_rows(group: QTreeWidgetItem) -> list[RowItem]:
    return [item for item in map(group.child, range(group.childCount())) if isinstance(item, RowItem)]


def _build_style_sheet() -> str:
    text, icons = theme.get_color("text"), (RESOURCES / "icons").as_posix()
    background, border = theme.blend_color(text, 0).name(), theme.blend_color(text, 0.52).name()
    accent = theme.get_color("accent")
    accent_fill = QColor.fromHslF(accent.hslHueF(), accent.hslSaturationF(), 0.39).name()
    return f"""
        QTreeView:focus {{ border-color: {accent.name()}; }}
        QTreeView::indicator {{ width: 14px; height: 14px; margin-left: 4px; background: {background};
            border: 1px solid {border}; border-radius: 4px; }}
        QTreeView::indicator:checked {{ background: {accent_fill}; border-color: {accent_fill};
            image: url("{icons}/tick.svg"); }}
        QTreeView::indicator:indeterminate {{ background: {accent_fill}; border-color: {accent_fill};
            image: url("{icons}/dot.svg"); }}
    """


def _to_check_state(is_checked: bool) -> Qt.CheckState:
    return _CHECKED if is_checked else _UNCHECKED
