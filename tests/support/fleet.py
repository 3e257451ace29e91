"""Simulate several invented users' computers in one process."""

import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pytest

from desktop.core.state.activity import Event, Row, schema
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.fleet import delivery, files
from desktop.facade.fleet import FleetQuery, read_latest_rows
from desktop.facade.reporting import deliver_report

READ_EVENT = Event("kosmos", "read_document", "allowed", "claude-ai", (1,), ("doc:7",), 120, 15)


@dataclass
class FleetComputer:
    home: AppEnvironment
    share: Path
    user: str
    computer: str
    patch: pytest.MonkeyPatch

    def activate_identity(self):
        for module in (schema, delivery):
            self.patch.setattr(module, "get_os_user", lambda: self.user)
            self.patch.setattr(module, "get_computer_name", lambda: self.computer)

    def record(self, event=READ_EVENT, days_ago=0):
        self.activate_identity()
        timestamp = time.time() - days_ago * 86_400
        with self.patch.context() as patch:
            patch.setattr(time, "time", lambda: timestamp)
            return self.home.activity.record(event)

    def report(self):
        """Deliver the activity report and return this computer's directory on the share."""
        self.activate_identity()
        deliver_report(self.home, str(self.share))
        return delivery.Delivery(self.home.activity, str(self.share)).folder


def read_merged_rows(share, search=None):
    return read_latest_rows(share, search or FleetQuery(), 10**6, lambda progress: None)[0]


def read_stored_uids(share):
    """Return the uids in the files of `share`, without the merge that would hide duplicates."""
    lines = [line for file in share.glob("*/*.jsonl") for line in file.read_bytes().splitlines()]
    return sorted(msgspec.json.decode(line)["uid"] for line in lines)


def write_computer_report(share, user, computer="PC", rows=(), **state):
    """Write a computer's report directory. Each of `rows` is a dict of overrides to the default read event."""
    directory = share / files.format_directory_name(user, computer, "0123abcd")
    directory.mkdir()
    defaults = {
        "time": time.time(),
        "version": "0.2.0",
        "system": "win32",
        "state": "connected",
        "policy": "3f9a61c07be2",
    }
    (directory / files.STATE_FILE).write_bytes(msgspec.json.encode(defaults | state))
    rows_by_file = defaultdict(list)
    for number, changes in enumerate(rows, 1):
        defaults = {"id": number, "time": time.time(), "user": user, "computer": computer, "uid": f"{user}{number}"}
        row = Row(**vars(READ_EVENT) | defaults | changes)
        rows_by_file[files.get_rows_file_name(row)].append(row)
    for name, file_rows in rows_by_file.items():
        (directory / name).write_bytes(files.encode_rows(file_rows))
    return directory


def make_connection_state(**changes):
    identity = {"name": "kosmos", "service": "Kosmos", "url": "https://kosmos.example", "service_user": ""}
    return identity | {"state": "connected", "token_days": 12, "token_overdue": False, "limits": {}} | changes
