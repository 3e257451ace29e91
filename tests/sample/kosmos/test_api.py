import json
import re
from datetime import timedelta

import pytest

from desktop.sample.kosmos.sections import SECTIONS

PROBES = ["/notes/api/matters/", "/case/api/matters/", "/mcp", "/case/api/events/", "/matters/api/"]


def is_json(reply):
    return reply.headers.get("content-type") == "application/json"


def rows(text):
    return [line for line in text.splitlines() if line.startswith("- ")]


@pytest.mark.parametrize(
    ("generation", "statuses"),
    [
        ("A", [200, 404, 404, 404, 404]),
        ("B", [404, 200, 404, 404, 404]),
        ("C", [404, 200, 405, 404, 404]),
        ("C2", [404, 200, 405, 405, 404]),
        ("C3", [404, 200, 405, 405, 200]),
        ("D", [404, 200, 405, 405, 200]),
    ],
)
def test_probes_tell_the_generations_apart(kosmos, paralegal, generation, statuses):
    kosmos.generation = generation
    replies = [paralegal.get(path) for path in PROBES]
    assert [reply.status_code for reply in replies] == statuses
    assert all(is_json(reply) == reply.is_success for reply in replies)
    assert paralegal.get("/search/api/?q=0&scope=matters").json()["total"] == 0


def test_the_key_is_checked_first_except_by_the_calendar(browser):
    assert browser.get("/case/api/tasks/").status_code == 401
    assert "Settings" in browser.get("/case/api/documents/999/").json()["error"]
    assert browser.post("/events/api/").status_code == 405


def test_rotation_and_revocation_end_a_key(kosmos, paralegal, partner):
    assert re.fullmatch(r"[\w-]{43}", kosmos.rotate("paralegal"))
    assert paralegal.get(PROBES[1]).status_code == 401
    assert partner.get(PROBES[1]).status_code == 200
    kosmos.revoke("partner")
    assert partner.get(PROBES[1]).status_code == 401


def test_the_block_is_json_once_wrapped(kosmos):
    entry = json.loads("{" + kosmos.block() + "}")["mcpServers"]["kosmos"]
    assert entry["env"] == {"KOSMOS_URL": kosmos.url, "KOSMOS_TOKEN": kosmos.token()}


def test_answers_that_are_not_json(kosmos, paralegal):
    moved = paralegal.get("/case/api/matters?q=a")
    assert (moved.status_code, moved.headers["location"]) == (301, "/case/api/matters/?q=a")
    replies = [
        paralegal.get("/case/api/documents/-1/"),
        paralegal.get("/case/api/matter/1/emails/a%2Fb/"),
        paralegal.get(PROBES[0], headers={"Host": "other.example"}),
        paralegal.post("/case/api/tasks/", content=b" " * 2_700_000),
    ]
    assert [(r.status_code, is_json(r)) for r in replies] == [(404, False)] * 2 + [(400, False)] * 2
    kosmos.generation = "C"
    assert paralegal.post("/case/api/matter/1/time/", json={}).headers["allow"] == "GET"


def test_hidden_closed_pending_and_missing_look_alike(paralegal, partner):
    assert [len(user.get(PROBES[1]).json()["matters"]) for user in (paralegal, partner)] == [14, 15]
    for template, ids in [("matter/{}/overview", (15, 16, 17, 99)), ("documents/{}", (12, 13, 99))]:
        replies = [paralegal.get(f"/case/api/{template.format(each)}/") for each in ids]
        assert {(reply.status_code, reply.text) for reply in replies} == {(404, replies[0].text)}
    for path in [
        "/search/api/?q=Yew&scope=matters",
        "/search/api/?q=ARB0091",
        "/events/api/",
        "/matters/api/",
    ]:
        assert "Yew Internal" in partner.get(path).text
        assert "Yew Internal" not in paralegal.get(path).text


def test_rich_matters_fill_every_section_and_a_new_one_almost_none(kosmos, section):
    assert len(SECTIONS) == 16
    assert not [name for name in SECTIONS for matter in (1, 2, 3) if section(name, matter).startswith("No")]
    bare = kosmos.data.add_matter("Bare").id
    assert {name for name in SECTIONS if not section(name, bare).startswith("No")} == {"overview", "rates"}


