"""Build an installer in dist/."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from build import bundle, linux, macos, windows, wine
from build.dev import run_command

MAX_INSTALLER_BYTES = 60_000_000


def build_installer(use_wine: bool = False) -> Path:
    if use_wine and sys.platform != "win32":
        wine.set_up_wine()
        run_command(*wine.build_python_command("-m", "build.bundle"))
        installer = windows.make_installer()
    else:
        bundle.build_bundle()
        builders: dict[str, Callable[[], Path]] = {"win32": windows.make_installer, "darwin": macos.make_installer}
        installer = builders.get(sys.platform, linux.make_installer)()
    size = installer.stat().st_size
    print(f"{installer}: {size / 1e6:.1f} MB")
    if size > MAX_INSTALLER_BYTES:
        raise SystemExit(f"That is over {MAX_INSTALLER_BYTES / 1e6:.0f} MB. See what build/trim.py can leave out.")
    return installer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="dev.py package", description=__doc__)
    parser.add_argument("--windows", action="store_true", help="make the Windows installer, through Wine")
    build_installer(parser.parse_args().windows)
