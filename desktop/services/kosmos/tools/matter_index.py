"""Lists and formats the matters that the access rules allow."""

from desktop.services.interface.call import ToolContext
from desktop.services.kosmos.models import Matter, Overview
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.source import KosmosGateway


def to_single_line(text: str | None) -> str:
    return " ".join((text or "").split())


def format_matter_label(matter: Matter) -> str:
    status = "" if matter.is_open else f" ({matter.status})"
    return f"[matter:{matter.id}] {to_single_line(matter.name)}".strip() + status


async def has_forgeable_rows(call: ToolContext[KosmosGateway], matters: list[Matter]) -> bool:
    """Return whether a restricted matter's name could have forged a row of `matters`."""
    is_unverified = call.rules.has_matter_restrictions and not all(matter.is_verified for matter in matters)
    return is_unverified and bool(await call.client.list_open_matters("- [id"))  # a forged row needs this text


async def list_allowed_matters(call: ToolContext[KosmosGateway]) -> tuple[list[Matter], bool]:
    """Return the allowed matters, and whether they include every status and clients, or only open matters' names."""
    matters, has_all_statuses = await call.client.list_known_matters()
    permitted_matters = list({matter.id: matter for matter in matters if call.rules.allows_matter(matter.id)}.values())
    if await has_forgeable_rows(call, permitted_matters):
        return [Matter(matter.id, None) for matter in permitted_matters], has_all_statuses
    if not call.rules.allows_section("overview"):
        for matter in permitted_matters:
            matter.client = matter.description = ""
    return permitted_matters, has_all_statuses


def apply_overview(matter: Matter, overviews: ParsedRows[Overview] | None) -> None:
    """Set the name, client and description of `matter` from `overviews`, for a Kosmos that lists no clients."""
    for overview in overviews.rows if overviews else ():
        matter.name = matter.name or overview.name
        matter.client, matter.description = overview.client, overview.description
