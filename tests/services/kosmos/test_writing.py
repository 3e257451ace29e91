import datetime as dt
import re

import pytest

from desktop.facade.control import set_paused
from desktop.services.interface.call import Caller

FACT = {"matter_id": 1, "description": "The roof was patched"}
WITNESS = {"matter_id": 1, "name": "Invented Witness"}
EVENT = {"description": "Mediation", "date": "2040-01-09"}
TIME = {"matter_id": 1, "actions": "Drafted the motion", "hours": 1.2}


@pytest.mark.parametrize(
    ("tool", "arguments", "reason"),
    [
        ("add_fact", FACT | {"description": "x" * 151}, "151 characters"),
        ("add_fact", FACT | {"description": "  ab  "}, "description"),
        ("add_fact", FACT | {"description": "a\0bcd"}, "NUL"),
        ("add_fact", FACT | {"date": "03/04/2026"}, "YYYY-MM-DD"),
        ("add_fact", FACT | {"date": "2026-02-30"}, "real date"),
        ("add_fact", FACT | {"time": "9:30 am"}, "HH:MM"),
        ("add_fact", FACT | {"color": "Pink"}, "Purple"),
        ("add_fact", FACT | {"importance": 8}, "<= 7"),
        ("add_fact", FACT | {"document_ids": [1, 9999]}, "doc:9999"),
        ("add_fact", FACT | {"matter_id": 2, "document_ids": [1]}, "doc:1 is not among"),
        ("add_fact", FACT | {"matter_id": 2, "highlight_ids": "[1]"}, "hl:1 is not among"),
        ("add_witness", WITNESS | {"alignment": "adverse"}, "hostile"),
        ("add_witness", WITNESS | {"email": "nobody"}, "email"),
        ("add_witness", WITNESS | {"phone": "5" * 51}, "limit is 50"),
        ("add_witness", WITNESS | {"name": "n" * 256}, "limit is 255"),
        ("add_task", {"description": "File it", "due": "next Friday"}, "YYYY-MM-DD"),
        ("add_task", {"description": "File it", "due_date": "2040-01-09"}, "unknown field `due_date`"),
        ("add_task", {"description": "x" * 201}, "limit is 200"),
        ("add_task", {"description": "File it", "due": "0027-01-02"}, "year 27,"),
        ("add_task", {"description": "File it", "due": f"{dt.date.today().year + 100}-01-02"}, "cannot be meant"),
        ("add_fact", FACT | {"date": "1026-03-04"}, "year 1026"),
        ("add_event", EVENT | {"date": "0040-01-09"}, "year 40,"),
        ("add_event", EVENT | {"end_date": "4020-01-09"}, "`end_date` is in the year"),
        ("add_time_entry", TIME | {"date": f"{dt.date.today().year + 10}-01-02"}, "cannot be meant"),
        ("add_contact", {"name": "An Do"}, "namesake cannot be ruled out"),
        ("add_time_entry", TIME | {"hours": 0.25}, "would round 0.25"),
        ("add_time_entry", TIME | {"actions": "x" * 2001}, "limit is 2000"),
        ("add_event", EVENT | {"end_time": "10:00"}, "needs a `start_time`"),
        ("add_event", EVENT | {"party": "p" * 51}, "limit is 50"),
        ("add_event", EVENT | {"assigned_to_me": "yes"}, "assigned_to_me"),
        ("add_contact", {"name": "New Person", "role": "Client"}, "go together"),
        ("add_contact", {"name": "New Person", "notes": "n" * 250}, "limit is 249"),
    ],
)
def test_value_that_kosmos_would_alter_is_rejected_before_sending(call, list_write_requests, tool, arguments, reason):
    assert reason in call.refused(tool, **arguments)
    assert not list_write_requests()


def get_created_record(table, text):
    return table[int(re.match(r"\[\w+:(\d+)\]", text)[1])]


def test_a_fact_is_stored_exactly(call, data):
    description = "é" * 150
    arguments = {"date": "2026-03-04", "time": "09:30", "importance": "7", "color": "blue"}
    text = call(
        "add_fact", matter_id=1, description=description, document_ids='["doc:1"]', highlight_ids=1, **arguments
    )
    fact = get_created_record(data.facts, text)
    assert (fact.description, fact.date, fact.time) == (description, dt.date(2026, 3, 4), dt.time(9, 30))
    assert (fact.importance, fact.color, fact.documents, fact.highlights) == (7, "Blue", [1], [1])
    assert description in call("read_matter", matter_id=1, section="timeline")


