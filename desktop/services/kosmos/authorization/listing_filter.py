"""A matter's listings of documents, e-mails and conversations, without what Claude may not read.

User text is not escaped in them, so a withheld description can imitate further rows.
"""

import asyncio
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched, pairwise

from desktop.services.interface.call import ToolContext
from desktop.services.interface.paging import Snapshot
from desktop.services.kosmos.authorization.ai_exclusion import AiExclusionStatus, ExclusionProbe
from desktop.services.kosmos.authorization.document_exclusion import check_documents
from desktop.services.kosmos.authorization.paged_rows import FilteredRows, build_filtered_snapshot
from desktop.services.kosmos.authorization.quoted_text import truncate_at_quotation
from desktop.services.kosmos.authorization.search_terms import (
    MATCH_ALL,
    extract_letters,
    quote_phrase,
    strip_subject_prefixes,
)
from desktop.services.kosmos.models import Hit, RecordNotFoundError, Section
from desktop.services.kosmos.parsers.listings import (
    READ_TOOLS,
    DocumentRow,
    ListingRow,
    NamedRow,
    ThreadRow,
    split_listing,
)
from desktop.services.kosmos.source import KosmosGateway

MAX_FETCH_COUNT = 20  # whole documents, read to prove the rows of one page genuine
FEW_HIDDEN_COUNT = 6
PREVIEW_BATCH_SIZE = 12  # threads in one search; each can match once for each mailbox

_STATUS_REMARKS = {
    AiExclusionStatus.UNKNOWN: (
        "Some summaries are left out, since Casekey could not check them all for Kosmos's never-for-AI mark."
    ),
    AiExclusionStatus.SEARCH_FAILED: (
        "Summaries are left out: Kosmos's search, which shows what is marked never-for-AI, failed."
    ),
}
_PREVIEW_REMARK = "A preview is shown only for a single message that is known not to be marked never-for-AI."


def filter_listing(call: ToolContext[KosmosGateway], matter_id: int, section: str, response: Section) -> Snapshot:
    if section == "conversations" and call.is_on(READ_TOOLS[section]):  # Kosmos itself omits marked ones
        return Snapshot(response.text, cut_at_source=response.cut_at_source)
    return _ListingFilter(call, matter_id, section, response).build_snapshot()


def find_plausible_rows(rows: Sequence[ListingRow]) -> set[ListingRow]:
    """Return the rows that have Kosmos's layout, occur once and, for documents, keep its order: newest first.

    The name in any other row may be withheld text, and must not be shown or sent.
    """
    handle_counts = Counter(row.handle for row in rows)
    unique_rows = [row for row in rows if isinstance(row, NamedRow) and handle_counts[row.handle] == 1]
    if not rows or not (first_id := rows[0].document_id):
        return set(unique_rows)
    return _find_decreasing_subsequence(
        [row for row in unique_rows if isinstance(row, DocumentRow) and 0 < row.id <= first_id]
    )


def _find_decreasing_subsequence(rows: list[DocumentRow]) -> set[ListingRow]:
    """Return the longest subsequence with decreasing ids."""
    tails: list[DocumentRow] = []
    predecessors: dict[DocumentRow, DocumentRow | None] = {}
    for row in rows:
        length = bisect_left(tails, -row.id, key=lambda tail: -tail.id)
        predecessors[row] = tails[length - 1] if length else None
        tails[length : length + 1] = [row]
    subsequence: set[ListingRow] = set()
    last = tails[-1] if tails else None
    while last:
        subsequence.add(last)
        last = predecessors[last]
    return subsequence


