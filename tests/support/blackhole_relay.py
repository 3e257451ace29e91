"""A loopback TCP relay that can blackhole its connections, as after sleep, a VPN change or a Wi-Fi change."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class BlackholeRelay:
    """A context manager; clients connect to `url`. It passes TLS through, and can also front a proxy."""

    def __init__(self, url):
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"{urlsplit(url).scheme}://127.0.0.1:{self._listener.getsockname()[1]}"
        self.connections = 0  # accepted so far
        self.bytes_sent = 0  # by clients, whether or not they were passed on
        self._blackholed_count = 0
        self._sockets, self._threads = [], []
        self._is_closing = False
        self._accept_thread = threading.Thread(target=self._accept_connections, daemon=True)
        self._accept_thread.start()

    def forget(self):
        """Drop all traffic on existing connections in both directions, without closing them. New ones are relayed."""
        self._blackholed_count = self.connections

    def stop_listening(self):
        """New connections are refused from now on."""
        if not self._is_closing:
            self._is_closing = True
            socket.create_connection(self._listener.getsockname()).close()  # wakes accept() on every system
            self._accept_thread.join()
            self._listener.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop_listening()
        for endpoint in self._sockets:
            with suppress(OSError):
                endpoint.shutdown(socket.SHUT_RDWR)
            endpoint.close()
        for thread in self._threads:
            thread.join()

    def _accept_connections(self):
        while True:
            client, _ = self._listener.accept()
            if self._is_closing:
                return client.close()
            try:
                upstream = socket.create_connection(("127.0.0.1", self._port))
            except OSError:
                client.close()
                continue
            self.connections += 1
            self._sockets += client, upstream
            for source, target in ((client, upstream), (upstream, client)):
                target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                arguments = source, target, self.connections, source is client
                self._threads.append(threading.Thread(target=self._forward_data, args=arguments, daemon=True))
                self._threads[-1].start()

    def _forward_data(self, source, target, connection_number, is_from_client):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if is_from_client:
                    self.bytes_sent += len(data)
                if connection_number > self._blackholed_count:
                    target.sendall(data)
        if connection_number > self._blackholed_count:
            with suppress(OSError):
                target.shutdown(socket.SHUT_WR)
