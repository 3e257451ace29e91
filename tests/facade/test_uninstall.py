import json
import shutil

import pytest

from desktop.core.errors import KeychainError
from desktop.facade.preferences import set_proxy_login
from desktop.facade.uninstall import ClaudeRunningError, uninstall_user_data
from desktop.sample_home import TOKENS_DIRECTORY_NAME, SampleKeychain, create_sample_home
from tests.support.callers import StdioClient, run_casekey
from tests.support.fake_claude import FakeClaude

UNMANAGED_CONFIG = {"mcpServers": {"other": {"command": "other"}}, "theme": "dark"}


@pytest.fixture
def home(tmp_path_factory):
    """Uses the default directory name, because only that directory is cleared."""
    sample_environment = create_sample_home(tmp_path_factory.mktemp("user") / ".casekey")
    yield sample_environment
    sample_environment.activity.close()


@pytest.fixture
def claude_file(home, tmp_path):
    """Outside the state directory, so that it survives the uninstall."""
    file = tmp_path / "claude_desktop_config.json"
    file.write_text(json.dumps(UNMANAGED_CONFIG), encoding="utf-8")
    home.settings.set(claude_file=str(file))
    return file


def list_remaining_files(home):
    return {path.name.removesuffix("-wal").removesuffix("-shm") for path in home.state_directory.iterdir()}


def test_only_the_activity_log_is_left(home, claude_file, connect, practice):
    connect("kosmos")
    connect("obscura")
    exit_code, output, errors = run_casekey(home, "uninstall")
    assert (exit_code, errors) == (0, "")
    assert ("still works at Kosmos" in output, "still works at Obscura" in output) == (True, True)
    assert json.loads(claude_file.read_bytes()) == UNMANAGED_CONFIG
    assert list_remaining_files(home) == {"activity.db"}
    assert run_casekey(home, "activity", "--csv")[1].count("revoke") == 2


def test_its_own_servers_are_stopped_and_no_others(home, claude_file, connect, tmp_path):
    connect()
    with StdioClient(home) as own_server, StdioClient(create_sample_home(tmp_path / "other")) as other_server:
        own_server.handshake()
        other_server.handshake()
        assert uninstall_user_data(home).problems == []
        assert own_server.process.stdout.read() == b""
        assert "result" in other_server.ask("ping")


def test_running_claude_blocks_uninstall_unless_forced(home, connect, tmp_path):
    with FakeClaude(tmp_path) as claude:
        shutil.rmtree(home.state_directory / "claude")
        (home.state_directory / "claude").symlink_to(tmp_path)  # so that Claude's files survive the state directory
        connect()
        claude.start()
        with pytest.raises(ClaudeRunningError):
            uninstall_user_data(home)
        assert (list(home.settings.read().connections), home.is_paused("kosmos")) == (["kosmos"], False)
        assert uninstall_user_data(home, force=True).problems == []
        assert ("kosmos" in claude.config.read_text(encoding="utf-8"), claude.is_running) == (False, True)
        assert list_remaining_files(home) == {"activity.db"}


def test_locked_keychain_preserves_the_erase_queue(home, claude_file, connect, monkeypatch):
    def raise_keychain_locked(*_):
        raise KeychainError("Locked.")

    connect()
    with monkeypatch.context() as patch:
        patch.setattr(SampleKeychain, "erase", raise_keychain_locked)
        assert [problem.title for problem in uninstall_user_data(home).problems] == ["Locked."]
    assert json.loads(claude_file.read_bytes()) == UNMANAGED_CONFIG
    assert len(home.settings.read().stray_secrets) == 1
    assert (uninstall_user_data(home).problems, list_remaining_files(home)) == ([], {"activity.db"})


def test_corrupt_claude_config_and_its_backups_are_preserved(home, claude_file, connect):
    connect()
    claude_file.write_bytes(corrupt_content := claude_file.read_bytes()[:-9])
    result = uninstall_user_data(home)
    assert (len(result.problems), result.is_directory_cleared, claude_file.read_bytes()) == (1, False, corrupt_content)
    assert list((home.state_directory / "sample-tokens").iterdir()) == []


def test_custom_state_directory_is_not_cleared(tmp_path):
    (tmp_path / "brief.docx").touch()
    exit_code, output, _ = run_casekey(create_sample_home(tmp_path), "uninstall")
    assert (exit_code, "leaves it for you" in output, (tmp_path / "brief.docx").exists()) == (0, True, True)


def test_the_proxy_password_is_erased(tmp_path):
    home = create_sample_home(tmp_path)  # a directory that is not cleared, because the sample keychain is inside it
    home.settings.set(proxy="http://127.0.0.1:3128")
    set_proxy_login(home, "pat", "an invented password")
    assert list((home.state_directory / TOKENS_DIRECTORY_NAME).iterdir())
    assert not uninstall_user_data(home).problems
    assert not list((home.state_directory / TOKENS_DIRECTORY_NAME).iterdir())
