"""A public OAuth client with PKCE and a loopback callback, as Casekey registers one."""

import base64
import hashlib
import queue
import secrets
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

CONSENT_TIMEOUT_SECONDS = 300


@contextmanager
def serve_callback():
    """Yield a redirect URI on a free loopback port, and a queue of the queries that it receives."""
    queries = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(b"You can close this tab.")
            if url.path == "/callback":
                queries.put(dict(parse_qsl(url.query)))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/callback", queries
        finally:
            server.shutdown()


class OAuthClient:
    def __init__(self, target):
        self._target = target
        # No port: a loopback redirect must match on any port.
        metadata = {"client_name": "Casekey contract tests", "redirect_uris": ["http://127.0.0.1/callback"]}
        response = target.http.send_request("POST", "/mcp/oauth/register", json=metadata)
        assert response.status_code == 201, response.text
        self.registration = response.json()

    def post_form(self, endpoint, **form):
        form = {"client_id": self.registration["client_id"], **form}
        return self._target.http.send_request("POST", f"/mcp/oauth/{endpoint}", data=form)

    def get_authorization_code_form(self):
        """Get the user's consent in the browser, and return the form that exchanges the code."""
        url, verifier, state = self._target.settings.url, secrets.token_urlsafe(48), secrets.token_urlsafe(8)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
        with serve_callback() as (redirect_uri, queries):
            common = {"redirect_uri": redirect_uri, "resource": f"{url}/mcp"}
            query = {"client_id": self.registration["client_id"], "response_type": "code", "state": state}
            query |= {"code_challenge": challenge, "code_challenge_method": "S256", **common}
            self._target.open_browser(f"{url}/mcp/oauth/authorize?{urlencode(query)}")
            try:
                callback = queries.get(timeout=CONSENT_TIMEOUT_SECONDS)
            except queue.Empty:
                pytest.exit(f"No consent was given in the browser within {CONSENT_TIMEOUT_SECONDS} s.", returncode=1)
        assert (callback.get("error"), callback["state"], callback["iss"]) == (None, state, url)
        return {"grant_type": "authorization_code", "code": callback["code"], "code_verifier": verifier, **common}

    def issue_tokens(self):
        return self.post_form("token", **self.get_authorization_code_form()).raise_for_status().json()

    def refresh_tokens(self, tokens):
        return self.post_form("token", grant_type="refresh_token", refresh_token=tokens["refresh_token"])
