"""Writing tool calls to the activity log."""

import asyncio
import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from desktop.core.access.tools import SELF_TEST_CLIENT_NAME
from desktop.core.errors import StateError
from desktop.core.state.activity import ActivityLog, Event, Outcome
from desktop.core.state.activity.events import NO_TEXT_DETAIL, SKIPPED_RECORD_ACTION
from desktop.dispatch.invocation import ToolInvocation
from desktop.services.interface.call import RecordFailure


class ActivityRecorder:
    """Writes on its own thread, since another process may hold the database lock."""

    def __init__(self, log: ActivityLog, connection_name: str) -> None:
        self._log, self._connection_name = log, connection_name
        self._executor = ThreadPoolExecutor(1)

    async def record_sending(self, invocation: ToolInvocation) -> None:
        event = self._build_event(invocation, "sending", 0)

        def insert_row() -> None:  # `log_row_id` is set on this thread, so that a call cancelled meanwhile still has it
            invocation.log_row_id = self._log.record(event, durable=True)

        try:
            await asyncio.wrap_future(self._executor.submit(insert_row))
        except StateError as error:
            title = f"Nothing was saved, because it could not be logged. {error.title}"
            raise StateError(title, error.advice) from None

    def record_outcome(self, invocation: ToolInvocation, outcome: Outcome, size: int) -> Future[None]:
        event = self._build_event(invocation, outcome, size)
        is_successful_read = (
            outcome == "allowed" and invocation.log_row_id is None and event.action == invocation.action
        )
        if is_successful_read and invocation.unread_records:
            for skipped_event in _build_skipped_events(event, invocation.unread_records):
                self._executor.submit(self._write_event, invocation, skipped_event)
            event = _remove_unread_records(event, invocation.unread_records)
        return self._executor.submit(self._write_event, invocation, event)

    def close(self) -> None:
        """Wait until every call so far is in the log."""
        self._executor.shutdown()

    def _build_event(self, invocation: ToolInvocation, outcome: Outcome, size: int) -> Event:
        is_connection_test = (
            invocation.caller.name == SELF_TEST_CLIENT_NAME
            and invocation.log_row_id is None
            and outcome not in ("sending", "denied")
        )
        return Event(
            self._connection_name,
            "check" if is_connection_test else invocation.action,  # which does not count as Claude's last use
            outcome,
            client=invocation.caller.name,
            matter_ids=tuple(sorted(invocation.matter_ids)),
            record_ids=tuple(sorted(invocation.record_ids)),
            size=size,
            duration_ms=round((time.monotonic() - invocation.started_at) * 1000),
            detail=invocation.action if is_connection_test else invocation.denial_reason or "",
            service_user=invocation.connection.abilities.user if invocation.connection else "",
        )

    def _write_event(self, invocation: ToolInvocation, event: Event) -> None:
        with suppress(StateError):  # a read goes on without the log; a write was logged before it was sent
            if invocation.log_row_id is None:
                self._log.record(event)
            else:
                self._log.finish(
                    invocation.log_row_id, event.outcome, event.size, event.duration_ms, event.record_ids, event.detail
                )


def _build_skipped_events(event: Event, unread_records: dict[str, RecordFailure | None]) -> list[Event]:
    """Return one event for each distinct failure among the records that the successful call `event` skipped."""
    record_ids_by_failure = defaultdict(list)
    for record_id, failure in sorted(unread_records.items()):
        if failure:
            record_ids_by_failure[failure].append(record_id)
    return [
        replace(
            event,
            action=SKIPPED_RECORD_ACTION,
            outcome="denied" if failure.denial_reason else "failed",
            matter_ids=failure.matter_ids,
            record_ids=tuple(record_ids),
            size=0,
            duration_ms=0,
            detail=failure.denial_reason or "",
        )
        for failure, record_ids in record_ids_by_failure.items()
    ]


def _remove_unread_records(event: Event, unread_records: dict[str, RecordFailure | None]) -> Event:
    """Keep the records whose text was returned or, if there is none, those that opened, with `NO_TEXT_DETAIL`."""
    if read_ids := tuple(record_id for record_id in event.record_ids if record_id not in unread_records):
        return replace(event, record_ids=read_ids)
    opened_ids = tuple(record_id for record_id in event.record_ids if not unread_records[record_id])
    return replace(event, record_ids=opened_ids, detail=NO_TEXT_DETAIL if opened_ids else "")
