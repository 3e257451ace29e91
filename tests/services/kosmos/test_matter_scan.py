"""Scans of large firms: throttling, resumption and caching."""

import asyncio
import datetime as dt
import re
import threading
import time
from types import SimpleNamespace

import pytest
from starlette.responses import Response

from desktop.core.network import http
from desktop.core.network.limiter import report_rate_limit
from desktop.core.state.settings import Connection
from desktop.sample.nginx import RateLimit, error_page
from desktop.services.kosmos import read_cache, throttle
from desktop.services.kosmos.oauth.source import McpGateway
from desktop.services.kosmos.tools import matter_scan
from desktop.services.mcp_client.results import RemoteToolResult
from tests.services.kosmos.scan_helpers import disable_throttling, find_row  # noqa: F401

SOON = dt.date.today() + dt.timedelta(days=2)
REAL_PACE = {name: getattr(throttle, name) for name in ("SCAN_REQUESTS_PER_SECOND", "SCAN_BURST_SIZE")}


@pytest.fixture
def clock(monkeypatch):
    """The real throttle, with a fake clock that advances only while a scan sleeps."""
    clock = SimpleNamespace(now=1000.0)

    async def sleep(seconds):
        clock.now += max(seconds, 0)
        await asyncio.sleep(0)

    for name, value in REAL_PACE.items():
        monkeypatch.setattr(throttle, name, value)
    for module in (throttle, matter_scan):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.now, time=time.time))
    monkeypatch.setattr(
        throttle, "asyncio", SimpleNamespace(sleep=sleep, Lock=asyncio.Lock, CancelledError=asyncio.CancelledError)
    )
    monkeypatch.setattr(matter_scan, "GRACE_PERIOD_SECONDS", 600)
    monkeypatch.setattr("desktop.dispatch.timeouts.CALL_TIMEOUT_SECONDS", 600)
    return clock


def get_task_read_ids(practice):
    return [int(path.split("/")[4]) for _, path in practice.kosmos.requests if path.endswith("/tasks/")]


def test_500_matters_are_each_read_once_over_a_few_calls(clock, practice, data, call):
    for number in range(485):
        data.add_task(data.add_matter(f"Invented {number}").id, f"Duty {number}.", SOON)
    data.add_event(20, "Makes it likely", SOON)
    practice.kosmos.rate_limit = RateLimit(clock=lambda: clock.now)
    text = call("agenda")
    read = get_task_read_ids(practice)
    assert f"INCOMPLETE. Read {len(read)} of 500 open matters" in text
    assert 20 in read[:20]
    assert len(read) <= 12 + 8 * matter_scan.SCAN_TIMEOUT_SECONDS + matter_scan.MAX_CONCURRENT_READ_COUNT
    ranges = re.findall(r"(\d+)(?:-(\d+))?", find_row("NOT REACHED", text).partition("ids")[2])
    named = {number for first, last in ranges for number in range(int(first), int(last or first) + 1)}
    assert named == {matter.id for matter in data.matters.values() if matter.status == "Open"} - set(read)
    text = call("agenda")
    assert "Read 500 of 500 open matters. Reused reads up to" in text
    assert len(get_task_read_ids(practice)) == 500
    assert practice.kosmos.rate_limit.refused == 0
    remainder = (
        call("agenda", offset=int(truncation_match[1]))
        if (truncation_match := re.search(r"offset=(\d+)", text))
        else ""
    )
    assert (text + remainder).count("Duty") >= 484  # a page may end inside one


def test_conflict_check_starts_with_the_likeliest_matters_and_resumes(clock, data, sign_in, open_dispatcher):
    data.add_contact("Harold Dogwood")
    data.add_witness(3, "Harold Dogwood")
    data.add_witness(12, "Harold Dogwood", alignment="hostile")
    for number in range(120):
        data.add_matter(f"Invented {number}")
    sign_in()
    call = open_dispatcher()
    first = call("who_is", names=["Harold Dogwood"])
    assert ("INCOMPLETE" in first, "witness in [matter:3]" in first, "hostile" in first) == (True, True, False)
    second = call("who_is", names=["Harold Dogwood"])
    assert ("INCOMPLETE" in second, "hostile witness in [matter:12]" in second) == (False, True)


def test_witnesses_come_first_for_a_name_that_the_search_does_not_know(clock, data, call):
    data.add_witness(5, "Quentin Yarrow")
    for number in range(200):
        data.add_matter(f"Invented {number}")
    first = call("who_is", names=["Quentin Yarrow"])
    assert re.search(r"INCOMPLETE.*So far: witnesses of 215, contacts of \d+\.", first)
    assert "witness in [matter:5]" in first
    assert "Read 215 of 215" in call("who_is", names=["Quentin Yarrow"])


async def send(scan_throttle, clock, sent, count):
    with scan_throttle.begin_scan():
        for _ in range(count):
            async with scan_throttle.track_request():
                sent.append(clock.now)


def test_scans_share_eight_requests_a_second_after_the_burst(clock):
    async def run():
        scan_throttle = throttle.ScanThrottle()
        await asyncio.gather(send(scan_throttle, clock, sent, 30), send(scan_throttle, clock, sent, 30))
        await send(scan_throttle, clock, sent, 30)

    sent = []
    asyncio.run(run())
    assert sent[11] == sent[0]
    assert all(sum(start <= timestamp < start + 1 for timestamp in sent[12:]) <= 8 for start in sent)


