import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from desktop.core.access.rules import Rules
from desktop.core.errors import StateError
from desktop.core.state.settings_file import SettingsFile
from desktop.facade.registration import recover_settings
from desktop.main import open_home
from tests.support.callers import run_casekey

FORMAT_1 = Path(__file__).with_name("settings-format-1.json")


def test_format_1_migrates_without_data_loss(tmp_path):
    (tmp_path / "settings.json").write_bytes(FORMAT_1.read_bytes())
    old, settings_file = msgspec.json.decode(FORMAT_1.read_bytes()), SettingsFile(tmp_path)
    settings_file.set(retention_days=91)
    settings_file.set(retention_days=old["retention_days"])
    new = msgspec.json.decode(msgspec.json.encode(SettingsFile(tmp_path).read(), order="deterministic"))
    assert (old.pop("format"), msgspec.json.decode(settings_file.path.read_bytes())["format"], old.pop("sample")) == (
        1,
        2,
        "no",
    )
    assert is_nested_subset(old.pop("former_rules"), {entry["url"]: entry["rules"] for entry in new["revoked"]})
    assert is_nested_subset(old, new)
    assert settings_file.read().connection("kosmos").label == "Kosmos"
    assert settings_file.read().find_address_rules("kosmos", "https://old.example.com").blocked_matters == {2}


def test_the_first_run_converts_format_1_so_that_an_older_server_stops(tmp_path):
    (tmp_path / "settings.json").write_bytes(FORMAT_1.read_bytes())
    home = open_home(tmp_path)
    before = home.settings.read()
    run_casekey(home, "activity")
    assert msgspec.json.decode(home.settings.path.read_bytes())["format"] == 2
    assert home.settings.read() == before


def is_nested_subset(old, new):
    return all(is_nested_subset(old[key], new[key]) for key in old) if isinstance(old, dict) else old == new


def test_format_1_connections_to_one_address_get_the_strictest_of_their_rules(tmp_path):
    def build_connection(name, kind="kosmos", **rules):
        return {"name": name, "kind": kind, "url": "https://firm.example", "secret_id": "1", "rules": rules}

    connections = {
        "a": build_connection("a", writes="allow", blocked_matters=[2], new_tools_on=["new"]),
        "b": build_connection("b", blocked_documents=[7]),
        "c": build_connection("c", "obscura", writes="off"),
    }
    (tmp_path / "settings.json").write_bytes(msgspec.json.encode({"format": 1, "connections": connections}))
    a, b, c = SettingsFile(tmp_path).read().connections.values()
    assert a.rules == b.rules == Rules(blocked_matters=frozenset({2}), blocked_documents=frozenset({7}))
    assert c.rules == Rules(writes="off")


def test_unknown_rule_is_neither_ignored_nor_erased(home, call):
    stored = msgspec.json.decode(home.settings.path.read_bytes())
    stored["connections"]["kosmos"]["rules"]["blocked_clients"] = [4]
    home.settings.path.write_bytes(newer_content := msgspec.json.encode(stored))
    assert "newer Casekey" in call.refused("matter_brief", matter_id=1)
    with pytest.raises(StateError, match="newer"):
        home.settings.set(retention_days=5)
    assert home.settings.path.read_bytes() == newer_content


def test_concurrent_updates_are_all_saved(tmp_path):
    def add_orphaned_secret(number):
        SettingsFile(tmp_path).update_settings(
            lambda current: replace(current, stray_secrets=current.stray_secrets | {str(number)})
        )

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_orphaned_secret, range(40)))
    assert len(SettingsFile(tmp_path).read().stray_secrets) == 40


def test_a_newer_file_is_never_overwritten(tmp_path):
    (tmp_path / "settings.json").write_text(newer_content := '{"format": 3, "connections": []}')
    for operation in (lambda: SettingsFile(tmp_path).set(proxy="x"), lambda: recover_settings(open_home(tmp_path))):
        with pytest.raises(StateError, match="newer"):
            operation()
    assert (tmp_path / "settings.json").read_text() == newer_content


@pytest.mark.parametrize("damage", [b"", b"\0\0\0", b'{"format": 1, "connections": {"kos', None])
def test_recovery_restores_restrictions_and_pauses_connections(home, connect, set_rules, damage):
    connect()
    set_rules(blocked_matters=[2])
    before = home.settings.read()
    home.settings.path.unlink() if damage is None else home.settings.path.write_bytes(damage)
    assert recover_settings(home)
    assert (home.settings.read(), home.is_paused("kosmos")) == (before, True)


@pytest.mark.skipif(sys.platform == "win32", reason="the profile folder's own permissions apply")
def test_state_directory_is_private(tmp_path):
    home = open_home(tmp_path / "state")
    home.settings.set(proxy="http://proxy.example")
    assert [path.stat().st_mode & 0o077 for path in (home.state_directory, home.settings.path)] == [0, 0]


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("command", [["status"], ["revoke", "kosmos"]])
def test_root_does_not_migrate_another_users_settings(home, command):
    home.settings.path.write_bytes(FORMAT_1.read_bytes())
    shutil.chown(home.settings.path, "nobody")
    run_casekey(home, *command)
    assert (home.settings.keychains.folder.exists(), home.settings.path.read_bytes()) == (False, FORMAT_1.read_bytes())
    assert home.is_paused("kosmos") == ("revoke" in command)
