"""The official conformance suite against the local endpoint. Not part of the normal run: name this file to pytest.

The suite cannot send a key, so a small loopback proxy adds one. None of its scenarios covers revision 2026-07-28.
"""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.node_tools import NODE_PROJECT_DIRECTORY, ensure_node_packages, run_local_endpoint

RIG = Path(__file__).parent
SUITE = NODE_PROJECT_DIRECTORY / "node_modules/@modelcontextprotocol/conformance/dist/index.js"
# The other 26 need capabilities that Casekey does not declare (9), the suite's own tools and prompts (11),
# questions to the client (4) or a session id (2).
SCENARIOS = ["server-initialize", "ping", "tools-list", "prompts-list", "tools-call-error", "dns-rebinding-protection"]


@pytest.fixture(params=["kosmos", "obscura"])
def address(request, home, connect):
    ensure_node_packages()
    with run_local_endpoint(home, connect(request.param)) as entry:
        command = ["node", RIG / "proxy.mjs", json.dumps(entry)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
            yield proxy.stdout.readline().strip()


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(address, scenario, tmp_path):
    command = ["node", SUITE, "server", "--url", address, "--scenario", scenario, "--output-dir", tmp_path]
    subprocess.run(command, cwd=tmp_path, check=True)
    [report] = tmp_path.rglob("checks.json")
    assert {check["status"] for check in json.loads(report.read_bytes())} == {"SUCCESS"}
