"""The options of the access command."""

import argparse
import re
from typing import Any

from desktop.facade.types import RULE_OPTIONS, SECTIONS, WRITE_MODES, format_document_handle, parse_thread_handle

ON_OFF = ("on", "off")


def parse_positive_integer(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError("an id is a whole number, such as 12")
    return int(text)


def _parse_document_handle(text: str) -> str:
    return format_document_handle(parse_positive_integer(text))


def _parse_thread_handle(text: str) -> str:
    try:
        return parse_thread_handle(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


_ARGUMENT_OPTIONS_BY_VALUE_TYPE: dict[str, dict[str, Any]] = {
    "write mode": {"choices": WRITE_MODES},
    "switch": {"choices": ON_OFF},
    "tool": {"metavar": "TOOL"},
    "section": {"metavar": "SECTION", "choices": SECTIONS},
    "id": {"metavar": "ID", "type": parse_positive_integer},
    "document": {"metavar": "ID", "type": _parse_document_handle},
    "thread": {"metavar": "KEY", "type": _parse_thread_handle},
    "nothing": {"action": "append_const", "const": None},
}


def add_access_options(parser: argparse.ArgumentParser) -> None:
    """Add the access command's arguments. Each rule option appends to a list whose `dest` is its flag."""
    parser.add_argument("name", metavar="NAME")
    for _, option in RULE_OPTIONS:
        argument_options: dict[str, Any] = {"action": "append"} | _ARGUMENT_OPTIONS_BY_VALUE_TYPE[option.argument_type]
        parser.add_argument(option.flag, dest=option.flag, default=[], help=option.help, **argument_options)
    parser.add_argument("--endpoint", choices=ON_OFF, help="the local HTTP endpoint, which runs while the app does")
