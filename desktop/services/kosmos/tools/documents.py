"""The only path to document text: enforces matter restrictions and never-for-AI, and logs the matter."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from desktop.services.interface.call import RecordRestrictedError, ToolContext
from desktop.services.kosmos.authorization.ai_exclusion import AiExclusionStatus, ExclusionProbe, build_withheld_error
from desktop.services.kosmos.authorization.document_exclusion import MAX_SINGLE_CHECK_REQUEST_COUNT, check_document
from desktop.services.kosmos.models import Document, Matter
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.matter_restrictions import (
    MAX_SAME_NAME_MATTER_COUNT,
    group_ids_by_name,
    require_all_matters,
)

Recheck = Callable[[], Awaitable[bool]]


async def fetch_verified_document(
    call: ToolContext[KosmosGateway], document_id: int, matter_id: int
) -> tuple[Document, Recheck]:
    """Fetch a document that a search in this call has shown to be unmarked and to belong to `matter_id`."""
    call.require_matter(matter_id)
    if document_id in call.rules.blocked_documents:
        raise RecordRestrictedError
    document = await call.client.read_document(document_id)
    return document, partial(_is_unmarked, call, document_id, document, matter_id)


async def _get_status(
    call: ToolContext[KosmosGateway], document_id: int, document: Document, matter_id: int
) -> AiExclusionStatus:
    probe = ExclusionProbe(call.client, call.rules, matter_id, MAX_SINGLE_CHECK_REQUEST_COUNT)
    return await check_document(probe, document_id, document.name or "", document.text)


async def _is_unmarked(call: ToolContext[KosmosGateway], document_id: int, document: Document, matter_id: int) -> bool:
    return await _get_status(call, document_id, document, matter_id) is AiExclusionStatus.UNMARKED


async def fetch_authorized_document(
    call: ToolContext[KosmosGateway], document_id: int, list_open_matters: Callable[[], Awaitable[list[Matter]]]
) -> tuple[Document, Recheck | None]:
    """Return the document, and a callback that rechecks that it is unmarked (None if it is released).

    Kosmos gives the matter's name but no id. Names change, so `list_open_matters` must not be cached across calls.
    """
    handle, source = f"doc:{document_id}", call.client
    document, matters = await asyncio.gather(source.read_document(document_id), list_open_matters())
    same_name_ids = group_ids_by_name(matters).get(document.matter or "", [])
    is_released = handle in call.rules.released
    call.matter_ids.update(same_name_ids)
    if document_id in call.rules.blocked_documents:
        raise RecordRestrictedError
    if is_released and len(same_name_ids) == 1 and document.is_verified:
        require_all_matters(call, same_name_ids)
        return document, None
    statuses = set()
    for matter_id in list(filter(call.rules.allows_matter, same_name_ids))[:MAX_SAME_NAME_MATTER_COUNT]:
        statuses.add(await _get_status(call, document_id, document, matter_id))
        if AiExclusionStatus.UNMARKED in statuses:
            call.matter_ids.difference_update(set(same_name_ids) - {matter_id})
            return document, partial(_is_unmarked, call, document_id, document, matter_id)
    require_all_matters(call, same_name_ids if document.is_verified else [])  # if restricted, it must look missing
    if is_released:
        return document, None
    if AiExclusionStatus.SEARCH_FAILED in statuses:
        raise build_withheld_error(call.rules, handle, AiExclusionStatus.SEARCH_FAILED)
    is_marked = statuses == {AiExclusionStatus.MARKED} and len(same_name_ids) <= MAX_SAME_NAME_MATTER_COUNT
    raise build_withheld_error(call.rules, handle, AiExclusionStatus.MARKED if is_marked else AiExclusionStatus.UNKNOWN)
