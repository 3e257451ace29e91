"""The self-test passes in a real desktop session, and each check can fail independently of the others."""

import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path

import psutil
import pytest

from desktop import sample_command
from desktop.core.errors import KeychainError
from desktop.core.system.account import get_os_user
from desktop.core.system.program import get_console_command
from desktop.facade.self_test import keychain, processes, run
from desktop.facade.self_test.outcome import Outcome, capture_outcome, redact_user_name
from desktop.main import main
from desktop.sample_home import SampleKeychain

DESKTOP_SESSION_SCRIPT = Path(__file__).parents[1] / "support/desk.sh"
REQUIRED_PROGRAMS = ("xvfb-run", "openbox", "trayer", "xdotool", "dbus-run-session", "gnome-keyring-daemon", "xprop")
CHECK_NAMES = ["keychain", "https", "server", "approval", "tray", "clean-up"]
FORMAT_1_SETTINGS_FILE = Path(__file__).parents[1] / "core/settings-format-1.json"
SELF_TEST_SCRIPT = """
import json, os, pathlib, secretstorage, shutil, subprocess, sys, tempfile
home = pathlib.Path.home()
(home / ".casekey").mkdir()
shutil.copy(sys.argv[1], home / ".casekey/settings.json")
def read_files():
    paths = [path for path in home.rglob("*") if "casekey" in str(path.relative_to(home)).lower()]
    return {path: path.is_file() and path.read_bytes() for path in paths}
before = read_files()
with tempfile.TemporaryDirectory() as temp:
    process = subprocess.run(sys.argv[2:], capture_output=True, env=os.environ | {"TMPDIR": temp})
    assert not os.listdir(temp), os.listdir(temp)
assert read_files() == before, list(read_files())
assert not list(secretstorage.get_default_collection(secretstorage.dbus_init()).get_all_items())
print(json.dumps([process.returncode, json.loads(process.stdout)]))
"""


@pytest.mark.skipif(
    not all(map(shutil.which, REQUIRED_PROGRAMS)), reason="needs the packages named in tests/support/desk.sh"
)
@pytest.mark.parametrize("tray", ["yes", "no"])
def test_desktop_run_leaves_no_files_or_keychain_items(tray):
    command = [
        DESKTOP_SESSION_SCRIPT,
        sys.executable,
        "-c",
        SELF_TEST_SCRIPT,
        FORMAT_1_SETTINGS_FILE,
        *get_console_command(),
        "doctor",
        "--self-test",
        "--json",
    ]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | {"DESK_TRAY": tray})
    assert process.returncode == 0, process.stderr
    exit_code, report = json.loads(process.stdout)
    expected = dict.fromkeys(CHECK_NAMES, "ok") | ({"tray": "failed"} if tray == "no" else {})
    assert {check["name"]: check["result"] for check in report["checks"]} == expected, report
    assert (exit_code, report["passed"]) == ((0, True) if tray == "yes" else (1, False))


@pytest.fixture
def list_leftover_files(tmp_path, monkeypatch):
    """Stub the check subprocesses and keychain. Return a function that lists temporary files and keychain items."""
    directory, fake_keychain = tmp_path / "temp", SampleKeychain(tmp_path)
    directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    monkeypatch.setattr(keychain, "SystemKeychain", lambda _: fake_keychain)
    monkeypatch.setattr(run, "run_in_subprocess", lambda *_: "It worked.")
    monkeypatch.setattr("desktop.start.has_display", lambda: True)
    return lambda: [*directory.iterdir(), *tmp_path.glob("sample-tokens/*")]


