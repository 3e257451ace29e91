"""Phrase search across all documents of a matter. Tools import this module lazily."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

from desktop.core.errors import InvalidInputError, ServiceError
from desktop.services.interface.analysis import DocumentSnapshot, get_remaining_bytes, join_lines, run_in_worker_thread
from desktop.services.interface.call import RecordRestrictedError, ToolContext
from desktop.services.interface.many_documents import DocumentProgress, process_documents
from desktop.services.interface.paging import Snapshot
from desktop.services.kosmos.authorization.listing_filter import find_plausible_rows
from desktop.services.kosmos.parsers.listings import DocumentRow, split_listing
from desktop.services.kosmos.source import MAX_HIT_COUNT, KosmosGateway
from desktop.services.kosmos.tools.document_reader import DocumentReader
from desktop.services.kosmos.tools.queries import strip_search_operators
from desktop.text_analysis import SearchResult, format_search_results, search_document
from desktop.text_analysis.cites import format_number_ranges
from desktop.text_analysis.limits import truncate_to_bytes
from desktop.text_analysis.quotations import normalize_quotation

MAX_DOCUMENT_COUNT = 40  # per call: each costs a request, and the whole office shares Kosmos's rate limit
SEARCH_TIMEOUT_SECONDS = 15
MAX_QUERY_WORD_COUNT = 30
DEFAULT_REPORT_BYTES = 6_000  # find_in_document lists a document's remaining occurrences
REPORT_BYTES_PER_DOCUMENT = 1_800
MAX_RANGE_COUNT = 150
MAX_REASON_LENGTH = 200


@dataclass(kw_only=True)
class _SearchOrder(Snapshot):
    """The document order, cached so that `start` refers to the same document in the next call."""

    ids: list[int]
    names: dict[int, str]  # by id, only for rows that do not look forged

    @property
    def unverified_ids(self) -> set[int]:
        """The ids whose rows may be forged by withheld text, in which case no such document exists."""
        return set(self.ids) - self.names.keys()

    @property
    def is_cacheable(self) -> bool:
        return True


async def _rank_document_ids(call: ToolContext[KosmosGateway], matter_id: int, query: str) -> list[int]:
    """Rank by single words, since Kosmos misses a phrase that spans lines or occurs late in a document."""
    words = strip_search_operators(query.replace("-", " ").replace("[", "").replace("]", "")).split()[
        :MAX_QUERY_WORD_COUNT
    ]
    if not words or not call.is_on("search_matter"):
        return []
    queries = list(dict.fromkeys([" ".join(words), " or ".join(words)]))
    search_result = await call.client.search_matter(matter_id, queries, ["document"], MAX_HIT_COUNT)
    hits = [hit for hit in search_result.hits if hit.kind == "document" and not (hit.semantic or hit.fuzzy)]
    hits.sort(key=lambda hit: queries[0] not in hit.matched)
    return [hit.id for hit in hits if isinstance(hit.id, int)]


async def _get_search_order(call: ToolContext[KosmosGateway], matter_id: int, query: str, start: int) -> _SearchOrder:
    async def fetch_order() -> _SearchOrder:
        listing, ranked_ids = await asyncio.gather(
            call.client.read_section(matter_id, "documents"), _rank_document_ids(call, matter_id, query)
        )
        parsed = split_listing("documents", listing.text, listing.cut_at_source)
        if parsed.unparsed_text:
            raise ServiceError("Casekey does not understand this Kosmos's list of documents.", "Use search_matter.")
        listed_ids = [row.document_id for row in parsed.rows if row.document_id]
        ids = [
            document_id
            for document_id in dict.fromkeys([*ranked_ids, *listed_ids])
            if document_id not in call.rules.blocked_documents
        ]
        names = {row.id: row.name for row in find_plausible_rows(parsed.rows) if isinstance(row, DocumentRow)}
        return _SearchOrder(repr(ids), cut_at_source=listing.cut_at_source, ids=ids, names=names)

    snapshot_key = "find_in_matter", (matter_id, query)
    order = cast(_SearchOrder, await call.snapshot(snapshot_key, fetch_order, fresh=start == 1, restarts=start == 1))
    if order.warning:
        raise InvalidInputError(
            "The matter's documents have changed since this search began.", "Call again without start."
        )
    if start > max(len(order.ids), 1):
        raise InvalidInputError(f"start={start} is past the matter's last document.")
    return order


async def find_phrase_in_matter(call: ToolContext[KosmosGateway], matter_id: int, query: str, start: int) -> str:
    phrase = await run_in_worker_thread(lambda _: normalize_quotation(query))
    order, reader = await _get_search_order(call, matter_id, phrase, start), DocumentReader(call)
    selected_ids = order.ids[start - 1 :][:MAX_DOCUMENT_COUNT]
    await reader.check_exclusions(
        matter_id, {document_id: order.names[document_id] for document_id in selected_ids if document_id in order.names}
    )
    searched: dict[int, tuple[str, SearchResult]] = {}
    unsearched: dict[int, str] = {}

    async def search_snapshot(document_id: int, snapshot: DocumentSnapshot) -> None:
        if snapshot.matter_ids and matter_id not in snapshot.matter_ids:  # its row was forged
            return
        if not snapshot.text:
            unsearched[document_id] = snapshot.caveat
            return
        document = snapshot.prepare_analysis(call)
        findings = await run_in_worker_thread(
            lambda check_cancelled: search_document(document, query, 0, check_cancelled)
        )
        findings.not_searched = f"{findings.not_searched} {snapshot.caveat}".strip()
        searched[document_id] = snapshot.title, findings

    progress = await process_documents(
        selected_ids, reader.open_masking_not_found, search_snapshot, SEARCH_TIMEOUT_SECONDS
    )
    started_ids = selected_ids[: len(selected_ids) - len(progress.waiting)]
    unsearched |= _collect_failures(started_ids, progress, order.unverified_ids)
    remarks = join_lines(
        *_format_failures(unsearched),
        *_format_coverage_notes(order, start, start + len(started_ids)),
        reader.format_page_link_hint(),
    )
    return join_lines(
        _format_report(
            call,
            {document_id: searched[document_id] for document_id in started_ids if document_id in searched},
            remarks,
        ),
        remarks,
    )


def _collect_failures(
    started_ids: list[int], progress: DocumentProgress[int], unverified_ids: set[int]
) -> dict[int, str]:
    reasons = {}
    for document_id in started_ids:
        error = progress.failed.get(document_id)
        is_forged = document_id in unverified_ids and isinstance(error, RecordRestrictedError)
        if document_id not in progress.done and not is_forged:
            reasons[document_id] = error.title if error else "Time ran out. Try find_in_document."
    return reasons


def _format_failures(unsearched: dict[int, str]) -> list[str]:
    ids_by_reason = defaultdict(list)
    for document_id, reason in sorted(unsearched.items()):
        ids_by_reason[truncate_to_bytes(" ".join(reason.split()), MAX_REASON_LENGTH)].append(document_id)
    return [f"NOT searched, {_format_document_ids(ids)}: {reason}" for reason, ids in ids_by_reason.items()]


def _format_coverage_notes(order: _SearchOrder, start: int, next_start: int) -> list[str]:
    """Return notes on the documents that this call does not search."""
    notes, remaining_ids = [], order.ids[next_start - 1 :]
    if start > 1:
        notes.append(f"[This leaves out the documents before start={start}.]")
    if order.cut_at_source:
        notes.append("[Kosmos sent only part of its list, so older documents are NOT searched. They need the token.]")
    if remaining_ids:
        verified_ids = [document_id for document_id in remaining_ids if document_id in order.names]
        labels = [
            _format_document_ids(verified_ids) if verified_ids else "",
            "possibly others" if len(verified_ids) < len(remaining_ids) else "",
        ]
        notes.append(
            f"[NOT searched yet: {', and '.join(filter(None, labels))}. To go on, call again with start={next_start}.]"
        )
    return notes


def _format_document_ids(ids: Iterable[int]) -> str:
    return f"doc {format_number_ranges(ids, MAX_RANGE_COUNT)}"


def _format_report(
    call: ToolContext[KosmosGateway], searched: dict[int, tuple[str, SearchResult]], remarks: str
) -> str:
    """Name every document with an occurrence or unsearched pages, even if its details exceed the size limit."""
    reportable_ids = [
        document_id for document_id, (_, findings) in searched.items() if findings.count or findings.not_searched
    ]
    omission_template = "[No room to show the places or unread pages of {}. Use find_in_document.]"
    desired_bytes = max(DEFAULT_REPORT_BYTES, REPORT_BYTES_PER_DOCUMENT * len(reportable_ids))
    available_bytes = get_remaining_bytes(
        call, remarks, omission_template.format(", ".join(map(str, reportable_ids))), "doc"
    )
    report = format_search_results(list(searched.values()), min(desired_bytes, available_bytes))
    reported_handles = {line.removeprefix("- ").partition(" ")[0] for line in report.splitlines()}
    quoted_handles = {line.partition(" ")[0] for line in report.splitlines()}
    call.mark_unread(handle for handle in call.record_ids if f"[{handle}]" not in quoted_handles)
    omitted_ids = [document_id for document_id in reportable_ids if f"[doc:{document_id}]" not in reported_handles]
    return join_lines(report, omission_template.format(_format_document_ids(omitted_ids)) if omitted_ids else "")
