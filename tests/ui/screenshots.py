"""Capture every screen and state of the app, on the sample practice.

    tests/support/desk.sh python -m tests.ui.screenshots DIRECTORY [--dark] [--long-names] [--docs] [--font FAMILY]

For 200%, set QT_SCALE_FACTOR=2 and DESK_SCREEN=2732x1536. --docs saves only the manual's images.
"""

import argparse
import json
import random
import time
from pathlib import Path
from unittest.mock import patch

from msgspec.structs import replace
from PySide6.QtCore import QPoint
from PySide6.QtGui import QColor, QFont, QPalette
from PySide6.QtWidgets import QApplication, QScrollArea, QTabBar

from desktop.core.access import policy
from desktop.core.claude.desktop import ClaudeDesktop
from desktop.core.state.activity import Event
from desktop.core.state.environment import AppEnvironment
from desktop.facade.service_queries import recheck_connection
from desktop.main import open_home
from desktop.sample.practice import Practice
from desktop.sample_command import DEMOS, SampleProfile
from desktop.sample_home import create_sample_home
from desktop.ui import theme
from desktop.ui.background import to_casekey_error
from tests.support.callers import StdioClient
from tests.support.fake_claude import FakeClaude
from tests.support.fleet import write_computer_report
from tests.ui.driver import (
    click_button,
    click_row,
    find_button,
    find_named_widget,
    find_visible_widgets,
    launch_app,
    paste_text,
    process_events,
    trigger_more_action,
    trigger_tray_action,
    wait_for_dialog,
    wait_for_state,
    wait_for_text,
    wait_until,
)

DOC_IMAGE_NAMES = {"home-at-work": "casekey", "set-up-address": "address"}
DOC_IMAGE_NAMES |= {name: name for name in ("preview", "review", "access", "activity")}
LONG_NAME = "Featherstonehaugh-Cholmondeley & <b>Sons</b> (Holdings) Ltd v. " + "Intercontinental Reinsurance " * 4


class ScreenCapture:
    def __init__(self, options):
        self.options, self.count = options, 0
        options.output_directory.mkdir(parents=True, exist_ok=True)

    def __call__(self, name, window):
        process_events(0.3)
        self.count += 1
        if not self.options.docs:
            window.grab().save(str(self.options.output_directory / f"{self.count:02}-{name}.png"))
        elif name in DOC_IMAGE_NAMES:
            window.grab().save(str(self.options.output_directory / f"{DOC_IMAGE_NAMES[name]}.png"), quality=0)

    def capture_both_sizes(self, name, window):
        self(name, window)
        original_size = window.size()
        window.resize(window.minimumSize())
        self(f"{name}-smallest", window)
        window.resize(original_size)

    def capture_scrolled(self, name, window):
        bar = find_visible_widgets(window, QScrollArea)[0].verticalScrollBar()
        self(name, window)
        while bar.value() < bar.maximum() and bar.value() < 2 * bar.pageStep():
            bar.setValue(bar.value() + bar.pageStep())
            self(f"{name}-more", window)
        bar.setValue(0)

    def capture_dialog(self, name, app, text):
        flow = wait_for_dialog(app)
        wait_for_text(flow, text)
        self(name, flow)
        return flow


def create_dark_palette():
    palette = QPalette(QColor("#3a3d42"), QColor("#2b2d31"))
    palette.setColor(QPalette.ColorRole.Base, QColor("#1f2124"))
    palette.setColor(QPalette.ColorRole.PlaceholderText, QColor("#9a9da3"))
    for role in (QPalette.ColorRole.Accent, QPalette.ColorRole.Highlight):
        palette.setColor(role, QColor("#308cc6"))
    return palette


