"""The document that Kosmos creates when a user files an e-mail message in a matter's record."""

import textwrap
from datetime import UTC, datetime
from email.utils import parseaddr
from zoneinfo import ZoneInfo

from desktop.sample.kosmos.records import Email
from desktop.sample.web import Json

MAX_NAME_LENGTH = 100
LINE_WIDTH = 95


def _split_address(header: str) -> tuple[str, str]:
    """Return the display name and the address in `header`. Either may be empty."""
    return parseaddr(header) if "@" in header else (header.strip(), "")


def _get_last_name(header: str) -> str:
    name, address = _split_address(header)
    if not name:
        return address.partition("@")[0].title() or "Unknown"
    return name.partition(",")[0] if "," in name else name.split()[-1]


def _format_person(header: str) -> str:
    name, address = _split_address(header)
    return f"{name or address} <{address}>" if address else name


def build_document_fields(email: Email, time_zone: str) -> Json:
    """Return the `Document` fields for `email`: dated in `time_zone`, first recipient only, no attachments."""
    sent_at = datetime.combine(email.date, email.time, UTC).astimezone(ZoneInfo(time_zone))
    subject, recipient = email.subject or "(no subject)", email.to.partition(",")[0]
    short_subject = subject if len(subject) <= MAX_NAME_LENGTH else subject[: MAX_NAME_LENGTH - 3] + "..."
    paragraphs = (" \n".join(textwrap.wrap(line, LINE_WIDTH)) for line in email.body.splitlines() if line.strip())
    lines = [  # as extracted from the PDF: wrapped, with no space after "Subject:", and ending in the page number
        "--- Page 1 ---",
        f"From: {_format_person(email.sender)} ",
        f"To: {_format_person(recipient)} ",
        f"Date: {sent_at:%A, %B} {sent_at.day}, {sent_at.year} {sent_at.hour % 12 or 12}:{sent_at:%M %p} ",
        f"Subject:{subject}",
        *paragraphs,
        "1",
    ]
    return {
        "matter_id": email.matter_id,
        "name": subject[:MAX_NAME_LENGTH],
        "description": f"Email from {_get_last_name(email.sender)} to {_get_last_name(recipient)} RE {short_subject}",
        "category": "Correspondence",
        "date": sent_at.date(),
        "text": "\n".join(lines),
    }
