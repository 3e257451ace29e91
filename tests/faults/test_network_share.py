"""The report directory on a real mount, with a fault injected before a random file operation of the sender."""

import random
import shutil
import socket
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.faults.test_under_load import SCALE
from tests.fleet.test_processes import SITECUSTOMIZE_SOURCE, office, wait_until  # noqa: F401
from tests.support.fleet import read_merged_rows

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="mounts a file system")
FAULTS = ("vanishes", "fills up", "comes back empty", "loses a file", "sender killed")

# Each file operation on the share blocks until the test closes the socket, which simulates a hung share.
STEPPING_HOOK = """
import contextlib, os, socket
from desktop.core.state.fleet import files, sender
files.ROWS_PER_FILE, sender.STARTUP_GRACE_SECONDS = 20, 1

def wait_for_test(event, arguments):
    is_step = event in ("open", "os.mkdir", "os.scandir", "os.rename", "os.remove")
    if is_step and str(here / "share") in str(arguments[0]):
        with socket.socket(socket.AF_UNIX) as test, contextlib.suppress(OSError):
            test.connect(str(here / "steps"))
            test.send(str(os.getpid()).encode())
            test.recv(1)

sys.addaudithook(wait_for_test)
"""


class MountedShare(ExitStack):
    """A small tmpfs that can be bind-mounted on `mount_point` and unmounted."""

    def __init__(self, mount_point):
        super().__init__()
        self.mount_point, self.backing_directory, self.is_mounted = mount_point, mount_point.with_name("disk"), False
        self.backing_directory.mkdir()
        if subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", self.backing_directory], capture_output=True
        ).returncode:
            pytest.skip("mounting needs root")
        self.callback(subprocess.run, ["umount", "--lazy", self.backing_directory], check=True)
        self.callback(self.unmount_share)
        self.restore_share()

    def unmount_share(self):
        if self.is_mounted:
            subprocess.run(["umount", "--lazy", self.mount_point], check=True)
            self.is_mounted = False

    def fill_disk(self):
        with suppress(OSError), (self.backing_directory / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(1 << 20))

    def restore_share(self):
        (self.backing_directory / "filler").unlink(missing_ok=True)
        if not self.is_mounted:
            assert not list(self.mount_point.glob("*/*")), "written into the bare mount point"
            subprocess.run(["mount", "--bind", self.backing_directory, self.mount_point], check=True)
            self.is_mounted = True


@pytest.mark.timeout(180 * SCALE)
def test_every_row_is_delivered_once_and_no_call_blocks_on_the_share(office):  # noqa: F811
    rng, counts = random.Random(1), Counter()
    (office.folder / "sitecustomize.py").write_text(SITECUSTOMIZE_SOURCE + STEPPING_HOOK, encoding="utf-8")
    office.set_policy(report_folder=str(office.share))

    def call_tool(counter_name):
        assert not server.call("find_matter", query="")[1]
        counts[counter_name] += 1

    def inject_fault(fault, sender_pid):
        counts[fault] += 1
        if fault == "vanishes":
            share.unmount_share()
        elif fault == "fills up":
            share.fill_disk()
        elif fault == "comes back empty":
            for directory in share.backing_directory.glob("*@*"):
                shutil.rmtree(directory, ignore_errors=True)
        elif fault == "loses a file":
            for file in sorted(
                share.backing_directory.glob("*/*.jsonl"), key=lambda path: int(path.name.split(".")[1])
            )[-1:]:
                file.unlink(missing_ok=True)
        else:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(sender_pid).kill()

    def run_steps_with_fault(fault):
        """Step the sender's file operations, inject `fault` before a random one, and run a few more."""
        steps_left, steps_after = rng.randrange(12), rng.choice([1, 1, 2, 8])
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(office.folder / "steps"))
            listener.listen()
            listener.settimeout(0.15)
            while steps_left > -steps_after:
                try:
                    step_socket, _ = listener.accept()
                except TimeoutError:
                    call_tool("other calls")
                    steps_left -= steps_left < 0  # the sender may be idle while the share is unmounted
                    continue
                with step_socket:
                    sender_pid = int(step_socket.recv(20))
                    if rng.random() < 0.3:
                        call_tool("calls while frozen")
                    if steps_left == 0:
                        inject_fault(fault, sender_pid)
                    steps_left -= 1
            share.restore_share()
        (office.folder / "steps").unlink()

    with MountedShare(office.share) as share, office.server() as server:
        wait_until(lambda: list(share.backing_directory.glob("*/state.json")))
        for iteration in range(15 * SCALE):
            run_steps_with_fault(FAULTS[iteration % len(FAULTS)])
            if iteration % len(FAULTS) in (0, 3):  # verify now, since a later fault could mask lost rows
                call_tool("other calls")
                wait_until(office.is_all_reported)
        call_tool("other calls")
        wait_until(office.is_all_reported)
        call_count = counts["calls while frozen"] + counts["other calls"]
        assert [row.action for row in read_merged_rows(office.share)].count("find_matter") == call_count
    assert not list(office.share.glob("*/*"))
    print(dict(counts))
