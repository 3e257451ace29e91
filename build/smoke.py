"""Smoke tests of the frozen executables, since PyInstaller reports most defects only as warnings."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from desktop.core.claude.entry import get_host_environment
from desktop.core.network.proxy_script import RUN_ARGUMENT
from desktop.sample_home import create_sample_home

TIMEOUT_SECONDS = 180


def check_shared_libraries(library_directory: Path) -> None:
    """Exit if a Linux shared object under `library_directory` needs a library or symbol version that is missing."""
    shared_objects = sorted(file for file in library_directory.rglob("*.so*") if not file.is_symlink())
    environment = {**os.environ, "LD_LIBRARY_PATH": str(library_directory), "LC_ALL": "C"}  # as the bootloader sets it
    result = subprocess.run(["ldd", *shared_objects], env=environment, capture_output=True, encoding="utf-8")
    if errors := {line.strip() for line in (result.stdout + result.stderr).splitlines() if "not found" in line}:
        raise SystemExit("The bundle has unresolved shared libraries:\n" + "\n".join(sorted(errors)))


def run_smoke_tests(casekey: Path) -> None:
    environment = get_host_environment()
    if sys.platform == "win32":  # no DLL may come from the build's own Python
        environment["PATH"] = str(Path(os.environ["SYSTEMROOT"]) / "System32")
    with tempfile.TemporaryDirectory(prefix="ck", ignore_cleanup_errors=True) as temp_directory:
        command = [str(casekey), "sample", "--headless"]
        result = subprocess.run(
            command, cwd=temp_directory, env=environment, capture_output=True, timeout=TIMEOUT_SECONDS
        )
        if result.returncode:
            raise SystemExit(f"The frozen sample failed:\n{result.stderr.decode(errors='replace')}")
        app = casekey.with_name("casekey-app.exe") if sys.platform == "win32" else casekey
        for program in {casekey, app}:
            _check_proxy_script(program, Path(temp_directory) / "proxy.pac", environment)
        _check_single_instance(
            app,
            create_sample_home(Path(temp_directory)).state_directory,
            {**environment, "QT_QPA_PLATFORM": "offscreen"},
        )


def _check_proxy_script(program: Path, script: Path, environment: dict[str, str]) -> None:
    script.write_text('function FindProxyForURL(url, host) { return "PROXY " + host + ":1"; }', encoding="ascii")
    request = json.dumps([str(script), "https://kosmos.test", "", TIMEOUT_SECONDS]).encode()
    result = subprocess.run([program, RUN_ARGUMENT], input=request, env=environment, capture_output=True)
    if b"PROXY kosmos.test:1" not in result.stdout:
        raise SystemExit(
            f"{program.name} ran no proxy script:\n{(result.stdout + result.stderr).decode(errors='replace')}"
        )


def _check_single_instance(app: Path, state_directory: Path, environment: dict[str, str]) -> None:
    """Launch `app` twice, and exit unless one process returns 0 and the other keeps running."""
    processes = [
        subprocess.Popen([app, "--home", state_directory], cwd=state_directory, env=environment) for _ in range(2)
    ]
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while all(process.poll() is None for process in processes) and time.monotonic() < deadline:
            time.sleep(0.1)
        time.sleep(3)  # lets the primary instance build its window
        if (exit_codes := {process.poll() for process in processes}) != {0, None}:
            raise SystemExit(f"The frozen app failed: its two launches gave {exit_codes}.")
    finally:
        for process in processes:
            process.kill()
            process.wait()
