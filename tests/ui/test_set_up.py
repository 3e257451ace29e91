import json
import shutil
import socket
import threading
import zipfile

import pytest
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit

from desktop.core.claude.desktop import ClaudeDesktop
from desktop.core.claude.machine import Machine
from desktop.core.errors import KeychainError
from desktop.core.state.secrets import read_secret
from desktop.facade.control import revoke_connection
from desktop.facade.profile import Profile
from desktop.facade.types import Policy
from desktop.sample_command import SampleProfile
from desktop.sample_home import SampleKeychain
from tests.ui.driver import (
    click_button,
    find_button,
    find_named_widget,
    find_visible_widgets,
    get_visible_text,
    paste_text,
    trigger_tray_action,
    wait_for_dialog,
    wait_for_state,
    wait_for_text,
    wait_until,
)

WRONG_TOKEN = "A1" * 21 + "b"


def read_servers(file):
    return json.loads(file.read_text())["mcpServers"]


def write_legacy_config(file, practice):
    old = {"command": "uv", "args": ["run", "kosmos_mcp.py"]}
    old["env"] = {"KOSMOS_URL": practice.kosmos.url, "KOSMOS_TOKEN": practice.kosmos.token()}
    file.write_text(text := json.dumps({"mcpServers": {"kosmos": old}}))
    return text


def advance_to_preview(app, practice):
    paste_text(app.window, practice.kosmos.block())
    click_button(app.window, "Continue")
    return app.window


def test_setup_connects_with_one_paste_and_two_clicks(start_app, home, practice, claude_file):
    app, token = start_app(), practice.kosmos.token()
    window = app.window
    paste_text(window, practice.kosmos.block())
    wait_for_text(window, f"Found your Kosmos token for {practice.kosmos.url}")
    assert token not in get_visible_text(window)
    assert not any(label in get_visible_text(window) for label in ("Which is it for?", "Address"))
    click_button(window, "Continue")
    click_button(window, "Show the exact change")
    click_button(window, "Copy")
    assert token not in get_visible_text(window)
    assert not home.settings.read().connections and not claude_file.exists()
    click_button(window, "Read only")
    click_button(window, "Connect")
    wait_for_text(window, "Connected. Claude can see 14 open matters.")
    wait_for_text(window, "Catch me up on")
    assert read_servers(claude_file) == json.loads(QApplication.clipboard().text())["mcpServers"]
    assert home.settings.read().connection("sample-kosmos").rules.writes == "off"
    click_button(window, "Done")
    wait_for_text(window, "Connected to Kosmos")


def test_setup_connects_with_keyboard_only(start_app, practice):
    window = start_app().window
    QApplication.clipboard().setText(practice.kosmos.block())
    QTest.keySequence(wait_until(QApplication.focusWidget), "Ctrl+V")
    for expected in ("Ready to connect", "Connected. Claude can see", "Pause access"):
        QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Return)
        wait_for_text(window, expected)


def test_bare_token_prompts_for_service_and_url_and_invalid_token_saves_nothing(start_app, home, practice):
    window = start_app().window
    paste_text(window, WRONG_TOKEN)
    click_button(window, "Continue")
    wait_for_text(window, "cannot tell which service")
    click_button(window, "Kosmos")
    assert "cannot tell which service" not in get_visible_text(window)
    click_button(window, "Continue")
    wait_for_text(window, "needs the address of your Kosmos")
    find_named_widget(window, "Address").setText(f"{practice.kosmos.url}/matters/3/")
    click_button(window, "Continue")
    wait_for_text(window, "Kosmos does not accept that token.")
    wait_for_text(window, "does not show it on any page")
    find_button(window, "Get a token")
    assert "Found" not in get_visible_text(window)
    assert find_named_widget(window, "Address or token").text() == WRONG_TOKEN
    assert not home.settings.read().connections
    paste_text(window, practice.kosmos.token())
    click_button(window, "Continue")
    wait_for_text(window, "Ready to connect")


def test_policy_supplies_url_notice_and_write_limit(start_app, practice, set_policy):
    set_policy(
        organization="Finch IT", notice="Check <b>every</b> cite.", kosmos_address=practice.kosmos.url, writes="off"
    )
    window = start_app().window
    wait_for_text(window, "Check <b>every</b> cite.")
    click_button(window, "Use another address")
    paste_text(window, practice.kosmos.token())
    click_button(window, "Kosmos")
    assert "Address" not in get_visible_text(window)
    click_button(window, "Continue")
    wait_for_text(window, "Locked by Finch IT.")
    assert find_button(window, "Read only").isChecked() and find_button(window, "Ask me first", enabled=False)


