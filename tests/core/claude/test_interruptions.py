"""Fault injection: SIGKILL or a full disk at each step of a config write."""

import errno
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from desktop.core.errors import StateError

TOKEN = "invented-CANARY-0123456789"
ORIGINAL_SERVERS = {"a": {"command": "x"}, "kosmos": {"command": "uv", "env": {"KOSMOS_TOKEN": TOKEN}}}

# Forks one child per input line "N DIRECTORY". The child is killed after N file system calls, before the next.
KILL_SCRIPT = f"""
import os, pathlib, signal, sys, filelock, psutil
from desktop.core.claude.desktop import ClaudeDesktop
from desktop.core.claude.machine import Machine
from desktop.core.claude.entry import build_server_entry
from dataclasses import replace
for line in sys.stdin:
    remaining, directory = int(line.split()[0]), pathlib.Path(line.split(maxsplit=1)[1].strip())
    if os.fork():
        print(os.wait()[1], flush=True)
        continue
    claude = ClaudeDesktop(directory / ".casekey", machine=replace(Machine.from_directory(directory), processes=list))
    desired_entries = {{"kosmos": build_server_entry("kosmos", claude.state_directory)}}
    plan = claude.plan(desired_entries, replace=["kosmos"], secrets=["{TOKEN}"])
    def count_call(frame, event, function):
        global remaining
        steps = ("mkdir", "open", "write", "flush", "fsync", "chown", "chmod", "replace", "unlink")
        if event == "c_call" and function.__name__ in steps and not isinstance(function.__self__, str):
            remaining -= 1
            if remaining < 0:
                os.kill(os.getpid(), signal.SIGKILL)
    sys.setprofile(count_call)
    claude.apply(plan)
    os._exit(0)
"""


def replace_legacy_entry(claude_install):
    return claude_install.apply_entries("kosmos", replace=["kosmos"], secrets=[TOKEN])


def assert_intact_and_recoverable(claude_install):
    updated_servers = ORIGINAL_SERVERS | claude_install.build_entries("kosmos")
    assert claude_install.servers in (ORIGINAL_SERVERS, updated_servers)
    assert "CANARY" not in claude_install.read_stored_text()
    replace_legacy_entry(claude_install)
    assert claude_install.servers == updated_servers
    assert not claude_install.claude.detect_drift(claude_install.build_entries("kosmos"))
    assert list(claude_install.directory.rglob("*.part")) == []


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_kill_at_every_step_is_recoverable(create_claude_install):
    written = []
    with subprocess.Popen([sys.executable, "-c", KILL_SCRIPT], stdin=-1, stdout=-1, text=True) as kill_process:
        for step in itertools.count():
            claude_install = create_claude_install()
            claude_install.write_config(ORIGINAL_SERVERS)
            print(step, claude_install.directory, file=kill_process.stdin, flush=True)
            status = int(kill_process.stdout.readline())
            if status == 0:
                break
            assert status == 9
            written.append(claude_install.servers != ORIGINAL_SERVERS)
            assert_intact_and_recoverable(claude_install)
    assert written.count(False) > 10 and written.count(True) > 10


def test_full_disk_at_every_save_is_reported_and_recoverable(create_claude_install, monkeypatch):
    real_fsync = os.fsync
    for allowed_save_count in itertools.count():
        claude_install = create_claude_install()
        claude_install.write_config(ORIGINAL_SERVERS)
        save_counter = itertools.count()

        def fsync_or_fail(descriptor, save_counter=save_counter, allowed_save_count=allowed_save_count):
            if next(save_counter) >= allowed_save_count:
                os.ftruncate(descriptor, 10)
                raise OSError(errno.ENOSPC, "No space left on device")
            real_fsync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync_or_fail)
            try:
                errors = list(replace_legacy_entry(claude_install).failures.values())
            except StateError as error:
                errors = [error]
            assert list(claude_install.directory.rglob("*.part")) == []
            assert bool(errors) == (claude_install.servers == ORIGINAL_SERVERS), "the result must say what happened"
            assert all("No space left" in error.title for error in errors)
            was_full = next(save_counter) > allowed_save_count
            assert bool(claude_install.claude.detect_drift(claude_install.build_entries("kosmos"))) == bool(errors)
        assert_intact_and_recoverable(claude_install)
        if not was_full:
            break
    assert allowed_save_count >= 3


def test_concurrent_instances_apply_pending_change_once(claude_install):
    claude_install.write_config(ORIGINAL_SERVERS)
    claude_install.is_running = True
    replace_legacy_entry(claude_install)
    claude_install.is_running = False
    with ThreadPoolExecutor() as pool:
        results = list(
            pool.map(lambda _: claude_install.claude.apply_pending(claude_install.build_entries("kosmos")), range(4))
        )
    assert results.count(None) == 3
    assert claude_install.servers == ORIGINAL_SERVERS | claude_install.build_entries("kosmos")
