"""The final setup steps: preview the config change, save the connection and test it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtWidgets import QPushButton

from desktop.facade import connect
from desktop.facade.connect import Preview, ValidatedCredential
from desktop.facade.connection_test import run_connection_test
from desktop.facade.identity import IdentityAnswer, IdentityQuestion
from desktop.facade.presets import WRITE_PRESETS
from desktop.facade.registration import ApplyResult, NameConflictError
from desktop.facade.restart import open_claude
from desktop.facade.types import (
    SERVICES,
    CasekeyError,
    ConnectionTestResult,
    InvalidInputError,
    Rules,
    TokenRejectedError,
    WriteMode,
)
from desktop.ui import formatting
from desktop.ui.background import ignore_result, run_in_background
from desktop.ui.context import AppContext
from desktop.ui.flows.claude_change import ClaudeConfigFlow
from desktop.ui.flows.identity import prompt_for_identity
from desktop.ui.flows.paste_form import clear_secret_from_clipboard
from desktop.ui.notices import create_copyable_box, create_diff_box, create_notice
from desktop.ui.preset_choice import PresetSelector
from desktop.ui.widgets import (
    Label,
    LayoutItem,
    SvgIcon,
    create_button,
    create_card,
    create_column,
    create_copy_button,
    create_disclosure,
    create_field,
    create_frame,
    create_icon_row,
    create_row,
)

_PRIVACY_NOTES = {
    "globe": "What Claude reads is sent to Anthropic, which makes Claude, as if you had pasted it into a chat.",
    "access": "Claude sees only what you can see. You can wall off matters, and pause it at any time.",
    "lock": "Your token is kept in this computer's keychain.",
}


@dataclass(frozen=True)
class _ConnectionProposal:
    validated_credential: ValidatedCredential
    preview: Preview
    is_take_over: bool  # if True, the token is validated only after the user confirms


class ConnectFlow(ClaudeConfigFlow):
    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        self._unsaved_credential: ValidatedCredential | None = None
        self._saved_name, self._was_active = "", False
        app.monitor.changed.connect(self._close_if_access_stopped)

    @abstractmethod
    def on_token_rejected(self, error: TokenRejectedError, validated_credential: ValidatedCredential) -> None: ...

    def done(self, result: int) -> None:
        self._reset_state()
        super().done(result)

    def _close_if_access_stopped(self) -> None:
        """Otherwise the final step would still show “Connected” after a pause or revocation from the tray."""
        was_active, self._was_active = self._was_active, self.app.overview.status.is_active(self._saved_name)
        if was_active and not self._was_active and self._saved_name:
            self.accept()

    def _create_first_run_notices(self) -> list[LayoutItem]:
        """Return the policy's notice and, before the first connection, the privacy notes."""
        policy = self.app.overview.policy
        items: list[LayoutItem] = (
            [create_notice("note", f"From {policy.organization}", policy.notice)] if policy.notice else []
        )
        if not self.app.overview.status.connections:
            note_rows = (create_icon_row(SvgIcon(icon_name), Label(text)) for icon_name, text in _PRIVACY_NOTES.items())
            items.append(create_frame(create_column(*note_rows, spacing=10, margin=16), "card"))
        return items

    def _plan_connection(
        self,
        validated_credential: ValidatedCredential,
        name: str | None = None,
        overwrite: bool = False,
        is_take_over: bool = False,
    ) -> None:
        def build_proposal() -> _ConnectionProposal:
            return _ConnectionProposal(
                validated_credential,
                connect.preview_connection(self.home, validated_credential, name, overwrite),
                is_take_over,
            )

        def handle_error(error: CasekeyError) -> None:
            if isinstance(error, NameConflictError):
                self._prompt_for_name(error, plan_again)
            elif isinstance(error, InvalidInputError) and name:
                self.messages.show_error(error)
            else:
                self.show_failure(error, partial(plan_again, name, overwrite))

        plan_again = partial(self._plan_connection, validated_credential, is_take_over=is_take_over)
        self._unsaved_credential = validated_credential
        self.run_with_progress("Reading Claude's settings…", build_proposal, self._show_preview, handle_error)

    def _prompt_for_name(self, error: NameConflictError, plan_again: Callable[[str, bool], object]) -> None:
        name = create_field("Name for this connection", text=f"{error.name[:16]}-casekey")
        self.show_step(
            "That name is in use",
            Label(f"{error.title} Keep both by giving this connection another name, or replace that one."),
            create_column(Label("Name for this connection", "strong"), name, spacing=4),
            buttons=[
                self.create_back_button(),
                create_button("Replace that one…", lambda: plan_again(error.name, True)),
                create_button("Keep both", lambda: plan_again(name.text().strip(), False), "primary"),
            ],
            focus=name,
        )

    def _show_preview(self, proposal: _ConnectionProposal) -> None:
        validated_credential, plan, service = (
            proposal.validated_credential,
            proposal.preview.plan,
            SERVICES[proposal.validated_credential.kind].label,
        )
        self.stage_label = "" if proposal.is_take_over else "Step 2 of 2"
        previous_rules = proposal.preview.rules
        preset_selector = PresetSelector(WRITE_PRESETS, self.app.overview.policy)
        preset_selector.show_rules(previous_rules)
        if proposal.is_take_over:
            title, action_label = f"Move your {service} set-up into Casekey", "Move"
            message = (
                f"Claude already uses {validated_credential.url}, with your token in a file that any program can read."
            )
            items = [
                create_notice("note", message, "Casekey moves it to the keychain: nothing to paste."),
                *self._create_first_run_notices(),
            ]
        else:
            title, action_label = f"Ready to connect to {service}", "Connect"
            user = (
                f" Signed in as {validated_credential.abilities.user}." if validated_credential.abilities.user else ""
            )
            items = [
                create_notice(
                    "ok", f"{validated_credential.url} accepts your {validated_credential.credential.noun}.{user}"
                )
            ]
        details_layout = create_column(
            create_copyable_box("What Claude is given, which holds no token", proposal.preview.snippet)
        )
        if plan.diff:
            details_layout.addLayout(
                create_column(Label("The change to Claude's file", "muted"), create_diff_box(plan.diff), spacing=6)
            )
        items += [
            create_column(Label(f"May Claude add to or change anything in {service}?", "strong"), preset_selector),
            create_column(
                Label(plan.summary, "muted"),
                create_disclosure("the exact change", create_frame(details_layout)),
                spacing=4,
            ),
        ]
        items += [create_notice("attention", warning) for warning in proposal.preview.warnings]
        if previous_rules != Rules(writes=previous_rules.writes):
            items.append(Label(f"The limits that you set earlier for this {service} still apply.", "muted"))
        buttons = [self.create_back_button()]
        if proposal.is_take_over:
            buttons[0].setText("Paste something else")
        if proposal.preview.can_restart_claude:
            items.append(
                Label("Claude is open, and has to restart for this. Finish what you are typing there.", "muted")
            )
            buttons.append(
                create_button(
                    f"{action_label} without restarting",
                    lambda: self._apply_connection(proposal, preset_selector.preset.writes, defer_restart=True),
                )
            )
            action_label += " and restart Claude"
        elif proposal.is_take_over:
            action_label += " to Casekey"
        buttons.append(
            create_button(
                action_label, lambda: self._apply_connection(proposal, preset_selector.preset.writes), "primary"
            )
        )
        self.show_step(title, *items, buttons=buttons)

    def _apply_connection(self, proposal: _ConnectionProposal, writes: WriteMode, defer_restart: bool = False) -> None:
        def check_identity(accepted_credential: ValidatedCredential) -> None:
            def prompt_if_needed(question: IdentityQuestion | None) -> None:
                prompt_for_identity(self, question, partial(save_connection, accepted_credential))

            self.run_with_progress(
                "Connecting…",
                partial(connect.check_identity, self.home, name, accepted_credential),
                prompt_if_needed,
                handle_error,
            )

        def save_connection(accepted_credential: ValidatedCredential, answer: IdentityAnswer | None) -> None:
            job = partial(connect.create_connection, self.home, accepted_credential, proposal.preview, writes, answer)
            self.run_with_progress("Connecting…", job, on_connected, handle_error)

        def on_connected(apply_result: ApplyResult) -> None:
            clear_secret_from_clipboard(proposed_credential.secret)
            self._unsaved_credential, self.stage_label, self._saved_name = None, "", name
            self.is_change_pending = defer_restart and apply_result.pending
            apply_result = ApplyResult(apply_result.pending and not defer_restart, apply_result.failures)
            self.handle_apply_result(
                apply_result,
                lambda: self._test_connection(name, proposed_credential),
                retry,
                restart=proposal.preview.can_restart_claude,
            )

        def handle_error(error: CasekeyError) -> None:
            if isinstance(error, TokenRejectedError):
                self.on_token_rejected(error, proposed_credential)
            else:
                self.show_failure(error, retry, "Not connected yet")

        proposed_credential, name = proposal.validated_credential, proposal.preview.name
        retry = partial(self._plan_connection, proposed_credential, name, is_take_over=proposal.is_take_over)
        if proposal.is_take_over:
            validate_credential = partial(
                connect.validate_token,
                self.home,
                proposed_credential.kind,
                proposed_credential.url,
                proposed_credential.secret,
                proposed_credential.abilities.path,
            )
            self.run_with_progress(
                f"Checking with {SERVICES[proposed_credential.kind].label}…",
                validate_credential,
                check_identity,
                handle_error,
                can_cancel=True,
            )
        else:
            check_identity(proposed_credential)

    def _test_connection(self, name: str, validated_credential: ValidatedCredential) -> None:
        def create_buttons() -> list[QPushButton]:
            return [
                create_button("Close", self.accept),
                create_button("Try again", lambda: self._test_connection(name, validated_credential), "primary"),
            ]

        def handle_error(error: CasekeyError) -> None:
            self.show_step("Saved, but the test did not pass", buttons=create_buttons())
            self.messages.show_error(error)

        self.show_step(
            "Almost there",
            Label("The connection is saved. A test uses it just as Claude will."),
            buttons=create_buttons(),
        )
        run_test = partial(run_connection_test, self.home, name)
        self.run_with_progress(
            "Testing…",
            run_test,
            partial(self._show_success, validated_credential=validated_credential),
            handle_error,
            can_cancel=True,
        )

    def _show_success(self, test_result: ConnectionTestResult, validated_credential: ValidatedCredential) -> None:
        if self.is_change_pending:
            heading = "Quit Claude and open it again, then ask"
        else:
            heading = "Once it is in your Claude, ask" if self.home.has_scratch_claude else "Now ask Claude"
        question = create_row(
            Label(f"“{test_result.first_question}”"),
            create_copy_button("question", lambda: test_result.first_question),
            stretch_index=0,
        )
        items: list[LayoutItem] = [create_card(heading, question)]
        if validated_credential.credential.lacks:
            items.append(create_notice("note", validated_credential.credential.lacks))
        location = f"from its icon {formatting.TRAY_LOCATION}" if self.app.has_tray else "in this window"
        items.append(Label(f"Leave Casekey running to approve changes. Pause or revoke access any time, {location}."))
        buttons = [create_button("Done", self.accept, "primary")]
        if self.home.has_scratch_claude:
            buttons.insert(
                0, create_button("Try it in my Claude…", lambda: self.app.open_repair_dialog("try-in-claude"))
            )
        elif not (self.is_change_pending or self.has_reopened):
            buttons.insert(
                0,
                create_button("Open Claude", lambda: self.run_step_job(partial(open_claude, self.home), ignore_result)),
            )
        if self.is_change_pending:  # Claude has not loaded the entry yet; the tray icon shows the same state
            self.show_step("One step is left: restart Claude", *items, buttons=buttons, icon_name="attention")
        else:
            self.show_step(f"Connected. {test_result.headline}", *items, buttons=buttons, icon_name="ok")

    def _reset_state(self) -> None:
        self._saved_name, self.is_change_pending, self.has_reopened = "", False, False
        if unsaved_credential := self._unsaved_credential:
            self._unsaved_credential = None
            run_in_background(
                self.app,
                lambda: connect.discard_credential(self.home, unsaved_credential),
                ignore_result,
                ignore_result,
            )
