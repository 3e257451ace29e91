"""One write, from its preparation to its outcome.

`status.state` moves from waiting through queued and saving to one of saved, not saved and unknown. A write that is
denied, withdrawn or expires goes to not saved from any earlier state.
"""

import asyncio
import time
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any

from desktop.core.access.review_messages import WAIT_HOURS, Entry, Progress, Proposal
from desktop.core.errors import InvalidInputError
from desktop.core.state.activity import Outcome
from desktop.core.state.idempotency_journal import JournalEntry
from desktop.dispatch.invocation import ToolInvocation
from desktop.services.interface.call import ToolContext
from desktop.services.interface.shared_reads import SharedReads
from desktop.services.interface.tool import NO_DIFFERENCE, PreparedWrite, Tool

MAX_SUBJECT_LENGTH = 60


class PendingWrite:
    def __init__(
        self,
        state_directory: Path,
        invocation: ToolInvocation,
        tool: Tool,
        call: ToolContext[Any],
        prepared: PreparedWrite,
        reads: SharedReads,
    ) -> None:
        self.invocation, self.reads = invocation, reads
        self.call, self.prepared = call, prepared  # as last prepared
        self._title = prepared.title or tool.title
        scope = call.connection.url, tool.name, prepared.matter_id
        identities = [(scope, identity) for identity in prepared.identities or [sorted(prepared.fields)]]
        verification_key = scope, prepared.likeness or identities
        self.journal = journal = JournalEntry(
            state_directory, identities, verification_key, prepared.copies, bool(invocation.batch_name)
        )
        # A write that was saved unknown to its caller may since have been deleted, which only the record shows.
        is_already_stored = prepared.diff == NO_DIFFERENCE or journal.is_record_present
        self.already_saved_at = journal.saved_late_at if is_already_stored else None
        may_duplicate = not (is_already_stored or prepared.diff or tool.idempotent)
        # Only the user can tell an intended second entry from the retry of a call whose result was lost.
        is_unreviewed_second = prepared.is_addition and journal.was_saved and call.rules.writes == "allow"
        self.is_repeat = journal.is_unanswered or (
            may_duplicate and (journal.saved_late_at is not None or is_unreviewed_second)
        )
        self.needs_approval = self.is_repeat or call.rules.writes == "ask"
        self.status = Progress("waiting")
        self.is_listed = False  # by the app
        self.is_owned = False  # this server saves it, and not another that also proposed it
        self.may_have_arrived = False  # whether the service may have received it
        self.error_code = ""
        self.task: asyncio.Task[None] | None = None
        self.log_future: Future[None] | None = None
        self._proposed_at = time.time()

    @property
    def has_expired(self) -> bool:
        """The monotonic clock stops while a laptop sleeps, and the wall clock can be set back."""
        return max(time.time() - self._proposed_at, time.monotonic() - self.invocation.started_at) >= WAIT_HOURS * 3600

    def build_entry(self, call_id: str, number: int, owner: str) -> Entry:
        subject = shorten(self.prepared.subject, MAX_SUBJECT_LENGTH, placeholder="…")
        tool = self.invocation.batch_name or self.invocation.name
        return Entry(call_id, number, owner, tool, self._proposed_at, self.prepared.matter_id, subject)

    def build_proposal(self, entry: Entry) -> Proposal:
        prepared, connection = self.prepared, self.call.connection.name
        return Proposal(
            entry=entry,
            identities=frozenset(f"{connection} {identity}" for identity in self.journal.identities),
            needs_approval=self.needs_approval,
            connection=connection,
            client=self.invocation.caller.name,
            action=self.invocation.action,
            title=self._title,
            matter_name=prepared.matter_name,
            kind=prepared.summary.kind or self._title,
            summary=prepared.summary.text or "; ".join(f"{label}: {text}" for label, text in prepared.fields),
            day=prepared.summary.day,
            remark=prepared.summary.remark,
            hours=prepared.summary.hours,
            fields=prepared.fields,
            diff=prepared.diff,
            is_repeat=self.is_repeat,
            duplicate_of=prepared.duplicate_of,
        )


def require_distinct_writes(writes: list[PendingWrite]) -> None:
    first_number_by_identity: dict[str, int] = {}
    for number, write in enumerate(writes, 1):
        for identity in write.journal.identities:
            if (first_number := first_number_by_identity.setdefault(identity, number)) != number:
                raise InvalidInputError(
                    f"Nothing was sent, of any item. Item {number} is the same as item {first_number}.",
                    "Leave one out, or make them differ if both are meant.",
                )


@dataclass(frozen=True)
class WriteOutcome:
    """The final state of a write."""

    status: Progress
    log_outcome: Outcome
    error_code: str = ""  # empty if the caller is not told of an error
    stops_batch: bool = False  # the later writes of its batch would meet the same error
