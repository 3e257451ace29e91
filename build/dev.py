"""Casekey's development commands. Each sets up what it needs first, from nothing but Python 3.14 or newer.

run [ARGS]        open the app on the sample practice; ARGS go to `casekey sample`
test [ARGS]       lint, every system's types and wheels, and tests; ARGS go to pytest
test --windows    the tests, the installer and its acceptance run, under Wine (Debian, as root)
package           this system's installer, into dist/
package --windows the Windows installer, through Wine (Debian, as root)
self-test         `casekey doctor --self-test` from the frozen build, into dist/self-test.txt
bench [ARGS]      the benchmarks, on the frozen build; ARGS go to them

They prefer the Python in .python-version. UV_PYTHON selects another, as in `UV_PYTHON=3.15 python3 build/dev.py test`.
"""

from __future__ import annotations  # this file runs on Python 3.8, to find a supported one or report its absence

import importlib.util
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE_DIRECTORY = ROOT / ".rig"
DIST = ROOT / "dist"
VENV_BIN_NAME = "Scripts" if sys.platform == "win32" else "bin"
UV_REQUIREMENT = "uv==0.14.1"
MIN_PYTHON = (3, 14)
# Not 3.15, for which pacparser has wheels only on Linux.
RELEASE_PYTHON = (ROOT / ".python-version").read_text(encoding="ascii").strip()
MIN_MACOS_VERSION = "14.4"  # required by the locked Qt; verified by tests/packaging/test_platforms.py
# Its "universal2" wheel holds only Apple silicon's code. Compare https://github.com/manugarg/pacparser/issues/199.
COMPILED_ON_INTEL_MACS = ("pacparser",)

QT_PACKAGES = (
    *("libglib2.0-0", "libgl1", "libegl1", "libfontconfig1", "libxkbcommon0", "libdbus-1-3", "fonts-dejavu-core"),
    *("libxcb-cursor0", "libxcb-icccm4", "libxcb-keysyms1", "libxcb-shape0", "libxkbcommon-x11-0"),
)
BUNDLE_PACKAGES = ("binutils", "libwayland-client0", "libwayland-cursor0", "libwayland-egl1")
DESKTOP_SESSION_PACKAGES = (
    *("xvfb", "xauth", "x11-utils", "openbox", "trayer", "xdotool", "xclip", "imagemagick"),
    *("dbus", "dbus-x11", "gnome-keyring"),
)
TEST_PACKAGES = (
    *("git", "debootstrap", "desktop-file-utils", "libglib2.0-bin", "openssl", "osslsigncode", "squid", "rsyslog"),
    *("dconf-cli", "dconf-gsettings-backend", "gsettings-desktop-schemas"),
)


def run_command(*command: str | Path, env: dict[str, str] | None = None) -> None:
    if exit_code := subprocess.run(command, cwd=ROOT, env=env).returncode:
        print(f"Failed with status {exit_code}: {' '.join(map(str, command))}", file=sys.stderr)
        raise SystemExit(exit_code)


def install_debian_packages(*packages: str) -> None:
    """Install the missing `packages` if that needs no password; otherwise print the command and continue."""
    if sys.platform != "linux" or not shutil.which("apt-get"):
        return
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n"]
    rows = [line.split() for line in subprocess.check_output(query, encoding="utf-8").splitlines()]
    installed = {name.rstrip(",") for row in rows if row[0] == "installed" for name in row[1:]}
    if not (missing := [name for name in packages if name not in installed]):
        return
    sudo = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if sudo and (not shutil.which("sudo") or subprocess.run([*sudo, "true"], capture_output=True).returncode):
        print(f"Some packages are missing. Run: sudo apt-get install {' '.join(missing)}", file=sys.stderr)
        return
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
    subprocess.run([*apt, "update"])  # one unreachable source need not stop the install
    run_command(*apt, "install", "--yes", "--no-install-recommends", *missing)


def find_uv() -> str:
    """Return the path of a working uv, installing one in a private virtual environment if there is none."""
    private_bin_directory = CACHE_DIRECTORY / "uv" / VENV_BIN_NAME
    for uv in (shutil.which("uv", path=private_bin_directory), shutil.which("uv")):
        if uv and subprocess.run([uv, "--version"], capture_output=True).returncode == 0:  # a shim may be broken
            return uv
    if not importlib.util.find_spec("ensurepip"):
        install_debian_packages("python3-venv")
    run_command(sys.executable, "-m", "venv", "--clear", private_bin_directory.parent)
    run_command(private_bin_directory / "python", "-m", "pip", "install", "--quiet", UV_REQUIREMENT)
    return str(private_bin_directory / "uv")


