"""After a lost response, Casekey reads the record back and reports only a verified outcome."""

import datetime as dt

import anyio
import pytest
from starlette.responses import HTMLResponse

from desktop.dispatch import timeouts
from desktop.facade.control import set_paused
from desktop.services.kosmos.tools.verification import WriteVerifier
from tests.support.lost_responses import (
    VERDICT_NOT_FOUND,
    VERDICT_SAVED,
    VERDICT_UNKNOWN,
    WRITE_CASES,
    BlockedResponse,
    backdate_journal_entries,
    parse_verdict,
)

LOSSES = ("502", "504", "drop", "crash")
EDGE_CASE_TEXTS = (
    "Call with client:\n- the lease\n- the roof",
    "First line\r\n\r\nsecond\tline",
    "[Draft] motion (v2) [sic]",
    r"Costs $5.00 + 3* \d{2} ^|? (",
    "ßtraße İzmir ılık",
    "起草动议 ועדה Ходатайство 🙂",
    "Smith - Jones — 2.0h review",
)


def get_text_parameter(write):
    return next(key for key in ("description", "name", "actions") if key in write.arguments)


@pytest.mark.parametrize("tool", WRITE_CASES)
def test_each_lost_response_is_resolved_correctly(writer, tool):
    write = writer(tool)
    for number, failure_mode in enumerate(LOSSES):
        assert (
            write.lose(False, failure_mode, **{get_text_parameter(write): f"Unsaved {failure_mode}"})
            == VERDICT_NOT_FOUND
        )
        assert write.lose(True, failure_mode, **{get_text_parameter(write): f"Stored {failure_mode}"}) == VERDICT_SAVED
        assert write.saved == number + 1


@pytest.mark.parametrize("tool", WRITE_CASES)
def test_edge_case_text_is_read_back(writer, tool):
    write = writer(tool)
    for text in EDGE_CASE_TEXTS:
        assert write.lose(False, **{get_text_parameter(write): f"{text} x"}) == VERDICT_NOT_FOUND, text
        assert write.lose(True, **{get_text_parameter(write): text}) == VERDICT_SAVED, text
    assert write.saved == len(EDGE_CASE_TEXTS)


@pytest.mark.parametrize("tool", ["add_fact", "add_task", "add_time_entry", "add_event"])
def test_existing_identical_record_is_not_mistaken_for_the_write(home, writer, tool):
    write = writer(tool)
    for is_saved, expected in ((False, VERDICT_NOT_FOUND), (True, VERDICT_SAVED)):
        text_arguments = {get_text_parameter(write): f"Twice {is_saved}"}
        assert not write.send(**text_arguments).is_error
        backdate_journal_entries(home.state_directory, 25 * 3600)
        assert write.lose(is_saved, **text_arguments) == expected
    assert write.saved == 3


@pytest.mark.parametrize(
    ("tool", "variants"),
    [
        ("add_time_entry", [{"hours": hours} for hours in (1, 10, 1.5, 0.1, 99.9)]),
        ("add_time_entry", [{"date": "2026-03-04"}]),
        ("add_fact", [{"date": "2026-03-04"}, {"date": "2026-03-04", "time": "09:30"}, {"time": "09:30:15"}]),
        ("add_task", [{"due": "2040-01-09"}, {"importance": 1}]),
        ("add_event", [{"start_time": "09:30", "party": "Judge (ret.)", "location": "Room 2", "assigned_to_me": True}]),
    ],
)
def test_optional_values_are_read_back(writer, tool, variants):
    write = writer(tool)
    assert [write.lose(True, **variant) for variant in variants] == [VERDICT_SAVED] * len(variants)


@pytest.fixture
def expire_call(monkeypatch):
    """Return a function that makes the latest call time out immediately."""
    scopes, original = [], anyio.fail_after

    class RecordingTimeout:
        def __init__(self, seconds):
            self._manager, self._is_call = original(seconds), seconds == timeouts.CALL_TIMEOUT_SECONDS

        def __enter__(self):
            scope = self._manager.__enter__()
            scopes.extend([scope] if self._is_call else [])
            return scope

        def __exit__(self, *error):
            return self._manager.__exit__(*error)

    monkeypatch.setattr(anyio, "fail_after", RecordingTimeout)
    return lambda call: call.portal.call(setattr, scopes[-1], "deadline", 0)


@pytest.mark.parametrize("tool", WRITE_CASES)
def test_timeout_is_resolved_correctly(writer, expire_call, tool):
    write = writer(tool)
    for is_saved, expected in ((False, VERDICT_NOT_FOUND), (True, VERDICT_SAVED)):
        held_reply = write.hold(is_saved)
        result = write.start(**{get_text_parameter(write): f"Slow {is_saved}"})
        held_reply.arrived.wait()
        expire_call(write.call)
        assert parse_verdict(result.result()) == expected
        held_reply.released.set()
    assert write.saved == 1


