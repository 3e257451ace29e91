"""Rule changes, pausing and revocation. Running servers apply them from their next call."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from msgspec import to_builtins
from msgspec.structs import replace

from desktop.core.access.handles import format_document_handle, parse_thread_handle
from desktop.core.access.rules import Rules
from desktop.core.errors import (
    AccessDeniedError,
    CasekeyError,
    InvalidInputError,
    KeychainError,
    TokenRejectedError,
    try_step,
)
from desktop.core.network.address import INVISIBLE_CHARACTERS, parse_origin
from desktop.core.state.activity.changes import describe_changes
from desktop.core.state.environment import ENVIRONMENT_PAUSE_NAME, AppEnvironment
from desktop.core.state.keychain_records import format_item_name, remove_connection
from desktop.core.state.secrets import erase_orphaned_secrets, has_token_on_other_computer, read_connection_and_secret
from desktop.core.state.settings import Connection
from desktop.core.system.processes import kill_servers
from desktop.facade.legacy_entries import list_bypass_errors
from desktop.facade.maintenance import sync_login_item
from desktop.facade.registration import ApplyResult, apply_plan, plan_repair
from desktop.facade.reminders import create_reminder, dismiss_reminder
from desktop.facade.service_queries import probe_capabilities
from desktop.services.registry import get_credential, get_service

_DOCUMENT_URL_PATTERN = re.compile(r"([^\s?]*)/case/documents/([0-9]{1,18})(?:/\S*)?")
_DOCUMENT_ID_PATTERN = re.compile(r"\[?(?:doc(?:ument)?[: ]*|#)?([0-9]{1,18})\]?\.?")


def set_paused(home: AppEnvironment, name: str | None, paused: bool) -> None:
    """Pause or resume the connection `name`, or all connections if `name` is None."""
    settings = home.settings.read()
    names = [settings.connection(name).name] if name else list(settings.connections)
    changed_names = [switch_name for switch_name in names if home.is_paused(switch_name) != paused]
    address_switches = (
        [] if paused or name else [home.get_address_pause_name(revoked.url) for revoked in settings.revoked]
    )
    for switch_name in names if name else {*names, ENVIRONMENT_PAUSE_NAME, *address_switches}:
        home.set_paused(switch_name, paused)
    for switch_name in changed_names:  # logged last, because the database can be locked
        home.log_user_action(switch_name, "pause" if paused else "resume")


def update_rules(home: AppEnvironment, name: str, edit: Callable[[Rules], Rules]) -> Rules:
    def apply_edit(connection: Connection) -> Connection:
        updated_connection = replace(connection, rules=edit(connection.rules))
        rules = updated_connection.rules
        if not get_service(connection).has_matters and (
            rules.has_restrictions or rules.sections_off or not rules.money
        ):
            raise InvalidInputError(f"Matter walls, sections and money do not apply to {connection.service}.")
        return updated_connection

    old_rules = home.settings.read().connection(name).rules
    new_rules = home.settings.update_connection(name, apply_edit).rules
    for detail in describe_changes(to_builtins(old_rules), to_builtins(new_rules)):
        home.log_user_action(name, "rules", detail)
    return new_rules


def require_release_allowed(home: AppEnvironment, connection: Connection) -> None:
    if not get_service(connection).has_matters:
        raise InvalidInputError(f"{connection.label} has nothing to release.")
    if not (policy := home.read_policy()).limits.release_documents:
        raise AccessDeniedError(f"Releasing is locked by {policy.organization}.", "Nothing was changed.")


def parse_document_reference(text: str) -> tuple[int | None, str]:
    """Return the document id in `text` (or None), and the base URL if `text` is a URL (or "")."""
    text = INVISIBLE_CHARACTERS.sub("", text).strip().lower()
    if match := _DOCUMENT_URL_PATTERN.fullmatch(text):
        return int(match[2]), match[1]
    match = _DOCUMENT_ID_PATTERN.fullmatch(text)
    return int(match[1]) if match else None, ""


def parse_handle(text: str, connection: Connection) -> str:
    document_id, base_url = parse_document_reference(text)
    if base_url and parse_origin(base_url) != connection.url:  # ids are specific to a site
        raise InvalidInputError(
            f"That address is not at {connection.url}.", "Paste one from there, or type the number."
        )
    if document_id is not None:
        return format_document_handle(document_id)
    if "thread" in text.lower():  # otherwise any word would parse as a thread key
        with suppress(ValueError):
            return parse_thread_handle(text)
    raise InvalidInputError(
        "That is not a document or an e-mail thread.",
        "Paste the address of one document, its number, or a code such as thread:19ab3f.",
    )


@dataclass
class Revocation:
    """The result of a revocation. Local access has stopped; the fields list the completed and remaining steps."""

    connection: Connection
    ended_at_service: bool = False
    entry_pending: bool = False  # Claude is running; the entry is removed when it exits
    has_bypass: bool = False  # a legacy entry has its own token
    is_held_elsewhere: bool = False  # by another computer that shares the settings
    problems: list[CasekeyError] = field(default_factory=list)
    old_token: str | None = field(default=None, repr=False)  # in memory only, to test whether the service rejects it

    @property
    def headline(self) -> str:
        route = "through Casekey" if self.has_bypass else "from this computer"
        return f"Claude can no longer reach {self.connection.label} {route}."

    @property
    def key_page(self) -> str:
        return get_credential(self.connection).get_page_url(self.connection)

    @property
    def remaining_steps(self) -> str:
        """The user's remaining steps: a pasted token can be revoked only at the service."""
        if self.ended_at_service:
            return self.confirmation if self.is_held_elsewhere else ""
        return get_credential(self.connection).left_after_revoke + self._other_computer_notice

    @property
    def confirmation(self) -> str:
        """The message to display once the credential is revoked at the service."""
        credential, service = get_credential(self.connection), self.connection.service
        if credential.end:
            return f"The {credential.noun} was ended at {service} too.{self._other_computer_notice}"
        return f"Confirmed: {service} now refuses the {credential.noun} too.{self._other_computer_notice}"

    @property
    def _other_computer_notice(self) -> str:
        if not self.is_held_elsewhere:
            return ""
        return (
            " It was also connected on another computer, or on this one before it was reinstalled. If your settings "
            "reach that computer, Claude stops there, and Casekey erases that token when it next runs there. "
            f"To be sure, revoke it in {self.connection.service}."
        )


