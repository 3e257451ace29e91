import json
from dataclasses import replace

import pytest

from desktop.core.claude.desktop import ClaudeDesktop
from desktop.core.claude.entry import build_server_entry
from desktop.core.claude.machine import Machine, Process


class FakeClaudeInstall:
    """A temporary machine with a Claude data directory. `is_running` simulates Claude's process."""

    def __init__(self, directory):
        self.directory = directory
        self.state_directory = directory / ".casekey"
        self.is_running = False
        claude = Process(1, "/usr/lib/claude-desktop/claude-desktop")
        self.machine = replace(Machine.from_directory(directory), processes=lambda: [claude] if self.is_running else [])
        self.machine.data_directory.mkdir(parents=True)
        self.file = self.claude.locate().file

    @property
    def claude(self):
        """A new instance on each access, as after a restart of Casekey."""
        return ClaudeDesktop(self.state_directory, machine=self.machine)

    @property
    def servers(self):
        return json.loads(self.file.read_text(encoding="utf-8")).get("mcpServers", {})

    def write_config(self, servers=None, **settings):
        content = settings if servers is None else {"mcpServers": servers, **settings}
        self.file.write_text(json.dumps(content, indent=2), encoding="utf-8")

    def build_entries(self, *names):
        return {name: build_server_entry(name, self.state_directory) for name in names}

    def apply_entries(self, *names, **options):
        return self.claude.apply(self.claude.plan(self.build_entries(*names), **options))

    def list_backups(self, kind):
        return sorted(self.state_directory.rglob(f"*-{kind}.json"))

    def read_stored_text(self):
        """Return the concatenated text of every file in `state_directory`."""
        return "".join(file.read_text(encoding="utf-8") for file in self.state_directory.rglob("*") if file.is_file())


@pytest.fixture
def claude_install(tmp_path):
    return FakeClaudeInstall(tmp_path)


@pytest.fixture
def create_claude_install(tmp_path_factory):
    return lambda: FakeClaudeInstall(tmp_path_factory.mktemp("desk"))
