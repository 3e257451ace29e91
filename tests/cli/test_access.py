"""The access command, run in-process so that the patched policy applies."""

import pytest

from desktop.core.access.rules import Rules
from desktop.facade.service_queries import find_matters
from desktop.main import main


@pytest.fixture
def run_access(home, connect, capsys):
    """A function that runs the command and returns its exit code and output lines."""
    connect()

    def run_access(*arguments, name="kosmos"):
        try:
            exit_code = main(["--home", str(home.state_directory), "access", name, *arguments])
        except SystemExit as exit_error:
            exit_code = exit_error.code
        return exit_code, "".join(capsys.readouterr()).splitlines()

    return run_access


def read_rules(home, name="kosmos"):
    return home.settings.read().connection(name).rules


@pytest.mark.parametrize("key", ["19aB", "thread:19aB", " [thread 19aB]", "Thread:19aB.", "\u200b19aB"])
def test_release_and_unrelease_normalize_thread_keys(run_access, home, key):
    assert "Released: doc:7, thread:19aB" in run_access("--release-document", "7", "--release-thread", key)[1]
    assert read_rules(home).released == {"doc:7", "thread:19aB"}
    assert "Released: none" in run_access("--unrelease-document", "7", "--unrelease-thread", key)[1]


@pytest.mark.parametrize("key", ["", "doc:7", "two words", "thread", "../x", "a\0b"])
def test_invalid_thread_key_is_a_usage_error(run_access, home, key):
    assert run_access("--release-thread", key)[0] == 2
    assert not read_rules(home).released


def test_policy_denies_release_but_allows_unrelease(run_access, home, set_policy):
    run_access("--release-document", "7")
    set_policy(organization="Finch IT", release_documents=False)
    assert "Released: none (set by Finch IT)" in run_access()[1]
    exit_code, lines = run_access("--release-document", "8", "--money", "off")
    assert (exit_code, "Releasing is locked by Finch IT." in lines[0]) == (1, True)
    assert (read_rules(home).released, read_rules(home).money) == ({"doc:7"}, True)
    assert run_access("--unrelease-document", "7")[0] == 0
    assert not read_rules(home).released


def test_release_fails_for_a_service_without_matters(run_access, home, connect):
    assert run_access("--release-document", "7", name=connect("obscura"))[0] == 1
    assert not read_rules(home, "obscura").released
    assert [line.split(":")[0] for line in run_access(name="obscura")[1]] == ["Changes", "Tools off", "Local endpoint"]


def test_dependent_tool_is_listed_with_its_disabled_dependency(run_access):
    lines = run_access("--tool-off", "read_document")[1]
    assert {"find_in_document (repeats read_document)", "read_document"} <= set(lines[2].split(", "))


def test_each_option_sets_and_reverts_its_rule(run_access, home):
    restricting_flags = (
        "--writes off --money off --tool-off add_task --section-off emails --block-matter 10 --block-matter 9"
    )
    assert run_access(*restricting_flags.split(), "--only-matter", "3", "--block-document", "4")[1][:9] == [
        "Changes: off",
        "Money: off",
        "Tools off: add_task, add_tasks (repeats add_task)",
        "Sections off: emails",
        "Matters blocked: 9, 10",
        "Matters allowed: 3",
        "Documents blocked: 4",
        "Released: none",
        "Local endpoint: off",
    ]
    assert "Matters allowed: 3, 5" in run_access("--only-matter", "5")[1]
    assert "Matters allowed: 6" in run_access("--only-matter", "6", "--all-matters")[1]
    reverting_flags = (
        "--writes ask --money on --tool-on add_task --section-on emails --unblock-matter 10 --unblock-matter 9"
    )
    assert "Matters allowed: all" in run_access(*reverting_flags.split(), "--all-matters", "--unblock-document", "4")[1]
    assert read_rules(home) == Rules()


def test_stricter_of_two_conflicting_options_applies(run_access, home):
    run_access("--block-matter", "1", "--unblock-matter", "1", "--tool-off", "add_task", "--tool-on", "add_task")
    run_access("--block-document", "2", "--unblock-document", "2", "--section-off", "trust", "--section-on", "trust")
    run_access("--unrelease-document", "3", "--release-document", "3")
    assert read_rules(home) == Rules("ask", True, {"add_task"}, {"trust"}, blocked_matters={1}, blocked_documents={2})


def test_unknown_tool_leaves_rules_unchanged(run_access, home):
    assert run_access("--writes", "off", "--tool-off", "add_tsk")[0] == 1
    assert read_rules(home) == Rules()


def test_each_limit_is_printed_with_its_source(run_access, set_policy):
    set_policy(organization="Finch IT", blocked_matters=[1003], only_matters=[1, 2], tools_off="add_task", writes="ask")
    user_flags = "--block-matter 2 --only-matter 1 --only-matter 3 --tool-off add_fact --writes off --block-document 4"
    assert {
        "Changes: off (set by you)",
        "Matters blocked: 2 (set by you); 1003 (set by Finch IT)",
        "Matters allowed: 1, which is on both lists: 1, 3 (set by you); 1, 2 (set by Finch IT)",
        "Tools off: add_fact, add_facts (repeats add_fact) (set by you); "
        "add_task, add_tasks (repeats add_task) (set by Finch IT)",
        "Documents blocked: 4",
    } <= set(run_access(*user_flags.split())[1])
    assert "Matters blocked: 1003 (set by Finch IT)" in run_access("--block-matter", "1003", "--unblock-matter", "2")[1]


def test_blocked_matter_id_is_printed_with_its_name_or_a_warning(run_access, home):
    exit_code, lines = run_access("--block-matter", "2", "--block-matter", "1003")
    assert (exit_code, lines[-2]) == (0, f"Matter 2: {find_matters(home, 'kosmos')[2]}")
    assert "has the id 1003," in lines[-1]
