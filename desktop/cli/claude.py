"""Commands for Claude's configuration file: repair, undo and snippet."""

from argparse import Namespace

from desktop.cli.terminal import print_error, print_line, prompt_for_confirmation
from desktop.facade import registration
from desktop.facade.legacy_entries import plan_bypass_removal
from desktop.facade.registration import ApplyResult, Plan
from desktop.facade.types import INSTRUCTIONS_BY_HOST, AppEnvironment


def run_repair_command(home: AppEnvironment, args: Namespace) -> int:
    home = resolve_command_home(home, args)
    if not args.dry_run:
        if registration.prepare_repair(home):
            print_line(
                "Casekey's settings were recovered. Check them with “casekey access”, then run “casekey resume”."
            )
        if args.forget_lost:
            registration.dismiss_lost_servers(home)
    if args.remove_old_entries:
        return _confirm_and_apply_plan(home, plan_bypass_removal(home), args.dry_run)
    return _confirm_and_apply_plan(
        home, registration.plan_restore(home) if args.restore else registration.plan_repair(home), args.dry_run
    )


def run_undo_command(home: AppEnvironment, args: Namespace) -> int:
    return _confirm_and_apply_plan(home, registration.plan_undo(resolve_command_home(home, args)), args.dry_run)


def run_snippet_command(home: AppEnvironment, args: Namespace) -> None:
    print_line(registration.build_host_snippet(home, args.name, args.host))
    print_line(INSTRUCTIONS_BY_HOST[args.host], error=True)


def resolve_command_home(home: AppEnvironment, args: Namespace) -> AppEnvironment:
    return registration.copy_for_dry_run(home, args.claude_config) if args.dry_run else home


def print_plan(plan: Plan) -> None:
    print_line(f"{plan.summary}\n\n{plan.diff}".strip())


def report_apply_result(result: ApplyResult) -> int:
    for failure in result.failures.values():
        print_error(failure)
    if result.pending:
        print_line(
            "Claude is open, and would overwrite the change. Quit it completely: the Casekey app then finishes by "
            "itself, or run “casekey repair”."
        )
    return int(bool(result.failures))


def _confirm_and_apply_plan(home: AppEnvironment, plan: Plan, dry_run: bool) -> int:
    print_plan(plan)
    if dry_run:
        return 0
    if not plan.is_empty and not prompt_for_confirmation("Go ahead?"):
        return 1
    return report_apply_result(registration.apply_plan(home, plan))
