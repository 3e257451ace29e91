"""A matter's listing of highlights, without those whose documents Claude may not read."""

from collections import defaultdict
from collections.abc import Sequence

from desktop.services.interface.call import ToolContext
from desktop.services.interface.paging import Snapshot
from desktop.services.kosmos.authorization.ai_exclusion import ExclusionProbe, format_release_hint
from desktop.services.kosmos.authorization.highlight_exclusion import HighlightChecker
from desktop.services.kosmos.authorization.paged_rows import FilteredRows, build_filtered_snapshot
from desktop.services.kosmos.authorization.search_partition import PartitionedSearch, extract_phrases
from desktop.services.kosmos.authorization.search_terms import list_indexed_words, quote_phrase
from desktop.services.kosmos.models import Hit, Section
from desktop.services.kosmos.parsers.highlights import HighlightRow, parse_highlights
from desktop.services.kosmos.source import MAX_HIT_COUNT, KosmosGateway

DOCUMENTS_PER_HIGHLIGHT = 3  # with more, checking every document costs more than tracing each highlight
USUAL_PAGE_COUNT = 100  # tried first for a highlight that is cited by paragraph
MAX_NAMED_COUNT = 10


def filter_highlights(call: ToolContext[KosmosGateway], matter_id: int, response: Section) -> Snapshot:
    highlights = parse_highlights(response.text, response.cut_at_source)
    if highlights.is_complete and not highlights.rows:
        return Snapshot(response.text)
    source, rules = call.client, call.rules

    async def filter_rows(indexes: range) -> FilteredRows:
        rows = {index: highlights.rows[index] for index in indexes}
        probe = ExclusionProbe(source, rules, matter_id)
        checker = HighlightChecker(probe, {row.handle: row.quotation for row in rows.values()})
        remarks = ["Some documents are not available to Claude, so highlights may be left out."] * bool(
            rules.blocked_documents
        )
        if highlights.unparsed_count:
            remarks.append(f"{highlights.unparsed_count} row(s) are withheld, as Casekey does not understand them.")
        if len(rows) > MAX_HIT_COUNT and await checker.are_all_documents_readable(DOCUMENTS_PER_HIGHLIGHT * len(rows)):
            return FilteredRows({}, remarks)
        hits = await _find_hits(probe, checker, list(rows.values()), highlights.rows)
        verdicts = await checker.check_hits(hits)
        if verdicts.withheld:
            suspects = ", ".join(f"doc:{key}" for key in sorted(verdicts.suspect_document_ids)[:MAX_NAMED_COUNT])
            remarks.append(
                f"{len(verdicts.withheld)} highlight(s) are withheld, as {suspects or 'their document'} may be marked "
                f"never-for-AI in Kosmos. {format_release_hint(rules, 'it')}"
            )
        if verdicts.is_in_doubt and not all(hit.is_verified for hit in hits):
            remarks.append("Only a connection with a token can tell which document each highlight quotes.")
        if untraced_count := len(rows) - len(hits):
            remarks.append(
                f"{untraced_count} highlight(s) are withheld, as Casekey could not tell which document they quote. "
                "search_matter can find them."
            )
        return FilteredRows({index: "" for index, row in rows.items() if row.handle not in verdicts.readable}, remarks)

    return build_filtered_snapshot([row.text for row in highlights.rows], filter_rows, response.cut_at_source)


async def _find_hits(
    probe: ExclusionProbe, checker: HighlightChecker, rows: Sequence[HighlightRow], iter_rows: Sequence[HighlightRow]
) -> list[Hit]:
    """Return the search hit of each of `rows` that has one. A highlight's title in the index ends with its page."""

    async def get_safe_phrases(hits: list[Hit]) -> list[set[str]]:
        """Without a token each highlight costs requests to check, so the words of unmarked documents are used too."""
        handles = {row.handle for row in rows}
        verdicts = await checker.check_hits([hit for hit in hits if hit.is_verified or hit.handle in handles])
        documents = () if hits[0].is_verified else (await probe.search_records("document", "")).hits.values()
        snippets = [hit.snippet or "" for hit in documents if hit.id not in probe.rules.blocked_documents]
        vocabulary = set(list_indexed_words(" ".join(snippets)))
        return [
            (extract_phrases(checker.get_quotation(hit)) if hit.handle in verdicts.readable else set())
            | set(map(quote_phrase, vocabulary.intersection(list_indexed_words(hit.snippet or ""))))
            for hit in hits
        ]

    def list_queries(row: HighlightRow) -> list[str]:
        return [f'"page {page}"' for page in ([row.page] if row.page else range(1, USUAL_PAGE_COUNT + 1))]

    if rows and len(iter_rows) <= MAX_HIT_COUNT:
        await probe.search_records("highlight", "")
    handles_by_query = defaultdict(set)
    for row in rows:
        for query in list_queries(row):
            handles_by_query[query].add(row.handle)
    expected_counts = dict.fromkeys(handles_by_query, 0.0)
    for queries in map(list_queries, iter_rows):
        for query in expected_counts.keys() & queries:
            expected_counts[query] += 1 / len(queries)
    await PartitionedSearch(
        probe, "highlight", lambda query: not handles_by_query[query] <= probe.hits.keys(), get_safe_phrases
    ).run_queries(expected_counts)
    # A quotation can imitate a row, whose id then belongs to no highlight, or to one with another citation.
    return [hit for row in rows if (hit := probe.hits.get(row.handle)) and hit.name == row.citation]
