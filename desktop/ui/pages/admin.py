"""The Admin page: a connection's technical details, the policy editor and the fleet view."""

from PySide6.QtWidgets import QWidget

from desktop.facade.registration import build_host_snippet
from desktop.facade.service_queries import download_api_docs
from desktop.facade.status import format_days
from desktop.facade.types import INSTRUCTIONS_BY_HOST, CasekeyError, Connection, ToolInfo, get_credential, get_service
from desktop.ui import formatting
from desktop.ui.admin.editor import PolicyEditor
from desktop.ui.admin.fleet import FleetView
from desktop.ui.admin.settings import OptionComboBox
from desktop.ui.admin.tabs import LazyTabs
from desktop.ui.background import run_in_background
from desktop.ui.context import AppContext
from desktop.ui.notices import create_copyable_box, create_notice
from desktop.ui.pages.endpoint import EndpointCard, create_address_row
from desktop.ui.pages.page import ConnectionPage
from desktop.ui.save_as import prompt_save_path
from desktop.ui.widgets import (
    MARGIN,
    ContentSlot,
    Label,
    LayoutItem,
    SvgIcon,
    create_button,
    create_card,
    create_check_box,
    create_column,
    create_frame,
    create_row,
    create_scroll_area,
    set_checked_silently,
)

_CONNECTION_TAB_INDEX = 0
_HOST_NAMES = {"gemini": "Gemini CLI", "vscode": "VS Code"}


class AdminPage(ConnectionPage):
    def __init__(self, app: AppContext) -> None:
        super().__init__(app, "Admin", "For IT. Everyday use needs none of it.")
        app.maintenance.endpoints_changed.connect(self.refresh_if_current)

    def set_up_layout(self, heading: LayoutItem, *items: LayoutItem, is_scrollable: bool = True) -> None:
        """`items` describe the connection and form the first tab."""
        connection_tab = create_scroll_area(_wrap_with_margins(*items))
        self._tabs = LazyTabs(
            {
                "Connection": lambda: connection_tab,
                "Policy": lambda: PolicyEditor(self.app),
                "Computers": lambda: create_scroll_area(_wrap_with_margins(FleetView(self.app))),
            }
        )
        self._tabs.bar.currentChanged.connect(self.refresh_content)
        top = create_column(heading, self._tabs.bar, self.messages, spacing=10)
        top.setContentsMargins(MARGIN, MARGIN, MARGIN, 14)
        self.setLayout(create_column(top, self._tabs, spacing=0))

    def refresh_content(self) -> None:
        super().refresh_content()
        self._tabs.set_tab_visible(_CONNECTION_TAB_INDEX, bool(self.app.overview.settings.connections))
        if self._tabs.bar.currentIndex() != _CONNECTION_TAB_INDEX:
            self.connection_selector.hide()
            self.messages.clear()

    def build_content(self, connection: Connection, tools: list[ToolInfo]) -> list[LayoutItem]:
        endpoint = EndpointCard(self, connection.name)
        self.update_callbacks.append(endpoint.show_connection)
        return [
            self._create_service_card(connection),
            self._create_snippets_card(connection),
            endpoint,
            self._create_tools_card(connection, tools),
        ]

    def _create_service_card(self, connection: Connection) -> QWidget:
        switch = create_check_box(
            "Access is on", lambda is_checked: self.app.set_paused(connection.name, not is_checked)
        )
        state_icon, state = SvgIcon("connected", 16), Label(wrap=False)
        age = Label(role="muted", wrap=False)

        def update_widgets(_: Connection) -> None:
            for status in self.app.overview.status.connections:
                if status.name == connection.name:
                    set_checked_silently(switch, status.state != "paused")
                    state_icon.set_icon(status.state)
                    state.setText(
                        f"{formatting.STATE_LABELS[status.state]}  ·  {formatting.format_last_used(status.last_used)}"
                    )
                    age_text = format_days(status.token_days) if status.token_days else "less than a day"
                    age.set_text_or_hide("" if status.token_days is None else f"The token is {age_text} old.")

        self.update_callbacks.append(update_widgets)
        credential = get_credential(connection)
        page_url = credential.get_page_url(connection)
        links = [
            create_button(credential.page_button, lambda: self.app.open_url(page_url, self.messages.show_error), "link")
        ]
        if get_service(connection).fetch_api_docs:
            links.append(create_button("Download API docs…", lambda: self._download_api_docs(connection), "link"))
        address = create_address_row("Endpoint", connection.url + (connection.abilities.path or credential.endpoint))
        return create_card(
            connection.label,
            create_row(switch, None, state_icon, state),
            address,
            create_row(*links, None, age, spacing=18),
        )

    def _download_api_docs(self, connection: Connection) -> None:
        file = prompt_save_path(self, "Save the API docs", f"{connection.kind}-openapi.yaml", "YAML (*.yaml)")
        if file:
            self.messages.show_message("Downloading…", "note")
            run_in_background(
                self,
                lambda: download_api_docs(self.home, connection.name, file),
                lambda _: self.messages.show_message(f"The API docs are saved as {file}."),
                self.messages.show_error,
            )

    def _create_snippets_card(self, connection: Connection) -> QWidget:
        def show_snippet() -> None:
            host = hosts.currentData()
            try:
                text = build_host_snippet(self.home, connection.name, host)
            except CasekeyError as error:
                snippet.set_content(create_notice("attention", error.title, error.advice, error.details))
            else:
                snippet.set_content(
                    create_frame(
                        create_column(
                            Label(INSTRUCTIONS_BY_HOST[host]),
                            create_copyable_box(hosts.currentText(), text, max_lines=6),
                        )
                    )
                )

        hosts = OptionComboBox(
            "Assistant", {host: _HOST_NAMES.get(host, host.replace("-", " ").title()) for host in INSTRUCTIONS_BY_HOST}
        )
        hosts.setMinimumContentsLength(16)
        hosts.currentIndexChanged.connect(show_snippet)
        snippet = ContentSlot()
        description = Label("None holds a secret. Casekey sets up Claude Desktop by itself.", "muted")
        card = create_card("Ready to paste", description, create_row(hosts, None), snippet)
        show_snippet()
        return card

    def _create_tools_card(self, connection: Connection, tools: list[ToolInfo]) -> QWidget:
        def create_entry(tool: ToolInfo) -> LayoutItem:
            off_badge = Label("Off", "badge", wrap=False)
            self.update_callbacks.append(
                lambda current: off_badge.setHidden(
                    tool.is_enabled(current.get_effective_rules(self.app.overview.policy.limits))
                )
            )
            access_badge = Label("Writes" if tool.writes else "Reads", "badge", wrap=False)
            name = Label(
                formatting.truncate_text(formatting.escape_invisible_characters(connection.prefix + tool.name), 80),
                "strong",
            )
            description = Label(
                formatting.truncate_text(formatting.escape_invisible_characters(tool.description), 2000), "muted"
            )
            return create_column(create_row(name, off_badge, access_badge, stretch_index=0), description, spacing=2)

        return create_card(f"Tools ({len(tools)})", create_column(*map(create_entry, tools), spacing=12))


def _wrap_with_margins(*items: LayoutItem) -> QWidget:
    body = create_column(*items, spacing=14)
    body.setContentsMargins(MARGIN, 0, MARGIN, MARGIN)
    return create_frame(body)
