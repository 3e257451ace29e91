"""Processes many documents in one call. A failed or slow document does not affect the others."""

from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import anyio

from desktop.core.errors import CasekeyError, ServiceConnectionError
from desktop.services.interface.analysis import DocumentSnapshot, get_remaining_bytes, join_lines, run_in_worker_thread
from desktop.services.interface.call import ToolContext
from desktop.services.interface.quoting import MAX_QUOTATION_COUNT, Quotation
from desktop.text_analysis import CancellationCheck, QuotationCheck, check_quotation, format_checks
from desktop.text_analysis.cites import format_number_ranges
from desktop.text_analysis.limits import truncate_to_bytes

WORKER_COUNT = 4
RESPONSE_MARGIN_SECONDS = 4  # reserved before the call's deadline, to return partial results
CHECK_BUDGET_SECONDS = 35
_TIMED_OUT_CHECK = QuotationCheck.create_unreadable("Not checked: time ran out. Send this one again.")


@dataclass
class DocumentProgress[Key: Hashable]:
    """A key in none of these fields was started but timed out."""

    waiting: deque[Key]
    done: set[Key] = field(default_factory=set)
    failed: dict[Key, CasekeyError] = field(default_factory=dict)


async def process_documents[Key: Hashable](
    keys: Iterable[Key],
    open_document: Callable[[Key], Awaitable[DocumentSnapshot]],
    process_document: Callable[[Key, DocumentSnapshot], Awaitable[None]],
    budget_seconds: float,
) -> DocumentProgress[Key]:
    """Process `keys` in order, starting no further document after `budget_seconds`."""
    progress, start_deadline = DocumentProgress(deque(keys)), anyio.current_time() + budget_seconds
    analysis_lock = anyio.Lock()  # threads would not run in parallel, and each analysis uses memory

    async def run_worker() -> None:
        while progress.waiting:
            key = progress.waiting.popleft()
            try:
                snapshot = await open_document(key)
                async with analysis_lock:
                    await process_document(key, snapshot)
                progress.done.add(key)
            except CasekeyError as error:
                progress.failed[key] = error
            if anyio.current_time() >= start_deadline:
                return

    with anyio.CancelScope(deadline=anyio.current_effective_deadline() - RESPONSE_MARGIN_SECONDS):
        async with anyio.create_task_group() as workers:
            for _ in range(WORKER_COUNT):
                workers.start_soon(run_worker)
    connection_errors = [error for error in progress.failed.values() if isinstance(error, ServiceConnectionError)]
    if connection_errors and not progress.done:  # for the dispatcher to explain and the tray to show
        raise connection_errors[0]
    return progress


async def check_quotations[Key: Hashable](
    call: ToolContext[Any],
    quotations: Sequence[tuple[Key, Quotation]],
    open_document: Callable[[Key], Awaitable[DocumentSnapshot]],
    footer: str = "",
) -> str:
    """Check each (document key, quotation) pair. Each gets a result row, even if its document fails."""
    checks = [_TIMED_OUT_CHECK] * len(quotations)
    titles: dict[Key, str] = {}
    record_ids_by_key: dict[Key, set[str]] = {}
    rows_by_key: dict[Key, list[int]] = defaultdict(list)
    for row, (key, _) in enumerate(quotations):
        rows_by_key[key].append(row)

    def check_rows(key: Key, snapshot: DocumentSnapshot, check_cancelled: CancellationCheck) -> None:
        for row in rows_by_key[key]:
            check_cancelled()
            checks[row] = _check_against_snapshot(snapshot, quotations[row][1], check_cancelled)

    async def process_document(key: Key, snapshot: DocumentSnapshot) -> None:
        titles[key], record_ids_by_key[key] = snapshot.title, snapshot.record_ids
        snapshot.prepare_analysis(call)
        await run_in_worker_thread(partial(check_rows, key, snapshot))

    progress = await process_documents(rows_by_key, open_document, process_document, CHECK_BUDGET_SECONDS)
    for key, error in progress.failed.items():
        for row in rows_by_key[key]:
            checks[row] = QuotationCheck.create_unreadable(f"Not checked. {error}")
    for key, record_ids in record_ids_by_key.items():
        if not any(checks[row].span for row in rows_by_key[key]):
            call.mark_unread(record_ids)
    # A quotation can match in the wrong document, so the footer names the documents that were read.
    max_title_length = call.room.limit // 4 // len(rows_by_key)
    sources = [
        f"{truncate_to_bytes(titles[key], max_title_length)}: no. "
        f"{format_number_ranges((row + 1 for row in rows), MAX_QUOTATION_COUNT)}"
        for key, rows in rows_by_key.items()
        if titles.get(key)
    ]
    footer = join_lines(*sources, footer)
    return join_lines(format_checks(list(checks), get_remaining_bytes(call, footer)), footer)


def _check_against_snapshot(
    snapshot: DocumentSnapshot, quotation: Quotation, check_cancelled: CancellationCheck
) -> QuotationCheck:
    if not snapshot.text:
        return QuotationCheck.create_unreadable(snapshot.caveat)
    check = check_quotation(snapshot.document, quotation.text, quotation.cite, check_cancelled)
    if not snapshot.caveat or check.verdict not in ("misquoted", "not found", "unreadable"):
        return check
    verdict = "unreadable" if check.verdict == "not found" else check.verdict
    return replace(check, verdict=verdict, notes=(*check.notes, snapshot.caveat))
