"""Regression tests for access rules that a one-line change could break."""

import time

import pytest
from msgspec.structs import replace

from desktop.core.state.environment import AppEnvironment
from desktop.dispatch.recorder import ActivityRecorder
from desktop.facade import connect as setup
from desktop.services.interface.call import Caller
from desktop.services.kosmos.oauth.grant import refresh_connection
from desktop.services.paste import parse_paste
from tests.support.callers import open_dispatcher_caller

OVERVIEW = {"matter_id": 1, "section": "overview"}


def test_policy_switches_money_off(call, set_policy):
    call("read_matter", matter_id=1, section="ledger")
    set_policy(money=False)
    assert "Money" in call.refused("read_matter", matter_id=1, section="ledger")
    assert "Money" in call.refused("read_invoice", invoice_id=1)


def test_policy_blocks_a_document(call, set_policy):
    call("read_document", document_id=2)
    set_policy(blocked_documents=[2])
    assert "Not found" in call.refused("read_document", document_id=2)


def test_only_matters_in_both_allow_lists_are_accessible(call, set_policy, set_rules):
    set_rules(only_matters=[1, 2])
    set_policy(only_matters=[2, 3])
    refused = [call.result("read_matter", matter_id=matter_id, section="overview").is_error for matter_id in (1, 2, 3)]
    assert refused == [True, False, True]


def test_an_address_that_policy_no_longer_allows_gets_no_request(home, practice, connect, set_policy, monkeypatch):
    # The sample's environment allows any loopback address.
    original = AppEnvironment(home.state_directory, home.vocabulary)
    monkeypatch.setattr(original, "get_keychain", home.get_keychain)
    with open_dispatcher_caller(original, connect()) as call:
        set_policy(allowed_addresses=[practice.kosmos.url])
        call("read_matter", **OVERVIEW)
        set_policy(allowed_addresses=[practice.obscura.url])
        practice.kosmos.requests.clear()
        call.refused("read_matter", **OVERVIEW)
    original.activity.close()
    assert not practice.kosmos.requests


@pytest.fixture
def switch_user(home, practice, sign_in, is_signed_in):
    def switch_user():
        if is_signed_in:
            sign_in("paralegal", writes=None)
        else:
            token = parse_paste(practice.kosmos.token("paralegal"))
            setup.rotate_credential(home, "kosmos", setup.validate_replacement(home, "kosmos", token), "other person")

    return switch_user


@pytest.fixture
def run_before_send(monkeypatch):
    """Run `action` after a write is validated and before it is sent."""

    def run_before_send(action):
        original = ActivityRecorder.record_sending

        async def record_sending(*arguments):
            await original(*arguments)
            action()

        monkeypatch.setattr(ActivityRecorder, "record_sending", record_sending)

    return run_before_send


def test_a_token_replaced_during_the_approval_saves_nothing(writer, set_rules, reviewer, switch_user):
    write = writer()
    set_rules(writes="ask")
    result = write.start()
    request = reviewer.next()
    switch_user()
    reviewer.save(request)
    assert "token was replaced" in result.result().text
    assert not write.saved


@pytest.mark.parametrize("is_signed_in", [False])
@pytest.mark.parametrize(("tool", "is_error"), [("add_time_entry", True), ("read_matter", False)])
def test_a_token_replaced_while_kosmos_is_read_stops_a_write_but_not_a_read(
    home, writer, intercept_requests, tool, is_error
):
    write = writer()
    replaced = replace(home.settings.read().connection("kosmos"), connected_at=time.time())

    def reconnect():
        home.settings.update_settings(lambda settings: settings.with_connection(replaced))

    intercept_requests(reconnect)
    result = write.call.result(tool, **write.arguments if is_error else OVERVIEW)
    assert (result.is_error, "token was replaced" in result.text, write.saved) == (is_error, is_error, 0)


@pytest.mark.parametrize("is_signed_in", [True])
def test_oauth_refresh_during_approval_does_not_stop_the_write(home, writer, set_rules, reviewer):
    write = writer()
    set_rules(writes="ask")
    result = write.start()
    request = reviewer.next()
    before = home.settings.read().connection("kosmos")
    assert refresh_connection(home, before).secret_id != before.secret_id
    reviewer.save(request)
    assert (result.result().is_error, write.saved) == (False, 1)


