"""The `search_kosmos` tool: firm-wide search."""

from typing import Annotated, Literal

from desktop.core.errors import InvalidInputError
from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import enum_aliases, tool
from desktop.services.interface.paging import Snapshot
from desktop.services.kosmos.parsers.practice_search import MAX_BLOCK_ROW_COUNT
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.matter_restrictions import get_restriction_notices, is_allowed_row
from desktop.services.kosmos.tools.search import Query, is_searchable

Scope = Literal["all", "matters", "proceedings", "contacts", "intakes", "notes"]


@tool("Search the practice")
async def search_kosmos(
    call: ToolContext[KosmosGateway], query: Query, scope: Annotated[Scope, enum_aliases()] = "all"
) -> Snapshot:
    """Look up matters of any status (by name or description, not by client), proceedings (by case number only),
    contacts and intakes across the whole firm, up to 20 of each. For a person, company or phone number, who_is
    finds more. Witnesses are not searched. Nor are documents and e-mails: use search_matter for those."""
    from desktop.services.kosmos.tools.mentions import PersonQuery  # lazy: keeps tool listing fast

    if scope == "notes" and "notes" not in call.connection.abilities.features:
        raise InvalidInputError("This Kosmos has no notes.", "Use another scope.")
    rows = await search_practice_rows(call, query, scope)
    if not rows and (phones := PersonQuery.from_text(query).phones):  # Kosmos matches a number only as digits alone
        rows = await search_practice_rows(call, phones[0], scope) if phones[0] != query else ""
    rows = rows or "No matches. Witnesses and matters' clients are not searched here: who_is covers those."
    if call.rules.has_matter_restrictions:
        rows += (
            f"\n[{get_restriction_notices(call)[0]} Contacts, intakes and notes are not searched. "
            f"Kosmos lists at most {MAX_BLOCK_ROW_COUNT} of a kind, so more may match a broad query.]"
        )
    elif disabled_kinds := [kind for kind in ("proceeding", "contact", "note") if not is_searchable(call, kind)]:
        rows += f"\n[Not searched, because switched off in Casekey: {', '.join(disabled_kinds)}.]"
    return Snapshot(rows)


async def search_practice_rows(call: ToolContext[KosmosGateway], query: str, scope: Scope) -> str:
    results = await call.client.search_practice(query, scope)
    if not (results.total_count or results.unparsed_rows):
        return ""
    is_restricted = call.rules.has_matter_restrictions
    if not is_restricted and all(is_searchable(call, kind) for kind in ("proceeding", "contact", "note")):
        return results.text
    if results.unparsed_rows:
        return "[Withheld: these results could not be checked against the firm's limits. Try a narrower scope.]"
    lines = [
        f"- [{row.handle}] {row.label}"
        for row in results.rows
        if is_searchable(call, row.kind) and is_allowed_row(call, row)
    ]
    if results.is_truncated and not is_restricted:  # the notice would reveal restricted matters
        lines.append(f"[Kosmos lists at most {MAX_BLOCK_ROW_COUNT} of a kind, so more may match. Narrow the query.]")
    return "\n".join(lines)
