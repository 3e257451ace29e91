"""The `search_matter` tool: full-text search within one matter."""

from itertools import takewhile
from typing import Annotated, Literal, get_args

from msgspec import Meta
from msgspec.structs import replace

from desktop.core.errors import InvalidInputError
from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import enum_aliases, tool
from desktop.services.interface.paging import Snapshot, fetch_every_page
from desktop.services.kosmos.authorization.ai_exclusion import AiExclusionStatus, ExclusionProbe
from desktop.services.kosmos.models import Hit, Hits
from desktop.services.kosmos.source import MAX_HIT_COUNT, KosmosGateway
from desktop.services.kosmos.tools.arguments import MatterId
from desktop.services.kosmos.tools.queries import normalize_quotes, parse_phrase_query
from desktop.services.kosmos.tools.sections import has_blocked_document

Kind = Literal["document", "email", "highlight", "fact", "note", "library"]
Query = Annotated[str, Meta(min_length=1, max_length=500)]

NOTE_CHOICES = ("note", "library", "notes")  # only where Kosmos still has notes
MAX_QUERY_COUNT = 5
NO_HITS_MESSAGE = (
    "No hits. Try other or fewer words. This search misses words split across lines, so before saying that a "
    "document lacks something, use find_in_matter or find_in_document."
)
_SECTION_BY_KIND = {
    "document": "documents",
    "email": "emails",
    "highlight": "highlights",
    "fact": "timeline",
    "proceeding": "proceedings",
    "contact": "contacts",
}
# A hit's snippet is part of the text that this tool gives.
_READ_TOOL_BY_KIND = {
    "document": "read_document",
    "email": "read_email_thread",
    "note": "read_note",
    "library": "read_note",
}


def is_searchable(call: ToolContext[KosmosGateway], kind: str) -> bool:
    if kind in NOTE_CHOICES:
        return call.is_on("search_notes")
    if kind in ("highlight", "fact") and not call.is_on("read_matter"):  # such a hit is the whole record
        return False
    return call.rules.allows_section(_SECTION_BY_KIND.get(kind, ""))


def deduplicate_queries(query: str | None, queries: list[str] | None) -> list[str]:
    unique_queries = list({text.lower(): text for text in filter(None, [query, *(queries or [])])}.values())
    if not 1 <= len(unique_queries) <= MAX_QUERY_COUNT:
        raise InvalidInputError(f"Give 1 to {MAX_QUERY_COUNT} queries in all: Kosmos would drop the rest.")
    return unique_queries


def select_searchable_kinds(call: ToolContext[KosmosGateway], requested_kinds: list[Kind] | None) -> list[Kind]:
    has_notes = "notes" in call.connection.abilities.features
    supported_kinds = [kind for kind in get_args(Kind) if has_notes or kind not in NOTE_CHOICES]
    if not set(requested_kinds or ()) <= set(supported_kinds):
        raise InvalidInputError(f"This Kosmos has no notes. The kinds are: {', '.join(supported_kinds)}.")
    if kinds := [kind for kind in requested_kinds or supported_kinds if is_searchable(call, kind)]:
        return kinds
    raise InvalidInputError("Those kinds of record are switched off in Casekey.")


