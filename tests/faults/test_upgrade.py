"""Upgrading a 0.1.0 state directory under a kill, a race or a full disk. The next start must find all data.

The archive is what 0.1.0 wrote for the invented sample. Its server was killed, so rows are still in the WAL.
"""

import itertools
import json
import random
import shutil
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from desktop.core.access.rules import Rules
from desktop.core.state.secrets import read_secret
from desktop.main import main, open_home
from tests.faults.test_under_load import SCALE

KOSMOS_RULES = Rules(
    writes="allow",
    money=False,
    tools_off=frozenset({"add_witness"}),
    sections_off=frozenset({"emails"}),
    blocked_matters=frozenset({2}),
    blocked_documents=frozenset({3}),
)
REVOKED_ADDRESS = "http://127.0.0.1:52233"
EXPECTED_ACTIONS = "connect check rules revoke connect check connect check rules rules pause"
EXPECTED_CALLS = [
    ("find_matter", "allowed"),
    ("matter_brief", "allowed"),
    ("matter_brief", "denied"),
    ("add_task", "allowed"),
]
KILLED_EXIT_CODE = 99

# Starts when stdin closes. Exits `seconds` after its Nth file or database change, or just before it if that is 0.
EXIT_AT_STEP_SCRIPT = f"""
import os, sqlite3, sys, threading
import filelock, desktop.cli.activity
from desktop.main import main
steps, seconds, directory = int(sys.argv[1]), float(sys.argv[2]), sys.argv[3]

def count_step():
    global steps
    steps -= 1
    if steps == -1:
        threading.Timer(seconds, os._exit, [{KILLED_EXIT_CODE}]).start() if seconds else os._exit({KILLED_EXIT_CODE})

def on_file(event, arguments):
    is_change = event in ("os.rename", "os.remove", "os.chmod") or (event == "open" and arguments[2] & os.O_CREAT)
    if is_change and str(arguments[0]).startswith(directory):
        count_step()

def connect(*arguments, real=sqlite3.connect, **options):
    log = real(*arguments, **options)
    log.set_trace_callback(lambda sql: sql.startswith("SELECT") or count_step())
    return log

sqlite3.connect = connect
sys.addaudithook(on_file)
print(flush=True)
sys.stdin.read()
sys.exit(main(["activity", "--home", directory]))
"""


def unpack_legacy_home(state_directory):
    shutil.unpack_archive(Path(__file__).with_name("sample-home-0.1.0.zip"), state_directory)
    return state_directory


def run_upgrades_concurrently(state_directory, *kill_points):
    """Start one process per (step, delay) in `kill_points` simultaneously. Return each exit code and stderr."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    processes = [
        subprocess.Popen([sys.executable, "-c", EXIT_AT_STEP_SCRIPT, *map(str, kill_point), state_directory], **pipes)
        for kill_point in kill_points
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
        process.stdin = None
    errors = [process.communicate()[1].decode() for process in processes]
    return [(process.returncode, error) for process, error in zip(processes, errors, strict=True)]


def assert_limits_preserved(home):
    settings = home.settings.read()
    assert {name: connection.rules for name, connection in settings.connections.items()} == {
        "kosmos": KOSMOS_RULES,
        "obscura": Rules(writes="off"),
    }
    assert settings.find_address_rules("kosmos", REVOKED_ADDRESS).blocked_matters == {4}
    assert (home.is_paused("kosmos"), home.is_paused("obscura")) == (False, True)


@pytest.fixture
def assert_state_preserved(tmp_path):
    tokens = {
        file.read_text(encoding="utf-8")
        for file in (unpack_legacy_home(tmp_path / "original") / "sample-tokens").iterdir()
    }

    def assert_state_preserved(state_directory):
        assert main(["access", "kosmos", "--home", str(state_directory)]) == 0
        home = open_home(state_directory)
        assert_limits_preserved(home)
        assert {read_secret(home, connection) for connection in home.settings.read().connections.values()} == tokens
        assert json.loads((state_directory / "settings.json").read_bytes())["format"] == 2
        with closing(home.activity) as log:
            rows = list(log.iter_rows())[::-1]
        assert [row.action for row in rows[:-4]] == EXPECTED_ACTIONS.split()
        assert [(row.action, row.outcome) for row in rows[-4:]] == EXPECTED_CALLS

    return assert_state_preserved


def test_upgrade_survives_a_kill_at_each_step(tmp_path, assert_state_preserved):
    for step in itertools.count():
        ((exit_code, errors),) = run_upgrades_concurrently(
            state_directory := unpack_legacy_home(tmp_path / str(step)), (step, 0)
        )
        assert_state_preserved(state_directory)
        if exit_code != KILLED_EXIT_CODE:
            break
    assert (exit_code, errors, step > 10) == (0, "", True)
    print(f"killed at {step} steps")


def test_concurrent_upgrades_survive_one_being_killed(tmp_path, assert_state_preserved):
    rng, kill_count = random.Random(1), 0
    for iteration in range(3 * SCALE):
        kill_point = rng.randrange(12), rng.uniform(1e-5, 0.003)
        (exit_code, _), other_result = run_upgrades_concurrently(
            state_directory := unpack_legacy_home(tmp_path / str(iteration)), kill_point, (10**6, 0)
        )
        assert other_result == (0, "")
        assert_state_preserved(state_directory)
        kill_count += exit_code == KILLED_EXIT_CODE
    print(f"{iteration + 1} races, {kill_count} kills")


@pytest.mark.parametrize("free_pages", [0, 3, 5] if SCALE == 1 else range(2 * SCALE))
def test_upgrade_survives_a_full_disk(tmp_path, assert_state_preserved, free_pages):
    (state_directory := tmp_path / "home").mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", state_directory]
    if sys.platform != "linux" or subprocess.run(mount_command, capture_output=True).returncode:
        pytest.skip("mounting needs root on Linux")
    try:
        with (unpack_legacy_home(state_directory) / "filler").open("wb", buffering=0) as filler:
            with suppress(OSError):
                while True:
                    filler.write(bytes(4096))
            filler.truncate(filler.tell() - free_pages * 4096)
        ((exit_code, errors),) = run_upgrades_concurrently(state_directory, (10**6, 0))
        assert exit_code == 0 or "Free some disk space" in errors, errors
        assert_limits_preserved(open_home(state_directory))
        (state_directory / "filler").unlink()
        assert_state_preserved(state_directory)
    finally:
        subprocess.run(["umount", "--lazy", state_directory], check=True)
