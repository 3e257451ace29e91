"""One state directory shared by several computers, each with its own keychain unless a test specifies otherwise."""

import json
import os
import shutil
from contextlib import ExitStack, closing

import pytest

from desktop.core.errors import KeychainError
from desktop.core.state import keychain_records
from desktop.core.state.keychain_records import format_item_name
from desktop.core.state.secrets import create_keychain_cleanup_task, erase_orphaned_secrets, read_secret
from desktop.core.state.token_age import token_age
from desktop.facade import connect as setup
from desktop.facade.control import revoke_connection
from desktop.facade.doctor import run_doctor_checks
from desktop.facade.preferences import erase_proxy_login, set_proxy_login
from desktop.facade.service_queries import recheck_connection
from desktop.facade.status import read_status
from desktop.facade.uninstall import uninstall_user_data
from desktop.sample_home import SampleHome
from desktop.services.kosmos.oauth.grant import refresh_connection
from desktop.services.registry import build_service_catalog
from tests.support.callers import open_dispatcher_caller


class FakeKeychain(dict):
    is_locked, read_count = False, 0

    def get(self, item):
        self.read_count += 1
        if self.is_locked:
            raise KeychainError("Locked.")
        return super().get(item)

    def put(self, item, secret):
        self[item] = secret

    def erase(self, item):
        if self.get(item):
            del self[item]

    def save_session_bus_address(self):
        pass


class FakeComputer(SampleHome):
    def __init__(self, state_directory, keychain, practice):
        super().__init__(state_directory, build_service_catalog())
        self.fake_keychain, self._kosmos = keychain, practice.kosmos
        self.get_claude_desktop().machine.data_directory.mkdir(parents=True, exist_ok=True)

    def get_keychain(self):
        return self.fake_keychain

    def validate_credential(self, user, uses_oauth):
        if uses_oauth:
            return setup.validate_oauth_sign_in(self, self._kosmos.url, lambda url: self._kosmos.consent(url, user))
        return setup.validate_token(self, "kosmos", self._kosmos.url, self._kosmos.token(user))

    def connect(self, user="paralegal", uses_oauth=False):
        credential = self.validate_credential(user, uses_oauth)
        setup.create_connection(
            self, credential, setup.preview_connection(self, credential, "kosmos"), "allow", "other person"
        )

    def rotate(self, user):
        credential = self.validate_credential(user, False)
        notices = setup.review_replacement(self, "kosmos", credential).remarks
        setup.rotate_credential(self, "kosmos", credential, "other person")
        return " ".join(notices)

    @property
    def connection(self):
        return self.settings.read().connection("kosmos")

    @property
    def token(self):
        return read_secret(self, self.connection)

    def can_call_tool(self):
        with open_dispatcher_caller(self, "kosmos") as call:
            return not call.result("find_matter", query="").is_error


@pytest.fixture
def create_computer(tmp_path, practice, monkeypatch):
    with ExitStack() as stack:

        def create_computer(name, keychain=None, state_directory=tmp_path / ".casekey"):
            monkeypatch.setattr(keychain_records, "get_computer_id", lambda: name)
            fake_computer = FakeComputer(state_directory, FakeKeychain() if keychain is None else keychain, practice)
            stack.enter_context(closing(fake_computer.activity))
            return fake_computer

        yield create_computer


@pytest.fixture
def connected_computers(create_computer):
    a, b = create_computer("a"), create_computer("b")
    a.connect("paralegal")
    b.connect("partner")
    return a, b


def test_each_computer_stores_and_erases_its_own_token(connected_computers, practice):
    a, b = connected_computers
    assert (a.token, b.token) == (practice.kosmos.token("paralegal"), practice.kosmos.token("partner"))
    with open_dispatcher_caller(b, "kosmos") as call_on_b:
        call_on_b("find_matter", query="")
        revocation = revoke_connection(a, "kosmos")
        assert "revoked" in call_on_b.refused("find_matter", query="")
    assert (revocation.problems, len(a.fake_keychain), len(b.fake_keychain)) == ([], 0, 1)
    assert "erases that token when it next runs there" in revocation.remaining_steps
    create_keychain_cleanup_task(b)()
    assert (b.fake_keychain, a.settings.read_other_keychains(), b.settings.read_other_keychains()) == ({}, {}, {})


