"""The first setup step: from an address, a token or a companion file to a validated credential."""

from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QPushButton
from shiboken6 import isValid

from desktop.facade import connect
from desktop.facade.connect import ValidatedCredential
from desktop.facade.downloads import delete_download, read_companion
from desktop.facade.sites import PastedConnection, Site, find_site
from desktop.facade.status import convert_to_problem
from desktop.facade.types import SERVICES, CasekeyError, InvalidInputError, ServiceConnectionError, TokenRejectedError
from desktop.ui.background import ignore_result
from desktop.ui.context import AppContext
from desktop.ui.flows.connect import ConnectFlow
from desktop.ui.flows.get_token import TokenSteps, prompt_file_deletion
from desktop.ui.flows.paste_form import PasteForm, prompt_companion_file
from desktop.ui.notices import create_notice
from desktop.ui.widgets import Label, LayoutItem, create_button, create_row


class SetupFlow(ConnectFlow):
    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        self._form: PasteForm | None = None
        self._is_at_welcome = False
        self._companion_file: Path | None = None  # the source of the form's token
        self._show_welcome()
        # An entry whose migration is pending is still in Claude's config.
        if app.profile.detects_legacy_entries and not (app.overview.status.pending and app.overview.status.connections):
            self.run_step_job(lambda: connect.find_legacy_credential(self.home), self._propose_migration, ignore_result)

    @property
    def is_pristine(self) -> bool:
        form = self._form
        is_empty = form is not None and isValid(form) and not form.paste_field.text()
        return (self._is_at_welcome or is_empty) and not self._unsaved_credential

    def create_back_button(self) -> QPushButton:
        return create_button("Back", self._show_paste_step)

    def reject(self) -> None:
        if self.app.overview.status.connections:  # without a connection there is no page to return to
            super().reject()

    def load_companion_file(self, file: Path | None) -> None:
        def on_file_read(parsed_input: PastedConnection) -> None:
            form.set_companion_credential(parsed_input)
            self._companion_file = file
            if parsed_input.url:
                self._validate_form(form)

        if file and not self.is_busy:
            form = self._show_paste_step()
            self.run_with_progress("Reading the file…", lambda: read_companion(file, None), on_file_read)

    def _show_welcome(self) -> None:
        """Offer a one-click start if a service URL is preset; otherwise show the paste step."""

        def start_discovery(kind: str) -> None:
            self._is_at_welcome = False
            self._discover_site(url, kind, download_immediately=True)

        profile, policy = self.app.profile, self.app.overview.policy
        addresses, connected_urls = (
            profile.addresses(policy),
            {candidate.url for candidate in self.app.overview.status.connections},
        )
        presets = [
            (candidate, addresses.get(candidate.kind, "")) for candidate in SERVICES.values() if candidate.discover
        ]
        service, url = next(
            ((candidate, url) for candidate, url in presets if url and url not in connected_urls), (None, "")
        )
        if service is None or not policy.enabled:
            self._show_paste_step()
            return
        self._is_at_welcome = True
        connect_button = create_button(
            f"Connect to {profile.format_firm_possessive(policy)} {service.label}",
            partial(start_discovery, service.kind),
            "primary",
        )
        self.show_step(
            "Welcome to Casekey",
            Label(f"Ask Claude about your matters, documents and deadlines in {service.label}."),
            *self._create_first_run_notices(),
            create_row(create_button("Use another address, or a token", self._show_paste_step, "link"), None),
            buttons=[*self._create_cancel_buttons(), connect_button],
            icon_name="casekey",
        )

    def _create_cancel_buttons(self) -> list[QPushButton]:
        return [create_button("Cancel", self.reject)] if self.app.overview.status.connections else []

    def _show_paste_step(self) -> PasteForm:
        self._reset_state()
        self.stage_label, self._is_at_welcome = "Step 1 of 2", False
        profile, policy = self.app.profile, self.app.overview.policy
        form = self._form = PasteForm(profile.addresses(policy))
        self._companion_file = None
        labels = [service.label for service in SERVICES.values() if service.discover]
        instructions = (
            f"Paste the address of your firm's {' or '.join(labels)} from your browser. "
            "A token or an API key works too, and stays hidden."
        )
        items: list[LayoutItem] = [Label(instructions), form]
        if profile.examples:
            example_buttons = [
                create_button(f"Fill in the sample {SERVICES[kind].label}", partial(form.set_input, text))
                for kind, text in profile.examples.items()
            ]
            items.append(create_notice("note", "You need no account to try Casekey.", "", "", *example_buttons))
        companions = [service.companion.label for service in SERVICES.values() if service.companion]
        items += [
            create_row(
                create_button(
                    f"Use the {label} file…", lambda: self.load_companion_file(prompt_companion_file(self)), "link"
                ),
                None,
            )
            for label in companions
        ]
        primary_button = create_button("Continue", lambda: self._validate_form(form), "primary")
        title = f"Connect Claude to {' or '.join(service.label for service in SERVICES.values())}"
        items += self._create_first_run_notices()
        self.show_step(
            title,
            *items,
            buttons=[*self._create_cancel_buttons(), primary_button],
            icon_name="casekey",
            focus=form.paste_field,
        )
        form.edited.connect(self.messages.clear)
        form.paste_field.textChanged.connect(lambda: setattr(self, "_companion_file", None))
        try:
            policy.require()
        except CasekeyError as error:
            self.messages.show_error(error)
        return form

    def _propose_migration(self, legacy_credential: ValidatedCredential | None) -> None:
        if legacy_credential and self.is_pristine:
            self._is_at_welcome = False
            self._plan_connection(legacy_credential, is_take_over=True)

    def _discover_site(self, url: str, kind: str | None, path: str = "", download_immediately: bool = False) -> None:
        job = partial(find_site, self.home, url, kind)
        on_site_discovered = partial(self._show_token_steps, path=path, download_immediately=download_immediately)
        self.run_with_progress(
            f"Looking at {url}…", job, on_site_discovered, self._show_connection_error, can_cancel=True
        )

    def _show_token_steps(self, site: Site, path: str, download_immediately: bool) -> None:
        def validate_input(pasted: PastedConnection) -> ValidatedCredential:
            return connect.validate_token(self.home, site.service.kind, pasted.url, pasted.token, pasted.path or path)

        self._form, self.stage_label = None, "Step 1 of 2"
        steps = TokenSteps(
            self,
            site,
            f"Get your token from {site.service.label}",
            validate_input,
            self._plan_connection,
            self.create_back_button,
        )
        if download_immediately and site.route.download:
            steps.start_download(site.route.download)
        else:
            steps.show_first_step()

    def _validate_form(self, form: PasteForm) -> None:
        def handle_accepted(validated_credential: ValidatedCredential) -> None:
            if self._companion_file:
                prompt_file_deletion(
                    self,
                    self._companion_file,
                    partial(delete_download, self._companion_file),
                    lambda: self._plan_connection(validated_credential),
                )
            else:
                self._plan_connection(validated_credential)

        def handle_error(error: CasekeyError) -> None:
            form.clear_status()
            if isinstance(error, ServiceConnectionError) and not isinstance(error, TokenRejectedError):
                form.prompt_address_correction(url)
            self._show_validation_error(error, kind, url)

        try:
            pasted = form.parse_input()
        except InvalidInputError as error:
            self.messages.show_error(error)
            return
        kind, url = pasted.kind or "", pasted.url or ""
        if pasted.token:
            job = partial(connect.validate_token, self.home, kind, url, pasted.token, pasted.path)
            self.run_with_progress(
                f"Checking with {SERVICES[kind].label}…", job, handle_accepted, handle_error, can_cancel=True
            )
        else:
            self._discover_site(url, pasted.kind, pasted.path)

    def on_token_rejected(self, error: TokenRejectedError, validated_credential: ValidatedCredential) -> None:
        self._show_paste_step()
        self._show_validation_error(error, validated_credential.kind, validated_credential.url)

    def _show_validation_error(self, error: CasekeyError, kind: str, url: str) -> None:
        if isinstance(error, TokenRejectedError):
            self.messages.show_error(error, create_button("Get a token…", lambda: self._discover_site(url, kind)))
        else:
            self._show_connection_error(error)

    def _show_connection_error(self, error: CasekeyError) -> None:
        problem = convert_to_problem(error)
        fix_buttons = [self.app.create_fix_button(problem, role="")] if problem.action == "network-settings" else []
        self.messages.show_error(error, *fix_buttons)