class _ListingFilter:
    def __init__(self, call: ToolContext[KosmosGateway], matter_id: int, section: str, response: Section) -> None:
        self._source, self._rules, self._matter_id, self._response = call.client, call.rules, matter_id, response
        self._read_tool = READ_TOOLS[section]
        self._is_readable = call.is_on(self._read_tool)
        self._listing = split_listing(section, response.text, response.cut_at_source)
        self._plausible = find_plausible_rows(self._listing.rows)
        self._blocked = {row for row in self._listing.rows if row.document_id in call.rules.blocked_documents}

    def build_snapshot(self) -> Snapshot:
        listing = self._listing
        if listing.unparsed_text:  # nothing says where its text ends and a row begins
            return Snapshot(
                "[Withheld: Casekey does not understand this listing, so it cannot check it for Kosmos's never-for-AI "
                "mark. This Kosmos may be newer than this Casekey.]"
            )
        if self._blocked and self._blocked.issuperset(listing.rows):
            return Snapshot("No documents.", cut_at_source=self._response.cut_at_source)
        row_texts = ["" if row in self._blocked else self._format_row(row) for row in listing.rows]
        texts = [listing.header, *row_texts, listing.footer]
        return build_filtered_snapshot(texts, self._filter_rows, self._response.cut_at_source)

    def _format_row(self, row: ListingRow) -> str:
        """Return the most that can be shown of `row`."""
        if not isinstance(row, NamedRow):  # any part of it may be the record's text
            return f"- [{row.handle}]"
        if not self._is_readable or not row.details:
            return row.first_line
        if isinstance(row, ThreadRow) and row.handle not in self._rules.released:
            preview = _get_preview(row)
            return _format_without_text(row) + (f"\n  Latest: {preview}" if preview else "")
        return f"{row.first_line}\n{row.details}"

    async def _filter_rows(self, indexes: range) -> FilteredRows:
        """Index 0 is the header."""
        rows = {index: self._listing.rows[index - 1] for index in indexes if 0 < index <= len(self._listing.rows)}
        hidden, proven = await self._check_rows(list(rows.values()))
        genuine, doubtful = await self._drop_imitations(list(rows.values()), hidden, proven, indexes.start > 1)
        replacements = {}
        for index, row in rows.items():
            if row not in genuine:
                replacements[index] = ""
            elif row in doubtful or not isinstance(row, NamedRow):
                replacements[index] = f"- [{row.handle}]"
            elif row in hidden and self._is_readable:
                is_marked = hidden[row] is AiExclusionStatus.MARKED
                replacements[index] = _format_without_text(row) + (" [seems marked never-for-AI: no text]" * is_marked)
        unshown = {row: status for row, status in hidden.items() if row not in self._blocked}
        if not self._is_readable:
            remarks = [f"Summaries are left out, because {self._read_tool} is switched off in Casekey."] * bool(unshown)
        elif any(isinstance(row, ThreadRow) for row in unshown):
            has_failed = AiExclusionStatus.SEARCH_FAILED in unshown.values()
            remarks = [_STATUS_REMARKS[AiExclusionStatus.SEARCH_FAILED] if has_failed else _PREVIEW_REMARK]
        else:
            remarks = [remark for status, remark in _STATUS_REMARKS.items() if status in unshown.values()]
        if unparsed_count := sum(not isinstance(row, NamedRow) for row in genuine):
            remarks.append(f"{unparsed_count} row(s) have only an id, since Casekey does not understand them.")
        if doubtful:
            remarks.append("Some names are left out, since they could not be told from withheld text.")
        if set(rows.values()) - genuine - self._blocked:
            remarks.append("Some rows may be left out, since they could not be told from withheld text.")
        return FilteredRows(replacements, remarks)

    async def _check_rows(self, rows: list[ListingRow]) -> tuple[dict[ListingRow, AiExclusionStatus], set[ListingRow]]:
        """Return why each row with hidden details has them, and the rows that a search has proved genuine."""
        probe = ExclusionProbe(self._source, self._rules, self._matter_id)
        statuses = {row: AiExclusionStatus.UNKNOWN for row in rows if row.details or not isinstance(row, NamedRow)}
        candidates = [row for row in statuses if self._is_readable]
        candidates += [row for previous, row in pairwise(rows) if previous in self._blocked and previous.details]
        candidates = [row for row in candidates if row in self._plausible and row not in self._blocked]
        listed_names = [row.name for row in self._listing.rows if isinstance(row, DocumentRow)]
        documents = {row.id: row for row in candidates if isinstance(row, DocumentRow)}
        by_id = await check_documents(probe, {key: row.name for key, row in documents.items()}, listed_names)
        results: dict[ListingRow, AiExclusionStatus] = {documents[key]: status for key, status in by_id.items()}
        results.update(await _check_previews(probe, [row for row in candidates if isinstance(row, ThreadRow)]))
        proven = {row for row, status in results.items() if status is AiExclusionStatus.UNMARKED}
        if self._is_readable:
            statuses = {row: results.get(row, status) for row, status in statuses.items() if row not in proven}
        return statuses | {row: AiExclusionStatus.MARKED for row in statuses if row in self._blocked}, proven

    async def _drop_imitations(
        self,
        rows: list[ListingRow],
        hidden: dict[ListingRow, AiExclusionStatus],
        proven: set[ListingRow],
        is_later_page: bool,
    ) -> tuple[set[ListingRow], set[ListingRow]]:
        """Return the rows to list, and those of them whose names are in doubt.

        Hidden text lasts until a row proves genuine. After text that is merely unchecked, a plausible row is accepted.
        """
        genuine, doubtful, remaining_fetch_count = set(), set(), MAX_FETCH_COUNT
        # The statuses of the hidden texts that the current row may be part of.
        enclosing = {AiExclusionStatus.MARKED} if is_later_page else set()
        for row in rows:
            is_in_marked_text = AiExclusionStatus.MARKED in enclosing
            needs_fetch = is_in_marked_text or row not in self._plausible or len(hidden) <= FEW_HIDDEN_COUNT
            if row in self._blocked:
                pass
            elif not enclosing or row in proven:
                enclosing = set()
                genuine.add(row)
            elif needs_fetch and row.document_id and remaining_fetch_count:
                remaining_fetch_count -= 1
                if not await self._is_real_document(row):
                    continue
                enclosing = set()
                genuine.add(row)
            elif row in self._plausible:
                genuine.add(row)
                if is_in_marked_text and row.document_id:
                    doubtful.add(row)
            if row in hidden:
                enclosing.add(hidden[row])
        return genuine, doubtful

    async def _is_real_document(self, row: ListingRow) -> bool:
        with suppress(RecordNotFoundError):
            if isinstance(row, DocumentRow):
                document = await self._source.read_document(row.id)
                return document.name == row.name and self._response.matter in (document.matter, None)
        return False