def lose_unsaved_while(write, concurrent_action, **changes):
    held_reply = write.hold(False)
    result = write.start(**changes)
    assert held_reply.arrived.wait(60)
    concurrent_action()
    held_reply.released.set()
    return parse_verdict(result.result())


@pytest.mark.parametrize(
    ("tool", "other"),
    [
        ("add_time_entry", {"hours": 10}),
        ("add_time_entry", {"date": "2026-03-04"}),
        ("add_time_entry", {"date": str(dt.date.today() - dt.timedelta(days=1))}),
        ("add_fact", {"color": "Red"}),
        ("add_fact", {"time": "09:30"}),
        ("add_task", {"description": "File the reply - urgent"}),
        ("add_task", {"due": "2040-01-09"}),
        ("add_event", {"details": "Another one"}),
        ("add_event", {"description": "Mediation - second day"}),
        ("add_event", {"matter_id": 6}),
        ("add_witness", {"knowledge": "Something else"}),
        ("add_contact", {"company": "Another firm"}),
    ],
)
def test_similar_write_from_another_server_is_not_mistaken_for_the_write(writer, tool, other):
    write, second = writer(tool), writer(tool)
    assert lose_unsaved_while(write, lambda: second.send(**other)) != VERDICT_SAVED
    assert write.saved == 1


def test_unrelated_concurrent_write_keeps_the_outcome_certain(writer):
    write = writer()
    assert not write.send(date="2026-03-04").is_error  # similar, but finished before this write began
    held_reply = write.hold(True)
    result = write.start()
    held_reply.arrived.wait()
    assert not write.send(actions="Something else").is_error
    held_reply.released.set()
    assert parse_verdict(result.result()) == VERDICT_SAVED


def test_colleagues_entry_for_the_same_meeting_is_not_mistaken_for_the_write(writer, data, is_signed_in):
    def add_colleague_record():
        data.add_charge(5, "Drafted the motion", data.today, hours=1, rate=100, user="paralegal")

    assert lose_unsaved_while(writer(), add_colleague_record) == (
        VERDICT_NOT_FOUND if is_signed_in else VERDICT_UNKNOWN
    )


@pytest.mark.parametrize("tool", ["add_fact", "add_task", "add_time_entry", "add_event"])
def test_duplicate_entered_in_kosmos_during_review_stops_the_write(writer, data, set_rules, reviewer, tool):
    for number in range(16):  # more rows than the matter's section lists
        data.add_event(5, f"Hearing {number}", data.today + dt.timedelta(days=5))
    write = writer(tool)
    set_rules(writes="ask")
    result = write.start()
    row = reviewer.next()
    description = write.arguments[get_text_parameter(write)].upper()
    add_copy = {
        "add_fact": lambda: data.add_fact(5, description, importance=2),
        "add_task": lambda: data.add_task(5, description, user="partner"),
        "add_time_entry": lambda: data.add_charge(5, description, data.today, hours=1, user="partner", category="X"),
        "add_event": lambda: data.add_event(5, description, dt.date(2040, 1, 9), user="partner", location="Room 2"),
    }
    add_copy[tool]()
    reviewer.save(row)
    assert ("just like it was added" in result.result().text, write.saved) == (True, 1)


def test_capped_listing_verifies_only_the_rows_it_contains(writer, data):
    for number in range(20):
        data.add_task(5, f"Errand {number}", importance=5)
    write = writer("add_task")
    assert write.lose(True, description="Below the cap") == VERDICT_UNKNOWN
    assert write.lose(False, description="Never saved", importance=7) == VERDICT_UNKNOWN
    assert write.lose(True, description="Above the cap", importance=7) == VERDICT_SAVED


@pytest.mark.parametrize("leaving", [0, 19])
def test_old_row_that_enters_the_listing_is_not_mistaken_for_the_write(writer, data, leaving):
    for task in data.tasks.of(5):
        del data.tasks[task.id]
    office_tasks = [data.add_task(5, f"Errand {number}", importance=5) for number in range(20)]
    data.add_task(5, "File the reply", importance=4)
    assert lose_unsaved_while(writer("add_task"), lambda: data.tasks.pop(office_tasks[leaving].id)) == VERDICT_UNKNOWN


@pytest.mark.generation("C3")
@pytest.mark.parametrize("is_signed_in", [True])
def test_oauth_outcome_is_unknown_for_truncated_or_unlisted_records(writer, data):
    for number in range(30):
        data.add_charge(5, f"{number} " + "long " * 390, data.today - dt.timedelta(days=5), hours=1, user="partner")
        data.add_event(5, f"Hearing {number}", data.today + dt.timedelta(days=5))
    assert writer().lose(True, date="2020-01-06") == VERDICT_UNKNOWN
    assert writer().lose(True, actions="At the top") == VERDICT_SAVED
    assert writer("add_event").lose(True) == VERDICT_UNKNOWN
    assert writer("add_event").lose(True, matter_id=None) == VERDICT_UNKNOWN


