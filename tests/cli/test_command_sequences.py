"""Commands whose effect depends on earlier commands."""

import io
import json
import sys

import pytest
from starlette.responses import JSONResponse

from desktop.core.claude.errors import StalePreviewError
from desktop.core.errors import InvalidInputError
from desktop.facade import connect as setup
from desktop.facade import profile
from desktop.facade.registration import choose_claude_file, copy_for_dry_run, plan_repair
from desktop.facade.service_queries import recheck_connection
from desktop.main import main
from tests.support.fake_claude import FakeClaude

FOREIGN_ENTRY = {"command": "x"}


@pytest.fixture
def run_cli(home, monkeypatch, capsys):
    """A function that runs a command in-process and returns its exit code and combined stdout and stderr."""

    def run_cli(*arguments, stdin_text=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin_text.encode()), encoding="utf-8"))
        exit_code = main(["--home", str(home.state_directory), *map(str, arguments)])
        return exit_code, "".join(capsys.readouterr())

    return run_cli


@pytest.fixture
def claude(home):
    with FakeClaude(home.state_directory / "claude") as fake_claude:
        yield fake_claude


@pytest.fixture
def fake_browser(practice, monkeypatch):
    monkeypatch.setattr(profile, "open_in_browser", lambda address: practice.kosmos.consent(address, "partner"))


def read_servers(file):
    return json.loads(file.read_bytes()).get("mcpServers", {})


def read_all_files(directory):
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


@pytest.mark.parametrize("content", ['{"mcpServers": {"a": {"command": "x"}}}', '{"a": 1,}'])
@pytest.mark.parametrize("command", ["connect kosmos", "repair", "repair --restore", "undo"])
def test_dry_run_writes_no_files(run_cli, home, practice, claude_file, command, content):
    claude_file.write_text(content)
    original_content = read_all_files(home.state_directory)
    run_cli(*command.split(), "--dry-run", stdin_text=practice.kosmos.block())
    assert read_all_files(home.state_directory) == original_content


def test_dry_run_detects_a_new_config_reset(run_cli, connect, claude_file):
    claude_file.write_text(json.dumps({"mcpServers": {"a": FOREIGN_ENTRY}}))
    connect()
    claude_file.write_text('{"preferences": {}}')
    assert "add “a” and “kosmos”" in run_cli("repair", "--restore", "--dry-run")[1]


def test_dry_run_uses_a_custom_config_without_storing_its_path(home, connect, tmp_path):
    connect()
    (custom_file := tmp_path / "chosen.json").write_text("{}")
    assert plan_repair(copy_for_dry_run(home, custom_file)).changes[0].file == custom_file
    assert not home.settings.read().claude_file


@pytest.mark.parametrize("name", ["claude_desktop_confg.json", ""])
def test_config_path_that_claude_does_not_read_is_rejected(home, tmp_path, name):
    with pytest.raises(InvalidInputError, match="does not read"):
        choose_claude_file(home, tmp_path / name)
    choose_claude_file(home, tmp_path / "claude_desktop_config.json")


def test_revoke_cleans_a_previously_selected_config(run_cli, home, connect, claude_file, tmp_path):
    (custom_file := tmp_path / "chosen.json").write_text("{}")
    choose_claude_file(home, custom_file)
    connect()
    choose_claude_file(home, claude_file)
    assert run_cli("revoke", "--all")[0] == 0
    assert custom_file.read_text() == "{}"


def test_revoke_reports_a_legacy_entry_that_still_has_access(run_cli, claude, practice):
    claude.config.write_text("{" + practice.kosmos.block() + "}")
    claude.start()
    assert "Once that change is made" in run_cli("connect", "kosmos", "--name", "kosmos", "--take-over")[1]
    exit_code, output = run_cli("revoke", "kosmos")
    assert (exit_code, "can still reach" in output, "from this computer" in output) == (1, True, False)
    claude.quit()
    run_cli("repair")
    assert read_servers(claude.config) == {}


def test_foreign_entry_is_kept_if_its_pending_replacement_is_revoked(run_cli, claude, practice):
    claude.config.write_text(json.dumps({"mcpServers": {"kosmos": FOREIGN_ENTRY}}))
    claude.start()
    assert run_cli("connect", "kosmos", "--name", "kosmos", "--overwrite", stdin_text=practice.kosmos.block())[0] == 0
    run_cli("revoke", "kosmos")
    claude.quit()
    run_cli("repair")
    assert read_servers(claude.config) == {"kosmos": FOREIGN_ENTRY}


def test_foreign_entry_is_overwritten_only_in_the_target_config(run_cli, practice, claude_file, tmp_path):
    for file in (claude_file, custom_file := tmp_path / "chosen.json"):
        file.write_text(json.dumps({"mcpServers": {"kosmos": FOREIGN_ENTRY}}))
    options = ("--name", "kosmos", "--overwrite", "--claude-config", custom_file)
    assert run_cli("connect", "kosmos", *options, stdin_text=practice.kosmos.block())[0] == 0
    assert read_servers(claude_file) == {"kosmos": FOREIGN_ENTRY} != read_servers(custom_file)


