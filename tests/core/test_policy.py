import json
import os
import plistlib
import re
import sys
import uuid
from contextlib import nullcontext
from dataclasses import FrozenInstanceError, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.core.access import policy
from desktop.core.access.policy import Policy, build_policy_keys, files, sources
from desktop.core.access.rules import SECTIONS, WRITE_MODES, Rules
from desktop.core.errors import AccessDeniedError
from desktop.core.system.account import get_os_user
from desktop.services.registry import build_service_catalog

KEYS = build_policy_keys(build_service_catalog())
resolve_policy = partial(policy.resolve_policy, vocabulary=build_service_catalog())
read_policy = partial(policy.read_policy, build_service_catalog())
ROOT = Path(__file__).parents[2]
TEMPLATES = ROOT / "resources" / "policy"
EXAMPLE = (TEMPLATES / "policy.json").read_text(encoding="utf-8")
KOSMOS, OBSCURA = "https://kosmos.example.com", "https://obscura.example.com"


@pytest.fixture
def parse_policy(tmp_path):
    def parse_policy(content):
        path = tmp_path / "policy.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return replace(resolve_policy(sources.read_json_layers(path)), source="")

    return parse_policy


class FakeRegistry:
    """The subset of winreg that policy uses. Each hive is a dict of values, an exception to raise, or None."""

    HKEY_LOCAL_MACHINE, HKEY_CURRENT_USER, KEY_READ, KEY_WOW64_64KEY = 0, 1, 0x20019, 0x100

    def __init__(self, machine=None, user=None, subkeys=()):
        self.hives, self.subkeys = (machine, user), subkeys

    def OpenKey(self, hive, path, reserved, access):
        assert (reserved, access) == (0, self.KEY_READ | self.KEY_WOW64_64KEY)
        if not isinstance(self.hives[hive], dict):
            raise self.hives[hive] or FileNotFoundError
        return nullcontext(list(self.hives[hive].items()))

    def QueryInfoKey(self, key):
        return len(self.subkeys), len(key), 0

    def EnumValue(self, key, index):
        return *key[index], 0

    def EnumKey(self, key, index):
        return self.subkeys[index]

    def load_policy(self):
        return resolve_policy(sources.read_registry(self, policy.REGISTRY_KEY))


def test_absent_policy_sets_no_limits(tmp_path):
    assert resolve_policy(sources.read_json_layers(tmp_path / "none.json")) == FakeRegistry().load_policy() == Policy()
    Policy().require(KOSMOS)
    assert (Policy().local_endpoint, Policy().limits) == (True, Rules("allow"))


def test_cached_policy_is_immutable_and_hashable(parse_policy):
    result = parse_policy(EXAMPLE.encode())
    assert result in {result}
    with pytest.raises(FrozenInstanceError):
        result.enabled = False


def test_denial_details_name_the_source_or_the_allowed_addresses(parse_policy):
    for result, details in (
        (Policy(error="It is wrong.", source="HKLM"), "HKLM: It is wrong."),
        (parse_policy({"allowed_addresses": OBSCURA}), f"Allowed: {OBSCURA}"),
        (parse_policy({"allowed_addresses": []}), "Allowed: none"),
    ):
        with pytest.raises(AccessDeniedError) as raised:
            result.require(KOSMOS)
        assert raised.value.details == details


@pytest.mark.parametrize("system", ["win32", "darwin", "linux"])
def test_each_platform_reads_its_own_source(system, tmp_path, monkeypatch):
    (tmp_path / "app.casekey.plist").write_bytes(plistlib.dumps({"notice": "darwin"}))
    (tmp_path / "policy.json").write_text('{"notice": "linux"}', encoding="utf-8")
    monkeypatch.setattr(policy, "MANAGED_PREFERENCES", tmp_path)
    monkeypatch.setattr(policy, "POLICY_FILE", tmp_path / "policy.json")
    monkeypatch.setattr(policy, "sys", SimpleNamespace(platform=system.encode().decode()))
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "winreg", FakeRegistry({"notice": "win32"}))
        assert read_policy().notice == system


