"""A real process that treats its settings file as Claude Desktop is reported to. Linux only.

It reads the file once, loads anything that it cannot parse as empty, and writes its memory back after
starting, on `save_settings` and when it quits. Casekey recognises it by its executable's path.

    with FakeClaude(tmp_path) as fake_claude:  # installed, not yet running; terminated on exit
        claude = ClaudeDesktop(home, machine=fake_claude.machine)
        fake_claude.start()  # or claude.launch(), then fake_claude.wait_until_started()

A Casekey that uses the real Machine sees it too, if HOME is that folder and XDG_CONFIG_HOME is unset.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

TIMEOUT_SECONDS = 60


class FakeClaude:
    def __init__(self, directory):
        from desktop.core.claude.machine import Machine  # the process itself runs without the project

        if sys.platform != "linux":
            import pytest

            pytest.skip("the stand-in Claude runs on Linux")
        self.machine = Machine.from_directory(directory)
        self.config = self.machine.data_directory / "claude_desktop_config.json"
        self._state_file = directory / "stand-in.json"
        self._launcher = directory / "usr/bin/claude-desktop"
        self._executable = directory / "usr/lib/claude-desktop/claude-desktop"
        for file in (self.config, self._launcher, self._executable):
            file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(sys.executable, self._executable)
        libraries = sysconfig.get_config_var("LIBDIR")
        variables = [f"HOME={directory}", f"PYTHONHOME={sys.base_prefix}", f"LD_LIBRARY_PATH={libraries}"]
        program = [self._executable, "-SP", __file__, self.config, self._state_file]
        self._launcher.write_text(
            f"#!/bin/sh\nexec /usr/bin/env {shlex.join(map(str, variables + program))}\n", encoding="utf-8"
        )
        self._launcher.chmod(0o755)
        self._children = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.quit()
        for child in self._children:
            child.wait()

    @property
    def is_running(self):
        try:
            return self._executable.samefile(f"/proc/{self._read_state().get('pid')}/exe")
        except OSError:
            return False

    @property
    def loaded_servers(self):
        return self._read_state()["servers"]

    def start(self):
        self._children.append(subprocess.Popen([self._launcher]))
        self.wait_until_started()

    def wait_until_started(self):
        _wait_until(lambda: self.is_running)

    def save_settings(self):
        """Make the process rewrite its config, as when the user changes a preference or switches tabs."""
        state = self._read_state()
        os.kill(state["pid"], signal.SIGUSR1)
        _wait_until(lambda: self._read_state()["saves"] > state["saves"])

    def quit(self):
        if self.is_running:
            os.kill(self._read_state()["pid"], signal.SIGTERM)
            _wait_until(lambda: not self.is_running)

    def _read_state(self):
        return json.loads(self._state_file.read_bytes()) if self._state_file.exists() else {}


def _wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        if condition():
            return
        time.sleep(0.01)
    raise TimeoutError("the stand-in Claude did not respond")


def _write_json_atomically(file, value):
    temp_file = file.with_suffix(".tmp")
    temp_file.write_text(json.dumps(value, indent=2, ensure_ascii=False), encoding="utf-8")
    temp_file.replace(file)


def _run_fake_claude(config, state_file):
    signals = {signal.SIGTERM, signal.SIGUSR1}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        settings = json.loads(config.read_text(encoding="utf-8"))  # a BOM is an error, as it is for Claude
        servers = list(settings.get("mcpServers", {}).keys())
    except OSError, ValueError, AttributeError:
        settings, servers = {}, []
    save_count, is_quitting = 0, False
    while True:
        save_count += 1
        settings.setdefault("preferences", {})["saves"] = save_count
        _write_json_atomically(config, settings)
        _write_json_atomically(state_file, {"pid": os.getpid(), "servers": servers, "saves": save_count})
        if is_quitting:
            return
        is_quitting = signal.sigwait(signals) == signal.SIGTERM


if __name__ == "__main__":
    _run_fake_claude(Path(sys.argv[1]), Path(sys.argv[2]))
