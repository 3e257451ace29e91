"""Reading documents, e-mail threads, conversations and invoices in full."""

import asyncio
from typing import Annotated

from msgspec import Meta

from desktop.core.errors import InvalidInputError
from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import Id, Offset, build_input_error, record_parameter, text_parameter, tool
from desktop.services.interface.paging import Snapshot, fetch_every_page
from desktop.services.kosmos.authorization.ai_exclusion import ExclusionProbe, build_withheld_error, format_release_hint
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.arguments import (
    DocumentId,
    MatterId,
)
from desktop.services.kosmos.tools.matter_restrictions import (
    find_invoice_matter_ids,
    group_ids_by_name,
    require_all_matters,
)

ThreadId = Annotated[
    str,
    record_parameter("thread"),
    Meta(pattern=r"^[^/\\.\s][^/\\\s]{0,254}$", description="From [thread KEY], in read_matter or search_matter."),
]


@tool("Read a document", sections=("documents",))
async def read_document(
    call: ToolContext[KosmosGateway],
    document_id: DocumentId,
    offset: Offset = 0,
    page: Annotated[int, Meta(ge=1, description="Start at this PDF page instead of the beginning.")] | None = None,
    pages: Annotated[str, text_parameter("Only this range of printed pages: 55, 55-57 or 55:3-56:10.")] | None = None,
) -> str:
    """Read a document's text: just the printed `pages` that a cite names, or a part at a time from the start, a PDF
    page or an offset. Marks like “--- Page 12 ---” count the PDF's pages, which often differ from the printed ones.
    To locate something in a long document, call find_in_document first. One marked never-for-AI in Kosmos is
    withheld."""
    from desktop.services.kosmos.tools.document_reader import DocumentReader  # lazy: keeps tool listing fast

    if pages and page:
        raise build_input_error("give `pages` for printed pages or `page` for a PDF page, not both.")
    snapshot = await DocumentReader(call).open_document(document_id, fresh=offset == 0, restarts=offset == 0)
    if not snapshot.text:
        return snapshot.heading
    if pages and offset == 0:  # with both, the offset is the later one, taken from a marker
        return await snapshot.read_printed_range(call, pages)
    document = snapshot.document
    last_page = document.last_pdf_page
    if page is not None and offset == 0:
        if last_page is None and page > 1:
            raise InvalidInputError(
                "This document's page markers are missing or out of order.", "Read it by offset instead."
            )
        start = document.get_pdf_page_offset(page) if last_page else 0
        if start is None and snapshot.cut_at_source:
            raise InvalidInputError(
                f"Kosmos sent the text only as far as PDF page {last_page}. The rest needs the token."
            )
        if start is None:
            raise InvalidInputError(f"The text has no PDF page {page}. Its last page is {last_page}.")
        offset = start
    description = ""
    if last_page is not None:
        first_pdf_page, end_pdf_page = (
            document.get_pdf_page(offset),
            document.get_pdf_page(snapshot.get_page_end(offset, call.room) - 1),
        )
        total = "" if snapshot.cut_at_source else f" of {last_page}"
        description = (
            f"Pages {first_pdf_page} to {end_pdf_page}{total}. These are PDF pages, and the printed numbers may differ."
        )
    return snapshot.page(offset, call.room, f"{call.connection.prefix}read_document", about=description)


@tool("Read an e-mail thread", sections=("emails",))
async def read_email_thread(call: ToolContext[KosmosGateway], matter_id: MatterId, thread_id: ThreadId) -> Snapshot:
    """Read the messages of an e-mail thread, oldest first, with the text of its attachments. If the result is cut,
    the newest messages are in the rest. One marked never-for-AI in Kosmos is withheld, and one that was filed as a
    document is replaced by that document's id."""
    # Imported lazily to keep tool listing fast.
    from desktop.services.kosmos.authorization.mail_filter import MailFilter

    thread, handle = await call.client.read_thread(matter_id, thread_id), f"thread:{thread_id}"
    call.record_ids.add(handle)
    if handle in call.rules.released:
        return Snapshot(thread.text, cut_at_source=thread.cut_at_source)
    filtered = await MailFilter(ExclusionProbe(call.client, call.rules, matter_id)).filter_thread(thread_id, thread)
    if not filtered.text:
        raise build_withheld_error(call.rules, handle, filtered.status)
    if not filtered.has_message_text:
        call.mark_unread([handle])
    heading = ""
    if filtered.withheld_count:
        hint = format_release_hint(call.rules, handle)
        heading = f"[{filtered.withheld_count} message(s) of this thread are withheld. {hint}]"
    return Snapshot(filtered.text, heading, cut_at_source=thread.cut_at_source, is_still_allowed=fetch_every_page)


@tool("Read a saved AI conversation", sections=("conversations",))
async def read_conversation(
    call: ToolContext[KosmosGateway],
    matter_id: MatterId,
    conversation_id: Annotated[Id, record_parameter("conv"), Meta(description="N in [conv:N].")],
) -> Snapshot:
    """Read an earlier AI chat that was saved on a matter, as listed by read_matter's conversations section."""
    conversation = await call.client.read_conversation(matter_id, conversation_id)
    description = (
        f" {conversation.title} ({conversation.matter}, {conversation.kind}, {conversation.llm})"
        if conversation.matter
        else ""
    )
    return Snapshot(
        conversation.text, f"[conv:{conversation_id}]{description}", cut_at_source=conversation.cut_at_source
    )


@tool("Read an invoice", sections=("ledger", "activity"))
async def read_invoice(
    call: ToolContext[KosmosGateway],
    invoice_id: Annotated[Id, record_parameter("inv"), Meta(description="N in [inv:N].")],
) -> Snapshot:
    """Read an invoice's totals and lines, as listed by read_matter's ledger section. It needs Kosmos's financial
    permission."""
    invoice, matters = await asyncio.gather(call.client.read_invoice(invoice_id), call.client.list_open_matters())
    same_name_ids = group_ids_by_name(matters).get(invoice.matter or "", [])
    require_all_matters(call, await find_invoice_matter_ids(call.client, invoice_id, same_name_ids))
    return Snapshot(invoice.text, f"[inv:{invoice_id}] {invoice.matter}", cut_at_source=invoice.cut_at_source)
