"""A minimal MCP client that starts a connection's server as Claude does.

It avoids the SDK's client, whose import takes twice as long as the server's startup.
"""

import itertools
import json
import os
import subprocess
import threading
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from desktop import __version__
from desktop.core.access.tools import SELF_TEST_CLIENT_NAME
from desktop.core.claude.entry import build_server_entry, get_host_environment
from desktop.core.errors import CasekeyError
from desktop.core.state.environment import AppEnvironment

PROTOCOL_VERSION = "2025-11-25"
TIMEOUT_SECONDS = 60
EXIT_TIMEOUT_SECONDS = 2


class RunningServer:
    """A server process with Claude's minimal environment and the root as working directory. Thread-safe."""

    def __init__(self, home: AppEnvironment, name: str, client_name: str = SELF_TEST_CLIENT_NAME) -> None:
        entry = build_server_entry(name, home.state_directory)
        self._prefix = home.settings.read().connection(name).prefix
        self._request_ids, self._send_lock = itertools.count(), threading.Lock()
        self._pending_responses: dict[object, Future[dict[str, Any]]] = {}
        self._exit_message: Future[str] = Future()
        try:
            self._process = subprocess.Popen(
                [entry["command"], *entry["args"]],
                env=get_host_environment(),
                cwd=Path(os.sep).absolute(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # only the parent process handles Ctrl-C
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            raise _create_server_error(str(error)) from None
        self._reader = threading.Thread(target=self._read_responses, daemon=True)
        self._reader.start()
        try:
            client = {"name": client_name, "version": __version__}
            self._send_request("initialize", protocolVersion=PROTOCOL_VERSION, capabilities={}, clientInfo=client)
            self._send_message(method="notifications/initialized")
            self.tools = [tool["name"] for tool in self._send_request("tools/list")["tools"]]
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """Return the text of the tool's result and its `isError` flag."""
        result = self._send_request("tools/call", name=self._prefix + tool, arguments=arguments)
        return "".join(block.get("text", "") for block in result["content"]), result.get("isError", False)

    def close(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._send_lock:
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_TIMEOUT_SECONDS)
        self._process.kill()
        self._reader.join(EXIT_TIMEOUT_SECONDS)

    def _send_request(self, method: str, **params: object) -> dict[str, Any]:
        request_id = next(self._request_ids)
        response = self._pending_responses[request_id] = Future()
        self._send_message(id=request_id, method=method, params=params)
        futures: list[Future[Any]] = [response, self._exit_message]
        wait(futures, TIMEOUT_SECONDS, FIRST_COMPLETED)
        if not response.done():
            raise _create_server_error(
                self._exit_message.result() if self._exit_message.done() else f"No reply to {method}."
            )
        if "result" not in response.result():
            raise _create_server_error(f"{method}: {response.result().get('error')}")
        result: dict[str, Any] = response.result()["result"]
        return result

    def _send_message(self, **message: object) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError), self._send_lock:  # the process exited; the reader thread reports it
            self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self._process.stdin.flush()

    def _read_responses(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                with suppress(ValueError, TypeError, KeyError):  # a notification, or not JSON-RPC
                    message = json.loads(line)
                    self._pending_responses.pop(message["id"]).set_result(message)
        self._exit_message.set_result(f"It ended with exit code {self._process.wait()}.")


def _create_server_error(details: str) -> CasekeyError:
    return CasekeyError(
        "The part of Casekey that Claude starts did not run.",
        "Install Casekey again. If that does not help, ask IT whether security software blocks it.",
        details,
    )