@pytest.mark.parametrize("is_signed_in", [True])
def test_oauth_write_beyond_a_section_cap_is_read_back(writer, data):
    for number in range(30):
        data.add_charge(5, f"{number} " + "long " * 390, data.today - dt.timedelta(days=5), hours=1, user="partner")
        data.add_event(5, f"Hearing {number}", data.today + dt.timedelta(days=5))
    assert writer().lose(False, date="2020-01-07", actions="Never saved") == VERDICT_NOT_FOUND
    assert writer().lose(True, date="2020-01-06") == VERDICT_SAVED
    assert writer("add_event").lose(False, date="2040-01-10") == VERDICT_NOT_FOUND
    assert writer("add_event").lose(True) == VERDICT_SAVED
    assert writer("add_event").lose(True, matter_id=None) == VERDICT_SAVED


def test_an_office_task_is_read_back_only_from_the_users_own_list(writer, is_signed_in):
    assert writer("add_task").lose(True, matter_id=None) == (VERDICT_SAVED if is_signed_in else VERDICT_UNKNOWN)


def test_a_contact_is_read_back_from_its_matter(writer, data):
    write, matter_arguments = writer("add_contact"), {"matter_id": 5, "role": data.roles[0], "group": data.groups[0]}
    assert write.lose(False, **matter_arguments, company="One") == VERDICT_NOT_FOUND
    assert write.lose(True, **matter_arguments, name="Second Person") == VERDICT_SAVED


def test_completing_a_task_is_read_back(writer, data, is_signed_in):
    call, tasks = writer().call, [data.add_task(5, f"Errand {number}") for number in range(8)]
    call("read_matter", matter_id=5, section="tasks")
    kosmos = writer().kosmos
    for number, task in enumerate(tasks):
        target = "complete_task" if is_signed_in else f"POST /case/api/tasks/{task.id}/complete/"
        kosmos.lose_reply(target, LOSSES[number // 2], work_done=bool(number % 2))
        assert parse_verdict(call.result("complete_task", task_id=task.id)) == (
            VERDICT_SAVED if number % 2 else VERDICT_NOT_FOUND
        )
        assert "Not sent again" in call.refused("complete_task", task_id=task.id)
        assert bool(task.completed) == bool(number % 2)


@pytest.mark.parametrize("obstacle", ["pause", "wall", "outage", "fault"])
def test_failed_read_back_gives_an_unknown_outcome(home, writer, set_rules, intercept_requests, monkeypatch, obstacle):
    obstacles = {
        "pause": lambda: set_paused(home, None, True),
        "wall": lambda: set_rules(blocked_matters=[5]),
        "outage": lambda: intercept_requests(lambda: HTMLResponse("", 500)),
        "fault": lambda: monkeypatch.setattr(WriteVerifier, "count_copies", None),
    }
    assert lose_unsaved_while(writer(), obstacles[obstacle]) == VERDICT_UNKNOWN
    assert [row.outcome for row in home.activity.rows() if row.action == "add_time_entry"] == ["sending"]


@pytest.mark.generation("A")
@pytest.mark.parametrize("mode", ["append", "replace"])
def test_a_note_is_read_back(call, practice, data, mode):
    for number, text in enumerate((*EDGE_CASE_TEXTS, "Done")):
        for is_saved, expected in ((False, VERDICT_NOT_FOUND), (True, VERDICT_SAVED)):
            note = data.add_note(5, "Plan", f"Before\n\n{text}\n")
            practice.kosmos.grant_note(note.id)
            call("read_note", note_id=note.id)
            practice.kosmos.lose_reply(f"POST /notes/api/notes/{note.id}/write/", LOSSES[number % 4], is_saved)
            assert parse_verdict(call.result("write_note", note_id=note.id, content=text, mode=mode)) == expected


@pytest.mark.generation("A")
def test_colleagues_longer_append_is_not_mistaken_for_the_write(call, practice, data):
    note = data.add_note(5, "Plan", "Before")
    practice.kosmos.replies_to_lose.append(
        held_reply := BlockedResponse(f"POST /notes/api/notes/{note.id}/write/", "502", False)
    )
    result = call.start("write_note", note_id=note.id, content="Done")
    held_reply.arrived.wait()
    note.content += "\n\nDone with discovery"
    held_reply.released.set()
    assert parse_verdict(result.result()) == VERDICT_UNKNOWN
