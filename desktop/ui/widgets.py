"""Basic widgets and layout helpers. All text passed to them is rendered as plain text."""

import html
import re
from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QBoxLayout,
    QCheckBox,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QStackedLayout,
    QVBoxLayout,
    QWidget,
)

from desktop.ui import theme

type LayoutItem = QWidget | QLayout | None  # None adds a stretch

MARGIN = 28
COPY_FEEDBACK_MS = 2000


def set_role[W: QWidget](widget: W, role: str) -> W:
    widget.setProperty("role", role)
    return widget


def escape_mnemonics(text: str) -> str:
    """Escape `&`, which marks a mnemonic in button and menu labels."""
    return text.replace("&", "&&")


def format_tooltip(*lines: str) -> str:
    """Return `lines` as escaped HTML, because a tooltip has no plain-text mode."""
    return f"<p>{'<br>'.join(map(html.escape, lines))}</p>"


def set_tooltip(widget: QWidget, text: str) -> None:
    widget.setToolTip(format_tooltip(text))
    widget.setAccessibleDescription(text)


def is_enter_key(event: QKeyEvent) -> bool:
    return event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)


def announce_text(widget: QWidget, text: str) -> None:
    if QAccessible.isActive():
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(widget, text))


class Label(QLabel):
    def __init__(self, text: str = "", role: str = "", wrap: bool = True) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setWordWrap(wrap)
        set_role(self, role).setText(text)

    def setText(self, text: str) -> None:
        # Qt wraps only at spaces and slashes, so a long word would widen the window.
        super().setText(re.sub(r"([^\s/]{32})(?=\S)", "\\1\u200b", text))

    def set_text_or_hide(self, text: str) -> None:
        """Set `text`, and hide the label if it is empty."""
        self.setText(text)
        self.setVisible(bool(text))


class ElidedLabel(Label):
    """A single-line label, elided to its width."""

    def __init__(self, text: str = "", role: str = "") -> None:
        super().__init__("", role, wrap=False)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setText(text)

    def setText(self, text: str) -> None:
        QLabel.setText(self, text)
        self.setToolTip(format_tooltip(text))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            elided_text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, self.width())
            painter.drawText(self.rect(), self.alignment(), elided_text)


class SvgIcon(QWidget):
    """An icon rendered on each paint, so that it follows the theme and the screen resolution."""

    def __init__(self, name: str, size: int = 18) -> None:
        super().__init__()
        self.name = name
        self.setFixedSize(size, size)

    def set_icon(self, name: str) -> None:
        self.name = name
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            theme.load_svg(self.name, theme.get_icon_color(self.name)).render(painter)


class _Button(QPushButton):
    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Ignore the second click of a double click, which would hit the next step's button."""


def create_button(text: str, action: Callable[[], object], role: str = "") -> QPushButton:
    button = set_role(_Button(escape_mnemonics(text)), role)
    button.setAutoDefault(True)  # Enter triggers the focused button
    button.clicked.connect(lambda: action())
    if role == "link":
        button.setCursor(Qt.CursorShape.PointingHandCursor)
    return button


def copy_text(text: str, source: QPushButton) -> None:
    """Copy `text` to the clipboard, and label `source` “Copied” for COPY_FEEDBACK_MS."""

    def restore_label() -> None:
        source.setText(source.property("original_label"))
        source.setProperty("original_label", None)

    QApplication.clipboard().setText(text)
    announce_text(source, "Copied")
    if source.property("original_label") is None:
        source.setProperty("original_label", source.text())
        source.setMinimumWidth(source.width())
        source.setText("Copied")
        QTimer.singleShot(COPY_FEEDBACK_MS, source, restore_label)


def create_copy_button(subject: str, get_text: Callable[[], str]) -> QPushButton:
    button: QPushButton = create_button("Copy", lambda: copy_text(get_text(), button))
    button.setAccessibleName(f"Copy {subject}")
    return button


def create_check_box(text: str, on_toggle: Callable[[bool], object]) -> QCheckBox:
    check_box = QCheckBox(escape_mnemonics(text))
    check_box.toggled.connect(on_toggle)  # a screen reader's toggle does not emit `clicked`
    return check_box


def set_checked_silently(switch: QAbstractButton, is_checked: bool) -> None:
    """Set the check state without emitting signals, so that it is not handled as user input."""
    with QSignalBlocker(switch):
        switch.setChecked(is_checked)


