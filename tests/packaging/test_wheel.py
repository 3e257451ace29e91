"""The sample runs from a standard pip installation outside the checkout."""

import shutil
import subprocess
import sys

import pytest

from build.dev import ROOT, VENV_BIN_NAME, find_uv

pytestmark = [pytest.mark.timeout(900), pytest.mark.packaging]


@pytest.fixture(autouse=True)
def use_current_python(monkeypatch):
    """Make uv use the interpreter under test instead of the one in .python-version."""
    monkeypatch.setenv("UV_PYTHON", sys.executable)


def check_sample_after_installing(source, directory, *options):
    uv, bin_directory = find_uv(), directory / "environment" / VENV_BIN_NAME
    subprocess.run([uv, "venv", "--quiet", bin_directory.parent], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", bin_directory.parent, *options, source], check=True)
    result = subprocess.run([bin_directory / "casekey", "sample", "--headless"], cwd=directory, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert b"Claude can see 14 open matters" in result.stdout
    assert b"Kosmos now refuses the token" in result.stdout


def test_sample_runs_from_wheel_built_from_sdist(tmp_path):
    subprocess.run([find_uv(), "build", "--quiet", "--out-dir", tmp_path], cwd=ROOT, check=True)
    [wheel] = tmp_path.glob("*.whl")
    check_sample_after_installing(wheel, tmp_path)


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="needs a git checkout")
def test_sample_runs_from_git_url_install(tmp_path):
    check_sample_after_installing(f"git+{ROOT.as_uri()}", tmp_path)


def test_sample_runs_with_minimum_dependency_versions(tmp_path):
    constraints_file = tmp_path / "oldest.txt"
    command = [
        find_uv(),
        "pip",
        "compile",
        "--quiet",
        "--resolution=lowest-direct",
        "-o",
        constraints_file,
        "pyproject.toml",
    ]
    subprocess.run(command, cwd=ROOT, check=True)
    check_sample_after_installing(ROOT, tmp_path, f"--constraints={constraints_file}")
