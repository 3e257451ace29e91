"""Results that depend on today's rows, lookups and first-name assignees."""

import datetime as dt
import re

import pytest

from desktop.sample.kosmos.records import User
from desktop.services.kosmos.tools import matter_scan
from tests.services.kosmos.scan_helpers import disable_throttling, find_row  # noqa: F401

TODAY = dt.date.today()
SOON = TODAY + dt.timedelta(days=2)
SUNDAY = dt.date(2040, 1, 8)
PENDING_MATTER = {"name": "Invented Pending", "status": "Pending"}


@pytest.fixture
def signed_in(sign_in, open_dispatcher, data):
    data.add_task(1, "A task that shows the user's name", user="partner")
    sign_in()
    return open_dispatcher()


def test_own_agenda_lists_own_events(data, both_routes):
    data.add_event(10, "Own hearing", SOON, user="partner")
    data.add_event(10, "Shared hearing", SOON, user="paralegal", other_users=["partner"])
    data.add_event(10, "Their hearing", SOON, user="paralegal")
    text = both_routes("agenda", only_mine=True)
    assert ("Own hearing" in text, "Shared hearing" in text, "Their hearing" in text) == (True, True, False)
    assert "UNCERTAIN" not in text


@pytest.mark.parametrize("evidence", ["task", "initials"])
def test_event_is_uncertain_when_a_colleague_has_the_same_first_name(data, call, evidence):
    data.users["namesake"] = User("Ruth Lovage" if evidence == "task" else "Ruth Quill", "r@larkspur.example", 100)
    data.add_event(10, "Own hearing", SOON, user="partner")
    if evidence == "task":
        data.add_task(11, "Her task", user="namesake")
    else:
        data.add_event(11, "Her hearing", SOON, user="namesake")
    assert "UNCERTAIN" in find_row("Own hearing", call("agenda", only_mine=True))


def test_signed_in_agenda_is_complete(data, signed_in):
    pending_id = data.add_matter(**PENDING_MATTER).id
    data.add_event(10, "Own hearing", SOON, start_time=dt.time(9), end_time=dt.time(10), user="partner")
    data.add_event(None, "Firm lunch", SOON)
    data.add_event(10, "Unclosed", TODAY - dt.timedelta(days=3), status="Pending")
    data.add_event(10, "No status", TODAY - dt.timedelta(days=3), status="")
    data.add_task(pending_id, "Pending matter's task", SOON, user="partner")
    data.add_task(None, "Office task", SOON, user="partner")
    text = signed_in("agenda")
    assert "INCOMPLETE" not in text
    assert find_row("Own hearing", text).startswith("- 09:00-10:00 Own hearing; Ruth Larkspur; [matter:10]")
    assert find_row("Firm lunch", text).endswith("no matter")
    assert find_row("Office task", text).endswith("no matter")
    assert f"[matter:{pending_id}]" in find_row("Pending matter's task", text)
    assert ("Unclosed" in text, "No status" in text) == (True, False)


def test_signed_in_calendar_is_split_past_its_cap(data, signed_in):
    for index in range(260):
        data.add_event(10, f"Session {index}.", TODAY + dt.timedelta(days=index % 7))
    text = signed_in("agenda")
    assert (len(re.findall(r"Session \d+\.", text)), "INCOMPLETE" in text) == (260, False)
    for index in range(101):
        data.add_event(10, f"Crowded {index}", SOON)
    assert "INCOMPLETE calendar" in signed_in("agenda")


def test_unread_events_are_reported_and_withheld_under_a_restriction(data, signed_in, set_rules, monkeypatch):
    data.add_event(10, "Unread hearing", SOON)
    set_rules(blocked_matters=[11])
    monkeypatch.setattr(matter_scan, "SCAN_TIMEOUT_SECONDS", 0)
    text = signed_in("agenda")
    assert ("INCOMPLETE" in text, "Unread hearing" in text) == (True, False)


@pytest.mark.parametrize("offset_days", [-1, 1])
def test_signed_in_today_uses_the_firms_time_zone(data, signed_in, offset_days):
    data.today = TODAY + dt.timedelta(days=offset_days)
    data.add_task(10, "Due today", data.today)
    data.add_task(10, "Due yesterday", data.today - dt.timedelta(days=1))
    brief = signed_in("matter_brief", matter_id=10)
    assert ("OVERDUE" in find_row("Due today", brief), "OVERDUE" in find_row("Due yesterday", brief)) == (False, True)
    assert f"Today is {data.today:%a} {data.today}" in signed_in("agenda")


