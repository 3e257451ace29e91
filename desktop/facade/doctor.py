"""Doctor's checks, from Claude's config file to the service. Each failed check has one remedy."""

import platform
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from desktop import __version__
from desktop.core.access.review_channel import is_app_listening
from desktop.core.errors import CasekeyError, ServiceConnectionError
from desktop.core.state import diagnostics
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.markers import get_layout_markers
from desktop.core.state.secrets import erase_orphaned_secrets, read_secret
from desktop.core.state.settings import Connection
from desktop.core.state.token_age import record_token
from desktop.core.system.threads import run_in_background
from desktop.facade.connection_test import run_connection_test
from desktop.facade.network_checks import check_network_stages, get_local_network_notice
from desktop.facade.policy_matters import collect_wall_matter_ids, list_matters
from desktop.facade.registration import find_claude_file
from desktop.facade.reporting import read_delivery_error
from desktop.facade.service_queries import query_with_stored_token, recheck_connection
from desktop.facade.status import (
    Problem,
    convert_to_problem,
    create_local_servers_problem,
    format_days,
    get_bypass_problem,
    get_claude_problem,
    get_layout_problem,
    get_token_reminder,
    get_update_reminder,
    read_connection_status,
)
from desktop.services.registry import SERVICES, get_backend, get_service, get_tools

STARTUP_TIMEOUT_SECONDS = 120  # Claude's timeout for starting a server


@dataclass(frozen=True)
class Check:
    name: str
    result: Literal["ok", "failed", "note"]  # "note": skipped, or informational
    message: str
    problem: Problem | None = None


def run_doctor_checks(home: AppEnvironment, offline: bool = False) -> Iterator[Check]:
    """Yield checks as they finish, skipping those that depend on a failed one.

    If `offline` is True, use neither keychain nor network, which are unavailable outside the user's session.
    """
    yield from check_policy(home)
    yield (settings_check := _run_check("Casekey's settings", lambda: _verify_settings(home, offline)))
    if settings_check.result == "failed":
        return
    connections = home.settings.read().connections.values()
    # Starting a server is slow, so connections are tested concurrently.
    check_connection = _check_connection_offline if offline else _check_connection
    futures = [
        run_in_background(partial(list[Check], check_connection(home, connection))) for connection in connections
    ]
    yield from _check_claude(home)
    for future in futures:
        yield from future.result()
    yield from _check_review_app(home)
    if delivery_error := read_delivery_error(home):  # not a failure: a laptop is often off the office network
        yield Check("Reports for IT", "note", f"They are kept until they can be sent. {delivery_error}")
    if not connections:
        yield _create_failed_check("Connection", Problem("Nothing is connected yet.", "Set up a connection.", "set-up"))


def _run_check(name: str, verify: Callable[[], str], connection: Connection | None = None) -> Check:
    try:
        return Check(name, "ok", verify())
    except CasekeyError as error:
        return _create_failed_check(name, convert_to_problem(error, connection))


def _create_failed_check(name: str, problem: Problem) -> Check:
    return Check(name, "failed", problem.title, problem)


def check_policy(home: AppEnvironment) -> Iterator[Check]:
    yield _run_check("Firm's policy", lambda: _verify_policy(home))
    if reminder := get_update_reminder(home.read_policy()):
        yield _create_failed_check("Version", reminder)


def _verify_policy(home: AppEnvironment) -> str:
    policy = home.read_policy()
    policy.require()
    if not policy.source:
        return "None is set."
    contact = f" Contact: {policy.support_contact}" if policy.support_contact else ""
    return f"Set by {policy.organization}, in {policy.source}. Fingerprint: {policy.fingerprint or 'none'}.{contact}"


def _verify_settings(home: AppEnvironment, offline: bool) -> str:
    if not offline:
        erase_orphaned_secrets(home)
    home.activity.last_used()
    return f"Kept in {home.state_directory}."


def _check_review_app(home: AppEnvironment) -> Iterator[Check]:
    needs_approval = any(
        connection.get_effective_rules(home.read_policy().limits).writes == "ask"
        and any(tool.writes for tool in get_tools(connection))
        for connection in home.settings.read().connections.values()
        if connection.kind in SERVICES
    )
    if needs_approval and is_app_listening(home.state_directory):
        yield Check("Changes", "ok", "Casekey is open, so they wait for your review.")
    elif needs_approval:
        message = "They need your approval, but the Casekey app is not running, so each is refused. Open Casekey."
        yield Check("Changes", "note", message)


def _check_claude(home: AppEnvironment) -> Iterator[Check]:
    claude = home.get_claude_desktop()
    yield (location_check := _run_check("Claude Desktop", lambda: f"Its settings are in {find_claude_file(home)}."))
    if claude.is_local_mcp_disabled():
        yield _create_failed_check("Claude's own policy", create_local_servers_problem())
        return
    yield Check("Claude's own policy", "ok", "It allows local connections.")
    if location_check.result == "failed":
        return
    yield (
        config_check := _run_check(
            "Claude's settings file", lambda: f"It is valid. Servers in it: {len(claude.read_entries())}."
        )
    )
    if config_check.result == "failed":
        return
    if bypass := get_bypass_problem(home):
        yield _create_failed_check("Older set-ups", bypass)
    if problem := get_claude_problem(home)[0]:
        yield _create_failed_check("Link to Claude", problem)
        return
    yield Check("Link to Claude", "ok", "It is up to date.")
    for warning in claude.list_warnings():
        yield Check("Another connection", "note", warning)
    running_since = claude.get_start_time()
    for connection in home.settings.read().connections.values():
        yield _check_last_start(home, connection, running_since)


