"""Adding a fact to a matter's timeline."""

import asyncio
import datetime as dt
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import (
    Id,
    build_input_error,
    enum_aliases,
    record_parameter,
    text_parameter,
    tool,
)
from desktop.services.interface.tool import PreparedWrite
from desktop.services.kosmos.models import (
    Fact,
)
from desktop.services.kosmos.parsers.rows import fold_text
from desktop.services.kosmos.parsers.sections import DOCUMENTS, HIGHLIGHTS, TIMELINE
from desktop.services.kosmos.source import KosmosGateway, WriteRequest
from desktop.services.kosmos.tools import value_formatting
from desktop.services.kosmos.tools.arguments import Importance, MatterId, Time, require_plausible_dates
from desktop.services.kosmos.tools.verification import WriteVerifier
from desktop.services.kosmos.tools.writing import prepare_addition, read_shared_rows

Color = Annotated[Literal["Blue", "Gray", "Green", "Orange", "Purple", "Red", "Yellow"], enum_aliases()]
EARLIEST_FACT_YEAR = 1500


@tool("Add a fact to the timeline")
async def add_fact(
    call: ToolContext[KosmosGateway],
    matter_id: MatterId,
    description: Annotated[str, text_parameter("One short sentence.", 4, 150)],
    date: Annotated[dt.date, Meta(description="When it happened, YYYY-MM-DD.")] | None = None,
    time: Time | None = None,
    importance: Importance = 4,
    color: Color | None = None,
    highlight_ids: Annotated[
        list[Annotated[Id, record_parameter("hl")]], Meta(max_length=50, description="Sources: [hl:N] of this matter.")
    ]
    | None = None,
    document_ids: Annotated[
        list[Annotated[Id, record_parameter("doc")]],
        Meta(max_length=50, description="Sources: [doc:N] of this matter."),
    ]
    | None = None,
) -> PreparedWrite:
    """Add one fact to a matter's timeline, linked to its sources. Read the timeline first: Kosmos does not check for
    duplicates, and a fact cannot be edited or removed from here."""
    require_plausible_dates(EARLIEST_FACT_YEAR, date=date)
    highlights, documents = await asyncio.gather(
        _describe_sources(call, matter_id, "highlights", "hl", highlight_ids or []),
        _describe_sources(call, matter_id, "documents", "doc", document_ids or []),
    )
    values = {
        "matter_id": matter_id,
        "description": description,
        "date": date,
        "time": time,
        "importance": importance,
        "color": color,
        "highlight_ids": highlight_ids,
        "document_ids": document_ids,
    }
    parsed_time = dt.time.fromisoformat(time) if time else None

    def is_copy(fact: Fact) -> bool:
        return (fact.date, fact.time) == (date, parsed_time) and fact.has_description(description)

    read_rows = partial(read_shared_rows, call, matter_id, TIMELINE)
    return await prepare_addition(
        call,
        WriteRequest("add_fact", f"/case/api/matter/{matter_id}/facts/", values),
        handle="fact",
        verifier=WriteVerifier("facts", read_rows, description, is_copy, (date, parsed_time, fold_text(description))),
        display_values={"highlight_ids": highlights, "document_ids": documents},
        # Kosmos cites a highlight by its document's name.
        redact_confirmation=bool(highlight_ids and call.rules.blocked_documents),
    )


async def _describe_sources(
    call: ToolContext[KosmosGateway], matter_id: int, section_name: str, kind: str, ids: list[int]
) -> str:
    """Return a line for each source. Refuse one of another matter, which Kosmos would drop from the fact."""
    if not ids:
        return ""
    call.rules.require_section(section_name)
    if kind == "doc":
        documents = await read_shared_rows(call, matter_id, DOCUMENTS)
        is_complete = documents.is_complete
        labels = {
            document.id: document.name
            + (f", dated {value_formatting.format_short_date(document.date)}" if document.date else "")
            for document in documents.rows
            if document.id not in call.rules.blocked_documents
        }
    else:
        highlights = await read_shared_rows(call, matter_id, HIGHLIGHTS)
        is_complete = highlights.is_complete
        labels = {highlight.id: f"{highlight.citation}: “{highlight.quotation}”" for highlight in highlights.rows}
    if unlisted := ", ".join(f"{kind}:{source_id}" for source_id in ids if source_id not in labels):
        if not is_complete:
            raise build_input_error(
                f"its list of {section_name} is cut short or not understood, so {unlisted} cannot be checked."
            )
        raise build_input_error(f"{unlisted} is not among this matter's {section_name}, and Kosmos would drop it.")
    return "\n".join(labels[source_id] for source_id in ids)
