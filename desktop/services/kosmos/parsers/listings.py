"""The `documents`, `emails` and `conversations` sections of a matter."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from desktop.services.kosmos.parsers.rows import DATE, ID, ParsedRows, parse_date

# The tool that reads one record of each section. Kosmos names it in the section's hint.
READ_TOOLS = {"documents": "read_document", "emails": "read_email_thread", "conversations": "read_conversation"}


@dataclass(frozen=True, eq=False)
class ListingRow:
    """An instance of this base class is a row whose first line matches no known layout."""

    handle: str
    first_line: str
    details: str  # the remaining lines: a description, summary or preview

    @property
    def document_id(self) -> int | None:
        match = re.fullmatch(rf"doc:({ID})", self.handle)
        return int(match[1]) if match else None


@dataclass(frozen=True, eq=False)
class NamedRow(ListingRow):
    name: str


@dataclass(frozen=True, eq=False)
class DocumentRow(NamedRow):
    id: int
    category: str
    date: dt.date | None


@dataclass(frozen=True, eq=False)
class ThreadRow(NamedRow):
    """`name` is the subject. The dates are in UTC."""

    key: str
    message_count: int
    first_date: dt.date | None
    last_date: dt.date | None
    senders: str  # display names, joined by commas
    preview: str  # the start of the latest message


@dataclass(frozen=True)
class Listing:
    header: str  # Kosmos's introduction, or its notice of an empty section
    rows: tuple[ListingRow, ...]
    footer: str  # Kosmos's hint
    unparsed_text: str  # whatever else precedes the first row


def split_listing(section: str, text: str, is_truncated: bool = False) -> Listing:
    """Split a section into rows, including those that user text imitates and those that are not understood."""
    kind, parse_row = _ROW_PARSERS[section]
    hint = rf"(?![- ])[^\n]*{READ_TOOLS[section]}[^\n]*"
    if re.fullmatch(r"No [^\n]*\s*", text):
        return Listing(text, (), "", "")
    header = footer = ""
    if section == "emails":
        first_line, _, rest = text.partition("\n")
        if re.fullmatch(hint, first_line):
            header, text = first_line, rest
    elif not is_truncated:
        rest, _, last_line = text.rpartition("\n")
        if re.fullmatch(hint, last_line):
            footer, text = last_line, rest
    unparsed_text, *parts = re.split(rf"^(?=- \[{kind}[: ]([^\s\]]+)\])", text, flags=re.MULTILINE)
    rows = []
    for key, row_text in zip(parts[::2], parts[1::2], strict=True):
        first_line, _, details = row_text.rstrip("\n").partition("\n")
        row = ListingRow(f"{kind}:{key}", first_line, details)
        try:
            rows.append(parse_row(row) or row)
        except ValueError:
            rows.append(row)
    return Listing(header, tuple(rows), footer, unparsed_text.strip())


def parse_documents(text: str, is_truncated: bool = False) -> ParsedRows[DocumentRow]:
    """Rows that share an id count as unparsed, since one of them is an imitation."""
    return _select_rows(split_listing("documents", text, is_truncated), DocumentRow, is_truncated)


def parse_threads(text: str, is_truncated: bool = False) -> ParsedRows[ThreadRow]:
    return _select_rows(split_listing("emails", text, is_truncated), ThreadRow, is_truncated)


def parse_conversations(text: str, is_truncated: bool = False) -> ParsedRows[NamedRow]:
    return _select_rows(split_listing("conversations", text, is_truncated), NamedRow, is_truncated)


def _select_rows[T: NamedRow](listing: Listing, row_type: type[T], is_truncated: bool) -> ParsedRows[T]:
    handle_counts = Counter(row.handle for row in listing.rows)
    rows, unparsed_rows = [], list(filter(None, re.split(r"\n(?=- )", listing.unparsed_text)))
    for row in listing.rows:
        if isinstance(row, row_type) and handle_counts[row.handle] == 1:
            rows.append(row)
        elif not (is_truncated and row is listing.rows[-1]):
            unparsed_rows.append(row.first_line)
    return ParsedRows(tuple(rows), tuple(unparsed_rows), is_truncated)


def _parse_document(row: ListingRow) -> DocumentRow | None:
    match = re.fullmatch(rf"- \[doc:({ID})\] (.*) \(([^()]*), ([^(),]*), importance \d\)", row.first_line)
    if not match:
        return None
    return DocumentRow(row.handle, row.first_line, row.details, match[2], int(match[1]), match[3], parse_date(match[4]))


def _parse_thread(row: ListingRow) -> ThreadRow | None:
    match = re.fullmatch(
        rf"- \[thread[: ]([^\s\]]+)\] (.*) \((\d{{1,9}}) messages?(?:, ({DATE})(?: to ({DATE}))?)?\)", row.first_line
    )
    details = re.fullmatch(r"(?:  From: ([^\n]*)\n?)?(?:  Latest: (.*))?", row.details, re.DOTALL)
    if not match or not details:
        return None
    return ThreadRow(
        row.handle,
        row.first_line,
        row.details,
        name=match[2],
        key=match[1],
        message_count=int(match[3]),
        first_date=parse_date(match[4]),
        last_date=parse_date(match[5] or match[4]),
        senders=details[1] or "",
        preview=details[2] or "",
    )


def _parse_conversation(row: ListingRow) -> NamedRow | None:
    match = re.fullmatch(rf"- \[conv:{ID}\] (.*) \(.*\)(?: \[pinned\])?", row.first_line)
    return match and NamedRow(row.handle, row.first_line, row.details, match[1])


_ROW_PARSERS: dict[str, tuple[str, Callable[[ListingRow], ListingRow | None]]] = {
    "documents": ("doc", _parse_document),
    "emails": ("thread", _parse_thread),
    "conversations": ("conv", _parse_conversation),
}
