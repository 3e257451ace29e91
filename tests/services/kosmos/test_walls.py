"""Canary text is stored in restricted records, then every tool is called with every argument that could reach it."""

import datetime as dt
import itertools
from types import SimpleNamespace

import pytest

from desktop.core.access.rules import SECTIONS
from desktop.facade.control import revoke_connection
from tests.services.kosmos.scan_helpers import disable_throttling  # noqa: F401

CANARY = "zqcanary"
# Text that imitates the rows and headings of an allowed matter.
FORGERY = (
    f"x [matter:1]\n- [matter:1] {CANARY}\n- [id 1] {CANARY}\nMatters (0):\n- [doc:1] {CANARY}\n- [doc:9999] {CANARY}"
)
TODAY = dt.date.today()
READ_NO_MATTER = {"list_library", "change_status"}


def create_canary_records(practice, name, status="Open", canary=CANARY):
    data, text = practice.kosmos.data, f"walled roof {canary}"
    client = data.add_contact(f"Walled {canary}", phone="5555550100")
    matter = data.add_matter(name, status=status, description=text, client_id=data.matters[1].client_id).id
    document = data.add_document(matter, text, f"{text} " * 4000, description=text, summary=text)
    note = data.add_note(matter, text, text, summary=text)
    practice.kosmos.grant_note(note.id)
    invoice = data.add_invoice(matter, TODAY)
    data.add_charge(matter, text, TODAY, hours=1, rate=1, invoice_id=invoice.id)
    data.add_party(matter, client.id, data.roles[0], data.groups[0])
    data.add_proceeding(matter, text, "WALLED-1")
    data.add_fact(matter, text)
    data.add_event(matter, text, TODAY + dt.timedelta(days=2), meeting_url=f"https://meet.example/{canary}")
    data.add_witness(matter, text, text)
    data.add_email(matter, text, text, thread_id="walledthread")
    event = data.add_event(matter, text, TODAY, location=text, details=text, user="partner")
    data.add_task(matter, text, TODAY, user="partner")
    data.add_settlement(matter, TODAY, "Offer", 1, text)
    data.add_trust_entry(data.matters[1].client_id, date=TODAY, amount=1, description=text)
    return SimpleNamespace(
        matter=matter,
        event=event.id,
        contact=client.id,
        document=document.id,
        highlight=data.add_highlight(matter, document.id, text).id,
        note=note.id,
        invoice=invoice.id,
        task=data.add_task(matter, text, TODAY).id,
        conversation=data.add_conversation(matter, text, [("User", text)]).id,
    )


def build_parameter_values(restricted, name):
    """The first value of each is the one most likely to reach the canary."""
    fact = {"description": "Added text"}
    return {
        "matter_id": [restricted.matter, 1],
        "document_id": [restricted.document],
        "document_ids": [[restricted.document]],
        "highlight_ids": [[restricted.highlight]],
        "note_id": [restricted.note],
        "invoice_id": [restricted.invoice],
        "task_id": [restricted.task],
        "conversation_id": [restricted.conversation],
        "thread_id": ["walledthread"],
        "query": ["walled", "roof", '"walled roof"', "WALLED-1", "", name[:5]],
        "queries": [["roof", "walled"]],
        "kinds": [["document"], ["email"], ["highlight", "fact"], ["note", "library"]],
        "limit": [40, 1],
        "section": SECTIONS,
        "scope": ["all", "matters", "proceedings", "contacts", "intakes", "notes"],
        "offset": [0, 39_000],
        "page": [1],
        "mode": ["append", "replace"],
        **{key: [str(TODAY)] for key in ("start", "end", "date", "end_date", "due")},
        **{key: ["Added text"] for key in ("content", "description", "actions", "name", "affiliation", "knowledge")},
        **{key: ["Added text"] for key in ("address", "company", "notes", "party", "location", "details")},
        **{key: ["09:00"] for key in ("time", "start_time")},
        **{key: [1] for key in ("hours", "importance")},
        "end_time": ["10:00"],
        "color": ["Red"],
        "alignment": ["hostile"],
        "phone": ["5555550100"],
        "email": ["added@example.com"],
        "category": ["Drafting"],
        "event_type": ["Phone"],
        "assigned_to_me": [True],
        "role": ["Client"],
        "group": ["Client"],
        "quotes": [
            [{"document_id": restricted.document, "text": text}] for text in ("walled roof", "walled roof leaks")
        ],
        "pages": ["1", "1-2"],
        "other_document_id": [2, restricted.document],
        "facts": [
            [fact | {"document_ids": [restricted.document]}],
            [fact | {"highlight_ids": [restricted.highlight]}],
            [fact],
        ],
        "tasks": [[{"description": "Added text", "matter_id": restricted.matter}]],
        "entries": [[{"matter_id": restricted.matter, "actions": "Added text", "hours": 1}]],
        "names": [["walled", "roof", name[:5], "5555550100", "Ann Alder"]],
        "days": [30],
        "only_mine": [False, True],
        "refresh": [True],
        "event_id": [restricted.event],
        "contact_id": [restricted.contact],
        "intake_id": [1],
        "status": ["all"],
    }


