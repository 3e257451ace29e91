"""Recording time."""

import datetime as dt
from decimal import Decimal
from functools import partial
from typing import Annotated

from msgspec import Meta

from desktop.core.errors import RequestRejectedError
from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import build_input_error, text_parameter, tool
from desktop.services.interface.shared_reads import read_shared
from desktop.services.interface.tool import PreparedWrite
from desktop.services.kosmos.models import InvalidValueError, RecordNotFoundError, TimeEntry
from desktop.services.kosmos.parsers.billing import is_matter_refusal, parse_is_hourly
from desktop.services.kosmos.parsers.rows import ParsedRows, fold_text
from desktop.services.kosmos.parsers.sections import ACTIVITY
from desktop.services.kosmos.source import KosmosGateway, WriteRequest
from desktop.services.kosmos.tools.arguments import MatterId, require_plausible_dates
from desktop.services.kosmos.tools.verification import WriteVerifier
from desktop.services.kosmos.tools.writing import (
    prepare_addition,
    read_shared_matter_name,
    read_shared_rows,
    require_matter_name,
)


@tool("Record time", feature="office")
async def add_time_entry(
    call: ToolContext[KosmosGateway],
    matter_id: MatterId,
    actions: Annotated[str, text_parameter("The work done, as it should read on the bill.", 4, 2000)],
    hours: Annotated[
        float, Meta(ge=0.1, le=99.9, description="Whole tenths, such as 0.3. For 15 minutes, ask the user: 0.2 or 0.3?")
    ],
    date: Annotated[dt.date, Meta(description="YYYY-MM-DD. Leave out for today.")] | None = None,
    category: Annotated[
        str, text_parameter("Only if the user names one; a wrong one is refused with the list.", most=200)
    ]
    | None = None,
) -> PreparedWrite:
    """Record the user's unbilled time on an hourly matter, at their rate. It cannot be edited or removed from here."""
    if Decimal(str(hours)) % Decimal("0.1"):
        raise build_input_error(
            f"it keeps time in tenths of an hour and would round {hours}. Ask the user which tenth to record."
        )
    require_plausible_dates(years_ahead=1, date=date)
    source = call.client
    today = date or (await source.get_today()).date
    # With no `date`, Kosmos uses the firm's, which may not be known and can change during the call.
    dates = [date] if date else [today + dt.timedelta(days=offset) for offset in (-1, 0, 1)]
    name = await read_shared_matter_name(call, matter_id) or "None"
    if not await read_shared((matter_id, "is hourly"), partial(_is_billed_hourly, source, matter_id, name)):
        raise build_input_error(
            "this matter is not billed by the hour, and Kosmos takes time entries only on hourly matters."
        )
    user = call.connection.abilities.user

    def is_copy(entry: TimeEntry) -> bool:
        """Colleagues at one meeting record the same words, so the author counts where it is known."""
        is_own = not (user and entry.author) or "@" in user or fold_text(entry.author) == fold_text(user)
        is_same_work = entry.date in dates and entry.hours == Decimal(str(hours)) and entry.has_description(actions)
        return is_own and is_same_work

    async def read_rows() -> ParsedRows[TimeEntry]:
        """The MCP server truncates a long activity section, but not a few days of the user's own entries."""
        if records := source.records:
            suffix = f"[{fold_text(await require_matter_name(call, matter_id))}"
            entries = await read_shared(
                ("own time", *dates), partial(records.list_own_time_entries, dates[0], dates[-1])
            )
            return entries.select(lambda entry: f"[{fold_text(entry.matter_name)}".endswith(suffix))
        return await read_shared_rows(call, matter_id, ACTIVITY)

    values = {"matter_id": matter_id, "actions": actions, "hours": hours, "date": date, "category": category}
    return await prepare_addition(
        call,
        WriteRequest("add_time_entry", f"/case/api/matter/{matter_id}/time/", values),
        handle="time",
        verifier=WriteVerifier("time entries", read_rows, actions, is_copy, (fold_text(actions), hours)),
        redact_confirmation=not call.rules.allows_section("activity"),  # it gives the rate and the fee
        assumed_values={"date": today},
    )


async def _is_billed_hourly(source: KosmosGateway, matter_id: int, name: str) -> bool:
    """Return False only on evidence. Without it, Kosmos's own refusal of the write still applies."""
    try:
        return parse_is_hourly(await source.read_section(matter_id, "rates")) is not False
    except RecordNotFoundError:
        raise
    except RequestRejectedError:  # the rates section needs the financial permission
        pass
    # Kosmos checks the billing type before the values, and each of these three is invalid by itself.
    values = {"matter_id": matter_id, "actions": "?", "hours": -1, "date": "none"}
    try:
        await source.send_invalid_write(WriteRequest("add_time_entry", f"/case/api/matter/{matter_id}/time/", values))
    except InvalidValueError as error:
        return not is_matter_refusal(error.message, name)
    except RecordNotFoundError:
        raise
    except RequestRejectedError:
        pass
    return True
