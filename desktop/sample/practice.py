"""Runs the sample Kosmos and Obscura on loopback, in a background thread."""

import asyncio
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Self

import uvicorn
from starlette.types import Receive, Scope, Send

from desktop.sample.kosmos.app import Kosmos
from desktop.sample.obscura.app import Obscura
from desktop.sample.service import Service

KEEP_ALIVE_SECONDS = 75  # as nginx


class _Server(uvicorn.Server):
    """Stops at once when told: uvicorn's own loop polls, then waits for every client to hang up."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.stop: Future[None] = Future()

    async def main_loop(self) -> None:
        await asyncio.wrap_future(self.stop)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # A connection accepted just now would be left open: asyncio needs a few turns to hand it over.
        with suppress(NotImplementedError):  # Windows's event loop accepts in another way
            for listener in sockets or ():
                asyncio.get_running_loop().remove_reader(listener)
        for _ in range(3):
            await asyncio.sleep(0)
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await asyncio.sleep(0)  # lets the aborted connections close their sockets


def _listen() -> socket.socket:
    # asyncio turns Nagle's algorithm off only on sockets that name TCP as their protocol.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # on Windows no accepted socket does; they inherit
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    return listener


class Practice:
    """A context manager. `certificate`, a PEM file with a key and its chain, turns https on."""

    def __init__(self, generation: str = "D", certificate: str | Path | None = None) -> None:
        self.kosmos = Kosmos(generation, certificate)
        self.obscura = Obscura()
        self._certificate = certificate
        self._by_port: dict[int, Service] = {}

    def __enter__(self) -> Self:
        config = uvicorn.Config(
            self._dispatch,
            interface="asgi3",
            ssl_certfile=self._certificate,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            log_config=None,
            access_log=False,
        )
        config.load()  # here, so that a bad certificate is raised to the caller
        listeners = []
        for service in (self.kosmos, self.obscura):
            listeners.append(_listen())
            port = listeners[-1].getsockname()[1]
            service.url = f"{'https' if self._certificate else 'http'}://127.0.0.1:{port}"
            self._by_port[port] = service
        self._server = _Server(config)
        # The sockets already listen, so early callers simply queue until the thread is up.
        self._thread = threading.Thread(target=self._server.run, args=(listeners,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._thread.is_alive():
            self._server.stop.set_result(None)
            self._thread.join()

    async def _dispatch(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(asyncio.CancelledError):  # a reply still pending when the practice stops
            await self._by_port[scope["server"][1]](scope, receive, send)
