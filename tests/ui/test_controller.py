import json
import os
import subprocess
import sys
import threading
from functools import partial
from typing import get_args

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

from desktop.core.errors import StateError
from desktop.core.state.activity import Event
from desktop.core.state.diagnostics import read_last_lines
from desktop.core.state.secrets import read_secret
from desktop.core.state.settings import ConnectionErrorRecord
from desktop.core.system.files import hold_file_lock
from desktop.facade.control import revoke_connection, set_paused
from desktop.facade.maintenance import log_app_error
from desktop.facade.reminders import list_reminders
from desktop.facade.status import Action, State
from desktop.ui import formatting, monitor, theme
from desktop.ui.background import install_exception_hooks
from desktop.ui.controller import Controller
from desktop.ui.instance import SingleInstance
from tests.support.leaks import find_files_containing
from tests.ui.driver import (
    click_button,
    find_button,
    get_tray_labels,
    get_visible_text,
    paste_text,
    process_events,
    trigger_more_action,
    trigger_tray_action,
    wait_for_dialog,
    wait_for_state,
    wait_for_text,
    wait_until,
)


def read_token(home):
    return read_secret(home, home.settings.read().connection("kosmos"))


def test_tray_and_window_share_one_status(app, home):
    assert get_tray_labels(app) == [
        *("Connected to Kosmos", "Not used yet", "Open Casekey", "Pause access"),
        *("Replace token…", "Revoke access…", "Quit"),
    ]
    trigger_tray_action(app, "Pause access")
    wait_for_text(app.window, "Paused: Claude has no access")
    assert home.is_paused("kosmos") and "Paused" in app.tray.toolTip()
    set_paused(home, None, False)  # as the command line would
    wait_for_text(app.window, "Connected to Kosmos")
    assert "Pause access" in get_tray_labels(app)


def test_new_activity_does_not_recreate_buttons(app, home):
    pause = find_button(app.window, "Pause access")
    home.activity.record(Event("kosmos", "read_matter", "allowed"))
    app.tray.menu.aboutToShow.emit()
    wait_for_text(app.window, "Read matter")
    wait_until(lambda: get_tray_labels(app)[1].startswith("Last used"))
    assert find_button(app.window, "Pause access") is pause


def test_cli_connection_closes_pristine_setup_flow(start_app, connect):
    window = start_app().window
    wait_for_text(window, "Connect Claude to")
    connect()
    wait_for_text(window, "Connected to Kosmos")


def test_theme_follows_system_palette(app, qapp):
    light_palette = qapp.palette()
    try:
        qapp.setPalette(QPalette(QColor("#333"), QColor("#222")))
        wait_until(lambda: app.window.grab().toImage().pixelColor(500, 500).lightness() < 60)
    finally:
        qapp.setPalette(light_palette)
    wait_until(lambda: app.window.grab().toImage().pixelColor(500, 500).lightness() > 200)


def test_state_icons_differ_in_shape(styled_app):
    images = [theme.create_state_icon(state).pixmap(16).toImage() for state in get_args(State)]
    shapes = [
        {(x, y) for x in range(16) for y in range(16) if image.pixelColor(x, y).alpha() > 127} for image in images
    ]
    assert min(len(shape ^ other) for shape in shapes for other in shapes if shape is not other) > 40


def test_every_fix_action_has_a_label():
    assert set(formatting.FIX_LABELS) == set(get_args(Action))


def test_overview_reloads_only_when_watched_file_changes(app, claude_file, monkeypatch):
    process_events(0.6)
    reads = []
    monkeypatch.setattr(
        monitor, "read_overview", lambda home, read=monitor.read_overview: reads.append(1) or read(home)
    )
    claude_file.with_name("Cookies").write_text("Claude keeps much else in this folder")
    process_events(0.6)
    assert not reads
    claude_file.write_text("{}")
    wait_until(lambda: reads)


