"""A multi-select list, filled from a text field with autocompletion."""

from collections.abc import Callable, Iterable, Mapping

from PySide6.QtCore import QEvent, QObject, QSignalBlocker, QStringListModel, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QAbstractItemView, QCompleter, QListWidget, QListWidgetItem, QWidget

from desktop.facade.policy import split_id_list
from desktop.ui.widgets import create_column, create_field, is_enter_key, set_role

MAX_VISIBLE_ROWS = 5
_VALUE_ROLE = Qt.ItemDataRole.UserRole


class Picker(QWidget):
    """An unchecked row stays visible, so that unchecking can be undone."""

    changed = Signal()

    def __init__(
        self, name: str, placeholder: str, selected_values: Iterable[object], format_value: Callable[[str], str] = str
    ) -> None:
        super().__init__()
        self._format_value, self._values = format_value, list[str]()
        self._choices: dict[str, str] | None = None
        self.list = set_role(QListWidget(), "list")
        self.list.setAccessibleName(f"{name}: chosen")
        self.list.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.list.setUniformItemSizes(True)
        self.entry = create_field(name, placeholder)
        self._completion_model = QStringListModel(self)
        self._completer = QCompleter(self._completion_model, self)
        self._completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self._completer.setFilterMode(Qt.MatchFlag.MatchContains)
        self._completer.setMaxVisibleItems(10)
        self.entry.setCompleter(self._completer)
        self.entry.installEventFilter(self)
        self.setLayout(create_column(self.list, self.entry, spacing=6))
        self._add_values(map(str, selected_values))
        self.list.itemChanged.connect(self.changed)
        # Deferred: otherwise the completer writes its text back into the field.
        self._completer.activated.connect(lambda _: QTimer.singleShot(0, self, self._commit_input))
        self.entry.editingFinished.connect(self._commit_input)  # uncommitted input must not look selected

    def get_selected_values(self) -> list[str]:
        return [item.data(_VALUE_ROLE) for item in self._get_items() if item.checkState() == Qt.CheckState.Checked]

    def set_options(self, values: Iterable[object]) -> None:
        self._values, self._choices = list(map(str, values)), None
        with QSignalBlocker(self.list):
            for item in self._get_items():
                item.setText(self._format_value(item.data(_VALUE_ROLE)))
        if self.entry.hasFocus() and self.entry.text():
            self._show_choices()

    def _load_choices(self) -> dict[str, str]:
        """Return the values by label.

        Built on first use: a firm has thousands of matters, and a policy several lists.
        """
        if self._choices is None:
            self._choices = {self._format_value(value): value for value in self._values}
            self._completion_model.setStringList(sorted(self._choices, key=str.casefold))
        return self._choices

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.KeyPress, QEvent.Type.InputMethod):
            self._load_choices()
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            if is_enter_key(event):  # consumed, so that it does not also trigger a dialog's default button
                self._commit_input()
                return True
            if event.key() == Qt.Key.Key_Down:
                self._show_choices()
        elif event.type() == QEvent.Type.MouseButtonRelease:
            self._show_choices()
        return False

    def _show_choices(self) -> None:
        self._load_choices()
        self._completer.setCompletionPrefix(self.entry.text())
        self._completer.complete()

    def _get_items(self) -> list[QListWidgetItem]:
        return [self.list.item(index) for index in range(self.list.count())]

    def _commit_input(self) -> None:
        if input_text := self.entry.text().strip():
            self.entry.clear()
            self._add_values(_resolve_input(input_text, self._load_choices()))
            self.changed.emit()

    def _add_values(self, values: Iterable[str]) -> None:
        rows = {item.data(_VALUE_ROLE): item for item in self._get_items()}
        with QSignalBlocker(self.list):
            for value in values:
                if value not in rows:
                    rows[value] = QListWidgetItem(self._format_value(value), self.list)
                    rows[value].setData(_VALUE_ROLE, value)
                rows[value].setCheckState(Qt.CheckState.Checked)
        self.list.setVisible(bool(rows))
        self.list.ensurePolished()
        self.list.setFixedHeight(min(len(rows), MAX_VISIBLE_ROWS) * max(self.list.sizeHintForRow(0), 0) + 4)
        self.list.scrollToBottom()


def _resolve_input(input_text: str, choices: Mapping[str, str]) -> list[str]:
    """Return the values that `input_text` denotes.

    Numbers are always ids. Text that matches no single choice is returned unchanged, so that validation reports it.
    """
    tokens = split_id_list(input_text)
    if all(token.isdecimal() or token in choices.values() for token in tokens):
        return tokens
    if input_text in choices:
        return [choices[input_text]]
    matches = [value for label, value in choices.items() if input_text.casefold() in label.casefold()]
    return matches if len(matches) == 1 else [input_text]
