"""The server entry, formatted for pasting into an MCP host's config."""

import json
import re
import shlex
import sys
from pathlib import Path

from desktop.core.claude.entry import Entry, build_server_entry
from desktop.core.errors import InvalidInputError

# Instructions per host. Displayed separately from the snippet, so that the snippet can be piped.
INSTRUCTIONS_BY_HOST = {
    "claude-desktop": "Merge this into claude_desktop_config.json (in Claude: Settings, Developer, Edit Config).",
    "claude-code": "Run this in a terminal.",
    "codex": "Add this to the end of .codex/config.toml in your home folder.",
    "gemini": "Merge this into .gemini/settings.json in your home folder.",
    "vscode": "Merge this into mcp.json (in VS Code, run the command “MCP: Open User Configuration”).",
}


def format_snippet(name: str, state_directory: Path, host: str) -> str:
    """File snippets are ASCII, so that no terminal or code page can alter a path."""
    entry = build_server_entry(name, state_directory)
    match host:
        case "claude-code":
            return _format_for_claude_code(name, entry)
        case "codex":
            return _format_for_codex(name, entry)
        case "gemini":
            # Gemini CLI expands $NAME and has no escape for it, but an unset variable's default can be "$".
            return re.sub(r"\$(?=[\w{])", "${CASEKEY_DOLLAR:-$}", _format_json("mcpServers", name, entry))
        case "vscode":
            return _format_for_vscode(name, entry)
    return _format_json("mcpServers", name, entry)


def _format_json(section: str, name: str, entry: Entry) -> str:
    return json.dumps({section: {name: entry}}, indent=2)


def _format_for_vscode(name: str, entry: Entry) -> str:
    text = _format_json("servers", name, {"type": "stdio", **entry})
    if "${" in text:
        raise InvalidInputError(
            "A folder that Casekey uses has “${” in its name, which VS Code would read as a variable.",
            "Rename that folder.",
        )
    return text


def _format_for_codex(name: str, entry: Entry) -> str:
    command, *arguments = map(_quote_for_toml, [entry["command"], *entry["args"]])
    # The leading comment makes it safe to append this to a file without a trailing newline.
    return f"# Casekey\n[mcp_servers.{name}]\ncommand = {command}\nargs = [{', '.join(arguments)}]"


def _quote_for_toml(argument: str) -> str:
    escaped = argument.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + re.sub(r"[^ -~]", lambda match: f"\\U{ord(match[0]):08X}", escaped) + '"'


def _format_for_claude_code(name: str, entry: Entry) -> str:
    quote = _quote_for_windows if sys.platform == "win32" else shlex.quote
    arguments = map(quote, [name, "--", entry["command"], *entry["args"]])
    return f"claude mcp add --transport stdio --scope user {' '.join(arguments)}"


def _quote_for_windows(argument: str) -> str:
    if re.fullmatch(r"[\w:\\/.-]+", argument):
        return argument
    if re.search(r"[$`%“”]", argument):  # expanded inside double quotes; only PowerShell can preserve these
        return "'" + re.sub(r"['‘’]", r"\g<0>\g<0>", argument) + "'"
    return f'"{argument}"'
