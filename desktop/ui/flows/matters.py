"""Searchable matter lists, for a matter restriction, the activity log or a Claude Project."""

import re
from collections.abc import Callable
from dataclasses import replace

from PySide6.QtCore import (
    QAbstractItemModel,
    QEvent,
    QModelIndex,
    QPersistentModelIndex,
    QSortFilterProxyModel,
    Qt,
    QTimer,
)
from PySide6.QtGui import QKeyEvent, QMouseEvent, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QAbstractItemView, QApplication, QListView, QStyledItemDelegate, QStyleOptionViewItem

from desktop.facade.names import fetch_all_matters
from desktop.facade.presets import describe_wall_change
from desktop.facade.service_queries import find_matters
from desktop.facade.types import CasekeyError, Connection, Rules, get_credential, get_service
from desktop.ui.background import run_in_background
from desktop.ui.context import AppContext
from desktop.ui.flows.flow import Flow
from desktop.ui.formatting import escape_invisible_characters, format_count, truncate_text
from desktop.ui.notices import create_copyable_box
from desktop.ui.widgets import Label, create_button, create_column, create_field, create_frame, is_enter_key, set_role

_MATTER_ID_ROLE = Qt.ItemDataRole.UserRole
SEARCH_DEBOUNCE_MS = 400