def test_restore_can_be_repeated_after_undo(run_cli, connect, claude_file):
    claude_file.write_text(json.dumps({"mcpServers": {"a": FOREIGN_ENTRY}}))
    connect()
    claude_file.write_text('{"preferences": {}}')
    run_cli("repair", "--restore")
    run_cli("undo")
    assert read_servers(claude_file) == {}
    run_cli("repair", "--restore")
    assert read_servers(claude_file)["a"] == FOREIGN_ENTRY


def test_undo_does_not_restore_a_revoked_entry(run_cli, connect, claude_file):
    run_cli("revoke", connect())
    assert "connect again" in run_cli("undo")[1]
    assert not claude_file.exists()


def test_repair_of_the_executable_path_preserves_user_environment_variables(run_cli, connect, claude_file):
    connect()
    entry = read_servers(claude_file)["kosmos"] | {"env": {"TZ": "UTC"}}
    claude_file.write_text(json.dumps({"mcpServers": {"kosmos": entry | {"command": "/gone/casekey"}}}))
    run_cli("repair")
    assert read_servers(claude_file) == {"kosmos": entry}


def build_bridge_config(url, key, *options):
    arguments = [*options, "mcp-remote", f"{url}/api/v1/mcp", "--header", "Authorization:${AUTH}"]
    return json.dumps({"mcpServers": {"docs": {"command": "npx", "args": arguments, "env": {"AUTH": f"Bearer {key}"}}}})


def test_take_over_ignores_unrelated_urls_in_bridge_options(run_cli, practice, claude_file):
    key = practice.obscura.issue_key()
    claude_file.write_text(build_bridge_config(practice.obscura.url, key, "--registry=https://npm.example.com"))
    assert run_cli("connect", "obscura", "--take-over")[0] == 0
    assert key not in claude_file.read_text()


def test_take_over_rejects_another_product_at_the_obscura_path(run_cli, practice, claude_file):
    async def intercept(request):
        message = await request.json()
        if message.get("method") == "tools/list":
            return JSONResponse({"jsonrpc": "2.0", "id": message["id"], "result": {"tools": [{"name": "run_flow"}]}})
        return None

    practice.obscura.intercept = intercept
    claude_file.write_text(original_content := build_bridge_config(practice.obscura.url, practice.obscura.issue_key()))
    assert "not as Obscura" in run_cli("connect", "obscura", "--take-over")[1]
    assert claude_file.read_text() == original_content


def test_discard_does_not_revoke_a_sign_in_that_is_in_use(home, practice, connect, claude_file):
    connect()
    claude_file.write_text("{}")
    validated = setup.validate_oauth_sign_in(
        home, practice.kosmos.url, lambda url: practice.kosmos.consent(url, "paralegal")
    )
    preview = setup.preview_connection(home, validated, "kosmos")
    claude_file.write_text('{"preferences": {}}')
    with pytest.raises(StalePreviewError):
        setup.create_connection(home, validated, preview)
    setup.discard_credential(home, validated)
    assert recheck_connection(home, "kosmos").signed_in


@pytest.mark.parametrize("step", ["probe_capabilities", "preview_connection"])
def test_sign_in_is_revoked_when_connect_fails(run_cli, practice, fake_browser, monkeypatch, step):
    def raise_error(*_, **__):
        raise InvalidInputError("No.") if step == "probe_capabilities" else KeyboardInterrupt

    monkeypatch.setattr(setup, step, raise_error)
    assert run_cli("connect", "kosmos", "--sign-in", "--url", practice.kosmos.url)[0] == 1
    assert any("revoke" in path for _, path in practice.kosmos.requests)


def test_rotate_between_token_and_sign_in_requests_a_restart(run_cli, connect, practice, fake_browser):
    connect(user="partner")
    assert "is for https://other.example" in run_cli("rotate", "kosmos", stdin_text="https://other.example/mcp")[1]
    assert "Restart Claude" in run_cli("rotate", "kosmos", "--sign-in")[1]
    assert "Restart Claude" in run_cli("rotate", "kosmos", stdin_text=practice.kosmos.token("partner"))[1]
    assert "Restart Claude" not in run_cli("rotate", "kosmos", stdin_text=practice.kosmos.token("partner"))[1]


def test_take_over_reports_why_the_config_is_unreadable(run_cli, practice, claude_file):
    claude_file.write_text("{" + practice.kosmos.block() + ",}")
    assert "comma after the last item" in run_cli("connect", "kosmos", "--take-over")[1]
    claude_file.unlink()
    claude_file.parent.rmdir()
    assert "cannot find Claude" in run_cli("connect", "kosmos", "--take-over")[1]


def test_dry_run_does_not_store_the_claude_config_flag(run_cli, home, connect, tmp_path):
    connect()
    (custom_file := tmp_path / "chosen.json").write_text("{}")
    assert str(custom_file) in run_cli("repair", "--dry-run", "--claude-config", custom_file)[1]
    assert not home.settings.read().claude_file


def test_internal_error_is_logged_to_the_file_that_doctor_names(home, monkeypatch, capsys):
    monkeypatch.setattr("desktop.cli.status.read_status", lambda _: {}["a client's secret"])
    assert main(["status", "--home", str(home.state_directory)]) == 1
    main(["doctor", "--home", str(home.state_directory)])
    log, captured = home.state_directory / "diagnostics.log", capsys.readouterr()
    assert str(log) in captured.out and "internal error | KeyError" in log.read_text(encoding="utf-8")
    assert "secret" not in captured.err + log.read_text(encoding="utf-8")
