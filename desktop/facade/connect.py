"""Connection setup (validate the credential, preview the change, store it) and credential rotation."""

import dataclasses
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from desktop.core.access.rules import Rules, WriteMode
from desktop.core.claude.desktop import ApplyResult
from desktop.core.claude.entry import build_server_entry
from desktop.core.claude.plan import Plan
from desktop.core.claude.snippets import format_snippet
from desktop.core.errors import CasekeyError, InvalidInputError, TokenRejectedError
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.keychain_records import remove_connection
from desktop.core.state.secrets import (
    begin_secret_update,
    erase_orphaned_secrets,
    has_token_on_other_computer,
    link_own_record,
    read_secret,
)
from desktop.core.state.settings import Capabilities, Connection, Settings
from desktop.core.state.token_age import record_token
from desktop.facade.identity import IdentityAnswer, IdentityQuestion, compare_users, find_identity_question
from desktop.facade.legacy_entries import find_legacy_entries
from desktop.facade.maintenance import sync_login_item
from desktop.facade.registration import apply_plan, build_desired_entries
from desktop.facade.service_queries import probe_capabilities
from desktop.facade.sites import find_site, get_cached_site, resolve_service_url
from desktop.services.interface.service import Credential, SignIn
from desktop.services.paste import PastedConnection
from desktop.services.registry import SERVICES, get_credential

NAME_PATTERN = re.compile(r"[a-z][a-z0-9-]{0,23}")


@dataclass(frozen=True)
class ValidatedCredential:
    """A secret that the service has just accepted and that is not stored yet."""

    kind: str
    url: str
    secret: str = field(repr=False)
    signed_in: bool
    abilities: Capabilities

    @property
    def credential(self) -> Credential:
        return SERVICES[self.kind].credential(self.signed_in)


@dataclass(frozen=True)
class Preview:
    name: str
    plan: Plan
    snippet: str
    rules: Rules  # the defaults, or the rules stored earlier for this service
    warnings: list[str]  # about other entries that could make Claude drop Casekey's
    can_restart_claude: bool  # Claude is running, which blocks the change


def validate_token(
    home: AppEnvironment, kind: str, url: str | None, token: str | None, path: str = ""
) -> ValidatedCredential:
    """Validate `token` against the service. `path` is a remote MCP server's URL path, if not the default."""
    url, service = resolve_service_url(home, kind, url), SERVICES[kind].label
    if not token:
        raise InvalidInputError("There is no token in that.", f"Get one from {service} and paste it here.")
    try:
        capabilities = probe_capabilities(
            home, replace(_create_unsaved_connection(kind, url), abilities=Capabilities(path=path)), token
        )
    except TokenRejectedError as error:
        raise TokenRejectedError(
            f"{service} does not accept that token.", _get_token_hint(home, kind, url), error.details
        ) from None
    return ValidatedCredential(kind, url, token, False, capabilities)


def _get_token_hint(home: AppEnvironment, kind: str, url: str) -> str:
    with suppress(CasekeyError):
        route = find_site(home, url, kind).route
        if not route.download:
            return route.steps
        return f"Download the current one: this {SERVICES[kind].label} does not show it on any page."
    return f"Get the current one from {SERVICES[kind].label}."


def validate_oauth_sign_in(
    home: AppEnvironment,
    url: str | None,
    open_url: Callable[[str], None],
    cancel: threading.Event | None = None,
    kind: str | None = None,
) -> ValidatedCredential:
    """Run the OAuth flow. If `kind` is None, use the first service that supports OAuth."""
    placeholder = create_placeholder_sign_in(
        home, kind or next(service.kind for service in SERVICES.values() if service.sign_in), url
    )
    kind, url = placeholder.kind, placeholder.url
    home.require_allowed(url)
    assert isinstance(placeholder.credential, SignIn)
    secret = placeholder.credential.begin(url, home.get_network(), open_url, cancel)
    try:
        capabilities = probe_capabilities(home, replace(_create_unsaved_connection(kind, url), signed_in=True), secret)
    except CasekeyError:
        _revoke_grant(home, placeholder.credential, url, secret)
        raise
    return ValidatedCredential(kind, url, secret, True, capabilities)


def create_placeholder_sign_in(home: AppEnvironment, kind: str, url: str | None) -> ValidatedCredential:
    """Return an OAuth credential with an empty secret, for a preview that needs no sign-in."""
    if not SERVICES[kind].sign_in:
        raise InvalidInputError(f"{SERVICES[kind].label} has no browser sign-in.")
    return ValidatedCredential(kind, resolve_service_url(home, kind, url), "", True, Capabilities())


def find_legacy_credential(home: AppEnvironment) -> ValidatedCredential | None:
    """Return a legacy entry's credential for a preview. Its token is validated only after the user agrees."""
    legacy_entry = next(iter(find_legacy_entries(home).values()), None)
    if legacy_entry and legacy_entry.kind and legacy_entry.url and legacy_entry.token:
        return ValidatedCredential(
            legacy_entry.kind, legacy_entry.url, legacy_entry.token, False, Capabilities(path=legacy_entry.path)
        )
    return None


