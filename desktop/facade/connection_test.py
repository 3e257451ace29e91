"""Real tool calls to a connection's server, started as Claude starts it."""

import threading
from contextlib import ExitStack

from desktop.core.errors import CasekeyError
from desktop.core.state.environment import AppEnvironment
from desktop.facade.profile import DEMO_CLIENT, Demo
from desktop.facade.running_server import RunningServer
from desktop.facade.service_queries import find_matters
from desktop.services.interface.service import ConnectionTestResult
from desktop.services.registry import get_credential, get_service


class DemoHost:
    """An MCP host for demos. Servers keep running between calls, because a pending write ends with its server."""

    def __init__(self, home: AppEnvironment) -> None:
        self._home, self._stack, self._start_lock = home, ExitStack(), threading.Lock()
        self._servers: dict[object, RunningServer] = {}

    def call(self, name: str, demo: Demo) -> tuple[str, bool]:
        connection = self._home.settings.read().connection(name)
        key = name, connection.prefix, connection.connected_at
        with self._start_lock:
            if key not in self._servers:
                self._servers[key] = self._stack.enter_context(RunningServer(self._home, name, DEMO_CLIENT))
        return self._servers[key].call(demo.tool, dict(demo.arguments))

    def close(self) -> None:
        with self._start_lock:
            self._stack.close()
            self._servers.clear()


def run_connection_test(home: AppEnvironment, name: str) -> ConnectionTestResult:
    connection = home.settings.read().connection(name)
    service, rules = get_service(connection), connection.get_effective_rules(home.read_policy().limits)
    tool, arguments = service.connection_test_call
    is_disabled = tool in rules.tools_off
    with RunningServer(home, name) as server:
        text, is_error = ("", False) if is_disabled else server.call(tool, dict(arguments))
    if is_error:
        raise CasekeyError(text)
    if is_disabled or not (service.has_matters and get_credential(connection).lists_matters):
        return service.trial(None)
    return service.trial(
        [title for matter_id, title in find_matters(home, name).items() if rules.allows_matter(matter_id)]
    )
