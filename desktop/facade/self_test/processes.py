"""Each check runs in a subprocess, so that a crash or a hang fails only that check."""

import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from desktop.core.errors import CasekeyError
from desktop.core.state.diagnostics import read_last_lines
from desktop.core.system.files import write_atomically
from desktop.facade.self_test.outcome import SEND_REPORT_HINT, CheckSkippedError, Outcome, capture_outcome

CHECK_TIMEOUT_SECONDS = 90  # security software can delay a program's first start
POLL_SECONDS = 0.05
BLOCKED_HINT = "Ask IT whether security software blocks Casekey, and send us this report."

_OUTCOME_FILE, _ERRORS_FILE = "outcome.json", "errors.txt"


def write_outcome(directory: Path, check: Callable[[], str]) -> None:
    """Run `check` in the subprocess and write its outcome to a file: a Windows GUI program has no stdout."""
    write_atomically(directory / _OUTCOME_FILE, msgspec.json.encode(capture_outcome(check)))


def run_in_subprocess(
    name: str, directory: Path, program: list[str], environment: dict[str, str], stop: threading.Event
) -> str:
    """Run the check `name` in a subprocess, and return its message or raise its error."""
    require_not_stopped(stop)
    with (directory / _ERRORS_FILE).open("wb") as output_file:
        try:
            child = subprocess.Popen(
                [*program, "--home", str(directory), "doctor", "--self-test", "--check", name],
                env=environment,
                cwd=Path(os.sep).absolute(),
                stdin=subprocess.DEVNULL,
                stdout=output_file,
                stderr=output_file,
                start_new_session=True,  # only the parent process, which cleans up, handles Ctrl-C
            )
        except OSError as error:
            raise CasekeyError("Casekey could not start a second copy of itself.", BLOCKED_HINT, str(error)) from None
    deadline = time.monotonic() + CHECK_TIMEOUT_SECONDS
    while child.poll() is None and time.monotonic() < deadline and not stop.is_set():
        time.sleep(POLL_SECONDS)
    if has_timed_out := child.poll() is None:
        _kill_with_children(child)
    require_not_stopped(stop)
    output = " ".join((directory / _ERRORS_FILE).read_text(encoding="utf-8", errors="replace").split())[-800:]
    if has_timed_out:
        raise CasekeyError(f"The check did not finish in {CHECK_TIMEOUT_SECONDS} seconds.", BLOCKED_HINT, output)
    if child.returncode or not (directory / _OUTCOME_FILE).exists():
        raise CasekeyError(f"The check's process crashed, with exit code {child.returncode}.", SEND_REPORT_HINT, output)
    outcome = msgspec.json.decode((directory / _OUTCOME_FILE).read_bytes(), type=Outcome)
    if outcome.result == "ok":
        return outcome.message
    error_type = CheckSkippedError if outcome.result == "not tried" else CasekeyError
    logged_errors = [
        line for line in read_last_lines(directory) if " | " in line
    ]  # errors of a server that the check started
    raise error_type(outcome.message, outcome.next_step, " ".join([outcome.details, *logged_errors[-1:]]).strip())


def require_not_stopped(stop: threading.Event) -> None:
    if stop.is_set():
        raise CheckSkippedError("The self-test was stopped.", "Run it again.")


def _kill_with_children(child: subprocess.Popen[bytes]) -> None:
    descendants = []
    with suppress(psutil.Error):
        descendants = psutil.Process(child.pid).children(recursive=True)
    child.kill()
    for process in descendants:
        with suppress(psutil.Error):
            process.kill()
    child.wait()