@pytest.mark.parametrize(("refusals", "per_second"), [(1, 4), (2, 2), (5, 1)])
def test_each_rejection_pauses_scans_and_temporarily_halves_their_rate(clock, refusals, per_second):
    async def run():
        scan_throttle = throttle.ScanThrottle()
        with scan_throttle.begin_scan():
            for _ in range(refusals):
                async with scan_throttle.track_request():
                    report_rate_limit()
                    report_rate_limit()
            sent.append(clock.now)
            await send(scan_throttle, clock, sent, 600)

    sent = []
    asyncio.run(run())
    assert (sent[1] - sent[0], sent[2] - sent[1], sent[-1] - sent[-2]) == pytest.approx((2, 1 / per_second, 1 / 8))


@pytest.mark.parametrize(("status", "is_slowed"), [(503, True), (502, False)])
def test_scan_throttle_reacts_only_to_rate_limit_rejections(
    clock, both_routes, intercept_requests, monkeypatch, status, is_slowed
):
    monkeypatch.setattr(http, "BACKOFF_DELAYS_SECONDS", (0,))
    failures, start_time = [error_page(status)], clock.now
    intercept_requests(lambda: failures.pop() if failures else None)
    both_routes.result("find_matter", query="Alder")
    both_routes("agenda", matter_id=1)
    assert (clock.now - start_time >= throttle.RECOVERY_SECONDS) == is_slowed


def test_scan_yields_to_other_requests_for_a_bounded_time(clock):
    async def run():
        scan_throttle = throttle.ScanThrottle()
        async with scan_throttle.track_request():
            await send(scan_throttle, clock, sent, 1)

    sent, start_time = [], clock.now
    asyncio.run(run())
    assert sent[0] - start_time == pytest.approx(throttle.MAX_YIELD_SECONDS, abs=0.1)


def test_task_that_outlives_its_scan_sends_nothing(clock):
    async def send_late_request(scan_throttle):
        async with scan_throttle.track_request():
            pytest.fail("It was sent.")

    async def run():
        scan_throttle = throttle.ScanThrottle()
        with scan_throttle.begin_scan():
            task = asyncio.create_task(send_late_request(scan_throttle))
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(run())


def test_cancelled_call_sends_no_further_requests(practice, call, intercept_requests):
    arrived, release = threading.Semaphore(0), threading.Event()

    async def hold():
        arrived.release()
        await asyncio.to_thread(release.wait)

    intercept_requests(hold, path="/tasks/")
    running = call.start("agenda")
    for _ in range(matter_scan.MAX_CONCURRENT_READ_COUNT):
        arrived.acquire()
    running.cancel()
    call("read_matter", matter_id=1, section="overview")
    release.set()
    call("read_matter", matter_id=1, section="overview")
    assert len(get_task_read_ids(practice)) == matter_scan.MAX_CONCURRENT_READ_COUNT


@pytest.mark.parametrize("why", ["a write", "new rules", "a minute", "a long sleep"])
def test_cached_reads_are_reused_with_their_age_until_invalidated(data, both_routes, set_rules, monkeypatch, why):
    assert "Reused" not in both_routes("agenda")
    data.add_task(10, "Added in Kosmos", SOON)
    text = both_routes("agenda")
    assert "Added in Kosmos" not in text
    assert re.search(r"Reused reads up to \d+ s old", text)
    if why == "a write":
        both_routes("add_fact", matter_id=10, description="Anything at all")
    elif why == "new rules":
        set_rules(money=False)
    else:
        elapsed_seconds = 61 if why == "a minute" else 601
        monkeypatch.setattr(matter_scan, "SMALL_FIRM_MATTER_COUNT", 40 if why == "a minute" else 2)
        monkeypatch.setattr(read_cache, "time", SimpleNamespace(time=lambda: time.time() + elapsed_seconds))
    text = both_routes("agenda")
    assert "Added in Kosmos" in text
    assert ("Reused" in text) == (why == "a write")  # invalidates only its own matter


def test_call_near_its_deadline_reports_its_progress(call, monkeypatch):
    monkeypatch.setattr("desktop.dispatch.timeouts.CALL_TIMEOUT_SECONDS", matter_scan.RESERVED_SECONDS)
    assert "INCOMPLETE. Read 0 of 15" in call("agenda")


def test_failed_matter_is_retried_after_unread_matters(clock, practice, data, call, intercept_requests):
    for number in range(300):
        newest = data.add_matter(f"Invented {number}").id
    intercept_requests(lambda: Response('{"error": "no"}', 403), path=f"/{newest}/tasks/")
    call("agenda")
    practice.kosmos.requests.clear()
    assert "Read 314 of 315" in call("agenda")
    assert newest in get_task_read_ids(practice)[-2 * matter_scan.MAX_CONCURRENT_READ_COUNT :]


@pytest.mark.parametrize(("url", "is_paced"), [("https://127.0.0.1:1", True), ("http://127.0.0.1:1", False)])
def test_oauth_reads_stay_under_the_shared_rate_limit(clock, tmp_path, url, is_paced):
    async def call_tool(*_, **__):
        sent.append(clock.now)
        return RemoteToolResult("", False)

    async def run():
        source = McpGateway(SimpleNamespace(call_tool=call_tool), tmp_path, Connection("kosmos", "kosmos", url))
        for number in range(50):
            await source.read_section(number, "tasks")
            await source.read_document(number)

    sent = []
    asyncio.run(run())
    assert sent[11] == sent[0]
    limit = RateLimit(clock=iter(sent).__next__)
    assert all(limit.admits() for _ in sent) == is_paced
