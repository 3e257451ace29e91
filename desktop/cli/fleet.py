"""The fleet command."""

import sys
from argparse import Namespace

import msgspec

from desktop.cli.activity import build_activity_filter, configure_csv_stdout
from desktop.cli.terminal import format_timestamp, print_line
from desktop.facade.fleet import Computer, FleetQuery, read_fleet, write_fleet_csv
from desktop.facade.types import AppEnvironment, InvalidInputError

HEADINGS = ("User", "Computer", "Version", "Policy", "Token", "Last seen", "Health")
MAX_COLUMN_WIDTH = 28


def run_fleet_command(home: AppEnvironment, args: Namespace) -> int:
    search = FleetQuery(build_activity_filter(args), args.user, args.computer)
    if args.csv:
        return report_unread_files(
            write_fleet_csv(args.report_directory, search, configure_csv_stdout(), print_progress)
        )
    if args.connection or args.matter is not None or args.days:
        raise InvalidInputError("--connection, --matter and --days choose activity.", "Add --csv.")
    computers = [
        computer
        for computer in read_fleet(args.report_directory)
        if search.matches_computer(computer.user, computer.computer)
    ]
    unhealthy_count = sum(bool(computer.problems) for computer in computers)
    if args.json:
        print(msgspec.json.format(msgspec.json.encode(computers, order="deterministic")).decode())
    elif computers:
        _print_table([HEADINGS, *map(_format_table_row, computers)])
        print_line(
            f"\n{len(computers):,} reporting, {unhealthy_count:,} with problems. "
            "One that has never reported is not listed."
        )
    else:
        print_line(f"No {'such ' if args.user or args.computer else ''}computer has reported to this folder.")
    return 1 if unhealthy_count or not computers else 0


def print_progress(fraction_done: float) -> None:
    if sys.stderr.isatty():
        print(f"{f'{fraction_done:.0%}' if fraction_done < 1 else '':4}", end="\r", file=sys.stderr, flush=True)


def report_unread_files(reasons_by_name: dict[str, str]) -> int:
    for name, reason in reasons_by_name.items():
        print_line(f"Not read in full: {name}: {reason}.", error=True)
    return 1 if reasons_by_name else 0


def _format_table_row(computer: Computer) -> tuple[str, ...]:
    token_age = "-" if computer.token_days is None else f"{computer.token_days} d"
    if not (state := computer.state):
        return computer.user, computer.computer, "-", "-", "-", "-", computer.health
    return (
        computer.user,
        computer.computer,
        state.version,
        state.policy or "-",
        token_age,
        format_timestamp(state.time),
        computer.health,
    )


def _print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [min(max(map(len, column)), MAX_COLUMN_WIDTH) for column in zip(*rows, strict=True)]
    for row in rows:
        print_line("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
