"""The CLI, run as a subprocess with stdin redirected."""

import csv
import io
import json
import os
import subprocess
import sys
from functools import partial

import pytest

from tests.support.callers import StdioClient, run_casekey
from tests.support.fake_claude import FakeClaude


@pytest.fixture
def run_cli(home):
    return partial(run_casekey, home)


def test_connect_status_pause_rotate_and_revoke(run_cli, practice, claude_file):
    block, token = practice.kosmos.block(), practice.kosmos.token()
    assert run_cli("status")[0] == 1
    exit_code, preview, _ = run_cli("connect", "kosmos", "--name", "kosmos", "--dry-run", given=block)
    assert (exit_code, '+      "command"' in preview, claude_file.exists()) == (0, True, False)
    exit_code, connect_output, errors = run_cli("connect", "kosmos", "--name", "kosmos", given=block.encode("utf-16"))
    assert (exit_code, errors) == (0, "")
    assert "Connected. Claude can see 14 open matters" in connect_output
    exit_code, status, _ = run_cli("status", "--json")
    assert (exit_code, json.loads(status)["connections"][0]["state"]) == (0, "connected")
    snippet = run_cli("snippet", "kosmos")[1]
    assert json.loads(snippet) == json.loads(claude_file.read_bytes())
    assert token not in preview + connect_output + status + snippet

    assert run_cli("pause")[0] == 0
    exit_code, _, errors = run_cli("status")
    assert (exit_code, "Next: casekey resume" in errors) == (1, True)
    assert run_cli("resume", "kosmos")[0] == 0
    exit_code, _, errors = run_cli("rotate", "kosmos", given=practice.kosmos.token()[::-1])
    assert (exit_code, "does not accept" in errors) == (1, True)
    exit_code, output, _ = run_cli("rotate", "kosmos", given=f"\ufeff{practice.kosmos.rotate('paralegal')}\r\n")
    assert (exit_code, "LibreOffice" in output) == (0, True)
    exit_code, output, _ = run_cli("revoke", "--all")
    assert (exit_code, "still works at Kosmos" in output) == (0, True)
    rows = list(csv.reader(io.StringIO(run_cli("activity", "--csv")[1])))
    assert {"connect", "pause", "resume", "rotate", "revoke", "check"} <= {cell for row in rows for cell in row}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_multiline_paste_is_read_completely_without_echo(home, practice):
    master_fd, slave_fd = os.openpty()
    command = [sys.executable, "-m", "desktop", "connect", "kosmos", "--home", str(home.state_directory)]
    terminal_output = b""
    with subprocess.Popen(command, stdin=slave_fd, stdout=slave_fd, stderr=slave_fd) as process:
        for expected_output, input_text in (
            (b"not shown", practice.kosmos.block() + "\n"),
            (b"[y/N]", "y\n"),
            (b"Connected", ""),
        ):
            while expected_output not in terminal_output:
                terminal_output += os.read(master_fd, 4096)
            os.write(master_fd, input_text.encode())
    os.close(master_fd)
    os.close(slave_fd)
    assert process.returncode == 0
    assert practice.kosmos.token().encode() not in terminal_output
    assert b"still on your clipboard" in terminal_output


def test_connect_obscura_with_a_key_and_url(run_cli, practice):
    address = f"{practice.obscura.url.upper()}/admin"
    exit_code, output, errors = run_cli("connect", "obscura", "--url", address, given=practice.obscura.issue_key())
    assert (exit_code, errors, "your documents" in output) == (0, "", True)


def test_token_is_not_sent_to_a_mismatched_url(run_cli, practice):
    exit_code, _, errors = run_cli("connect", "kosmos", "--url", practice.obscura.url, given=practice.kosmos.block())
    assert (exit_code, "not for" in errors, list(practice.obscura.requests)) == (1, True, [])


def test_take_over_reads_the_token_from_the_existing_entry(run_cli, practice, claude_file):
    claude_file.write_text("{" + practice.kosmos.block() + "}")
    exit_code, output, _ = run_cli("connect", "kosmos", "--take-over")
    assert exit_code == 0
    assert practice.kosmos.token() not in output + claude_file.read_text()


@pytest.mark.parametrize(
    "arguments", [["revoke"], ["connect"], ["serve"], ["access", "kosmos", "--block-matter", "x"], ["keys", "issue"]]
)
def test_usage_error_exits_with_code_2(run_cli, arguments):
    assert run_cli(*arguments)[0] == 2


def test_token_passed_as_an_argument_is_redacted(run_cli):
    for arguments in (["connect", "kosmos", "T" * 43], ["rotate", "T" * 43]):
        exit_code, output, errors = run_cli(*arguments)
        assert exit_code
        assert "T" * 43 not in output + errors


