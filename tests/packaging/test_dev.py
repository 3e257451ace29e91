"""How build/dev.py selects an interpreter."""

import os
import platform
import runpy
import subprocess
import sys

import pytest

from build import dev

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the fake programs are shell scripts")


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n", encoding="utf-8")
    path.chmod(0o755)
    return path


@pytest.fixture
def run_on_old_python(tmp_path, monkeypatch):
    """Run build/dev.py as Python 3.11, with `tmp_path/bin` as PATH, and return its exit code or message."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    write_script(tmp_path / "bin/python3.11", "exit 1")  # fails the version check

    def run_script(*arguments):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as raised:
            patch.setattr(sys, "version_info", (3, 11, 2))
            patch.setattr(sys, "argv", ["dev.py", *arguments])
            runpy.run_path(dev.__file__, run_name="__main__")
        return raised.value.code

    return run_script


def test_an_old_python_reports_the_required_version(run_on_old_python):
    assert run_on_old_python("run") == f"Casekey needs Python 3.14 or newer; this is {platform.python_version()}."


@pytest.mark.parametrize("directory", ["bin", "pyenv/versions/3.15.1/bin"])
def test_an_old_python_delegates_to_a_supported_one(run_on_old_python, tmp_path, capfd, directory):
    write_script(tmp_path / directory / "python3.15", '[ "$1" = -c ] && exit 0; echo "$@"; exit 7')
    assert run_on_old_python("test", "-x") == 7
    assert capfd.readouterr().out == f"{dev.__file__} test -x\n"


@pytest.mark.parametrize(
    ("uv_python", "probe_exit_code", "expected"),
    [("", 0, dev.RELEASE_PYTHON), ("", 2, sys.executable), ("3.15", 0, "3.15")],
    ids=["release version available", "release version unavailable", "UV_PYTHON set"],
)
def test_set_up_and_later_uv_commands_use_one_interpreter(tmp_path, monkeypatch, uv_python, probe_exit_code, expected):
    log_file = tmp_path / "requests.log"
    uv = write_script(tmp_path / "uv", f'[ "$1" = run ] && exit {probe_exit_code}; echo "$UV_PYTHON" >>"{log_file}"')
    monkeypatch.setenv("UV_PYTHON", uv_python)
    monkeypatch.setattr(dev, "find_uv", lambda: os.fspath(uv))
    monkeypatch.setattr(dev, "install_debian_packages", lambda *packages: None)
    dev.set_up_environment()
    subprocess.run([uv, "export"], check=True)
    assert log_file.read_text(encoding="utf-8").splitlines() == [expected, expected]
