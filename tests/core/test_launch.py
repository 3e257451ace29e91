import json
import os
import sys

import pytest

from desktop.core.errors import CasekeyError, InvalidInputError
from desktop.core.system.launch import open_in_browser, start_detached

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses a named pipe and xdg-open")


@pytest.fixture
def pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


@linux_only
def test_child_is_detached_without_bundle_environment(monkeypatch, pipe):
    monkeypatch.setattr(sys, "_MEIPASS", "/opt/ck/_internal", raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/ck/_internal:/opt/theirs")
    monkeypatch.setenv("QT_PLUGIN_PATH", "/opt/ck/_internal/PySide6/plugins")
    monkeypatch.setenv("_PYI_PARENT_PROCESS_LEVEL", "1")
    script = "import json, os, sys; json.dump([os.getsid(0), dict(os.environ)], open(sys.argv[1], 'w'))"
    start_detached([sys.executable, "-c", script, str(pipe)])
    session, environment = json.loads(pipe.read_bytes())
    assert session != os.getsid(0)
    assert environment["LD_LIBRARY_PATH"] == "/opt/theirs"
    assert not {"QT_PLUGIN_PATH", "_PYI_PARENT_PROCESS_LEVEL"} & environment.keys()


@linux_only
def test_url_is_passed_to_opener_verbatim(monkeypatch, pipe):
    opener = pipe.with_name("xdg-open")
    opener.write_text(f'#!/bin/sh\nprintf %s "$1" > "{pipe}"', encoding="utf-8")
    opener.chmod(0o755)
    monkeypatch.setenv("PATH", str(pipe.parent))
    open_in_browser("https://kosmos.example.com/?a=$(b)&c")
    assert pipe.read_bytes() == b"https://kosmos.example.com/?a=$(b)&c"


@pytest.mark.parametrize("url", ["file:///x", "--help", " https://a.example", "https://", "https://[", "C:\\x.exe"])
def test_non_http_urls_are_rejected(url):
    with pytest.raises(InvalidInputError):
        open_in_browser(url)


def test_missing_program_raises_casekey_error(tmp_path):
    with pytest.raises(CasekeyError, match="could not start absent"):
        start_detached([str(tmp_path / "absent")])
