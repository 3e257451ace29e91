"""Benchmark the server against its peers. Each benchmark returns rows for the goals table."""

import json
import re
import ssl
import time
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPSConnection

from desktop.sample.practice import KEEP_ALIVE_SECONDS
from desktop.services.kosmos.tools.matters import BRIEF_SECTIONS
from tests.benchmarks.firm import generate_transcript
from tests.benchmarks.latency_proxy import ROUND_TRIP_SECONDS
from tests.benchmarks.measure import (
    Samples,
    assert_contains,
    call_tool,
    compare_with_limit,
    compare_with_peer,
    get_resident_mb,
    iterate_round_robin,
)
from tests.benchmarks.workstation import open_loopback_workstation, open_remote_workstation

LAUNCH_COUNT = 7
PAUSE_COUNT = 5
PAUSE_SECONDS = 10
IDLE_SECONDS = 300
IDLE_SERVER_COUNT = 5  # per implementation
MAX_FIRST_CALL_ROUND_TRIPS = 3.3
ROUND_TRIP_MS = ROUND_TRIP_SECONDS * 1000
ENDURANCE_CALL_COUNT = 10_000
PEERS = (("kosmos", "script"), ("obscura", "mcp-proxy"), ("obscura", "mcp-remote"))
FIRST_READ_REQUEST_COUNT = 3
CALL_INTERVAL_SECONDS = 0.2  # far less than a model's turn, and enough to keep within the rate limit


def _call_typical_tool(server, kind):
    if kind == "kosmos":
        assert_contains(call_tool(server, "read_matter", matter_id=1, section="witnesses"), "Martin Holly (Hostile")
    else:
        assert_contains(call_tool(server, _resolve_obscura_tool(server, "get_document"), document_id=1), '"versions"')


def _resolve_obscura_tool(server, name):
    return name if name in server.tools else f"obscura_{name}"


def _compare_medians(samples, metric, label, kind, peer, goal=None, unit="ms"):
    casekey_value, peer_value = (
        samples.get_median(metric, kind, implementation) for implementation in ("Casekey", peer)
    )
    return compare_with_peer(f"{label}, {kind.title()}", casekey_value, peer, peer_value, goal, unit)


def _compare_with_round_trip(samples, metric, label, max_round_trips):
    return [
        compare_with_peer(
            f"{label}, {kind.title()}",
            samples.get_median(metric, kind, "Casekey"),
            "round trip",
            ROUND_TRIP_MS,
            ("at most", max_round_trips),
        )
        for kind in ("kosmos", "obscura")
    ]


def _compare_first_calls(samples, label):
    peer_rows = [_compare_medians(samples, "first", label, kind, peer) for kind, peer in PEERS]
    return peer_rows + _compare_with_round_trip(samples, "first", label, MAX_FIRST_CALL_ROUND_TRIPS)


def _time_bare_requests(samples, workstation):
    """Record the lower bound of a first call: one HTTPS request without MCP, authorization or logging."""
    ssl_context = ssl.create_default_context(cafile=workstation.ca_file)
    for _ in range(LAUNCH_COUNT):
        time.sleep(0.5)
        connection = HTTPSConnection(workstation.urls["kosmos"].removeprefix("https://"), context=ssl_context)
        with closing(connection), samples.record_duration("first", "kosmos", "a bare request"):
            headers = {"X-Kosmos-Token": workstation.tokens["kosmos"]}
            connection.request("GET", "/case/api/matter/1/witnesses/", headers=headers)
            assert_contains(connection.getresponse().read().decode(), "Martin Holly (Hostile")


def measure_launch(workstation):
    for server_key in workstation.servers:  # fills the disk cache, and lets Python write its bytecode
        with workstation.start_server(*server_key) as server:
            _call_typical_tool(server, server_key[0])
    samples = Samples()
    for server_key in iterate_round_robin(workstation.servers, LAUNCH_COUNT):
        with samples.record_duration("list", *server_key):
            server = workstation.start_server(*server_key)
        with server:
            time.sleep(0.5)  # far less than it takes to type a question
            with samples.record_duration("first", *server_key):
                _call_typical_tool(server, server_key[0])
            samples["memory", *server_key].append(get_resident_mb(server.process.pid))
    _time_bare_requests(samples, workstation)
    launch_label, memory_label = "Launch to tool list", "Server memory"
    return [
        _compare_medians(samples, "list", launch_label, "kosmos", "script", ("over", 1)),
        _compare_medians(samples, "list", launch_label, "kosmos", "script under uv run"),
        _compare_medians(samples, "list", launch_label, "obscura", "mcp-proxy", ("at least", 1.5)),
        _compare_medians(samples, "list", launch_label, "obscura", "mcp-remote", ("at least", 2)),
        *_compare_first_calls(samples, "First call after launch"),
        _compare_medians(samples, "first", "First call after launch", "kosmos", "a bare request"),
        _compare_medians(samples, "memory", memory_label, "kosmos", "script under uv run", ("under", 1), "MB"),
        *(_compare_medians(samples, "memory", memory_label, kind, peer, unit="MB") for kind, peer in PEERS),
    ]


