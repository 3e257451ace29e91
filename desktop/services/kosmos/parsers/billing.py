"""Time entries, a matter's billing type, and the invoices in its ledger."""

import re
from decimal import Decimal

from desktop.services.kosmos.models import Text, TimeEntry
from desktop.services.kosmos.parsers.hints import split_overflow_notice
from desktop.services.kosmos.parsers.rows import (
    DATE,
    HANDLE_ROW_START,
    ID,
    ParsedRows,
    collapse_whitespace,
    parse_date,
    parse_rows,
    select_row_start,
    split_rows,
)

_PRICE = r"h @ \$[\w.,-]+/hr \(\$[\d.,-]+\)"
_ENTRY = (
    rf"(?s)- (?:\[time:(?P<id>{ID})\] )?(?P<text>\[(?P<date>{DATE}|None)\] (?P<narrative>.*) "
    rf"— (?P<hours>-?\d{{1,6}}(?:\.\d{{1,6}})?){_PRICE}"
)
_FLAGS = r"(?: \[(?:[A-Z ]+|Invoice #[^\]\n]*)\])*"
_TIME_BLOCK_HEADING = "Time entries:\n"
_OTHER_BLOCK_HEADING = r"(?:Expenses|Flat fees):\n"


def parse_time_entries(section: Text) -> ParsedRows[TimeEntry]:
    """The first block of the activity section. The blocks of expenses and flat fees are not parsed."""
    if re.match(_OTHER_BLOCK_HEADING, section.text):
        return ParsedRows()
    text = section.text.removeprefix(_TIME_BLOCK_HEADING)
    # A narrative can imitate the end of the block, but then the rest of its own row follows.
    block_end = re.search(rf"\nTotal: [^\n]*(?:\Z|\n\n{_OTHER_BLOCK_HEADING}(?!(?s:.*){_PRICE} by ))", text)
    text = text[: block_end.start()] if block_end else text
    is_truncated = section.cut_at_source and not block_end
    row_texts = split_rows(text, select_row_start(text, rf"- \[(?:{DATE}|None)\]"), is_truncated)
    pattern = rf"{_ENTRY} by (?P<author>[^\n\[]*?){_FLAGS})"
    return parse_rows(row_texts, lambda row_text: _parse_row(row_text, pattern), is_truncated)


def parse_own_time_entries(result: Text) -> ParsedRows[TimeEntry]:
    """The result of `list_time_entries`."""
    text, omitted_count = split_overflow_notice(re.sub(r"\nTotal[^\n]*\Z", "", result.text))
    pattern = rf"{_ENTRY}{_FLAGS}) \[(?P<matter>[^\n]*)\]"
    row_texts = split_rows(text, HANDLE_ROW_START)
    return parse_rows(row_texts, lambda row_text: _parse_row(row_text, pattern), bool(omitted_count))


def parse_is_hourly(rates: Text) -> bool | None:
    """Return None if the rates section does not begin with the billing type."""
    billing_type = re.match(r"Billing type: (.+)", rates.text)
    return billing_type and billing_type[1].strip().lower() == "hourly"


def is_matter_refusal(message: str, matter_name: str) -> bool:
    """Whether Kosmos's refusal of a time entry is about the matter, in which case it begins with the matter name."""
    return message.startswith(f"{matter_name} is ")


def parse_invoice_ids(ledger: Text) -> set[int]:
    return set(map(int, re.findall(rf"\[inv:({ID})\]", ledger.text)))


def _parse_row(row_text: str, pattern: str) -> TimeEntry | None:
    if not (match := re.fullmatch(pattern, row_text)):
        return None
    narrative = collapse_whitespace(match["narrative"])
    categorized = re.fullmatch(r"\[[^\]]*\] (.*)", narrative)  # a narrative can begin with brackets of its own
    return TimeEntry(
        id=int(match["id"]) if match["id"] else None,
        description=narrative,
        alternative_descriptions=(categorized[1],) if categorized else (),
        text=match["text"],
        date=parse_date(match["date"]),
        hours=Decimal(match["hours"]),
        author=match.groupdict().get("author"),
        matter_name=match.groupdict().get("matter", ""),
    )