class _MatterListDialog(Flow):
    def __init__(self, app: AppContext, connection: Connection) -> None:
        super().__init__(app)
        self.connection = connection
        self._needs_search = not get_credential(connection).lists_matters
        self.names: dict[int, str] = {}
        self.model = QStandardItemModel(self)
        self._filter_model = QSortFilterProxyModel(self)
        self._filter_model.setFilterCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        self._filter_model.setSourceModel(self.model)
        self.list = set_role(QListView(), "list")
        self.list.setAccessibleName("Matters")
        self.list.setModel(self._filter_model)
        self.list.setUniformItemSizes(True)
        self.list.setMinimumHeight(min(260, self.screen().availableSize().height() // 4))
        self.list.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.search = create_field("Search matters", "Search by name or number")
        self.search.textChanged.connect(self._apply_filter)
        self._count_label = Label("Loading the matters…", "muted")
        self.list_layout = create_column(self.search, self.list, self._count_label)
        self._debounce_timer = QTimer(self, singleShot=True, interval=SEARCH_DEBOUNCE_MS)
        self._debounce_timer.timeout.connect(self._load_matters)
        self._load_matters()

    def create_item(self, matter_id: int, name: str) -> QStandardItem:
        item = QStandardItem(f"{truncate_text(escape_invisible_characters(name), 200)}  (no. {matter_id})")
        item.setData(matter_id, _MATTER_ID_ROLE)
        return item

    def list_matters(self) -> list[tuple[int, str]]:
        return sorted(self.names.items(), key=lambda matter: matter[1].casefold())

    def format_count(self) -> str:
        if self._needs_search and not self.search.text():
            return "Type part of a matter's name to find it."
        return (
            format_count(self._filter_model.rowCount(), "matter")
            if self._filter_model.rowCount()
            else "No matter matches."
        )

    def update_summary(self) -> None:
        self._count_label.setText(self.format_count())

    def _load_matters(self) -> None:
        def handle_error(error: CasekeyError) -> None:
            self._add_matters({})
            self.messages.show_error(error, create_button("Try again", self._load_matters))

        query = self.search.text() if self._needs_search else ""
        self.messages.clear()
        run_in_background(self.list, lambda: self.find_matters(query), self._add_matters, handle_error)

    def find_matters(self, query: str) -> dict[int, str]:
        return find_matters(self.home, self.connection.name, query)

    def _add_matters(self, matter_names: dict[int, str]) -> None:
        self.names |= matter_names
        self.model.clear()
        self.model.appendColumn([self.create_item(matter_id, name) for matter_id, name in self.list_matters()])
        self.update_summary()

    def _apply_filter(self, text: str) -> None:
        self._filter_model.setFilterFixedString(text.strip())
        self.update_summary()
        if self._needs_search:
            self._debounce_timer.start()


class _RowToggleDelegate(QStyledItemDelegate):
    """Toggles a row's check state on a click anywhere in the row."""

    def editorEvent(
        self,
        event: QEvent,
        model: QAbstractItemModel,
        option: QStyleOptionViewItem,
        index: QModelIndex | QPersistentModelIndex,
    ) -> bool:
        if not isinstance(event, QMouseEvent):
            return super().editorEvent(event, model, option, index)
        if event.type() != QEvent.Type.MouseButtonRelease or not index.flags() & Qt.ItemFlag.ItemIsEnabled:
            return False
        role, state = Qt.ItemDataRole.CheckStateRole, Qt.CheckState
        is_checked = state(index.data(role)) == state.Checked
        return model.setData(index, (state.Unchecked if is_checked else state.Checked).value, role)


class MatterRestrictionDialog(_MatterListDialog):
    """Edits the deny list if `is_deny_list`, else the allow list. `on_save` receives a function that edits `Rules`."""

    def __init__(
        self,
        app: AppContext,
        connection: Connection,
        is_deny_list: bool,
        on_save: Callable[[Callable[[Rules], Rules]], object],
    ) -> None:
        super().__init__(app, connection)
        rules, self._is_deny_list, self._limits = connection.rules, is_deny_list, app.overview.policy.limits
        self._initial_ids = rules.blocked_matters if is_deny_list else rules.only_matters or frozenset()
        self._checked_ids = set(self._initial_ids)
        self._locked_ids = self._limits.blocked_matters
        self._effect_label = Label()
        self.list.setItemDelegate(_RowToggleDelegate(self))
        self.model.itemChanged.connect(self._on_item_toggled)
        self.accepted.connect(lambda: on_save(self._build_rules_edit()))
        self._save_button = create_button("Save", self.accept, "primary")
        self._save_button.setEnabled(False)
        title, hint = (
            ("Block matters", "Tick the matters that Claude must not see. To Claude, they will not exist.")
            if is_deny_list
            else ("Allow only some matters", "Claude will see only the ticked matters, and no matter opened later.")
        )
        items = Label(hint), self.list_layout, create_frame(create_column(self._effect_label, margin=12), "accent")
        self.show_step(
            title, *items, buttons=[create_button("Cancel", self.reject), self._save_button], focus=self.search
        )

    def _build_rules_edit(self) -> Callable[[Rules], Rules]:
        """Return a function that applies only this dialog's additions and removals, preserving concurrent edits."""
        initial_ids, is_deny_list = self._initial_ids, self._is_deny_list
        added, removed = self._checked_ids - initial_ids, initial_ids - self._checked_ids

        def edit_rules(rules: Rules) -> Rules:
            if is_deny_list:
                return replace(rules, blocked_matters=(rules.blocked_matters | added) - removed)
            allowed = initial_ids if rules.only_matters is None else rules.only_matters
            return replace(rules, only_matters=(allowed | added) - removed)

        return edit_rules

    def update_summary(self) -> None:
        super().update_summary()
        is_changed, rules = self._checked_ids != self._initial_ids, self.connection.rules
        new_rules = self._build_rules_edit()(rules) if is_changed else rules
        is_complete_list = not self._needs_search
        self._effect_label.setText(
            escape_invisible_characters(
                describe_wall_change(
                    rules.apply_limits(self._limits), new_rules.apply_limits(self._limits), self.names, is_complete_list
                )
            )
        )
        self._save_button.setEnabled(is_changed)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Enter in the search field focuses the first result. Saving would suggest that it had been checked."""
        if is_enter_key(event) and self.focusWidget() is self.search:
            self.list.setCurrentIndex(self._filter_model.index(0, 0))
            self.list.setFocus()
        else:
            super().keyPressEvent(event)

    def list_matters(self) -> list[tuple[int, str]]:
        """Return checked matters first, including those that Kosmos no longer lists, so that they can be unchecked."""
        checked_ids = self._checked_ids | (self._locked_ids if self._is_deny_list else set())
        unlisted = [(matter_id, "Closed or not listed") for matter_id in sorted(checked_ids - self.names.keys())]
        return sorted([*super().list_matters(), *unlisted], key=lambda matter: matter[0] not in checked_ids)

    def create_item(self, matter_id: int, name: str) -> QStandardItem:
        item = super().create_item(matter_id, name)
        item.setCheckable(True)
        if matter_id in self._checked_ids or (self._is_deny_list and matter_id in self._locked_ids):
            item.setCheckState(Qt.CheckState.Checked)
        if matter_id in self._locked_ids:
            item.setEnabled(False)
            item.setText(f"{item.text()}  ·  Blocked by {self.app.overview.policy.organization}")
        return item

    def format_count(self) -> str:
        checked_ids = self._checked_ids | self._locked_ids if self._is_deny_list else self._checked_ids
        return f"{len(checked_ids):,} ticked  ·  {super().format_count()}"

    def _on_item_toggled(self, item: QStandardItem) -> None:
        is_checked = item.checkState() == Qt.CheckState.Checked
        (self._checked_ids.add if is_checked else self._checked_ids.discard)(item.data(_MATTER_ID_ROLE))
        self.update_summary()


class _SingleMatterDialog(_MatterListDialog):
    accepts_unlisted_id = False

    def show_prompt(self, title: str, hint: str, action_label: str) -> None:
        self.list.doubleClicked.connect(self._select_matter)
        primary_button = create_button(action_label, lambda: self._select_matter(self.list.currentIndex()), "primary")
        self.show_step(
            title,
            Label(hint),
            self.list_layout,
            buttons=[create_button("Cancel", self.reject), primary_button],
            focus=self.search,
        )

    def on_matter_selected(self, matter_id: int) -> None:
        raise NotImplementedError

    def _select_matter(self, index: QModelIndex) -> None:
        if index.isValid():
            self.on_matter_selected(index.data(_MATTER_ID_ROLE))
        elif self.accepts_unlisted_id and re.fullmatch("[0-9]{1,18}", input_text := self.search.text().strip()):
            self.on_matter_selected(int(input_text))
        elif self._filter_model.rowCount() == 1:
            self.on_matter_selected(self._filter_model.index(0, 0).data(_MATTER_ID_ROLE))
        else:
            self.messages.show_message("Choose a matter from the list first.", "attention")


class MatterChooser(_SingleMatterDialog):
    """Selects a matter for the activity log. A closed or unlisted matter can be entered by id."""

    accepts_unlisted_id = True

    def __init__(
        self, app: AppContext, connection: Connection, title: str, action_label: str, on_select: Callable[[int], object]
    ) -> None:
        super().__init__(app, connection)
        self._on_select = on_select
        self.show_prompt(title, "Choose the matter. For one that is not listed, type its number.", action_label)

    def find_matters(self, query: str) -> dict[int, str]:
        return super().find_matters(query) if self._needs_search else fetch_all_matters(self.home, self.connection)

    def on_matter_selected(self, matter_id: int) -> None:
        self.accept()
        self._on_select(matter_id)


class ProjectInstructionsDialog(_SingleMatterDialog):
    def __init__(self, app: AppContext, connection: Connection) -> None:
        super().__init__(app, connection)
        hint = "A Project keeps Claude on one matter. Choose the matter."
        self.show_prompt("Instructions for a Claude Project", hint, "Copy instructions")

    def list_matters(self) -> list[tuple[int, str]]:
        rules = self.connection.get_effective_rules(self.app.overview.policy.limits)
        return [matter for matter in super().list_matters() if rules.allows_matter(matter[0])]

    def on_matter_selected(self, matter_id: int) -> None:
        text = get_service(self.connection).build_project_instructions(
            self.connection, matter_id, self.names[matter_id]
        )
        QApplication.clipboard().setText(text)
        self._debounce_timer.stop()
        self.show_final_step(
            "Instructions copied",
            Label("In Claude, open Projects, create one for this matter, and paste these into its instructions."),
            create_copyable_box("Instructions", text),
        )
