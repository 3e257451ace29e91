"""The user's settings. They contain no token."""

import unicodedata
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from desktop.core.access.rules import Rules
from desktop.core.errors import InvalidInputError, StateError

FORMAT_VERSION = 2


class Capabilities(Struct, frozen=True):
    """The service's features at the last probe, cached so that listing tools needs no network request."""

    features: frozenset[str] = frozenset()
    tools: tuple[dict[str, Any], ...] = ()  # tool definitions as listed by a remote MCP server
    user: str = ""
    checked_at: float = 0
    path: str = ""  # URL path of a remote MCP server, if not the default

    def inherit_user(self, previous: Capabilities) -> Capabilities:
        """Keep the user of `previous`, unless these abilities name a different person."""
        return replace(self, user=previous.user) if not self.user or is_same_user(self.user, previous.user) else self


def is_same_user(first_name: str, second_name: str) -> bool:
    """Case and spacing are ignored, because a service may print one name as "McKay" and as "Mckay"."""
    first, second = (
        unicodedata.normalize("NFC", name.upper().casefold()).split() for name in (first_name, second_name)
    )
    return first == second


class ConnectionErrorRecord(Struct, frozen=True):
    title: str
    advice: str
    token_rejected: bool
    details: str = ""  # includes the service's error text


class EndpointKey(Struct, frozen=True):
    name: str
    sha256: str
    read_only: bool
    created_at: float
    last_used: float | None = None


class Connection(Struct, frozen=True):
    name: str
    kind: str  # service identifier
    url: str
    secret_id: str = ""  # names the item in this computer's keychain
    service: str = ""  # display name of the service
    connected_at: float = 0  # when a user last supplied a token; a change makes servers reread the keychain
    signed_in: bool = False  # uses OAuth instead of a pasted token
    prefix: str = ""  # prefix of its tool names
    rules: Rules = Rules()  # the same for every connection to this address
    abilities: Capabilities = Capabilities()
    fault: ConnectionErrorRecord | None = None
    endpoint_port: int | None = None
    endpoint_keys: tuple[EndpointKey, ...] = ()
    setup_id: str = ""  # the same on every computer, from the first token until it is revoked

    @property
    def lacks_token(self) -> bool:
        """True if it was set up on another computer that shares these settings."""
        return bool(self.setup_id) and not self.secret_id

    @property
    def label(self) -> str:
        return self.service if self.name.removeprefix("sample-") == self.kind else f"{self.service} ({self.name})"

    def matches_address(self, kind: str, url: str) -> bool:
        """Format 1 did not store the service of a revoked connection, so `self.kind` may be empty."""
        return self.url == url and self.kind in (kind, "")

    def has_same_token(self, other: Connection) -> bool:
        """A refreshed OAuth token counts as the same token."""
        return (self.url, self.connected_at, self.lacks_token) == (other.url, other.connected_at, other.lacks_token)

    def get_effective_rules(self, limits: Rules) -> Rules:
        return self.rules.apply_limits(limits)


class Settings(Struct, frozen=True):
    format: int = FORMAT_VERSION
    connections: dict[str, Connection] = {}
    # Orphaned keychain items, listed until they are erased, so that a crash leaks none.
    stray_secrets: frozenset[str] = frozenset()
    # Oldest first. Kept so that reconnecting preserves restrictions, and a stale config entry lists the right tools.
    revoked: tuple[Connection, ...] = ()
    claude_file: str = ""  # selected by the user; if empty, it is detected on each use
    proxy: str = ""
    proxy_login_id: str = ""  # names the keychain item with the proxy's user name and password
    ca_file: str = ""
    retention_days: int = 365
    start_at_login: bool = True

    def with_connection(self, connection: Connection) -> Settings:
        """Add or replace `connection`, and copy its rules to every other connection to the same address."""
        others = {
            name: replace(existing, rules=connection.rules)
            if existing.matches_address(connection.kind, connection.url)
            else existing
            for name, existing in self.connections.items()
        }
        return replace(self, connections={**others, connection.name: connection})

    def without_connection(self, name: str) -> Settings:
        others = dict(self.connections)
        removed = others.pop(name)
        limits = removed.rules.apply_limits(Rules())  # the write mode "allow" is not retained
        revoked_connection = replace(
            removed, secret_id="", rules=limits, fault=None, endpoint_port=None, endpoint_keys=()
        )
        previously_revoked = [
            existing
            for existing in self.revoked
            if not (existing.name == name and existing.matches_address(removed.kind, removed.url))
        ]
        return replace(self, connections=others, revoked=(*previously_revoked, revoked_connection))

    def find_address_rules(self, kind: str, url: str) -> Rules | None:
        """Return the user's rules for `kind` and `url` from any current or revoked connection."""
        candidates = (*self.connections.values(), *reversed(self.revoked))
        return next((existing.rules for existing in candidates if existing.matches_address(kind, url)), None)

    def connection(self, name: str) -> Connection:
        if name not in self.connections:
            names = ", ".join(self.connections)
            hint = f"Your connections are: {names}." if names else "Open Casekey to set one up."
            raise InvalidInputError("There is no connection of that name.", hint)
        return self.connections[name]


class CorruptSettingsError(StateError):
    """The settings file cannot be parsed, but its backup may be valid."""
