"""A size-limited error log for IT. It accepts no free text, so it cannot contain a secret or client data."""

import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from traceback import walk_tb
from typing import Literal, get_args

from desktop import __version__
from desktop.core.errors import StateError
from desktop.core.system.files import hold_file_lock

Role = Literal["app", "server", "command"]
EventName = Literal["started", "stopped", "internal error", "connection fault", "state error", "keychain error"]

FILE_NAME = "diagnostics.log"
MAX_BYTES = 256_000
MAX_CAUSE_COUNT = 4
MAX_FRAME_COUNT = 5


def log_event(
    state_directory: Path, role: Role, event: EventName, error: BaseException | None = None, **numeric_fields: int
) -> None:
    """Append one line, with `numeric_fields` such as `status=502`. A failure to write it is ignored."""
    fields = [
        datetime.now().astimezone().isoformat(timespec="seconds"),
        __version__,
        f"{role if role in get_args(Role) else '?'}[{os.getpid()}]",
        event if event in get_args(EventName) else "?",
        *(
            f"{_sanitize_identifier(name)}={value:d}"
            for name, value in numeric_fields.items()
            if isinstance(value, int)
        ),
    ]
    line = " ".join(fields) + "".join(f" | {_describe_error(cause)}" for cause in _get_cause_chain(error))
    with suppress(OSError, StateError):
        if state_directory.is_dir():  # otherwise a late error would recreate it after an uninstall
            _append_line(state_directory, f"{line}\n".encode())


def read_last_lines(state_directory: Path, count: int = 20) -> list[str]:
    """Return the last `count` lines, oldest first."""
    try:
        return (state_directory / FILE_NAME).read_text(encoding="utf-8", errors="replace").splitlines()[-count:]
    except OSError:
        return []


def _append_line(state_directory: Path, line: bytes) -> None:
    # Windows neither appends atomically nor renames a file that is open, hence the lock and the trimming in place.
    with (
        hold_file_lock(state_directory / "diagnostics.lock"),
        open(state_directory / FILE_NAME, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        if file.tell() + len(line) > MAX_BYTES:
            file.seek(max(file.tell() - MAX_BYTES // 2, 0))
            line = file.read().partition(b"\n")[2] + line
            file.truncate(0)
        file.write(line)


def _get_cause_chain(error: BaseException | None) -> list[BaseException]:
    chain: list[BaseException] = []
    while error is not None and len(chain) < MAX_CAUSE_COUNT:
        chain.append(error)
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error.__context__
    return chain


def _describe_error(error: BaseException) -> str:
    """Frames are identified by module, because a file path can contain the name of a person or a client."""
    text = _sanitize_identifier(type(error).__name__)
    for attribute in ("errno", "winerror", "sqlite_errorcode", "verify_code"):
        if isinstance(code := getattr(error, attribute, None), int):
            text += f" {attribute}={code:d}"
    frames = [
        f"{_sanitize_identifier(str(frame.f_globals.get('__name__')))}.{_sanitize_identifier(frame.f_code.co_name)}:{line}"
        for frame, line in list(walk_tb(error.__traceback__))[-MAX_FRAME_COUNT:]
    ]
    return f"{text} in {' < '.join(reversed(frames))}" if frames else text


def _sanitize_identifier(name: str) -> str:
    return name if re.fullmatch(r"[\w.<>]{1,80}", name, re.ASCII) else "?"
