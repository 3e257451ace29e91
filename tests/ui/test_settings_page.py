from PySide6.QtTest import QTest

from desktop.core.network.route import resolve_routes
from tests.ui.driver import click_button, find_named_widget, get_visible_text, wait_for_text, wait_until

URL = "https://kosmos.firm.test"


def enter_login(window, password):
    click_button(window, "Enter password")
    QTest.keyClicks(find_named_widget(window, "Proxy user name"), "pat")
    QTest.keyClicks(find_named_widget(window, "Proxy password"), password)
    assert "CANARY" not in get_visible_text(window)
    click_button(window, "Save password")


def open_settings_page(app):
    app.open("settings")
    return app.window


def test_password_is_saved_for_displayed_proxy_and_can_be_deleted(app, home):
    window = open_settings_page(app)
    QTest.keyClicks(find_named_widget(window, "Proxy"), "proxy.firm.test:8080")
    enter_login(window, "CANARY")
    wait_for_text(window, "Kept in this computer's keychain.")
    (route,) = resolve_routes(URL, home.get_network())
    assert (route.proxy, route.login) == ("http://proxy.firm.test:8080", ("pat", "CANARY"))
    click_button(window, "Enter password")
    assert find_named_widget(window, "Proxy password").text() == ""
    click_button(window, "Forget")
    wait_for_text(window, "None. Most proxies need none.")
    assert resolve_routes(URL, home.get_network())[0].login is None


def test_policy_locked_proxy_accepts_user_password(start_app, connect, home, set_policy):
    connect()
    set_policy(proxy="proxy.firm.test:8080")
    enter_login(open_settings_page(start_app()), "CANARY")
    wait_until(lambda: resolve_routes(URL, home.get_network())[0].login == ("pat", "CANARY"))
    assert home.settings.read().proxy == ""


def test_password_without_proxy_is_rejected(app, home):
    window = open_settings_page(app)
    QTest.keyClicks(find_named_widget(window, "Proxy"), "Direct")
    enter_login(window, "CANARY")
    wait_for_text(window, "No proxy is in use")
    assert (home.get_network().proxy, home.get_network().login_id) == ("direct", "")
