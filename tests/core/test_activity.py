import csv
import gc
import io
import itertools
import random
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest

from desktop.core.errors import InvalidInputError, StateError
from desktop.core.state.activity import ActivityLog, Event, Filter, database, schema
from desktop.core.system.account import get_computer_name, get_os_user

DAY_SECONDS = 86_400
READ_EVENT = Event("kosmos", "read_matter", "allowed", "Claude", (7, 8), ("doc:7",), 120, 15, "overview")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and time zones")


@pytest.fixture
def log(tmp_path):
    with closing(ActivityLog(tmp_path / "my home #1 100%")) as log:
        yield log


@pytest.fixture
def record_at(log, monkeypatch):
    def record_at(timestamp, event=READ_EVENT):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: timestamp)
            return log.record(event)

    return record_at


def start_process(log, code):
    prelude = (
        "import os, sys, pathlib; from desktop.core.state.activity import *;"
        "log = ActivityLog(pathlib.Path(sys.argv[1])); print(flush=True); sys.stdin.read()\n"
    )
    command = [sys.executable, "-c", prelude + code, str(log.path.parent)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2])


def run_concurrently(log, code, count):
    processes = [start_process(log, code) for _ in range(count)]
    for process in processes:
        process.stdout.readline()
        process.stdout.close()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * count


def export_to_string(log, **conditions):
    stream = io.StringIO()
    log.export_csv(stream, Filter(**conditions))
    return stream.getvalue()


def test_row_contains_event_fields_time_and_user(log, record_at):
    row_id = record_at(1_000.5)
    (row,) = log.rows()
    generated_fields = {
        "id": row_id,
        "time": 1_000.5,
        "user": get_os_user(),
        "computer": get_computer_name(),
        "uid": row.uid,
    }
    assert asdict(row) == asdict(READ_EVENT) | generated_fields


def test_reading_a_missing_log_creates_nothing(log):
    assert (log.rows(), log.count_calls_per_day(), log.last_used(), log.get_last_start_time("kosmos")) == (
        [],
        [],
        None,
        None,
    )
    assert (log.prune(1), len(export_to_string(log).splitlines())) == (0, 1)
    assert not log.path.parent.exists()


@posix_only
def test_files_are_private(log):
    log.record(READ_EVENT)
    paths = [log.path.parent, *log.path.parent.glob("activity.db*")]
    assert [path.stat().st_mode & 0o077 for path in paths] == [0] * 4


def test_sending_row_survives_process_exit_and_can_be_finished(log):
    write = "Event('kosmos', 'add_fact', 'sending', matter_ids=(7,), record_ids=('doc:1',))"
    run_concurrently(log, f"log.record({write}, durable=True); os._exit(0)", 1)
    (row,) = log.rows(Filter(outcome="sending"))
    log.finish(row.id, "approved", 10, 20, ("fact:3",))
    assert log.rows(Filter(outcome="sending")) == log.rows(Filter(outcome="sending", matter_id=7)) == []
    (row,) = log.rows(Filter(outcome="approved", matter_id=7))
    assert (row.size, row.duration_ms, row.record_ids) == (10, 20, ("doc:1", "fact:3"))


def test_filters_and_pagination_match_a_linear_scan(log, record_at):
    rng, now = random.Random(1), time.time()
    connections, outcomes, actions = ("kosmos", "obscura"), ("allowed", "denied"), ("read_note", "start")
    for _ in range(200):  # times are out of order, as when the clock is set back
        matters = tuple(rng.choices([0, 1, 2], k=rng.randrange(3)))
        event = Event(rng.choice(connections), rng.choice(actions), rng.choice(outcomes), matter_ids=matters)
        record_at(now - rng.uniform(0, 5 * DAY_SECONDS), event)
    stored_rows = log.rows(limit=999)
    assert [row.id for row in stored_rows] == list(range(200, 0, -1))
    choices = (connections, outcomes, actions, (0, 9), (now - 2 * DAY_SECONDS, now + 1))
    for values in itertools.product(*[(None, *options) for options in choices]):
        row_filter = Filter(*values)
        expected = [
            row
            for row in stored_rows
            if row_filter.connection in (None, row.connection)
            and row_filter.outcome in (None, row.outcome)
            and row_filter.action in (None, row.action)
            and row_filter.matter_id in (None, *row.matter_ids)
            and row.time >= (row_filter.since or 0)
        ]
        assert list(log.iter_rows(row_filter)) == list(filter(row_filter.matches, stored_rows)) == expected
        assert log.rows(row_filter, limit=7) == expected[:7]
        assert log.rows(row_filter, before_id=150, after_id=50) == [row for row in expected if 50 < row.id < 150]
        days = [date.fromtimestamp(row.time) for row in expected if row.action != "start"]
        assert all(count == days.count(day) for day, count in log.count_calls_per_day(row_filter, days=4))


