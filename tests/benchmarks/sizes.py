"""Benchmark every tool, screen and command at scales 1 and 10. Each benchmark prints a table."""

import datetime as dt
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from tests.benchmarks import firm
from tests.benchmarks.measure import (
    Samples,
    assert_contains,
    call_tool,
    format_measurement,
    get_cpu_ms,
    get_peak_mb,
    iterate_round_robin,
    print_table,
)

TOOL_ROUND_COUNT = 5
COMMAND_ROUND_COUNT = 3
SCAN_TOOLS = {"agenda": ({}, "Hearing 0"), "who_is": ({"names": ["Martin Holly"]}, "This does not clear any name")}


def _build_tool_calls(workstation, scale, round_number):
    """Return each tool's arguments and a substring expected in its response."""
    data, entry_text = workstation.practice.kosmos.data, f"Invented entry {round_number}"
    today, note = data.today, data.notes.of(1)[0]
    thread, messages = next(iter(data.threads(1).items()))
    conversation, invoice, task = data.conversations.of(1)[0], data.invoices.of(1)[0], data.add_task(5, entry_text)
    workstation.practice.kosmos.grant_note(note.id)
    descriptions = [f"{entry_text}, item {number}" for number in range(10 * scale)]
    saved_message = f"{len(descriptions)} of {len(descriptions)} saved"
    quotes = [{"document_id": 1, "text": "Patch it and pray", "cite": "187:11"}] * 15
    return {
        "find_matter": ({"query": ""}, "Elm v. Oak"),
        "matter_brief": ({"matter_id": 1}, "Witness 1"),
        "read_matter": ({"matter_id": 1, "section": "timeline"}, "roof leaked again"),
        "list_events": ({"start": str(today), "end": str(today + dt.timedelta(30))}, "Hearing 0"),
        "search_matter": ({"matter_id": 1, "query": "roof leaked"}, "roof"),
        "search_kosmos": ({"query": "Holdings"}, "Elm v. Oak"),
        "read_document": ({"document_id": 1}, "--- Page 2 ---"),
        "find_in_document": ({"document_id": 1, "query": "patch it and pray"}, "187:11"),
        "find_in_matter": ({"matter_id": 1, "query": "roof leaked"}, "«roof leaked»"),
        "check_quotes": ({"quotes": quotes}, "15 exact"),
        "compare_documents": ({"document_id": 17, "other_document_id": 18}, "6 changes"),
        "read_email_thread": ({"matter_id": 1, "thread_id": thread}, messages[0].subject),
        "read_conversation": ({"matter_id": 1, "conversation_id": conversation.id}, conversation.title),
        "read_invoice": ({"invoice_id": invoice.id}, "$"),
        "list_library": ({}, "Checklist"),
        "list_matter_notes": ({"matter_id": 1}, "Call"),
        "search_notes": ({"query": "roof leaked"}, "In the text:"),
        "read_note": ({"note_id": note.id}, note.content[:50]),
        "write_note": ({"note_id": note.id, "content": entry_text}, note.title),
        "add_fact": ({"matter_id": 1, "description": entry_text, "document_ids": [1]}, "[fact:"),
        "add_witness": ({"matter_id": 1, "name": entry_text}, "[witness:"),
        "add_task": ({"matter_id": 1, "description": entry_text}, entry_text),
        "add_time_entry": ({"matter_id": 1, "actions": entry_text, "hours": 0.5}, "[time:"),
        "add_event": ({"matter_id": 1, "description": entry_text, "date": str(today)}, "[event:"),
        "complete_task": ({"task_id": task.id}, "Done."),
        "add_contact": ({"name": entry_text}, "[contact:"),
        "add_facts": (
            {"matter_id": 1, "facts": [{"description": description} for description in descriptions]},
            saved_message,
        ),
        "add_tasks": (
            {"tasks": [{"matter_id": 2, "description": description} for description in descriptions]},
            saved_message,
        ),
        "add_time_entries": (
            {"entries": [{"matter_id": 1, "actions": description, "hours": 0.1} for description in descriptions]},
            saved_message,
        ),
        "change_status": ({}, "aved"),
        "obscura_find_in_document": ({"document_id": 1, "query": "patch it and pray"}, "187:11"),
        "obscura_check_quotes": ({"quotes": quotes}, "15 exact"),
        "obscura_search_documents": ({"query": "roof leaked"}, '"excerpt"'),
        "obscura_list_folders": ({}, '"name"'),
        "obscura_list_documents": ({"folder_id": 1}, "Report 1"),
        "obscura_get_document": ({"document_id": 1}, '"versions"'),
        "obscura_read_document": ({"document_id": 1}, workstation.practice.obscura.data.documents[1].text[:50]),
        "obscura_semantic_search": ({"query": "roof leaked"}, '"excerpt"'),
    }


