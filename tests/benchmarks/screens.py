"""Opens each screen once and prints the timings as JSON. It runs from source, so as to reach the widgets."""

import json
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QListWidget

from desktop.core.system.threads import run_in_background
from desktop.facade.control import update_rules
from desktop.facade.running_server import RunningServer
from desktop.main import open_home
from desktop.ui import theme
from tests.benchmarks import firm
from tests.ui.driver import (
    TIMEOUT_SECONDS,
    find_button,
    find_named_widget,
    find_visible_widgets,
    get_visible_text,
    launch_app,
    process_events,
    trigger_more_action,
    wait_for_dialog,
    wait_until,
)

# Counts at scale 1. Each is multiplied by the scale.
PENDING_CHANGE_COUNT = 100
COMPUTER_COUNT = 100
BLOCKED_MATTER_COUNT = 50
POLICY_USER_COUNT = 10

ROWS_PER_COMPUTER = 100


def time_action(action, is_ready):
    """Run `action`, and return the time until `is_ready()` and the longest event-loop stall, in milliseconds."""
    process_events(0.1)
    start_time = time.perf_counter()
    action()
    max_stall, ready = time.perf_counter() - start_time, False
    while not ready:
        if time.perf_counter() - start_time > TIMEOUT_SECONDS:
            raise TimeoutError(
                [get_visible_text(window) for window in QApplication.topLevelWidgets() if window.isVisible()]
            )
        ready = is_ready()  # one more event-loop iteration paints it
        time.sleep(0.001)  # releases the GIL to the worker threads
        iteration_start = time.perf_counter()
        QApplication.processEvents()
        max_stall = max(max_stall, time.perf_counter() - iteration_start)
    return (time.perf_counter() - start_time) * 1000, max_stall * 1000


def time_admin_tabs(app, scale, directory):
    from desktop.ui.admin.fleet import FleetView  # imported late, so the Admin page's timing includes it
    from tests.support.fleet import make_connection_state, write_computer_report

    def has_names():
        lists = [
            widget
            for widget in find_visible_widgets(app.window, QListWidget)
            if widget.count() == BLOCKED_MATTER_COUNT * scale
        ]
        return lists and "(no. " in lists[0].item(BLOCKED_MATTER_COUNT * scale - 1).text()

    tabs, has_text = (
        find_named_widget(app.window, "Sections"),
        lambda text: lambda: text in get_visible_text(app.window),
    )
    yield "Policy editor", time_action(lambda: tabs.setCurrentIndex(1), has_text("A new policy"))
    people = {f"person{number}": {"blocked_matters": [number + 1]} for number in range(POLICY_USER_COUNT * scale)}
    draft = {"blocked_matters": list(range(20, 20 + BLOCKED_MATTER_COUNT * scale)), "people": people}
    (file := directory / "policy.json").write_text(json.dumps(draft), encoding="utf-8")
    with patch.object(QFileDialog, "getOpenFileName", return_value=(str(file), "")):
        yield "Policy editor, open a draft", time_action(find_button(app.window, "Open…").click, has_names)
    type_character = partial(find_named_widget(app.window, "Who manages Casekey").setText, "F")
    yield "Policy editor, a keystroke", time_action(type_character, lambda: True)

    (share := directory / "share").mkdir()
    for number in range(COMPUTER_COUNT * scale):
        write_computer_report(
            share, f"person{number}", rows=[{}] * ROWS_PER_COMPUTER, connections=[make_connection_state()]
        )
    tabs.setCurrentIndex(2)
    view = app.window.findChild(FleetView)
    with patch.object(QFileDialog, "getExistingDirectory", return_value=str(share)):
        yield "Computers", time_action(find_button(view, "Choose folder…").click, lambda: view.computers.lines)
        wait_until(lambda: view.activity.lines)
    yield "Computers, with their activity", time_action(view.reload, lambda: view.activity.isVisible())


