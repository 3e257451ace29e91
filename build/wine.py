"""Windows Python under Wine 10, kept in .rig/wine. Debian 12's own Wine is too old, so it comes from Debian 13."""

import re
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from build.dev import CACHE_DIRECTORY, RELEASE_PYTHON, ROOT, find_uv, install_debian_packages, run_command
from build.tree import APT_INSTALL, build_chroot_command, can_create_chroot, create_chroot

WINE_DIRECTORY = CACHE_DIRECTORY / "wine"
CHROOT, PREFIX = WINE_DIRECTORY / "debian", WINE_DIRECTORY / "prefix"
PYTHON = WINE_DIRECTORY / f"python-{RELEASE_PYTHON}"
SYSTEM32, REGISTRY_SNAPSHOT = PREFIX / "drive_c/windows/system32", WINE_DIRECTORY / "fresh-registry"
NSIS = PREFIX / "drive_c/Program Files (x86)/NSIS"
ICU_VERSION = "78"
BUILD_PACKAGES = ("g++-mingw-w64-x86-64-win32", "libz-mingw-w64-dev", "nsis-common", "scons")


def to_chroot_path(path: Path) -> str:
    return str("/checkout" / path.relative_to(ROOT))


def to_windows_path(path: Path) -> str:
    return "Z:" + to_chroot_path(path).replace("/", "\\")


def build_wine_command(*command: str | Path, program: str = "wine", variables: tuple[str, ...] = ()) -> list[str]:
    # The first four would open prompts. mountmgr.sys makes every file access five times as slow.
    dll_overrides = "WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe,winedbg.exe,mountmgr.sys="
    default_variables = (
        f"WINEPREFIX={to_chroot_path(PREFIX)}",
        "WINEDEBUG=-all",
        dll_overrides,
        f"PWD={to_chroot_path(ROOT)}",
    )
    return build_chroot_command(CHROOT, *default_variables, "PYTHONDONTWRITEBYTECODE=", *variables, program, *command)


def build_python_command(*arguments: str | Path, variables: tuple[str, ...] = ()) -> list[str]:
    """Return an argv for Windows Python. Only it gets conda's DLL directory: a frozen program must bundle its DLLs."""
    variables = (*variables, f"WINEPATH={to_windows_path(PYTHON / 'Library/bin')}")
    return build_wine_command(to_windows_path(PYTHON / "python.exe"), *arguments, variables=variables)


