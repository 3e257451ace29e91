import asyncio
import dataclasses
import threading
import time
from types import SimpleNamespace

import pytest
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response, StreamingResponse

from desktop.core.errors import StateError
from desktop.core.network import http
from desktop.core.state import diagnostics
from desktop.dispatch import timeouts
from desktop.dispatch.results import ToolResult
from desktop.facade import connect as setup
from desktop.facade.control import revoke_connection, set_paused
from desktop.facade.status import read_status
from desktop.services.interface.call import Caller
from desktop.services.interface.size_limit import SizeLimit
from desktop.services.kosmos import throttle
from desktop.services.kosmos.api import client
from desktop.services.paste import parse_paste

OVERVIEW = {"matter_id": 1, "section": "overview"}
TASK = {"description": "File the reply", "matter_id": 1}


def test_pause_resume_rotate_and_revoke_apply_to_a_running_server(home, practice, call):
    call("read_document", document_id=1)
    set_paused(home, None, True)
    practice.kosmos.requests.clear()
    assert "paused" in call.refused("read_document", document_id=1, offset=40_000)  # not even from the cached snapshot
    assert not practice.kosmos.requests
    set_paused(home, None, False)
    call("read_matter", **OVERVIEW)

    new = practice.kosmos.rotate("partner")
    assert "Kosmos said (HTTP 401)" in call.refused("read_matter", **OVERVIEW)
    assert read_status(home).problem.action == "replace-token"
    setup.rotate_credential(home, "kosmos", setup.validate_replacement(home, "kosmos", parse_paste(new)))
    call("read_matter", **OVERVIEW)
    assert read_status(home).state == "connected"

    revoke_connection(home, "kosmos")
    practice.kosmos.requests.clear()
    assert "revoked" in call.refused("read_matter", **OVERVIEW)
    assert not practice.kosmos.requests


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{", "damaged"),
        (b"", "damaged"),
        (b'{"format": 99}', "newer Casekey"),
        (b'{"format":1,"connections":3}', "damaged"),
    ],
)
def test_unreadable_settings_deny_calls(home, call, content, cause):
    call("read_matter", **OVERVIEW)
    home.settings.path.write_bytes(content)
    assert cause in call.refused("read_matter", **OVERVIEW)


def test_the_token_is_not_sent_to_an_address_edited_into_the_settings(home, practice, call):
    text = home.settings.path.read_text(encoding="utf-8")
    home.settings.path.write_text(text.replace(practice.kosmos.url, practice.obscura.url), encoding="utf-8")
    assert "keychain" in call.refused("read_matter", **OVERVIEW)
    assert not practice.obscura.requests


@pytest.mark.parametrize(
    ("policy", "tool", "arguments", "cause"),
    [
        ({"enabled": False}, "read_matter", OVERVIEW, "switched off by"),
        ({"text": "{not json"}, "read_matter", OVERVIEW, "cannot be read"),
        ({"writes": "off"}, "add_task", TASK, "changes are switched off"),
        ({"writes": "ask"}, "add_task", TASK, "approval"),
        ({"tools_off": ["read_matter"]}, "read_matter", OVERVIEW, "switched off"),
        ({"sections_off": ["overview"]}, "read_matter", OVERVIEW, "switched off"),
        ({"blocked_matters": [1]}, "read_matter", OVERVIEW, "Not found"),
    ],
)
def test_policy_overrides_user_rules_on_the_next_call(call, set_policy, policy, tool, arguments, cause):
    call(tool, **arguments)
    set_policy(**policy)
    assert cause in call.refused(tool, **arguments)


