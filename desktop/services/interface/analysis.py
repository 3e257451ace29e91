"""Document search, quotation checks and comparison, on worker threads and within the result size limit.

Tools import this module lazily, so that it does not delay the tool list.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import anyio

from desktop.core.errors import InvalidInputError
from desktop.services.interface.call import ToolContext
from desktop.services.interface.paging import MAX_HEADING_LENGTH, Snapshot, Subject
from desktop.text_analysis import CancellationCheck, Comparison, Document, RecordError, read_range, search_document
from desktop.text_analysis.document import Extent
from desktop.text_analysis.limits import get_byte_count

ANALYSIS_BYTES_PER_CHARACTER = 15


class _AbandonedError(Exception):
    pass


async def run_in_worker_thread[T](function: Callable[[CancellationCheck], T]) -> T:
    """Run `function` in a thread. After cancellation, it stops at its next call of `check_cancelled`."""
    cancelled = threading.Event()

    def check_cancelled() -> None:
        if cancelled.is_set():
            raise _AbandonedError

    try:
        return await anyio.to_thread.run_sync(function, check_cancelled, abandon_on_cancel=True)
    except RecordError as error:
        raise InvalidInputError(str(error)) from None
    finally:
        cancelled.set()


def get_remaining_bytes(call: ToolContext[Any], *lines: str) -> int:
    """Return the size limit minus `lines`, in bytes. A limit of N characters admits at least N bytes."""
    return call.room.limit - sum(get_byte_count(line) + 1 for line in lines)


def join_lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))


@dataclass(kw_only=True)
class DocumentSnapshot(Snapshot):
    """A document's snapshot. If `text` is empty, `caveat` gives the reason."""

    document: Document
    title: str = ""  # one line
    link: str = ""
    caveat: str = ""  # the service's reason why the text may be incomplete, if any
    is_analysed: bool = False

    @classmethod
    async def of(cls, call: ToolContext[Any], subject: Subject, text: str, extent: Extent) -> DocumentSnapshot:
        """Create a snapshot, reusing the cached analysis if `text` and `extent` are unchanged."""
        cached = call.snapshots.get_cached(subject, call.rules)
        if isinstance(cached, DocumentSnapshot) and (cached.document.extent, cached.document.text) == (extent, text):
            return cls(cached.text, document=cached.document, is_analysed=cached.is_analysed)
        document = Document(text, extent)
        is_blank = await run_in_worker_thread(lambda _: document.is_blank)
        return cls("" if is_blank else text, document=document)

    @property
    def size(self) -> int:
        return super().size + (ANALYSIS_BYTES_PER_CHARACTER * len(self.text) if self.is_analysed else 0)

    def prepare_analysis(self, call: ToolContext[Any]) -> Document:
        """Return `document`, after evicting cached snapshots to offset the memory that its analysis needs."""
        self.is_analysed = True
        call.snapshots.evict_excess()
        return self.document

    async def places(self, call: ToolContext[Any], query: str, offset: int, note: str) -> str:
        if not self.text:
            return self.heading
        document = self.prepare_analysis(call)
        search_result = await run_in_worker_thread(
            lambda check_cancelled: search_document(document, query, offset, check_cancelled)
        )
        if not search_result.places:
            call.mark_unread(self.record_ids)
        heading = join_lines(self.heading[:MAX_HEADING_LENGTH], self.warning if offset else "", note)
        return join_lines(heading, search_result.report(get_remaining_bytes(call, heading)))

    async def read_printed_range(self, call: ToolContext[Any], pages: str) -> str:
        document, heading = self.prepare_analysis(call), self.heading[:MAX_HEADING_LENGTH]
        max_bytes = get_remaining_bytes(call, heading)
        return join_lines(
            heading,
            await run_in_worker_thread(lambda check_cancelled: read_range(document, pages, max_bytes, check_cancelled)),
        )

    def _format_label(self) -> str:
        return join_lines(f"{self.title} {self.link}", self.caveat)[:MAX_HEADING_LENGTH]

    async def differences(self, call: ToolContext[Any], other: DocumentSnapshot, start: int) -> str:
        heading = join_lines(f"First: {self._format_label()}", f"Second: {other._format_label()}")
        if not (self.text and other.text):
            call.mark_unread(call.record_ids)
            return join_lines(heading, "Nothing was compared.")
        if start > 1 and (self.warning or other.warning):
            heading += "\n[A text has changed since it was first read, so the changes may be numbered differently.]"
        old, new, max_bytes = (
            self.prepare_analysis(call),
            other.prepare_analysis(call),
            get_remaining_bytes(call, heading),
        )
        comparison = await run_in_worker_thread(lambda check_cancelled: Comparison(old, new, check_cancelled))
        if not comparison.changes:
            call.mark_unread(call.record_ids)
        return join_lines(heading, await run_in_worker_thread(lambda _: comparison.format_report(max_bytes, start)))
