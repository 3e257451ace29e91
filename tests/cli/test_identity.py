"""Replacing a connection's credential with one that is, or may be, another person's."""

import io
import threading

import pytest

from desktop.core.state.secrets import read_secret
from desktop.core.state.settings import Capabilities
from desktop.main import main

PARALEGAL, PARTNER = "Sam Teasel", "Ruth Larkspur"
TRANSITIONS = [("token", "sign-in"), ("sign-in", "sign-in"), ("sign-in", "token"), ("token", "token")]


@pytest.fixture
def run_command(home, practice, monkeypatch, capsys):
    """Run connect or rotate with `user`'s token or sign-in. Returns the exit code and the error output."""

    def run_command(command, credential, user, *flags, terminal_answer=None):
        def open_in_browser(url):
            threading.Thread(target=practice.kosmos.consent, args=(url, user)).start()

        stdin = io.TextIOWrapper(
            io.BytesIO(practice.kosmos.rotate(user).encode() if credential == "token" else b""), "utf-8"
        )
        if terminal_answer:
            monkeypatch.setattr(stdin, "isatty", lambda: True)
            monkeypatch.setattr("builtins.input", lambda _: terminal_answer)
        monkeypatch.setattr("sys.stdin", stdin)
        monkeypatch.setattr("desktop.facade.profile.open_in_browser", open_in_browser)
        arguments = ["--home", str(home.state_directory), command, "kosmos", *flags]
        arguments += ["--name", "kosmos", "--url", practice.kosmos.url] if command == "connect" else []
        exit_code = main(arguments + ["--sign-in"] * (credential == "sign-in"))
        return exit_code, capsys.readouterr().err

    return run_command


@pytest.fixture
def connect_paralegal(connect, sign_in):
    return lambda credential: connect() if credential == "token" else sign_in("paralegal")


@pytest.fixture
def hide_users(data):
    """Remove the records from which a sign-in's user can be learned."""
    data.tasks.clear()
    data.charges.clear()


def get_connection(home):
    return home.settings.read().connection("kosmos")


def list_grant_users(practice):
    return [grant.user for grant in practice.kosmos.oauth.connections.values()]


@pytest.mark.parametrize("command", ["rotate", "connect"])
@pytest.mark.parametrize(("old_credential", "new_credential"), TRANSITIONS)
def test_other_users_credential_is_rejected(
    run_command, connect_paralegal, home, practice, command, old_credential, new_credential
):
    connect_paralegal(old_credential)
    secret = read_secret(home, get_connection(home))
    for flags in ([], ["--same-person"]):
        exit_code, errors = run_command(command, new_credential, "partner", *flags)
        assert (exit_code, f"is {PARTNER}'s" in errors, f"is {PARALEGAL}'s" in errors) == (1, True, True)
        assert read_secret(home, get_connection(home)) == secret
        assert list_grant_users(practice) == ["paralegal"] * (old_credential == "sign-in")


@pytest.mark.parametrize(("old_credential", "new_credential"), TRANSITIONS)
def test_other_person_flag_accepts_the_credential_and_is_logged(
    run_command, connect_paralegal, home, old_credential, new_credential
):
    connect_paralegal(old_credential)
    assert run_command("rotate", new_credential, "partner", "--other-person")[0] == 0
    assert get_connection(home).abilities.user == PARTNER
    assert home.activity.rows()[0].detail == "other person, accepted by the user"


@pytest.mark.parametrize(("old_credential", "new_credential"), TRANSITIONS)
def test_same_user_needs_no_confirmation_regardless_of_capitalization(
    run_command, connect_paralegal, home, data, old_credential, new_credential
):
    data.users["paralegal"].name = "Sam McTeasel"
    connect_paralegal(old_credential)
    assert run_command("rotate", new_credential, "paralegal")[0] == 0
    assert (get_connection(home).signed_in, home.activity.rows()[0].detail) == (new_credential == "sign-in", "")


def test_stored_sign_in_without_user_is_probed_before_comparison(run_command, sign_in, home):
    sign_in("paralegal")
    home.settings.update_if_token_unchanged(
        get_connection(home), abilities=Capabilities(tools=get_connection(home).abilities.tools)
    )
    exit_code, errors = run_command("rotate", "sign-in", "partner", "--same-person")
    assert (exit_code, f"is {PARALEGAL}'s" in errors) == (1, True)


@pytest.mark.usefixtures("hide_users")
@pytest.mark.parametrize(("old_credential", "new_credential"), TRANSITIONS[:3])
def test_unknown_user_needs_confirmation(
    run_command, connect_paralegal, home, practice, old_credential, new_credential
):
    connect_paralegal(old_credential)
    exit_code, errors = run_command("rotate", new_credential, "paralegal")
    assert (exit_code, "--same-person" in errors) == (1, True)
    assert list_grant_users(practice) == ["paralegal"] * (old_credential == "sign-in")
    assert run_command("rotate", new_credential, "paralegal", "--same-person")[0] == 0
    assert get_connection(home).abilities.user == (PARALEGAL if "token" in (old_credential, new_credential) else "")
    assert home.activity.rows()[0].detail == "same person, confirmed only by the user"


@pytest.mark.usefixtures("hide_users")
def test_unknown_other_user_does_not_inherit_the_previous_name(run_command, connect, home):
    connect()
    assert run_command("rotate", "sign-in", "partner", "--other-person")[0] == 0
    assert get_connection(home).abilities.user == ""


@pytest.mark.usefixtures("hide_users")
@pytest.mark.parametrize(("answer", "expected_exit_code"), [("y", 0), ("n", 1)])
def test_terminal_prompts_for_confirmation(run_command, connect, home, answer, expected_exit_code):
    connect()
    assert run_command("rotate", "sign-in", "paralegal", terminal_answer=answer)[0] == expected_exit_code
    assert get_connection(home).signed_in == (answer == "y")
