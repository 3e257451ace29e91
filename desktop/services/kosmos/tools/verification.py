"""Finds a new record in a listing: before a write to detect a duplicate, and after a lost response to verify it."""

import datetime as dt
import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from itertools import zip_longest

from desktop.services.kosmos.models import Row, UnknownLayoutError
from desktop.services.kosmos.parsers.rows import ParsedRows, fold_text

MIN_SHARED_WORD_FRACTION = 0.8  # of the new record's words, for a likely duplicate


@dataclass(frozen=True)
class WriteVerifier[T: Row]:
    listing_name: str
    read_rows: Callable[[], Awaitable[ParsedRows[T]]]
    description: str
    is_copy: Callable[[T], bool]  # as exact as the listing allows
    verification_key: object  # equal for any two writes whose rows `is_copy` cannot tell apart

    async def read_baseline(self) -> ParsedRows[T]:
        """Read the listing before the write. A row that is not understood may be a copy, so it stops the write."""
        baseline = await self.read_rows()
        if baseline.unparsed_rows:
            subject = f"list of {self.listing_name} ({baseline.unparsed_count} row(s))"
            raise UnknownLayoutError(subject, "it cannot rule out a duplicate, and sent nothing")
        return baseline

    def count_copies(self, listing: ParsedRows[T]) -> int:
        return sum(map(self.is_copy, listing.rows))

    async def verify_saved(self, baseline: ParsedRows[T]) -> bool | None:
        """Return whether the listing has gained a copy since `baseline`, or None if that cannot be determined."""
        current = await self.read_rows()
        if self.count_copies(current) > self.count_copies(baseline) and not current.unparsed_rows:
            # In a truncated listing, an old row comes into view when another one leaves.
            inserted = _find_inserted_row(baseline, current)
            return True if baseline.is_complete or (inserted and self.is_copy(inserted)) else None
        is_unchanged = self._count_mentions(current) == self._count_mentions(baseline)
        return False if current.is_complete and is_unchanged else None

    def _count_mentions(self, listing: ParsedRows[T]) -> int:
        description = fold_text(self.description)
        return sum(description in fold_text(row.text or row.description) for row in listing.rows)


def _find_inserted_row[T](baseline: ParsedRows[T], current: ParsedRows[T]) -> T | None:
    """Return the first row that differs, unless the row that had its index is gone."""
    pairs = zip_longest(baseline.rows, current.rows)
    old_row, new_row = next(((old, new) for old, new in pairs if old != new), (None, None))
    return new_row if old_row is None or old_row in current.rows else None


def find_likely_duplicate(rows: Iterable[Row], description: str, date: dt.date | None) -> str:
    """Return the text of a row with nearly all words and all numbers of `description`, and no other `date`."""
    words = _split_words(description)
    numbers = {word for word in words if word.isdecimal()}
    for row in rows:
        if words and not (date and row.date and date != row.date):
            row_words = _split_words(row.description)
            if numbers <= row_words and len(words & row_words) >= MIN_SHARED_WORD_FRACTION * len(words):
                return row.text or row.description
    return ""


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
