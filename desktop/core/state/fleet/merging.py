"""Merges the rows of all computers into one log, newest first, in bounded memory."""

import heapq
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from desktop.core.errors import StateError
from desktop.core.state.activity import Row
from desktop.core.state.activity.schema import sanitize_log_text
from desktop.core.state.fleet import files
from desktop.core.state.fleet.files import CorruptReportError
from desktop.core.system.account import normalize_account_name

type ProgressCallback = Callable[[float], object]  # receives a fraction from 0 to 1; may raise to cancel

MAX_FILE_COUNT = 100_000  # per computer: a hundred million rows
_CORRUPT_ROWS_ERROR = CorruptReportError("some of its rows are damaged")

# Sort key for merging: a row's time, its identity, whether its outcome is known, and its file index.
type _MergeEntry = tuple[float, tuple[object, ...], bool, int, Row | None]


def list_computer_directories(report_directory: Path) -> list[Path]:
    try:
        return sorted(
            path for path in report_directory.iterdir() if files.COMPUTER_DIRECTORY_PATTERN.fullmatch(path.name)
        )
    except OSError as error:
        raise StateError(
            f"Casekey could not open the report folder: {error.strerror}.",
            "Check that you are on the office network, and that your account may read the folder.",
            str(report_directory),
        ) from error


class MergedLog:
    def __init__(self, computers: list[Path], on_progress: ProgressCallback) -> None:
        self._computers, self._on_progress = computers, on_progress
        self.left_out: dict[str, str] = {}  # reason by file name; complete once the rows are consumed
        self._file_count = self._opened_count = 0

    def rows(self, predicate: Callable[[Row], bool], since: float | None = None) -> Generator[Row]:
        """A file is read only when the merge reaches its newest row, so fetching the latest rows opens few files."""
        months = {
            month: paths
            for month, paths in self._list_files_by_month().items()
            if files.get_month_range(month)[1] > (since or 0)
        }
        self._file_count = sum(map(len, months.values()))
        for month in sorted(months, reverse=True):
            try:
                with tempfile.TemporaryFile() as spool_file:
                    paths = (computer / name for computer, name in months[month])
                    iterators = [
                        self._iter_merge_entries(path, file_index, spool_file, predicate)
                        for file_index, path in enumerate(paths)
                    ]
                    previous_identity = None  # a roaming profile reports one row from two computers
                    for _, identity, _, _, row in heapq.merge(*iterators, reverse=True):
                        if row and identity != previous_identity:
                            previous_identity = identity
                            yield row
            except OSError as error:
                title = f"Casekey could not merge the activity: {error.strerror}."
                raise StateError(title, "Free some disk space.") from error
        self._on_progress(1)

    def _list_files_by_month(self) -> dict[str, list[tuple[Path, str]]]:
        months = defaultdict(list)
        for computer in self._computers:
            self._on_progress(0)
            try:
                files.require_real_directory(computer)
                with os.scandir(computer) as entries:
                    for count, entry in enumerate(entries):
                        if count > MAX_FILE_COUNT:
                            raise CorruptReportError("it holds too many files")
                        if match := files.ROWS_FILE_PATTERN.fullmatch(entry.name):
                            months[match["month"]].append((computer, entry.name))
            except (OSError, CorruptReportError) as error:
                self._record_skipped_file(computer.name, error)
        return months

    def _iter_merge_entries(
        self, path: Path, file_index: int, spool_file: IO[bytes], predicate: Callable[[Row], bool]
    ) -> Iterator[_MergeEntry]:
        """Yield a sentinel just before the file's newest row, then its rows. Duplicates are matched per account."""
        self._on_progress(self._opened_count / self._file_count)
        yield _read_newest_time(path) + 1, (), False, file_index, None
        self._on_progress(self._opened_count / self._file_count)
        self._opened_count += 1
        user, computer = files.parse_directory_name(path.parent)
        name, account = f"{path.parent.name}/{path.name}", normalize_account_name(user)
        blocks = _spool_blocks(spool_file, self._read_blocks(path, name))
        try:
            for row in files.parse_rows(
                blocks, path.name, lambda: self._record_skipped_file(name, _CORRUPT_ROWS_ERROR)
            ):
                if row.user != user and normalize_account_name(row.user) != account:
                    row = replace(row, user=f"{user} (claims {row.user})")
                if not row.computer:
                    row = replace(row, computer=computer)
                if predicate(row):  # the id orders rows of one instant, as Windows' clock is coarse
                    yield row.time, (account, row.id, row.uid), row.outcome != "sending", file_index, row
        except CorruptReportError as error:
            self._record_skipped_file(name, error)

    def _read_blocks(self, path: Path, name: str) -> Iterator[bytes]:
        try:
            yield from files.read_blocks(path)
        except (OSError, CorruptReportError) as error:
            self._record_skipped_file(name, error)

    def _record_skipped_file(self, name: str, error: OSError | CorruptReportError) -> None:
        self.left_out[sanitize_log_text(name)] = str(getattr(error, "strerror", None) or error)


def _read_newest_time(path: Path) -> float:
    with suppress(OSError, CorruptReportError, StopIteration), closing(files.read_blocks(path)) as blocks:
        return next(files.parse_rows(blocks, path.name, on_corrupt_line=lambda: None)).time
    return float("inf")  # sorts first, so that the file is read and reported immediately


def _spool_blocks(spool_file: IO[bytes], blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Copy `blocks` through `spool_file`: one active file per computer is too many to keep open or in memory."""
    offset = spool_file.seek(0, os.SEEK_END)
    for size in [spool_file.write(block) for block in blocks]:
        spool_file.seek(offset)
        offset += size
        yield spool_file.read(size)
