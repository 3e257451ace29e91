"""The single status displayed by the tray icon, tooltip, menu, window and `casekey status`.

It reads only local files, never the keychain or the network.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from desktop import __version__
from desktop.core.access.policy import Policy
from desktop.core.claude.desktop import ClaudeDesktop, Drift
from desktop.core.claude.errors import AmbiguousInstallationError, ClaudeNotFoundError, InvalidConfigError
from desktop.core.claude.plan import format_name_list
from desktop.core.errors import (
    AccessDeniedError,
    CasekeyError,
    StateError,
    TokenRejectedError,
    UntrustedCertificateError,
)
from desktop.core.network.failures import ProxyRefusedError
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.markers import get_layout_markers
from desktop.core.state.secrets import MissingTokenError
from desktop.core.state.settings import Connection, CorruptSettingsError, Settings
from desktop.core.state.token_age import token_age
from desktop.core.support import append_support_contact
from desktop.facade.legacy_entries import find_bypasses
from desktop.facade.registration import build_desired_entries
from desktop.services.registry import get_credential

State = Literal["not-set-up", "connected", "paused", "attention"]
# The remedy to offer. "ask-it" copies the report for IT.
Action = Literal[
    "set-up",
    "resume",
    "replace-token",
    "sign-in",
    "check-again",
    "network-settings",
    "repair",
    "restore",
    "remove-old-entries",
    "quit-claude",
    "choose-file",
    "get-update",
    "ask-it",
]


@dataclass(frozen=True)
class Problem:
    title: str
    advice: str
    action: Action
    details: str = ""
    connection: str | None = None


@dataclass(frozen=True)
class ConnectionStatus:
    name: str
    kind: str
    label: str
    url: str
    user: str
    state: State
    last_used: float | None
    problem: Problem | None
    token_days: int | None = None  # the age of a pasted token


@dataclass(frozen=True)
class Status:
    state: State
    headline: str
    problem: Problem | None = None
    connections: list[ConnectionStatus] = field(default_factory=list)
    pending: bool = False  # an approved change is waiting for Claude to exit
    reminders: list[Problem] = field(default_factory=list)  # non-blocking; the first is `problem` if there is no error

    @property
    def is_paused(self) -> bool:
        """True if all connections are paused, even when `state` is "attention"."""
        return bool(self.connections) and all(connection.state == "paused" for connection in self.connections)

    def is_active(self, name: str) -> bool:
        """Return True if the connection `name` exists and is not paused."""
        return any(connection.name == name and connection.state != "paused" for connection in self.connections)


def read_status(home: AppEnvironment) -> Status:
    status = _read_base_status(home)
    policy = home.read_policy()
    candidates = [
        *(get_token_reminder(policy, connection) for connection in status.connections),
        get_update_reminder(policy),
    ]
    reminders = [reminder for reminder in candidates if reminder]
    if reminders and status.state == "connected":
        return replace(
            status, state="attention", headline="Connected, with a reminder", problem=reminders[0], reminders=reminders
        )
    return replace(status, reminders=reminders)


def get_token_reminder(policy: Policy, connection: ConnectionStatus) -> Problem | None:
    if not policy.is_overdue(connection.token_days):
        return None
    age, limit = (format_days(days or 0) for days in (connection.token_days, policy.max_token_days))
    return Problem(
        f"Your token for {connection.label} is {age} old, and due to be replaced.",
        f"It still works, but {policy.organization} wants a new one every {limit}.",
        "replace-token",
        connection=connection.name,
    )


def get_update_reminder(policy: Policy) -> Problem | None:
    if not policy.needs_update:
        return None
    title = f"Casekey needs an update: this is {__version__}, and your firm uses {policy.minimum_version} or later."
    has_page = policy.update_address.lower().startswith(
        ("https://", "http://")
    )  # opening a file path could run a program
    return Problem(title, append_support_contact(title, policy.update_hint), "get-update" if has_page else "ask-it")


def format_days(days: int) -> str:
    return "1 day" if days == 1 else f"{days:,} days"


def _read_base_status(home: AppEnvironment) -> Status:
    try:
        connections = [
            read_connection_status(home, connection) for connection in home.settings.read().connections.values()
        ]
        pending = home.get_claude_desktop().has_pending_change()
    except CasekeyError as error:
        return Status("attention", "Needs attention", convert_to_problem(error))
    if not connections:  # removal of a revoked entry may be pending, but needs no user action
        return Status("not-set-up", "Not set up", pending=pending)
    active_connections = [connection for connection in connections if connection.state != "paused"]
    bypass = get_bypass_problem(home)
    if bypass and not active_connections:
        return Status("attention", "Paused, but Claude has another way in", bypass, connections, pending)
    if not active_connections:
        return Status("paused", "Paused: Claude has no access", None, connections, pending)
    config_problem, affected_names = get_claude_problem(home)
    connections = [
        replace(connection, state="attention", problem=config_problem)
        if connection.state == "connected" and connection.name in affected_names
        else connection
        for connection in connections
    ]
    if problem := next(
        (connection.problem for connection in active_connections if connection.problem), bypass or config_problem
    ):
        return Status("attention", "Needs attention", problem, connections, pending)
    headline = f"Connected to {' and '.join(connection.label for connection in active_connections)}"
    return Status("connected", headline, None, connections, pending)


def list_status_files(home: AppEnvironment) -> list[Path]:
    """Return the paths to watch for status changes. They need not exist yet."""
    files = [
        home.settings.path,
        home.state_directory / "claude-history" / "record.json",
        *home.state_directory.glob("*.paused"),
    ]
    with suppress(CasekeyError, OSError):
        files += home.settings.keychains.get_own_paths()
        files += [get_layout_markers(home.state_directory, name).directory for name in home.settings.read().connections]
        claude = home.get_claude_desktop()
        files += claude.locate().candidates or [claude.machine.data_directory]
    return files


def read_connection_status(home: AppEnvironment, connection: Connection) -> ConnectionStatus:
    problem = convert_to_problem(MissingTokenError(connection), connection) if connection.lacks_token else None
    if last_error := connection.fault:
        action = get_credential(connection).renewal if last_error.token_rejected else "check-again"
        problem = Problem(
            last_error.title,
            append_support_contact(last_error.title, last_error.advice),
            action,
            last_error.details,
            connection.name,
        )
    problem = problem or get_layout_problem(home, connection)
    try:
        home.require_allowed(connection.url)
    except AccessDeniedError as error:
        problem = convert_to_problem(error, connection)
    try:
        last_used = home.activity.last_used(connection.name)
    except StateError:
        last_used = None
    state: State = "paused" if home.is_paused(connection.name) else "attention" if problem else "connected"
    return ConnectionStatus(
        connection.name,
        connection.kind,
        connection.label,
        connection.url,
        connection.abilities.user,
        state,
        last_used,
        problem,
        age.days if (age := token_age(home, connection)) else None,
    )


def get_layout_problem(home: AppEnvironment, connection: Connection) -> Problem | None:
    """Return a problem if a server or Doctor has received a listing that this version cannot parse."""
    if not (listing_names := sorted(get_layout_markers(home.state_directory, connection.name).get_times())):
        return None
    title = f"This {connection.service} is newer than this Casekey understands."
    hint = "Ask IT for the latest Casekey. Until then Claude says what it cannot read, and may refuse changes."
    details = f"Casekey {__version__} does not understand these lists: {', '.join(listing_names)}."
    return Problem(title, append_support_contact(title, hint), "ask-it", details, connection.name)


def get_bypass_problem(home: AppEnvironment) -> Problem | None:
    if not (entries := find_bypasses(home)):
        return None
    noun = "set-up" if len(entries) == 1 else "set-ups"
    title = f"Claude has a way round Casekey: the older {noun} {format_name_list(entries)}."
    explanation = "It has a token of its own, so your limits, Pause and the activity log do not apply to it."
    claude = home.get_claude_desktop()
    if claude.has_pending_change() and claude.is_running():
        return Problem(
            title, f"{explanation} A change is waiting for Claude to close: quit it completely.", "quit-claude"
        )
    return Problem(title, f"{explanation} Remove it.", "remove-old-entries")


def get_claude_problem(home: AppEnvironment) -> tuple[Problem | None, list[str]]:
    """Return the problem with Claude's config or policy, if any, and the names of the affected connections."""
    claude, names = home.get_claude_desktop(), list(home.settings.read().connections)
    if claude.is_local_mcp_disabled():
        return create_local_servers_problem(), names
    try:
        drift = claude.detect_drift(build_desired_entries(home))
    except CasekeyError as error:
        return convert_to_problem(error), names
    return _get_drift_problem(claude, drift), [*drift.missing, *drift.outdated]


