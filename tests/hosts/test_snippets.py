import json
import sys
import tomllib
from pathlib import PureWindowsPath

import pytest

from desktop.core.claude import snippets
from desktop.core.errors import InvalidInputError
from tests.support.callers import run_casekey

PARSERS_BY_HOST = {
    "claude-desktop": lambda text: json.loads(text)["mcpServers"],
    "codex": lambda text: tomllib.loads(f'model = "a last line, not ended"{text}')["mcp_servers"],
    "gemini": lambda text: json.loads(text)["mcpServers"],
    "vscode": lambda text: json.loads(text)["servers"],
}


class FakeWindowsPath(PureWindowsPath):
    def absolute(self):
        return self


@pytest.mark.parametrize("host", PARSERS_BY_HOST)
@pytest.mark.parametrize(
    "directory", [r"C:\Users\new\Ursula O'Brien & Co", "\\\\files\\users$\\Muñoz\u3000𠮷田\\#1 [a]"]
)
def test_windows_path_round_trips(host, directory, monkeypatch):
    program = rf"{directory}\casekey.exe"
    monkeypatch.setattr(sys, "executable", program)
    text = snippets.format_snippet("kosmos-2", FakeWindowsPath(directory), host)
    entry = PARSERS_BY_HOST[host](text)["kosmos-2"]
    assert (entry["command"], entry["args"][-4:]) == (program, ["serve", "kosmos-2", "--home", directory])
    assert text.isascii()


def test_path_with_vs_code_variable_syntax_is_rejected(tmp_path):
    with pytest.raises(InvalidInputError, match="read as a variable"):
        snippets.format_snippet("kosmos", tmp_path / "${userHome}", "vscode")


@pytest.mark.parametrize("host", ["codex", "gemini", "vscode"])
def test_snippet_stdout_is_parseable(host, home, connect):
    exit_code, output, _ = run_casekey(home, "snippet", connect(), "--for", host)
    assert (exit_code, PARSERS_BY_HOST[host](output)["kosmos"]["args"][-1]) == (0, str(home.state_directory))
