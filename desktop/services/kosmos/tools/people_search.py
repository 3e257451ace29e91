"""Firm-wide name search for `who_is`, which imports this module lazily."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import build_input_error
from desktop.services.interface.paging import Snapshot
from desktop.services.kosmos.models import Contact, Intake, Matter
from desktop.services.kosmos.parsers.practice_search import MAX_BLOCK_ROW_COUNT
from desktop.services.kosmos.parsers.sections import CONTACTS, OVERVIEW, WITNESSES, SectionFormat
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.matter_index import (
    apply_overview,
    format_matter_label,
    list_allowed_matters,
    to_single_line,
)
from desktop.services.kosmos.tools.matter_restrictions import get_restriction_notices, is_allowed_row
from desktop.services.kosmos.tools.matter_scan import MatterScan, open_scan, sort_by_priority
from desktop.services.kosmos.tools.mentions import Mention, PersonQuery, build_mention, build_mentions
from desktop.services.kosmos.tools.name_parser import parse_name
from desktop.services.kosmos.tools.names import MatchLevel, NameIndex, compare_name_to_title, is_mentioned

MAX_WEAK_MATCH_COUNT = 8
_MATCH_PREFIXES = {MatchLevel.SAME: "", MatchLevel.NEAR: "near: ", MatchLevel.ONE_WORD: "near (one word): "}


@dataclass
class _Lookup:
    text: str
    person_query: PersonQuery
    matched_handles: set[str] = field(default_factory=set)  # returned by Kosmos for the full queries
    line_number_handles: set[str] = field(default_factory=set)  # returned for a phone's last four digits
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _MatchRow:
    match_level: MatchLevel
    text: str
    matter_ids: frozenset[int]


async def search_people(call: ToolContext[KosmosGateway], names: list[str], refresh: bool) -> Snapshot:
    lookups = [_Lookup(to_single_line(name), PersonQuery.from_text(name)) for name in dict.fromkeys(names)]
    if empty_lookup := next((lookup for lookup in lookups if not lookup.person_query.build_queries()), None):
        raise build_input_error(f"“{empty_lookup.text}” has no name, number or address in it.")
    has_names = any(parse_name(lookup.person_query.name).words for lookup in lookups)
    with open_scan(call, refresh=refresh) as scan:
        known_matters, has_all_statuses = await list_allowed_matters(call)
        list_open_matters = [matter for matter in known_matters if matter.is_open]
        matters = {matter.id: matter for matter in known_matters}
        scan.set_matters(list_open_matters)
        # Under matter restrictions the search returns only matters, which the all-status list already has.
        is_searched = not (call.rules.has_matter_restrictions and has_all_statuses)
        directory_mentions = await _search_practice(call, scan, lookups, matters) if is_searched else []
        priority_ids = await asyncio.to_thread(
            _find_priority_matter_ids, lookups, directory_mentions, list_open_matters
        )
        section_formats: list[SectionFormat[Any]] = [
            CONTACTS,
            *([WITNESSES] if has_names else []),
            *([] if has_all_statuses else [OVERVIEW]),
        ]
        section_formats = [
            section_format for section_format in section_formats if call.rules.allows_section(section_format.name)
        ]
        # The search covers contacts but not witnesses, so witnesses are read first if it matched nobody.
        has_match = any(
            mention.handle in lookup.matched_handles for mention in directory_mentions for lookup in lookups
        )
        first_formats = (
            [WITNESSES]
            if WITNESSES in section_formats and not (has_match or call.rules.has_matter_restrictions)
            else section_formats
        )
        ordered_matters = sort_by_priority(list_open_matters, priority_ids)
        await scan.read_sections(
            {matter.id: section_formats if matter.id in priority_ids else first_formats for matter in ordered_matters}
        )
        remaining_formats = [
            section_format for section_format in section_formats if section_format not in first_formats
        ]
        await scan.read_sections(
            {matter.id: remaining_formats for matter in ordered_matters if matter.id not in priority_ids}
        )
    mentions = [*directory_mentions, *_collect_matter_mentions(scan, matters)]
    index = await asyncio.to_thread(NameIndex, _iter_indexed_texts(mentions, matters))
    lines = []
    for lookup in lookups:
        rows = await asyncio.to_thread(_build_match_rows, lookup, mentions, matters, index)
        call.matter_ids.update(matter_id for row in rows for matter_id in row.matter_ids)
        lines += ["", f"“{lookup.text}”:", *_format_match_rows(rows), *(f"[{note}]" for note in lookup.notes)]
    summary, omission_notes = scan.describe_coverage()
    notes = [
        *get_restriction_notices(call),
        *omission_notes,
        f"Not searched: {'; '.join(_list_coverage_gaps(call, lookups, has_all_statuses))}.",
    ]
    return Snapshot("\n".join([*(f"[{note}]" for note in notes), *lines]), f"{summary} This does not clear any name.")


async def _search_practice(
    call: ToolContext[KosmosGateway], scan: MatterScan, lookups: list[_Lookup], matters: dict[int, Matter]
) -> list[Mention]:
    """Return the contacts and intakes from the practice search. Adds newly found matters to `matters`."""
    is_restricted = call.rules.has_matter_restrictions
    scope = "matters" if is_restricted else "all"
    await scan.run_searches((query for lookup in lookups for query in lookup.person_query.build_queries()), scope)
    directory_mentions: list[Mention] = []
    for lookup in lookups:
        failed_queries, truncated_queries = [], []
        for query in lookup.person_query.build_queries():
            results = scan.get_search_results(query, scope)
            # Under matter restrictions, a count would reveal restricted matters.
            if not results or (results.unparsed_rows and not is_restricted):
                failed_queries.append(query)
            elif results.is_truncated and not is_restricted:
                truncated_queries.append(query)
            for row in results.rows if results else ():
                if isinstance(row.record, Matter) and is_allowed_row(call, row):
                    client = row.record.client if call.rules.allows_section("overview") else ""
                    matter = matters.setdefault(row.id, replace(row.record, client=client))
                    matter.client = matter.client or client
                    if not call.rules.allows_section("overview"):
                        continue
                elif isinstance(row.record, Intake | Contact) and not is_restricted:
                    if isinstance(row.record, Contact) and not call.rules.allows_section("contacts"):
                        continue
                    directory_mentions.append(build_mention(row.record))
                else:
                    continue
                if query in lookup.person_query.build_full_queries():
                    lookup.matched_handles.add(row.handle)
                elif query in lookup.person_query.get_line_numbers() and _may_have_unlisted_phone(row.record, query):
                    lookup.line_number_handles.add(row.handle)
        if failed_queries:
            lookup.notes.append(
                f"INCOMPLETE: the search for {_format_queries(failed_queries)} failed or was not reached. Call again."
            )
        if truncated_queries:
            lookup.notes.append(
                f"Kosmos lists only {MAX_BLOCK_ROW_COUNT} of a kind for {_format_queries(truncated_queries)}, so "
                "intakes, closed matters and contacts on no open matter may be missing."
            )
    return list(dict.fromkeys(directory_mentions))


def _may_have_unlisted_phone(record: Matter | Contact | Intake, digits: str) -> bool:
    """A search row prints a contact's first phone number only, and none of an intake."""
    return isinstance(record, Intake) or (isinstance(record, Contact) and digits not in " ".join(record.phones))