def test_single_computer_messages_omit_other_computers(create_computer):
    a = create_computer("a")
    a.connect()
    assert "computer" not in a.rotate("partner") + revoke_connection(a, "kosmos").remaining_steps


def test_reconnect_does_not_restore_a_revoked_token(connected_computers):
    a, b = connected_computers
    revoke_connection(a, "kosmos")
    a.connect()
    assert (a.can_call_tool(), b.can_call_tool()) == (True, False)
    erase_orphaned_secrets(b)
    assert (len(a.fake_keychain), b.fake_keychain) == (1, {})


def test_rotation_does_not_affect_other_computer(connected_computers, practice):
    a, b = connected_computers
    old_connection = b.connection
    assert "Nothing was changed on any other computer" in a.rotate("partner")
    assert (list(a.fake_keychain.values()), b.connection, b.can_call_tool()) == (
        [practice.kosmos.token("partner")],
        old_connection,
        True,
    )


@pytest.mark.parametrize(("uses_oauth", "action"), [(False, "replace-token"), (True, "sign-in")])
def test_missing_token_is_one_problem_local_to_its_computer(create_computer, uses_oauth, action):
    a, b = create_computer("a"), create_computer("b")
    a.connect(uses_oauth=uses_oauth)
    problem = read_status(b).problem
    with open_dispatcher_caller(a, "kosmos") as call_on_a, open_dispatcher_caller(b, "kosmos") as call_on_b:
        assert (call_on_b.tools.keys(), b.fake_keychain.read_count) == (call_on_a.tools.keys(), 0)
        assert call_on_b.refused("find_matter", query="") == f"{problem.title} {problem.advice}"
    assert (problem.title, problem.action) == ("Kosmos is not connected on this computer yet.", action)
    assert [check.problem for check in run_doctor_checks(b) if check.problem] == [problem]
    assert (read_status(a).state, token_age(b, b.connection)) == ("connected", None)
    b.rotate("paralegal")
    assert (read_status(b).state, a.can_call_tool(), b.can_call_tool()) == ("connected", True, True)


def test_connection_error_is_local_to_its_computer(connected_computers):
    a, b = connected_computers
    b.fake_keychain.update(dict.fromkeys(b.fake_keychain, "f" * 40))
    assert not b.can_call_tool()
    assert (read_status(a).state, read_status(b).state) == ("connected", "attention")


def test_each_computer_uses_only_its_own_refresh_token(create_computer):
    a, b = create_computer("a"), create_computer("b")
    a.connect(uses_oauth=True)
    b.connect(uses_oauth=True)
    for computer in (a, b, a, b):
        old_token = computer.token
        refresh_connection(computer, computer.connection)
        assert (
            old_token in computer.fake_keychain.values(),
            len(computer.fake_keychain),
            computer.can_call_tool(),
        ) == (False, 1, True)
    revocation = revoke_connection(a, "kosmos")
    assert revocation.ended_at_service
    assert "another computer" in revocation.confirmation and revocation.remaining_steps == revocation.confirmation


def test_refresh_recheck_and_rotation_do_not_write_shared_settings(create_computer):
    a, b = create_computer("a"), create_computer("b")
    a.connect(uses_oauth=True)
    os.utime(a.settings.path, (0, 0))
    refresh_connection(a, a.connection)
    recheck_connection(a, "kosmos")
    assert not b.can_call_tool()
    b.rotate("partner")
    assert a.settings.path.stat().st_mtime == 0


def test_token_age_is_shared_across_computers(create_computer):
    a, b = create_computer("a"), create_computer("b")
    a.connect()
    b.connect()
    assert token_age(b, b.connection).since == a.connection.connected_at < b.connection.connected_at


def test_a_stale_copy_of_the_settings_undoes_neither_a_rotation_nor_a_revoke(connected_computers, practice):
    a, b = connected_computers
    stale_settings = a.settings.path.read_bytes()
    a.rotate("partner")
    a.settings.path.write_bytes(stale_settings)
    assert a.token == practice.kosmos.token("partner")
    revoke_connection(a, "kosmos")
    a.settings.path.write_bytes(stale_settings)
    assert (b.can_call_tool(), read_status(b).state) == (False, "not-set-up")
    erase_orphaned_secrets(b)
    assert (a.fake_keychain, b.fake_keychain) == ({}, {})


