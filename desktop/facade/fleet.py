"""The health and merged activity log of all computers that write to the firm's report directory."""

import time
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from desktop.core.state.activity import Filter, Row
from desktop.core.state.activity.export import pack_row, write_csv
from desktop.core.state.activity.schema import sanitize_log_text
from desktop.core.state.fleet.files import CorruptReportError, State, parse_directory_name, read_state
from desktop.core.state.fleet.merging import MergedLog, ProgressCallback, list_computer_directories
from desktop.core.system.account import normalize_account_name
from desktop.facade.activity import open_for_atomic_write

STALE_REPORT_DAYS = 7
MAX_FUTURE_ROW_COUNT = 20  # otherwise one incorrect clock would permanently fill the latest rows


@dataclass(frozen=True)
class Computer:
    """One user on one computer. All string fields are printable and single-line."""

    user: str
    computer: str
    folder: str
    state: State | None
    problems: list[str] = field(default_factory=list)  # most severe first

    @property
    def token_days(self) -> int | None:
        """The age of the oldest pasted token."""
        ages = [connection.token_days for connection in self.state.connections] if self.state else []
        return max((days for days in ages if days is not None), default=None)

    @property
    def health(self) -> str:
        state_labels = {"connected": "Connected", "paused": "Paused", "not-set-up": "Not set up"}
        return " ".join(self.problems) or state_labels.get(self.state.state if self.state else "", "")


@dataclass(frozen=True)
class FleetQuery:
    rows: Filter = field(default_factory=Filter)
    user: str | None = None
    computer: str | None = None

    def matches_computer(self, user: str, computer: str) -> bool:
        matches_user = not self.user or normalize_account_name(self.user) == normalize_account_name(user)
        return matches_user and (not self.computer or self.computer.casefold() == computer.casefold())


def read_fleet(report_directory: Path) -> list[Computer]:
    """Return the computers, those with problems first. Reads one state file per computer and no activity files."""
    computers = [_read_computer(directory) for directory in list_computer_directories(report_directory)]
    policy_counts = Counter(computer.state.policy for computer in computers if computer.state and computer.state.policy)
    for computer in computers:
        if computer.state:
            computer.problems.extend(_describe_problems(computer.state, policy_counts))

    def get_sort_key(computer: Computer) -> tuple[object, ...]:
        has_bypass = bool(computer.state and computer.state.bypasses)
        return not has_bypass, not computer.problems, computer.user.casefold(), computer.computer.casefold()

    return sorted(computers, key=get_sort_key)


def read_latest_rows(
    report_directory: Path, query: FleetQuery, limit: int, on_progress: ProgressCallback
) -> tuple[list[Row], dict[str, str]]:
    """Return up to `limit` of the newest matching rows, and the reason for each skipped file."""
    log, rows = _open_merged_log(report_directory, query, on_progress)
    newest_rows: list[Row] = []
    with closing(rows):
        for row in rows:
            if row.time > time.time() and len(newest_rows) >= MAX_FUTURE_ROW_COUNT:
                log.left_out[f"{row.user}@{row.computer}"] = "it has more rows dated in the future, which Export gives"
                continue
            newest_rows.append(row)
            if len(newest_rows) == limit:
                break
    return newest_rows, log.left_out


def write_fleet_csv(
    report_directory: Path, query: FleetQuery, stream: TextIO, on_progress: ProgressCallback
) -> dict[str, str]:
    """Write the matching rows to `stream`, and return the reason for each skipped file."""
    log, rows = _open_merged_log(report_directory, query, on_progress)
    with closing(rows):
        write_csv(stream, map(pack_row, rows))
    return log.left_out


def save_fleet_csv(
    report_directory: Path, query: FleetQuery, file: Path, on_progress: ProgressCallback
) -> dict[str, str]:
    with open_for_atomic_write(file, "the export") as stream:
        return write_fleet_csv(report_directory, query, stream, on_progress)


def _open_merged_log(
    report_directory: Path, query: FleetQuery, on_progress: ProgressCallback
) -> tuple[MergedLog, Generator[Row]]:
    """Filter by `row.computer`, which for a roaming profile can differ from the computer in the directory name."""
    directories = [
        directory
        for directory in list_computer_directories(report_directory)
        if FleetQuery(user=query.user).matches_computer(*parse_directory_name(directory))
    ]
    log, row_filter, computer = MergedLog(directories, on_progress), query.rows, (query.computer or "").casefold()
    return log, log.rows(
        lambda row: row_filter.matches(row) and computer in ("", row.computer.casefold()), row_filter.since
    )


def _read_computer(directory: Path) -> Computer:
    user, computer = parse_directory_name(directory)
    name = sanitize_log_text(directory.name)
    try:
        return Computer(user, computer, name, read_state(directory))
    except (OSError, CorruptReportError) as error:
        reason = getattr(error, "strerror", None) or error
        return Computer(user, computer, name, None, [f"Its report cannot be read: {reason}."])


def _describe_problems(state: State, policy_counts: Counter[str]) -> Iterator[str]:
    if state.bypasses:
        yield f"Claude has a way round Casekey: {sanitize_log_text(', '.join(state.bypasses))}."
    if state.policy_error:
        yield f"Its policy cannot be read: {state.policy_error}"
    elif state.state not in ("connected", "paused", "not-set-up") and not _is_bypass_the_problem(state):
        yield state.problem or "Needs attention."
    if (days := int((time.time() - state.time) // 86_400)) >= STALE_REPORT_DAYS:
        yield f"Not seen for {days:,} days."
    for connection in state.connections:
        if connection.token_overdue:
            yield f"The {connection.service} token is overdue."
    if state.needs_update:
        yield "Casekey needs updating."
    if state.policy and policy_counts[state.policy] < policy_counts.most_common(1)[0][1]:
        yield "Its policy is not the one that most have."


def _is_bypass_the_problem(state: State) -> bool:
    """Return True if `state.problem` adds nothing to `state.bypasses`.

    It is then empty, or in a report stored by version 0.2.0 it quotes the names of those entries.
    """
    return bool(state.bypasses) and (not state.problem or f"“{state.bypasses[0]}”" in state.problem)
