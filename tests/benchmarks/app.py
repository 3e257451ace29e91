"""Benchmark the app against a bare PySide6 window, and the status command against the SDK's import."""

import re
import subprocess
import time
from contextlib import contextmanager

from tests.benchmarks import peers
from tests.benchmarks.measure import (
    Samples,
    assert_contains,
    compare_with_limit,
    compare_with_peer,
    get_cpu_ms,
    get_resident_mb,
    iterate_round_robin,
)

LAUNCH_COUNT = 7
WARM_UP_SECONDS = 5
IDLE_SECONDS = 20
BASELINE_NAME = "bare PySide6"


@contextmanager
def _run_process(*command, **options):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def _launch_window(program, environment, samples, name):
    """Launch `program` and record the time until the window manager lists its window, which xprop reports."""
    watch_command = ["timeout", "--foreground", "60", "xprop", "-root", "-spy", "_NET_CLIENT_LIST"]
    with subprocess.Popen(watch_command, stdout=subprocess.PIPE, encoding="utf-8") as watcher:
        existing_windows = set(re.findall(r"0x\w+", watcher.stdout.readline()))
        start_time = time.perf_counter()
        with _run_process(program, env=environment) as process:
            for line in watcher.stdout:
                if new_windows := set(re.findall(r"0x\w+", line)) - existing_windows:
                    break
            else:
                raise SystemExit(f"{program} showed no window.")
            samples["shown", name].append((time.perf_counter() - start_time) * 1000)
            watcher.terminate()
            assert_contains(
                subprocess.check_output(["xprop", "-id", new_windows.pop(), "_NET_WM_PID"], text=True),
                f"= {process.pid}",
            )
            yield process


def measure_window(workstation):
    programs, samples = {"Casekey": workstation.casekey, BASELINE_NAME: peers.BARE_WINDOW}, Samples()
    for name in iterate_round_robin(programs, LAUNCH_COUNT):
        with _launch_window(programs[name], workstation.environment, samples, name) as process:
            time.sleep(1)
            samples["open", name].append(get_resident_mb(process.pid))
        time.sleep(0.2)  # lets the window manager remove the window

    def count_bytes_sent():
        return sum(proxy.bytes_sent for proxy in workstation.proxies.values())

    with (
        _run_process(workstation.casekey, "--background", env=workstation.environment) as casekey_process,
        _run_process(peers.BARE_WINDOW, "--background", env=workstation.environment) as baseline_process,
        workstation.start_server("kosmos") as kosmos,
        workstation.start_server("obscura") as obscura,
    ):
        time.sleep(WARM_UP_SECONDS)
        pids = [casekey_process.pid, kosmos.process.pid, obscura.process.pid]
        cpu_before, traffic_before = sum(map(get_cpu_ms, pids)), count_bytes_sent()
        time.sleep(IDLE_SECONDS)
        if casekey_process.poll() is not None or baseline_process.poll() is not None:
            raise SystemExit("A tray did not keep running.")
        cpu, bytes_sent = sum(map(get_cpu_ms, pids)) - cpu_before, count_bytes_sent() - traffic_before
        tray_memory = get_resident_mb(casekey_process.pid), BASELINE_NAME, get_resident_mb(baseline_process.pid)
    launch_times, window_memory = (
        (samples.get_median(metric, "Casekey"), BASELINE_NAME, samples.get_median(metric, BASELINE_NAME))
        for metric in ("shown", "open")
    )
    idle_label = f"in {IDLE_SECONDS} idle seconds, tray and two servers"
    return [
        compare_with_peer("Window shown", *launch_times, ("at most", 2)),
        compare_with_peer("Memory of the idle tray", *tray_memory, ("at most", 1.4), "MB"),
        compare_with_peer("Memory with the window open", *window_memory, ("at most", 1.4), "MB"),
        compare_with_limit(f"Traffic {idle_label}", bytes_sent, 0, "bytes"),
        compare_with_limit(f"CPU {idle_label}", cpu, IDLE_SECONDS * 2, "ms"),  # 0.2% of one core
    ]


def measure_status(workstation):
    samples, python = Samples(), peers.find_script_python()
    for _ in range(LAUNCH_COUNT):
        with samples.record_duration("status"):
            output = workstation.run_casekey("status")
        assert_contains(output, "kosmos: connected", "obscura: connected")
        with samples.record_duration("import"):
            subprocess.run([python, "-c", "import mcp, os; os._exit(0)"], check=True)
    casekey_value, peer_value = samples.get_median("status"), samples.get_median("import")
    return [compare_with_peer("`casekey status`", casekey_value, "importing the SDK", peer_value, ("under", 0.5))]
