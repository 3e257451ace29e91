"""User-facing service metadata. The status and the tray load this module, so backends are imported lazily."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from desktop.core.network.route import Network
from desktop.core.state.settings import Capabilities, Connection
from desktop.services.interface.paste_patterns import PastePatterns

if TYPE_CHECKING:
    from desktop.services.interface.backend import Backend


@dataclass(frozen=True, kw_only=True)
class Credential:
    """A type of secret that a service accepts, with its user-facing text."""

    noun: str = "token"
    renewal: Literal["replace-token", "sign-in"] = "replace-token"
    page: str = "/"  # where the service issues and revokes it
    page_button: str = "Open its page"
    endpoint: str = ""  # the default path that Casekey calls with this secret
    lacks: str = ""
    warning: str = ""  # what else stops working when it is revoked at the service
    left_after_revoke: str = "The token itself still works until it is revoked where it was issued."
    left_after_replace: str = ""
    lists_matters: bool = True  # if false, matters are available only by search
    end: Callable[[str, Network, str], None] | None = None  # revokes a secret at a URL, if supported

    def get_page_url(self, connection: Connection) -> str:
        """Return the URL of `page`, under the same path prefix as `endpoint`, if there is one."""
        path_prefix = connection.abilities.path.rpartition(self.endpoint)[0] if self.endpoint else ""
        return connection.url + path_prefix + self.page


@dataclass(frozen=True, kw_only=True)
class SignIn(Credential):
    # Takes (URL, network, browser opener, cancellation event), blocks, and returns the secret.
    begin: Callable[[str, Network, Callable[[str], None], threading.Event | None], str]


@dataclass(frozen=True)
class Companion:
    """A file from the service that holds the user's token."""

    label: str
    path: str  # from which a signed-in browser downloads it
    troubleshooting_steps: tuple[tuple[str, str], ...] = ()  # (error that the browser may show, remedy)


@dataclass(frozen=True)
class TokenRoute:
    """How a user obtains a token from one firm's installation."""

    steps: str
    download: Companion | None = None  # None if the token is copied and pasted
    offers_sign_in: bool = False
    renewal_hint: str = "Get a different one first."


@dataclass(frozen=True)
class ConnectionTestResult:
    headline: str
    first_question: str


class Service(ABC):
    kind: str  # the identifier in settings, policy and commands
    label: str
    prefix: str  # the tool name prefix
    connection_test_call: tuple[str, Mapping[str, object]]  # (name, arguments) of the read-only connection test call
    all_capabilities = Capabilities()  # capabilities with which the backend lists every known tool
    token = Credential()
    sign_in: SignIn | None = None
    companion: Companion | None = None
    has_matters = False  # implies matter restrictions, sections, money and Claude Project instructions
    paste = PastePatterns()
    fetch_api_docs: Callable[[Connection, Network], Awaitable[bytes]] | None = None
    variables: tuple[str, str] | None = None  # the URL and token variables of `serve --from-env`
    # Detects some features at a URL without a token. Raises WrongServiceError if another service responds.
    discover: Callable[[str, Network], Awaitable[frozenset[str]]] | None = None

    @abstractmethod
    def backend(self, connection: Connection) -> Backend[Any]: ...

    @abstractmethod
    def tool_names(self) -> Collection[str]:
        """Return the names of all of the service's known tools."""

    @abstractmethod
    def trial(self, matters: list[str] | None) -> ConnectionTestResult:
        """Return the text for a successful connection test. `matters` are the allowed names, or None if unlistable."""

    def stand_in(self, name: str) -> Connection:
        """Return a placeholder with every known tool, for a server whose connection is not in the settings."""
        prefix = self.prefix if name == self.kind else f"{name}_{self.prefix}"
        return Connection(name, self.kind, "", service=self.label, prefix=prefix, abilities=self.all_capabilities)

    def get_token_route(self, features: frozenset[str]) -> TokenRoute:
        return TokenRoute(f"Copy your token from {self.label}.")

    def credential(self, signed_in: bool) -> Credential:
        return self.sign_in if signed_in and self.sign_in else self.token

    def get_record_path(self, kind: Literal["matter", "document"], number: int) -> str:
        """Return the URL path of the record's web page."""
        return "/"

    def build_project_instructions(self, connection: Connection, matter_id: int, matter_name: str) -> str:
        return f"This project is about the {self.label} matter “{matter_name}” (matter_id {matter_id})."
