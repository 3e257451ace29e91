"""Reminders that a locally revoked token is still valid at the service."""

from functools import partial

from PySide6.QtWidgets import QWidget

from desktop.facade.control import is_old_token_rejected
from desktop.facade.reminders import dismiss_reminder, list_reminders
from desktop.facade.types import Connection, get_credential
from desktop.ui.background import ignore_result, run_in_background
from desktop.ui.context import AppContext
from desktop.ui.notices import create_notice
from desktop.ui.widgets import MARGIN, ContentSlot, create_button, create_column, create_frame


class RevocationReminders(ContentSlot):
    def __init__(self, app: AppContext) -> None:
        super().__init__()
        self._app = app
        self._displayed_connections: list[Connection] = []
        app.monitor.changed.connect(self._load_reminders)
        self._load_reminders()

    def poll_revocations(self) -> None:
        """Test whether each service rejects its revoked token. Possible only while this process holds the token."""
        for revocation in self._app.revocations:
            if revocation.old_token and revocation.connection.name in {
                connection.name for connection in self._displayed_connections
            }:
                run_in_background(
                    self,
                    partial(is_old_token_rejected, self._app.home, revocation),
                    lambda _: self._load_reminders(),
                    ignore_result,
                )

    def _load_reminders(self) -> None:
        if self._displayed_connections or self._app.overview.settings.revoked:
            run_in_background(self, lambda: list_reminders(self._app.home), self._show_reminders, ignore_result)

    def _show_reminders(self, connections: list[Connection]) -> None:
        if connections != self._displayed_connections:
            self._displayed_connections = connections
            layout = create_column(*map(self._create_reminder, connections))
            layout.setContentsMargins(MARGIN, 16, MARGIN, 0)
            self.set_content(create_frame(layout) if connections else None)

    def _dismiss_reminder(self, connection: Connection) -> None:
        app = self._app
        app.revocations[:] = [
            revocation for revocation in app.revocations if revocation.connection.name != connection.name
        ]
        app.run_save(lambda: dismiss_reminder(app.home, connection), app.show_error_dialog)

    def _create_reminder(self, connection: Connection) -> QWidget:
        app, credential = self._app, get_credential(connection)
        page_button = create_button(
            credential.page_button, lambda: app.open_url(credential.get_page_url(connection), app.show_error_dialog)
        )
        done_button = create_button("I have done that", partial(self._dismiss_reminder, connection))
        return create_notice(
            "attention",
            f"One step is left, in {connection.label}",
            credential.left_after_revoke,
            "",
            page_button,
            done_button,
        )
