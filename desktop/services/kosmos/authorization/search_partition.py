"""Finding records among more matches than one search returns, although Kosmos's search has no paging.

A query that reaches the cap is partitioned: into the records that contain certain phrases, and those that contain none
of them. The phrases come from text that is known to be readable, so no query contains marked text.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from desktop.services.kosmos.authorization.ai_exclusion import AiExclusionStatus, ExclusionProbe
from desktop.services.kosmos.authorization.search_terms import MATCH_ALL, list_indexed_words, quote_phrase
from desktop.services.kosmos.models import Hit

BATCH_SIZE = 30  # expected matches of one search, which leaves room below the cap for unexpected ones
MAX_QUERY_LENGTH = 16_000
PHRASE_LENGTH = 3
# Kosmos centers a snippet on the first term of the query that occurs in the text. A stop word matches nothing, so
# these move the snippet past a letterhead or a caption that the hits share. They are tried in turn.
_SNIPPET_ANCHORS = ("that this you which with ", "were have been any not the ", "")


@dataclass
class PartitionedSearch:
    """Its hits accumulate in `probe.hits`."""

    probe: ExclusionProbe
    kind: str
    is_pending: Callable[[str], bool]  # whether a query given to `run_queries` still has a record to find
    get_safe_phrases: Callable[[list[Hit]], Awaitable[list[set[str]]]]  # for each hit, those that may be sent
    _absent_statuses: dict[str, AiExclusionStatus] = field(default_factory=dict)

    async def run_queries(self, expected_counts: Mapping[str, float]) -> dict[str, AiExclusionStatus]:
        """Search for each query while it is pending. Return the status of a match that was not found, by query."""
        self._absent_statuses = dict.fromkeys(expected_counts, AiExclusionStatus.MARKED)
        batches: list[dict[str, str]] = []
        batch_size = float(BATCH_SIZE)
        for query, expected_count in expected_counts.items():
            if not batches or batch_size + expected_count > BATCH_SIZE or not query:
                batches.append({})
                batch_size = 0
            batches[-1][query] = query
            batch_size += expected_count if query else BATCH_SIZE
        await asyncio.gather(*map(self._search_alternatives, batches))
        return self._absent_statuses

    async def _search_alternatives(self, alternatives: dict[str, str], anchor_index: int = 0) -> None:
        """`alternatives` maps each conjunction of terms to the query that it refines."""
        if not (alternatives := self._select_pending(alternatives)):
            return None
        query = _SNIPPET_ANCHORS[anchor_index] + " or ".join(f"{terms} {MATCH_ALL}" for terms in alternatives)
        if len(query) > MAX_QUERY_LENGTH and len(alternatives) > 1:
            return await self._search_halves(alternatives, anchor_index)
        result = await self.probe.search_records(self.kind, query)
        if any(terms != root for terms, root in alternatives.items()):
            for handle in result.hits:
                self.probe.source.record_matching_query(self.probe.matter_id, handle, query)
        pending = self._select_pending(alternatives)
        if not pending or result.absent_status is AiExclusionStatus.MARKED:
            return None
        if result.hits and len(alternatives) > 1:
            return await self._search_halves(pending, anchor_index)
        # An empty query matches every record. Kosmos takes seconds to test each of them for many phrases.
        if result.hits and len(query) < MAX_QUERY_LENGTH and all(pending.values()):
            [(terms, root)] = pending.items()
            hits = [_trim_snippet(hit, _SNIPPET_ANCHORS[anchor_index]) for hit in result.hits.values()]
            if phrases := _choose_phrases(await self.get_safe_phrases(hits), terms):
                await self._search_alternatives({" -".join([terms, *phrases]): root}, anchor_index)
                # Repeating the negated phrases in every alternative would make the query slow for Kosmos.
                required = re.sub(r' -"[^"]*"', "", terms)
                return await self._search_halves({f"{required} {phrase}": root for phrase in phrases}, anchor_index)
            if anchor_index + 1 < len(_SNIPPET_ANCHORS):
                return await self._search_alternatives(pending, anchor_index + 1)
            # The hits have the same text. Their names may still differ from that of the pending record.
            names = {quote_phrase((hit.name or "").lower()) for hit in result.hits.values() if hit.kind == "document"}
            if other_names := sorted(name for name in names if name.strip('"') not in terms):
                await self._search_alternatives({" -".join([terms, *other_names]): root})
        self._absent_statuses.update(dict.fromkeys(pending.values(), result.absent_status))
        return None

    async def _search_halves(self, alternatives: dict[str, str], anchor_index: int) -> None:
        items = list(alternatives.items())
        await asyncio.gather(*(self._search_alternatives(dict(items[start::2]), anchor_index) for start in (0, 1)))

    def _select_pending(self, alternatives: dict[str, str]) -> dict[str, str]:
        return {terms: root for terms, root in alternatives.items() if self.is_pending(root)}


def _trim_snippet(hit: Hit, anchors: str) -> Hit:
    """Keep the part of an excerpt from the anchor on, since what precedes it may be a letterhead."""
    snippet = (hit.snippet or "").lower()
    if not anchors or not (snippet.startswith("...") or snippet.endswith("...")):
        return hit
    start = next((snippet.index(anchor) for anchor in anchors.split() if anchor in snippet), len(snippet))
    return replace(hit, snippet=snippet[start:].partition(" ")[2])


def _choose_phrases(phrase_sets: Sequence[set[str]], terms: str) -> list[str]:
    """Return a phrase for each hit, omitting any that most hits share or that `terms` has.

    The rarest phrase excludes little but its own hit, so the two sides of a partition hardly overlap. Of single words,
    the most common says least about any one record.
    """
    counts = Counter(phrase for phrases in phrase_sets for phrase in phrases)
    max_count = (len(phrase_sets) + 1) // 2

    def get_priority(phrase: str) -> tuple[bool, int, int, str]:
        has_several_words = " " in phrase
        return has_several_words, -counts[phrase] if has_several_words else counts[phrase], len(phrase), phrase

    chosen: list[str] = []
    for phrases in phrase_sets:
        usable = [phrase for phrase in phrases if counts[phrase] <= max_count and phrase not in terms]
        if usable and phrases.isdisjoint(chosen):
            chosen.append(max(usable, key=get_priority))
    return chosen


def extract_phrases(text: str) -> set[str]:
    """Return each span of `PHRASE_LENGTH` indexed words. An ellipsis marks a word that may be incomplete."""
    words = text.lower().split()
    indexes = [index for index, word in enumerate(words) if list_indexed_words(word) and "..." not in word]
    spans = zip(indexes, indexes[min(PHRASE_LENGTH, len(indexes)) - 1 :], strict=False)
    return {quote_phrase(" ".join(words[start : end + 1])) for start, end in spans}