@contextmanager
def measure_idle(casekey, seconds):
    """Yield the monotonic time at which the servers will have idled for `seconds`, and the function to call then."""
    with open_remote_workstation(casekey) as workstation, ExitStack() as stack:
        workstation.add_peers()
        server_keys = [("kosmos", "Casekey"), ("obscura", "Casekey"), *PEERS]
        servers = [
            (server_key, stack.enter_context(workstation.start_server(*server_key)))
            for server_key in iterate_round_robin(server_keys, IDLE_SERVER_COUNT)
        ]
        for (kind, _), server in servers:
            _call_typical_tool(server, kind)
        proxies, deadline = workstation.proxies.values(), time.monotonic() + seconds
        initial_bytes_sent = sum(proxy.bytes_sent for proxy in proxies)

        def measure_after_idle():
            time.sleep(max(deadline - time.monotonic(), 0))
            bytes_sent, samples = sum(proxy.bytes_sent for proxy in proxies) - initial_bytes_sent, Samples()
            if seconds > 2 * KEEP_ALIVE_SECONDS and any(proxy.open_connections for proxy in proxies):
                raise SystemExit("The sample kept an idle connection, which nginx would have closed.")
            for server_key, server in servers:
                with samples.record_duration("first", *server_key):
                    _call_typical_tool(server, server_key[0])
            stack.close()
            idle_label = f"{seconds / 60:g} idle minutes"
            return [
                *_compare_first_calls(samples, f"First call after {idle_label}"),
                compare_with_limit(f"Traffic in {idle_label}", bytes_sent, 0, "bytes"),
            ]

        yield deadline, measure_after_idle


def measure_calls(workstation):
    """Time calls after pauses shared by all servers. Briefs use separate servers, so they also follow a pause."""
    samples = Samples()
    with ExitStack() as stack:
        servers = {
            server_key: stack.enter_context(workstation.start_server(*server_key)) for server_key in workstation.servers
        }
        brief_server = stack.enter_context(workstation.start_server("kosmos"))
        script = stack.enter_context(workstation.start_server("kosmos", "script"))
        for (kind, _), server in [*servers.items(), (("kosmos", ""), brief_server)]:
            _call_typical_tool(server, kind)
        _time_brief(samples, "first brief", brief_server, script)
        for number in range(PAUSE_COUNT):
            time.sleep(PAUSE_SECONDS)
            for server_key, server in servers.items():
                for metric in ("pause", "straight", "straight"):
                    with samples.record_duration(metric, *server_key):
                        _call_typical_tool(server, server_key[0])
            _time_brief(samples, "brief", brief_server, script)
            for implementation in ("Casekey", "script"):
                _time_write(samples, workstation, servers["kosmos", implementation], implementation, number)
    pause_label, brief_label = f"A call {PAUSE_SECONDS} s after the last", "A matter brief"
    return [
        *(_compare_medians(samples, "pause", pause_label, kind, peer, ("at least", 2.5)) for kind, peer in PEERS),
        *_compare_with_round_trip(samples, "pause", pause_label, 1.2),
        _compare_medians(samples, "write", "A write", "kosmos", "script"),
        _compare_medians(samples, "straight", "A call with no pause", "obscura", "mcp-proxy"),
        _compare_medians(samples, "straight", "A call with no pause", "obscura", "mcp-remote"),
        _compare_medians(samples, "brief", brief_label, "kosmos", "script's six calls", ("at least", 3)),
        _compare_medians(samples, "brief", brief_label, "kosmos", "six at once"),
        _compare_medians(samples, "first brief", "The first brief (one reading)", "kosmos", "script's six calls"),
    ]


def _time_write(samples, workstation, server, implementation, number):
    description = f"Order exhibit {number} for {implementation}"
    with samples.record_duration("write", "kosmos", implementation):
        call_tool(server, "add_task", description=description, matter_id=4)
    if [task.description for task in workstation.practice.kosmos.data.tasks.of(4)].count(description) != 1:
        raise SystemExit(f"{implementation} did not save its task once.")