def _time_call(samples, server, exposed_name, tool, scale, arguments, expected):
    cpu_before = get_cpu_ms(server.process.pid)
    with samples.record_duration(tool, scale):
        text = call_tool(server, exposed_name, **arguments)
    samples[tool, scale, "cpu"].append(get_cpu_ms(server.process.pid) - cpu_before)
    assert_contains(text, expected)
    return text


def _time_tools(samples, workstation, scale, name):
    """Time the tools of connection `name` that have no samples yet."""
    with workstation.start_server(name) as server:
        names = {exposed_name: exposed_name.removeprefix("older_") for exposed_name in server.tools}
        names = {
            exposed_name: tool
            for exposed_name, tool in names.items()
            if (tool, scale) not in samples and tool not in SCAN_TOOLS
        }
        for round_number in range(TOOL_ROUND_COUNT):
            calls = _build_tool_calls(workstation, scale, round_number)
            for exposed_name, tool in names.items():
                if tool == "complete_task":  # it takes only a task that has been listed
                    call_tool(server, "read_matter", matter_id=5, section="tasks")
                _time_call(samples, server, exposed_name, tool, scale, *calls[tool])


def _time_scans(samples, workstations):
    """Time one call per scan tool and scale, concurrently: each waits about 30 seconds for the rate limiter."""

    def run_scan(tool, scale):
        with workstations[scale].start_server("kosmos") as server:
            text = _time_call(samples, server, tool, tool, scale, *SCAN_TOOLS[tool])
        return (re.search(r"So far: (\w+ of \d+)", text) or re.search(r"Read (\d+ of \d+)", text))[1]

    with ThreadPoolExecutor(len(SCAN_TOOLS) * len(workstations)) as executor:
        futures = {scan_key: executor.submit(run_scan, *scan_key) for scan_key in product(SCAN_TOOLS, workstations)}
    return {
        tool: f" (read: {'; '.join(futures[tool, scale].result() for scale in workstations)})" for tool in SCAN_TOOLS
    }


def measure_tools(workstations):
    samples = Samples()
    remarks = _time_scans(samples, workstations)
    for scale, workstation in workstations.items():
        for kind in workstation.urls:
            _time_tools(samples, workstation, scale, kind)
        kosmos = workstation.practice.kosmos
        current_generation, kosmos.generation = kosmos.generation, "A"  # the only one with notes
        workstation.connect_service("kosmos", "older")
        _time_tools(samples, workstation, scale, "older")
        workstation.run_casekey("revoke", "older")
        kosmos.generation = current_generation
    rows = [
        [
            f"`{tool}`{remarks.get(tool, '')}",
            *(
                format_measurement(samples.get_median(tool, scale, *cpu))
                for cpu in ((), ("cpu",))
                for scale in workstations
            ),
        ]
        for tool in dict.fromkeys(tool for tool, *_ in samples)
    ]
    print_table("Tools", ["Tool", "Usual", "Ten times", "Casekey's CPU, usual", "Casekey's CPU, ten times"], rows)


