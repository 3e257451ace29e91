import threading

import pytest
from PySide6.QtTest import QTest

from desktop.ui.admin import fleet
from tests.support.fleet import write_computer_report
from tests.ui.driver import click_button, find_named_widget, get_visible_text, process_events, wait_for_text, wait_until


@pytest.fixture
def report_directory(tmp_path, set_policy):
    directory = tmp_path / "share"
    directory.mkdir()
    set_policy(report_folder=str(directory))
    write_computer_report(directory, "ana", rows=[{}, {"matter_ids": (2,), "outcome": "denied", "detail": "wall"}])
    write_computer_report(directory, "zed", rows=[{}], bypasses=["<b>old</b>"])
    return directory


@pytest.fixture
def show_fleet_view(start_app, qtbot):
    def show_fleet_view():
        view = fleet.FleetView(start_app())
        qtbot.addWidget(view)
        view.show()
        return view

    return show_fleet_view


def test_computers_sort_problems_first_and_activity_filters_and_exports(
    report_directory, show_fleet_view, pick_file, tmp_path
):
    view = show_fleet_view()
    wait_for_text(view, "2 reporting, 1 with problems")
    wait_for_text(view, "zed on PC: Claude has a way round Casekey: <b>old</b>.")
    wait_until(lambda: len(view.activity.lines) == 3)
    click_button(view, "Matter report…")
    wait_for_text(view, "Type the matter's number first")
    QTest.keyClicks(find_named_widget(view, "Matter number"), "2")
    wait_until(lambda: [line.cells[-1] for line in view.activity.lines] == ["matter 2, doc 7, wall"])
    file = pick_file(tmp_path / "out")
    click_button(view, "Export…")
    wait_for_text(view, "Exported to")
    assert len(file.read_text(encoding="utf-8").splitlines()) == 2
    click_button(view, "Matter report…")
    wait_for_text(view, "Open it in a browser")
    assert "The matter or record was blocked" in file.read_text(encoding="utf-8")


def test_corrupt_file_and_missing_directory_are_reported(report_directory, show_fleet_view):
    next(report_directory.glob("zed*/*.jsonl")).write_bytes(b"{")
    view = show_fleet_view()
    wait_for_text(view, "1 file could not be read in full")
    assert len(view.activity.lines) == 2
    report_directory.rename(report_directory.with_name("away"))
    click_button(view, "Refresh")
    wait_for_text(view, "could not open the report folder")
    assert "reporting" not in get_visible_text(view)


def test_blocked_directory_read_can_be_cancelled(report_directory, show_fleet_view, monkeypatch):
    unblock_event, real_read_fleet = threading.Event(), fleet.read_fleet
    monkeypatch.setattr(fleet, "read_fleet", lambda directory: unblock_event.wait() and real_read_fleet(directory))
    view = show_fleet_view()
    wait_for_text(view, "Opening the folder…")
    click_button(view, "Stop")
    unblock_event.set()
    process_events(0.2)
    assert not view.computers.lines
    click_button(view, "Refresh")
    wait_for_text(view, "2 reporting")


def test_missing_report_directory_shows_hint(show_fleet_view):
    wait_for_text(show_fleet_view(), "Give the policy a report folder")
