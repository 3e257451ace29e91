"""Entry points that use the sample practice: the app, a headless demo and the self-test's checks."""

import shutil
import tempfile
import threading
from argparse import Namespace
from pathlib import Path

import httpx

from desktop.cli.terminal import print_line
from desktop.core.access.policy import Policy
from desktop.core.errors import CasekeyError
from desktop.core.state.environment import AppEnvironment
from desktop.facade import connect as setup
from desktop.facade.connection_test import run_connection_test
from desktop.facade.control import is_old_token_rejected, revoke_connection
from desktop.facade.downloads import DownloadWatch, delete_download, read_companion
from desktop.facade.profile import Demo, Profile
from desktop.facade.running_server import RunningServer
from desktop.facade.self_test import sample_checks
from desktop.facade.sites import Site, find_site
from desktop.sample.certificates import write_certificates
from desktop.sample.practice import Practice
from desktop.sample_home import create_sample_home
from desktop.services.paste import PastedConnection
from desktop.start import has_display, open_app

MAX_PRINTED_LINE_COUNT = 5
_QUOTES = [
    {"document_id": 1, "text": "patch it and pray", "cite": "187:11"},
    {"document_id": 15, "text": "does not dispute", "cite": "12:3"},
    {"document_id": 1, "text": "I never saw any leak", "cite": "47:11"},
]
_FACTS = [
    {"description": description, "document_ids": [1]}
    for description in (
        "The manager answered the leak with a blue tarpaulin and sandbags (47:11-12).",
        "The roofing estimate was $48,750 (112:4).",
        "The drain contract was canceled to save $220 a month (288:6-7).",
    )
]
DEMOS = (
    Demo("Get a brief", "Catch me up on Alder v. Birch Properties.", "matter_brief", {"matter_id": 1}),
    Demo(
        "Check quotations",
        "Check my draft's quotations: " + "; ".join(f"“{quote['text']}” at {quote['cite']}" for quote in _QUOTES) + ".",
        "check_quotes",
        {"quotes": _QUOTES},
    ),
    Demo(
        "Review changes",
        "Add the deposition's three main facts to the timeline.",
        "add_facts",
        {"matter_id": 1, "facts": _FACTS},
        opens_review=True,
    ),
)


class SampleProfile(Profile):
    title = "Casekey (sample)"
    banner = "Sample practice: everything here is invented, and nothing reaches your firm."
    quit_warning = "The sample practice closes, and what you did in it is thrown away."
    login_note = "The sample never starts by itself."
    detects_legacy_entries = False
    demos = DEMOS

    def __init__(self, home: AppEnvironment, practice: Practice) -> None:
        self._downloads_directory = home.state_directory / "Downloads"
        self._urls = {"kosmos": practice.kosmos.url, "obscura": practice.obscura.url}
        self.examples = self._urls | {"obscura": practice.obscura.snippet(practice.obscura.issue_key())}

    def addresses(self, policy: Policy) -> dict[str, str]:
        return self._urls

    def format_firm_possessive(self, policy: Policy) -> str:
        return "the sample"

    def get_downloads_directory(self) -> Path:
        return self._downloads_directory

    def download(self, url: str) -> None:
        """Download `url` directly instead of opening a browser."""
        response = httpx.get(url, trust_env=False)
        if response.is_redirect:  # the first request of each day redirects to the dashboard
            response = httpx.get(url, trust_env=False)
        self._downloads_directory.mkdir(exist_ok=True)
        (self._downloads_directory / url.rpartition("/")[2]).write_bytes(response.content)


def run_sample_command(_: AppEnvironment, args: Namespace) -> int:
    home = create_sample_home(Path(tempfile.mkdtemp(prefix="casekey-sample-")))
    with Practice() as practice:
        profile = SampleProfile(home, practice)
        try:
            if args.headless or not has_display():
                _run_headless_demo(home, practice, profile)
                return 0
            return open_app(home, args, profile)
        finally:
            _remove_sample_home(home)


