"""Idempotency journal of the last day's writes, which prevents unintended duplicates.

Claude runs and restarts several servers, so the journal is in the state directory. Each attempt is an empty file named
VERIFICATION_KEY.IDENTITY.NONCE.COPY_COUNT.STATE, whose first two fields are keyed hashes. It is created before the
write is sent, so it survives a killed server. STATE is `open` until the service responds, `late` until the caller is
notified, then `saved`. Even that notification can be lost in transit.
"""

import hmac
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from desktop.core.errors import StateError
from desktop.core.system.files import (
    ensure_private_directory,
    hold_file_lock,
    path_exists,
    translate_save_errors,
    write_atomically,
)

JOURNAL_RETENTION_SECONDS = 24 * 3600
IN_FLIGHT_SECONDS = 120  # exceeds any call's duration, and a service's processing time after a lost response


class JournalEntry:
    """Writes that share an identity are duplicates. Those that share a `verification_key` read back identically."""

    def __init__(
        self,
        state_directory: Path,
        identities: Iterable[object],
        verification_key: object,
        copies: int = 0,
        is_in_batch: bool = False,
    ) -> None:
        """`copies` is the number of identical records that the service currently has."""
        self._directory, self._copy_count = state_directory / "unsettled", copies
        self._claimed_paths: list[Path] = []
        with _translate_journal_errors():
            key = self._load_hmac_key()
            self.identities = sorted({_compute_hmac(key, identity) for identity in identities})
            self._verification_hash = _compute_hmac(key, verification_key)
            self._prune_expired_files()
            self._previous_attempts = self._list_attempts()
        self.is_unanswered = any(path.suffix == ".open" for path in self._previous_attempts)
        self.was_saved = any(path.suffix != ".open" for path in self._previous_attempts)
        # A repeated batch most likely means that its response was lost.
        unacknowledged = [
            path
            for path in self._previous_attempts
            if path.suffix == ".late" or (is_in_batch and path.suffix == ".saved")
        ]
        self.saved_late_at = time.time() - min(map(_get_age_seconds, unacknowledged)) if unacknowledged else None
        has_more_copies = any(copies > int(path.name.split(".")[3]) for path in unacknowledged)
        self.is_record_present = has_more_copies and not self.has_indistinguishable_write(JOURNAL_RETENTION_SECONDS)

    @property
    def is_confirmed(self) -> bool:
        return any(path.suffix == ".late" for path in self._claimed_paths)

    def claim(self) -> bool:
        """Return False if the same write was sent since this one was checked, because nobody approved a duplicate."""
        with _translate_journal_errors(), hold_file_lock(self._directory / "lock"):
            if {path.stem for path in self._list_attempts()} - {path.stem for path in self._previous_attempts}:
                return False
            name_suffix = f"{os.urandom(6).hex()}.{self._copy_count}.open"
            self._claimed_paths = [
                self._directory / f"{self._verification_hash}.{identity}.{name_suffix}" for identity in self.identities
            ]
            for path in self._claimed_paths:
                path.touch(0o600)
        return True

    def release_claim(self) -> None:
        """Delete the claim, because the write definitely was not saved."""
        for path in self._claimed_paths:
            with suppress(OSError):  # a leftover file only causes a confirmation prompt on retry
                path.unlink()
        self._claimed_paths = []

    def mark_saved(self) -> None:
        """Record that the write was saved and the caller has not been notified yet."""
        self._set_state(".late")

    def mark_acknowledged(self) -> None:
        """Record that the write was saved and the caller is being notified."""
        self._set_state(".saved")

    def has_indistinguishable_write(self, window_seconds: float) -> bool:
        """Return whether another write with the same `verification_key` may have been saved in `window_seconds`."""
        return any(
            _get_age_seconds(path) <= (IN_FLIGHT_SECONDS if path.suffix == ".open" else window_seconds)
            for path in self._list_files_containing(self._verification_hash)
            if path.name.split(".")[1] not in self.identities
        )

    def _set_state(self, state: str) -> None:
        for index, path in enumerate(self._claimed_paths):
            with suppress(OSError):
                os.utime(path)
                self._claimed_paths[index] = path.rename(path.with_suffix(state))

    def _list_attempts(self) -> set[Path]:
        paths = (path for identity in self.identities for path in self._list_files_containing(f".{identity}."))
        return {path for path in paths if _get_age_seconds(path) <= JOURNAL_RETENTION_SECONDS}

    def _list_files_containing(self, substring: str) -> list[Path]:
        """Avoids `glob`, which is several times slower: a day of batches leaves thousands of files, listed per row."""
        return [self._directory / name for name in os.listdir(self._directory) if substring in name]  # noqa: PTH208

    def _load_hmac_key(self) -> bytes:
        path = ensure_private_directory(self._directory) / "key"
        with hold_file_lock(self._directory / "lock"):
            if not path_exists(path):
                write_atomically(path, os.urandom(32))
        return path.read_bytes()

    def _prune_expired_files(self) -> None:
        """Runs at most once per `IN_FLIGHT_SECONDS`. The key file's modification time records the last run."""
        if 0 <= _get_age_seconds(self._directory / "key") < IN_FLIGHT_SECONDS:
            return
        os.utime(self._directory / "key")
        for path in self._list_files_containing("."):  # excludes the key and lock files
            with suppress(OSError):  # Windows refuses a file that another server is deleting
                if _get_age_seconds(path) > JOURNAL_RETENTION_SECONDS:
                    path.unlink()


@contextmanager
def _translate_journal_errors() -> Iterator[None]:
    try:
        with translate_save_errors("its record of changes"):
            yield
    except StateError as error:
        raise StateError(f"Nothing was sent. {error.title}", error.advice) from None


def _compute_hmac(key: bytes, value: object) -> str:
    """The digest is truncated to 32 hex digits to stay within the Windows path length limit."""
    return hmac.digest(key, msgspec.json.encode(value, order="deterministic"), "sha256").hex()[:32]


def _get_age_seconds(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except FileNotFoundError:  # another server has just renamed it
        return 0
