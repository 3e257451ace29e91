"""A fake network on loopback: a certificate authority, HTTPS servers and system proxy settings."""

import http.server
import socket
import ssl
import threading
from contextlib import ExitStack, contextmanager

import trustme

from desktop.core.network import system_proxy
from desktop.core.network.proxy_rules import ProxyRules
from tests.support.squid import HOST


@contextmanager
def run_web_server(body=b"", certificate=None):
    """Yield a server that responds to every request with `body` and records the headers in `requests`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append(dict(self.headers))
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


class FakeNetwork(ExitStack):
    """Has no proxy initially. DNS is never queried: only `known_names` resolve, to loopback."""

    def __init__(self, directory, monkeypatch):
        super().__init__()
        self.folder, self.authority, self.ca_file = directory, trustme.CA(), directory / "authority.pem"
        self.authority.cert_pem.write_to_path(self.ca_file)
        self.system, self.known_names = ProxyRules(), {"127.0.0.1"}
        original_getaddrinfo = socket.getaddrinfo

        def resolve_to_loopback(host, *arguments, **options):
            if (host.decode() if isinstance(host, bytes) else host) not in self.known_names:
                raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
            return original_getaddrinfo("127.0.0.1", *arguments, **options)

        monkeypatch.setattr(socket, "getaddrinfo", resolve_to_loopback)
        monkeypatch.setattr(system_proxy, "read_system_rules", lambda: self.system)
        for name in ("https_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)

    def service(self, certificate=None):
        """Start an HTTPS server for HOST, store it in `self.server`, and return its URL."""
        self.server = self.enter_context(run_web_server(certificate=certificate or self.authority.issue_cert(HOST)))
        return f"https://{HOST}:{self.server.server_port}"

    def script(self, body, encoding="utf-8"):
        """Write a PAC script with the function `body` and return its path."""
        file = self.folder / "Office proxy.pac"
        file.write_text(f"// Café\r\nfunction FindProxyForURL(url, host) {{ {body} }}", encoding=encoding)
        return str(file)
