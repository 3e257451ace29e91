"""The doctor command, as a device management agent runs it."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import pytest

from desktop import __version__
from desktop.core.system.account import get_os_user
from desktop.core.system.program import get_console_command
from desktop.facade import diagnosis
from desktop.main import main
from desktop.sample_home import create_sample_home


def run_json_command(capsys, *arguments):
    exit_code = main([*map(str, arguments), "--json"])
    return exit_code, json.loads(capsys.readouterr().out)


def test_json_includes_host_time_and_policy_fingerprint(home, connect, set_policy, practice, capsys):
    connect()
    set_policy(money=False)
    practice.kosmos.requests.clear()
    exit_code, result = run_json_command(capsys, "--home", home.state_directory, "doctor", "--offline")
    assert (exit_code, result["healthy"], list(practice.kosmos.requests)) == (0, True, [])
    assert (result["version"], result["computer"], result["user"]) == (__version__, socket.gethostname(), get_os_user())
    assert result["policy_fingerprint"] == home.read_policy().fingerprint != ""
    assert datetime.fromisoformat(result["time"]).tzinfo
    home.set_paused("kosmos", True)
    assert run_json_command(capsys, "--home", home.state_directory, "doctor", "--offline")[0] == 1


def test_unknown_blocked_matter_id_produces_a_note(home, connect, set_policy, capsys):
    connect()
    set_policy(blocked_matters=[2, 1003])
    checks = run_json_command(capsys, "--home", home.state_directory, "doctor")[1]["checks"]
    (restriction_check,) = (check for check in checks if check["name"] == "Kosmos: walls")
    assert (restriction_check["result"], "has the id 1003," in restriction_check["message"]) == ("note", True)


@pytest.fixture
def other_user_directory(home, connect):
    """A home directory owned by `nobody`, whose state directory has a paused connection."""
    if sys.platform == "win32" or os.geteuid() != 0:
        pytest.skip("needs root")
    try:
        subprocess.run([*get_console_command(), "--version"], user="nobody", cwd="/", capture_output=True, check=True)
    except OSError, subprocess.CalledProcessError:
        pytest.skip("only root can run this checkout")
    connect()
    with tempfile.TemporaryDirectory() as directory:
        other_home = create_sample_home(Path(directory) / ".casekey")
        other_home.settings.set(connections=home.settings.read().connections)
        other_home.settings.update_if_token_unchanged(
            other_home.settings.read().connection("kosmos"), connected_at=0
        )  # forces a write of the token age
        other_home.set_paused("kosmos", True)
        subprocess.run(["chown", "-R", "nobody", directory], check=True)
        yield Path(directory)


def list_file_owners(directory):
    return {path.owner() for path in directory.rglob("*")}


def test_root_runs_checks_as_each_account(other_user_directory, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(
        diagnosis, "list_home_directories", lambda: [tmp_path, other_user_directory, other_user_directory / "none"]
    )
    exit_code, result = run_json_command(capsys, "doctor")
    (account,) = result["accounts"]
    assert (exit_code, result["user"], account["user"]) == (1, "root", "nobody")
    assert "Access is paused." in [check["message"] for check in account["checks"]]
    assert (list_file_owners(other_user_directory), (tmp_path / ".casekey").exists()) == ({"nobody"}, False)


def test_root_creates_no_root_owned_files_in_another_users_home(other_user_directory, capsys):
    main(["--home", str(other_user_directory / ".casekey"), "status"])
    capsys.readouterr()
    assert run_json_command(capsys, "--home", other_user_directory / ".casekey", "doctor")[1]["user"] == "nobody"
    assert list_file_owners(other_user_directory) == {"nobody"}