def _download_token(site: Site, profile: Profile) -> PastedConnection:
    companion = site.route.download
    assert companion  # the default sample generation offers the companion download
    watch = DownloadWatch(profile.get_downloads_directory(), companion)
    profile.download(site.url + companion.path)
    file = watch.wait(threading.Event())
    credential_input = read_companion(file, site.url)
    delete_download(file)
    print_line(f"Took the token from the downloaded {file.name}, and deleted the file.")
    return credential_input


def _remove_sample_home(home: AppEnvironment) -> None:
    for name in home.settings.read().connections:
        revoke_connection(home, name)
    if home.get_claude_desktop().has_pending_change():
        print_line(
            f"Claude still lists the sample. Quit Claude, then run: casekey repair --home {home.state_directory}"
        )
        return
    home.activity.close()
    shutil.rmtree(home.state_directory, ignore_errors=True)


def _run_headless_demo(home: AppEnvironment, practice: Practice, profile: Profile) -> None:
    print_line("The sample practice is invented. Your own Claude, keychain and settings are not touched.")

    print_line("\n1. Connect, from nothing but Kosmos's address")
    site = find_site(home, practice.kosmos.url)
    validated = setup.validate_token(home, site.service.kind, site.url, _download_token(site, profile).token)
    preview = setup.preview_connection(home, validated)
    print_line(f"{preview.plan.summary}\n{preview.snippet}")
    setup.create_connection(home, validated, preview, writes="allow")
    name = preview.name
    print_line(f"Connected. {run_connection_test(home, name).headline}")

    with RunningServer(home, name) as server:
        print_line("\n2. Calls, as Claude makes them")
        _call_and_print_tool(server, "matter_brief", matter_id=1)
        _call_and_print_tool(server, "find_in_document", document_id=1, query="patch it and pray")
        _call_and_print_tool(server, "check_quotes", quotes=_QUOTES[:2])
        _call_and_print_tool(server, "add_task", description="Order the deposition exhibits", matter_id=1)

        print_line("\n3. Rotate: Kosmos issues a new token, and the running server takes it up")
        practice.kosmos.rotate("paralegal")
        _call_and_print_tool(server, "find_matter", expect_error=True, query="")
        setup.rotate_credential(home, name, setup.validate_replacement(home, name, _download_token(site, profile)))
        _call_and_print_tool(server, "find_matter", query="")

        print_line("\n4. Revoke: the running server stops at its next call")
        revocation = revoke_connection(home, name)
        _call_and_print_tool(server, "find_matter", expect_error=True, query="")
    print_line(revocation.remaining_steps)
    practice.kosmos.revoke("paralegal")
    if is_old_token_rejected(home, revocation):
        print_line("Revoked there too: Kosmos now refuses the token.")


def _call_and_print_tool(server: RunningServer, tool: str, expect_error: bool = False, **arguments: object) -> None:
    text, is_error = server.call(tool, arguments)
    if is_error != expect_error:
        raise CasekeyError(f"The sample's {tool} did not go as it should.", text)
    lines = [line[:160] for line in text.splitlines() if line]
    print_line(f"> {tool}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})")
    print_line("\n".join(f"  {line}" for line in lines[:MAX_PRINTED_LINE_COUNT]))
    if len(lines) > MAX_PRINTED_LINE_COUNT:
        print_line("  …")


def check_https(home: AppEnvironment) -> str:
    authority, certificate = write_certificates(home.state_directory)
    with Practice(certificate=certificate) as practice:
        return sample_checks.check_https(f"{practice.kosmos.url}/health/live/", authority)


def check_server(home: AppEnvironment) -> str:
    with Practice() as practice:
        return sample_checks.check_server(home, _connect_sample_kosmos(home, practice))


def check_approval(home: AppEnvironment) -> str:
    description = "Try the approval channel"  # has no matter, so that no matter restriction in the policy applies

    def count_saved_tasks() -> int:
        return sum(task.description == description for task in practice.kosmos.data.tasks.values())

    with Practice() as practice:
        return sample_checks.check_approval(
            home, _connect_sample_kosmos(home, practice), "add_task", {"description": description}, count_saved_tasks
        )


def _connect_sample_kosmos(home: AppEnvironment, practice: Practice) -> str:
    return sample_checks.connect_sample(home, "kosmos", practice.kosmos.url, practice.kosmos.token("paralegal"))
