"""The context that a tool receives when it runs."""

from collections.abc import Awaitable, Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field

from desktop.core.access.rules import Rules
from desktop.core.access.tools import ToolInfo
from desktop.core.errors import AccessDeniedError, DenialReason
from desktop.core.state.settings import Connection
from desktop.services.interface.paging import Snapshot, SnapshotCache, Subject
from desktop.services.interface.size_limit import SizeLimit, get_size_limit


class RecordRestrictedError(AccessDeniedError):
    """The record is restricted. The message is identical to that for a missing record."""

    def __init__(self) -> None:
        super().__init__(
            "Not found, or not available to Claude.",
            "Only open matters can be read. Take ids from find_matter or from a listing.",
            reason="wall",
        )


@dataclass(frozen=True)
class RecordFailure:
    """Why a record could not be opened, and the matters that it may belong to."""

    matter_ids: tuple[int, ...]
    denial_reason: DenialReason | None  # None for an error or a timeout


@dataclass(frozen=True)
class Caller:
    name: str  # for the log and approvals: the host's name, or the endpoint key's name
    host: str = ""  # the name in its `clientInfo`
    read_only: bool = False

    @property
    def room(self) -> SizeLimit:
        return get_size_limit(self.host)


@dataclass(frozen=True)
class ToolContext[Client]:
    """The context of one call that the dispatcher has authorized."""

    connection: Connection
    rules: Rules
    client: Client
    caller: Caller
    snapshots: SnapshotCache
    # For each record that this caller may later replace: its fingerprint, and the length of the prefix read so far.
    read_progress: dict[Hashable, tuple[int, int]]
    matter_ids: set[int] = field(default_factory=set)  # logged, as is `record_ids`
    record_ids: set[str] = field(default_factory=set)
    # The subset of `record_ids` whose text is not in the result. The value is None if the record did open.
    unread_records: dict[str, RecordFailure | None] = field(default_factory=dict)
    listed_tools: Collection[ToolInfo] = ()

    @property
    def room(self) -> SizeLimit:
        return self.caller.room

    def is_on(self, tool: str) -> bool:
        """Return whether `tool` is enabled, for a result that includes data which that tool controls."""
        return tool not in self.rules.tools_off

    def has_tool(self, name: str) -> bool:
        """Whether the caller can use the tool `name` on this connection, so that a result may recommend it."""
        can_write = self.rules.writes != "off" and not self.caller.read_only
        return any(
            tool.name == name and tool.is_enabled(self.rules) and (can_write or not tool.writes)
            for tool in self.listed_tools
        )

    def require_matter(self, matter_id: int | None) -> None:
        if matter_id is not None:
            self.matter_ids.add(matter_id)
            if not self.rules.allows_matter(matter_id):
                raise RecordRestrictedError

    def mark_unread(self, record_ids: Iterable[str]) -> None:
        """Record that the result contains no text of `record_ids`, so that the log does not count them as read."""
        for record_id in record_ids:
            self.unread_records.setdefault(record_id, None)

    async def snapshot(
        self, subject: Subject, fetch: Callable[[], Awaitable[Snapshot]], *, fresh: bool, restarts: bool
    ) -> Snapshot:
        """Return the snapshot of `subject`. If that fails or has no text, all of `record_ids` are marked unread."""
        try:
            snapshot = await self._get_or_fetch_snapshot(subject, fetch, fresh, restarts)
        except BaseException as error:  # including the cancellation that enforces a timeout
            failure = RecordFailure(
                tuple(sorted(self.matter_ids)), error.reason if isinstance(error, AccessDeniedError) else None
            )
            self.unread_records.update(dict.fromkeys(self.record_ids, failure))
            raise
        if not snapshot.text:
            self.mark_unread(self.record_ids)
        return snapshot

    async def _get_or_fetch_snapshot(
        self, subject: Subject, fetch: Callable[[], Awaitable[Snapshot]], fresh: bool, restarts: bool
    ) -> Snapshot:
        """A cached snapshot is logged under the same matters and records as when it was fetched."""

        async def fetch_with_ids() -> Snapshot:
            snapshot = await fetch()
            snapshot.matter_ids |= self.matter_ids
            snapshot.record_ids |= self.record_ids - self.unread_records.keys()
            return snapshot

        if not fresh and (cached := self.snapshots.get_cached(subject, self.rules)):
            self.matter_ids.update(cached.matter_ids)
            self.record_ids.update(cached.record_ids)
            if not cached.is_still_allowed or await cached.is_still_allowed():
                return cached
        return await self.snapshots.fetch_snapshot(subject, self.rules, fetch_with_ids, restarts)

    async def render_paged_result(
        self,
        tool: str,
        arguments: dict[str, object],
        fetch: Callable[[], Awaitable[Snapshot]],
        offset: int,
        parameter: str = "offset",
    ) -> str:
        subject = tool, repr(sorted(arguments.items()))
        snapshot = await self.snapshot(subject, fetch, fresh=offset == 0, restarts=offset == 0)
        return await snapshot.render_page(offset, self.room, self.connection.prefix + tool, parameter)
