"""The review window, tray badge and notifications, tested against a real tool dispatcher."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from desktop.ui import theme
from desktop.ui.formatting import DIFF_GAP_LABEL, escape_invisible_characters
from desktop.ui.review import window as review_window
from desktop.ui.review.badge import add_badge
from desktop.ui.review.table import DATE_COLUMN, DETAIL_COLUMN, STATUS_COLUMN, TEXT_COLUMN
from desktop.ui.review.word_diff import highlight_diff_lines
from tests.ui.driver import (
    click_button,
    find_button,
    get_tray_labels,
    get_visible_text,
    process_events,
    trigger_tray_action,
    wait_for_dialog,
    wait_for_text,
    wait_until,
)


@pytest.fixture
def propose_change(app, open_dispatcher, monkeypatch):
    """Call a write tool, and wait until the app lists what it proposed."""
    monkeypatch.setattr("desktop.dispatch.write_queue.APPROVAL_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(review_window, "CLICK_GUARD_MS", 0)
    call = open_dispatcher()

    def propose_change(tool="add_fact", **arguments):
        row_count = len(app.review.rows)
        call(tool, **{"matter_id": 5} | arguments if tool.startswith("add_fact") else arguments)
        wait_until(lambda: len(app.review.rows) > row_count)

    propose_change.call = call
    return propose_change


def open_review_window(app):
    app.review.open()
    wait_until(app.review.window.isActiveWindow)
    process_events(0.02)
    return app.review.window


def get_items(window):
    return list(window.table.items_by_id.values())


def get_check_states(window):
    return [item.is_checked for item in get_items(window)]


def wait_for_statuses(window, *expected):
    wait_until(
        lambda: tuple(item.text(STATUS_COLUMN) for item in get_items(window)) == expected,
        lambda: get_visible_text(window),
    )


def press_keys(*keys):
    for key in keys:
        QTest.keyClick(QApplication.focusWidget(), key)


def test_proposal_shows_badge_and_redacted_notification_without_window(app, propose_change):
    notifications, plain_icon = [], app.tray.icon().pixmap(32).toImage()
    app.review.notified.connect(lambda *arguments: notifications.append(arguments))
    propose_change(description="The walnut shelf fell")
    propose_change(description="The oak shelf held")
    assert (app.review.window, app.review.waiting) == (None, 2)
    assert notifications == [("Changes are waiting for your review", "Nothing is saved until you say so.")]
    assert app.tray.icon().pixmap(32).toImage() != plain_icon
    trigger_tray_action(app, "Review 2 changes…")
    process_events(0.05)
    click_button(app.review.window, "Deny all")
    wait_for_statuses(app.review.window, "Denied", "Denied")
    assert app.tray.icon().pixmap(32).toImage() == plain_icon
    app.review.window.close()
    wait_until(lambda: not [label for label in get_tray_labels(app) if "changes" in label])


def test_only_checked_rows_are_saved_and_late_or_duplicate_rows_start_unchecked(app, propose_change, data):
    data.add_fact(5, "The oak shelf held")
    propose_change("add_facts", facts=[{"description": "The walnut shelf fell"}, {"description": "The oak shelf held"}])
    window = open_review_window(app)
    propose_change(description="Arrived while it was open")
    assert get_check_states(window) == [True, False, False]
    window.close()
    assert get_check_states(open_review_window(app)) == [True, False, False]
    click_button(window, "Save ticked")
    wait_for_statuses(window, "Saved", "Likely duplicate", "Waiting")
    assert data.facts.of(5)[-1].description == "The walnut shelf fell"
    group_rect = window.table.visualItemRect(window.table.topLevelItem(0))
    QTest.mouseClick(window.table.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(10, group_rect.center().y()))
    assert get_check_states(window) == [False, False, True]


def test_dates_hours_and_totals_are_formatted(app, propose_change, data):
    entries = [
        {"matter_id": 5, "actions": f"Call {hours}", "hours": hours, "date": "2026-03-03"} for hours in (0.1, 0.2)
    ]
    propose_change("add_time_entries", entries=entries)
    propose_change("add_task", description="File the reply", importance=7)
    window = open_review_window(app)
    assert [(item.text(DATE_COLUMN), item.text(DETAIL_COLUMN)) for item in get_items(window)][1:] == [
        ("Tue 3 Mar 2026", "0.2 hours"),
        ("", "Highest importance"),
    ]
    assert window.table.topLevelItem(0).text(TEXT_COLUMN) == f"{data.matters[5].name}  ·  2 changes, 0.3 hours waiting"
    wait_for_text(window, "Tuesday 3 March 2026")
    wait_for_text(window, "3 of 3 ticked, 0.3 hours in all")


def test_markup_is_plain_text_and_invisible_characters_are_escaped(app, propose_change):
    propose_change(description="<b>Pay</b> \u202eevil\u200b")
    window = open_review_window(app)
    wait_for_text(window, "<b>Pay</b> [U+202E]evil[U+200B]")
    wait_for_text(window, "invisible characters")
    assert get_items(window)[0].text(TEXT_COLUMN) == "<b>Pay</b> [U+202E]evil[U+200B]"
    assert escape_invisible_characters("a\u3164\U000e0041\ufe0f\r\né\t") == "a[U+3164][U+E0041][U+FE0F]\né\t"


def test_space_toggles_and_saves_but_enter_does_not(app, propose_change):
    propose_change("add_facts", facts=[{"description": "The first"}, {"description": "The second"}])
    window = open_review_window(app)
    press_keys(Qt.Key.Key_Down, Qt.Key.Key_Space, *[Qt.Key.Key_Tab] * 5)
    assert find_button(window, "Save ticked").hasFocus()
    press_keys(Qt.Key.Key_Return)
    process_events(0.2)
    assert app.review.waiting == 2
    press_keys(Qt.Key.Key_Space)
    wait_for_statuses(window, "Saved", "Waiting")
    press_keys(Qt.Key.Key_Escape)
    assert (window.isHidden(), app.review.waiting) == (True, 1)


@pytest.mark.parametrize("tab_count", range(5))
def test_typed_text_triggers_no_action(app, propose_change, monkeypatch, tab_count):
    monkeypatch.setattr(review_window, "TYPING_GUARD_MS", 600_000)
    propose_change(description="Unread")
    window = open_review_window(app)
    press_keys(*[Qt.Key.Key_Tab] * tab_count, *"Exhibit list", Qt.Key.Key_Tab, *"Ex.1", Qt.Key.Key_Tab, *"Lease dated")
    process_events(0.2)
    assert (get_check_states(window), window.isVisible()) == ([True], True)


def test_click_guard_ignores_early_save(app, propose_change, monkeypatch):
    monkeypatch.setattr(review_window, "CLICK_GUARD_MS", 600_000)
    propose_change(description="Unread")
    click_button(window := open_review_window(app), "Save ticked")
    wait_for_text(window, "Press again")
    process_events(0.2)
    assert app.review.waiting == 1


def test_quit_warns_of_pending_changes_and_pause_shows_as_reason(app, propose_change):
    propose_change(description="Never saved")
    app.confirm_quit()
    wait_for_text(wait_for_dialog(app), "1 change still waiting for your review will not be saved")
    click_button(wait_for_dialog(app), "Cancel")
    trigger_tray_action(app, "Pause access")
    trigger_tray_action(app, "Recent changes…")
    wait_for_statuses(app.review.window, "Not saved: paused")


@pytest.mark.generation("A")
def test_note_replacement_shows_labelled_diff_before_new_text(app, propose_change, data, practice):
    lines = [f"- line {number}" for number in range(400)]
    note = data.add_note(5, "Plan", "\n".join(lines))
    practice.kosmos.grant_note(note.id)
    propose_change.call("read_note", note_id=note.id)
    propose_change("write_note", note_id=note.id, mode="replace", content="\n".join(["First", *lines[1:-1], "Last"]))
    text = open_review_window(app).pane.text.toPlainText()
    assert "Removed: - line 0\nAdded: First" in text
    assert text.index(DIFF_GAP_LABEL) < text.index("Added: Last") < text.index("New text")
    wait_for_text(app.review.window, "There is more below")


def test_splitter_fits_row_count_and_empty_detail_column_is_hidden(app, propose_change):
    propose_change("add_facts", facts=[{"description": "The oak shelf fell"}, {"description": "Rent was late"}])
    window = open_review_window(app)
    assert window.table.height() < window.pane.height() and not window.table.verticalScrollBar().maximum()
    assert window.table.isColumnHidden(DETAIL_COLUMN)
    propose_change("add_facts", facts=[{"description": f"Visit {number}"} for number in range(40)])
    wait_until(lambda: window.table.height() > window.pane.height())


def test_diff_highlights_changed_words():
    def format_highlights(*lines):
        return [
            sign + "".join(f"[{text}]" if differs else text for text, differs in runs)
            for sign, runs in highlight_diff_lines(list(lines))
        ]

    assert format_highlights(" Roof", "-It could fail by May.", "-", "+It would fail by May.") == [
        "Roof",
        "-It [could] fail by May.",
        "+It [would] fail by May.",
    ]
    assert format_highlights("-Pay $1,000 now", "+Pay $7,000 now") == ["-Pay $[1],000 now", "+Pay $[7],000 now"]
    assert format_highlights(" a", "-", " b", "+New") == ["a", "b", "+New"]
    assert format_highlights(" a", "-", " b") == ["a", "-", "b"]


def test_badge_does_not_cover_icon_keyhole(styled_app):
    image = add_badge(theme.create_state_icon("connected"), 12).pixmap(32).toImage()
    assert image.pixelColor(13, 19).alpha() < 64 < image.pixelColor(5, 19).alpha()


def test_lost_response_shows_unknown_outcome_and_repeat_starts_unchecked(app, propose_change, practice):
    practice.kosmos.lose_reply("POST /case/api/matter/5/facts/", "502", False)
    propose_change(description="The oak shelf fell")
    click_button(window := open_review_window(app), "Save ticked")
    wait_for_text(window, "Check what was saved")
    window.close()
    wait_until(lambda: not app.review.rows)
    propose_change(description="The oak shelf fell")
    wait_for_statuses(open_review_window(app), "May be saved already")
    assert get_check_states(window) == [False]
    click_button(window, "Deny all")
    wait_for_text(window, "Check what was saved")


def test_source_document_shows_name_and_date(app, propose_change):
    propose_change(matter_id=1, description="The roof leaked", document_ids=[1])
    text = open_review_window(app).pane.text.toPlainText()
    assert "Deposition of Martin Holly, dated " in text and ", importance" not in text
