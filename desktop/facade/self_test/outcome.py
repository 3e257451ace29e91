"""The outcome of one self-test check."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from desktop.core.errors import CasekeyError, build_internal_error
from desktop.core.system.account import get_os_user

SEND_REPORT_HINT = "Send us this report."


class CheckSkippedError(CasekeyError):
    """An external condition prevents the check, so it is inconclusive."""


@dataclass(frozen=True)
class Outcome:
    result: Literal["ok", "failed", "not tried"]
    message: str
    next_step: str = ""
    details: str = ""


def capture_outcome(check: Callable[[], str]) -> Outcome:
    """Run `check`, which returns a success message or raises."""
    try:
        return Outcome("ok", check())
    except CasekeyError as error:
        result: Literal["failed", "not tried"] = "not tried" if isinstance(error, CheckSkippedError) else "failed"
        return Outcome(result, error.title, error.advice or SEND_REPORT_HINT, error.details)
    except Exception as error:  # its message is safe to display, because all the data is invented
        wrapped_error = build_internal_error(error)
        return Outcome("failed", wrapped_error.title, SEND_REPORT_HINT, f"{wrapped_error.details}: {error}")


def redact_user_name(outcome: Outcome) -> Outcome:
    """Redact the user name anywhere in `details`, which may quote the OS, and within paths in the other fields."""
    name = re.escape(get_os_user())
    details = re.sub(rf"(?i)(?<!\w){name}(?!\w)", "[user]", _redact_user_directories(outcome.details))
    message, next_step = (
        re.sub(rf"(?i)(?<=[\\/]){name}(?!\w)", "[user]", _redact_user_directories(text))
        for text in (outcome.message, outcome.next_step)
    )
    return Outcome(outcome.result, message, next_step, details)


def _redact_user_directories(text: str) -> str:
    """Includes the temporary directory, whose path may contain the user's 8.3 short name on Windows (JANEDO~1)."""
    for directory, placeholder in ((Path(tempfile.gettempdir()), "[temp]"), (Path.home(), "~")):
        if directory.name:
            segments = re.split(r"[\\/]+", str(directory))
            text = re.sub(r"(?i)(?<!\w)" + r"[\\/]+".join(map(re.escape, segments)) + r"(?!\w)", placeholder, text)
    return text
