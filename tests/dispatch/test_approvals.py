import json
import re
import sys
from contextlib import closing

import pytest

from desktop.core.access.review_channel import is_app_listening
from desktop.facade.control import revoke_connection, set_paused
from desktop.facade.doctor import run_doctor_checks
from desktop.facade.review import ReviewList, ReviewListener
from tests.support.reviewer import Reviewer

FACT = {"matter_id": 1, "description": "<b>Roof</b> patched", "document_ids": [1]}


@pytest.fixture
def call(connect, open_dispatcher):
    return open_dispatcher(connect(user="partner"))


@pytest.fixture
def note(data, practice):
    stored_note = data.add_note(1, "Plan", "keep\nold line")
    practice.kosmos.grant_note(stored_note.id)
    return stored_note


def test_approval_is_the_default_and_requires_the_app(call, list_write_requests):
    assert "open Casekey" in call.refused("add_fact", **FACT)
    assert not list_write_requests()


def test_sent_values_equal_displayed_values(home, call, data, reviewer, list_write_requests):
    result = call.start("add_fact", **FACT)
    request = reviewer.next()
    displayed_fields = dict(request.proposal.fields)
    assert (request.proposal.matter_name, displayed_fields["Description"]) == (
        data.matters[1].name,
        FACT["description"],
    )
    assert "Deposition of Martin Holly" in displayed_fields["Document"]
    assert not list_write_requests()
    reviewer.save(request)
    assert not result.result().is_error
    assert data.facts.of(1)[-1].description == displayed_fields["Description"]
    assert home.activity.rows()[0].outcome == "approved"
    second_call = call.start("add_fact", **FACT)
    reviewer.deny(reviewer.next())
    assert "denied" in second_call.result().text
    assert (len(list_write_requests()), home.activity.rows()[0].outcome) == (1, "denied")


def test_cancelled_call_withdraws_its_approval_request(call, reviewer, list_write_requests):
    result = call.start("add_fact", **FACT)
    request = reviewer.next()
    result.cancel()
    assert reviewer.wait_for_final_statuses()[0].reason == "cancelled"
    reviewer.save(request)
    call("find_matter", query="")
    assert not list_write_requests()


@pytest.mark.generation("A")
def test_replacement_shows_a_diff_and_is_dropped_after_a_concurrent_edit(call, reviewer, note):
    call("read_note", note_id=note.id)
    result = call.start("write_note", note_id=note.id, content="keep\nnew line", mode="replace")
    request = reviewer.next()
    assert request.proposal.diff.endswith(" keep\n-old line\n+new line")
    note.content += "\nA colleague's line"
    reviewer.save(request)
    assert "Nothing was saved" in result.result().text
    assert "colleague" in note.content


@pytest.mark.generation("A")
@pytest.mark.parametrize("changed", [[5000], [100, 9000]])
def test_diff_of_a_long_note_contains_every_change(call, reviewer, note, changed):
    lines = [f"l{number}" for number in range(10_000)]
    note.content = "\n".join(lines)
    offset = re.search(r"offset=(\d+)", call("read_note", note_id=note.id))[1]
    call("read_note", note_id=note.id, offset=offset)
    new = "\n".join("edited" if number in changed else line for number, line in enumerate(lines))
    call.start("write_note", note_id=note.id, content=new, mode="replace")
    diff = reviewer.next().proposal.diff.split("\n")
    assert {f"-l{number}" for number in changed} <= set(diff)
    assert diff.count("+edited") == len(changed)
    assert not [line for line in diff if line[1:] in ("l0", "l9999")]


@pytest.mark.parametrize("switch", ["pause", "revoke", "wall", "off"])
def test_access_change_during_approval_overrides_the_approval(
    home, call, reviewer, set_rules, list_write_requests, switch
):
    result = call.start("add_fact", **FACT)
    request = reviewer.next()
    {
        "pause": lambda: set_paused(home, None, True),
        "revoke": lambda: revoke_connection(home, "kosmos"),
        "wall": lambda: set_rules(blocked_matters=[1]),
        "off": lambda: set_rules(writes="off"),
    }[switch]()
    reviewer.save(request)
    assert result.result().is_error
    assert not list_write_requests()


def test_waiting_call_is_notified_when_the_app_closes(call, reviewer):
    result = call.start("add_fact", **FACT)
    reviewer.next()
    reviewer.close()
    assert "Nothing was saved: the Casekey app closed" in result.result().text


@pytest.mark.parametrize("is_signed_in", [False, True])
def test_task_completion_shows_the_current_description(call, sign_in, data, reviewer, is_signed_in):
    if is_signed_in:
        sign_in(writes="ask")
    task = data.add_task(5, "Invented errand")
    assert "has not seen this task" in call.refused("complete_task", task_id=task.id)
    call("read_matter", matter_id=5, section="tasks")
    task.description = "Invented filing"
    result = call.start("complete_task", task_id=task.id)
    question = (request := reviewer.next()).proposal
    assert question.matter_name == data.matters[5].name
    assert "Invented filing" in question.fields[0][1]
    reviewer.save(request)
    assert not result.result().is_error
    assert task.completed


def test_approval_channel_requires_the_private_key(home, call, reviewer):
    file = home.state_directory / "approvals.json"
    if sys.platform != "win32":
        assert file.stat().st_mode & 0o077 == 0
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"key": "AAAA"}), encoding="utf-8")
    assert "not running" in call.refused("add_fact", **FACT)
    assert not reviewer.rows()


def test_approval_channel_works_beyond_the_socket_path_limit(tmp_path, monkeypatch):
    directory = tmp_path / ("long" * 30)
    monkeypatch.setattr("tempfile.tempdir", str(directory))
    with closing(ReviewListener(directory, ReviewList(lambda: None, print))):
        assert is_app_listening(directory, 60)
    assert not is_app_listening(directory, 60)


def test_doctor_warns_when_approval_needs_the_closed_app(home, call, set_rules):
    def get_check_results():
        return [
            (check.result, "not running" in check.message)
            for check in run_doctor_checks(home)
            if check.name == "Changes"
        ]

    assert get_check_results() == [("note", True)]
    with closing(Reviewer(home)):
        assert get_check_results() == [("ok", False)]
    set_rules(writes="allow")
    assert not get_check_results()