def test_rejected_token_is_replaced_only_by_valid_token(app, home, practice):
    old = read_token(home)
    home.settings.update_if_token_unchanged(
        home.settings.read().connection("kosmos"), fault=ConnectionErrorRecord("Kosmos & co refuse it.", "", True)
    )
    wait_for_state(app, "attention")
    assert "Kosmos && co refuse it." in get_tray_labels(app)
    trigger_tray_action(app, "Replace token…")
    flow = wait_for_dialog(app)
    wait_for_text(flow, "LibreOffice companion")
    click_button(flow, "Show other ways")
    click_button(flow, "Paste a token")
    paste_text(flow, "A1" * 21 + "b")
    click_button(flow, "Replace token")
    wait_for_text(flow, "Nothing was replaced.")
    assert read_token(home) == old
    new = practice.kosmos.rotate()
    QApplication.clipboard().setText(new)
    click_button(flow, "Paste")
    click_button(flow, "Replace token")
    wait_for_text(flow, "Token replaced")
    assert read_token(home) == new
    wait_for_state(app, "connected")


def test_enter_does_not_revoke(app, home):
    trigger_tray_action(app, "Revoke access…")
    QTest.keyClick(wait_for_dialog(app).focusWidget(), Qt.Key.Key_Return)
    wait_until(lambda: not app.dialogs)
    assert home.settings.read().connections


def test_revoke_verifies_rejection_at_service(app, home, practice, opened_urls):
    trigger_tray_action(app, "Revoke access…")
    flow = wait_for_dialog(app)
    click_button(flow, "Revoke access")
    wait_for_text(flow, "still works at Kosmos")
    assert not home.settings.read().connections and not home.get_claude_desktop().read_entries()
    click_button(flow, "Check that it is revoked")
    wait_for_text(flow, "Kosmos still accepts the token.")
    click_button(flow, "Open Kosmos's settings page")
    assert wait_until(lambda: opened_urls) == [f"{practice.kosmos.url}/settings/claude/"]
    practice.kosmos.revoke()
    other_window = QWidget()
    other_window.show()
    other_window.activateWindow()
    wait_until(lambda: not flow.isActiveWindow())
    flow.activateWindow()
    wait_for_text(flow, "Confirmed: Kosmos now refuses the token too.")


def test_missing_entry_is_detected_and_repaired_in_one_click(app, home, claude_file):
    claude_file.write_text("{}")
    wait_for_text(app.window, "Claude has lost its link to Casekey.")
    assert "Connected" not in get_visible_text(app.window)
    trigger_tray_action(app, "Repair")
    wait_for_state(app, "connected")
    assert list(home.get_claude_desktop().read_entries()) == ["kosmos"]


def test_deleted_servers_can_be_restored_or_omitted(start_app, connect, home, claude_file):
    claude_file.write_text(json.dumps({"mcpServers": {"diary": {"command": "diary"}}}))
    connect()
    app = start_app()
    for answer, names in (("Restore", {"diary", "kosmos"}), ("Leave them out", {"kosmos"})):
        claude_file.write_text("{}")
        click_button(app.window, "Restore…")
        click_button(wait_for_dialog(app), answer)
        click_button(wait_for_dialog(app), "Done")
        wait_for_state(app, "connected")
        assert set(home.get_claude_desktop().read_entries()) == names


def test_invalid_config_is_restored_from_backup(app, home, claude_file):
    claude_file.write_text("{ nonsense")
    click_button(app.window, "Restore…")
    wait_for_text(wait_for_dialog(app), "put back the last good one")
    click_button(wait_for_dialog(app), "Restore")
    wait_for_state(app, "connected")


def test_undo_reverts_last_config_change(app, home):
    app.open("settings")
    click_button(app.window, "Undo last change")
    wait_for_text(wait_for_dialog(app), "Casekey added “kosmos” in Claude's settings today at")
    wait_for_text(wait_for_dialog(app), "Claude will no longer reach Kosmos.")
    QTest.keyClick(wait_for_dialog(app).focusWidget(), Qt.Key.Key_Return)
    wait_until(lambda: not app.dialogs)
    assert home.get_claude_desktop().read_entries()
    click_button(app.window, "Undo last change")
    click_button(wait_for_dialog(app), "Undo")
    wait_for_text(wait_for_dialog(app), "Undone")
    assert not home.get_claude_desktop().read_entries()