def test_activity_has_ids_and_outcomes_but_no_content(home, call, set_rules):
    call("search_matter", matter_id=1, query="secretword")
    call("read_document", document_id=2)
    saved = call("add_task", description="Secretword task", matter_id=1)
    call.refused("read_matter", matter_id=999, section="tasks")
    call.refused("secretword_tool")
    set_rules(blocked_matters=[2])
    call.refused("matter_brief", matter_id=2)
    rows = home.activity.rows()[::-1]
    assert [(row.action, row.outcome, row.matter_ids, row.record_ids) for row in rows] == [
        ("connect", "done", (), ()),
        ("search_matter", "allowed", (1,), ()),
        ("read_document", "allowed", (1,), ("doc:2",)),
        ("add_task", "allowed", (1,), (saved[1 : saved.index("]")],)),
        ("read_matter", "failed", (999,), ()),
        ("unknown tool", "failed", (), ()),
        ("rules", "done", (), ()),
        ("matter_brief", "denied", (2,), ()),
    ]
    assert (rows[2].client, rows[2].size > 100) == ("test", True)
    assert not [file for file in home.state_directory.glob("activity.db*") if b"ecretword" in file.read_bytes()]


def test_a_write_that_cannot_be_logged_is_not_sent(home, call, list_write_requests, monkeypatch):
    def raise_disk_full(*_, **__):
        raise StateError("The disk is full.")

    monkeypatch.setattr(home.activity, "record", raise_disk_full)
    assert "could not be logged" in call.refused("add_task", **TASK)
    assert not list_write_requests()
    call("read_matter", **OVERVIEW)


async def hang():
    await asyncio.sleep(600)


def create_streaming_response(chunk, pause=0.0, end=None):
    async def generate_chunks():
        while True:
            yield chunk
            await asyncio.sleep(pause)
            if end:
                raise end

    return StreamingResponse(generate_chunks(), media_type="application/json")


