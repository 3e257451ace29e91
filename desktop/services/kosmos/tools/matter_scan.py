"""Time-limited scan of many matters within one tool call, with an exact report of what was not read."""

import time
from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any

import anyio

from desktop.core.errors import AccessDeniedError, ServiceConnectionError, ServiceError
from desktop.services.interface.call import ToolContext
from desktop.services.kosmos.models import Matter
from desktop.services.kosmos.parsers.practice_search import SearchResults
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.parsers.sections import SectionFormat
from desktop.services.kosmos.read_cache import CachedRead
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.matter_index import format_matter_label

SCAN_TIMEOUT_SECONDS = 32  # no read starts after this
GRACE_PERIOD_SECONDS = 6
RESERVED_SECONDS = 12  # of the call's timeout, for in-flight reads and for formatting the result
MAX_CONCURRENT_READ_COUNT = 4
SMALL_FIRM_MATTER_COUNT = 40  # one call can reread this many matters
REFRESH_AFTER_SECONDS = 60
MIN_CACHE_TTL_SECONDS = 600
CACHE_TTL_SECONDS_PER_MATTER = 2  # long enough for consecutive calls to read every matter
MAX_NAMED_MATTER_COUNT = 15


type Fetch = Callable[[], Awaitable[ParsedRows[Any]]]


@contextmanager
def open_scan(
    call: ToolContext[KosmosGateway], time_fraction: float = 1, *, refresh: bool = False
) -> Iterator[MatterScan]:
    # The call may have spent time already: on the keychain, or on a first try under rules that have changed since.
    remaining_seconds = anyio.current_effective_deadline() - anyio.current_time() - RESERVED_SECONDS
    if refresh:
        call.client.clear_read_cache()
    with call.client.throttle.begin_scan():
        yield MatterScan(call, min(SCAN_TIMEOUT_SECONDS * time_fraction, remaining_seconds), refresh)


