"""Build the Windows installer with the Windows makensis, under Wine on other platforms."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from build import signing, wine
from build.bundle import COPYRIGHT, PUBLISHER, get_bundle_directory, get_work_directory
from build.dev import DIST, ROOT, run_command
from desktop import __version__

NSIS_PLUGINS = ("nsDialogs.dll", "System.dll", "UserInfo.dll")  # the installer unpacks and loads these


def make_installer(
    bundle: Path | None = None, version: str = __version__, output_directory: Path = DIST, compressor: str = "lzma"
) -> Path:
    installer = output_directory / f"Casekey-{version}-windows.exe"
    installer.unlink(missing_ok=True)
    # Sign copies, or a test certificate's signatures would remain in the bundle for the next build.
    with tempfile.TemporaryDirectory(dir=get_work_directory("win32")) as temp_path:
        temp_directory = Path(temp_path)
        bundle_copy = Path(shutil.copytree(bundle or get_bundle_directory("win32"), temp_directory / "casekey"))
        nsis = _copy_nsis(temp_directory / "nsis")
        signing.sign_directory(bundle_copy)
        signing.sign_directory(nsis / "Plugins/x86-unicode")
        [libraries] = bundle_copy.glob("casekey-lib-*")
        built_installer, uninstaller = temp_directory / installer.name, temp_directory / "uninstall.exe"
        values: dict[str, str | Path] = {
            "VERSION": version,
            "PUBLISHER": PUBLISHER,
            "COPYRIGHT": COPYRIGHT,
            "COMPRESSOR": compressor,
            "BUNDLE": bundle_copy,
            "LIBRARIES": libraries.name,
            "KILOBYTES": str(sum(file.stat().st_size for file in bundle_copy.rglob("*")) // 1024),
            "ICON": get_work_directory("win32") / "casekey/casekey.ico",
            "INSTALLER": built_installer,
            "UNINSTALLER": uninstaller,
        }
        _run_makensis(nsis, {**values, "UNINSTALLER_ONLY": "1"})
        signing.sign_files([uninstaller])
        _run_makensis(nsis, values)
        signing.sign_files([built_installer])
        shutil.copyfile(built_installer, installer)  # a move would preserve the temporary directory's permissions
    return installer


def _copy_nsis(destination: Path) -> Path:
    """Copy NSIS to `destination` with only NSIS_PLUGINS, so a script using an unsigned plugin fails to compile."""
    nsis_directory = Path(os.environ["PROGRAMFILES(X86)"]) / "NSIS" if sys.platform == "win32" else wine.NSIS
    if not nsis_directory.is_dir():
        raise SystemExit(f"Install NSIS 3.08 or newer (winget install NSIS.NSIS) in {nsis_directory}, then try again.")
    shutil.copytree(nsis_directory, destination, ignore=shutil.ignore_patterns("Docs", "Examples"))
    for plugin in (destination / "Plugins/x86-unicode").iterdir():
        if plugin.name not in NSIS_PLUGINS:
            plugin.unlink()
    return destination


def _run_makensis(nsis: Path, values: dict[str, str | Path]) -> None:
    def format_value(value: str | Path) -> str:
        return wine.to_windows_path(value) if isinstance(value, Path) and sys.platform != "win32" else str(value)

    defines = [f"-D{name}={format_value(value)}" for name, value in values.items()]
    command = [format_value(nsis / "Bin/makensis.exe"), "-V2", "-WX", "-INPUTCHARSET", "UTF8", *defines]
    command.append(format_value(ROOT / "build/casekey.nsi"))
    run_command(*(command if sys.platform == "win32" else wine.build_wine_command(*command)))
