"""The /mcp tools that read tasks, time entries, contacts and intakes across matters."""

import re

import pytest

from tests.contract.client import find_ids, split_rows
from tests.contract.prerequisites import fail_missing

EARLY_DATE = "1901-01-01"  # sorts before every real task, and is in no real range of time entries


def test_list_tasks_has_own_unfinished_tasks_with_their_matters(api, mcp, matter, marker, delete_marked_rows):
    def add_task(**fields):
        return api.create_record("add_task", description=f"Task {marker}", **fields)

    office_id = add_task(due="1901-01-02")
    try:
        matter_task_id = add_task(matter_id=matter["id"], due=EARLY_DATE, importance=2)
        api.get_text("complete_task", task_id=add_task(matter_id=matter["id"], due=EARLY_DATE))
        lines = mcp.get_text("list_tasks").splitlines()
        assert lines[:2] == [
            f"- [task:{matter_task_id}] [Pending] P2: Task {marker} (Due: {EARLY_DATE}) [{matter['name']}]",
            f"- [task:{office_id}] [Pending] P4: Task {marker} (Due: 1901-01-02) [Admin]",
        ]
        assert re.findall(r"\w+_\w+", lines[-1]) == ["read_task"]
        assert "\nmatter: Admin\n" in mcp.get_text("read_task", task_id=office_id)
    finally:
        delete_marked_rows(lambda: mcp.get_text("list_tasks"))


def test_list_tasks_is_capped_at_50_with_a_count(api, mcp, matter_id, marker):
    initial_text = mcp.get_text("list_tasks")
    omitted = re.search(r"(?m)^\[(\d+) more not shown\]$", initial_text)
    initial_count = len(find_ids(initial_text, "task")) + (int(omitted[1]) if omitted else 0)
    task_ids = [
        api.create_record("add_task", description=f"Task {marker}", matter_id=matter_id, due=EARLY_DATE)
        for _ in range(51)
    ]
    text = mcp.get_text("list_tasks")
    assert (find_ids(text, "task"), text.splitlines()[-2]) == (task_ids[:50], f"[{initial_count + 1} more not shown]")


def test_read_task_layout(api, mcp, matter, marker, user_name):
    task_id = api.create_record("add_task", description=f"Task {marker}\nline 2", matter_id=matter["id"], importance=6)
    assert mcp.get_text("read_task", task_id=task_id) == (
        f"# Task {marker}\nline 2 [task:{task_id}]\n\nstatus: Pending\ndue: (blank)\nimportance: 6\n"
        f"matter: {matter['name']} [id {matter['id']}]\nassigned_to: {user_name}\n\n## Notes (0)\nNo notes."
    )
    api.get_text("complete_task", task_id=task_id)
    assert re.search(r"(?s)\nstatus: Complete\n.*\ncompleted: [\d-]{10}\n", mcp.get_text("read_task", task_id=task_id))


def test_unfinished_checklist_is_shown_and_blocks_completion(transport, mcp, prerequisites):
    task_id, text = prerequisites.find_checklist_task(mcp)
    assert re.search(r"\n## Checklist: .+ \(\d+ of \d+ done\)\n", text)
    assert re.search(r"(?m)^ *- \[item:\d+\] \[ \] .", text)
    assert transport.get_error_status("complete_task", task_id=task_id) == 400


def test_list_time_entries_layout_and_cap_of_100(api, mcp, matter, marker):
    dates = {"start": EARLY_DATE, "end": EARLY_DATE}
    assert mcp.get_text("list_time_entries", **dates).startswith("No ")
    entry_ids = [
        api.create_record("add_time_entry", matter_id=matter["id"], actions=marker, hours=0.5, date=EARLY_DATE)
        for _ in range(101)
    ]
    text = mcp.get_text("list_time_entries", **dates)
    first_row, *_, cap_line, total_line = text.splitlines()
    assert find_ids(text, "time") == entry_ids[:0:-1]
    assert re.fullmatch(
        rf"- \[time:\d+\] \[{EARLY_DATE}\] {marker} — 0\.5h @ \$\d+/hr \(\$[\d,.]+\) \[NEEDS APPROVAL\] "
        + re.escape(f"[{matter['name']}]"),
        first_row,
    )
    assert (cap_line[:17], total_line) == ("[1 more not shown", "Total shown: 50.0h")


def test_read_contact_layout(api, mcp, marker):
    contact_id = api.create_record(
        "add_contact", name=f"Al {marker}", company="Ash LLP", phone="5555550100", notes="A\nB"
    )
    assert mcp.get_text("read_contact", contact_id=contact_id) == (
        f"# Al {marker} [contact:{contact_id}]\n\ncompany: Ash LLP\nemail: (blank)\nemail2: (blank)\n"
        "phone: 5555550100\nphone2: (blank)\nphone3: (blank)\naddress: (blank)\nwebsite: (blank)\nnotes: A\nB"
    )


def test_intake_layouts(mcp):
    listing = mcp.call_tool("list_intakes")
    if not (rows := split_rows(listing.text)):
        fail_missing("an Open intake", "The test user needs the Intakes permission.")
    pattern = r"- \[intake:(\d+)\] (.+) \(([\d-]{10}), Open, importance [1-7](?:, .+)?\)"
    matches = [re.fullmatch(pattern, row) for row in rows]
    assert all(matches), rows
    dates = [match[3] for match in matches]
    assert dates == sorted(dates, reverse=True)
    intake_id, name, open_date = matches[0].groups()
    assert re.match(
        rf"(?s)# {re.escape(name)} \[intake:{intake_id}\]\nStatus: Open\nImportance: [1-7] .*\nOpen date: {open_date}\n"
        r"Channel: .*\nPractice area: .*\nPhone: .*\nEmail: .*\nAddress: .*\nDisputed property address: .*\n"
        r"Disputed value: .*\n## Notes \(\d+, oldest first\)\n",
        mcp.get_text("read_intake", intake_id=int(intake_id)),
    )
    assert len(split_rows(mcp.get_text("list_intakes", status="all"))) >= len(rows)
    assert mcp.get_error_status("list_intakes", status="open") == 400


@pytest.mark.parametrize("kind", ["task", "event", "contact", "intake"])
def test_missing_record_gives_404(mcp, kind):
    assert mcp.get_error_status(f"read_{kind}", **{f"{kind}_id": 2_000_000_000}) == 404