@posix_only
def test_days_and_exported_times_are_local(log, record_at, monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "NPT-5:45")
            time.tzset()
            today = date.today()
            midnight = datetime(today.year, today.month, today.day).timestamp()
            for timestamp in (midnight - 1, midnight, midnight + 1):
                record_at(timestamp)
            assert log.count_calls_per_day(days=3) == [
                (today - timedelta(2), 0),
                (today - timedelta(1), 1),
                (today, 2),
            ]
            assert f"{today} 00:00:01+05:45" in export_to_string(log)
    finally:
        time.tzset()


def test_last_used_and_last_start(log, record_at):
    record_at(1)
    record_at(2, Event("obscura", "list_folders", "failed"))
    record_at(3, Event("kosmos", "read_matter", "denied"))
    record_at(4, Event("kosmos", "start", "done"))
    record_at(5, Event("kosmos", "rotate", "failed"))
    assert (log.last_used("kosmos"), log.last_used(), log.last_used("other")) == (1, 2, None)
    assert (log.get_last_start_time("kosmos"), log.get_last_start_time("obscura")) == (4, None)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", "\t=1", "\r=1", " =1", "a;=1", 'a;"=1', "a\n=1"])
@pytest.mark.parametrize("separator", ",;")
def test_no_exported_cell_is_a_formula(log, text, separator):
    log.record(Event(text, text, "allowed", text, record_ids=(text,), detail=text))
    _, cells = csv.reader(io.StringIO(export_to_string(log)), delimiter=separator)
    assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_export_is_complete_and_has_one_byte_order_mark(log, tmp_path, monkeypatch, encoding):
    monkeypatch.setattr("desktop.core.state.activity.log._EXPORT_BATCH_SIZE", 2)
    for size in range(5):
        log.record(Event("kosmos", "read_note", "allowed", 'Zoë, "北"', size=size))
    log.record(READ_EVENT)
    path = tmp_path / "out.csv"
    with path.open("w", encoding=encoding, newline="") as stream:
        log.export_csv(stream, Filter(action="read_note"))
    assert path.read_bytes().startswith(b"\xef\xbb\xbfTime,")
    rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines())
    assert [(row["Client"], row["Size"]) for row in rows] == [('Zoë, "北"', size) for size in "43210"]


def test_oversized_and_unprintable_values_are_logged(log):
    log.record(Event("kosmos", "x" * 10_000, "denied", "a\0\ud800b", matter_ids=(10**30, -1)))
    (row,) = log.rows(Filter(matter_id=-1))
    assert (row.action[-2:], row.client, row.matter_ids) == ("x…", "a  b", (10**30, -1))


def test_prune_removes_expired_rows_and_their_index_entries(log, record_at, monkeypatch):
    monkeypatch.setattr("desktop.core.state.activity.log._PRUNE_BATCH_SIZE", 2)
    ids = [record_at(time.time() - age * DAY_SECONDS) for age in (40, 1, 35, 31, -400, 50, 8)]
    assert log.prune(30) == 4
    assert [row.id for row in log.rows()] == [ids[6], ids[4], ids[1]]
    assert sum(count for _, count in log.count_calls_per_day(Filter(matter_id=7), days=60)) == 2
    assert log.record(READ_EVENT) > ids[-1]
    with pytest.raises(InvalidInputError):
        log.prune(0)


