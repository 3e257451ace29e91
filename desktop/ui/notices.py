"""Notices and read-only text boxes."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase, QResizeEvent, QSyntaxHighlighter, QTextOption
from PySide6.QtWidgets import QApplication, QFrame, QPlainTextEdit, QPushButton

from desktop.facade.status import Problem
from desktop.facade.types import CasekeyError
from desktop.ui import theme
from desktop.ui.formatting import DIFF_GAP_LABEL, split_diff_lines
from desktop.ui.widgets import (
    ContentSlot,
    Label,
    SvgIcon,
    announce_text,
    create_column,
    create_copy_button,
    create_disclosure,
    create_frame,
    create_icon_row,
    create_row,
)


def create_notice(icon_name: str, title: str, hint: str = "", details: str = "", *buttons: QPushButton) -> QFrame:
    """Return a notice with optional hint, details and action buttons. `icon_name` is ok, note or attention."""
    text_layout = create_column(Label(title, "strong" if hint else ""), spacing=6)
    if hint:
        text_layout.addWidget(Label(hint))
    if buttons:
        text_layout.addLayout(create_row(*buttons, None))
    if details:
        text_layout.addWidget(create_disclosure("details", CodeBox("Details", details, max_lines=4)))
    return create_frame(
        create_column(create_icon_row(SvgIcon(icon_name), text_layout), margin=12), theme.ICON_TONES[icon_name]
    )


class MessageArea(ContentSlot):
    """Shows the result of a screen's latest action."""

    def show_error(self, error: CasekeyError | Problem, *buttons: QPushButton) -> None:
        self.set_content(create_notice("attention", error.title, error.advice, error.details, *buttons))
        announce_text(self, f"{error.title} {error.advice}")

    def show_message(self, text: str, icon_name: str = "ok") -> None:
        self.set_content(create_notice(icon_name, text))
        announce_text(self, text)

    def clear(self) -> None:
        self.set_content(None)


class TextBox(QPlainTextEdit):
    def __init__(self, name: str, text: str = "") -> None:
        super().__init__()
        self.setReadOnly(True)
        self.setTextInteractionFlags(self.textInteractionFlags() | Qt.TextInteractionFlag.TextSelectableByKeyboard)
        self.setTabChangesFocus(True)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.setAccessibleName(name)
        self.setPlainText(text)


class CodeBox(TextBox):
    """A monospace text box whose height fits its text, up to `max_lines`."""

    def __init__(self, name: str, text: str, max_lines: int = 18) -> None:
        super().__init__(name, text)
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setPointSizeF(QApplication.font().pointSizeF() * 0.95)
        self.setFont(font)
        self._max_lines = max_lines
        self._fit_height()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_height()

    def _fit_height(self) -> None:
        blocks = map(self.document().findBlockByNumber, range(min(self.blockCount(), self._max_lines)))
        content_height = sum(self.blockBoundingRect(block).height() for block in blocks)
        self.setFixedHeight(round(min(content_height, self._max_lines * (self.fontMetrics().lineSpacing() + 1))) + 20)


def create_copyable_box(name: str, text: str, max_lines: int = 18) -> QFrame:
    heading = create_row(Label(name, "muted"), create_copy_button(name, lambda: text), stretch_index=0)
    return create_frame(create_column(heading, CodeBox(name, text, max_lines), spacing=6))


class DiffHighlighter(QSyntaxHighlighter):
    def highlightBlock(self, text: str) -> None:
        tones: dict[str, theme.Tone] = {"+": "good", "-": "danger", DIFF_GAP_LABEL[0]: "muted"}
        if tone := tones.get(text[:1]):
            self.setFormat(0, self.currentBlock().length(), theme.get_color(tone))


def create_diff_box(diff: str) -> QPlainTextEdit:
    code_box = CodeBox("The exact change", "\n".join(split_diff_lines(diff)))
    DiffHighlighter(code_box.document())
    return code_box
