"""The tools of a connection, computed from the settings without keychain or network."""

from contextlib import suppress

from desktop.core.errors import CasekeyError, InvalidInputError
from desktop.core.state.settings import Connection
from desktop.dispatch.sessions import SessionManager
from desktop.services.interface.schema import sanitize_tool_name
from desktop.services.interface.tool import Tool
from desktop.services.registry import SERVICES, get_backend


class Toolset:
    def __init__(self, sessions: SessionManager, status_tool: Tool) -> None:
        self._status_tool = status_tool
        try:
            self.connection = sessions.get_connection()
        except CasekeyError:
            self.connection = _build_placeholder_connection(sessions)
        # Hosts ignore a changed list, so this one is fixed for the life of the process.
        self.tools_by_name = self._index_tools(self.connection)
        self._current = self.connection, self.tools_by_name

    def find_tool(self, name: str, connection: Connection) -> Tool:
        """Return the current definition: the service may have been upgraded, or connected with another credential."""
        indexed_connection, tools = self._current
        if indexed_connection != connection:
            tools = self._index_tools(connection)
            self._current = connection, tools
        if name not in self.tools_by_name:
            raise InvalidInputError(
                "There is no tool of that name.", f"The tools are: {', '.join(self.tools_by_name)}."
            )
        if name not in tools:
            raise InvalidInputError(
                f"{connection.service} no longer offers {name}.", "Restarting Claude updates the tool list."
            )
        return tools[name]

    def get_listed_name(self, tool: Tool) -> str:
        """Return the name by which the host knows `tool`: the last match, since Casekey's own tools come last."""
        return next(
            (name for name, listed_tool in reversed(self.tools_by_name.items()) if listed_tool.name == tool.name),
            tool.name,
        )

    def _index_tools(self, connection: Connection) -> dict[str, Tool]:
        tools: dict[str, Tool] = {}
        offered = list(get_backend(connection).tools(connection))
        if any(tool.writes for tool in offered):
            offered.append(self._status_tool)
        for tool in offered:
            name = sanitize_tool_name(self.connection.prefix + tool.name)
            tools[f"{name[:58]}_{len(tools)}" if name in tools else name] = tool
        return tools


def _build_placeholder_connection(sessions: SessionManager) -> Connection:
    """A revoked connection still lists its tools, so that a call can say what happened."""
    with suppress(CasekeyError):
        if revoked := [
            stored for stored in sessions.home.settings.read().revoked if stored.name == sessions.connection_name
        ]:
            return revoked[-1]
    matching_services = [service for kind, service in SERVICES.items() if kind in sessions.connection_name]
    return (matching_services or list(SERVICES.values()))[0].stand_in(sessions.connection_name)
