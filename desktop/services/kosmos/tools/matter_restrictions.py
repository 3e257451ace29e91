"""Matter restrictions for responses that name a matter but give no id. Unattributable records are withheld."""

import asyncio
from collections import defaultdict
from itertools import compress

from desktop.services.interface.call import RecordRestrictedError, ToolContext
from desktop.services.kosmos.models import Matter
from desktop.services.kosmos.parsers.billing import parse_invoice_ids
from desktop.services.kosmos.parsers.practice_search import SearchRow
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.queries import strip_search_operators

MAX_SEARCHED_NAME_COUNT = 40  # each costs a request
MAX_SAME_NAME_MATTER_COUNT = 20  # each costs a request
RESTRICTION_NOTICE = "Some matters are out of Claude's reach, so this answer may be incomplete."


def get_restriction_notices(call: ToolContext[KosmosGateway]) -> list[str]:
    """Return a notice that is independent of the query and of the restricted matters, so that it leaks nothing."""
    return [RESTRICTION_NOTICE] if call.rules.has_matter_restrictions else []


def group_ids_by_name(matters: list[Matter]) -> dict[str, list[int]]:
    ids = defaultdict(list)
    for matter in matters:
        # A matter with no name can be printed as nothing or as None.
        for name in [matter.name] if matter.name else ["", "None"]:
            ids[name].append(matter.id)
    return ids


def require_all_matters(call: ToolContext[KosmosGateway], same_name_ids: list[int]) -> None:
    """Require access to all of `same_name_ids`, for a record identified only by its matter's name."""
    call.matter_ids.update(same_name_ids)
    if call.rules.has_matter_restrictions and not (same_name_ids and all(map(call.rules.allows_matter, same_name_ids))):
        raise RecordRestrictedError


async def find_invoice_matter_ids(source: KosmosGateway, invoice_id: int, same_name_ids: list[int]) -> list[int]:
    """Return the ids in `same_name_ids` whose ledger may list `invoice_id`, or all of them if none lists it."""
    if not 1 < len(same_name_ids) <= MAX_SAME_NAME_MATTER_COUNT:
        return same_name_ids
    ledgers = await asyncio.gather(*(source.read_section(matter_id, "ledger") for matter_id in same_name_ids))
    is_listed = [invoice_id in parse_invoice_ids(ledger) for ledger in ledgers]
    may_be_listed = [
        has_invoice or ledger.cut_at_source for has_invoice, ledger in zip(is_listed, ledgers, strict=True)
    ]
    return list(compress(same_name_ids, may_be_listed)) if any(is_listed) else same_name_ids


async def classify_matter_names(call: ToolContext[KosmosGateway], names: list[str]) -> tuple[set[str], list[str]]:
    """Return the matter `names` (of any status) that are verified as allowed, and those that an allowed matter
    may share with a restricted one. The empty name stands for the firm."""
    matters, has_all_statuses = await call.client.list_known_matters()
    ids, is_allowed = group_ids_by_name(matters), call.rules.allows_matter
    distinct_names = list(dict.fromkeys(names))
    allowed = [name for name in distinct_names if all(map(is_allowed, ids.get(name, [])))]
    if has_all_statuses:
        allowed = [name for name in allowed if name in ids or not name]
    elif call.rules.only_matters is not None or not call.rules.blocked_matters <= {matter.id for matter in matters}:
        # A closed restricted matter may share an open one's name. Only the practice search lists closed matters.
        searched_names = [name for name in allowed if name and (name in ids or call.rules.only_matters is None)]
        searched_names = searched_names[:MAX_SEARCHED_NAME_COUNT]
        is_unrestricted = await asyncio.gather(*(_is_name_unrestricted(call, name) for name in searched_names))
        allowed = [*compress(searched_names, is_unrestricted), *({""} & set(allowed))]
    verified_names = set(allowed)
    return verified_names, [
        name
        for name in distinct_names
        if name and name not in verified_names and any(map(is_allowed, ids.get(name, [])))
    ]


async def _is_name_unrestricted(call: ToolContext[KosmosGateway], name: str) -> bool:
    results = await call.client.search_practice(strip_search_operators(name) or name, "matters")
    matters = [row.record for row in results.rows if isinstance(row.record, Matter)]
    ids = [matter.id for matter in matters if (matter.name or "").startswith(name.partition("\n")[0].strip())]
    return bool(ids) and results.is_complete and all(map(call.rules.allows_matter, ids))


def is_allowed_row(call: ToolContext[KosmosGateway], row: SearchRow) -> bool:
    if not call.rules.has_matter_restrictions:
        return True
    has_matter = row.kind in ("matter", "proceeding") and bool(row.matter_ids)
    return has_matter and all(map(call.rules.allows_matter, row.matter_ids))