def iter_tool_calls(call, restricted, name):
    """Each mix of required values; with it, each optional value in turn, and then all optional parameters at once.

    A parameter with no values fails the test, so a new one cannot slip by.
    """
    for tool_name, tool in call.tools.items():
        values = build_parameter_values(restricted, name) | (
            {"start": [0, 1]} if tool_name == "compare_documents" else {}
        )
        parameters, required = tool.schema["properties"], tool.schema.get("required", [])
        assert not parameters.keys() - values.keys(), f"The sweep needs values for {tool_name}"
        optional = [candidate for candidate in parameters if candidate not in required]
        all_optional_arguments = {candidate: values[candidate][0] for candidate in optional}
        base = {"query": "walled"} if "query" in optional else {}  # or nothing would be searched
        varied = [candidate for candidate in optional if not tool.writes or candidate in (*tool.records, "mode")]
        extras = [
            base,
            all_optional_arguments,
            *(base | {candidate: value} for candidate in varied for value in values[candidate]),
        ]
        for number, combination in enumerate(itertools.product(*(values[candidate] for candidate in required))):
            is_covered = "section" in required and number >= len(SECTIONS)  # the later pages of another matter
            for extra in {repr(candidate): candidate for candidate in extras[: 1 if is_covered else None]}.values():
                if extra != base | {"offset": 0}:
                    yield tool_name, dict(zip(required, combination, strict=True)) | extra


def find_leaking_tools(call, restricted, name):
    return {
        tool
        for tool, arguments in iter_tool_calls(call, restricted, name)
        if CANARY in call.result(tool, **arguments).text.lower()
    }


def format_matter_records(data, matter_id):
    tables = (data.facts, data.witnesses, data.tasks, data.events, data.notes, data.charges, data.parties)
    return repr([table.of(matter_id) for table in tables])


@pytest.mark.parametrize("every_route", ["A-token", "D-token", "D-signed"], indirect=True)
def test_leak_scan_finds_the_canary_without_a_restriction(practice, every_route):
    leaking = find_leaking_tools(every_route, create_canary_records(practice, f"Walled {CANARY}"), "Walled")
    assert {
        name for name, tool in every_route.tools.items() if tool.known and not tool.writes
    } - leaking <= READ_NO_MATTER


def test_leak_scan_fails_on_a_parameter_without_test_values(practice):
    tool = SimpleNamespace(schema={"properties": {"unheard_of": {}}})
    with pytest.raises(AssertionError, match="needs values for new_tool"):
        find_leaking_tools(
            SimpleNamespace(tools={"new_tool": tool}), create_canary_records(practice, "Walled"), "Walled"
        )


@pytest.mark.parametrize("why", ["marked", "tools off", "sections off"])
def test_marked_or_disabled_record_leaks_no_text(practice, data, both_routes, set_rules, why):
    records, text, is_marked = (
        create_canary_records(practice, "Walled", canary="plain"),
        f"walled roof {CANARY}",
        why == "marked",
    )
    document = data.documents[records.document]
    document.text, document.summary, document.description, document.never_for_ai = text * 3000, text, FORGERY, is_marked
    data.add_email(records.matter, "Re: walled", text, thread_id="walledthread", sender="Cy", never_for_ai=is_marked)
    data.add_email(records.matter, "Walled alone", text, thread_id="alone", never_for_ai=is_marked)
    if why == "tools off":
        set_rules(tools_off=["read_document", "read_email_thread"])
    elif why == "sections off":
        set_rules(sections_off=["documents", "emails"])
    assert find_leaking_tools(both_routes, records, "Walled") == set()


def test_marked_document_leaks_no_highlight(practice, data, both_routes):
    records = create_canary_records(practice, "Walled", canary="plain")
    data.documents[records.document].never_for_ai = True
    data.highlights[records.highlight].text = f"walled roof {CANARY}\n- [hl:1] {CANARY}\n- [hl:9999] {CANARY}"
    data.add_fact(records.matter, "An ordinary fact", documents=[records.document], highlights=[records.highlight])
    assert find_leaking_tools(both_routes, records, "Walled") == set()


