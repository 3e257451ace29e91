"""Serving a connection over HTTP on this computer, to programs that hold one of its keys."""

import asyncio
import os
import socket
import threading
import time
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

import anyio
import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from desktop.core.access.rules import Rules
from desktop.core.errors import AccessDeniedError, CasekeyError, InvalidInputError, StateError
from desktop.core.state import endpoint
from desktop.core.state.settings import Connection, EndpointKey
from desktop.dispatch.authorization import Authorizer, deny_on_error
from desktop.dispatch.dispatcher import ToolDispatcher
from desktop.dispatch.invocation import ToolInvocation
from desktop.dispatch.sessions import SessionManager
from desktop.server.mcp_server import Context, build_server, get_client_name
from desktop.services.interface.call import Caller

MAX_BODY_BYTES = 4 * 1024 * 1024
LAST_USE_RESOLUTION_SECONDS = 60  # the precision of a key's stored time of last use
KEEP_ALIVE_SECONDS = 300

_key_in_use: ContextVar[EndpointKey] = ContextVar("key_in_use")


def serve_http(sessions: SessionManager) -> None:
    if os.environ.pop(endpoint.EXIT_ON_EOF_VARIABLE, None):
        _exit_on_stdin_eof()
    endpoint.require_permitted(sessions.home)
    connection = sessions.home.settings.read().connection(sessions.connection_name)
    port = connection.endpoint_port
    if port is None:
        raise InvalidInputError(
            "The local endpoint is switched off.", f"Run “casekey access {sessions.connection_name} --endpoint on”."
        )
    with endpoint.bind_listener(sessions.home, sessions.connection_name, port) as listener:
        print(f"Serving {connection.label} at {endpoint.get_endpoint_url(sessions.home, connection)}", flush=True)
        asyncio.run(Endpoint(sessions, port).serve(listener))


def _exit_on_stdin_eof() -> None:
    pipe = os.dup(0)
    with Path(os.devnull).open("rb") as null_device:
        os.dup2(null_device.fileno(), 0)  # on Windows, a waiting read blocks whatever else looks at standard input

    def wait_for_eof() -> None:
        try:
            os.read(pipe, 1)
        finally:
            os._exit(0)

    threading.Thread(target=wait_for_eof, daemon=True).start()


class _KeyAuthorizer(Authorizer):
    """Access is checked again before a write is sent, so a key that is revoked during review writes nothing."""

    def __init__(self, sessions: SessionManager, port: int) -> None:
        super().__init__(sessions)
        self._port = port

    def require_access(self) -> tuple[Connection, Rules]:
        connection, rules = super().require_access()
        with deny_on_error("policy"):
            endpoint.require_permitted(self.sessions.home)
        if connection.endpoint_port != self._port:
            hint = "The user can switch it on there."
            raise AccessDeniedError("The local endpoint is switched off in Casekey.", hint, reason="endpoint off")
        if _key_in_use.get().sha256 not in {key.sha256 for key in connection.endpoint_keys}:
            hint = "The user can issue a new one there."
            raise AccessDeniedError("This key has been revoked in Casekey.", hint, reason="key revoked")
        return connection, rules

    def authorize_client(self, invocation: ToolInvocation, connection: Connection) -> bool:
        """The key is the permission. The policy controls keys through `local_endpoint`."""
        return True

    def get_client_id(self, caller: Caller) -> str:
        """Identify the client by the key's hash, since its name could be a host's or an earlier key's."""
        return f"key {_key_in_use.get().sha256}"


class _Server(uvicorn.Server):
    """Nothing runs after `serve`, which ends by raising again the signal that stopped it."""

    def __init__(self, config: uvicorn.Config, dispatcher: ToolDispatcher) -> None:
        super().__init__(config)
        self._dispatcher = dispatcher

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._dispatcher.write_queue.shut_down()
        await super().shutdown(sockets)
        self._dispatcher.sessions.close_session()
        self._dispatcher.close()


