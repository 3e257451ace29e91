"""The fleet view lists a bypass exactly once, and does not let it hide another problem."""

import time

import pytest
from msgspec import to_builtins

from desktop.facade.fleet import read_fleet
from desktop.facade.reporting import build_local_state
from tests.support.fleet import write_computer_report

BYPASS_PROBLEM = "Claude has a way round Casekey: kosmos."
TOKEN_PROBLEM = "Kosmos at https://kosmos.example refused the token."


def test_current_report_stores_the_bypass_only_as_data(home, practice, connect, claude_file, tmp_path):
    connect()
    claude_file.write_text("{" + practice.kosmos.block() + "}")
    state = build_local_state(home)
    assert (state.state, state.problem, state.bypasses) == ("attention", "", ("kosmos",))
    write_computer_report(tmp_path, "ana", **to_builtins(state) | {"time": time.time()})
    assert read_fleet(tmp_path)[0].problems == [BYPASS_PROBLEM]


@pytest.mark.parametrize(
    ("stored_problem", "expected_problems"),
    [
        ("Claude has a way round Casekey: the older set-up “kosmos”.", [BYPASS_PROBLEM]),
        ("Other wording about “kosmos”.", [BYPASS_PROBLEM]),
        (TOKEN_PROBLEM, [BYPASS_PROBLEM, TOKEN_PROBLEM]),
    ],
    ids=["version 0.2.0", "reworded", "unrelated problem"],
)
def test_stored_problem_is_listed_unless_it_repeats_the_bypass(tmp_path, stored_problem, expected_problems):
    write_computer_report(tmp_path, "ana", state="attention", problem=stored_problem, bypasses=["kosmos"])
    assert read_fleet(tmp_path)[0].problems == expected_problems