def _format_queries(queries: list[str]) -> str:
    return ", ".join(f"“{query}”" for query in queries)


def _find_priority_matter_ids(
    lookups: list[_Lookup], directory_mentions: list[Mention], matters: list[Matter]
) -> set[int]:
    """Return the ids of matters whose name or client resembles a queried name or a matched contact's name."""
    matched_handles = {handle for lookup in lookups for handle in lookup.matched_handles}
    names = [
        *(lookup.person_query.name for lookup in lookups),
        *[mention.name for mention in directory_mentions if mention.handle in matched_handles][:20],
    ]
    titles = {matter.id: f"{matter.name or ''} {matter.client or ''}" for matter in matters}
    index = NameIndex(titles.values())
    similar_titles = {
        title for name in names for title in index.find_candidates(name) if compare_name_to_title(name, title)
    }
    return {
        matter_id
        for matter_id, title in titles.items()
        if title in similar_titles or f"matter:{matter_id}" in matched_handles
    }


def _collect_matter_mentions(scan: MatterScan, matters: dict[int, Matter]) -> list[Mention]:
    mentions = []
    for matter in matters.values():
        apply_overview(matter, scan.get_section(matter.id, OVERVIEW))
        matter_mentions: list[Mention] = []
        for parsed_rows in (scan.get_section(matter.id, CONTACTS), scan.get_section(matter.id, WITNESSES)):
            if parsed_rows:
                matter_mentions += build_mentions(parsed_rows, matter.id)
            if parsed_rows and parsed_rows.is_truncated:
                scan.mark_truncated(matter)
        client = to_single_line(matter.client)
        if client and not any(
            mention.name == client and mention.role.startswith("Client") for mention in matter_mentions
        ):
            matter_mentions.append(Mention(client, role="Client", matter_id=matter.id))
        mentions += matter_mentions
    return mentions


def _iter_indexed_texts(mentions: list[Mention], matters: dict[int, Matter]) -> Iterator[str]:
    for mention in mentions:
        yield from (mention.name, mention.parsed_details.name, mention.knowledge)
    for matter in matters.values():
        yield from (matter.name or "", matter.description or "")


