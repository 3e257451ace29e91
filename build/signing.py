"""Sign Windows executables and libraries with the shell command in CASEKEY_SIGN_COMMAND.

The file paths are appended to the command, which must sign each file in place.
"""

import os
import shlex
import struct
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from build.dev import ROOT

SIGN_COMMAND_VARIABLE = "CASEKEY_SIGN_COMMAND"
SIGNED_SUFFIXES = (".exe", ".dll", ".pyd")  # Smart App Control blocks an unsigned library even in a signed program
MAX_COMMAND_LENGTH = 7_000  # cmd.exe's limit is 8,191, and variable expansion can lengthen the command


def sign_directory(directory: Path) -> None:
    sign_files(sorted(file for file in directory.rglob("*") if file.suffix.lower() in SIGNED_SUFFIXES))


def sign_files(files: Iterable[Path]) -> None:
    """Sign the unsigned `files`, preserving vendor signatures. A no-op if no command is set."""
    if not (command := os.environ.get(SIGN_COMMAND_VARIABLE, "").strip()):
        return
    unsigned = [file for file in files if not is_signed(file)]
    for line in _batch_command_lines(command, unsigned):
        if exit_code := subprocess.run(line, shell=True, cwd=ROOT).returncode:
            raise SystemExit(
                f"{SIGN_COMMAND_VARIABLE} failed with status {exit_code}."
            )  # the command may hold a password
    if still_unsigned := [str(file) for file in unsigned if not is_signed(file)]:
        raise SystemExit(f"{SIGN_COMMAND_VARIABLE} left these unsigned:\n" + "\n".join(still_unsigned))


def _batch_command_lines(command: str, files: list[Path]) -> Iterator[str]:
    line = command
    for file in files:
        quoted = f' "{file}"' if sys.platform == "win32" else f" {shlex.quote(str(file))}"
        if line != command and len(line + quoted) > MAX_COMMAND_LENGTH:
            yield line
            line = command
        line += quoted
    if files:
        yield line


def is_signed(file: Path) -> bool:
    """Return whether the PE header of `file` references a signature. Trust is not verified."""
    content = file.read_bytes()
    optional_header = struct.unpack_from("<I", content, 0x3C)[0] + 24
    is_64_bit = struct.unpack_from("<H", content, optional_header)[0] == 0x20B
    start, size = struct.unpack_from("<II", content, optional_header + (144 if is_64_bit else 128))
    return bool(size and start + size == len(content))  # a tool that rewrites a file can leave a stale entry
