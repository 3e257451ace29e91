"""Parsing of setups from configuration files, variable lists and commands.

A secret is accepted only under a service's variable name, or in the same entry or command as that service's URL.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from desktop.core.errors import InvalidInputError
from desktop.services.interface.service import Service
from desktop.services.paste.launch import BEARER_OPTION, BEARER_VARIABLE, Launch, parse_launch
from desktop.services.paste.setup import (
    PastedConnection,
    Setup,
    build_ambiguity_error,
    build_endpoint_pattern,
    find_endpoint_service,
    format_service_names,
    get_token_lengths,
)
from desktop.services.registry import SERVICES

_MAX_INVALID_OBJECT_COUNT = 100  # each costs a pass over the text

_MEMBER = re.compile(r"""["'] ?: ?["'\[{]""")
_COMMAND = re.compile(
    r"\bclaude\smcp\sadd\s|\b(?:mcp-remote|mcp-proxy|supergateway)(?:[@:][\w.-]{1,30})?\s|\bcurl\s", re.IGNORECASE
)
_JSON_STRING = r'"(?:[^"\\]|\\.)*+"'
_LAUNCH_MEMBER = re.compile(rf'"(?:command|args)" ?:\s?\[?(?:[\s,]*+{_JSON_STRING}(?! ?:))*+', re.DOTALL)
_KEY_IN_COMMAND = re.compile(
    rf"""(?:authorization(?: ?: ?|["']? ["'](?=bearer))(?:bearer)?|{BEARER_OPTION}[= ]\\*["'])([^"'\\]*)(\\*["'])?"""
    rf"""|{BEARER_OPTION}[= ]([^\s"']+)""",
    re.IGNORECASE,
)
_SECRET_VARIABLE = re.compile(r"\w_(?:TOKEN|KEY|SECRET|PASSWORD) ?[:=]")
_VALUE = r"""(?:"([^"]*)"|'([^']*)'|(?:\n(?=[^\s=:]+$|http))?([^\s;]*)(?=(?:\n([\w-]+)$)?))"""


def is_config_block(text: str) -> bool:
    """Return whether `text` is configuration, in which an unlabelled secret may belong to any service."""
    return any(pattern.search(text) for pattern in (_MEMBER, _COMMAND, _SECRET_VARIABLE))


def find_setups(text: str) -> list[Setup]:
    text = re.sub(r"(?m)^(?:#|// ).*\n?", "", text)
    unwrapped = text.replace("\n", "")
    entries = _parse_json_entries(unwrapped)
    if entries:  # their command lines are already parsed, with JSON escapes decoded
        text = _LAUNCH_MEMBER.sub("", text)
    members = [setup for service in SERVICES.values() for setup in _iter_member_setups(unwrapped, service)]
    variables = [setup for service in SERVICES.values() for setup in _iter_variable_setups(text, service)]
    return [*members, *entries, *_iter_command_setups(text), *variables]


def parse_config_entry(entry: object) -> PastedConnection | None:
    """Parse a Claude config `entry` that runs a service's script or uses its server. Invalid fields are None."""
    if not isinstance(entry, dict):
        return None
    launch = parse_launch(entry)
    setups = [*_iter_script_setups(launch), *(setup for setup in _list_remote_setups("", launch) if not setup.sign_in)]
    if not setups or "--from-env" in launch.arguments:  # Casekey's own entry
        return None
    pasted = PastedConnection(setups[0].kind)
    with suppress(InvalidInputError):
        pasted = replace(setups[0], token=None).validate_fields()
    with suppress(InvalidInputError):
        pasted = replace(pasted, token=replace(setups[0], url=None).validate_fields().token)
    return pasted


def _build_variable_pattern(service: Service) -> str:
    return "|".join(map(re.escape, (service.paste.address_variable, *service.paste.token_variables)))


def _iter_member_setups(text: str, service: Service) -> Iterator[Setup]:
    """Yield setups from a script's variables, matched by name so that missing braces and commas are tolerated."""
    if not service.paste.has_script:
        return
    members = list(re.finditer(rf"""(?i)["']({_build_variable_pattern(service)})["'] ?: ?["']([^"']*)(["']?)""", text))
    starts = [0] + [member.end() for member in members]
    groups: list[list[tuple[str, str]]] = []
    for member, previous_end in zip(members, starts, strict=False):
        if not groups or re.search(r": ?\{", text[previous_end : member.start()]):
            groups.append([])
        name, value, closing_quote = member.groups()
        if not closing_quote and name.upper() == service.paste.address_variable:
            raise InvalidInputError("The address is cut short.", "Copy the whole block again.")
        with suppress(ValueError):
            value = json.loads(f'"{value}"')
        groups[-1].append((name, value))
    for group in groups:
        yield from _pair_variables(service, group)


def _iter_variable_setups(text: str, service: Service) -> Iterator[Setup]:
    if not service.paste.address_variable:
        return
    assignments = []
    for name, double_quoted, single_quoted, unquoted, next_line in re.findall(
        rf"(?im)\b({_build_variable_pattern(service)}) ?[:=] ?{_VALUE}", text
    ):
        if name.upper() != service.paste.address_variable and len(unquoted + next_line) in get_token_lengths(
            service.kind
        ):
            unquoted += next_line
        assignments.append((name, (double_quoted or single_quoted or unquoted.strip("\"'`,")).replace("\n", "")))
    yield from _pair_variables(service, assignments)


def _pair_variables(service: Service, values: list[tuple[str, str]]) -> Iterator[Setup]:
    urls = {value for name, value in values if name.upper() == service.paste.address_variable}
    tokens = {value for name, value in values if name.upper() != service.paste.address_variable}
    if values:
        yield Setup(service.kind, min(urls, default=None), min(tokens, default=None))
    # A second value conflicts with the first; the conflict is reported if this kind is selected.
    if len(urls) > 1 or len(tokens) > 1:
        yield Setup(service.kind, max(urls, default=None), max(tokens, default=None))


def _parse_json_entries(text: str) -> list[Setup]:
    """Return the setups in each valid JSON object of `text`, even if the surrounding text is invalid."""
    setups: list[Setup] = []

    def visit_object(members: list[tuple[str, Any]]) -> dict[str, Any]:
        for name, value in members:
            if isinstance(value, dict):
                setups.extend(_list_entry_setups(name, value))
        return dict(members)

    decoder = json.JSONDecoder(object_pairs_hook=visit_object, strict=False, parse_int=str)
    text = re.sub(r", ?(?=[}\]])", "", f"{{{text}}}")
    parsed_end = failure_count = 0
    for start in re.finditer(r'(?:"([^"]{1,64})" ?: ?)?(\{)(?= ?")', text):
        if start.start(2) < parsed_end:
            continue
        try:
            value, parsed_end = decoder.raw_decode(text, start.start(2))
            setups.extend(_list_entry_setups(start[1] or "", value))
        except ValueError, RecursionError:
            failure_count += 1
            if failure_count > _MAX_INVALID_OBJECT_COUNT:
                raise InvalidInputError(
                    "That text is too damaged to read.", f"Paste only the part for {format_service_names()}."
                ) from None
    return setups


def _list_entry_setups(name: str, entry: dict[Any, Any]) -> list[Setup]:
    launch = parse_launch(entry)
    return [*(_iter_script_setups(launch) if launch.assigned_variables else ()), *_list_remote_setups(name, launch)]


def _iter_script_setups(launch: Launch) -> Iterator[Setup]:
    for service in SERVICES.values():
        url = launch.variables.get(service.paste.address_variable)
        tokens = [launch.variables[name] for name in service.paste.token_variables if name in launch.variables]
        if service.paste.has_script and url is not None and tokens:
            yield Setup(service.kind, url, tokens[0])


def _list_remote_setups(name: str, launch: Launch) -> list[Setup]:
    return [setup for url, token in launch.remotes if (setup := _build_remote_setup(name, url, token))]


def _iter_command_setups(text: str) -> Iterator[Setup]:
    text = re.sub(r"[\\^`]\n", " ", text)
    paths = "|".join(filter(None, (build_endpoint_pattern(service) for service in SERVICES.values())))
    endpoint = re.compile(rf"https?://[^/\s]+(?:{paths})(?![a-z0-9])/?", re.IGNORECASE)
    starts = [0, *(command.start() for command in _COMMAND.finditer(text)), len(text)]
    for previous, start, end in zip(starts, starts[1:], starts[2:], strict=False):
        line_prefix = text[previous:start].rpartition("\n")[2]  # may contain the server's name and variables
        command = re.split(r'\{\s?"', text[start:end], maxsplit=1)[0]
        unwrapped = command.replace("\n", "")
        url = endpoint.search(command) or endpoint.search(unwrapped)
        if not url:
            continue
        # Without a closing quote, the key is truncated.
        keys = [
            unquoted or (key if closing_quote else f"{key}...")
            for key, closing_quote, unquoted in _KEY_IN_COMMAND.findall(unwrapped)
        ]
        if not keys and command.startswith("mcp-proxy"):
            keys = re.findall(rf"""\b{BEARER_VARIABLE}=\\*["']?([^\s"'\\;&]*)""", line_prefix)
        # Lines after the last quoted argument are the rest of a message, such as its signature.
        command_end = command.find("\n", max(command.rfind('"'), command.rfind("'"), 0))
        command_text = (command if command_end < 0 else command[:command_end]).replace("\n", "")
        hosts = re.findall(r"://([\w.:\[\]-]+)", f"{url[0]} {command_text}".lower())
        if keys and len(set(hosts)) > 1:
            raise build_ambiguity_error("a command with more than one address")
        name = line_prefix + unwrapped.partition("://")[0]
        for token in keys or [None]:
            if setup := _build_remote_setup(name, url[0], token):
                yield setup


def _build_remote_setup(name: str, url: str, token: str | None) -> Setup | None:
    if not (service := find_endpoint_service(url, name)):
        return None
    is_named = service.kind in f"{name} {url}".lower()
    if service.paste.endpoint == "/mcp" and not is_named:  # many unrelated servers use this path
        return None
    if service.paste.supports_oauth:
        return Setup(service.kind, url, sign_in=True)
    return Setup(service.kind, url, token, is_kind_certain=is_named)