def _get_drift_problem(claude: ClaudeDesktop, drift: Drift) -> Problem | None:
    if claude.has_pending_change() and (drift.missing or drift.outdated or drift.lost_servers):
        if claude.is_running():
            return Problem(
                "A change is waiting for Claude to close.",
                "Quit Claude completely, and Casekey will finish by itself.",
                "quit-claude",
            )
        return Problem("A change that you approved has not been made yet.", "Choose Repair to make it.", "repair")
    if drift.lost_servers:
        return Problem(
            f"Claude has lost its connections, including {format_name_list(drift.lost_servers)}.",
            "Casekey has a copy, and can bring them back.",
            "restore",
        )
    if drift.missing:
        hint = "Repair puts it back, and changes nothing else."
        return Problem(
            "Claude has lost its link to Casekey.", hint, "repair", f"Missing: {format_name_list(drift.missing)}"
        )
    if drift.outdated:
        return Problem(
            "Claude's link to Casekey is out of date.",
            "Choose Repair.",
            "repair",
            f"Out of date: {format_name_list(drift.outdated)}",
        )
    if drift.leftover and not claude.has_pending_change():
        return Problem(
            f"Claude still lists {format_name_list(drift.leftover)}, which was revoked.", "Choose Repair.", "repair"
        )
    return None


