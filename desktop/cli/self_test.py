"""The `doctor --self-test` command."""

import signal
import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from desktop.cli.status import print_json
from desktop.cli.terminal import print_line
from desktop.facade.self_test.run import Report, build_report, run_checks
from desktop.facade.types import AppEnvironment


def run_self_test_command(
    home: AppEnvironment, args: Namespace, create_home: Callable[[Path], AppEnvironment], has_display: bool
) -> int:
    """Run the checks in homes from `create_home`. Only the policy is read from `home`."""
    print_line("Trying this computer against the invented sample. Your own settings are not touched…", error=True)
    with _stop_on_signals() as stop_event:
        result = build_report(home, list(run_checks(create_home, has_display, stop_event)))
    if args.json:
        print_json(result)
    else:
        print_line("\n".join(_format_report_lines(result)))
    return int(not result.passed)


def _format_report_lines(result: Report) -> Iterator[str]:
    yield f"Casekey {result.version} self-test, {result.time}"
    yield f"{result.system}, Python {result.python}, {'frozen build' if result.frozen else 'not a frozen build'}"
    yield f"{result.policy}\n"
    for check in result.checks:
        yield f"[{check.result}] {check.name} ({check.seconds} s): {check.message}"
        if check.details:
            yield f"    Details: {check.details}"
        if check.next_step:
            yield f"    Next: {check.next_step}"
    yield "\nThis test does not try:"
    yield from (f"  - {limitation}" for limitation in result.not_covered)
    yield f"\n{sum(check.result == 'ok' for check in result.checks)} of {len(result.checks)} checks passed."


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """Yield an event that signals set. A KeyboardInterrupt could interrupt a keychain write or the cleanup."""
    stop_event = threading.Event()
    signal_numbers = [
        getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
    ]
    previous_handlers = {
        signal_number: signal.signal(signal_number, lambda *_: stop_event.set()) for signal_number in signal_numbers
    }
    try:
        yield stop_event
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