def test_corrupt_settings_are_recovered_paused(app, home):
    home.settings.path.write_text("junk")
    wait_for_text(app.window, "settings are damaged")
    click_button(app.window, "Repair")
    wait_for_text(wait_for_dialog(app), "recovered, with access paused")
    wait_for_state(app, "paused")


def test_close_without_tray_prompts_to_quit(app, home):
    quits = []
    app.finished.connect(lambda: quits.append(home.is_paused("kosmos")))
    app.window.close()
    wait_for_text(wait_for_dialog(app), "Claude keeps its access")
    wait_for_text(wait_for_dialog(app), "Approvals stop")
    assert app.window.isVisible() and not quits
    click_button(wait_for_dialog(app), "Pause access and quit")
    assert wait_until(lambda: quits) == [True]


def test_close_with_tray_hides_window(app, monkeypatch):
    monkeypatch.setattr(Controller, "has_tray", True)
    app.window.close()
    assert not app.is_on_screen
    trigger_tray_action(app, "Open Casekey")
    assert app.window.isVisible()


def test_background_start_opens_window_only_without_tray(start_app, monkeypatch):
    monkeypatch.setattr("desktop.ui.controller.TRAY_TIMEOUT_MS", 10)
    app = start_app(background=True)
    wait_until(lambda: app.is_on_screen)
    monkeypatch.setattr(Controller, "has_tray", True)
    app.stop()
    app = start_app(background=True)
    process_events(0.2)
    assert not app.is_on_screen


def test_second_instance_requests_window_of_first(styled_app, home):
    first, second, open_requests = SingleInstance(home), SingleInstance(home), []
    first.window_requested.connect(lambda: open_requests.append(1))
    assert first.acquire_lock() and not second.acquire_lock()
    os.utime(home.state_directory / "app.lock", (1e9, 1e9))  # an old lock is not stale while it is held
    assert not second.acquire_lock()
    second.request_open_window()
    wait_until(lambda: open_requests)
    first.release_lock()
    assert second.acquire_lock()


@pytest.mark.parametrize("lock_content", ["", "123\ncasekey\nanother-computer\n"])
def test_stale_lock_file_is_acquired(styled_app, home, lock_content):
    home.create_state_directory()
    (lock := home.state_directory / "app.lock").write_text(lock_content)
    os.utime(lock, (1e9, 1e9))
    instance = SingleInstance(home)
    assert instance.acquire_lock() and instance.is_held
    instance.release_lock()


def test_unexpected_error_is_shown_and_logged_without_its_message(app, home, monkeypatch):
    for module in (sys, threading):
        monkeypatch.setattr(module, "excepthook", module.excepthook)
    install_exception_hooks(app, app.show_error_dialog, partial(log_app_error, home))
    monkeypatch.setattr(app.window, "begin_set_up", lambda: {}["a client's secret"])
    trigger_more_action(app, "Add a connection")
    click_button(wait_for_dialog(app), "Show details")
    wait_for_text(wait_for_dialog(app), "Casekey had an internal error")
    assert "KeyError" in get_visible_text(wait_for_dialog(app)) and "secret" not in get_visible_text(
        wait_for_dialog(app)
    )
    assert find_button(wait_for_dialog(app), "Close")
    [logged] = wait_until(lambda: read_last_lines(home.state_directory))
    assert "internal error | KeyError" in logged and "secret" not in logged


def test_failed_maintenance_task_is_logged(start_app, home, monkeypatch):
    def raise_state_error(*_):
        raise StateError("The disk is full.")

    monkeypatch.setattr("desktop.ui.maintenance.prepare_session", raise_state_error)
    start_app()
    assert "state error | StateError" in wait_until(lambda: read_last_lines(home.state_directory))[0]


