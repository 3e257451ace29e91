"""The text of one e-mail thread."""

import datetime as dt
import re
from dataclasses import dataclass

MONTH_ABBREVIATIONS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_HEADER = rf"^(--- From: (.*?) \| To: .*?(?: \| Date: ({'|'.join(MONTH_ABBREVIATIONS)}) (\d\d), (\d{{4}}) ([\d:]+))?)$"


@dataclass(frozen=True, eq=False)
class Message:
    header: str
    sender: str  # the From header; empty if unknown
    date: dt.date | None  # in UTC, as is `time`
    time: str
    text: str  # everything from the end of `header` to the next message: the body, then the attachments
    body: str


@dataclass(frozen=True)
class ParsedThread:
    heading: str
    subject: str
    messages: tuple[Message, ...]  # oldest first
    is_truncated: bool  # the last of `messages` may be incomplete, and later ones may be missing
    message_count: int  # as Kosmos states it


def parse_thread(text: str, is_truncated: bool = False) -> ParsedThread | None:
    """Return None unless the messages agree with Kosmos's count, since a line in a body can imitate a header."""
    heading, *parts = re.split(_HEADER, text, flags=re.MULTILINE)
    title = re.fullmatch(r"\*\*(?:Email thread: )?(.*)\*\* \((\d{1,6}) messages?\)\n", heading, re.DOTALL)
    try:
        messages = tuple(_parse_message(*parts[index : index + 7]) for index in range(0, len(parts), 7))
    except ValueError:
        return None
    if not title or not messages:
        return None
    message_count = int(title[2])
    if len(messages) > message_count or (len(messages) < message_count and not is_truncated):
        return None
    return ParsedThread(heading, title[1], messages, is_truncated, message_count)


def _parse_message(header: str, sender: str, month: str, day: str, year: str, time: str, text: str) -> Message:
    date = dt.date(int(year), MONTH_ABBREVIATIONS.index(month) + 1, int(day)) if month else None
    body = re.split(r"^Attachments \([^)\n]*\): ", text, maxsplit=1, flags=re.MULTILINE)[0]
    return Message(header, sender.removeprefix("(unknown)"), date, time or "", text, body)
