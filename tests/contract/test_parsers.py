"""Casekey's parsers understand every row of this Kosmos, and return the values that were written."""

from datetime import date, time, timedelta
from decimal import Decimal

import msgspec
import pytest

from desktop.services.kosmos import models
from desktop.services.kosmos.parsers import (
    billing,
    events,
    hints,
    listings,
    matter_search,
    matters,
    mcp_results,
    people,
    practice_search,
    tasks,
    threads,
    timeline,
)
from desktop.services.kosmos.parsers.sections import SECTION_FORMATS
from tests.contract.client import find_ids
from tests.contract.prerequisites import MAX_RESULT_LENGTH

DAY = date(1901, 2, 3)
# Text that resembles the delimiters of rows.
DESCRIPTION = "Re: Núñez (draft) - A & B [v2]"


def read_result(transport, tool, **arguments):
    return mcp_results.parse_result(transport.get_text(tool, **arguments))


def get_rows(parsed):
    assert parsed.unparsed_rows == ()
    return parsed.rows


def get_fields(row, *names):
    return tuple(getattr(row, name) for name in names)


@pytest.fixture
def parse_written_row(transport, matter_id, marker):
    def parse_row(parse, section):
        rows = get_rows(parse(read_result(transport, "read_matter", matter_id=matter_id, section=section)))
        (row,) = (row for row in rows if marker in row.description)
        return row

    return parse_row


@pytest.mark.parametrize("section_format", SECTION_FORMATS, ids=lambda section_format: section_format.name)
def test_every_row_of_every_scanned_matter_is_parsed(prerequisites, section_format):
    texts_by_matter_id = prerequisites.read_scanned_sections(section_format.name)
    parsed_by_matter_id = {
        matter_id: section_format.parse(models.Section(None, text=text))
        for matter_id, text in texts_by_matter_id.items()
    }
    assert {
        matter_id: parsed.unparsed_rows for matter_id, parsed in parsed_by_matter_id.items() if parsed.unparsed_rows
    } == {}
    assert any(parsed.rows for parsed in parsed_by_matter_id.values())


def test_matter_list_and_overview(api, mcp, matter):
    expected = msgspec.convert(api.get_json("/case/api/matters/"), models.Matters).matters
    rows = get_rows(matters.parse_matters(read_result(mcp, "find_matter", query=" ")))
    assert {row.id: row.name for row in rows} == {row.id: row.name for row in expected}
    (overview,) = get_rows(
        matters.parse_overview(read_result(mcp, "read_matter", matter_id=matter["id"], section="overview"))
    )
    assert (overview.name, overview.client) == (matter["name"], matter["client"])


def test_written_task(api, mcp, matter, marker, user_name, parse_written_row):
    description = f"{DESCRIPTION} {marker}"
    task_id = api.create_record("add_task", matter_id=matter["id"], description=description, due=str(DAY), importance=6)
    section_row = parse_written_row(tasks.parse_tasks, "tasks")
    listed_row = get_rows(tasks.parse_own_tasks(read_result(mcp, "list_tasks")))[0]
    (record,) = get_rows(tasks.parse_task(read_result(mcp, "read_task", task_id=task_id), task_id))
    for row in (section_row, listed_row, record):
        assert get_fields(row, "id", "description", "date", "importance", "is_open") == (
            task_id,
            description,
            DAY,
            6,
            True,
        )
    assert section_row.assignees == record.assignees == (user_name,)
    assert (listed_row.matter_name, record.matter_name, record.matter_id) == (
        matter["name"],
        matter["name"],
        matter["id"],
    )


def test_task_with_an_unfinished_checklist(mcp, prerequisites):
    task_id, text = prerequisites.find_checklist_task(mcp)
    assert get_rows(tasks.parse_task(models.Text(text=text), task_id))[0].has_unfinished_checklist


