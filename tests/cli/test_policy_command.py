"""The policy command, and the policy's effect on the output of other commands."""

import json
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from desktop import RESOURCES, __version__
from desktop.core.errors import CasekeyError, build_internal_error
from desktop.facade.policy import create_draft, get_policy_keys, open_draft, save_draft
from desktop.facade.service_queries import find_matters
from desktop.facade.types import INSTRUCTIONS_BY_HOST
from desktop.main import main

EXAMPLE_POLICY = json.loads((RESOURCES / "policy" / "policy.json").read_bytes())
VERSION_0_1_KEYS = """enabled organization notice kosmos_address obscura_address allowed_addresses writes money
tools_off sections_off blocked_matters only_matters blocked_documents local_endpoint ca_file proxy retention_days"""


@pytest.fixture
def run_cli(home, capsys):
    """A function that runs the CLI in-process, under the patched policy, and returns (exit code, stdout, stderr)."""
    return lambda *arguments: (main(["--home", str(home.state_directory), *map(str, arguments)]), *capsys.readouterr())


@pytest.fixture
def write_draft(tmp_path):
    def write_draft(**values):
        (file := tmp_path / "draft.json").write_text(json.dumps(values), encoding="utf-8")
        return file

    return write_draft


def test_check_lists_every_error_and_export_writes_nothing(run_cli, write_draft, home, tmp_path):
    file = write_draft(blocked_maters=[1], writes="never", sections_off="trusts, emials", people={"sam": {"money": 2}})
    exit_code, output, _ = run_cli("policy", "check", file)
    error_lines = [line for line in output.splitlines() if line.startswith("Mistake: ")]
    assert exit_code == 1
    for cause, error_line in zip(("blocked_maters", "never", "trusts", "emials", "sam"), error_lines, strict=True):
        assert cause in error_line
    assert run_cli("policy", "export", file, "--as", "reg", "--output", tmp_path / "out.reg")[:2] == (1, "")
    assert not (tmp_path / "out.reg").exists()
    assert not home.read_policy().error


def test_missing_draft_file_is_an_error(run_cli, tmp_path):
    assert run_cli("policy", "check", tmp_path / "none.json")[:2] == (1, "")


def test_check_names_known_matter_ids_and_warns_about_unknown_ones(run_cli, write_draft, connect, home):
    file = write_draft(blocked_matters=[2], people={"sam": {"blocked_matters": [1003]}})
    assert "Not checked against the firm's matters: 2, 1003." in run_cli("policy", "check", file)[1]
    name = find_matters(home, connect())[2]
    output = run_cli("policy", "check", file, "--person", "FIRM\\Sam")[1]
    assert f"Matters blocked: 2 ({name}), 1003\n" in output
    assert "has the id 1003," in output
    other_url_draft = write_draft(blocked_matters=[2], kosmos_address="other.example.com")
    assert "not connected to https://other.example.com" in run_cli("policy", "check", other_url_draft)[1]


def test_closed_matter_is_not_reported_as_unknown(run_cli, write_draft, connect, sign_in, data):
    closed_matter = next(matter for matter in data.matters.values() if matter.status == "Closed")
    sign_in()
    output = run_cli("policy", "check", write_draft(blocked_matters=[2, closed_matter.id]))[1]
    assert f"2 ({data.matters[2].name})" in output
    assert f"Not checked against the firm's matters: {closed_matter.id}." in output
    connect(user="partner")
    output = run_cli("policy", "check", write_draft(blocked_matters=[2, closed_matter.id]))[1]
    assert (closed_matter.name in output, "Warning" in output) == (True, False)


def test_each_key_declares_the_version_that_introduced_it(home):
    original_keys = {name for name, key in get_policy_keys(home).items() if key.since == "0.1.0"}
    assert original_keys == set(VERSION_0_1_KEYS.split())


@pytest.mark.parametrize(
    ("values", "is_newer"),
    [
        ({"writes": "ask", "proxy": "proxy:8080", "tools_off": ["add_task", "agenda"]}, False),
        ({"release_documents": True}, True),
        ({"proxy": "direct"}, True),
        ({"proxy": "http://wpad.example.com/a.pac"}, True),
        ({"tools_off": "add_tasks"}, True),
    ],
)
def test_check_and_export_warn_when_a_newer_version_is_required(run_cli, write_draft, values, is_newer):
    assert ("needs Casekey 0.2.0" in run_cli("policy", "check", write_draft(**values))[1]) == is_newer
    exit_code, exported, errors = run_cli("policy", "export", write_draft(**values), "--as", "json")
    assert (exit_code, json.loads(exported).keys(), "needs Casekey 0.2.0" in errors) == (0, values.keys(), is_newer)


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        ({"only_matters": []}, "can reach no matter"),
        ({"allowed_clients": "claude*"}, "refuses Claude where it gives the name local-agent-mode-*"),
        ({"money": False, "people": {"sam": {"money": True}}}, 'adds no limit for "sam"'),
        ({"tools_off": "ask_archive"}, "not a tool that this Casekey knows"),
        ({"report_folder": "/mnt/it"}, "not a path that Windows can open"),
    ],
)
def test_valid_but_suspicious_values_produce_a_warning(run_cli, write_draft, tmp_path, values, warning):
    exit_code, _, errors = run_cli(
        "policy", "export", write_draft(**values), "--as", "reg", "--output", tmp_path / "out.reg"
    )
    assert (exit_code, warning in errors) == (0, True)


