"""A kill or network fault interrupts a batch, and the model retries it. The records in Kosmos are the oracle."""

import asyncio
import json
import random
import re
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from starlette.responses import Response

from desktop.facade import connect as setup
from tests.faults.test_under_load import SCALE
from tests.support.blackhole_relay import BlackholeRelay
from tests.support.callers import StdioClient
from tests.support.review_process import ReviewProcess

# Per tool: the sample's table name, and a function that builds the arguments from row descriptions.
BATCHES = {
    "add_facts": ("facts", lambda rows: {"matter_id": 5, "facts": [{"description": row} for row in rows]}),
    "add_tasks": ("tasks", lambda rows: {"tasks": [{"matter_id": 5, "description": row} for row in rows]}),
    "add_time_entries": (
        "charges",
        lambda rows: {"entries": [{"matter_id": 5, "actions": row, "hours": 1} for row in rows]},
    ),
}
FAULTS = ("server killed", "answer lost", "app killed", "silent", "reset", "outage", "arrives late")
MODES = ("allowed", "approved early", "approved late")
BATCH_SIZE = 5

# The real server, with shorter timeouts for the service and for approval.
SHORT_TIMEOUT_SERVER = """
import sys
from unittest.mock import patch
from desktop.server.startup import load_sdk
load_sdk()
patch("desktop.core.network.connection.READ_TIMEOUT_SECONDS", 0.5).start()
patch("desktop.dispatch.timeouts.READ_BACK_TIMEOUT_SECONDS", 1).start()
patch("desktop.dispatch.write_queue.APPROVAL_TIMEOUT_SECONDS", 0.3).start()
from desktop.main import main
sys.exit(main())
"""


def parse_row_statuses(text, sent_rows):
    """Map each of `sent_rows` to its status in `text`: a tool result, or the latest call in `change_status`."""
    text = text.replace("Saved earlier, so not added now", "Saved")
    if text.startswith("Your changes"):
        text = re.split(r"\n(?=\S)", text)[1]
        if f"“{sent_rows[0]}”" not in text:
            return {}
        if len(sent_rows) == 1:
            return {sent_rows[0]: re.search(r"”: ([\w ]+\w)", text)[1]}
    statuses = {}
    for status, item_ranges in re.findall(r"^ *([^:\n]+): items? (\d[-\d, ]*)", text, re.MULTILINE):
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", item_ranges):
            statuses |= dict.fromkeys(sent_rows[int(first) - 1 : int(last or first)], status)
    return statuses


class FaultHarness(ExitStack):
    """Runs a server, the app, a network relay and a simulated reviewer, and injects faults."""

    def __init__(self, home, kosmos, rng):
        super().__init__()
        self.home, self.kosmos, self.rng = home, kosmos, rng
        self.relay = self.enter_context(BlackholeRelay(kosmos.url))
        self.pool = self.enter_context(ThreadPoolExecutor(1))
        self.server = self.app = self.fault = None
        self.writes_until_fault, self.is_down, self.recovered = 0, False, threading.Event()
        self.write_request_count, self.in_flight_count = 0, 0
        self.approved_repeats = Counter()
        self.callback(self.recovered.set)
        kosmos.intercept = self._intercept_request

    def recover_from_fault(self):
        """End the outage, deliver delayed requests and restart killed processes."""
        self.is_down = False
        if self.writes_until_fault <= 0:  # under CPU load, an attempt can time out before its fault is injected
            self.fault = None
        self.recovered.set()
        while self.in_flight_count:
            time.sleep(0.01)
        self.recovered.clear()
        if not self.server or self.server.process.poll() is not None:
            command = [
                sys.executable,
                "-c",
                SHORT_TIMEOUT_SERVER,
                "serve",
                "kosmos",
                "--home",
                str(self.home.state_directory),
            ]
            self.server = self.enter_context(StdioClient(self.home, command=command))
            self.server.handshake()
        if not self.app or self.app.process.poll() is not None:
            self.app = self.enter_context(closing(ReviewProcess(self.home)))

    def count_saved_rows(self, tool):
        return Counter(row.description for row in list(getattr(self.kosmos.data, BATCHES[tool][0]).values()))

    def send_batch(self, tool, rows, is_late=False):
        """Call `tool` with `rows`, poll until none is pending, and return each row's final status."""
        future = self.pool.submit(self._call_tool, tool, **BATCHES[tool][1](rows))
        while not future.done():
            if not is_late:
                self._review_pending_writes(tool)
            time.sleep(0.02)
        statuses = parse_row_statuses(future.result(), rows)
        while any(status.startswith(("Waiting", "Being saved")) for status in statuses.values()):
            self._review_pending_writes(tool)
            time.sleep(0.05)
            statuses = parse_row_statuses(self._call_tool("change_status"), rows)
        if self.fault == "answer lost":
            self.kill_process(self.server)
            return {}
        return statuses

    def kill_process(self, target):
        target.process.kill()
        target.process.wait()

    def _call_tool(self, tool, **arguments):
        try:
            return self.server.call(tool, **arguments)[0]
        except json.JSONDecodeError, OSError:  # the server was killed
            return ""

    def _review_pending_writes(self, tool):
        """Approve pending rows. A flagged row that is already in Kosmos is approved with probability 0.2."""
        approved_keys, denied_keys = [], []
        for key, subject, is_flagged in self.app.review():
            is_approved = not (is_flagged and self.count_saved_rows(tool)[subject]) or self.rng.random() < 0.2
            self.approved_repeats[subject] += is_flagged and is_approved
            (approved_keys if is_approved else denied_keys).append(key)
        self.app.review(approved_keys, denied_keys)

    async def _intercept_request(self, request):
        if self.is_down:
            return self._reset_connection(request)
        if request.method != "POST":
            return None
        await request.body()
        self.write_request_count += 1
        self.writes_until_fault -= 1
        if self.writes_until_fault or self.fault in (None, "answer lost"):
            return None
        self.in_flight_count += 1
        try:
            return await self._inject_fault(request, self.fault)
        finally:
            self.in_flight_count -= 1

    async def _inject_fault(self, request, fault):
        is_applied = self.rng.random() < 0.5
        if fault.endswith("killed"):
            response = await self.kosmos._route(request) if is_applied or fault == "app killed" else Response()
            target = self.app if fault == "app killed" else self.server
            if is_applied and self.rng.random() < 0.7:  # kill at a random time after the response
                self.in_flight_count += 1
                asyncio.get_running_loop().call_later(self.rng.random() / 30, self._kill_in_flight, target)
            else:
                self.kill_process(target)
            return response
        if fault in ("silent", "arrives late"):
            self.relay.forget()
        if fault == "arrives late":
            await asyncio.to_thread(self.recovered.wait)
        if is_applied or fault == "arrives late":
            await self.kosmos._route(request)
        self.is_down = fault == "outage"
        return self._reset_connection(request)

    def _kill_in_flight(self, target):
        self.kill_process(target)
        self.in_flight_count -= 1

    def _reset_connection(self, request):
        request.receive.__self__.transport.abort()
        return Response()


