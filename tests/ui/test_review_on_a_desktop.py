"""The review list end to end, on a temporary X desktop. An optional argument is the screenshot directory."""

import datetime as dt
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from desktop.core.access.review_channel import is_app_listening
from desktop.main import open_home
from desktop.sample.practice import Practice
from tests.dispatch.test_pending_writes import FIVE, hold_third_fact
from tests.support.callers import StdioClient, run_casekey
from tests.support.leaks import find_files_containing
from tests.ui.test_desktop import CASEKEY, REQUIRED_PROGRAMS, ROOT, run_xdotool, wait_until

TYPED_TEXT = "Exhibit list\tEx.1\tLease dated"
EDITOR_SCRIPT = """
import sys
from PySide6.QtWidgets import QApplication, QPlainTextEdit
app, editor = QApplication([]), QPlainTextEdit(windowTitle="Another program")
editor.textChanged.connect(lambda: editor.toPlainText().endswith("$") and (print(editor.toPlainText()), app.quit()))
editor.show()
app.exec()
"""
SCREENSHOT_SCRIPT = (
    "import sys; from PySide6.QtGui import QGuiApplication as A; A([]).primaryScreen().grabWindow().save(sys.argv[1])"
)


@pytest.mark.skipif(
    not all(map(shutil.which, REQUIRED_PROGRAMS)), reason="needs the packages named in tests/support/desk.sh"
)
def test_review_list_end_to_end_on_x_desktop():
    command = [ROOT / "tests/support/desk.sh", sys.executable, "-m", "tests.ui.test_review_on_a_desktop"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, "reviewed" in result.stdout) == (0, True), result.stdout + result.stderr


def capture_screen(name):
    for directory in sys.argv[1:]:
        time.sleep(0.5)
        subprocess.run([sys.executable, "-c", SCREENSHOT_SCRIPT, f"{directory}/{name}.png"], check=True)


def has_focus(title):
    return run_xdotool("getactivewindow", "getwindowname").startswith(title)


@contextmanager
def start_server(home):
    with StdioClient(home) as server:
        server.handshake()
        yield server


def wait_for_status(server, text):
    wait_until(text, lambda: text in server.call("change_status")[0])


def open_review_list():
    run_xdotool("mousemove", 1350, 16, "sleep", 0.5, "click", 1)
    wait_until("the review list", lambda: has_focus("Review changes"))


def save_checked_rows(has_begun):
    """Press Save ticked, the last tab stop, until `has_begun()`: the click guard ignores an early press."""
    run_xdotool("key", "shift+Tab", "sleep", 1.5, "key", "space")
    wait_until("the saving", lambda: time.sleep(1) or has_begun() or run_xdotool("key", "space"))


def close_review_list():
    run_xdotool("key", "Escape")
    wait_until("the list to close", lambda: not has_focus("Review changes"))


def type_in_other_window(server):
    with subprocess.Popen([sys.executable, "-c", EDITOR_SCRIPT], stdout=subprocess.PIPE, text=True) as editor:
        try:
            wait_until("the editor", lambda: has_focus("Another program"))
            server.call("find_matter", query="")
            for number in range(4):
                task = {"description": f"Order the transcript of day {number + 1}", "matter_id": 1}
                server.begin("tools/call", {"name": "add_task", "arguments": task})
                run_xdotool("type", "--delay", 40, TYPED_TEXT)
            wait_until("all four", lambda: server.call("change_status")[0].count("Waiting") == 4)
            capture_screen("typing-elsewhere")
            run_xdotool("type", "$")
            assert editor.communicate(timeout=60)[0] == TYPED_TEXT * 4 + "$\n"
        finally:
            editor.kill()


def run_scenario(home, kosmos):
    data = kosmos.data
    tasks, facts = len(data.tasks), len(data.facts)
    with start_server(home) as server:
        type_in_other_window(server)
        days = [str(dt.date(2025, 1, 1) + dt.timedelta(days=number)) for number in range(96)]
        chronology = [{"description": f"The walnut shelf was inspected on {day}", "date": day} for day in days]
        assert "not saved yet: items 1-96" in server.call("add_facts", matter_id=2, facts=chronology)[0]
        assert (len(data.tasks), len(data.facts)) == (tasks, facts)
        open_review_list()
        capture_screen("hundred-rows")
        save_checked_rows(lambda: len(data.tasks) > tasks)
        capture_screen("saving")
        wait_for_status(server, "96 of 96 saved")
        assert (len(data.tasks), len(data.facts)) == (tasks + 4, facts + 96)
        capture_screen("saved")
        close_review_list()
        server.begin("tools/call", {"name": "add_task", "arguments": {"description": "Never saved"}})
        wait_for_status(server, "Waiting")
        open_review_list()
    with start_server(home) as watcher:
        wait_for_status(watcher, "“Never saved”: Not saved")
        capture_screen("killed-while-waiting")
        close_review_list()
        blocked_request = hold_third_fact(kosmos)
        with start_server(home) as server:
            server.begin("tools/call", {"name": "add_facts", "arguments": FIVE})
            wait_for_status(watcher, "not saved yet: items 1-5")
            open_review_list()
            save_checked_rows(blocked_request.arrived.is_set)
        blocked_request.released.set()
        wait_for_status(watcher, "May or may not be saved: item 3.")
        wait_for_status(watcher, "Not saved: items 4-5.")
        run_xdotool("key", "Down", "Down")
        capture_screen("killed-while-saving")
    assert (len(data.tasks), len(data.facts)) == (tasks + 4, facts + 99)
    assert not find_files_containing(Path.home(), "walnut")


if __name__ == "__main__":
    assert os.environ.get("IN_DESK"), "run this inside tests/support/desk.sh"
    (Path.home() / ".config/Claude").mkdir(parents=True)
    with Practice() as running_practice:
        assert run_casekey(open_home(), "connect", "kosmos", given=running_practice.kosmos.block())[0] == 0
        with subprocess.Popen([CASEKEY, "--background"]) as app:
            try:
                wait_until("the app", lambda: is_app_listening(open_home().state_directory))
                run_scenario(open_home(), running_practice.kosmos)
            finally:
                app.kill()
    print("reviewed")
