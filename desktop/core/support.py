"""Appends the policy's `support_contact` to every error hint that refers the user to IT."""

import re
from collections.abc import Callable

_IT_PATTERN = re.compile(r"\bIT\b")
_ASK_PATTERN = re.compile(r"\b[Aa]sk\b")


class Support:
    """Errors are raised without access to the policy, so `AppEnvironment` registers a callback here that reads it."""

    read: Callable[[], tuple[str, str]] = lambda: ("", "")  # returns (organization, contact)


def append_support_contact(title: str, hint: str) -> str:
    """Append the support contact if `hint` refers the user to "IT" or to the policy's organization."""
    if not (_IT_PATTERN.search(hint) or _ASK_PATTERN.search(hint)):
        return hint
    organization, contact = Support.read()
    mentions_support = _IT_PATTERN.search(hint) or organization in f"{title} {hint}"
    return f"{hint} Contact: {contact}" if mentions_support and contact not in hint else hint
