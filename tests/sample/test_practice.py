import asyncio
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import httpx
import pytest
import trustme
from starlette.responses import Response

from desktop.sample import seed
from desktop.sample.practice import Practice


def test_https_with_a_certificate(tmp_path):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "sample.pem")
    with Practice(certificate=tmp_path / "sample.pem") as practice:
        assert practice.obscura.url.startswith("https://127.0.0.1:")
        reply = httpx.get(practice.kosmos.url + "/health/live/", verify=trust, trust_env=False, timeout=None)
        assert reply.json() == {"status": "ok"}
        assert practice.kosmos.consent(practice.kosmos.url + "/mcp/oauth/authorize").status_code == 400


def test_stopping_ends_a_reply_that_hangs(client):
    arrived = threading.Event()

    async def hang(request):
        arrived.set()
        await asyncio.Event().wait()

    with ThreadPoolExecutor() as pool:
        with Practice() as practice:
            practice.kosmos.intercept = hang
            pending = pool.submit(client(practice.kosmos).get, "/health/live/", timeout=None)
            arrived.wait()
        assert isinstance(pending.exception(), httpx.TransportError)


def test_connections_are_kept_and_do_not_wait_on_nagle(practice, browser):
    for _ in range(3):
        browser.get("/health/live/")
    (connection,) = practice._server.server_state.connections
    assert connection.transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_an_intercept_may_answer_or_read_and_pass(kosmos, paralegal):
    async def busy_once(request):
        await request.body()
        return Response(status_code=503) if len(kosmos.requests) == 1 else None

    kosmos.intercept = busy_once
    replies = [paralegal.post("/case/api/tasks/", json={"description": "Call back"}) for _ in range(2)]
    assert [reply.status_code for reply in replies] == [503, 201]
    assert list(kosmos.requests) == [("POST", "/case/api/tasks/")] * 2


def test_practices_share_no_data(kosmos):
    kosmos.data.users["paralegal"].hidden_matters.clear()
    assert Practice().kosmos.data.users["paralegal"].hidden_matters == [17]


def test_unknown_names_are_refused(kosmos):
    with pytest.raises(ValueError, match="generation"):
        kosmos.generation = "Z"
    with pytest.raises(ValueError, match="user"):
        kosmos.token("judge")


@pytest.mark.parametrize("today", [date(2027, 1, 4) + timedelta(days=n) for n in range(7)])
def test_dates_are_consecutive_working_days(today):
    around = [today + timedelta(days=n) for n in range(-21, 22)]
    before = [day for day in around if day.weekday() < 5 and day < today]
    after = [day for day in around if day.weekday() < 5 and day >= today]
    assert [seed.working_day(n, today) for n in range(-10, 10)] == before[-10:] + after[:10]
