"""The dispatcher's only interface to a service, implemented once for each access method."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from desktop.core.access.rules import Rules
from desktop.core.errors import CasekeyError, InvalidInputError
from desktop.core.network.token import Token
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Capabilities, Connection
from desktop.services.interface.tool import Prompt, Tool, WriteResult


class Closable(Protocol):
    async def aclose(self) -> None: ...


@dataclass(frozen=True)
class LayoutCheck:
    """The parse statistics of one of the service's listings."""

    listing_name: str
    row_count: int
    unparsed_count: int


class Backend[Client: Closable](ABC):
    prompts: Sequence[Prompt] = ()

    @abstractmethod
    def open(self, home: AppEnvironment, connection: Connection, secret: str) -> Client:
        """Create a client without sending a request. It may block, so servers call it from a thread."""

    def open_early(self, home: AppEnvironment, connection: Connection, secret: Token) -> Client | None:
        """Like `open`, for a client that can connect while `secret` is being read from the keychain."""
        return None

    @abstractmethod
    async def probe(self, client: Client) -> Capabilities:
        """Return the service's current capabilities. Raise if it rejects the secret."""

    @abstractmethod
    def tools(self, connection: Connection) -> Sequence[Tool]:
        """Return the tools for `connection.abilities`, without keychain or network access."""

    async def deliver(self, client: Client, send: Callable[[], Awaitable[WriteResult]]) -> WriteResult:
        """Send a write when the service accepts it. `send` may be retried only if the request did not arrive."""
        return await send()

    def explain(self, error: CasekeyError, connection: Connection, rules: Rules) -> CasekeyError:
        """Return `error` reworded for Claude and the user."""
        return error

    async def check_layouts(self, client: Client) -> list[LayoutCheck]:
        """Fetch and parse one sample of each listing that the service returns as text."""
        return []

    async def matters(self, client: Client, query: str) -> dict[int, str]:
        """Return the names of open matters by id, ignoring matter restrictions, for the user to select from."""
        raise InvalidInputError("This service has no matters.")

    async def list_all_matters(self, client: Client) -> dict[int, str]:
        """Return matter names by id, including closed matters if listed, and omitting ambiguous names."""
        return {}

    async def matter_name(self, client: Client, matter_id: int) -> str | None:
        return None

    async def fetch_document_name(self, client: Client, document_id: int) -> str | None:
        return None

    async def fetch_document_names(self, client: Client, matter_id: int) -> dict[int, str]:
        """Return document names by id for the user, ignoring restrictions and omitting ambiguous names."""
        return {}