def _check_last_start(home: AppEnvironment, connection: Connection, running_since: float | None) -> Check:
    """Use Casekey's activity log, because Claude's log reports "connected" prematurely."""
    name, started_at = f"{connection.label}: started by Claude", home.activity.get_last_start_time(connection.name)
    if running_since and (started_at or 0) < running_since < time.time() - STARTUP_TIMEOUT_SECONDS:
        return _create_failed_check(
            name,
            Problem(
                "Claude is open, but has not started this connection.",
                "Quit Claude completely, then open it again.",
                "quit-claude",
            ),
        )
    if started_at is None:
        return Check(name, "note", "Not yet. Claude does so when it opens.")
    return Check(name, "ok", f"Last on {time.strftime('%Y-%m-%d at %H:%M', time.localtime(started_at))}.")


def _check_connection_offline(home: AppEnvironment, connection: Connection) -> Iterator[Check]:
    name, status = f"{connection.label}: last known state", read_connection_status(home, connection)
    if status.state == "paused":
        yield _create_failed_check(name, _create_paused_problem(connection))
    elif status.problem:
        yield _create_failed_check(name, status.problem)
    else:
        yield Check(name, "note", "No fault is recorded. The keychain and the service were not tried.")
    yield from _check_token_age(home, connection)


def _create_paused_problem(connection: Connection) -> Problem:
    return Problem("Access is paused.", "Choose Resume.", "resume", connection=connection.name)


def _check_token_age(home: AppEnvironment, connection: Connection) -> Iterator[Check]:
    name, status = f"{connection.label}: token's age", read_connection_status(home, connection)
    if reminder := get_token_reminder(home.read_policy(), status):
        yield _create_failed_check(name, reminder)
    elif status.token_days is not None:
        yield Check(name, "ok", f"{format_days(status.token_days)}.")


def _check_wall_ids(home: AppEnvironment, connection: Connection) -> Iterator[Check]:
    if ids := collect_wall_matter_ids(connection.get_effective_rules(home.read_policy().limits)):
        warning = list_matters(home, connection, ids).warning(ids)
        yield Check(f"{connection.label}: walls", "note" if warning else "ok", warning or "Every id is a matter's.")


def _check_layouts(home: AppEnvironment, connection: Connection) -> Check:
    """Read one row of each listing, and update the layout markers that the status and the fleet report read."""
    name, markers = f"{connection.label}: version", get_layout_markers(home.state_directory, connection.name)
    try:
        layouts = query_with_stored_token(home, connection, get_backend(connection).check_layouts)
    except CasekeyError as error:
        return _create_failed_check(name, convert_to_problem(error, connection))
    unknown_names = {layout.listing_name for layout in layouts if layout.unparsed_count > layout.row_count}
    for listing_name in markers.get_times().keys() - unknown_names:
        markers.remove(listing_name)
    for listing_name in unknown_names:
        markers.touch(listing_name)
    if problem := get_layout_problem(home, connection):
        return _create_failed_check(name, problem)
    if partial_names := [layout.listing_name for layout in layouts if layout.unparsed_count]:
        return Check(name, "note", f"Casekey does not understand a few rows of: {', '.join(partial_names)}.")
    empty_names = [layout.listing_name for layout in layouts if not layout.row_count]
    unchecked = f" It found no row of these to check: {', '.join(empty_names)}." if empty_names else ""
    return Check(name, "ok", f"Casekey understands its lists.{unchecked}")


def _check_connection(home: AppEnvironment, connection: Connection) -> Iterator[Check]:
    def verify_keychain() -> str:
        record_token(home, connection, read_secret(home, connection))
        return "The token is there."

    def verify_token() -> str:
        recheck_connection(home, connection.name)
        return f"{connection.service} accepts it."

    label = connection.label
    yield (keychain_check := _run_check(f"{label}: keychain", verify_keychain, connection))
    if keychain_check.result == "failed":
        return
    for stage, result in check_network_stages(home, connection):
        if isinstance(result, CasekeyError):
            if isinstance(result, ServiceConnectionError):  # displayed by the tray icon
                home.settings.record_connection_error(connection, result)
            yield _create_failed_check(f"{label}: {stage}", convert_to_problem(result, connection))
            return
        yield Check(f"{label}: {stage}", "ok", result)
    if note := get_local_network_notice(home, connection):
        yield Check(f"{label}: Local Network permission", "note", note)
    yield (token_check := _run_check(f"{label}: token", verify_token, connection))
    if token_check.result == "failed":
        return
    yield from _check_token_age(home, connection)
    if get_service(connection).has_matters:
        yield _check_layouts(home, connection)
        yield from _check_wall_ids(home, connection)
    if home.is_paused(connection.name):
        yield _create_failed_check(f"{label}: server", _create_paused_problem(connection))
    else:
        yield _run_check(
            f"{label}: server", lambda: f"It starts. {run_connection_test(home, connection.name).headline}"
        )


def format_report(home: AppEnvironment, checks: list[Check]) -> str:
    """Format `checks` for IT. No check's text contains a token, a client's name or content from Claude's logs."""
    header = f"Casekey {__version__} on {platform.system()} {platform.release()}, {time.strftime('%Y-%m-%d %H:%M %z')}"
    return "\n".join(
        [header, *format_check_lines(checks), f"Faults are logged in {home.state_directory / diagnostics.FILE_NAME}."]
    )


def format_check_lines(checks: list[Check]) -> Iterator[str]:
    for check in checks:
        yield f"[{check.result}] {check.name}: {check.message}"
        if check.problem:
            yield from (f"    {line}" for line in (check.problem.advice, *check.problem.details.splitlines()) if line)
