"""Terminal output and prompts."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from desktop.facade.types import CasekeyError

MAX_INPUT_BYTES = 1_000_000  # the paste parser reports its own, lower limit


def print_line(text: str, *, error: bool = False) -> None:
    """Print `text` with non-printable characters replaced, so that untrusted text cannot emit escape sequences."""
    sanitized_text = "".join(
        character if character.isprintable() or character in "\n\t" else "\ufffd" for character in text
    )
    print(sanitized_text, file=sys.stderr if error else sys.stdout, flush=True)


def print_error(error: CasekeyError) -> None:
    lines = [error.title, error.advice, error.details and f"Details: {error.details}"]
    print_line("\n".join(filter(None, lines)), error=True)


def read_secret_input(prompt: str) -> str:
    if not sys.stdin.isatty():
        import json

        content = sys.stdin.buffer.read(MAX_INPUT_BYTES)
        return content.decode(json.detect_encoding(content), errors="replace")  # PowerShell writes UTF-16
    text = ""
    with _disable_echo() as read_line:
        print(prompt, end="", file=sys.stderr, flush=True)
        # A pasted block spans several lines. Unread lines would reach the shell and its history.
        while line := read_line():
            text += line
            if text.count("{") <= text.count("}") and not line.rstrip().endswith("\\"):
                break
    print(file=sys.stderr)
    return text


@contextmanager
def _disable_echo() -> Iterator[Callable[[], str]]:
    if sys.platform == "win32":
        import getpass

        yield lambda: getpass.getpass("") + "\n"
    else:
        import termios  # on POSIX, getpass would discard all but the first line

        original_attributes = termios.tcgetattr(sys.stdin)
        termios.tcsetattr(
            sys.stdin,
            termios.TCSAFLUSH,
            [*original_attributes[:3], original_attributes[3] & ~termios.ECHO, *original_attributes[4:]],
        )
        try:
            yield sys.stdin.readline
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, original_attributes)


def prompt_for_confirmation(prompt: str) -> bool:
    """Ask `prompt` as a yes/no question. Return True without asking if stdin is not a terminal."""
    return not sys.stdin.isatty() or input(f"{prompt} [y/N] ").strip().lower() in ("y", "yes")


def format_timestamp(timestamp: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp)) if timestamp else "never"
