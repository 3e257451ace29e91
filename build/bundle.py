"""Freeze Casekey for the current platform, unless dist/ already holds a build of the same sources."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from build.dev import CACHE_DIRECTORY, MIN_MACOS_VERSION, ROOT, get_frozen_executable, run_command
from build.smoke import check_shared_libraries, run_smoke_tests

PUBLISHER = "The Casekey contributors"
COPYRIGHT = f"Copyright (c) {PUBLISHER}"
_BUILD_INPUTS = ("casekey.spec", "bundle.py", "icons.py", "launcher.py", "libraries.py", "macos.py", "trim.py")


def get_bundle_directory(platform: str = sys.platform) -> Path:
    return get_frozen_executable(platform).parents[2 if platform == "darwin" else 0]


def get_work_directory(platform: str = sys.platform) -> Path:
    return CACHE_DIRECTORY / "freeze" / platform


def compute_source_hash() -> str:
    """Return a hash of every input of the bundle."""
    files = [*(ROOT / "desktop").rglob("*.py"), *(ROOT / "resources").rglob("*.*"), ROOT / "uv.lock"]
    digest = hashlib.sha256(f"{sys.version} {MIN_MACOS_VERSION} {os.environ.get('MACOS_SIGNING_IDENTITY')}".encode())
    for file in sorted([*files, *(ROOT / "build" / name for name in _BUILD_INPUTS)]):
        digest.update(bytes(file.relative_to(ROOT)) + file.read_bytes())
    return digest.hexdigest()[:10]


def build_bundle() -> Path:
    """Build the bundle if it is stale, and return the path of the console executable."""
    work_directory, bundle_directory = get_work_directory(), get_bundle_directory()
    work_directory.mkdir(parents=True, exist_ok=True)
    stamp_file, source_hash = work_directory / "built-from", compute_source_hash()
    with FileLock(work_directory / "lock"):
        if not (
            get_frozen_executable().exists()
            and stamp_file.exists()
            and stamp_file.read_text(encoding="ascii") == source_hash
        ):
            stamp_file.unlink(missing_ok=True)
            new_bundle = _run_pyinstaller(work_directory) / bundle_directory.name
            if sys.platform == "linux":  # a Python built from source keeps its debugging symbols
                run_command(
                    "strip", "--strip-unneeded", *new_bundle.glob("*/libpython*"), *new_bundle.rglob("lib-dynload/*.so")
                )
                check_shared_libraries(new_bundle / "_internal")
            run_smoke_tests(new_bundle / get_frozen_executable().relative_to(bundle_directory))
            if bundle_directory.exists():
                shutil.rmtree(bundle_directory)
            bundle_directory.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(new_bundle, bundle_directory)
            stamp_file.write_text(source_hash, encoding="ascii")
    return get_frozen_executable()


def _run_pyinstaller(work_directory: Path) -> Path:
    print("Freezing Casekey. This takes a few minutes.", flush=True)
    command = [sys.executable, "-m", "PyInstaller", "--noconfirm", "--log-level=WARN", "build/casekey.spec"]
    command += [f"--distpath={work_directory / 'made'}", f"--workpath={work_directory}", "--clean"]
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = {**os.environ, "PYINSTALLER_CONFIG_DIR": cache_directory}
        environment["PYINSTALLER_STRICT_BUNDLE_CODESIGN_ERROR"] = "1"  # otherwise a signing failure is only a warning
        result = subprocess.run(command, cwd=ROOT, env=environment, stderr=subprocess.PIPE, errors="replace")
    print(result.stderr, file=sys.stderr, end="")
    # A missing library is only a warning. On Linux it also occurs for plugins that build/trim.py removes (GTK's).
    if result.returncode or (sys.platform != "linux" and "Library not found" in result.stderr):
        raise SystemExit("PyInstaller failed.")
    return work_directory / "made"


if __name__ == "__main__":
    print(build_bundle())
