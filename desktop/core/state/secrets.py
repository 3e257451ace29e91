"""Stores and erases connection secrets in the keychain, safely across crashes, processes and computers."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from msgspec.structs import replace

from desktop.core.errors import CasekeyError, TokenRejectedError
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.keychain_records import extract_record, format_item_name, get_connection_items
from desktop.core.state.settings import Connection, Settings
from desktop.core.system.files import hold_file_lock, translate_save_errors

_has_lock = ContextVar("has_lock", default=False)


class MissingTokenError(TokenRejectedError):
    def __init__(self, connection: Connection) -> None:
        hint = (
            "Choose Sign in again in Casekey. Your other computers stay signed in."
            if connection.signed_in
            else "Choose Replace token in Casekey and give it your current one: a new one can stop other computers."
        )
        super().__init__(f"{connection.label} is not connected on this computer yet.", hint)


def read_secret(home: AppEnvironment, connection: Connection) -> str:
    return read_connection_and_secret(home, connection)[1]


def read_connection_and_secret(home: AppEnvironment, connection: Connection) -> tuple[Connection, str]:
    """Return the connection state that matches the secret, and the secret."""
    for item in get_connection_items(connection):
        if (secret := home.get_keychain().get(item)) is not None:
            return connection, secret
    link_own_record(home)
    latest = home.settings.read().connections.get(connection.name)
    if latest and latest.url == connection.url and latest.secret_id != connection.secret_id:
        return read_connection_and_secret(home, latest)  # replaced concurrently, or found in another record
    if connection.lacks_token:
        raise MissingTokenError(connection)
    raise TokenRejectedError(
        f"The token for {connection.label} is no longer in this computer's keychain.",
        "Open Casekey and connect again.",
    )


@contextmanager
def begin_secret_update(
    home: AppEnvironment, url: str
) -> Iterator[Callable[[str, Callable[[Settings], Connection]], Connection]]:
    """Yield `store_secret(secret, build_connection)`, which stores the secret before the connection references it.

    The body runs in one process at a time and only after a successful disk write, so it can safely consume a single-use
    refresh token. On any failure, the old secret remains in use.
    """
    secret_id = os.urandom(6).hex()
    item = format_item_name(url, secret_id)

    def store_secret(secret: str, build_connection: Callable[[Settings], Connection]) -> Connection:
        home.get_keychain().put(item, secret)
        stored_connections: list[Connection] = []

        def attach_secret(settings: Settings) -> Settings:
            connection = build_connection(settings)
            if connection.url != url:
                raise CasekeyError("The connection changed in the meantime.", "Try again.")
            stored_connections.append(
                replace(connection, secret_id=secret_id, setup_id=connection.setup_id or secret_id, fault=None)
            )
            orphaned_secrets = (settings.stray_secrets - {item}) | get_connection_items(
                settings.connections.get(connection.name)
            )
            return replace(settings.with_connection(stored_connections[0]), stray_secrets=orphaned_secrets)

        home.settings.update_settings(attach_secret)
        return stored_connections[0]

    with _acquire_secrets_lock(home):
        link_own_record(home)
        home.settings.update_settings(lambda current: replace(current, stray_secrets=current.stray_secrets | {item}))
        try:
            yield store_secret
        finally:
            with suppress(CasekeyError):  # orphaned secrets stay listed, and Doctor reports them
                _erase_orphaned_items(home)


def erase_orphaned_secrets(home: AppEnvironment) -> None:
    """Includes tokens revoked on another computer. The keychain is accessed only if it may contain any."""
    if home.settings.read().stray_secrets or _get_candidate_items(home):
        with _acquire_secrets_lock(home):
            link_own_record(home)
            _erase_orphaned_items(home)


def create_keychain_cleanup_task(home: AppEnvironment) -> Callable[[], None]:
    """Return a periodic task that erases secrets revoked on another computer.

    Each access to a locked keychain shows a prompt, so the task tries once per settings change and does not repeat a
    search that found nothing.
    """
    last_attempted_state = None

    def run_cleanup() -> None:
        nonlocal last_attempted_state
        settings = home.settings.read()
        state = settings.stray_secrets, [connection.setup_id for connection in settings.connections.values()]
        if state == last_attempted_state:
            return
        last_attempted_state, records = state, home.settings.keychains
        with translate_save_errors("its settings"):
            if settings.stray_secrets or not records.is_known_absent(_get_candidate_items(home)):
                erase_orphaned_secrets(home)
                records.record_absent_items(_get_candidate_items(home))

    return run_cleanup


def _get_candidate_items(home: AppEnvironment) -> set[str]:
    """Return the items that a keychain without a record may nevertheless contain."""
    settings = home.settings.read()
    if extract_record(settings).items():
        return set()
    recorded_items = {item for record in home.settings.read_other_keychains().values() for item in record.items()}
    return recorded_items | _get_initial_token_items(settings).keys()


def _get_initial_token_items(settings: Settings) -> dict[str, Connection]:
    """Key connections by their first token's item name, which `setup_id` gives even without a record."""
    return {
        format_item_name(connection.url, connection.setup_id): connection
        for connection in settings.connections.values()
        if connection.lacks_token
    }


def link_own_record(home: AppEnvironment) -> None:
    """Link to the record whose items this keychain contains, which detects a renamed computer or roaming keychain."""
    settings, keychain = home.settings, home.get_keychain()
    records = settings.keychains
    if not (records.is_linked() or settings.read_other_keychains() or _get_initial_token_items(settings.read())):
        return
    with _acquire_secrets_lock(home):
        records_by_name = {
            records.get_own_record_name(): extract_record(settings.read()),
            **settings.read_other_keychains(),
        }
        records.link_to(
            next((name for name, record in records_by_name.items() if any(map(keychain.get, record.items()))), None)
        )
        for item, connection in _get_initial_token_items(settings.read()).items():
            if keychain.get(item):
                settings.update_if_token_unchanged(connection, secret_id=connection.setup_id)


def has_token_on_other_computer(home: AppEnvironment, connection: Connection) -> bool:
    """Return whether another computer has its own token for `connection`."""
    with suppress(CasekeyError):
        return any(connection.setup_id in record.tokens for record in home.settings.read_other_keychains().values())
    return False


def _erase_orphaned_items(home: AppEnvironment) -> None:
    orphaned_secrets = home.settings.read().stray_secrets
    for item in orphaned_secrets:
        home.get_keychain().erase(item)
    home.settings.update_settings(
        lambda current: replace(current, stray_secrets=current.stray_secrets - orphaned_secrets)
    )


@contextmanager
def _acquire_secrets_lock(home: AppEnvironment) -> Iterator[None]:
    """The lock is reentrant."""
    if _has_lock.get():
        yield
        return
    with translate_save_errors("its settings"), hold_file_lock(home.state_directory / "secrets.lock"):
        _has_lock.set(True)
        try:
            yield
        finally:
            _has_lock.set(False)
