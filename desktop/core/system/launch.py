"""Launching external programs, which must outlive Casekey and must not load its bundled libraries."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from desktop.core.errors import CasekeyError, InvalidInputError


def get_external_environment() -> dict[str, str]:
    """Return `os.environ` without the values that a PyInstaller bundle added."""
    # https://github.com/pyinstaller/pyinstaller/issues/1759
    environment = dict(os.environ)
    bundle = getattr(sys, "_MEIPASS", None)
    if bundle is None:
        return environment
    environment.pop("LD_LIBRARY_PATH_ORIG", None)  # also the suffix of LD_LIBRARY_PATH, which is retained
    bundle_root = Path(bundle).parent if Path(bundle).parent.name == "Contents" else Path(bundle)  # a Mac app
    for name, value in list(environment.items()):
        paths = value.split(os.pathsep)
        external_paths = [path for path in paths if not Path(path).is_relative_to(bundle_root)]
        if name.startswith("_PYI_") or not external_paths:
            del environment[name]
        else:
            environment[name] = os.pathsep.join(external_paths)
    return environment


def start_detached(command: Sequence[str]) -> None:
    import subprocess
    import threading

    flags = 0
    if sys.platform == "win32":
        flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
    with _prepare_launch(Path(command[0]).name):
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=get_external_environment(),
            start_new_session=True,
            creationflags=flags,
        )
    threading.Thread(target=child.wait, daemon=True).start()  # reaps the child, which would become a zombie


def open_in_browser(url: str) -> None:
    """Open `url`, which must be http or https: the system opener would also execute programs."""
    if not _is_web_address(url):
        raise InvalidInputError("Casekey opens only web addresses.", "Check that the address starts with https://.")
    if sys.platform == "win32":
        with _prepare_launch("your browser"):
            os.startfile(url)
    else:
        start_detached(["/usr/bin/open" if sys.platform == "darwin" else "xdg-open", url])


def _is_web_address(url: str) -> bool:
    try:
        host = urlsplit(url).hostname
    except ValueError:
        return False
    return bool(host) and url.isprintable() and url.lower().startswith(("http://", "https://"))


@contextmanager
def _prepare_launch(program_name: str) -> Iterator[None]:
    _set_dll_directory(None)
    try:
        yield
    except OSError as error:
        raise CasekeyError(f"Casekey could not start {program_name}.", "Open it yourself.", str(error)) from error
    finally:
        _set_dll_directory(getattr(sys, "_MEIPASS", None))


def _set_dll_directory(directory: str | None) -> None:
    """On Windows a child process inherits the bundle's DLL directory, independently of the environment."""
    # https://github.com/pyinstaller/pyinstaller/issues/3795
    if sys.platform == "win32" and hasattr(sys, "_MEIPASS"):
        import ctypes

        ctypes.windll.kernel32.SetDllDirectoryW(directory)
