# The PyInstaller spec for every platform. Run it through build/bundle.py.
import os
import sys
from pathlib import Path

import PyInstaller
from PyInstaller.utils.hooks import collect_submodules, copy_metadata

from build import bundle, icons, libraries, macos, trim
from build.dev import ROOT
from desktop import RESOURCES, __version__
from desktop.core.system.program import BUNDLE_ID

work_directory = Path(workpath)
icons.write_icons(work_directory)
(work_directory / "THIRD-PARTY-NOTICES.txt").write_text(libraries.render_notices(), encoding="utf-8")
(work_directory / "LICENSE.txt").write_bytes((ROOT / "LICENSE").read_bytes())

own_modules = [".".join(file.relative_to(ROOT).with_suffix("").parts) for file in (ROOT / "desktop").rglob("[!_]*.py")]
analysis = Analysis(
    [str(ROOT / "build/launcher.py")],
    pathex=[str(ROOT), str(Path(PyInstaller.__file__).parent / "hooks/rthooks")],
    hiddenimports=[*own_modules, "pyi_rth_pyside6", "tzdata", *collect_submodules("filelock")],
    excludes=[*trim.UNUSED_MODULES, *libraries.list_development_modules()],
    datas=[
        (str(RESOURCES), "desktop/resources"),
        (str(work_directory / "THIRD-PARTY-NOTICES.txt"), "."),
        (str(work_directory / "LICENSE.txt"), "."),
        *copy_metadata("httpx2"),  # both read their own version from it
        *copy_metadata("httpcore2"),
    ],
    # A running server imports some modules late. From an archive inside the executable, that breaks
    # once an upgrade has replaced the executable. Finder does not replace an app that is in use.
    noarchive=sys.platform != "darwin",
    optimize=0,  # the tools' descriptions are docstrings
)
binaries, datas = trim.trim_bundle(analysis.binaries, analysis.datas)
# No run-time hooks: each would cost every start of a server, and the launcher runs Qt's when it is needed.
scripts = [script for script in analysis.scripts if not script[0].startswith("pyi_rth_")]
archive = PYZ(analysis.pure)


def create_executable(name, **options):
    return EXE(archive, scripts, exclude_binaries=True, name=name, upx=False, **options)


def create_windows_executable(name, description, console):
    from PyInstaller.utils.win32 import versioninfo as info

    numbers = (*map(int, __version__.split(".")), 0)
    strings = {
        "CompanyName": bundle.PUBLISHER,
        "FileDescription": description,
        "FileVersion": __version__,
        "LegalCopyright": bundle.COPYRIGHT,
        "OriginalFilename": f"{name}.exe",
        "ProductName": "Casekey",
        "ProductVersion": __version__,
    }
    table = info.StringTable("040904B0", [info.StringStruct(*pair) for pair in strings.items()])
    version = info.VSVersionInfo(
        info.FixedFileInfo(numbers, numbers),
        [info.StringFileInfo([table]), info.VarFileInfo([info.VarStruct("Translation", [0x409, 1200])])],
    )
    # Each build has its own directory, so an upgrade does not modify the files of a running server.
    library_directory = f"casekey-lib-{bundle.compute_source_hash()}"
    icon = str(work_directory / "casekey.ico")
    return create_executable(name, console=console, icon=icon, version=version, contents_directory=library_directory)


if sys.platform == "win32":  # the only system where a program either has a console or has none
    executables = [
        create_windows_executable("casekey", "Casekey for Claude", console=True),
        create_windows_executable("casekey-app", "Casekey", console=False),
    ]
elif sys.platform == "darwin":  # the keychain trusts only the executable that saved the token
    identity, entitlements = os.environ.get("MACOS_SIGNING_IDENTITY") or None, str(ROOT / "build/entitlements.plist")
    executables = [
        create_executable("casekey", console=False, codesign_identity=identity, entitlements_file=entitlements)
    ]
else:
    executables = [create_executable("casekey")]
collection = COLLECT(*executables, binaries, datas, name="casekey", upx=False)

if sys.platform == "darwin":
    BUNDLE(
        collection,
        name="Casekey.app",
        icon=str(work_directory / "casekey.icns"),
        bundle_identifier=BUNDLE_ID,
        version=__version__,
        info_plist=macos.INFO_PLIST,
    )