def capture_setup(capture, app, practice, claude):
    window = app.window
    capture("set-up", window)
    paste_text(window, "A1" * 21 + "b")
    click_button(window, "Kosmos")
    find_named_widget(window, "Address").setText(practice.kosmos.url)
    click_button(window, "Continue")
    wait_for_text(window, "does not accept")
    capture("set-up-refused", window)
    practice.kosmos.generation = "B"
    click_button(window, "Get a token")
    wait_for_text(window, "Generate token")
    capture("get-token-older", window)
    practice.kosmos.generation = "C3"
    click_button(window, "Back")
    paste_text(window, practice.kosmos.url)
    capture("set-up-address", window)
    click_button(window, "Continue")
    wait_for_text(window, "other ways")
    capture("download", window)
    click_button(window, "Show other ways")
    capture.capture_both_sizes("download-other-ways", window)
    click_button(window, "Sign in with your browser")
    find_button(window, "Open the page again")
    capture("sign-in", window)
    click_button(window, "Cancel")
    click_button(window, "Download from Kosmos")
    capture.capture_both_sizes("download-waiting", window)
    app.profile.get_downloads_directory().mkdir(exist_ok=True)
    (app.profile.get_downloads_directory() / "kosmos-companion (2).oxt").write_bytes(practice.kosmos.companion())
    wait_for_text(window, "Delete the file?")
    capture("download-delete", window)
    claude.config.parent.rename(moved_directory := claude.config.parent.with_name("away"))
    click_button(window, "Delete the file")
    wait_for_text(window, "was not found")
    capture("no-claude", window)
    moved_directory.rename(claude.config.parent)
    (second_config := claude.config.parent.with_name("Claude-3p") / claude.config.name).parent.mkdir()
    second_config.write_text("{}")
    click_button(window, "Try again")
    wait_for_text(window, "Which Claude")
    capture("two-claudes", window)
    second_config.unlink()
    claude.config.write_text('{"mcpServers": {,}}')
    click_button(window, "Use this one")
    wait_for_text(window, "has a problem")
    capture("broken-file", window)
    claude.config.write_text(json.dumps({"mcpServers": {"kosmos": {"command": "other"}}}))
    click_button(window, "Try again")
    wait_for_text(window, "That name is in use")
    capture("name-taken", window)
    claude.config.write_text(json.dumps({"mcpServers": {"calendar": {"command": "calendar-server"}}}))
    claude.start()
    find_named_widget(window, "Name for this connection").setText("northern-litigation-team")
    click_button(window, "Keep both" if capture.options.long_names else "Replace that one")
    wait_for_text(window, "Ready to connect")
    capture("preview", window)
    click_button(window, "Show the exact change")
    capture.capture_scrolled("preview-exact", window)
    click_button(window, "Connect and restart Claude")
    wait_for_text(window, "Opening Claude")
    capture("reopening", window)
    wait_for_text(window, "Connected.")
    capture("connected", window)
    click_button(window, "Done")
    legacy_entry = {"command": "npx", "args": ["mcp-remote", f"{practice.obscura.url}/api/v1/mcp", "--header"]}
    legacy_entry["args"].append(f"Authorization: Bearer {practice.obscura.issue_key()}")
    claude.quit()
    settings = json.loads(claude.config.read_text())
    settings["mcpServers"]["documents"] = legacy_entry
    claude.config.write_text(json.dumps(settings))
    trigger_more_action(app, "Add a connection")
    wait_for_text(window, "Move your Obscura")
    capture("take-over", window)
    click_button(window, "Move to Casekey")
    click_button(window, "Done")


def generate_activity(home):
    name = next(iter(home.settings.read().connections))
    rng = random.Random(1)
    tools = ["read_document", "matter_brief", "search_matter", "find_in_document", "add_fact"]
    for timestamp in sorted(time.time() - rng.uniform(0, 30 * 86_400) for _ in range(400)):
        tool = rng.choice(tools)
        outcome = rng.choice(["approved", "approved", "denied"]) if tool == "add_fact" else "allowed"
        records = (f"doc:{rng.choice([1, 2, 3, 14, 15, 17])}",) if "document" in tool else ()
        matter = 1 if records else rng.randint(1, 9)
        with patch("time.time", return_value=timestamp):
            home.activity.record(Event(name, tool, outcome, "claude-ai", (matter,), records, 4200, 85))


