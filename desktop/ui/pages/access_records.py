"""The Access page's lists of matters and documents, with each record's name, rule source and service link."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from desktop.facade.names import Record
from desktop.facade.types import Connection
from desktop.ui.context import AppContext
from desktop.ui.widgets import (
    ContentSlot,
    ElidedLabel,
    Label,
    LayoutItem,
    create_button,
    create_column,
    create_divided_column,
    create_frame,
    create_row,
)

INITIAL_ROW_COUNT = 6


@dataclass(frozen=True)
class RecordItem:
    record: Record | str  # an e-mail thread has only its handle
    note: str
    action_label: str = ""
    action: Callable[[], object] | None = field(default=None, compare=False)


class RecordList(ContentSlot):
    def __init__(self, app: AppContext, connection: Connection) -> None:
        super().__init__()
        self._app, self._connection = app, connection
        self._items: Sequence[RecordItem] = []
        self._max_row_count = INITIAL_ROW_COUNT
        self._rendered_state: object = None
        app.name_cache.changed.connect(self._on_names_changed)

    def show_items(self, items: Sequence[RecordItem]) -> None:
        self._items = items
        lines = [(item, *self._describe_record(item.record)) for item in items[: self._max_row_count]]
        if self._rendered_state == (state := (lines, len(items))):
            return
        self._rendered_state = state
        row_layouts = [self._create_record_row(*line) for line in lines]
        if hidden_count := len(items) - len(lines):
            row_layouts.append(
                create_row(create_button(f"Show more ({hidden_count:,})", self._show_more, "link"), None)
            )
        self.set_content(create_frame(create_divided_column(*row_layouts)) if row_layouts else None)

    def _on_names_changed(self) -> None:
        if self.window().isVisible():
            self.show_items(self._items)

    def _show_more(self) -> None:
        self._max_row_count += 50
        self.show_items(self._items)

    def _describe_record(self, record: Record | str) -> tuple[str, bool]:
        if isinstance(record, str):
            return record, False
        name_cache, connection_name = self._app.name_cache, self._connection.name
        return name_cache.get_display_name(connection_name, record), name_cache.get_cached_names(
            connection_name, record
        ).is_unlisted(record)

    def _create_record_row(self, item: RecordItem, name: str, is_unlisted: bool) -> LayoutItem:
        app, service = self._app, self._connection.service
        title = create_column(ElidedLabel(name), spacing=0)
        if is_unlisted:
            title.addWidget(
                Label(f"{service} lists no matter with this number for you. Check that it is the right one.", "caution")
            )
        layout_items: list[LayoutItem] = [title, Label(item.note, "muted", wrap=False)]
        links = [(item.action_label, item.action)] if item.action else []
        if isinstance(item.record, Record) and not is_unlisted:
            links.insert(0, ("Open", partial(app.open_url, item.record.page(self._connection), app.show_error_dialog)))
        for action_label, action in links:
            layout_items.append(link := create_button(action_label, action, "link"))
            link.setAccessibleName(f"{action_label} {name}")
        return create_row(*layout_items, spacing=14, stretch_index=0)
