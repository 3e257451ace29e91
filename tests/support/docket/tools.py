"""Docket's tools."""

from typing import Annotated

from desktop.services.interface.define import Id, record_parameter, text_parameter, tool
from desktop.services.interface.tool import PreparedWrite

MatterId = Annotated[Id, record_parameter("matter")]


@tool("List hearings")
async def list_hearings(call, matter_id: MatterId | None = None) -> str:
    """The coming hearings, of one matter or of all."""
    hearings = call.client.hearings()
    shown = [number for number in hearings if matter_id in (None, number) and call.rules.allows_matter(number)]
    return "\n".join(hearings[number] for number in shown) or "None is listed."


@tool("Add a hearing")
async def add_hearing(
    call, matter_id: MatterId, title: Annotated[str, text_parameter("The day and the case.")]
) -> PreparedWrite:
    """Put a hearing on the court's list."""
    return PreparedWrite([("Hearing", title)], send=lambda: call.client.add(matter_id, title), matter_id=matter_id)


TOOLS = [list_hearings, add_hearing]