@pytest.fixture
def start_on_day(log, monkeypatch):
    """Return a function that prunes on a given system-clock day and returns the days of the remaining rows."""

    def start_on_day(day, retention_days=30, has_activity=True):
        monkeypatch.setattr(time, "time", lambda: (20_000 + day) * DAY_SECONDS)
        if has_activity:
            log.record(READ_EVENT)
        log.prune(retention_days)
        return [row.time // DAY_SECONDS - 20_000 for row in reversed(log.rows(limit=999))]

    return start_on_day


@pytest.mark.parametrize("readings", ["kept", "missing", "damaged"])
@pytest.mark.parametrize("retention_days", [1, 30, 365])
def test_forward_clock_jump_prunes_no_rows(log, start_on_day, retention_days, readings):
    for day in range(40):
        before = start_on_day(day, retention_days)
    if readings == "missing":
        log.path.with_suffix(".clock").unlink()
    elif readings == "damaged":
        log.path.with_suffix(".clock").write_bytes(b"\xff[")
    for day in (439, 439, 440, 445):
        assert start_on_day(day, retention_days)[: len(before)] == before


def test_repeated_forward_clock_jump_is_not_trusted(start_on_day):
    for day in (0, 400, 1):
        start_on_day(day)
    assert start_on_day(410) == [0, 400, 1, 410]


def test_retention_is_exact_with_a_correct_or_corrected_clock(start_on_day):
    for day in range(60):
        if day == 20:
            start_on_day(420, has_activity=False)
        assert start_on_day(day) == list(range(max(day - 30, 0), day + 1))


def test_rows_are_pruned_a_week_after_a_long_idle_period_without_new_rows(start_on_day):
    start_on_day(0)
    start_on_day(1)
    assert [start_on_day(day, has_activity=False) for day in (400, 407, 408)] == [[0, 1], [0, 1], []]


def test_infrequent_starts_delay_pruning_by_one_start(start_on_day):
    assert [start_on_day(day) for day in (0, 100, 200, 300)][-1] == [200, 300]


def test_last_call_time_ignores_future_dated_rows(log, record_at):
    record_at(time.time() + 400 * DAY_SECONDS)
    record_at(5)
    assert log.last_used() == 5


def test_concurrent_threads_record_every_row(log):
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda _: (log.record(READ_EVENT), log.rows(limit=1))[0], range(200)))
    assert sorted(ids, reverse=True) == [row.id for row in log.rows()]


@pytest.mark.parametrize("damaged", [False, True])
def test_concurrent_process_startup_loses_no_rows(log, damaged):
    if damaged:
        log.path.parent.mkdir()
        log.path.write_bytes(b"not a database" * 100)
    run_concurrently(log, "for _ in range(40): log.record(Event('kosmos', 'read_note', 'allowed'))", 6)
    assert len(log.rows(limit=999)) == 240 + damaged
    assert len(list(log.path.parent.glob("activity-damaged-*.db"))) == damaged


def write_format_1(log):
    log.path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(log.path)) as db:
        db.executescript(Path(__file__).with_name("activity-format-1.sql").read_text(encoding="utf-8"))


def test_format_1_log_migrates_without_data_loss(log):
    write_format_1(log)
    log.finish(3, "approved")
    assert log.record(READ_EVENT) == 5
    assert [row.outcome for row in log.rows()] == ["allowed", "denied", "approved", "allowed", "done"]
    generated_fields = {
        "id": 2,
        "time": 1_790_000_060,
        "user": "sam",
        "computer": "",
        "uid": f"{1_790_000_060_000_000:x}-2",
    }
    assert asdict(log.rows(Filter(matter_id=8))[1]) == asdict(READ_EVENT) | generated_fields
    assert log.get_last_start_time("kosmos") == 1_790_000_000


