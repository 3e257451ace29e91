"""The messages about proposed writes that servers and the app exchange."""

from typing import Literal

from msgspec import Struct

from desktop.core.errors import NOT_SAVED, DenialReason

WAIT_HOURS = 8
REMEMBER_SECONDS = 24 * 3600  # for which the outcome of a write is kept

# "queued" may be saved and has not been sent. "unknown" was sent, and no reply came.
State = Literal["waiting", "queued", "saving", "saved", "not saved", "unknown"]

_NOT_SAVED_CAUSES: dict[DenialReason, str] = {
    "by click": "the user denied this change. Do not try it again unless asked.",
    "unanswered": f"the user did not answer within {WAIT_HOURS} hours. Ask whether it is still wanted.",
    "app closed": "the Casekey app closed before the user answered. Ask them to open it again.",
    "app not running": (
        "changes need the user's approval, and the Casekey app is not running. "
        "Ask the user to open Casekey, then try again."
    ),
    "server ended": "the program that proposed it closed or restarted first.",
    "cancelled": "the call was cancelled.",
    "list full": "too many changes are waiting already. Ask the user to review them in Casekey.",
    "earlier failure": "it was not sent, because an earlier change met a fault.",
}


class Progress(Struct, frozen=True):
    state: State
    message: str = ""  # for Claude
    reason: DenialReason | None = None
    handle: str = ""  # of the saved record, such as fact:7
    is_repeat: bool = False  # it was not sent, but the same change was, and that one may be saved
    cause: str = ""  # `message` without its prefix, if it has one that only repeats `state`

    @property
    def is_over(self) -> bool:
        return self.state in ("saved", "not saved", "unknown")

    @property
    def explanation(self) -> str:
        text = self.cause or self.message
        return text[:1].upper() + text[1:]


def build_not_saved_status(reason: DenialReason) -> Progress:
    return Progress("not saved", f"{NOT_SAVED}: {_NOT_SAVED_CAUSES[reason]}", reason, cause=_NOT_SAVED_CAUSES[reason])


def build_repeat_status(status: Progress) -> Progress:
    """Reword `status` for a repeated write. A plain “not saved” would invite someone to enter the record again."""
    if status.state != "not saved" or status.is_repeat:
        return status
    message = (
        "Not sent again: the same change was sent in the last day, and may be saved already. Read the record. "
        f"A repeat needs the user's approval, even where changes are allowed. {status.explanation}"
    )
    return Progress("not saved", message, status.reason, is_repeat=True)


INTERRUPTED_STATUS = Progress(
    "unknown",
    "The outcome is unknown: Casekey was cut off while saving, and cannot tell whether the change was saved. "
    "Look for it first: a repeat needs the user's approval.",
)


class Entry(Struct, frozen=True):
    """A write as `change_status` reports it to its client. It holds no text of the service's."""

    call_id: str
    number: int  # within the call, from 1
    owner: str  # the connection and the client
    tool: str
    proposed_at: float
    matter_id: int | None
    subject: str
    progress: Progress = Progress("waiting")

    @property
    def id(self) -> str:
        return f"{self.call_id}.{self.number}"


class Proposal(Struct, frozen=True, kw_only=True):
    """A change as the user is shown it."""

    entry: Entry
    identities: frozenset[str]  # proposals that share one are the same change
    needs_approval: bool
    connection: str
    client: str
    action: str  # as the activity log names the tool
    title: str  # "Add a fact to the timeline"
    matter_name: str
    kind: str  # "Fact"
    summary: str
    day: str = ""
    remark: str = ""  # such as its importance
    hours: float = 0
    fields: list[tuple[str, str]]  # label and exact text
    diff: str = ""  # for a replacement
    is_repeat: bool = False  # of a change whose reply was lost
    duplicate_of: str = ""  # what the service has already that looks like it


class Propose(Struct, tag=True):
    proposals: list[Proposal]


class Listed(Struct, tag=True):
    """The response to Propose."""

    ids: list[str]
    save_now: list[str]  # those that need no approval
    others_wait: bool


class Save(Struct, tag=True):
    """The user has approved these, in this order."""

    ids: list[str]


class Report(Struct, tag=True):
    """From the server that saves a change to the app, and from the app to any other that proposed it."""

    id: str
    progress: Progress


class Inquire(Struct, tag=True):
    owner: str


class History(Struct, tag=True):
    """The response to Inquire."""

    entries: list[Entry]
    since: float


class Goodbye(Struct, tag=True):
    pass


Message = Propose | Listed | Save | Report | Inquire | History | Goodbye
