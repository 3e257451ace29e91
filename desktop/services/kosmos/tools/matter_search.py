"""The `find_matter` tool: exact and fuzzy search by matter or client name."""

import asyncio
from contextlib import suppress
from typing import Annotated

from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import text_parameter, tool
from desktop.services.interface.paging import Snapshot
from desktop.services.kosmos.models import Matter, RecordNotFoundError
from desktop.services.kosmos.parsers.sections import OVERVIEW
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.matter_index import (
    apply_overview,
    format_matter_label,
    has_forgeable_rows,
    list_allowed_matters,
    to_single_line,
)
from desktop.services.kosmos.tools.matter_restrictions import get_restriction_notices
from desktop.services.kosmos.tools.matter_scan import open_scan, sort_by_priority
from desktop.services.kosmos.tools.practice_search import search_practice_rows
from desktop.services.kosmos.tools.sections import fetch_matter_name

MAX_VERIFIED_NAME_COUNT = 20
SCAN_TIME_FRACTION = 0.3  # most conversations start with this call, so it must be fast


@tool("Find a matter")
async def find_matter(
    call: ToolContext[KosmosGateway],
    query: Annotated[
        str, text_parameter("Part of the matter's or the client's name. Empty lists every open matter.", most=200)
    ],
) -> Snapshot:
    """Find open matters in Kosmos by name or by client. Start here: the other tools need the id that this returns.
    If nothing has the words as typed, it tries near spellings, and then matters of any status. For a case number, use
    search_kosmos."""
    snapshot = await _search_matters(call, query)
    snapshot.text += "".join(f"\n[{notice}]" for notice in get_restriction_notices(call))
    return snapshot


async def _search_matters(call: ToolContext[KosmosGateway], query: str) -> Snapshot:
    has_clients = call.rules.allows_section("overview")
    if query and has_clients:
        listed_matters, has_searched_clients = await call.client.list_known_matters(query)
    else:
        listed_matters, has_searched_clients = await call.client.list_open_matters(query), False
    allowed = [matter for matter in listed_matters if call.rules.allows_matter(matter.id)]
    matters = [matter for matter in allowed if matter.is_open]
    footer = ""
    if await has_forgeable_rows(call, matters):
        matters, footer = await _verify_matter_names(call, matters)
    if matters:
        if (not_open_count := sum(not matter.is_open for matter in allowed)) and call.is_on("who_is"):
            footer += f"\n[And {not_open_count} closed or pending, which who_is lists.]"
        scope = " with that in the name (clients were not searched)" if query and not has_searched_clients else ""
        return Snapshot(_format_rows(matters) + footer, f"{_format_matter_count(matters)}{scope}:")
    if not query:
        return Snapshot("No open matters.")
    similar_matters, is_near, coverage_note = await _find_similar_matters(call, query)
    closed_rows = "\n".join(
        f"- {format_matter_label(matter)}{_format_client(matter)}" for matter in similar_matters if not matter.is_open
    )
    if matters := [matter for matter in similar_matters if matter.is_open]:
        heading = f"{_format_matter_count(matters)}{' (near matches only: check the name)' if is_near else ''}:"
        return Snapshot(
            _format_rows(matters)
            + (f"\nNot open, so not readable here:\n{closed_rows}" if closed_rows else "")
            + coverage_note,
            heading,
        )
    if call.is_on("search_kosmos") and (
        other_rows := await search_practice_rows(call, query, "matters") or closed_rows
    ):
        return Snapshot(
            other_rows + coverage_note,
            "These match by name, client or description. Only an Open one can be read here; the user can look at "
            "the others in Kosmos.",
        )
    return Snapshot(
        f"No matter matches that. Try who_is for a person, or search_kosmos for a case number.{coverage_note}"
    )


async def _find_similar_matters(call: ToolContext[KosmosGateway], query: str) -> tuple[list[Matter], bool, str]:
    """Return the best matches for `query`, whether they are inexact, and a note on what was not searched."""
    from desktop.services.kosmos.tools.names import MatchLevel, compare_name_to_title  # lazy: keeps tool listing fast

    matters, has_clients = await list_allowed_matters(call)
    if not call.is_on("search_kosmos"):  # the tool that exposes closed matters
        matters = [matter for matter in matters if matter.is_open]

    def get_match_level(matter: Matter) -> MatchLevel:
        return compare_name_to_title(query, f"{matter.name or ''} {matter.client or ''}")

    coverage_note = ""
    if not call.rules.allows_section("overview") or not (has_clients or call.is_on("read_matter")):
        coverage_note = "\n[Clients were not searched: that is switched off in Casekey.]"
    elif not has_clients and MatchLevel.SAME not in map(get_match_level, matters):
        with open_scan(call, SCAN_TIME_FRACTION) as scan:
            scan.set_matters(matters)
            priority_ids = {matter.id for matter in matters if get_match_level(matter)}
            await scan.read_sections({matter.id: [OVERVIEW] for matter in sort_by_priority(matters, priority_ids)})
        for matter in matters:
            apply_overview(matter, scan.get_section(matter.id, OVERVIEW))
        coverage_note = f"\n[This Kosmos gives clients one open matter at a time. {scan.describe_coverage()[0]}]"
    ranked_matters = [(get_match_level(matter), matter) for matter in matters]
    min_level = MatchLevel.NEAR if any(level >= MatchLevel.NEAR for level, _ in ranked_matters) else MatchLevel.ONE_WORD
    best_level = max([min_level, *(level for level, matter in ranked_matters if matter.is_open)])
    return (
        [matter for level, matter in ranked_matters if level >= best_level],
        best_level < MatchLevel.SAME,
        coverage_note,
    )


def _format_matter_count(matters: list[Matter]) -> str:
    return f"{len(matters)} open matter{'' if len(matters) == 1 else 's'}"


def _format_client(matter: Matter) -> str:
    return f" (client {to_single_line(matter.client)})" if matter.client else ""


def _format_rows(matters: list[Matter]) -> str:
    return "\n".join(
        f"- [id {matter.id}] {to_single_line(matter.name) or '(no name)'}{_format_client(matter)}" for matter in matters
    )


async def _verify_matter_names(call: ToolContext[KosmosGateway], matters: list[Matter]) -> tuple[list[Matter], str]:
    """Read each name from the matter's own overview, because a restricted matter's name can forge a row."""

    async def verify_name(matter_id: int) -> Matter | None:
        with suppress(RecordNotFoundError):
            return Matter(matter_id, await fetch_matter_name(call, matter_id))
        return None

    ids = list(dict.fromkeys(matter.id for matter in matters))
    verified_matters = await asyncio.gather(*map(verify_name, ids[:MAX_VERIFIED_NAME_COUNT]))
    return list(filter(None, verified_matters)), "\n[More match. Narrow the query.]" if len(ids) > len(
        verified_matters
    ) else ""
