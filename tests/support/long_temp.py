"""A pytest plugin that gives Linux a temporary directory like that of macOS: a long path through a symlink.

A Unix socket path is limited to about 100 bytes, and the macOS temporary directory uses half of them.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

MAC_TEMP_PATH = f"/var/folders/xx/{'x' * 30}/T"
MAC_RESOLVED_TEMP_PATH = f"/private{MAC_TEMP_PATH}"
EXTRA_SOCKET_PATH_BYTES = 4  # Linux's socket path limit minus that of macOS

_TEMP_ROOT_KEY = pytest.StashKey[Path]()


def pytest_configure(config):
    if sys.platform != "linux" or len(tempfile.gettempdir()) >= len(MAC_TEMP_PATH):  # as it is in xdist's workers
        return
    config.stash[_TEMP_ROOT_KEY] = temp_root = Path(tempfile.mkdtemp(prefix="casekey-tests-"))
    link = Path(f"{temp_root}/link".ljust(len(MAC_TEMP_PATH) + EXTRA_SOCKET_PATH_BYTES, "x"))
    target = Path(f"{temp_root}/real".ljust(len(MAC_RESOLVED_TEMP_PATH) + EXTRA_SOCKET_PATH_BYTES, "x"))
    target.mkdir()
    link.symlink_to(target)
    temp_root.chmod(0o755)  # some tests run programs as another user
    target.chmod(0o1777)
    os.environ["TMPDIR"] = tempfile.tempdir = str(link)


def pytest_sessionfinish(session):
    if _TEMP_ROOT_KEY in session.config.stash and not session.testsfailed:  # retained for debugging after a failure
        shutil.rmtree(session.config.stash[_TEMP_ROOT_KEY], ignore_errors=True)