FAULTS = {
    "error page": (lambda: HTMLResponse("<h1>Server Error</h1>" * 999, 500), "internal error"),
    "gateway": (lambda: HTMLResponse("<h1>Timeout</h1>", 504), "internal error"),
    "sign-in page": (lambda: HTMLResponse("<h1>Guest Wi-Fi</h1>"), "not as Kosmos"),
    "junk": (lambda: Response(b"\xff\xfe\x00junk"), "cannot read"),
    "other JSON": (lambda: JSONResponse([1, 2]), "cannot read"),
    "bad encoding": (lambda: Response(b"{}", headers={"Content-Encoding": "gzip"}), "broke off"),
    "hang": (hang, "Kosmos took too long"),
    "trickle": (lambda: create_streaming_response(b" ", 0.02), "too long"),
    "reset": (lambda: create_streaming_response(b'{"text": "par', end=ConnectionError()), "broke off"),
    "endless": (lambda: create_streaming_response(b" " * 65536), "more than"),
}


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(timeouts, "CALL_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr("desktop.core.network.connection.MAX_RESPONSE_BYTES", 200_000)
    monkeypatch.setattr(http, "BACKOFF_DELAYS_SECONDS", (0, 0, 0))


@pytest.mark.parametrize("fault", FAULTS)
def test_failed_read_gives_a_short_accurate_error_and_the_next_call_works(
    call, practice, intercept_requests, short_timeouts, fault
):
    respond, cause = FAULTS[fault]
    intercept_requests(respond)
    text = call.refused("read_matter", **OVERVIEW)
    assert cause in text
    assert len(text) < 300
    assert "<h1>" not in text
    practice.kosmos.intercept = None
    call("read_matter", **OVERVIEW)


@pytest.mark.parametrize("fault", FAULTS)
def test_failed_write_has_an_unknown_outcome_and_is_sent_once(
    home, call, intercept_requests, list_write_requests, short_timeouts, fault
):
    intercept_requests(FAULTS[fault][0], "POST")
    assert "outcome is unknown" in call.refused("add_task", **TASK)
    assert len(list_write_requests()) == 1
    assert home.activity.rows()[0].outcome == "sending"


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_no_redirect_is_followed(call, practice, intercept_requests, status):
    intercept_requests(lambda: RedirectResponse(practice.obscura.url, status), "POST")
    assert "elsewhere" in call.refused("add_task", **TASK)
    intercept_requests(lambda: RedirectResponse(practice.obscura.url, status))
    assert "elsewhere" in call.refused("read_matter", **OVERVIEW)
    assert not practice.obscura.requests


def test_503_not_from_the_rate_limiter_is_retried_only_for_a_read(
    call, intercept_requests, list_write_requests, short_timeouts
):
    busy = iter([HTMLResponse("", 503)] * 3)
    intercept_requests(lambda: next(busy, None))
    call("read_matter", **OVERVIEW)
    intercept_requests(lambda: HTMLResponse("", 503), "POST")
    assert "outcome is unknown" in call.refused("add_task", **TASK)
    assert len(list_write_requests()) == 1


def test_echoed_token_is_redacted(call, practice, intercept_requests):
    token = practice.kosmos.token("partner")
    for response in (JSONResponse({"error": f"Bad {token}"}, 401), JSONResponse({"matter": "", "text": token})):
        intercept_requests(lambda response=response: response)
        text = call.result("read_matter", **OVERVIEW).text
        assert token not in text
        assert "[token]" in text


def test_calls_share_connections_send_no_cookie_and_run_concurrently(call, practice):
    ports, cookies, barrier = set(), set(), asyncio.Barrier(6)

    async def intercept(request):
        ports.add(request.client.port)
        cookies.add(request.headers.get("cookie"))
        await barrier.wait()  # the barrier needs six concurrent requests
        return JSONResponse({"matter": "M", "text": "T"}, headers={"Set-Cookie": "sessionid=1; Path=/"})

    practice.kosmos.intercept = intercept
    for _ in range(3):
        call("matter_brief", matter_id=1)
    assert (len(ports), cookies) == (6, {None})


def test_an_unreachable_service_shows_in_the_status_until_a_call_succeeds(home, call, intercept_requests, practice):
    intercept_requests(lambda: HTMLResponse("<h1>Guest Wi-Fi</h1>"))
    call.refused("read_matter", **OVERVIEW)
    assert read_status(home).state == "attention"
    assert "connection fault" in diagnostics.read_last_lines(home.state_directory)[-1]
    practice.kosmos.intercept = None
    call("read_matter", **OVERVIEW)
    assert read_status(home).state == "connected"
    practice.__exit__()
    assert "VPN" in call.refused("add_task", description="Never sent")


def test_new_features_are_detected_after_a_call(home, practice, connect, open_dispatcher, monkeypatch):
    practice.kosmos.generation = "B"
    call = open_dispatcher(connect())
    practice.kosmos.generation = "C3"
    monkeypatch.setattr("desktop.dispatch.sessions.PROBE_INTERVAL_SECONDS", 0)
    call("read_matter", **OVERVIEW)
    while not home.settings.read().connection("kosmos").abilities.user:
        time.sleep(0.01)
    assert "add_event" in open_dispatcher().tools


def test_rate_limited_writes_are_not_sent_after_a_revoke(home, call, list_write_requests, monkeypatch):
    waiting, release = threading.Semaphore(0), asyncio.Event()

    async def block_until_released(_):
        waiting.release()
        await release.wait()

    monkeypatch.setattr(client.KosmosClient, "acquire_slot", block_until_released)
    results = [call.start("add_task", description=f"Queued {number}") for number in range(5)]
    for _ in results:
        waiting.acquire()
    revoke_connection(home, "kosmos")
    call.portal.call(release.set)
    assert all("revoked" in result.result().text for result in results)
    assert not list_write_requests()


def test_in_flight_read_is_withheld_after_a_new_restriction(call, set_rules, intercept_requests):
    intercept_requests(lambda: set_rules(blocked_matters=[1]))
    assert "Not found" in call.refused("read_matter", **OVERVIEW)


def test_internal_error_is_logged_without_its_message(home, call, monkeypatch):
    def fail(*_):
        raise ValueError("secretword")

    monkeypatch.setattr(client, "_decode_response", fail)
    output = call.refused("read_matter", **OVERVIEW) + diagnostics.read_last_lines(home.state_directory)[-1]
    assert (output.count("internal error"), "secretword" in output) == (2, False)


def test_result_over_the_size_limit_is_truncated_with_a_marker():
    assert [ToolResult("x" * size).truncate_text(SizeLimit(300)).text for size in (299, 300)] == ["x" * 299, "x" * 300]
    truncated = ToolResult("x" * 301).truncate_text(SizeLimit(300)).text
    assert (len(truncated), truncated[0], "all 301 characters" in truncated) == (300, "x", True)


def test_each_access_switch_has_its_own_denial_reason(call, set_rules):
    call.caller = Caller("reader", read_only=True)
    assert "may only read" in call.refused("add_task", **TASK)
    call.caller = Caller("writer")
    set_rules(writes="off", tools_off=["read_document"], sections_off=["tasks", "conversations"])
    call("read_matter", **OVERVIEW)
    assert call.refused("read_document", document_id=2) == "read_document is switched off in Casekey."
    assert "and so is find_in_document" in call.refused("find_in_document", document_id=2, query="roof")
    assert "conversations section" in call.refused("read_conversation", matter_id=1, conversation_id=1)


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ({"tools_off": ["read_document"]}, "tool off"),
        ({"sections_off": ["documents"]}, "section off"),
        ({"blocked_documents": [2]}, "wall"),
    ],
)
def test_denial_is_logged_with_its_reason_and_record_ids(home, call, set_rules, rules, reason):
    set_rules(**rules)
    call.refused("read_document", document_id=2)
    row = home.activity.rows()[0]
    assert (row.outcome, row.detail, row.record_ids) == ("denied", reason, ("doc:2",))


