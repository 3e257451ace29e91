"""Finding and terminating the current user's processes. psutil is imported lazily, as `status` rarely needs it."""

import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from os.path import normcase
from pathlib import Path
from typing import TYPE_CHECKING

from desktop.core.system.program import get_console_command

if TYPE_CHECKING:
    from psutil import Process


TERMINATE_TIMEOUT_SECONDS = 5


def find_processes[T](predicate: Callable[[Process], bool], action: Callable[[Process], T]) -> list[T]:
    """Return `action(process)` for each match of `predicate`. Skip processes that exit or cannot be inspected."""
    import psutil

    user, results = psutil.Process().username(), []
    # Not process_iter, which caches executables between calls: https://github.com/giampaolo/psutil/issues/287
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if predicate(process) and process.username() == user:
                results.append(action(process))
    return results


def is_alive(pid: int) -> bool:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def kill_servers(state_directory: Path, name: str) -> None:
    argument_pairs = {("serve", name), ("--home", str(state_directory))}
    find_processes(lambda process: argument_pairs <= set(pairwise(process.cmdline())), lambda process: process.kill())


def stop_other_instances(state_directory: Path, default_directory_name: str) -> None:
    """Other instances would write to `state_directory` again, and Windows cannot delete a running executable."""
    import psutil

    def terminate_process(process: Process) -> Process:
        process.terminate()
        return process

    excluded_pids = {process.pid for process in (psutil.Process(), *psutil.Process().parents())}
    instances = find_processes(
        lambda process: (
            process.pid not in excluded_pids and _is_casekey_instance(process, state_directory, default_directory_name)
        ),
        terminate_process,
    )
    for survivor in psutil.wait_procs(instances, TERMINATE_TIMEOUT_SECONDS)[1]:
        with suppress(psutil.Error):
            survivor.kill()


def _is_casekey_instance(process: Process, state_directory: Path, default_directory_name: str) -> bool:
    """Return whether `process` belongs to this installation and uses `state_directory`."""
    if getattr(sys, "frozen", False):
        # The install directory may hold other programs. An upgrade moves running Casekey executables to casekey-spare.
        is_same_installation = normcase(process.exe()).startswith(normcase(Path(sys.executable).with_name("casekey")))
    else:
        is_same_installation = process.cmdline()[: len(get_console_command())] == get_console_command()
    if not is_same_installation:
        return False
    arguments = process.cmdline()
    if "--home" in arguments[:-1]:
        return Path(arguments[arguments.index("--home") + 1]) == state_directory
    user_home = process.environ().get("USERPROFILE" if sys.platform == "win32" else "HOME", Path.home())
    return Path(user_home) / default_directory_name == state_directory