def test_only_connection_with_missing_entry_needs_attention(start_app, connect, home, claude_file):
    connect()
    connect("obscura")
    app = start_app()
    claude_file.write_text(json.dumps({"mcpServers": {"kosmos": home.get_claude_desktop().read_entries()["kosmos"]}}))
    wait_for_state(app, "attention")
    wait_until(
        lambda: (
            [connection_status.state for connection_status in app.overview.status.connections]
            == ["connected", "attention"]
        )
    )  # once written


def test_pause_is_not_blocked_by_pending_save(app, home):
    app.open("access")
    with hold_file_lock(home.state_directory / "settings.lock"):
        click_button(app.window, "Read only")
        trigger_tray_action(app, "Pause access")
        wait_for_state(app, "paused")
        assert home.is_paused("kosmos") and "Resume access" in get_tray_labels(app)
        assert find_button(app.window, "Read only").isChecked()
    wait_until(lambda: home.settings.read().connection("kosmos").rules.writes == "off")


def test_close_with_corrupt_settings_keeps_tray_running(app, home, monkeypatch):
    monkeypatch.setattr(Controller, "has_tray", True)
    quits = []
    app.finished.connect(lambda: quits.append(1))
    home.settings.path.write_text("junk")
    wait_for_state(app, "attention")
    app.window.close()
    assert not (app.is_on_screen or quits)


def test_blocked_diagnosis_does_not_prevent_process_exit(styled_app, connect, home, hang_kosmos):
    connect()
    script = """
import sys, threading
from pathlib import Path
from desktop.facade.doctor import run_doctor_checks
from desktop.main import open_home
threading.Thread(target=list, args=[run_doctor_checks(open_home(Path(sys.argv[1])))], daemon=True).start()
sys.stdin.read()
"""
    hang_kosmos()
    with subprocess.Popen([sys.executable, "-c", script, home.state_directory], stdin=subprocess.PIPE) as program:
        wait_until(lambda: hang_kosmos.requests)
        program.stdin.close()
        assert program.wait(20) == 0  # well before the request would time out


def test_tray_and_window_update_on_policy_poll(start_app, connect, set_policy, monkeypatch):
    monkeypatch.setattr(monitor, "POLICY_POLL_MS", 20)
    connect()
    app = start_app()
    process_events(0.6)
    for enabled, headline in ((False, "Needs attention"), (True, "Connected to Kosmos")):
        set_policy(enabled=enabled)
        wait_for_text(app.window, headline)
        assert headline in app.tray.toolTip()


def revoke_and_close(app):
    trigger_tray_action(app, "Revoke access…")
    click_button(wait_for_dialog(app), "Revoke access")
    click_button(wait_for_dialog(app), "Close")
    wait_for_text(app.window, "still works at Kosmos")


def test_reminder_persists_until_kosmos_rejects_token(app, home, practice):
    def reactivate_window():
        request_count = len(practice.kosmos.requests)
        other_window.activateWindow()
        wait_until(lambda: not app.window.isActiveWindow())
        app.window.activateWindow()
        wait_until(lambda: len(practice.kosmos.requests) > request_count)

    revoke_and_close(app)
    assert find_files_containing(home.state_directory, practice.kosmos.token()) == []
    (other_window := QWidget()).show()
    reactivate_window()
    assert list_reminders(home)
    practice.kosmos.revoke()
    reactivate_window()
    wait_until(lambda: "still works" not in get_visible_text(app.window))
    assert not list_reminders(home)


def test_reminder_survives_restart_and_can_be_dismissed(app, start_app, home):
    revoke_and_close(app)
    app.stop()
    window = start_app().window
    click_button(window, "I have done that")
    wait_until(lambda: "still works" not in get_visible_text(window))
    assert not list_reminders(home)


def test_reconnecting_clears_kosmos_reminder_but_not_obscura_reminder(home, connect):
    for kind in ("kosmos", "obscura"):
        revoke_connection(home, connect(kind))
        connect(kind)
    assert [connection.name for connection in list_reminders(home)] == ["obscura"]
