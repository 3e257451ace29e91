"""E-mail search hits without marked text.

Kosmos searches every mailbox's copy of a message although only one copy has the mark, and it searches the text that
replies quote. A hit is therefore kept only if a readable message has the words, and its snippet is from that message.
"""

import asyncio
import re
from collections.abc import Sequence
from itertools import accumulate, batched

from msgspec.structs import replace

from desktop.services.kosmos.authorization.ai_exclusion import AiExclusionStatus, BudgetExhaustedError, ExclusionProbe
from desktop.services.kosmos.authorization.mail_filter import MASKED_COPY, MASKED_UNTRACED, MailFilter
from desktop.services.kosmos.authorization.search_terms import (
    estimate_stem,
    extract_letters,
    list_indexed_words,
    strip_tags,
)
from desktop.services.kosmos.models import Hit, RecordNotFoundError
from desktop.services.kosmos.parsers.threads import Message

BATCH_SIZE = 5
MAX_CANDIDATE_COUNT = 4  # messages of one thread
SNIPPET_LENGTH = 300


class MailHitFilter:
    def __init__(self, probe: ExclusionProbe, queries: Sequence[str]) -> None:
        self._probe, self._mail = probe, MailFilter(probe)
        self.has_unchecked_hits = False  # whether a hit was dropped, or lost its snippet, without being known as marked
        alternatives = [part for query in queries for part in re.split(r"(?i)\sor\s", query)]
        # For each alternative, a pattern for each word that it requires.
        self._alternatives = [
            [rf"(?i)(?<![^\W_]){re.escape(estimate_stem(word))}" for word in list_indexed_words(required)]
            for required in (re.sub(r'(?<!\S)-(?:"[^"]*"?|\S+)', "", part) for part in alternatives)
        ]

    async def filter_hits(self, hits: Sequence[Hit], limit: int) -> list[Hit]:
        """Keep hits of other kinds. Once `limit` documents and e-mails are kept, drop later e-mails unchecked."""
        kept: list[Hit] = []
        for batch in batched(hits, BATCH_SIZE, strict=False):
            needs_more = sum(hit.kind != "highlight" for hit in kept) < limit
            checks = (self._filter_hit(hit) for hit in batch if needs_more or hit.kind != "email")
            kept += filter(None, await asyncio.gather(*checks))
        return kept

    async def _filter_hit(self, hit: Hit) -> Hit | None:
        if hit.kind != "email" or hit.handle in self._probe.rules.released:
            return hit
        try:
            return await self._check_hit(hit)
        except BudgetExhaustedError:
            self.has_unchecked_hits = True
            return None

    async def _check_hit(self, hit: Hit) -> Hit | None:
        key, listing = str(hit.id), await self._mail.load_listing()
        is_listed = any(row.key == key for row in listing.rows)
        if listing.is_complete and not is_listed:  # the thread has only hidden copies
            return None
        try:
            # A semantic hit may come from a message that was marked after it was indexed.
            thread = None if hit.semantic else await self._mail.load_thread(key)
        except RecordNotFoundError:  # Kosmos lists a message that has no thread id, but cannot open it
            if not is_listed:
                return None
            thread = None
        if not thread:
            self.has_unchecked_hits = True
            return replace(hit, snippet=None)
        identified = (await self._mail.get_verifier(key)).record_hit(hit)
        if identified and not await self._mail.find_masks(identified, self._find_relevant_lines(identified, hit)):
            return hit
        candidates = [message for message in thread.messages if self._matches_query(hit, message, message.body)]
        for message in candidates[:MAX_CANDIDATE_COUNT]:
            status = await self._mail.get_status(message)
            self.has_unchecked_hits |= status is AiExclusionStatus.SEARCH_FAILED
            if status is AiExclusionStatus.UNMARKED:
                text = self._mail.apply_masks(message, await self._mail.find_masks(message))
                self.has_unchecked_hits |= MASKED_UNTRACED in text
                text = text.replace(MASKED_COPY, "[...]").replace(MASKED_UNTRACED, "[...]")
                if self._matches_query(hit, message, text):
                    return replace(hit, date=message.date and str(message.date), snippet=self._build_snippet(text))
        if thread.is_truncated and not (identified or candidates):  # the match may be in a message that was not sent
            self.has_unchecked_hits = True
        return None

    def _matches_query(self, hit: Hit, message: Message, text: str) -> bool:
        entry = f"{hit.name} {message.sender} {text}"
        return hit.fuzzy or any(all(re.search(word, entry) for word in words) for words in self._alternatives)

    def _find_relevant_lines(self, message: Message, hit: Hit) -> set[int]:
        """Return the indexes of the lines that the snippet of `hit` overlaps, and of each query word's first line."""
        texts = [line.text for line in self._mail.index_message(message).lines]
        subject = extract_letters(strip_tags(hit.name or "").removeprefix("(no subject)"))
        line_letters = [extract_letters(strip_tags(text)) for text in texts]
        snippet = extract_letters(hit.snippet or "")
        start = "".join([subject, *line_letters, extract_letters(strip_tags(message.sender))]).find(snippet)
        if start < 0:
            return set(range(len(texts)))
        offsets = list(accumulate(map(len, line_letters), initial=len(subject)))
        indexes = {index for index in range(len(texts)) if offsets[index] < start + len(snippet)}
        indexes -= {index for index in indexes if offsets[index + 1] <= start}
        for word in {word for words in self._alternatives for word in words}:
            indexes.add(next((index for index, text in enumerate(texts) if re.search(word, text)), 0))
        return indexes

    def _build_snippet(self, text: str) -> str:
        text = " ".join(text.split())
        matches = (re.search(word, text) for words in self._alternatives for word in words)
        start = max(next((match.start() for match in matches if match), 0) - SNIPPET_LENGTH // 2, 0)
        end = start + SNIPPET_LENGTH
        return f"{'...' if start else ''}{text[start:end]}{'...' if end < len(text) else ''}"
