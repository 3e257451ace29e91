"""Per-user policy limits: their list in the editor, and the dialog that edits one user's."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtWidgets import QWidget

from desktop.facade.policy import RULE_KEYS, Key, build_people_value, create_draft, describe_effect, get_os_user
from desktop.ui import formatting
from desktop.ui.admin.settings import PickerOptions, SettingEditor
from desktop.ui.context import AppContext
from desktop.ui.flows.flow import Flow
from desktop.ui.widgets import (
    ContentSlot,
    Label,
    LayoutItem,
    create_button,
    create_column,
    create_field,
    create_frame,
    create_row,
)

type People = dict[str, dict[str, Any]]


class PeopleList(QWidget):
    def __init__(
        self,
        app: AppContext,
        key: Key,
        people: People,
        choices: PickerOptions,
        on_change: Callable[[People | None], None],
    ) -> None:
        super().__init__()
        self._app, self._people, self._choices, self._on_change = app, dict(people), choices, on_change
        self._rows = ContentSlot()
        add_button = create_button("Add a person…", partial(self._edit_person, ""))
        self.setLayout(
            create_column(Label(f"{key.effect}.", "muted"), self._rows, create_row(add_button, None), spacing=10)
        )
        choices.changed.connect(self._update_descriptions)
        self._show_people()

    def _show_people(self) -> None:
        def create_entry(name: str) -> LayoutItem:
            links = (
                create_button("Edit…", partial(self._edit_person, name), "link"),
                create_button("Remove", partial(self._replace_person, name, {}), "link"),
            )
            for link in links:
                link.setAccessibleDescription(name)
            return create_row(
                create_column(Label(name, "strong"), self._description_labels[name], spacing=2),
                *links,
                spacing=14,
                stretch_index=0,
            )

        self._description_labels = {name: Label(role="muted") for name in self._people}
        self._update_descriptions()
        self._rows.set_content(
            create_frame(create_column(*map(create_entry, sorted(self._people)), spacing=10)) if self._people else None
        )

    def _update_descriptions(self) -> None:
        policy, names = create_draft(self._app.home, {"people": self._people}).policy, self._choices.matters.names
        default_effects = describe_effect(policy, "", names)
        for name, description in self._description_labels.items():
            limits = [
                f"{label}: {text}"
                for label, text in describe_effect(policy, name, names)
                if (label, text) not in default_effects
            ]
            description.setText(
                formatting.truncate_text(formatting.escape_invisible_characters("  ·  ".join(limits)), 300)
                or "No limits"
            )

    def _edit_person(self, name: str) -> None:
        create_dialog = partial(
            PersonDialog, self._app, name, self._people, self._choices, partial(self._replace_person, name)
        )
        self._app.show_dialog(f"policy for {name}", create_dialog)

    def _replace_person(self, old_name: str, new_people: People) -> None:
        others = [(name, limits) for name, limits in self._people.items() if name != old_name]
        self._people = build_people_value(self._app.home, [*others, *new_people.items()])
        self._on_change(self._people or None)
        self._show_people()


class PersonDialog(Flow):
    def __init__(
        self, app: AppContext, name: str, people: People, choices: PickerOptions, on_save: Callable[[People], None]
    ) -> None:
        super().__init__(app)
        self._limits, self._on_save = dict(people.get(name, {})), on_save
        self._name = create_field("Sign-in name", f"Yours is {get_os_user()}", name)
        description = "The account with which they sign in to the computer. Case and domain do not matter."
        name_layout = create_column(Label("Sign-in name", "strong"), Label(description, "muted"), self._name, spacing=4)
        # Matter restrictions first: the most common use.
        keys = sorted(RULE_KEYS.items(), key=lambda item: item[1].form != "matters")
        settings = [
            SettingEditor(key_name, key, self._limits.get(key_name), choices, partial(self._set_limit, key_name))
            for key_name, key in keys
        ]
        buttons = [create_button("Cancel", self.reject), create_button("Keep", self._validate_and_save, "primary")]
        self.show_step("Limits for one person", name_layout, *settings, buttons=buttons, focus=self._name)

    def _set_limit(self, name: str, value: object) -> None:
        self._limits[name] = value

    def _validate_and_save(self) -> None:
        self.setFocus()  # commits a Picker's pending input
        limits = {name: value for name, value in self._limits.items() if value is not None}
        draft = create_draft(self.home, {"people": {self._name.text(): limits}})
        if not self._name.text().strip():
            self._show_validation_error("Give the person's sign-in name.")
        elif draft.mistakes:
            self._show_validation_error(" ".join(draft.mistakes))
        else:
            self._on_save(draft.values["people"])
            self.accept()

    def _show_validation_error(self, reason: str) -> None:
        self.messages.show_message(reason, "attention")
        self._name.setFocus()
