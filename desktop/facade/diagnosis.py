"""Doctor's result for a device management agent, which runs as root and reports on every account that uses Casekey."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import msgspec

from desktop import __version__
from desktop.core.state.environment import AppEnvironment, get_default_state_directory
from desktop.core.system.account import (
    Account,
    find_non_root_owner,
    get_computer_name,
    get_os_user,
    is_system_account,
    list_home_directories,
)
from desktop.core.system.program import get_console_command
from desktop.facade.doctor import Check, check_policy, run_doctor_checks
from desktop.facade.status import Problem

ACCOUNT_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Diagnosis:
    healthy: bool  # includes `accounts`
    version: str
    computer: str
    user: str
    time: str
    policy_fingerprint: str
    checks: list[Check]
    accounts: list[Diagnosis] = field(default_factory=list)  # of other users, when run as root


def run_diagnosis(home: AppEnvironment, offline: bool = False) -> Diagnosis:
    if owner := find_non_root_owner(home.state_directory):  # selected by --home, or by a HOME that sudo preserved
        return _diagnose_as_account(home, owner, home.state_directory)
    if not is_system_account() or home.state_directory != get_default_state_directory():
        return _build_diagnosis(home, get_os_user(), list(run_doctor_checks(home, offline)))
    accounts = [
        _diagnose_as_account(home, owner, state_directory)
        for owner, state_directory in _find_state_directories(home.state_directory.name)
    ]
    if home.settings.path.exists():
        return _build_diagnosis(home, get_os_user(), list(run_doctor_checks(home, offline)), accounts)
    return _build_diagnosis(home, get_os_user(), [*check_policy(home), _check_accounts(accounts)], accounts)


def _find_state_directories(directory_name: str) -> list[tuple[Account, Path]]:
    candidates = [
        user_directory.resolve() / directory_name
        for user_directory in list_home_directories()
        if os.path.isdir(user_directory / directory_name)  # noqa: PTH112  (never raises)
    ]
    return sorted(
        {
            (owner, state_directory)
            for state_directory in candidates
            if (owner := find_non_root_owner(state_directory.parent))
        }
    )


def _check_accounts(accounts: list[Diagnosis]) -> Check:
    if sys.platform == "win32":  # Windows cannot run a process as another account
        return Check("Accounts", "note", "Only the computer was checked. Run this as the signed-in user for the rest.")
    if accounts:
        return Check("Accounts", "note", f"Casekey is used by {', '.join(account.user for account in accounts)}.")
    problem = Problem("Nothing is connected yet, for any account.", "Each user sets up their own.", "set-up")
    return Check("Accounts", "failed", problem.title, problem)


def _build_diagnosis(
    home: AppEnvironment, user: str, checks: list[Check], accounts: list[Diagnosis] | None = None
) -> Diagnosis:
    healthy = not any(check.problem for check in checks) and all(account.healthy for account in accounts or ())
    now = datetime.now().astimezone().isoformat(timespec="seconds")
    return Diagnosis(
        healthy, __version__, get_computer_name(), user, now, home.read_policy().fingerprint, checks, accounts or []
    )


def _diagnose_as_account(home: AppEnvironment, account: Account, state_directory: Path) -> Diagnosis:
    """Run Doctor in a subprocess as `account`, so that root neither reads nor creates files in `state_directory`."""
    try:
        process = subprocess.run(
            [*get_console_command(), "--home", str(state_directory), "doctor", "--json", "--offline"],
            user=account.uid,
            group=account.gid,
            extra_groups=[],
            env={"HOME": str(account.folder), "PATH": os.defpath},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,  # detached from root's terminal
            timeout=ACCOUNT_TIMEOUT_SECONDS,
        )
        return msgspec.json.decode(process.stdout, type=Diagnosis)
    except (OSError, subprocess.TimeoutExpired) as error:
        details = str(error)
    except msgspec.DecodeError, UnicodeDecodeError:
        details = process.stderr[-500:].decode(errors="replace").strip()
    title = f"Casekey could not be run as {account.name}."
    problem = Problem(title, "Run “casekey doctor” in their session.", "ask-it", details)
    return _build_diagnosis(home, account.name, [Check("Account", "failed", title, problem)])
