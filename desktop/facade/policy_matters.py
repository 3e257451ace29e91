"""Name lookup for the matter ids in a wall. An id that matches no matter silently blocks nothing."""

from collections.abc import Iterable, Set
from contextlib import suppress
from dataclasses import dataclass, field

from desktop.core.access.policy import Policy
from desktop.core.access.rules import Rules
from desktop.core.errors import CasekeyError
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Connection
from desktop.facade.names import NameLookup, Record, look_up_names
from desktop.facade.service_queries import find_matters
from desktop.services.registry import SERVICES, get_credential

MAX_DISPLAYED_ID_COUNT = 20


@dataclass(frozen=True)
class MatterList:
    names: dict[int, str] = field(default_factory=dict)
    partial_reason: str = ""  # empty if `names` has every matter that the service lists for the user

    def is_unmatched(self, matter_id: int) -> bool:
        return not self.partial_reason and matter_id not in self.names

    def warning(self, ids: Set[int]) -> str:
        """Return a warning about the `ids` that are not in `names`, or ""."""
        unnamed_ids = sorted(ids - self.names.keys())
        suffix = (
            f" and {len(unnamed_ids) - MAX_DISPLAYED_ID_COUNT:,} more"
            if len(unnamed_ids) > MAX_DISPLAYED_ID_COUNT
            else ""
        )
        id_list = ", ".join(map(str, unnamed_ids[:MAX_DISPLAYED_ID_COUNT])) + suffix
        if not unnamed_ids:
            return ""
        if self.partial_reason:
            return f"Not checked against the firm's matters: {id_list}. {self.partial_reason}"
        return (
            f"No matter listed for you has the id {id_list}, though a closed or restricted one may not be listed. "
            "A client reference or a case number walls nothing: the id is the number in the matter's web address."
        )


def collect_wall_matter_ids(*limits: Rules) -> set[int]:
    return {matter_id for rules in limits for matter_id in (*rules.blocked_matters, *(rules.only_matters or ()))}


def list_policy_matters(home: AppEnvironment, policy: Policy, query: str = "") -> MatterList:
    """List matters through the connection at the policy's URL, if it has one, because ids are specific to a site."""
    try:
        connections = home.settings.read().connections.values()
    except CasekeyError as error:
        return MatterList(partial_reason=error.title)
    candidates = _filter_matter_connections(connections, policy)
    if connection := max(candidates, key=lambda connection: get_credential(connection).lists_matters, default=None):
        return list_matters(
            home, connection, set() if query else collect_wall_matter_ids(policy.limits, *policy.people.values()), query
        )
    services = " or ".join(
        policy.addresses.get(kind, service.label) for kind, service in SERVICES.items() if service.has_matters
    )
    return MatterList(partial_reason=f"This computer is not connected to {services}.")


def _filter_matter_connections(connections: Iterable[Connection], policy: Policy) -> Iterable[Connection]:
    for connection in connections:
        has_matters = connection.kind in SERVICES and SERVICES[connection.kind].has_matters
        if has_matters and policy.addresses.get(connection.kind, connection.url) == connection.url:
            yield connection


def list_matters(home: AppEnvironment, connection: Connection, ids: Set[int], query: str = "") -> MatterList:
    """Never raises. If `connection` cannot list matters, look up `ids` and search for `query`."""
    names = look_up_names(home, connection, NameLookup(), [Record("matter", matter_id) for matter_id in ids])
    if names.has_matter_list:
        return MatterList(names.matters)
    if get_credential(connection).lists_matters:
        return MatterList(partial_reason=f"{connection.label} could not be asked: Doctor says why.")
    matter_names = names.matters
    with suppress(CasekeyError):
        matter_names |= find_matters(home, connection.name, query) if query else {}
    return MatterList(matter_names, "A browser sign-in can search for matters, but not list them.")