def test_oversized_paste_is_rejected_not_truncated(start_app, practice):
    window = start_app().window
    paste_text(window, practice.kosmos.block() + " " * 300_000)
    wait_for_text(window, "more than 200,000 characters")


def test_keychain_error_leaves_config_unwritten(start_app, practice, claude_file, monkeypatch):
    def raise_keychain_error(*_):
        raise KeychainError("This computer has no keychain.")

    monkeypatch.setattr(SampleKeychain, "put", raise_keychain_error)
    window = advance_to_preview(start_app(), practice)
    click_button(window, "Connect")
    wait_for_text(window, "This computer has no keychain.")
    assert not claude_file.exists()


def test_legacy_config_migrates_in_one_click(start_app, home, practice, claude_file):
    token = practice.kosmos.token()
    write_legacy_config(claude_file, practice)
    window = start_app().window
    click_button(window, "Show the exact change")
    assert token not in get_visible_text(window)
    click_button(window, "Move to Casekey")
    wait_for_text(window, "Connected. Claude can see")
    assert token not in claude_file.read_text()
    assert read_secret(home, home.settings.read().connection("sample-kosmos")) == token


def test_dropped_companion_connects_after_url_correction(start_app, practice, tmp_path):
    with zipfile.ZipFile(file := tmp_path / "kosmos-companion.oxt", "w") as archive:
        archive.writestr("config.json", json.dumps({"server": practice.obscura.url, "token": practice.kosmos.token()}))
    window, data = start_app().window, QMimeData()
    data.setUrls([QUrl.fromLocalFile(file)])
    event_arguments = (
        QPointF(400, 300),
        Qt.DropAction.CopyAction,
        data,
        Qt.MouseButton.LeftButton,
        Qt.KeyboardModifier.NoModifier,
    )
    for event in (QDragEnterEvent(*event_arguments), QDropEvent(*event_arguments)):
        QApplication.sendEvent(window, event)
    wait_for_text(window, "not as Kosmos")
    find_named_widget(window, "Address").setText(practice.kosmos.url)
    click_button(window, "Continue")
    click_button(window, "Keep it")
    wait_for_text(window, "Ready to connect to Kosmos")
    assert file.exists()


def test_browser_sign_in_can_be_cancelled_then_completed(start_app, home, practice, opened_urls):
    practice.kosmos.generation = "C2"
    app = start_app()
    window = app.window
    paste_text(window, f"{practice.kosmos.url}/mcp")
    click_button(window, "Continue")
    click_button(window, "Show other ways")
    wait_for_text(window, "Kosmos cuts every text at 40,000")
    click_button(window, "Sign in with your browser")
    wait_until(lambda: opened_urls)
    click_button(window, "Cancel")
    click_button(window, "Show other ways")
    click_button(window, "Sign in with your browser")
    wait_until(lambda: len(opened_urls) == 2)
    threading.Thread(target=practice.kosmos.consent, args=(opened_urls[1],)).start()
    wait_for_text(window, "accepts your sign-in")
    click_button(window, "Connect")
    wait_for_text(window, "Connected. Claude can reach Kosmos.")
    assert (first := home.settings.read().connection("sample-kosmos")).signed_in
    trigger_tray_action(app, "Sign in again…")
    click_button(wait_for_dialog(app), "Sign in")
    wait_until(lambda: len(opened_urls) == 3)
    threading.Thread(target=practice.kosmos.consent, args=(opened_urls[2],)).start()
    click_button(wait_for_dialog(app), "Yes, the same person")  # this generation shows no user
    click_button(wait_for_dialog(app), "Done")
    assert home.settings.read().connection("sample-kosmos").secret_id != first.secret_id
    trigger_tray_action(app, "Revoke access…")
    click_button(wait_for_dialog(app), "Revoke access")
    wait_for_text(wait_for_dialog(app), "The sign-in was ended at Kosmos too.")