def run_self_test_json(capsys):
    exit_code = main(["doctor", "--self-test", "--json"])
    return exit_code, {check["name"]: check for check in json.loads(capsys.readouterr().out)["checks"]}


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_after_keychain_write_still_cleans_up(list_leftover_files, monkeypatch, capsys, signal_number):
    def run_interrupted_check(*arguments):
        assert len(list_leftover_files()) == 2
        signal.raise_signal(signal_number)
        return processes.run_in_subprocess(*arguments)

    monkeypatch.setattr(run, "run_in_subprocess", run_interrupted_check)
    exit_code, checks = run_self_test_json(capsys)
    assert [check["result"] for check in checks.values()] == ["not tried"] * 5 + ["ok"]
    assert (exit_code, list_leftover_files()) == (1, [])


def test_undeleted_keychain_item_is_reported(list_leftover_files, monkeypatch, capsys):
    monkeypatch.setattr(SampleKeychain, "erase", lambda *_: None)
    exit_code, checks = run_self_test_json(capsys)
    assert [name for name, check in checks.items() if check["result"] != "ok"] == ["keychain", "clean-up"]
    assert "“Casekey self-test " in checks["clean-up"]["next_step"]
    assert (exit_code, len(list_leftover_files())) == (1, 1)


def test_missing_keychain_and_display_do_not_skip_other_checks(list_leftover_files, monkeypatch, capsys):
    def raise_keychain_error(*_):
        raise KeychainError("There is no keychain.", "Install one.", "No answer.")

    monkeypatch.setattr(SampleKeychain, "get", raise_keychain_error)
    monkeypatch.setattr("desktop.start.has_display", lambda: False)
    assert main(["doctor", "--self-test"]) == 1
    output = capsys.readouterr().out
    assert "There is no keychain.\n    Details: No answer.\n    Next: Install one.\n[ok] https" in output
    assert "[not tried] tray" in output
    assert output.endswith("4 of 6 checks passed.\n")


def test_keychain_check_fails_if_the_subprocess_cannot_read_the_item(home, list_leftover_files, monkeypatch):
    def read_from_other_keychain():
        monkeypatch.setattr(keychain, "SystemKeychain", SampleKeychain)
        keychain.read_item(home)

    outcome = capture_outcome(lambda: keychain.KeychainCheck().run(home.state_directory, read_from_other_keychain))
    assert (outcome.result, outcome.details) == ("failed", "It found no such item.")


def run_check_subprocess(home, program, name="tray", environment=os.environ):
    return capture_outcome(
        lambda: processes.run_in_subprocess(name, home.state_directory, program, environment, threading.Event())
    )


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, a crash opens a dialog")
def test_qt_crash_is_reported_as_a_failed_check(home):
    outcome = run_check_subprocess(home, get_console_command(), environment=os.environ | {"QT_QPA_PLATFORM": "missing"})
    assert (outcome.result, "crashed" in outcome.message) == ("failed", True)
    assert 'platform plugin "missing"' in outcome.details


def test_offscreen_tray_check_is_reported_as_not_tried(home):
    assert (
        run_check_subprocess(
            home, get_console_command(), environment=os.environ | {"QT_QPA_PLATFORM": "offscreen"}
        ).result
        == "not tried"
    )


def test_hung_check_is_terminated_after_the_timeout(home, monkeypatch):
    monkeypatch.setattr(processes, "CHECK_TIMEOUT_SECONDS", 0.2)
    original_children = psutil.Process().children(recursive=True)
    assert (
        "did not finish" in run_check_subprocess(home, [sys.executable, "-c", "import time; time.sleep(600)"]).message
    )
    assert set(psutil.Process().children(recursive=True)) <= set(original_children)


def test_check_flag_is_rejected_outside_a_sample_home(tmp_path, capsys):
    assert main(["--home", str(tmp_path), "doctor", "--self-test", "--check", "server"]) == 1
    assert list(tmp_path.iterdir()) == []


def create_unverified_context(*_):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@pytest.mark.parametrize(
    ("create_context", "expected_text"),
    [
        (create_unverified_context, "unknown authority was accepted"),
        (lambda *_: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "failed"),
    ],
)
def test_https_check_fails_if_all_or_no_certificates_are_trusted(home, monkeypatch, create_context, expected_text):
    monkeypatch.setattr("desktop.core.network.http.get_shared_tls_context", create_context)
    outcome = capture_outcome(partial(sample_command.check_https, home))
    assert (outcome.result, expected_text in outcome.message) == ("failed", True)