def test_an_old_fact_is_plausible(call, data):
    assert get_created_record(data.facts, call("add_fact", **FACT, date="1887-05-01")).date.year == 1887


@pytest.fixture(params=["token", "signed in"])
def route_caller(request, call, sign_in):
    if request.param == "signed in":
        sign_in()
    return call


def test_a_same_named_witness_is_refused(route_caller, data):
    route_caller("add_witness", **WITNESS, knowledge="Saw it")
    assert (
        "already has"
        in route_caller.result("add_witness", matter_id=1, name="INVENTED witness", knowledge="Other").text
    )
    assert [witness.knowledge for witness in data.witnesses.values() if "nvented" in witness.name.lower()] == ["Saw it"]


def test_a_witness_is_not_added_to_a_list_too_long_to_check(call, sign_in, data):
    sign_in()
    for number in range(150):
        data.add_witness(1, f"Aaron {number}", knowledge="k" * 300)
    data.add_witness(1, WITNESS["name"])
    assert "cut short" in call.refused("add_witness", **WITNESS)


def test_a_task_with_no_matter(call, data):
    task = get_created_record(data.tasks, call("add_task", description="order toner", due="2040-01-09", matter_id=None))
    assert (task.matter_id, task.description, task.due) == (None, "Order toner", dt.date(2040, 1, 9))


def test_event_result_reports_defaulted_values(call, data):
    text = call("add_event", **EVENT, start_time="14:00")
    assert "everyone's calendar" in text
    assert "ends at 15:00" in text
    assert get_created_record(data.events, text).end_time == dt.time(15)
    assert "everyone's" not in call("add_event", **EVENT, assigned_to_me="true")


def test_time_is_recorded_without_showing_money_when_that_is_off(call, data, set_rules):
    assert "$" in call("add_time_entry", **TIME)
    set_rules(money=False)
    text = call("add_time_entry", **TIME | {"hours": "0.3"})
    assert "$" not in text
    assert get_created_record(data.charges, text).hours == 0.3


@pytest.fixture
def smith(data):
    """Create the firm's existing John Smith, and return arguments that add a John Smith to matter 5."""
    data.add_contact("John Smith", "Invented Mutual, Inc.", "js@mutual.example", "5555550100x12")
    return {"name": "John Smith", "matter_id": 5, "role": data.roles[0], "group": data.groups[0]}


def list_smith_companies(data):
    return [
        contact.company for party in data.parties.of(5) if "Smith" in (contact := data.contacts[party.contact_id]).name
    ]


@pytest.mark.parametrize(
    "details",
    [
        {"company": "Roof Experts"},
        {"company": "Roof Experts", "name": "JOHN  smith"},
        {"company": "Invented Mutual, Inc.", "email": "other@mutual.example"},
        {},
    ],
)
def test_same_name_contact_is_detected_before_approval(route_caller, data, smith, set_rules, details):
    set_rules(writes="ask")
    assert "may be someone else" in route_caller.refused("add_contact", **smith | details)
    assert not list_smith_companies(data)


@pytest.mark.parametrize("details", [{"company": "invented mutual, inc."}, {"phone": "1 (555) 555-0100 ext. 12"}])
def test_the_same_person_is_put_on_the_matter_once(route_caller, data, smith, details):
    assert "existing contact was put on the matter" in route_caller("add_contact", **smith | details)
    assert "on this matter already" in route_caller.refused("add_contact", **smith | details | {"role": data.roles[1]})
    assert list_smith_companies(data) == ["Invented Mutual, Inc."]


def test_same_name_contact_added_during_approval_is_detected(route_caller, data, smith, set_rules, reviewer):
    set_rules(writes="ask")
    result = route_caller.start("add_contact", **smith | {"name": "Jane Smith", "company": "Roof Experts"})
    request = reviewer.next()
    data.add_contact("Jane Smith", "Invented Mutual")
    reviewer.save(request)
    assert "may be someone else" in result.result().text
    assert not list_smith_companies(data)


