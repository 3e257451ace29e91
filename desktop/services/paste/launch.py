"""Parsing of the command in a Claude config entry, through shells, `env` and bridges to remote servers."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from desktop.services.paste.setup import MAX_TOKEN_LENGTH

# Alternatives to the header: mcp-proxy's variable and supergateway's option.
BEARER_VARIABLE, BEARER_OPTION = "API_ACCESS_TOKEN", "oauth2Bearer"

_MAX_COMMAND_LINE_LENGTH = 32_767  # Windows' limit
_MAX_NESTING_DEPTH = 4
_OPERATORS = ";&|"
# Word's autocorrection of an option's `--`.
_LONG_DASH = re.compile(r"(?<!\S)[–—](?=[A-Za-z2-]{2,20}(?:[= ]|$))")
_COMMAND_LINE = re.compile(r"\s[\"']?(?:[\w:$=-]+=[\"']?)?https?://|^(?:export |set \"?|\$env:)?\w+ ?=.*\s")
_ASSIGNMENT = re.compile(r"(?:--env=|\$env:)?(\w+)=(.*)", re.DOTALL)
_REFERENCE = re.compile(r"\$\{(?:env:)?(\w+)\}|\$(?:env:)?(\w+)|%(\w+)%")
_ADDRESS = re.compile(r"(?:--[\w-]+=)?(\w+://.*)", re.DOTALL)
_OPTION_WITH_ANOTHER_ADDRESS = re.compile(r"--(?:registry|from|proxy|[\w-]*index[\w-]*)\b")
_BEARER = re.compile(rf"(?:(?:--header[= ])?authorization ?[: ]|--{BEARER_OPTION}[= ])(.*)", re.IGNORECASE | re.DOTALL)
_INCOMPLETE_HEADER = re.compile(rf"(?:^|=)(?:authorization:?|--{BEARER_OPTION})$|[=: ]bearer$", re.IGNORECASE)


@dataclass(repr=False)
class Launch:
    arguments: list[str]
    variables: dict[str, str]
    assigned_variables: set[str] = field(default_factory=set)  # the variables that the command line itself sets
    # Each URL and the token sent to it.
    remotes: list[tuple[str, str | None]] = field(default_factory=list)


def parse_launch(entry: dict[Any, Any]) -> Launch:
    entry_arguments = entry.get("args")
    raw_arguments = [entry.get(key) for key in ("url", "serverUrl", "httpUrl", "command")]
    raw_arguments += [
        f"{key}:{value}" for key, value in _get_string_members(entry.get("headers")).items() if _BEARER.match(f"{key}:")
    ]
    raw_arguments += entry_arguments if isinstance(entry_arguments, list) else []
    arguments = [
        argument for text in raw_arguments if isinstance(text, str) for argument in _split_command_line(text.strip())
    ]
    launch = Launch(arguments, _get_string_members(entry.get("env")))
    for command in _iter_commands(arguments):
        for assignment in filter(None, map(_ASSIGNMENT.fullmatch, command)):
            launch.variables[assignment[1]] = _expand_variables(assignment[2], launch.variables)
            launch.assigned_variables.add(assignment[1])
        if address := _find_address([_expand_variables(argument, launch.variables) for argument in command]):
            launch.remotes.append((address, _find_token(command, launch.variables)))
    return launch


def _split_command_line(text: str, depth: int = 0) -> list[str]:
    """Split `text` if it is a command line passed to a shell as one argument; otherwise return it unsplit."""
    text = _LONG_DASH.sub("--", text)
    if len(text) > _MAX_COMMAND_LINE_LENGTH or depth > _MAX_NESTING_DEPTH or not _is_command_line(text, depth):
        return [text.strip("\"'")]
    lexer = shlex.shlex(re.sub(r"(\$env:\w+) = ", r"\1=", text), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return [argument for token in lexer for argument in _split_command_line(token, depth + 1)]
    except ValueError:  # unclosed quote: no shell would run it
        return []


def _is_command_line(text: str, depth: int) -> bool:
    is_one_value = re.fullmatch(r"(?i)[\w:$-]+=(?:authorization: ?)?bearer \S+", text)
    return not is_one_value and bool(_COMMAND_LINE.search(text) or (not depth and re.search(r" (?:--?\w|\$)", text)))


def _iter_commands(arguments: list[str]) -> Iterator[list[str]]:
    """Split `arguments` at operators such as `&&`, joining a header that spans several arguments."""
    command: list[str] = []
    for argument in filter(None, arguments):
        if not argument.strip(_OPERATORS):
            yield command
            command = []
        elif (
            command
            and len(command[-1]) < 100
            and _INCOMPLETE_HEADER.search(command[-1])
            and not _ADDRESS.match(argument)
        ):
            command[-1] += f" {argument}"
        else:
            command.append(argument)
    yield command


def _find_address(command: list[str]) -> str | None:
    for previous, argument in zip(["", *command], command, strict=False):
        option = argument if argument.startswith("--") else previous if "=" not in previous else ""
        if (address := _ADDRESS.fullmatch(argument)) and not _OPTION_WITH_ANOTHER_ADDRESS.match(option):
            return address[1]
    return None


def _find_token(command: list[str], variables: dict[str, str]) -> str | None:
    for argument in command:
        if bearer := _BEARER.fullmatch(_expand_variables(argument, variables)):
            return re.sub(r"(?i)^\s*bearer", "", bearer[1])
    return variables.get(BEARER_VARIABLE) if any("mcp-proxy" in argument for argument in command) else None


def _expand_variables(argument: str, variables: dict[str, str]) -> str:
    """Expand `variables` in `argument`. An unset variable is preserved, and later rejected as a placeholder."""
    return _REFERENCE.sub(
        lambda match: variables.get(match[1] or match[2] or match[3], match[0])[: 2 * MAX_TOKEN_LENGTH],
        argument,
        count=2,
    )


def _get_string_members(value: object) -> dict[str, str]:
    members = value.items() if isinstance(value, dict) else ()
    return {name: text for name, text in members if isinstance(text, str)}