def test_written_event(api, mcp, matter, marker, user_name, parse_written_row):
    description, last_day = f"{DESCRIPTION} {marker}", DAY + timedelta(1)
    event_id = api.create_record(
        "add_event",
        matter_id=matter["id"],
        description=description,
        date=str(DAY),
        end_date=str(last_day),
        start_time="09:30",
        assigned_to_me=True,
    )
    dates = {"start": str(DAY), "end": str(DAY)}
    section_row = parse_written_row(events.parse_events, "events")
    (listed_row,) = get_rows(events.parse_event_list(read_result(mcp, "list_events", **dates))[0])
    (record,) = get_rows(events.parse_event(read_result(mcp, "read_event", event_id=event_id), event_id))
    (calendar_row,) = map(
        events.parse_calendar_event, msgspec.convert(api.get_json("/events/api/", **dates), models.Calendar).events
    )
    expected = (event_id, description, DAY, last_day, time(9, 30), time(10, 30))
    for row in (section_row, listed_row, record, calendar_row):
        assert get_fields(row, "id", "description", "date", "end_date", "start_time", "end_time") == expected
    assert {row.matter_name for row in (listed_row, record, calendar_row)} == {matter["name"]}
    assert (record.assignees, calendar_row.assignees) == ((user_name,), (user_name.split()[0],))


def test_listed_events_equal_the_calendar(api, mcp):
    dates = {"start": str(date.today() - timedelta(7)), "end": str(date.today() + timedelta(7))}
    calendar = msgspec.convert(api.get_json("/events/api/", **dates), models.Calendar)
    parsed, omitted_count = events.parse_event_list(read_result(mcp, "list_events", **dates))
    names = ("id", "date", "end_date", "start_time")
    assert {get_fields(row, *names) for row in get_rows(parsed)} <= {get_fields(row, *names) for row in calendar.events}
    assert len(parsed.rows) + omitted_count == len(calendar.events)


def test_written_time_entry(api, mcp, matter, marker, user_name, parse_written_row):
    actions = f"{DESCRIPTION} — {marker}"
    entry_id = api.create_record("add_time_entry", matter_id=matter["id"], actions=actions, hours=12.3, date=str(DAY))
    section_row = parse_written_row(billing.parse_time_entries, "activity")
    result = read_result(mcp, "list_time_entries", start=str(DAY), end=str(DAY))
    (listed_row,) = get_rows(billing.parse_own_time_entries(result))
    for row in (section_row, listed_row):
        assert get_fields(row, "id", "description", "date", "hours") == (entry_id, actions, DAY, Decimal("12.3"))
    assert (section_row.author, listed_row.matter_name) == (user_name, matter["name"])


def test_billing_type_and_its_refusal(api, mcp, prerequisites, matter_id):
    flat_fee_matter = prerequisites.flat_fee_matter
    for billed_matter_id, expected in ((matter_id, True), (flat_fee_matter["id"], False)):
        assert (
            billing.parse_is_hourly(read_result(api, "read_matter", matter_id=billed_matter_id, section="rates"))
            is expected
        )
    arguments = {"matter_id": flat_fee_matter["id"], "actions": "Refused", "hours": 1}
    (content,) = mcp.get_result("tools/call", {"name": "add_time_entry", "arguments": arguments})["content"]
    status, message = mcp_results.parse_refusal(content["text"])
    assert (status, billing.is_matter_refusal(message, flat_fee_matter["name"])) == (400, True)


def test_written_fact(api, matter_id, marker, parse_written_row):
    description = f"{DESCRIPTION} {marker}"
    api.create_record(
        "add_fact", matter_id=matter_id, description=description, date=str(DAY), time="04:40", importance=2
    )
    row = parse_written_row(timeline.parse_facts, "timeline")
    assert get_fields(row, "description", "date", "time", "importance") == (description, DAY, time(4, 40), 2)


def test_written_witness(transport, matter_id, marker, parse_written_row):
    fields = {"alignment": "hostile", "affiliation": "A & B (US)", "knowledge": DESCRIPTION}
    messages = [transport.get_text("add_witness", matter_id=matter_id, name=marker, **fields) for _ in range(2)]
    assert list(map(people.parse_is_witness_created, messages)) == [True, False]
    row = parse_written_row(people.parse_witnesses, "witnesses")
    assert (row.alignment.lower(), row.affiliation, row.knowledge) == tuple(fields.values())


