"""Obtaining a token from an address in the window, and replacing a token."""

import json

import pytest
from msgspec.structs import replace
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from desktop.core.claude import entry
from desktop.core.state.secrets import read_secret
from desktop.services.registry import SERVICES
from tests.support import third_service
from tests.support.browser import download_file
from tests.ui.driver import (
    click_button,
    find_button,
    find_named_widget,
    get_tray_labels,
    get_visible_text,
    paste_text,
    trigger_tray_action,
    wait_for_dialog,
    wait_for_state,
    wait_for_text,
    wait_until,
)


def read_stored_token(home):
    return read_secret(home, next(iter(home.settings.read().connections.values())))


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_downloads_path", lambda: tmp_path / "Downloads")
    return tmp_path / "Downloads"


def advance_to_download(window, practice):
    paste_text(window, f"{practice.kosmos.url}/matters/3/")
    click_button(window, "Continue")
    click_button(window, "Download from Kosmos")
    return window


def test_address_only_setup_connects_after_dashboard_redirect(start_app, home, practice, opened_urls, downloads):
    downloads.mkdir()
    (older_file := downloads / "kosmos-companion.oxt").write_bytes(practice.kosmos.companion("partner"))
    practice.kosmos.companion_server = practice.obscura.url
    window = advance_to_download(start_app().window, practice)
    assert download_file(wait_until(lambda: opened_urls)[0], downloads) is None
    wait_for_text(window, "If you see Kosmos's dashboard")
    click_button(window, "Download again")
    wait_until(lambda: len(opened_urls) == 2)
    download_file(opened_urls[1], downloads)
    wait_for_text(window, "Delete the file?")
    assert ".oxt" not in get_visible_text(window)
    click_button(window, "Show details")
    wait_for_text(window, "kosmos-companion (1).oxt")
    click_button(window, "Delete the file")
    click_button(window, "Connect")
    wait_for_text(window, "Connected. Claude can see")
    assert (read_stored_token(home), list(downloads.iterdir())) == (practice.kosmos.token(), [older_file])
    assert not practice.obscura.requests


def test_download_watch_continues_after_rejected_file(start_app, practice, opened_urls, downloads):
    window = advance_to_download(start_app().window, practice)
    wait_until(lambda: opened_urls)
    stale = practice.kosmos.companion()
    practice.kosmos.rotate()
    downloads.mkdir()
    (downloads / "kosmos-companion.oxt").write_bytes(stale)
    wait_for_text(window, "does not accept that token")
    (downloads / "kosmos-companion-2.oxt").write_bytes(practice.kosmos.companion())
    click_button(window, "Delete the file")
    wait_for_text(window, "Ready to connect")
    assert not list(downloads.iterdir())


def test_file_can_be_selected_without_downloads_directory(
    start_app, practice, opened_urls, downloads, pick_file, tmp_path
):
    downloads.touch()
    window = advance_to_download(start_app().window, practice)
    wait_for_text(window, "cannot look in your downloads folder")
    wait_until(lambda: opened_urls)
    pick_file(tmp_path / "saved.oxt").write_bytes(practice.kosmos.companion())
    click_button(window, "Choose the file")
    click_button(window, "Keep it")
    wait_for_text(window, "Ready to connect")


@pytest.mark.generation("B")
def test_typed_address_is_visible_and_older_kosmos_links_to_settings(start_app, practice, opened_urls):
    window = start_app().window
    paste_field = find_named_widget(window, "Address or token")
    for length, letter in enumerate(practice.kosmos.url, 1):
        QTest.keyClicks(paste_field, letter)
        assert paste_field.displayText() == practice.kosmos.url[:length] and "Found" not in get_visible_text(window)
    click_button(window, "Continue")
    click_button(window, "Open Kosmos's settings page")
    assert wait_until(lambda: opened_urls) == [f"{practice.kosmos.url}/settings/claude/"]
    paste_text(window, practice.kosmos.token())
    click_button(window, "Continue")
    wait_for_text(window, "Ready to connect")


