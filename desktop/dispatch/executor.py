"""Preparing a write, sending it once, and verifying it after a lost response."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio

from desktop.core.access.review_messages import Progress
from desktop.core.errors import (
    NOT_SAVED,
    NOT_SENT,
    AccessDeniedError,
    CasekeyError,
    InvalidInputError,
    RequestRejectedError,
    ServiceError,
)
from desktop.core.network.failures import OutcomeUnknownError
from desktop.core.network.pre_send_check import register_pre_send_check
from desktop.core.state.activity import Outcome
from desktop.dispatch import timeouts
from desktop.dispatch.authorization import Authorizer, require_same_credential, require_writes_enabled
from desktop.dispatch.invocation import ToolInvocation
from desktop.dispatch.pending_write import PendingWrite, WriteOutcome
from desktop.dispatch.recorder import ActivityRecorder
from desktop.dispatch.runner import ToolRunner, format_error
from desktop.services.interface.call import ToolContext
from desktop.services.interface.shared_reads import SharedReads
from desktop.services.interface.tool import PreparedWrite, Tool, WriteResult
from desktop.services.registry import get_backend


class WriteExecutor:
    def __init__(self, authorizer: Authorizer, runner: ToolRunner, recorder: ActivityRecorder) -> None:
        self._authorizer, self._runner, self._recorder = authorizer, runner, recorder

    async def prepare_write(self, invocation: ToolInvocation) -> tuple[Tool, ToolContext[Any], PreparedWrite]:
        tool, call, output = await self._runner.run_tool(invocation)
        if not isinstance(output, PreparedWrite):  # a relayed tool that has since become a read
            raise _build_stale_write_error()
        return tool, call, output

    async def create_pending_write(
        self,
        invocation: ToolInvocation,
        tool: Tool,
        call: ToolContext[Any],
        prepared: PreparedWrite,
        reads: SharedReads,
    ) -> PendingWrite:
        """A write that waits for approval gets its default arguments fixed, since they can change meanwhile."""
        write = PendingWrite(self._authorizer.sessions.home.state_directory, invocation, tool, call, prepared, reads)
        if write.needs_approval and prepared.assumed_arguments:
            invocation.arguments = invocation.arguments | prepared.assumed_arguments
            _, write.call, write.prepared = await self.prepare_write(invocation)
        return write

    def require_authorized(self, write: PendingWrite) -> None:
        """Raise AccessDeniedError if `write` can no longer be saved, whatever the user decides."""
        connection, rules = self._authorizer.require_access()
        require_same_credential(connection, write.call.connection)
        self._authorizer.authorize_client(write.invocation, connection)
        require_writes_enabled(rules)

    async def execute_write(self, write: PendingWrite, before_sending: Callable[[], Awaitable[None]]) -> WriteOutcome:
        """Never raises, except on cancellation. `before_sending` runs once the write is in the activity log."""
        try:
            try:
                with anyio.fail_after(timeouts.CALL_TIMEOUT_SECONDS):
                    result = await self._send_write(write, before_sending)
            except Exception:
                if not write.may_have_arrived:
                    raise
                result = await self._verify_write(write)
        except Exception as failure:
            return await self._build_failure_outcome(write, failure)
        self._runner.record_health(write.invocation, None)
        if result.status == "not saved":
            write.journal.release_claim()
            return WriteOutcome(Progress("not saved", result.text, cause=result.message), "failed")
        log_outcome: Outcome = "approved" if write.invocation.is_approved else "allowed"
        return WriteOutcome(Progress("saved", result.text, handle=result.record_id), log_outcome)

    async def _build_failure_outcome(self, write: PendingWrite, failure: Exception) -> WriteOutcome:
        error = await self._runner.handle_failure(write.invocation, failure)
        if write.may_have_arrived:
            return WriteOutcome(Progress("unknown", format_error(error)), "sending", error.code, stops_batch=True)
        cause = error.explanation if error.prefix else ""
        status = Progress("not saved", format_error(error), write.invocation.denial_reason, cause=cause)
        if isinstance(failure, AccessDeniedError):
            return WriteOutcome(status, "denied", error.code)
        return WriteOutcome(
            status, "failed", error.code, stops_batch=not isinstance(failure, InvalidInputError | RequestRejectedError)
        )

    async def _send_write(self, write: PendingWrite, before_sending: Callable[[], Awaitable[None]]) -> WriteResult:
        invocation, is_stale = write.invocation, False
        if invocation.is_approved or invocation.batch_name:  # the record may have changed while it waited
            with write.reads.in_use():
                await self._prepare_again(write)
        await self._recorder.record_sending(invocation)
        await before_sending()

        def require_unchanged() -> None:
            connection, rules = self._authorizer.require_access()
            require_same_credential(connection, write.call.connection)
            if rules != write.call.rules:
                raise _build_stale_write_error()

        async def send_once() -> WriteResult:
            nonlocal is_stale
            while is_stale or not self._authorizer.is_current(write.call):  # it may have waited for the rate limiter
                await self._prepare_again(write)
                is_stale = False
            if not write.journal.claim():
                cause, hint = "the same change has just been sent.", "Read the record to see it."
                raise AccessDeniedError(cause, hint, reason="already sent", prefix=NOT_SENT)
            write.may_have_arrived = True
            try:
                with register_pre_send_check(require_unchanged):
                    return await write.prepared.send()
            except CasekeyError as error:
                if not isinstance(error, OutcomeUnknownError):
                    write.may_have_arrived = False
                    write.journal.release_claim()
                    is_stale = bool(write.prepared.diff)  # a retried replacement must not overwrite a later edit
                raise

        result = await get_backend(write.call.connection).deliver(write.call.client, send_once)
        write.journal.mark_saved()
        return result

    async def _prepare_again(self, write: PendingWrite) -> None:
        """Raise AccessDeniedError unless preparing `write` now gives what was prepared or approved before."""
        _, call, prepared = await self.prepare_write(write.invocation)
        if prepared != write.prepared or (call.rules.writes == "ask" and not write.invocation.is_approved):
            raise _build_stale_write_error()
        if write.invocation.is_approved and prepared.copies > write.prepared.copies:
            cause = f"a record just like it was added to {call.connection.service} while it waited."
            raise AccessDeniedError(cause, reason="duplicate", prefix=NOT_SAVED)
        write.call, write.prepared = call, prepared

    async def _verify_write(self, write: PendingWrite) -> WriteResult:
        """After a lost response the write is never sent again. The record is read back instead."""
        service, is_saved = write.call.connection.service, None
        # No failure here may be mistaken for a failure of the write.
        with anyio.move_on_after(timeouts.READ_BACK_TIMEOUT_SECONDS), suppress(Exception):
            if write.prepared.read_back and self._authorizer.is_current(write.call):
                is_listed = await write.prepared.read_back()
                if not (is_listed and write.journal.has_indistinguishable_write(write.reads.age)):
                    is_saved = is_listed
        if is_saved:
            message = f"Saved: {service}'s reply was lost, but Casekey read the record back and it is there."
            return WriteResult("saved", message)
        finding = (
            "Casekey cannot tell whether the change was saved" if is_saved is None else "the change is not there yet"
        )
        raise ServiceError(
            f"The outcome is unknown: {service}'s reply was lost, and {finding}.",
            "It may still arrive, so it was not sent again. Look for it first: a repeat needs the user's approval.",
            code="write-unverifiable" if is_saved is None else "write-not-found",
        )


def _build_stale_write_error() -> AccessDeniedError:
    cause, hint = "the record or the rules changed meanwhile.", "Read it, then try again."
    return AccessDeniedError(cause, hint, reason="changed meanwhile", prefix=NOT_SAVED)
