"""A server's end of the review channel. It connects on first use, and again after the app restarts."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from desktop.core.access.review_messages import History, Inquire, Listed, Message, Propose

if TYPE_CHECKING:
    from desktop.core.access.review_channel import Channel

RESPONSE_TIMEOUT_SECONDS = 10  # after which the app counts as closed


class ApprovalClient:
    """Both callbacks run on the event loop."""

    def __init__(
        self, state_directory: Path, on_message: Callable[[Message], None], on_disconnect: Callable[[], None]
    ) -> None:
        self._state_directory, self._on_message, self._on_disconnect = state_directory, on_message, on_disconnect
        self._channel: Channel | None = None
        self._last_send: asyncio.Future[None] | None = None
        self._connect_lock = asyncio.Lock()
        self._pending_responses: deque[asyncio.Future[Message | None]] = deque()

    async def send_request(self, message: Propose | Inquire) -> Message | None:
        """Return the app's response, or None if the app is not running."""
        try:
            async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
                async with self._connect_lock:
                    if self._channel is None:
                        await self._connect_channel()
                if self._channel is None:
                    return None
                response: asyncio.Future[Message | None] = asyncio.get_running_loop().create_future()
                self._pending_responses.append(response)
                self._channel.send(message)
                return await response
        except TimeoutError:
            self.close()
            return None

    def send_message(self, message: Message) -> asyncio.Future[None] | None:
        """The returned future completes once `message` would survive this process's exit."""
        self._last_send = asyncio.wrap_future(self._channel.send(message)) if self._channel else None
        return self._last_send

    async def flush(self) -> None:
        if self._last_send:
            await asyncio.wait([self._last_send], timeout=RESPONSE_TIMEOUT_SECONDS)

    def close(self) -> None:
        if channel := self._channel:
            channel.close()
            self._drop_channel(channel)

    async def _connect_channel(self) -> None:
        from desktop.core.access.review_channel import connect  # imported late: most servers never write

        loop = asyncio.get_running_loop()
        connected: asyncio.Future[None] = loop.create_future()

        def adopt_channel(channel: Channel | None) -> None:
            if not connected.done():
                self._channel = channel
                connected.set_result(None)
            elif channel:  # the connection attempt has timed out
                channel.close()

        def call_on_loop(callback: Callable[..., None], *arguments: object) -> None:
            with suppress(RuntimeError):  # the server has ended
                loop.call_soon_threadsafe(callback, *arguments)

        def receive_messages() -> None:
            channel = connect(self._state_directory)
            call_on_loop(adopt_channel, channel)
            if channel:
                channel.receive_all(lambda message: call_on_loop(self._handle_message, channel, message))
                call_on_loop(self._drop_channel, channel)

        threading.Thread(target=receive_messages, daemon=True).start()
        await connected

    def _handle_message(self, channel: Channel, message: Message) -> None:
        if channel is self._channel:
            self._on_message(message)
            if isinstance(message, Listed | History):
                self._resolve_response(message)

    def _drop_channel(self, channel: Channel) -> None:
        if channel is self._channel:
            self._channel = None
            while self._pending_responses:
                self._resolve_response(None)
            self._on_disconnect()

    def _resolve_response(self, message: Message | None) -> None:
        if not (response := self._pending_responses.popleft()).done():
            response.set_result(message)
