"""Run the installer's acceptance tests and then the test suite, with Windows Python under Wine.

Arguments are passed to pytest. With arguments, only the stage that they select runs.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from build import bundle, windows, wine
from build.dev import CACHE_DIRECTORY, ROOT, install_debian_packages, run_command
from build.package import build_installer

ACCEPTANCE_TEST_PATH = "tests/packaging/windows_acceptance.py"
SUITE_OPTIONS = (
    *(f"--numprocesses={os.cpu_count()}", "--dist=worksteal", "--timeout=900", "-m", "not packaging"),
    "--ignore=tests/packaging/test_platforms.py",  # requires uv, which the Windows Python lacks
)
UPGRADE_VERSION = "99.0.0"
FIRST_RELEASE_COMMIT = "8145415"  # the commit of 0.1.0
DISABLE_WMI = 'import sys; sys.modules["_wmi"] = None\n'  # 0.1.0 predates this fix for a hang: see desktop/__init__.py


def build_upgrade_installer(output_directory: Path) -> Path:
    """Build an installer that simulates a later release: UPGRADE_VERSION, and a renamed library directory."""
    shutil.rmtree(output_directory, ignore_errors=True)
    upgrade_bundle = Path(shutil.copytree(bundle.get_bundle_directory("win32"), output_directory / "casekey"))
    [libraries] = upgrade_bundle.glob("casekey-lib-*")
    name = "casekey-lib-".ljust(len(libraries.name), "9")
    libraries.rename(upgrade_bundle / name)
    for program in upgrade_bundle.glob("*.exe"):
        program.write_bytes(program.read_bytes().replace(libraries.name.encode(), name.encode()))
    return windows.make_installer(
        upgrade_bundle, UPGRADE_VERSION, output_directory, compressor="zlib"
    )  # faster than lzma


def build_first_release(output_directory: Path) -> Path:
    """Build the 0.1.0 installer from its own sources, lock file and build scripts, unless it is cached."""
    installer = output_directory / "Casekey-0.1.0-windows.exe"
    if not installer.exists():
        install_debian_packages("git", "nsis")
        shutil.rmtree(output_directory, ignore_errors=True)
        sources, libraries = output_directory / "sources", output_directory / "libraries"
        run_command("git", "clone", "--quiet", "--no-checkout", ROOT, sources)
        run_command("git", "-C", sources, "checkout", "--quiet", FIRST_RELEASE_COMMIT)
        with (sources / "desktop/__init__.py").open("a", encoding="utf-8") as package_file:
            package_file.write(DISABLE_WMI)
        wine.install_libraries(sources, libraries)
        python_path = f"PYTHONPATH={wine.to_windows_path(sources)};{wine.to_windows_path(libraries)}"
        run_command(*wine.build_python_command("-P", "-m", "build.bundle", variables=(python_path,)))
        run_command("env", "-C", sources, sys.executable, "-c", "import build.windows; build.windows.make_installer()")
        shutil.move(sources / "dist" / installer.name, installer)
    return installer


def run_pytest_in_wine(*arguments: str, variables: tuple[str, ...] = ()) -> int:
    command = wine.build_python_command("-m", "pytest", "-p", "no:cacheprovider", *arguments, variables=variables)
    wine.reset_prefix()
    wine.start_server()
    exit_code = subprocess.run([ROOT / "tests/support/desk.sh", *command], cwd=ROOT, input=b"").returncode
    wine.stop_server()  # Wine's background processes would outlive their X display
    return exit_code


def run_acceptance_tests(*arguments: str) -> int:
    installers = {
        "CASEKEY_INSTALLER": build_installer(use_wine=True),
        "CASEKEY_UPGRADE": build_upgrade_installer(CACHE_DIRECTORY / "upgrade"),
        "CASEKEY_FIRST_RELEASE": build_first_release(CACHE_DIRECTORY / "first-release"),
    }
    paths = tuple(f"{name}={wine.to_windows_path(path)}" for name, path in installers.items())
    return run_pytest_in_wine("--verbose", *arguments, variables=paths)


def main(arguments: list[str]) -> int:
    if any(argument.startswith(ACCEPTANCE_TEST_PATH) for argument in arguments):
        return run_acceptance_tests(*arguments)
    acceptance_exit_code = 0 if arguments else run_acceptance_tests(ACCEPTANCE_TEST_PATH)
    wine.set_up_wine()
    return run_pytest_in_wine(*SUITE_OPTIONS, *arguments) or acceptance_exit_code


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1:]))
