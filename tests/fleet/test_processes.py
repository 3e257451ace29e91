"""Real server, command and sender processes, without the app running."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from desktop.core.errors import StateError
from desktop.core.state.activity import Filter
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.fleet import system_log
from desktop.core.state.fleet.sender import SENDER_NAME
from desktop.core.state.settings import Connection
from desktop.core.system.processes import find_processes
from desktop.facade.fleet import read_fleet
from desktop.services.registry import build_service_catalog
from tests.support.callers import StdioClient, run_casekey
from tests.support.fleet import READ_EVENT, read_merged_rows, read_stored_uids

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="gives its processes a policy file")
RSYSLOG = shutil.which("rsyslogd", path="/usr/sbin:/sbin")

# Run by every Python subprocess of the test. Access to the share blocks while the file `hang` exists.
SITECUSTOMIZE_SOURCE = """
import pathlib, sys, time
from desktop.core.access import policy
from desktop.core.state.fleet import system_log
from desktop.facade import reporting

here = pathlib.Path(__file__).parent
policy.POLICY_FILE, system_log.SYSLOG_SOCKET = here / "policy.json", str(here / "log")
reporting.FIRST_POLL_DELAY_SECONDS, reporting.POLL_INTERVAL_SECONDS = 0, 0.2
reporting.TICK_SECONDS, reporting.DELIVERY_GAP_SECONDS, reporting.LINGER_SECONDS = 0.05, 0.1, 0.5

def hang(event, arguments):
    if event in ("open", "os.mkdir", "os.scandir") and str(here / "share") in str(arguments[0]):
        while (here / "hang").exists():
            (here / "hanging").touch()
            time.sleep(0.05)