@pytest.mark.parametrize(
    ("answer", "names"), [("Keep both", ["sample-kosmos", "sample-kosmos-casekey"]), ("Replace", ["sample-kosmos"])]
)
def test_name_conflict_prompts_to_rename_or_replace(start_app, practice, claude_file, answer, names):
    claude_file.write_text(json.dumps({"mcpServers": {"sample-kosmos": {"command": "theirs"}}}))
    window = advance_to_preview(start_app(), practice)
    wait_for_text(window, "That name is in use")
    click_button(window, answer)
    click_button(window, "Connect")
    wait_until(lambda: "--home" in claude_file.read_text())
    assert list(read_servers(claude_file)) == names
    assert ("theirs" in claude_file.read_text()) == (answer == "Keep both")


def test_invalid_config_is_unmodified_until_corrected(start_app, practice, claude_file):
    claude_file.write_text('{\n"mcpServers": {,}}')
    window = advance_to_preview(start_app(), practice)
    wait_for_text(window, "has a problem on line 2")
    assert claude_file.read_text() == '{\n"mcpServers": {,}}'
    claude_file.write_text("{}")
    click_button(window, "Try again")
    wait_for_text(window, "Ready to connect")


def test_config_file_can_be_selected_when_claude_is_not_found(
    start_app, home, practice, claude_file, pick_file, tmp_path
):
    shutil.rmtree(claude_file.parent)
    window = advance_to_preview(start_app(), practice)
    wait_for_text(window, "Claude Desktop was not found")
    selected_file = pick_file(tmp_path / "claude_desktop_config.json")
    click_button(window, "Choose the file")
    wait_for_text(window, "Ready to connect")
    assert home.settings.read().claude_file == str(selected_file)


def test_one_of_two_claude_installations_is_selected(start_app, home, practice, claude_file):
    (other := claude_file.parent.with_name("Claude-3p") / claude_file.name).parent.mkdir()
    other.write_text("{}")
    window = advance_to_preview(start_app(), practice)
    wait_for_text(window, "Which Claude do you use?")
    wait_for_text(window, str(other))
    click_button(window, "Use this one")
    wait_for_text(window, "Ready to connect")
    assert home.settings.read().claude_file == str(claude_file)


def test_running_claude_is_restarted_and_loads_entry(start_app, practice, fake_claude):
    fake_claude.start()
    window = advance_to_preview(start_app(), practice)
    click_button(window, "Connect and restart Claude")
    wait_for_text(window, "Connected. Claude can see")
    fake_claude.wait_until_started()
    assert fake_claude.loaded_servers == ["sample-kosmos"]


def test_manual_quit_instructions_show_when_claude_cannot_be_closed(start_app, practice, fake_claude, monkeypatch):
    monkeypatch.setattr(ClaudeDesktop, "can_quit", False)
    fake_claude.start()
    window = advance_to_preview(start_app(), practice)
    click_button(window, "Connect")
    wait_for_text(window, "Right-click the Claude icon")
    fake_claude.quit()
    wait_for_text(window, "Connected. Claude can see")
    fake_claude.wait_until_started()
    assert fake_claude.loaded_servers == ["sample-kosmos"]


def test_pending_change_survives_app_restart(start_app, practice, fake_claude):
    fake_claude.start()
    first = start_app()
    click_button(advance_to_preview(first, practice), "Connect without restarting")
    wait_for_text(first.window, "One step is left: restart Claude")
    wait_for_state(first, "attention")
    assert "Connected" not in get_visible_text(first.window)
    first.stop()
    app = start_app()
    wait_for_text(app.window, "A change is waiting for Claude to close.")
    fake_claude.quit()
    wait_for_state(app, "connected")
    assert list(read_servers(fake_claude.config)) == ["sample-kosmos"]


def test_sample_prefills_input_and_edits_real_config_only_after_confirmation(start_app, home, practice):
    (real_config := Machine.from_host().data_directory / "claude_desktop_config.json").parent.mkdir(parents=True)
    app = start_app(profile=SampleProfile(home, practice))
    wait_for_text(app.window, "everything here is invented")
    for label in (
        "Use another address",
        "Fill in the sample Kosmos",
        "Continue",
        "Download from",
        "Delete the file",
        "Connect",
        "Try it in my Claude",
    ):
        click_button(app.window, label)
    wait_for_text(wait_for_dialog(app), "Try the sample in your Claude?")
    click_button(wait_for_dialog(app), "Cancel")
    wait_until(lambda: home.has_scratch_claude)
    assert not real_config.exists()
    click_button(app.window, "Try it in my Claude")
    click_button(wait_for_dialog(app), "Add to Claude")
    wait_for_text(wait_for_dialog(app), "Added")
    assert list(read_servers(real_config)) == ["sample-kosmos"]


