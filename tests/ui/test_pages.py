import csv
import json

import httpx
import pytest
from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel

from desktop.core.access.rules import Rules
from desktop.core.access.tools import SELF_TEST_CLIENT_NAME
from desktop.core.state.activity import Event
from desktop.ui.window import PAGES
from tests.ui.driver import (
    click_button,
    find_button,
    find_named_widget,
    find_visible_widgets,
    get_visible_text,
    process_events,
    trigger_more_action,
    wait_for_dialog,
    wait_for_state,
    wait_for_text,
    wait_until,
)


def read_rules(home, name="kosmos"):
    return home.settings.read().connection(name).rules


def open_page(app, name):
    app.open(name)
    return app.window


def test_switches_are_saved_in_click_order(app, home):
    window = open_page(app, "access")
    for label in ("Customise", "Ask me first, and", "Read only", "Emails", "Add a task", "Witnesses", "Witnesses"):
        click_button(window, label)
    find_named_widget(window, "Document number").setText(" [doc:7] ")
    click_button(window, "Block")
    expected = Rules("off", False, frozenset({"add_task"}), frozenset({"emails"}), blocked_documents=frozenset({7}))
    wait_until(lambda: read_rules(home) == expected, lambda: read_rules(home))
    assert not find_button(window, "Ledger", enabled=False).isChecked()
    click_button(window, "Unblock")
    wait_until(lambda: not read_rules(home).blocked_documents)


def test_arrow_key_saves_write_mode(app, home):
    (current := find_button(open_page(app, "access"), "Ask me first (recommended)")).setFocus()
    wait_until(current.hasFocus)
    QTest.keyClick(current, Qt.Key.Key_Up)
    wait_until(lambda: read_rules(home).writes == "off")


def test_matter_is_blocked_from_list_of_five_thousand(app, home, monkeypatch):
    matters = {number: f"Client {number} v. <b>Other</b>" for number in range(1, 5001)}
    monkeypatch.setattr("desktop.ui.flows.matters.find_matters", lambda *_: matters)
    home.settings.update_connection(
        "kosmos", lambda connection: replace(connection, rules=Rules(blocked_matters=frozenset({9999})))
    )
    window = open_page(app, "access")
    wait_for_text(window, "cannot see 1 blocked matter.")
    click_button(window, "Block matters")
    picker = wait_for_dialog(app)
    wait_for_text(picker, "5,001 matters")
    QTest.keyClicks(picker.search, "client 4321")
    picker.list.setCurrentIndex(picker.list.model().index(0, 0))
    QTest.keyClick(picker.list, Qt.Key.Key_Space)
    wait_for_text(picker, "2 ticked")
    click_button(picker, "Save")
    wait_until(lambda: read_rules(home).blocked_matters == {4321, 9999})


def test_saving_deny_list_preserves_concurrent_edit(app, home, set_rules):
    click_button(open_page(app, "access"), "Block matters")
    wait_for_text(picker := wait_for_dialog(app), "14 matters")
    set_rules(blocked_matters=[5])
    QTest.keyClicks(picker.search, "maple")
    QTest.keyClick(picker.search, Qt.Key.Key_Return)
    assert picker.isVisible()
    QTest.keyClick(picker.focusWidget(), Qt.Key.Key_Space)
    click_button(picker, "Save")
    wait_until(lambda: read_rules(home).blocked_matters == {5, 9}, lambda: read_rules(home))


def test_document_is_blocked_by_url(app, home):
    window = open_page(app, "access")
    find_named_widget(window, "Document number").setText("https://kosmos.example/case/12/documents/")
    QTest.keyClick(find_named_widget(window, "Document number"), Qt.Key.Key_Return)
    wait_for_text(window, "That is not a document number.")
    find_named_widget(window, "Document number").setText("https://kosmos.example:8443/case/documents/1042/view/?page=3")
    QTest.keyClick(find_named_widget(window, "Document number"), Qt.Key.Key_Return)
    wait_until(lambda: read_rules(home).blocked_documents == {1042})


def test_activity_rows_are_formatted_and_fit_window_width(app, home, data):
    home.activity.record(Event("kosmos", "check", "allowed", SELF_TEST_CLIENT_NAME, detail="find_matter"))
    home.activity.record(Event("kosmos", "read_document", "allowed", "claude-ai", (1,), ("doc:1",), 4200, 85))
    home.activity.record(Event("kosmos", "read_matter", "denied", "<img src=x>"))
    activity = open_page(app, "activity").page
    wait_until(lambda: activity.model.rows)
    wait_until(
        lambda: all(name in activity.model.index(1, 2).data() for name in ("Alder", "Holly"))
    )  # fetched separately
    assert [[activity.model.index(row, column).data() for column in range(1, 5)] for row in (1, 2)] == [
        ["Read document", f"{data.documents[1].name}  ·  Alder v. Birch Properties", "Allowed", "Claude"],
        ["Connection tested", "", "Allowed", "Casekey"],
    ]
    hostile, read = (activity.model.index(row, 0).data(Qt.ItemDataRole.ToolTipRole) for row in (0, 1))
    assert "<img" not in hostile and "4,200 characters in 85 ms" in read
    process_events()
    # Qt's offscreen platform finds no fonts on Windows, and widths mean nothing without one.
    assert not activity.table.horizontalScrollBar().isVisible() or not QFontDatabase.families()


