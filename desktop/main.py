"""The entry point. Exit codes: 0 for success or healthy, 1 for failure or needs attention, 2 for a usage error."""

import importlib
import io
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from desktop.cli.arguments import parse_arguments
from desktop.cli.terminal import print_error
from desktop.core.errors import CasekeyError, InvalidInputError, build_internal_error
from desktop.core.network.library_logs import hide_library_logs
from desktop.core.state import diagnostics
from desktop.core.state.environment import AppEnvironment, get_default_state_directory
from desktop.sample_home import TOKENS_DIRECTORY_NAME, SampleHome, create_sample_home
from desktop.services.registry import build_service_catalog

_NON_CLI_HANDLERS = {
    "app": "start:open_app",
    "serve": "start:run_serve_command",
    "sample": "sample_command:run_sample_command",
}
_SELF_TEST_CHECKS = {
    "keychain": "facade.self_test.keychain:read_item",
    "https": "sample_command:check_https",
    "server": "sample_command:check_server",
    "approval": "sample_command:check_approval",
    "tray": "ui.tray_check:check_tray",
}
_DIAGNOSTICS_ROLES: dict[str, diagnostics.Role] = {"app": "app", "serve": "server"}


def open_home(state_directory: Path | None = None) -> AppEnvironment:
    """Open `state_directory`. Sample servers get no flag, so a tokens subdirectory marks a sample home."""
    state_directory = state_directory or get_default_state_directory()
    return (SampleHome if (state_directory / TOKENS_DIRECTORY_NAME).is_dir() else AppEnvironment)(
        state_directory, build_service_catalog()
    )


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows defaults to a legacy code page for a pipe
            stream.reconfigure(encoding="utf-8", errors="replace")
    hide_library_logs()
    args = parse_arguments(argv)
    try:
        home = open_home(args.home)
        if args.run == "self-test":  # before any access to the user's state directory
            return _run_self_test(home, args)
        is_dry_run = getattr(args, "dry_run", False)
        if not is_dry_run:
            home.settings.migrate_format()
        if args.claude_config and not is_dry_run:
            from desktop.facade.registration import choose_claude_file

            choose_claude_file(home, args.claude_config)
        return int(_import_function(_NON_CLI_HANDLERS.get(args.run, f"cli.{args.run}"))(home, args) or 0)
    except CasekeyError as error:
        print_error(error)
    except KeyboardInterrupt, EOFError:
        print("Stopped.", file=sys.stderr)
    except BrokenPipeError:
        sys.stdout = None  # the reader, such as `head`, closed the pipe
        return 0
    except Exception as error:
        if args.run != "self-test":
            diagnostics.log_event(
                args.home or get_default_state_directory(),
                _DIAGNOSTICS_ROLES.get(args.run, "command"),
                "internal error",
                error,
            )
        print_error(build_internal_error(error))
    return 1


def _import_function(reference: str) -> Any:
    """Import `reference` ("module:function") lazily, which keeps the startup of `status` and `serve` fast."""
    module_name, _, function_name = reference.partition(":")
    return getattr(importlib.import_module(f"desktop.{module_name}"), function_name)


def _run_self_test(home: AppEnvironment, args: Namespace) -> int:
    from desktop.cli.self_test import run_self_test_command
    from desktop.facade.self_test.processes import write_outcome
    from desktop.start import has_display

    if not args.check:
        return run_self_test_command(home, args, create_sample_home, has_display())
    if not isinstance(home, SampleHome):
        raise InvalidInputError("Only the self-test itself uses --check.")
    write_outcome(home.state_directory, lambda: _import_function(_SELF_TEST_CHECKS[args.check])(home))
    return 0
