"""Whether highlights may be shown. Each quotes a document, and is withheld whenever that document's text is.

Kosmos returns a highlight whatever its document's mark, under a citation that a user can set to anything. Only a search
hit identifies the document: by id with a token, and by nothing but its date after a browser sign-in. There a highlight
is shown if every document of that date is readable, or if its words are found in a readable document.
"""

import asyncio
import datetime as dt
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import batched

from desktop.services.kosmos.authorization.ai_exclusion import AiExclusionStatus, BudgetExhaustedError, ExclusionProbe
from desktop.services.kosmos.authorization.document_exclusion import check_documents
from desktop.services.kosmos.authorization.listing_filter import find_plausible_rows
from desktop.services.kosmos.authorization.search_terms import extract_letters, list_indexed_words, split_words
from desktop.services.kosmos.models import Hit, RecordNotFoundError
from desktop.services.kosmos.parsers.highlights import parse_cited_name
from desktop.services.kosmos.parsers.listings import DocumentRow, split_listing

MAX_SAME_DATE_COUNT = 120
MAX_CANDIDATE_COUNT = 5  # documents that are read in vain for one citation, besides one for each highlight
GROUP_BATCH_SIZE = 4


@dataclass
class HighlightVerdicts:
    """By handle. A highlight that may quote a blocked document is in neither set, so that nothing reveals it."""

    readable: set[str] = field(default_factory=set)
    withheld: set[str] = field(default_factory=set)
    suspect_document_ids: set[int] = field(default_factory=set)  # on whose account highlights are withheld
    is_in_doubt: bool = False  # whether a withheld one may well come from an unmarked document


@dataclass(frozen=True)
class _Candidate:
    id: int
    name: str
    date: str | None


