"""The Activity page: the live activity log, with filters and export."""

import time
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

from PySide6.QtCore import QRegularExpression, Qt, QTimer
from PySide6.QtGui import QHideEvent, QRegularExpressionValidator, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QAbstractItemView, QComboBox, QHeaderView, QLineEdit, QTableView

from desktop.facade.activity import Filter, count_calls_per_day, save_csv, set_retention_days
from desktop.facade.names import Record, list_row_records
from desktop.facade.types import Connection
from desktop.ui.activity_labels import OUTCOME_LABELS
from desktop.ui.background import ignore_result, run_in_background
from desktop.ui.context import AppContext
from desktop.ui.flows.flow import Flow
from desktop.ui.flows.matters import MatterChooser
from desktop.ui.formatting import format_count, format_locked_by, truncate_text
from desktop.ui.pages.activity_table import ActivityChart, ActivityModel, Column, format_details
from desktop.ui.pages.page import Page, create_heading
from desktop.ui.save_as import prompt_save_path
from desktop.ui.tables import create_filter_combo_box, set_up_table
from desktop.ui.widgets import (
    ContentSlot,
    Label,
    LayoutItem,
    create_button,
    create_column,
    create_field,
    create_frame,
    create_row,
    escape_mnemonics,
)

POLL_INTERVAL_MS = 2000  # polled only while the page is visible
_PERIOD_DAYS = {"Any time": None, "Last 24 hours": 1, "Last 7 days": 7, "Last 30 days": 30}
# The subject column stretches to fill the remaining width.
_WIDEST_CELL_TEXTS = {
    Column.TIME: "Wed 28 Dec 23:59",
    Column.ACTION: "Connection tested",
    Column.OUTCOME: "Denied by policy",
    Column.CLIENT: "Casekey",
}


def _create_number_field(name: str, max_digits: int, text: str = "") -> QLineEdit:
    widget = create_field(name, text=text)
    widget.setValidator(QRegularExpressionValidator(QRegularExpression(f"[0-9]{{0,{max_digits}}}"), widget))
    return widget