def test_the_example_sets_every_field(parse_policy):
    assert set(json.loads(EXAMPLE)) == set(KEYS)
    assert parse_policy(EXAMPLE.encode()) == Policy(
        organization="Example Law's IT desk",
        addresses={"kosmos": KOSMOS, "obscura": OBSCURA},
        allowed_addresses={KOSMOS, OBSCURA},
        limits=Rules("ask", False, {"write_note"}, {"settlement"}, set(), {12}, {7, 8, 9}, {345}, set(), False),
        local_endpoint=False,
        ca_file="/etc/casekey/firm-ca.pem",
        proxy="http://proxy.example.com:8080",
        retention_days=365,
        notice=json.loads(EXAMPLE)["notice"],
        people={"sam.example": Rules("allow", blocked_matters={7})},
        allowed_clients={"claude-ai", "claude-code", "local-agent-mode-*"},
        max_token_days=90,
        report_folder="/mnt/it/casekey",
        system_log=True,
        minimum_version="0.2.0",
        update_address="https://it.example.com/casekey",
        support_contact="help@example.com or extension 100",
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_windows_encodings_and_line_endings_are_accepted(parse_policy, encoding):
    assert parse_policy(EXAMPLE.replace("\n", "\r\n").encode(encoding)) == parse_policy(EXAMPLE.encode())


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        (
            {"Enabled": 0, "Money": " FALSE ", "LocalEndpoint": "no"},
            {"enabled": 0, "money": 0, "local_endpoint": 0},
        ),
        ({"blocked-matters": "7, 8;9\n"}, {"blocked_matters": [7, 8, 9]}),
        ({"only_matters": 7, "retention_days": "30"}, {"only_matters": [7], "retention_days": 30}),
        ({"writes": "Off", "sections_off": "Trust"}, {"writes": "off", "sections_off": ["trust"]}),
        ({"tools_off": "obscura_list_folders"}, {"tools_off": ["list_folders"]}),
        ({"allowed_addresses": ["KOSMOS.example.com/mcp", ""]}, {"allowed_addresses": [KOSMOS]}),
        ({"proxy": "proxy:8080/"}, {"proxy": "http://proxy:8080"}),
        ({"ca_file": '"C:\\ca.pem"', "notice": ["a", "b"]}, {"ca_file": "C:\\ca.pem", "notice": "a\nb"}),
    ],
)
def test_alternative_key_and_value_spellings_are_normalized(parse_policy, written, canonical):
    assert parse_policy(written) == parse_policy(canonical) != Policy()
    assert not parse_policy(written).error


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"blocked_maters": [1]}, 'Did you mean "blocked_matters"'),
        (b'{"writes": "off", "writes": "allow"}', '"writes" is given twice'),
        ({"only_matters": [1], "OnlyMatters": [2]}, '"only_matters" is given twice'),
        ({"enabled": 2}, '"enabled" must be true or false'),
        ({"writes": "never"}, '"writes" cannot be "never"'),
        ({"sections_off": ["trusts"]}, '"sections_off" cannot be "trusts"'),
        ({"tools_off": ["write_notes"]}, 'Did you mean "write_note"'),
        ({"tools_off": ["add_*"]}, "not a tool"),
        *[({"only_matters": ids}, '"only_matters" must') for ids in (None, [True], [1.5], "1-5", "1,024", {})],
        ({"retention_days": 0}, '"retention_days" must'),
        ({"allowed_addresses": "*.example.com"}, "wildcards"),
        ({"kosmos_address": KOSMOS, "allowed_addresses": OBSCURA}, '"kosmos_address" is not among'),
        ({"proxy": "http://me:secret@proxy:1"}, "no user name"),
        ({"ca_file": "%ProgramData%\\ca.pem"}, "full path"),
        ({"ca_file": "C:/certs\new.pem"}, "backslash"),
        (b"", "line 1"),
        (b'{\n"money": false,\n}', "not valid JSON"),
        (b"[]", "keys and values"),
        ('{"notice": "é"}'.encode("cp1252"), "UTF-8"),
        pytest.param(b" " * 1_000_001, "at most", id="huge"),
    ],
)
def test_invalid_policy_denies_access_and_reports_the_cause(parse_policy, content, cause):
    result = parse_policy(content)
    assert cause in result.error
    assert "secret" not in result.error
    with pytest.raises(AccessDeniedError, match="cannot be read"):
        result.require()


@pytest.mark.parametrize("key", ["blocked_matters", "only_matters", "blocked_documents"])
@pytest.mark.parametrize(
    "ids",
    [["1,204"], "1,204", "7, 1,204, 9", "1,204,", "7;12,345,678", [7, "1 204"], "1\xa0204", "1\u202f204", "7\n1,204"],
)
def test_ids_that_may_have_thousands_separators_deny_in_every_source(parse_policy, tmp_path, key, ids):
    (tmp_path / f"{sources.DOMAIN}.plist").write_bytes(plistlib.dumps({key: ids}))
    people = {"sam": {key: ids}}
    for result in (
        parse_policy({key: ids}),
        parse_policy({"people": people}),
        FakeRegistry({key: ids}).load_policy(),
        FakeRegistry({}, {"people": json.dumps(people)}).load_policy(),
        resolve_policy(sources.read_managed_preferences(tmp_path, "sam")),
    ):
        assert re.search(f'"{key}" must list ids, and ".+" is ambiguous. Write (1204|12345678) for one', result.error)
        with pytest.raises(AccessDeniedError):
            result.require()