@pytest.mark.parametrize(
    ("name", "line"),
    [
        (
            "contacts",
            "- [contact:1] Ann Alder (Client, Client) - Alder Bakery LLC [ann@alderbakery.example] 5",
        ),
        (
            "activity",
            "- [DAY] [Drafting] Draft the complaint — 6.0h @ $375/hr ($2,250.00) by Ruth Larkspur [In",
        ),
        ("activity", "- [DAY] Filing fee ($365.00) [Invoice #1]\n"),
        ("timeline", "- [no date] Birch lists the building for sale"),
        ("events", "- [DAY] Scheduling conference with Judge Fir (Courtroom 2)"),
        ("tasks", "- [task:4] [Pending] P6: Subpoena Rosa Quince for deposition (Due: DAY) - Sam Teasel"),
        ("proceedings", "Case #CV-1042 [PRIMARY]\n  Filed: DAY, Status: Ongoing"),
        ("settlement", "- [DAY] Offer: $45,000.00 - by phone"),
        ("documents", "- [doc:2] Lease (Evidence, DAY, importance 6)"),
        ("highlights", '- [hl:1] (Lease. at 2.): "Landlord shall'),
        ("timeline", "- [DAY 04:40:00] Kitchen ceiling collapses; the bakery closes (importance 7)"),
        ("witnesses", "- Ann Alder (Friendly, importance 7) - Plaintiff\n  Knows: Reported"),
        (
            "emails",
            "- [thread 19ac07] Settlement offer (2 messages, DAY to DAY)\n  From: Vera Sumac, Ruth Larkspur\n  Latest:",
        ),
        (
            "conversations",
            "- [conv:1] Damages (Agentic, Sample Model, 4 messages, last activity DAY) [pinned]",
        ),
        ("ledger", "- [DAY] Charge: [inv:2] Invoice 2 $5,465.00 (Sent) | balance $5,465.00"),
        ("trust", "- [DAY] Deposit $3,000.00 by Check: Replenishment [unconfirmed]"),
    ],
)
def test_section_rows_of_generation_c3(kosmos, section, name, line):
    kosmos.generation = "C3"
    assert line in re.sub(r"\d{4}-\d\d-\d\d", "DAY", section(name))


def test_caps_are_silent_and_old_builds_give_no_ids(kosmos, section):
    assert len(rows(section("tasks"))) == 20
    assert len(rows(section("events"))) == 15 + 2
    assert "Jury trial" not in section("events")
    assert max(map(len, section("witnesses").splitlines())) == len("  Knows: ") + 300
    assert section("facts") == section("timeline")
    assert section("trust", 1) == section("trust", 4)
    kosmos.generation = "C"
    assert section("tasks").startswith("- [PENDING] P7: ")
    assert "- Ann Alder (Client) - Alder Bakery LLC [ann@alderbakery.example]\n" in section("contacts")


def test_threads_conversations_and_invoices(kosmos, partner, section):
    thread = partner.get("/case/api/matter/1/emails/19ab3f/").json()["text"]
    assert thread.startswith(
        "**Email thread: Inspection of the roof** (2 messages)\n--- From: Sam Teasel | To: Vera Sumac | Date: "
    )
    assert re.search(r"\| Date: [A-Z][a-z]{2} \d\d, \d{4} 15:00\n", thread)
    assert thread.endswith("without consent.")
    loose = f"msg{kosmos.data.add_email(1, 'Loose', 'No thread id').id}"
    assert f"[thread {loose}]" in section("emails")
    for path in (f"1/emails/{loose}", "2/emails/19ab3f", "1/conversations/2", "2/conversations/1"):
        assert partner.get(f"/case/api/matter/{path}/").status_code == 404
    assert "**Assistant:** Equipment" in partner.get("/case/api/matter/1/conversations/1/").json()["text"]
    assert "Total: $3,365.00\nBalance" in partner.get("/case/api/invoices/1/").json()["text"]


def test_calendar(kosmos, paralegal):
    trial = next(event for event in kosmos.data.events.values() if event.description == "Jury trial")
    last_day = {"start": str(trial.end_date), "end": str(trial.end_date)}
    (event,) = paralegal.get("/events/api/", params=last_day).json()["events"]
    assert (event["title"], event["all_day"]) == ("Alder v. Birch Properties - Jury trial", True)
    kosmos.generation = "B"
    assert paralegal.get("/events/api/", params=last_day).json()["events"] == []
    for end, status in [
        ("soon", 400),
        *((trial.date + timedelta(n), s) for n, s in [(-1, 400), (400, 200), (401, 400)]),
    ]:
        assert paralegal.get("/events/api/", params={"start": str(trial.date), "end": str(end)}).status_code == status


def test_structured_matters(paralegal):
    reply = paralegal.get("/matters/api/?status=Closed&status=Pending").json()
    assert ([matter["id"] for matter in reply["matters"]], reply["user"]["name"]) == ([16, 15], "Sam Teasel")
    assert paralegal.get("/matters/api/1/").json()["proceedings"][0]["case_number"] == "CV-1042"
    assert paralegal.get("/matters/api/17/").status_code == 404


def test_note_lists_and_search(kosmos, paralegal):
    kosmos.generation = "B"
    assert paralegal.get("/search/api/?q=a&scope=notes").status_code == 400
    kosmos.generation = "A"
    assert len(paralegal.get("/notes/api/notes/?scope=library").json()["notes"]) == 3
    everything = paralegal.get("/notes/api/notes/?scope=matter:-1").json()
    assert (everything["scope"], everything["notes"][0]["title"]) == ("all", "Case strategy")
    assert paralegal.get("/notes/api/notes/?scope=matter:15").status_code == 404
    assert [paralegal.get(f"/notes/api/notes/{n}/").status_code for n in (8, 9)] == [200, 404]
    found = paralegal.get("/notes/api/search/?q=lease").json()
    assert [note["id"] for note in found["title_matches"]] == [2]
    assert "**lease**" in found["content_matches"][0]["excerpt"]
    assert paralegal.get("/notes/api/search/?q=a").status_code == 400
