"""The Doctor page: shows checks as they complete, each failure with its fix, and passed checks collapsed."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QApplication

from desktop.facade.doctor import Check, format_report, run_doctor_checks
from desktop.facade.types import CasekeyError
from desktop.ui.background import bind_to_ui_thread, run_in_background
from desktop.ui.context import AppContext
from desktop.ui.formatting import format_count
from desktop.ui.notices import create_notice
from desktop.ui.pages.page import Page, create_heading
from desktop.ui.widgets import (
    ContentSlot,
    Label,
    SvgIcon,
    announce_text,
    copy_text,
    create_button,
    create_column,
    create_disclosure,
    create_frame,
    create_icon_row,
    create_row,
    update_tab_order,
)


class DoctorPage(Page):
    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        self._checks: list[Check] = []
        self._copy_when_done = False
        self._checked_status: object = None
        self._rerun_button = create_button("Check again", self.run_checks)
        self._copy_button = create_button(
            "Copy report for IT", lambda: copy_text(format_report(self.home, self._checks), self._copy_button)
        )
        self._results = ContentSlot()
        self.set_up_layout(
            create_heading(
                "Doctor", "Checks each link from Claude to your firm.", self._rerun_button, self._copy_button
            ),
            self._results,
            None,
        )

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():  # restoring the window is spontaneous
            self.run_checks()

    def refresh_content(self) -> None:
        """Rerun the checks after the status changes, so that a fixed failure does not stay displayed."""
        if any(check.problem for check in self._checks) and self._checked_status != self._summarize_status():
            self.run_checks()

    def run_checks(self, copy_when_done: bool = False) -> None:
        self._copy_when_done |= copy_when_done
        if not self._rerun_button.isEnabled():
            return
        self._checks = []
        self._failures, self._passed_layout, self._passed_label = (
            create_column(spacing=10),
            create_column(spacing=9),
            Label(role="strong"),
        )
        summary = create_icon_row(
            SvgIcon("ok"),
            create_column(
                self._passed_label, create_disclosure("details", create_frame(self._passed_layout)), spacing=4
            ),
        )
        self._passed_card = create_frame(create_column(summary, margin=16), "card")
        self._results.set_content(create_frame(create_column(self._failures, self._passed_card, spacing=14)))
        self._passed_card.hide()
        self._set_busy(True)
        self.messages.show_message("Checking. This takes a few seconds…", "note")
        post_check = bind_to_ui_thread(self, self._add_check)
        run_in_background(
            self,
            lambda: [post_check(check) for check in run_doctor_checks(self.home)],
            self._on_checks_finished,
            self._on_checks_failed,
        )

    def _summarize_status(self) -> object:
        status = self.app.overview.status
        return status.state, status.problem, [connection_status.state for connection_status in status.connections]

    def _set_busy(self, busy: bool) -> None:
        self._rerun_button.setEnabled(not busy)
        self._copy_button.setEnabled(not busy)

    def _add_check(self, check: Check) -> None:
        self._checks.append(check)
        if problem := check.problem:
            connection = self.app.overview.settings.connections.get(problem.connection or "")
            is_unnamed = connection and connection.service not in problem.title
            title = f"{connection.label}: {problem.title}" if connection and is_unnamed else problem.title
            details = f"{check.name}\n{problem.details}".strip()
            self._failures.addWidget(
                create_notice("attention", title, problem.advice, details, self.app.create_fix_button(problem))
            )
            return
        passed_count, note_count = (
            sum(completed_check.result == result for completed_check in self._checks) for result in ("ok", "note")
        )
        self._passed_label.setText(
            f"{format_count(passed_count, 'check')} passed"
            + (f", with {format_count(note_count, 'note')}" if note_count else "")
        )
        self._passed_card.show()
        name = Label(check.name)
        name.setAccessibleName(f"{'Passed' if check.result == 'ok' else 'Note'}: {check.name}")
        name.setFixedWidth(self.fontMetrics().horizontalAdvance("Obscura: started by Claude") + 16)
        message = Label(check.message, "muted")
        for label in (name, message):
            label.setAlignment(Qt.AlignmentFlag.AlignTop)
        self._passed_layout.addLayout(
            create_icon_row(SvgIcon(check.result, 16), create_row(name, message, stretch_index=1))
        )

    def _on_checks_finished(self, _: object) -> None:
        self._set_busy(False)
        self._checked_status = self._summarize_status()
        update_tab_order(self.window())
        failed_count = sum(check.result == "failed" for check in self._checks)
        if self._copy_when_done:
            self._copy_when_done = False
            QApplication.clipboard().setText(format_report(self.home, self._checks))
            self.messages.show_message(
                "The report is copied. Paste it into a message to IT: it holds no token or client name."
            )
        elif failed_count:
            self.messages.clear()
            announce_text(self, f"{format_count(failed_count, 'problem')} found")
        else:
            self.messages.show_message("Everything is in order.")

    def _on_checks_failed(self, error: CasekeyError) -> None:
        self._set_busy(False)
        self.messages.show_error(error)