def start_server() -> None:
    """Start wineserver separately with its output discarded, since it reports leaked handles at length."""
    subprocess.run(
        build_wine_command("--persistent", program="wineserver"), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def stop_server() -> None:
    """Terminate the processes of this Wine prefix only."""
    subprocess.run(build_wine_command("--kill", program="wineserver"))  # fails if there are none
    run_command(*build_wine_command("--wait", program="wineserver"))


def reset_prefix() -> None:
    """Stop Wine and restore the registry snapshot, discarding policies, proxies, trusted certificates and tokens."""
    stop_server()
    shutil.copytree(REGISTRY_SNAPSHOT, PREFIX, dirs_exist_ok=True)


def set_up_wine() -> None:
    if not can_create_chroot():
        raise SystemExit("Building for Windows here needs Debian or Ubuntu, and root. On Windows, leave out --windows.")
    if not shutil.which("micromamba"):
        raise SystemExit("Install micromamba, which fetches Windows Python from conda-forge, then try again.")
    install_debian_packages("binutils", "binutils-mingw-w64-x86-64")
    _run_step_once(_install_wine)
    if not (PYTHON / "python.exe").exists():
        _install_conda_package(PYTHON, f"python-gil={RELEASE_PYTHON}")  # "python" also matches free-threaded builds
    install_libraries(ROOT, PYTHON / "Lib/site-packages")
    (PYTHON / "Lib/site-packages/casekey.pth").write_text(to_windows_path(ROOT), encoding="utf-8")
    _run_step_once(_adapt_wine_to_qt)
    _run_step_once(_adapt_wine_to_truststore)
    _run_step_once(_install_nsis)
    _run_step_once(_keep_fresh_registry)


def _run_step_once(step: Callable[[], None]) -> None:
    stamp_file = WINE_DIRECTORY / f"{step.__name__.lstrip('_')}.done"
    if not stamp_file.exists():
        step()
        stamp_file.touch()


def _install_wine() -> None:
    create_chroot(CHROOT, "trixie")
    with (CHROOT / "etc/apt/sources.list").open("a", encoding="ascii") as sources:
        sources.write("deb-src http://deb.debian.org/debian trixie main\n")
    enable_i386 = "dpkg --add-architecture i386; apt-get -qq update"  # the installer is 32-bit
    run_command(*build_chroot_command(CHROOT, "sh", "-ec", enable_i386))
    packages = ("wine", "wine64", "wine32:i386", "fonts-dejavu-core", *BUILD_PACKAGES)
    run_command(*build_chroot_command(CHROOT, *APT_INSTALL, *packages))
    shutil.rmtree(PREFIX, ignore_errors=True)
    run_command(*build_wine_command("--init", program="wineboot"))
    run_command(*build_wine_command("--wait", program="wineserver"))


def _install_conda_package(target_directory: Path, package: str) -> None:
    options = ("--prefix", target_directory, "--platform", "win-64", "--channel", "conda-forge")
    run_command("micromamba", "create", "-qy", *options, package)


def install_libraries(project: Path, target_directory: Path) -> None:
    """Install the Windows wheels of the lock file of `project` in `target_directory`."""
    uv, requirements_file = find_uv(), WINE_DIRECTORY / "requirements.txt"
    export_arguments = ("export", "--quiet", "--locked", "--all-groups", "--no-emit-project")
    run_command(uv, *export_arguments, "--project", project, "--output-file", requirements_file)
    platform_options = ("--python-platform", "windows", "--python-version", RELEASE_PYTHON)
    path_options = ("--target", target_directory, "--requirements", requirements_file)
    run_command(uv, "pip", "install", "--quiet", *platform_options, *path_options)


def _adapt_wine_to_qt() -> None:
    """Patch Wine's ICU and color profiles for Qt. Neither patch affects the bundle."""
    # Qt imports Windows' own icuuc.dll, which Wine lacks: forward its functions to conda-forge's ICU.
    _install_conda_package(WINE_DIRECTORY / "icu", f"icu={ICU_VERSION}")
    for name in ("icuuc", "icudt"):
        shutil.copy(WINE_DIRECTORY / f"icu/Library/bin/{name}{ICU_VERSION}.dll", SYSTEM32)
    imports = subprocess.check_output(["objdump", "-p", PYTHON / "Lib/site-packages/PySide6/Qt6Core.dll"])
    names = re.findall(r"(?i)\bucnv_\w+", imports.decode())
    exports = WINE_DIRECTORY / "icuuc.def"
    exports.write_text(
        "EXPORTS\n" + "".join(f"{symbol} = icuuc{ICU_VERSION}.{symbol}_{ICU_VERSION}\n" for symbol in names), "ascii"
    )
    run_command("x86_64-w64-mingw32-ld", "--shared", "-e", "0", "-o", SYSTEM32 / "icuuc.dll", exports)
    for profile in SYSTEM32.glob("spool/drivers/color/*.icm"):  # with one, Qt calls a function that Wine lacks
        profile.unlink()


def _adapt_wine_to_truststore() -> None:
    """Copy Wine's crypt32 to winecrypt32, to which wine_certificates.c forwards. The bundle is not affected."""
    wine_libraries = CHROOT / "usr/lib/x86_64-linux-gnu/wine"
    shutil.copy(wine_libraries / "x86_64-unix/crypt32.so", wine_libraries / "x86_64-unix/winecrypt32.so")
    for directory in (wine_libraries / "x86_64-windows", SYSTEM32):
        shutil.copy(wine_libraries / "x86_64-windows/crypt32.dll", directory / "winecrypt32.dll")
    objdump_output = subprocess.check_output(["objdump", "-p", SYSTEM32 / "winecrypt32.dll"], encoding="utf-8")
    names = re.findall(
        r"(?m)^\t\[ *\d+\].* (\w+)$", objdump_output.partition("[Ordinal/Name Pointer]")[2].split("\n\n")[0]
    )
    targets = {name: f"winecrypt32.{name}" for name in names}
    targets |= {
        "CertCreateCertificateChainEngine": "create_engine",
        "CertVerifyCertificateChainPolicy": "verify_policy",
    }
    exports = WINE_DIRECTORY / "crypt32.def"
    exports.write_text("EXPORTS\n" + "".join(f"{name} = {target}\n" for name, target in targets.items()), "ascii")
    output_path = to_chroot_path(SYSTEM32 / "crypt32.dll")
    files = ("build/wine_certificates.c", to_chroot_path(exports), "-lws2_32", "-o", output_path)
    run_command(*build_chroot_command(CHROOT, "x86_64-w64-mingw32-gcc", "-shared", *files))
    overrides_key = r"HKCU\Software\Wine\DllOverrides"
    run_command(*build_wine_command("reg", "add", overrides_key, "/v", "crypt32", "/d", "native,builtin", "/f"))


def _install_nsis() -> None:
    run_command(*build_chroot_command(CHROOT, "bash", "build/wine_nsis.sh", to_chroot_path(NSIS)))


def _keep_fresh_registry() -> None:
    stop_server()  # flushes the registry to disk
    REGISTRY_SNAPSHOT.mkdir(exist_ok=True)
    for file in PREFIX.glob("*.reg"):
        shutil.copy(file, REGISTRY_SNAPSHOT)