def test_two_same_name_contacts_or_too_many_to_check_are_rejected(route_caller, data, smith):
    data.add_contact("John Smith", "Roof Experts")
    assert "several contacts" in route_caller.refused("add_contact", **smith, company="Roof Experts")
    for number in range(21):
        data.add_contact(f"Ann Leeson {number}")
    assert "too many" in route_caller.refused("add_contact", name="Ann Lee")


def test_task_is_completed(call, data):
    task = data.add_task(1, "Invented task", importance=7)
    call("read_matter", matter_id=1, section="tasks")
    assert "Done." in call("complete_task", task_id=f"[task:{task.id}]")
    assert task.completed
    assert "Nothing changed" in call("complete_task", task_id=task.id)


@pytest.fixture
def note(data, practice):
    stored_note = data.add_note(1, "Long", "word " * 20_000 + "end")
    practice.kosmos.grant_note(stored_note.id)
    return stored_note


@pytest.mark.generation("A")
@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"mode": "overwrite"}, "append, replace"),
        ({"mode": "Replace"}, "append, replace"),
        ({"content": " "}, "content"),
    ],
)
def test_note_that_kosmos_would_alter_is_rejected_before_sending(call, note, list_write_requests, arguments, reason):
    assert reason in call.refused("write_note", **{"note_id": note.id, "content": "Text"} | arguments)
    assert not list_write_requests()


@pytest.mark.generation("A")
def test_a_long_note_is_replaced_only_once_all_of_it_was_delivered(call, note):
    def read_from(offset):
        return re.findall(r"offset=(\d+)", call("read_note", note_id=note.id, offset=offset))

    replace = {"note_id": note.id, "content": "Short now", "mode": "replace"}
    assert "offset=0" in call.refused("write_note", **replace)
    [second] = read_from(0)
    assert not read_from(80_000)  # skips the middle
    assert f"offset={second}" in call.refused("write_note", **replace)
    [third] = read_from(second)
    assert not read_from(third)
    call("write_note", **replace)
    assert note.content == "Short now"


@pytest.mark.generation("A")
def test_a_note_that_someone_edited_since_it_was_read_is_not_replaced(home, call, note):
    note.content = "First"
    call("read_note", note_id=note.id)
    note.content = "First, and a colleague's edit"
    set_paused(home, None, True)  # must not reset the record of what Claude has read
    call.refused("list_library")
    set_paused(home, None, False)
    assert "edited since" in call.refused("write_note", note_id=note.id, content="Mine", mode="replace")
    assert "colleague" in note.content


@pytest.mark.generation("A")
@pytest.mark.parametrize("other", [Caller("other", "claude-ai"), Caller("test", "codex")])
def test_only_the_client_that_read_a_note_may_replace_it(call, open_dispatcher, note, other):
    replace = {"note_id": note.id, "content": "Mine", "mode": "replace"}
    note.content, first = "First", call.caller
    call("read_note", note_id=note.id)
    note.content, call.caller = "First, and a colleague's edit", other
    call("read_note", note_id=note.id)
    call.caller = first
    assert "edited since" in call.refused("write_note", **replace)
    assert "not been read" in open_dispatcher().refused("write_note", **replace)
    assert "colleague" in note.content
    call.caller = other
    call("write_note", **replace)
    assert note.content == "Mine"


@pytest.mark.generation("A")
@pytest.mark.parametrize("scope", [{}, {"matter_id": 1}])
def test_search_limit_does_not_reveal_a_restricted_note(call, data, set_rules, scope):
    set_rules(blocked_matters=[2])
    baseline_result = call("search_notes", query="450000", limit=1, **scope)
    data.add_note(2, "450000", "Invented")
    data.add_note(2, "Authority", "Settle at 450000")
    assert call("search_notes", query="450000", limit=1, **scope) == baseline_result
    data.add_note(1, "Ours", "We asked for 450000")
    data.add_note(2, "More", "450000 450000 450000")
    assert "Ours" in call("search_notes", query="450000", limit=1, **scope)


@pytest.mark.generation("A")
def test_appending_needs_no_reading_and_does_not_block_a_replace(call, note):
    note.content = "First"
    call("read_note", note_id=note.id)
    call("write_note", note_id=note.id, content="Second")
    assert note.content == "First\n\nSecond"
    call("write_note", note_id=note.id, content="Third", mode="replace")
    assert note.content == "Third"