class ActivityPage(Page):
    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        self.model = ActivityModel(self.home, app.name_cache, self.messages.show_error, self)
        self.model.refreshed.connect(self._update_chart)
        self._connection = self._create_filter("Connection", {"All connections": None})
        self._outcome = self._create_filter(
            "Outcome", {"All outcomes": None} | {v: k for k, v in OUTCOME_LABELS.items()}
        )
        self._period = self._create_filter("Period", dict(_PERIOD_DAYS))
        self._matter_id: int | None = None
        self._matter_button = create_button(
            "All matters…", partial(self._choose_matter, "Show one matter", "Show", self.show_matter)
        )
        self._matter_button.setAccessibleDescription("Choose a matter")
        self._clear_matter_button = create_button("Clear", lambda: self.show_matter(None), "link")
        self._details_slot = ContentSlot()
        app.name_cache.changed.connect(self._show_names)
        self._chart, self._empty_label, self._retention_label = (
            ActivityChart(),
            Label(role="muted"),
            Label(role="muted"),
        )
        self._chart_container = create_frame(create_column(self._chart))
        self._empty_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._retention_button = create_button(
            "Change how long…", lambda: app.show_dialog("retention", self._create_retention_dialog), "link"
        )
        self.table = self._create_table()
        self.table.viewport().setLayout(create_row(self._empty_label))
        report_button = create_button(
            "Report on a matter…",
            partial(self._choose_matter, "Report on a matter", "Save report…", self._export_report),
        )
        self.set_up_layout(
            create_heading(
                "Activity",
                "What Claude did. No content is kept.",
                report_button,
                create_button("Export…", self._export_csv),
            ),
            self._chart_container,
            create_row(
                self._connection, self._outcome, self._period, self._matter_button, self._clear_matter_button, None
            ),
            self.table,
            self._details_slot,
            create_row(self._retention_label, self._retention_button, stretch_index=0),
            is_scrollable=False,
        )
        self._chart.hide()
        self.table.selectionModel().currentRowChanged.connect(self._show_selected_row)
        self.model.modelReset.connect(self._show_selected_row)
        self._poll_timer = QTimer(self, interval=POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self.model.refresh_rows)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._apply_filter()
        self._poll_timer.start()

    def resizeEvent(self, event: QResizeEvent) -> None:
        """In a small window, hide the chart and the client column to leave space for the rows and their subjects."""
        self._chart_container.setVisible(self.height() >= 560)
        self.table.setColumnHidden(Column.CLIENT, self.width() < 700)

    def hideEvent(self, event: QHideEvent) -> None:
        self._poll_timer.stop()

    def refresh_content(self) -> None:
        settings, policy = self.app.overview.settings, self.app.overview.policy
        for connection in settings.connections.values():  # a revoked connection stays listed, as its rows do
            if self._connection.findData(connection.name) < 0:
                self._connection.addItem(connection.label, connection.name)
        self._connection.setVisible(self._connection.count() > 2)
        self._show_names()
        retention_text = (
            f"Activity is kept for {format_count(policy.retention_days or settings.retention_days, 'day')}."
        )
        self._retention_label.setText(
            f"{retention_text} {format_locked_by(policy)}" if policy.retention_days else retention_text
        )
        self._retention_button.setHidden(bool(policy.retention_days))

    def show_matter(self, matter_id: int | None) -> None:
        self._matter_id = matter_id
        self._show_names()
        self._apply_filter()

    def _find_matter_connection(self) -> Connection | None:
        """Return the selected connection if it has matters, else the first that does."""
        names = [self._connection.currentData() or "", *self.app.overview.settings.connections]
        return next(filter(None, map(self.app.name_cache.get_matter_connection, names)), None)

    def _choose_matter(self, title: str, action_label: str, on_select: Callable[[int], object]) -> None:
        if connection := self._find_matter_connection():
            self.app.show_dialog(title, lambda: MatterChooser(self.app, connection, title, action_label, on_select))
        else:
            self.app.show_dialog(title, lambda: self._create_matter_id_dialog(title, action_label, on_select))

    def _create_matter_id_dialog(self, title: str, action_label: str, on_select: Callable[[int], object]) -> Flow:
        dialog, id_field = Flow(self.app), _create_number_field("Matter number", 18)
        dialog.accepted.connect(lambda: id_field.text() and on_select(int(id_field.text())))
        hint = Label("Nothing is connected that can list the matters by name. Type the matter's number.")
        buttons = [create_button("Cancel", dialog.reject), create_button(action_label, dialog.accept, "primary")]
        dialog.show_step(title, hint, id_field, buttons=buttons, focus=id_field)
        return dialog

    def _show_names(self) -> None:
        connection, text = self._find_matter_connection(), "All matters…"
        if self._matter_id is not None and self.isVisible():
            text = self.app.name_cache.get_name_unless_restricted(
                connection.name if connection else "", Record("matter", self._matter_id)
            )
        self._matter_button.setText(escape_mnemonics(truncate_text(text, 24)))
        self._clear_matter_button.setVisible(self._matter_id is not None)
        if self.isVisible():
            self._show_selected_row()

    def _show_selected_row(self) -> None:
        if not (index := self.table.currentIndex()).isValid():
            self._details_slot.set_content(None)
            return
        selected_row = self.model.rows[index.row()]
        items: list[LayoutItem] = [
            create_column(*(Label(line) for line in format_details(selected_row, self.app.name_cache)), spacing=2)
        ]
        if connection := self.app.name_cache.get_row_connection(selected_row):
            first_record_by_kind = {record.kind: record for record in reversed(list_row_records(selected_row))}
            links = [
                create_button(
                    f"Open the {kind}",
                    partial(self.app.open_url, record.page(connection), self.messages.show_error),
                    "link",
                )
                for kind, record in first_record_by_kind.items()
            ]
            items.append(create_column(*links, spacing=0))
        self._details_slot.set_content(create_frame(create_row(*items, spacing=16, margin=10, stretch_index=0), "card"))

    def _create_filter(self, name: str, options: dict[str, object]) -> QComboBox:
        widget = create_filter_combo_box(name, options)
        widget.currentIndexChanged.connect(self._apply_filter)
        return widget

    def _create_table(self) -> QTableView:
        table = QTableView()
        set_up_table(table, "Activity", self.model, row_padding=16)
        table.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        header = table.horizontalHeader()
        header.setSectionResizeMode(Column.SUBJECT, QHeaderView.ResizeMode.Stretch)
        for index, text in _WIDEST_CELL_TEXTS.items():
            header.resizeSection(index, self.fontMetrics().horizontalAdvance(text) + 20)
        return table

    def _apply_filter(self) -> None:
        days = self._period.currentData()
        self.model.set_filter(
            Filter(
                connection=self._connection.currentData(),
                outcome=self._outcome.currentData(),
                matter_id=self._matter_id,
                since=time.time() - days * 86_400 if days else None,
            )
        )

    def _update_chart(self) -> None:
        def show_chart(days: list[tuple[date, int]]) -> None:
            if row_filter is self.model.filter:
                self._chart.show_days(days)

        row_filter = self.model.filter
        empty_text = (
            "Nothing yet. Claude's requests will appear here." if row_filter == Filter() else "Nothing matches."
        )
        self._empty_label.set_text_or_hide("" if self.model.rows else empty_text)
        run_in_background(
            self, lambda: count_calls_per_day(self.home, row_filter), show_chart, ignore_result
        )  # the table reports failures

    def _export_csv(self) -> None:
        row_filter = self.model.filter
        file = prompt_save_path(self, "Export activity", f"casekey-activity-{date.today()}.csv", "CSV (*.csv)")
        if file:
            self.messages.show_message("Exporting…", "note")
            write_csv = partial(save_csv, self.home, row_filter, file)
            run_in_background(
                self, write_csv, lambda _: self.messages.show_message(f"Exported to {file}."), self.messages.show_error
            )

    def _export_report(self, matter_id: int) -> None:
        def save_report(file: Path) -> None:
            from desktop.facade.report import write_report  # lazy import: it loads every tool

            write_report(self.home, matter_id, file, connection=connection)

        connection = self._connection.currentData()
        file = prompt_save_path(self, "Save the report", f"ai-use-matter-{matter_id}.html", "Web page (*.html)")
        if file:
            self.messages.show_message("Writing the report…", "note")
            run_in_background(
                self,
                partial(save_report, file),
                lambda _: self.messages.show_message(f"The report is saved. Open {file} in your browser."),
                self.messages.show_error,
            )

    def _create_retention_dialog(self) -> Flow:
        def save_retention() -> None:
            day_count = int(days.text() or 0)
            dialog.run_with_progress(
                "Saving…", lambda: set_retention_days(self.home, day_count), lambda _: dialog.accept()
            )

        dialog = Flow(self.app)
        days = _create_number_field("Days to keep activity", 6, str(self.app.overview.settings.retention_days))
        days.setMaximumWidth(90)
        dialog.show_step(
            "How long should activity be kept?",
            create_row(days, Label("days"), None),
            Label("Anything older is deleted now, and cannot be brought back. Export it first if you need it."),
            buttons=[create_button("Cancel", dialog.reject), create_button("Save", save_retention, "primary")],
            focus=days,
        )
        return dialog