@pytest.mark.parametrize(
    "text", ["1, 204", "1; 204", "1 204", "1\n204", "7,8,9", "7,8,204", "1204,305", "1,2045", "101,204,305", "1,204,7"]
)
def test_unambiguous_id_lists_are_accepted(parse_policy, text):
    assert parse_policy({"blocked_matters": text}).limits.blocked_matters == set(map(int, re.findall(r"\d+", text)))


@pytest.mark.parametrize("export", [files.encode_reg, files.encode_mobileconfig, files.encode_policy_json])
def test_an_exported_id_list_is_not_ambiguous(tmp_path, export):
    content = export({"blocked_matters": [1, 204], "people": {"sam": {"only_matters": [2, 305]}}})
    path = tmp_path / f"policy.{export.__name__.rpartition('_')[2]}"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    limits = resolve_policy(files.read_draft_layers(path)).get_user_limits("sam")
    assert (limits.blocked_matters, limits.only_matters) == ({1, 204}, {2, 305})


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
def test_dangling_symlink_or_directory_is_a_policy_error(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "gone")
    assert resolve_policy(sources.read_json_layers(tmp_path / "link")).error
    assert resolve_policy(sources.read_json_layers(tmp_path)).error


@pytest.mark.parametrize(
    ("written", "proxy"),
    [("DIRECT", "direct"), ("http://WPAD.example.com/Office.pac", "http://wpad.example.com/Office.pac"), ("", "")],
)
def test_a_proxy_can_be_none_or_a_script(parse_policy, written, proxy):
    assert parse_policy({"proxy": written}) == Policy(proxy=proxy)


def test_boundary_values_are_accepted(parse_policy):
    assert [parse_policy({"retention_days": days}).retention_days for days in (1, 36_500, 36_501)] == [1, 36_500, None]
    assert parse_policy(b'{"money": false}'.ljust(1_000_000)).limits == Rules("allow", money=False)


def test_unknown_tool_can_be_disabled(parse_policy):
    assert parse_policy({"tools_off": "ask_archive"}).limits.tools_off == {"ask_archive"}


def test_invalid_policy_fails_closed_without_a_require_call(parse_policy):
    result = parse_policy(b"{")
    assert (result.enabled, result.local_endpoint, result.limits.writes) == (False, False, "off")


def test_disabled_policy_and_unlisted_addresses_are_denied(parse_policy):
    with pytest.raises(AccessDeniedError, match="switched off by the help desk"):
        parse_policy({"enabled": False, "organization": "the help desk"}).require()
    restricted_policy = parse_policy({"allowed_addresses": KOSMOS})
    restricted_policy.require()
    restricted_policy.require(f"{KOSMOS}/mcp")
    for url in (f"{KOSMOS}:8443", f"{KOSMOS}.example.org", ""):
        with pytest.raises(AccessDeniedError, match="not one that your IT department allows"):
            restricted_policy.require(url)


def test_an_empty_allow_list_allows_nothing(parse_policy):
    assert not parse_policy({"only_matters": ""}).limits.allows_matter(1)
    with pytest.raises(AccessDeniedError):
        parse_policy({"allowed_addresses": []}).require(KOSMOS)


@pytest.mark.skipif(sys.platform != "linux", reason="the file is Linux's source")
def test_content_change_is_detected_with_unchanged_size_and_mtime(tmp_path, monkeypatch):
    path = tmp_path / "policy.json"
    monkeypatch.setattr(policy, "POLICY_FILE", path)
    for mode in ("ask", "off"):
        path.write_text(json.dumps({"writes": mode}), encoding="utf-8")
        os.utime(path, (1, 1))
        assert (read_policy().limits.writes, read_policy().source) == (mode, str(path))
    assert read_policy() is read_policy()
    path.unlink()
    assert read_policy() == Policy()


def test_machine_hive_takes_precedence_per_key():
    machine = {"": "", "Writes": "off", "blocked_matters": ["1", "2"]}
    result = FakeRegistry(machine, {"writes": "allow", "money": 0}).load_policy()
    assert result.limits == Rules("off", money=False, blocked_matters={1, 2})
    assert re.fullmatch(r"HKLM\\.*; HKCU\\.*", result.source)


def test_user_hive_applies_without_a_machine_policy():
    assert FakeRegistry(None, {"writes": "off"}).load_policy().limits.writes == "off"


def test_registry_errors_invalidate_the_policy():
    assert "opened: Access is denied." in FakeRegistry({}, PermissionError(13, "Access is denied")).load_policy().error
    assert '"only_matters" must be a value' in FakeRegistry({}, subkeys=["only_matters", "other"]).load_policy().error
    assert '"money"' in FakeRegistry({"money": b"\0"}).load_policy().error


