"""The editor for one policy key, with its description and errors. `Key.form` selects the control."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QComboBox, QPlainTextEdit, QWidget

from desktop.facade.policy import CLAUDE_CLIENTS, WRITE_LIMIT_LABELS, Key, get_default_value
from desktop.facade.policy_matters import MatterList, list_policy_matters
from desktop.facade.types import SECTIONS, AppEnvironment, Policy
from desktop.ui import formatting
from desktop.ui.admin.picker import Picker
from desktop.ui.background import ignore_result, run_in_background
from desktop.ui.notices import create_notice
from desktop.ui.widgets import (
    ContentSlot,
    Label,
    LayoutItem,
    create_check_box,
    create_column,
    create_field,
    set_checked_silently,
)

SEARCH_DEBOUNCE_MS = 400


class PickerOptions(QObject):
    """The options of the pickers. `matters` is fetched asynchronously from the service."""

    changed = Signal()

    def __init__(self, home: AppEnvironment, tools: list[str], parent: QObject) -> None:
        super().__init__(parent)
        self._home, self.tools = home, tools
        self.matters = MatterList(partial_reason="They are still loading.")
        self._policy, self._query, self._request_id = Policy(), "", 0
        self._debounce_timer = QTimer(self, singleShot=True, interval=SEARCH_DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._fetch_matters)

    def load_matters(self, policy: Policy) -> None:
        self._policy, self._query, self.matters = policy, "", MatterList(partial_reason="They are still loading.")
        self._fetch_matters()

    def schedule_search(self, query: str) -> None:
        if self.matters.partial_reason:
            self._query = query.strip()
            self._debounce_timer.start()

    def format_matter(self, value: str) -> str:
        if not (value.isdecimal() and len(value) < 19):
            return value
        if name := self.matters.names.get(int(value)):
            return f"{formatting.truncate_text(formatting.escape_invisible_characters(name), 200)}  (no. {value})"
        return f"No. {value}: not found" if self.matters.is_unmatched(int(value)) else f"No. {value}"

    def _fetch_matters(self) -> None:
        def store_result(matters: MatterList) -> None:
            if request_id == self._request_id:
                self.matters = MatterList(self.matters.names | matters.names, matters.partial_reason)
                self.changed.emit()

        request_id = self._request_id = self._request_id + 1
        run_in_background(
            self, partial(list_policy_matters, self._home, self._policy, self._query), store_result, ignore_result
        )


class OptionComboBox(QComboBox):
    def __init__(self, name: str, options: Mapping[str, str], current: str = "") -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        for value, label in options.items():
            self.addItem(label, value)
        self.setCurrentIndex(max(0, self.findData(current)))

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling the page must not change the policy."""
        event.ignore()


