import json
import stat
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from desktop.core.claude.document import MAX_BYTES
from desktop.core.claude.errors import InvalidConfigError

WHITESPACE = st.sampled_from(["", " ", "\n", "\n  ", "\r\n\t", "\n    "])
NUMBERS = st.sampled_from(["1", "-0", "1.10", "1E+2", "1e999", "12345678901234567890123", "true", "null"])
TEXTS = st.text(max_size=6) | st.sampled_from(['"}', "\\", "Zoë\u2028", "mcpServers"])
STRINGS = st.builds(json.dumps, TEXTS, ensure_ascii=st.booleans())


@st.composite
def objects(draw, values, extra=()):
    members = draw(st.dictionaries(st.text(max_size=4), values, max_size=3)) | dict(extra)
    member_texts = [
        f"{draw(WHITESPACE)}{json.dumps(key, ensure_ascii=draw(st.booleans()))}"
        f"{draw(WHITESPACE)}:{draw(WHITESPACE)}{value}" + draw(WHITESPACE)
        for key, value in draw(st.permutations(list(members.items())))
    ]
    return "{" + (",".join(member_texts) or draw(WHITESPACE)) + "}"


SCALARS = NUMBERS | STRINGS
VALUES = SCALARS | objects(SCALARS) | st.lists(SCALARS, max_size=2).map(lambda items: f"[{', '.join(items)}]")


@st.composite
def configs(draw):
    servers = draw(st.none() | objects(objects(VALUES)))
    return draw(WHITESPACE) + draw(objects(VALUES, {"mcpServers": servers} if servers else {})) + draw(WHITESPACE)


@settings(max_examples=120, derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
@given(text=configs(), retained_name=st.sampled_from(["kosmos", "obscura"]))
def test_adding_then_removing_entries_preserves_any_valid_config(create_claude_install, text, retained_name):
    claude_install = create_claude_install()
    claude_install.file.write_bytes(text.encode())
    plan = claude_install.claude.plan(claude_install.build_entries("kosmos", "obscura"))
    assert '"kosmos"' in plan.diff
    claude_install.claude.apply(plan)
    expected = json.loads(text)
    expected["mcpServers"] = expected.get("mcpServers", {}) | claude_install.build_entries("kosmos", "obscura")
    assert json.dumps(json.loads(claude_install.file.read_bytes())) == json.dumps(expected)
    claude_install.apply_entries(retained_name)
    claude_install.apply_entries()
    assert claude_install.file.read_bytes() == text.encode()


@pytest.mark.parametrize("indent", [2, 4, "\t"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("start", [{"mcpServers": {"a": {"command": "é"}}}, {"mcpServers": {}}, {"k": 1}])
def test_new_entry_uses_existing_indentation_and_newlines(claude_install, indent, newline, start):
    def serialize_config(value):
        return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", newline).encode()

    claude_install.file.write_bytes(serialize_config(start))
    claude_install.apply_entries("kosmos")
    servers = start.get("mcpServers", {}) | claude_install.build_entries("kosmos")
    assert claude_install.file.read_bytes() == serialize_config(start | {"mcpServers": servers})


def test_created_file_is_deleted_with_last_entry(claude_install):
    claude_install.apply_entries("kosmos")
    assert claude_install.servers == claude_install.build_entries("kosmos")
    claude_install.apply_entries()
    assert list(claude_install.file.parent.iterdir()) == []


def test_created_file_is_retained_if_claude_added_settings(claude_install):
    claude_install.apply_entries("kosmos")
    claude_install.write_config(claude_install.servers, preferences={"k": 1})
    claude_install.apply_entries()
    assert json.loads(claude_install.file.read_bytes()) == {"preferences": {"k": 1}}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ['{"mcpServers":{"é":{"command":"x"}}}', '{"mcpServers":{}}', "", " \r\n"])
def test_windows_encodings_are_rewritten_as_plain_utf8(claude_install, encoding, text):
    claude_install.file.write_bytes(text.encode(encoding))
    claude_install.apply_entries("kosmos")
    assert list(claude_install.servers) == (["é", "kosmos"] if "é" in text else ["kosmos"])


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ('{"mcpServers":{"a":{"command":"x"},}}', 1, "comma after the last"),
        ('{"a": [1,\n\n]}', 1, "comma after the last"),
        ('{\n// mine\n"a": 1}', 2, "comments"),
        ("{\n“a”: 1}", 2, "straight"),
        ('{\n\u00a0"a": 1}', 2, "invisible"),
        ('{"a":\n"C:\\Users"}', 2, "backslash"),
        ('{"a": 1\n"b": 2}', 2, "comma"),
        ('{"a": "b\n}', 1, "quotation mark is missing"),
        ('{"a": {\n}', 2, "ends too early"),
        ('{}\n{"mcpServers": {}}', 2, "more text"),
        ('"mcpServers": {}', 1, "between { and }"),
        ('{"mcpServers": {},\n"mcpServers": {}}', 2, "“mcpServers” appears twice"),
        ('{"p": [{"k": 1},\n{"k": 1,\n"\\u006b": 2}]}', 3, "“k” appears twice"),
        ('{"a": "NaN",\n"b": NaN}', 2, "not a number"),
        ("```json\n{}\n```", 1, "``` was pasted"),
        ("[]", 1, "between { and }"),
        ('{\n"mcpServers": []}', 2, "mcpServers"),
        ('{"mcpServers": null}', 1, "mcpServers"),
        ('{"mcpServers": {\n"command": "x"}}', 2, "the server “command”"),
        ('{\n"a": "é"}'.encode("cp1252"), 2, "UTF-8"),
        pytest.param("[" * 100_000, None, "deeply nested", id="deep"),
    ],
)
def test_invalid_file_is_reported_backed_up_and_unmodified(claude_install, content, line, cause):
    raw_bytes = content if isinstance(content, bytes) else content.encode()
    claude_install.file.write_bytes(raw_bytes)
    with pytest.raises(InvalidConfigError) as raised:
        claude_install.apply_entries("kosmos")
    assert raised.value.line == line
    assert cause in raised.value.title
    assert claude_install.file.read_bytes() == raw_bytes
    assert [backup.read_bytes() for backup in claude_install.list_backups("broken")] == [
        raw_bytes.replace(b"\xe9", b"\\xe9")
    ]


def test_oversized_file_is_rejected(claude_install):
    claude_install.file.write_bytes(b"{}" + b" " * MAX_BYTES)
    with pytest.raises(InvalidConfigError, match="larger than 16 MB"):
        claude_install.apply_entries("kosmos")


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes")
def test_symlink_and_mode_are_preserved_and_backups_are_private(claude_install):
    target = claude_install.directory / "dotfiles/c.json"
    target.parent.mkdir()
    target.write_bytes(b'{"k": 1}')
    target.chmod(0o640)
    claude_install.file.symlink_to(target)
    claude_install.apply_entries("kosmos")
    assert claude_install.file.is_symlink()
    assert b"kosmos" in target.read_bytes()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert {
        path.stat().st_mode & 0o077 for path in (claude_install.state_directory, *claude_install.list_backups("good"))
    } == {0}
