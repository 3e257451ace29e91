"""Commands that grant and withdraw access: connect, rotate, pause, resume, revoke and uninstall."""

import sys
from argparse import Namespace
from contextlib import nullcontext

from desktop.cli.claude import print_plan, report_apply_result, resolve_command_home
from desktop.cli.credentials import acquire_credential, sign_in_with_browser
from desktop.cli.status import print_problem
from desktop.cli.terminal import print_error, print_line, prompt_for_confirmation
from desktop.facade import connect as setup
from desktop.facade import control
from desktop.facade.connection_test import run_connection_test
from desktop.facade.identity import IdentityAnswer, IdentityQuestion
from desktop.facade.legacy_entries import get_legacy_entry
from desktop.facade.preferences import read_settings
from desktop.facade.sites import parse_mcp_path, parse_origin
from desktop.facade.status import get_bypass_problem
from desktop.facade.types import AppEnvironment, CasekeyError
from desktop.facade.uninstall import uninstall_user_data as uninstall_casekey


def run_connect_command(home: AppEnvironment, args: Namespace) -> int:
    home = resolve_command_home(home, args)
    if notice := home.read_policy().notice:
        print_line(notice)
    url = parse_origin(args.url) if args.url else None
    credential_source = (
        nullcontext(get_legacy_entry(home, args.kind, url))
        if args.take_over
        else acquire_credential(home, args, args.kind, url)
    )
    with credential_source as credential_input:
        if credential_input.sign_in:
            validated = (setup.create_placeholder_sign_in if args.dry_run else sign_in_with_browser)(
                home, args.kind, credential_input.url
            )
        else:
            validated = setup.validate_token(
                home,
                args.kind,
                credential_input.url,
                credential_input.token,
                credential_input.path or parse_mcp_path(args.url or "", args.kind),
            )
    with setup.discard_on_failure(home, validated):
        preview = setup.preview_connection(home, validated, args.name, args.overwrite)
        print_plan(preview.plan)
        for warning in preview.warnings:
            print_line(warning, error=True)
        if args.dry_run:
            return 0
        answer = _prompt_for_identity(setup.check_identity(home, preview.name, validated), args.identity_answer)
        if not prompt_for_confirmation("Connect?"):
            raise CasekeyError("Nothing was changed.")
        apply_result = setup.create_connection(home, validated, preview, args.writes, answer)
    if report_apply_result(apply_result):
        return 1
    test_result = run_connection_test(home, preview.name)
    instruction_prefix = "Once that change is made, open" if apply_result.pending else "Open"
    print_line(
        f"\nConnected. {test_result.headline}\n{instruction_prefix} Claude and ask: {test_result.first_question}"
    )
    if validated.credential.lacks:
        print_line(validated.credential.lacks)
    return 0


def run_rotate_command(home: AppEnvironment, args: Namespace) -> None:
    connection = read_settings(home).connection(args.name)
    with acquire_credential(home, args, connection.kind, connection.url) as credential_input:
        if credential_input.sign_in:
            validated = sign_in_with_browser(home, connection.kind, connection.url)
        else:
            validated = setup.validate_replacement(home, args.name, credential_input)
    credential_label = validated.credential.noun
    with setup.discard_on_failure(home, validated):
        replacement = setup.review_replacement(home, args.name, validated)
        answer = _prompt_for_identity(replacement.identity_question, args.identity_answer)
        if replacement.is_same:
            print_line(f"That is the same {credential_label} as {connection.label} has, so nothing was replaced.")
        else:
            setup.rotate_credential(home, args.name, validated, answer)
            print_line(f"{connection.label} has the new {credential_label}.")
    print_line("\n".join(replacement.remarks))


def _prompt_for_identity(
    question: IdentityQuestion | None, flag_answer: IdentityAnswer | None
) -> IdentityAnswer | None:
    """With standard input redirected, only `flag_answer` can answer `question`."""
    if not question or question.is_answer_accepted(flag_answer):
        return flag_answer
    print_line(question.message, error=True)
    if sys.stdin.isatty() and prompt_for_confirmation(question.title):
        return "other person" if question.is_mismatch else "same person"
    hint = "If it is the same person, add --same-person. To switch to someone else, add --other-person."
    raise CasekeyError("Nothing was replaced.", "If you mean it, add --other-person." if question.is_mismatch else hint)


def run_pause_command(home: AppEnvironment, args: Namespace) -> int:
    control.set_paused(home, args.name, True)
    if bypass := get_bypass_problem(home):
        print_line("Paused, but Claude has another way in.")
        print_problem(bypass)
        return 1
    print_line("Paused. Claude has no access until you resume.")
    return 0


def run_resume_command(home: AppEnvironment, args: Namespace) -> None:
    control.set_paused(home, args.name, False)
    print_line("Resumed.")


def run_revoke_command(home: AppEnvironment, args: Namespace) -> int:
    revocations, problems = control.revoke_all(home) if args.all else ([control.revoke_connection(home, args.name)], [])
    if not (revocations or problems):
        print_line("Nothing is connected.")
        return report_apply_result(control.finish_revocations(home))
    for revocation in revocations:
        print_line(revocation.headline)
        if revocation.entry_pending:
            print_line(
                "Its entry in Claude's settings is removed once Claude has closed: by the app, or by “casekey repair”."
            )
        print_line(
            f"{revocation.remaining_steps}\n{revocation.key_page}"
            if revocation.remaining_steps
            else revocation.confirmation
        )
        problems += revocation.problems
    for problem in problems:
        print_error(problem)
    return int(bool(problems))


def run_uninstall_command(home: AppEnvironment, args: Namespace) -> int:
    if not (args.yes or prompt_for_confirmation("Revoke every connection and remove Casekey's settings?")):
        raise CasekeyError("Nothing was changed.")
    removal = uninstall_casekey(home, args.force)
    for revocation in removal.revocations:
        if revocation.remaining_steps:
            print_line(f"{revocation.remaining_steps}\n{revocation.key_page}")
    if removal.undelivered_log:
        print_line(
            f"The latest activity did not reach your firm's records. Tell IT that it is in {removal.undelivered_log}."
        )
    for problem in removal.problems:
        print_error(problem)
    if removal.problems:
        return 1
    print_line("Casekey's tokens on this computer, its entries in Claude's settings and its login item are gone.")
    if not removal.is_directory_cleared:
        print_line(f"You chose the folder {home.state_directory}, so Casekey leaves it for you to delete.")
    elif removal.kept_activity:
        print_line(f"Your activity log is kept in {home.state_directory}.")
    return 0
