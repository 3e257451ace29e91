import asyncio
import logging
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, aclosing
from pathlib import Path

import pytest
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from desktop.core.errors import (
    AccessDeniedError,
    CasekeyError,
    ServiceError,
    TokenRejectedError,
    UnreachableError,
    UntrustedCertificateError,
    WrongServiceError,
)
from desktop.core.network.route import Network
from desktop.core.state.keychain import MAX_SECRET_LENGTH
from desktop.core.state.keychain_records import remove_connection
from desktop.core.state.secrets import begin_secret_update, read_secret
from desktop.core.state.settings import Connection
from desktop.sample import nginx
from desktop.sample.practice import Practice
from desktop.sample_home import create_sample_home
from desktop.services.kosmos.oauth import grant as grant_module
from desktop.services.kosmos.oauth.grant import (
    SignInCancelledError,
    get_access_token,
    is_expiring,
    refresh_connection,
    revoke_at_server,
    sign_in,
)
from desktop.services.kosmos.oauth.remote import OAuthServerClient
from desktop.services.mcp_client.client import RemoteServer
from tests.services.mcp_client.faults import abort_connection

TOKEN_PATH = "/mcp/oauth/token"
BROWSER_LOGGERS = ("httpx", "httpcore")  # used by the sample's fake browser
ENDPOINTS = ["issuer", *(f"{n}_endpoint" for n in ("authorization", "registration", "token", "revocation"))]


@pytest.fixture
def kosmos(practice):
    return practice.kosmos


@pytest.fixture
def home(tmp_path):
    return create_sample_home(tmp_path / "home")


@pytest.fixture
def connection(kosmos, home):
    secret = sign_in(kosmos.url, Network(), kosmos.consent)
    with begin_secret_update(home, kosmos.url) as save_secret:
        return save_secret(secret, lambda _: Connection("kosmos", "kosmos", kosmos.url, "", signed_in=True))


def is_secret_accepted(url, secret):
    async def list_tools():
        server = RemoteServer("Kosmos", url + "/mcp", Network(), get_access_token(secret))
        try:
            return "find_matter" in [tool["name"] for tool in await server.list_tools()]
        except TokenRejectedError:
            return False
        finally:
            await server.aclose()

    return asyncio.run(list_tools())


def intercept_path(kosmos, path, respond):
    async def intercept_request(request):
        return respond(request) if request.url.path.startswith(path) else None

    kosmos.intercept = intercept_request


def fail_on_browser_open(url):
    pytest.fail("The browser was opened.")


def test_sign_in_use_and_revoke(kosmos, caplog):
    caplog.set_level(logging.DEBUG)
    secret, other = (sign_in(kosmos.url, Network(), kosmos.consent) for _ in range(2))
    assert len(secret) < MAX_SECRET_LENGTH
    assert [client.name for client in kosmos.oauth.clients.values()] == ["Casekey", "Casekey"]
    assert is_secret_accepted(kosmos.url, secret)
    revoke_at_server(kosmos.url, Network(), secret)
    assert not is_secret_accepted(kosmos.url, secret)
    assert is_secret_accepted(kosmos.url, other)
    log_text = "".join(
        record.getMessage() for record in caplog.records if record.name.split(".")[0] not in BROWSER_LOGGERS
    )
    assert not any(prefix in log_text for prefix in ("kma_", "kmr_", "kmc_"))


def test_sign_in_with_a_private_certificate(certificate, trusting_network):
    with Practice("C2", certificate) as practice:
        kosmos = practice.kosmos
        with pytest.raises(UntrustedCertificateError):
            sign_in(kosmos.url, Network(), fail_on_browser_open)
        secret = sign_in(kosmos.url, trusting_network, kosmos.consent)
        with pytest.raises(UntrustedCertificateError):
            revoke_at_server(kosmos.url, Network(), secret)
        assert len(kosmos.oauth.connections) == 1


def test_declined_consent_raises(kosmos):
    with pytest.raises(CasekeyError, match="declined"):
        sign_in(kosmos.url, Network(), lambda url: kosmos.consent(url, allow=False))


