import asyncio
import json
import shlex
import sys
from pathlib import Path

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from desktop.core.claude.entry import (
    build_server_entry,
    get_console_command,
    get_host_environment,
    has_same_command,
    is_managed,
)
from desktop.core.claude.errors import UnstableLocationError
from desktop.core.claude.snippets import format_snippet

STATE_DIRECTORY = Path("/home/pat/.casekey").absolute()
SERVE_ARGUMENTS = ["serve", "kosmos", "--home", str(STATE_DIRECTORY)]


def simulate_frozen_app(monkeypatch, executable, platform="linux"):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", executable)
    monkeypatch.setattr(sys, "platform", platform)


def test_entry_has_only_command_and_args():
    assert build_server_entry("kosmos", STATE_DIRECTORY) == {
        "command": sys.executable,
        "args": ["-P", "-m", "desktop", *SERVE_ARGUMENTS],
    }


def test_entry_starts_with_empty_path_and_shadowing_module_in_working_directory(tmp_path):
    (tmp_path / "desktop.py").write_text("print('lookalike')", encoding="utf-8")
    environment = get_host_environment() | {"PATH": ""}
    server = StdioServerParameters(**build_server_entry("kosmos", tmp_path / "home"), cwd=tmp_path, env=environment)

    async def initialize_session():
        async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as session:
            return await session.initialize()

    assert "kosmos" in asyncio.run(initialize_session()).server_info.name.lower()


@pytest.mark.parametrize(
    ("platform", "name"), [("linux", "casekey"), ("win32", "casekey.exe"), ("darwin", "Casekey-app")]
)
def test_bundle_registers_console_executable(monkeypatch, platform, name):
    simulate_frozen_app(monkeypatch, "/opt/ck/Casekey-app", platform)
    assert Path(*get_console_command()) == Path("/opt/ck", name)


@pytest.mark.parametrize(
    "directory",
    ["/tmp/.mount_ab12", "/private/var/AppTranslocation/X/d", "/Volumes/Casekey", "/Users/p/Downloads/c"],
)
def test_temporary_location_is_rejected(monkeypatch, directory):
    simulate_frozen_app(monkeypatch, f"{directory}/casekey")
    with pytest.raises(UnstableLocationError):
        build_server_entry("kosmos", STATE_DIRECTORY)


def test_source_checkout_in_downloads_is_allowed(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/home/pat/Downloads/casekey/.venv/bin/python")
    assert build_server_entry("kosmos", STATE_DIRECTORY)["command"] == sys.executable


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX quoting")
def test_snippets_preserve_special_characters_in_paths():
    state_directory = Path("/home/Zoë O'Neil/$(x) & y")
    entry = build_server_entry("kosmos", state_directory)
    assert json.loads(format_snippet("kosmos", state_directory, "claude-desktop")) == {"mcpServers": {"kosmos": entry}}
    arguments = shlex.split(format_snippet("kosmos", state_directory, "claude-code"))
    assert arguments[arguments.index("--") - 1 :] == ["kosmos", "--", entry["command"], *entry["args"]]


@pytest.mark.parametrize(("directory", "ending"), [("R&D x", 'R&D x"'), ("O'Neil$x", "O''Neil$x'")])
def test_windows_quoting(monkeypatch, directory, ending):
    monkeypatch.setattr(sys, "platform", "win32")
    assert format_snippet("kosmos", STATE_DIRECTORY / directory, "claude-code").endswith(ending)


def test_host_environment_omits_proxy_variables(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid")
    assert "PATH" in get_host_environment()
    assert "HTTPS_PROXY" not in get_host_environment()


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"command": "/moved/python", "args": ["-m", "desktop", *SERVE_ARGUMENTS]}, True),
        ({"command": "casekey"}, True),
        ({"command": "C:\\App\\Casekey.exe", "args": ["serve", "kosmos"]}, True),
        ({"command": "casekey", "args": ["serve", "kosmos", "--home", "/another/home"]}, False),
        ({"command": "casekey", "args": ["serve", "--from-env"]}, False),
        ({"command": "other", "args": ["serve", "kosmos"]}, False),
        ({"command": 5, "args": "serve"}, False),
        ({}, False),
    ],
)
def test_managed_entry_detection(entry, expected):
    assert is_managed(entry, STATE_DIRECTORY, "linux") is expected


def test_windows_path_comparison_ignores_case_and_separator():
    actual, expected = {"command": "c:/app/OURS.exe"}, {"command": "C:\\App\\ours.exe"}
    assert has_same_command(actual, expected, "win32")
    assert not has_same_command(actual, expected, "linux")