@tool("Search within a matter")
async def search_matter(
    call: ToolContext[KosmosGateway],
    matter_id: MatterId,
    query: Query | None = None,
    queries: Annotated[list[Query], Meta(max_length=MAX_QUERY_COUNT, description="Several wordings at once.")]
    | None = None,
    kinds: Annotated[list[Annotated[Kind, enum_aliases()]], Meta(description="Leave out to search every kind.")]
    | None = None,
    limit: Annotated[int, Meta(ge=1, le=MAX_HIT_COUNT, description="The most hits to return.")] = 15,
) -> Snapshot:
    """Find which documents, e-mail threads, highlights and timeline facts of one matter mention something.
    Every word of a query must occur; "quoted phrases", OR and -word work. It reads up to 10 documents to confirm a
    phrase or hyphenated word, and says which it did not. A hit has one snippet only: to see each place, with its
    page, use find_in_matter. Witnesses, tasks, settlement, scans that have no text yet and whatever is marked
    never-for-AI, with its highlights, are not searched. For people use who_is, and for case numbers search_kosmos."""
    # Imported lazily to keep tool listing fast.
    from desktop.services.kosmos.authorization.highlight_exclusion import HighlightChecker
    from desktop.services.kosmos.authorization.mail_hit_filter import MailHitFilter

    enabled_kinds = select_searchable_kinds(call, kinds)
    blocked_ids = call.rules.blocked_documents
    query_texts = list(map(normalize_quotes, deduplicate_queries(query, queries)))
    probe = ExclusionProbe(call.client, call.rules, matter_id)
    highlight_checker, mail_filter = HighlightChecker(probe), MailHitFilter(probe, query_texts)
    # Blocked documents and withheld hits must neither count toward `limit` nor be inferable from it.
    for request_limit in [MAX_HIT_COUNT] if blocked_ids else sorted({limit, MAX_HIT_COUNT}):
        search_result = await call.client.search_matter(matter_id, query_texts, list(enabled_kinds), request_limit)
        hits = [hit for hit in search_result.hits if hit.kind in enabled_kinds]
        is_filtered = bool(blocked_ids) and (search_result.is_verified or await has_blocked_document(call, matter_id))
        if is_filtered:
            hits = _remove_blocked_hits(hits, blocked_ids, search_result.is_verified)
        _record_hit_queries(call, matter_id, hits[:limit], search_result)
        phrase_notes: list[str] = []
        if "document" in enabled_kinds:
            hits, phrase_notes = await _add_phrase_hits(call, matter_id, query_texts, hits, is_filtered)
        is_at_limit = len(hits) >= request_limit and not blocked_ids
        hits = await mail_filter.filter_hits(hits, limit)
        highlights = await highlight_checker.check_hits([hit for hit in hits if hit.kind == "highlight"])
        hits = [hit for hit in hits if hit.kind != "highlight" or hit.handle in highlights.readable]
        if len(hits) >= limit or not is_at_limit:
            break
    visible_hits, has_multiple_queries = hits[:limit], len(search_result.queries) > 1
    unverified_handles = await _find_unverified_documents(call, probe, visible_hits)
    lines = [
        _format_hit(call, hit, has_multiple_queries, has_text=hit.handle not in unverified_handles)
        for hit in visible_hits
    ]
    lines = [*lines, *phrase_notes] or [NO_HITS_MESSAGE]
    if highlights.is_in_doubt:  # reporting a marked highlight would reveal that it matches the query
        lines.append("[Some highlights are left out, since their documents may be marked never-for-AI in Kosmos.]")
    if mail_filter.has_unchecked_hits:
        lines.append("[Some e-mail hits or snippets are left out, since they may be marked never-for-AI in Kosmos.]")
    if search_result.unparsed_count:
        lines.append(
            f"[{search_result.unparsed_count} hit(s) are left out, since Casekey does not understand their rows.]"
        )
    if unverified_handles:
        lines.append("[Some hits have no snippet, since they may be marked never-for-AI in Kosmos.]")
    if search_result.note and visible_hits and not blocked_ids and all(hit.fuzzy for hit in visible_hits):
        lines.append(search_result.note)
    if is_at_limit or len(hits) >= limit:
        lines.append(
            f"[Stopped at the limit of {limit}, so more may match. Narrow the query, or raise limit up to 40.]"
        )
    if is_filtered:
        lines.append("[Some documents are not available to Claude, so hits may be left out.]")
    if disabled_kinds := [
        kind for kind in kinds or _SECTION_BY_KIND if kind in get_args(Kind) and kind not in enabled_kinds
    ]:
        lines.append(f"[Not searched, because switched off in Casekey: {', '.join(disabled_kinds)}.]")
    return Snapshot("\n".join(lines), is_still_allowed=fetch_every_page)


