"""Benchmark eight law-office jobs, each with the minimum of calls, through Casekey and through native tools."""

import datetime as dt
import re
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import httpx

from desktop.facade.control import update_rules
from desktop.services.kosmos.oauth.grant import get_access_token, sign_in
from tests.benchmarks.measure import assert_contains, call_tool, format_measurement, print_table
from tests.benchmarks.workstation import USER
from tests.support.reviewer import Reviewer

DEPOSITION_ID = 1
# Document id, quoted text, cite, expected verdict, and the source phrase that determines the verdict.
QUOTATIONS = [
    (1, "a blue tarpaulin and some sandbags", "47:11-12", "exact: 47:11-12", "blue tarpaulin"),
    (1, "A complete replacement of the roof before the winter", "112:6-7", "misquoted: 112:6-7", "membrane"),
    (1, "Patch it and pray", "at 188", "wrong cite: 187:11", "pray"),
    (1, "I kept a green notebook . . . in the glove box", "243:22", "altered: 243:22", "green notebook"),
    (1, "I threw it away about a month after", "243:24", "misquoted: 243:24", "threw"),
    (1, "to save $220 a month", "288:7", "exact: 288:7", "Osprey"),
    (14, "every one of them was full to the brim", "47:25-48:1", "exact: 47:25-48:1", "full to the brim"),
    (14, "Did Mr. Birch tell you to hide the buckets? A. Yes.", "48:25", "misquoted: 48:25", "hide the buckets"),
    (15, "My client does not dispute that the letter was delivered", "9:14-15", "exact: 9:14-15", "does not dispute"),
    (15, "I will move the trial date", "17:24-25", "misquoted: 17:24-25", "I will not"),
    (2, "Landlord shall keep the roof watertight", "", "exact: PDF page 2", "roof watertight"),
    (2, "[T]he prevailing party recovers its reasonable attorney's fees", "", "altered: PDF page 3", "prevailing"),
    (3, "Please begin repairs within two days", "", "misquoted", "within ten days"),
    (4, "Patching is not recommended", "", "exact: PDF page 1", "Patching is not recommended"),
    (4, "The tenant caused the damage herself", "", "not found", "damaged deck"),
]
ADDED_PHRASES = ["198,500", "10.4 The Contractor is permitted", "twelve months after", "waives trial by jury"]
DELETED_PHRASE = "This duty survives termination"
FACT_COUNT = 30


@dataclass
class MeteredCaller:
    """Calls tools on `server` and accumulates the call count, response length and duration."""

    server: object
    calls: int = 0
    characters: int = 0
    ms: float = 0

    def __call__(self, tool, /, **arguments):
        start_time = time.perf_counter()
        text = call_tool(self.server, tool, **arguments)
        self.ms += (time.perf_counter() - start_time) * 1000
        self.calls, self.characters = self.calls + 1, self.characters + len(text)
        return text


class NativeMcpClient:
    """A client of a service's native MCP server, over one persistent connection."""

    def __init__(self, client, url):
        self._client, self._url = client, url

    def call(self, tool, /, **arguments):
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        result = self._client.post(self._url, json=request).raise_for_status().json()["result"]
        return result["content"][0]["text"], result.get("isError", False)


def _collapse_whitespace(text):
    return " ".join(text.split())


def _list_open_matter_ids(native):
    return [int(number) for number in re.findall(r"\[id (\d+)\]", native("find_matter", query=" "))]


# Each job verifies both results, and returns a remark: a limitation of the native tools, or another count.
def _check_quotations(workstation, casekey, native):
    check_result = casekey(
        "check_quotes", quotes=[{"document_id": quote[0], "text": quote[1], "cite": quote[2]} for quote in QUOTATIONS]
    )
    assert_contains(check_result, *(f"\n{number}. {quotation[3]}" for number, quotation in enumerate(QUOTATIONS, 1)))
    texts = {
        document_id: native("read_document", document_id=document_id)
        for document_id in {quote[0] for quote in QUOTATIONS} - {DEPOSITION_ID}
    }
    truncated_text, unreachable_count = call_tool(native.server, "read_document", document_id=DEPOSITION_ID), 0
    for document, *_, phrase in QUOTATIONS:
        if document != DEPOSITION_ID:
            assert_contains(texts[document], phrase)
        elif phrase not in truncated_text:
            assert_contains(native("search_matter", matter_id=1, query=phrase, kinds=["document"]), "[doc:1]", phrase)
            unreachable_count += 1
    return f"**Cannot** check {unreachable_count} of the cites: they are past its cut, and a snippet has no page"


