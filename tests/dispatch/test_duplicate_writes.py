"""A write with a lost response is not repeated without approval, and a rate-limited write is saved once."""

import asyncio
import datetime as dt
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest
from starlette.responses import JSONResponse

from desktop.core.network import http
from desktop.core.network.route import Route
from desktop.dispatch.recorder import ActivityRecorder
from desktop.facade.control import update_rules
from desktop.sample import nginx
from desktop.services.kosmos import backend
from tests.support.callers import StdioClient
from tests.support.firm_date import set_firm_date
from tests.support.leaks import find_files_containing
from tests.support.lost_responses import VERDICT_NOT_FOUND, VERDICT_SAVED, WRITE_CASES, backdate_journal_entries

NOT_SENT = "Not sent again"


@pytest.mark.parametrize("tool", WRITE_CASES)
def test_duplicate_through_another_server_is_blocked_for_a_day(home, writer, tool):
    first, second = writer(tool), writer(tool)
    assert first.lose(False) == VERDICT_NOT_FOUND
    backdate_journal_entries(home.state_directory, 24 * 3600 - 600)
    assert NOT_SENT in second.send().text
    assert (first.saved, home.activity.rows()[0].outcome) == (0, "denied")
    backdate_journal_entries(home.state_directory, 24 * 3600 + 60)
    assert not second.send().is_error
    assert first.saved == 1


def test_equivalent_write_is_a_duplicate_and_a_different_write_is_not(home, writer, monkeypatch):
    write = writer()
    assert write.lose(True) == VERDICT_SAVED
    for same in ({"hours": "1.0"}, {"actions": "drafted  the\nmotion "}, {"date": str(dt.date.today())}):
        assert NOT_SENT in write.send(**same).text
    for other in ({"hours": 10}, {"matter_id": 6}, {"date": "2026-03-04"}):
        assert not write.send(**other).is_error
    set_firm_date(monkeypatch, dt.date.today() + dt.timedelta(days=1))
    assert NOT_SENT in write.send().text
    assert write.saved == 4
    assert not find_files_containing(home.state_directory, "the motion")
    assert not [file for file in home.state_directory.rglob("*") if "motion" in file.name]


def test_duplicate_through_the_other_authentication_method_is_not_sent(call, practice, sign_in):
    entry = {"matter_id": 5, "actions": "Drafted the motion", "hours": 1}
    practice.kosmos.lose_reply("POST /case/api/matter/5/time/", "502")
    call("add_time_entry", **entry)
    sign_in()
    assert NOT_SENT in call.refused("add_time_entry", **entry)


@pytest.mark.parametrize("writes", ["allow", "ask"])
def test_duplicate_needs_explicit_approval_each_time(writer, set_rules, reviewer, writes):
    write = writer()
    set_rules(writes="ask")
    first = write.start(hours=2)
    request = reviewer.next()
    assert not request.proposal.is_repeat
    reviewer.save(request)
    assert not first.result().is_error
    set_rules(writes="allow")
    assert write.lose(True) == VERDICT_SAVED
    set_rules(writes=writes)
    for answer, saved in ((reviewer.deny, 2), (reviewer.save, 3), (reviewer.deny, 3)):
        result = write.start()
        request = reviewer.next()
        assert (request.proposal.is_repeat, request.proposal.title) == (True, "Record time")
        answer(request)
        assert (NOT_SENT in result.result().text, write.saved) == (answer == reviewer.deny, saved)


def test_approval_does_not_cover_a_response_lost_after_the_request(home, writer, connect, open_dispatcher, reviewer):
    write = writer()
    result = open_dispatcher(connect(user="partner", writes="ask", name="second")).start(
        next(name for name in open_dispatcher("second").tools if name.endswith(write.tool)), **write.arguments
    )
    request = reviewer.next()
    update_rules(home, "kosmos", lambda rules: replace(rules, writes="allow"))
    assert write.lose(False) == VERDICT_NOT_FOUND
    reviewer.save(request)
    assert ("has just been sent" in result.result().text, write.saved) == (True, 0)


@pytest.mark.parametrize("tool", ["add_fact", "add_task", "add_time_entry", "add_event"])
def test_write_with_a_lost_response_is_not_saved_twice_without_approval(home, writer, tool):
    write = writer(tool)
    assert not write.send().is_error
    backdate_journal_entries(home.state_directory, 24 * 3600 - 600)
    assert (NOT_SENT in writer(tool).send().text, write.saved) == (True, 1)
    backdate_journal_entries(home.state_directory, 24 * 3600 + 60)
    assert (write.send().is_error, write.saved) == (False, 2)


