"""Displays the full text of one change, exactly as it will be saved."""

from PySide6.QtCore import QEvent
from PySide6.QtGui import QFont, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QWidget

from desktop.facade.review import Proposal, Row
from desktop.ui import theme
from desktop.ui.formatting import escape_invisible_characters, format_relative_time, split_diff_lines
from desktop.ui.notices import TextBox, create_notice
from desktop.ui.review import labels
from desktop.ui.review.word_diff import highlight_diff_lines
from desktop.ui.widgets import ContentSlot, Label, create_column

MAX_INLINE_VALUE_LENGTH = 100  # a longer value starts on the line below its label


class ReadingPane(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._row: Row | None = None
        self._title, self._origin, self._footnote = Label(role="heading"), Label(role="muted"), Label(role="muted")
        self._notice = ContentSlot()
        self._has_hidden_characters = False
        self.text = TextBox("The exact text that will be saved")
        self.text.setTabStopDistance(self.fontMetrics().horizontalAdvance("Existing contact") * 1.3)
        self.text.verticalScrollBar().rangeChanged.connect(self._update_footnote)
        self.setLayout(
            create_column(create_column(self._title, self._origin, spacing=2), self._notice, self.text, self._footnote)
        )

    def show_row(self, row: Row | None, service: str = "") -> None:
        previous_row, self._row = self._row, row
        if row is None:
            self._title.setText("Choose a change to read all of it")
            self._origin.set_text_or_hide("")
            self._notice.set_content(None)
            self._has_hidden_characters = False
            self.text.clear()
            self._update_footnote()
        elif row != previous_row:
            proposal = row.proposal
            id_suffix = "" if proposal.entry.matter_id is None else f" (no. {proposal.entry.matter_id})"
            origin_text = (
                f"Proposed by {labels.format_proposer(proposal)} {format_relative_time(proposal.entry.proposed_at)}"
            )
            self._title.setText(labels.format_single_line(proposal.title, 90))
            self._origin.set_text_or_hide(f"{labels.format_matter(proposal)}{id_suffix} in {service}  ·  {origin_text}")
            _, reason, tone = labels.describe_status(row)
            self._notice.set_content(
                create_notice("note" if tone == "muted" else "attention", reason) if reason else None
            )
            # Rendering the same row again would reset the scroll position.
            if previous_row is None or previous_row.id != row.id:
                self._render_proposal(proposal)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.StyleChange and self._row:  # theme change
            self._render_proposal(self._row.proposal)
        super().changeEvent(event)

    def _render_proposal(self, proposal: Proposal) -> None:
        """Labels use a format that no value can have, so that a value cannot imitate another field."""
        self.text.clear()
        cursor = QTextCursor(self.text.document())
        sections = [
            (name, [(_format_field_value(escape_invisible_characters(value)), _create_text_format("text"))])
            for name, value in proposal.fields
        ]
        if proposal.diff:  # before the full new text, which would push the diff out of view
            sections.insert(-1, ("What changes", _format_diff_runs(proposal.diff)))
        cursor.beginEditBlock()
        for index, (name, runs) in enumerate(sections):
            cursor.insertText(
                ("\n" if index else "") + escape_invisible_characters(name), _create_text_format("accent", bold=True)
            )
            for text, text_format in runs:
                cursor.insertText(text, text_format)
        cursor.endEditBlock()
        self.text.moveCursor(QTextCursor.MoveOperation.Start)
        texts = (proposal.diff, *(value for _, value in proposal.fields))
        self._has_hidden_characters = any(
            escape_invisible_characters(text) != text.replace("\r\n", "\n") for text in texts
        )
        self._update_footnote()

    def _update_footnote(self) -> None:
        scroll_hint = "There is more below: scroll to read it all." if self.text.verticalScrollBar().maximum() else ""
        hidden_character_hint = (
            "The text holds invisible characters, shown as [U+…]." if self._has_hidden_characters else ""
        )
        self._footnote.set_text_or_hide(f"{scroll_hint} {hidden_character_hint}".strip())


def _format_field_value(value: str) -> str:
    return f"\n{value}\n" if len(value) > MAX_INLINE_VALUE_LENGTH or "\n" in value else f"\t{value}"


def _format_diff_runs(diff: str) -> list[tuple[str, QTextCharFormat]]:
    """Label lines “Added” or “Removed”, because a note's own lines often start with - or +."""
    labels_by_sign: dict[str, tuple[str, theme.Tone]] = {"+": ("Added", "good"), "-": ("Removed", "danger")}
    runs = []
    for sign, line_runs in highlight_diff_lines(split_diff_lines(escape_invisible_characters(diff))):
        label, tone = labels_by_sign.get(sign, ("", "muted"))
        prefix = (f"{label}: " if line_runs else f"{label} a blank line") if sign else ""
        runs.append((f"\n{prefix}", _create_text_format(tone, bold=True)))
        runs += [
            (text, _create_highlight_format(tone) if differs else _create_text_format(tone))
            for text, differs in line_runs
        ]
    return [*runs, ("\n", _create_text_format("text"))]


def _create_highlight_format(tone: theme.Tone) -> QTextCharFormat:
    text_format = _create_text_format("text")
    text_format.setFontUnderline(True)
    text_format.setBackground(theme.blend_color(theme.get_color(tone), 0.25))
    return text_format


def _create_text_format(tone: theme.Tone, bold: bool = False) -> QTextCharFormat:
    text_format = QTextCharFormat()
    text_format.setFontWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    if tone != "text":
        text_format.setForeground(theme.get_color(tone))
    return text_format
