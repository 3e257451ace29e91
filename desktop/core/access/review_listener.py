"""The app's end of the review channel: authenticates servers and forwards their messages to the `ReviewList`."""

import os
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Client, Listener, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any

import msgspec

from desktop.core.access.review_channel import CHANNEL_ERRORS, ENDPOINT_FILE_NAME, Channel, ChannelEndpoint
from desktop.core.access.review_list import ReviewList
from desktop.core.system.files import ensure_private_directory, translate_save_errors, write_atomically

MAX_SOCKET_PATH_BYTES = 103  # the macOS limit


class ReviewListener:
    def __init__(self, state_directory: Path, changes: ReviewList) -> None:
        self._changes = changes
        self._servers: set[Channel] = set()
        self._is_closed = False
        with translate_save_errors("its approval channel"), ExitStack() as exit_stack:
            self._endpoint = ChannelEndpoint(
                _create_address(ensure_private_directory(state_directory), exit_stack), os.urandom(32)
            )
            self._listener = exit_stack.enter_context(Listener(self._endpoint.address, backlog=32))
            write_atomically(state_directory / ENDPOINT_FILE_NAME, msgspec.json.encode(self._endpoint))
            exit_stack.callback((state_directory / ENDPOINT_FILE_NAME).unlink)
            self._exit_stack = exit_stack.pop_all()
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        for server in list(self._servers):
            server.close()
        with suppress(OSError):
            Client(self._endpoint.address).close()  # wakes the accepting thread
        with suppress(OSError):
            self._exit_stack.close()

    def _accept_connections(self) -> None:
        while not self._is_closed:
            with suppress(OSError):
                threading.Thread(target=self._serve_connection, args=(self._listener.accept(),), daemon=True).start()

    def _serve_connection(self, connection: Any) -> None:
        try:
            deliver_challenge(connection, self._endpoint.key)
            answer_challenge(connection, self._endpoint.key)
        except CHANNEL_ERRORS:
            connection.close()
            return
        self._servers.add(server := Channel(connection))
        if self._is_closed:
            server.close()
        server.receive_all(partial(self._changes.receive, server))
        self._servers.discard(server)
        if not self._is_closed:
            self._changes.server_ended(server)


def _create_address(state_directory: Path, exit_stack: ExitStack) -> str:
    if sys.platform == "win32":
        return rf"\\.\pipe\casekey-{os.urandom(12).hex()}"
    socket_path = state_directory / "approvals.sock"
    if len(os.fsencode(socket_path)) > MAX_SOCKET_PATH_BYTES:
        temporary_directory = tempfile.TemporaryDirectory(
            prefix="casekey-", dir="/tmp"
        )  # TMPDIR may be too long as well
        socket_path = Path(exit_stack.enter_context(temporary_directory)) / socket_path.name
    socket_path.unlink(missing_ok=True)  # stale after a crash; only one app runs per state directory
    return str(socket_path)
