"""The fleet view: each computer in the report directory, problems first, and their merged activity log."""

import time
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

from PySide6.QtCore import QRegularExpression
from PySide6.QtGui import QRegularExpressionValidator, QShowEvent
from PySide6.QtWidgets import QComboBox, QFileDialog, QProgressBar, QWidget

from desktop.facade.fleet import (
    Computer,
    Filter,
    FleetQuery,
    ProgressCallback,
    Row,
    read_fleet,
    read_latest_rows,
    save_fleet_csv,
)
from desktop.facade.types import CasekeyError
from desktop.ui.activity_labels import OUTCOME_LABELS
from desktop.ui.admin.fleet_tables import (
    ACTIVITY_COLUMNS,
    COMPUTER_COLUMNS,
    FleetTable,
    format_activity_row,
    format_computer_row,
)
from desktop.ui.background import bind_to_ui_thread, run_in_background
from desktop.ui.context import AppContext
from desktop.ui.formatting import format_count
from desktop.ui.notices import MessageArea
from desktop.ui.save_as import prompt_save_path
from desktop.ui.tables import create_filter_combo_box
from desktop.ui.widgets import Label, create_button, create_column, create_field, create_frame, create_row

MAX_ROW_COUNT = 500
MAX_LISTED_FILE_COUNT = 50
_PERIOD_DAYS = {"Any time": None, "Last 24 hours": 1, "Last 7 days": 7, "Last 30 days": 30}
_NO_DIRECTORY_HINT = (
    "Give the policy a report folder, and every computer will appear here. Or choose a folder that is in use."
)


class _JobProgress(QWidget):
    """Runs one background job at a time, with a progress bar and a Stop button."""

    def __init__(self, messages: MessageArea) -> None:
        super().__init__()
        self._messages, self._label, self._bar = messages, Label(wrap=False), QProgressBar()
        self._bar.setTextVisible(False)
        self._current_job: object = None
        self.setLayout(create_row(self._label, self._bar, create_button("Stop", self.cancel_job), stretch_index=1))
        self.hide()

    def start_job[T](
        self, progress_label: str, run_job: Callable[[ProgressCallback], T], on_success: Callable[[T], object]
    ) -> None:
        job = self._current_job = object()
        reported_percent = 0

        def on_progress(fraction: float) -> None:
            nonlocal reported_percent
            if self._current_job is not job:
                raise CasekeyError("Stopped.")
            if reported_percent != (percent := int(fraction * 100)):
                reported_percent = percent
                post_progress(percent)

        def finish_job(callback: Callable[..., object], result: object) -> None:
            if self._current_job is job:
                self.cancel_job()
                callback(result)

        def set_progress(percent: int) -> None:
            if self._current_job is job:
                self._bar.setValue(percent)

        post_progress = bind_to_ui_thread(self, set_progress)
        self._label.setText(progress_label)
        self._bar.setAccessibleName(progress_label)
        self._bar.setValue(0)
        self.show()
        run_in_background(
            self,
            lambda: run_job(on_progress),
            partial(finish_job, on_success),
            partial(finish_job, self._messages.show_error),
        )

    def cancel_job(self) -> None:
        self._current_job = None
        self.hide()


