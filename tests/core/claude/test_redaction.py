import json

import pytest

from desktop.core.claude.errors import InvalidConfigError
from desktop.core.claude.redaction import ERASED_MARKER, redact_for_storage

TOKEN = "invented-CANARY-0123456789"
SCRIPT_ENTRY = {"command": "uv", "env": {"KOSMOS_URL": "https://kosmos.example.com", "KOSMOS_TOKEN": TOKEN}}
RELAY_ENTRY = {"command": "npx", "args": ["mcp-remote", "--header", f"Authorization:Bearer {TOKEN}"]}


@pytest.mark.parametrize("old", [SCRIPT_ENTRY, RELAY_ENTRY])
@pytest.mark.parametrize("old_name", ["kosmos", "notes"])
@pytest.mark.parametrize("running", [False, True])
def test_imported_token_is_erased_everywhere(claude_install, old, old_name, running):
    claude_install.write_config({old_name: old})
    claude_install.claude.detect_drift({})
    claude_install.file.write_bytes((json.dumps(old) + ",").encode("utf-16"))
    with pytest.raises(InvalidConfigError):
        claude_install.claude.detect_drift({})
    claude_install.write_config({old_name: old, "a": {"command": "x"}})
    claude_install.is_running = running
    options = {"replace" if old_name == "kosmos" else "remove": [old_name]}
    plan = claude_install.claude.plan(claude_install.build_entries("kosmos"), secrets=[TOKEN], **options)
    claude_install.claude.apply(plan)
    if running:
        claude_install.write_config(claude_install.servers, preferences={"k": 1})
        claude_install.claude.detect_drift({})
        assert "CANARY" not in claude_install.read_stored_text()
        claude_install.is_running = False
        claude_install.claude.apply_pending(claude_install.build_entries("kosmos"))
    assert claude_install.servers == {"a": {"command": "x"}} | claude_install.build_entries("kosmos")
    assert claude_install.list_backups("good") and claude_install.list_backups("broken")
    assert "CANARY" not in claude_install.read_stored_text() + plan.diff + plan.summary + repr(plan)
    assert not claude_install.claude.detect_drift(claude_install.build_entries("kosmos"))

    undo = claude_install.claude.plan_undo()
    assert f"“{old_name}” cannot be brought back" in undo.summary
    claude_install.claude.apply(undo)
    assert list(claude_install.servers) == ["a"]


@pytest.mark.parametrize("running", [False, True])
def test_token_is_erased_from_other_entry_with_warning(claude_install, running):
    claude_install.write_config({"kosmos": SCRIPT_ENTRY, "relay": RELAY_ENTRY})
    claude_install.is_running = running
    plan = claude_install.claude.plan(claude_install.build_entries("kosmos"), replace=["kosmos"], secrets=[TOKEN])
    assert "erased from “relay”, which will stop working" in plan.summary
    claude_install.claude.apply(plan)
    claude_install.is_running = False
    claude_install.claude.apply_pending(claude_install.build_entries("kosmos"))
    assert claude_install.servers["relay"]["args"][-1] == f"Authorization:Bearer {ERASED_MARKER}"


def test_entry_edited_while_replacement_is_pending_is_preserved(claude_install):
    claude_install.write_config({"kosmos": SCRIPT_ENTRY})
    claude_install.is_running = True
    claude_install.apply_entries("kosmos", replace=["kosmos"], secrets=[TOKEN])
    edited_servers = {"kosmos": SCRIPT_ENTRY | {"command": "/bin/uv"}}
    claude_install.write_config(edited_servers)
    claude_install.is_running = False
    assert claude_install.claude.apply_pending(claude_install.build_entries("kosmos")).failures
    assert claude_install.servers == edited_servers


def test_short_secret_is_not_erased(claude_install):
    claude_install.write_config({"a": {"command": "x"}})
    claude_install.apply_entries("kosmos", secrets=["x", "serve", ""])
    assert claude_install.servers == {"a": {"command": "x"}} | claude_install.build_entries("kosmos")


def test_foreign_kosmos_token_stays_in_config_but_not_in_backups(claude_install):
    claude_install.write_config({"notes": SCRIPT_ENTRY, "relay": RELAY_ENTRY})
    claude_install.apply_entries("kosmos")
    assert claude_install.servers["notes"] == SCRIPT_ENTRY
    assert "kosmos.example.com" in claude_install.read_stored_text()
    assert "CANARY" not in claude_install.read_stored_text()


@pytest.mark.parametrize(
    "text",
    [
        '{"KOSMOS_TOKEN"\r\n:\t"CANARY"}',
        '{"kosmos_token": "Token CANARY"}',
        '{"KOSMOS\\u005FTOKEN": "CANARY"}',
        '{"KOSMOS_TOKEN": "invented-CANARY", "copy": "invented\\u002dCANARY"}',
        "{“KOSMOS_TOKEN”:\u00a0“CANARY”}",
        "{KOSMOS_TOKEN: 'CANARY'}",
        '{"KOSMOS_TOKEN": CANARY}',
        '{"KOSMOS_TOKEN" "CANARY"}',
        '{"KOSMOS_TOKEN": "wrapped\nCANARY',
        '["-e", "KOSMOS_TOKEN=CANARY"]',
        '["-c", "KOSMOS_TOKEN=\\"CANARY\\" run"]',
    ],
)
def test_kosmos_token_is_erased_in_any_syntax(text):
    redacted = redact_for_storage(text, ())
    assert "CANARY" not in redacted
    assert redact_for_storage(redacted, ()) == redacted


@pytest.mark.parametrize(
    "text",
    [
        '{"KOSMOS_TOKEN": "", "next": "x"}',
        '{"KOSMOS_TOKEN": null}',
        '{"KOSMOS_TOKEN": -1.5}',
        '["-e", "KOSMOS_TOKEN", "image"]',
        '["KOSMOS_TOKEN=","image"]',
        '{"KOSMOS_TOKEN_FILE": "/x"}',
    ],
)
def test_text_without_token_value_is_unchanged(text):
    assert redact_for_storage(text, ()) == text
