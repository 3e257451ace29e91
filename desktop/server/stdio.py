"""Serving a connection over standard input and output, as Claude starts it."""

import asyncio
import os
from contextlib import ExitStack, suppress
from typing import Any, NoReturn

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCRequest

from desktop.core.access.tools import SELF_TEST_CLIENT_NAME
from desktop.core.errors import StateError
from desktop.core.state.activity import Event
from desktop.dispatch.authorization import Authorizer
from desktop.dispatch.dispatcher import ToolDispatcher
from desktop.dispatch.sessions import SessionManager
from desktop.server.mcp_server import Context, build_call_types, build_server, get_client_name
from desktop.server.startup import resume_collecting
from desktop.services.interface.call import Caller

PREPARE_DELAY_SECONDS = 0.05  # so that the tool list is sent first


def serve(sessions: SessionManager) -> NoReturn:
    asyncio.run(_serve_stdio(sessions))


async def _serve_stdio(sessions: SessionManager) -> NoReturn:
    dispatcher = ToolDispatcher(Authorizer(sessions))
    listed_clients: set[str] = set()

    async def prepare_for_calls(client: str, protocol_version: str) -> None:
        await asyncio.sleep(PREPARE_DELAY_SECONDS)
        with suppress(StateError):
            sessions.home.activity.record(Event(sessions.connection_name, "start", "done", client=client))
        build_call_types(protocol_version)
        await sessions.prepare_session()

    def on_listed(context: Context) -> None:
        client = get_client_name(context)
        if client != SELF_TEST_CLIENT_NAME and client not in listed_clients:
            listed_clients.add(client)
            sessions.run_in_background(prepare_for_calls(client, context.protocol_version))

    server = build_server(
        dispatcher, lambda context: Caller(get_client_name(context), host=get_client_name(context)), on_listed
    )
    resume_collecting()
    async with stdio_server() as (incoming, outgoing), outgoing:
        await _run_server(server, incoming, outgoing)
    await dispatcher.write_queue.shut_down()
    dispatcher.close()
    os._exit(0)  # a thread may still be waiting on a keychain prompt


async def _run_server(server: Server[Any], incoming: Any, outgoing: Any) -> None:
    """The SDK fixes the protocol's era from the first request, but Claude may probe with `server/discover`
    and then send `initialize`. So a handshake that comes second gets a run of its own.
    See https://github.com/modelcontextprotocol/python-sdk/pull/3152."""
    async with anyio.create_task_group() as runs:
        with ExitStack() as senders:

            def start_run() -> Any:
                sender, receiver = anyio.create_memory_object_stream[SessionMessage | Exception]()
                runs.start_soon(server.run, receiver, outgoing.clone(), server.create_initialization_options())
                return senders.enter_context(sender)

            sender, first_method = start_run(), None
            async for item in incoming:
                if isinstance(item, SessionMessage) and isinstance(item.message, JSONRPCRequest):
                    if item.message.method == "initialize" and first_method not in (None, "initialize"):
                        sender, first_method = start_run(), None
                    first_method = first_method or item.message.method
                await sender.send(item)
