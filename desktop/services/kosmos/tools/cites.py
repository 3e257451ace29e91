"""Tools that find and check quotations in documents, and compare two documents.

Each tool imports the analysis modules lazily, so that listing tools stays fast.
"""

import asyncio
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta

from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import Function, Id, record_parameter, tool
from desktop.services.interface.quoting import (
    CHECK_DESCRIPTION,
    FIND_DESCRIPTION,
    QUOTATION_COUNT_BOUNDS,
    OccurrenceOffset,
    Query,
    Quotation,
)
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.arguments import DocumentId, MatterId

StartNumber = Annotated[int, Meta(ge=1, description="To go on, as the last result says.")]

_READS_DOCUMENTS = {"sections": ("documents",), "repeats": ("read_document",)}


class DocumentQuotation(Quotation, kw_only=True):
    document_id: DocumentId


def _set_description(description: str) -> Callable[[Function], Function]:
    """Return a decorator that sets `__doc__` to `description`, which Obscura's tool shares."""

    def set_docstring(function: Function) -> Function:
        function.__doc__ = description
        return function

    return set_docstring


@tool("Find a phrase in a document", **_READS_DOCUMENTS)
@_set_description(FIND_DESCRIPTION)
async def find_in_document(
    call: ToolContext[KosmosGateway], document_id: DocumentId, query: Query, offset: OccurrenceOffset = 0
) -> str:
    from desktop.services.kosmos.tools.document_reader import DocumentReader

    reader = DocumentReader(call)
    snapshot = await reader.open_document(document_id, fresh=offset == 0)
    return await snapshot.places(call, query, offset, reader.format_page_link_hint(document_id))


@tool("Find a phrase in a matter's documents", **_READS_DOCUMENTS)
async def find_in_matter(
    call: ToolContext[KosmosGateway], matter_id: MatterId, query: Query, start: StartNumber = 1
) -> str:
    """Find the places where a word or phrase occurs in a matter's documents, each with its cite and the words around
    it, as find_in_document does. It reads the likeliest documents first, and says which it has not searched. E-mails
    are not searched: use search_matter."""
    from desktop.services.kosmos.tools.matter_phrase_search import find_phrase_in_matter

    return await find_phrase_in_matter(call, matter_id, query, start)


@tool("Check quotations", **_READS_DOCUMENTS)
@_set_description(CHECK_DESCRIPTION)
async def check_quotes(
    call: ToolContext[KosmosGateway], quotes: Annotated[list[DocumentQuotation], QUOTATION_COUNT_BOUNDS]
) -> str:
    from desktop.services.interface.many_documents import check_quotations
    from desktop.services.kosmos.tools.document_reader import DocumentReader

    reader, quotations = DocumentReader(call), [(quotation.document_id, quotation) for quotation in quotes]
    return await check_quotations(call, quotations, reader.open_masking_not_found, reader.format_page_link_hint())


@tool("Compare two documents", **_READS_DOCUMENTS)
async def compare_documents(
    call: ToolContext[KosmosGateway],
    document_id: DocumentId,
    other_document_id: Annotated[Id, record_parameter("doc"), Meta(description="The later version.")],
    start: StartNumber = 1,
) -> str:
    """List what differs between two documents, such as drafts of a contract: each changed passage, with its place in
    both. A changed header or footer is listed once. Layout, page numbers and stamps are ignored."""
    from desktop.services.kosmos.tools.document_reader import DocumentReader

    reader = DocumentReader(call)
    open_requests = [
        reader.open_document(record_id, fresh=start == 1)
        for record_id in dict.fromkeys([document_id, other_document_id])
    ]
    snapshots = []
    # Raise in argument order: the order of failures would distinguish a restricted document from a missing one.
    for result in await asyncio.gather(*open_requests, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        snapshots.append(result)
    return await snapshots[0].differences(call, snapshots[-1], start)
