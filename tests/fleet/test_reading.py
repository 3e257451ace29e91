import csv
import io
import json
import os
import sys
import time
import tracemalloc

import pytest

from desktop.core.state.activity import Filter
from desktop.core.state.fleet import files
from desktop.facade.fleet import FleetQuery, read_fleet, read_latest_rows, save_fleet_csv, write_fleet_csv
from desktop.main import main
from tests.support.fleet import make_connection_state, read_merged_rows, write_computer_report

DAY_SECONDS = 86_400
HOSTILE = '=cmd|x\x1b[2J\n\u202e<script>",;@A1\x1f'


@pytest.fixture
def run_command(home, capsys):
    def run_command(*arguments):
        status = main([*map(str, arguments), "--home", str(home.state_directory)])
        return status, *capsys.readouterr()

    return run_command


def test_reports_with_problems_sort_first_and_describe_the_problem(share, run_command):
    write_computer_report(share, "ana", connections=[make_connection_state()])
    assert run_command("fleet", share)[0] == 0
    write_computer_report(share, "ben", state="attention", problem="Kosmos refused the token.")
    write_computer_report(share, "cy", time=time.time() - 9 * DAY_SECONDS, needs_update=True)
    write_computer_report(
        share, "dee", policy="other", connections=[make_connection_state(token_days=120, token_overdue=True)]
    )
    write_computer_report(share, "eve", bypasses=["kosmos-old"])
    (share / "Thumbs.db").touch()
    assert [(report.user, report.health) for report in read_fleet(share)] == [
        ("eve", "Claude has a way round Casekey: kosmos-old."),
        ("ben", "Kosmos refused the token."),
        ("cy", "Not seen for 9 days. Casekey needs updating."),
        ("dee", "The Kosmos token is overdue. Its policy is not the one that most have."),
        ("ana", "Connected"),
    ]
    status, output, _ = run_command("fleet", share)
    assert (status, "120 d" in output, "5 reporting, 4 with problems" in output) == (1, True, True)
    (only_report,) = json.loads(run_command("fleet", share, "--json", "--user", "FIRM\\Dee")[1])
    assert only_report["state"]["connections"][0]["token_days"] == 120


def test_missing_or_empty_report_directory_exits_with_an_error(share, run_command):
    assert run_command("fleet", share)[:2] == (1, "No computer has reported to this folder.\n")
    status, _, error = run_command("fleet", share / "gone", "--csv")
    assert (status, "could not open the report folder" in error) == (1, True)


def test_future_timestamp_does_not_hide_an_inactive_computer(share):
    state = write_computer_report(share, "ana", time=time.time() + 900 * DAY_SECONDS) / files.STATE_FILE
    os.utime(state, (0, time.time() - 30.5 * DAY_SECONDS))
    assert read_fleet(share)[0].health == "Not seen for 30 days."


def test_the_overview_opens_only_one_file_for_each_computer(share, monkeypatch):
    for user in ("ana", "ben"):
        write_computer_report(share, user, rows=[{}, {"id": 5_000}])
    opened, original = [], os.open
    monkeypatch.setattr(os, "open", lambda path, flags: opened.append(path) or original(path, flags))
    read_fleet(share)
    assert [os.fspath(path)[-10:] for path in opened] == [files.STATE_FILE] * 2


def test_the_merged_log_is_newest_first_and_can_be_filtered(share, run_command):
    now = time.time()
    write_computer_report(share, "ana", "A", [{"time": now - 70 * DAY_SECONDS}, {"time": now - 5, "matter_ids": (2,)}])
    write_computer_report(
        share, "ben", "B", [{"time": now - 9, "outcome": "denied"}, {"time": now - 35 * DAY_SECONDS}, {}]
    )

    def export_uids(*arguments):
        status, output, _ = run_command("fleet", share, "--csv", *arguments)
        assert status == 0
        return [row["Id"] for row in csv.DictReader(io.StringIO(output))]

    assert export_uids() == ["ben3", "ana2", "ben1", "ben2", "ana1"]
    assert export_uids("--days", 40, "--matter", 1) == ["ben3", "ben1", "ben2"]
    assert export_uids("--user", "ANA") == export_uids("--computer", "a") == ["ana2", "ana1"]
    assert [row.uid for row in read_merged_rows(share, FleetQuery(Filter(outcome="denied")))] == ["ben1"]


def test_row_cannot_impersonate_or_replace_another_users_row(share):
    write_computer_report(share, "ana", rows=[{"time": 1e9, "outcome": "sending"}])
    write_computer_report(share, "mal", rows=[{"time": 1e9, "user": "ana", "uid": "ana1"}])
    assert [(row.user, row.outcome) for row in read_merged_rows(share)] == [
        ("mal (claims ana)", "allowed"),
        ("ana", "sending"),
    ]


def _make_oversized(file):
    os.truncate(file, files.MAX_ROWS_BYTES + 1)


def _replace_with_symlink(file):
    (valid_file,) = file.parent.parent.glob(f"ana*/{file.name}")
    file.unlink()
    file.symlink_to(valid_file)


def _build_replacer(old, new):
    return lambda file: file.write_bytes(file.read_bytes().replace(old, new))