def _record_hit_queries(call: ToolContext[KosmosGateway], matter_id: int, hits: list[Hit], search_result: Hits) -> None:
    """Record the query that returned each document, to find it again when its name is too common to search for."""
    for hit in hits:
        if hit.kind == "document" and hit.is_keyword_match:
            call.client.record_matching_query(matter_id, hit.handle, " or ".join(search_result.queries))


async def _add_phrase_hits(
    call: ToolContext[KosmosGateway], matter_id: int, query_texts: list[str], hits: list[Hit], is_filtered: bool
) -> tuple[list[Hit], list[str]]:
    """Return `hits` preceded by the confirmed phrase matches, and notes on documents that match only the words."""
    queries = list(filter(None, map(parse_phrase_query, query_texts)))
    if not queries:
        return hits, []
    from desktop.services.kosmos.tools.phrase_search import confirm_phrases  # lazy: keeps tool listing fast

    search_result = await call.client.search_matter(
        matter_id, [query.words for query in queries], ["document"], MAX_HIT_COUNT
    )
    word_hits = (
        _remove_blocked_hits(search_result.hits, call.rules.blocked_documents, search_result.is_verified)
        if is_filtered
        else search_result.hits
    )
    word_hits = [hit for hit in word_hits if hit.kind == "document" and hit.is_keyword_match]
    _record_hit_queries(call, matter_id, word_hits, search_result)
    matched_handles = {hit.handle for hit in hits if hit.is_keyword_match}
    occurrences, notes = await confirm_phrases(call, matter_id, word_hits, queries, matched_handles)
    confirmed_hits = [
        replace(hit, snippet=occurrences[hit.handle], matched=[]) for hit in word_hits if hit.handle in occurrences
    ]
    other_hits = [hit for hit in hits if hit.handle not in occurrences and not (confirmed_hits and hit.fuzzy)]
    if len(word_hits) >= MAX_HIT_COUNT and not is_filtered:
        notes.append(f"[Over {MAX_HIT_COUNT} documents may have the words. Add a rarer word to check the rest.]")
    return [*confirmed_hits, *other_hits], notes


async def _find_unverified_documents(
    call: ToolContext[KosmosGateway], probe: ExclusionProbe, hits: list[Hit]
) -> set[str]:
    """Return the handles of semantic hits that may be marked: the semantic index drops those only in a later job."""
    from desktop.services.kosmos.authorization.document_exclusion import check_documents

    is_readable = call.is_on("read_document")
    names = {int(hit.id): hit.name or "" for hit in hits if hit.semantic and hit.kind == "document" and is_readable}
    statuses = await check_documents(probe, names)
    return {f"doc:{key}" for key, status in statuses.items() if status is not AiExclusionStatus.UNMARKED}


def _remove_blocked_hits(hits: list[Hit], blocked_ids: frozenset[int], is_verified: bool) -> list[Hit]:
    def is_allowed(hit: Hit) -> bool:
        return (hit.id if hit.kind == "document" else hit.document_id) not in blocked_ids

    if is_verified:
        return [hit for hit in hits if is_allowed(hit)]
    # Parsed from text: a blocked hit's snippet can forge later rows.
    return list(takewhile(is_allowed, hits))


def _format_hit(call: ToolContext[KosmosGateway], hit: Hit, has_multiple_queries: bool, has_text: bool) -> str:
    annotations = [
        hit.category,
        hit.date,
        f"from doc:{hit.document_id}" if hit.document_id else "",
        "by meaning" if hit.semantic else "",
        "near miss" if hit.fuzzy else "",
        f"matched: {'; '.join(hit.matched)}" if has_multiple_queries and hit.matched else "",
    ]
    lines = [f"- [{hit.handle}] {hit.name} ({', '.join(filter(None, annotations))})"]
    if has_text and call.is_on(_READ_TOOL_BY_KIND.get(hit.kind, "read_matter")):
        lines += [hit.snippet or "", f"Summary: {hit.summary}" if hit.summary else ""]
    return "\n  ".join(" ".join(line.split()) for line in lines if line)