@pytest.mark.parametrize("label", ["Use the LibreOffice", "Paste"])
def test_paste_and_enter_work_while_button_has_focus(start_app, practice, label):
    window = start_app().window
    (other := find_button(window, label)).setFocus()
    wait_until(other.hasFocus)
    QApplication.clipboard().setText(practice.kosmos.block())
    QTest.keySequence(other, "Ctrl+V")
    wait_for_text(window, "Found your Kosmos token")
    QTest.keyClick(QApplication.focusWidget(), Qt.Key.Key_Return)
    wait_for_text(window, "Ready to connect")


def test_reconnecting_restores_previous_limits(start_app, connect, set_rules, home, practice):
    connect()
    set_rules(writes="off", blocked_matters=[3])
    revoke_connection(home, "kosmos")
    window = advance_to_preview(start_app(), practice)
    wait_for_text(window, "limits that you set earlier")
    click_button(window, "Connect")
    wait_for_text(window, "Claude can see 13 open matters")
    assert home.settings.read().connection("sample-kosmos").rules.writes == "off"


def test_final_step_closes_on_revoke(start_app, home, practice):
    window = advance_to_preview(start_app(), practice)
    click_button(window, "Connect")
    wait_for_text(window, "Connected. Claude can see")
    revoke_connection(home, "sample-kosmos")
    wait_for_text(window, "Connect Claude to Kosmos or Obscura")


def test_hanging_connection_test_can_be_cancelled(start_app, practice, hang_kosmos):
    window = advance_to_preview(start_app(), practice)
    wait_for_text(window, "Ready to connect")
    hang_kosmos()
    click_button(window, "Connect")
    wait_until(lambda: hang_kosmos.requests)
    click_button(window, "Cancel")
    click_button(window, "Close")
    wait_for_text(window, "Pause access")


def test_hanging_migration_can_be_cancelled(start_app, home, practice, claude_file, hang_kosmos):
    before = write_legacy_config(claude_file, practice)
    window = start_app().window
    hang_kosmos()
    click_button(window, "Move to Casekey")
    wait_until(lambda: hang_kosmos.requests)
    click_button(window, "Cancel")
    find_button(window, "Move to Casekey")
    assert claude_file.read_text() == before and not home.settings.read().connections


def test_preset_url_starts_download_in_one_click(start_app, practice, set_policy, opened_urls):
    set_policy(organization="Larkspur IT", kosmos_address=practice.kosmos.url)
    window = start_app().window
    wait_for_text(window, "sent to Anthropic")
    assert not find_visible_widgets(window, QLineEdit)
    click_button(window, "Connect to Larkspur's Kosmos")
    assert wait_until(lambda: opened_urls)[0].startswith(f"{practice.kosmos.url}/case/drafts/companion/")
    assert "Anthropic" not in get_visible_text(window)


@pytest.mark.parametrize(
    ("organization", "expected"),
    [
        ("Marlowe & Finch IT", "Marlowe & Finch's"),
        ("Larkspur's IT department", "Larkspur's"),
        ("Larkspur", "Larkspur's"),
        ("your IT department", "your firm's"),
        ("IT", "your firm's"),
        ("Acme Help Desk", "your firm's"),
    ],
)
def test_firm_name_is_used_only_when_policy_specifies_it(organization, expected):
    assert Profile().format_firm_possessive(Policy(organization=organization)) == expected


def test_unreachable_url_can_be_corrected(start_app, practice):
    window = start_app().window
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed_url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        paste_text(window, practice.kosmos.block().replace(practice.kosmos.url, closed_url))
        wait_for_text(window, "Found your Kosmos token")
        click_button(window, "Continue")
        assert find_named_widget(window, "Address").text() == closed_url and "Found" not in get_visible_text(window)
    find_named_widget(window, "Address").setText(practice.kosmos.url)
    click_button(window, "Continue")
    wait_for_text(window, "Ready to connect")


def test_typed_address_and_enter_lead_to_sign_in(start_app, practice, opened_urls):
    window = start_app().window
    QTest.keyClicks(paste_field := find_named_widget(window, "Address or token"), practice.kosmos.url)
    QTest.keyClick(paste_field, Qt.Key.Key_Return)
    click_button(window, "Show other ways")
    click_button(window, "Sign in with your browser")
    threading.Thread(target=practice.kosmos.consent, args=(wait_until(lambda: opened_urls)[0],)).start()
    wait_for_text(window, "accepts your sign-in")
