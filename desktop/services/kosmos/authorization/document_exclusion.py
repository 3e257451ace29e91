"""Whether documents are marked never-for-AI, found by searching for their names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from desktop.services.kosmos.authorization.ai_exclusion import AiExclusionStatus, ExclusionProbe
from desktop.services.kosmos.authorization.search_partition import PartitionedSearch, extract_phrases
from desktop.services.kosmos.authorization.search_terms import (
    STOP_WORDS,
    build_exclusions,
    list_indexed_words,
    quote_phrase,
)
from desktop.services.kosmos.models import Hit

MAX_SINGLE_CHECK_REQUEST_COUNT = 60
MAX_EXCLUSION_COUNT = 150


async def check_document(probe: ExclusionProbe, document_id: int, name: str, text: str) -> AiExclusionStatus:
    """UNMARKED also proves that the document belongs to the probe's matter. `text` is never sent."""
    handle = f"doc:{document_id}"
    previous_query = probe.source.matching_queries.get((probe.matter_id, handle))
    if previous_query and handle in (await probe.search_records("document", previous_query)).hits:
        return AiExclusionStatus.UNMARKED
    result = await probe.search_records("document", quote_phrase(name))
    if handle in result.hits:
        return AiExclusionStatus.UNMARKED
    if result.absent_status is not AiExclusionStatus.UNKNOWN:
        return result.absent_status
    snippets = [hit.snippet or "" for hit in result.hits.values() if hit.id not in probe.rules.blocked_documents]
    word_counts = Counter(word for snippet in snippets for word in list_indexed_words(snippet))
    if exclusions := build_exclusions((word for word, _ in word_counts.most_common()), f"none {name} {text}"):
        # A miss proves nothing here: the description, which is not known, may have an excluded word.
        query = " ".join([_build_name_query(name), *exclusions[:MAX_EXCLUSION_COUNT]])
        if handle in (await probe.search_records("document", query)).hits:
            probe.source.record_matching_query(probe.matter_id, handle, query)
            return AiExclusionStatus.UNMARKED
    return (await _search_by_name(probe, {document_id: name}, ()))[document_id]


async def check_documents(
    probe: ExclusionProbe, names: Mapping[int, str], listed_names: Iterable[str] = ()
) -> dict[int, AiExclusionStatus]:
    """Check the documents in `names` together. A released one counts as unmarked.

    `listed_names` are those of all the matter's documents, and predict how many each search matches.
    """
    unreleased = {key: name for key, name in names.items() if f"doc:{key}" not in probe.rules.released}
    return dict.fromkeys(names, AiExclusionStatus.UNMARKED) | await _search_by_name(probe, unreleased, listed_names)


async def _search_by_name(
    probe: ExclusionProbe, names: Mapping[int, str], listed_names: Iterable[str]
) -> dict[int, AiExclusionStatus]:
    if not names:
        return {}
    handles_by_query = defaultdict(set)
    for document_id, name in names.items():
        handles_by_query[_build_name_query(name)].add(f"doc:{document_id}")
    listed_counts = Counter(map(_build_name_query, listed_names))
    expected_counts = {query: max(len(handles), listed_counts[query]) for query, handles in handles_by_query.items()}

    async def get_safe_phrases(hits: list[Hit]) -> list[set[str]]:
        return [extract_phrases(hit.snippet or "") for hit in hits if hit.id not in probe.rules.blocked_documents]

    absent_statuses = await PartitionedSearch(
        probe, "document", lambda query: not handles_by_query[query] <= probe.hits.keys(), get_safe_phrases
    ).run_queries(dict(sorted(expected_counts.items(), key=lambda item: item[::-1])))
    return {
        key: AiExclusionStatus.UNMARKED if f"doc:{key}" in probe.hits else absent_statuses[_build_name_query(name)]
        for key, name in names.items()
    }


def _build_name_query(name: str) -> str:
    """An index entry starts with the name twice, so the doubled name excludes documents that merely mention it.

    The first copy lacks the name's trailing stop words. Where punctuation makes those uncertain, the name stays single.
    """
    name = name.lower()
    end = max((word.end() for word in re.finditer(r"[^\W_]+", name) if word[0] not in STOP_WORDS), default=0)
    if not end:  # every such name matches all documents, so they share one search
        return ""
    is_uncertain = re.search(r"[<&]", name) or re.search(r"[-./@_]\w", name[end:])
    return quote_phrase(name if is_uncertain else f"{name[:end]} {name}")