class MatterScan:
    def __init__(self, call: ToolContext[KosmosGateway], timeout_seconds: float, is_refresh: bool) -> None:
        self._source, self._is_refresh = call.client, is_refresh
        self._cache = call.client.get_read_cache(call.rules)
        self._deadline = time.monotonic() + timeout_seconds
        self._matters: Sequence[Matter] = ()
        self._sections_by_matter: dict[int, Sequence[str]] = {}
        self._results: dict[Hashable, ParsedRows[Any]] = {}
        self._failures: dict[Hashable, str] = {}
        self._truncated_matters: dict[int, Matter] = {}
        self._ages: dict[Hashable, float] = {}  # of the results that came from the cache

    @property
    def retry_instruction(self) -> str:
        return f"Call again with the same arguments{', but without refresh,' if self._is_refresh else ''} to"

    @property
    def is_complete(self) -> bool:
        """Whether every requested section was read."""
        sections = self._sections_by_matter.items()
        return all((matter_id, name) in self._results for matter_id, names in sections for name in names)

    def set_matters(self, matters: Sequence[Matter]) -> None:
        """Set the open matters that the result covers."""
        self._matters = matters

    async def read_sections(self, formats_by_matter: Mapping[int, Sequence[SectionFormat[Any]]]) -> None:
        """Read each matter's sections in the order of `formats_by_matter`. The caller must apply the access rules."""
        fetches: dict[Hashable, Fetch] = {}
        for matter_id, section_formats in formats_by_matter.items():
            for section_format in section_formats:
                fetches[matter_id, section_format.name] = partial(self._source.read_rows, matter_id, section_format)
            names = [section_format.name for section_format in section_formats]
            self._sections_by_matter[matter_id] = [*self._sections_by_matter.get(matter_id, ()), *names]
        await self.run_fetches(fetches)

    async def run_searches(self, queries: Iterable[str], scope: str) -> None:
        await self.run_fetches(
            {(query, scope): partial(self._source.search_practice, query, scope) for query in queries}
        )

    def mark_truncated(self, matter: Matter) -> None:
        """Record that Kosmos truncated a listing of `matter`, for `describe_coverage` to report."""
        self._truncated_matters[matter.id] = matter

    def get_result(self, key: Hashable) -> ParsedRows[Any] | None:
        """Return None if the read failed or was not reached."""
        return self._results.get(key)

    def get_section[T](self, matter_id: int, section_format: SectionFormat[T]) -> ParsedRows[T] | None:
        return self.get_result((matter_id, section_format.name))

    def get_search_results(self, query: str, scope: str) -> SearchResults | None:
        results = self.get_result((query, scope))
        return results if isinstance(results, SearchResults) else None

    async def run_fetches(self, fetches: Mapping[Hashable, Fetch]) -> None:
        """Run `fetches`. A tuple key that begins with a matter id is invalidated only by a write to that matter."""
        stale_keys = []
        for key in fetches:
            if cached := self._cache.get(key):
                self._results[key], self._ages[key] = cached.result, cached.age_seconds
                if len(self._matters) == 1 or (
                    len(self._matters) <= SMALL_FIRM_MATTER_COUNT and cached.age_seconds > REFRESH_AFTER_SECONDS
                ):
                    stale_keys.append(key)
        # Keys that failed or hung before go last, or they could consume every call's time.
        missing_keys = [key for key in fetches if key not in self._results]
        queue = iter([*sorted(missing_keys, key=self._cache.unanswered_keys.__contains__), *stale_keys])
        fatal_errors: list[Exception] = []

        async def run_worker() -> None:
            while time.monotonic() < self._deadline and (key := next(queue, None)):
                try:
                    await self._read_entry(key, fetches[key])
                except (ServiceConnectionError, AccessDeniedError) as error:
                    fatal_errors.append(error)
                    workers.cancel_scope.cancel()
                    return

        with anyio.move_on_after(self._deadline + GRACE_PERIOD_SECONDS - time.monotonic()):
            async with anyio.create_task_group() as workers:
                for _ in range(MAX_CONCURRENT_READ_COUNT):
                    workers.start_soon(run_worker)
        if fatal_errors:
            raise fatal_errors[0]

    async def _read_entry(self, key: Hashable, fetch: Fetch) -> None:
        self._cache.unanswered_keys.add(key)
        started_at = time.time()
        try:
            self._results[key] = result = await fetch()
        except ServiceConnectionError:
            raise
        except ServiceError as error:
            self._failures[key] = " ".join(error.title.split())[:200]
            self._results.pop(key, None)
            self._cache.remove(key)
        else:
            self._cache.unanswered_keys.discard(key)
            matter_id = key[0] if isinstance(key, tuple) and isinstance(key[0], int) else None
            ttl_seconds = max(MIN_CACHE_TTL_SECONDS, CACHE_TTL_SECONDS_PER_MATTER * len(self._matters))
            self._cache.put(key, CachedRead(result, matter_id, started_at, ttl_seconds))
        self._ages.pop(key, None)

    def describe_coverage(self, counts_matters: bool = True) -> tuple[str, list[str]]:
        """Return a summary for the heading, and lines that name the matters that were not fully read."""
        matters_by_failure: dict[str, list[Matter]] = {}
        unread_matters = []
        for matter in self._matters:
            names = self._sections_by_matter.get(matter.id, ())
            if name := next((name for name in names if (matter.id, name) in self._failures), None):
                matters_by_failure.setdefault(f"{name}: {self._failures[matter.id, name]}", []).append(matter)
            elif any((matter.id, name) not in self._results for name in names):
                unread_matters.append(matter)
        total_count = len(self._matters)
        read_count = total_count - len(unread_matters) - sum(map(len, matters_by_failure.values()))
        summary = (
            f"Read {read_count} of {total_count} open matter{'' if total_count == 1 else 's'}."
            if counts_matters
            else ""
        )
        gap_lines = self._describe_unparsed_rows()
        if self._truncated_matters:
            gap_lines.append(
                f"Kosmos cut a list short in {format_matter_list(list(self._truncated_matters.values()))}."
            )
        if read_count < total_count:
            summary = f"INCOMPLETE. {summary} {self.retry_instruction} "
            summary += "carry on: the likeliest came first." if unread_matters else "retry the rest."
            if unread_matters and len(set(self._count_reads().values())) > 1:
                summary += f" So far: {', '.join(f'{name} of {count}' for name, count in self._count_reads().items())}."
        elif gap_lines:
            summary = f"INCOMPLETE. {summary} Some rows could not be read, and calling again will not help."
        if self._ages:
            summary += f" Reused reads up to {_format_duration(max(self._ages.values()))} old."
        lines = [f"FAILED ({reason}): {format_matter_list(matters)}." for reason, matters in matters_by_failure.items()]
        return summary, [
            *lines,
            *gap_lines,
            *([f"NOT REACHED: {format_matter_list(unread_matters)}."] if unread_matters else []),
        ]

    def _describe_unparsed_rows(self) -> list[str]:
        counts_by_section: dict[str, list[tuple[Matter, int]]] = {}
        for matter in self._matters:
            for name in self._sections_by_matter.get(matter.id, ()):
                if (result := self._results.get((matter.id, name))) and result.unparsed_rows:
                    counts_by_section.setdefault(name, []).append((matter, result.unparsed_count))
        return [
            f"{sum(count for _, count in counts)} row(s) of {name} were not understood, in "
            f"{format_matter_list([matter for matter, _ in counts])}. read_matter shows them."
            for name, counts in counts_by_section.items()
        ]

    def _count_reads(self) -> dict[str, int]:
        """Return the number of matters read, by section name."""
        names = dict.fromkeys(name for names in self._sections_by_matter.values() for name in names)
        return {
            name: sum((matter_id, name) in self._results for matter_id in self._sections_by_matter) for name in names
        }


def sort_by_priority(matters: Iterable[Matter], priority_ids: Collection[int]) -> list[Matter]:
    """Sort `priority_ids` first, then by latest `updated_at` where Kosmos gives it, then by highest id."""
    return sorted(
        matters, key=lambda matter: (matter.id in priority_ids, matter.updated_at or "", matter.id), reverse=True
    )


def format_matter_list(matters: Sequence[Matter]) -> str:
    """Return the matters' labels, or id ranges if there are more than `MAX_NAMED_MATTER_COUNT`."""
    if len(matters) <= MAX_NAMED_MATTER_COUNT:
        return "; ".join(map(format_matter_label, matters))
    ids = sorted(matter.id for matter in matters)
    runs = [[number for _, number in run] for _, run in groupby(enumerate(ids), key=lambda pair: pair[1] - pair[0])]
    return f"{len(ids)} matters, with ids " + ", ".join(
        f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs
    )


def _format_duration(seconds: float) -> str:
    return f"{int(seconds) + 1} s" if seconds < 120 else f"{int(seconds / 60) + 1} minutes"
