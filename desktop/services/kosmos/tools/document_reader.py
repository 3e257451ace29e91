"""Opens Kosmos documents for reading and analysis. Tools import this module lazily."""

import asyncio
from dataclasses import replace
from typing import cast

from desktop.services.interface.analysis import DocumentSnapshot, join_lines
from desktop.services.interface.call import RecordRestrictedError, ToolContext
from desktop.services.kosmos.authorization.ai_exclusion import AiExclusionStatus, ExclusionProbe
from desktop.services.kosmos.authorization.document_exclusion import MAX_SINGLE_CHECK_REQUEST_COUNT, check_documents
from desktop.services.kosmos.models import Document, Matter, RecordNotFoundError
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.documents import fetch_authorized_document, fetch_verified_document
from desktop.text_analysis.document import Extent
from desktop.text_analysis.words import format_single_line, truncate_middle

MAX_NAME_LENGTH = 200
_PENDING_OCR_STATUSES = ("pending", "processing")
_INCOMPLETE_OCR_STATUSES = (*_PENDING_OCR_STATUSES, "failed")


class DocumentReader:
    """Opens the documents of one tool call, and requests the list of open matters only once."""

    def __init__(self, call: ToolContext[KosmosGateway]) -> None:
        self._call = call
        self._matters: list[Matter] | None = None
        self._matters_lock = asyncio.Lock()
        self._verified_matter_ids: dict[int, int] = {}  # by id of an unmarked document

    async def check_exclusions(self, matter_id: int, names: dict[int, str]) -> None:
        """Check the never-for-AI mark of all documents in `names` with one search, instead of one search each."""
        probe = ExclusionProbe(self._call.client, self._call.rules, matter_id, MAX_SINGLE_CHECK_REQUEST_COUNT)
        unreleased = {key: name for key, name in names.items() if f"doc:{key}" not in probe.rules.released}
        statuses = await check_documents(probe, unreleased)
        self._verified_matter_ids |= {
            key: matter_id for key, status in statuses.items() if status is AiExclusionStatus.UNMARKED
        }

    async def open_document(self, document_id: int, *, fresh: bool = True, restarts: bool = False) -> DocumentSnapshot:
        # Separate id sets, so that this snapshot is not logged under the matters of the call's other documents.
        call = replace(self._call, matter_ids=set(), record_ids={f"doc:{document_id}"})
        snapshot_key = "read_document", document_id

        async def fetch_snapshot() -> DocumentSnapshot:
            document, recheck = await (
                fetch_verified_document(call, document_id, self._verified_matter_ids[document_id])
                if document_id in self._verified_matter_ids
                else fetch_authorized_document(call, document_id, self._list_open_matters)
            )
            snapshot = await DocumentSnapshot.of(call, snapshot_key, document.text, _get_extent(document))
            snapshot.cut_at_source, snapshot.is_still_allowed = document.cut_at_source, recheck
            snapshot.title, snapshot.link = (
                f"[doc:{document_id}] {_format_name(document.name)}",
                self.build_url(document_id),
            )
            snapshot.caveat = _format_caveat(document, has_text=bool(snapshot.text))
            description = ", ".join(
                map(_format_name, filter(None, [document.matter, document.category, document.date]))
            )
            snapshot.heading = join_lines(f"{snapshot.title} ({description}) {snapshot.link}", snapshot.caveat)
            return snapshot

        try:
            return cast(
                DocumentSnapshot, await call.snapshot(snapshot_key, fetch_snapshot, fresh=fresh, restarts=restarts)
            )
        finally:
            self._call.matter_ids.update(call.matter_ids)
            self._call.record_ids.update(call.record_ids)

    async def open_masking_not_found(self, document_id: int) -> DocumentSnapshot:
        """Open a document whose error the result reports inline: missing and restricted must be indistinguishable."""
        try:
            return await self.open_document(document_id)
        except RecordNotFoundError:
            raise RecordRestrictedError from None

    def build_url(self, document_id: int | str) -> str:
        return f"{self._call.connection.url}/case/documents/{document_id}/view/"

    def format_page_link_hint(self, document_id: int | str = "DOC_ID") -> str:
        return f"To link a cite: {self.build_url(document_id)}?page=PDF_PAGE"

    async def _list_open_matters(self) -> list[Matter]:
        async with self._matters_lock:
            if self._matters is None:
                self._matters = await self._call.client.list_open_matters()
            return self._matters


def _format_name(name: str | None) -> str:
    return truncate_middle(format_single_line(name or ""), MAX_NAME_LENGTH)


def _get_extent(document: Document) -> Extent:
    if document.cut_at_source:
        return "cut"
    return "unknown" if document.ocr_status in _INCOMPLETE_OCR_STATUSES else "whole"


def _format_caveat(document: Document, has_text: bool) -> str:
    if document.cut_at_source:
        return "[Kosmos sent only the first 40,000 characters. The rest was not read or searched, and needs the token.]"
    if not has_text:
        reason = (
            "is still waiting for text recognition"
            if document.ocr_status in _PENDING_OCR_STATUSES
            else "has no extracted text"
        )
        status = f" (status: {document.ocr_status})" if document.ocr_status else ""
        hint = "The user can open it in Kosmos."
        return f"This document {reason}{status}, so nothing can be said about what it contains. {hint}"
    if document.ocr_status in _INCOMPLETE_OCR_STATUSES:
        return f"[Text recognition is {document.ocr_status}, so this text may be incomplete.]"
    return ""
