"""Writes that outlive their call: they stay pending, are saved once, and their status can be queried."""

import datetime as dt
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from desktop.dispatch import pending_write, write_queue
from desktop.facade.control import revoke_connection, set_paused
from desktop.services.interface.call import Caller
from tests.support.callers import StdioClient
from tests.support.firm_date import set_firm_date
from tests.support.leaks import find_files_containing
from tests.support.lost_responses import BlockedResponse
from tests.support.reviewer import Reviewer

FACT = {"matter_id": 5, "description": "The walnut shelf fell"}
ENTRY = {"matter_id": 5, "actions": "Drafted the motion", "hours": 1.5}
FIVE = {"matter_id": 5, "facts": [{"description": f"Invented fact {number}"} for number in range(1, 6)]}
FACTS_PATH = "POST /case/api/matter/5/facts/"


@pytest.fixture
def call(connect, open_dispatcher, monkeypatch):
    monkeypatch.setattr(write_queue, "APPROVAL_TIMEOUT_SECONDS", 0)
    return open_dispatcher(connect(user="partner"))


def get_ending_states(reviewer):
    return [ending.state for ending in reviewer.wait_for_final_statuses()]


def test_late_approval_saves_once_and_every_server_reports_it(
    home, call, open_dispatcher, reviewer, list_write_requests
):
    other = open_dispatcher()
    for server in (call, call, other):
        assert "Nothing is saved yet" in server("add_fact", **FACT)
    assert (len(reviewer.rows()), list_write_requests()) == (1, [])
    assert "not saved yet" in open_dispatcher()("change_status")
    assert not find_files_containing(home.state_directory, "walnut")
    reviewer.save()
    assert get_ending_states(reviewer) == ["saved"]
    for server in (call, other, open_dispatcher()):
        assert "“The walnut shelf fell”: Saved [fact:" in server("change_status")
        assert "Already saved" in server("add_fact", **FACT)
    reviewer.close()
    assert "Already saved" in open_dispatcher()("add_fact", **FACT)
    assert (len(reviewer.rows()), len(list_write_requests())) == (1, 1)
    assert [row.outcome for row in home.activity.rows()].count("approved") == 1


@pytest.mark.parametrize("twins", [0, 1])
def test_deleted_late_save_needs_approval_again(call, reviewer, data, set_rules, twins):
    set_rules(writes="allow")
    for _ in range(twins):
        call("add_fact", **FACT)
    set_rules(writes="ask")
    call("add_fact", **FACT)
    reviewer.save()
    assert get_ending_states(reviewer) == ["saved"]
    del data.facts[max(data.facts)]
    set_rules(writes="allow")
    assert "Waiting" in call("add_fact", **FACT)
    assert reviewer.rows()[-1].proposal.is_repeat
    reviewer.save()
    assert get_ending_states(reviewer) == ["saved"] * 2
    assert "Already saved" in call("add_fact", **FACT)
    assert [fact.description for fact in data.facts.values()].count(FACT["description"]) == twins + 1


def test_late_save_that_cannot_be_read_back_is_not_reported_as_saved(call, reviewer):
    call("add_task", description="Of no matter")
    reviewer.save()
    assert get_ending_states(reviewer) == ["saved"]
    assert "may be saved already" in call("add_task", description="Of no matter")


def test_new_write_returns_immediately_while_others_are_pending(call, reviewer, monkeypatch):
    monkeypatch.setattr(write_queue, "APPROVAL_TIMEOUT_SECONDS", 600)
    first = call.start("add_fact", **FACT)
    reviewer.next()
    for number in range(19):
        assert "Waiting" in call("add_task", description=f"Errand {number}")
    assert (first.done(), len(reviewer.rows())) == (False, 20)
    reviewer.save()
    assert "Saved" in first.result().text
    assert get_ending_states(reviewer) == ["saved"] * 20


def test_pending_write_does_not_bypass_review_once_writes_are_allowed(call, reviewer, set_rules, list_write_requests):
    call("add_task", description="Office errand")
    set_rules(writes="allow")
    assert "Waiting" in call("add_task", description="Office errand")
    reviewer.save()
    assert (get_ending_states(reviewer), len(list_write_requests())) == (["saved"], 1)


