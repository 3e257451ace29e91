"""The report command."""

from argparse import Namespace

from desktop.cli.fleet import print_progress, report_unread_files
from desktop.cli.terminal import print_line
from desktop.facade.report import write_report
from desktop.facade.types import AppEnvironment


def run_report_command(home: AppEnvironment, args: Namespace) -> int:
    unread_files = write_report(home, args.matter, args.output, args.fleet, args.connection, print_progress)
    print_line(f"Saved {args.output}. Open it in a browser to read or print it.")
    return report_unread_files(unread_files)
