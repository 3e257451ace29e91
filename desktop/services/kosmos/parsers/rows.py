"""Splitting a listing into rows, and accounting for the rows that do not parse."""

import datetime as dt
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

ID = r"\d{1,18}"
DATE = r"\d{4}-\d\d-\d\d"
HANDLE_ROW_START = rf"- \[[a-z]+:{ID}\]"
# The matter name that ends a row of a cross-matter listing. An unclosed bracket in it hides what comes before.
MATTER_SUFFIX = r" \[(?P<matter>(?:[^\[\]\n]|\[[^\[\]\n]*\])*|[^\[\n]*)\]"


@dataclass(frozen=True)
class ParsedRows[T]:
    rows: tuple[T, ...] = ()
    unparsed_rows: tuple[str, ...] = ()  # the text of each row that matches no known layout
    is_truncated: bool = False  # Kosmos may have more rows than it sent

    @property
    def unparsed_count(self) -> int:
        return len(self.unparsed_rows)

    @property
    def is_complete(self) -> bool:
        """Whether a record that is absent from `rows` is known not to exist."""
        return not (self.unparsed_rows or self.is_truncated)

    @property
    def has_unknown_layout(self) -> bool:
        """Whether most rows do not parse, which user text alone hardly causes."""
        return self.unparsed_count > len(self.rows)

    def select(self, predicate: Callable[[T], bool]) -> ParsedRows[T]:
        """Keep the rows that satisfy `predicate`, and every unparsed row, since any of those might."""
        return ParsedRows(tuple(filter(predicate, self.rows)), self.unparsed_rows, self.is_truncated)


def collapse_whitespace(text: str | None) -> str:
    return " ".join((text or "").split())


def fold_text(text: str | None) -> str:
    """Return `text` in the form used for equality: case-folded, with whitespace collapsed."""
    return collapse_whitespace(text).casefold()


def parse_date(text: str | None) -> dt.date | None:
    """Return None for the placeholders that Kosmos prints for no date. Raise ValueError for an invalid date."""
    return dt.date.fromisoformat(text) if text and text[0].isdecimal() else None


def parse_time(text: str | None) -> dt.time | None:
    return dt.time.fromisoformat(text) if text and text[0].isdecimal() else None


def select_row_start(text: str, older_row_start: str) -> str:
    """Return the pattern that starts a row of `text`, chosen by its first row, which user text cannot imitate."""
    return HANDLE_ROW_START if re.match(HANDLE_ROW_START, text) else f"(?:{HANDLE_ROW_START}|{older_row_start})"


def split_rows(text: str, row_start: str, is_truncated: bool = False) -> list[str]:
    """Split `text` before each line that matches `row_start`. Any other line continues the row above it.

    Text before the first such line is split at every dash, so that rows of an unknown layout are counted. The notice of
    an empty listing yields no row. With `is_truncated`, the last row is dropped as incomplete.
    """
    if re.fullmatch(r"No [^\n]*\s*", text):
        return []
    preamble, *rows = re.split(rf"^(?={row_start})", text, flags=re.MULTILINE)
    rows = [*re.split(r"^(?=- )", preamble, flags=re.MULTILINE), *rows]
    rows = [row.rstrip("\n") for row in rows if row.strip()]
    return rows[:-1] if is_truncated else rows


def parse_rows[T](
    row_texts: Iterable[str], parse_row: Callable[[str], T | None], is_truncated: bool = False
) -> ParsedRows[T]:
    """Apply `parse_row`, which returns None or raises ValueError for a row that it does not understand."""
    rows, unparsed_rows = [], []
    for row_text in row_texts:
        try:
            row = parse_row(row_text)
        except ValueError:
            row = None
        if row is None:
            unparsed_rows.append(row_text)
        else:
            rows.append(row)
    return ParsedRows(tuple(rows), tuple(unparsed_rows), is_truncated)


def parse_record[T](
    text: str, handle: str, fields_pattern: str, build: Callable[[str, re.Match[str]], T]
) -> ParsedRows[T]:
    """Parse a record that was read by id: `# DESCRIPTION [handle]`, a blank line, then its fields.

    The record is unparsed if user text repeats the heading, since either occurrence could then be the real one.
    """

    def parse_whole(_: str) -> T | None:
        heading, *bodies = text.split(f" [{handle}]\n\n")
        fields = re.match(fields_pattern, bodies[0]) if len(bodies) == 1 and heading.startswith("# ") else None
        return build(collapse_whitespace(heading[2:]), fields) if fields else None

    return parse_rows([text], parse_whole)


def imitates_row(text: str) -> bool:
    """Whether `text`, once stored in Kosmos, would print as the start of a further row."""
    return bool(re.search(rf"\n(?:{HANDLE_ROW_START}|- \[(?:{DATE}|no date))", text))
