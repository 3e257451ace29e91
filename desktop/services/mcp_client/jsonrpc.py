"""Extraction of the response to one JSON-RPC request from a JSON body or an event stream."""

from typing import Any

import msgspec
from msgspec import Struct

INTERNAL_ERROR = -32603


class JsonRpcError(Struct):
    code: int
    message: str = ""


class JsonRpcResponse(Struct):
    id: int | str | None = None
    result: dict[str, Any] | None = None
    error: JsonRpcError | None = None


def parse_response(content: bytes, request_id: int) -> JsonRpcResponse | None:
    try:
        message = msgspec.json.decode(content, type=JsonRpcResponse)
    except ValueError, RecursionError:
        return None
    if message.error:  # a server that rejects a request before parsing cannot echo its id
        return message if message.id == request_id or not isinstance(message.id, int) else None
    return message if message.result is not None and str(message.id) == str(request_id) else None


class EventStream:
    """https://html.spec.whatwg.org/multipage/server-sent-events.html#event-stream-interpretation"""

    def __init__(self, request_id: int) -> None:
        self.message: JsonRpcResponse | None = None
        self.last_id = ""
        self.retry_seconds = 1.0
        self._request_id = request_id
        self._buffer = bytearray()
        self._data_lines: list[bytearray] = []

    def feed_chunk(self, chunk: bytes) -> bool:
        """Parse `chunk` and return whether the response has arrived. Progress, log and other messages are ignored."""
        self._buffer += chunk
        if b"\n" in chunk:
            *lines, self._buffer = self._buffer.split(b"\n")
            for line in lines:
                self._process_line(line.removesuffix(b"\r"))
        return self.message is not None

    def _process_line(self, line: bytearray) -> None:
        name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        value = value.removeprefix(b" ")
        if not line:
            self.message = self.message or parse_response(b"\n".join(self._data_lines), self._request_id)
            self._data_lines = []
        elif name == b"data":
            self._data_lines.append(value)
        elif name == b"id" and value.isascii():
            self.last_id = value.decode()
        elif name == b"retry" and value.isdigit():
            self.retry_seconds = float(value) / 1000