def test_sign_in_times_out(kosmos, monkeypatch):
    monkeypatch.setattr(grant_module, "SIGN_IN_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(CasekeyError, match="not finished in time"):
        sign_in(kosmos.url, Network(), lambda url: None)


def test_sign_in_can_be_cancelled(kosmos):
    cancel = threading.Event()
    with pytest.raises(SignInCancelledError):
        sign_in(kosmos.url, Network(), lambda url: cancel.set(), cancel)


def test_cancellation_during_token_exchange_revokes_the_grant(kosmos):
    cancel = threading.Event()

    async def intercept_request(request):
        if request.url.path == TOKEN_PATH:
            cancel.set()
            await asyncio.sleep(0.2)

    kosmos.intercept = intercept_request
    with pytest.raises(SignInCancelledError):
        sign_in(kosmos.url, Network(), kosmos.consent, cancel)
    assert kosmos.requests[-1] == ("POST", "/mcp/oauth/revoke")
    assert not kosmos.oauth.connections


def test_browser_launch_failure_raises(kosmos):
    def raise_file_not_found(url):
        raise FileNotFoundError

    with pytest.raises(CasekeyError, match="could not open your browser"):
        sign_in(kosmos.url, Network(), raise_file_not_found)


def test_kosmos_without_mcp_raises_wrong_service():
    with Practice("B") as practice, pytest.raises(WrongServiceError, match="does not offer browser sign-in"):
        sign_in(practice.kosmos.url, Network(), fail_on_browser_open)


@pytest.mark.parametrize("path", ["/.well-known/", "/.well-known/oauth-authorization-server"])
@pytest.mark.parametrize("response", [HTMLResponse("<h1>Forbidden</h1>", 403), RedirectResponse("/login/")])
def test_blocked_well_known_path_raises_wrong_service(kosmos, path, response):
    intercept_path(kosmos, path, lambda _: response)
    with pytest.raises(WrongServiceError, match=r"/\.well-known/"):
        sign_in(kosmos.url, Network(), fail_on_browser_open)
    assert ("GET", "/login/") not in kosmos.requests


@pytest.mark.parametrize("field", ENDPOINTS)
def test_cross_origin_endpoint_is_reported_and_not_contacted(practice, kosmos, field):
    metadata = dict.fromkeys(ENDPOINTS, kosmos.url) | {field: f"{practice.obscura.url}/oauth"}
    intercept_path(kosmos, "/.well-known/oauth-authorization-server", lambda _: JSONResponse(metadata))
    with pytest.raises(WrongServiceError, match=f"{practice.obscura.url}\\. .*paste that address instead"):
        sign_in(kosmos.url, Network(), fail_on_browser_open)
    assert not practice.obscura.requests


def test_cross_origin_challenge_is_not_followed(practice, kosmos):
    challenge = {"WWW-Authenticate": f'Bearer resource_metadata="{practice.obscura.url}/metadata"'}
    intercept_path(kosmos, "/mcp", lambda _: Response(status_code=401, headers=challenge))
    with pytest.raises(WrongServiceError, match=practice.obscura.url):
        sign_in(kosmos.url, Network(), fail_on_browser_open)
    assert not practice.obscura.requests


def test_host_alias_error_names_the_canonical_url(kosmos):
    with pytest.raises(WrongServiceError, match=kosmos.url):
        sign_in(kosmos.url.replace("127.0.0.1", "localhost"), Network(), fail_on_browser_open)


def test_rate_limited_registration_raises(kosmos):
    intercept_path(kosmos, "/mcp/oauth/register", lambda _: JSONResponse({"error": "too_many_requests"}, 429))
    with pytest.raises(ServiceError, match="busy"):
        sign_in(kosmos.url, Network(), fail_on_browser_open)


@pytest.mark.parametrize(("lifetime", "fresh_at", "expiring_at"), [(3600, 3400, 3500), (100, 20, 51)])
def test_expiry_is_detected_in_advance(kosmos, monkeypatch, lifetime, fresh_at, expiring_at):
    kosmos.oauth.access_seconds = lifetime
    secret, now = sign_in(kosmos.url, Network(), kosmos.consent), time.time()
    monkeypatch.setattr(time, "time", lambda: now + fresh_at)
    assert not is_expiring(secret)
    monkeypatch.setattr(time, "time", lambda: now + expiring_at)
    assert is_expiring(secret)


def test_non_oauth_secret_is_rejected():
    with pytest.raises(TokenRejectedError):
        get_access_token("a-pasted-token")


def test_refresh_is_stored_and_not_repeated(kosmos, home, connection):
    old = read_secret(home, connection)
    refreshed_connection = refresh_connection(home, connection)
    kosmos.requests.clear()
    assert refresh_connection(home, connection) == refreshed_connection == home.settings.read().connection("kosmos")
    assert not kosmos.requests
    assert get_access_token(read_secret(home, refreshed_connection)) != get_access_token(old)
    assert is_secret_accepted(kosmos.url, read_secret(home, refreshed_connection))


def test_grant_revoked_at_kosmos_requires_sign_in(kosmos, home, connection):
    kosmos.oauth.connections.clear()
    with pytest.raises(TokenRejectedError, match="Sign in again"):
        refresh_connection(home, connection)


@pytest.mark.parametrize(
    "respond",
    [
        abort_connection,
        lambda _: HTMLResponse("<h1>Back soon</h1>"),
        lambda _: HTMLResponse("<h1>Bad gateway</h1>", 502),
        lambda _: RedirectResponse("/elsewhere", 307),
    ],
)
def test_a_failed_refresh_keeps_the_old_secret(kosmos, home, connection, respond):
    intercept_path(kosmos, TOKEN_PATH, respond)
    with pytest.raises(ServiceError) as failure:
        refresh_connection(home, connection)
    assert not isinstance(failure.value, TokenRejectedError)
    assert ("POST", "/elsewhere") not in kosmos.requests
    assert home.settings.read().connection("kosmos") == connection
    kosmos.intercept = None
    assert is_secret_accepted(kosmos.url, read_secret(home, refresh_connection(home, connection)))


def test_lost_refresh_response_is_retried_within_the_reuse_window(kosmos, home, connection):
    async def intercept_request(request):
        await request.body()
        kosmos.intercept = None
        abort_connection(request)  # Kosmos still consumes the refresh token

    kosmos.intercept = intercept_request
    kosmos.requests.clear()
    refreshed_connection = refresh_connection(home, connection)
    assert list(kosmos.requests) == [("POST", TOKEN_PATH)] * 2
    assert is_secret_accepted(kosmos.url, read_secret(home, refreshed_connection))


@pytest.mark.parametrize("failure_mode", ["502", "504", "drop"])
def test_refresh_recovers_from_a_lost_response(kosmos, home, connection, failure_mode):
    kosmos.lose_reply(f"POST {TOKEN_PATH}", failure_mode)
    assert is_secret_accepted(kosmos.url, read_secret(home, refresh_connection(home, connection)))


def test_refresh_timeout_exceeds_the_kosmos_timeout_and_is_retried(kosmos, home, connection, monkeypatch):
    # Kosmos times out after 30 s, and allows token reuse for 60 s.
    assert 30 < grant_module.READ_TIMEOUT_SECONDS < 60
    monkeypatch.setattr(grant_module, "READ_TIMEOUT_SECONDS", 0.2)

    async def hang_request(_):
        kosmos.intercept, grant_module.READ_TIMEOUT_SECONDS = None, 30
        await asyncio.sleep(600)

    kosmos.intercept = hang_request
    assert is_secret_accepted(kosmos.url, read_secret(home, refresh_connection(home, connection)))


def test_refresh_is_retried_after_rate_limiting(kosmos, home, connection):
    pages = [nginx.error_page(503)] * 3
    intercept_path(kosmos, TOKEN_PATH, lambda _: pages.pop() if pages else None)
    assert is_secret_accepted(kosmos.url, read_secret(home, refresh_connection(home, connection)))


def add_task(home, connection, secret):
    async def call_add_task():
        async with aclosing(OAuthServerClient(home, connection, secret)) as server:
            return await server.call_tool("add_task", {"description": "Call the roofer"}, writing=True)

    return asyncio.run(call_add_task())


@pytest.mark.parametrize("renewed_elsewhere", [False, True])
def test_write_succeeds_after_early_access_token_expiry(kosmos, home, connection, renewed_elsewhere):
    secrets = [read_secret(home, connection)]
    if renewed_elsewhere:
        secrets.append(read_secret(home, refresh_connection(home, connection)))
    expired_headers = [f"Bearer {get_access_token(secret)}" for secret in secrets]

    async def reject_token(request):
        if request.headers.get("authorization") in expired_headers and (await request.json())["method"] == "tools/call":
            return JSONResponse({"error": "invalid_token"}, 401)
        return None

    kosmos.intercept, task_count = reject_token, len(kosmos.data.tasks)
    assert not add_task(home, connection, secrets[0]).is_error
    assert len(kosmos.data.tasks) == task_count + 1


def test_valid_token_is_used_after_a_failed_early_refresh(kosmos, home, connection, monkeypatch):
    monkeypatch.setattr("desktop.services.kosmos.oauth.remote.is_expiring", lambda _: True)
    intercept_path(kosmos, TOKEN_PATH, lambda _: nginx.error_page(502))
    assert not add_task(home, connection, read_secret(home, connection)).is_error


def test_repeated_401_ends_the_sign_in(kosmos, home, connection):
    async def reject_token(request):
        return JSONResponse({"error": "invalid_token"}, 401) if request.url.path == "/mcp" else None

    kosmos.intercept = reject_token
    with pytest.raises(TokenRejectedError, match="sign-in has ended"):
        add_task(home, connection, read_secret(home, connection))


def test_revoked_during_a_refresh_leaves_no_grant(kosmos, home, connection):
    def revoke_connection(_):
        home.settings.update_settings(lambda settings: remove_connection(settings, "kosmos"))

    intercept_path(kosmos, TOKEN_PATH, revoke_connection)
    with pytest.raises(AccessDeniedError, match="revoked"):
        refresh_connection(home, connection)
    assert not kosmos.oauth.connections
    assert not list((home.state_directory / "sample-tokens").iterdir())
    kosmos.requests.clear()
    with pytest.raises(AccessDeniedError, match="revoked"):
        refresh_connection(home, connection)
    assert not kosmos.requests


def test_failed_revocation_raises():
    with Practice("C2") as practice:
        kosmos = practice.kosmos
        secret = sign_in(kosmos.url, Network(), kosmos.consent)
        intercept_path(kosmos, "/mcp/oauth/revoke", lambda _: HTMLResponse("<h1>Error</h1>", 500))
        with pytest.raises(ServiceError):
            revoke_at_server(kosmos.url, Network(), secret)
    with pytest.raises(UnreachableError):
        revoke_at_server(kosmos.url, Network(), secret)


REFRESH_SCRIPT = """
import sys
from pathlib import Path
from desktop.main import open_home
from desktop.services.kosmos.oauth.grant import refresh_connection

home = open_home(Path(sys.argv[1]))
connection = home.settings.read().connection("kosmos")
print(connection.secret_id, flush=True)
for _ in sys.stdin:
    connection = refresh_connection(home, connection)
    print(connection.secret_id, flush=True)
"""


def test_concurrent_processes_use_each_refresh_token_once(kosmos, home, connection):
    kosmos.oauth.reuse_seconds = 0
    kosmos.requests.clear()
    round_count, ids = 15, set()
    command = [sys.executable, "-c", REFRESH_SCRIPT, home.state_directory]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with ExitStack() as stack:
        root = Path(__file__).parents[3]
        processes = [stack.enter_context(subprocess.Popen(command, cwd=root, **pipes)) for _ in range(4)]
        assert {process.stdout.readline().strip().decode() for process in processes} == {connection.secret_id}
        for _ in range(round_count):
            for process in processes:
                process.stdin.write(b"go\n")
            [secret_id] = {process.stdout.readline() for process in processes}
            ids.add(secret_id)
    assert len(ids) == round_count
    assert list(kosmos.requests) == [("POST", TOKEN_PATH)] * round_count
    assert is_secret_accepted(kosmos.url, read_secret(home, home.settings.read().connection("kosmos")))
    assert len(list((home.state_directory / "sample-tokens").iterdir())) == 1