def time_review_list(app, scale):
    """Yield the review list's timings. A real server submits the changes in batches of 100."""

    def count_rows(state):
        return sum(row.progress.state == state for row in app.review.rows)

    update_rules(app.home, "kosmos", lambda rules: replace(rules, writes="ask"))
    with RunningServer(app.home, "kosmos", "claude-ai") as server:
        for batch_start in range(0, PENDING_CHANGE_COUNT * scale, 100):
            tasks = [{"description": f"Invented task {time.time()} {batch_start + offset}"} for offset in range(100)]
            run_in_background(partial(server.call, "add_tasks", {"tasks": tasks}))
        wait_until(lambda: app.review.waiting == PENDING_CHANGE_COUNT * scale)
        yield "Review list", time_action(app.review.open, lambda: app.review.window.isVisible())
        window = app.review.window
        yield "Review list, untick all", time_action(find_button(window, "Untick all").click, lambda: True)
        *others, last = window.table.waiting[:10]
        window.table.toggle(others)
        yield "Review list, tick one", time_action(lambda: last.setCheckState(0, Qt.CheckState.Checked), lambda: True)
        process_events(1)  # the window ignores clicks just after a change
        yield (
            "Review list, save 10",
            time_action(find_button(window, "Save ticked").click, lambda: count_rows("saved") == 10),
        )
        yield (
            "Review list, deny the rest",
            time_action(find_button(window, "Deny all").click, lambda: not count_rows("waiting")),
        )
        yield "Review list, close", time_action(window.close, lambda: not app.review.rows)
    update_rules(app.home, "kosmos", lambda rules: replace(rules, writes="allow"))


def time_try_it(app):
    from desktop.sample_command import DEMOS  # last, as it loads the sample
    from desktop.ui.flows.try_it import TryItDialog

    for demo in (candidate for candidate in DEMOS if not candidate.opens_review):
        open_dialog = partial(app.show_dialog, "try", partial(TryItDialog, app, "kosmos", demo))
        yield (
            f"Try it, {demo.title.lower()}",
            time_action(open_dialog, lambda: "writes its answer" in get_visible_text(wait_for_dialog(app))),
        )
        wait_for_dialog(app).reject()


def time_all_screens(app, directory):
    def time_page(name, text):
        return time_action(lambda: app.open(name), lambda: text in get_visible_text(app.window))

    def get_rows():
        return app.window.page.model.rows

    def count_matters():
        return wait_for_dialog(app).list.model().rowCount()

    def time_dialog(action, text):
        timing = time_action(
            action, lambda: any(text in get_visible_text(open_dialog) for open_dialog in app.dialogs.values())
        )
        wait_for_dialog(app).reject()
        return timing

    scale = len(app.home.get_claude_desktop().read_entries()) // firm.OTHER_SERVER_COUNT
    yield "Home", time_page("home", "What Claude did lately")
    yield "Project instructions", time_action(lambda: trigger_more_action(app, "Copy instructions"), count_matters)
    wait_for_dialog(app).reject()
    yield "Access", time_page("access", "Matter walls")
    yield "Matter wall", time_action(find_button(app.window, "Block matters").click, count_matters)
    yield (
        "Matter wall, search",
        time_action(lambda: wait_for_dialog(app).search.setText("Alder v."), lambda: count_matters() == 1),
    )
    wait_for_dialog(app).reject()
    yield "Activity", time_action(lambda: app.open("activity"), get_rows)
    initial_row_count = len(get_rows())
    yield (
        "Activity, scroll on",
        time_action(app.window.page.table.scrollToBottom, lambda: len(get_rows()) > initial_row_count),
    )
    yield (
        "Activity, one matter",
        time_action(lambda: app.window.page.show_matter(400), lambda: get_rows()[0].matter_ids == (400,)),
    )
    yield "Admin", time_page("admin", "Serve these tools")
    yield from time_admin_tabs(app, scale, directory)
    yield "Doctor", time_page("doctor", "Everything is in order")
    yield "Settings", time_page("settings", "Proxy")
    yield "Replace token", time_dialog(lambda: app.replace_token("kosmos"), "Replace the token")
    yield "Revoke", time_dialog(lambda: app.revoke("kosmos"), "Revoke Claude")
    yield "Set-up", time_action(app.window.begin_set_up, lambda: "Continue" in get_visible_text(app.window))
    app.open("home")
    yield from time_review_list(app, scale)
    yield from time_try_it(app)


def main(casekey):
    application = QApplication([])
    theme.apply_style(application)
    with (
        patch(
            "desktop.core.claude.entry.get_console_command", lambda: [casekey]
        ),  # or Claude's entries would look stale
        tempfile.TemporaryDirectory() as directory,
    ):
        app = launch_app(open_home(), background=True)
        try:
            print(json.dumps(dict(time_all_screens(app, Path(directory)))))
        finally:
            app.stop()


if __name__ == "__main__":
    main(sys.argv[1])