def test_allow_list_is_set_and_removed(app, home):
    window = open_page(app, "access")
    click_button(window, "Allow only some")
    wait_for_text(wait_for_dialog(app), "14 matters")
    wait_for_dialog(app).model.item(0).setCheckState(Qt.CheckState.Checked)
    click_button(wait_for_dialog(app), "Save")
    wait_for_text(window, "limited to 1 matter.")
    click_button(window, "Allow all")
    click_button(wait_for_dialog(app), "Allow it")
    wait_until(lambda: read_rules(home).only_matters is None)


def test_locked_controls_name_the_organization(start_app, connect, set_policy):
    connect()
    set_policy(organization="Finch IT", money=False, proxy="http://proxy.example.com:1", local_endpoint=False)
    app = start_app()
    click_button(open_page(app, "access"), "Customise")
    assert "Locked by Finch IT." in find_button(app.window, "Money", enabled=False).toolTip()
    for name, locked in (("settings", "Save proxy"), ("admin", "Serve these tools")):
        find_button(open_page(app, name), locked, enabled=False)
        wait_for_text(app.window, "Locked by Finch IT.")


def test_unknown_tool_is_disabled_until_checked(start_app, connect, home):
    connect("obscura")
    tool = {"name": "ask_archive", "title": "Ask & <b>see</b>", "description": "<img src=x>", "inputSchema": {}}
    connection = home.settings.read().connection("obscura")
    home.settings.update_if_token_unchanged(connection, abilities=replace(connection.abilities, tools=(tool,)))
    window = open_page(start_app(), "access")
    click_button(window, "Customise")
    switch = find_button(window, "Ask &&")
    assert not switch.isChecked() and "<img" not in switch.toolTip()
    switch.click()
    wait_until(lambda: read_rules(home, "obscura").new_tools_on == {"ask_archive"})


def test_project_instructions_are_copied_for_a_matter(app):
    trigger_more_action(app, "Copy instructions for a Claude Project")
    wait_for_text(wait_for_dialog(app), "14 matters")
    QTest.keyClicks(wait_for_dialog(app).search, "maple")
    click_button(wait_for_dialog(app), "Copy instructions")
    assert "“Maple Tile Lien” (matter_id 9)" in QApplication.clipboard().text()


def test_activity_paginates_polls_filters_and_exports(app, home, pick_file, tmp_path, monkeypatch):
    monkeypatch.setattr("desktop.ui.pages.activity.POLL_INTERVAL_MS", 20)
    for number in range(450):
        home.activity.record(Event("kosmos", "read_matter", "allowed", matter_ids=(number % 3,)))
    window = open_page(app, "activity")
    model, table = window.page.model, window.page.table
    assert len(wait_until(lambda: model.rows)) == 200
    wait_until(lambda: table.scrollToBottom() or len(model.rows) == 451)
    sending = home.activity.record(Event("kosmos", "add_task", "sending"))
    wait_until(lambda: model.index(0, 3).data() == "Sent, no reply")
    home.activity.finish(sending, "approved")
    wait_until(lambda: model.index(0, 3).data() == "Approved")
    assert [row.id for row in model.rows] == list(range(452, 0, -1))
    click_button(window, "All matters")
    QTest.keyClicks(wait_for_dialog(app).search, "2")
    click_button(wait_for_dialog(app), "Show")
    wait_until(lambda: "150 requests" in find_named_widget(window, "Requests per day").accessibleDescription())
    file = pick_file(tmp_path / "out.csv")
    click_button(window, "Export")
    wait_for_text(window, "Exported to")
    assert len(list(csv.reader(file.read_text(encoding="utf-8").splitlines()))) == 151