def revoke_connection(home: AppEnvironment, name: str) -> Revocation:
    """Block access first, then run every cleanup step even if an earlier one fails."""
    connection = home.settings.read().connection(name)
    revocation = Revocation(connection)
    run_step = partial(try_step, revocation.problems)
    if not run_step(lambda: home.set_paused(name, True)):
        kill_servers(home.state_directory, name)  # otherwise they would keep using the cached token
    run_step(lambda: home.set_paused(home.get_address_pause_name(connection.url), True))
    secret, keychain_error = None, None
    try:
        connection, secret = read_connection_and_secret(home, connection)
    except KeychainError as error:  # erasing now would block on a second unlock prompt
        keychain_error = KeychainError(
            f"The token is not erased yet. {error.title}", f"{error.advice} Running Doctor tries again.", error.details
        )
    except CasekeyError:  # the secret is already erased, or was never stored on this computer
        pass
    revocation.connection, revocation.is_held_elsewhere = connection, has_token_on_other_computer(home, connection)
    if run_step(lambda: home.settings.update_settings(lambda settings: remove_connection(settings, name))):
        run_step(lambda: home.set_paused(name, False))
        run_step(lambda: _remove_entry(home, revocation))
        erase_secret = partial(erase_orphaned_secrets, home)
    else:
        erase_secret = partial(home.get_keychain().erase, format_item_name(connection.url, connection.secret_id))
    if keychain_error:
        revocation.problems.append(keychain_error)
    else:
        run_step(erase_secret)
    bypass_errors = list_bypass_errors(home, connection)
    revocation.has_bypass = bool(bypass_errors)
    revocation.problems += bypass_errors
    home.log_user_action(name, "revoke")
    sync_login_item(home)
    if secret and (revoke_grant := get_credential(connection).end):
        revocation.ended_at_service = run_step(lambda: revoke_grant(connection.url, home.get_network(), secret))
    else:
        revocation.old_token = secret
    if not revocation.ended_at_service:
        create_reminder(home, connection)
    return revocation


def revoke_all(home: AppEnvironment) -> tuple[list[Revocation], list[CasekeyError]]:
    """Return the revocations and the errors of those that failed. All connections are paused before any slow step."""
    revocations, problems = [], []
    with suppress(CasekeyError):  # each revocation reports an unwritable state directory
        set_paused(home, None, True)
    for name in home.settings.read().connections:
        try:
            revocations.append(revoke_connection(home, name))
        except CasekeyError as error:
            problems.append(error)
    return revocations, problems


def finish_revocations(home: AppEnvironment) -> ApplyResult:
    """Retry the cleanup steps that an earlier revocation left incomplete."""
    sync_login_item(home)
    erase_orphaned_secrets(home)
    return apply_plan(home, plan_repair(home))


def _remove_entry(home: AppEnvironment, revocation: Revocation) -> None:
    apply_result = apply_plan(home, home.get_claude_desktop().plan_removal(keep=home.settings.read().connections))
    revocation.entry_pending = apply_result.pending
    revocation.problems.extend(apply_result.failures.values())


def is_old_token_rejected(home: AppEnvironment, revocation: Revocation) -> bool:
    """Return whether the service now rejects `revocation.old_token`. Raises if the request fails otherwise."""
    if revocation.old_token is None:
        raise CasekeyError("Casekey no longer has the token, so it cannot check.")
    try:
        probe_capabilities(home, revocation.connection, revocation.old_token)
    except TokenRejectedError:
        revocation.old_token, revocation.ended_at_service = None, True
        dismiss_reminder(home, revocation.connection)
        return True
    return False
