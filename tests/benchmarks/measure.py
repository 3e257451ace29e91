"""Take measurements and print them as Markdown."""

import ctypes
import operator
import re
import statistics
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

_COMPARISONS = {"at least": operator.ge, "at most": operator.le, "over": operator.gt, "under": operator.lt}

printed_tables = {}  # the headings and rows of each, by title, for the compact report


class Samples(defaultdict):
    """Lists of samples, keyed by name tuple. Durations are in milliseconds."""

    def __init__(self):
        super().__init__(list)

    @contextmanager
    def record_duration(self, *name):
        start_time = time.perf_counter()
        yield
        self[name].append((time.perf_counter() - start_time) * 1000)

    def get_median(self, *name):
        return statistics.median(self[name])


def iterate_round_robin(candidates, round_count):
    """Yield `candidates` `round_count` times, rotating the start so that the order does not bias the results."""
    candidates = list(candidates)
    for round_index in range(round_count):
        start_index = round_index % len(candidates)
        yield from candidates[start_index:] + candidates[:start_index]


def assert_contains(text, *expected):
    """Exit unless `text` contains all of `expected`, so that an incorrect result is never timed."""
    if missing := [substring for substring in expected if substring not in text]:
        raise SystemExit(f"Expected {missing[0][:200]!r} in: {text[:1000]}")


def call_tool(server, tool, /, **arguments):
    text, is_error = server.call(tool, **arguments)
    if is_error:
        raise SystemExit(f"{tool} failed: {text[:1000]}")
    return text


def get_resident_mb(pid):
    """Return the resident memory of `pid` and its descendants, in MB."""
    process = psutil.Process(pid)
    return sum(member.memory_info().rss for member in [process, *process.children(recursive=True)]) / 1e6


def get_peak_mb(pid):
    status = Path(f"/proc/{pid}/status").read_text(encoding="utf-8")
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6


def get_cpu_ms(pid):
    """Return the CPU time of `pid` from its CPU clock, since psutil's resolution is 10 ms."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value) * 1000


def format_measurement(value, unit="ms"):
    return f"{value:,.{0 if value >= 100 or isinstance(value, int) else 1}f} {unit}".strip()


def format_markdown_table(title, headings, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in [headings, ["---"] * len(headings), *rows]]
    return "\n".join([f"### {title}\n", *lines, ""])


def print_table(title, headings, rows):
    printed_tables[title] = headings, list(rows)
    print(format_markdown_table(title, *printed_tables[title]), flush=True)


@dataclass
class GoalResult:
    """A row of the goals table. With an empty `bound`, it is only a comparison."""

    label: str
    casekey_value: str
    peer: str = ""
    peer_value: str = ""
    ratio: str = ""
    comparison: str = ""
    bound: str = ""
    is_missed: bool = False


def compare_with_peer(label, casekey_value, peer, peer_value, goal=None, unit="ms"):
    """A lower bound in `goal` applies to `peer_value / casekey_value`, and an upper bound to the inverse."""
    comparison, bound = goal or ("at least" if unit == "ms" else "at most", None)
    ratio, adjective = (
        (peer_value / casekey_value, "fast")
        if comparison in ("at least", "over")
        else (casekey_value / peer_value, "much")
    )
    cells = (
        label,
        format_measurement(casekey_value, unit),
        peer,
        format_measurement(peer_value, unit),
        f"{ratio:.2f}x as {adjective}",
    )
    return (
        GoalResult(*cells, comparison, f"{bound}x", not _COMPARISONS[comparison](ratio, bound))
        if goal
        else GoalResult(*cells)
    )


def compare_with_limit(label, casekey_value, limit, unit):
    return GoalResult(
        label,
        format_measurement(casekey_value, unit),
        comparison="at most",
        bound=format_measurement(limit, unit),
        is_missed=casekey_value > limit,
    )


def print_goals(goals):
    rows = [
        [
            goal.label,
            goal.casekey_value,
            goal.peer and f"{goal.peer}: {goal.peer_value}",
            goal.ratio,
            goal.bound and f"{goal.comparison} {goal.bound}",
            goal.bound and ("**missed**" if goal.is_missed else "met"),
        ]
        for goal in goals
    ]
    print(
        format_markdown_table(
            "Against the goals", ["What", "Casekey", "Compared with", "Ratio", "Goal", "Result"], rows
        )
    )
