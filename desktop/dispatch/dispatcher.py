"""The single entry point: every tool call, on every transport, passes `ToolDispatcher.dispatch_call`."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio

from desktop.core.errors import AccessDeniedError, InvalidInputError
from desktop.core.state.activity import Outcome
from desktop.dispatch import timeouts
from desktop.dispatch.authorization import Authorizer, record_named_ids
from desktop.dispatch.executor import WriteExecutor
from desktop.dispatch.invocation import ToolInvocation
from desktop.dispatch.pending_write import PendingWrite, require_distinct_writes
from desktop.dispatch.recorder import ActivityRecorder
from desktop.dispatch.results import ToolResult, build_change_status_tool, build_write_result
from desktop.dispatch.runner import ToolRunner, format_error
from desktop.dispatch.toolset import Toolset
from desktop.dispatch.write_queue import WriteQueue
from desktop.services.interface.batch import attribute_errors_to_item
from desktop.services.interface.call import Caller, ToolContext
from desktop.services.interface.shared_reads import SharedReads
from desktop.services.interface.tool import Arguments, PreparedWrite


class ToolDispatcher:
    def __init__(self, authorizer: Authorizer) -> None:
        self.authorizer, self.sessions = authorizer, authorizer.sessions
        self._status_tool = build_change_status_tool(lambda call: self.write_queue.get_history(self._get_owner(call)))
        self.toolset = Toolset(self.sessions, self._status_tool)
        self._recorder = ActivityRecorder(self.sessions.home.activity, self.sessions.connection_name)
        self._runner = ToolRunner(authorizer, self.toolset)
        self._executor = WriteExecutor(authorizer, self._runner, self._recorder)
        self.write_queue = WriteQueue(self.sessions.home.state_directory, self._recorder, self._executor)

    async def dispatch_call(self, name: str, arguments: Arguments, caller: Caller) -> ToolResult:
        """Authorize, run and log one call. Never raises, except on cancellation."""
        tool = self.toolset.tools_by_name.get(name)
        invocation = ToolInvocation(name, arguments, caller, action=tool.name if tool else "unknown tool")
        outcome: Outcome = "allowed"
        try:
            with anyio.fail_after(timeouts.CALL_TIMEOUT_SECONDS):
                output = await self._run_invocation(invocation)
        except Exception as failure:
            outcome = "denied" if isinstance(failure, AccessDeniedError) else "failed"
            if tool and invocation.connection is None:  # denied before its arguments were parsed, as by a pause
                with suppress(InvalidInputError):
                    record_named_ids(invocation, tool, tool.parse(arguments))
            error = await self._runner.handle_failure(invocation, failure)
            result = ToolResult(format_error(error), error.code)
        except BaseException:  # cancelled
            self._recorder.record_outcome(invocation, "failed", 0)
            raise
        else:
            if isinstance(output, list):
                return await self._submit_writes(invocation, output)
            result = ToolResult(output)
            if tool is not self._status_tool:  # which sends no request to the service
                self._runner.record_health(invocation, None)
        result = result.truncate_text(caller.room)
        log_future = self._recorder.record_outcome(invocation, outcome, len(result.text))
        await asyncio.wait([asyncio.wrap_future(log_future)], timeout=timeouts.LOG_TIMEOUT_SECONDS)
        return result

    def close(self) -> None:
        self._recorder.close()

    def _get_owner(self, call: ToolContext[Any]) -> str:
        """Return the key under which `change_status` finds the writes of this connection and client."""
        return f"{call.connection.name} {call.connection.url} {self.authorizer.get_client_id(call.caller)}"

    async def _run_invocation(self, invocation: ToolInvocation) -> str | list[PendingWrite]:
        """Run a read, or prepare all the writes of a call without sending any."""
        reads = SharedReads()
        with reads.in_use():
            tool, call, output = await self._runner.run_tool(invocation)
            if isinstance(output, str):
                return output
            if isinstance(output, PreparedWrite):
                return [await self._executor.create_pending_write(invocation, tool, call, output, reads)]
            writes, item_tool_name = [], self.toolset.get_listed_name(output.tool)
            for number, arguments in enumerate(output.items, 1):
                item = replace(invocation, name=item_tool_name, arguments=arguments, batch_name=invocation.name)
                item.matter_ids, item.record_ids, item.item_number = set(), set(), None
                invocation.item_number = number
                with attribute_errors_to_item(number):
                    prepared = await self._executor.prepare_write(item)
                    writes.append(await self._executor.create_pending_write(item, *prepared, reads))
            invocation.item_number = None
            require_distinct_writes(writes)
            return writes

    async def _submit_writes(self, invocation: ToolInvocation, writes: list[PendingWrite]) -> ToolResult:
        deadline = invocation.started_at + timeouts.CALL_TIMEOUT_SECONDS + timeouts.READ_BACK_TIMEOUT_SECONDS + 1
        await self.write_queue.submit_writes(writes, self._get_owner(writes[0].call), deadline)
        if log_futures := [asyncio.wrap_future(write.log_future) for write in writes if write.log_future]:
            await asyncio.wait(log_futures, timeout=timeouts.LOG_TIMEOUT_SECONDS)
        result = build_write_result(writes, self.toolset.get_listed_name(self._status_tool))
        # Acknowledged only now, because a call that ends earlier loses its result. A partly saved batch may be resent.
        if all(write.journal.is_confirmed for write in writes):
            for write in writes:
                write.journal.mark_acknowledged()
        return result.truncate_text(invocation.caller.room)
