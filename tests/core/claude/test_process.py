import plistlib
from dataclasses import replace

import pytest

from desktop.core.claude.desktop import ClaudeDesktop
from desktop.core.claude.errors import ClaudeNotFoundError
from desktop.core.claude.machine import Machine, Process
from desktop.core.claude.process import BUNDLE_ID, build_launch_command, find_main_processes
from desktop.core.errors import CasekeyError

CLASSIC = r"C:\Users\p\AppData\Local\AnthropicClaude\app-1.2\claude.exe"


def create_claude(directory, platform, **overrides):
    return ClaudeDesktop(directory, machine=replace(Machine.from_directory(directory, platform), **overrides))


def write_file(path, content=b""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("platform", "executable", "is_desktop"),
    [
        ("win32", CLASSIC, True),
        ("win32", r"C:\Program Files\WindowsApps\Claude_1.2_x64__p\app\Claude.exe", True),
        ("win32", r"C:\Program Files\WindowsApps\AnthropicPBC.Claude_1_x64__f\app\claude.exe", True),
        ("win32", r"C:\Users\p\.local\bin\claude.exe", False),
        ("win32", r"C:\Users\p\AppData\Roaming\Claude\claude-code\2.1\claude.exe", False),
        ("darwin", "/Applications/Claude.app/Contents/MacOS/Claude", True),
        ("darwin", "/Applications/Claude.app/Contents/Helpers/chrome-native-host", False),
        ("darwin", "/Users/p/Library/Claude/claude-code/2/Claude.app/Contents/MacOS/Claude", False),
        ("linux", "/usr/lib/claude-desktop/claude-desktop", True),
        ("linux", "/usr/lib/claude-desktop-unofficial/claude-desktop", True),
        ("linux", "/home/p/.local/bin/claude", False),
    ],
)
def test_claude_is_identified_by_executable_path(tmp_path, platform, executable, is_desktop):
    assert create_claude(tmp_path, platform, processes=lambda: [Process(2, executable)]).is_running() is is_desktop


def test_helper_processes_are_excluded_and_windows_process_is_never_killed(tmp_path):
    claude = create_claude(tmp_path, "win32", processes=lambda: [Process(3, CLASSIC, 2, 6), Process(2, CLASSIC, 1, 5)])
    assert [process.pid for process in find_main_processes(claude.machine)] == [2]
    assert claude.get_start_time() == 5
    assert not claude.can_quit
    with pytest.raises(CasekeyError, match="choose Quit"):
        claude.request_quit()


def test_launch_command_per_platform(tmp_path):
    assert build_launch_command(Machine.from_directory(tmp_path, "darwin"), "")[1:] == ["-b", BUNDLE_ID]
    windows = Machine.from_directory(tmp_path, "win32")
    with pytest.raises(ClaudeNotFoundError):
        build_launch_command(windows, "")
    *_, newest = (
        write_file(windows.local_app_data / f"AnthropicClaude/app-1.{minor_version}/claude.exe")
        for minor_version in (9, 10)
    )
    assert build_launch_command(windows, "") == [str(newest)]
    for family in ("AnthropicPBC.Claude_y", "Claude_x"):
        write_file(windows.local_app_data / "Packages" / family / "file")
    assert build_launch_command(windows, r"Claude-Data\claude_x\c.json")[1] == r"shell:AppsFolder\Claude_x!Claude"


@pytest.mark.parametrize(("value", "forbids"), [(False, True), ("false", True), (0, True), (True, False), (1, False)])
def test_managed_policy_disables_local_servers(tmp_path, value, forbids):
    plist = plistlib.dumps({"isLocalDevMcpEnabled": value})
    write_file(tmp_path / "Library/Managed Preferences" / tmp_path.name / f"{BUNDLE_ID}.plist", plist)
    text = '{"isLocalDevMcpEnabled": ' + repr(value).lower().replace("'", '"') + "}"
    write_file(tmp_path / "etc/claude-desktop/managed-settings.json", text.encode())
    for platform in ("darwin", "linux", "win32"):
        claude = create_claude(tmp_path, platform, read_registry_values=lambda key, name: [1, value])
        assert claude.is_local_mcp_disabled() is forbids


@pytest.mark.parametrize("platform", ["darwin", "linux", "win32"])
def test_missing_or_corrupt_policy_allows_local_servers(tmp_path, platform):
    write_file(tmp_path / f"Library/Managed Preferences/{BUNDLE_ID}.plist", b"<?xml version='1.0'?><plist><di")
    write_file(tmp_path / "etc/claude-desktop/managed-settings.json", b"{")
    assert not create_claude(tmp_path, platform).is_local_mcp_disabled()