def test_a_denial_of_all_access_is_logged_with_its_reason(home, call, set_policy):
    for deny, reason in (
        (lambda: set_paused(home, None, True), "pause"),
        (lambda: set_policy(enabled=False), "policy"),
        (lambda: revoke_connection(home, "kosmos"), "revoked"),
    ):
        deny()
        call.refused("read_matter", **OVERVIEW)
        assert home.activity.rows()[0].detail == reason


def test_record_denied_by_its_arguments_is_not_fetched(call, practice, set_rules):
    set_rules(blocked_matters=[2], sections_off=["tasks"])
    practice.kosmos.requests.clear()
    assert "tasks section" in call.refused("read_matter", matter_id=1, section="tasks")
    assert "Not found" in call.refused("add_task", description="Walled", matter_id=2)
    assert not practice.kosmos.requests


def test_record_arguments_are_authorized_and_logged_independently_of_the_tool(home, call, set_rules):
    async def run_without_checks(*_):
        return "Its text"

    set_rules(blocked_documents=[2], sections_off=["tasks"])
    call.dispatcher.toolset.find_tool = lambda name, _: dataclasses.replace(call.tools[name], run=run_without_checks)
    assert call("read_document", document_id=3) == "Its text"
    assert home.activity.rows()[0].record_ids == ("doc:3",)
    assert "tasks section" in call.refused("read_matter", matter_id=1, section="tasks")
    assert "Not found" in call.refused("read_document", document_id=2)


@pytest.mark.generation("A")
def test_removed_route_is_detected_immediately(home, call, practice):
    practice.kosmos.generation = "B"
    assert "upgraded" in call.refused("list_library")
    assert "notes" not in home.settings.read().connection("kosmos").abilities.features


def test_requests_stay_under_the_shared_rate_limit(monkeypatch):
    clock, sent = [1000.0], []

    async def sleep(seconds):
        clock[0] += max(seconds, 0)

    async def run():
        turns = throttle.RateLimiter("https://127.0.0.1:1")
        for _ in range(100):
            await turns.acquire_slot()
            sent.append(clock[0])

    monkeypatch.setattr(throttle, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(throttle, "asyncio", SimpleNamespace(sleep=sleep, Lock=asyncio.Lock))
    asyncio.run(run())
    assert sent[11] == sent[0]  # the burst allowance covers two briefs
    assert all(sum(start <= timestamp < start + 1 for timestamp in sent) <= 20 for start in sent)
    assert sent[-1] - sent[0] > 8
