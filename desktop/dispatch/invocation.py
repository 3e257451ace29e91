"""The state of one tool call, from which its entry in the activity log is built."""

import time
from contextvars import Context, copy_context
from dataclasses import dataclass, field

from desktop.core.access.rules import NO_LIMITS, Rules
from desktop.core.errors import DenialReason
from desktop.core.state.settings import Connection
from desktop.services.interface.call import Caller, RecordFailure
from desktop.services.interface.tool import Arguments


@dataclass
class ToolInvocation:
    name: str  # as the host knows the tool
    arguments: Arguments
    caller: Caller
    action: str  # the name in the log, which is never the caller's own text
    started_at: float = field(default_factory=time.monotonic)
    context: Context = field(default_factory=copy_context)  # on the HTTP endpoint, it holds the caller's key
    connection: Connection | None = None
    rules: Rules = NO_LIMITS
    matter_ids: set[int] = field(default_factory=set)
    record_ids: set[str] = field(default_factory=set)
    unread_records: dict[str, RecordFailure | None] = field(default_factory=dict)
    is_approved: bool = False
    log_row_id: int | None = None  # of a write, which is logged before it is sent
    batch_name: str = ""  # of the batch tool that this write is an item of, as the host knows it
    item_number: int | None = None  # of the batch item that is being prepared
    denial_reason: DenialReason | None = None
