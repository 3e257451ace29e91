"""Kosmos's never-for-AI mark, and the searches that reveal it.

Kosmos returns a marked record like any other and never shows the mark. Only its search omits marked records, so a
record is known to be unmarked when a search returns it. A query can reach the firm's AI provider, so it never contains
the body text of a record that may be marked.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any

from desktop.core.access.rules import Rules
from desktop.core.errors import AccessDeniedError, ServiceConnectionError, ServiceError
from desktop.services.kosmos.authorization.search_terms import MATCH_ALL
from desktop.services.kosmos.models import Hit
from desktop.services.kosmos.source import MAX_HIT_COUNT, KosmosGateway

MAX_REQUEST_COUNT = 240  # for one check; each counts toward the whole office's rate limit
TIMEOUT_SECONDS = 30  # after which a check sends no further request, so that the call can still answer
GRACE_SECONDS = 5  # for the requests that are then in flight
MAX_CONCURRENT_REQUESTS = 4


class AiExclusionStatus(Enum):
    """Each value but the first completes the sentence "The text is withheld: ..."."""

    UNMARKED = "unmarked"
    MARKED = "it seems to be marked never-for-AI in Kosmos"
    UNKNOWN = "Casekey cannot tell whether it is marked never-for-AI, as Kosmos's search does not single it out"
    SEARCH_FAILED = "Kosmos's search failed, so Casekey cannot tell whether it is marked never-for-AI"


_NEXT_STEPS = {
    AiExclusionStatus.UNKNOWN: "Finding it with search_matter may settle that. ",
    AiExclusionStatus.SEARCH_FAILED: "Try again. ",
}


def format_release_hint(rules: Rules, handle: str) -> str:
    release = f" If it is not marked, they can release {handle} on Casekey's Access page."
    return f"The user can open it in Kosmos.{release if rules.release_documents else ''}"


def build_withheld_error(rules: Rules, handle: str, status: AiExclusionStatus) -> AccessDeniedError:
    hint = _NEXT_STEPS.get(status, "") + format_release_hint(rules, handle)
    return AccessDeniedError(f"The text is withheld: {status.value}.", hint, reason="never-for-AI")


class BudgetExhaustedError(Exception):
    """A check has used all of its requests or its time."""


@dataclass(frozen=True)
class ProbeResult:
    hits: dict[str, Hit]  # by handle; only those that matched the query's words
    absent_status: AiExclusionStatus  # of a record that matches the query but is not in `hits`


class ExclusionProbe:
    """The requests of one check of one matter. It repeats none, so it must not outlive its tool call."""

    def __init__(
        self, source: KosmosGateway, rules: Rules, matter_id: int, max_request_count: int = MAX_REQUEST_COUNT
    ) -> None:
        self.source, self.rules, self.matter_id = source, rules, matter_id
        self.hits: dict[str, Hit] = {}  # of every search so far, by handle
        self.remaining_request_count = max_request_count
        self._deadline = time.monotonic() + TIMEOUT_SECONDS
        self._semaphore = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)
        self._locks: dict[tuple[object, ...], asyncio.Lock] = {}
        self._responses: dict[tuple[object, ...], Any] = {}

    async def send_request[*Arguments, T](
        self, method: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> T:
        """Return the response of a method of `source`. Raise BudgetExhaustedError instead of exceeding the budget."""
        key = (method, *arguments)
        async with self._locks.setdefault(key, asyncio.Lock()):
            if key not in self._responses:
                self._responses[key] = await self._send_within_budget(partial(method, *arguments))
            response: T = self._responses[key]
            return response

    async def _send_within_budget[T](self, send: Callable[[], Awaitable[T]]) -> T:
        async with self._semaphore:
            if self.remaining_request_count <= 0 or time.monotonic() > self._deadline:
                raise BudgetExhaustedError
            self.remaining_request_count -= 1
            with suppress(TimeoutError):
                async with asyncio.timeout(self._deadline + GRACE_SECONDS - time.monotonic()):
                    return await send()
            raise BudgetExhaustedError

    async def search_records(self, kind: str, query: str) -> ProbeResult:
        if not query.endswith(MATCH_ALL):
            query = f"{query} {MATCH_ALL}"
        try:
            response = await self.send_request(self.source.search_verified_hits, self.matter_id, query.strip(), kind)
        except BudgetExhaustedError:
            return ProbeResult({}, AiExclusionStatus.UNKNOWN)
        except ServiceConnectionError:
            raise
        except ServiceError:
            return ProbeResult({}, AiExclusionStatus.SEARCH_FAILED)
        # A marked record stays in the semantic index until a background job removes it, and a fuzzy match on a
        # subject can be any message of the thread.
        hits = {hit.handle: hit for hit in response.hits if hit.is_keyword_match}
        self.hits.update(hits)
        # Semantic hits can fill the list, but never displace keyword hits from their half of it.
        is_capped = len(response.hits) >= MAX_HIT_COUNT and len(hits) >= MAX_HIT_COUNT // 2
        is_complete = response.is_verified and not is_capped
        return ProbeResult(hits, AiExclusionStatus.MARKED if is_complete else AiExclusionStatus.UNKNOWN)
