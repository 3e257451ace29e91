"""The `highlights` section of a matter. Its rows do not identify their documents."""

import re
from collections import Counter
from dataclasses import dataclass

from desktop.services.kosmos.parsers.rows import ID, ParsedRows, parse_rows, split_rows


@dataclass(frozen=True)
class HighlightRow:
    id: int
    citation: str  # such as "(Lease at 2.)". A user can set the document's part to any text.
    page: int | None  # None for a highlight that is cited by paragraph
    quotation: str  # without the ellipsis that Kosmos adds where it truncates one
    text: str  # the whole row

    @property
    def handle(self) -> str:
        return f"hl:{self.id}"


def parse_highlights(text: str, is_truncated: bool = False) -> ParsedRows[HighlightRow]:
    """Rows that share an id count as unparsed, since one of them is an imitation."""
    row_texts = split_rows(text, rf"- \[hl:{ID}\] ", is_truncated)
    handle_counts = Counter(row_text.partition("]")[0] for row_text in row_texts)

    def parse_row(row_text: str) -> HighlightRow | None:
        match = re.fullmatch(
            rf'- \[hl:({ID})\] (.*?\)): "(.*?)(?:\.\.\.)?" \([^()\n]*, importance \d\)', row_text, re.DOTALL
        )
        if not match or handle_counts[row_text.partition("]")[0]] > 1:
            return None
        page = re.search(r" at (\d{1,6})\.\)$", match[2])
        return HighlightRow(int(match[1]), match[2], int(page[1]) if page else None, match[3], row_text)

    return parse_rows(row_texts, parse_row, is_truncated)


def parse_cited_name(citation: str) -> str:
    """Return the abbreviated document name in `citation`, without its page or paragraph."""
    return re.sub(r"^\(| (?:at|¶) \S+$", "", citation)
