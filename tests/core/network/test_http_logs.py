import subprocess
import sys

import pytest

PROGRAM = """
import logging
{start}
logging.getLogger("mcp.shared").error("privileged %s", "words")
loud = logging.getLogger("httpcore")
loud.setLevel(logging.DEBUG)
loud.addHandler(logging.StreamHandler())
try:
    raise ValueError("privi" + "leged")
except ValueError:
    loud.exception("failed")
ours = logging.getLogger("desktop.sample")
ours.addHandler(logging.StreamHandler())
ours.error("our own words")
"""
STARTUP_CODE = {
    "any command": "import contextlib, desktop.main\nwith contextlib.suppress(SystemExit): desktop.main.main(['-h'])",
    "any process that makes requests": "from desktop.core.network import http; http.HttpClient('A', '', None)",
}


def capture_stderr(start):
    program = PROGRAM.format(start=start)
    return subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8", check=True).stderr


@pytest.mark.parametrize("process", STARTUP_CODE)
def test_library_logs_are_redacted(process):
    text = capture_stderr(STARTUP_CODE[process])
    assert "privileged" not in text
    assert "our own words" in text


def test_library_logs_contain_client_text_without_redaction():
    assert capture_stderr("").count("privileged") == 2
