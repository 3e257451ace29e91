"""Background tasks of the app and every server: logging policy changes, pruning the log and delivering activity."""

import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import msgspec

from desktop import __version__
from desktop.core.access.policy import Policy, build_policy_keys
from desktop.core.access.rules import RULE_KEYS
from desktop.core.errors import CasekeyError
from desktop.core.state import diagnostics
from desktop.core.state.activity import Event
from desktop.core.state.activity.changes import describe_changes
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.fleet.delivery import Delivery
from desktop.core.state.fleet.files import ConnectionState, State
from desktop.core.state.fleet.sender import get_sender_request_path, try_sender_lock
from desktop.core.state.fleet.system_log import open_system_log_cursor, send_to_system_log
from desktop.core.state.secrets import create_keychain_cleanup_task
from desktop.core.state.token_age import token_age
from desktop.core.system.threads import run_in_background
from desktop.facade.activity import get_retention_days, prune_activity

FIRST_POLL_DELAY_SECONDS = 1  # runs after the MCP handshake
POLL_INTERVAL_SECONDS = 30
PRUNE_INTERVAL_SECONDS = 86_400
TICK_SECONDS = 1.0
DELIVERY_GAP_SECONDS = 10.0  # batches the rows of frequent calls
LINGER_SECONDS = 20.0
RETRY_TIMEOUT_SECONDS = 600.0  # after this, the app or a server starts a new sender

_ERROR_FILE = "sender.problem"


def start_maintenance(home: AppEnvironment, role: diagnostics.Role) -> None:
    """Start the thread. It accesses only local files, and the keychain if a token is queued for erasure."""

    def run_maintenance_loop() -> None:
        time.sleep(FIRST_POLL_DELAY_SECONDS)
        if any(home.get_report_destinations()):  # a user with no connection is part of the fleet too
            run_task(home.create_state_directory)
        home.wake_sender()
        pruned_at, erase_revoked = 0.0, create_keychain_cleanup_task(home)
        while True:
            if home.state_directory.is_dir():  # otherwise the tasks would recreate it after an uninstall
                run_task(partial(poll_for_changes, home))
                if abs(time.time() - pruned_at) > PRUNE_INTERVAL_SECONDS and run_task(partial(prune_activity, home)):
                    pruned_at = time.time()
                run_task(erase_revoked)
            time.sleep(POLL_INTERVAL_SECONDS)

    run_task = partial(_run_task, home, role)
    home.activity.on_change = home.wake_sender
    threading.Thread(target=run_maintenance_loop, daemon=True).start()


def poll_for_changes(home: AppEnvironment) -> None:
    log_policy_change(home)
    if has_undelivered_data(home):
        home.wake_sender()


def has_undelivered_data(home: AppEnvironment) -> bool:
    report_directory, to_system_log = home.get_report_destinations()
    is_behind = report_directory and Delivery(home.activity, report_directory).is_behind(build_local_state(home))
    return bool(is_behind or (to_system_log and open_system_log_cursor(home.activity).waiting(limit=1)))


def log_policy_change(home: AppEnvironment) -> None:
    """Log a policy change exactly once, however many processes detect it."""
    stored_json, default_values = home.activity.note("policy"), _get_policy_values(home, Policy())
    old_values, new_values = (
        msgspec.json.decode(stored_json) if stored_json else default_values,
        _get_policy_values(home, home.read_policy()),
    )
    if new_values["error"]:  # all access is denied, which must not be logged as the removal of walls
        new_values = (
            default_values | old_values | {name: new_values[name] for name in ("error", "enabled", "fingerprint")}
        )
    if details := describe_changes(default_values | old_values, new_values):
        events = [Event("", "policy", "done", client="Casekey", detail=detail) for detail in details]
        home.activity.compare_and_set_metadata("policy", stored_json, msgspec.json.encode(new_values), events=events)


def build_local_state(home: AppEnvironment) -> State:
    from desktop.facade.legacy_entries import find_bypasses  # lazy imports: few servers need Claude's config file
    from desktop.facade.status import get_bypass_problem, read_status

    status, policy = read_status(home), home.read_policy()
    stored_connections = home.settings.read().connections if status.connections else {}
    connections = []
    for entry in status.connections:
        if connection := stored_connections.get(entry.name):
            age, limits = token_age(home, connection), connection.get_effective_rules(policy.limits)
            days, is_overdue = (age.days, age.is_overdue) if age else (None, False)
            connections.append(
                ConnectionState(
                    entry.name, connection.service, entry.url, entry.user, entry.state, days, is_overdue, limits
                )
            )
    problems_with_own_field = [*status.reminders, get_bypass_problem(home) if stored_connections else None]
    return State(
        version=__version__,
        system=sys.platform,
        state=status.state,
        # Only the title: details may quote a service.
        problem=status.problem.title if status.problem and status.problem not in problems_with_own_field else "",
        policy=policy.fingerprint,
        policy_error=policy.error,
        needs_update=policy.needs_update,
        retention_days=get_retention_days(home) if stored_connections else policy.retention_days,
        connections=tuple(connections),
        bypasses=tuple(find_bypasses(home)) if stored_connections else (),
    )