@pytest.mark.parametrize("first_in_batch", [False, True])
def test_user_may_save_a_second_phone_call_of_the_same_duration(call, data, reviewer, first_in_batch):
    entry, initial_count = {"matter_id": 5, "actions": "Call with client", "hours": 0.1}, len(data.charges)
    call("add_time_entries", entries=[entry]) if first_in_batch else call("add_time_entry", **entry)
    result = call.start("add_time_entry", **entry)
    request = reviewer.next()
    reviewer.save(request)
    assert (request.proposal.is_repeat, result.result().is_error) == (True, False)
    assert len(data.charges) == initial_count + 2


def test_a_batch_does_not_count_a_row_that_was_saved_earlier_as_saved_now(call, data):
    entry, initial_count = {"matter_id": 5, "actions": "Call with client", "hours": 0.1}, len(data.charges)
    call("add_time_entry", **entry)
    message = call("add_time_entries", entries=[entry, entry | {"actions": "Letter to client"}]).splitlines()
    assert (message[0], len(data.charges)) == ("1 of 2 saved now, and 1 earlier.", initial_count + 2)
    assert message[1].startswith("Saved earlier, so not added now: item 1.") and "Tell the user" in message[1]


def test_rejected_write_may_be_sent_again(home, writer):
    write = writer()
    for _ in range(2):
        assert "Kosmos said" in write.send(category="Unheard of").text
        assert home.activity.rows()[0].outcome == "failed"
    assert write.saved == 0


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_cancelled_call_is_not_repeated(home, writer, is_saved):
    write = writer()
    held_reply = write.hold(is_saved)
    result = write.start()
    held_reply.arrived.wait()
    assert NOT_SENT in writer().send().text  # nor while the first write is in flight
    result.cancel()
    assert NOT_SENT in write.send().text
    assert [row.outcome for row in home.activity.rows()[:3]] == ["denied", "denied", "sending"]
    held_reply.released.set()
    assert write.saved == is_saved


def test_call_cancelled_during_logging_is_not_recorded_as_possibly_sent(home, call, list_write_requests, monkeypatch):
    logging, release, record = threading.Event(), threading.Event(), home.activity.record

    def record_slowly(*arguments, **options):
        logging.set()
        release.wait()
        return record(*arguments, **options)

    monkeypatch.setattr(home.activity, "record", record_slowly)
    result = call.start("add_task", description="Cancelled")
    logging.wait()
    result.cancel()
    call.portal.call(asyncio.sleep, 0)
    release.set()
    call("find_matter", query="")
    call.dispatcher.close()
    assert [row.outcome for row in home.activity.rows() if row.action == "add_task"] == ["failed"]
    assert not list_write_requests()


