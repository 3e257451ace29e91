"""Tool callers for tests: in-process through a dispatcher, and over a real server's stdio."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import partial

from anyio.from_thread import start_blocking_portal

from desktop.core.claude.entry import build_server_entry, get_host_environment
from desktop.dispatch.authorization import Authorizer
from desktop.dispatch.dispatcher import ToolDispatcher
from desktop.dispatch.sessions import SessionManager
from desktop.services.interface.call import Caller


class DispatcherCaller:
    def __init__(self, portal, home, name):
        self.portal = portal
        self.dispatcher = ToolDispatcher(Authorizer(SessionManager(home, name)))
        self.caller = Caller("test", host="claude-ai")
        self.tools = self.dispatcher.toolset.tools_by_name

    def start(self, tool, /, **arguments):
        """Start a call of `tool` and return its cancellable future."""
        return self.portal.start_task_soon(partial(self.dispatcher.dispatch_call, tool, arguments, self.caller))

    def result(self, tool, /, **arguments):
        return self.start(tool, **arguments).result()

    def __call__(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert not result.is_error, result.text
        return result.text

    def refused(self, tool, /, **arguments):
        result = self.result(tool, **arguments)
        assert result.is_error, result.text
        return result.text


@contextmanager
def open_dispatcher_caller(home, name):
    with start_blocking_portal() as portal:
        caller = DispatcherCaller(portal, home, name)
        try:
            yield caller
        finally:
            portal.call(caller.dispatcher.sessions.close_session)
            portal.call(portal.stop, True)
    caller.dispatcher.close()


class StdioClient:
    """Starts the registered server entry as Claude does, and exchanges newline-delimited JSON-RPC with it."""

    def __init__(self, home, name="kosmos", command=None, **environment):
        entry = build_server_entry(name, home.state_directory)
        self.process = subprocess.Popen(
            command or [entry["command"], *entry["args"]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=get_host_environment() | environment,
            cwd=home.state_directory.anchor,
        )
        self._last_id = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for pipe in (self.process.stdin, self.process.stdout, self.process.stderr):
            with suppress(OSError):
                pipe.close()

    def send(self, message):
        self.process.stdin.write((message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n")
        self.process.stdin.flush()

    def begin(self, method, params=None):
        self._last_id += 1
        self.send({"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params or {}})
        return self._last_id

    def ask(self, method, params=None):
        request_id = self.begin(method, params)
        while (response := json.loads(self.process.stdout.readline())).get("id") != request_id:
            pass
        return response

    def handshake(self, client="claude-ai"):
        initialize_params = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": client, "version": "1"},
        }
        response = self.ask("initialize", initialize_params)
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return response["result"]

    def call(self, tool, /, **arguments):
        """Call `tool` and return `(text, is_error)`."""
        result = self.ask("tools/call", {"name": tool, "arguments": arguments})["result"]
        return result["content"][0]["text"], result.get("isError", False)

    def finish(self):
        """Close the server's stdin, as Claude does, and return its exit code and stderr."""
        _, stderr = self.process.communicate(timeout=60)
        return self.process.returncode, stderr.decode()


def run_casekey(home, *arguments, given=b""):
    command = [sys.executable, "-m", "desktop", "--home", str(home.state_directory), *map(str, arguments)]
    result = subprocess.run(command, input=given if isinstance(given, bytes) else given.encode(), capture_output=True)
    return result.returncode, *(output.decode().replace(os.linesep, "\n") for output in (result.stdout, result.stderr))
