"""The seven writes that both transports have: what they store, change silently and refuse."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.contract.client import find_ids, split_rows

DATE = "2001-02-03"
SECTIONS_BY_TOOL = {
    "add_fact": "timeline",
    "add_witness": "witnesses",
    "add_task": "tasks",
    "add_time_entry": "activity",
    "add_event": "events",
    "add_contact": "contacts",
}


@pytest.fixture
def build_arguments(matter_id, marker, request):
    def build(tool, **overrides):
        """Return the smallest valid arguments of `tool` on the empty matter, with `overrides`."""
        arguments = {
            "add_fact": {"description": marker},
            "add_witness": {"name": marker},
            "add_task": {"description": f"Task {marker}"},
            "add_time_entry": {"actions": marker, "hours": 1, "date": DATE},
            "add_event": {"description": marker, "date": DATE},
            "add_contact": {"name": marker},
        }[tool]
        if tool == "add_contact":
            arguments |= request.getfixturevalue("party_choice")
        return {"matter_id": matter_id, **arguments, **overrides}

    return build


@pytest.fixture
def find_rows(api, matter_id, marker):
    return lambda tool: [
        row for row in split_rows(api.read_section(matter_id, SECTIONS_BY_TOOL[tool])) if marker in row
    ]


@pytest.fixture
def write_row(transport, build_arguments, find_rows):
    def write(tool, **overrides):
        """Call `tool`, and return the one row of this test in its section, with the id of its handle removed."""
        transport.get_text(tool, **build_arguments(tool, **overrides))
        (row,) = find_rows(tool)
        return re.sub(r"\[(\w+):\d+\]", r"[\1]", row)

    return write


@pytest.mark.parametrize("tool", SECTIONS_BY_TOOL)
def test_only_json_returns_the_new_id_and_only_names_are_deduplicated(
    api, mcp, build_arguments, find_rows, marker, tool
):
    arguments = build_arguments(tool)
    assert isinstance(api.create_record(tool, **arguments), int)
    message = mcp.get_text(tool, **arguments)
    assert re.fullmatch(rf"- .*\*\*.*{marker}\*\*.*", message)
    assert not re.search(r"\[\w+:\d+\]", message)
    assert len(find_rows(tool)) == (1 if tool in ("add_witness", "add_contact") else 2)


@pytest.mark.parametrize("tool", SECTIONS_BY_TOOL)
def test_write_on_a_pending_matter_gives_404(transport, build_arguments, prerequisites, tool):
    assert (
        transport.get_error_status(tool, **build_arguments(tool, matter_id=prerequisites.pending_matter["id"])) == 404
    )


def test_fact_keeps_valid_values_and_sources(transport, api, prerequisites, marker):
    matter_id, highlight = prerequisites.find_match("a highlight", "highlights", r"^- \[hl:(\d+)\] (\(.*?\.\)): ")
    document = re.search(r"(?m)^- \[doc:(\d+)\] (.*) \(", api.read_section(matter_id, "documents"))
    sources = {"highlight_ids": [int(highlight[1])], "document_ids": [int(document[1])]}
    transport.get_text(
        "add_fact", matter_id=matter_id, description=marker, date=DATE, time="09:30", importance=6, **sources
    )
    expected = f"- [{DATE} 09:30:00] {marker} (importance 6)\n  Sources: {highlight[2]}, {document[2]}"
    assert expected in split_rows(api.read_section(matter_id, "timeline"))


def test_fact_is_truncated_clamped_and_stripped_silently(write_row, prerequisites, marker):
    description, foreign_id = marker.ljust(151, "x"), prerequisites.long_document["id"]
    row = write_row(
        "add_fact", description=description, date="May 1", time="noon", importance=9, document_ids=[foreign_id]
    )
    assert row == f"- [no date] {description[:150]} (importance 7)"


def test_witness_alignment_defaults_and_knowledge_is_listed_to_300(write_row, marker):
    row = write_row("add_witness", alignment="odd", affiliation="Ash LLP", knowledge="k" * 301, importance=-1)
    assert row == f"- {marker} (Neutral, importance 1) - Ash LLP\n  Knows: {'k' * 300}"


def test_witness_of_the_same_name_is_discarded(transport, build_arguments, find_rows, marker):
    created = transport.call_tool("add_witness", **build_arguments("add_witness", alignment="friendly"))
    repeated = transport.call_tool(
        "add_witness", **build_arguments("add_witness", name=marker.upper(), alignment="hostile")
    )
    assert created.text.endswith(f"**{marker}** (Friendly)")
    assert repeated.text.endswith(f"**{marker}**")
    assert find_rows("add_witness") == [f"- {marker} (Friendly, importance 4)"]
    if created.body:
        assert (repeated.body["id"], created.body["created"], repeated.body["created"]) == (
            created.body["id"],
            True,
            False,
        )


def test_task_is_capitalized_and_assigned_to_the_caller(write_row, marker, user_name):
    description = f"call {marker}".ljust(200, "x")
    row = write_row("add_task", description=f" {description} ", due=DATE, importance=6)
    assert row == f"- [task] [Pending] P6: C{description[1:]} (Due: {DATE}) - {user_name}"


def test_task_loses_an_invalid_due_date_silently(write_row, marker, user_name):
    assert write_row("add_task", due="Friday", importance=9) == f"- [task] [Pending] P7: Task {marker} - {user_name}"


def test_complete_task_is_idempotent(transport, api, build_arguments, find_rows, matter):
    task_id = api.create_record("add_task", **build_arguments("add_task"))
    first, second = (transport.call_tool("complete_task", task_id=task_id) for _ in range(2))
    assert (first.text[:11], second.text[:9]) == ("- Completed", "- Already")
    assert first.text.endswith(f"** [{matter['name']}]")
    assert find_rows("add_task")[0].startswith(f"- [task:{task_id}] [Complete] ")
    if first.body:
        assert (first.body["changed"], second.body["changed"]) == (True, False)


def test_time_entry_is_rounded_half_up_truncated_and_needs_approval(write_row, marker, user_name):
    actions = marker.ljust(2001, "x")
    assert re.fullmatch(
        rf"- \[time\] \[{DATE}\] {actions[:2000]} — 0\.3h @ \$\d+/hr \(\$[\d,.]+\) by {user_name} \[NEEDS APPROVAL\]",
        write_row("add_time_entry", actions=actions, hours=0.25),
    )


def test_time_entry_defaults_to_the_firms_date(write_row, api):
    time_zone = ZoneInfo(api.get_json("/events/api/", start=DATE, end=DATE)["time_zone"])
    dates = [datetime.now(time_zone).date()]
    row = write_row("add_time_entry", date=None)
    dates.append(datetime.now(time_zone).date())
    assert row.startswith(tuple(f"- [time] [{day}]" for day in dates))


def test_time_entry_on_a_flat_fee_matter_is_refused_by_name(transport, build_arguments, prerequisites):
    matter = prerequisites.flat_fee_matter
    result = transport.call_tool("add_time_entry", **build_arguments("add_time_entry", matter_id=matter["id"]))
    assert result.error_status == 400
    assert result.text.startswith(f"{matter['name']} is ")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"start_time": "09:15"}, f"{DATE} 09:15-10:15"),
        ({"start_time": "23:30"}, f"{DATE} 23:30-23:59"),
        ({"start_time": "23:59"}, f"{DATE} 23:59"),
        ({"end_time": "10:00"}, DATE),
        ({"end_date": DATE}, DATE),
        (
            {"end_date": "2001-02-04", "start_time": "15:00", "end_time": "14:00"},
            f"{DATE} through 2001-02-04 15:00-14:00",
        ),
        ({"event_type": "no such type"}, DATE),
    ],
)
def test_event_times(write_row, marker, arguments, expected):
    assert write_row("add_event", **arguments) == f"- [event] [{expected}] {marker}"


def test_event_text_is_truncated_silently(write_row, marker):
    row = write_row("add_event", description=marker.ljust(256, "x"), party="p" * 51, location="l" * 256)
    assert row == f"- [event] [{DATE}] {marker.ljust(255, 'x')} with {'p' * 50} ({'l' * 255})"


def test_contact_details_are_normalized(write_row, marker, party_choice):
    details = {"company": "c" * 50, "email": "Al@Example.com", "phone": "1 (555) 555-0199 ext. 4"}
    row = write_row("add_contact", role=party_choice["role"].upper(), group="client", **details)
    assert (
        row
        == f"- [contact] {marker} ({party_choice['role']}, Client) [party] - {'c' * 49} [al@example.com] 5555550199x4"
    )


def test_contact_of_the_same_name_is_reused_unchanged(transport, api, build_arguments, find_rows, marker):
    contact_id = api.create_record("add_contact", name=marker, company="First")
    for group in ({}, {}, {"group": "Client"}):
        arguments = build_arguments("add_contact", name=marker.upper(), company="Second", phone="invalid", **group)
        assert transport.get_text("add_contact", **arguments).startswith("- Already ")
    rows = find_rows("add_contact")
    assert find_ids("\n".join(rows), "contact") == [contact_id, contact_id], "one row for each role and group"
    assert all(row.endswith("] - First") for row in rows)


@pytest.mark.parametrize(
    ("tool", "overrides"),
    [
        ("add_fact", {"description": " abc "}),
        ("add_witness", {"name": "x"}),
        ("add_task", {"description": "abc"}),
        ("add_task", {"description": "x" * 201}),
        ("add_time_entry", {"actions": "abc"}),
        ("add_time_entry", {"hours": 0.04}),
        ("add_time_entry", {"hours": 99.95}),
        ("add_time_entry", {"date": "May 1"}),
        ("add_time_entry", {"category": "No such category"}),
        ("add_event", {"description": "abc"}),
        ("add_event", {"date": "May 1"}),
        ("add_event", {"start_time": "noon"}),
        ("add_event", {"end_date": "2001-02-02"}),
        ("add_event", {"start_time": "15:00", "end_time": "14:00"}),
        ("add_event", {"start_time": "23:59", "end_time": "23:59"}),
        ("add_contact", {"name": "x" * 51}),
        ("add_contact", {"phone": "12345"}),
        ("add_contact", {"email": "al"}),
        ("add_contact", {"role": None}),
        ("add_contact", {"role": "Client"}),
        ("add_contact", {"group": "No such group"}),
    ],
    ids=lambda value: (
        value if isinstance(value, str) else ",".join(f"{key}={text!s:.12}" for key, text in value.items())
    ),
)
def test_invalid_write_gives_400_and_stores_nothing(api, mcp, build_arguments, matter_id, marker, tool, overrides):
    arguments, section = build_arguments(tool, **overrides), SECTIONS_BY_TOOL[tool]
    previous_text = api.read_section(matter_id, section)
    assert [transport.get_error_status(tool, **arguments) for transport in (api, mcp)] == [400, 400]
    assert api.read_section(matter_id, section) == previous_text
    if tool == "add_contact":
        assert api.get_json("/search/api/", q=marker, scope="contacts")["total"] == 0


def test_json_body_must_be_an_object(api, matter_id):
    assert api.send_request("POST", f"/case/api/matter/{matter_id}/facts/", json=["x"]).status_code == 400
