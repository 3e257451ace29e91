"""OS accounts and the identity of this computer."""

import hashlib
import os
import sys
import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    folder: Path  # the account's home directory


@cache
def get_os_user() -> str:
    """Return the account name from the OS. getpass would trust environment variables."""
    if sys.platform == "win32":
        return os.getlogin()
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def normalize_account_name(name: str) -> str:
    """Normalize `Sam`, `FIRM\\sam` and `sam@firm.example` to `sam`."""
    return unicodedata.normalize("NFC", name.rpartition("\\")[2].partition("@")[0].strip().casefold())


def get_computer_name() -> str:
    """Return the host name from the OS, since Claude strips most environment variables for its servers."""
    if sys.platform == "win32":
        import socket

        return socket.gethostname()
    return os.uname().nodename


@cache
def get_computer_id() -> str:
    """Distinguishes computers that share a home directory. It can change, for example on a rename or reinstall."""
    machine_id = b""
    with suppress(OSError):
        machine_id = _read_machine_id()
    # Clones share the machine id but not the host name. On macOS the id is per hardware and the name per network.
    name = "" if machine_id and sys.platform == "darwin" else get_computer_name()
    return hashlib.sha256(machine_id + os.fsencode(name)).hexdigest()[:12]


def _read_machine_id() -> bytes:
    if sys.platform == "win32":
        import winreg

        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"SOFTWARE\Microsoft\Cryptography") as key:
            return str(winreg.QueryValueEx(key, "MachineGuid")[0]).encode()
    elif sys.platform == "darwin":
        import ctypes

        uuid, timeout = ctypes.create_string_buffer(16), (ctypes.c_long * 2)(5, 0)  # a timespec
        return uuid.raw if ctypes.CDLL(None).gethostuuid(uuid, timeout) == 0 else b""
    else:
        return Path("/etc/machine-id").read_bytes()


def is_system_account() -> bool:
    """Return whether this is root or Windows' SYSTEM, as for management agents. SYSTEM can be named `HOSTNAME$`."""
    if sys.platform == "win32":
        return get_os_user() == "SYSTEM" or get_os_user().endswith("$")
    return os.geteuid() == 0


def find_non_root_owner(path: Path) -> Account | None:
    """As root, return the non-root owner of `path` or of its nearest existing ancestor. Otherwise return None."""
    if sys.platform == "win32" or os.geteuid() != 0:
        return None
    import pwd

    stat_result = next(ancestor for ancestor in (path, *path.parents) if os.path.lexists(ancestor)).lstat()
    if stat_result.st_uid == 0:
        return None
    try:
        entry = pwd.getpwuid(stat_result.st_uid)
    except KeyError:  # the directory service is unreachable, or the account has been deleted
        return Account(str(stat_result.st_uid), stat_result.st_uid, stat_result.st_gid, path.parent)
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, Path(entry.pw_dir))


def list_home_directories() -> list[Path]:
    """Return all home directories. `getpwall` often omits directory service accounts, so list /Users or /home too."""
    if sys.platform == "win32":
        return []
    import pwd

    directories = {Path(entry.pw_dir) for entry in pwd.getpwall()}
    with suppress(OSError):
        directories.update(Path("/Users" if sys.platform == "darwin" else "/home").iterdir())
    return sorted(directories)
