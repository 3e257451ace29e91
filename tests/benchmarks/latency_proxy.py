"""A loopback TCP proxy that adds network latency."""

import queue
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

ROUND_TRIP_SECONDS = 0.040


def _start_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


class LatencyProxy:
    """Uses threads, because an event loop's timers round each one-way delay up to a whole millisecond."""

    def __init__(self, url):
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"{urlsplit(url).scheme}://127.0.0.1:{self._listener.getsockname()[1]}"
        self.bytes_sent = 0  # by clients
        self.open_connections = set()  # the connections that the service has not closed
        _start_thread(self._accept_connections)

    def _accept_connections(self):
        while True:
            _start_thread(self._proxy_connection, self._listener.accept()[0])

    def _proxy_connection(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._port)) as upstream:
            for endpoint in (client, upstream):
                endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.open_connections.add(upstream)
            response_thread = _start_thread(self._forward_data, upstream, client, False)
            self._forward_data(client, upstream, True)
            response_thread.join()

    def _forward_data(self, source, target, is_from_client):
        in_flight = queue.SimpleQueue()
        sender_thread = _start_thread(_send_when_due, in_flight, target)
        # A loopback handshake is instant, so its delay is added to the first bytes, where no client work overlaps it.
        data, handshake_delay = True, ROUND_TRIP_SECONDS if is_from_client else 0
        while data:
            try:
                data = source.recv(1 << 20)
            except OSError:
                data = b""
            if is_from_client:
                self.bytes_sent += len(data)
            in_flight.put((time.monotonic() + handshake_delay + ROUND_TRIP_SECONDS / 2, data))
            handshake_delay = 0
        self.open_connections.discard(source)
        sender_thread.join()


def _send_when_due(in_flight, target):
    with suppress(OSError):
        while True:
            send_time, data = in_flight.get()
            time.sleep(max(send_time - time.monotonic(), 0))
            if not data:
                return target.shutdown(socket.SHUT_WR)
            target.sendall(data)
