"""The Node packages that Casekey is tested against: the TypeScript MCP SDK, Inspector and conformance suite."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

from desktop.core.state.endpoint import EXIT_ON_EOF_VARIABLE
from desktop.core.system.program import get_console_command
from desktop.facade.endpoint import get_endpoint_url, issue_key, set_endpoint

NODE_PROJECT_DIRECTORY = Path(__file__).parent / "node"
MIN_NODE_VERSION = 26


def get_node_version():
    """Return the major version of the Node on PATH, or 0 if there is none."""
    if not shutil.which("node"):
        return 0
    return int(subprocess.check_output(["node", "--version"])[1:].partition(b".")[0])


def ensure_node_packages(project_directory=NODE_PROJECT_DIRECTORY):
    """Install the locked packages unless they are there. Without a supported Node, skip the test, or fail it in CI."""
    npm = shutil.which("npm")
    if not npm or get_node_version() < MIN_NODE_VERSION:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs Node {MIN_NODE_VERSION} or newer, and npm")
    lock_content = (project_directory / "package-lock.json").read_bytes()
    stamp_file = project_directory / "node_modules" / ".installed-lock.json"
    with FileLock(project_directory / "install.lock"):
        if stamp_file.exists() and stamp_file.read_bytes() == lock_content:
            return
        command = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        result = subprocess.run(command, cwd=project_directory, capture_output=True, encoding="utf-8", errors="replace")
        if result.returncode:
            pytest.fail(f"npm ci failed:\n{result.stderr}")
        stamp_file.write_bytes(lock_content)


@contextmanager
def run_local_endpoint(home, name):
    """Run the local endpoint of connection `name`, and yield its URL and the headers for a key named Agent."""
    set_endpoint(home, name, True)
    headers = {"Authorization": f"Bearer {issue_key(home, name, 'Agent', True)}"}
    command = [*get_console_command(), "serve", name, "--http", "--home", home.state_directory]
    environment = {**os.environ, EXIT_ON_EOF_VARIABLE: "1"}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline(), "The endpoint did not start."
        yield {"url": get_endpoint_url(home, home.settings.read().connection(name)), "headers": headers}
