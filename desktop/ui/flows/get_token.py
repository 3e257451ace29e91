"""The steps from a known service URL to a validated credential, by the route that the service supports."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QPushButton

from desktop.facade import connect
from desktop.facade.connect import ValidatedCredential
from desktop.facade.downloads import DELETION_REASON, DownloadWatch, DownloadWatchError, delete_download, read_companion
from desktop.facade.sites import PastedConnection, Site
from desktop.facade.types import SERVICES, CasekeyError, Companion, InvalidInputError
from desktop.ui.background import ErrorCallback, bind_to_ui_thread, ignore_result, run_in_background
from desktop.ui.flows.flow import Flow
from desktop.ui.flows.paste_form import PasteForm, prompt_companion_file
from desktop.ui.notices import create_notice
from desktop.ui.widgets import (
    Label,
    LayoutItem,
    create_button,
    create_column,
    create_disclosure,
    create_frame,
    create_row,
)


@dataclass
class TokenSteps:
    flow: Flow
    site: Site
    title: str
    validate_input: Callable[[PastedConnection], ValidatedCredential]  # blocking call
    on_success: Callable[[ValidatedCredential], object]
    create_back_button: Callable[[], QPushButton]
    is_replacement: bool = False
    is_pristine: bool = True

    def show_first_step(self) -> None:
        if companion := self.site.route.download:
            self._show_download_step(companion)
        else:
            self._show_paste_step()

    def _show_download_step(self, companion: Companion) -> None:
        service = self.site.service
        alternatives: list[LayoutItem] = [
            create_row(self._create_link("Paste a token", self._show_paste_step), None),
            create_row(self._create_link("Choose a file that I have downloaded…", self._choose_file), None),
        ]
        if self.site.route.offers_sign_in and service.sign_in:
            alternatives += [
                create_row(self._create_link("Sign in with your browser", self._start_sign_in), None),
                Label(service.sign_in.lacks, "muted"),
            ]
        download_button = create_button(
            f"Download from {service.label}", lambda: self.start_download(companion), "primary"
        )
        self.flow.show_step(
            self.title,
            Label(f"Press “{download_button.text()}”, and Casekey does the rest.", "strong"),
            Label(self.site.route.steps),
            *self._create_renewal_notice(),
            create_disclosure("other ways", create_frame(create_column(*alternatives, spacing=2, margin=14), "card")),
            buttons=[self.create_back_button(), download_button],
        )

    def start_download(self, companion: Companion) -> None:
        flow, url = self.flow, self.site.url + companion.path

        def open_page() -> None:
            run_in_background(flow, lambda: flow.app.profile.download(url), ignore_result, flow.messages.show_error)

        def on_watch_started(watch: DownloadWatch) -> None:
            open_page()
            wait_for_file(watch)

        def wait_for_file(watch: DownloadWatch) -> None:
            job = partial(watch.wait, flow.cancel_event)
            flow.run_step_job(job, partial(on_file_downloaded, watch), partial(handle_error, watch))

        def on_file_downloaded(watch: DownloadWatch, file: Path) -> None:
            flow.window().activateWindow()
            self._import_companion_file(file, watch.delete_new_files, partial(handle_error, watch))

        def handle_error(watch: DownloadWatch, error: CasekeyError) -> None:
            flow.messages.show_error(error)
            if not isinstance(error, DownloadWatchError):
                wait_for_file(watch)

        def handle_watch_error(error: CasekeyError) -> None:
            flow.messages.show_error(error)
            open_page()

        self.is_pristine = False
        directory = flow.app.profile.get_downloads_directory()
        flow.show_step(
            "Waiting for the download",
            Label(
                f"Your browser is opening {self.site.url}. Casekey carries on by itself when the file arrives in "
                f"your “{directory.name}” folder. If it is saved somewhere else, choose it."
            ),
            *(
                create_column(Label(symptom, "strong"), Label(hint, "muted"), spacing=2)
                for symptom, hint in companion.troubleshooting_steps
            ),
            buttons=[
                create_button("Back", self.show_first_step),
                create_button("Choose the file…", lambda: self._choose_file(end_wait=True)),
                create_button("Download again", open_page, "primary"),
            ],
        )
        flow.run_step_job(lambda: DownloadWatch(directory, companion), on_watch_started, handle_watch_error)

    def _show_paste_step(self) -> None:
        def submit_form() -> None:
            try:
                pasted = form.parse_input()
            except InvalidInputError as error:
                self.flow.messages.show_error(error)
                return
            if pasted.sign_in and pasted.url == site.url:
                self._start_sign_in()
            else:
                form.clear_status()
                self._validate_credential(lambda: pasted, self.on_success)

        def on_edited() -> None:
            self.is_pristine = False
            self.flow.messages.clear()

        site, service = self.site, self.site.service
        form = PasteForm({service.kind: site.url}, service.kind)
        form.edited.connect(on_edited)
        items: list[LayoutItem] = [form]
        back_button = create_button("Back", self.show_first_step) if site.route.download else self.create_back_button()
        if not site.route.download:
            links = [self._create_key_page_link()]
            if service.companion:
                links.append(self._create_link("Use the companion file…", self._choose_file))
            items = [
                Label(site.route.steps),
                create_column(form, create_row(*links, None, spacing=18)),
                *self._create_renewal_notice(),
            ]
        primary_button = create_button("Replace token" if self.is_replacement else "Continue", submit_form, "primary")
        self.flow.show_step(self.title, *items, buttons=[back_button, primary_button], focus=form.paste_field)

    def _create_renewal_notice(self) -> list[LayoutItem]:
        route, warning = self.site.route, self.site.service.token.warning
        if not (self.is_replacement and warning):
            return []
        links = [self._create_key_page_link()] if route.download else []
        return [create_notice("note", route.renewal_hint, warning, "", *links)]

    def _create_key_page_link(self) -> QPushButton:
        open_page = partial(self.flow.app.open_url, self.site.key_page, self.flow.messages.show_error)
        return create_button(self.site.service.token.page_button, open_page, "link")

    def _create_link(self, text: str, action: Callable[[], object]) -> QPushButton:
        def run_action() -> None:
            self.is_pristine = False
            action()

        return create_button(text, run_action, "link")

    def _start_sign_in(self) -> None:
        start_sign_in(self.flow, self.site.service.kind, self.site.url, self.on_success, self.show_first_step)

    def _choose_file(self, end_wait: bool = False) -> None:
        if file := prompt_companion_file(self.flow):
            if end_wait:
                self.show_first_step()
            self._import_companion_file(file, partial(delete_download, file))

    def _import_companion_file(
        self, file: Path, delete_file: Callable[[], object], on_error: ErrorCallback | None = None
    ) -> None:
        def handle_accepted(validated_credential: ValidatedCredential) -> None:
            prompt_file_deletion(self.flow, file, delete_file, lambda: self.on_success(validated_credential))

        self._validate_credential(lambda: read_companion(file, self.site.url), handle_accepted, on_error)

    def _validate_credential(
        self,
        read_input: Callable[[], PastedConnection],
        on_success: Callable[[ValidatedCredential], object],
        on_error: ErrorCallback | None = None,
    ) -> None:
        def handle_rejection(error: CasekeyError) -> None:
            hint = f"{error.advice} Nothing was replaced.".strip() if self.is_replacement else error.advice
            (on_error or self.flow.messages.show_error)(CasekeyError(error.title, hint, error.details))

        progress_label = f"Checking with {self.site.service.label}…"
        # A caller that passes `on_error` is waiting for a download, which a cancellation would silently end.
        self.flow.run_with_progress(
            progress_label,
            lambda: self.validate_input(read_input()),
            on_success,
            handle_rejection,
            can_cancel=not on_error,
        )


def prompt_file_deletion(
    flow: Flow, file: Path, delete_file: Callable[[], object], on_complete: Callable[[], object]
) -> None:
    primary_button = create_button(
        "Delete the file", lambda: flow.run_with_progress("Deleting…", delete_file, lambda _: on_complete()), "primary"
    )
    flow.show_step(
        "Got your token. Delete the file?",
        Label(f"Casekey no longer needs the file that it came in. {DELETION_REASON}"),
        create_disclosure("details", Label(str(file), "muted")),
        buttons=[create_button("Keep it", on_complete), primary_button],
        icon_name="ok",
    )


def start_sign_in(
    flow: Flow, kind: str, url: str, on_success: Callable[[ValidatedCredential], object], on_back: Callable[[], object]
) -> None:
    opened_urls: list[str] = []

    def open_page(page: str) -> None:
        opened_urls.append(page)
        if not cancel_event.is_set():
            reopen_button.setEnabled(True)
            flow.app.open_url(page, flow.messages.show_error)

    def run_sign_in() -> ValidatedCredential:
        validated_credential = connect.validate_oauth_sign_in(flow.home, url, post_open_page, cancel_event, kind)
        if cancel_event.is_set():
            connect.discard_credential(flow.home, validated_credential)
        return validated_credential

    def on_signed_in(validated_credential: ValidatedCredential) -> None:
        flow.window().activateWindow()
        on_success(validated_credential)

    def handle_error(error: CasekeyError) -> None:
        on_back()
        flow.messages.show_error(error)

    reopen_button = create_button("Open the page again", lambda: open_page(opened_urls[0]))
    reopen_button.setEnabled(False)
    flow.show_step(
        "Sign in with your browser",
        Label(
            f"Your browser is opening {url}. Sign in there and allow Casekey. This window then carries on by itself."
        ),
        create_notice("note", SERVICES[kind].credential(signed_in=True).lacks),
        buttons=[create_button("Cancel", on_back), reopen_button],
    )
    cancel_event, post_open_page = flow.cancel_event, bind_to_ui_thread(flow, open_page)
    flow.run_step_job(run_sign_in, on_signed_in, handle_error)
