"""Obtaining a token or an OAuth sign-in at the terminal, for connect and rotate."""

import dataclasses
import sys
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from desktop.cli.terminal import print_error, print_line, prompt_for_confirmation, read_secret_input
from desktop.facade import connect as setup
from desktop.facade.downloads import DELETION_REASON, DownloadWatch, read_companion
from desktop.facade.profile import Profile
from desktop.facade.sites import PastedConnection, Site, find_site, parse_paste, resolve_service_url
from desktop.facade.types import SERVICES, AppEnvironment, CasekeyError, Companion, InvalidInputError

DOWNLOAD_TIMEOUT_SECONDS = 300


@contextmanager
def acquire_credential(home: AppEnvironment, args: Namespace, kind: str, url: str | None) -> Iterator[PastedConnection]:
    """Yield the credential from `args`, stdin or a companion download. On exit, prompt to delete a download."""
    if args.sign_in:
        yield PastedConnection(kind, url, sign_in=True)
        return
    if args.companion:
        yield read_companion(args.companion, url)
        print_line(f"Delete {args.companion} unless you need it. {DELETION_REASON}", error=True)
        return
    credential_input = _read_credential_input(
        kind, url, f"Paste the {SERVICES[kind].label} token or block, or just press Enter to get one"
    )
    if credential_input.token or (credential_input.sign_in and not sys.stdin.isatty()):
        yield credential_input
        return
    site = find_site(home, resolve_service_url(home, kind, credential_input.url), kind)
    if site.route.download:
        watch, file = _download_companion(site, site.route.download)
        try:
            yield read_companion(file, site.url)
        finally:
            _prompt_to_delete_download(watch, file)
    elif sys.stdin.isatty():
        print_line(f"{site.route.steps}\n{site.key_page}", error=True)
        yield _read_credential_input(kind, site.url, "Paste it, then press Enter")
    else:
        raise InvalidInputError("There is no token on standard input.", f"{site.route.steps} {site.key_page}")


def sign_in_with_browser(home: AppEnvironment, kind: str, url: str | None) -> setup.ValidatedCredential:
    return setup.validate_oauth_sign_in(
        home, url, lambda page_url: _open_page("Sign in with your browser.", page_url), kind=kind
    )


def _read_credential_input(kind: str, url: str | None, prompt: str) -> PastedConnection:
    text = read_secret_input(f"{prompt} (it is not shown): ")
    credential_input = parse_paste(text, kind) if text.strip() else PastedConnection(kind)
    if credential_input.token and sys.stdin.isatty():  # a terminal program cannot clear the clipboard
        print_line(
            "The token is still on your clipboard. Copy something else before you paste into Claude.", error=True
        )
    if url and credential_input.url not in (None, url):
        raise InvalidInputError(
            f"What you pasted is for {credential_input.url}, not for {url}.", "Paste the token for this address."
        )
    return dataclasses.replace(credential_input, url=url or credential_input.url)


def _download_companion(site: Site, companion: Companion) -> tuple[DownloadWatch, Path]:
    page_url = site.url + companion.path
    print_line(site.route.steps, error=True)
    if site.route.offers_sign_in and site.service.sign_in:
        print_line(f"Or stop with Ctrl+C, and add --sign-in. {site.service.sign_in.lacks}", error=True)
    try:
        watch = DownloadWatch(Profile().get_downloads_directory(), companion)
        _open_page("Your browser downloads it.", page_url)
        print_line("\n".join(f"{symptom}: {hint}" for symptom, hint in companion.troubleshooting_steps), error=True)
        print_line(
            f"To download again, open that address again. Waiting for a new file in {watch.directory}…", error=True
        )
        return watch, watch.wait(threading.Event(), DOWNLOAD_TIMEOUT_SECONDS)
    except CasekeyError as error:
        hint = f"Download {page_url} yourself, then run this again with --companion FILE."
        raise CasekeyError(error.title, hint, error.details) from None


def _prompt_to_delete_download(watch: DownloadWatch, file: Path) -> None:
    print_line(f"The token came from {file}. {DELETION_REASON}", error=True)
    if prompt_for_confirmation("Delete that file?"):
        try:
            watch.delete_new_files()
            print_line("The file is deleted.", error=True)
        except CasekeyError as error:
            print_error(error)


def _open_page(message: str, page_url: str) -> None:
    print_line(f"{message} If none opens, go to {page_url}", error=True)
    with suppress(CasekeyError):
        Profile().browse(page_url)
