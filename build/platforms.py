"""The release platforms, and the checks of each that can run on any other."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from build.dev import MIN_MACOS_VERSION, RELEASE_PYTHON, ROOT, find_uv, run_command


class Platform(NamedTuple):
    name: str
    system: str  # as sys.platform
    target: str  # as uv's --python-platform
    installer: str


PLATFORMS = (
    Platform("Windows", "win32", "x86_64-pc-windows-msvc", "Casekey-{version}-windows.exe"),
    Platform("Macs with Apple silicon", "darwin", "aarch64-apple-darwin", "Casekey-{version}-arm64.dmg"),
    Platform("Intel Macs", "darwin", "x86_64-apple-darwin", "Casekey-{version}-x86_64.dmg"),
    Platform("Debian and Ubuntu", "linux", "x86_64-manylinux_2_36", "casekey_{version}_amd64.deb"),  # Debian 12's glibc
)


def install_wheels(
    platform: Platform, target_directory: Path, *options: str, macos_version: str = MIN_MACOS_VERSION
) -> None:
    """Install the locked wheels of all groups for `platform` in `target_directory`. `options` are passed to uv."""
    uv, lock_file = find_uv(), target_directory / "pylock.toml"
    run_command(uv, "export", "--quiet", "--locked", "--all-groups", "--no-emit-project", "--output-file", lock_file)
    command = [
        uv,
        "pip",
        "install",
        "--quiet",
        "--no-build",
        f"--requirements={lock_file}",
        f"--target={target_directory}",
    ]
    command += [f"--python-platform={platform.target}", f"--python-version={RELEASE_PYTHON}", *options]
    environment = {**os.environ, "MACOSX_DEPLOYMENT_TARGET": macos_version}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, encoding="utf-8")
    if result.returncode:
        raise SystemExit(f"The locked libraries cannot be installed for {platform.name}:\n{result.stderr}")


def main() -> None:
    for platform in PLATFORMS:
        with tempfile.TemporaryDirectory() as target_directory:
            install_wheels(platform, Path(target_directory), "--dry-run")
    print("The lock file has wheels for every platform.", flush=True)
    for system in sorted({platform.system for platform in PLATFORMS}):
        # With a shared cache, each platform's run would invalidate the previous one's.
        run_command(sys.executable, "-m", "mypy", f"--platform={system}", f"--cache-dir=.mypy_cache/{system}")


if __name__ == "__main__":
    main()
