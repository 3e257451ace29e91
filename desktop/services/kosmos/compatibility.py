"""Samples rows of each kind to detect listing layouts that the parsers do not support."""

import asyncio
import datetime as dt
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from desktop.core.errors import RequestRejectedError
from desktop.services.interface.backend import LayoutCheck
from desktop.services.kosmos.models import Matter, Row, UnknownLayoutError
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.parsers.sections import SECTION_FORMATS
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.queries import strip_search_operators

MAX_MATTER_COUNT = 5  # searched for a row of each kind
RECENT_DAYS = 30


async def check_layouts(source: KosmosGateway) -> list[LayoutCheck]:
    with source.throttle.begin_scan():
        try:
            matters = [matter for matter in (await source.list_known_matters())[0] if matter.is_open]
        except UnknownLayoutError:
            return [LayoutCheck("matters", row_count=0, unparsed_count=1)]
        samples = await _sample_sections(source, matters) | await _sample_firm_listings(source, matters)
    checks = [LayoutCheck(name, len(parsed.rows), parsed.unparsed_count) for name, parsed in samples.items()]
    return [LayoutCheck("matters", len(matters), 0), *checks]


async def _sample_sections(source: KosmosGateway, matters: list[Matter]) -> dict[str, ParsedRows[Any]]:
    """Sample the oldest matters (likeliest to have every record kind) and the most recently updated ones."""
    last_changed = sorted(matters, key=lambda matter: matter.updated_at or "", reverse=True)[: MAX_MATTER_COUNT // 2]
    oldest = sorted(matters, key=lambda matter: matter.id)
    matter_ids = list(dict.fromkeys(matter.id for matter in (*oldest[:1], *last_changed, *oldest)))[:MAX_MATTER_COUNT]
    samples = await asyncio.gather(
        *(
            _read_sample([partial(source.read_rows, matter_id, section_format) for matter_id in matter_ids])
            for section_format in SECTION_FORMATS
        )
    )
    return {section_format.name: sample for section_format, sample in zip(SECTION_FORMATS, samples, strict=True)}


async def _sample_firm_listings(source: KosmosGateway, matters: list[Matter]) -> dict[str, ParsedRows[Any]]:
    queries = [strip_search_operators(matter.name or "") for matter in matters[:MAX_MATTER_COUNT]]
    searches = [partial(source.search_practice, query, "all") for query in queries if query]
    samples = {"search results": await _read_sample(searches)}
    if not (records := source.records):
        return samples
    today, span = dt.date.today(), dt.timedelta(days=RECENT_DAYS)
    samples["own time entries"] = await records.list_own_time_entries(today - span, today)
    lookups: list[tuple[str, str, ParsedRows[Row], Callable[[int], Awaitable[ParsedRows[Any]]]]] = [
        ("own tasks", "task details", await records.list_own_tasks(), records.read_task),
        ("calendar", "event details", await records.list_events(today, today + span / 4), records.read_event),
    ]
    for listing_name, details_name, listing, read_by_id in lookups:
        samples[listing_name] = listing
        samples[details_name] = await _read_sample([partial(read_by_id, row.id or 0) for row in listing.rows[:3]])
    return samples


async def _read_sample(reads: Sequence[Callable[[], Awaitable[ParsedRows[Any]]]]) -> ParsedRows[Any]:
    """Join the results of `reads` until most rows parse, so that one row with odd user text decides nothing."""
    sample = ParsedRows[Any]()
    for read in reads:
        with suppress(RequestRejectedError):  # the matter has just been closed
            parsed = await read()
            sample = ParsedRows(sample.rows + parsed.rows, sample.unparsed_rows + parsed.unparsed_rows)
        if sample.rows and not sample.has_unknown_layout:
            break
    return sample
