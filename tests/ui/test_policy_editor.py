import re

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from desktop import RESOURCES
from desktop.facade.policy import get_policy_keys, open_draft
from desktop.facade.registration import build_host_snippet
from desktop.facade.service_queries import find_matters
from desktop.facade.types import INSTRUCTIONS_BY_HOST
from tests.ui.driver import (
    click_button,
    find_button,
    find_named_widget,
    get_visible_text,
    wait_for_dialog,
    wait_for_text,
    wait_until,
)

EXAMPLE_POLICY_FILE = RESOURCES / "policy" / "policy.json"


def open_policy_editor(app):
    app.open("admin")
    tabs = find_named_widget(app.window, "Sections")
    tabs.setCurrentIndex([tabs.tabText(index) for index in range(tabs.count())].index("Policy"))
    find_button(app.window, "Review and save")
    return app.window


def enter_picker_value(window, name, text):
    QTest.keyClicks(find_named_widget(window, name), text)
    QTest.keyClick(find_named_widget(window, name), Qt.Key.Key_Return)


@pytest.fixture
def save_policy(pick_file, tmp_path):
    """Return a function that exports the draft and returns the saved file's values."""

    def save_policy(app, system="Linux (JSON)", suffix="json"):
        file = pick_file(tmp_path / f"saved.{suffix}")
        click_button(app.window, "Review and save")
        find_named_widget(wait_for_dialog(app), "Format").setCurrentText(system)
        click_button(wait_for_dialog(app), "Save as")
        click_button(wait_for_dialog(app), "Done")
        wait_until(lambda: not app.dialogs)
        saved = open_draft(app.home, file)
        assert not saved.mistakes
        return saved.values

    return save_policy


def test_policy_is_exported_without_connections(start_app, home, save_policy):
    app = start_app()
    window = open_policy_editor(app)
    for key in get_policy_keys(home).values():
        assert key.title in get_visible_text(window)
    assert save_policy(app) == {}
    QTest.keyClicks(find_named_widget(window, "Who manages Casekey"), "Finch IT")
    find_named_widget(window, "Allowed assistants").setCurrentText("Claude only")
    find_button(window, "Allow financial data").click()
    enter_picker_value(window, "Blocked matters", "7, 12")
    assert save_policy(app, "Windows (.reg)", "reg") == {
        "organization": "Finch IT",
        "allowed_clients": ["claude-ai", "claude-code", "local-agent-mode-*"],
        "money": False,
        "blocked_matters": [7, 12],
    }
    assert not home.read_policy().source


@pytest.mark.parametrize("title", ["Blocked matters", "Blocked documents"])
def test_id_with_thousands_separator_is_validation_error(start_app, title):
    app = start_app()
    enter_picker_value(open_policy_editor(app), title, "1,204")
    wait_for_text(app.window, '"1,204" is ambiguous')
    click_button(app.window, "Review and save")
    assert not app.dialogs


def test_per_user_matter_restriction_is_selected_by_name(app, home, save_policy):
    name = find_matters(home, "kosmos")[2]
    click_button(open_policy_editor(app), "Add a person")
    QTest.keyClicks(find_named_widget(wait_for_dialog(app), "Sign-in name"), "FIRM\\Sam")
    wait_until(lambda: "name" in find_named_widget(wait_for_dialog(app), "Blocked matters").placeholderText())
    find_named_widget(wait_for_dialog(app), "Blocked matters").setFocus()
    find_named_widget(wait_for_dialog(app), "Blocked matters").setText(name.lower())  # not committed with Enter
    wait_until(wait_for_dialog(app).isActiveWindow)
    click_button(wait_for_dialog(app), "Keep")
    wait_for_text(app.window, f"Matters blocked: 2 ({name})")
    click_button(app.window, "Review and save")
    wait_for_text(wait_for_dialog(app), "needs Casekey 0.2.0")
    assert name not in get_visible_text(wait_for_dialog(app))
    find_named_widget(wait_for_dialog(app), "Person").setCurrentText("sam")
    wait_for_text(wait_for_dialog(app), name)
    click_button(wait_for_dialog(app), "Back")
    assert save_policy(app) == {"people": {"sam": {"blocked_matters": [2]}}}


@pytest.mark.parametrize("input_device", ["mouse", "keyboard"])
def test_completion_selects_matter_and_unchecking_removes_it(app, save_policy, input_device):
    entry = find_named_widget(open_policy_editor(app), "Blocked matters")
    wait_until(lambda: "name" in entry.placeholderText())
    entry.setFocus()
    QTest.keyClicks(entry, "hawthorn")
    popup = entry.completer().popup()
    wait_until(popup.isVisible)
    first = popup.model().index(0, 0).data()
    if input_device == "mouse":
        QTest.mouseClick(
            popup.viewport(), Qt.MouseButton.LeftButton, pos=popup.visualRect(popup.model().index(0, 0)).center()
        )
    else:
        QTest.keyClick(popup, Qt.Key.Key_Down)
        QTest.keyClick(popup, Qt.Key.Key_Return)
    selected_list = find_named_widget(app.window, "Blocked matters: chosen")
    (number,) = save_policy(app)["blocked_matters"]
    assert re.fullmatch(rf"Hawthorn .*\(no\. {number}\)", first)
    selected_list.item(0).setCheckState(Qt.CheckState.Unchecked)
    assert save_policy(app) == {}


def test_fleet_tab_is_available_without_connections(start_app):
    tabs = find_named_widget(open_policy_editor(start_app()), "Sections")
    tabs.setCurrentIndex(tabs.count() - 1)
    find_button(tabs.window(), "Choose folder")


def test_errors_and_unknown_ids_show_inline_and_errors_block_export(app):
    window = open_policy_editor(app)
    enter_picker_value(window, "Blocked matters", "1003")
    wait_for_text(window, "has the id 1003,")
    QTest.keyClicks(find_named_widget(window, "Days to keep activity"), "soon")
    enter_picker_value(window, "Sections that are off", "no such")
    wait_for_text(window, "must be a whole number")
    wait_for_text(window, 'cannot be "no"')
    click_button(window, "Review and save")
    assert not app.dialogs


def test_opened_policy_round_trips_unchanged(start_app, home, pick_file, save_policy):
    app = start_app()
    window = open_policy_editor(app)
    pick_file(EXAMPLE_POLICY_FILE)
    click_button(window, "Open…")
    wait_for_text(window, "From policy.json")
    assert save_policy(app, "macOS (.mobileconfig)", "mobileconfig") == open_draft(home, EXAMPLE_POLICY_FILE).values


def test_editor_loads_active_policy_and_reports_omitted_keys(start_app, set_policy, pick_file, save_policy, tmp_path):
    set_policy(only_matters=[], blocked_maters=[1], people={"kim": {"money": False}})
    app = start_app()
    window = open_policy_editor(app)
    wait_for_text(window, 'Did you mean "blocked_matters"')
    pick_file(tmp_path / "letter.json").write_text("Dear all")
    click_button(window, "Open…")
    wait_for_text(window, "not valid JSON")
    assert save_policy(app) == {"only_matters": [], "people": {"kim": {"money": False}}}


def test_every_host_has_a_snippet(app, home):
    app.open("admin")
    hosts = find_named_widget(app.window, "Assistant")
    for index, host in enumerate(INSTRUCTIONS_BY_HOST):
        hosts.setCurrentIndex(index)
        wait_for_text(app.window, INSTRUCTIONS_BY_HOST[host])
        click_button(app.window, f"Copy {hosts.currentText()}")
        assert QApplication.clipboard().text() == build_host_snippet(home, "kosmos", host)