SKIP_APPROVAL_PATCH = (
    "from desktop.dispatch.pending_write import PendingWrite; "
    "PendingWrite.needs_approval = property(lambda _: False, lambda *_: None)"
)


@pytest.fixture
def patch_server_startup(monkeypatch):
    def patch_startup(patch_source):
        program = [sys.executable, "-c", f"{patch_source}\nimport desktop.__main__"]
        monkeypatch.setattr("desktop.core.claude.entry.get_console_command", lambda: program)

    return patch_startup


@pytest.mark.parametrize(
    ("check", "patch_source", "expected_text"),
    [
        ("server", "raise SystemExit(3)", "did not run"),
        ("approval", "from desktop.core.access import review_channel as c; c.connect = lambda _: None", "add_task"),
        ("approval", SKIP_APPROVAL_PATCH, "did not reach"),
    ],
)
def test_broken_server_or_approval_channel_fails_the_check(
    home, patch_server_startup, check, patch_source, expected_text
):
    patch_server_startup(patch_source)
    outcome = capture_outcome(partial(getattr(sample_command, f"check_{check}"), home))
    assert (outcome.result, expected_text in outcome.message) == ("failed", True), outcome


def test_server_crash_cause_is_included_in_the_report(home):
    start = "import sys; sys.modules['desktop.dispatch.dispatcher'] = None; import desktop.__main__"
    check = (
        f"from desktop.core.claude import entry; entry.get_console_command = lambda: {[sys.executable, '-c', start]}"
    )
    outcome = run_check_subprocess(home, [sys.executable, "-c", f"{check}; import desktop.__main__"], "server")
    assert (outcome.result, "ModuleNotFoundError in desktop." in outcome.details) == ("failed", True), outcome


RESTRICTIVE_POLICY = {"allowed_addresses": ["https://kosmos.example"], "allowed_clients": ["claude-ai"]}


@pytest.mark.parametrize(
    ("policy_values", "check", "result"),
    [
        ({"enabled": False}, "server", "not tried"),
        ({"tools_off": ["find_matter"]}, "server", "not tried"),
        ({"writes": "off"}, "approval", "not tried"),
        (RESTRICTIVE_POLICY | {"proxy": "http://127.0.0.1:1", "blocked_matters": [1]}, "server", "ok"),
        (RESTRICTIVE_POLICY | {"proxy": "http://127.0.0.1:1", "blocked_matters": [1]}, "approval", "ok"),
        ({"enabled": False, "proxy": "http://127.0.0.1:1"}, "https", "ok"),
    ],
)
def test_policy_is_enforced_without_failing_a_check(
    home, set_policy, patch_server_startup, tmp_path, policy_values, check, result
):
    (share := tmp_path / "share").mkdir()
    set_policy(**policy_values, report_folder=str(share))
    assert not home.read_policy().error
    layers = f"p.sources.read_json_layers(p.Path({str(tmp_path / 'policy.json')!r}))"
    patch_server_startup(f"from desktop.core.access import policy as p; p._load_system_layers = lambda: {layers}")
    outcome = capture_outcome(partial(getattr(sample_command, f"check_{check}"), home))
    assert (outcome.result, list(share.iterdir())) == (result, []), outcome


def test_report_redacts_user_names(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", r"C:\Users\JANEDO~1\Temp")
    text = rf"'C:\\Users\\JANEDO~1\\Temp\\a' {Path.home() / 'b'} /Managed/{get_os_user().upper()}/c"
    redacted = redact_user_name(Outcome("failed", text, text, f"{text} for {get_os_user()}"))
    expected = rf"'[temp]\\a' {Path('~/b')} /Managed/[user]/c"
    assert redacted == Outcome("failed", expected, expected, f"{expected} for [user]")