def create_field(name: str, placeholder: str = "", text: str = "") -> QLineEdit:
    line_edit = set_role(QLineEdit(text), "field")
    line_edit.setAccessibleName(name)
    line_edit.setPlaceholderText(placeholder)
    return line_edit


def _fill_layout[L: QBoxLayout](layout: L, items: tuple[LayoutItem, ...], spacing: int, margin: int) -> L:
    layout.setSpacing(spacing)
    layout.setContentsMargins(margin, margin, margin, margin)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout


def create_row(*items: LayoutItem, spacing: int = 8, margin: int = 0, stretch_index: int | None = None) -> QHBoxLayout:
    """The item at `stretch_index` takes the remaining width."""
    layout = _fill_layout(QHBoxLayout(), items, spacing, margin)
    if stretch_index is not None:
        layout.setStretch(stretch_index, 1)
    return layout


def create_column(*items: LayoutItem, spacing: int = 8, margin: int = 0) -> QVBoxLayout:
    return _fill_layout(QVBoxLayout(), items, spacing, margin)


def create_icon_row(icon: SvgIcon, *items: LayoutItem) -> QHBoxLayout:
    layout = create_row(icon, *items, spacing=10, stretch_index=1)
    layout.setAlignment(icon, Qt.AlignmentFlag.AlignTop)
    return layout


def create_frame(layout: QLayout, role: str = "") -> QFrame:
    frame = set_role(QFrame(), role)
    frame.setLayout(layout)
    return frame


def create_card(heading: str, *items: LayoutItem) -> QFrame:
    card = create_frame(create_column(Label(heading, "heading"), *items, margin=16), "card")
    card.setAccessibleName(heading)
    return card


def create_divided_column(*rows: LayoutItem) -> QVBoxLayout:
    """Stack `rows` vertically, with a divider between each pair."""
    items = [item for row in rows for item in (set_role(QFrame(), "rule"), row)]
    return create_column(*items[1:], spacing=7)


def create_scroll_area(content: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setFrameShape(QFrame.Shape.NoFrame)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(set_role(content, "paper"))
    return area


def create_disclosure(subject: str, content: QWidget) -> QFrame:
    def toggle_content() -> None:
        content.setVisible(content.isHidden())
        link.setText(f"{'Show' if content.isHidden() else 'Hide'} {subject}")

    link = create_button(f"Show {subject}", toggle_content, "link")
    content.hide()
    return create_frame(create_column(create_row(link, None), content, spacing=6))


class ContentSlot(QWidget):
    """A container for one replaceable widget. It is hidden while empty."""

    def __init__(self) -> None:
        super().__init__()
        self._layout = create_column()
        self.setLayout(self._layout)
        self.content: QWidget | None = None
        self.hide()

    def set_content(self, content: QWidget | None) -> None:
        if not (content or self.content):
            return
        had_focus = self.isAncestorOf(QApplication.focusWidget() or self.window())
        if self.content:
            self._layout.removeWidget(self.content)
            self.content.hide()
            self.content.deleteLater()
        self.content = content
        if content:
            self._layout.addWidget(content)
            content.show()
        self.setVisible(content is not None)
        tab_stops = update_tab_order(self.window())
        if had_focus and (first_stop := next(filter(self.isAncestorOf, tab_stops), None)):
            first_stop.setFocus()  # otherwise the focus returns to the top of the window


def update_tab_order(window: QWidget) -> list[QWidget]:
    """Set the tab order to the layout order, and return the tab stops. Qt's default is insertion order."""
    tab_stops: list[QWidget] = []

    def visit_item(node: LayoutItem) -> None:
        if isinstance(node, QScrollArea):
            visit_item(node.widget())
        elif isinstance(node, QStackedLayout):  # its other pages are ordered when they become current
            visit_item(node.currentWidget())
        elif isinstance(node, QLayout):
            for item in filter(None, map(node.itemAt, range(node.count()))):
                visit_item(item.widget() or item.layout())
        elif node and node.focusPolicy() & Qt.FocusPolicy.TabFocus:
            tab_stops.append(node)
        elif node:
            visit_item(node.layout())

    visit_item(window.layout())
    for index in range(1, len(tab_stops)):
        QWidget.setTabOrder(tab_stops[index - 1], tab_stops[index])
    return tab_stops