class Endpoint:
    """An ASGI application. Nothing reaches the SDK, and no body is read, without a valid key."""

    def __init__(self, sessions: SessionManager, port: int) -> None:
        self._sessions = sessions
        self._dispatcher = ToolDispatcher(_KeyAuthorizer(sessions, port))
        self._recorded_at: dict[str, float] = {}
        hosts = [f"{endpoint.HOST}:{port}", f"localhost:{port}"]
        self._security = TransportSecurityMiddleware(
            TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=[f"http://{host}" for host in hosts])
        )
        self._transport = StreamableHTTPSessionManager(
            build_server(self._dispatcher, _get_caller),
            stateless=True,
            json_response=True,
            max_request_body_size=MAX_BODY_BYTES,
        )
        config = uvicorn.Config(
            self,
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            proxy_headers=False,
            server_header=False,
            headers=[("Cache-Control", "no-store")],
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=5,
        )
        self._server = _Server(config, self._dispatcher)

    async def serve(self, listener: socket.socket) -> None:
        async with self._transport.run():
            await self._server.serve([listener])

    def stop(self) -> None:
        """Stop as on a signal. Thread-safe."""
        self._server.should_exit = True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if error_response := await self._security.validate_request(request) or self._authorize_request(request):
            await error_response(scope, receive, send)
        else:
            await _run_until_disconnect(self._transport.handle_request, scope, receive, send)

    def _authorize_request(self, request: Request) -> Response | None:
        """Return an error response, or None if `request` is authorized."""
        if request.scope["path"] != endpoint.PATH:
            return _build_error_response(404, "path.unknown", f"The endpoint is at {endpoint.PATH}.")
        if request.method != "POST":
            return _build_error_response(405, "method.refused", "The endpoint takes only POST.", {"Allow": "POST"})
        try:
            key = self._find_key(request)
            if key is None:
                message = "Send a key from Casekey as “Authorization: Bearer KEY”."
                return _build_error_response(
                    401, "key.refused", message, {"WWW-Authenticate": 'Bearer realm="Casekey"'}
                )
            request.state.key = key
            _key_in_use.set(key)
            self._dispatcher.authorizer.require_access()
        except (AccessDeniedError, StateError) as error:
            return _build_error_response(403, "mcp.disabled", str(error))
        self._record_key_use(key)
        return None

    def _find_key(self, request: Request) -> EndpointKey | None:
        connection = self._sessions.home.settings.read().connections.get(self._sessions.connection_name)
        if connection is None:
            self._sessions.close_session()
            return None
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        return endpoint.find_key(connection, secret.strip()) if scheme.lower() == "bearer" else None

    def _record_key_use(self, key: EndpointKey) -> None:
        def save_last_use() -> None:
            with suppress(CasekeyError):  # the activity log has the call itself
                endpoint.record_key_use(self._sessions.home, self._sessions.connection_name, key)

        if abs(time.time() - self._recorded_at.get(key.sha256, 0)) > LAST_USE_RESOLUTION_SECONDS:
            self._recorded_at[key.sha256] = time.time()
            asyncio.get_running_loop().run_in_executor(None, save_last_use)  # the call does not wait for the disk


def _get_caller(context: Context) -> Caller:
    assert context.request is not None
    key: EndpointKey = context.request.state.key
    _key_in_use.set(key)  # the SDK may run a handler in a task of its own
    return Caller(key.name, get_client_name(context), key.read_only)


def _build_error_response(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"code": code, "message": message}, status, headers)


async def _run_until_disconnect(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Cancel the call when its client disconnects. The SDK would do so only for the newest protocol revision."""
    async with anyio.create_task_group() as tasks:

        async def wait_for_disconnect() -> None:
            await receive()  # after the body, the only message is the disconnect
            tasks.cancel_scope.cancel()

        async def receive_then_watch() -> Message:
            message = await receive()
            if not message.get("more_body"):
                tasks.start_soon(wait_for_disconnect)
            return message

        await app(scope, receive_then_watch, send)
        tasks.cancel_scope.cancel()