def deliver_report(home: AppEnvironment, report_directory: str) -> None:
    Delivery(home.activity, report_directory).send(build_local_state(home))


def read_delivery_error(home: AppEnvironment) -> str:
    """Return the sender's last error, or "" if it has since succeeded."""
    try:
        return (
            (home.state_directory / _ERROR_FILE).read_text(encoding="utf-8")
            if any(home.get_report_destinations())
            else ""
        )
    except OSError, ValueError:
        return ""


def run_sender(home: AppEnvironment) -> None:
    """The sender process's main loop."""
    os.umask(0o027)  # reports are group-readable, for IT. Local state files get explicit modes
    while get_sender_request_path(
        home.state_directory
    ).exists():  # rechecked after unlocking, to catch a concurrent request
        with try_sender_lock(home.state_directory, wait=1) as has_lock:
            if not has_lock:
                return
            _Sender(home).run()


class _Sender:
    def __init__(self, home: AppEnvironment) -> None:
        self._home = home
        self._deliveries: dict[str, Future[None]] = {}  # by directory: the policy may replace one that hangs
        self._is_due, self._next_delivery_at = False, 0.0
        self._errors: dict[str, str] = {}

    def run(self) -> None:
        request, requested_at = get_sender_request_path(self._home.state_directory), time.monotonic()
        while self._home.state_directory.is_dir():
            _run_task(self._home, "command", partial(log_policy_change, self._home))
            if request.exists():
                request.unlink()
                requested_at, self._is_due = time.monotonic(), True
            report_directory, to_system_log = self._home.get_report_destinations()
            self._run_delivery(
                "system log", partial(send_to_system_log, self._home.activity) if to_system_log else None
            )
            is_delivering = self._advance_delivery(report_directory)
            idle_timeout_seconds = RETRY_TIMEOUT_SECONDS if any(self._errors.values()) else LINGER_SECONDS
            if not is_delivering and time.monotonic() - requested_at > idle_timeout_seconds:
                return
            time.sleep(TICK_SECONDS)

    def _advance_delivery(self, report_directory: str) -> bool:
        """Deliver on a thread, so that a hung share cannot block the system log.

        Return whether a delivery is active.
        """
        if not report_directory:
            self._run_delivery("folder", None)
        elif report_directory in self._deliveries:
            if self._deliveries[report_directory].done():
                self._is_due |= not self._run_delivery("folder", self._deliveries.pop(report_directory).result)
                return self._is_due and not self._errors["folder"]
        elif self._is_due and time.monotonic() >= self._next_delivery_at:
            self._is_due, self._next_delivery_at = False, time.monotonic() + DELIVERY_GAP_SECONDS
            self._deliveries[report_directory] = run_in_background(
                partial(deliver_report, self._home, report_directory)
            )
        return report_directory in self._deliveries

    def _run_delivery(self, destination: str, job: Callable[[], object] | None) -> bool:
        error_title = ""
        try:
            if job:
                job()
        except CasekeyError as error:
            error_title = error.title
        if self._errors.get(destination) != error_title:
            self._errors[destination] = error_title
            text = " ".join(self._errors.values()).strip()
            _run_task(
                self._home, "command", partial((self._home.state_directory / _ERROR_FILE).write_text, text, "utf-8")
            )
        return not error_title


def _get_policy_values(home: AppEnvironment, policy: Policy) -> dict[str, Any]:
    """Return the values of `policy` that apply to this account. Other users' limits are not logged."""
    names = [
        name
        for name in build_policy_keys(home.vocabulary)
        if hasattr(policy, name) and name not in ("people", "notice")
    ]
    values = {name: getattr(policy, name) for name in (*names, "error", "fingerprint")}
    values |= {name: getattr(policy.limits, name) for name in RULE_KEYS}
    values |= {f"{kind}_address": policy.addresses.get(kind) for kind in home.vocabulary.kinds}
    return {name: sorted(value) if isinstance(value, frozenset) else value for name, value in values.items()}


def _run_task(home: AppEnvironment, role: diagnostics.Role, task: Callable[[], object]) -> bool:
    try:
        task()
    except Exception as error:
        is_expected = isinstance(error, CasekeyError | OSError)
        diagnostics.log_event(home.state_directory, role, "state error" if is_expected else "internal error", error)
        return False
    return True
