"""Shows a policy draft's warnings and its effect on one user, and exports it for each operating system."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout

from desktop.facade.policy import Draft, PolicyFileFormat, describe_effect, list_export_warnings, save_draft
from desktop.facade.policy_matters import MatterList, collect_wall_matter_ids
from desktop.ui import formatting
from desktop.ui.admin.settings import OptionComboBox
from desktop.ui.context import AppContext
from desktop.ui.flows.flow import Flow
from desktop.ui.notices import create_notice
from desktop.ui.save_as import prompt_save_path
from desktop.ui.widgets import ContentSlot, Label, create_button, create_card, create_frame, create_row

_FILE_FORMATS: dict[PolicyFileFormat, tuple[str, str, str]] = {
    "reg": (
        "Windows (.reg)",
        "casekey-policy.reg",
        "Import it on each computer as an administrator, with “reg import” or your management tool.",
    ),
    "mobileconfig": (
        "macOS (.mobileconfig)",
        "casekey.mobileconfig",
        "Upload it to your management tool as a configuration profile.",
    ),
    "json": (
        "Linux (JSON)",
        "policy.json",
        "Put it on each computer as /etc/casekey/policy.json, readable by everyone.",
    ),
}


class PolicyReviewDialog(Flow):
    def __init__(self, app: AppContext, draft: Draft, matters: MatterList, on_saved: Callable[[Path], None]) -> None:
        super().__init__(app)
        self._draft, self._matters, self._on_saved = draft, matters, on_saved
        policy = draft.policy
        self._person_selector = OptionComboBox(
            "Person", {"": "Everyone else" if policy.people else "Everyone"} | {name: name for name in policy.people}
        )
        self._person_selector.currentIndexChanged.connect(self._show_effects)
        self._format_selector = OptionComboBox(
            "Format", {file_format: label for file_format, (label, _, _) in _FILE_FORMATS.items()}
        )
        self._format_selector.setMinimumContentsLength(18)
        self._effects = ContentSlot()
        warnings = [*draft.warnings, matters.warning(collect_wall_matter_ids(policy.limits, *policy.people.values()))]
        self.show_step(
            "Review the policy",
            *(create_notice("attention", warning) for warning in warnings if warning),
            create_card(
                "Effect on",
                self._person_selector,
                self._effects,
                Label("Each user can tighten these further.", "muted"),
            ),
            create_row(Label("Save it for", "strong", wrap=False), self._format_selector, None),
            Label("Once handed out, this file replaces the whole of the earlier policy.", "muted"),
            buttons=[create_button("Back", self.reject), create_button("Save as…", self._export_policy, "primary")],
            focus=self._person_selector,
        )
        self._show_effects()

    def _show_effects(self) -> None:
        grid = QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(16)
        grid.setColumnStretch(1, 1)
        for row_index, (label, text) in enumerate(
            describe_effect(self._draft.policy, self._person_selector.currentData(), self._matters.names)
        ):
            grid.addWidget(Label(label, "muted", wrap=False), row_index, 0, Qt.AlignmentFlag.AlignTop)
            grid.addWidget(
                Label(formatting.truncate_text(formatting.escape_invisible_characters(text), 2000)), row_index, 1
            )
        self._effects.set_content(create_frame(grid))

    def _export_policy(self) -> None:
        def show_saved(file: Path, _: object) -> None:
            self._on_saved(file)
            self.show_final_step(
                "Saved, but not yet in force",
                *(
                    create_notice("attention", warning)
                    for warning in list_export_warnings(self.home, self._draft, file_format)
                ),
                Label(f"It is saved as {file}. {deployment_hint}"),
                Label(
                    f"A computer that has it reports the fingerprint {self._draft.policy.fingerprint or '“none”'}.",
                    "muted",
                ),
            )

        file_format: PolicyFileFormat = self._format_selector.currentData()
        _, default_name, deployment_hint = _FILE_FORMATS[file_format]
        file = prompt_save_path(self, "Save the policy", default_name, f"Policy (*.{file_format})")
        if file:
            self.run_with_progress(
                "Saving…", partial(save_draft, self.home, self._draft, file_format, file), partial(show_saved, file)
            )
