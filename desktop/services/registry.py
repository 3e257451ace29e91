"""The services that Casekey connects to."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from desktop.core.access.policy.keys import ServiceCatalog
from desktop.core.access.tools import ToolInfo
from desktop.core.errors import StateError
from desktop.core.state.settings import Connection
from desktop.services.interface.service import Credential, Service
from desktop.services.kosmos.service import KosmosService
from desktop.services.obscura.service import ObscuraService

if TYPE_CHECKING:
    from desktop.services.interface.backend import Backend

SERVICES: dict[str, Service] = {service.kind: service for service in (KosmosService(), ObscuraService())}


def get_service(connection: Connection) -> Service:
    if connection.kind not in SERVICES:
        raise StateError(
            f"This Casekey cannot connect to {connection.service}.", "Install the latest version of Casekey."
        )
    return SERVICES[connection.kind]


def get_credential(connection: Connection) -> Credential:
    """Return a default for an unknown service, whose connection must still be displayed and revoked."""
    service = SERVICES.get(connection.kind)
    return service.credential(connection.signed_in) if service else Credential()


def get_backend(connection: Connection) -> Backend[Any]:
    return get_service(connection).backend(connection)


def get_tools(connection: Connection) -> Sequence[ToolInfo]:
    return get_backend(connection).tools(connection)


def build_service_catalog() -> ServiceCatalog:
    return ServiceCatalog(tuple(SERVICES), _get_all_tool_names)


def _get_all_tool_names() -> set[str]:
    return {name for service in SERVICES.values() for name in service.tool_names()}
