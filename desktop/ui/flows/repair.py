"""Changes to Claude's config other than connecting: repair, restore, undo and adding the sample."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QPushButton

from desktop.facade import registration
from desktop.facade.legacy_entries import plan_bypass_removal
from desktop.facade.registration import ApplyResult, InvalidConfigError, NameConflictError, Plan
from desktop.facade.types import CasekeyError
from desktop.ui.context import AppContext, RepairJob
from desktop.ui.flows.claude_change import Callback, ClaudeConfigFlow
from desktop.ui.formatting import format_relative_time
from desktop.ui.notices import create_diff_box, create_notice
from desktop.ui.widgets import Label, LayoutItem, create_button, create_disclosure


class RepairFlow(ClaudeConfigFlow):
    def __init__(self, app: AppContext, job: RepairJob) -> None:
        super().__init__(app)
        self._result_note = ""
        self._is_sample_unconfirmed = False
        first_steps = {
            "repair": self.repair_config,
            "choose-file": self.repair_config,  # raises for zero or several installations, and then offers the choice
            "restore": self.restore_config,
            "undo": self.undo_last_change,
            "remove-old-entries": self.remove_old_entries,
            "quit-claude": self.quit_claude,
            "try-in-claude": self.try_in_claude,
        }
        first_steps[job]()

    def repair_config(self) -> None:
        """Apply without a preview: it restores only the entries that the user approved when connecting."""

        def plan_repair() -> Plan:
            if registration.prepare_repair(self.home):
                self._result_note = (
                    "Casekey's settings were recovered, with access paused. Look over Access, then resume."
                )
            return registration.plan_repair(self.home)

        self._build_plan(
            "Repair",
            plan_repair,
            lambda repair_plan: self._apply_plan(repair_plan, "Repaired", self.repair_config),
            self.repair_config,
        )

    def restore_config(self) -> None:
        def show_plan(plan: Plan) -> None:
            forget_servers = partial(registration.dismiss_lost_servers, self.home)
            decline_button = create_button(
                "Leave them out",
                lambda: self.run_with_progress("Saving…", forget_servers, lambda _: self.repair_config()),
            )
            extra_buttons = [] if any(change.replaces_broken for change in plan.changes) else [decline_button]
            self._show_preview(
                "Restore Claude's settings?", "Restore", "Restored", self.restore_config, plan, *extra_buttons
            )

        self._build_plan("Restore", lambda: registration.plan_restore(self.home), show_plan, self.restore_config)

    def remove_old_entries(self) -> None:
        def show_plan(plan: Plan) -> None:
            self._result_note = (
                "Its token is not revoked by this: if it was not the one that Casekey has, revoke it too."
            )
            self._show_preview("Remove the older set-up?", "Remove", "Removed", self.remove_old_entries, plan)

        self._build_plan(
            "Remove the older set-up", lambda: plan_bypass_removal(self.home), show_plan, self.remove_old_entries
        )

    def undo_last_change(self) -> None:
        def load_last_change(plan: Plan) -> None:
            self.run_with_progress(
                "Reading Claude's settings…",
                partial(registration.get_last_change, self.home, plan),
                partial(show_plan, plan),
            )

        def show_plan(plan: Plan, get_last_change: registration.LastChange) -> None:
            notices: list[LayoutItem] = []
            if get_last_change.what:
                time_suffix = f" {format_relative_time(get_last_change.time)}" if get_last_change.time else ""
                notices.append(Label(f"Casekey {get_last_change.what} in Claude's settings{time_suffix}.", "strong"))
            if get_last_change.removed_labels:
                notices.append(
                    create_notice(
                        "attention", f"Claude will no longer reach {' or '.join(get_last_change.removed_labels)}."
                    )
                )
            self._show_preview(
                "Undo Casekey's last change?", "Undo", "Undone", self.undo_last_change, plan, warnings=notices
            )

        self._build_plan("Undo", lambda: registration.plan_undo(self.home), load_last_change, self.undo_last_change)

    def try_in_claude(self) -> None:
        def show_plan(plan: Plan) -> None:
            self._is_sample_unconfirmed = True
            self._result_note = (
                "Ask Claude: “Which matters are open in the sample?” Quitting the sample takes it out again."
            )
            self._show_preview("Try the sample in your Claude?", "Add to Claude", "Added", self.try_in_claude, plan)

        self._build_plan(
            "Try it in my Claude", lambda: registration.plan_in_real_claude(self.home), show_plan, self.try_in_claude
        )

    def quit_claude(self) -> None:
        self.wait_for_claude(lambda: self._show_result("Claude has restarted"), self.repair_config)

    def done(self, result_title: int) -> None:
        if self._is_sample_unconfirmed:
            self.app.run_save(lambda: self.home.use_real_claude(False), self.app.show_error_dialog)
        super().done(result_title)

    def _build_plan(
        self, title: str, build_plan: Callable[[], Plan], show_plan: Callable[[Plan], object], retry: Callback
    ) -> None:
        def handle_error(error: CasekeyError) -> None:
            if isinstance(error, NameConflictError):
                self._show_name_conflict(error)
            elif isinstance(error, InvalidConfigError) and retry == self.restore_config:
                hint = "Casekey has no good copy to put back. Ask IT to correct the file before you open Claude."
                self.show_failure(CasekeyError(error.title, hint, error.details), retry)
            else:
                self.show_failure(error, retry)

        self.show_step(title, buttons=[])
        self.run_with_progress("Reading Claude's settings…", build_plan, show_plan, handle_error)

    def _show_name_conflict(self, error: NameConflictError) -> None:
        build_plan = partial(registration.plan_repair, self.home, replace=[error.name])
        show_plan = partial(self._show_preview, "Replace that one?", "Replace", "Repaired", self.repair_config)
        hint = Label("Casekey can take that place. You see the change first.")
        buttons = [
            self.create_back_button(),
            create_button("Replace it…", lambda: self._build_plan("Repair", build_plan, show_plan, self.repair_config)),
        ]
        self.show_step("That name is in use", Label(error.title), hint, buttons=buttons)

    def _show_preview(
        self,
        question: str,
        action_label: str,
        result_title: str,
        retry: Callback,
        plan: Plan,
        *extra_buttons: QPushButton,
        warnings: Sequence[LayoutItem] = (),
    ) -> None:
        """With `warnings`, Enter cancels."""
        if plan.is_empty:
            self.show_step(
                "Nothing to change", Label(plan.summary), buttons=[create_button("Close", self.accept, "primary")]
            )
            return
        diff = [create_disclosure("the exact change", create_diff_box(plan.diff))] if plan.diff else []
        primary_button = create_button(
            action_label, lambda: self._apply_plan(plan, result_title, retry), "danger" if warnings else "primary"
        )
        self.show_step(
            question,
            *warnings,
            Label(plan.summary),
            *diff,
            buttons=[self.create_back_button(), *extra_buttons, primary_button],
        )

    def _apply_plan(self, plan: Plan, result_title: str, retry: Callback) -> None:
        def on_applied(apply_result: ApplyResult) -> None:
            self._is_sample_unconfirmed = False
            self.handle_apply_result(apply_result, lambda: self._show_result(result_title, plan), retry)

        job = partial(registration.apply_plan, self.home, plan)
        self.run_with_progress("Saving…", job, on_applied, lambda error: self.show_failure(error, retry))

    def _show_result(self, title: str, plan: Plan | None = None) -> None:
        if self.is_change_pending:
            title, text = "Waiting for Claude to close", "Casekey finishes by itself the next time you quit Claude."
        elif self.has_reopened:
            text = "Claude is open again, with its settings as they should be."
        elif plan and plan.changes:
            text = "Claude uses the new settings the next time it opens."
        else:
            text = "Claude's settings file needed no change."
        diff = [create_disclosure("the exact change", create_diff_box(plan.diff))] if plan and plan.diff else []
        self.show_final_step(
            title,
            *map(Label, filter(None, [text, self._result_note])),
            *diff,
            icon_name="note" if self.is_change_pending else "ok",
        )
