"""Behavior of generation D that tests/contract cannot set up through Kosmos's APIs."""

from datetime import time, timedelta

import pytest

from desktop.sample.kosmos import remote
from desktop.sample.kosmos.citations import abbreviate_name
from desktop.sample.kosmos.data import Data, Table
from desktop.sample.kosmos.records import User


@pytest.fixture(autouse=True)
def select_generation_d(kosmos):
    kosmos.generation = "D"


@pytest.fixture
def call_tool(kosmos):
    def call(name, user="partner", **arguments):
        tool = next(tool for tool in remote.endpoint(kosmos.call(user, {})).tools if tool.name == name)
        return tool.call(arguments, "Error {status}")["content"][0]["text"]

    return call


def list_record_ids(data):
    return {name: set(table) for name, table in vars(data).items() if isinstance(table, Table)}


def test_older_generation_drops_the_added_seed_but_keeps_a_tests_records(kosmos, data):
    expected = list_record_ids(Data())
    assert list_record_ids(data) != expected
    expected["tasks"].add(data.add_task(1, "Added by the test").id)
    kosmos.generation = "C3"
    assert (list_record_ids(data), data.roles) == (expected, Data().roles)


def test_only_the_first_synced_copy_is_listed_and_every_unmarked_copy_is_searched(data, call_tool):
    question = data.add_email(5, "Rent", "Is the gazebo included?", thread_id="a")
    reply = data.add_email(5, "Re: Rent", "The pergola is.", thread_id="b", mailbox="paralegal")
    data.copy_email(reply, thread_id="a", mailbox="partner")
    data.copy_email(question, thread_id="b")
    question.never_for_ai = True
    assert "pergola" not in call_tool("read_email_thread", matter_id=5, thread_id="a")
    assert "gazebo" not in call_tool("read_email_thread", matter_id=5, thread_id="b")
    hits = call_tool("search_matter", matter_id=5, query="pergola")
    assert ("[thread:a]" in hits, "[thread:b]" in hits) == (True, True)
    hits = call_tool("search_matter", matter_id=5, query="gazebo")
    assert ("[thread:a]" in hits, "[thread:b]" in hits) == (False, True)


def test_sync_mailbox_gives_each_thread_a_new_id_once(data):
    for thread_id in "aab":
        data.add_email(5, "Rent", "Text", thread_id=thread_id)
    first, second, third = (copy.thread_id for copy in data.sync_mailbox(5))
    assert (first == second, len({first, third, "a", "b"}), data.sync_mailbox(5)) == (True, 4, [])


def test_promotion_marks_one_copy_and_dates_the_document_in_the_firms_zone(data):
    email = data.add_email(5, "Rent", "Text", "a", "Cy Cedar <cy@example.com>", "di@example.com, Bo", time=time(2))
    copy, document = data.copy_email(email), data.promote_email(email)
    assert (email.never_for_ai, copy.never_for_ai, document.never_for_ai) == (True, False, False)
    assert (document.description, document.date) == ("Email from Cedar to Di RE Rent", email.date - timedelta(1))
    assert data.promote_email(email) is document


def test_several_assignees_are_sorted_and_names_are_recapitalized(data, partner, call_tool):
    data.users["ian"] = User("Ian McKay", "ian@larkspur.example", 200, stored_initials="IMK")
    event = data.add_event(None, "Lunch", data.today, user="partner", other_users=["ian"], status="Missed")
    entry = next(entry for entry in partner.get("/events/api/").json()["events"] if entry["id"] == event.id)
    assert (entry["title"], entry["assignees"]) == ("Lunch - IMK, RL", ["Ian", "Ruth"])
    assert "assigned_to: Ian Mckay, Ruth Larkspur\n" in call_tool("read_event", event_id=event.id)
    assert "Lunch [Missed] [Firm]" in call_tool("list_events")


def test_events_section_divides_by_the_utc_date(data, section):
    data.add_event(10, "Tonight", data.today)
    data.add_event(10, "Tomorrow", data.today + timedelta(1))
    assert section("events", 10).endswith("Tomorrow")
    data.utc_days_ahead = 1
    assert section("events", 10).endswith("Tonight")


def test_optional_fields_of_rows(data, section):
    task = data.add_task(10, "Sign", user="", open_status="On hold")
    entry = data.add_settlement(10, data.today, "Offer", None, "late", time(10), "Phone")
    assert section("tasks", 10).splitlines()[0] == f"- [task:{task.id}] [On hold] P4: Sign"
    expected = f"- [settlement:{entry.id}] [{data.today} 10:00] Offer: (no amount) (Phone) - late"
    assert section("settlement", 10) == expected


def test_phone_stored_with_punctuation_matches_as_typed_only(data, call_tool):
    data.add_contact("Gerald Finch", phone="(555) 010-1000")
    assert "Gerald Finch" in call_tool("search_kosmos", query="(555) 010-1000")
    assert "Gerald Finch" not in call_tool("search_kosmos", query="5550101000")


def test_record_reads_apply_permissions(data, call_tool):
    task, event = data.add_task(17, "Hidden task"), data.add_event(17, "Hidden event", data.today)
    data.add_charge(17, "Hidden time", data.today, hours=1)
    assert call_tool("read_task", "paralegal", task_id=task.id).startswith("Error 404")
    assert call_tool("read_event", "paralegal", event_id=event.id).startswith("Error 404")
    for name in ("list_tasks", "list_events", "list_time_entries"):
        assert "Hidden" not in call_tool(name, "paralegal")
    assert call_tool("list_intakes", "paralegal").startswith("Error 403")
    assert call_tool("read_intake", "paralegal", intake_id=1).startswith("Error 403")


def test_intakes_and_task_notes_are_capped_at_50(data, call_tool):
    task = data.add_task(10, "Sign")
    for index in range(51):
        data.add_intake(f"Intake {index}", data.today)
        data.add_task_note(task.id, f"Note {index}")
    intake_lines = call_tool("list_intakes").splitlines()
    assert (len(intake_lines), intake_lines[-1].startswith("[showing the newest 50 of 53;")) == (51, True)
    text = call_tool("read_task", task_id=task.id)
    assert (text.count("[note:"), text.splitlines()[-1]) == (50, "[1 older notes not shown]")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Police Collision Report", "Police Col. Report"),
        ("Deposition of Douglas Pruitt", "Dep. Douglas Pruitt"),
        ("Counseling - Final", "Cou. Final"),
    ],
)
def test_citation_truncates_long_words(name, expected):
    assert abbreviate_name(name, is_generation_d=True) == expected