def capture_pages(capture, app):
    window = app.window
    if capture.options.long_names:
        first = next(iter(app.home.settings.read().connections.values()))
        app.home.settings.update_if_token_unchanged(first, abilities=replace(first.abilities, user=LONG_NAME))
        patch("desktop.ui.flows.matters.find_matters", lambda *_: dict.fromkeys(range(1, 5001), LONG_NAME)).start()
    app.monitor.reload_overview()
    wait_for_text(window, "Catch me up on")
    process_events(1)
    capture.capture_both_sizes("home", window)
    app.tray.menu.popup(QPoint(100, 100))
    capture("tray", app.tray.menu)
    app.tray.menu.hide()
    click_button(window, "More")
    capture("more", window.page.menu)
    window.page.menu.hide()
    click_button(window, "Help")
    capture.capture_dialog("help", app, "Still stuck?").accept()
    trigger_more_action(app, "Copy instructions")
    flow = capture.capture_dialog("project", app, " matters")
    flow.list.setCurrentIndex(flow.list.model().index(0, 0))
    click_button(flow, "Copy instructions")
    capture.capture_dialog("project-copied", app, "Instructions copied").accept()
    app.open("access")
    wait_for_text(window, "Matter walls")
    click_button(window, "Save without asking")
    capture.capture_dialog("loosen", app, "do more?").reject()
    click_button(window, "Block matters")
    wait_until(wait_for_dialog(app).model.rowCount)
    click_row(wait_for_dialog(app).list, 4)
    capture.capture_dialog("wall", app, "1 ticked").accept()
    find_named_widget(window, "Document number").setText("7")
    click_button(window, "Block")
    process_events(1)
    capture("access", window)
    click_button(window, "Customise")
    capture.capture_scrolled("access-switches", window)
    click_button(window, "Hide the switches")
    app.open("activity")
    wait_until(lambda: window.page.model.rows)
    click_row(window.page.table, 4)
    process_events(1)
    capture("activity", window)
    click_button(window, "All matters")
    capture.capture_dialog("activity-matter", app, " matters").reject()
    click_button(window, "Change how long")
    capture.capture_dialog("retention", app, "How long").reject()
    window.page.show_matter(999)
    capture("activity-empty", window)
    click_button(window, "Clear")
    app.open("admin")
    click_button(window, "Serve these tools")
    click_button(window, "Issue a key")
    find_named_widget(wait_for_dialog(app), "Name of the key").setText(
        LONG_NAME[:60] if capture.options.long_names else "Research agent"
    )
    click_button(capture.capture_dialog("issue-key", app, "Issue a key"), "Issue key")
    capture.capture_dialog("key", app, "Copy the key now").accept()
    capture.capture_scrolled("admin", window)
    tabs = find_visible_widgets(window, QTabBar)[0]
    tabs.setCurrentIndex(1)
    capture.capture_scrolled("admin-policy", window)
    tabs.setCurrentIndex(0)
    app.open("doctor")
    wait_for_text(window, "Everything is in order")
    capture("doctor", window)
    app.open("settings")
    capture("settings", window)
    click_button(window, "Undo last change")
    capture.capture_dialog("undo", app, "last change?").reject()


def capture_home_with_activity(capture, app):
    """Capture the README's image, using real tool calls."""
    name = next(
        connection_status.name
        for connection_status in app.overview.status.connections
        if connection_status.kind == "kosmos"
    )
    prefix = app.overview.settings.connection(name).prefix
    brief, quotes, facts = (dict(demo.arguments) for demo in DEMOS)
    app.open("home")
    with StdioClient(app.home, name) as server:
        server.handshake()
        server.call(f"{prefix}compare_documents", document_id=17, other_document_id=18)
        server.call(f"{prefix}matter_brief", matter_id=5)
        server.call(f"{prefix}matter_brief", **brief)
        server.call(f"{prefix}find_in_document", document_id=1, query="patch it and pray")
        server.call(f"{prefix}check_quotes", quotes=quotes["quotes"][:1])
        server.begin("tools/call", {"name": f"{prefix}add_facts", "arguments": facts})
        for text in ("3 changes are waiting", "Check quot", "Deposition of"):
            wait_for_text(app.window, text)
        process_events(1)
        capture("home-at-work", app.window)
        app.review.open()
        process_events(1)
        click_button(app.review.window, "Deny all")
        wait_until(lambda: not app.review.waiting)
        app.review.window.close()
        wait_until(lambda: not app.review.rows)


