"""Fault injection with the real app and a real keychain, in a temporary X session."""

import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from desktop.core.access.review_channel import is_app_listening
from desktop.facade.status import read_status
from desktop.main import open_home
from desktop.sample.practice import Practice
from tests.faults.test_under_load import SCALE
from tests.support.callers import StdioClient, run_casekey
from tests.ui.test_desktop import CASEKEY, REQUIRED_PROGRAMS, ROOT, find_window_ids, wait_until


@pytest.mark.skipif(
    not all(map(shutil.which, REQUIRED_PROGRAMS)), reason="needs the packages named in tests/support/desk.sh"
)
@pytest.mark.parametrize("fault", ["app_killed", "keychain_locked", "disk_full"])
def test_app_survives_fault_in_a_desktop_session(fault):
    command = [ROOT / "tests/support/desk.sh", sys.executable, "-m", "tests.faults.test_desktop_session", fault]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (process.returncode, "survived" in process.stdout) == (0, True), process.stdout + process.stderr


def check_app_killed(home, practice):
    """Kill the app during startup or approval: the write is denied, reads continue, and the app restarts."""
    rng, task_count, settings = random.Random(1), len(practice.kosmos.data.tasks), home.settings.read()
    approvals_file = home.state_directory / "approvals.json"
    with StdioClient(home) as server, ThreadPoolExecutor(1) as pool:
        server.handshake()
        for _ in range(4 * SCALE):
            with subprocess.Popen([CASEKEY]) as app:
                time.sleep(rng.random())
                write_future = pool.submit(server.call, "add_task", description="Never approved")
                time.sleep(rng.random() / 2)
                app.kill()
            assert "Nothing was saved" in write_future.result()[0]
            assert not server.call("find_matter", query="")[1]
    approvals_file.unlink(missing_ok=True)
    with subprocess.Popen([CASEKEY]) as app:
        wait_until("the app to listen again", approvals_file.exists)
        app.terminate()
    assert (len(practice.kosmos.data.tasks), home.settings.read()) == (task_count, settings)
    assert read_status(home).state == "connected"


def check_disk_full(home, practice):
    """Start two apps with a file size limit of 0. Once it is lifted, one exits and the other accepts approvals."""
    approvals_file, unlimited = home.state_directory / "approvals.json", psutil.RLIM_INFINITY
    apps = [
        psutil.Popen(["prlimit", "--fsize=0:unlimited", CASEKEY], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        for _ in range(2)
    ]
    try:
        for app in apps:
            wait_until("the error dialog", lambda app=app: len(find_window_ids(app)) == 2)
        assert not approvals_file.exists()
        for app in apps:
            app.rlimit(psutil.RLIMIT_FSIZE, (unlimited, unlimited))
        wait_until("one app to exit", lambda: sorted(app.poll() is None for app in apps) == [False, True])
        wait_until("the other to listen", approvals_file.exists)
        assert subprocess.run([CASEKEY], timeout=60).returncode == 0
        assert is_app_listening(home.state_directory, 60)
    finally:
        for app in apps:
            if app.poll() is None:
                app.kill()


def check_keychain_locked(home, practice):
    import secretstorage

    secretstorage.get_default_collection(secretstorage.dbus_init()).lock()
    with StdioClient(home) as server:
        server.handshake()
        assert server.ask("tools/list")["result"]["tools"]
        assert "keychain is locked" in server.call("find_matter", query="")[0]
        exit_code, output, errors = run_casekey(home, "revoke", "kosmos")
        assert (exit_code, "no longer reach" in output, "keychain is locked" in errors) == (1, True, True)
        assert "revoked" in server.call("find_matter", query="")[0]
        assert server.finish() == (0, "")


if __name__ == "__main__":
    assert os.environ.get("IN_DESK"), "run this inside tests/support/desk.sh"
    (Path.home() / ".config/Claude").mkdir(parents=True)
    with Practice() as practice:
        assert run_casekey(open_home(), "connect", "kosmos", given=practice.kosmos.block())[0] == 0
        {"app_killed": check_app_killed, "disk_full": check_disk_full, "keychain_locked": check_keychain_locked}[
            sys.argv[1]
        ](open_home(), practice)
    print("survived")