class FleetView(QWidget):
    def __init__(self, app: AppContext) -> None:
        super().__init__()
        self._app = app
        self._selected_directory: Path | None = None
        self._loaded_directory: Path | None = None
        self.messages, self.log_messages = MessageArea(), MessageArea()
        self._overview_job, self._search_job, self._export_job = (
            _JobProgress(self.messages),
            _JobProgress(self.log_messages),
            _JobProgress(self.log_messages),
        )
        self._summary, self._directory_label = Label(role="heading"), Label(role="muted")
        self._details, self._row_count_label = Label(), Label(role="muted")
        self._refresh_button = create_button("Refresh", self.reload)
        self.computers = FleetTable("Computers", COMPUTER_COLUMNS, max_visible_rows=8)
        self.computers.selectionModel().currentRowChanged.connect(
            lambda index: self._show_computer_details(index.row())
        )
        self.activity = FleetTable("Everyone's activity", ACTIVITY_COLUMNS, max_visible_rows=10)
        self._activity_section = self._create_activity_section()
        choose_button = create_button("Choose folder…", self._choose_directory)
        top = create_row(
            create_column(self._summary, self._directory_label, spacing=2),
            self._refresh_button,
            choose_button,
            stretch_index=0,
        )
        self.setLayout(
            create_column(
                top, self.messages, self._overview_job, self.computers, self._details, self._activity_section, None
            )
        )
        self._clear_view()
        app.monitor.changed.connect(self._reload_if_directory_changed)

    @property
    def report_directory(self) -> Path | None:
        policy_directory = self._app.overview.policy.report_folder
        return self._selected_directory or (Path(policy_directory) if policy_directory else None)

    def showEvent(self, event: QShowEvent) -> None:
        self._reload_if_directory_changed()

    def reload(self) -> None:
        self._loaded_directory = directory = self.report_directory
        self._clear_view()
        if directory:
            self._overview_job.start_job("Opening the folder…", lambda _: read_fleet(directory), self._show_computers)

    def _reload_if_directory_changed(self) -> None:
        if self.isVisible() and self.report_directory != self._loaded_directory:
            self.reload()

    def _create_activity_section(self) -> QWidget:
        self._person = self._create_filter("Person", {"Everyone": None})
        self._person.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self._person.setMinimumContentsLength(12)
        self._outcome = self._create_filter(
            "Outcome", {"All outcomes": None} | {v: k for k, v in OUTCOME_LABELS.items()}
        )
        self._period = self._create_filter("Period", dict(_PERIOD_DAYS))
        self._matter = create_field("Matter number", "Matter number")
        self._matter.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,18}"), self))
        self._matter.textChanged.connect(self._search_activity)
        exports = create_button("Matter report…", self._export_report), create_button("Export…", self._export_csv)
        section = create_column(
            create_row(Label("Everyone's activity", "heading"), *exports, stretch_index=0),
            create_row(self._person, self._outcome, self._period, self._matter),
            self.log_messages,
            self._export_job,
            self._search_job,
            self.activity,
            self._row_count_label,
        )
        section.setContentsMargins(0, 14, 0, 0)
        return create_frame(section)

    def _create_filter(self, name: str, options: dict[str, object]) -> QComboBox:
        combo_box = create_filter_combo_box(name, options)
        combo_box.activated.connect(self._search_activity)
        return combo_box

    def _clear_view(self) -> None:
        self._overview_job.cancel_job()
        self._search_job.cancel_job()
        self.messages.clear()
        self._summary.setText("Computers")
        self._directory_label.setText(str(self.report_directory or _NO_DIRECTORY_HINT))
        self._refresh_button.setVisible(self.report_directory is not None)
        self.computers.set_rows([])
        self._details.set_text_or_hide("")
        self._activity_section.hide()

    def _choose_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Choose the report folder"):
            self._selected_directory = Path(directory)
            self.reload()

    def _show_computers(self, computers: list[Computer]) -> None:
        if not computers:
            self.messages.show_message("No computer has reported to this folder yet.", "note")
            return
        problem_count = sum(bool(computer.problems) for computer in computers)
        self._summary.setText(
            f"{len(computers):,} reporting, {f'{problem_count:,}' if problem_count else 'none'} with problems"
        )
        self.computers.set_rows(list(map(format_computer_row, computers)))
        self.computers.selectRow(0)
        person = self._person.currentText()
        self._person.clear()
        self._person.addItem("Everyone", None)
        for user in sorted({computer.user for computer in computers}, key=str.casefold):
            self._person.addItem(user, user)
        self._person.setCurrentText(person)
        self._activity_section.show()
        self._search_activity()

    def _show_computer_details(self, index: int) -> None:
        self._details.set_text_or_hide("\n".join(self.computers.lines[index].details[:6]) if index >= 0 else "")

    def _build_search(self) -> FleetQuery:
        days, matter = self._period.currentData(), self._matter.text()
        since = time.time() - days * 86_400 if days else None
        row_filter = Filter(outcome=self._outcome.currentData(), matter_id=int(matter) if matter else None, since=since)
        return FleetQuery(row_filter, self._person.currentData())

    def _search_activity(self) -> None:
        def show_result(result: tuple[list[Row], dict[str, str]]) -> None:
            rows, unreadable_files = result
            self.activity.set_rows(list(map(format_activity_row, rows[:MAX_ROW_COUNT])))
            truncation_note = (
                f"These are the latest {MAX_ROW_COUNT}. Export gives them all." if len(rows) > MAX_ROW_COUNT else ""
            )
            self._row_count_label.set_text_or_hide(truncation_note if rows else "Nothing matches.")
            self._show_job_result("", unreadable_files)

        if directory := self._loaded_directory:
            self.log_messages.clear()
            self.activity.set_rows([])
            self._row_count_label.set_text_or_hide("")
            self._search_job.start_job(
                "Reading…", partial(read_latest_rows, directory, self._build_search(), MAX_ROW_COUNT + 1), show_result
            )

    def _export_csv(self) -> None:
        if (directory := self._loaded_directory) and (
            file := prompt_save_path(self, "Save as", f"casekey-fleet-{date.today()}.csv", "CSV (*.csv)")
        ):
            export = partial(save_fleet_csv, directory, self._build_search(), file)
            self._export_job.start_job("Exporting…", export, partial(self._show_job_result, f"Exported to {file}."))

    def _export_report(self) -> None:
        def save_report(on_progress: ProgressCallback) -> dict[str, str]:
            from desktop.facade.report import write_report  # lazy import: not needed to open the window

            assert file
            return write_report(self._app.home, int(matter), file, directory, on_progress=on_progress)

        directory, matter = self._loaded_directory, self._matter.text()
        if not matter:
            self.log_messages.show_message(
                "Type the matter's number first. The report covers everyone, at any time.", "note"
            )
            self._matter.setFocus()
        elif file := prompt_save_path(self, "Save as", f"ai-use-matter-{matter}.html", "Web page (*.html)"):
            success_message = f"Saved {file}. Open it in a browser to read or print it."
            self._export_job.start_job(
                "Writing the report…", save_report, partial(self._show_job_result, success_message)
            )

    def _show_job_result(self, success_message: str, unreadable_files: dict[str, str]) -> None:
        if unreadable_files:
            file_count = format_count(len(unreadable_files), "file")
            title = f"{file_count} could not be read in full, so some activity may be missing."
            file_errors = [f"{name}: {reason}" for name, reason in unreadable_files.items()][:MAX_LISTED_FILE_COUNT]
            self.log_messages.show_error(CasekeyError(title, success_message, "\n".join(file_errors)))
        elif success_message:
            self.log_messages.show_message(success_message)
