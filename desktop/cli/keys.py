"""The keys command."""

from argparse import Namespace

from desktop.cli.terminal import format_timestamp, print_line
from desktop.facade.endpoint import get_endpoint_url, issue_key, revoke_key
from desktop.facade.preferences import read_settings
from desktop.facade.types import AppEnvironment, Connection, InvalidInputError


def run_keys_command(home: AppEnvironment, args: Namespace) -> None:
    settings = read_settings(home)
    connections = (
        list(settings.connections.values()) if args.connection is None else [settings.connection(args.connection)]
    )
    if args.verb == "list":
        _print_keys(connections)
    elif args.verb == "issue":
        _issue_and_print_key(home, _require_single_connection(connections), args.key, args.read_only)
    else:
        revoke_key(home, _require_single_connection(connections).name, args.key)
        print_line("The key is revoked. Its next call will be refused.")


def _require_single_connection(connections: list[Connection]) -> Connection:
    if not connections:
        raise InvalidInputError("Nothing is connected yet.", "Open Casekey to set up a connection.")
    if len(connections) > 1:
        names = ", ".join(connection.name for connection in connections)
        raise InvalidInputError("There are several connections.", f"Add --connection and one of: {names}.")
    return connections[0]


def _issue_and_print_key(home: AppEnvironment, connection: Connection, key_name: str, read_only: bool) -> None:
    """Print only the key to stdout, so that a script can capture it. Instructions go to stderr."""
    print_line(issue_key(home, connection.name, key_name, read_only))
    print_line("Copy this key now: it cannot be shown again.", error=True)
    if url := get_endpoint_url(home, connection):
        print_line(f"Send it as a bearer token to {url}", error=True)
    else:
        print_line(f"The local endpoint is off. Run “casekey access {connection.name} --endpoint on”.", error=True)


def _print_keys(connections: list[Connection]) -> None:
    rows = [
        (
            connection.name,
            key.name,
            "read-only" if key.read_only else "read-write",
            format_timestamp(key.created_at),
            format_timestamp(key.last_used),
        )
        for connection in connections
        for key in connection.endpoint_keys
    ]
    if not rows:
        print_line("There are no keys.")
        return
    rows.insert(0, ("Connection", "Key", "Access", "Issued", "Last used"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print_line("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
