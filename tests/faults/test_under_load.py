"""Concurrent servers and CLI commands, with access changes and processes killed at random."""

import itertools
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from desktop.core.state.secrets import erase_orphaned_secrets, read_secret
from desktop.facade import connect as setup
from desktop.facade.control import revoke_connection, set_paused
from desktop.facade.registration import plan_repair, recover_settings
from desktop.facade.status import read_status
from desktop.services.paste import parse_paste
from tests.support.callers import StdioClient, run_casekey
from tests.support.leaks import find_files_containing

SCALE = int(os.environ.get("CASEKEY_FAULT_SCALE", "1"))  # multiplies the iteration count; the seeds are unchanged


def test_calls_started_after_pause_or_revoke_do_not_reach_kosmos(home, practice, connect):
    connect(user="partner", writes="allow")
    sequence, calls, tokens_by_label, stop_event = itertools.count(), [], {}, threading.Event()

    async def record_request(request):
        if request.url.path == "/case/api/tasks/":
            tokens_by_label[json.loads(await request.body())["description"]] = request.headers["x-kosmos-token"]

    def call_until_stopped(server):
        while not stop_event.is_set():
            label, started_at = f"Load {next(sequence)}", time.monotonic_ns()
            text, is_error = server.call("add_task", description=label)
            calls.append((label, started_at, time.monotonic_ns(), is_error, text))

    def wait_for_calls(count=12):
        target_count = len(calls) + count
        while len(calls) < target_count:
            time.sleep(0.002)

    practice.kosmos.intercept = record_request
    denied_intervals, rotations = [], []
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        servers = [stack.enter_context(StdioClient(home)) for _ in range(3)]
        for server in servers:
            server.handshake()
        workers = [pool.submit(call_until_stopped, server) for server in servers]
        try:
            for user in itertools.islice(itertools.cycle(["paralegal", "partner"]), 6 * SCALE):
                wait_for_calls()
                set_paused(home, None, True)
                paused_at = time.monotonic_ns()
                wait_for_calls()
                denied_intervals.append((paused_at, time.monotonic_ns()))
                set_paused(home, None, False)
                token = practice.kosmos.token(user)
                setup.rotate_credential(
                    home, "kosmos", setup.validate_replacement(home, "kosmos", parse_paste(token)), "other person"
                )
                rotated_at = time.monotonic_ns()
                wait_for_calls()
                rotations.append((rotated_at, time.monotonic_ns(), token))
            assert run_casekey(home, "revoke", "kosmos")[0] == 0
            denied_intervals.append((time.monotonic_ns(), float("inf")))
            wait_for_calls(60)
        finally:
            stop_event.set()
        for worker in workers:
            worker.result()

    denied_labels = [
        label
        for label, started_at, ended_at, *_ in calls
        if any(start <= started_at and ended_at <= end for start, end in denied_intervals)
    ]
    assert len(denied_labels) > 60
    assert not tokens_by_label.keys() & denied_labels
    for start, end, token in rotations:
        assert {
            tokens_by_label[label]
            for label, started_at, ended_at, *_ in calls
            if start <= started_at and ended_at <= end
        } == {token}
    saved_counts = Counter(
        task.description for task in practice.kosmos.data.tasks.values() if task.description[:5] == "Load "
    )
    assert saved_counts == Counter(label for label, _, _, is_error, _ in calls if not is_error)
    assert not [text for *_, is_error, text in calls if is_error and not re.search("paused|revoked|was replaced", text)]
    logged_rows = home.activity.rows(limit=10 * len(calls))
    assert sum(row.action == "add_task" for row in logged_rows) == len(calls)
    print(f"{len(calls)} calls, {len(denied_labels)} denied, {len(saved_counts)} saved")