def _build_impeachment_table(workstation, casekey, native):
    """Compare the manager's testimony on the estimate and the drain with the roofer's report."""
    search_result = "".join(casekey("find_in_matter", matter_id=1, query=query) for query in ("estimate", "drain"))
    testimony = ["$48,750", "Patch it and pray", "canceled the contract"]
    assert_contains(
        search_result, "112:4", "187:10", "288:4", *testimony, "[doc:4]", "is blocked", "Patching is not recommended"
    )
    hits = [native("search_matter", matter_id=1, query=query, kinds=["document"]) for query in ("estimate", "drain")]
    assert_contains(native("read_document", document_id=4), "is blocked", "Patching is not recommended")
    snippets = "".join(row for text in hits for row in text.split("\n- ") if "[doc:1]" in row[:10])
    visible_count = sum(phrase in _collapse_whitespace(re.sub(r" \d{1,2} ", " ", snippets)) for phrase in testimony)
    return f"**Cannot**: shows {visible_count} of the {len(testimony)} answers, with no page"


def _list_due_items(workstation, casekey, native):
    data = workstation.practice.kosmos.data
    end_date = data.today + dt.timedelta(7)
    is_open = {matter.id for matter in data.matters.values() if matter.status == "Open"}.__contains__
    tasks = [
        task
        for task in data.tasks.values()
        if is_open(task.matter_id) and task.due and task.due <= end_date and not task.completed
    ]
    events = [event for event in data.events.values() if data.today <= event.date <= end_date]
    assert_contains(casekey("agenda"), "OVERDUE", *(record.description for record in tasks + events))
    sections = "".join(
        native("read_matter", matter_id=matter_id, section=section)
        for matter_id in _list_open_matter_ids(native)
        for section in ("tasks", "events")
    )
    assert_contains(sections, *(record.description for record in tasks + events if is_open(record.matter_id)))
    return "No times, and none of the firm's own events"


def _check_conflicts(workstation, casekey, native):
    assert_contains(casekey("who_is", names=["Martin Holly"]), "hostile witness in [matter:1]")
    native("search_kosmos", query="Holly")  # contacts, intakes and matters, but no witnesses
    sections = "".join(
        native("read_matter", matter_id=matter_id, section="witnesses") for matter_id in _list_open_matter_ids(native)
    )
    assert_contains(sections, "Martin Holly (Hostile")
    return ""


def _look_up_phone_number(workstation, casekey, native):
    assert_contains(casekey("who_is", names=["(555) 555-0107"]), "Neil Thistle", "Adjuster", "[matter:2]")
    assert_contains(native("search_kosmos", query="5555550107", scope="contacts"), "Neil Thistle")
    return "Only from digits alone, and with no matter or role"


def _save_chronology(workstation, casekey, native):
    data, review_count = workstation.practice.kosmos.data, 0
    facts = [{"description": f"Invented event {n}", "date": f"2026-03-{n:02}"} for n in range(1, FACT_COUNT + 1)]
    update_rules(workstation.home, "kosmos", lambda rules: replace(rules, writes="ask"))
    with closing(Reviewer(workstation.home)) as reviewer, ThreadPoolExecutor() as executor:
        result = executor.submit(casekey, "add_facts", matter_id=6, facts=facts)
        while len(reviewer.rows()) < FACT_COUNT:
            reviewer.until(lambda: any(row.progress.state == "waiting" for row in reviewer.rows()))
            reviewer.save()
            review_count += 1
            reviewer.wait_for_final_statuses()
        assert_contains(result.result(), f"{FACT_COUNT} of {FACT_COUNT} saved")
    for fact in facts:
        native("add_fact", matter_id=7, **fact)
    for matter in (6, 7):
        saved = [fact.description for fact in data.facts.of(matter) if fact.description.startswith("Invented")]
        if saved != [fact["description"] for fact in facts]:
            raise SystemExit(f"Matter {matter} has these facts: {saved}")
    if review_count != 1:
        raise SystemExit(f"The chronology took {review_count} reviews.")
    return f"No review of its own, so the host may ask {FACT_COUNT} times. Casekey: {review_count} review"


