"""The self-test runner, its cleanup and its report."""

import platform
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from desktop import __version__
from desktop.core.claude.entry import get_host_environment
from desktop.core.errors import StateError
from desktop.core.state.environment import AppEnvironment
from desktop.core.system.launch import get_external_environment
from desktop.core.system.program import get_app_command, get_console_command
from desktop.facade.self_test.keychain import KeychainCheck
from desktop.facade.self_test.outcome import CheckSkippedError, Outcome, capture_outcome, redact_user_name
from desktop.facade.self_test.processes import require_not_stopped, run_in_subprocess

MAX_REMOVE_ATTEMPTS = 20  # Windows keeps a file locked briefly after its process exits

NOT_COVERED = (
    "Claude Desktop itself: its settings file, and a server that it starts",
    "your firm's Kosmos or Obscura, proxy and certificates (“casekey doctor” tries those)",
    "browser sign-in, notifications, starting at login, and the installer",
)
POLICY_NOTE = (
    "A firm's policy is set. Its limits on access hold for the sample too. "
    "Its addresses, assistants, proxy, certificate file and reporting are not used."
)


@dataclass(frozen=True, kw_only=True)
class Check(Outcome):
    name: str
    seconds: float


@dataclass(frozen=True)
class Report:
    passed: bool
    version: str
    system: str
    python: str
    frozen: bool
    time: str
    policy: str
    checks: list[Check]
    not_covered: tuple[str, ...] = NOT_COVERED


def run_checks(
    create_home: Callable[[Path], AppEnvironment], has_display: bool, stop: threading.Event
) -> Iterator[Check]:
    """Yield checks as they finish. Once `stop` is set, the remaining checks are skipped, but cleanup still runs."""
    keychain = KeychainCheck()
    directories: list[Path] = []

    def create_directory() -> Path:
        require_not_stopped(stop)
        try:
            directories.append(Path(tempfile.mkdtemp(prefix="casekey-test-")))
        except OSError as error:
            raise CheckSkippedError("No scratch folder could be made.", "Free some disk space.", str(error)) from None
        return create_home(directories[-1]).state_directory

    def run_as_server(name: str, directory: Path) -> str:
        return run_in_subprocess(name, directory, get_console_command(), get_host_environment(), stop)

    def run_as_app(name: str) -> str:
        if name == "tray" and not has_display:
            raise CheckSkippedError("There is no screen here.", "Run this in a terminal on the desktop.")
        return run_in_subprocess(name, create_directory(), get_app_command(), get_external_environment(), stop)

    def check_keychain() -> str:
        directory = create_directory()
        return keychain.run(directory, partial(run_as_server, "keychain", directory))

    def clean_up() -> str:
        try:
            keychain.erase()
        finally:
            _remove_directories(directories)
        return "Nothing is left in the keychain, and the scratch folders are gone."

    try:
        yield _run_timed_check("keychain", check_keychain)
        yield _run_timed_check("https", lambda: run_as_server("https", create_directory()))
        for name in ("server", "approval", "tray"):
            yield _run_timed_check(name, partial(run_as_app, name))
    finally:
        cleanup_check = _run_timed_check("clean-up", clean_up)
    yield cleanup_check


def _run_timed_check(name: str, check: Callable[[], str]) -> Check:
    started_at = time.monotonic()
    outcome = redact_user_name(capture_outcome(check))
    return Check(**asdict(outcome), name=name, seconds=round(time.monotonic() - started_at, 1))


def _remove_directories(directories: list[Path]) -> None:
    for _ in range(MAX_REMOVE_ATTEMPTS):
        for directory in directories:
            shutil.rmtree(directory, ignore_errors=True)
        if not (remaining_paths := [str(directory) for directory in directories if directory.exists()]):
            return
        time.sleep(0.25)
    raise StateError(
        "A scratch folder could not be removed.", f"Delete {' and '.join(remaining_paths)}. All in it is invented."
    )


def build_report(home: AppEnvironment, checks: list[Check]) -> Report:
    return Report(
        passed=all(check.result == "ok" for check in checks),
        version=__version__,
        system=f"{platform.platform()} ({platform.machine()})",
        python=platform.python_version(),
        frozen=hasattr(sys, "frozen"),
        time=datetime.now().astimezone().isoformat(timespec="seconds"),
        policy=POLICY_NOTE if home.read_policy().source else "No firm's policy is set.",
        checks=checks,
    )
