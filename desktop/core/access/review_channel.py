"""IPC channel between the servers, which propose and execute writes, and the app, where the user reviews them.

It is a socket in the private state directory (a named pipe on Windows). Both peers authenticate with a key stored in
that directory. The content of a write is never stored.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path
from typing import Any

import msgspec

from desktop.core.access.review_messages import Goodbye, Message

ENDPOINT_FILE_NAME = "approvals.json"
CHANNEL_ERRORS = (OSError, EOFError, AuthenticationError, msgspec.DecodeError)


class ChannelEndpoint(msgspec.Struct):
    address: str
    key: bytes


class Channel:
    """One end of a connection. `send` never blocks, so neither peer can stall the other."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._sender = ThreadPoolExecutor(1)

    def send(self, message: Message) -> Future[None]:
        """Once the future completes, `message` survives this process's exit. It is dropped if the peer disconnected."""
        content = msgspec.json.encode(message)

        def send_content() -> None:
            with suppress(OSError):
                self._connection.send_bytes(content)

        return self._sender.submit(send_content)

    def receive_all(self, on_message: Callable[[Message], object]) -> None:
        """Pass each message to `on_message`, blocking until the peer disconnects."""
        try:
            with suppress(*CHANNEL_ERRORS):
                message = None
                while not isinstance(message, Goodbye):
                    message = msgspec.json.decode(self._connection.recv_bytes(), type=Message)
                    on_message(message)
        finally:
            with suppress(RuntimeError):  # the interpreter is shutting down
                self._sender.submit(self._connection.close)

    def close(self) -> Future[None]:
        """Ask the peer to disconnect, because closing a socket does not wake a thread that is reading it."""
        return self.send(Goodbye())


def connect(state_directory: Path) -> Channel | None:
    """Return None if the app is not running. Blocks indefinitely while the app is unresponsive."""
    try:
        endpoint = msgspec.json.decode((state_directory / ENDPOINT_FILE_NAME).read_bytes(), type=ChannelEndpoint)
        return Channel(Client(endpoint.address, authkey=endpoint.key))
    except CHANNEL_ERRORS:
        return None


def is_app_listening(state_directory: Path, timeout_seconds: float = 10) -> bool:
    has_responded = threading.Event()

    def probe_listener() -> None:
        if channel := connect(state_directory):
            channel.close()
            channel.receive_all(lambda _: None)
            has_responded.set()

    probe_thread = threading.Thread(target=probe_listener, daemon=True)
    probe_thread.start()
    probe_thread.join(timeout_seconds)
    return has_responded.is_set()
