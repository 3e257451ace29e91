"""Page base classes: a heading, a message area, and a refresh on monitor changes while visible."""

from collections.abc import Callable

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QComboBox, QScrollArea, QWidget

from desktop.facade.types import Connection, ToolInfo, get_tools
from desktop.ui.background import ignore_result, run_in_background
from desktop.ui.context import AppContext
from desktop.ui.notices import MessageArea
from desktop.ui.widgets import (
    MARGIN,
    ContentSlot,
    Label,
    LayoutItem,
    create_column,
    create_frame,
    create_row,
    create_scroll_area,
)


class Page(QWidget):
    has_switches = True

    def __init__(self, app: AppContext) -> None:
        super().__init__()
        self.app, self.home = app, app.home
        self.messages = MessageArea()
        app.monitor.changed.connect(self.refresh_if_current)

    def set_up_layout(self, heading: LayoutItem, *items: LayoutItem, is_scrollable: bool = True) -> None:
        """`heading` and the message area stay fixed while `items` scroll."""
        top, body = create_column(heading, self.messages, spacing=12), create_column(*items, spacing=14)
        top.setContentsMargins(MARGIN, MARGIN, MARGIN, 14)
        body.setContentsMargins(MARGIN, 0, MARGIN, MARGIN)
        self.setLayout(create_column(top, create_scroll_area(create_frame(body)) if is_scrollable else body, spacing=0))

    def scroll_to(self, widget: QWidget) -> None:
        if (area := self.findChild(QScrollArea)) and (content := area.widget()):
            area.verticalScrollBar().setValue(widget.mapTo(content, widget.rect().topLeft()).y())

    def refresh_content(self) -> None:
        """Update the page from `app.overview`."""

    def run_save(self, job: Callable[[], object], on_success: Callable[[object], object] = ignore_result) -> None:
        self.messages.clear()
        self.app.run_save(job, self.messages.show_error, on_success)

    def showEvent(self, event: QShowEvent) -> None:
        self.refresh_content()

    def refresh_if_current(self) -> None:
        """Skip the refresh during a save: an outdated overview would revert the switch that the user just set."""
        if self.isVisible() and not (self.has_switches and self.app.monitor.has_pending_save):
            self.refresh_content()


def create_heading(title: str, subtitle: str, *trailing_items: LayoutItem) -> LayoutItem:
    return create_row(
        create_column(Label(title, "title"), Label(subtitle, "muted"), spacing=2), *trailing_items, stretch_index=0
    )


class ConnectionPage(Page):
    """A page for one connection. It is rebuilt only when `_layout_key` changes, to preserve the focus."""

    def __init__(self, app: AppContext, title: str, subtitle: str) -> None:
        super().__init__(app)
        self.connection_selector = QComboBox()
        self.connection_selector.setAccessibleName("Connection")
        self.connection_selector.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.connection_selector.activated.connect(self.refresh_content)
        self._body = ContentSlot()
        self._connection_names: list[str] = []
        self._layout_key: object = None
        self.update_callbacks: list[Callable[[Connection], object]] = []
        self.set_up_layout(create_heading(title, subtitle, self.connection_selector), self._body, None)

    def build_content(self, connection: Connection, tools: list[ToolInfo]) -> list[LayoutItem]:
        """Return the page's layout items, and append the functions that update them to `update_callbacks`."""
        raise NotImplementedError

    def refresh_content(self) -> None:
        connections = self.app.overview.settings.connections
        if self._connection_names != list(connections):
            self._connection_names = list(connections)
            self.connection_selector.clear()
            for option in connections.values():
                self.connection_selector.addItem(option.label, option.name)
        self.connection_selector.setVisible(len(connections) > 1)
        if not (connection := connections.get(self.connection_selector.currentData())):
            return
        capabilities = connection.abilities
        layout_key = (
            connection.name,
            connection.url,
            connection.prefix,
            capabilities.features,
            capabilities.tools,
            self.app.overview.policy,
        )
        if layout_key == self._layout_key:
            for update in self.update_callbacks:
                update(connection)
            return

        def rebuild_content(tools: list[ToolInfo]) -> None:
            if layout_key == self._layout_key:
                self._body.set_content(create_frame(create_column(*self.build_content(connection, tools), spacing=14)))
                self.refresh_content()

        self._layout_key, self.update_callbacks = layout_key, []
        self._body.set_content(None)
        self.messages.clear()
        run_in_background(self, lambda: list(get_tools(connection)), rebuild_content, self.messages.show_error)
