from contextlib import ExitStack, closing

import pytest

from desktop.core.state.environment import AppEnvironment
from desktop.services.registry import build_service_catalog
from tests.support.fleet import FleetComputer


@pytest.fixture
def share(tmp_path):
    (tmp_path / "share").mkdir()
    return tmp_path / "share"


@pytest.fixture
def sender_wakeups(monkeypatch):
    """Record wake-ups instead of starting senders, which would not see this process's policy."""
    state_directories = []
    monkeypatch.setattr("desktop.core.state.environment.wake_sender", state_directories.append)
    return state_directories


@pytest.fixture
def laptop(tmp_path, share, set_policy, monkeypatch, sender_wakeups):
    """Return a factory for one user's installation, under a policy whose `report_folder` is `share`."""
    set_policy(report_folder=str(share))
    with ExitStack() as exit_stack:

        def laptop(user="ana", computer="LAPTOP-1", state_directory=None):
            home = AppEnvironment(state_directory or tmp_path / f"{user}-{computer}", build_service_catalog())
            exit_stack.enter_context(closing(home.activity))
            fake_computer = FleetComputer(home, share, user, computer, monkeypatch)
            fake_computer.activate_identity()
            return fake_computer

        yield laptop