def test_omitted_date_defaults_to_the_proposal_date(call, reviewer, data, monkeypatch):
    today = dt.date.today()
    for days in (-3, 0):
        set_firm_date(monkeypatch, today + dt.timedelta(days=days))
        call("add_time_entry", **ENTRY)
    [row], proposed_on = reviewer.rows(), today - dt.timedelta(days=3)
    assert dict(row.proposal.fields)["Date"].startswith(f"{proposed_on:%A} {proposed_on.day} ")
    reviewer.save()
    assert get_ending_states(reviewer) == ["saved"]
    assert list(data.charges.values())[-1].date == proposed_on


@pytest.mark.parametrize("reason", ["pause", "revoked", "policy", "changes off", "token replaced", "unanswered"])
def test_pending_write_ends_with_the_expected_reason(
    home, call, connect, reviewer, set_rules, set_policy, list_write_requests, monkeypatch, reason
):
    call("add_fact", **FACT)
    asleep = SimpleNamespace(time=lambda: time.time() + 8 * 3600, monotonic=time.monotonic)
    {
        "pause": lambda: set_paused(home, None, True),
        "revoked": lambda: revoke_connection(home, "kosmos"),
        "policy": lambda: set_policy(enabled=False),
        "changes off": lambda: set_rules(writes="off"),
        "token replaced": lambda: connect(user="paralegal"),
        "unanswered": lambda: monkeypatch.setattr(pending_write, "time", asleep),
    }[reason]()
    assert [(ending.state, ending.reason) for ending in reviewer.wait_for_final_statuses()] == [("not saved", reason)]
    reviewer.save()
    call.result("change_status")  # the log entry has been written by then
    assert not list_write_requests()
    assert [(row.outcome, row.detail) for row in home.activity.rows() if row.action == "add_fact"] == [
        ("denied", reason)
    ]


def test_a_denial_reaches_every_proposer(home, call, open_dispatcher, reviewer):
    servers = [call, open_dispatcher()]
    for server in servers:
        server("add_fact", **FACT)
    reviewer.deny()
    for server in servers:
        assert server("change_status").count("Not saved. The user denied") == 2
    assert [row.detail for row in home.activity.rows() if row.action == "add_fact"] == ["by click"] * 2


def test_change_status_lists_only_this_clients_writes_under_current_rules(home, call, reviewer, set_rules):
    call("add_fact", **FACT)
    original_caller, call.caller = call.caller, Caller("another", read_only=True)
    assert "walnut" not in call("change_status")
    call.caller = original_caller
    assert "walnut" in call("change_status")
    set_rules(blocked_matters=[5])
    assert "walnut" not in (status := call("change_status")) and "withheld" in status
    set_paused(home, None, True)
    assert "paused" in call.refused("change_status")


def test_closing_the_app_saves_nothing_and_change_status_reports_missing_data(
    home, call, open_dispatcher, list_write_requests
):
    with closing(Reviewer(home)):
        call("add_fact", **FACT)
    assert "Not saved. The Casekey app closed" in call("change_status")
    assert "may have been saved" in open_dispatcher()("change_status")
    with closing(Reviewer(home)) as reviewer:
        assert "may have been saved" in open_dispatcher()("change_status")
        call("add_fact", **FACT)
        reviewer.save()
        assert (get_ending_states(reviewer), len(list_write_requests())) == (["saved"], 1)


@pytest.mark.parametrize("ending", ["killed", "closed"])
def test_a_row_passes_to_another_proposer_when_its_server_ends(home, call, reviewer, list_write_requests, ending):
    call("add_task", description="Already waiting")
    reviewer.next()
    with StdioClient(home) as server:
        server.handshake("test")
        server.call("add_fact", **FACT)
        server.call("add_task", description="Its alone")
        shared = reviewer.next()
        call("add_fact", **FACT)
        if ending == "closed":
            assert server.finish() == (0, "")
    reviewer.until(lambda: reviewer.rows()[2].progress.is_over and reviewer.rows()[1].id != shared.id)
    reviewer.save(shared)  # an approval of the first proposer's row
    assert [row.progress.state for row in reviewer.rows()] == ["waiting", "waiting", "not saved"]
    reviewer.save()
    assert (get_ending_states(reviewer), len(list_write_requests())) == (["saved", "saved", "not saved"], 2)
    assert "“Its alone”: Not saved. The program that proposed it closed" in call("change_status")