sys.addaudithook(hang)
"""


def wait_until(condition):
    while not condition():  # pytest's timeout bounds this loop
        time.sleep(0.05)


class FleetEnvironment:
    def __init__(self, directory, practice):
        self.folder, self.share, self._practice = directory, directory / "share", practice
        self.home = AppEnvironment(directory / "home", build_service_catalog())
        self.share.mkdir()
        (directory / "sitecustomize.py").write_text(SITECUSTOMIZE_SOURCE, encoding="utf-8")
        self.environment = {"PYTHONPATH": str(directory), "HOME": str(directory), "XDG_CONFIG_HOME": str(directory)}

    def set_policy(self, **keys):
        (self.folder / "policy.json").write_text(json.dumps(keys), encoding="utf-8")

    @contextmanager
    def server(self):
        kosmos = self._practice.kosmos
        command = [sys.executable, "-m", "desktop", "serve", "--from-env", "--home", str(self.home.state_directory)]
        credentials = {"KOSMOS_URL": kosmos.url, "KOSMOS_TOKEN": kosmos.token("partner")}
        with StdioClient(self.home, command=command, **credentials, **self.environment) as pipes:
            pipes.handshake()
            yield pipes

    def senders(self):
        arguments = {SENDER_NAME, str(self.home.state_directory)}
        return find_processes(lambda process: arguments <= set(process.cmdline()), lambda process: process)

    def is_all_reported(self):
        return read_stored_uids(self.share) == sorted(row.uid for row in self.home.activity.iter_rows())


@pytest.fixture
def office(practice, monkeypatch):
    with tempfile.TemporaryDirectory() as directory:  # a short path, because it contains a socket
        office = FleetEnvironment(Path(directory), practice)
        for name, value in office.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(system_log, "SYSLOG_SOCKET", str(office.folder / "log"))
        with closing(office.home.activity):
            yield office
        for sender in office.senders():
            with suppress(psutil.Error):
                sender.kill()
        wait_until(lambda: not office.senders())


@contextmanager
def run_rsyslog(directory):
    """Yield a function that returns the events that rsyslog has written so far."""
    (directory / "rsyslog.conf").write_text(
        f"""module(load="imuxsock" SysSock.Use="off")
        input(type="imuxsock" Socket="{directory}/log")
        template(name="plain" type="string" string="%syslogseverity-text%%msg%\\n")
        if $programname == "casekey" then action(type="omfile" file="{directory}/events" template="plain")""",
        encoding="utf-8",
    )
    (directory / "events").touch()

    def read_events():
        lines = [line.partition(" ") for line in (directory / "events").read_text(encoding="utf-8").split("\n")[:-1]]
        return [json.loads(text) | {"severity": severity} for severity, _, text in lines]

    with subprocess.Popen([RSYSLOG, "-n", "-f", directory / "rsyslog.conf", "-i", directory / "pid"]) as daemon:
        try:
            wait_until((directory / "log").exists)
            yield read_events
        finally:
            daemon.terminate()


def test_calls_from_two_servers_are_delivered_after_a_sender_is_killed(office):
    office.set_policy(report_folder=str(office.share))
    (office.folder / "hang").touch()
    with office.server() as first_server, office.server() as second_server:
        for server in (first_server, second_server, first_server):
            assert not server.call("find_matter", query="")[1]
        wait_until((office.folder / "hanging").exists)
        for sender in office.senders():
            with suppress(psutil.Error):
                sender.kill()
        (office.folder / "hang").unlink()
        wait_until(office.is_all_reported)
    assert [row.action for row in read_merged_rows(office.share)].count("find_matter") == 3
    assert len(office.home.activity.rows(Filter(action="policy"))) == 1


def test_hung_share_blocks_no_call_pause_exit_or_system_log(office):
    office.set_policy(report_folder=str(office.share), system_log=True)
    office.home.settings.set(connections={"work": Connection("work", "kosmos", "https://kosmos.example")})
    (office.folder / "hang").touch()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
        daemon.bind(str(office.folder / "log"))
        with office.server() as server:
            wait_until((office.folder / "hanging").exists)
            assert not server.call("find_matter", query="")[1]
            assert server.finish() == (0, "")
        assert run_casekey(office.home, "pause")[0] == 0
        wait_until(lambda: b'"action":"pause"' in daemon.recv(9_000))
        wait_until(lambda: len(office.senders()) == 1)
        assert not list(office.share.iterdir())
        (office.folder / "hang").unlink()
        wait_until(lambda: not office.senders())
    assert office.is_all_reported()
    assert read_fleet(office.share)[0].state.state == "paused"


def test_server_enforces_retention_and_starts_no_sender_without_a_destination(office, monkeypatch):
    office.set_policy(retention_days=2)
    now = time.time()
    for days_ago in (4, 1):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: now - days_ago * 86_400)  # noqa: B023
            office.home.activity.record(replace(READ_EVENT, size=days_ago))
    with office.server():
        wait_until(lambda: [row.size for row in office.home.activity.rows(Filter(action=READ_EVENT.action))] == [1])
    assert not list(office.home.state_directory.glob("sender*"))


@pytest.mark.skipif(not RSYSLOG, reason="needs rsyslog")
def test_rsyslog_receives_json_rows_and_rows_stay_pending_while_it_is_down(office):
    log = office.home.activity
    write_row_id = log.record(replace(READ_EVENT, outcome="sending", client='Zoë "北"'))
    log.record(replace(READ_EVENT, outcome="denied", detail="wall", record_ids=tuple(f"doc:{n}" for n in range(3_000))))
    with pytest.raises(StateError, match="system's log"):
        system_log.send_to_system_log(log)
    with run_rsyslog(office.folder) as read_events:
        system_log.send_to_system_log(log)
        log.finish(write_row_id, "approved")
        system_log.send_to_system_log(log)
        system_log.send_to_system_log(log)
        wait_until(lambda: len(read_events()) >= 3)
    sending, denied, approved = read_events()
    assert (sending["client"], sending["id"], approved["outcome"]) == ('Zoë "北"', approved["id"], "approved")
    assert (denied["severity"], denied["detail"], denied["id"]) == ("warning", "wall", log.rows()[0].uid)
    assert len(denied["record_ids"]) + denied["record_ids_left_out"] == 3_000
