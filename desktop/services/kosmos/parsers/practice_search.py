"""The result of a search across the practice."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from desktop.services.kosmos.models import Contact, Intake, Matter
from desktop.services.kosmos.parsers.people import PARENTHESES, parse_contact_details
from desktop.services.kosmos.parsers.rows import ID, ParsedRows, collapse_whitespace, parse_rows

MAX_BLOCK_ROW_COUNT = 20

_BLOCK_HEADING = r"(?m)^\w[\w ]* \((\d{1,9})\):$"


@dataclass(frozen=True)
class SearchRow:
    kind: str
    id: int
    label: str  # the rest of the row's first line
    matter_ids: tuple[int, ...]  # of every matter handle in the row, including imitated ones
    record: Matter | Contact | Intake | None = None

    @property
    def handle(self) -> str:
        return f"{self.kind}:{self.id}"


@dataclass(frozen=True, kw_only=True)
class SearchResults(ParsedRows[SearchRow]):
    text: str
    total_count: int


def parse_search_results(text: str, total_count: int | None = None) -> SearchResults:
    """Only the JSON API gives `total_count`.

    A name with a line break can imitate a row or a heading, but not without changing the counts. If they disagree,
    every row is unparsed.
    """
    block_counts = list(map(int, re.findall(_BLOCK_HEADING, text)))
    total_count = sum(block_counts) if total_count is None else total_count
    row_texts = re.split(r"(?m)^(?=- \[)", text)[1:]
    listed_count = sum(min(count, MAX_BLOCK_ROW_COUNT) for count in block_counts)
    if sum(block_counts) != total_count or len(row_texts) != listed_count:
        parsed = ParsedRows[SearchRow]((), tuple(row_texts or [text]))
    elif not row_texts and not re.fullmatch(r"No [^\n]*\s*", text):
        parsed = ParsedRows((), (text,))
    else:
        parsed = parse_rows(row_texts, _parse_row)
    return SearchResults(
        parsed.rows, parsed.unparsed_rows, total_count > listed_count, text=text, total_count=total_count
    )


def _parse_row(row_text: str) -> SearchRow | None:
    if not (match := re.match(rf"- \[([a-z]+):({ID})\] (.*)", row_text)):
        return None
    kind, record_id, label = match[1], int(match[2]), match[3].strip()
    name_and_details = re.fullmatch(rf"(.*?)(?: ({PARENTHESES}))?", label)
    assert name_and_details  # every part of the pattern is optional
    name, details = name_and_details[1], (name_and_details[2] or "")[1:-1]
    record: Matter | Contact | Intake | None = None
    if kind == "matter":
        fields = re.fullmatch(r"(.*) \((\w[\w ]*)(?:, client (.*))?\)", label)
        record = Matter(record_id, label, status="status unknown")
        if fields:
            record = Matter(record_id, fields[1], status=fields[2], client=fields[3])
    elif kind == "contact":
        # Closing parentheses hold the details, or are part of the name of a contact that has none.
        record = replace(parse_contact_details(record_id, name, details), text=label, alternative_descriptions=(label,))
    elif kind == "intake":
        record = Intake(id=record_id, description=collapse_whitespace(name), summary=details)
    matter_ids = tuple(map(int, re.findall(rf"\[matter:({ID})\]", row_text)))
    return SearchRow(kind, record_id, label, matter_ids, record)
