"""The modules and files that are excluded from the bundle."""

import re
import sys
from pathlib import PurePath

from PyInstaller.depend.bindepend import get_imports

type TocEntry = tuple[str, str, str]  # PyInstaller's destination, source path and type code

UNUSED_MODULES = (
    *("tkinter", "curses", "readline", "unittest", "doctest", "pdb", "pydoc", "xmlrpc"),
    *("httpx._main", "mcp.cli", "pydantic.mypy", "anyio.pytest_plugin", "anyio._backends._trio"),
)
_QT_LIBRARY = re.compile(r"(lib)?qt6")
_QT_PLUGINS = re.compile(
    r"platforms/(lib)?q(windows|cocoa|xcb|wayland|offscreen)\b|styles/|iconengines/|imageformats/(lib)?qsvg"
    r"|platformthemes/libqxdgdesktopportal|platforminputcontexts/lib(compose|ibus)"
    r"|wayland-shell-integration/libxdg-shell|wayland-decoration-client/"
)


def trim_bundle(binaries: list[TocEntry], datas: list[TocEntry]) -> tuple[list[TocEntry], list[TocEntry]]:
    """Remove unused Qt plugins and translations, then every Qt library that no remaining binary loads."""
    if sys.platform == "linux":
        binaries = restore_interpreter_libraries(binaries)
    included = [entry for entry in binaries if _should_include(entry)]
    needed = _find_loaded_libraries(included)
    # Only Qt's libraries are candidates for removal. On macOS they are frameworks, which are never trimmed.
    unused = {_get_file_name(entry) for entry in included if _QT_LIBRARY.match(_get_file_name(entry))} - needed
    return (
        [entry for entry in included if _get_file_name(entry) not in unused],
        [entry for entry in datas if _should_include(entry) and _get_file_name(entry) not in unused],
    )


def restore_interpreter_libraries(binaries: list[TocEntry]) -> list[TocEntry]:
    """Return `binaries` with the non-system libraries that the standard library's extension modules link to.

    PyInstaller keeps one library per file name. Qt's hooks run first and collect the system's OpenSSL, zlib and
    others, which displace the newer ones that an interpreter such as conda's was built against.
    """
    entries = {entry[0]: entry for entry in binaries}
    for destination, source, _ in binaries:
        if PurePath(destination).parent.name == "lib-dynload":
            for name, path in get_imports(source):  # from ldd, so transitive
                if path and not _belongs_to_system(entry := (PurePath(name).name, path, "BINARY")):
                    entries[entry[0]] = entry
    return list(entries.values())


def _get_file_name(entry: TocEntry) -> str:
    return PurePath(entry[0]).name.lower()


def _should_include(entry: TocEntry) -> bool:
    destination = PurePath(entry[0]).as_posix()
    if sys.platform == "linux" and entry[2] == "BINARY" and _belongs_to_system(entry):
        return False  # the .deb depends on it instead, so it gets the system's security updates
    if not destination.startswith("PySide6/"):
        return True
    if "/plugins/" in destination:
        return bool(_QT_PLUGINS.match(destination.partition("/plugins/")[2]))
    return "/translations/" not in destination and not destination.endswith("opengl32sw.dll")


def _belongs_to_system(entry: TocEntry) -> bool:
    return entry[1].startswith(("/lib", "/usr/lib")) and "python" not in entry[1]


def _find_loaded_libraries(binaries: list[TocEntry]) -> set[str]:
    sources = {_get_file_name(entry): entry[1] for entry in binaries if entry[2] != "SYMLINK"}
    pending = [
        _get_file_name(entry)
        for entry in binaries
        if entry[0].startswith("PySide6") and not _QT_LIBRARY.match(_get_file_name(entry))
    ]
    needed: set[str] = set()
    while pending:
        if (name := pending.pop()) in sources and name not in needed:
            needed.add(name)
            pending += [PurePath(imported).name.lower() for imported, _ in get_imports(sources[name])]
    return needed
