"""Steps shared by all changes to Claude's config file: handling errors and restarting a running Claude."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QPushButton, QWidget

from desktop.facade.registration import (
    AmbiguousInstallationError,
    ApplyResult,
    ClaudeNotFoundError,
    InvalidConfigError,
    choose_claude_file,
)
from desktop.facade.restart import apply_after_claude_exits, can_close_claude, relaunch_claude
from desktop.facade.types import CasekeyError
from desktop.ui.background import bind_to_ui_thread
from desktop.ui.flows.flow import Flow
from desktop.ui.widgets import Label, LayoutItem, create_button, create_column, create_frame, create_row

type Callback = Callable[[], object]


def prompt_claude_file(parent: QWidget) -> Path | None:
    file, _ = QFileDialog.getOpenFileName(parent, "Choose claude_desktop_config.json", "", "Claude's settings (*.json)")
    return Path(file) if file else None


class ClaudeConfigFlow(Flow):
    is_change_pending = False  # the user left Claude running, so the change is not applied yet
    has_reopened = False

    def create_back_button(self) -> QPushButton:
        return create_button("Cancel", self.reject)

    def show_failure(
        self, error: CasekeyError, retry: Callback, title: str = "Claude's settings were not changed"
    ) -> None:
        """Show `error`, with the recovery actions for its type and a button that calls `retry`."""
        items: list[LayoutItem] = []
        buttons = [self.create_back_button(), create_button("Try again", retry, "primary")]
        choose_button = create_button(
            "Choose the file…", lambda: self._select_config_file(prompt_claude_file(self), retry)
        )
        if isinstance(error, AmbiguousInstallationError):
            title, buttons = "Which Claude do you use?", [buttons[0], choose_button]
            items = [
                Label(f"{error.title} {error.advice}"),
                *(self._create_file_option(file, retry) for file in error.files),
            ]
        elif isinstance(error, ClaudeNotFoundError):
            title = "Claude Desktop was not found"
            buttons.insert(1, choose_button)
        elif isinstance(error, InvalidConfigError) and self.app.dialogs.get("restore") is not self:
            restore_button = create_button("Restore the last good copy…", lambda: self._restore_config(retry))
            buttons.insert(1, restore_button)
        self.show_step(title, *items, buttons=buttons)
        if not items:
            self.messages.show_error(error)

    def handle_apply_result(
        self, apply_result: ApplyResult, on_complete: Callback, retry: Callback, restart: bool = False
    ) -> None:
        """`restart` is True if the user has already agreed to close Claude."""
        self.app.monitor.reload_overview()
        if apply_result.failures:
            self.show_failure(next(iter(apply_result.failures.values())), retry)
        elif apply_result.pending:
            self.wait_for_claude(on_complete, retry, restart)
        else:
            on_complete()

    def wait_for_claude(self, on_complete: Callback, retry: Callback, restart: bool = False) -> None:
        def defer_change() -> None:
            self.is_change_pending = True
            on_complete()

        buttons = [create_button("Later", defer_change)]
        if restart:
            instructions = "Casekey has asked Claude to quit. If Claude asks whether you are sure, say yes."
        elif can_close_claude(self.home):
            instructions = "Finish what you are typing in Claude, then let Casekey restart it, or quit it yourself."
            buttons.append(
                create_button("Restart Claude", lambda: self.wait_for_claude(on_complete, retry, True), "primary")
            )
        else:
            instructions = (
                "Right-click the Claude icon near the clock (it may be behind the ^ arrow) and choose Quit. "
                "Closing its window is not enough."
            )
        self.show_step(
            "Waiting for Claude to close" if restart else "Claude has to restart",
            Label(instructions),
            Label("Once it has closed, Casekey carries on by itself and opens Claude again.", "muted"),
            buttons=buttons,
        )
        wait_until_closed = partial(apply_after_claude_exits, self.home, self.cancel_event, ask_to_quit=restart)
        on_closed = partial(self.handle_apply_result, on_complete=lambda: self._reopen_claude(on_complete), retry=retry)
        self.run_step_job(wait_until_closed, on_closed, lambda error: self.show_failure(error, retry))

    def _reopen_claude(self, on_complete: Callback) -> None:
        def on_reopened(_: None) -> None:
            self.has_reopened = True
            on_complete()

        def handle_error(error: CasekeyError) -> None:
            self.show_step("One more step", buttons=[create_button("Continue", on_complete, "primary")])
            self.messages.show_error(error)

        self.show_step("Opening Claude again", Label("Casekey checks that Claude keeps the change."), buttons=[])
        self.run_with_progress("Opening Claude…", lambda: relaunch_claude(self.home), on_reopened, handle_error)

    def _restore_config(self, retry: Callback) -> None:
        self.app.open_repair_dialog("restore").finished.connect(
            bind_to_ui_thread(self, lambda _: self.is_busy or retry())
        )

    def _create_file_option(self, file: Path, retry: Callback) -> QWidget:
        use_button = create_button("Use this one", lambda: self._select_config_file(file, retry))
        use_button.setAccessibleDescription(str(file))
        return create_frame(create_column(create_row(Label(str(file)), use_button, stretch_index=0), margin=12), "card")

    def _select_config_file(self, file: Path | None, retry: Callback) -> None:
        if file:
            self.run_with_progress("Checking the file…", lambda: choose_claude_file(self.home, file), lambda _: retry())