CORRUPTIONS = {
    "half written": lambda file: file.write_bytes(file.read_bytes()[:40]),
    "zeros": lambda file: file.write_bytes(bytes(3_000_000)),
    "blank lines": lambda file: file.write_bytes(b"\n" * 3_000_000),
    "not UTF-8": _build_replacer(b"kosmos", b"\xff\xfe"),
    "half a character": _build_replacer(b"kosmos", b"\\ud800"),
    "nested": _build_replacer(b'{"', b'{"x":' + b"[" * 100_000 + b'"'),
    "endless time": _build_replacer(b'"time":', b'"time":1e300,"x":'),
    "wrong type": _build_replacer(b'"kosmos"', b"[1]"),
    "huge": _make_oversized,
    "folder": lambda file: (file.unlink(), file.mkdir()),
}
if sys.platform != "win32":
    CORRUPTIONS |= {"link": _replace_with_symlink, "pipe": lambda file: (file.unlink(), os.mkfifo(file))}


@pytest.mark.parametrize("damage", CORRUPTIONS)
def test_corrupt_file_is_reported_and_other_files_are_read(share, run_command, damage):
    write_computer_report(share, "ana", rows=[{}])
    for file in write_computer_report(share, "mal", rows=[{}], connections=[make_connection_state()]).iterdir():
        CORRUPTIONS[damage](file)
    assert [report.health[:25] for report in read_fleet(share)] == ["Its report cannot be read", "Connected"]
    status, output, error = run_command("fleet", share, "--csv")
    assert [row["User"] for row in csv.DictReader(io.StringIO(output))] == ["ana"]
    assert (status, "Not read in full: mal@PC" in error) == (1, True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_symlinked_directory_is_not_followed(share):
    (share / "mal@PC.0123abcd").symlink_to(write_computer_report(share, "ana", rows=[{}]))
    assert "link" in read_fleet(share)[0].health
    assert len(read_merged_rows(share)) == 1


def test_hostile_text_stays_text_in_the_terminal_the_csv_and_the_report(share, run_command, tmp_path):
    texts = dict.fromkeys(("connection", "action", "client", "detail", "service_user", "uid", "computer"), HOSTILE)
    rows = [texts | {"record_ids": (HOSTILE,)}, texts | {"outcome": "denied", "user": "x" * 9_000}]
    write_computer_report(share, HOSTILE[1:], HOSTILE, rows, version=HOSTILE, policy=HOSTILE, bypasses=[HOSTILE])
    page = tmp_path / "report.html"
    run_command("report", "--matter", 1, "--output", page, "--fleet", share)
    table, exported, html = (
        run_command("fleet", share)[1],
        run_command("fleet", share, "--csv")[1],
        page.read_text(encoding="utf-8"),
    )
    for text in (table, exported[1:], html):
        assert "cmd|x" in text
        assert text.replace("\n", "").isprintable()
    assert "<script" not in html
    assert [len(cells) for cells in csv.reader(io.StringIO(exported))] == [14] * 3
    for separator in ",;":
        cells = [cell for line in csv.reader(io.StringIO(exported), delimiter=separator) for cell in line]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]


def test_export_uses_bounded_memory_and_reports_progress(share):
    for user in range(8):
        (file,) = write_computer_report(share, f"u{user}", rows=[{}]).glob("*.jsonl")
        line = file.read_bytes()
        file.write_bytes(b"".join(line.replace(b'"id":1', b'"id":%d' % number) for number in range(2_000)))
    fractions = []
    with open(os.devnull, "w", encoding="utf-8") as null_stream:  # noqa: PTH123
        tracemalloc.start()
        write_fleet_csv(share, FleetQuery(), null_stream, fractions.append)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2_000_000  # the rows are 4 MB as text
    assert (fractions == sorted(fractions), len(set(fractions)) > 8, fractions[-1]) == (True, True, 1)


def test_latest_rows_read_few_blocks_and_stop_at_nul_bytes(share, monkeypatch):
    ana = write_computer_report(share, "ana", rows=[{"id": number, "time": 1e9 + number} for number in range(3_000)])
    next(write_computer_report(share, "mal", rows=[{}]).glob("*.jsonl")).write_bytes(bytes(3_000_000))
    original, sizes = files.read_blocks, []
    monkeypatch.setattr(
        files, "read_blocks", lambda path: (sizes.append(len(block)) or block for block in original(path))
    )
    rows, skipped_files = read_latest_rows(share, FleetQuery(), 10, lambda fraction: None)
    assert ([row.id for row in rows], len(skipped_files)) == (list(range(2_999, 2_989, -1)), 1)
    assert sum(sizes) < sum(file.stat().st_size for file in ana.iterdir()) / 2


def test_cancelled_export_leaves_no_file(share, tmp_path):
    def raise_interrupt(fraction):
        raise KeyboardInterrupt

    write_computer_report(share, "ana", rows=[{}])
    with pytest.raises(KeyboardInterrupt):
        save_fleet_csv(share, FleetQuery(), tmp_path / "all.csv", raise_interrupt)
    assert not list(tmp_path.glob("all*"))
