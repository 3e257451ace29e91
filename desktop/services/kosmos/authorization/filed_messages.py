"""Messages that were filed as documents. Kosmos marks such a message so that an AI reads the document instead."""

import datetime as dt
import re
from contextlib import suppress
from dataclasses import dataclass

from desktop.services.kosmos.authorization.ai_exclusion import BudgetExhaustedError, ExclusionProbe
from desktop.services.kosmos.authorization.search_terms import (
    extract_letters,
    quote_phrase,
    split_words,
    strip_subject_prefixes,
)
from desktop.services.kosmos.models import RecordNotFoundError
from desktop.services.kosmos.parsers.listings import parse_documents
from desktop.services.kosmos.parsers.threads import Message

MAX_CANDIDATE_COUNT = 6
OPENING_LENGTH = 20  # letters
COMPARED_LENGTH = 3_000  # characters
MIN_SHARED_WORD_RATIO = 0.9  # the document is printed from the message's HTML, which can differ from its plain text


@dataclass(frozen=True)
class FiledDocument:
    id: int
    letters: str  # its text, as `extract_letters` gives it


async def find_filed_document(probe: ExclusionProbe, subject: str, message: Message) -> FiledDocument | None:
    """Return the document that `message` was filed as, if Claude may read it. Kosmos does not expose the link."""
    rules = probe.rules
    if not message.date or "read_document" in rules.tools_off or not rules.allows_section("documents"):
        return None
    subject = strip_subject_prefixes(subject)
    # The document has the date in the firm's time zone.
    dates = [message.date + dt.timedelta(days) for days in (0, -1, 1)]
    query = " or ".join(f'{quote_phrase(subject)} "{date:%B} {date.day}, {date.year}"' for date in dates)
    hits = (await probe.search_records("document", query)).hits.values()
    document_ids = [int(hit.id) for hit in hits if hit.date in [date.isoformat() for date in dates]]
    printouts = []
    with suppress(BudgetExhaustedError, RecordNotFoundError):
        if any(handle.startswith("doc:") for handle in rules.released):
            section = await probe.send_request(probe.source.read_section, probe.matter_id, "documents")
            rows = parse_documents(section.text, section.cut_at_source).rows
            document_ids += [row.id for row in rows if row.handle in rules.released and row.date in dates]
        for document_id in [key for key in document_ids if key not in rules.blocked_documents][:MAX_CANDIDATE_COUNT]:
            text = (await probe.send_request(probe.source.read_document, document_id)).text
            if _is_printout(text, subject, message):
                printouts.append(FiledDocument(document_id, extract_letters(text)))
    # Replies of one day can open alike and quote the same text.
    length = len(extract_letters(message.header + subject + message.body))
    return min(printouts, key=lambda document: abs(len(document.letters) - length), default=None)


def _is_printout(text: str, subject: str, message: Message) -> bool:
    """Whether `text` is a header that names the sender and `subject`, followed by the body of `message`."""
    header, label, rest = extract_letters(text[: 2 * COMPARED_LENGTH]).partition("subject")
    opening = extract_letters(subject) + extract_letters(message.body)[:OPENING_LENGTH]
    if not label or not re.match(rf".{{0,40}}{re.escape(opening)}", rest):
        return False
    words = set(split_words(message.body[:COMPARED_LENGTH]))
    shared_words = words & set(split_words(text))
    is_from_sender = all(word in header for word in split_words(message.sender))
    return is_from_sender and len(shared_words) >= MIN_SHARED_WORD_RATIO * len(words)
