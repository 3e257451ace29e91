import re
import subprocess
import sys
from pathlib import Path

import pytest

from desktop import __version__
from desktop.core.errors import RequestRejectedError
from desktop.core.state import diagnostics
from desktop.core.state.diagnostics import FILE_NAME, log_event, read_last_lines

CANARY = "CANARY"


def build_canary_error(directory):
    """Return an exception with `CANARY` in every attribute that can hold text."""
    try:
        try:
            (directory / f"{CANARY} v. Oak.pdf").read_bytes()
        except OSError as cause:
            source = f"raise RequestRejectedError('{CANARY}', '{CANARY}', '{CANARY}') from cause"
            exec(
                compile(source, f"/{CANARY}/tool.py", "exec"),
                {"RequestRejectedError": RequestRejectedError, "cause": cause, "token": CANARY},
            )
    except RequestRejectedError as error:
        error.add_note(CANARY)
        error.errno = CANARY
        return ExceptionGroup(CANARY, [error])


def test_line_contains_time_role_event_and_stack_frames(tmp_path):
    log_event(tmp_path, "server", "connection fault", build_canary_error(tmp_path), status=502)
    (line,) = read_last_lines(tmp_path)
    header, group, error, cause = line.split(" | ")
    assert re.fullmatch(rf"\d{{4}}-\S+ {re.escape(__version__)} server\[\d+\] connection fault status=502", header)
    assert group == "ExceptionGroup"
    assert re.fullmatch(r"RequestRejectedError in .* < \S*test_diagnostics\.build_canary_error:\d+", error)
    assert cause.startswith("FileNotFoundError errno=2 in pathlib")


def test_free_text_is_dropped_from_every_argument(tmp_path):
    log_event(
        tmp_path, CANARY, CANARY, build_canary_error(tmp_path), query=CANARY, ids=[CANARY], **{f"{CANARY} v. Oak": 1}
    )
    written = "".join(path.read_text(encoding="utf-8") for path in tmp_path.iterdir())
    assert "RequestRejectedError" in written
    assert CANARY not in written


def test_cyclic_cause_chain_is_truncated(tmp_path):
    error = ValueError()
    error.__cause__ = error
    log_event(tmp_path, "app", "internal error", error)
    assert read_last_lines(tmp_path)[0].count("ValueError") == diagnostics.MAX_CAUSE_COUNT


def test_trimming_keeps_complete_newest_lines_while_the_file_is_open(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnostics, "MAX_BYTES", 1_000)
    log_event(tmp_path, "app", "started")
    with (tmp_path / FILE_NAME).open("rb"):
        for number in range(100):
            log_event(tmp_path, "app", "started", number=number)
            assert (tmp_path / FILE_NAME).stat().st_size <= 1_000
    retained_numbers = [int(re.fullmatch(r"\d{4}-.* number=(\d+)", line)[1]) for line in read_last_lines(tmp_path, 100)]
    assert len(retained_numbers) > 5
    assert retained_numbers == list(range(100 - len(retained_numbers), 100))


@pytest.mark.parametrize("limit", [256_000, 4_000])
def test_concurrent_processes_neither_lose_nor_interleave_lines(tmp_path, limit):
    code = (
        f"import sys, pathlib; from desktop.core.state import diagnostics; diagnostics.MAX_BYTES = {limit}\n"
        "sys.stdin.read()\n"
        f"for n in range(100): diagnostics.{log_event.__name__}(pathlib.Path(sys.argv[1]), 'server', 'started', n=n)"
    )
    command = [sys.executable, "-c", code, str(tmp_path)]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, cwd=Path(__file__).parents[2]) for _ in range(3)]
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 3
    numbers = {}
    for line in read_last_lines(tmp_path, 999):
        process, number = re.fullmatch(r"\d{4}-\S+ \S+ server\[(\d+)\] started n=(\d+)", line).groups()
        numbers.setdefault(process, []).append(int(number))
    assert numbers and all(sequence == list(range(sequence[0], 100)) for sequence in numbers.values())
    assert (sum(map(len, numbers.values())) == 300) == (limit == 256_000)


def test_unwritable_log_raises_nothing_and_creates_no_directory(tmp_path):
    (tmp_path / FILE_NAME).mkdir()
    for directory in (tmp_path, tmp_path / "gone"):
        log_event(directory, "command", "started")
        assert read_last_lines(directory) == []
    assert not (tmp_path / "gone").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_the_file_is_private(tmp_path):
    log_event(tmp_path, "app", "started")
    assert (tmp_path / FILE_NAME).stat().st_mode & 0o077 == 0