def test_failed_export_preserves_existing_file(app, home, pick_file, tmp_path, monkeypatch):
    def raise_disk_full(stream, _):
        stream.write("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(home.activity, "export_csv", raise_disk_full)
    (file := pick_file(tmp_path / "out.csv")).write_text("earlier")
    click_button(open_page(app, "activity"), "Export")
    wait_for_text(app.window, "No space left on device")
    assert file.read_text() == "earlier" and list(tmp_path.glob("out*")) == [file]


def test_retention_is_validated_then_saved(app, home):
    click_button(open_page(app, "activity"), "Change how long")
    for days, expected in (("0", "1 to"), ("30", None)):
        find_named_widget(wait_for_dialog(app), "Days to keep activity").setText(days)
        click_button(wait_for_dialog(app), "Save")
        if expected:
            wait_for_text(wait_for_dialog(app), expected)
    wait_for_text(app.window, "kept for 30 days")


def test_doctor_offers_fix_and_report_without_token(app, practice):
    token = practice.kosmos.token()
    practice.kosmos.revoke()
    window = open_page(app, "doctor")
    click_button(window, "Copy report for IT")
    report = QApplication.clipboard().text()
    assert "[failed] Kosmos: token" in report and token not in report
    click_button(window, "Replace token…")
    wait_for_text(wait_for_dialog(app), "Replace the token for Kosmos")


def test_ask_it_action_copies_report(app, set_policy):
    set_policy("{ not json")
    app.monitor.reload_overview()
    click_button(app.window, "Copy report for IT")
    wait_for_text(app.window, "The report is copied.")
    assert "[failed] Firm's policy" in QApplication.clipboard().text()


def test_admin_page_copies_downloads_and_pauses(start_app, connect, home, practice, pick_file, tmp_path):
    connect("obscura")
    app = start_app()
    window = open_page(app, "admin")
    wait_for_text(window, "obscura_search_documents")
    click_button(window, "Copy Endpoint")
    assert QApplication.clipboard().text() == f"{practice.obscura.url}/api/v1/mcp"
    click_button(window, "Copy Claude Desktop")
    assert json.loads(QApplication.clipboard().text())["mcpServers"] == home.get_claude_desktop().read_entries()
    file = pick_file(tmp_path / "api.yaml")
    click_button(window, "Download API docs")
    wait_for_text(window, "The API docs are saved")
    assert "openapi" in file.read_text()
    click_button(window, "Access is on")
    wait_for_state(app, "paused")


def test_endpoint_key_authorizes_until_revoked(app):
    def get_status_code():
        request_body = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        headers = {"Authorization": f"Bearer {key}", "Accept": "application/json, text/event-stream"}
        try:
            return httpx.post(url, json=request_body, headers=headers, trust_env=False, timeout=30).status_code
        except httpx.NetworkError:  # Windows may reset, not refuse, just after the process ends
            return None

    window = open_page(app, "admin")
    click_button(window, "Serve these tools")
    click_button(window, "Issue a key")
    QTest.keyClicks(find_named_widget(wait_for_dialog(app), "Name of the key"), "Research agent")
    click_button(wait_for_dialog(app), "Issue key")
    key, url = (
        find_named_widget(wait_for_dialog(app), "Key").toPlainText(),
        find_named_widget(window, "Local address").text(),
    )
    click_button(wait_for_dialog(app), "Done")
    assert wait_until(get_status_code) == 200
    wait_for_text(window, "Research agent")
    assert key not in get_visible_text(window)
    click_button(window, "Revoke key")
    click_button(wait_for_dialog(app), "Revoke key")
    wait_until(lambda: not app.dialogs)
    assert get_status_code() == 401
    app.stop()
    assert get_status_code() is None


def test_settings_reject_invalid_input_and_save_valid_input(app, home, pick_file, tmp_path):
    window = open_page(app, "settings")
    QTest.keyClicks(proxy := find_named_widget(window, "Proxy"), "me:secret@proxy")
    click_button(window, "Save proxy")
    wait_for_text(window, "That is not a proxy address.")
    proxy.setText("proxy.example.com:8080")
    click_button(window, "Save proxy")
    wait_for_text(window, "is saved")
    pick_file(tmp_path / "ca.pem").write_text("not a certificate")
    click_button(window, "Choose certificate")
    wait_for_text(window, "it holds no certificate, or is damaged")
    settings = home.settings.read()
    assert (settings.proxy, settings.ca_file) == ("http://proxy.example.com:8080", "")


@pytest.mark.parametrize("name", PAGES)
def test_every_page_has_plain_text_accessible_names_and_tab_order(app, name):
    window = open_page(app, name)
    if name == "access":
        click_button(window, "Customise")
    last_control_labels = {"home": "Copy", "access": "Add a contact", "admin": "Serve these", "doctor": "Check again"}
    find_button(window, last_control_labels.get(name, ""))
    process_events()
    assert {label.textFormat() for label in find_visible_widgets(window, QLabel)} == {Qt.TextFormat.PlainText}
    tab_stops = []
    wait_until(window.isActiveWindow)
    while not tab_stops or window.focusWidget() is not tab_stops[0]:
        tab_stops.append(window.focusWidget())
        QTest.keyClick(tab_stops[-1], Qt.Key.Key_Tab)
        assert len(tab_stops) < 200
    assert all(stop.accessibleName() or stop.text() for stop in tab_stops)
    buttons = {
        widget
        for widget in find_visible_widgets(window, QAbstractButton)
        if widget.isEnabled() and not widget.autoExclusive()
    }
    assert buttons <= set(tab_stops)