def _format_without_text(row: ListingRow) -> str:
    return row.first_line + (f"\n  From: {row.senders}" if isinstance(row, ThreadRow) and row.senders else "")


def _get_preview(row: ThreadRow) -> str:
    """A reply can quote a marked message, and one search hit cannot vouch for the latest of several messages."""
    is_reply = strip_subject_prefixes(row.name) != row.name.strip().removesuffix("(no subject)")
    return "" if row.message_count > 1 or is_reply else truncate_at_quotation(row.preview)


async def _check_previews(probe: ExclusionProbe, rows: list[ThreadRow]) -> dict[ListingRow, AiExclusionStatus]:
    """A hit can come from a hidden copy of another message, so its date and first words must be the preview's."""

    def is_confirmed(row: ThreadRow, hit: Hit | None) -> bool:
        opening = extract_letters(f"{row.name.removesuffix('(no subject)')} {_get_preview(row)}")
        snippet = extract_letters(((hit and hit.snippet) or "").removeprefix("(no subject)"))
        return hit is not None and hit.date == str(row.last_date) and snippet.startswith(opening)

    async def check_batch(batch: Sequence[ThreadRow]) -> None:
        # The leading "a" makes each snippet begin at the start of its message.
        terms = (f"a {quote_phrase(f'{row.name} {row.senders}')}" for row in batch)  # the title in the index
        result = await probe.search_records(
            "email", " or ".join(f"{term} {MATCH_ALL}" for term in dict.fromkeys(terms))
        )
        for row in batch:
            if is_confirmed(row, result.hits.get(row.handle)):
                statuses[row] = AiExclusionStatus.UNMARKED
            elif result.absent_status is AiExclusionStatus.SEARCH_FAILED:
                statuses[row] = result.absent_status

    statuses: dict[ListingRow, AiExclusionStatus] = {
        row: AiExclusionStatus.UNMARKED for row in rows if row.handle in probe.rules.released
    }
    pending = [row for row in rows if row not in statuses and _get_preview(row)]
    await asyncio.gather(*map(check_batch, batched(pending, PREVIEW_BATCH_SIZE, strict=False)))
    return statuses