@pytest.mark.timeout(180 * SCALE)
def test_interrupted_and_retried_batch_is_saved_once_and_reported_accurately(home, practice, set_rules):
    counts = Counter()
    with FaultHarness(home, practice.kosmos, random.Random(2)) as harness:
        validated = setup.validate_token(home, "kosmos", harness.relay.url, practice.kosmos.token("partner"))
        setup.create_connection(home, validated, setup.preview_connection(home, validated, "kosmos"), None)
        harness.write_request_count = 0
        for iteration in range(len(FAULTS) * SCALE):
            rng = random.Random(iteration)
            fault, mode = FAULTS[iteration % len(FAULTS)], MODES[(iteration - 1) % len(MODES)]
            tool, rows = rng.choice(list(BATCHES)), [f"Invented row {iteration}-{index}" for index in range(BATCH_SIZE)]
            set_rules(writes="allow" if mode == "allowed" else "ask")
            harness.recover_from_fault()
            harness.fault, harness.writes_until_fault = fault, rng.randint(1, BATCH_SIZE)
            last_statuses, sent_rows, attempt_count = {}, rows, 0
            while attempt_count < 2 or {last_statuses.get(row) for row in rows} - {"Saved", "May or may not be saved"}:
                statuses = harness.send_batch(tool, sent_rows, is_late=mode == "approved late")
                harness.recover_from_fault()
                saved_counts, failure_context = (
                    harness.count_saved_rows(tool),
                    (fault, mode, tool, attempt_count, statuses),
                )
                for row in rows:
                    assert saved_counts[row] <= 1 + harness.approved_repeats[row], failure_context
                    assert statuses.get(row) != ("Not saved" if saved_counts[row] else "Saved"), failure_context
                last_statuses, attempt_count = last_statuses | statuses, attempt_count + 1
                unsaved = [row for row in rows if last_statuses.get(row) == "Not saved"]
                sent_rows = unsaved if unsaved and len(last_statuses) == BATCH_SIZE and rng.random() < 0.5 else rows
                counts.update(statuses.values())
                assert attempt_count < 20, failure_context
            counts["attempts"] += attempt_count
        assert harness.server.finish() == (0, "")
        saved_count = sum(
            count for tool in BATCHES for row, count in harness.count_saved_rows(tool).items() if "Invented row" in row
        )
    outcome_counts = Counter(row.outcome for row in home.activity.iter_rows() if row.action in BATCHES)
    confirmed_count = outcome_counts["allowed"] + outcome_counts["approved"]
    assert confirmed_count <= saved_count <= harness.write_request_count <= confirmed_count + outcome_counts["sending"]
    assert counts["Saved"] and counts["Not saved"]
    print(
        f"{iteration + 1} faults, {saved_count} saved, "
        f"{harness.approved_repeats.total()} repeats approved, {dict(counts)}"
    )
