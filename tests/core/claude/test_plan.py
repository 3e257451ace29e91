import subprocess
import sys

import pytest

from desktop.core.claude.errors import NameConflictError, StalePreviewError

FOREIGN_ENTRY = {"command": "x"}


def test_other_servers_and_settings_survive_add_and_remove(claude_install):
    original = b'{"mcpServers":{"a":{"command":"x"}},"preferences":{"k":1}}'
    claude_install.file.write_bytes(original)
    plan = claude_install.claude.plan(claude_install.build_entries("kosmos"))
    assert (plan.added, plan.removed) == (["kosmos"], [])
    assert "add “kosmos”; its other connection and all other settings stay" in plan.summary
    assert not claude_install.state_directory.exists()
    claude_install.claude.apply(plan)
    assert claude_install.servers == {"a": FOREIGN_ENTRY} | claude_install.build_entries("kosmos")
    assert claude_install.claude.plan(claude_install.build_entries("kosmos")).is_empty
    assert claude_install.claude.plan({}).removed == ["kosmos"]
    claude_install.apply_entries()
    assert claude_install.file.read_bytes() == original


def test_diff_matches_applied_change(claude_install):
    claude_install.write_config({"a": FOREIGN_ENTRY}, preferences={"k": 1})
    before = claude_install.file.read_text(encoding="utf-8").splitlines()
    plan = claude_install.claude.plan(claude_install.build_entries("kosmos"))
    claude_install.claude.apply(plan)
    _, _, header, *hunk = plan.diff.splitlines()
    start = int(header.split()[1][1:].split(",")[0]) - 1
    old, new = ([line[1:] for line in hunk if line[0] != sign] for sign in "+-")
    assert before[start : start + len(old)] == old
    before[start : start + len(old)] = new
    assert before == claude_install.file.read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("name", ["other", "kosmos"])
def test_diff_masks_secrets(claude_install, name):
    claude_install.file.write_text(
        f'{{"mcpServers": {{"{name}": {{"command": "run --key CANARY", "args": ["CANARY"], "k": "CANARY",'
        ' "env": {"KEY": "CANARY-456", "PIN": 9182736}, "headers": {"A": "CANARY"}, "url": "https://CANARY"}},'
        ' "disabled": {"b": {"env": {"K": "CANARY"}}}, "proxy": "http://u:CANARY@h"}',
        encoding="utf-8",
    )
    plan = claude_install.claude.plan(claude_install.build_entries("kosmos"), replace=["kosmos"])
    assert '"KEY": "********", "PIN": "********"' in plan.diff
    assert "CANARY" not in plan.diff + plan.summary + repr(plan)


def test_foreign_entry_is_replaced_only_on_request_and_restored_by_undo(claude_install):
    claude_install.write_config({"kosmos": {"command": "x", "env": {"K": "v"}}, "z": FOREIGN_ENTRY})
    original = claude_install.file.read_bytes()
    with pytest.raises(NameConflictError) as raised:
        claude_install.apply_entries("kosmos")
    assert raised.value.name == "kosmos"
    assert claude_install.claude.plan({}).is_empty
    claude_install.apply_entries("kosmos", replace=["kosmos"])
    assert list(claude_install.servers.items()) == [
        *claude_install.build_entries("kosmos").items(),
        ("z", FOREIGN_ENTRY),
    ]
    claude_install.claude.apply(claude_install.claude.plan_undo())
    assert claude_install.file.read_bytes() == original


def test_file_changed_since_preview_is_not_written(claude_install):
    plan = claude_install.claude.plan(claude_install.build_entries("kosmos"))
    claude_install.write_config({"a": FOREIGN_ENTRY})
    with pytest.raises(StalePreviewError):
        claude_install.claude.apply(plan)
    assert claude_install.servers == {"a": FOREIGN_ENTRY}


def test_undo_preserves_later_edits(claude_install):
    claude_install.apply_entries("kosmos")
    claude_install.apply_entries("kosmos", "obscura")
    claude_install.write_config(claude_install.servers | {"later": FOREIGN_ENTRY}, preferences={"k": 2})
    claude_install.claude.apply(claude_install.claude.plan_undo())
    assert list(claude_install.servers) == ["kosmos", "later"]
    assert b'"k": 2' in claude_install.file.read_bytes()
    assert claude_install.claude.plan_undo().is_empty


def test_undo_skips_externally_modified_entry(claude_install):
    claude_install.apply_entries("kosmos")
    claude_install.write_config({"kosmos": FOREIGN_ENTRY})
    plan = claude_install.claude.plan_undo()
    assert plan.is_empty
    assert "“kosmos” has changed since" in plan.summary


def test_removal_is_not_blocked_by_conflict_on_another_entry(claude_install):
    claude_install.apply_entries("kosmos", "obscura")
    claude_install.write_config(claude_install.servers | {"obscura": FOREIGN_ENTRY})
    claude_install.claude.apply(claude_install.claude.plan_removal(keep=["obscura"]))
    assert claude_install.servers == {"obscura": FOREIGN_ENTRY}


def test_preview_stays_short_with_500_servers(claude_install):
    claude_install.write_config({f"s{n}": {"command": "npx", "args": ["-y", f"p{n}"]} for n in range(500)})
    plan = claude_install.claude.plan(claude_install.build_entries("kosmos"))
    assert "500 other connections" in plan.summary
    assert len(plan.diff.splitlines()) < 30


def test_drift_check_imports_no_slow_modules(claude_install):
    claude_install.apply_entries("kosmos")
    script = (
        "import sys, pathlib; from desktop.core.claude.desktop import *; f = pathlib.Path(sys.argv[1]);"
        "print(ClaudeDesktop(f / '.casekey', machine=Machine.from_directory(f)).detect_drift({}).leftover,"
        "{'psutil', 'difflib', 'filelock', 'subprocess', 'plistlib'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, claude_install.directory]).strip() == b"['kosmos'] set()"
    )