def test_token_pasted_over_address_is_masked_and_cleared_from_clipboard(start_app, practice, set_policy, claude_file):
    set_policy(kosmos_address=practice.kosmos.url)
    claude_file.write_text(json.dumps({"mcpServers": {"theirs": {"url": "https://mcp.example.com/sse"}}}))
    window, token = start_app().window, practice.kosmos.token()
    click_button(window, "Use another address")
    paste_text(window, practice.kosmos.url)
    wait_for_text(window, practice.kosmos.url)
    paste_text(window, f"{token[:20]}\n{token[20:]}")
    assert token[:20] not in get_visible_text(window)
    click_button(window, "Kosmos")
    click_button(window, "Continue")
    wait_for_text(window, "“theirs” has no command")
    click_button(window, "Connect")
    wait_for_text(window, "Connected. Claude can see")
    assert QApplication.clipboard().text() == ""


@pytest.mark.generation("B")
def test_replace_uses_route_of_upgraded_kosmos(app, home, practice, opened_urls, downloads):
    practice.kosmos.generation, token = "C3", practice.kosmos.rotate()
    trigger_tray_action(app, "Replace token…")
    click_button(wait_for_dialog(app), "Download from Kosmos")
    assert download_file(wait_until(lambda: opened_urls)[0], downloads) or download_file(opened_urls[0], downloads)
    click_button(wait_for_dialog(app), "Delete the file")
    wait_for_text(wait_for_dialog(app), "Token replaced")
    assert (read_stored_token(home), list(downloads.iterdir())) == (token, [])


def test_replace_detects_same_token_and_prompts_for_other_user(app, home, practice):
    def submit_token(token):
        click_button(flow, "Show other ways")
        click_button(flow, "Paste a token")
        paste_text(flow, token)
        click_button(flow, "Replace token")

    trigger_tray_action(app, "Replace token…")
    flow = wait_for_dialog(app)
    submit_token(practice.kosmos.token())
    wait_for_text(flow, "That is the same token")
    click_button(flow, "Back")
    submit_token(practice.kosmos.token("partner"))
    wait_for_text(flow, f"is {practice.kosmos.data.users['partner'].name}'s")
    assert read_stored_token(home) == practice.kosmos.token()
    click_button(flow, "Use it")
    wait_for_text(flow, "Token replaced")
    assert (read_stored_token(home), QApplication.clipboard().text()) == (practice.kosmos.token("partner"), "")


def test_legacy_entry_is_reported_while_paused_and_removed(app, practice, claude_file):
    settings = json.loads(claude_file.read_text())
    settings["mcpServers"] |= json.loads(f"{{{practice.kosmos.block()}}}".replace('"kosmos"', '"old"'))["mcpServers"]
    claude_file.write_text(json.dumps(settings))
    trigger_tray_action(app, "Pause access")
    wait_for_text(app.window, "Paused, but Claude has another way in")
    find_button(app.window, "Resume access")
    assert app.overview.status.state == "attention" and "way round Casekey" in get_tray_labels(app)[1]
    trigger_tray_action(app, "Remove the older set-up…")
    wait_for_text(wait_for_dialog(app), "will remove “old”")
    click_button(wait_for_dialog(app), "Remove")
    wait_for_state(app, "paused")
    assert list(json.loads(claude_file.read_text())["mcpServers"]) == ["kosmos"]


def test_admin_shows_non_default_endpoint_path(start_app, connect, home, practice):
    connect("obscura")
    connection = home.settings.read().connection("obscura")
    home.settings.update_if_token_unchanged(connection, abilities=replace(connection.abilities, path="/dms/api/v1/mcp"))
    app = start_app()
    app.open("admin")
    wait_for_text(app.window, f"{practice.obscura.url}/dms/api/v1/mcp")


def test_a_third_service_connects_lists_its_tools_and_revokes(start_app, home, opened_urls, monkeypatch):
    monkeypatch.setitem(SERVICES, "docket", third_service.DocketService())
    monkeypatch.setattr(entry, "get_console_command", third_service.get_console_command)
    app = start_app()
    paste_text(app.window, f"{third_service.URL} {third_service.TOKEN}")
    for label in ("Docket", "Continue", "Connect"):
        click_button(app.window, label)
    wait_for_text(app.window, "Claude can see your hearings.")
    click_button(app.window, "Done")
    app.open("admin")
    wait_for_text(app.window, "Tools (2)\ndocket_list_hearings")
    trigger_tray_action(app, "Revoke access…")
    click_button(wait_for_dialog(app), "Revoke access")
    click_button(wait_for_dialog(app), "Open Docket's keys")
    assert (wait_until(lambda: opened_urls), home.settings.read().connections) == ([f"{third_service.URL}/keys"], {})
