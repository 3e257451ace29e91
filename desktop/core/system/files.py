"""Atomic file writes and inter-process locks."""

import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from desktop.core.errors import StateError

LOCK_TIMEOUT_SECONDS = 20
SHARING_TIMEOUT_SECONDS = 5


def path_exists(path: Path) -> bool:
    """Raise OSError if it cannot be determined. `Path.exists` returns False on any error, such as EIO or EACCES."""
    try:
        path.stat()
    except FileNotFoundError, NotADirectoryError:
        return False
    return True


def ensure_private_directory(path: Path) -> Path:
    """Create the directory `path` and any missing parents, accessible only to the current user."""
    if not path.is_dir():
        ensure_private_directory(path.parent)
        if sys.platform == "win32":
            # Imported late: it loads ctypes.
            from desktop.core.system.windows_directories import create_private_directory

            create_private_directory(path)
        else:
            path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` atomically. Symlinks and an existing file's mode are preserved; a new file has mode 0600."""
    target = path.resolve()
    temporary_file = target.with_name(f".{target.name}.{os.urandom(4).hex()}.part")
    try:
        with open(temporary_file, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            _copy_owner_and_mode(target.stat(), temporary_file)
        retry_on_sharing_violation(lambda: temporary_file.replace(target))
    finally:
        with suppress(OSError):
            temporary_file.unlink()


def remove_temporary_files(path: Path) -> None:
    """Remove temporary files left by a killed `write_atomically`. No write may be active. `path.name` may be a glob."""
    target = path if "*" in path.name else path.resolve()
    for temporary_file in target.parent.glob(f".{target.name}.*.part"):
        temporary_file.unlink()


def _copy_owner_and_mode(original: os.stat_result, temporary_file: Path) -> None:
    if sys.platform != "win32":
        with suppress(PermissionError):  # under sudo, the file must keep its owner
            os.chown(temporary_file, original.st_uid, original.st_gid)
        temporary_file.chmod(stat.S_IMODE(original.st_mode))


def retry_on_sharing_violation[T](operation: Callable[[], T]) -> T:
    """Retry `operation` on Windows, which cannot replace an open file or open one that is being replaced.

    Busy servers leave only short gaps between their reads, so the retry interval is short.
    """
    if sys.platform == "win32":
        deadline = time.monotonic() + SHARING_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(PermissionError):
                return operation()
            time.sleep(0.002)
    return operation()


@contextmanager
def hold_file_lock(path: Path) -> Iterator[None]:
    """Hold the lock file `path`. The OS releases it if the process dies."""
    from filelock import FileLock, Timeout  # imported late: it loads asyncio

    ensure_private_directory(path.parent)
    lock = FileLock(path, timeout=LOCK_TIMEOUT_SECONDS)
    try:
        lock.acquire(poll_interval=0.005)
    except Timeout:
        raise StateError("Another copy of Casekey is busy.", "Try again in a moment.", str(path)) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def translate_save_errors(subject: str) -> Iterator[None]:
    """Convert an OSError, such as a full disk or a read-only directory, to a StateError that names `subject`."""
    try:
        yield
    except OSError as error:
        raise StateError(
            f"Casekey could not save {subject}: {error.strerror or error}.",
            "Free some disk space, or ask IT to check that you may change that folder.",
            str(error.filename or ""),
        ) from error
