"""Labels and text formatting shared by several screens."""

import re
import sys
import unicodedata
from datetime import date, datetime

from desktop.facade.status import Action, State
from desktop.facade.types import SELF_TEST_CLIENT_NAME, Policy, WriteMode

STATE_LABELS: dict[State, str] = {
    "not-set-up": "Not set up",
    "connected": "Connected",
    "paused": "Paused",
    "attention": "Needs attention",
}
FIX_LABELS: dict[Action, str] = {
    "set-up": "Set up…",
    "resume": "Resume",
    "replace-token": "Replace token…",
    "sign-in": "Sign in again…",
    "check-again": "Check again",
    "network-settings": "Open network settings",
    "repair": "Repair",
    "restore": "Restore…",
    "remove-old-entries": "Remove the older set-up…",
    "quit-claude": "Restart Claude…",
    "choose-file": "Find Claude's file…",
    "get-update": "Get the update",
    "ask-it": "Copy report for IT",
}
WRITE_MODE_LABELS: dict[WriteMode, str] = {
    "off": "Read only",
    "ask": "Asks before changes",
    "allow": "Saves without asking",
}
DIFF_GAP_LABEL = "(unchanged lines are not shown)"
TRAY_LOCATION = "in the menu bar" if sys.platform == "darwin" else "near the clock"

# Categorized as letters or marks but rendered blank: fillers, the blank Braille cell and variation selectors.
_INVISIBLE_PATTERN = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def escape_invisible_characters(text: str) -> str:
    """Replace each invisible or bidirectional control character in `text` with [U+XXXX]."""

    def escape_match(match: re.Match[str]) -> str:
        category = unicodedata.category(match[0])
        is_hidden = category[0] == "C" or category in ("Zl", "Zp") or _INVISIBLE_PATTERN.match(match[0])
        return f"[U+{ord(match[0]):04X}]" if is_hidden else match[0]

    return re.sub(r"[^ -~\n\t]", escape_match, text.replace("\r\n", "\n"))


def get_client_label(name: str) -> str | None:
    """Return the display name for the MCP client name `name`, or None if it is unknown."""
    if name == "claude-ai" or name.startswith("local-agent-mode-"):  # Claude Desktop's chat, and its Cowork
        return "Claude"
    return {"claude-code": "Claude Code", SELF_TEST_CLIENT_NAME: "Casekey"}.get(name)


def split_diff_lines(diff: str) -> list[str]:
    """Split `diff` into lines, with DIFF_GAP_LABEL between hunks.

    No content line can imitate the label, because each starts with its diff sign.
    """
    first, *rest = re.split(r"(?m)^@@.*\n", diff.rstrip("\n"))
    return (first + f"{DIFF_GAP_LABEL}\n".join(rest)).split("\n")


def truncate_text(text: str, max_length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_relative_time(timestamp: float) -> str:
    local_time = datetime.fromtimestamp(timestamp)
    day = {0: "today", 1: "yesterday"}.get(
        (date.today() - local_time.date()).days, f"on {local_time.day} {local_time:%b %Y}"
    )
    return f"{day} at {local_time:%H:%M}"


def format_list_time(timestamp: float) -> str:
    """Format `timestamp` for a list sorted newest first."""
    local_time = datetime.fromtimestamp(timestamp)
    day = {0: "Today", 1: "Yesterday"}.get((date.today() - local_time.date()).days)
    if not day and local_time.year != date.today().year:
        day = f"{local_time.day} {local_time:%b %Y}"
    return f"{day or f'{local_time:%a} {local_time.day} {local_time:%b}'} {local_time:%H:%M}"


def format_last_used(timestamp: float | None) -> str:
    return f"Last used {format_relative_time(timestamp)}" if timestamp else "Not used yet"


def format_set_by(policy: Policy) -> str:
    return f"Set by {truncate_text(policy.organization, 30)}"


def format_locked_by(policy: Policy) -> str:
    return f"Locked by {policy.organization}."
