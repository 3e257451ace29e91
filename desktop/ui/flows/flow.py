"""A dialog that shows one step at a time, and the progress of its background job."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QEvent, QObject, QPoint, Qt, QTimer
from PySide6.QtGui import QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractButton, QDialog, QProgressBar, QPushButton, QSizePolicy, QWidget

from desktop.ui.background import ErrorCallback, run_in_background
from desktop.ui.context import AppContext
from desktop.ui.notices import MessageArea
from desktop.ui.widgets import (
    MARGIN,
    ContentSlot,
    Label,
    LayoutItem,
    SvgIcon,
    announce_text,
    create_button,
    create_column,
    create_frame,
    create_row,
    create_scroll_area,
    is_enter_key,
    set_role,
)

DIALOG_WIDTH = 600
TITLE_BAR_HEIGHT = 36
EMBEDDED_TEXT_WIDTH = 560  # applies when a flow is embedded as a page


class Flow(QDialog):
    stage_label = ""  # such as “Step 1 of 2”

    def __init__(self, app: AppContext) -> None:
        super().__init__()
        self.app, self.home = app, app.home
        self.setWindowTitle(app.profile.title)
        self.cancel_event = threading.Event()  # set when the user abandons the current job
        self.is_busy = False  # True during a job that must not be interrupted
        self._focus_widget: QWidget | None = None
        self._default_button: QPushButton | None = None
        self._icon, self.title = SvgIcon("ok", 34), Label(role="title")
        self.messages, self._body, self._buttons, self._progress = (
            MessageArea(),
            ContentSlot(),
            ContentSlot(),
            ContentSlot(),
        )
        heading = create_row(self._icon, self.title, spacing=12, stretch_index=1)
        self._content = create_frame(create_column(heading, self.messages, self._body, None, spacing=14, margin=MARGIN))
        self._scroll_area = create_scroll_area(self._content)
        self._footer = create_frame(create_column(self._progress, self._buttons), "footer")
        self._footer.setContentsMargins(MARGIN, 14, MARGIN, 14)
        self._layout = create_column(self._scroll_area, self._footer, spacing=0)
        set_role(self, "paper").setLayout(self._layout)
        self._content.installEventFilter(self)
        self.resize(DIALOG_WIDTH, 200)

    def embed_as_page(self) -> None:
        """Lay the flow out as a page of the main window: a centered column with the buttons directly below."""
        self.setWindowFlags(Qt.WindowType.Widget)
        set_role(self._footer, "paper").setContentsMargins(0, 0, 0, 0)
        self._footer.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)  # its margins can shrink
        self._layout.setStretch(0, 1000)
        self._layout.addStretch(1)

    def show_step(
        self,
        title: str,
        *items: LayoutItem,
        buttons: Sequence[QPushButton],
        icon_name: str = "",
        focus: QWidget | None = None,
    ) -> None:
        """Replace the current step.

        Enter triggers the primary button or, without one, `buttons[0]`, which must be non-destructive.
        """
        self._cancel_job()
        self.title.setText(title)
        self._icon.set_icon(icon_name or "ok")
        self._icon.setVisible(bool(icon_name))
        self.messages.clear()
        self._body.set_content(create_frame(create_column(*items, spacing=14)) if items else None)
        self._buttons.set_content(
            create_frame(create_row(Label(self.stage_label, "muted", wrap=False), None, *buttons))
        )
        self._scroll_area.verticalScrollBar().setValue(0)
        default_button = next((candidate for candidate in buttons if candidate.property("role") == "primary"), None)
        if default_button := default_button or next(iter(buttons), None):
            default_button.setDefault(True)
        self._default_button, self._focus_widget = default_button, focus or default_button
        self.restore_focus()
        announce_text(self, title)

    def show_final_step(self, title: str, *items: LayoutItem, icon_name: str = "ok") -> None:
        """Show a step whose only button is Done."""
        self.show_step(title, *items, buttons=[create_button("Done", self.accept, "primary")], icon_name=icon_name)

    def run_with_progress[T](
        self,
        progress_label: str,
        job: Callable[[], T],
        on_success: Callable[[T], object],
        on_error: ErrorCallback | None = None,
        *,
        can_cancel: bool = False,
    ) -> None:
        """Disable the step while `job` runs. By default an error appears on the step, which keeps its input."""
        self._cancel_job()
        self.messages.clear()
        bar = QProgressBar(minimum=0, maximum=0, textVisible=False)
        bar.setAccessibleName(progress_label)
        bar.setFixedWidth(90)
        cancel_button = create_button("Cancel", self._cancel_job)
        self._progress.set_content(
            create_frame(create_row(bar, Label(progress_label), cancel_button, spacing=12, stretch_index=1))
        )
        self._progress.setMinimumHeight(cancel_button.sizeHint().height())
        cancel_button.setVisible(can_cancel)
        self._footer.setFocus()  # otherwise Qt moves the focus out of the flow
        self._buttons.hide()
        self._body.setEnabled(not self._body.findChildren(QAbstractButton))  # a body without buttons is not grayed out
        self.is_busy = not can_cancel
        announce_text(self, progress_label)
        self.run_step_job(job, on_success, on_error)

    def run_step_job[T](
        self, job: Callable[[], T], on_success: Callable[[T], object], on_error: ErrorCallback | None = None
    ) -> None:
        """Run `job` without disabling the step. The result is discarded if `cancel_event` is set by then."""
        cancel_event = self.cancel_event

        def deliver_result(callback: Callable[..., object], result: object) -> None:
            if not cancel_event.is_set():
                self._cancel_job()
                self._scroll_area.verticalScrollBar().setValue(0)
                callback(result)

        run_in_background(
            self,
            job,
            partial(deliver_result, on_success),
            partial(deliver_result, on_error or self.messages.show_error),
        )

    def reject(self) -> None:
        if not self.is_busy:
            super().reject()

    def done(self, result: int) -> None:
        self.cancel_event.set()
        super().done(result)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Handle Enter here: Qt loses the default button of an embedded dialog, such as the setup flow."""
        if not is_enter_key(event):
            super().keyPressEvent(event)
        elif self._default_button and self._default_button.isVisible():
            self._default_button.click()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            QTimer.singleShot(0, self, self._fit_to_content)
        return False

    def setVisible(self, visible: bool) -> None:
        if visible and self.isWindow() and not self.isVisible():
            self._fit_to_content()
            parent = self.parentWidget()
            center = (parent.geometry() if parent else self.screen().availableGeometry()).center()
            self._move_within_screen(center - self.rect().center())
        super().setVisible(visible)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if not self.isWindow():
            self._fit_to_content()
        self._update_scroll_bar_policy()

    def _fit_to_content(self) -> None:
        if not self.isWindow():
            side_margin = max(MARGIN, (self.width() - max(EMBEDDED_TEXT_WIDTH, self._buttons.sizeHint().width())) // 2)
            self._content.setContentsMargins(
                side_margin - MARGIN, max(0, self.height() - 560) // 2, side_margin - MARGIN, 0
            )
            self._footer.setContentsMargins(side_margin, 6, side_margin, 18)
            self._scroll_area.setMaximumHeight(self._content.heightForWidth(self.width()))
        else:
            self.ensurePolished()
            width = max(self.width(), self._footer.minimumSizeHint().width())
            height = self._content.heightForWidth(width) + self._footer.sizeHint().height()
            screen = self.screen().availableGeometry()
            self.resize(width, min(height, screen.height() - 2 * TITLE_BAR_HEIGHT))
            if self.isVisible() and self.frameGeometry().bottom() > screen.bottom():
                self._move_within_screen(self.pos())
        self._update_scroll_bar_policy()

    def _update_scroll_bar_policy(self) -> None:
        """With Qt's default policy a visible scroll bar narrows the text, which wraps and keeps the bar visible."""
        fits = self._content.heightForWidth(self.width()) + self._footer.sizeHint().height() <= self.height()
        policy = Qt.ScrollBarPolicy
        self._scroll_area.setVerticalScrollBarPolicy(policy.ScrollBarAlwaysOff if fits else policy.ScrollBarAsNeeded)

    def _move_within_screen(self, top_left: QPoint) -> None:
        """Move to `top_left`, clamped so that the title bar and the buttons stay on the screen."""
        screen = self.screen().availableGeometry()
        x = min(top_left.x(), screen.right() - self.width())
        y = min(top_left.y(), screen.bottom() - self.height() - TITLE_BAR_HEIGHT)
        self.move(max(x, screen.left()), max(y, screen.top()))

    def _cancel_job(self) -> None:
        self.cancel_event.set()
        self.cancel_event, self.is_busy = threading.Event(), False
        if self._progress.content:
            self._progress.set_content(None)
            self._buttons.show()
            self._body.setEnabled(True)
            self.restore_focus()

    def restore_focus(self) -> None:
        if self._focus_widget:
            self._focus_widget.setFocus(Qt.FocusReason.OtherFocusReason)
