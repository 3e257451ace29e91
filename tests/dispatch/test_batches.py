import json

import pytest
from starlette.responses import JSONResponse

from desktop.dispatch import timeouts
from desktop.server import mcp_server
from tests.dispatch.test_pending_writes import FIVE, hold_third_fact


def build_facts(count):
    return [{"description": f"Invented fact {number}", "date": "2026-03-03"} for number in range(1, count + 1)]


@pytest.fixture
def disable_throttling(monkeypatch):
    async def skip_delay(_):
        pass

    monkeypatch.setattr("desktop.services.kosmos.api.client.KosmosClient.acquire_slot", skip_delay)
    monkeypatch.setattr("desktop.services.interface.shared_reads.CACHE_TTL_SECONDS", 3600)


def test_batch_of_100_facts_has_one_review_few_reads_and_a_short_result(
    home, call, set_rules, reviewer, practice, data, disable_throttling
):
    set_rules(writes="ask")
    practice.kosmos.requests.clear()
    result = call.start("add_facts", matter_id=1, facts=[fact | {"document_ids": [1]} for fact in build_facts(100)])
    reviewer.next()
    reviewer.save()
    assert {ending.state for ending in reviewer.wait_for_final_statuses()} == {"saved"}
    saved = data.facts.of(1)[-100:]
    assert [fact.description for fact in saved] == [fact["description"] for fact in build_facts(100)]
    assert (
        result.result().text
        == f"100 of 100 saved.\nSaved: items 1-100, in order, as fact {saved[0].id}-{saved[-1].id}."
    )
    assert sum(method == "GET" for method, _ in practice.kosmos.requests) == 6
    logged = [row for row in home.activity.rows() if row.action == "add_facts"]
    assert ({row.outcome for row in logged}, len({row.record_ids for row in logged})) == ({"approved"}, 100)


def test_each_batch_tool_saves_on_both_routes(writer, data):
    call = writer().call
    tasks = [{"description": "File the reply", "matter_id": 5}, {"description": "Order toner"}]
    entries = [{"matter_id": "[matter:5]", "actions": "Drafted the motion", "hours": hours} for hours in (1, "0.2")]
    initial_count = len(data.facts), len(data.tasks), len(data.charges)
    assert call("add_facts", matter_id="5", facts=json.dumps(build_facts(2))).startswith("2 of 2 saved.")
    assert call("add_tasks", tasks=tasks).startswith("2 of 2 saved.")
    assert call("add_time_entries", entries=entries).startswith("2 of 2 saved.")
    assert (len(data.facts), len(data.tasks), len(data.charges)) == tuple(count + 2 for count in initial_count)


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ({"description": "x" * 151}, "Item 3: `description` has 151 characters"),
        ({"description": "Sourced", "document_ids": [99999]}, "Item 3: doc:99999 is not among"),
        ({"description": "Elsewhere", "matter_id": 2}, "Item 3: it names another matter_id"),
        ({"description": "invented  FACT 1", "date": "2026-03-03"}, "Item 3 is the same as item 1"),
        ("A bare sentence", "Item 3: it must be an object"),
    ],
)
def test_one_invalid_item_rejects_the_batch(call, list_write_requests, last, cause):
    assert cause in call.refused("add_facts", matter_id=5, facts=[*build_facts(2), last])
    assert not list_write_requests()


def test_batch_size_is_validated_first(call, practice):
    practice.kosmos.requests.clear()
    assert "limit is 100" in call.refused("add_facts", matter_id=5, facts=build_facts(101))
    assert "at least one" in call.refused("add_facts", matter_id=5, facts=[])
    assert not practice.kosmos.requests


def test_single_tool_rules_apply_to_the_batch(home, call, set_rules, list_write_requests):
    tasks = [{"description": "Allowed", "matter_id": 5}, {"description": "Walled", "matter_id": 2}]
    set_rules(blocked_matters=[2])
    assert "Not found" in call.refused("add_tasks", tasks=tasks)
    assert (home.activity.rows()[0].matter_ids, home.activity.rows()[0].detail) == ((2, 5), "wall")
    set_rules(tools_off=["add_task"])
    assert "add_task is switched off" in call.refused("add_tasks", tasks=tasks[:1])
    assert not list_write_requests()


def test_blocked_source_gives_the_same_error_as_a_missing_one(call, set_rules, list_write_requests):
    set_rules(blocked_documents=[1])
    blocked, missing = (
        call.refused("add_facts", matter_id=1, facts=[{"description": "Sourced", "document_ids": [number]}])
        for number in (1, 99999)
    )
    assert (blocked, list_write_requests()) == (missing.replace("99999", "1"), [])


def test_rejected_item_is_reported_and_a_retry_saves_only_that_item(call, intercept_requests, data):
    replies, initial_count = iter([None, JSONResponse({"error": "Invented objection"}, 400)]), len(data.facts)
    intercept_requests(lambda: next(replies, None), "POST")
    message = call.refused("add_facts", **FIVE).splitlines()
    assert (message[0], message[1][:19], message[2][:18]) == (
        "4 of 5 saved.",
        "Saved: items 1, 3-5",
        "Not saved: item 2.",
    )
    assert "Invented objection" in message[2]
    assert call("add_facts", **FIVE).startswith("1 of 5 saved now, and 4 earlier.")
    assert len(data.facts) - initial_count == 5


def test_batch_stops_after_an_unresolved_lost_response(call, intercept_requests, list_write_requests):
    replies = iter([None, JSONResponse({}, 502)])
    intercept_requests(lambda: next(replies, None), "POST")
    message = call.refused("add_facts", **FIVE)
    assert "May or may not be saved: item 2." in message and "Not saved: items 3-5." in message
    assert len(list_write_requests()) == 2


def test_batch_continues_after_its_call_returns(call, practice, reviewer, monkeypatch, data):
    held_reply, initial_count = hold_third_fact(practice.kosmos), len(data.facts)
    with monkeypatch.context() as timeout_patch:
        timeout_patch.setattr(timeouts, "READ_BACK_TIMEOUT_SECONDS", -1000)  # makes the call time out immediately
        assert "Being saved now: items" in call("add_facts", **FIVE)
    held_reply.released.set()
    while "Being saved" in (status := call("change_status")):
        pass
    assert ("5 of 5 saved" in status, len(data.facts) - initial_count, reviewer.rows()) == (True, 5, [])


def test_batch_tools_add_little_to_the_tool_list_size(call):
    names = ("add_facts", "add_tasks", "add_time_entries", "change_status")
    listings = [
        mcp_server._build_tool_listing(name, call.tools[name]).model_dump_json(by_alias=True, exclude_none=True)
        for name in names
    ]
    assert sum(map(len, listings)) <= 4500
    assert not call.tools["change_status"].writes
