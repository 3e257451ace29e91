"""Writes this computer's rows and state to the report directory.

A row always maps to the same file, which is replaced atomically, and overwrites its previous copy. Resending a row
after a crash, or to an emptied directory, therefore never duplicates it.
"""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from desktop.core.errors import StateError
from desktop.core.state.activity import ActivityLog, Row
from desktop.core.state.activity.progress import ExportCursorStore
from desktop.core.state.fleet import files
from desktop.core.state.fleet.files import CorruptReportError, State
from desktop.core.system.account import get_computer_name, get_os_user
from desktop.core.system.files import (
    hold_file_lock,
    path_exists,
    retry_on_sharing_violation,
    translate_save_errors,
    write_atomically,
)

HEARTBEAT_SECONDS = 3_600
_TEMPORARY_FILE_NAME = "draft.part"


class Delivery:
    """Only `send` accesses the report directory, where I/O may block indefinitely."""

    def __init__(self, log: ActivityLog, report_directory: str) -> None:
        self.folder = Path(report_directory) / files.format_directory_name(
            get_os_user(), get_computer_name(), _get_installation_id(log.path.parent)
        )
        self._log, self.progress = log, ExportCursorStore(log, "report folder", str(self.folder))

    def is_behind(self, state: State) -> bool:
        cursor = self.progress.mark
        is_fresh = cursor.state == _hash_state(state) and 0 <= time.time() - cursor.state_at < HEARTBEAT_SECONDS
        return not is_fresh or bool(self.progress.waiting(limit=1))

    def send(self, state: State) -> None:
        """The state file is written last, so its timestamp implies that all earlier rows were delivered."""
        now, cursor = time.time(), self.progress.mark
        try:
            if not self.folder.is_absolute():  # such as a Windows path in a Mac's policy
                raise CorruptReportError("it is not a full path on this computer")
            self._create_directory()
            files.require_real_directory(self.folder)
            self._reset_cursor_for_lost_files()
            self.progress.export_pending_rows(self._send_rows)
            self._replace_file(files.STATE_FILE, msgspec.json.encode(replace(state, time=now), order="deterministic"))
        except (OSError, CorruptReportError) as error:
            raise StateError(
                f"Casekey could not use the firm's report folder: {getattr(error, 'strerror', None) or error}.",
                "Activity is kept on this computer until it can.",
                str(self.folder),
            ) from error
        cursor.state, cursor.state_at = _hash_state(state), now
        self.progress.save()

    def _create_directory(self) -> None:
        self._require_mounted()
        with suppress(FileExistsError):
            self.folder.mkdir()  # never its parents: the share may not be mounted
            try:
                self._require_mounted()
            except CorruptReportError:  # unmounted between the check and mkdir
                self.folder.rmdir()
                raise

    def _require_mounted(self) -> None:
        """An unmounted share leaves a local directory at the same path, which IT would never read."""
        parent_directory, cursor = Path(os.path.realpath(self.folder.parent)), self.progress.mark
        mount_point = next(
            (path for path in (parent_directory, *parent_directory.parents) if os.path.ismount(path)),
            Path(parent_directory.anchor),
        )
        if mount_point in Path(cursor.mount).parents and parent_directory.is_relative_to(cursor.mount):
            raise CorruptReportError("it is not mounted")
        cursor.mount = str(mount_point)

    def _reset_cursor_for_lost_files(self) -> None:
        cursor = self.progress.mark
        with os.scandir(self.folder) as entries:
            sizes = {entry.name: entry.stat(follow_symlinks=False).st_size for entry in entries}
        for name in [name for name, size in cursor.files.items() if sizes.get(name) != size]:
            cursor.last_id = min(cursor.last_id, _get_id_before_file(name))
            del cursor.files[name]
        cursor.sending = [row_id for row_id in cursor.sending if row_id <= cursor.last_id]
        self.progress.save()  # immediately, so that pruning keeps these rows again

    def _send_rows(self, rows: list[Row]) -> None:
        """Rewrite each file with all its rows from the log, because it may just have been deleted or corrupted."""
        for name in sorted(set(map(files.get_rows_file_name, rows))):
            rows_by_uid = {row.uid: row for row in self._read_exported_rows(name)}
            for row in self._log.get_rows_after(_get_id_before_file(name), files.ROWS_PER_FILE):
                should_update = (
                    row.outcome != "sending" or row.uid not in rows_by_uid
                )  # a restored log may lack the outcome
                if should_update and files.get_rows_file_name(row) == name:
                    rows_by_uid[row.uid] = row
            content = files.encode_rows(rows_by_uid.values())
            self._replace_file(name, content)
            self.progress.mark.files[name] = len(content)

    def _read_exported_rows(self, name: str) -> Iterator[Row]:
        """These rows may since have been pruned from the log."""
        try:
            yield from files.parse_rows(files.read_blocks(self.folder / name), name, on_corrupt_line=lambda: None)
        except CorruptReportError:
            return
        except FileNotFoundError:
            if name in self.progress.mark.files:  # it existed moments ago, so the share may be disconnected
                raise

    def _replace_file(self, name: str, content: bytes) -> None:
        """Avoids the shared atomic-write helper, which follows symlinks and creates files that IT cannot read."""
        temporary_path = self.folder / _TEMPORARY_FILE_NAME
        temporary_path.unlink(missing_ok=True)
        with temporary_path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        retry_on_sharing_violation(lambda: temporary_path.replace(self.folder / name))


def _get_id_before_file(file_name: str) -> int:
    return max(int(file_name.split(".")[1]) * files.ROWS_PER_FILE - 1, 0)


def _get_installation_id(state_directory: Path) -> str:
    """Computer names are not unique, and a random id prevents another user from pre-creating the directory."""
    path = state_directory / "report-id"
    with translate_save_errors("its name in the report folder"):
        if not path_exists(path):
            with hold_file_lock(path.with_suffix(".lock")):
                if not path_exists(path):
                    write_atomically(path, os.urandom(16))
        return hashlib.sha256(path.read_bytes()).hexdigest()[:8]


def _hash_state(state: State) -> str:
    return hashlib.sha256(msgspec.json.encode(state, order="deterministic")).hexdigest()