def create_local_servers_problem() -> Problem:
    title = "Your firm's settings for Claude forbid local connections such as Casekey's."
    return convert_to_problem(
        AccessDeniedError(title, "Ask IT to allow them.", "isLocalDevMcpEnabled is false in Claude's policy.")
    )


_ACTIONS: dict[type[CasekeyError], Action] = {
    CorruptSettingsError: "repair",
    InvalidConfigError: "restore",
    AmbiguousInstallationError: "choose-file",
    ClaudeNotFoundError: "choose-file",
    UntrustedCertificateError: "network-settings",
    ProxyRefusedError: "network-settings",
    AccessDeniedError: "ask-it",
    StateError: "ask-it",
}


def convert_to_problem(error: CasekeyError, connection: Connection | None = None) -> Problem:
    action: Action = next(
        (_ACTIONS[error_type] for error_type in _ACTIONS if isinstance(error, error_type)), "check-again"
    )
    if connection and isinstance(error, TokenRejectedError):
        action = get_credential(connection).renewal
    return Problem(error.title, error.advice, action, error.details, connection.name if connection else None)


@dataclass(frozen=True)
class Overview:
    status: Status
    settings: Settings = field(default_factory=Settings)  # defaults while the file is corrupt
    policy: Policy = field(default_factory=Policy)
    waits_for_claude: bool = False  # Claude must exit before a pending change can be applied

    @property
    def needs_app(self) -> bool:
        """True if quitting the app would interrupt any function."""
        return self.status.state != "not-set-up" or self.status.pending


def read_overview(home: AppEnvironment) -> Overview:
    status, settings, is_waiting = read_status(home), Settings(), False
    with suppress(CasekeyError):  # `status` reports the error
        settings = home.settings.read()
        is_waiting = status.pending and home.get_claude_desktop().is_running()
    return Overview(status, settings, home.read_policy(), is_waiting)
