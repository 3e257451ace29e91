import pytest

from desktop.core.state.endpoint import find_key
from desktop.facade.endpoint import get_endpoint_url, set_endpoint
from desktop.main import main


@pytest.fixture
def run_keys(home, capsys):
    def run_command(*arguments):
        exit_code = main(["keys", *arguments, "--home", str(home.state_directory)])
        return exit_code, *capsys.readouterr()

    return run_command


def read_connection(home, name="kosmos"):
    return home.settings.read().connection(name)


def test_key_is_printed_once_then_listed_and_revoked(home, connect, run_keys):
    set_endpoint(home, connect(), True)
    exit_code, output, errors = run_keys("issue", "Night agent", "--read-only")
    secret = output.strip()
    assert exit_code == 0 and get_endpoint_url(home, read_connection(home)) in errors
    assert find_key(read_connection(home), secret).read_only

    listing = run_keys("list")[1]
    assert all(value in listing.splitlines()[1] for value in ("kosmos", "Night agent", "read-only", "never"))
    assert secret not in listing + errors + home.settings.path.read_text(encoding="utf-8")

    assert run_keys("revoke", " night\u00a0AGENT ")[0] == 0
    assert find_key(read_connection(home), secret) is None
    assert run_keys("list")[1] == "There are no keys.\n"
    logged_details = [row.detail for row in home.activity.rows() if row.action == "key"]
    assert logged_details == ["revoked Night agent", "issued Night agent (read-only)"]


def test_issue_with_endpoint_disabled_prints_the_enable_command(connect, run_keys):
    connect()
    assert "casekey access kosmos --endpoint on" in run_keys("issue", "Agent")[2]


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (("issue", "agent "), "already a key"),
        (("issue", "  "), "needs a name"),
        (("issue", "x" * 61), "needs a name"),
        (("issue", "red\x1b[31m"), "needs a name"),
        (("revoke", "Other"), "The keys are: Agent."),
        (("revoke", "Agent", "--connection", "other"), "no connection of that name"),
    ],
)
def test_invalid_input_is_reported_and_changes_nothing(home, connect, run_keys, arguments, expected_error):
    connect()
    run_keys("issue", "Agent")
    original_connection = read_connection(home)
    exit_code, output, errors = run_keys(*arguments)
    assert (exit_code, output) == (1, "") and expected_error in errors
    assert read_connection(home) == original_connection


def test_connection_flag_is_required_with_several_connections(home, connect, run_keys):
    assert "Nothing is connected" in run_keys("issue", "Agent")[2]
    connect(), connect("obscura")
    assert "--connection" in run_keys("issue", "Agent")[2]
    assert run_keys("issue", "Agent", "--connection", "obscura")[0] == 0
    assert (len(read_connection(home).endpoint_keys), len(read_connection(home, "obscura").endpoint_keys)) == (0, 1)
    assert "obscura" in run_keys("list")[1]
    assert "Agent" not in run_keys("list", "--connection", "kosmos")[1]


def test_policy_denies_issue_but_allows_revoke(connect, run_keys, set_policy):
    connect()
    run_keys("issue", "Agent")
    set_policy(local_endpoint=False)
    assert run_keys("issue", "Other")[:2] == (1, "")
    assert run_keys("revoke", "Agent")[0] == 0


def test_keys_persist_after_token_replacement(home, connect, run_keys):
    connect()
    secret = run_keys("issue", "Agent")[1].strip()
    connect(user="partner")
    assert find_key(read_connection(home), secret)
