"""The login item, in the real registry on Windows and in a temporary user directory elsewhere."""

import json
import os
import plistlib
import shutil
import subprocess
import sys

import pytest

from desktop.core.errors import CasekeyError, StateError
from desktop.core.state.settings import Connection
from desktop.core.system import login_item
from desktop.core.system.program import get_app_command
from desktop.facade.maintenance import remove_login_item, set_start_at_login, sync_login_item
from desktop.main import open_home
from tests.support.login_items import read_login_items

CONNECTIONS = {"kosmos": Connection("kosmos", "kosmos", "https://kosmos.example", "1")}
SPECIAL_CHARACTERS = 'José "O\'Neil" 100% %u $HOME `id` \\ ; & <x>\n#'


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setattr(login_item, "RUN_KEY", rf"Software\Casekey tests\{os.getpid()}")
    yield
    for home in (open_home(), open_home(tmp_path / "other")):
        remove_login_item(home)


def test_login_item_exists_only_when_enabled_and_connected():
    home = open_home()
    sync_login_item(home)
    assert read_login_items() == []
    home.settings.set(connections=CONNECTIONS)
    sync_login_item(home)
    [item] = read_login_items()
    assert ("--background" in item, "--home" in item) == (True, False)
    set_start_at_login(home, False)
    sync_login_item(home)
    assert (read_login_items(), home.settings.read().start_at_login) == ([], False)
    set_start_at_login(home, True)
    assert read_login_items() == [item]
    home.settings.set(connections={})
    sync_login_item(home)
    assert read_login_items() == []


def test_the_sample_never_starts_at_login(home):
    home.settings.set(connections=CONNECTIONS)
    set_start_at_login(home, True)
    assert read_login_items() == []


def test_login_items_of_state_directories_are_independent(tmp_path):
    other_home = open_home(tmp_path / "other")
    other_home.settings.set(connections=CONNECTIONS)
    sync_login_item(other_home)
    sync_login_item(open_home())
    [item] = read_login_items()
    assert str(other_home.state_directory) in item


def test_a_copy_in_downloads_is_not_registered(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "Downloads/casekey/casekey"))
    open_home().settings.set(connections=CONNECTIONS)
    with pytest.raises(CasekeyError, match="temporary place"):
        set_start_at_login(open_home(), True)
    assert read_login_items() == []


@pytest.mark.skipif(sys.platform != "linux", reason="blocks the Linux folder")
def test_write_error_is_raised_by_setter_but_suppressed_by_sync(tmp_path):
    open_home().settings.set(connections=CONNECTIONS)
    (tmp_path / ".config").touch()
    sync_login_item(open_home())
    with pytest.raises(StateError, match="start-at-login"):
        set_start_at_login(open_home(), True)
    (tmp_path / ".config").unlink()


def test_windows_starts_the_program_that_has_no_console(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "casekey.exe"))
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        command = get_app_command()
    assert command == [str(tmp_path / "casekey-app.exe")]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gio"), reason="needs GLib's launcher")
def test_desktop_entry_preserves_special_characters(tmp_path):
    entry = tmp_path / "casekey.desktop"
    program = "import json, sys; print(json.dumps(sys.argv[1:]))"
    entry.write_bytes(login_item.build_autostart_entry([sys.executable, "-c", program, "--home", SPECIAL_CHARACTERS]))
    assert json.loads(subprocess.check_output(["gio", "launch", entry])) == ["--home", SPECIAL_CHARACTERS]


def test_launch_agent_preserves_argument_boundaries():
    agent = plistlib.loads(
        login_item.build_launch_agent("Casekey", ["/Applications/Casekey.app/x", "--home", SPECIAL_CHARACTERS])
    )
    assert (agent["ProgramArguments"][1:], agent["RunAtLoad"]) == (["--home", SPECIAL_CHARACTERS], True)
