"""A state file whose `stat` fails, as on a network home directory, is not mistaken for an absent one."""

import errno
import os
from contextlib import contextmanager

import pytest

from desktop.core.errors import StateError
from desktop.core.state.idempotency_journal import JournalEntry


@contextmanager
def fail_stat_once(failing_path):
    real_stat, errors = os.stat, [OSError(errno.EIO, "Input/output error")]

    def fake_stat(path, **options):
        if errors and str(path) == str(failing_path):
            raise errors.pop()
        return real_stat(path, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "stat", fake_stat)
        yield
    assert not errors


def test_paused_connection_stays_paused(home):
    home.set_paused("kosmos", True)
    with fail_stat_once(home.state_directory / "kosmos.paused"):
        assert home.is_paused("kosmos")
        assert not home.is_paused("obscura")


def test_duplicate_detection_key_is_not_replaced(tmp_path):
    assert JournalEntry(tmp_path, ["entry"], "entry").claim()
    with fail_stat_once(tmp_path / "unsettled/key"), pytest.raises(StateError):
        JournalEntry(tmp_path, ["entry"], "entry")
    assert JournalEntry(tmp_path, ["entry"], "entry").is_unanswered


def test_recovery_does_not_overwrite_corrupt_settings(home):
    home.settings.path.write_bytes(b"damaged")
    with fail_stat_once(home.settings.path), pytest.raises(StateError):
        home.settings.recover(lambda name: None)
    assert home.settings.path.read_bytes() == b"damaged"
