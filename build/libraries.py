"""Casekey's runtime dependencies and their licenses."""

import platform
import sys
import sysconfig
import tomllib
from importlib.metadata import Distribution, distribution, packages_distributions
from pathlib import Path

from packaging.requirements import Requirement

from build.dev import ROOT

_NOTICES_PREAMBLE = """Casekey is under the MIT licence (LICENSE.txt). It is shipped with the software below.

Qt {qt}, PySide6 and Shiboken are copyright The Qt Company Ltd. and other contributors, and are used unchanged
under the GNU Lesser General Public License, version 3, which follows with the GNU General Public License that
it builds on. They are separate shared libraries in the PySide6 and shiboken6 folders. You may replace them with
builds of your own, and reverse engineer Casekey to debug such a change.
Source: https://download.qt.io/official_releases/qt/ and https://download.qt.io/official_releases/QtForPython/
Code of others inside Qt: https://doc.qt.io/qt-6/licenses-used-in-qt.html

pacparser is copyright Manu Garg, and is used unchanged under the same Lesser licence. It is a separate shared
library in the pacparser folder, which you may replace likewise. Source, with the QuickJS engine inside it
(MIT licence, copyright Fabrice Bellard and Charlie Gordon): https://github.com/manugarg/pacparser

Python may bring OpenSSL (Apache License 2.0, below), SQLite (public domain), zlib, bzip2, xz, Zstandard, Expat,
libffi, libuuid and mpdecimal: https://docs.python.org/3/license.html
The programs start through PyInstaller's bootloader (GPL 2.0 or later, with an exception that allows this use).
"""


def list_runtime_libraries() -> list[Distribution]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pending = [
        declared
        for declared in map(Requirement, project["dependencies"])
        if not declared.marker or declared.marker.evaluate()
    ]
    libraries: dict[str, Distribution] = {}
    seen = set()
    while pending:
        requirement = pending.pop()
        if requirement in seen:
            continue
        seen.add(requirement)
        library = distribution(requirement.name)
        libraries[library.name.lower()] = library
        for dependency in map(Requirement, library.requires or []):
            if not dependency.marker or any(
                dependency.marker.evaluate({"extra": extra}) for extra in ("", *requirement.extras)
            ):
                pending.append(dependency)
    return [libraries[name] for name in sorted(libraries)]


def list_development_modules() -> list[str]:
    """Return the development-only modules. Optional imports of them would add bundle size and start-up time."""
    runtime_names = {"casekey", "pyinstaller"} | {library.name.lower() for library in list_runtime_libraries()}
    distributions = packages_distributions()
    return [
        name
        for name in distributions
        if name.isidentifier() and not runtime_names & {owner.lower() for owner in distributions[name]}
    ]


def render_notices() -> str:
    sections = {
        "Third-party software in Casekey": _NOTICES_PREAMBLE.format(qt=distribution("PySide6-Essentials").version)
    }
    for file in sorted((ROOT / "build/licenses").iterdir()):
        sections[file.stem] = file.read_text(encoding="utf-8")
    sections[f"Python {platform.python_version()}"] = _read_python_license()
    for library in list_runtime_libraries():
        sections[f"{library.name} {library.version}"] = read_license(library)
    return "\n\n".join(f"{'=' * 79}\n{title}\n{'=' * 79}\n{text.strip()}" for title, text in sections.items()) + "\n"


def read_license(library: Distribution) -> str:
    """Return the text of the license files of `library`, or else the license that its metadata names."""
    files = [file for file in library.files or [] if file.parts[0].endswith(".dist-info")]
    texts = [
        file.read_text() for file in files if any(keyword in str(file).lower() for keyword in ("licen", "copying"))
    ]
    texts = texts or library.metadata.get_all("License-Expression") or library.metadata.get_all("License") or []
    if not texts:
        raise SystemExit(f"{library.name} {library.version} has no license file and no license in its metadata.")
    return "\n".join(texts)


def _read_python_license() -> str:
    directories = (sysconfig.get_path("stdlib"), sys.base_prefix)
    file = next(file for directory in directories for file in sorted(Path(directory).glob("LICENSE*.txt")))
    return file.read_text(encoding="utf-8")
