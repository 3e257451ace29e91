"""The window's prompt for a sign-in that belongs, or may belong, to another user."""

import threading

import pytest

from tests.ui.driver import click_button, paste_text, trigger_more_action, wait_for_dialog, wait_for_text, wait_until


@pytest.fixture
def sign_in_again(start_app, sign_in, practice, opened_urls):
    """Start from the paralegal's sign-in, and return the dialog once `user` has consented in the browser."""

    def sign_in_again(user):
        sign_in("paralegal")
        app = start_app()
        trigger_more_action(app, "Sign in again")
        click_button(wait_for_dialog(app), "Sign in")
        threading.Thread(target=practice.kosmos.consent, args=(wait_until(lambda: opened_urls)[0], user)).start()
        return wait_for_dialog(app)

    return sign_in_again


def list_grant_users(practice):
    return [grant.user for grant in practice.kosmos.oauth.connections.values()]


@pytest.mark.parametrize(("answer", "expected_user"), [("Cancel", "paralegal"), ("Use it", "partner")])
def test_other_user_sign_in_is_revoked_unless_accepted(sign_in_again, home, practice, data, answer, expected_user):
    flow = sign_in_again("partner")
    wait_for_text(flow, "Use someone else's sign-in?")
    click_button(flow, answer)
    wait_until(lambda: list_grant_users(practice) == [expected_user])
    assert home.settings.read().connection("kosmos").abilities.user == data.users[expected_user].name


@pytest.mark.parametrize(("answer", "log_detail"), [("Yes", "same person"), ("No", "other person")])
def test_unknown_user_prompts_and_answer_is_logged(sign_in_again, home, data, answer, log_detail):
    data.tasks.clear()
    data.charges.clear()
    flow = sign_in_again("paralegal")
    wait_for_text(flow, "Is this the same person?")
    click_button(flow, answer)
    wait_for_text(flow, "Sign-in replaced")
    assert home.activity.rows()[0].detail.startswith(log_detail)


def test_reconnecting_as_other_user_prompts(start_app, connect, home, practice):
    connect()
    flow = start_app().window.begin_set_up()
    paste_text(flow, f"KOSMOS_URL={practice.kosmos.url} KOSMOS_TOKEN={practice.kosmos.token('partner')}")
    click_button(flow, "Continue")
    wait_for_text(flow, "accepts your token")
    click_button(flow, "Connect")
    wait_for_text(flow, "Use someone else's token?")
    assert home.settings.read().connection("kosmos").abilities.user == "Sam Teasel"
    click_button(flow, "Use it")
    wait_for_text(flow, "Connected.")
    assert home.settings.read().connection("kosmos").abilities.user == "Ruth Larkspur"
