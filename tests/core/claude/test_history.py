import json

import pytest

from desktop.core.claude.errors import InvalidConfigError
from desktop.core.claude.history import MAX_BACKUP_COUNTS

FOREIGN_ENTRY = {"command": "x", "env": {"KEY": "their-secret"}}


@pytest.fixture
def connected_install(claude_install):
    claude_install.write_config({"a": FOREIGN_ENTRY}, preferences={"k": 1})
    claude_install.apply_entries("kosmos")
    return claude_install


def get_drift(claude_install):
    return claude_install.claude.detect_drift(claude_install.build_entries("kosmos"))


def restore_config(claude_install):
    plan = claude_install.claude.plan_restore(claude_install.build_entries("kosmos"))
    assert "their-secret" not in plan.diff
    claude_install.claude.apply(plan)
    return plan


@pytest.mark.parametrize("reset_content", [b'{"preferences":{}}', b'{"mcpServers":{}}', b"", None])
def test_config_reset_is_detected_and_all_lost_servers_are_restored(connected_install, reset_content):
    connected_install.write_config(connected_install.servers | {"later": FOREIGN_ENTRY})
    assert not get_drift(connected_install)
    connected_install.file.unlink() if reset_content is None else connected_install.file.write_bytes(reset_content)
    drift = get_drift(connected_install)
    assert (drift.missing, drift.lost_servers) == (["kosmos"], ["a", "later"])
    restore_config(connected_install)
    assert connected_install.servers == {"a": FOREIGN_ENTRY, "later": FOREIGN_ENTRY} | connected_install.build_entries(
        "kosmos"
    )
    assert not get_drift(connected_install)


def test_deliberate_removal_is_not_a_reset_even_if_editor_truncates_first(connected_install):
    connected_install.file.write_bytes(b"")
    assert get_drift(connected_install)
    connected_install.write_config(connected_install.build_entries("kosmos"))
    assert not get_drift(connected_install)
    connected_install.write_config(preferences={})
    assert get_drift(connected_install).lost_servers == []


def test_lost_servers_stay_restorable_after_repair_until_dismissed(connected_install):
    connected_install.write_config(preferences={})
    connected_install.apply_entries("kosmos")
    assert get_drift(connected_install).lost_servers == ["a"]
    connected_install.claude.dismiss_lost_servers()
    assert not get_drift(connected_install)


def test_backup_count_is_bounded_and_pre_reset_backup_is_retained(connected_install):
    connected_install.write_config(preferences={})
    for number in range(MAX_BACKUP_COUNTS["good"] + 5):
        connected_install.apply_entries(f"name{number}")
    assert len(connected_install.list_backups("good")) == MAX_BACKUP_COUNTS["good"] + 1
    restore_config(connected_install)
    assert connected_install.servers["a"] == FOREIGN_ENTRY


def test_preference_changes_add_no_backups(connected_install):
    before = connected_install.list_backups("good")
    for number in range(3):
        connected_install.write_config(connected_install.servers, preferences={"k": number})
        get_drift(connected_install)
    assert connected_install.list_backups("good") == before
    assert b'"k": 2' in before[-1].read_bytes()


def test_restore_replaces_invalid_file_with_last_valid_backup(connected_install):
    valid_content = connected_install.file.read_bytes()
    for number in [*range(MAX_BACKUP_COUNTS["broken"] + 2), 9, 9]:
        connected_install.file.write_bytes(valid_content + b"," * (number + 1))
        with pytest.raises(InvalidConfigError):
            get_drift(connected_install)
    assert (
        len({backup.read_bytes() for backup in connected_install.list_backups("broken")}) == MAX_BACKUP_COUNTS["broken"]
    )
    assert "last good one" in restore_config(connected_install).summary
    assert connected_install.file.read_bytes() == valid_content
    assert connected_install.claude.plan_undo().is_empty


def test_restore_fails_without_valid_backup(claude_install):
    claude_install.file.write_bytes(b"{,")
    with pytest.raises(InvalidConfigError):
        restore_config(claude_install)


@pytest.mark.parametrize("corrupt_content", [b"{}", b"{,"])
def test_entry_with_erased_token_is_not_restored(connected_install, corrupt_content):
    connected_install.write_config(
        connected_install.servers | {"notes": {"command": "uv", "env": {"KOSMOS_TOKEN": "t"}}}
    )
    get_drift(connected_install)
    connected_install.file.write_bytes(corrupt_content)
    restore_config(connected_install)
    assert list(connected_install.servers) == ["a", "kosmos"]


@pytest.mark.parametrize("command", ["casekey", "/moved/casekey"])
def test_bare_or_moved_entry_is_repaired(claude_install, command):
    moved = claude_install.build_entries("kosmos")["kosmos"] if "/" in command else {}
    claude_install.write_config({"kosmos": moved | {"command": command}})
    assert get_drift(claude_install).outdated == ["kosmos"]
    claude_install.apply_entries("kosmos")
    assert claude_install.servers == claude_install.build_entries("kosmos")


def test_added_bom_is_reported_as_drift_and_removed(connected_install):
    valid_content = connected_install.file.read_bytes()
    connected_install.file.write_bytes(b"\xef\xbb\xbf" + valid_content)
    assert get_drift(connected_install).outdated == ["kosmos"]
    connected_install.apply_entries("kosmos")
    assert connected_install.file.read_bytes() == valid_content


def test_url_entry_is_preserved_with_warning(claude_install):
    claude_install.write_config({"r": {"url": "https://example.invalid"}})
    claude_install.apply_entries("kosmos")
    assert not get_drift(claude_install)
    assert "“r” has no command, only a web address" in claude_install.claude.list_warnings()[0]
    assert "r" in claude_install.servers


@pytest.mark.parametrize("corrupt_content", [b"", b"[1]", json.dumps({"unknown": 1}).encode()])
def test_corrupt_history_record_is_ignored(connected_install, corrupt_content):
    next(connected_install.state_directory.rglob("record.json")).write_bytes(corrupt_content)
    assert not get_drift(connected_install)
    connected_install.apply_entries()
    assert connected_install.servers == {"a": FOREIGN_ENTRY}
