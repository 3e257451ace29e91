"""The sample's "Try it" dialog: makes a real tool call, as Claude would, and formats the response."""

import re
from functools import partial

from PySide6.QtGui import QFont, QTextCharFormat
from PySide6.QtWidgets import QFrame

from desktop.facade.connection_test import DemoHost
from desktop.facade.profile import Demo
from desktop.ui.context import AppContext
from desktop.ui.flows.flow import Flow
from desktop.ui.notices import CodeBox, TextBox, create_notice
from desktop.ui.widgets import Label, LayoutItem, create_button, create_column, create_disclosure

_VERDICT_PATTERN = re.compile(
    r"^(\d+)\. (exact|altered|wrong cite|misquoted|not found|unreadable)[:.] ?(.*)", re.MULTILINE
)
_HANDLE_PATTERN = re.compile(r"\[[a-z]+:\d+\] ")
_TOOL_HINT_PATTERN = re.compile(r"\s*[^.]*\b[a-z]+_[a-z]+\b[^.]*\.")  # a sentence that names a tool


def _create_verdict_notices(demo: Demo, response: str) -> list[LayoutItem]:
    """Return a notice per verdict in `response`, with the quotation that the verdict references by number."""
    quotes = demo.arguments.get("quotes")
    if not isinstance(quotes, list):
        return []
    items: list[LayoutItem] = []
    for number, verdict, match_text in _VERDICT_PATTERN.findall(response):
        quote = quotes[int(number) - 1]
        title = f"{verdict.capitalize()}: “{quote['text']}” at {quote['cite']}"
        location = f"Found at {match_text}" if match_text[:1].isdecimal() else match_text
        items.append(create_notice("ok" if verdict == "exact" else "attention", title, location))
    return items


def _create_plain_text_box(response: str) -> TextBox:
    text_box, plain_format, bold_format = TextBox("What Casekey found"), QTextCharFormat(), QTextCharFormat()
    bold_format.setFontWeight(QFont.Weight.DemiBold)
    cursor = text_box.textCursor()
    for line in response.splitlines():
        display_text = re.sub(r"[][]", "", _TOOL_HINT_PATTERN.sub("", _HANDLE_PATTERN.sub("", line)))
        if display_text or not line:
            cursor.insertText(
                re.sub("^- ", "• ", display_text).lstrip("# ") + "\n",
                bold_format if line.startswith("#") else plain_format,
            )
    text_box.moveCursor(cursor.MoveOperation.Start)
    text_box.setMinimumHeight(300)
    return text_box


class TryItDialog(Flow):
    def __init__(self, app: AppContext, name: str, demo: Demo) -> None:
        super().__init__(app)
        self._demo = demo
        app.demo_host = app.demo_host or DemoHost(app.home)
        self.resize(720, self.height())
        self.show_step(demo.title, self._create_question_notice(), buttons=[create_button("Close", self.accept)])
        if demo.opens_review:
            app.review.changed.connect(self._switch_to_review)
        self.run_with_progress(
            "Asking, as Claude would…", partial(app.demo_host.call, name, demo), self._show_response, can_cancel=True
        )

    def _create_question_notice(self) -> QFrame:
        return create_notice("note", "You ask Claude", self._demo.question)

    def _switch_to_review(self) -> None:
        if self.isVisible() and self.app.review.waiting:
            self.accept()
            self.app.review.open()

    def _show_response(self, result: tuple[str, bool]) -> None:
        text, is_refused = result
        if is_refused:
            answer = create_column(create_notice("attention", "Casekey refuses, and tells Claude why", text))
        else:
            result_items = _create_verdict_notices(self._demo, text) or [_create_plain_text_box(text)]
            raw_response = create_disclosure("the exact reply", CodeBox("Casekey's reply", text, max_lines=10))
            answer = create_column(
                Label("Claude writes its answer from what Casekey found", "muted"),
                *result_items,
                raw_response,
                spacing=8,
            )
        self.show_step(
            self._demo.title,
            self._create_question_notice(),
            answer,
            buttons=[create_button("Done", self.accept, "primary")],
        )
        if self._demo.opens_review:
            self._switch_to_review()
