"""The session with a service. Its credential stays in memory until the settings say that it changed."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from desktop.core.access.rules import NO_LIMITS
from desktop.core.errors import AccessDeniedError, CasekeyError
from desktop.core.network.route import Network
from desktop.core.state.environment import ENVIRONMENT_PAUSE_NAME, AppEnvironment
from desktop.core.state.secrets import read_secret
from desktop.core.state.settings import Connection
from desktop.core.state.token_age import record_token
from desktop.dispatch.preload import preload_for_calls
from desktop.services.interface.backend import Closable
from desktop.services.interface.call import Caller
from desktop.services.interface.paging import SnapshotCache
from desktop.services.registry import get_backend

PROBE_INTERVAL_SECONDS = 3600
PROBE_DELAY_SECONDS = 0.05
CLOSE_DELAY_SECONDS = 60  # before a replaced client is closed, so that running calls can finish on it


class LazySecret:
    """Read from the keychain at the first call, while that call connects. No request has it until it is released."""

    def __init__(self, read: Callable[[], str]) -> None:
        self._read = read
        self._read_task: asyncio.Task[str] | None = None
        self.released = asyncio.Event()
        self.has_failed = False

    @property
    def is_requested(self) -> bool:
        return self._read_task is not None

    async def read(self) -> str:
        self._read_task = self._read_task or asyncio.create_task(self._read_once())
        return await asyncio.shield(self._read_task)  # other calls may be waiting too

    async def _read_once(self) -> str:
        try:
            return await asyncio.to_thread(self._read)
        except Exception:
            self.has_failed = True
            raise

    async def read_after_release(self) -> str:
        await self.released.wait()
        return await self.read()


@dataclass
class Session:
    """Everything that was obtained with one credential, and is discarded with it."""

    connection: Connection
    network: Network
    secret: LazySecret
    client: Closable
    snapshots: SnapshotCache = field(default_factory=SnapshotCache)

    def is_valid_for(self, connection: Connection, network: Network) -> bool:
        if not self.secret.is_requested and self.connection != connection:  # it was opened ahead, at launch
            return False
        return self.connection.has_same_token(connection) and self.network == network and not self.secret.has_failed


class SessionManager:
    uses_keychain = True

    def __init__(self, home: AppEnvironment, connection_name: str) -> None:
        self.home, self.connection_name = home, connection_name
        # By address and caller. It holds no text, and outlives a pause because Claude's context does.
        self.read_positions: defaultdict[tuple[str, Caller], dict[Hashable, tuple[int, int]]] = defaultdict(dict)
        self._session: Session | None = None
        self._open_lock = asyncio.Lock()
        self._background_tasks: set[asyncio.Task[None]] = set()
        self._probed_at = 0.0

    def get_connection(self) -> Connection:
        if connection := self.home.settings.read().connections.get(self.connection_name):
            return connection
        raise AccessDeniedError(
            "Access was revoked in Casekey, or has not been set up.",
            "The user can open Casekey to connect again.",
            reason="revoked",
        )

    def is_paused(self) -> bool:
        return self.home.is_paused(self.connection_name)

    def read_secret(self, connection: Connection) -> str:
        secret = read_secret(self.home, connection)
        record_token(self.home, connection, secret)
        return secret

    async def get_session(self, connection: Connection) -> Session:
        network = self.home.get_network()
        async with self._open_lock:
            if self._session is None or not self._session.is_valid_for(connection, network):
                self.close_session()
                self._session = await self._open_session_early(connection, network) or await self._open_session(
                    connection, network
                )
            return self._session

    async def prepare_session(self) -> None:
        """Do the first call's local work while the user is still typing. It uses neither keychain nor network."""
        async with self._open_lock:
            if self._session is None:
                with suppress(Exception):  # the first call meets the same error, and reports it
                    connection, network = self.get_connection(), self.home.get_network()
                    self._session = await self._open_session_early(connection, network)
                    await asyncio.to_thread(preload_for_calls, connection.url, network, self.uses_keychain)

    async def _open_session_early(self, connection: Connection, network: Network) -> Session | None:
        secret = LazySecret(partial(self.read_secret, connection))
        client = await asyncio.to_thread(
            get_backend(connection).open_early, self.home, connection, secret.read_after_release
        )
        return client and Session(connection, network, secret, client)

    async def _open_session(self, connection: Connection, network: Network) -> Session:
        secret = LazySecret(partial(self.read_secret, connection))
        client = await asyncio.to_thread(get_backend(connection).open, self.home, connection, await secret.read())
        return Session(connection, network, secret, client)

    def close_session(self) -> None:
        if session := self._session:
            self._session = None
            session.snapshots.clear()
            self.run_in_background(_close_later(session.client))

    async def probe_service(self) -> None:
        """Store the service's current capabilities. Hosts see the new tool list when they next start the server."""
        self._probed_at = time.time()
        if session := self._session:
            with suppress(CasekeyError):
                abilities = await get_backend(session.connection).probe(session.client)
                await asyncio.to_thread(self.home.settings.record_abilities, session.connection, abilities)

    def probe_service_if_due(self, connection: Connection, require_access: Callable[[], object]) -> None:
        """Called only after a tool call, so that an idle server sends nothing."""
        if time.time() - max(connection.abilities.checked_at, self._probed_at) > PROBE_INTERVAL_SECONDS:
            self._probed_at = time.time()
            self.run_in_background(self._probe_after_delay(require_access))

    async def _probe_after_delay(self, require_access: Callable[[], object]) -> None:
        """The first call after an idle period usually finds a probe due, and its result must not wait for that."""
        await asyncio.sleep(PROBE_DELAY_SECONDS)
        with suppress(CasekeyError):
            require_access()
            await self.probe_service()

    def run_in_background(self, coroutine: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(coroutine)
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)


class EnvironmentSessionManager(SessionManager):
    """For machines with no keychain: the address and the token come from the environment, and nothing is stored.

    The user's rules and switches for that address hold all the same.
    """

    uses_keychain = False

    def __init__(self, home: AppEnvironment, connection: Connection, token: str) -> None:
        super().__init__(home, connection.name)
        self._connection, self._token = replace(connection, connected_at=time.time()), token

    def get_connection(self) -> Connection:
        connection = self._connection
        stored = self.home.settings.read().find_address_rules(connection.kind, connection.url) or NO_LIMITS
        return replace(connection, rules=stored.apply_limits(connection.rules))

    def is_paused(self) -> bool:
        connection = self._connection
        names = [
            name
            for name, stored in self.home.settings.read().connections.items()
            if stored.matches_address(connection.kind, connection.url)
        ]
        return any(
            map(
                self.home.is_paused,
                (
                    self.connection_name,
                    ENVIRONMENT_PAUSE_NAME,
                    self.home.get_address_pause_name(connection.url),
                    *names,
                ),
            )
        )

    def read_secret(self, connection: Connection) -> str:
        return self._token

    async def probe_service(self) -> None:
        """Do nothing, since this connection stores no capabilities."""


async def _close_later(client: Closable) -> None:
    try:
        await asyncio.sleep(CLOSE_DELAY_SECONDS)
    finally:
        await client.aclose()