def test_written_contact(api, mcp, matter, marker, party_choice, parse_written_row):
    name, details = f"Al {marker}", {"company": "Ash, Elm & Co.", "email": "al@example.com", "phone": "5555550100x12"}
    contact_id = api.create_record("add_contact", name=name, matter_id=matter["id"], **details, **party_choice)
    party = parse_written_row(people.parse_parties, "contacts")
    (record,) = get_rows(people.parse_contact(read_result(mcp, "read_contact", contact_id=contact_id), contact_id))
    (hit,) = get_rows(practice_search.parse_search_results(mcp.get_text("search_kosmos", query=marker)))
    for row in (party, record, hit.record):
        assert get_fields(row, "id", "description", "details") == (contact_id, name, list(details.values()))
    assert party.role == "{role}, {group}".format_map(party_choice)
    section = read_result(api, "read_matter", matter_id=matter["id"], section="contacts")
    assert matter["client"] in [row.description for row in get_rows(people.parse_parties(section))]
    assert f"{party_choice['group']}. Roles: {party_choice['role']}" in people.parse_party_choices(section)


def test_matter_in_a_practice_search(transport, prerequisites):
    matter = prerequisites.pending_matter
    rows = get_rows(practice_search.parse_search_results(transport.get_text("search_kosmos", query=matter["name"])))
    (record,) = (row.record for row in rows if row.handle == f"matter:{matter['id']}")
    assert (record.name, record.status, record.client or "") == (matter["name"], "Pending", matter["client"])


def test_hits_over_mcp_equal_those_in_json(api, mcp, prerequisites):
    message = prerequisites.filed_message
    queries = [message.words, message.words.split()[0]]
    expected = msgspec.convert(api.search_matter(message.matter_id, queries=queries), models.Hits).hits
    text = mcp.get_text("search_matter", matter_id=message.matter_id, queries=queries)
    names = ("kind", "id", "name", "category", "date", "snippet", "matched", "fuzzy", "semantic")
    assert [get_fields(hit, *names) for hit in get_rows(matter_search.parse_hits(text, queries))] == [
        get_fields(hit, *names) for hit in expected
    ]
    assert {"document", "email"} <= {hit.kind for hit in expected}


def test_threads_agree_with_their_listing(transport, prerequisites):
    matter_id = prerequisites.filed_message.matter_id
    section = read_result(transport, "read_matter", matter_id=matter_id, section="emails")
    rows = get_rows(listings.parse_threads(section.text, section.cut_at_source))
    assert rows
    for row in rows[:10]:
        result = read_result(transport, "read_email_thread", matter_id=matter_id, thread_id=row.key)
        thread = threads.parse_thread(result.text, result.cut_at_source)
        assert (thread.subject, thread.message_count, thread.messages[0].date) == (
            row.name,
            row.message_count,
            row.first_date,
        )


def test_truncated_document(mcp, prerequisites):
    expected = prerequisites.long_document
    document = mcp_results.parse_document(read_result(mcp, "read_document", document_id=expected["id"]))
    names = ("name", "matter", "category", "date")
    assert get_fields(document, *names) == tuple(expected[name] for name in names)
    assert (document.text, document.cut_at_source) == (expected["text"][:MAX_RESULT_LENGTH], True)


def test_conversations_and_invoices(api, mcp, prerequisites):
    text = api.read_section(prerequisites.find_filled_matter_id("conversations"), "conversations")
    handles = [row.handle for row in get_rows(listings.parse_conversations(text))]
    assert handles == [f"conv:{conversation_id}" for conversation_id in find_ids(text, "conv")]
    matter_id, handle = prerequisites.find_match("an invoice", "ledger", r"\[inv:(\d+)\]")
    assert int(handle[1]) in billing.parse_invoice_ids(
        read_result(api, "read_matter", matter_id=matter_id, section="ledger")
    )
    invoice = mcp_results.parse_invoice(read_result(mcp, "read_invoice", invoice_id=int(handle[1])))
    assert invoice.matter == prerequisites.get_matter(matter_id)["name"]


@pytest.mark.parametrize("section", ["contacts", "tasks", "documents", "conversations", "ledger"])
def test_hint_is_split_from_the_rows(api, prerequisites, section):
    text = api.read_section(prerequisites.find_filled_matter_id(section), section)
    assert hints.split_hint(text)[1] == text.splitlines()[-1]