def _time_brief(samples, metric, casekey, script):
    tool_calls = [
        {"name": "read_matter", "arguments": {"matter_id": 1, "section": section}} for section in BRIEF_SECTIONS
    ]
    with samples.record_duration(metric, "kosmos", "script's six calls"):
        sections = [call_tool(script, call["name"], **call["arguments"]) for call in tool_calls]
    with samples.record_duration(metric, "kosmos", "six at once"):
        for call in tool_calls:
            script.begin("tools/call", call)
        responses = [json.loads(script.process.stdout.readline()) for _ in tool_calls]
    assert_contains("".join(response["result"]["content"][0]["text"] for response in responses), *sections)
    with samples.record_duration(metric, "kosmos", "Casekey"):
        brief = call_tool(casekey, "matter_brief", matter_id=1)
    normalized_brief = re.sub(r"(?<=\d{4}-\d\d-\d\d) \w{3}(?:, OVERDUE)?(?=\))|(?<=\d\]) \w{3}:", "", brief)
    assert_contains(normalized_brief, *(line for section in sections for line in section.splitlines()))


def measure_paging(workstation):
    text, practice, rows = generate_transcript(2_000_000), workstation.practice, []
    documents = {
        "kosmos": practice.kosmos.data.add_document(5, "A long transcript", text),
        "obscura": practice.obscura.data.add_document(1, "A long transcript", text),
    }
    for kind, document in documents.items():
        samples, offset, service = Samples(), 0, getattr(practice, kind)
        with workstation.start_server(kind) as server:
            _call_typical_tool(server, kind)
            service.requests.clear()
            tool = "read_document" if kind == "kosmos" else "obscura_read_document"
            while offset < len(text):
                if kind == "kosmos":
                    time.sleep(CALL_INTERVAL_SECONDS)
                with samples.record_duration("later" if offset else "first"):
                    page = call_tool(server, tool, document_id=document.id, offset=offset)
                end = int(re.search(r"characters [\d,]+ to ([\d,]+) of", page[-300:])[1].replace(",", ""))
                assert_contains(page, text[offset:end])
                offset = end
        label, later_page_ms = f"Paging 2 MB, {kind.title()}", samples.get_median("later")
        fetch_count = sum(kind == "obscura" or "/documents/" in path for _, path in service.requests)
        rows.append(compare_with_limit(f"{label}: fetches", fetch_count, 1, ""))
        if kind == "obscura":
            rows.append(
                compare_with_peer(f"{label}: a later page", later_page_ms, "round trip", ROUND_TRIP_MS, ("under", 0.25))
            )
        else:  # each page checks the document's never-for-AI status
            requests_per_page = (len(service.requests) - FIRST_READ_REQUEST_COUNT) / len(samples["later",])
            rows.append(compare_with_limit(f"{label}: requests for a later page", requests_per_page, 1, ""))
            rows.append(
                compare_with_peer(
                    f"{label}: a later page", later_page_ms, "round trip", ROUND_TRIP_MS, ("at most", 1.2)
                )
            )
    return rows + _measure_first_reads(workstation)


def _measure_first_reads(workstation):
    """Time a first read: concurrent requests for the text and open matters, then the never-for-AI search."""
    samples, requests = Samples(), workstation.practice.kosmos.requests
    with workstation.start_server("kosmos") as server:
        call_tool(server, "read_document", document_id=8)  # opens the connections
        for document_id in (2, 3, 4, 5, 9):
            time.sleep(FIRST_READ_REQUEST_COUNT * CALL_INTERVAL_SECONDS)
            requests.clear()
            with samples.record_duration("read"):
                text = call_tool(server, "read_document", document_id=document_id)
            assert_contains(text, workstation.practice.kosmos.data.documents[document_id].text.strip())
            samples["requests",].append(len(requests))
    label = "A document's first read, Kosmos"
    return [
        compare_with_limit(f"{label}: requests", max(samples["requests",]), FIRST_READ_REQUEST_COUNT, ""),
        compare_with_peer(label, samples.get_median("read"), "two round trips", 2 * ROUND_TRIP_MS, ("at most", 1.2)),
    ]


def measure_endurance(workstation):
    """Measure memory growth over loopback HTTP: on HTTPS, Casekey's rate limiter would make it take 30 minutes."""
    rows = []
    with open_loopback_workstation(workstation.casekey) as loopback_workstation:
        loopback_workstation.connect_services()
        for kind in loopback_workstation.urls:
            with loopback_workstation.start_server(kind) as server:
                memory_samples = []
                for _ in range(10):
                    for _ in range(ENDURANCE_CALL_COUNT // 10):
                        _call_typical_tool(server, kind)
                    memory_samples.append(get_resident_mb(server.process.pid))
            label = f"Server memory after {ENDURANCE_CALL_COUNT:,} calls, {kind.title()}"
            rows.append(
                compare_with_peer(
                    label,
                    memory_samples[-1],
                    f"after {ENDURANCE_CALL_COUNT // 10:,}",
                    memory_samples[0],
                    ("at most", 1.05),
                    "MB",
                )
            )
    return rows