def test_rotation_and_revoke_survive_profile_copying(create_computer, tmp_path):
    """Newer files overwrite older ones, and both computers are logged in concurrently."""

    def copy_profile(source, target):
        for file in source.rglob("*"):
            target_file = target / file.relative_to(source)
            is_newer = not target_file.exists() or file.stat().st_mtime_ns > target_file.stat().st_mtime_ns
            if file.is_file() and is_newer and not file.match("activity*") and "claude" not in file.parts:
                target_file.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, target_file)

    a, b = create_computer("a", state_directory=tmp_path / "a"), create_computer("b", state_directory=tmp_path / "b")
    a.connect(uses_oauth=True)
    copy_profile(a.state_directory, b.state_directory)
    b.rotate("partner")
    refresh_connection(a, a.connection)
    copy_profile(b.state_directory, a.state_directory)
    assert (a.can_call_tool(), b.can_call_tool()) == (True, True)
    revoke_connection(a, "kosmos")
    b.settings.set(retention_days=30)  # makes the newer settings file the one that still has the connection
    copy_profile(a.state_directory, b.state_directory)
    erase_orphaned_secrets(b)
    assert (b.can_call_tool(), a.fake_keychain, b.fake_keychain) == (False, {}, {})


def test_uninstall_preserves_other_computers_keychain_records(connected_computers):
    a, b = connected_computers
    result = uninstall_user_data(a)
    assert (result.problems, "another computer" in result.revocations[0].remaining_steps) == ([], True)
    assert (a.fake_keychain, a.settings.path.exists(), b.can_call_tool()) == ({}, False, False)
    create_keychain_cleanup_task(b)()
    assert (b.fake_keychain, uninstall_user_data(b).problems, b.settings.keychains.folder.exists()) == ({}, [], False)


def test_locked_keychain_is_read_once_and_its_erase_queue_is_preserved(connected_computers):
    a, b = connected_computers
    erase_task = create_keychain_cleanup_task(b)
    b.fake_keychain.is_locked, b.fake_keychain.read_count = True, 0
    erase_task()
    revoke_connection(a, "kosmos")
    with pytest.raises(KeychainError):
        erase_task()
    erase_task()
    erase_orphaned_secrets(a)
    assert (b.fake_keychain.read_count, len(b.fake_keychain)) == (1, 1)
    b.fake_keychain.is_locked = False
    create_keychain_cleanup_task(b)()
    assert b.fake_keychain == {}


@pytest.mark.parametrize("first", ["write", "start", "recheck", "rotate", "revoke", "uninstall"])
def test_renamed_computer_finds_its_token_on_any_first_operation(connected_computers, create_computer, first):
    a, b = connected_computers
    renamed = create_computer("renamed", a.fake_keychain)
    if first == "write":
        with open_dispatcher_caller(renamed, "kosmos") as call:
            call("add_task", description="An invented task")
    else:
        {
            "start": create_keychain_cleanup_task(renamed),
            "recheck": lambda: recheck_connection(renamed, "kosmos"),
            "rotate": lambda: renamed.rotate("partner"),
            "revoke": lambda: revoke_connection(renamed, "kosmos"),
            "uninstall": lambda: uninstall_user_data(renamed),
        }[first]()
    is_removed = first in ("revoke", "uninstall")
    assert (read_status(renamed).state, len(a.fake_keychain)) == (("not-set-up", 0) if is_removed else ("connected", 1))
    assert (list(renamed.settings.read_other_keychains()), len(b.fake_keychain)) == (["b"], 1)


def test_roaming_keychain_shares_one_oauth_grant(create_computer):
    a = create_computer("a")
    a.connect(uses_oauth=True)
    b = create_computer("b", a.fake_keychain)
    for computer in (b, a, b):
        assert computer.can_call_tool()
        refresh_connection(computer, computer.connection)
        assert (a.connection, len(a.fake_keychain)) == (b.connection, 1)
    revocation = revoke_connection(b, "kosmos")
    assert (revocation.ended_at_service, revocation.remaining_steps, a.fake_keychain) == (True, "", {})