def test_brief_states_the_event_cap(data, every_route):
    for index in range(20):
        data.add_event(10, f"Deposition {index}", SOON + dt.timedelta(days=index))
    data.add_event(10, "Jury trial", TODAY + dt.timedelta(days=45))
    assert "only the next 15" in every_route("matter_brief", matter_id=10)


def test_client_and_counsel_have_one_row_each(data, both_routes):
    data.matters[10].client_id = client_id = data.add_contact("Renee Quux", phone="5555550190").id
    data.add_party(10, client_id, "Client", "Client")
    data.add_party(10, data.add_contact("Otto Plugh", "Plugh LLP").id, "Counsel", "Adversary")
    text = both_routes("who_is", names=["Renee Quux", "Otto Plugh"])
    assert re.fullmatch(r"- Renee Quux \[contact:\d+\] \(5555550190\): Client in .*", find_row("- Renee", text))
    assert re.fullmatch(
        r"- Otto Plugh \[contact:\d+\] \(Plugh LLP\): Counsel, Adversary in .*", find_row("- Otto", text)
    )
    assert "- near" not in text


@pytest.mark.parametrize("separator", [" / ", "/", ", ", " ", " or ", " cell "])
def test_each_of_two_phone_numbers_is_found(data, call, separator):
    data.add_contact("First Owner", phone="5555550191")
    data.add_contact("Second Owner", phone="5555550192")
    text = call("who_is", names=[f"555-555-0191{separator}555-555-0192"])
    assert ("- First Owner" in text, "- Second Owner" in text) == (True, True)


@pytest.mark.parametrize("stored", ["(555) 011-2291", "555.011.2291", "555 011 2291"])
def test_intake_is_found_by_a_number_stored_with_punctuation(data, both_routes, stored):
    data.add_intake("Devon Pike", phone=stored)
    assert "intake" in find_row("Devon Pike", both_routes("who_is", names=["555-011-2291"]))


def test_write_by_another_server_invalidates_only_its_matter(practice, call, open_dispatcher, monkeypatch):
    monkeypatch.setattr(matter_scan, "SMALL_FIRM_MATTER_COUNT", 0)
    call("agenda")
    call("who_is", names=["Kay Ash"])
    other_server = open_dispatcher()
    other_server("add_task", matter_id=10, description="Added elsewhere", due=str(SOON))
    other_server("add_witness", matter_id=10, name="Kay Ash")
    practice.kosmos.requests.clear()
    assert "Added elsewhere" in call("agenda")
    assert [path for _, path in practice.kosmos.requests if "/tasks/" in path] == ["/case/api/matter/10/tasks/"]
    assert "- Kay Ash" in call("who_is", names=["Kay Ash"])


def test_refresh_reads_again(data, call):
    call("agenda")
    call("who_is", names=["Kay Ash"])
    data.add_task(10, "Added in Kosmos", SOON)
    data.add_witness(10, "Kay Ash")
    assert "Added in Kosmos" in call("agenda", refresh=True)
    assert "- Kay Ash" in call("who_is", names=["Kay Ash"], refresh=True)


@pytest.mark.parametrize("section", ["tasks", "contacts"])
def test_result_names_only_tools_that_the_connection_has(both_routes, set_rules, section):
    set_rules(tools_off=["add_contact", "complete_task"])
    text = both_routes("read_matter", matter_id=1, section=section)
    assert not re.findall(r"\b[a-z]+_[a-z_]+\b", text)


def test_contacts_section_keeps_the_roles_for_add_contact(data, both_routes):
    assert ", ".join(data.roles) in both_routes("read_matter", matter_id=1, section="contacts")


def test_relayed_listing_names_only_tools_that_are_on(signed_in, set_rules):
    set_rules(new_tools_on=["list_tasks"])
    assert "read_task" not in signed_in("list_tasks")
    set_rules(new_tools_on=["list_tasks", "read_task"])
    assert "read_task" in signed_in("list_tasks")


@pytest.mark.parametrize("every_route", ["C2-token", "C3-token", "D-token", "C3-signed", "D-signed"], indirect=True)
def test_event_type_is_offered_only_where_it_is_stored(practice, data, every_route):
    is_stored = practice.kosmos.generation != "D"
    assert ("event_type" in every_route.tools["add_event"].schema["properties"]) == is_stored
    result = every_route.result("add_event", description="Video call", date=str(SOON), event_type="Zoom")
    assert result.is_error != is_stored
    assert [event.event_type for event in data.events.of(None) if event.description == "Video call"] == [
        "Zoom"
    ] * is_stored


