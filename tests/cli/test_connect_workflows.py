"""Connecting from a URL, rotating tokens, and detecting entries that bypass Casekey."""

import json
import subprocess
import sys
from functools import partial

import pytest

from desktop.core.state.secrets import read_secret
from tests.support import browser, third_service
from tests.support.callers import StdioClient, run_casekey


@pytest.fixture
def run_cli(home):
    return partial(run_casekey, home)


def read_stored_token(home):
    return read_secret(home, next(iter(home.settings.read().connections.values())))


def add_entry(file, name, entry):
    settings = json.loads(file.read_text()) if file.exists() else {"mcpServers": {}}
    settings["mcpServers"][name] = entry
    file.write_text(json.dumps(settings))


@pytest.mark.skipif(sys.platform != "linux", reason="the fake browser replaces xdg-open")
def test_connect_and_rotate_download_the_companion_given_only_a_url(run_cli, home, practice, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", browser.install_fake_browser(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    kosmos = practice.kosmos
    kosmos.companion_server, kosmos.dashboard_seen["paralegal"] = practice.obscura.url, kosmos.data.today
    for command in (("connect", "kosmos", "--name", "kosmos", "--url", kosmos.url), ("rotate", "kosmos")):
        token = kosmos.rotate()
        exit_code, output, errors = run_cli(*command)
        assert (exit_code, read_stored_token(home), token in output + errors) == (0, token, False), errors
        assert "dashboard" in errors and "404" in errors
        assert list((tmp_path / "Downloads").iterdir()) == list(practice.obscura.requests) == []


@pytest.mark.generation("B")
def test_older_kosmos_is_not_offered_the_companion_download(run_cli, practice):
    exit_code, _, errors = run_cli("connect", "kosmos", "--url", practice.kosmos.url)
    assert (exit_code, "/settings/claude/" in errors, "download" in errors) == (1, True, False)


def test_rotate_ignores_a_wrong_url_in_the_companion(run_cli, connect, home, practice, tmp_path):
    connect()
    practice.kosmos.companion_server, token = practice.obscura.url, practice.kosmos.rotate()
    (file := tmp_path / "kosmos-companion.oxt").write_bytes(practice.kosmos.companion())
    assert run_cli("rotate", "kosmos", "--companion", file)[0] == 0
    assert (read_stored_token(home), list(practice.obscura.requests), file.exists()) == (token, [], True)


def test_rotate_detects_unchanged_token_other_user_and_still_valid_key(run_cli, connect, home, practice):
    connect()
    own_token, other_user_token = practice.kosmos.token(), practice.kosmos.token("partner")
    assert "the same token" in run_cli("rotate", "kosmos", given=own_token)[1]
    exit_code, _, errors = run_cli("rotate", "kosmos", given=other_user_token)
    assert (exit_code, practice.kosmos.data.users["partner"].name in errors, read_stored_token(home)) == (
        1,
        True,
        own_token,
    )
    assert (run_cli("rotate", "kosmos", "--other-person", given=other_user_token)[0], read_stored_token(home)) == (
        0,
        other_user_token,
    )
    connect("obscura")
    assert "old key still works" in run_cli("rotate", "obscura", given=practice.obscura.issue_key())[1]


def test_legacy_entry_is_reported_until_removed(run_cli, connect, practice, claude_file):
    connect()
    token = practice.kosmos.token("partner")
    add_entry(
        claude_file, "notes", {"command": "uv", "env": {"KOSMOS_URL": practice.kosmos.url, "KOSMOS_TOKEN": token}}
    )
    for command in ("status", "doctor", "pause", "status"):
        exit_code, output, errors = run_cli(command)
        assert (exit_code, "“notes”" in errors, "repair --remove-old-entries" in errors) == (1, True, True), command
        assert "no access" not in output and token not in output + errors
    exit_code, output, _ = run_cli("repair", "--remove-old-entries")
    assert (exit_code, list(json.loads(claude_file.read_text())["mcpServers"]), token in output) == (
        0,
        ["kosmos"],
        False,
    )
    assert run_cli("pause")[:2] == (0, "Paused. Claude has no access until you resume.\n")


def test_connect_warns_about_a_url_only_entry(run_cli, practice, claude_file):
    add_entry(claude_file, "theirs", {"url": "https://mcp.example.com/sse"})
    exit_code, _, errors = run_cli("connect", "kosmos", "--dry-run", given=practice.kosmos.block())
    assert (exit_code, "“theirs” has no command, only a web address" in errors) == (0, True)


def test_endpoint_subpath_is_preserved(run_cli, practice):
    obscura = practice.obscura
    obscura.serve_at("/dms")
    address = f"{obscura.url}/dms/api/v1/mcp"
    assert run_cli("connect", "obscura", "--name", "docs", "--url", address, given=obscura.issue_key())[0::2] == (0, "")
    assert run_cli("rotate", "docs", given=obscura.issue_key())[0] == 0
    assert f"{obscura.url}/dms/\n" in run_cli("revoke", "docs")[1]


def test_matter_restriction_applies_to_every_connection_with_the_same_url(run_cli, connect, set_rules, open_dispatcher):
    connect()
    set_rules(blocked_matters=[2])
    for name in ("second", "third"):
        call = open_dispatcher(connect(name=name))
        call(f"{'second_' if name == 'second' else ''}read_matter", matter_id=1, section="overview")
        assert "Not found" in call.refused(
            f"{'second_' if name == 'second' else ''}read_matter", matter_id=2, section="overview"
        )
        assert run_cli("revoke", "--all")[0] == 0


def test_from_env_server_enforces_restrictions_pause_and_revoke(run_cli, connect, set_rules, home, practice):
    connect()
    set_rules(blocked_matters=[2])
    command = [sys.executable, "-m", "desktop", "serve", "--from-env", "--home", str(home.state_directory)]
    with StdioClient(
        home, command=command, KOSMOS_URL=practice.kosmos.url, KOSMOS_TOKEN=practice.kosmos.token()
    ) as server:

        def get_denial_flags():
            return [server.call("read_matter", matter_id=matter_id, section="overview")[1] for matter_id in (1, 2)]

        server.handshake()
        assert get_denial_flags() == [False, True]
        for step in (["pause"], ["revoke", "--all"], ["repair"]):
            assert (run_cli(*step)[0], get_denial_flags()) == (0, [True, True]), step
        assert (run_cli("resume")[0], get_denial_flags()) == (0, [False, True])


def test_revoked_obscura_connection_lists_obscura_tools(run_cli, connect, home):
    connect("obscura", name="docs")
    assert run_cli("revoke", "docs")[0] == 0
    with StdioClient(home, "docs") as server:
        server.handshake()
        names = {tool["name"] for tool in server.ask("tools/list")["result"]["tools"]}
        assert "obscura_list_folders" in names and all(name.startswith("obscura_") for name in names)
        assert "revoked" in server.call("obscura_list_folders")[0]


def test_third_service_connects_lists_tools_and_revokes(home):
    def run_cli(*arguments, stdin_text=""):
        command = [*third_service.get_console_command(), "--home", str(home.state_directory), *arguments]
        return subprocess.run(command, input=stdin_text, capture_output=True, encoding="utf-8", check=True).stdout

    output = run_cli(
        "connect", "docket", "--name", "docket", "--url", third_service.URL, stdin_text=third_service.TOKEN
    )
    assert "Claude can see your hearings." in output
    with StdioClient(
        home, command=[*third_service.get_console_command(), "serve", "docket", "--home", str(home.state_directory)]
    ) as server:
        server.handshake()
        assert [tool["name"] for tool in server.ask("tools/list")["result"]["tools"]] == [
            "docket_list_hearings",
            "docket_add_hearing",
            "docket_change_status",
        ]
        assert server.call("docket_list_hearings") == ("Monday: Alder v. Birch", False)
        assert f"Delete the key in Docket.\n{third_service.URL}/keys" in run_cli("revoke", "docket")
        assert "revoked" in server.call("docket_list_hearings")[0]


def test_status_imports_no_network_library(connect, home):
    connect()
    command = [sys.executable, "-X", "importtime", "-m", "desktop", "status", "--home", str(home.state_directory)]
    lines = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr.splitlines()
    imported_modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "desktop.services.registry" in imported_modules and not imported_modules & {
        "asyncio",
        "httpx",
        "keyring",
        "PySide6",
    }
