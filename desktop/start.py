"""Starts the app or a server. Both are imported lazily, since no other command needs them."""

import os
import sys
from argparse import Namespace

from msgspec.structs import replace

from desktop.core.access.rules import Rules
from desktop.core.errors import CasekeyError, InvalidInputError
from desktop.core.network.address import parse_origin
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.fleet.sender import SENDER_NAME
from desktop.core.state.settings import Connection
from desktop.facade.profile import Profile
from desktop.facade.reporting import run_sender, start_maintenance
from desktop.server.startup import load_sdk, resume_collecting
from desktop.services.registry import SERVICES


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")))


def open_app(home: AppEnvironment, args: Namespace, profile: Profile | None = None) -> int:
    if not has_display():
        raise CasekeyError("There is no screen to open Casekey on.", "See “casekey --help” for its commands.")
    from desktop.ui.app import run_app

    start_maintenance(home, "app")
    return run_app(home, profile or Profile(), args.background)


def run_serve_command(home: AppEnvironment, args: Namespace) -> None:
    if args.name == SENDER_NAME:
        run_sender(home)
        return
    load_sdk()  # must precede the server imports, which would load the SDK by the slow path
    from desktop.dispatch.sessions import EnvironmentSessionManager, SessionManager

    session_manager = (
        EnvironmentSessionManager(home, *_read_environment_connection(args))
        if args.from_env
        else SessionManager(home, args.name)
    )
    start_maintenance(home, "server")
    if args.http:
        from desktop.server.endpoint import serve_http

        resume_collecting()
        serve_http(session_manager)
    else:
        from desktop.server import stdio

        stdio.serve(session_manager)


def _read_environment_connection(args: Namespace) -> tuple[Connection, str]:
    from desktop.services.paste import parse_paste

    variables = {kind: service.variables for kind, service in SERVICES.items() if service.variables}
    kind = next((kind for kind, names in variables.items() if names[0] in os.environ), next(iter(variables)))
    url, token = map(os.environ.get, variables[kind])
    if not (url and token and (token := parse_paste(token, kind).token)):
        raise InvalidInputError(f"{' and '.join(variables[kind])} must both be set.")
    return replace(
        SERVICES[kind].stand_in(kind), url=parse_origin(url), rules=Rules(writes=args.writes or "ask")
    ), token