def _build_match_rows(
    lookup: _Lookup, mentions: list[Mention], matters: dict[int, Matter], index: NameIndex
) -> list[_MatchRow]:
    """Return one row per stored name, since Kosmos links clients and witnesses to contacts only by name."""
    person_query = lookup.person_query
    candidates = index.find_candidates(person_query.name)

    def is_named_in(prose: str | None) -> bool:
        return prose in candidates and is_mentioned(person_query.name, prose)

    mentions_by_name = defaultdict(list)
    for mention in mentions:
        mentions_by_name[mention.name].append(mention)
    rows = []
    for name, same_name_mentions in mentions_by_name.items():
        distinct_mentions = {mention.details: mention for mention in same_name_mentions}.values()
        level = max(person_query.match_mention(mention, candidates) for mention in distinct_mentions)
        reason = ""
        if level < MatchLevel.NEAR and any(mention.handle in lookup.matched_handles for mention in same_name_mentions):
            level, reason = MatchLevel.NEAR, "; Kosmos's search matched it, perhaps by a field that it does not show"
        elif not level and any(mention.handle in lookup.line_number_handles for mention in same_name_mentions):
            level, reason = (
                MatchLevel.ONE_WORD,
                "; a phone number of theirs has the same four digits, so check it in Kosmos",
            )
        if level:
            ids = frozenset(mention.matter_id for mention in same_name_mentions if mention.matter_id)
            rows.append(_MatchRow(level, _format_mentions(name, same_name_mentions, matters) + reason, ids))
        for mention in same_name_mentions if level < MatchLevel.NEAR else ():
            if mention.matter_id and is_named_in(mention.knowledge):
                text = f"mentioned under {mention.role} {name} in {format_matter_label(matters[mention.matter_id])}"
                rows.append(_MatchRow(MatchLevel.NEAR, text, frozenset([mention.matter_id])))
    for matter in matters.values():
        level = compare_name_to_title(person_query.name, matter.name) if matter.name in candidates else MatchLevel.NONE
        location = "in the name of"
        if level < MatchLevel.NEAR and (
            f"matter:{matter.id}" in lookup.matched_handles or is_named_in(matter.description)
        ):
            level, location = MatchLevel.NEAR, "in the description or details of"
        if level:
            rows.append(_MatchRow(level, f"{location} {format_matter_label(matter)}", frozenset([matter.id])))
    return sorted(rows, key=lambda row: -row.match_level)


def _format_mentions(name: str, same_name_mentions: list[Mention], matters: dict[int, Matter]) -> str:
    """Format one line per record: records with different details may be different people, with different roles."""
    records: dict[str, list[Mention]] = defaultdict(list)
    contacts = {mention.handle for mention in same_name_mentions if mention.handle.startswith("contact")}
    for mention in same_name_mentions:
        is_contact = not mention.handle and not mention.role.endswith("witness") and len(contacts) == 1
        records[next(iter(contacts)) if is_contact else mention.handle or f" {mention.details}"].append(mention)
    lines = []
    for record in records.values():
        handle = next((f" [{mention.handle}]" for mention in record if mention.handle), "")
        details = " / ".join(_deduplicate_details(record))
        roles = [
            f"{mention.role} in {format_matter_label(matters[mention.matter_id])}"
            if mention.matter_id
            else mention.role
            for mention in record
            if mention.role
        ]
        location = "; ".join(dict.fromkeys(roles)) or "a contact, with no role in what was read"
        lines.append(f"{name}{handle}{f' ({details})' if details else ''}: {location}")
    return "\n  same name: ".join(lines)


def _deduplicate_details(record: list[Mention]) -> list[str]:
    """Kosmos punctuates the same details differently in different places, and older lists omit the phone."""
    distinct_details: list[str] = []
    for details in sorted({mention.details for mention in record if mention.details}, key=len, reverse=True):
        if not any(is_mentioned(details, longer) for longer in distinct_details):
            distinct_details.append(details)
    return distinct_details


def _format_match_rows(rows: list[_MatchRow]) -> list[str]:
    weak_count = sum(row.match_level is MatchLevel.ONE_WORD for row in rows)
    omitted_count = max(weak_count - MAX_WEAK_MATCH_COUNT, 0)
    lines = [f"- {_MATCH_PREFIXES[row.match_level]}{row.text}" for row in rows[: len(rows) - omitted_count]]
    if omitted_count:
        lines.append(f"[{omitted_count} more share one word with it. To list them, ask for that word alone.]")
    return lines or ["No match in what was searched."]


def _list_coverage_gaps(call: ToolContext[KosmosGateway], lookups: list[_Lookup], has_all_statuses: bool) -> list[str]:
    gaps = ["parties and witnesses of closed or pending matters"]
    if not has_all_statuses:
        gaps.append("their clients, unless the matter's name matches")
    if call.rules.has_matter_restrictions:
        gaps.append("intakes, and contacts on no open matter")
        if not has_all_statuses:
            gaps.append("closed matters that a broad search leaves out")
    else:
        gaps.append("intakes, unless the user has that permission")
        gaps.append("other spellings of intakes and of contacts on no open matter")
    if any(lookup.person_query.phones or lookup.person_query.emails for lookup in lookups):
        gaps.append("witnesses' phones and e-mail addresses")
        if call.rules.has_matter_restrictions and "office" not in call.connection.abilities.features:
            gaps.append("phone numbers, where Kosmos's contact lists omit them")
    gaps += ["matters hidden from this user", "the firm's staff", "documents, e-mails, timelines and calendars"]
    gaps.append("nicknames and former names")
    disabled_sections = [
        section_name
        for section_name in ("contacts", "witnesses", "overview")
        if not call.rules.allows_section(section_name)
    ]
    return [
        *gaps,
        *(
            f"{section_name.replace('overview', 'clients')} (switched off in Casekey)"
            for section_name in disabled_sections
        ),
    ]