def test_event_in_the_last_minute_is_saved_without_an_end(data, both_routes):
    both_routes("add_event", matter_id=10, description="Filing deadline", date=str(SOON), start_time="23:59")
    event = data.events.of(10)[-1]
    assert (event.start_time, event.end_time) == (dt.time(23, 59), None)


@pytest.mark.parametrize("end_time", ["14:00", "15:00:00"])
def test_event_that_ends_before_it_starts_is_refused_before_review(call, set_rules, end_time):
    set_rules(writes="ask")
    arguments = {"description": "Hearing", "date": str(SOON), "start_time": "15:00", "end_time": end_time}
    assert "must be after `start_time`" in call.refused("add_event", **arguments)


def test_confirmation_gives_the_weekday(both_routes):
    assert "Sunday" in both_routes("add_task", matter_id=10, description="File it", due=str(SUNDAY))
    assert "Monday" in both_routes("add_event", description="Hearing", date=str(SUNDAY + dt.timedelta(days=1)))
    tasks = [{"description": "First task"}, {"description": "Second task", "due": str(SUNDAY)}]
    assert f"Item 2: {SUNDAY} is a Sunday" in both_routes("add_tasks", tasks=tasks)


@pytest.mark.parametrize("phone", ["555-010-1000", "+1 (555) 010 1000"])
def test_contact_is_matched_by_a_phone_stored_with_punctuation(data, both_routes, phone):
    contact = data.add_contact("Gerald Finch", "Finch, Wren & Co.", phone="(555) 010-1000")
    both_routes("add_contact", name="Gerald Finch", phone=phone, matter_id=10, role=data.roles[0], group=data.groups[0])
    assert data.parties.of(10)[-1].contact_id == contact.id


@pytest.mark.parametrize("route", ["token", "sign-in"])
@pytest.mark.parametrize("user", ["partner", "paralegal"])  # with and without the financial permission
@pytest.mark.parametrize("matter", [PENDING_MATTER, {"name": "Invented Flat", "billing": "Flat Fee"}])
def test_time_batch_names_the_row_that_kosmos_would_refuse(
    data, connect, sign_in, open_dispatcher, route, user, matter
):
    connect(user=user, writes="allow") if route == "token" else sign_in(user)
    call, charge_count = open_dispatcher(), len(data.charges)
    entries = [
        {"matter_id": matter_id, "actions": "Drafted", "hours": 1} for matter_id in (5, data.add_matter(**matter).id)
    ]
    assert "Item 2: " in call.refused("add_time_entries", entries=entries)
    assert len(data.charges) == charge_count
    call("add_time_entries", entries=entries[:1])
    assert len(data.charges) == charge_count + 1


@pytest.mark.parametrize("user_name", ["Ruth", "Ruth Larkspur, Esq."])
@pytest.mark.parametrize("route", ["token", "sign-in"])
def test_own_agenda_keeps_the_items_of_an_unusual_name(data, connect, sign_in, open_dispatcher, user_name, route):
    data.users["partner"].name = user_name
    data.add_event(10, "Own hearing", SOON, user="partner", other_users=["paralegal"])
    data.add_task(10, "Own task", SOON, user="partner")
    connect(user="partner") if route == "token" else sign_in()
    text = open_dispatcher()("agenda", only_mine=True)
    assert ("Own hearing" in text, "Own task" in text) == (True, True)


def test_same_work_on_another_matter_is_no_duplicate(data, signed_in, set_rules, reviewer):
    data.add_charge(10, "Telephone call with client", TODAY, hours=0.2, user="partner")
    set_rules(writes="ask")
    result = signed_in.start("add_time_entry", matter_id=11, actions="Telephone call with client", hours=0.2)
    row = reviewer.next()
    reviewer.save(row)
    assert (row.proposal.duplicate_of, result.result().is_error) == ("", False)


def test_same_name_refusal_respects_the_read_contact_switch(data, signed_in, set_rules):
    data.add_contact("Otto Plugh", email2="private@plugh.example")
    set_rules(tools_off=["read_contact"])
    assert "private@" not in signed_in.refused("add_contact", name="Otto Plugh")