@pytest.mark.parametrize("upgraded_on", ["a", "b"])
def test_the_token_of_format_1_stays_with_the_keychain_that_has_it(create_computer, practice, upgraded_on):
    a, b, url = create_computer("a"), create_computer("b"), practice.kosmos.url
    stored_connection = {"name": "kosmos", "kind": "kosmos", "url": url, "secret_id": "0a1b"}
    a.settings.path.write_text(
        json.dumps({"format": 1, "connections": {"kosmos": stored_connection}, "stray_secrets": ["stray"]})
    )
    a.fake_keychain.update({format_item_name(url, "0a1b"): practice.kosmos.token("paralegal"), "stray": "an old token"})
    (a if upgraded_on == "a" else b).settings.migrate_format()
    b.connect("partner")
    assert (a.token, b.token) == (practice.kosmos.token("paralegal"), practice.kosmos.token("partner"))
    revoke_connection(b, "kosmos")
    erase_orphaned_secrets(a)
    assert (a.fake_keychain, b.fake_keychain) == ({}, {})


def test_proxy_password_is_per_computer(connected_computers):
    a, b = connected_computers
    a.settings.set(proxy="http://127.0.0.1:3128")
    for computer, password in ((a, "first"), (b, "second")):
        set_proxy_login(computer, "pat", password)
    assert [list(computer.get_network().read_logins().values()) for computer in connected_computers] == [
        [("pat", "first")],
        [("pat", "second")],
    ]
    erase_proxy_login(a)
    assert (len(a.fake_keychain), len(b.fake_keychain)) == (1, 2)


def test_keychain_record_count_is_bounded_with_ephemeral_desktops(create_computer, monkeypatch):
    monkeypatch.setattr(keychain_records, "MAX_COMPUTER_COUNT", 3)
    laptop = create_computer("laptop")
    laptop.connect()
    for day in range(6):
        for file in laptop.settings.keychains.folder.iterdir():  # simulate one day passing
            os.utime(file, (0, file.stat().st_mtime - 86_400))
        create_computer(f"pool{day}").connect()
        recheck_connection(laptop, "kosmos")
    assert {file.stem for file in laptop.settings.keychains.folder.iterdir()} == {"laptop", "pool4", "pool5"}


@pytest.mark.parametrize("corrupt_content", [b"", b"\xff{", None])
def test_corrupt_keychain_record_orphans_no_token(connected_computers, corrupt_content):
    a, _ = connected_computers
    record = a.settings.keychains.get_own_paths()[1]
    record.unlink() if corrupt_content is None else record.write_bytes(corrupt_content)
    assert a.can_call_tool()
    revoke_connection(a, "kosmos")
    assert a.fake_keychain == {}


@pytest.mark.parametrize("first", ["call", "start", "rotate", "revoke", "uninstall"])
def test_first_token_survives_deletion_of_all_records(create_computer, first):
    a = create_computer("a")
    a.connect()
    shutil.rmtree(a.settings.keychains.folder)
    {
        "call": a.can_call_tool,
        "start": create_keychain_cleanup_task(a),
        "rotate": lambda: a.rotate("partner"),
        "revoke": lambda: revoke_connection(a, "kosmos"),
        "uninstall": lambda: uninstall_user_data(a),
    }[first]()
    is_removed = first in ("revoke", "uninstall")
    assert (read_status(a).state, len(a.fake_keychain)) == (("not-set-up", 0) if is_removed else ("connected", 1))


@pytest.mark.parametrize("is_revoked", [False, True])
def test_reinstalled_computer_reads_keychain_only_at_first_start(create_computer, is_revoked):
    create_computer("before").connect()
    reinstalled = create_computer("after")
    if is_revoked:
        assert "or on this one before it was reinstalled" in revoke_connection(reinstalled, "kosmos").remaining_steps
    create_keychain_cleanup_task(reinstalled)()
    reinstalled.fake_keychain.read_count = 0
    create_keychain_cleanup_task(reinstalled)()
    assert reinstalled.fake_keychain.read_count == 0


def test_computer_with_alternating_names_finds_each_new_token(create_computer):
    create_computer("elsewhere").connect()
    at_home = create_computer("home")
    create_keychain_cleanup_task(at_home)()
    create_computer("work", at_home.fake_keychain).connect()
    create_keychain_cleanup_task(at_home)()
    assert read_status(at_home).state == "connected"
