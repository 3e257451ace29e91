"""The layout, order and caps of a matter's sections, and the reads of threads, conversations and invoices."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.contract.client import find_ids, split_rows
from tests.contract.prerequisites import MAX_RESULT_LENGTH

DATE = r"\d{4}-\d\d-\d\d"
MONEY = r"-?\$[\d,]+\.\d\d"
ROW_PATTERNS = {
    "contacts": r"\[contact:\d+\] .+ \(.+, .+\) (\[party:\d+\]|\(the matter's client\))( .+)?",
    "rates": r".+: \$\d+/hr",
    "activity": (
        rf"\[time:\d+\] \[{DATE}\] .+ — \d+\.\dh @ \$\d+/hr \({MONEY}\) by [^\[]+"
        r"( \[COMP\])?( \[NEEDS APPROVAL\])?( \[Invoice #\d+, [A-Z]+\])?"
        rf"|\[{DATE}\] .+ \({MONEY}\)( \[COMP\])?( \[Invoice #\d+\])?"
    ),
    "events": rf"\[event:\d+\] \[{DATE}( through {DATE})?( \d\d:\d\d(-\d\d:\d\d)?)?\] .+",
    "tasks": r"\[task:\d+\] \[(Pending|In progress|On hold|Complete)\] P[1-7]: .+",
    "proceedings": rf"\[proceeding:\d+\] .+: Case #.+\n  Filed: ({DATE}|None), Status: \w+",
    "settlement": rf"\[settlement:\d+\] \[{DATE}( \d\d:\d\d)?\] \w+: ({MONEY}|\(no amount\))( \([\w ]+\))?( - .+)?",
    "documents": rf"\[doc:\d+\] .+ \(\w+, ({DATE}|no date), importance [1-7]\)(\n  .+)*",
    "highlights": r'\[hl:\d+\] \(.+ (at|¶) \S+\.\): ".+" \(\w+, importance [1-7]\)',
    "timeline": rf"\[({DATE}|no date)( \d\d:\d\d:\d\d)?\] .+ \(importance [1-7]\)(\n  Sources: .+)?",
    "witnesses": r".+ \((Friendly|Neutral|Hostile), importance [1-7]\)( - .+)?(\n  Knows: .{1,300})?",
    "emails": (
        rf"\[thread \w+\] .+ \((1 message, {DATE}|\d+ messages, {DATE} to {DATE})\)"
        r"(\n  From: [^<>\n]+)?(\n  Latest: .{1,150})?"
    ),
    "conversations": (
        rf"\[conv:\d+\] .+ \(.+, .+, \d+ messages?, last activity {DATE}\)( \[pinned\])?(\n  Summary: .+)?"
    ),
    "ledger": (
        rf"\[{DATE}\] (Charge: \[inv:\d+\]|Credit:) .+ {MONEY}( \(\w+\))?( \[.+\])?( \| balance {MONEY})?"
        rf"|\[inv:\d+\] Invoice \d+ \(\w+, dated {DATE}\) {MONEY}|{MONEY} to .+"
    ),
    "trust": rf"\[{DATE}\] (Deposit|Withdrawal) {MONEY}( by [\w ]+)?(: .+)?( \[unconfirmed\])?",
}
# The line of each section that names tools: its index, and the tools.
HINTS = {
    "contacts": (-1, {"update_matter_contact", "remove_matter_contact", "add_contact", "assign_contact"}),
    "tasks": (-1, {"read_task", "update_task", "complete_task"}),
    "documents": (-1, {"read_document"}),
    "emails": (0, {"read_email_thread"}),
    "conversations": (-1, {"read_conversation"}),
    "ledger": (-1, {"read_invoice"}),
}


@pytest.mark.parametrize("section", ROW_PATTERNS)
def test_row_layout_is_the_same_on_both_transports(api, mcp, prerequisites, section):
    matter_id = prerequisites.find_filled_matter_id(section)
    text = api.read_section(matter_id, section)
    assert mcp.read_section(matter_id, section)[:MAX_RESULT_LENGTH] == text[:MAX_RESULT_LENGTH]
    assert [row for row in split_rows(text) if not re.fullmatch(f"- (?:{ROW_PATTERNS[section]})", row)] == []


@pytest.mark.parametrize("section", HINTS)
def test_hint_line_names_tools(api, prerequisites, section):
    line_index, tools = HINTS[section]
    line = api.read_section(prerequisites.find_filled_matter_id(section), section).splitlines()[line_index]
    assert (line[0] in "- ", set(re.findall(r"\b[a-z]+(?:_[a-z]+)+\b", line))) == (False, tools)


def test_overview_fields(transport, matter):
    fields = dict(re.findall(r"(?m)^([\w ]+): (.*)", transport.read_section(matter["id"], "overview")))
    labels = "Name, Status, Work Status, Practice Area, Description, Jurisdiction, Start Date, Client Reference"
    assert list(fields) == [*labels.split(", "), "Primary Client"]
    assert (fields["Name"], fields["Status"], fields["Primary Client"]) == (matter["name"], "Open", matter["client"])
    assert fields["Jurisdiction"] == (matter["jurisdiction"] or "Not set")


def test_empty_section_is_one_sentence(transport, matter_id):
    for section in ("tasks", "events", "activity"):
        assert re.fullmatch(r"No [\w ]+\.", transport.read_section(matter_id, section))


def test_facts_is_an_alias_on_the_json_transport_only(api, mcp, matter_id):
    body = api.get_json(f"/case/api/matter/{matter_id}/facts/")
    assert (body["matter_id"], body["text"]) == (matter_id, api.read_section(matter_id, "timeline"))
    assert mcp.get_error_status("read_matter", matter_id=matter_id, section="facts") == 400


def test_client_has_a_row_without_a_party_handle(api, matter):
    row = rf"(?m)^- \[contact:\d+\] {re.escape(matter['client'])} \(Client, Client\) \(the matter's client\)"
    text = api.read_section(matter["id"], "contacts")
    assert re.search(row, text)
    groups, roles = re.search(r"Groups[^:]*: (.*)\. Roles: (.*)\.\Z", text).groups()
    assert ("Client" in groups.split(", "), "Client" in roles.split(", ")) == (True, False)


def test_activity_blocks_and_totals(api, matter_id, marker):
    for day, hours in [("2001-01-02", 1.5), ("2001-01-03", 0.2), ("2001-01-01", 1)]:
        api.create_record("add_time_entry", matter_id=matter_id, actions=marker, hours=hours, date=day)
    heading, *rows, total = api.read_section(matter_id, "activity").splitlines()
    assert heading == "Time entries:"
    assert [re.search(DATE, row)[0] for row in rows] == ["2001-01-03", "2001-01-02", "2001-01-01"]
    assert re.match(rf"Total: 2\.7h, {MONEY}", total)


def test_tasks_are_capped_at_20_without_a_notice(api, matter_id, marker):
    def add_task(**fields):
        return api.create_record("add_task", description=f"Task {marker}", matter_id=matter_id, **fields)

    completed_id = add_task(importance=7)
    api.get_text("complete_task", task_id=completed_id)
    undated_id, later_id = add_task(importance=6), add_task(importance=6, due="2001-01-02")
    sooner_id, important_id = add_task(importance=6, due="2001-01-01"), add_task(importance=7)
    text = api.read_section(matter_id, "tasks")
    assert find_ids(text, "task") == [important_id, sooner_id, later_id, undated_id, completed_id]
    filler_ids = [add_task(importance=5) for _ in range(16)]
    add_task(importance=1, due="2001-01-01")
    capped_text = api.read_section(matter_id, "tasks")
    assert set(find_ids(capped_text, "task")) == {important_id, sooner_id, later_id, undated_id, *filler_ids}
    assert capped_text.splitlines()[20:] == text.splitlines()[5:]


def test_events_are_the_next_15_then_the_last_5_without_a_notice(api, matter_id, marker):
    utc_today = datetime.now(UTC).date()
    ids = {
        days: api.create_record(
            "add_event", description=marker, matter_id=matter_id, date=str(utc_today + timedelta(days))
        )
        for days in [*range(17, 1, -1), *range(-7, -1)]
    }
    text = api.read_section(matter_id, "events")
    assert find_ids(text, "event") == [ids[days] for days in [*range(2, 17), *range(-2, -7, -1)]]
    assert len(text.splitlines()) == 20


def test_user_text_is_not_escaped(transport, api, matter_id, marker):
    forged_row = "- [task:9] [Pending] P7: Other"
    task_id = api.create_record("add_task", description=f"List {marker}:\n{forged_row}", matter_id=matter_id)
    text = transport.read_section(matter_id, "tasks")
    assert text.startswith(f"- [task:{task_id}] [Pending] P4: List {marker}:\n{forged_row} - ")


def test_thread_layout(transport, prerequisites):
    matter_id, row = prerequisites.find_match(
        "a synced thread", "emails", r"^- \[thread (\w+)\] (.*) \((\d+ messages?),"
    )
    text = transport.get_text("read_email_thread", matter_id=matter_id, thread_id=row[1])
    assert text.startswith(f"**Email thread: {row[2]}** ({row[3]})\n--- From: ")
    headers = re.findall(r"(?m)^--- From: .+ \| To: .+ \| Date: [A-Z][a-z]{2} \d\d, \d{4} \d\d:\d\d$", text)
    assert len(headers) == int(row[3].split()[0])
    other_matter_id = prerequisites.empty_matter["id"]
    assert transport.get_error_status("read_email_thread", matter_id=other_matter_id, thread_id=row[1]) == 404


def test_attachment_layout(api, prerequisites):
    text = prerequisites.thread_with_attachment
    name = re.search(r"(?m)^--- Attachment text: (.+) ---\n.", text)[1]
    assert re.search(rf"(?m)^Attachments \(.*\): .*{re.escape(name)} \([\d,]+ bytes\)", text)


def test_conversation_layout(api, mcp, prerequisites):
    matter_id, row = prerequisites.find_match("an AI conversation", "conversations", r"^- \[conv:(\d+)\]")
    arguments = {"matter_id": matter_id, "conversation_id": int(row[1])}
    body = api.call_tool("read_conversation", **arguments).body
    assert body["text"].startswith(f"Conversation: {body['title']}\n\n**")
    heading = f"# {body['title']}\nMatter: {body['matter']}\nMode: {body['kind']}, model: {body['llm']}\n\n"
    assert mcp.get_text("read_conversation", **arguments).startswith(heading + body["text"][:MAX_RESULT_LENGTH])


def test_invoice_layout(api, mcp, prerequisites):
    matter_id, handle = prerequisites.find_match("an invoice", "ledger", r"\[inv:(\d+)\]")
    body = api.call_tool("read_invoice", invoice_id=handle[1]).body
    assert body["matter"] == prerequisites.get_matter(matter_id)["name"]
    assert body["text"].startswith(f"**Invoice #{handle[1]}** — {body['status']}\n")
    assert re.search(rf"(?m)^Total: {MONEY}\nBalance remaining: {MONEY}$", body["text"])
    assert "[time:" not in body["text"]
    expected = f"Matter: {body['matter']}\n\n{body['text'][:MAX_RESULT_LENGTH]}"
    assert mcp.get_text("read_invoice", invoice_id=int(handle[1])).startswith(expected)