class HighlightChecker:
    """`quotations` has the text that will be shown for a highlight, by handle, if that is not its hit's snippet."""

    def __init__(self, probe: ExclusionProbe, quotations: Mapping[str, str] | None = None) -> None:
        self._probe, self._quotations = probe, quotations or {}
        self._listed: dict[int, _Candidate] = {}  # only rows whose names may be sent
        self._listed_ids_by_date: defaultdict[str | None, set[int]] = defaultdict(set)
        self._unparsed_ids: set[int] | None = None  # None until the listing is loaded
        self._is_listing_complete = False
        self._statuses: dict[int, AiExclusionStatus] = {}
        self._letters: dict[int, str] = {}

    def get_quotation(self, hit: Hit) -> str:
        return self._quotations.get(hit.handle, hit.snippet or "")

    async def are_all_documents_readable(self, max_document_count: int) -> bool:
        await self._load_listing()
        document_ids = set().union(*self._listed_ids_by_date.values())
        if not self._is_listing_complete or self._unparsed_ids or len(document_ids) > max_document_count:
            return False
        return await self._select_readable(document_ids) == document_ids

    async def check_hits(self, hits: Sequence[Hit]) -> HighlightVerdicts:
        verdicts = HighlightVerdicts()
        if not hits:
            return verdicts
        await self._load_listing()
        source_ids = {hit.handle: self._get_possible_source_ids(hit) for hit in hits}
        # Where the documents of a date are many, finding the quotation costs less than checking them all.
        conclusive = [
            hit
            for hit in hits
            if hit.is_verified or (self._is_listing_complete and 0 < len(source_ids[hit.handle]) <= MAX_SAME_DATE_COUNT)
        ]
        readable_ids = await self._select_readable(set().union(*(source_ids[hit.handle] for hit in conclusive)))
        verdicts.readable = {hit.handle for hit in conclusive if source_ids[hit.handle] <= readable_ids}
        verdicts.readable |= await self._find_quotations(
            [hit for hit in hits if not hit.is_verified and hit.handle not in verdicts.readable]
        )
        for hit in hits:
            possible_ids = source_ids[hit.handle]
            if hit.handle not in verdicts.readable and not possible_ids & self._probe.rules.blocked_documents:
                statuses = {key: self._statuses.get(key) for key in possible_ids}
                verdicts.withheld.add(hit.handle)
                verdicts.suspect_document_ids |= {
                    key for key, status in statuses.items() if status not in (None, AiExclusionStatus.UNMARKED)
                }
                verdicts.is_in_doubt |= set(statuses.values()) != {AiExclusionStatus.MARKED}
        return verdicts

    async def _load_listing(self) -> None:
        with suppress(BudgetExhaustedError):
            section = await self._probe.send_request(
                self._probe.source.read_section, self._probe.matter_id, "documents"
            )
            if self._unparsed_ids is not None:
                return
            listing = split_listing("documents", section.text, section.cut_at_source)
            plausible_rows = find_plausible_rows(listing.rows)
            self._is_listing_complete = not (section.cut_at_source or listing.unparsed_text)
            self._unparsed_ids = {row.document_id or 0 for row in listing.rows if not isinstance(row, DocumentRow)}
            for row in listing.rows:
                if isinstance(row, DocumentRow):
                    date = row.date.isoformat() if row.date else None
                    self._listed_ids_by_date[date].add(row.id)
                    if row in plausible_rows:
                        self._listed[row.id] = _Candidate(row.id, row.name, date)

    def _get_possible_source_ids(self, hit: Hit) -> set[int]:
        if hit.is_verified:
            return {hit.document_id} if hit.document_id else set()  # without one, it quotes published case law
        dates = list(self._listed_ids_by_date) if hit.semantic else [hit.date]  # a semantic hit never has a date
        return set(self._unparsed_ids or ()).union(*(self._listed_ids_by_date[date] for date in dates))

    async def _select_readable(self, document_ids: set[int]) -> set[int]:
        document_ids = document_ids - self._probe.rules.blocked_documents
        unchecked_ids = document_ids - self._statuses.keys()
        unchecked_ids = {key for key in unchecked_ids if f"doc:{key}" not in self._probe.hits}
        names = {key: self._listed[key].name for key in sorted(unchecked_ids & self._listed.keys())}
        self._statuses |= await check_documents(self._probe, names, [row.name for row in self._listed.values()])
        return {
            key
            for key in document_ids
            if f"doc:{key}" in self._probe.hits or self._statuses.get(key) is AiExclusionStatus.UNMARKED
        }

    async def _find_quotations(self, hits: list[Hit]) -> set[str]:
        """Return the handles of the highlights whose words occur in a readable document."""
        groups = defaultdict(list)
        for hit in hits:
            groups[parse_cited_name(hit.name or ""), hit.date].append(hit)
        confirmed: set[str] = set()
        # In batches, so that a check that runs out of requests has finished some groups and not begun them all.
        for batch in batched(sorted(groups.items(), key=lambda item: -len(item[1])), GROUP_BATCH_SIZE, strict=False):
            confirmed.update(*await asyncio.gather(*(self._confirm_group(*key, group) for key, group in batch)))
        return confirmed

    async def _confirm_group(self, cited_name: str, date: str | None, hits: list[Hit]) -> set[str]:
        """Return the handles of those of `hits`, which cite one document, that a readable document contains."""
        quotations = {hit.handle: extract_letters(self.get_quotation(hit)) for hit in hits}
        for query in [] if self._is_listing_complete else _build_document_queries(cited_name, date):
            if not any(_compute_similarity(cited_name, row.name)[0] == 1 for row in self._list_known(date)):
                await self._probe.search_records("document", query)
        confirmed: set[str] = set()
        for document_id in self._list_candidate_ids(cited_name, date)[: MAX_CANDIDATE_COUNT + len(hits)]:
            if len(confirmed) < len(hits) and await self._select_readable({document_id}):
                letters = await self._read_letters(document_id)
                confirmed.update(handle for handle, text in quotations.items() if text and text in letters)
        return confirmed

    def _list_known(self, date: str | None) -> list[_Candidate]:
        hits = [hit for hit in self._probe.hits.values() if hit.date == date and hit.kind == "document"]
        unlisted = [_Candidate(int(hit.id), hit.name or "", date) for hit in hits if hit.id not in self._listed]
        return [*unlisted, *(self._listed[key] for key in self._listed_ids_by_date[date] if key in self._listed)]

    def _list_candidate_ids(self, cited_name: str, date: str | None) -> list[int]:
        """Return the documents of `date` whose names are most like `cited_name`."""
        ratings = {row.id: _compute_similarity(cited_name, row.name) for row in self._list_known(date)}
        best_rating = max(ratings.values(), default=(0, 0))
        if best_rating[0] == 1:
            return sorted(key for key, rating in ratings.items() if rating == best_rating)
        return sorted(ratings, key=ratings.__getitem__, reverse=True)

    async def _read_letters(self, document_id: int) -> str:
        if document_id not in self._letters:
            with suppress(RecordNotFoundError, BudgetExhaustedError):
                document = await self._probe.send_request(self._probe.source.read_document, document_id)
                self._letters[document_id] = extract_letters(document.text)
        return self._letters.get(document_id, "")


def _build_document_queries(cited_name: str, date: str | None) -> list[str]:
    """Return queries for a document that the listing lacks: the citation's unabbreviated words, and the date."""
    words = [word for word in cited_name.removesuffix(".").split() if word.isalnum() and list_indexed_words(word)]
    queries = [" ".join(words)] if words else []
    if date:
        day = dt.date.fromisoformat(date)
        queries.append(f'"{day:%B} {day.day}, {day.year}" or {day:%m/%d/%Y} or {day.month}/{day.day}/{day.year}')
    return queries


def _compute_similarity(cited_name: str, name: str) -> tuple[float, int]:
    """Return the share of cited words that abbreviate a word of `name`, and a tie-breaker for shorter names."""
    cited_words, words = split_words(cited_name), split_words(name)
    patterns = [re.escape(word) if word.isdecimal() else ".*".join(word) + ".*" for word in cited_words]
    match_count = sum(any(re.fullmatch(pattern, word[:30]) for word in words) for pattern in patterns)
    return match_count / max(len(cited_words), 1), -len(words)