def capture_review(capture, app, practice):
    name = next(
        connection_status.name
        for connection_status in app.overview.status.connections
        if connection_status.kind == "kosmos"
    )
    prefix = app.overview.settings.connection(name).prefix
    fact = {"matter_id": 1, "description": "The roof was last inspected eleven months before the leak."}
    practice.kosmos.generation = "A"  # which has notes
    recheck_connection(app.home, name)
    with StdioClient(app.home, name) as server:
        server.handshake()
        practice.kosmos.grant_note(4)
        note = server.call(f"{prefix}read_note", note_id=4)[0].split("\n\n", 1)[1]
        edited = note.replace("could fail", "would fail")
        if capture.options.long_names:
            edited += f"\u202e{LONG_NAME}\u200b"
        for image_name, tool, arguments in (
            ("approval", "add_fact", fact | {"date": "2026-03-14", "document_ids": [1]}),
            ("approval-diff", "write_note", {"note_id": 4, "mode": "replace", "content": edited}),
        ):
            server.begin("tools/call", {"name": prefix + tool, "arguments": arguments})
            wait_until(lambda: app.review.waiting)
            app.review.open()
            capture(image_name, app.review.window)
            process_events(1)
            click_button(app.review.window, "Deny all")
            wait_until(lambda: not app.review.waiting)
            app.review.window.close()
        practice.kosmos.lose_reply("POST /case/api/matter/1/facts/", "502", False)
        for is_repeat in (False, True):
            server.begin("tools/call", {"name": f"{prefix}add_fact", "arguments": fact})
            wait_until(lambda: app.review.waiting)
            app.review.open()
            process_events(1)
            if is_repeat:
                wait_for_text(app.review.window, "save it twice")
                capture.capture_both_sizes("approval-repeat", app.review.window)
            click_button(app.review.window, "Deny all" if is_repeat else "Save ticked")
            wait_until(lambda: all(row.progress.is_over for row in app.review.rows))
            capture("approval-over", app.review.window)
            app.review.window.close()
    practice.kosmos.generation = "C3"
    recheck_connection(app.home, name)


def capture_error_states(capture, app, practice, claude, policy_file):
    window = app.window
    app.open("home")
    trigger_tray_action(app, "Pause access")
    wait_for_state(app, "paused")
    capture("paused", window)
    settings = json.loads(claude.config.read_text())
    secrets = {"KOSMOS_URL": practice.kosmos.url, "KOSMOS_TOKEN": practice.kosmos.token("partner")}
    settings["mcpServers"]["kosmos-notes"] = {"command": "uv", "env": secrets}
    claude.config.write_text(json.dumps(settings))
    wait_for_text(window, "another way in")
    capture.capture_both_sizes("older-entry", window)
    click_button(window, "Remove the older set-up")
    click_button(capture.capture_dialog("older-entry-remove", app, "Remove the older set-up?"), "Remove")
    click_button(wait_for_dialog(app), "Done")
    trigger_tray_action(app, "Resume access")
    claude.config.write_text("{}")
    wait_for_state(app, "attention")
    capture("attention", window)
    app.open("doctor")
    find_button(window, "Copy report for IT")
    capture("doctor-failed", window)
    app.open("home")
    claude.start()
    click_button(window, "Restore")
    click_button(capture.capture_dialog("restore", app, "Restore Claude's settings?"), "Restore")
    flow = capture.capture_dialog("claude-open", app, "Claude has to restart")
    claude.quit()
    wait_for_text(flow, "Restored")
    capture.capture_dialog("restored", app, "Restored").accept()
    app.confirm_quit()
    capture.capture_dialog("quit", app, "Quit Casekey?").reject()
    app.show_error_dialog(to_casekey_error(KeyError()))
    capture.capture_dialog("unexpected", app, "internal error").reject()
    kosmos = next(
        connection_status.label
        for connection_status in app.overview.status.connections
        if connection_status.kind == "kosmos"
    )
    trigger_tray_action(app, f"{kosmos}: Replace token…")
    click_button(flow := capture.capture_dialog("replace", app, "Replace the token"), "Show other ways")
    click_button(flow, "Paste a token")
    paste_text(flow, practice.kosmos.token())
    click_button(flow, "Replace token")
    click_button(capture.capture_dialog("replace-same", app, "the same token"), "Back")
    click_button(flow, "Show other ways")
    click_button(flow, "Paste a token")
    paste_text(flow, practice.kosmos.token("partner"))
    click_button(flow, "Replace token")
    capture.capture_dialog("replace-colleague", app, "someone else's").reject()
    firm = LONG_NAME[:100] if capture.options.long_names else "Marlowe & Finch IT"
    limits = {"writes": "ask", "money": False, "tools_off": ["add_task"], "blocked_matters": [3, 1003]}
    notice = "Claude's answers are drafts. Check every citation before it leaves the firm."
    locks = {"proxy": "http://proxy.example.com:8080", "retention_days": 90, "local_endpoint": False}
    locks |= {"support_contact": "help@marlowe.example", "kosmos_address": practice.kosmos.url}
    locks |= {"report_folder": str(report_directory := policy_file.with_name("share"))}
    report_directory.mkdir()
    write_computer_report(
        report_directory, "ana", rows=[{}, {"matter_ids": (2,), "outcome": "denied", "detail": "wall"}]
    )
    write_computer_report(report_directory, "zed", rows=[{}], bypasses=["kosmos-notes"])
    policy_file.write_text(json.dumps({"organization": firm, "notice": notice, **limits, **locks}))
    app.monitor.reload_overview()
    app.open("access")
    wait_for_text(window, "Locked by")
    capture.capture_scrolled("access-locked", window)
    app.open("settings")
    capture("settings-locked", window)
    app.open("admin")
    find_visible_widgets(window, QTabBar)[0].setCurrentIndex(2)
    wait_for_text(window, "with problems")
    capture.capture_both_sizes("admin-computers", window)
    trigger_tray_action(app, f"{kosmos}: Revoke access…")
    click_button(capture.capture_dialog("revoke", app, "Revoke Claude's access"), "Revoke access")
    flow = capture.capture_dialog("revoked", app, "One step is left")
    app.open("home")
    wait_for_text(window, "I have done that")
    capture("reminder", window)
    practice.kosmos.revoke()
    click_button(flow, "Check that it is revoked")
    capture.capture_dialog("revoked-there", app, "Confirmed").accept()
    window.begin_set_up()
    capture("set-up-preset", window)
    window.resize(window.minimumSize())
    capture("set-up-notice-smallest", window)
    for page in ("access", "activity", "settings"):
        app.open(page)
        capture(f"{page}-smallest", window)