def select_python(uv: str) -> str:
    """Return the interpreter request for uv: UV_PYTHON, else RELEASE_PYTHON if available, else this interpreter."""
    if request := os.environ.get("UV_PYTHON"):
        return request
    options = ["--no-python-downloads"] if sys.platform == "linux" else []  # Linux has wheels for newer versions too
    probe = [uv, "run", "--no-project", f"--python={RELEASE_PYTHON}", *options, "python", "--version"]
    return sys.executable if subprocess.run(probe, cwd=ROOT, capture_output=True).returncode else RELEASE_PYTHON


def find_supported_python() -> Path | None:
    """Return an installed interpreter of at least MIN_PYTHON.

    A pyenv shim starts the system's Python when the version in .python-version is absent, even if a newer one is
    installed, so pyenv's versions are searched as well as PATH.
    """
    directories = [Path(directory) for directory in os.get_exec_path()]
    if pyenv_root := os.environ.get("PYENV_ROOT"):
        directories += sorted(Path(pyenv_root).glob("versions/*/bin"))
    version_check = f"import sys; sys.exit(sys.version_info < {MIN_PYTHON})"
    for directory in directories:
        for python in sorted(directory.glob("python3.[1-9][0-9]")):
            if subprocess.run([python, "-c", version_check], capture_output=True).returncode == 0:
                return python
    return None


def set_up_environment(*packages: str, include_dev_tools: bool = True) -> Path:
    """Install `packages` and sync .venv without removing anything from it. Return its bin directory."""
    install_debian_packages(*QT_PACKAGES, *packages)
    uv = find_uv()
    os.environ["UV_PYTHON"] = select_python(uv)  # inherited by every later uv command, which would read .python-version
    options = ["--all-groups" if include_dev_tools else "--no-default-groups"]
    environment = {**os.environ, "UV_PROJECT_ENVIRONMENT": str(ROOT / ".venv")}
    if sys.platform == "darwin" and platform.machine() == "x86_64":
        options += [f"--no-binary-package={name}" for name in COMPILED_ON_INTEL_MACS]
        environment |= {"ARCHFLAGS": "-arch x86_64", "MACOSX_DEPLOYMENT_TARGET": MIN_MACOS_VERSION}
    run_command(uv, "sync", "--quiet", "--locked", "--inexact", *options, env=environment)
    return ROOT / ".venv" / VENV_BIN_NAME


def main(arguments: list[str]) -> None:
    subcommand, *subcommand_arguments = arguments or [""]
    if subcommand == "run":
        run_command(
            set_up_environment(include_dev_tools=False) / "python", "-m", "desktop", "sample", *subcommand_arguments
        )
    elif subcommand == "test" and subcommand_arguments[:1] == ["--windows"]:
        run_command(
            set_up_environment(*DESKTOP_SESSION_PACKAGES) / "python",
            "-m",
            "build.acceptance",
            *subcommand_arguments[1:],
        )
    elif subcommand == "test":
        bin_directory = set_up_environment(*BUNDLE_PACKAGES, *DESKTOP_SESSION_PACKAGES, *TEST_PACKAGES)
        run_command(bin_directory / "ruff", "check")
        run_command(bin_directory / "ruff", "format", "--check")
        run_command(bin_directory / "python", "-m", "build.platforms")
        run_command(bin_directory / "lint-imports")
        run_command(bin_directory / "python", "-m", "pytest", "--numprocesses=logical", *subcommand_arguments)
    elif subcommand == "package":
        run_command(set_up_environment(*BUNDLE_PACKAGES) / "python", "-m", "build.package", *subcommand_arguments)
    elif subcommand == "self-test":
        run_command(set_up_environment(*BUNDLE_PACKAGES, *DESKTOP_SESSION_PACKAGES) / "python", "-m", "build.self_test")
    elif subcommand == "bench":
        python = set_up_environment(*BUNDLE_PACKAGES, *DESKTOP_SESSION_PACKAGES) / "python"
        run_command(python, "-m", "build.bundle")
        run_command(python, "-m", "tests.benchmarks", "--casekey", get_frozen_executable(), *subcommand_arguments)
    else:
        print(__doc__, file=sys.stderr)
        raise SystemExit(0 if subcommand in ("-h", "--help") else 2)


def get_frozen_executable(system: str = sys.platform) -> Path:
    relative_paths = {"win32": "windows/casekey/casekey.exe", "darwin": "Casekey.app/Contents/MacOS/casekey"}
    return DIST / relative_paths.get(system, "casekey/casekey")


if __name__ == "__main__":
    try:
        if sys.version_info >= MIN_PYTHON:
            main(sys.argv[1:])
        elif supported_python := find_supported_python():
            raise SystemExit(subprocess.run([supported_python, __file__, *sys.argv[1:]]).returncode)
        else:
            required_version = ".".join(map(str, MIN_PYTHON))
            raise SystemExit(f"Casekey needs Python {required_version} or newer; this is {platform.python_version()}.")
    except KeyboardInterrupt:
        raise SystemExit(130) from None
