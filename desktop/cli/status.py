"""The status command."""

from argparse import Namespace

import msgspec

from desktop.cli.terminal import format_timestamp, print_line
from desktop.facade.status import Action, Problem, format_days, read_status
from desktop.facade.types import SERVICES, AppEnvironment

_COMMANDS_BY_ACTION: dict[Action, str] = {
    "set-up": f"casekey connect {next(iter(SERVICES))} --url ADDRESS",
    "resume": "casekey resume {name}",
    "replace-token": "casekey rotate {name}",
    "sign-in": "casekey rotate {name} --sign-in",
    "check-again": "casekey doctor",
    "network-settings": "casekey settings --help",
    "repair": "casekey repair",
    "restore": "casekey repair --restore",
    "remove-old-entries": "casekey repair --remove-old-entries",
    "choose-file": "casekey repair --claude-config FILE",
}


def run_status_command(home: AppEnvironment, args: Namespace) -> int:
    status = read_status(home)
    if args.json:
        print_json(status)
    else:
        print_line(status.headline)
        for connection in status.connections:
            user = f", signed in as {connection.user}" if connection.user else ""
            age = "" if connection.token_days is None else f", token {format_days(connection.token_days)} old"
            print_line(
                f"  {connection.name}: {connection.state}, {connection.url}{user}, "
                f"last used {format_timestamp(connection.last_used)}{age}"
            )
        if status.pending:
            print_line("A change to Claude's settings is pending.")
    if status.state == "not-set-up":
        print_problem(Problem("Nothing is connected.", "", "set-up"))
    elif status.state == "paused":
        print_problem(Problem("Access is paused.", "", "resume"))
    elif status.problem:
        print_problem(status.problem)
    for reminder in status.reminders:
        if reminder != status.problem:
            print_problem(reminder)
    return int(status.state != "connected")


def print_problem(problem: Problem) -> None:
    command = _COMMANDS_BY_ACTION.get(problem.action, "").format(name=problem.connection or "").strip()
    lines = [f"{problem.title} {problem.advice}".strip(), problem.details and f"Details: {problem.details}"]
    print_line("\n".join(filter(None, [*lines, command and f"Next: {command}"])), error=True)


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())
