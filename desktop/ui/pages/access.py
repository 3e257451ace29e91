"""The Access page: a connection's access rules. Each change is saved immediately."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from msgspec.structs import replace as replace_fields
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from desktop.facade.control import update_rules
from desktop.facade.names import Record
from desktop.facade.presets import MATTER_PRESETS, WRITE_PRESETS, describe_new_permissions
from desktop.facade.types import MONEY_SECTIONS, SECTIONS, Connection, Rules, ToolInfo, get_service
from desktop.ui.context import AppContext
from desktop.ui.flows.flow import Flow
from desktop.ui.flows.matters import MatterRestrictionDialog
from desktop.ui.formatting import format_count, format_locked_by, format_set_by, truncate_text
from desktop.ui.pages.access_documents import DocumentCards, create_lock_note, set_membership
from desktop.ui.pages.access_records import RecordItem, RecordList
from desktop.ui.pages.page import ConnectionPage
from desktop.ui.preset_choice import PresetSelector
from desktop.ui.widgets import (
    Label,
    LayoutItem,
    create_button,
    create_card,
    create_check_box,
    create_column,
    create_frame,
    create_row,
    set_checked_silently,
    set_tooltip,
)

LAYOUT_DELAY_MS = 30


class AccessPage(ConnectionPage):
    def __init__(self, app: AppContext) -> None:
        super().__init__(app, "Access", "What Claude may do. A change applies from Claude's next request.")
        self._is_expanded = False

    def build_content(self, connection: Connection, tools: list[ToolInfo]) -> list[LayoutItem]:
        self._connection, self._policy = connection, self.app.overview.policy
        self.update_callbacks.append(lambda current: setattr(self, "_connection", current))
        has_matters = get_service(connection).has_matters
        presets = PresetSelector(
            MATTER_PRESETS if has_matters else WRITE_PRESETS,
            self._policy,
            lambda preset: self._confirm_and_save_rules(preset.apply_to_rules),
            column_count=2 if has_matters else 1,
        )
        self.update_callbacks.append(lambda current: presets.show_rules(current.rules))
        if not has_matters:
            return [presets, *self._create_customize_section(tools, self._create_tools_card(tools))]
        documents = DocumentCards(self.app, connection, self.messages, self._save_rules)
        self.update_callbacks.append(documents.update_connection)
        custom_items = self._create_customize_section(
            tools, self._create_sections_card(), self._create_tools_card(tools), documents.release_card
        )
        return [presets, self._create_restrictions_card(), documents.block_card, *custom_items]

    def _create_customize_section(self, tools: list[ToolInfo], *cards: QWidget) -> list[LayoutItem]:
        def set_expanded(is_expanded: bool) -> None:
            self._is_expanded = is_expanded
            switches.setVisible(is_expanded)
            toggle_button.setText("Hide the switches" if is_expanded else "Customise")

        def toggle_section() -> None:
            set_expanded(not self._is_expanded)
            if self._is_expanded:  # the switches expand below the viewport
                QTimer.singleShot(LAYOUT_DELAY_MS, toggle_button, lambda: self.scroll_to(toggle_button))

        def update_widgets(current: Connection) -> None:
            rules = current.get_effective_rules(self._policy.limits)
            disabled_counts = {
                "tool": sum(not tool.is_enabled(rules) for tool in tools),
                "part": len(rules.sections_off),
            }
            details = [f"{format_count(count, noun)} off" for noun, count in disabled_counts.items() if count]
            details += [] if rules.money else ["money hidden"]
            details += [f"{format_count(len(rules.released), 'record')} released"] if rules.released else []
            summary.setText(
                f"Now: {', '.join(details)}." if details else "Switch off single tools and more. All are on."
            )

        switches, summary = create_frame(create_column(*cards, spacing=14)), Label(role="muted")
        switches.hide()
        toggle_button = create_button("Customise", toggle_section)
        self.update_callbacks += [update_widgets, lambda _: set_expanded(self._is_expanded)]
        return [create_row(toggle_button, summary, spacing=12, stretch_index=1), switches]

    def _save_rules(self, edit: Callable[[Rules], Rules], name: str = "") -> None:
        name = name or self._connection.name
        self.run_save(lambda: update_rules(self.home, name, edit))

    def _confirm_and_save_rules(self, edit: Callable[[Rules], Rules]) -> None:
        """Prompt before an `edit` that grants more access, because one arrow key press selects a preset."""
        name, rules, limits = self._connection.name, self._connection.rules, self._policy.limits
        if previous_dialog := self.app.dialogs.get("loosen"):
            previous_dialog.reject()
        if not (
            added_permissions := describe_new_permissions(rules.apply_limits(limits), edit(rules).apply_limits(limits))
        ):
            # The next key press may precede the save.
            self._connection = replace_fields(self._connection, rules=edit(rules))
            self._save_rules(edit)
            return

        def create_dialog() -> Flow:
            dialog = Flow(self.app)
            buttons = [create_button("Cancel", dialog.reject), create_button("Allow it", dialog.accept, "danger")]
            dialog.show_step(
                "Let Claude do more?", *map(Label, added_permissions), buttons=buttons, icon_name="attention"
            )
            dialog.accepted.connect(lambda: self._save_rules(edit, name))
            return dialog

        self.app.show_dialog("loosen", create_dialog)
        self.refresh_if_current()  # show the active rules until the user confirms

    def _create_switch(
        self, text: str, is_on: Callable[[Rules], bool], edit: Callable[[bool, Rules], Rules], is_locked: bool
    ) -> QCheckBox:
        check_box = create_check_box(
            f"{text} (locked)" if is_locked else text, lambda is_checked: self._save_rules(partial(edit, is_checked))
        )
        if is_locked:
            check_box.setEnabled(False)
            set_tooltip(check_box, format_locked_by(self._policy))
        self.update_callbacks.append(
            lambda current: set_checked_silently(check_box, is_on(current.get_effective_rules(self._policy.limits)))
        )
        return check_box

    def _create_restrictions_card(self) -> QWidget:
        limits, allow_list_label = self._policy.limits, Label(role="muted")
        blocked, allowed = RecordList(self.app, self._connection), RecordList(self.app, self._connection)
        allow_all = create_button(
            "Allow all", lambda: self._confirm_and_save_rules(lambda current: replace(current, only_matters=None))
        )
        blocked_count = Label(role="muted")

        def update_widgets(current: Connection) -> None:
            rules, policy_label = current.get_effective_rules(limits), format_set_by(self._policy)
            text = f"Claude cannot see {format_count(len(rules.blocked_matters), 'blocked matter')}."
            blocked_count.setText(text if rules.blocked_matters else "No matter is blocked.")
            blocked.show_items(
                [
                    RecordItem(
                        Record("matter", matter_id),
                        policy_label if matter_id in limits.blocked_matters else "Set by you",
                    )
                    for matter_id in sorted(
                        rules.blocked_matters, key=lambda matter_id: (matter_id in limits.blocked_matters, matter_id)
                    )
                ]
            )
            visible = sorted(filter(rules.allows_matter, rules.only_matters or ()))
            source = policy_label if current.rules.only_matters is None else "Set by you"
            allowed.show_items([RecordItem(Record("matter", matter_id), source) for matter_id in visible])
            if rules.only_matters is None:
                allow_list_label.setText(
                    f"Claude can see all your {'other matters' if rules.blocked_matters else 'matters'}."
                )
            else:
                allow_list_label.setText(f"Claude is limited to {format_count(len(visible), 'matter')}.")
            allow_all.setVisible(current.rules.only_matters is not None)

        self.update_callbacks.append(update_widgets)
        return create_card(
            "Matter walls",
            create_row(
                blocked_count,
                create_button("Block matters…", partial(self._open_restriction_dialog, True)),
                stretch_index=0,
            ),
            blocked,
            create_row(
                allow_list_label,
                allow_all,
                create_button("Allow only some…", partial(self._open_restriction_dialog, False)),
                stretch_index=0,
            ),
            allowed,
        )

    def _open_restriction_dialog(self, is_deny_list: bool) -> None:
        connection = self._connection
        create_dialog = partial(
            MatterRestrictionDialog, self.app, connection, is_deny_list, partial(self._save_rules, name=connection.name)
        )
        self.app.show_dialog(f"wall {is_deny_list} {connection.name}", create_dialog)

    def _create_sections_card(self) -> QWidget:
        limits = self._policy.limits

        def create_switch(section: str) -> QCheckBox:
            check_box = self._create_switch(
                section.capitalize(),
                lambda rules: rules.allows_section(section),
                lambda is_checked, rules: replace(
                    rules, sections_off=set_membership(rules.sections_off, section, not is_checked)
                ),
                not limits.allows_section(section),
            )
            if section in MONEY_SECTIONS and limits.allows_section(section):
                self.update_callbacks.append(lambda current: check_box.setEnabled(current.rules.money))
            return check_box

        money = self._create_switch(
            "Money: rates, fees, time activity, invoices, ledger and trust",
            lambda rules: rules.money,
            lambda is_checked, rules: replace(rules, money=is_checked),
            not limits.money,
        )
        grid = _create_grid(
            [create_switch(section) for section in SECTIONS], 4 if limits.money and not limits.sections_off else 3
        )
        return create_card(
            "What Claude may read in a matter",
            money,
            grid,
            *create_lock_note(self._policy, limits.sections_off or not limits.money),
        )

    def _create_tools_card(self, tools: list[ToolInfo]) -> QWidget:
        locked = {tool.name for tool in tools if self._policy.limits.tools_off & {tool.name, *tool.repeats}}
        titles, dependency_note = {tool.name: tool.title or tool.name for tool in tools}, Label(role="muted")
        dependent_switches: list[tuple[ToolInfo, QCheckBox]] = []

        def update_dependent_switches(current: Connection) -> None:
            rules, notes = current.get_effective_rules(self._policy.limits), []
            for tool, check_box in dependent_switches:
                causes = " and ".join(f"“{titles.get(name, name)}”" for name in tool.get_disabled_dependencies(rules))
                check_box.setEnabled(not causes and tool.name not in locked)
                if causes:
                    notes.append(f"“{titles[tool.name]}” is off along with {causes}, since it gives the same text.")
            dependency_note.set_text_or_hide("\n".join(notes))

        def create_switch(tool: ToolInfo) -> QCheckBox:
            title = truncate_text(tool.title or tool.name, 40) + ("" if tool.known else " (new)")
            check_box = self._create_switch(title, tool.is_enabled, tool.switched, tool.name in locked)
            if check_box.isEnabled():
                set_tooltip(check_box, truncate_text(tool.description, 400))
            if tool.repeats:
                dependent_switches.append((tool, check_box))
            return check_box

        items: list[LayoutItem] = []
        if not all(tool.known for tool in tools):
            items.append(Label("A tool marked as new is one that Casekey does not know. It is off until you tick it."))
        for title, writes in (("Reading", False), ("Changing", True)):
            if switches := [create_switch(tool) for tool in tools if tool.writes == writes]:
                items.append(create_column(Label(title, "muted"), _create_grid(switches, 2), spacing=4))
        self.update_callbacks.append(update_dependent_switches)
        return create_card("Tools", *items, dependency_note, *create_lock_note(self._policy, locked))


def _create_grid(switches: list[QCheckBox], column_count: int) -> QGridLayout:
    grid = QGridLayout()
    for index, switch in enumerate(switches):
        grid.addWidget(switch, index // column_count, index % column_count)
    for index in range(column_count):
        grid.setColumnStretch(index, 1)
    return grid
