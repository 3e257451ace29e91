"""Legacy entries in Claude's config file, which contain their own token and so bypass Casekey."""

from desktop.core.claude.plan import Plan
from desktop.core.errors import CasekeyError, InvalidInputError
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Connection
from desktop.facade.registration import build_desired_entries, find_claude_file
from desktop.services.paste import PastedConnection, parse_config_entry
from desktop.services.registry import SERVICES


def find_legacy_entries(home: AppEnvironment) -> dict[str, PastedConnection]:
    """Return the entries that contain a plaintext token, by name, parsed for migration."""
    try:
        entries = home.get_claude_desktop().read_entries()
    except CasekeyError:
        return {}
    ports = [
        connection.endpoint_port for connection in home.settings.read().connections.values() if connection.endpoint_port
    ]
    endpoint_urls = {f"http://{host}:{port}" for port in ports for host in ("127.0.0.1", "localhost")}
    parsed_entries = {name: parse_config_entry(entry) for name, entry in entries.items()}
    return {
        name: parsed
        for name, parsed in parsed_entries.items()
        if parsed and parsed.token and parsed.url not in endpoint_urls
    }


def get_legacy_entry(home: AppEnvironment, kind: str, url: str | None) -> PastedConnection:
    find_claude_file(home)
    home.get_claude_desktop().read_entries()  # raises, so that a missing or corrupt config is not "no entry"
    matches = {entry for entry in find_legacy_entries(home).values() if entry.kind == kind and url in (None, entry.url)}
    if len(matches) != 1:
        quantity = "more than one" if matches else "no"
        hint = "Pick one with --url." if matches else "Leave out --take-over, and paste the token."
        raise InvalidInputError(f"Claude's file has {quantity} old {SERVICES[kind].label} entry with a token.", hint)
    return matches.pop()


def list_bypass_errors(home: AppEnvironment, connection: Connection) -> list[CasekeyError]:
    """Return an error for each legacy entry with the same kind and URL as `connection`."""
    return [
        CasekeyError(
            f"Claude can still reach {connection.service} through the older set-up “{name}”, which has its own token.",
            f"Revoke that token in {connection.service}.",
        )
        for name, entry in find_legacy_entries(home).items()
        if (entry.kind, entry.url) == (connection.kind, connection.url)
    ]


def find_bypasses(home: AppEnvironment) -> dict[str, PastedConnection]:
    """Return the legacy entries for any connected service kind. URLs are ignored: a server often has several."""
    kinds = {connection.kind for connection in home.settings.read().connections.values()}
    return {name: entry for name, entry in find_legacy_entries(home).items() if entry.kind in kinds}


def plan_bypass_removal(home: AppEnvironment) -> Plan:
    entries = find_bypasses(home)
    tokens = [entry.token for entry in entries.values() if entry.token]
    return home.get_claude_desktop().plan(build_desired_entries(home), remove=entries.keys(), secrets=tokens)