def _build_document_steps(text, first_document, second_document, obscura_document):
    """Return each step's tool, arguments and a substring expected in its response."""
    page_count, last_page = text.count("--- Page "), {"offset": len(text) - 1000}
    positions = [(1 + number * (page_count - 2) // 100, 1 + number % 25) for number in range(100)]
    exact_quotes = [
        first_document | {"text": firm.generate_testimony(*position), "cite": "{}:{}".format(*position)}
        for position in positions
    ]
    misquotes = [quote | {"text": quote["text"].replace(" on ", " never on ")} for quote in exact_quotes]
    return {
        "`read_document`, first page": ("read_document", first_document, text[:1000]),
        "`read_document`, last page": ("read_document", first_document | last_page, text[-1000:]),
        "`find_in_document`, first": (
            "find_in_document",
            first_document | {"query": firm.FINAL_PHRASE},
            "1 occurrence",
        ),
        "`find_in_document`, a common word": ("find_in_document", first_document | {"query": "roof"}, "occurrences"),
        "`read_document`, printed pages": (
            "read_document",
            first_document | {"pages": "900-902"},
            firm.generate_testimony(902, 25),
        ),
        "`check_quotes`, 100 true": ("check_quotes", {"quotes": exact_quotes}, "100 exact"),
        "`check_quotes`, 100 false": ("check_quotes", {"quotes": misquotes}, "100 misquoted"),
        "`compare_documents`": ("compare_documents", first_document | second_document, "1 change."),
        "`obscura_read_document`, first page": ("obscura_read_document", obscura_document, text[:1000]),
        "`obscura_read_document`, last page": ("obscura_read_document", obscura_document | last_page, text[-1000:]),
    }


def _time_concurrent_calls(samples, step, scale, server, tool, arguments):
    """Time sequential find_matter calls while the call of `tool` is running."""
    long_call_id, is_running = server.begin("tools/call", {"name": tool, "arguments": arguments}), True
    while is_running:
        with samples.record_duration(step, scale):
            short_call_id = server.begin("tools/call", {"name": "find_matter", "arguments": {"query": "Alder"}})
            while (response := json.loads(server.process.stdout.readline())).get("id") != short_call_id:
                is_running &= response.get("id") != long_call_id
        assert_contains(response["result"]["content"][0]["text"], "[id 1]")


def measure_documents(workstations):
    samples, rows, concurrent_label = Samples(), {}, "`find_matter` during a first `compare_documents`, slowest"
    for scale, workstation in workstations.items():
        text, practice = firm.generate_transcript(firm.DOCUMENT_CHARACTERS * scale), workstation.practice
        first_document = practice.kosmos.data.add_document(5, "A long transcript", text).id
        second_document = practice.kosmos.data.add_document(
            5, "Its errata", text.replace(firm.FINAL_PHRASE, "it burned")
        ).id
        obscura_document = practice.obscura.data.add_document(1, "A long transcript", text).id
        steps = _build_document_steps(
            text,
            {"document_id": first_document},
            {"other_document_id": second_document},
            {"document_id": obscura_document},
        )
        for _ in range(COMMAND_ROUND_COUNT if scale == 1 else 1):
            with workstation.start_server("kosmos") as kosmos, workstation.start_server("obscura") as obscura:
                assert_contains(call_tool(kosmos, "find_matter", query="Alder"), "[id 1]")
                assert_contains(call_tool(obscura, "obscura_list_folders"), '"name"')
                for step, (tool, arguments, expected) in steps.items():
                    server = obscura if tool.startswith("obscura_") else kosmos
                    _time_call(samples, server, tool, step, scale, arguments, expected)
                    samples[step, scale, "peak"].append(get_peak_mb(server.process.pid))
        with workstation.start_server("kosmos") as kosmos:
            assert_contains(call_tool(kosmos, "find_matter", query="Alder"), "[id 1]")
            _time_concurrent_calls(samples, concurrent_label, scale, kosmos, *steps["`compare_documents`"][:2])
        del practice.kosmos.data.documents[first_document], practice.kosmos.data.documents[second_document]
        del practice.obscura.data.documents[obscura_document]
        for step in steps:
            times = (format_measurement(samples.get_median(step, scale, *cpu)) for cpu in ((), ("cpu",)))
            rows.setdefault(step, [step]).extend(
                [*times, format_measurement(samples.get_median(step, scale, "peak"), "MB")]
            )
        rows.setdefault(concurrent_label, [concurrent_label]).extend(
            [format_measurement(max(samples[concurrent_label, scale])), "", ""]
        )
    headings = [heading for size in ("1.9 MB", "19 MB") for heading in (size, "Casekey's CPU", "Peak memory so far")]
    print_table("Long documents", ["Call", *headings], rows.values())


def measure_screens(workstations):
    samples = Samples()
    for scale in iterate_round_robin(workstations, COMMAND_ROUND_COUNT):
        command = [sys.executable, "-m", "tests.benchmarks.screens", workstations[scale].casekey]
        for name, timings in json.loads(subprocess.check_output(command, env=workstations[scale].environment)).items():
            for metric, timing in zip(("ready", "stall"), timings, strict=True):
                samples[name, metric, scale].append(timing)
    rows = [
        [
            name,
            *(
                format_measurement(samples.get_median(name, metric, scale))
                for metric in ("ready", "stall")
                for scale in workstations
            ),
        ]
        for name in dict.fromkeys(name for name, *_ in samples)
    ]
    print_table("Screens", ["Screen", "Usual", "Ten times", "Longest stall, usual", "Longest stall, ten times"], rows)


def _build_commands(workstation):
    """Return (command, arguments, stdin, expected substring) tuples, in an order that restores the initial state."""
    url, token = workstation.urls["kosmos"], workstation.tokens["kosmos"]
    draft, share, page = (str(workstation.directory / name) for name in ("draft.json", "share", "report.html"))
    return [
        ("connect kosmos --dry-run", ["--name", "second", "--url", url], token, "second"),
        ("connect kosmos", ["--name", "second", "--url", url], token, "onnected"),
        ("rotate", ["second"], token, "token"),
        ("pause", [], "", "aused"),
        ("resume", [], "", ""),
        ("access", ["second", "--block-matter", "2"], "", "2"),
        ("keys issue", ["agent", "--connection", "second"], "", ""),
        ("keys list", ["--connection", "second"], "", "agent"),
        ("keys revoke", ["agent", "--connection", "second"], "", "revoked"),
        ("revoke", ["second"], "", ""),
        ("undo --dry-run", [], "", "second"),
        ("repair", [], "", ""),
        ("status", [], "", "kosmos: connected"),
        ("doctor", [], "", "Kosmos"),
        ("snippet", ["kosmos"], "", "mcpServers"),
        ("settings", [], "", ""),
        ("activity", [], "", "revoke"),
        ("activity --matter 400", [], "", "read_matter"),
        ("report --matter 4", ["--output", page], "", "report.html"),
        ("report --matter 5 --fleet", [share, "--output", page], "", "report.html"),
        ("policy check", [draft], "", "No mistakes"),
        ("policy export", [draft, "--as", "mobileconfig"], "", "person29"),
        ("policy show", [], "", ""),  # of this computer, which may have none
        ("fleet", [share], "", "reporting, 0 with problems"),
    ]


def _time_export(samples, workstation, scale, command, extra_arguments, min_row_count):
    export_file = workstation.directory / "exported.csv"
    with export_file.open("wb") as file, samples.record_duration(command, scale):
        workstation.run_casekey(*command.split(), *extra_arguments, output=file)
    if export_file.read_bytes().count(b"\n") < min_row_count:
        raise SystemExit(f"The export of {command} is incomplete.")


def measure_commands(workstations):
    samples = Samples()
    for scale, workstation in workstations.items():
        firm.write_policy(workstation.directory / "draft.json", scale)
        firm.populate_share(workstation.directory / "share", scale)
    for scale in iterate_round_robin(workstations, COMMAND_ROUND_COUNT):
        workstation = workstations[scale]
        for command, extra_arguments, stdin_text, expected in _build_commands(workstation):
            with samples.record_duration(command, scale):
                output = workstation.run_casekey(*command.split(), *extra_arguments, stdin_text=stdin_text)
            assert_contains(output, expected)
        with samples.record_duration("serve", scale):
            server = workstation.start_server("kosmos")
        with server:
            assert_contains(server.tools, "find_matter")
    for scale, workstation in workstations.items():
        _time_export(samples, workstation, scale, "activity --csv", [], firm.ACTIVITY_ROW_COUNT * scale)
        reported_row_count = firm.COMPUTER_COUNT * scale * firm.ROWS_PER_COMPUTER
        _time_export(
            samples, workstation, scale, "fleet --csv", [str(workstation.directory / "share")], reported_row_count
        )
        with samples.record_duration("uninstall", scale):
            workstation.run_casekey("uninstall", "--yes", "--force")
        if "kosmos" in workstation.claude_config_path.read_text(encoding="utf-8"):
            raise SystemExit("The entry is still in Claude's file.")
    names = dict.fromkeys(name for name, _ in samples)
    rows = [
        [f"`{name}`", *(format_measurement(samples.get_median(name, scale)) for scale in workstations)]
        for name in names
    ]
    print_table("Commands", ["Command", "Usual", "Ten times"], rows)