@pytest.mark.parametrize("by", ["set_rules", "set_policy"])
def test_a_switch_from_allow_to_ask_during_a_write_saves_nothing(request, writer, run_before_send, by):
    write, switch = writer(), request.getfixturevalue(by)
    run_before_send(lambda: switch(writes="ask"))
    assert "rules changed meanwhile" in write.send().text
    assert not write.saved


def test_unrelated_rule_change_does_not_stop_a_write(writer, set_rules, run_before_send):
    write = writer()
    run_before_send(lambda: set_rules(money=False))
    result = write.send()
    assert (result.is_error, "$" in result.text, write.saved) == (False, False, 1)


def test_write_that_differs_from_the_displayed_one_is_not_sent(call, data, set_rules, reviewer, list_write_requests):
    set_rules(writes="ask")
    result = call.start("add_task", description="File the reply", matter_id=5)
    request = reviewer.next()
    data.matters[5].name = "Renamed"
    reviewer.save(request)
    assert "changed meanwhile" in result.result().text
    assert not list_write_requests()


def test_one_clients_approval_does_not_cover_another(call, set_rules, reviewer, list_write_requests):
    set_rules(writes="ask")
    call.start("add_task", description="First client's", matter_id=5)
    first = reviewer.next()
    call.caller = Caller("another")
    call("add_task", description="Second client's", matter_id=5)
    reviewer.save(first)
    reviewer.deny(reviewer.next())
    assert ([ending.state for ending in reviewer.wait_for_final_statuses()], len(list_write_requests())) == (
        ["saved", "not saved"],
        1,
    )


@pytest.fixture
def open_with_unknown_tool(home, sign_in, open_dispatcher):
    """Sign in to a Kosmos that lists a tool unknown to Casekey."""

    def open_with_unknown_tool(is_read):
        sign_in()
        connection = home.settings.read().connection("kosmos")
        listing = {"name": "newcomer", "annotations": {"readOnlyHint": is_read}}
        tools = (*connection.abilities.tools, listing)
        home.settings.update_if_token_unchanged(connection, abilities=replace(connection.abilities, tools=tools))
        return open_dispatcher()

    return open_with_unknown_tool


@pytest.mark.parametrize("is_read", [True, False])
def test_unknown_oauth_tool_does_not_bypass_a_matter_restriction(
    open_with_unknown_tool, practice, set_rules, set_policy, is_read
):
    call = open_with_unknown_tool(is_read)
    assert "stays off until" in call.refused("newcomer")
    set_rules(new_tools_on=["newcomer"])
    assert "Kosmos said" in call.refused("newcomer")
    practice.kosmos.requests.clear()
    for wall in (
        {"blocked_matters": [2]},
        {"only_matters": [1]},
        {"blocked_documents": [2]},
        {"sections_off": ["emails"]},
        {"money": False},
    ):
        set_policy(**wall)
        assert "withheld" in call.refused("newcomer")
    assert not practice.kosmos.requests


def test_unknown_tool_write_needs_approval(open_with_unknown_tool, set_rules, reviewer, monkeypatch):
    monkeypatch.setattr("desktop.dispatch.write_queue.APPROVAL_TIMEOUT_SECONDS", 0)
    call = open_with_unknown_tool(is_read=False)
    set_rules(new_tools_on=["newcomer"], writes="ask")
    assert "Waiting" in call("newcomer", a=1, b="two")
    assert "Waiting" in call("newcomer", b="two", a=1)
    assert [row.proposal.summary for row in reviewer.rows()] == ["a: 1; b: two"]
    reviewer.save()
    assert "Kosmos said" in reviewer.wait_for_final_statuses()[0].message


def test_unknown_tool_duplicate_is_detected_in_any_argument_order(open_with_unknown_tool, practice, set_rules):
    call = open_with_unknown_tool(is_read=False)
    set_rules(new_tools_on=["newcomer"])
    practice.kosmos.lose_reply("newcomer", "502")
    assert "cannot tell" in call.refused("newcomer", a=1, b=2)
    assert "Not sent again" in call.refused("newcomer", b=2, a=1)
    assert "Kosmos said" in call.refused("newcomer", a=2, b=2)