@pytest.mark.parametrize("steps", range(1, 6))
def test_interrupted_migration_rolls_back_and_is_retried(log, steps):
    write_format_1(log)
    code = f"""from desktop.core.state.activity import schema
def exit_midway(statements):
    yield from statements[:{steps}]
    os._exit(0)
schema._TO_FORMAT_2 = exit_midway(schema._TO_FORMAT_2)
log.rows()
sys.exit(1)"""
    run_concurrently(log, code, 1)
    with closing(sqlite3.connect(log.path)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        assert len(db.execute("SELECT * FROM events").fetchone()) == 11
    assert (log.record(READ_EVENT), len(log.rows())) == (5, 5)


def test_concurrent_migration_loses_no_rows(log):
    write_format_1(log)
    run_concurrently(log, "log.record(Event('kosmos', 'read_note', 'allowed'))", 6)
    assert len({row.uid for row in log.rows()}) == 10


def test_migration_cost_is_independent_of_row_count(log):
    def count_vm_steps(rows):
        write_format_1(log)
        steps = []
        with closing(sqlite3.connect(log.path)) as db:
            with db:
                db.executemany("INSERT INTO events VALUES (NULL, 1, 1, 1, '', '', '[]', '[]', 0, 0, '')", [()] * rows)
            db.set_progress_handler(lambda: steps.append(1), 1)
            schema.migrate_schema(db)
        log.path.unlink()
        return len(steps)

    assert count_vm_steps(2_000) == count_vm_steps(0) > 0


def test_recreated_log_reuses_row_ids_but_not_uids(log, record_at):
    record_at(5)
    (old,) = log.rows()
    log.close()
    log.path.unlink()
    record_at(5)
    (new,) = log.rows()
    assert (new.id, new.uid != old.uid) == (old.id, True)
    assert not log.compare_and_set_metadata("reported", b"", b"1", required_row=old)
    assert log.compare_and_set_metadata("reported", b"", b"1", required_row=new)


def test_newer_format_is_rejected_and_unmodified(log):
    log.record(READ_EVENT)
    with closing(sqlite3.connect(log.path)) as db:
        db.execute("PRAGMA user_version = 3")
        for operation in (log.rows, lambda: log.record(READ_EVENT)):
            with pytest.raises(StateError, match="newer version"):
                operation()
        assert db.execute("SELECT count(*) FROM events").fetchone() == (1,)


@pytest.mark.parametrize("intact_byte_count", [0, 50, 4_096])
def test_corrupt_log_is_quarantined_and_recovery_is_logged(log, intact_byte_count):
    old_id = log.record(READ_EVENT)
    log.close()
    original_bytes = log.path.read_bytes()
    damaged = (
        original_bytes[:intact_byte_count] + b"\xff" * (len(original_bytes) - intact_byte_count)
        if intact_byte_count
        else b""
    )
    log.path.write_bytes(damaged)
    log.record(READ_EVENT)
    call, notice = log.rows()
    (quarantine_path,) = log.path.parent.glob("activity-damaged-*.db")
    assert quarantine_path.read_bytes() == damaged
    assert (call.action, notice.action) == ("read_matter", "recover")
    assert quarantine_path.name in notice.detail
    assert notice.id > old_id


@posix_only
def test_open_log_detects_deleted_database_file(log):
    log.record(READ_EVENT)
    log.path.unlink()
    run_concurrently(log, "log.record(Event('kosmos', 'start', 'done')); os._exit(0)", 1)
    log.record(READ_EVENT)
    assert [row.action for row in log.rows()] == ["read_matter", "start"]


def test_io_and_lock_errors_report_the_cause_and_are_recoverable(log, monkeypatch):
    log.path.parent.touch()
    with pytest.raises(StateError, match="activity log"):
        log.record(READ_EVENT)
    log.path.parent.unlink()
    monkeypatch.setattr(database, "BUSY_TIMEOUT_SECONDS", 0)
    log.record(READ_EVENT)
    with closing(sqlite3.connect(log.path)) as db:
        db.execute("BEGIN IMMEDIATE")
        with pytest.raises(StateError, match=r"locked\. Try again"):
            log.record(READ_EVENT)
        assert len(log.rows()) == 1
    assert log.record(READ_EVENT) == 2


def test_garbage_collection_closes_the_connections(tmp_path):
    log = ActivityLog(tmp_path)
    log.on_change = log.rows  # a reference cycle, whose members are finalized in no fixed order
    log.record(READ_EVENT)
    connections = [log._reader._db, log._writer._db]
    del log
    gc.collect()
    for connection in connections:
        with pytest.raises(sqlite3.ProgrammingError, match="closed database"):
            connection.execute("SELECT 1")


def test_interpreter_exit_closes_the_connections(tmp_path):
    code = (
        "import sys, pathlib; from desktop.core.state.activity import *;"
        "log = ActivityLog(pathlib.Path(sys.argv[1])); log.record(Event('kosmos', 'start', 'done')); log.rows()"
    )
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", code, str(tmp_path)]
    result = subprocess.run(command, capture_output=True, cwd=Path(__file__).parents[2])
    assert (result.returncode, result.stderr) == (0, b"")
