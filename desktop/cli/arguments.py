"""The argument parser for all commands and options."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from desktop import __version__
from desktop.cli.access_options import ON_OFF, add_access_options, parse_positive_integer
from desktop.facade.types import INSTRUCTIONS_BY_HOST, SERVICES, WRITE_MODES


class _RedactingParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Exit with a usage error, redacting from `message` any token that was passed as an argument by mistake."""
        super().error(re.sub(r"[\w-]{32,}", "[hidden]", message))


def _add_common_options(parser: argparse.ArgumentParser, default: object) -> None:
    parser.add_argument("--home", type=Path, default=default, metavar="DIR", help="the state folder (~/.casekey)")
    parser.add_argument(
        "--claude-config",
        type=Path,
        default=default,
        metavar="FILE",
        help="use this Claude settings file from now on",
    )


def build_parser() -> argparse.ArgumentParser:
    parser = _RedactingParser(
        prog="casekey",
        description="Connect Claude Desktop to Kosmos and Obscura. With no command, the app opens.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"casekey {__version__}")
    parser.add_argument("--background", action="store_true", help="open the app in the tray only, as at login")
    _add_common_options(parser, None)
    parser.set_defaults(run="app")
    commands = parser.add_subparsers(metavar="COMMAND")

    def add_command(name: str, handler_name: str, description: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=description, description=description, allow_abbrev=False)
        subparser.set_defaults(run=handler_name)
        _add_common_options(subparser, argparse.SUPPRESS)
        return subparser

    sample = add_command("sample", "sample", "Try Casekey on an invented practice. Nothing real is touched.")
    sample.add_argument("--headless", action="store_true", help="walk through it in the terminal")

    connect = add_command(
        "connect", "connections:run_connect_command", "Check a token from standard input, store it, and tell Claude."
    )
    connect.add_argument("kind", choices=SERVICES)
    connect.add_argument("--url", help="the service's address; with nothing pasted, Casekey leads you to a token")
    connect.add_argument("--name", help="the connection's name, if not the service's")
    connect.add_argument("--writes", choices=WRITE_MODES, help="whether Claude may change things (ask)")
    connect.add_argument("--overwrite", action="store_true", help="replace another server that has this name")
    connect.add_argument("--dry-run", action="store_true", help="only print the preview")
    _add_identity_answers(connect)
    _add_credential_sources(connect).add_argument(
        "--take-over", action="store_true", help="use the token of the old entry in Claude's file"
    )

    rotate = add_command(
        "rotate", "connections:run_rotate_command", "Check a new token from standard input, then swap it in."
    )
    rotate.add_argument("name", metavar="NAME")
    _add_identity_answers(rotate)
    _add_credential_sources(rotate)

    for name, description in (("pause", "Stop Claude's access for now."), ("resume", "Give paused access back.")):
        subparser = add_command(name, f"connections:run_{name}_command", description)
        subparser.add_argument("name", metavar="NAME", nargs="?", help="one connection; otherwise all")

    revoke = add_command(
        "revoke", "connections:run_revoke_command", "Stop access, erase the token and remove the entry."
    )
    revoke_targets = revoke.add_mutually_exclusive_group(required=True)
    revoke_targets.add_argument("name", metavar="NAME", nargs="?")
    revoke_targets.add_argument("--all", action="store_true", help="every connection")

    status = add_command("status", "status:run_status_command", "Show the state.")
    doctor = add_command(
        "doctor", "doctor:run_doctor_command", "Check everything, and say what to do. Root checks every account."
    )
    for subparser in (status, doctor):
        subparser.add_argument("--json", action="store_true", help="print JSON")
    doctor_modes = doctor.add_mutually_exclusive_group()
    doctor_modes.add_argument(
        "--offline", action="store_true", help="use no keychain or network: give the last known state"
    )
    doctor_modes.add_argument(
        "--self-test",
        action="store_const",
        dest="run",
        const="self-test",
        help="try this computer's keychain, https, server, approvals and tray, on the sample alone",
    )
    doctor.add_argument("--check", help=argparse.SUPPRESS)  # internal: the self-test runs each check in a subprocess

    repair = add_command("repair", "claude:run_repair_command", "Make Claude's file match the settings.")
    repair_modes = repair.add_mutually_exclusive_group()
    repair_modes.add_argument(
        "--restore", action="store_true", help="also bring back wiped servers, or the last good file"
    )
    repair.add_argument("--forget-lost", action="store_true", help="stop offering to bring wiped servers back")
    repair_modes.add_argument(
        "--remove-old-entries",
        action="store_true",
        help="also remove entries that reach a service with their own token",
    )
    undo = add_command("undo", "claude:run_undo_command", "Take back Casekey's last change to Claude's file.")
    for subparser in (repair, undo):
        subparser.add_argument("--dry-run", action="store_true", help="only print the preview")

    snippet = add_command(
        "snippet", "claude:run_snippet_command", "Print the configuration to paste. It holds no secret."
    )
    snippet.add_argument("name", metavar="NAME")
    snippet.add_argument("--for", dest="host", choices=INSTRUCTIONS_BY_HOST, default="claude-desktop")

    add_access_options(add_command("access", "access:run_access_command", "Show or change what Claude may do."))

    activity = add_command("activity", "activity:run_activity_command", "Show what Claude did, newest first.")
    activity.add_argument("--csv", action="store_true", help="print all of it as CSV")
    _add_activity_filters(activity)

    fleet = add_command(
        "fleet", "fleet:run_fleet_command", "Show every computer that reports to a folder, problems first."
    )
    fleet.add_argument("report_directory", type=Path, metavar="FOLDER")
    output_formats = fleet.add_mutually_exclusive_group()
    output_formats.add_argument("--json", action="store_true", help="print JSON")
    output_formats.add_argument("--csv", action="store_true", help="print their merged activity as CSV")
    _add_activity_filters(fleet)
    fleet.add_argument("--computer", metavar="NAME", help="only this computer")
    fleet.add_argument("--user", metavar="NAME", help="only this person, by sign-in name")

    report = add_command("report", "report:run_report_command", "Write a page on how AI was used in one matter.")
    report.add_argument("--matter", type=parse_positive_integer, metavar="ID", required=True, help="the matter")
    report.add_argument("--output", type=Path, metavar="FILE", required=True, help="the HTML file to write")
    report.add_argument("--fleet", type=Path, metavar="FOLDER", help="use every computer's activity, from this folder")
    report.add_argument("--connection", metavar="NAME", help="only this connection")

    policy = add_command(
        "policy", "policy:run_policy_command", "Check a draft policy, show the one in force, or export a draft."
    )
    policy.add_argument("verb", choices=("check", "show", "export"))
    policy.add_argument("file", type=Path, metavar="FILE", nargs="?", help="the draft: JSON, .reg or .mobileconfig")
    policy.add_argument("--person", metavar="NAME", help="with check or show: give the limits for this OS account")
    policy.add_argument(
        "--as", dest="file_format", choices=("reg", "mobileconfig", "json"), help="with export: the format"
    )
    policy.add_argument("--output", type=Path, metavar="FILE", help="with export: write here, not to standard output")

    keys = add_command("keys", "keys:run_keys_command", "Manage keys for the local HTTP endpoint.")
    keys.add_argument("verb", choices=("issue", "list", "revoke"))
    keys.add_argument("key", metavar="KEY", nargs="?", help="the key's name")
    keys.add_argument("--connection", metavar="NAME", help="needed when there are several")
    keys.add_argument("--read-only", action="store_true", help="the new key may not change anything")

    settings = add_command(
        "settings", "settings:run_settings_command", "Show or change the proxy, certificate and other settings."
    )
    settings.add_argument("--proxy", metavar="URL", help="a proxy, a proxy script, or “direct”; empty for the system's")
    settings.add_argument("--proxy-user", metavar="NAME", help="its password comes from standard input; empty for none")
    settings.add_argument("--ca-file", metavar="FILE", help="the firm's own certificate authority; empty for none")
    settings.add_argument(
        "--retention-days", type=parse_positive_integer, metavar="N", help="how long activity is kept"
    )
    settings.add_argument("--start-at-login", choices=ON_OFF)

    uninstall = add_command(
        "uninstall", "connections:run_uninstall_command", "Revoke everything and remove all but the activity log."
    )
    uninstall.add_argument("--yes", action="store_true", help="do not ask")
    uninstall.add_argument("--force", action="store_true", help="go on even if Claude is open")

    serve = add_command("serve", "serve", "Run the MCP server. Claude starts this by itself.")
    source = serve.add_mutually_exclusive_group(required=True)
    source.add_argument("name", metavar="NAME", nargs="?")
    source.add_argument("--from-env", action="store_true", help="use KOSMOS_URL and KOSMOS_TOKEN, with no keychain")
    serve.add_argument("--writes", choices=WRITE_MODES, help="with --from-env (ask)")
    serve.add_argument("--http", action="store_true", help="serve the local endpoint; the app starts this by itself")
    return parser


def _add_activity_filters(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--connection", metavar="NAME", help="only this connection")
    parser.add_argument("--matter", type=parse_positive_integer, metavar="ID", help="only this matter")
    parser.add_argument("--days", type=parse_positive_integer, metavar="N", help="only the last N days")


def _add_identity_answers(parser: argparse.ArgumentParser) -> None:
    answers = parser.add_mutually_exclusive_group()
    for answer, description in (
        ("other person", "replace the connection's token or sign-in with someone else's"),
        ("same person", "confirm that the new one is the same person's, where the service does not show that"),
    ):
        flag = f"--{answer.replace(' ', '-')}"
        answers.add_argument(flag, action="store_const", const=answer, dest="identity_answer", help=description)


def _add_credential_sources(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    sources = parser.add_mutually_exclusive_group()
    sources.add_argument("--sign-in", action="store_true", help="sign in to Kosmos with the browser")
    sources.add_argument("--companion", type=Path, metavar="FILE", help="use the LibreOffice companion's .oxt")
    return sources


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    args = parser.parse_args(argv)
    if args.run == "serve" and (args.http if args.from_env else args.writes):
        parser.error("--writes goes with --from-env, and --http with NAME")
    if args.run == "self-test" and args.claude_config:
        parser.error("--self-test does not use Claude's settings file")
    if args.run == "keys:run_keys_command" and args.verb != "list" and not args.key:
        parser.error(f"keys {args.verb} needs the key's name")
    if args.run == "policy:run_policy_command":
        if (args.verb == "show") == bool(args.file):
            parser.error("policy check and policy export need a FILE, and policy show takes none")
        if (args.verb == "export") != bool(args.file_format) or (args.output and not args.file_format):
            parser.error("policy export needs --as, and only it takes --as and --output")
    if args.run == "connections:run_connect_command":
        service = SERVICES[args.kind]
        if (args.sign_in and not service.sign_in) or (args.companion and not service.companion):
            parser.error(f"{'--sign-in' if args.sign_in else '--companion'} is not for {service.label}")
    return args