def test_access_updates_and_prints_rules(run_cli, home, connect):
    connect()
    changes = ["--writes", "off", "--block-matter", 2, "--block-matter", 3, "--tool-off", "add_task", "--money", "off"]
    assert run_cli("access", "kosmos", *changes)[0] == 0
    exit_code, output, _ = run_cli("access", "kosmos", "--unblock-matter", 3, "--section-off", "emails")
    assert {
        "Changes: off",
        "Matters blocked: 2",
        "Tools off: add_task, add_tasks (repeats add_task)",
        "Sections off: emails",
    } <= set(output.splitlines())
    exit_code, _, errors = run_cli("access", "kosmos", "--tool-off", "add_tsk")
    assert (exit_code, "no such tool" in errors) == (1, True)
    assert run_cli("access", connect("obscura"), "--block-matter", 1)[0] == 1


def test_reset_config_is_detected_restored_and_undone(run_cli, connect, claude_file):
    claude_file.write_text('{"mcpServers": {"other": {"command": "x", "env": {"KEY": "CANARY-456"}}}}')
    connect()
    claude_file.write_text('{"preferences": {}}')
    exit_code, _, errors = run_cli("status")
    assert (exit_code, "casekey repair --restore" in errors) == (1, True)
    exit_code, output, _ = run_cli("repair", "--restore")
    assert (exit_code, "CANARY-456" in output, run_cli("status")[0]) == (0, False, 0)
    assert json.loads(claude_file.read_bytes())["mcpServers"]["other"]["env"] == {"KEY": "CANARY-456"}
    assert run_cli("undo")[0] == 0
    assert not json.loads(claude_file.read_bytes()).get("mcpServers")
    assert (run_cli("repair", "--forget-lost")[0], run_cli("status")[0]) == (0, 0)


def test_config_change_is_deferred_while_claude_runs_but_revoke_is_immediate(run_cli, home, connect, practice):
    with FakeClaude(home.state_directory / "claude") as claude:
        claude.start()
        exit_code, output, _ = run_cli("connect", "kosmos", "--name", "kosmos", given=practice.kosmos.block())
        assert (exit_code, "Quit it completely" in output) == (0, True)
        assert json.loads(run_cli("status", "--json")[1])["problem"]["action"] == "quit-claude"
        claude.quit()
        assert run_cli("repair")[0] == 0
        claude.start()
        assert "kosmos" in claude.loaded_servers
        with StdioClient(home) as server:
            server.handshake()
            assert not server.call("find_matter", query="")[1]
            assert run_cli("revoke", "kosmos")[0] == 0
            assert server.call("find_matter", query="")[1]


def test_doctor_passes_when_healthy_and_reports_each_failure(run_cli, practice, connect, claude_file):
    def get_failed_checks():
        exit_code, output, _ = run_cli("doctor", "--json")
        actions_by_check = {
            check["name"]: check["problem"]["action"] for check in json.loads(output)["checks"] if check["problem"]
        }
        assert exit_code == bool(actions_by_check)
        return actions_by_check

    claude_file.write_text('{"mcpServers": {"other": {"command": "x", "env": {"KEY": "CANARY-456"}}}}')
    (claude_file.parent / "logs").mkdir()
    (claude_file.parent / "logs/mcp.log").write_text("CANARY-MATTER")
    connect()
    exit_code, report, _ = run_cli("doctor")
    assert exit_code == 0
    assert not [secret for secret in ("CANARY", "Alder", practice.kosmos.token()) if secret in report]
    practice.kosmos.revoke("paralegal")
    claude_file.write_text("{,}")
    assert get_failed_checks() == {"Claude's settings file": "restore", "Kosmos: token": "replace-token"}
    practice.__exit__()
    claude_file.write_text('{"mcpServers": {"other": {"command": "x"}, "kosmos": {"command": "casekey"}}}')
    assert get_failed_checks() == {"Link to Claude": "repair", "Kosmos: network": "check-again"}


def test_settings_stores_valid_values_and_rejects_invalid_ones(run_cli, home, tmp_path):
    assert run_cli("settings", "--proxy", "Proxy.example:8080", "--retention-days", 30)[0] == 0
    assert (home.get_network().proxy, home.settings.read().retention_days) == ("http://proxy.example:8080", 30)
    (tmp_path / "not.pem").write_text("junk")
    assert run_cli("settings", "--ca-file", tmp_path / "not.pem")[0] == 1
    exit_code, _, errors = run_cli("settings", "--proxy", "http://user:CANARY@proxy.example")
    assert (exit_code, "CANARY" in errors) == (1, False)


def test_status_imports_no_slow_modules(home, connect):
    connect()
    command = [sys.executable, "-X", "importtime", "-m", "desktop", "status", "--home", str(home.state_directory)]
    imported_modules = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "desktop.facade.status" in imported_modules
    assert not imported_modules & {"mcp", "httpx", "PySide6", "keyring", "pydantic", "asyncio", "jinja2"}


def test_headless_sample_runs_to_completion(run_cli):
    exit_code, output, errors = run_cli("sample", "--headless")
    assert (exit_code, errors) == (0, "")
    assert "Took the token from the downloaded" in output
    assert "188" in output.partition("> find_in_document")[2].partition("> add_task")[0]
    assert "now refuses the token" in output
