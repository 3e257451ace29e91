import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QPushButton

from desktop.facade.presets import MATTER_PRESETS
from tests.ui.driver import (
    click_button,
    click_row,
    find_button,
    find_named_widget,
    find_visible_widgets,
    get_visible_text,
    wait_for_dialog,
    wait_for_text,
    wait_until,
)

RELEASE_FIELD_NAME = "Document or e-mail thread to release"


def read_rules(home):
    return home.settings.read().connection("kosmos").rules


def open_access_page(app):
    app.open("access")
    click_button(app.window, "Customise")
    wait_for_text(app.window, "Tools")
    return app.window


def find_undo_links(window):
    return [widget for widget in find_visible_widgets(window, QPushButton) if widget.text() == "Undo release"]


def submit_release(window, label, text):
    find_named_widget(window, RELEASE_FIELD_NAME).setText(text)
    click_button(window, label)


def test_release_and_undo_release(app, home, practice, set_rules):
    set_rules(blocked_documents=[7])
    window = open_access_page(app)
    wait_for_text(window, "even if it really is marked")
    for text in (f"{practice.kosmos.url}/case/documents/1042/view/?page=3", "\u200b doc:7.", "[thread 19aB3f]"):
        submit_release(window, "Release", text)
    wait_for_text(window, "E-mail thread 19aB3f")
    wait_for_text(window, "Released, but blocked")
    wait_for_text(window, practice.kosmos.data.documents[7].name)
    assert read_rules(home).released == {"doc:7", "doc:1042", "thread:19aB3f"}
    for name in (practice.kosmos.data.documents[7].name, "Document 1042", "E-mail thread 19aB3f"):
        click_button(window, f"Undo release {name}")
        wait_until(lambda name=name: not any(name in widget.accessibleName() for widget in find_undo_links(window)))
    assert not read_rules(home).released


@pytest.mark.parametrize(
    ("label", "text", "message"),
    [
        ("Release", "https://other.example/case/documents/7/", "That address is not at"),
        ("Release", "Engagement", "not a document or an e-mail thread"),
        ("Release", "thread", "not a document or an e-mail thread"),
    ],
)
def test_invalid_release_input_changes_no_rules(app, home, label, text, message):
    window = open_access_page(app)
    submit_release(window, label, text)
    wait_for_text(window, message)
    assert not read_rules(home).released


def test_enter_does_not_release(app, home):
    window = open_access_page(app)
    find_named_widget(window, RELEASE_FIELD_NAME).setText("7")
    QTest.keyClick(find_named_widget(window, RELEASE_FIELD_NAME), Qt.Key.Key_Return)
    click_button(window, "Witnesses")  # saves run in order, so this one completes after any release
    wait_until(lambda: read_rules(home).sections_off)
    assert not read_rules(home).released


def test_policy_disables_releasing_and_overrides_stored_releases(start_app, connect, set_policy, set_rules):
    connect()
    set_rules(released=["doc:7"])
    set_policy(organization="Finch IT", release_documents=False)
    window = open_access_page(start_app())
    wait_for_text(window, "Releasing is locked by Finch IT.")
    assert not find_undo_links(window)
    find_button(window, "Release", enabled=False)


def test_dependent_tool_is_disabled_with_its_cause(app):
    window = open_access_page(app)
    click_button(window, "Read a document")
    wait_for_text(window, "“Find a phrase in a document” is off along with “Read a document”")
    assert not find_button(window, "Find a phrase in a document", enabled=False).isChecked()
    click_button(window, "Read a document")
    assert find_button(window, "Find a phrase in a document").isChecked()
    assert "is off along with" not in get_visible_text(window)


def test_service_without_matters_has_no_restriction_cards(start_app, connect):
    connect("obscura")
    text = get_visible_text(open_access_page(start_app()))
    assert "Matter walls" not in text and "never-for-AI" not in text


def test_row_click_blocks_matter_after_previewing_effect(app, home):
    click_button(open_access_page(app), "Block matters")
    wait_for_text(picker := wait_for_dialog(app), "Nothing changes yet. It can see 14 of your 14")
    find_button(picker, "Save", enabled=False)
    click_row(picker.list, 1)
    wait_for_text(
        picker, "lose sight of “Alder v. Birch Properties”. It can see 13 of your 14 open matters. Trust is then"
    )
    assert not read_rules(home).blocked_matters
    click_button(picker, "Save")
    wait_until(lambda: read_rules(home).blocked_matters == {1})


@pytest.mark.parametrize(("key", "writes"), [(Qt.Key.Key_Return, "ask"), (Qt.Key.Key_Escape, "ask"), (None, "allow")])
def test_arrow_key_grants_no_access_until_confirmed(app, home, key, writes):
    window = open_access_page(app)
    (current := find_button(window, "Ask me first (recommended)")).setFocus()
    wait_until(current.hasFocus)
    QTest.keyClick(current, Qt.Key.Key_Right)
    wait_for_text(flow := wait_for_dialog(app), "without your seeing them")
    wait_until(current.isChecked)
    assert read_rules(home).writes == "ask"
    if key:
        QTest.keyClick(flow.focusWidget(), key)
    else:
        click_button(flow, "Allow it")
    wait_until(lambda: not app.dialogs)
    click_button(window, "Witnesses")  # saves are in order
    wait_until(lambda: read_rules(home).sections_off)
    assert read_rules(home).writes == writes


def test_preset_preserves_restrictions_and_enabling_money_prompts(app, home, set_rules):
    set_rules(blocked_matters=[2], tools_off=["add_task"])
    before = read_rules(home)
    for preset in MATTER_PRESETS:
        after = preset.apply_to_rules(before)
        assert (after.blocked_matters, after.tools_off) == ({2}, {"add_task"})
    window = open_access_page(app)
    click_button(window, "Ask me first, and hide money")
    wait_for_text(window, "money hidden")
    click_button(window, "Ask me first (recommended)")
    wait_for_text(wait_for_dialog(app), "will see rates")
    assert not read_rules(home).money


def test_switches_are_initially_collapsed(app):
    app.open("access")
    wait_for_text(app.window, "Matter walls")
    assert "Witnesses" not in get_visible_text(app.window)


def test_blocked_matter_shows_name_source_and_link(start_app, connect, set_rules, set_policy, practice, opened_urls):
    connect()
    set_rules(blocked_matters=[2])
    set_policy(organization="Finch IT", blocked_matters=[1003])
    window, name = open_access_page(start_app()), practice.kosmos.data.matters[2].name
    wait_for_text(window, f"{name}\nSet by you")
    wait_for_text(window, "Matter 1003\nKosmos lists no matter with this number for you.")
    wait_for_text(window, "right one.\nSet by Finch IT")
    click_button(window, f"Open {name}")
    assert wait_until(lambda: opened_urls) == [f"{practice.kosmos.url}/matters/2"]
