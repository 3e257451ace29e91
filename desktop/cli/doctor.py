"""The doctor command."""

from argparse import Namespace

from desktop.cli.status import print_json, print_problem
from desktop.cli.terminal import print_line
from desktop.facade.diagnosis import run_diagnosis
from desktop.facade.doctor import format_check_lines, format_report
from desktop.facade.types import AppEnvironment


def run_doctor_command(home: AppEnvironment, args: Namespace) -> int:
    result = run_diagnosis(home, args.offline)
    if args.json:
        print_json(result)
    else:
        print_line(format_report(home, result.checks))
        for account in result.accounts:
            print_line("\n".join([f"\nAccount {account.user}:", *format_check_lines(account.checks)]))
    if problem := next((check.problem for check in result.checks if check.problem), None):
        print_problem(problem)
    return int(not result.healthy)
