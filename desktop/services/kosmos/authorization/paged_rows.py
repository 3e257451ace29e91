"""A listing whose rows are checked when their page is returned, so that the cost does not grow with its length."""

from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from desktop.services.interface.paging import Snapshot


@dataclass(frozen=True)
class FilteredRows:
    replacements: dict[int, str]  # by row index: the text to show instead of a row, or "" to omit it
    remarks: list[str]


def build_filtered_snapshot(
    row_texts: Sequence[str], filter_rows: Callable[[range], Awaitable[FilteredRows]], is_truncated: bool
) -> Snapshot:
    """Offsets refer to the unfiltered rows, so they stay valid when a mark changes between pages.

    `filter_rows` receives the indexes of a page's rows. An empty row takes no space.
    """
    texts = [text and f"{text}\n" for text in row_texts]
    starts = list(accumulate(map(len, texts), initial=0))

    async def filter_page(start: int, end: int) -> str:
        indexes = range(bisect_right(starts, start) - 1 if start else 0, bisect_left(starts, end, hi=len(texts)))
        filtered = await filter_rows(indexes)
        parts = []
        for index in indexes:
            if index not in filtered.replacements:
                parts.append(texts[index][max(start - starts[index], 0) : end - starts[index]])
            elif filtered.replacements[index] and starts[index] >= start:
                parts.append(f"{filtered.replacements[index]}\n")
        lines = ["".join(parts).removesuffix("\n") if filtered.remarks or end >= starts[-1] - 1 else "".join(parts)]
        return "\n".join(filter(None, [*lines, *(f"[{remark}]" for remark in filtered.remarks)]))

    return Snapshot("".join(texts).removesuffix("\n"), cut_at_source=is_truncated, filter_page=filter_page)