def capture_sample(capture, practice, directory):
    home = create_sample_home(directory)
    app = launch_app(home, SampleProfile(home, practice))
    capture("sample", app.window)
    for text in ("Connect to the sample", "Delete the file", "Connect", "Done"):
        click_button(app.window, text)
    for image_name, text, expected_text in (
        ("try-brief", "Get a brief", "Alder"),
        ("try-quotes", "Check quotations", "exact"),
    ):
        click_button(app.window, text)
        wait_for_text(wait_for_dialog(app), "writes its answer")
        capture.capture_dialog(image_name, app, expected_text).accept()
    click_button(app.window, "Review changes")
    wait_until(lambda: app.review.window and app.review.window.isVisible())
    capture("review", app.review.window)
    app.review.window.hide()
    process_events(1)
    capture("sample-home", app.window)
    app.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    for flag in ("--dark", "--long-names", "--docs"):
        parser.add_argument(flag, action="store_true")
    parser.add_argument("--font", help="a family to use in place of the system's")
    capture, application, user_directory = ScreenCapture(parser.parse_args()), QApplication([]), Path.home()
    assert not (user_directory / ".casekey").exists(), "run this inside tests/support/desk.sh"
    application.setQuitOnLastWindowClosed(False)
    if capture.options.font:
        application.setFont(QFont(capture.options.font, 10))
    theme.apply_style(application)
    if capture.options.dark:
        application.setPalette(create_dark_palette())
    with (
        Practice() as practice,
        FakeClaude(user_directory) as claude,
        patch.object(
            AppEnvironment,
            "get_claude_desktop",
            lambda home: ClaudeDesktop(home.state_directory, machine=claude.machine),
        ),
        patch.object(
            policy, "_load_system_layers", lambda: policy.sources.read_json_layers(user_directory / "policy.json")
        ),
        patch("desktop.facade.profile.open_in_browser"),
    ):
        capture_sample(capture, practice, user_directory / "sample")
        app = launch_app(open_home())
        try:
            capture_setup(capture, app, practice, claude)
            generate_activity(app.home)
            capture_pages(capture, app)
            capture_home_with_activity(capture, app)
            capture_review(capture, app, practice)
            capture_error_states(capture, app, practice, claude, user_directory / "policy.json")
        finally:
            app.stop()


if __name__ == "__main__":
    main()
