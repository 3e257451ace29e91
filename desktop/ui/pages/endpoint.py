"""The local HTTP endpoint of a connection, and its keys."""

from functools import partial

from PySide6.QtWidgets import QFrame, QHBoxLayout

from desktop.facade import endpoint
from desktop.facade.types import Connection, EndpointKey
from desktop.ui import formatting
from desktop.ui.background import ignore_result
from desktop.ui.flows.flow import Flow
from desktop.ui.notices import create_copyable_box, create_notice
from desktop.ui.pages.page import Page
from desktop.ui.widgets import (
    ContentSlot,
    Label,
    LayoutItem,
    create_button,
    create_check_box,
    create_column,
    create_copy_button,
    create_field,
    create_frame,
    create_row,
    set_checked_silently,
    set_role,
)


def create_address_row(name: str, url: str) -> QHBoxLayout:
    url_field = create_field(name, text=url)
    url_field.setReadOnly(True)
    url_field.setCursorPosition(0)
    return create_row(Label(name, "muted", wrap=False), url_field, create_copy_button(name, lambda: url))


class EndpointCard(QFrame):
    def __init__(self, page: Page, name: str) -> None:
        super().__init__()
        self._app, self._name = page.app, name
        self._rendered_state: object = None
        self._switch = create_check_box(
            "Serve these tools on this computer",
            lambda is_checked: page.run_save(lambda: endpoint.set_endpoint(page.home, name, is_checked)),
        )
        self._details = ContentSlot()
        purpose = "For agents that speak only HTTP. It runs while Casekey does, under the same access rules."
        layout = create_column(Label("Local endpoint", "heading"), Label(purpose, "muted"), self._switch, margin=16)
        if not page.app.overview.policy.local_endpoint:
            self._switch.setEnabled(False)
            layout.addWidget(Label(formatting.format_locked_by(page.app.overview.policy), "muted"))
        layout.addWidget(self._details)
        set_role(self, "card").setLayout(layout)

    def show_connection(self, connection: Connection) -> None:
        url = (
            endpoint.get_endpoint_url(self._app.home, connection) if self._app.overview.policy.local_endpoint else None
        )
        failure = self._app.maintenance.endpoint_failures.get(self._name)
        set_checked_silently(self._switch, url is not None)
        if self._rendered_state == (state := (url, failure, connection.endpoint_keys)):
            return
        self._rendered_state = state
        items: list[LayoutItem] = [create_address_row("Local address", url)] if url else []
        if url and failure:
            retry_button = create_button("Try again", self._app.maintenance.sync_endpoints)
            items.append(create_notice("attention", failure.title, failure.advice, failure.details, retry_button))
        items += [self._create_key_row(key) for key in connection.endpoint_keys]
        if url:
            hint = (
                "Give each agent a key of its own." if connection.endpoint_keys else "An agent needs a key to use it."
            )
            issue_button = create_button(
                "Issue a key…", lambda: self._app.show_dialog(f"issue {self._name}", self._create_issue_dialog)
            )
            items.append(create_row(Label(hint, "muted"), issue_button, stretch_index=0))
        self._details.set_content(create_frame(create_column(*items, spacing=10)) if items else None)

    def _create_key_row(self, key: EndpointKey) -> LayoutItem:
        details = [
            f"Issued {formatting.format_relative_time(key.created_at)}",
            formatting.format_last_used(key.last_used),
        ]
        if key.read_only:
            details.append("Read only")
        create_dialog = partial(self._create_revoke_dialog, key)
        revoke_button = create_button(
            "Revoke key…", lambda: self._app.show_dialog(f"revoke {key.sha256}", create_dialog)
        )
        revoke_button.setAccessibleDescription(key.name)
        return create_row(
            create_column(Label(key.name, "strong"), Label("  ·  ".join(details), "muted"), spacing=2),
            revoke_button,
            stretch_index=0,
        )

    def _create_issue_dialog(self) -> Flow:
        def issue_key() -> None:
            job = partial(endpoint.issue_key, dialog.home, self._name, name.text(), read_only.isChecked())
            dialog.run_with_progress("Issuing…", job, show_key)

        def show_key(key: str) -> None:
            dialog.show_step(
                "Copy the key now",
                Label("It is shown only this once. The agent sends it as a bearer token."),
                create_copyable_box("Key", key),
                buttons=[create_button("Done", dialog.accept, "primary")],
            )

        dialog = Flow(self._app)
        name, read_only = (
            create_field("Name of the key", "Who or what will use it"),
            create_check_box("Read only", ignore_result),
        )
        read_only.setChecked(True)
        buttons = [create_button("Cancel", dialog.reject), create_button("Issue key", issue_key, "primary")]
        dialog.show_step(
            "Issue a key",
            create_column(Label("Name", "strong"), name, spacing=4),
            read_only,
            buttons=buttons,
            focus=name,
        )
        return dialog

    def _create_revoke_dialog(self, key: EndpointKey) -> Flow:
        dialog = Flow(self._app)
        job = partial(endpoint.revoke_key, dialog.home, self._name, key.name)
        revoke_button = create_button(
            "Revoke key", lambda: dialog.run_with_progress("Revoking…", job, lambda _: dialog.accept()), "danger"
        )
        text = Label(f"Whatever uses “{key.name}” is refused from its next request. This cannot be undone.")
        dialog.show_step("Revoke this key?", text, buttons=[create_button("Cancel", dialog.reject), revoke_button])
        return dialog
