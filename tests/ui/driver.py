"""Helpers that locate real widgets by their visible text and operate them."""

import time

from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QLabel, QLineEdit, QPlainTextEdit, QWidget

from desktop.facade.profile import Profile
from desktop.ui.controller import Controller

TIMEOUT_SECONDS = 30


def launch_app(home, profile=None, background=False):
    app = Controller(home, profile or Profile())
    app.start(background)
    wait_until(lambda: app.review.is_listening)
    return app


def wait_until(condition, describe_failure=lambda: ""):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting. {describe_failure()}"
        process_events(0.01)
    return result


def process_events(seconds=0.05):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        time.sleep(0.005)  # QTest.qWait would hold the GIL and starve the worker threads


def find_visible_widgets(window, widget_type):
    return [
        widget
        for widget in window.findChildren(widget_type)
        if widget.isVisible() and widget.window() is window.window()
    ]


def get_visible_text(window):
    """Return all visible text in `window`."""
    texts = [
        widget.text()
        for widget_type in (QLabel, QAbstractButton)
        for widget in find_visible_widgets(window, widget_type)
    ]
    texts += [widget.displayText() for widget in find_visible_widgets(window, QLineEdit)]
    texts += [widget.toPlainText() for widget in find_visible_widgets(window, QPlainTextEdit)]
    return "\n".join(texts).replace("\u200b", "")


def wait_for_text(window, text):
    wait_until(lambda: text in get_visible_text(window), lambda: f"No “{text}” in:\n{get_visible_text(window)}")


def find_button(window, label, enabled=True):
    def find_match():
        buttons = [button for button in find_visible_widgets(window, QAbstractButton) if button.isEnabled() == enabled]
        exact_matches = [button for button in buttons if label in (button.text(), button.accessibleName())]
        return next(iter(exact_matches or [button for button in buttons if button.text().startswith(label)]), None)

    return wait_until(find_match, lambda: f"No button “{label}” in:\n{get_visible_text(window)}")


def click_button(window, label):
    process_events(0.01)
    button = find_button(window, label)
    QTest.mouseClick(button, Qt.MouseButton.LeftButton, pos=QPoint(8, button.height() // 2))


def find_named_widget(window, name):
    return wait_until(
        lambda: next(
            (widget for widget in find_visible_widgets(window, QWidget) if widget.accessibleName() == name), None
        )
    )


def paste_text(window, text):
    QApplication.clipboard().setText(text)
    QTest.keySequence(find_named_widget(window, "Address or token"), "Ctrl+V")


def wait_for_dialog(app):
    return wait_until(lambda: app.dialogs and list(app.dialogs.values())[-1])


def get_tray_labels(app):
    return [action.text() for action in app.tray.menu.actions() if action.text()]


def trigger_tray_action(app, label):
    find_action = lambda: next((action for action in app.tray.menu.actions() if action.text() == label), None)  # noqa: E731
    wait_until(find_action, lambda: get_tray_labels(app)).trigger()


def trigger_more_action(app, label):
    """Trigger the first action of the Home page's More menu that contains `label`."""
    click_button(app.window, "More")
    more_menu = app.window.page.menu
    matches = [action for action in more_menu.actions() if label in action.text()]
    more_menu.hide()
    assert matches, [action.text() for action in more_menu.actions()]
    matches[0].trigger()


def click_row(view, row, x=200):
    """Click the text of `row` at offset `x`, outside its check box."""
    center_y = view.visualRect(view.model().index(row, 0)).center().y()
    QTest.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(x, center_y))


def wait_for_state(app, state):
    wait_until(lambda: app.overview.status.state == state, lambda: app.overview.status)