@pytest.mark.skipif(sys.platform != "win32", reason="needs the real registry")
def test_real_registry():
    import winreg

    path = rf"SOFTWARE\Casekey-test-{uuid.uuid4()}"
    try:
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, path) as key:
            winreg.SetValueEx(key, "money", 0, winreg.REG_DWORD, 0)
            winreg.SetValueEx(key, "Writes", 0, winreg.REG_SZ, "off")
            winreg.SetValueEx(key, "only_matters", 0, winreg.REG_MULTI_SZ, ["1", "2"])
        assert resolve_policy(sources.read_registry(winreg, path)).limits == Rules("off", False, only_matters={1, 2})
    finally:
        winreg.DeleteKey(winreg.HKEY_CURRENT_USER, path)
    assert resolve_policy(sources.read_registry(winreg, path)) == Policy()


def test_managed_preferences(tmp_path):
    def read_for_user(user):
        return resolve_policy(sources.read_managed_preferences(tmp_path, user))

    machine = tmp_path / "app.casekey.plist"
    machine.write_bytes(plistlib.dumps({"writes": "off", "PayloadUUID": "x"}, fmt=plistlib.FMT_BINARY))
    (tmp_path / "sam").mkdir()
    (tmp_path / "sam" / machine.name).write_bytes(plistlib.dumps({"writes": "allow", "money": False}))
    assert read_for_user("sam").limits == Rules("off", money=False)
    assert read_for_user("kim").limits == Rules("off")
    machine.write_bytes(b"<plist><dict>" + b"<key>money</key><true/>" * 2 + b"</dict></plist>")
    assert "given twice" in read_for_user("sam").error
    machine.write_bytes(b"<plist><dict>")
    assert "property list" in read_for_user("sam").error


def test_the_user_name_ignores_the_environment(monkeypatch):
    for variable in ("USER", "LOGNAME", "USERNAME"):
        monkeypatch.setenv(variable, "someone-else")
    assert get_os_user.__wrapped__() not in ("", "someone-else")


VALUES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from(list(KEYS)), VALUES | st.lists(VALUES, max_size=3))
def test_any_value_is_accepted_or_reported_with_its_key(key, value):
    error = FakeRegistry({key: value}).load_policy().error
    assert not error or error.startswith(f'"{key}" ')


def test_the_profile_matches_the_example(parse_policy, tmp_path):
    (payload,) = plistlib.loads((TEMPLATES / "casekey.mobileconfig").read_bytes())["PayloadContent"]
    (tmp_path / f"{payload['PayloadType']}.plist").write_bytes(plistlib.dumps(payload))
    assert replace(resolve_policy(sources.read_managed_preferences(tmp_path, "sam")), source="") == parse_policy(
        EXAMPLE.encode()
    )


def test_admx_values_parse_to_the_example_policy(parse_policy):
    admx = ElementTree.parse(TEMPLATES / "casekey.admx")
    assert {item.get("key") for item in admx.findall(".//{*}policy")} == {policy.REGISTRY_KEY}
    assert tuple(item.text for item in admx.findall(".//{*}enum//{*}string")) == WRITE_MODES
    example, written = json.loads(EXAMPLE), {}
    for element in admx.findall(".//*[@valueName]"):
        name, tag = element.get("valueName"), element.tag.split("}")[1]
        value = example[name]
        if tag == "policy":
            value = int(element.find("{*}enabledValue/*" if value else "{*}disabledValue/*").get("value"))
        elif isinstance(value, dict):
            assert tag == "multiText"
            value = json.dumps(value, indent=1).splitlines()
        elif tag == "multiText":
            value = list(map(str, value)) if isinstance(value, list) else [value]
        else:
            assert isinstance(value, int if tag == "decimal" else str)
        written[name] = value
    assert set(written) == set(KEYS)
    assert replace(FakeRegistry(written).load_policy(), source="") == parse_policy(example)


def test_group_policy_has_every_text_and_control():
    admx = (TEMPLATES / "casekey.admx").read_text(encoding="utf-8")
    adml = ElementTree.parse(TEMPLATES / "en-US" / "casekey.adml")
    for table in ("string", "presentation"):
        defined = {item.get("id") for item in adml.findall(f".//{{*}}{table}")}
        assert set(re.findall(rf"\$\({table}\.(\w+)\)", admx)) == defined
    assert {item.get("refId") for item in adml.findall(".//*[@refId]")} == set(re.findall(r' id="(\w+)"', admx))


def test_the_reference_lists_every_section():
    page = (ROOT / "docs" / "policy.md").read_text(encoding="utf-8")
    assert all(f"`{section}`" in page for section in SECTIONS)