def _compare_contracts(workstation, casekey, native):
    diff = casekey("compare_documents", document_id=17, other_document_id=18)
    assert_contains(
        diff, "6 changes", "{+198,500+}", "[-not-]", "{+twelve+}", f"[-{DELETED_PHRASE}", "{+Each party waives"
    )
    first, second = (_collapse_whitespace(native("read_document", document_id=document_id)) for document_id in (17, 18))
    visible_count = sum(phrase in second and phrase not in first for phrase in ADDED_PHRASES) + (
        DELETED_PHRASE in first
    )
    return f"**Cannot**: {visible_count} of the 5 changes come before its cut"


def _find_passage(workstation, casekey, native):
    assert_contains(casekey("obscura_search_documents", query="patch it and pray"), '"id": 1')
    assert_contains(
        casekey("obscura_find_in_document", document_id=1, query="patch it and pray"), "187:11 (PDF page 188)"
    )
    assert_contains(native("search_documents", query="patch it and pray"), '"id": 1')
    assert_contains(native("read_document", document_id=1), "Patch it and pray", "Page 187")
    return "The page takes the whole text, which is more than a host accepts"


# Name, function, service, and the targets: maximum calls and maximum characters.
JOBS = [
    ("Check 15 quotations", _check_quotations, "kosmos", 1, None),
    ("Impeachment table across documents", _build_impeachment_table, "kosmos", 2, 8000),
    ("What is overdue or due this week", _list_due_items, "kosmos", 1, 2000),
    ("Conflict check", _check_conflicts, "kosmos", 1, 2000),
    ("Whose phone number", _look_up_phone_number, "kosmos", 1, None),
    ("Save a chronology of 30", _save_chronology, "kosmos", 1, None),
    ("Compare two 87,000-character contracts", _compare_contracts, "kosmos", 1, 1000),
    ("Find a passage in an Obscura document", _find_passage, "obscura", 2, 3000),
]


@contextmanager
def _open_native_client(workstation, kind, token):
    path = "/mcp" if kind == "kosmos" else "/api/v1/mcp"
    host = {
        "Host": httpx.URL(getattr(workstation.practice, kind).url).netloc.decode()
    }  # an OAuth token is bound to one host
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream", **host}
    ssl_context = ssl.create_default_context(cafile=workstation.ca_file)
    with httpx.Client(headers=headers, verify=ssl_context, trust_env=False, timeout=30) as client:
        yield NativeMcpClient(client, workstation.urls[kind] + path)


def _format_cost_cells(costs):
    totals = (sum(getattr(cost, name) for cost in costs) for name in ("calls", "characters", "ms"))
    calls, characters, ms = totals
    return [str(calls), f"{characters:,}", format_measurement(ms / 1000, "s")]


def measure_jobs(workstation):
    """Run each job on a new server, so that none uses another's cached reads."""
    rows, costs, kosmos = [], [], workstation.practice.kosmos
    grant = sign_in(kosmos.url, workstation.home.get_network(), lambda url: kosmos.consent(url, USER))
    tokens = workstation.tokens | {"kosmos": get_access_token(grant)}
    for name, job, kind, max_calls, max_characters in JOBS:
        with (
            workstation.start_server(kind) as server,
            _open_native_client(workstation, kind, tokens[kind]) as native_client,
        ):
            casekey, native = MeteredCaller(server), MeteredCaller(native_client)
            remark = job(workstation, casekey, native)
        costs.append((kind, casekey, native))
        is_met = casekey.calls <= max_calls and casekey.characters <= (max_characters or casekey.characters)
        target = " / ".join(f"{limit:,}" for limit in (max_calls, max_characters) if limit)
        rows.append(
            [
                name,
                *_format_cost_cells([casekey]),
                f"{target}: {'met' if is_met else '**missed**'}",
                *_format_cost_cells([native]),
                remark,
            ]
        )
    for name, kinds in (("The seven in Kosmos", ["kosmos"]), ("All eight", ["kosmos", "obscura"])):
        _, casekey, native = zip(*(job_costs for job_costs in costs if job_costs[0] in kinds), strict=True)
        calls, characters = (
            sum(getattr(cost, unit) for cost in casekey) / sum(getattr(cost, unit) for cost in native)
            for unit in ("calls", "characters")
        )
        summary = f"Casekey takes {calls:.0%} of the calls and {characters:.0%} of the characters"
        rows.append([f"**{name}**", *_format_cost_cells(casekey), "", *_format_cost_cells(native), summary])
    metric_headings = ["Characters", "Time"]
    print_table(
        "Jobs",
        ["Job", "Casekey's calls", *metric_headings, "Target", "Own tools' calls", *metric_headings, "Own tools"],
        rows,
    )
