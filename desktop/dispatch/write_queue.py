"""The writes that this process has proposed. They outlive their calls, wait for the user, and are saved in order."""

import asyncio
import os
import time
from collections.abc import Coroutine
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from desktop.core.access.review_messages import (
    INTERRUPTED_STATUS,
    REMEMBER_SECONDS,
    Entry,
    History,
    Inquire,
    Listed,
    Message,
    Progress,
    Propose,
    Report,
    Save,
    build_not_saved_status,
    build_repeat_status,
)
from desktop.core.errors import AccessDeniedError, DenialReason, get_denial_code
from desktop.core.state.activity import Outcome
from desktop.dispatch.approval_client import ApprovalClient
from desktop.dispatch.executor import WriteExecutor
from desktop.dispatch.pending_write import PendingWrite, WriteOutcome
from desktop.dispatch.recorder import ActivityRecorder
from desktop.dispatch.results import build_already_saved_status
from desktop.services.interface.shared_reads import SharedReads

APPROVAL_TIMEOUT_SECONDS = 20  # for which a call waits for the user's decision
POLL_INTERVAL_SECONDS = 0.5  # between authorization checks, while a write waits
SHUTDOWN_TIMEOUT_SECONDS = 10  # for the response to a sent write, when the server ends


class WriteQueue:
    def __init__(self, state_directory: Path, recorder: ActivityRecorder, executor: WriteExecutor) -> None:
        self._recorder, self._executor = recorder, executor
        self._app = ApprovalClient(state_directory, self._handle_message, self._handle_disconnect)
        self._entries: dict[str, Entry] = {}
        self._open_writes: dict[str, PendingWrite] = {}
        self._ids: dict[PendingWrite, str] = {}
        self._status_changed = asyncio.Event()
        self._save_lock = asyncio.Lock()  # one approved write at a time, so that a crash leaves one unknown at most
        self._tasks: set[asyncio.Task[None]] = set()
        self._watcher: asyncio.Task[None] | None = None

    async def submit_writes(self, writes: list[PendingWrite], owner: str, deadline: float) -> None:
        """Return when all `writes` are final, or at `deadline`, or when the user has not decided in time."""
        self._register_writes(writes, owner)
        try:
            others_wait = await self._propose_to_app([write for write in writes if not write.status.is_over])
            approval_deadline = time.monotonic() + (0 if others_wait else APPROVAL_TIMEOUT_SECONDS)
            while states := {write.status.state for write in writes if not write.status.is_over}:
                wait_deadline = min(approval_deadline, deadline) if states == {"waiting"} else deadline
                if (remaining_seconds := wait_deadline - time.monotonic()) <= 0:
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout(remaining_seconds):
                        await self._status_changed.wait()
        except asyncio.CancelledError:
            for write in writes:
                if not write.invocation.is_approved:
                    self._abort_write(write, "cancelled")
            raise

    async def _report_saving(self, write: PendingWrite) -> None:
        """The app must know before `write` is sent, or it would report a crash as “not saved”."""
        if send_future := self._report_status(write, Progress("saving")):
            await send_future

    async def get_history(self, owner: str) -> tuple[list[Entry], float | None]:
        """Return the writes of `owner` and, if the app is running, the time at which its history begins."""
        response = await self._app.send_request(Inquire(owner))
        entries = {key: entry for key, entry in self._entries.items() if entry.owner == owner}
        if not isinstance(response, History):
            return list(entries.values()), None
        # The app's entry wins, since another server may have saved a write that this one withdrew.
        entries |= {entry.id: entry for entry in response.entries if not self._is_known_saved(entry.id)}
        return list(entries.values()), response.since

    async def shut_down(self) -> None:
        """Wait for the responses to sent writes, and send no more."""
        for write in list(self._open_writes.values()):
            self._abort_write(write, "server ended")
        if send_tasks := [write.task for write in self._open_writes.values() if write.task]:
            await asyncio.wait(send_tasks, timeout=SHUTDOWN_TIMEOUT_SECONDS)
        await self._app.flush()
        self._app.close()

    def _is_known_saved(self, key: str) -> bool:
        return key in self._entries and self._entries[key].progress.state == "saved"

    def _register_writes(self, writes: list[PendingWrite], owner: str) -> None:
        oldest_time, call_id = time.time() - REMEMBER_SECONDS, os.urandom(8).hex()
        self._entries = {
            key: entry
            for key, entry in self._entries.items()
            if entry.proposed_at > oldest_time or key in self._open_writes
        }
        for number, write in enumerate(writes, 1):
            entry = write.build_entry(call_id, number, owner)
            self._entries[entry.id], self._open_writes[entry.id], self._ids[write] = entry, write, entry.id
            if saved_at := write.already_saved_at:
                self._finish_write(write, WriteOutcome(build_already_saved_status(saved_at), "denied"))

    async def _propose_to_app(self, writes: list[PendingWrite]) -> bool:
        """Return whether other writes were waiting. One that needs no approval goes too, as an equal one may wait."""
        if not writes:
            return False
        response = await self._app.send_request(
            Propose([write.build_proposal(self._entries[self._ids[write]]) for write in writes])
        )
        if isinstance(response, Listed):
            if self._watcher is None or self._watcher.done():
                self._watcher = asyncio.create_task(self._poll_waiting_writes())
            return response.others_wait
        for write in writes:
            if write.needs_approval:
                self._abort_write(write, "app not running")
        self._start_saving(writes, is_approved=False)
        return False

    def _handle_message(self, message: Message) -> None:
        match message:
            case Listed():
                for write in self._find_writes(message.ids):
                    write.is_listed = True
                for key in message.ids:  # a write can end while the app is being reached
                    if key not in self._open_writes and key in self._entries:
                        self._app.send_message(Report(key, self._entries[key].progress))
                self._start_saving(self._find_writes(message.save_now), is_approved=False)
            case Save():
                self._abort_invalid_writes()
                self._start_saving(self._find_writes(message.ids), is_approved=True)
            case Report() if message.id in self._open_writes:
                self._apply_report(self._open_writes[message.id], message.progress)

    def _apply_report(self, write: PendingWrite, status: Progress) -> None:
        """Apply a report from the app: the user denied `write`, or another server is saving it."""
        if not status.is_over:
            self._set_status(write, status)
            return
        self._finish_write(
            write,
            WriteOutcome(status, "denied", "" if status.state == "saved" else _get_error_code(status)),
            should_report=False,
        )

    def _find_writes(self, ids: list[str]) -> list[PendingWrite]:
        return [self._open_writes[key] for key in ids if key in self._open_writes]

    def _handle_disconnect(self) -> None:
        """Abort the writes that the user has not approved."""
        for write in list(self._open_writes.values()):
            if write.is_listed and not write.is_owned:
                self._abort_write(write, "app closed")

    def _start_saving(self, writes: list[PendingWrite], is_approved: bool) -> None:
        writes = [write for write in writes if not write.status.is_over]
        fresh_reads = SharedReads()
        for write in writes:
            write.is_owned, write.invocation.is_approved = True, is_approved
            write.reads = fresh_reads if is_approved else write.reads
            self._set_status(write, Progress("queued"))
        self._run_in_background(self._save_in_order(writes, is_approved))

    async def _save_in_order(self, writes: list[PendingWrite], is_approved: bool) -> None:
        async def save_write(write: PendingWrite) -> None:
            outcome = await self._executor.execute_write(write, partial(self._report_saving, write))
            self._finish_write(write, outcome)
            if outcome.stops_batch:
                for later_write in writes:
                    self._abort_write(later_write, "earlier failure")

        async with self._save_lock if is_approved else nullcontext():
            for write in writes:
                if not write.status.is_over:
                    write.task = asyncio.create_task(save_write(write), context=write.invocation.context.copy())
                    await asyncio.wait([write.task])

    async def _poll_waiting_writes(self) -> None:
        while any(write.status.state == "waiting" for write in self._open_writes.values()):
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            self._abort_invalid_writes()

    def _abort_invalid_writes(self) -> None:
        denials: dict[str, AccessDeniedError | None] = {}  # by call
        for key, write in list(self._open_writes.items()):
            if write.status.state != "waiting" or not write.is_listed:
                continue
            call_id = self._entries[key].call_id
            if call_id not in denials:
                denials[call_id] = self._find_denial(write)
            if denial := denials[call_id]:
                status = Progress("not saved", str(denial), denial.reason, cause=denial.explanation)
                self._finish_write(write, WriteOutcome(status, "denied", denial.code))
            elif write.has_expired:
                self._abort_write(write, "unanswered")

    def _find_denial(self, write: PendingWrite) -> AccessDeniedError | None:
        try:
            write.invocation.context.copy().run(self._executor.require_authorized, write)
        except AccessDeniedError as denial:
            return denial
        return None

    def _abort_write(self, write: PendingWrite, reason: DenialReason) -> None:
        """End `write` for `reason`, unless it may have been sent."""
        if write.status.is_over or write.may_have_arrived:
            return
        if write.task:
            write.task.cancel()
        is_owned_elsewhere = write.status.state != "waiting" and not write.is_owned
        log_outcome: Outcome = "failed" if reason in ("cancelled", "earlier failure") else "denied"
        status = INTERRUPTED_STATUS if is_owned_elsewhere else build_not_saved_status(reason)
        self._finish_write(write, WriteOutcome(status, log_outcome, _get_error_code(status)))

    def _finish_write(self, write: PendingWrite, outcome: WriteOutcome, should_report: bool = True) -> None:
        if write.status.is_over:
            return
        status = outcome.status
        if write.is_repeat or status.reason == "already sent":
            status = build_repeat_status(status)
        write.error_code = outcome.error_code
        write.invocation.denial_reason = status.reason or (
            "already proposed" if outcome.log_outcome == "denied" else None
        )
        write.log_future = self._recorder.record_outcome(write.invocation, outcome.log_outcome, len(status.message))
        if should_report:
            self._report_status(write, status)
        else:
            self._set_status(write, status)
        del self._open_writes[self._ids.pop(write)]

    def _report_status(self, write: PendingWrite, status: Progress) -> asyncio.Future[None] | None:
        self._set_status(write, status)
        return self._app.send_message(Report(self._ids[write], status)) if write.is_listed else None

    def _set_status(self, write: PendingWrite, status: Progress) -> None:
        key, write.status = self._ids[write], status
        self._entries[key] = replace(self._entries[key], progress=status)
        self._status_changed.set()
        self._status_changed = asyncio.Event()

    def _run_in_background(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)


def _get_error_code(status: Progress) -> str:
    return get_denial_code(status.reason) if status.reason else f"write-{status.state.replace(' ', '-')}"