@pytest.mark.parametrize("file_format", ["reg", "mobileconfig", "json"])
@settings(derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(text=st.text('a\\"\n\r\0\x1b\t;,=[]<&é日😀 '), keys=st.sets(st.sampled_from(sorted(EXAMPLE_POLICY))))
def test_exported_policy_round_trips(home, tmp_path, file_format, text, keys):
    saved_draft = create_draft(
        home, {name: EXAMPLE_POLICY[name] for name in keys} | {"notice": text, "only_matters": []}
    )
    save_draft(home, saved_draft, file_format, file := tmp_path / f"policy.{file_format}")
    loaded_draft = open_draft(home, file)
    assert (loaded_draft.mistakes, loaded_draft.values) == ([], saved_draft.values)


def test_reg_export_deletes_unset_values(home, tmp_path):
    save_draft(home, create_draft(home, {"money": False}), "reg", file := tmp_path / "policy.reg")
    assert file.read_bytes().startswith("\ufeffWindows Registry Editor Version 5.00\r\n".encode("utf-16-le"))
    assert {'"money"=dword:00000000', '"blocked_matters"=-'} <= set(file.read_text("utf-16").splitlines())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("other.reg", 'Windows Registry Editor Version 5.00\n[HKEY_LOCAL_MACHINE\\SOFTWARE\\Casekey]\n"money"="0"'),
        ("empty.reg", ""),
        ("other.mobileconfig", "<plist><dict><key>PayloadContent</key><array><dict/></array></dict></plist>"),
    ],
)
def test_file_without_policy_values_is_an_error(run_cli, tmp_path, name, content):
    (tmp_path / name).write_text(content, encoding="utf-8")
    assert run_cli("policy", "check", tmp_path / name)[0] == 1


def test_show_prints_the_active_policy_and_its_source(run_cli, set_policy, home):
    assert run_cli("policy", "show")[:2] == (0, "No policy is set on this computer.\n")
    set_policy(money=False)
    exit_code, output, _ = run_cli("policy", "show")
    assert (exit_code, output.splitlines()[:2]) == (0, [f"From {home.read_policy().source}:", "  money: false"])
    assert home.read_policy().fingerprint in output
    set_policy(money=2, writes="no")
    exit_code, output, _ = run_cli("policy", "show")
    assert (exit_code, output.count(f"Mistake: {home.read_policy().source}: ")) == (1, 2)


def test_reminders_are_printed_without_denying_access(run_cli, connect, home, set_policy, open_dispatcher):
    connect()
    connection = home.settings.read().connection("kosmos")
    home.settings.update_if_token_unchanged(connection, connected_at=time.time() - 91.5 * 86_400)
    (home.state_directory / "token-ages.json").unlink()  # it stores the actual connection time
    set_policy(max_token_days=92, minimum_version=__version__)
    exit_code, output, _ = run_cli("status")
    assert (exit_code, "token 91 days old" in output) == (0, True)
    set_policy(max_token_days=90, minimum_version="99", update_address="https://it.example", support_contact="x100")
    for command in (["status"], ["doctor", "--offline"]):
        exit_code, *output = run_cli(*command)
        assert exit_code == 1
        for expected_text in ("91 days old, and due", "uses 99 or later", "https://it.example", "Contact: x100"):
            assert expected_text in "".join(output)
    assert open_dispatcher()("find_matter", query="")


@pytest.mark.parametrize("policy_values", [{"enabled": False}, {"money": "perhaps"}])
def test_every_policy_denial_includes_the_support_contact(run_cli, connect, set_policy, open_dispatcher, policy_values):
    connect()
    set_policy(organization="the help desk", support_contact="x100", **policy_values)
    assert open_dispatcher().refused("find_matter", query="").count("Contact: x100") == 1
    assert "Contact: x100" in run_cli("access", "kosmos")[2]
    assert "Contact: x100" in run_cli("status")[2]


def test_support_contact_is_appended_only_to_hints_that_refer_to_it_staff(home, set_policy):
    assert build_internal_error(KeyError()).advice == "Try again, and tell IT."
    set_policy(support_contact="x100")
    assert build_internal_error(KeyError()).advice == "Try again, and tell IT. Contact: x100"
    assert CasekeyError("The app closed.", "Ask the user to open it.").advice == "Ask the user to open it."


@pytest.mark.parametrize("host", INSTRUCTIONS_BY_HOST)
def test_snippet_prints_instructions_to_stderr_only(run_cli, connect, host):
    _, snippet, errors = run_cli("snippet", connect(), "--for", host)
    assert (errors, INSTRUCTIONS_BY_HOST[host] in snippet) == (f"{INSTRUCTIONS_BY_HOST[host]}\n", False)