def hold_third_fact(kosmos):
    held_reply, seen = BlockedResponse(FACTS_PATH, "502", True), []

    async def intercept(request):
        seen.extend([request] if request.method == "POST" else [])
        if len(seen) == 3 and request.method == "POST":
            kosmos.replies_to_lose.append(held_reply)

    kosmos.intercept = intercept
    return held_reply


def test_server_killed_while_saving_leaves_one_unknown_outcome(home, call, reviewer, practice, data):
    held_reply, initial_count = hold_third_fact(practice.kosmos), len(data.facts)
    with StdioClient(home) as server:
        server.handshake("test")
        server.begin("tools/call", {"name": "add_facts", "arguments": FIVE})
        reviewer.next()
        reviewer.save()
        assert held_reply.arrived.wait(60)
    held_reply.released.set()
    assert get_ending_states(reviewer) == ["saved", "saved", "unknown", "not saved", "not saved"]
    assert "May or may not be saved: item 3." in call("change_status")
    repeated_result = call("add_facts", **FIVE)
    assert "Saved earlier, so not added now: items 1-2. The same change was saved on " in repeated_result
    assert [row.proposal.is_repeat for row in reviewer.rows()[5:]] == [True, False, False]
    assert len(data.facts) - initial_count == 3


def test_closing_stdin_lets_the_in_flight_write_finish_and_sends_no_more(home, call, reviewer, practice, data):
    held_reply, initial_count = hold_third_fact(practice.kosmos), len(data.facts)
    with StdioClient(home) as server:
        server.handshake()
        server.begin("tools/call", {"name": "add_facts", "arguments": FIVE})
        reviewer.next()
        reviewer.save()
        assert held_reply.arrived.wait(60)
        server.process.stdin.close()
        reviewer.until(lambda: reviewer.rows()[-1].progress.is_over)
        held_reply.released.set()
        assert server.process.wait(60) == 0
    assert (get_ending_states(reviewer), len(data.facts) - initial_count) == (["saved"] * 3 + ["not saved"] * 2, 3)


@pytest.mark.generation("A")
def test_note_saved_late_is_not_appended_twice_but_can_be_restored(call, reviewer, data, practice):
    note = data.add_note(5, "Plan", "First")
    practice.kosmos.grant_note(note.id)
    call("read_note", note_id=note.id)
    for mode, content in (("replace", "Second"), ("replace", "Third"), ("replace", "Second"), ("append", "More")):
        assert "Waiting" in call("write_note", note_id=note.id, content=content, mode=mode)
        reviewer.save()
        assert get_ending_states(reviewer)[-1] == "saved"
        assert "Already saved" in call("write_note", note_id=note.id, content=content, mode=mode)
    assert note.content == "Second\n\nMore"
    call("write_note", note_id=note.id, content="Second")
    assert reviewer.rows()[-1].proposal.duplicate_of == "Second"


def test_hung_app_does_not_block_a_write_that_needs_no_approval(
    call, reviewer, set_rules, list_write_requests, monkeypatch
):
    monkeypatch.setattr("desktop.dispatch.approval_client.RESPONSE_TIMEOUT_SECONDS", 0.2)
    with reviewer.changes._lock:
        assert "not running" in call.refused("add_task", description="Needs approval")
        set_rules(writes="allow")
        assert "Saved" in call("add_task", description="Needs none")
    reviewer.save()
    assert ("saved" not in get_ending_states(reviewer), len(list_write_requests())) == (True, 1)


@pytest.mark.parametrize(
    ("description", "date", "is_flagged"),
    [
        ("the walnut shelf, in unit 4, FELL.", "2026-03-03", True),
        ("The walnut shelf in unit 4 fell", None, True),
        ("The walnut shelf in unit 4 fell", "2026-03-04", False),
        ("The walnut shelf in unit 3 fell", "2026-03-03", False),
        ("The tenant reported a leak", "2026-03-03", False),
    ],
)
def test_a_likely_duplicate_is_flagged(call, reviewer, data, description, date, is_flagged):
    data.add_fact(5, "The walnut shelf in unit 4 fell down", date=dt.date(2026, 3, 3), importance=3)
    call("add_fact", matter_id=5, description=description, date=date)
    assert ("fell down" in reviewer.next().proposal.duplicate_of) == is_flagged
