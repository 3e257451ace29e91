"""Network configuration under Wine: trusted certificate authorities, proxy settings and a loopback proxy."""

import socket
import socketserver
import struct
import threading
import winreg
from contextlib import contextmanager, suppress
from pathlib import Path

CONNECTIONS_KEY = r"Software\Microsoft\Windows\CurrentVersion\Internet Settings\Connections"


@contextmanager
def set_user_registry_value(path, name, value_type, value):
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, path) as key:
        winreg.SetValueEx(key, name, 0, value_type, value)
        try:
            yield
        finally:
            winreg.DeleteValue(key, name)


def set_system_proxy(servers="", exceptions="", script=""):
    """Return a context manager that sets the proxy in the binary format of Internet Options."""
    flags = 1 | (2 if servers else 0) | (4 if script else 0)
    texts = b"".join(struct.pack("<I", len(text)) + text.encode() for text in (servers, exceptions, script))
    settings_blob = struct.pack("<III", 0x46, 0, flags) + texts + bytes(32)
    return set_user_registry_value(CONNECTIONS_KEY, "DefaultConnectionSettings", winreg.REG_BINARY, settings_blob)


def trust_certificate_authority(authority):
    """Write `authority` to the chroot's CA bundle, from which Wine reloads its root store at each process start."""
    assert Path("Z:/checkout").is_dir(), "this would replace a real computer's authorities"
    roots = Path("Z:/etc/ssl/certs/ca-certificates.crt")
    roots.parent.mkdir(parents=True, exist_ok=True)
    authority.cert_pem.write_to_path(roots)


@contextmanager
def run_tunnel_proxy(port):
    """Yield a CONNECT proxy that tunnels to `port` on loopback and records the targets in `requested_hosts`."""

    def forward_data(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    class Tunnel(socketserver.StreamRequestHandler):
        def handle(self):
            proxy.requested_hosts.append(self.rfile.readline().split()[1].decode())
            while self.rfile.readline().strip():
                pass
            with socket.create_connection(("127.0.0.1", port)) as upstream:
                self.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                threading.Thread(target=forward_data, args=(upstream, self.request), daemon=True).start()
                forward_data(self.request, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.daemon_threads, proxy.requested_hosts, proxy.address = True, [], f"127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
