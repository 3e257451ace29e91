"""The review window. Only the user opens it, and only an explicit button press saves changes."""

from collections import Counter
from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QSplitter, QWidget

from desktop.facade.review import WAIT_HOURS, ReviewList, Row
from desktop.ui.formatting import format_count
from desktop.ui.review import labels
from desktop.ui.review.reading_pane import ReadingPane
from desktop.ui.review.table import ReviewTable, RowItem, get_child_rows
from desktop.ui.widgets import (
    MARGIN,
    Label,
    SvgIcon,
    announce_text,
    create_button,
    create_column,
    create_frame,
    create_row,
    is_enter_key,
    set_role,
)

CLICK_GUARD_MS = 900  # ignores a click aimed at the window that was in front just before
TYPING_GUARD_MS = 2000  # ignores a space within text typed for another window

_FINAL_STATE_LABELS = {"saved": "saved", "not saved": "not saved", "unknown": "in doubt"}


class ReviewWindow(QWidget):
    def __init__(self, review_list: ReviewList, get_connection_label: Callable[[str], str]) -> None:
        super().__init__()
        self._review_list, self._get_connection_label = review_list, get_connection_label
        self.setWindowTitle("Review changes – Casekey")
        self._title, self._subtitle, self._selection_label = (
            Label(role="title"),
            Label(role="muted"),
            Label(role="muted"),
        )
        self.table, self.pane = ReviewTable(get_connection_label), ReadingPane()
        self._check_all_button = create_button("Tick all", lambda: self.table.toggle(self.table.waiting), "link")
        self._deny_button = create_button("Deny all", self._deny_all)
        self._save_button = create_button("Save ticked", self._save_checked, "primary")
        self._close_button = create_button("Close", self.close)
        self._click_guard, self._typing_guard = QTimer(self, singleShot=True), QTimer(self, singleShot=True)
        self._splitter = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False, handleWidth=14)
        self._splitter.setStyleSheet("QSplitter::handle { background: transparent; }")
        self._is_split_manual = False
        self._splitter.splitterMoved.connect(self._on_splitter_moved)
        self._splitter.addWidget(self.table)
        self._splitter.addWidget(self.pane)
        heading = create_row(
            SvgIcon("casekey", 44), create_column(self._title, self._subtitle, spacing=2), spacing=14, stretch_index=1
        )
        body = create_column(heading, self._splitter, None, spacing=14, margin=MARGIN)
        body.setStretch(1, 1000)
        footer = create_frame(
            create_row(
                self._check_all_button,
                self._selection_label,
                self._close_button,
                self._deny_button,
                self._save_button,
                spacing=12,
                stretch_index=1,
            ),
            "footer",
        )
        footer.setContentsMargins(MARGIN, 14, MARGIN, 14)
        set_role(self, "paper").setLayout(create_column(body, footer, spacing=0))
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        available_size = self.screen().availableSize() - QSize(8, 40)
        self.setMinimumSize(QSize(780, 520).boundedTo(available_size))  # a smaller size truncates a row's warning
        self.resize(QSize(1080, 740).boundedTo(available_size))
        tab_stops = (
            self.table,
            self.pane.text,
            self._check_all_button,
            self._close_button,
            self._deny_button,
            self._save_button,
        )
        for index, tab_stop in enumerate(tab_stops):
            QWidget.setTabOrder(tab_stops[index - 1] if index else self, tab_stop)
            tab_stop.installEventFilter(self)
        self.table.currentItemChanged.connect(self._show_current_row)
        self.table.check_state_changed.connect(self._update_summary)

    def show_and_activate(self, rows: list[Row]) -> None:
        if self.isHidden():
            self._is_split_manual = False
            self.table.show_rows(rows, check_new_rows=True)
            self.table.setCurrentItem(next(iter(self.table.waiting), None))  # type: ignore[arg-type]
            self.show_rows(rows)
        self.table.setFocus()
        self._click_guard.start(CLICK_GUARD_MS)
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self._resize_splitter()
        self.raise_()
        self.activateWindow()

    def show_rows(self, rows: list[Row]) -> None:
        self.table.show_rows(rows, check_new_rows=False)
        if rows and not self.table.currentItem():
            self.table.setCurrentItem(self.table.items_by_id[rows[0].id])
        self._splitter.setVisible(bool(rows))
        self._show_current_row()
        self._update_summary()
        self._resize_splitter()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Ignore printable keys, and Enter on any widget except Close."""
        if not (isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress):
            return False
        if event.key() == Qt.Key.Key_Space:
            if is_typing := self._typing_guard.isActive():
                self._typing_guard.start(TYPING_GUARD_MS)
            return is_typing
        if event.text() and event.text().isprintable() and not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self._typing_guard.start(TYPING_GUARD_MS)
            return True
        return is_enter_key(event) and watched is not self._close_button

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.close()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() in (QEvent.Type.WindowStateChange, QEvent.Type.ActivationChange):
            self._click_guard.start(CLICK_GUARD_MS)
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        """Remove the finished rows, which the user has now seen."""
        self._review_list.clear(key for key, item in self.table.items_by_id.items() if item.row.progress.is_over)
        self.table.show_rows([item.row for item in self.table.waiting], check_new_rows=False)
        self.pane.show_row(None)
        super().closeEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._resize_splitter()

    def _resize_splitter(self) -> None:
        """Fit the table to its rows; the reading pane takes the remaining height."""
        if not self._is_split_manual:
            total_height = self._splitter.height() - self._splitter.handleWidth()
            table_height = min(self.table.get_preferred_height(), round(total_height * 0.6))
            self._splitter.setSizes([table_height, total_height - table_height])

    def _on_splitter_moved(self) -> None:
        self._is_split_manual = True

    def _is_click_allowed(self) -> bool:
        if self._click_guard.isActive():
            self._selection_label.setText("Nothing was done, as this window had only just come forward. Press again.")
            announce_text(self, self._selection_label.text())
        return not self._click_guard.isActive()

    def _save_checked(self) -> None:
        if self._is_click_allowed():
            self.table.setFocus()
            self._review_list.save([item.row.id for item in self.table.waiting if item.is_checked])

    def _deny_all(self) -> None:
        if self._is_click_allowed():
            self.table.setFocus()
            self._review_list.deny([item.row.id for item in self.table.waiting])

    def _show_current_row(self) -> None:
        item = self.table.currentItem()
        if item and not isinstance(item, RowItem):
            item = get_child_rows(item)[0]
        if isinstance(item, RowItem):
            self.pane.show_row(item.row, self._get_connection_label(item.row.proposal.connection))
        else:
            self.pane.show_row(None)

    def _update_summary(self) -> None:
        waiting = self.table.waiting
        checked_proposals = [item.row.proposal for item in waiting if item.is_checked]
        unflagged_items = [item for item in waiting if not labels.is_flagged(item.row.proposal)]
        progresses = [item.row.progress for item in self.table.items_by_id.values()]
        state_counts: Counter[str] = Counter(
            "unknown" if progress.is_repeat else progress.state for progress in progresses
        )
        saving_count = state_counts["queued"] + state_counts["saving"]
        title, subtitle = self._format_headings(
            state_counts, saving_count, len(waiting), len(waiting) - len(unflagged_items)
        )
        if title != self._title.text() and not saving_count:
            announce_text(self, f"{title}. {subtitle}")
        self._title.setText(title)
        self._subtitle.setText(subtitle)
        total = f", {labels.format_hours(checked_proposals)} in all" if labels.format_hours(checked_proposals) else ""
        self._selection_label.setText(
            f"{len(checked_proposals):,} of {len(waiting):,} ticked{total}" if waiting else ""
        )
        self._check_all_button.setText("Untick all" if all(item.is_checked for item in unflagged_items) else "Tick all")
        self._check_all_button.setVisible(len(unflagged_items) > 1)
        for action_button, is_enabled in (
            (self._save_button, bool(checked_proposals)),
            (self._deny_button, bool(waiting)),
        ):
            if action_button.hasFocus() and not is_enabled:  # otherwise the focus moves to the adjacent button
                self.table.setFocus()
            action_button.setEnabled(is_enabled)

    def _format_headings(
        self, state_counts: Counter[str], saving_count: int, waiting_count: int, flagged_count: int
    ) -> tuple[str, str]:
        results_text = ", ".join(
            f"{state_counts[state]:,} {label}" for state, label in _FINAL_STATE_LABELS.items() if state_counts[state]
        )
        if saving_count:
            return (
                f"Saving {format_count(saving_count, 'change')}…",
                f"{results_text}. Keep Claude open." if results_text else "Keep Claude open.",
            )
        if waiting_count:
            flagged_hint = f" {flagged_count:,} may be there already, so look before you tick." if flagged_count else ""
            subtitle = (
                f"So far: {results_text}."
                if results_text
                else f"They wait up to {WAIT_HOURS} hours, while Claude stays open."
            )
            return (
                f"{format_count(waiting_count, 'change')} to review",
                f"Nothing is saved until you say so. {subtitle}{flagged_hint}",
            )
        if not results_text:
            return "Nothing is waiting", "Changes that Claude proposes will be listed here."
        if state_counts["saved"] == state_counts.total():
            return f"{format_count(state_counts['saved'], 'change')} saved", "Nothing more is waiting."
        if any(labels.describe_status(item.row)[2] == "warning" for item in self.table.items_by_id.values()):
            title = "Check what was saved"
        else:
            title = "Not everything was saved" if state_counts["saved"] else "Nothing was saved"
        return title, f"{results_text}. Choose a row to see why."
