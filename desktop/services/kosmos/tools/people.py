"""The `who_is` tool: firm-wide search for a name, company, phone number or e-mail address."""

from typing import Annotated

from msgspec import Meta

from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import tool
from desktop.services.interface.paging import Snapshot
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.arguments import Refresh

MAX_NAME_COUNT = 20


@tool("Look up people and companies", repeats=("find_matter", "read_matter", "search_kosmos"))
async def who_is(
    call: ToolContext[KosmosGateway],
    names: Annotated[
        list[Annotated[str, Meta(min_length=1, max_length=200)]],
        Meta(
            min_length=1, max_length=MAX_NAME_COUNT, description="Names, companies, phone numbers or e-mail addresses."
        ),
    ],
    refresh: Refresh = False,
) -> Snapshot:
    """For a conflict check, or to learn whose number or address this is: where each appears across the firm and in
    what role, among clients, contacts, witnesses, intakes and matter names. It allows for word order, initials,
    accents, typos, company suffixes and phone formats, and marks near matches. Give nicknames and former names as
    further names. It cannot clear a name: pass on what it says was not searched. In a large firm it may say
    INCOMPLETE: call it again to carry on."""
    from desktop.services.kosmos.tools.people_search import search_people  # lazy: keeps tool listing fast

    return await search_people(call, names, refresh)