def discard_credential(home: AppEnvironment, credential: ValidatedCredential) -> None:
    """Revoke an OAuth grant that was not stored, so that the service lists no orphaned connection."""
    if credential.credential.end and credential.secret and not _is_stored(home, credential):
        _revoke_grant(home, credential.credential, credential.url, credential.secret)


@contextmanager
def discard_on_failure(home: AppEnvironment, credential: ValidatedCredential) -> Iterator[None]:
    try:
        yield
    except BaseException:  # includes KeyboardInterrupt at the prompt
        discard_credential(home, credential)
        raise


def preview_connection(
    home: AppEnvironment, credential: ValidatedCredential, name: str | None = None, overwrite: bool = False
) -> Preview:
    """Plan the connection. Raises if an unmanaged entry is named `name`, unless `overwrite` is True."""
    name = _choose_connection_name(home, home.settings.read(), credential, name)
    superseded_entries = {
        entry_name: legacy_entry
        for entry_name, legacy_entry in find_legacy_entries(home).items()
        if legacy_entry.kind == credential.kind
        and (legacy_entry.url == credential.url or legacy_entry.token == credential.secret)
    }
    plan = home.get_claude_desktop().plan(
        {**build_desired_entries(home), name: build_server_entry(name, home.state_directory)},
        replace=[name] if overwrite or name in superseded_entries else [],
        remove=superseded_entries.keys() - {name},
        secrets=[
            credential.secret,
            *(legacy_entry.token for legacy_entry in superseded_entries.values() if legacy_entry.token),
        ],
    )
    rules = _build_connection(home, home.settings.read(), credential, name).rules
    claude = home.get_claude_desktop()
    can_restart = bool(plan.changes) and claude.can_quit and claude.is_running()
    warnings = claude.list_warnings(ignoring=[*plan.added, *plan.removed])
    return Preview(
        name, plan, format_snippet(name, home.state_directory, "claude-desktop"), rules, warnings, can_restart
    )


def check_identity(home: AppEnvironment, name: str, credential: ValidatedCredential) -> IdentityQuestion | None:
    """Return the question that the user must answer before `credential` is stored under `name`, if any."""
    return find_identity_question(home, name, credential.abilities, credential.signed_in)


def create_connection(
    home: AppEnvironment,
    credential: ValidatedCredential,
    connection_preview: Preview,
    writes: WriteMode | None = None,
    identity_answer: IdentityAnswer | None = None,
) -> ApplyResult:
    """Store the connection and apply the plan. Reconnecting to the same URL keeps its rules, even after a revoke."""
    name = connection_preview.name
    old_connection = home.settings.read().connections.get(name)
    credential, log_detail = _apply_identity_answer(old_connection, credential, identity_answer)

    def build_connection(settings: Settings) -> Connection:
        connection = _build_connection(home, settings, credential, name)
        rules = connection.rules if writes is None else dataclasses.replace(connection.rules, writes=writes)
        return replace(connection, rules=rules)

    _store_credential(home, credential, old_connection, build_connection)
    try:
        apply_result = apply_plan(home, connection_preview.plan)
    except CasekeyError:
        if old_connection is None:
            home.settings.update_settings(lambda settings: remove_connection(settings, name))
            erase_orphaned_secrets(home)
        raise
    if old_connection is None:
        home.set_paused(name, False)
        home.set_paused(home.get_address_pause_name(credential.url), False)
    home.log_user_action(name, "connect", log_detail)
    sync_login_item(home)
    return apply_result


def validate_replacement(home: AppEnvironment, name: str, pasted: PastedConnection) -> ValidatedCredential:
    connection = home.settings.read().connection(name)
    if pasted.url not in (None, connection.url) or pasted.kind not in (None, connection.kind):
        raise InvalidInputError(
            f"That token is for {pasted.url or 'another service'}, but this connection is to {connection.url}.",
            "Paste the token for this one, or add a new connection.",
        )
    return validate_token(home, connection.kind, connection.url, pasted.token, pasted.path or connection.abilities.path)


@dataclass(frozen=True)
class Replacement:
    """The consequences of replacing a connection's secret."""

    is_same: bool
    identity_question: IdentityQuestion | None
    remarks: list[str]  # displayed after the replacement


def review_replacement(home: AppEnvironment, name: str, credential: ValidatedCredential) -> Replacement:
    link_own_record(home)
    connection = home.settings.read().connection(name)
    old_method, new_method = get_credential(connection), credential.credential
    with suppress(TokenRejectedError):  # the old secret is missing from the keychain
        if read_secret(home, connection) == credential.secret:
            home.settings.record_abilities(connection, credential.abilities, fault=None)  # the service just accepted it
            return Replacement(True, None, [get_cached_site(home.settings.read().connection(name)).route.renewal_hint])
    notices = [
        "Claude uses it from its next request, with no restart."
        if old_method == new_method
        else "This changes which tools there are. Restart Claude so that it sees them.",
        "" if connection.lacks_token else old_method.left_after_replace,
        "Nothing was changed on any other computer." if has_token_on_other_computer(home, connection) else "",
        new_method.lacks or new_method.warning,
    ]
    return Replacement(False, check_identity(home, name, credential), list(filter(None, notices)))