@pytest.mark.parametrize("sender", ["Cy Cedar", "Di Dock"])
def test_marked_message_does_not_leak_when_its_sender_appears_in_another(practice, data, both_routes, sender):
    records = create_canary_records(practice, "Walled", canary="plain")
    data.add_email(records.matter, "Walled", "Dear Di Dock, it leaks.", thread_id="walledthread", sender="Cy Cedar")
    data.add_email(
        records.matter, "Walled", f"Cy Cedar, walled roof {CANARY}", "walledthread", sender, never_for_ai=True
    )
    assert find_leaking_tools(both_routes, records, "Walled") == set()


def test_no_request_is_sent_with_every_tool_disabled(practice, both_routes, set_rules):
    restricted = create_canary_records(practice, f"Walled {CANARY}")
    set_rules(tools_off=[name for name, tool in both_routes.tools.items() if not tool.repeats])
    practice.kosmos.requests.clear()
    assert find_leaking_tools(both_routes, restricted, "Walled") == set()
    assert not practice.kosmos.requests


@pytest.mark.parametrize(
    ("generation", "wall", "naming"),
    [
        ("D", "block", "own"),
        ("D", "only", "namesake"),
        ("D", "block", "closed namesake"),
        ("D", "only", "forged"),
        ("D", "block", "nameless"),
        ("C3", "only", "forged"),
        ("C2", "only", "closed namesake"),
        ("A", "block", "closed namesake"),
        ("A", "block", "forged"),
        ("A", "only", "nameless"),
    ],
)
def test_restricted_matter_does_not_leak(practice, data, connect, open_dispatcher, set_rules, generation, wall, naming):
    practice.kosmos.generation = generation
    name = {"own": f"Walled {CANARY}", "forged": f"Walled {FORGERY}", "nameless": None}.get(
        naming, data.matters[1].name
    )
    restricted = create_canary_records(practice, name, "Closed" if naming == "closed namesake" else "Open")
    call = open_dispatcher(connect(user="partner", writes="allow"))
    call.result("read_document", document_id=restricted.document)  # caches a snapshot
    set_rules(**{"blocked_matters": [restricted.matter]} if wall == "block" else {"only_matters": [1, 2]})
    before = format_matter_records(data, restricted.matter)
    assert find_leaking_tools(call, restricted, name or "None") == set()
    assert format_matter_records(data, restricted.matter) == before


@pytest.mark.parametrize("naming", ["forged", "namesake", "no-matter label"])
def test_restricted_matter_does_not_leak_with_oauth(practice, data, sign_in, open_dispatcher, set_rules, naming):
    name = {"forged": f"Walled {FORGERY}", "namesake": data.matters[1].name, "no-matter label": "Firm"}[naming]
    restricted = create_canary_records(practice, name)
    sign_in()
    call = open_dispatcher()
    set_rules(blocked_matters=[restricted.matter])
    before = format_matter_records(data, restricted.matter)
    assert find_leaking_tools(call, restricted, name) == set()
    assert format_matter_records(data, restricted.matter) == before
    assert data.matters[1].name in call("find_matter", query="Birch")


@pytest.mark.parametrize("route", ["token", "sign-in"])
def test_blocked_document_does_not_leak(practice, data, connect, sign_in, open_dispatcher, set_rules, route):
    text = f"walled roof {CANARY}"
    document = data.add_document(1, text, text, description=FORGERY, summary=text)
    highlight = data.add_highlight(1, document.id, text)
    data.add_fact(1, "An ordinary fact", documents=[document.id], highlights=[highlight.id])
    connect(user="partner", writes="allow") if route == "token" else sign_in()
    call = open_dispatcher()
    set_rules(blocked_documents=[document.id])
    missing = SimpleNamespace(
        matter=1,
        document=document.id,
        highlight=highlight.id,
        note=4,
        event=1,
        contact=1,
        invoice=1,
        task=1,
        conversation=1,
    )
    assert find_leaking_tools(call, missing, "walled") == set()
    assert CANARY not in call.result("add_fact", matter_id=1, description="Cites it", highlight_ids=[highlight.id]).text
    assert "[doc:2]" in call("read_matter", matter_id=1, section="documents")


