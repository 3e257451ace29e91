"""Starts the sender: a separate process that exports activity and exits when none is pending.

A thread is unsuitable. One that blocks on an unreachable share can prevent its process from exiting, and a command such
as `casekey pause` exits before a thread could finish.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from desktop.core.errors import CasekeyError
from desktop.core.system.launch import start_detached
from desktop.core.system.program import get_app_command

SENDER_NAME = "activity.sender"  # started as `casekey serve` with this name, which no connection can have
STARTUP_GRACE_SECONDS = 5  # a newly started sender may not hold its lock until then

_start_times: dict[Path, float] = {}


def wake_sender(state_directory: Path) -> None:
    """Fast, uses only local I/O and never raises: on failure, the rows remain in the log for the next attempt."""
    with suppress(OSError, CasekeyError):
        get_sender_request_path(state_directory).touch(0o600)
        if state_directory in _start_times and time.monotonic() - _start_times[state_directory] < STARTUP_GRACE_SECONDS:
            return
        with try_sender_lock(state_directory, wait=0) as is_lock_free:
            pass
        if is_lock_free:
            _start_times[state_directory] = time.monotonic()
            start_detached([*get_app_command(), "serve", SENDER_NAME, "--home", str(state_directory)])


def get_sender_request_path(state_directory: Path) -> Path:
    """The file exists while rows may be pending. The sender deletes it before it checks for rows."""
    return state_directory / "sender.wanted"


@contextmanager
def try_sender_lock(state_directory: Path, wait: float) -> Iterator[bool]:
    """Yield whether the lock was acquired. The lock ensures that a hung share blocks only one process."""
    from filelock import FileLock, Timeout  # imported late: it loads asyncio

    with ExitStack() as exit_stack:
        try:
            exit_stack.enter_context(FileLock(state_directory / "sender.lock", timeout=wait))
        except Timeout:
            is_acquired = False
        else:
            is_acquired = True
        yield is_acquired
