"""Measures the frozen Casekey and prints Markdown tables. Linux only. The method is in docs/figures.md."""

import argparse
import math
import os
import platform
import re
import sys
import time
from contextlib import ExitStack, closing, redirect_stdout
from importlib.metadata import version
from pathlib import Path

import psutil

from build.dev import CACHE_DIRECTORY, ROOT
from tests.benchmarks import app, firm, peers, servers, sizes
from tests.benchmarks.compact import print_compact_report
from tests.benchmarks.jobs import measure_jobs
from tests.benchmarks.measure import print_goals, printed_tables
from tests.benchmarks.workstation import open_loopback_workstation, open_remote_workstation

GOAL_BENCHMARKS = (
    servers.measure_calls,
    servers.measure_paging,
    servers.measure_launch,
    servers.measure_idle,
    servers.measure_endurance,
    app.measure_window,
    app.measure_status,
)
SIZE_BENCHMARKS = (
    sizes.measure_tools,
    sizes.measure_documents,
    sizes.measure_screens,
    sizes.measure_commands,
)  # the commands end by uninstalling
FULL_REPORT = CACHE_DIRECTORY / "figures.md"
DESKTOP_SESSION_VARIABLE = "CASEKEY_BENCH_DESK"


def main():
    groups = {"goals": GOAL_BENCHMARKS, "sizes": SIZE_BENCHMARKS} | {
        _get_benchmark_name(benchmark): (benchmark,) for benchmark in (measure_jobs, *GOAL_BENCHMARKS, *SIZE_BENCHMARKS)
    }
    parser = argparse.ArgumentParser(prog="python3 build/dev.py bench", description=__doc__)
    parser.add_argument("--casekey", type=Path, required=True, help="the frozen program")
    parser.add_argument(
        "--only", nargs="+", choices=groups, default=["jobs", "goals", "sizes"], help="the parts to run"
    )
    parser.add_argument("--full", action="store_true", help=f"print every figure, and not only into {FULL_REPORT}")
    parser.add_argument("--idle-seconds", type=int, default=servers.IDLE_SECONDS, help="for a quick trial")
    args = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the benchmarks need Linux")
    selected, casekey = {benchmark for name in args.only for benchmark in groups[name]}, args.casekey.absolute()
    if DESKTOP_SESSION_VARIABLE not in os.environ:  # isolates the run from the user's keychain and display
        if selected & set(GOAL_BENCHMARKS):
            peers.install_peers()
        session_script = str(ROOT / "tests/support/desk.sh")
        environment = os.environ | {DESKTOP_SESSION_VARIABLE: "1", "IN_DESK": ""}
        os.execve(session_script, [session_script, sys.executable, "-m", __package__, *sys.argv[1:]], environment)

    sys.setswitchinterval(0.0005)  # the client, the latency proxy and the services share this process
    print(_describe_machine(), end="\n\n", flush=True)
    CACHE_DIRECTORY.mkdir(exist_ok=True)
    with FULL_REPORT.open("w", encoding="utf-8") as report, redirect_stdout(report):
        if goals := _run_benchmarks(selected, casekey, args.idle_seconds):
            print_goals(goals)
    if args.full:
        print(FULL_REPORT.read_text(encoding="utf-8"), end="")
    else:
        print_compact_report(goals, printed_tables)


def _run_benchmarks(selected, casekey, idle_seconds):
    """Return the goal rows. Other benchmarks run during the idle period; idle servers are called between two."""
    rows = {}
    with ExitStack() as stack:
        idle_deadline, after_idle = math.inf, None
        if servers.measure_idle in selected:
            idle_deadline, after_idle = stack.enter_context(servers.measure_idle(casekey, idle_seconds))
        for benchmark, target in stack.enter_context(closing(_iterate_active_benchmarks(selected, casekey))):
            if after_idle and servers.measure_idle not in rows and time.monotonic() > idle_deadline:
                rows[servers.measure_idle] = _run_benchmark(after_idle)
            rows[benchmark] = _run_benchmark(benchmark, target)
        if after_idle and servers.measure_idle not in rows:
            rows[servers.measure_idle] = _run_benchmark(after_idle)
    return [row for benchmark in GOAL_BENCHMARKS for row in rows.get(benchmark, ())]


def _iterate_active_benchmarks(selected, casekey):
    """Yield each selected benchmark except the idle one, with the workstation or workstations that it measures."""
    if measure_jobs in selected:
        with open_remote_workstation(casekey) as workstation:
            yield measure_jobs, workstation
    if benchmarks := [benchmark for benchmark in GOAL_BENCHMARKS if benchmark in selected - {servers.measure_idle}]:
        with open_remote_workstation(casekey) as workstation:
            workstation.add_peers()
            yield from ((benchmark, workstation) for benchmark in benchmarks)
    if benchmarks := [benchmark for benchmark in SIZE_BENCHMARKS if benchmark in selected]:
        with ExitStack() as stack:
            workstations = {scale: stack.enter_context(open_loopback_workstation(casekey)) for scale in firm.SCALES}
            for scale, workstation in workstations.items():
                firm.populate_workstation(workstation, scale)
            yield from ((benchmark, workstations) for benchmark in benchmarks)


def _run_benchmark(benchmark, *target):
    start_time = time.monotonic()
    rows = benchmark(*target)
    print(f"({_get_benchmark_name(benchmark)} took {time.monotonic() - start_time:.0f} s)", file=sys.stderr)
    return rows


def _get_benchmark_name(benchmark):
    """Return the name that `--only` accepts for the function `benchmark`."""
    return benchmark.__name__.removeprefix("measure_")


def _describe_machine():
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text(encoding="utf-8"))[1]
    return (
        f"{processor or platform.machine()}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GB, "
        f"{platform.freedesktop_os_release()['PRETTY_NAME']}. Python {platform.python_version()}, "
        f"mcp {version('mcp')}, PySide6 {version('PySide6-Essentials')}. Load at the start: {os.getloadavg()[0]:.1f}."
    )


main()
