"""Detection and deletion of the browser download that contains the user's token."""

import dataclasses
import os
import threading
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from desktop.core.errors import CasekeyError, InvalidInputError
from desktop.services.interface.service import Companion
from desktop.services.paste import PastedConnection, parse_companion

POLL_SECONDS = 0.25
MAX_FAILED_READ_COUNT = 20  # a file that stays unparsable and unchanged for this many polls is corrupt, not incomplete
DELETION_REASON = "It holds your token unprotected, so anyone who gets the file can act as you."

type _FileVersion = tuple[str, int, int]  # file name, size, mtime in nanoseconds


class DownloadWatchError(CasekeyError):
    """The downloads directory is unreadable, so the user must select the file."""


class DownloadWatch:
    """Create it before opening the browser: existing files may contain an outdated token or another user's."""

    def __init__(self, directory: Path, companion: Companion) -> None:
        name = PurePosixPath(companion.path)
        # Browsers number a repeated download before the suffix, and append their own suffix until it is complete.
        self.directory, self._pattern = directory, f"{name.stem}*{name.suffix}"
        self._initial_versions = self._list_file_versions()
        self._seen_versions = set(self._initial_versions)

    def wait(self, cancel: threading.Event, timeout_seconds: float = float("inf")) -> Path:
        """Return the path of a new, valid download. Each file version is returned, or raised as corrupt, only once."""
        deadline = time.monotonic() + timeout_seconds
        failure_counts: dict[_FileVersion, int] = {}
        while not cancel.is_set() and time.monotonic() < deadline:
            for version in sorted(
                self._list_file_versions() - self._seen_versions, key=lambda item: item[2], reverse=True
            ):
                file = self.directory / version[0]
                try:
                    parse_companion(file)
                except InvalidInputError:
                    failure_counts[version] = failure_counts.get(version, 0) + 1
                    if failure_counts[version] >= MAX_FAILED_READ_COUNT:
                        self._seen_versions.add(version)
                        raise
                else:
                    self._seen_versions.add(version)
                    return file
            cancel.wait(POLL_SECONDS)
        raise CasekeyError(f"No new download arrived in {self.directory}.")

    def delete_new_files(self) -> None:
        """Delete every new file, since repeated downloads create several."""
        for name, _, _ in self._list_file_versions() - self._initial_versions:
            delete_download(self.directory / name)

    def _list_file_versions(self) -> set[_FileVersion]:
        try:
            names = os.listdir(self.directory)  # noqa: PTH208  (glob ignores an unreadable directory)
        except FileNotFoundError:  # the browser creates it
            return set()
        except OSError as error:
            raise DownloadWatchError(
                "Casekey cannot look in your downloads folder.",
                "Download the file, then choose it yourself.",
                f"{self.directory}: {error.strerror}",
            ) from None
        versions = set()
        for name in names:
            if fnmatch(name, self._pattern):
                with suppress(OSError):  # renamed since the listing
                    file_stat = (self.directory / name).stat()
                    if file_stat.st_size:  # Firefox reserves the name with an empty file
                        versions.add((name, file_stat.st_size, file_stat.st_mtime_ns))
        return versions


def read_companion(file: Path, url: str | None) -> PastedConnection:
    """Parse `file`. `url` overrides the file's URL, which a misconfigured service writes incorrectly."""
    pasted = parse_companion(file)
    return dataclasses.replace(pasted, url=url or pasted.url)


def delete_download(file: Path) -> None:
    """Delete `file` permanently: a copy in the trash would still contain the token."""
    try:
        file.unlink(missing_ok=True)
    except OSError as error:
        raise CasekeyError(
            f"Casekey could not delete {file.name}.", f"Delete it yourself, from {file.parent}.", str(error.strerror)
        ) from None
