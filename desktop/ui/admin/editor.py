"""The policy editor. It exports a file for IT to deploy and never modifies the active policy."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, get_args

from PySide6.QtWidgets import QFileDialog, QWidget

from desktop.facade.policy import (
    Draft,
    Topic,
    create_draft,
    get_policy_keys,
    list_tool_names,
    open_draft,
    read_active_policy,
)
from desktop.ui import formatting
from desktop.ui.admin.people import PeopleList
from desktop.ui.admin.review import PolicyReviewDialog
from desktop.ui.admin.settings import PickerOptions, SettingEditor, format_key_errors
from desktop.ui.background import run_in_background
from desktop.ui.context import AppContext
from desktop.ui.notices import MessageArea, create_notice
from desktop.ui.widgets import (
    MARGIN,
    ContentSlot,
    Label,
    LayoutItem,
    create_button,
    create_card,
    create_column,
    create_frame,
    create_row,
    create_scroll_area,
)


class PolicyEditor(QWidget):
    def __init__(self, app: AppContext) -> None:
        super().__init__()
        self._app, self._home = app, app.home
        self._values: dict[str, Any] = {}
        self._settings: dict[str, SettingEditor] = {}
        self._origin, self._is_edited = "", False
        self._choices: PickerOptions | None = None
        self._connections = list(app.overview.settings.connections)
        self._messages, self._form, self._status_label = (
            MessageArea(),
            ContentSlot(),
            Label("Reading the policy…", "muted"),
        )
        body = create_column(self._messages, self._form, None, spacing=14)
        body.setContentsMargins(MARGIN, 0, MARGIN, MARGIN)
        self._scroll_area = create_scroll_area(create_frame(body))
        self._review_button = create_button("Review and save…", self._open_review, "primary")
        self._review_button.setEnabled(False)
        footer = create_frame(
            create_row(
                self._status_label, create_button("Open…", self._choose_file), self._review_button, stretch_index=0
            ),
            "footer",
        )
        footer.setContentsMargins(MARGIN, 10, MARGIN, 10)
        self.setLayout(create_column(self._scroll_area, footer, spacing=0))
        app.monitor.changed.connect(self._on_connections_changed)
        self._load_draft(partial(read_active_policy, self._home), "the policy on this computer")

    def _choose_file(self) -> None:
        file, _ = QFileDialog.getOpenFileName(self, "Open a policy", "", "Policy (*.json *.reg *.mobileconfig *.plist)")
        if file:
            self._load_draft(partial(open_draft, self._home, Path(file)), Path(file).name)

    def _load_draft(self, read_draft: Callable[[], Draft], origin: str) -> None:
        run_in_background(
            self,
            lambda: (read_draft(), list_tool_names(self._home)),
            lambda result: self._show_draft(*result, origin),
            self._messages.show_error,
        )

    def _show_draft(self, draft: Draft, tools: list[str], origin: str) -> None:
        self._messages.clear()
        self._scroll_area.verticalScrollBar().setValue(0)
        if draft.mistakes:
            title = f"{formatting.format_count(len(draft.mistakes), 'mistake')} in {origin}."
            hint = "\n".join([*draft.mistakes[:10], "What could not be read is left out below, so set it again."])
            self._messages.set_content(create_notice("attention", title, hint))
            if not draft.values and self._choices:
                return  # an unreadable file must not discard the current draft
        if self._choices:
            self._choices.deleteLater()
        self._close_dialogs("policy")
        self._choices = choices = PickerOptions(self._home, tools, self)
        self._values, self._settings, self._is_edited = dict(draft.values), {}, False
        self._origin = f"From {origin}" if draft.values else "A new policy"
        self._form.set_content(
            create_frame(
                create_column(*(self._create_topic_card(topic, choices) for topic in get_args(Topic)), spacing=14)
            )
        )
        self._review_button.setEnabled(True)
        choices.changed.connect(self._validate_draft)
        choices.load_matters(draft.policy)
        self._validate_draft()

    def _create_topic_card(self, topic: Topic, choices: PickerOptions) -> LayoutItem:
        items: list[LayoutItem] = []
        for name, key in get_policy_keys(self._home).items():
            value, on_change = self._values.get(name), partial(self._set_value, name)
            if key.topic == topic and key.form == "people":
                items.append(PeopleList(self._app, key, value or {}, choices, on_change))
            elif key.topic == topic:
                self._settings[name] = SettingEditor(name, key, value, choices, on_change)
                items.append(self._settings[name])
        return create_card(topic, create_column(*items, spacing=16))

    def _set_value(self, name: str, value: object) -> None:
        if value is None:
            self._values.pop(name, None)
        else:
            self._values[name] = value
        self._is_edited = True
        self._close_dialogs("policy review")
        self._validate_draft()

    def _validate_draft(self) -> Draft:
        draft = create_draft(self._home, self._values)
        for name, setting in self._settings.items():
            warning = format_key_errors(name, draft.mistakes)
            if not warning and self._choices and get_policy_keys(self._home)[name].form == "matters":
                matters = self._choices.matters
                warning = matters.warning(set(filter(matters.is_unmatched, draft.values.get(name, ()))))
            setting.set_warning(warning)
        details = [self._origin, "Not saved" if self._is_edited else ""]
        details.append(formatting.format_count(len(draft.mistakes), "mistake") if draft.mistakes else "")
        self._status_label.setText("  ·  ".join(filter(None, details)))
        return draft

    def _on_connections_changed(self) -> None:
        connections = list(self._app.overview.settings.connections)
        if self._choices and connections != self._connections:
            self._connections = connections
            self._choices.load_matters(self._validate_draft().policy)

    def _open_review(self) -> None:
        self._review_button.setFocus()  # commits a Picker's pending input: on macOS a click does not move the focus
        draft = self._validate_draft()
        invalid_settings = [
            setting for name, setting in self._settings.items() if format_key_errors(name, draft.mistakes)
        ]
        if invalid_settings:
            self._scroll_area.ensureWidgetVisible(invalid_settings[0])
        elif self._choices:
            self._app.show_dialog(
                "policy review", partial(PolicyReviewDialog, self._app, draft, self._choices.matters, self._on_saved)
            )

    def _close_dialogs(self, prefix: str) -> None:
        """Close the dialogs whose key starts with `prefix`, because they hold an outdated draft."""
        for key, dialog in list(self._app.dialogs.items()):
            if key.startswith(prefix):
                dialog.reject()

    def _on_saved(self, file: Path) -> None:
        self._origin, self._is_edited = f"Saved as {file.name}", False
        self._validate_draft()
