"""Revokes access locally, then guides the user through revoking the token at the service."""

from PySide6.QtCore import QEvent

from desktop.facade import control
from desktop.facade.types import Connection, get_credential
from desktop.ui.context import AppContext
from desktop.ui.flows.flow import Flow
from desktop.ui.notices import create_notice
from desktop.ui.widgets import Label, LayoutItem, create_button


class RevokeFlow(Flow):
    _unconfirmed_revocation: control.Revocation | None = None
    _was_deactivated = False

    def __init__(self, app: AppContext, connection: Connection) -> None:
        super().__init__(app)
        self._connection = connection
        credential_noun = get_credential(connection).noun
        self.show_step(
            f"Revoke Claude's access to {connection.label}?",
            Label(
                f"Claude loses access at once. The {credential_noun} is erased from this computer, and nothing in "
                f"{connection.service} is deleted. The activity log is kept, and so are your limits under Access, "
                "in case you connect again."
            ),
            Label("To stop Claude only for a while, use Pause instead.", "muted"),
            buttons=[
                create_button("Cancel", self.reject),
                create_button("Revoke access", self._revoke_access, "danger"),
            ],
        )

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.ActivationChange and self._unconfirmed_revocation:
            if not self.isActiveWindow():
                self._was_deactivated = True
            elif self._was_deactivated:  # the user may have returned from the browser
                self._was_deactivated = False
                self._verify_revocation(self._unconfirmed_revocation, run_in_background=True)
        super().changeEvent(event)

    def _revoke_access(self) -> None:
        self.run_with_progress(
            "Revoking…", lambda: control.revoke_connection(self.home, self._connection.name), self._show_result
        )

    def _show_result(self, revocation: control.Revocation) -> None:
        self.app.monitor.reload_overview()
        connection, credential = self._connection, get_credential(self._connection)
        items: list[LayoutItem] = [Label(revocation.headline)]
        if revocation.entry_pending:
            items.append(Label("Claude stops listing it once Claude has been closed.", "muted"))
        items += [
            create_notice("attention", problem.title, problem.advice, problem.details)
            for problem in revocation.problems
        ]
        if revocation.ended_at_service:
            self._unconfirmed_revocation = None
            items.append(create_notice("ok", revocation.confirmation))
            buttons = [create_button("Done", self.accept, "primary")]
        else:
            items.append(
                create_notice("note", f"One step is left, in {connection.service}", revocation.remaining_steps)
            )
            if credential.warning:
                items.append(Label(credential.warning, "muted"))
            page_button = create_button(
                credential.page_button,
                lambda: self.app.open_url(revocation.key_page, self.messages.show_error),
                "primary",
            )
            buttons = [create_button("Close", self._close_and_show_reminder), page_button]
            if revocation.old_token:
                self._unconfirmed_revocation = revocation
                self.app.revocations.append(revocation)
                buttons.insert(
                    1, create_button("Check that it is revoked", lambda: self._verify_revocation(revocation))
                )
        self.show_step("Access revoked", *items, buttons=buttons, icon_name="ok")

    def _close_and_show_reminder(self) -> None:
        """Open Home, whose reminder would otherwise go unseen after a revocation from the tray."""
        self.accept()
        self.app.open("home")

    def _verify_revocation(self, revocation: control.Revocation, run_in_background: bool = False) -> None:
        def on_verified(is_rejected: bool) -> None:
            if is_rejected:
                self._show_result(revocation)
            else:
                self.messages.show_message(f"{self._connection.service} still accepts the token.", "attention")

        def is_token_rejected() -> bool:
            return revocation.ended_at_service or control.is_old_token_rejected(self.home, revocation)

        if run_in_background:  # keeps the buttons in place for the click that activated the window
            self.run_step_job(is_token_rejected, on_verified)
        else:
            self.run_with_progress(
                f"Asking {self._connection.service}…", is_token_rejected, on_verified, can_cancel=True
            )
