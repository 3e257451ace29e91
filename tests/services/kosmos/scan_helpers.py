"""Helpers for tests of the tools that scan many matters."""

import pytest

from desktop.services.kosmos import throttle


@pytest.fixture(autouse=True)
def disable_throttling(monkeypatch):
    """Throttling is tested separately, with a fake clock."""
    monkeypatch.setattr(throttle, "SCAN_REQUESTS_PER_SECOND", 1_000_000)
    monkeypatch.setattr(throttle, "SCAN_BURST_SIZE", 1_000_000)


def find_row(substring, text):
    (row,) = (line for line in text.splitlines() if substring in line)
    return row
