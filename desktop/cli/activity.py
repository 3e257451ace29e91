"""The activity command."""

import io
import sys
import time
from argparse import Namespace
from typing import TextIO

from desktop.cli.terminal import format_timestamp, print_line
from desktop.facade.activity import Filter, read_activity, write_csv
from desktop.facade.types import AppEnvironment

MAX_PRINTED_ROW_COUNT = 50


def run_activity_command(home: AppEnvironment, args: Namespace) -> None:
    activity_filter = build_activity_filter(args)
    if args.csv:
        write_csv(home, activity_filter, configure_csv_stdout())
        return
    rows = read_activity(home, activity_filter, limit=MAX_PRINTED_ROW_COUNT + 1)
    for row in rows[:MAX_PRINTED_ROW_COUNT]:
        description = " ".join([*(f"matter:{matter_id}" for matter_id in row.matter_ids), *row.record_ids, row.detail])
        print_line(
            f"{format_timestamp(row.time)}  {row.connection:<14} "
            f"{row.action:<18} {row.outcome:<9} {description}".rstrip()
        )
    if len(rows) > MAX_PRINTED_ROW_COUNT:
        print_line(f"These are the latest {MAX_PRINTED_ROW_COUNT}. For all of it, add --csv.")
    elif not rows:
        print_line("Nothing yet.")


def build_activity_filter(args: Namespace) -> Filter:
    since = time.time() - args.days * 86_400 if args.days else None
    return Filter(connection=args.connection, matter_id=args.matter, since=since)


def configure_csv_stdout() -> TextIO:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(newline="")  # the CSV writer emits its own line terminators
    return sys.stdout