def rotate_credential(
    home: AppEnvironment, name: str, credential: ValidatedCredential, identity_answer: IdentityAnswer | None = None
) -> None:
    """Replace the secret of the connection `name`. Running servers use it from their next call."""
    old_connection = home.settings.read().connection(name)
    credential, log_detail = _apply_identity_answer(old_connection, credential, identity_answer)
    _store_credential(home, credential, old_connection, lambda settings: settings.connection(name))
    home.log_user_action(name, "rotate", log_detail)


def _apply_identity_answer(
    old_connection: Connection | None, credential: ValidatedCredential, answer: IdentityAnswer | None
) -> tuple[ValidatedCredential, str]:
    """Return the credential to store and the log detail. Raises if `answer` does not permit the replacement."""
    if not old_connection or not (
        question := compare_users(old_connection, credential.abilities, credential.signed_in)
    ):
        return credential, ""
    if not question.is_answer_accepted(answer):
        raise InvalidInputError("Nothing was replaced.", question.message)
    if answer == "other person":
        return credential, "other person, accepted by the user"
    capabilities = credential.abilities.inherit_user(old_connection.abilities)
    return dataclasses.replace(credential, abilities=capabilities), "same person, confirmed only by the user"


def _create_unsaved_connection(kind: str, url: str) -> Connection:
    return Connection("", kind, url, service=SERVICES[kind].label)


def _build_connection(
    home: AppEnvironment, settings: Settings, credential: ValidatedCredential, name: str
) -> Connection:
    prefix, rules = (
        _choose_tool_prefix(home, settings, credential.kind, name),
        settings.find_address_rules(credential.kind, credential.url) or Rules(),
    )
    return settings.connections.get(
        name,
        replace(_create_unsaved_connection(credential.kind, credential.url), name=name, prefix=prefix, rules=rules),
    )


def _store_credential(
    home: AppEnvironment,
    credential: ValidatedCredential,
    old_connection: Connection | None,
    build_connection: Callable[[Settings], Connection],
) -> None:
    old_secret = None
    with begin_secret_update(home, credential.url) as store_secret:
        if old_connection and get_credential(old_connection).end:
            with suppress(CasekeyError):
                old_secret = read_secret(home, old_connection)
        stored_connection = store_secret(
            credential.secret,
            lambda settings: replace(
                build_connection(settings),
                signed_in=credential.signed_in,
                abilities=credential.abilities,
                connected_at=time.time(),
            ),
        )
    record_token(home, stored_connection, credential.secret)
    if old_connection and old_secret and old_secret != credential.secret:
        _revoke_grant(home, get_credential(old_connection), credential.url, old_secret)


def _is_stored(home: AppEnvironment, credential: ValidatedCredential) -> bool:
    """A reconnect stores the new credential even if updating Claude's config file then fails."""
    with suppress(CasekeyError):
        connections = home.settings.read().connections.values()
        return any(
            connection.url == credential.url and read_secret(home, connection) == credential.secret
            for connection in connections
        )
    return False


def _revoke_grant(home: AppEnvironment, credential: Credential, url: str, secret: str) -> None:
    if credential.end:
        with suppress(CasekeyError):  # the secret is stored nowhere, and the grant expires by itself
            credential.end(url, home.get_network(), secret)


def _choose_connection_name(
    home: AppEnvironment, settings: Settings, credential: ValidatedCredential, name: str | None
) -> str:
    if name is None:
        base_name = home.name_prefix + credential.kind
        numbered_names = (f"{base_name}-{number}" for number in range(2, len(settings.connections) + 3))
        unused_name = next(name for name in (base_name, *numbered_names) if name not in settings.connections)
        return next(
            (
                existing.name
                for existing in settings.connections.values()
                if existing.matches_address(credential.kind, credential.url)
            ),
            unused_name,
        )
    if not NAME_PATTERN.fullmatch(name):
        raise InvalidInputError(
            "That name cannot be used.", "Use up to 24 small letters, digits and hyphens, letter first."
        )
    if name in SERVICES and name != credential.kind:
        raise InvalidInputError(f"That name is kept for {name.title()}.", "Choose another.")
    if (existing := settings.connections.get(name)) and not existing.matches_address(credential.kind, credential.url):
        raise InvalidInputError(
            f"“{name}” already connects to {existing.url}.", "Choose another name, or revoke that one first."
        )
    return name


def _choose_tool_prefix(home: AppEnvironment, settings: Settings, kind: str, name: str) -> str:
    """Return a tool prefix that no other connection uses, because MCP hosts confuse tools of the same name."""
    default_prefix = SERVICES[kind].prefix
    used_prefixes = {connection.prefix for connection in settings.connections.values()}
    return home.tool_prefix + (
        default_prefix if home.tool_prefix + default_prefix not in used_prefixes else f"{name}_{default_prefix}"
    )
