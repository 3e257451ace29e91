"""Preparation of writes that create records. Kosmos silently truncates, clamps and drops, so tools validate first."""

import asyncio
import calendar
import datetime as dt
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import build_input_error
from desktop.services.interface.shared_reads import read_shared
from desktop.services.interface.tool import PreparedWrite, Summary, WriteResult
from desktop.services.kosmos.models import Row, SaveResponse, UnknownLayoutError
from desktop.services.kosmos.parsers.rows import ParsedRows, fold_text, imitates_row
from desktop.services.kosmos.parsers.sections import SectionFormat
from desktop.services.kosmos.source import KosmosGateway, WriteRequest
from desktop.services.kosmos.tools import value_formatting
from desktop.services.kosmos.tools.verification import WriteVerifier, find_likely_duplicate

# The values that Kosmos prints unescaped in a listing.
_LISTED_KEYS = ("description", "actions", "name", "party", "location", "company", "affiliation")


async def read_shared_rows[T](
    call: ToolContext[KosmosGateway], matter_id: int, section_format: SectionFormat[T]
) -> ParsedRows[T]:
    """Read once for a whole batch. Not for a check that an earlier write of the same batch could overturn."""
    return await read_shared(
        (matter_id, section_format.name), partial(call.client.read_rows, matter_id, section_format)
    )


async def read_shared_matter_name(call: ToolContext[KosmosGateway], matter_id: int | None) -> str | None:
    """Return an empty string for no matter, and None if Kosmos gives the matter no name."""
    if matter_id is None:
        return ""
    return (await read_shared((matter_id, "name"), partial(call.client.read_section, matter_id, "overview"))).matter


async def require_matter_name(call: ToolContext[KosmosGateway], matter_id: int | None) -> str:
    """Return the matter's name or raise. It identifies the matter's rows in a listing that has no matter ids."""
    if (name := await read_shared_matter_name(call, matter_id)) is None:
        raise UnknownLayoutError("overview of this matter", "it cannot rule out a duplicate, and sent nothing")
    return name


async def prepare_addition[T: Row](
    call: ToolContext[KosmosGateway],
    write: WriteRequest,
    *,
    handle: str,
    verifier: WriteVerifier[T] | None,
    check_baseline: Callable[[ParsedRows[T]], None] = lambda _: None,
    display_values: dict[str, str] | None = None,
    format_confirmation: Callable[[SaveResponse], str] = lambda saved: f"Saved. {saved.message}",
    duplicate_name_reason: str = "",
    redact_confirmation: bool = False,
    assumed_values: dict[str, Any] | None = None,
    is_scheduled: bool = False,
) -> PreparedWrite:
    """Prepare `write`, whose values are both what the user is shown and what is sent.

    `check_baseline` may refuse after seeing the listing. `display_values` spells out ids and switches.
    With `duplicate_name_reason`, a write for which Kosmos creates no record counts as not saved, for that reason.
    `redact_confirmation` withholds Kosmos's confirmation where it would name something that Claude may not see.
    `assumed_values` are Kosmos's defaults for omitted values. With `is_scheduled`, a date on a weekend is pointed out.
    """
    values = {key: value for key, value in msgspec.to_builtins(write.values).items() if value not in (None, "", [])}
    if key := next((key for key in _LISTED_KEYS if imitates_row(values.get(key, ""))), None):
        raise build_input_error(
            f"a line of `{key}` begins like a row of Kosmos's lists, and would pass for a record. Reword it."
        )
    matter_id = values.get("matter_id")
    texts = {key: value_formatting.format_value(key, write.values[key]) for key in values if key != "matter_id"}
    texts |= {key: text for key, text in (display_values or {}).items() if text}
    name, baseline = await asyncio.gather(read_shared_matter_name(call, matter_id), _read_baseline(verifier))
    check_baseline(baseline)
    description = next(values[key] for key in _LISTED_KEYS if key in values)
    date: dt.date | None = write.values.get("date") or write.values.get("due")
    weekday = f"{date} is a {date:%A}." if date else ""
    is_on_weekend = is_scheduled and date is not None and date.weekday() >= calendar.SATURDAY

    async def send_write() -> WriteResult:
        saved = await call.client.save(WriteRequest(write.tool, write.path, values, matter_id))
        record_id = "" if saved.id is None else f"{handle}:{saved.id}"
        call.record_ids.update(filter(None, [record_id]))
        if duplicate_name_reason and not saved.created:
            return WriteResult("not saved", duplicate_name_reason, record_id)
        confirmation = "Saved." if redact_confirmation else format_confirmation(saved)
        return WriteResult("saved", confirmation if is_on_weekend else f"{confirmation} {weekday}".strip(), record_id)

    remark = (
        value_formatting.format_importance(values.get("importance"))
        or values.get("start_time")
        or values.get("company", "")
    )
    return PreparedWrite(
        [(value_formatting.format_field_label(key), text) for key, text in texts.items()],
        send_write,
        partial(verifier.verify_saved, baseline) if verifier else None,
        matter_id,
        f"Matter {matter_id}" if name is None else name,
        is_addition=True,
        # What Kosmos assumes can change within the day, so the values as given count too.
        identities=(_build_identity(values), _build_identity((assumed_values or {}) | values)),
        likeness=verifier and verifier.verification_key,
        summary=Summary(
            handle.capitalize(), description, value_formatting.format_short_date(date), remark, values.get("hours", 0)
        ),
        subject=description,
        notice=weekday if is_on_weekend else "",
        assumed_arguments={key: str(value) for key, value in (assumed_values or {}).items() if key not in values},
        # Only the review list shows it, and a large listing takes a while to compare.
        duplicate_of=find_likely_duplicate(baseline.rows, description, date) if call.rules.writes == "ask" else "",
        copies=verifier.count_copies(baseline) if verifier else 0,
    )


def _build_identity(values: dict[str, Any]) -> dict[str, object]:
    return {
        key: sorted(set(value)) if isinstance(value, list) else fold_text(str(value)) for key, value in values.items()
    }


async def _read_baseline[T: Row](verifier: WriteVerifier[T] | None) -> ParsedRows[T]:
    return await verifier.read_baseline() if verifier else ParsedRows()
