import pytest

from desktop.core.claude.desktop import ClaudeDesktop
from desktop.core.claude.entry import build_server_entry
from desktop.core.claude.errors import NameConflictError
from tests.support.fake_claude import FakeClaude, _wait_until

FOREIGN_ENTRY = {"command": "x"}


@pytest.fixture
def claude_setup(tmp_path):
    with FakeClaude(tmp_path) as fake_claude:
        fake_claude.config.write_bytes(b'{"mcpServers": {"a": {"command": "x"}}}')
        claude = ClaudeDesktop(tmp_path / ".casekey", machine=fake_claude.machine)
        yield fake_claude, claude, {"kosmos": build_server_entry("kosmos", claude.state_directory)}


def quit_and_apply_pending(claude_install, *names):
    claude_install.is_running = False
    return claude_install.claude.apply_pending(claude_install.build_entries(*names))


def test_change_is_deferred_until_claude_quits_and_survives_relaunch(claude_setup):
    fake_claude, claude, build_entries = claude_setup
    assert claude.get_start_time() is None
    fake_claude.start()
    assert claude.get_start_time() > 0
    assert claude.apply(claude.plan(build_entries)).pending
    fake_claude.save_settings()
    assert claude.apply_pending(build_entries).pending
    claude.request_quit()
    _wait_until(lambda: not claude.is_running())
    assert not claude.apply_pending(build_entries).pending
    assert claude.apply_pending(build_entries) is None
    claude.launch()
    fake_claude.wait_until_started()
    assert fake_claude.loaded_servers == ["a", "kosmos"]
    assert not claude.detect_drift(build_entries)


def test_entry_overwritten_by_undetected_claude_is_reported_as_drift(claude_setup):
    fake_claude, claude, build_entries = claude_setup
    fake_claude.start()
    isolated_claude = ClaudeDesktop(
        claude.state_directory, fake_claude.config, fake_claude.machine.from_directory(claude.state_directory)
    )
    assert not isolated_claude.apply(isolated_claude.plan(build_entries)).pending
    fake_claude.save_settings()
    assert claude.detect_drift(build_entries).missing == ["kosmos"]


def test_servers_lost_to_claude_reset_are_restored(claude_setup):
    fake_claude, claude, build_entries = claude_setup
    claude.apply(claude.plan(build_entries))
    fake_claude.config.write_bytes(fake_claude.config.read_bytes() + b",")
    fake_claude.start()
    assert claude.detect_drift(build_entries).lost_servers == ["a"]
    assert claude.apply(claude.plan_restore(build_entries)).pending
    fake_claude.quit()
    claude.apply_pending(build_entries)
    fake_claude.start()
    assert fake_claude.loaded_servers == ["a", "kosmos"]


def test_process_detection_is_limited_to_current_home_directory(claude_setup, tmp_path, monkeypatch):
    fake_claude, claude, _ = claude_setup
    fake_claude.start()
    monkeypatch.setenv("HOME", str(tmp_path))
    assert ClaudeDesktop(claude.state_directory).is_running()
    monkeypatch.setenv("HOME", str(tmp_path / "someone-else"))
    assert not ClaudeDesktop(claude.state_directory).is_running()


def test_pending_entry_that_is_no_longer_desired_is_not_added(claude_install):
    claude_install.is_running = True
    claude_install.apply_entries("kosmos", "obscura")
    assert claude_install.claude.has_pending_change()
    quit_and_apply_pending(claude_install, "obscura")
    assert list(claude_install.servers) == ["obscura"]


def test_removing_only_pending_entry_clears_pending_change(claude_install):
    claude_install.is_running = True
    claude_install.apply_entries("kosmos")
    assert not claude_install.apply_entries().pending
    assert not claude_install.claude.has_pending_change()


@pytest.mark.parametrize("approved", [[], ["kosmos"]])
def test_unpreviewed_foreign_entry_is_never_overwritten(claude_install, approved):
    claude_install.write_config({"kosmos": FOREIGN_ENTRY} if approved else {})
    claude_install.is_running = True
    claude_install.apply_entries("kosmos", "obscura", replace=approved)
    claude_install.write_config({"kosmos": {"command": "another"}})
    assert isinstance(
        quit_and_apply_pending(claude_install, "kosmos", "obscura").failures[claude_install.file], NameConflictError
    )
    assert claude_install.servers == {"kosmos": {"command": "another"}} | claude_install.build_entries("obscura")
    assert not claude_install.claude.has_pending_change()


def test_replacement_approval_persists_across_later_plans(claude_install):
    claude_install.write_config({"kosmos": FOREIGN_ENTRY})
    claude_install.is_running = True
    claude_install.apply_entries("kosmos", replace=["kosmos"])
    claude_install.apply_entries("kosmos", "obscura")
    claude_install.claude.apply(claude_install.claude.plan_removal(keep=["kosmos"]))
    quit_and_apply_pending(claude_install, "kosmos")
    assert claude_install.servers == claude_install.build_entries("kosmos")


def test_undo_cancels_pending_change(claude_install):
    claude_install.apply_entries("kosmos")
    claude_install.is_running = True
    claude_install.apply_entries("kosmos", "obscura")
    claude_install.claude.apply(claude_install.claude.plan_undo())
    assert quit_and_apply_pending(claude_install, "kosmos", "obscura") is None
    assert list(claude_install.servers) == ["kosmos"]


def test_undo_is_deferred_while_claude_runs(claude_install):
    claude_install.write_config({"a": FOREIGN_ENTRY})
    claude_install.apply_entries("kosmos")
    claude_install.is_running = True
    assert claude_install.claude.apply(claude_install.claude.plan_undo()).pending
    quit_and_apply_pending(claude_install, "kosmos")
    assert claude_install.servers == {"a": FOREIGN_ENTRY}


def test_pending_undo_does_not_restore_revoked_entry(claude_install):
    claude_install.write_config({"a": FOREIGN_ENTRY})
    claude_install.apply_entries("kosmos")
    claude_install.apply_entries()
    claude_install.is_running = True
    assert claude_install.claude.apply(claude_install.claude.plan_undo()).pending
    quit_and_apply_pending(claude_install)
    assert claude_install.servers == {"a": FOREIGN_ENTRY}