class SettingEditor(QWidget):
    """`on_change` receives the key's new value, or None to omit the key. Only user input triggers it."""

    def __init__(
        self, name: str, key: Key, value: Any, choices: PickerOptions, on_change: Callable[[Any], None]
    ) -> None:
        super().__init__()
        self._name, self._key, self._choices, self._on_change = name, key, choices, on_change
        self._warning_slot, self._warning_text = ContentSlot(), ""
        factories: dict[str, Callable[[Any], list[LayoutItem]]] = {
            "switch": self._create_switch,
            "write mode": self._create_write_mode_selector,
            "lines": self._create_text_edit,
            "patterns": self._create_client_selector,
            "matters": self._create_list_editor,
            "tools": self._create_list_editor,
            "sections": self._create_list_editor,
        }
        title, *controls = factories.get(key.form, self._create_line_edit)(value)
        description = Label(f"{key.effect}.".replace("`", ""), "muted")
        self.setLayout(
            create_column(create_column(title, description, spacing=2), *controls, self._warning_slot, spacing=6)
        )

    def set_warning(self, text: str) -> None:
        if text != self._warning_text:
            self._warning_text = text
            self._warning_slot.set_content(create_notice("attention", text) if text else None)

    def _create_title(self) -> Label:
        return Label(self._key.title, "strong")

    def _create_switch(self, value: bool | None) -> list[LayoutItem]:
        default_value = bool(get_default_value(self._name))
        switch = create_check_box(
            self._key.title, lambda is_checked: self._on_change(None if is_checked == default_value else is_checked)
        )
        set_checked_silently(switch, default_value if value is None else value)
        return [switch]

    def _create_write_mode_selector(self, value: str | None) -> list[LayoutItem]:
        combo_box = OptionComboBox(self._key.title, WRITE_LIMIT_LABELS, value or "allow")
        combo_box.currentIndexChanged.connect(lambda index: self._on_change(combo_box.currentData() if index else None))
        return [self._create_title(), combo_box]

    def _create_line_edit(self, value: object) -> list[LayoutItem]:
        text = ", ".join(map(str, value)) if isinstance(value, list) else str(value or "")
        example = self._key.example
        example_text = ", ".join(map(str, example)) if isinstance(example, list) else example
        placeholder = (
            "Empty, in the policy that was opened"
            if value == []
            else f"For example: {example_text}"
            if example_text
            else ""
        )
        line_edit = create_field(self._key.title, placeholder or self._key.if_absent.capitalize(), text)
        line_edit.setMaxLength(1_000_000)  # the default limit silently truncates a long list
        line_edit.setText(text)
        line_edit.setCursorPosition(0)
        line_edit.textChanged.connect(lambda input_text: self._on_change(input_text.strip() or None))
        return [self._create_title(), line_edit]

    def _create_text_edit(self, value: str | None) -> list[LayoutItem]:
        text = QPlainTextEdit()
        text.setPlainText(value or "")
        text.setAccessibleName(self._key.title)
        text.setTabChangesFocus(True)
        text.setFixedHeight(text.fontMetrics().lineSpacing() * 3 + 20)
        text.textChanged.connect(lambda: self._on_change(text.toPlainText().strip() or None))
        return [self._create_title(), text]

    def _create_client_selector(self, value: list[str] | None) -> list[LayoutItem]:
        def handle_change() -> None:
            names.setVisible(combo_box.currentData() == "named")
            self._on_change(
                {"any": None, "claude": list(CLAUDE_CLIENTS), "named": names.text()}[combo_box.currentData()]
            )

        options = {"any": "Any assistant", "claude": "Claude only", "named": "Those with these names…"}
        current = "any" if value is None else "claude" if set(value) == set(CLAUDE_CLIENTS) else "named"
        combo_box = OptionComboBox(self._key.title, options, current)
        names = create_field(
            "Names of assistants", "Separated by commas", ", ".join(CLAUDE_CLIENTS if value is None else value)
        )
        if current != "named":
            names.hide()
        combo_box.currentIndexChanged.connect(handle_change)
        names.textChanged.connect(handle_change)
        return [self._create_title(), combo_box, names]

    def _create_list_editor(self, value: list[object] | None) -> list[LayoutItem]:
        picker = self._create_picker(value or [])
        if get_default_value(self._name) is not None:
            picker.changed.connect(lambda: self._on_change(picker.get_selected_values() or None))
            return [self._create_title(), picker]

        def handle_change(*_: object) -> None:
            picker.setVisible(switch.isChecked())
            self._on_change(picker.get_selected_values() if switch.isChecked() else None)

        switch = create_check_box(self._key.title, handle_change)  # for this key, [] and None have opposite meanings
        set_checked_silently(switch, value is not None)
        if value is None:
            picker.hide()
        picker.changed.connect(handle_change)
        return [switch, picker]

    def _create_picker(self, selected_values: list[object]) -> Picker:
        if self._key.form != "matters":
            picker = Picker(self._key.title, "Click to choose, or type a name", selected_values)
            picker.set_options(SECTIONS if self._key.form == "sections" else self._choices.tools)
            return picker
        self._matter_picker = Picker(self._key.title, "", selected_values, self._choices.format_matter)
        self._matter_picker.entry.textEdited.connect(self._choices.schedule_search)
        self._choices.changed.connect(self._update_matter_options)
        self._update_matter_options()
        return self._matter_picker

    def _update_matter_options(self) -> None:
        names = self._choices.matters.names
        self._matter_picker.set_options(names)
        self._matter_picker.entry.setPlaceholderText(
            "Type a matter's name or id" if names else "Type a matter's id, the number in its web address"
        )


def format_key_errors(name: str, mistakes: list[str]) -> str:
    """Return the errors of key `name`, without the name: the editor shows the key's title above them."""
    key_errors = [mistake.removeprefix(f'"{name}" ') for mistake in mistakes if mistake.startswith(f'"{name}" ')]
    return " ".join(f"This {key_error}" for key_error in key_errors)
