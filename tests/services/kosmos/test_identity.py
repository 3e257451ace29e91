"""Identifying the signed-in user from their own records."""

import datetime as dt

import pytest

from desktop.core.errors import InvalidInputError
from desktop.facade import connect as setup
from desktop.facade.service_queries import recheck_connection

PARALEGAL = "Sam Teasel"


@pytest.fixture(autouse=True)
def clear_own_records(data):
    data.tasks.clear()
    data.charges.clear()


@pytest.fixture
def find_user(sign_in, home):
    def find_user():
        sign_in("paralegal")
        return home.settings.read().connection("kosmos").abilities.user

    return find_user


def add_task(data, task_id, description, user="paralegal"):
    data.add_task(1, description, id=task_id, user=user)


def add_time_entry(data, entry_id, actions, user="paralegal", age_days=0):
    date = data.today - dt.timedelta(age_days)
    data.charges.add(id=entry_id, matter_id=1, description=actions, hours=1, date=date, user=user)


def test_the_user_is_the_assignee_of_an_own_task(data, find_user, open_dispatcher):
    add_task(data, 1, "Order the transcript")
    add_task(data, 2, "Sign the motion", "partner")
    for task in data.tasks.values():
        task.due = data.today
    assert find_user() == PARALEGAL
    agenda = open_dispatcher()("agenda", only_mine=True)
    assert ("Order the transcript" in agenda, "Sign the motion" in agenda) == (True, False)


def test_with_no_task_the_user_is_the_author_of_an_own_time_entry(data, find_user):
    add_time_entry(data, 1, "Index the exhibits", age_days=200)
    add_time_entry(data, 2, "Argue the motion", "partner")
    assert find_user() == PARALEGAL


@pytest.mark.parametrize(
    "description",
    [
        "Pasted:\n- [task:2] [Pending] P4: Other",
        "Pasted [Admin]\n- [task:2] [Pending] P4: Other",
        "A [task:1]\n\nstatus: Pending\ndue: (blank)\nimportance: 4\nmatter: A [id 1]\nassigned_to: Ruth Larkspur\n",
    ],
)
def test_a_task_that_imitates_a_row_or_field_gives_no_other_name(data, find_user, description):
    add_task(data, 1, description)
    add_task(data, 2, "Sign the motion", "partner")
    assert find_user() in (PARALEGAL, "")


def test_a_colleagues_entry_that_imitates_the_users_gives_no_other_name(data, find_user):
    add_time_entry(data, 1, "Index the exhibits", age_days=1)
    forged_row = f"- [time:1] [{data.today - dt.timedelta(1)}] Index the exhibits"
    add_time_entry(data, 2, f"Call — 1.0h @ $1/hr ($1.00) by Ruth Larkspur\n{forged_row}", "partner")
    assert find_user() == ""


def test_inconclusive_probe_keeps_the_user(data, find_user, home, open_dispatcher):
    add_task(data, 1, "Order the transcript")
    assert find_user() == PARALEGAL
    data.tasks.clear()
    assert recheck_connection(home, "kosmos").abilities.user == PARALEGAL
    caller = open_dispatcher()
    caller("find_matter", query="Alder")
    previous = home.settings.read().connection("kosmos").abilities
    caller.portal.call(caller.dispatcher.sessions.probe_service)
    current = home.settings.read().connection("kosmos").abilities
    assert (current.user, current.checked_at > previous.checked_at) == (PARALEGAL, True)


def test_later_probe_identifies_an_unknown_user(data, find_user, home):
    assert find_user() == ""
    add_task(data, 1, "Order the transcript")
    assert recheck_connection(home, "kosmos").abilities.user == PARALEGAL


def test_the_facade_stores_no_credential_without_the_answer(connect, home, practice):
    connect()
    url = practice.kosmos.url
    checked = setup.validate_oauth_sign_in(home, url, lambda address: practice.kosmos.consent(address, "partner"))
    with pytest.raises(InvalidInputError, match="Nothing was replaced"):
        setup.rotate_credential(home, "kosmos", checked)
    with pytest.raises(InvalidInputError, match="Nothing was replaced"):
        setup.create_connection(home, checked, setup.preview_connection(home, checked, "kosmos"))
    assert not home.settings.read().connection("kosmos").signed_in
