import time

import pytest
from msgspec.structs import replace

from desktop.core.state import token_age as ages
from desktop.core.state.settings import Connection
from desktop.core.state.token_age import record_token, token_age

DAY_SECONDS = 86_400
TOKEN = "an-invented-token-of-forty-characters-00"


def build_connection(days_ago, secret_id="first"):
    return Connection(
        "kosmos", "kosmos", "https://k.example.com", secret_id, connected_at=time.time() - days_ago * DAY_SECONDS
    )


@pytest.mark.parametrize(("days", "is_overdue"), [(89.9, False), (90.1, True), (-3, False)])
def test_a_token_is_overdue_once_its_days_have_passed(home, set_policy, days, is_overdue):
    assert not token_age(home, build_connection(days)).is_overdue
    set_policy(max_token_days=90)
    age = token_age(home, build_connection(days))
    assert (age.days, age.is_overdue) == (max(0, int(days)), is_overdue)


def test_oauth_connection_has_no_token_age(home):
    assert token_age(home, replace(build_connection(400), signed_in=True)) is None


def test_only_another_token_resets_the_age(home):
    for connection, token, days in (
        (build_connection(100), TOKEN, 100),
        (build_connection(0, "again"), TOKEN, 100),
        (build_connection(0, "new"), TOKEN[::-1], 0),
        (build_connection(0, "back"), TOKEN, 100),
    ):
        record_token(home, connection, token)
        assert token_age(home, connection).days == days
    assert TOKEN not in (home.state_directory / ages.FILE_NAME).read_text()


def test_token_without_timestamp_ages_from_first_observation(home, monkeypatch):
    old, later = replace(build_connection(0), connected_at=0), time.time() + 30.5 * DAY_SECONDS
    assert token_age(home, old).days == 0
    monkeypatch.setattr(time, "time", lambda: later)
    assert token_age(home, old).days == 30
    record_token(home, old, TOKEN)
    record_token(home, build_connection(0, "again"), TOKEN)
    assert token_age(home, build_connection(0, "again")).days == 30


def test_corrupt_age_file_falls_back_to_connected_at(home):
    (home.state_directory / ages.FILE_NAME).write_bytes(b"\xff{")
    assert token_age(home, build_connection(5)).days == 5