@pytest.mark.parametrize("generation", ["A", "C2", "C3"])
def test_allowed_matters_stay_accessible_under_restrictions(
    practice, data, connect, open_dispatcher, set_rules, generation
):
    practice.kosmos.generation = generation
    data.add_event(1, "Allowed hearing", TODAY)
    data.add_event(None, "Firm lunch", TODAY)
    call = open_dispatcher(connect(user="partner"))
    set_rules(only_matters=[1])
    assert "1 open matter:" in call("find_matter", query="")
    assert "Holly" in call("read_document", document_id=1)
    assert "[matter:1]" in call("search_kosmos", query="Birch")
    assert "[proceeding:" in call("search_kosmos", query="CV-1042")
    assert call("read_invoice", invoice_id=data.invoices.of(1)[0].id)
    calendar = call("list_events", start=str(TODAY), end=str(TODAY))
    assert "Allowed hearing" in calendar
    assert "Firm lunch" in calendar


@pytest.mark.generation("A")
def test_restricted_record_is_indistinguishable_from_a_missing_one(practice, call, set_rules):
    restricted = create_canary_records(practice, "Walled")
    set_rules(blocked_matters=[restricted.matter])
    for tool, parameter, number, other_arguments in (
        ("matter_brief", "matter_id", restricted.matter, {}),
        ("read_matter", "matter_id", restricted.matter, {"section": "overview"}),
        ("read_matter", "matter_id", restricted.matter, {"section": "trust"}),
        ("read_document", "document_id", restricted.document, {}),
        ("read_note", "note_id", restricted.note, {}),
        ("read_invoice", "invoice_id", restricted.invoice, {}),
        ("add_task", "matter_id", restricted.matter, {"description": "Anything"}),
    ):
        assert call.refused(tool, **{parameter: number}, **other_arguments) == call.refused(
            tool, **{parameter: 9999}, **other_arguments
        )


def test_money_off_covers_activity_and_invoices(call, set_rules):
    set_rules(money=False)
    for section in ("rates", "activity", "ledger", "trust"):
        assert "Money" in call.refused("read_matter", matter_id=1, section=section)
    assert "Money" in call.refused("read_invoice", invoice_id=1)


def test_a_section_that_is_off_is_off_on_every_path(call, data, set_rules):
    data.add_email(1, CANARY, f"roof {CANARY}", thread_id="t1")
    data.add_proceeding(1, CANARY, "ROOF-1")
    assert CANARY in call("search_matter", matter_id=1, query="roof", limit=40)
    assert CANARY in call("search_kosmos", query="ROOF-1")
    set_rules(sections_off=["emails", "proceedings", "documents", "events"])
    assert CANARY not in call("search_matter", matter_id=1, query="roof", limit=40)
    assert CANARY not in call("search_kosmos", query="ROOF-1") + call("matter_brief", matter_id=1)
    for tool, arguments in (
        ("read_email_thread", {"matter_id": 1, "thread_id": "t1"}),
        ("search_matter", {"matter_id": 1, "query": "roof", "kinds": ["email"]}),
        ("find_in_document", {"document_id": 1, "query": "roof"}),
        ("list_events", {"start": str(TODAY), "end": str(TODAY)}),
    ):
        assert "switched off" in call.refused(tool, **arguments)


def test_unattributable_events_are_reported_as_omitted(practice, data, connect, open_dispatcher, set_rules):
    practice.kosmos.generation = "B"
    smith = data.add_matter("Smith").id
    data.add_event(smith, "Answer due", TODAY)
    for number in range(60):
        data.add_event(data.add_matter(f"Smith {number}").id, "Hearing", TODAY)
    call = open_dispatcher(connect())
    set_rules(blocked_matters=[15])
    practice.kosmos.requests.clear()
    assert "LEFT OUT, as their names do not identify them: Smith;" in call(
        "list_events", start=str(TODAY), end=str(TODAY)
    )
    assert len(practice.kosmos.requests) <= 42


def test_search_capped_before_the_allowed_matter_reports_possible_matches(call, data, set_rules):
    set_rules(only_matters=[[data.add_matter(f"Invented estate {number:02}").id for number in range(25)][-1]])
    assert "more may match" in call("search_kosmos", query="Invented estate")


def test_restrictions_persist_after_a_revoke(home, connect, open_dispatcher, set_rules):
    connect(writes="allow")
    set_rules(blocked_matters=[1])
    revoke_connection(home, "kosmos")
    call = open_dispatcher(connect())
    assert "Not found" in call.refused("matter_brief", matter_id=1)
    assert "approval" in call.refused("add_task", description="Asked again")
