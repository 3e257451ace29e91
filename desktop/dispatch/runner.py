"""Running one tool under the rules in force. A write tool only prepares its write."""

import asyncio
from typing import Any

import anyio

from desktop.core.errors import (
    AccessDeniedError,
    CasekeyError,
    InvalidInputError,
    ServiceConnectionError,
    StaleCapabilitiesError,
    build_internal_error,
)
from desktop.core.state import diagnostics
from desktop.dispatch import timeouts
from desktop.dispatch.authorization import Authorizer, authorize_call, require_same_credential
from desktop.dispatch.invocation import ToolInvocation
from desktop.dispatch.sessions import LazySecret
from desktop.dispatch.toolset import Toolset
from desktop.services.interface.batch import build_item_error
from desktop.services.interface.call import RecordRestrictedError, ToolContext
from desktop.services.interface.tool import Arguments, Batch, PreparedWrite, Tool
from desktop.services.registry import get_backend

ACCESS_POLL_SECONDS = 0.25  # between authorization checks while a tool runs
CONNECT_LEAD_SECONDS = 0.004  # for a first call to begin connecting before the keychain's thread competes with it
CONNECTION_TEST_RESULT = "The connection works."

type ToolOutput = str | PreparedWrite | Batch


class ToolRunner:
    def __init__(self, authorizer: Authorizer, toolset: Toolset) -> None:
        self._authorizer, self._toolset = authorizer, toolset
        self._sessions, self._home = authorizer.sessions, authorizer.sessions.home

    async def run_tool(self, invocation: ToolInvocation) -> tuple[Tool, ToolContext[Any], ToolOutput]:
        """Authorize and run `invocation`. If the credential or the rules change meanwhile, it is run again."""
        connection, rules = self._authorizer.require_access()
        initial_connection = invocation.connection or connection
        invocation.connection, invocation.rules = connection, rules
        self._authorizer.authorize_client(invocation, connection)
        tool = self._toolset.find_tool(invocation.name, connection)
        if tool.writes:
            require_same_credential(connection, initial_connection)
        batch_tool = self._toolset.find_tool(invocation.batch_name, connection) if invocation.batch_name else None
        arguments = authorize_call(invocation, tool, batch_tool)
        named_record_ids = set(invocation.record_ids)
        session = await self._sessions.get_session(connection)
        call = ToolContext(
            connection,
            rules,
            session.client,
            invocation.caller,
            session.snapshots,
            self._sessions.read_positions[connection.url, invocation.caller],
            invocation.matter_ids,
            invocation.record_ids,
            invocation.unread_records,
            self._toolset.tools_by_name.values(),
        )
        output = await self._run_while_authorized(tool, call, arguments, session.secret)
        if output is not None:
            # Checked last, because only the tool can learn under which matter to log a blocked document. Each item of a
            # batch passes here separately.
            if not isinstance(output, Batch) and not rules.blocked_documents.isdisjoint(tool.named("doc", arguments)):
                raise RecordRestrictedError
            if self._authorizer.is_current(call):
                may_have_result = self._authorizer.authorize_client(invocation, connection)
                return tool, call, output if may_have_result else CONNECTION_TEST_RESULT
        invocation.record_ids.intersection_update(named_record_ids)  # the discarded output reached nobody
        invocation.unread_records.clear()
        return await self.run_tool(invocation)

    async def _run_while_authorized(
        self, tool: Tool, call: ToolContext[Any], arguments: Arguments, secret: LazySecret
    ) -> ToolOutput | None:
        """A scan of the firm sends requests for half a minute, and must not outlast a pause or a revocation.

        Return None if the credential or the rules changed before any request was sent.
        """
        if not self._authorizer.is_current(call):
            return None
        remaining_seconds = anyio.current_effective_deadline() - anyio.current_time()

        async def run_with_deadline() -> ToolOutput:
            with anyio.fail_after(remaining_seconds):  # a new task inherits no deadline, and tools plan by it
                return await tool.run(call, arguments)

        task = asyncio.ensure_future(run_with_deadline())
        try:
            if not secret.released.is_set():  # the tool connects meanwhile, and its requests wait for the release
                await asyncio.wait([task], timeout=CONNECT_LEAD_SECONDS)
                await secret.read()
                if not self._authorizer.is_current(call):
                    return None
                secret.released.set()
            while not (await asyncio.wait([task], timeout=ACCESS_POLL_SECONDS))[0]:
                self._authorizer.require_access()
            return task.result()
        finally:
            task.cancel()

    async def handle_failure(self, invocation: ToolInvocation, failure: Exception) -> CasekeyError:
        """Return `failure` as the caller is told it, after recording a denial's reason or a connection error."""
        connection = invocation.connection
        if isinstance(failure, AccessDeniedError):
            invocation.denial_reason = failure.reason
        if isinstance(failure, TimeoutError):
            service = connection.service if connection else "The service"
            return CasekeyError(f"{service} took too long to answer.", "Try again.", code="timeout")
        if not isinstance(failure, CasekeyError):
            diagnostics.log_event(self._home.state_directory, "server", "internal error", failure)
            return build_internal_error(failure)
        if isinstance(failure, StaleCapabilitiesError):
            with anyio.move_on_after(timeouts.READ_BACK_TIMEOUT_SECONDS):
                await self._sessions.probe_service()
        error = get_backend(connection).explain(failure, connection, invocation.rules) if connection else failure
        if isinstance(error, ServiceConnectionError):
            self.record_health(invocation, error)
        elif invocation.item_number and not isinstance(error, InvalidInputError):  # which names its item already
            return build_item_error(invocation.item_number, error)
        return error

    def record_health(self, invocation: ToolInvocation, error: ServiceConnectionError | None) -> None:
        """Store `error` for the tray, or with None clear the stored one."""
        if invocation.connection:
            self._home.settings.record_connection_error(invocation.connection, error)
            if error:
                diagnostics.log_event(self._home.state_directory, "server", "connection fault", error)
            else:
                self._sessions.probe_service_if_due(invocation.connection, self._authorizer.require_access)


def format_error(error: CasekeyError) -> str:
    """Only a connection error's details help the caller, by naming the proxy, certificate or status."""
    return f"{error} {error.details}".strip() if isinstance(error, ServiceConnectionError) else str(error)
