"""Casekey's MCP client, which Doctor, setup and the sample use to test a server."""

import subprocess
import sys

import psutil
import pytest

from desktop.core.errors import CasekeyError
from desktop.core.system.threads import run_in_background
from desktop.facade import running_server
from desktop.facade.running_server import RunningServer


def test_pending_call_does_not_block_another_call(home, connect, reviewer):
    with RunningServer(home, connect(writes="ask")) as server:
        pending_call = run_in_background(lambda: server.call("add_task", {"description": "Order the exhibits"}))
        row = reviewer.next()
        assert "Alder" in server.call("find_matter", {"query": "Alder"})[0]
        reviewer.deny(row)
        assert pending_call.result()[1] is True
    with pytest.raises(CasekeyError, match="did not run"):
        server.call("find_matter", {"query": ""})


@pytest.mark.parametrize(
    ("code", "seconds", "details"),
    [
        ("print('[1]', 'a banner', '3', sep='\\n'); raise SystemExit(3)", 60, "exit code 3"),
        ("import time; time.sleep(600)", 0.1, "No reply to initialize"),
        ("""input(); print('{"id": 0, "error": "Too old"}')""", 60, "Too old"),
    ],
)
def test_failed_server_is_reported_and_terminated(home, connect, monkeypatch, code, seconds, details):
    name, initial_children = connect(), psutil.Process().children()
    monkeypatch.setattr("desktop.core.claude.entry.get_console_command", lambda: [sys.executable, "-c", code])
    monkeypatch.setattr(running_server, "TIMEOUT_SECONDS", seconds)
    with pytest.raises(CasekeyError, match="did not run") as raised:
        RunningServer(home, name)
    assert details in raised.value.details
    assert set(psutil.Process().children()) <= set(initial_children)


def test_the_doctor_does_not_load_the_sdk(home, connect):
    connect()
    code = "import sys; from desktop.main import main; sys.exit(main() or 'mcp' in sys.modules)"
    subprocess.run(
        [sys.executable, "-c", code, "--home", home.state_directory, "doctor"], check=True, capture_output=True
    )
