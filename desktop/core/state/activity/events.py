"""Data types for writing and querying the activity log."""

from dataclasses import dataclass
from typing import Literal, get_args

# "sending" is a write logged before it is sent, and remains if the process dies. "done" is not a tool call.
Outcome = Literal["allowed", "denied", "approved", "failed", "sending", "done"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)

# Any other action is a tool name. "start": Claude started the server. "recover": the log was corrupt.
# "check": Casekey tested its own server, with the tool named in `detail`.
LIMIT_ACTIONS = ("rules", "policy", "retention")  # `detail` describes the change
# Records that a successful call could not open. Logged beside that call, as "denied" or "failed".
SKIPPED_RECORD_ACTION = "skipped record"
NO_TEXT_DETAIL = "no text returned"  # of an allowed read whose result has no text of any of its `record_ids`
NON_CALL_ACTIONS = (
    "connect",
    "rotate",
    "revoke",
    "pause",
    "resume",
    "key",
    "start",
    "check",
    "recover",
    SKIPPED_RECORD_ACTION,
    *LIMIT_ACTIONS,
)


@dataclass(frozen=True)
class Event:
    connection: str
    action: str
    outcome: str
    client: str = ""
    matter_ids: tuple[int, ...] = ()
    record_ids: tuple[str, ...] = ()  # such as "doc:7"
    size: int = 0
    duration_ms: int = 0
    detail: str = ""  # for a denial, the reason
    service_user: str = ""  # the token's owner, if the service reports it


@dataclass(frozen=True, kw_only=True)
class Row(Event):
    id: int  # sequence number within one log
    time: float  # seconds since the epoch
    user: str
    uid: str = ""  # globally unique, and identical in every copy of the row
    computer: str = ""  # 0.1.0 did not record it

    @property
    def is_call(self) -> bool:
        return self.outcome != "done" and self.action not in NON_CALL_ACTIONS


@dataclass(frozen=True)
class Filter:
    connection: str | None = None
    outcome: str | None = None
    action: str | None = None
    matter_id: int | None = None
    since: float | None = None  # seconds since the epoch

    def matches(self, row: Row) -> bool:
        """Filter a row in memory. Queries on a log use its SQL indexes instead."""
        return (
            self.connection in (None, row.connection)
            and self.outcome in (None, row.outcome)
            and self.action in (None, row.action)
            and (self.matter_id is None or self.matter_id in row.matter_ids)
            and row.time >= (self.since or 0)
        )
