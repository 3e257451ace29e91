"""An uninstall must deliver the final report that a computer's access has ended."""

import sys
from contextlib import closing

import pytest

from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Connection
from desktop.facade.fleet import read_fleet
from desktop.services.registry import build_service_catalog
from tests.fleet.test_processes import office  # noqa: F401
from tests.support.callers import run_casekey
from tests.support.fleet import read_merged_rows

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="gives its processes a policy file")


@pytest.fixture
def run_uninstall(office):  # noqa: F811
    def run_uninstall(seconds):
        with (office.folder / "sitecustomize.py").open("a", encoding="utf-8") as site_module:
            site_module.write(f"from desktop.facade import uninstall\nuninstall.REPORT_TIMEOUT_SECONDS = {seconds}\n")
        exit_code, output, errors = run_casekey(office.home, "uninstall", "--yes")
        remaining_files = {path.name.partition("-")[0] for path in office.home.state_directory.iterdir()}
        assert (exit_code, errors, remaining_files, office.senders()) == (0, "", {"activity.db"}, [])
        return "did not reach your firm" in output

    office.home = AppEnvironment(office.folder / ".casekey", build_service_catalog())
    office.set_policy(report_folder=str(office.share))
    (office.folder / "Claude").mkdir()
    office.home.settings.set(connections={"work": Connection("work", "kosmos", "https://kosmos.example")})
    with closing(office.home.activity):
        yield run_uninstall


def test_final_revoke_and_state_are_delivered(run_uninstall, office):  # noqa: F811
    assert not run_uninstall(seconds=600)
    assert "revoke" in [row.action for row in read_merged_rows(office.share)]
    assert [computer.state.state for computer in read_fleet(office.share)] == ["not-set-up"]


def test_hung_share_does_not_block_uninstall(run_uninstall, office):  # noqa: F811
    (office.folder / "hang").touch()
    assert run_uninstall(seconds=2)
    assert not list(office.share.iterdir())