def test_a_call_cancelled_after_kosmos_answered_is_not_repeated(writer, monkeypatch):
    write, logging, release = writer(), threading.Event(), threading.Event()
    monkeypatch.setattr("desktop.dispatch.timeouts.LOG_TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(ActivityRecorder, "_write_event", lambda *_: (logging.set(), release.wait()))
    result = write.start()
    logging.wait()
    result.cancel()
    write.call.portal.call(time.time)  # the cancellation has been delivered by then
    release.set()
    assert ("Already saved" in write.send().text, write.saved) == (True, 1)


@pytest.mark.parametrize("is_saved", [False, True])
def test_killed_server_leaves_a_journal_entry_for_the_next(home, writer, is_saved):
    write = writer()
    held_reply = write.hold(is_saved)
    with StdioClient(home) as server:
        server.handshake()
        server.begin("tools/call", {"name": write.tool, "arguments": write.arguments})
        assert held_reply.arrived.wait(60)
    held_reply.released.set()
    assert NOT_SENT in write.send().text
    assert write.saved == is_saved


def test_four_servers_behind_the_limiter_save_each_write_once(home, writer, practice, data):
    write = writer()

    def send_three_writes(number, server):
        for write_index in range(3):
            arguments = write.arguments | {"actions": f"Limited {number}.{write_index}"}
            server.begin("tools/call", {"name": write.tool, "arguments": arguments})
        return [server.process.stdout.readline() for _ in range(3)]

    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        servers = [stack.enter_context(StdioClient(home)) for _ in range(4)]
        for server in servers:
            server.handshake()
            server.call("find_matter", query="")
        # The limiter's clock is frozen until it has rejected requests, so the test does not depend on CPU speed.
        limit = practice.kosmos.rate_limit = nginx.RateLimit(clock=lambda: time.monotonic() if limit.refused > 5 else 0)
        replies = [reply for three in pool.map(send_three_writes, range(4), servers) for reply in three]
    assert [reply for reply in replies if b"Saved. " not in reply] == []
    saved = [charge.description for charge in data.charges.values() if charge.description.startswith("Limited")]
    assert (len(saved), len(set(saved)), limit.refused > 5) == (12, 12, True)


@pytest.fixture
def limit_writes(intercept_requests, monkeypatch):
    """Make the rate limiter reject `count` writes, calling `on_rejection` for each."""
    monkeypatch.setattr(backend, "RETRY_DELAYS_SECONDS", (0, 0))

    def limit_writes(count, on_rejection=lambda: None):
        pages = iter([nginx.error_page(503)] * count)
        intercept_requests(lambda: on_rejection() or next(pages, None), "POST")

    return limit_writes


def test_write_that_the_rate_limiter_always_rejects_is_reported_as_unsent(
    home, call, limit_writes, list_write_requests
):
    limit_writes(5)
    assert "unknown" not in call.refused("add_task", description="Turned away")
    assert (len(list_write_requests()), home.activity.rows()[0].outcome) == (3, "failed")
    assert "Saved" in call("add_task", description="Turned away")


@pytest.mark.generation("A")
def test_rate_limited_replacement_preserves_a_concurrent_edit(call, practice, data, limit_writes):
    note = data.add_note(5, "Plan", "First")
    practice.kosmos.grant_note(note.id)
    call("read_note", note_id=note.id)
    limit_writes(1, lambda: setattr(note, "content", "A colleague's"))
    assert "edited since" in call.refused("write_note", note_id=note.id, content="Mine", mode="replace")
    assert note.content == "A colleague's"


def test_blocked_duplicate_is_never_reported_as_simply_not_saved(call, open_dispatcher, reviewer, practice):
    fact = {"description": "The roof was patched"}
    practice.kosmos.lose_reply("POST /case/api/matter/5/facts/", "502")
    assert VERDICT_SAVED in call("add_fact", matter_id=5, **fact)
    repeated_call = call.start("add_facts", matter_id=5, facts=[fact])
    reviewer.deny(reviewer.next())
    for message in (repeated_call.result().text, open_dispatcher()("change_status")):
        assert "May or may not be saved" in message and NOT_SENT in message and "Not saved" not in message


def test_witness_just_added_by_a_colleague_is_not_reported_as_saved(home, call, intercept_requests, data):
    def add_colleague_witness():
        data.add_witness(5, "Invented Witness")

    intercept_requests(add_colleague_witness, "POST", "/witnesses/")
    assert "Nothing was saved" in call("add_witness", matter_id=5, name="Invented Witness")
    assert "Not saved. This matter already has" in call("change_status")
    assert not list((home.state_directory / "unsettled").glob("*.*.*"))


def test_pause_just_before_sending_is_logged_with_its_reason(home, call, monkeypatch, list_write_requests):
    log = ActivityRecorder.record_sending

    async def log_then_pause(recorder, attempt):
        await log(recorder, attempt)
        home.set_paused("kosmos", True)

    monkeypatch.setattr(ActivityRecorder, "record_sending", log_then_pause)
    call.refused("add_task", description="File the reply")
    call.dispatcher.close()
    row = home.activity.rows()[0]
    assert (row.outcome, row.detail, list_write_requests()) == ("denied", "pause", [])


def test_undeletable_expired_journal_entry_blocks_no_write(home, call, monkeypatch):
    def refuse(file, missing_ok=False):
        if file.suffix == ".saved":
            raise PermissionError
        unlink(file, missing_ok)

    call("add_task", description="File the reply")
    backdate_journal_entries(home.state_directory, 3600)
    unlink = Path.unlink
    monkeypatch.setattr(Path, "unlink", refuse)
    assert "Saved" in call("add_task", description="Serve the reply")


def test_pause_during_oauth_refresh_stops_the_write(home, sign_in, open_dispatcher, practice, data):
    sign_in()
    call, initial_count, refusals = open_dispatcher(), len(data.tasks), [JSONResponse({"error": "invalid_token"}, 401)]
    call("find_matter", query="Alder")

    async def expire_token_then_pause(request):
        if request.url.path == "/mcp":
            return refusals.pop() if refusals else None
        home.set_paused("kosmos", True)
        return None

    practice.kosmos.intercept = expire_token_then_pause
    assert "paused" in call.refused("add_task", description="File the reply")
    assert len(data.tasks) == initial_count
    practice.kosmos.intercept = None
    home.set_paused("kosmos", False)
    assert "Saved" in call("add_task", description="File the reply")


def test_a_pause_while_connecting_stops_the_write(home, call, monkeypatch, list_write_requests):
    def pause_then_route(*_):
        home.set_paused("kosmos", True)
        return [Route()]

    monkeypatch.setattr(http, "resolve_routes", pause_then_route)
    assert "paused" in call.refused("add_task", description="File the reply")
    assert list_write_requests() == []
