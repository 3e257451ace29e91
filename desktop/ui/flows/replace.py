"""Replaces a token or renews a sign-in. The old credential is retained until the new one is validated."""

from functools import partial

from desktop.facade import connect
from desktop.facade.identity import IdentityAnswer
from desktop.facade.sites import Site, find_site, get_cached_site
from desktop.facade.types import Connection, get_credential
from desktop.ui.background import ignore_result, run_in_background
from desktop.ui.context import AppContext
from desktop.ui.flows.flow import Flow
from desktop.ui.flows.get_token import TokenSteps, start_sign_in
from desktop.ui.flows.identity import prompt_for_identity
from desktop.ui.flows.paste_form import clear_secret_from_clipboard
from desktop.ui.widgets import Label, create_button


class ReplaceTokenFlow(Flow):
    def __init__(self, app: AppContext, connection: Connection) -> None:
        super().__init__(app)
        self._connection = connection
        self._unsaved_credential: connect.ValidatedCredential | None = None
        if get_credential(connection).renewal == "sign-in":
            self._show_sign_in_step()
        else:
            self._show_token_step()

    def done(self, result: int) -> None:
        self._discard_unsaved()
        super().done(result)

    def _discard_unsaved(self) -> None:
        if unsaved_credential := self._unsaved_credential:
            self._unsaved_credential = None
            run_in_background(
                self.app,
                partial(connect.discard_credential, self.home, unsaved_credential),
                ignore_result,
                ignore_result,
            )

    def _show_sign_in_step(self) -> None:
        connection = self._connection
        begin_sign_in = partial(
            start_sign_in, self, connection.kind, connection.url, self._review_replacement, self._show_sign_in_step
        )
        self.show_step(
            f"Sign in to {connection.label} again",
            Label("Your browser opens for this. What Claude may do stays as you have set it."),
            buttons=[
                create_button("Cancel", self.reject),
                create_button("Use a token instead", self._show_token_step),
                create_button("Sign in", begin_sign_in, "primary"),
            ],
        )

    def _show_token_step(self) -> None:
        def on_site_discovered(site: Site) -> None:
            if steps.is_pristine and site.route != steps.site.route:
                steps.site = site
                steps.show_first_step()

        connection = self._connection
        steps = TokenSteps(
            self,
            get_cached_site(connection),
            f"Replace the token for {connection.label}",
            partial(connect.validate_replacement, self.home, connection.name),
            self._review_replacement,
            lambda: create_button("Cancel", self.reject),
            is_replacement=not connection.lacks_token,
        )
        steps.show_first_step()
        # The service may have been upgraded since the token was last accepted.
        run_in_background(
            self, lambda: find_site(self.home, connection.url, connection.kind), on_site_discovered, ignore_result
        )

    def _review_replacement(self, validated_credential: connect.ValidatedCredential) -> None:
        def on_reviewed(replacement: connect.Replacement) -> None:
            if replacement.is_same:
                clear_secret_from_clipboard(validated_credential.secret)
                self.show_step(
                    "That is the same token",
                    Label(f"It works, and nothing was replaced. {' '.join(replacement.remarks)}"),
                    buttons=[
                        create_button("Back", self._show_token_step),
                        create_button("Close", self.accept, "primary"),
                    ],
                    icon_name="note",
                )
            else:
                prompt_for_identity(
                    self,
                    replacement.identity_question,
                    partial(self._replace_credential, validated_credential, replacement),
                )

        self._discard_unsaved()
        self._unsaved_credential = validated_credential
        self.run_with_progress(
            "Comparing…",
            lambda: connect.review_replacement(self.home, self._connection.name, validated_credential),
            on_reviewed,
        )

    def _replace_credential(
        self,
        validated_credential: connect.ValidatedCredential,
        replacement: connect.Replacement,
        answer: IdentityAnswer | None,
    ) -> None:
        def on_replaced(_: None) -> None:
            self._unsaved_credential = None
            clear_secret_from_clipboard(validated_credential.secret)
            self.show_final_step(
                f"{validated_credential.credential.noun.capitalize()} replaced", *map(Label, replacement.remarks)
            )

        self.run_with_progress(
            "Saving…",
            lambda: connect.rotate_credential(self.home, self._connection.name, validated_credential, answer),
            on_replaced,
        )