def test_killed_server_makes_no_duplicate_or_unlogged_writes(home, practice, connect):
    connect(writes="allow")
    rng = random.Random(1)
    for round_number in range(4 * SCALE):
        with StdioClient(home) as server:
            server.handshake()
            server.call("find_matter", query="")
            for index in range(30):
                server.begin(
                    "tools/call", {"name": "add_task", "arguments": {"description": f"Kill {round_number}.{index}"}}
                )
            for _ in range(rng.randrange(20)):
                server.process.stdout.readline()
    saved_counts = Counter(
        task.description for task in practice.kosmos.data.tasks.values() if task.description[:5] == "Kill "
    )
    assert set(saved_counts.values()) == {1}
    assert sum(row.action == "add_task" for row in home.activity.rows(limit=10**6)) >= len(saved_counts)
    with closing(sqlite3.connect(home.state_directory / "activity.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)


# Exits at its Nth file change in the state directory or Claude's configuration directory.
EXIT_AT_STEP_SCRIPT = """
import os, sys
from desktop.main import main
steps = int(sys.argv.pop(1))
def count_step(event, arguments):
    global steps
    if event in ("os.rename", "os.remove", "os.utime") and str(arguments[0]).startswith(sys.argv[2]):
        steps -= 1
        if steps < 0:
            os._exit(99)
sys.addaudithook(count_step)
sys.exit(main())
"""


@pytest.mark.parametrize("command", ["connect", "rotate", "revoke"])
def test_command_killed_at_any_step_loses_no_data_and_orphans_no_token(home, practice, connect, claude_file, command):
    old_token, new_token = practice.kosmos.token("paralegal"), practice.kosmos.token("partner")
    foreign_config = {"mcpServers": {"other": {"command": "x"}}, "preferences": {"k": 1}}
    options = {
        "connect": ["--name", "kosmos", "--url", practice.kosmos.url],
        "rotate": ["--other-person"],
        "revoke": [],
    }
    arguments = [command, "kosmos", *options[command]]
    for step in itertools.count():
        claude_file.write_text(json.dumps(foreign_config))
        if command != "connect":
            connect()
        process = subprocess.run(
            [sys.executable, "-c", EXIT_AT_STEP_SCRIPT, str(step), "--home", str(home.state_directory), *arguments],
            input=new_token.encode(),
        )
        assert not recover_settings(home)
        config = json.loads(claude_file.read_bytes())
        assert (config["mcpServers"]["other"], config["preferences"]) == ({"command": "x"}, {"k": 1})
        connection = home.settings.read().connections.get("kosmos")
        assert connection or command != "rotate"
        if connection:
            assert read_secret(home, connection) in (old_token, new_token)
            revoke_connection(home, "kosmos")
        erase_orphaned_secrets(home)
        home.get_claude_desktop().apply(plan_repair(home))
        assert json.loads(claude_file.read_bytes()) == foreign_config
        # The sample keychain is file-based, so a kill can leave a partly written temporary file.
        assert not [
            file
            for token in (old_token, new_token)
            for file in find_files_containing(home.state_directory, token)
            if not file.name.startswith(".")
        ]
        if process.returncode != 99:
            break
    assert (process.returncode, step > 3) == (0, True)
    print(f"{command}: killed at {step} steps")


@pytest.fixture
def small_disk(home):
    """Mount a 2 MB tmpfs on the state directory."""
    backup_directory = shutil.copytree(
        home.state_directory, home.state_directory.with_name(home.state_directory.name + "-copy")
    )
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", home.state_directory]
    if sys.platform != "linux" or subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("mounting needs root on Linux")
    shutil.copytree(backup_directory, home.state_directory, dirs_exist_ok=True)
    yield
    subprocess.run(["umount", "--lazy", home.state_directory], check=True)


def test_full_disk_allows_reads_and_pause_but_denies_writes(small_disk, home, practice, connect):
    connect(writes="allow")
    home.activity.close()
    with suppress(OSError), (home.state_directory / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(b"x" * 4096)
    with StdioClient(home) as server:
        server.handshake()
        assert not server.call("find_matter", query="")[1]
        assert re.match("Nothing was .*No space left", server.call("add_task", description="Not logged")[0])
        exit_code, _, errors = run_casekey(home, "rotate", "kosmos", given=practice.kosmos.token())
        assert (exit_code, "No space left" in errors, "Traceback" in errors) == (1, True, False)
        assert run_casekey(home, "pause")[0] == 0
        assert "paused" in server.call("find_matter", query="")[0]
        assert server.finish() == (0, "")


def test_read_only_home_error_is_reported_by_every_command(small_disk, home, practice, connect):
    connect()
    home.activity.close()
    subprocess.run(["mount", "-o", "remount,ro", home.state_directory], check=True)
    with StdioClient(home) as server:
        server.handshake()
        assert not server.call("find_matter", query="")[1]
        for arguments in (["pause"], ["access", "kosmos", "--writes", "off"], ["revoke", "kosmos"]):
            exit_code, _, errors = run_casekey(home, *arguments)
            assert (exit_code, "Read-only file system" in errors, "Traceback" in errors) == (1, True, False)
        assert server.process.wait(30)  # revoke could not persist the revocation, so it terminated the server


def test_server_handles_a_corrupt_log_and_a_missing_token(home, connect):
    connect(writes="allow")
    home.activity.close()
    (home.state_directory / "activity.db").write_bytes(b"not a database" * 500)
    with StdioClient(home) as server:
        server.handshake()
        assert not server.call("add_task", description="Logged afresh")[1]
    assert {"recover", "add_task"} <= {row.action for row in home.activity.rows()}
    for token in (home.state_directory / "sample-tokens").iterdir():
        token.unlink()
    with StdioClient(home) as server:
        server.handshake()
        assert "no longer in this computer's keychain" in server.call("find_matter", query="")[0]
    assert read_status(home).problem.action == "replace-token"
