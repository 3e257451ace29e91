"""Errors for display, with the cause, the remedy and the technical details in separate fields."""

import re
from collections.abc import Callable
from typing import Literal

from desktop.core.support import append_support_contact

# The reason for a denial, as stored in the activity log.
DenialReason = Literal[
    "by click",
    "unanswered",
    "pause",
    "revoked",
    "policy",
    "settings unreadable",
    "wall",
    "never-for-AI",
    "tool off",
    "section off",
    "changes off",
    "read-only key",
    "key revoked",
    "endpoint off",
    "token replaced",
    "changed meanwhile",
    "duplicate",
    "already proposed",
    "already sent",
    "already saved",
    "app not running",
    "app closed",
    "server ended",
    "cancelled",
    "list full",
    "earlier failure",
    "withheld",
]


# The values of an error's `prefix`.
NOT_SENT, NOT_SAVED = "Nothing was sent", "Nothing was saved"


class CasekeyError(Exception):
    """Base class of displayable errors. No field may contain a token.

    `code` identifies the error for programs and tests, and by default follows from the class name. With a `prefix`,
    which states the outcome of a write, the title is the prefix followed by `cause`.
    """

    def __init__(self, cause: str, advice: str = "", details: str = "", *, prefix: str = "", code: str = "") -> None:
        self.cause, self.prefix = cause, prefix
        self.title = f"{prefix}: {cause}" if prefix else cause
        self.advice = append_support_contact(self.title, advice)
        self.details = details
        self.code = code or "-".join(re.findall("[A-Z][a-z]+", type(self).__name__.removesuffix("Error"))).lower()
        super().__init__(f"{self.title} {self.advice}".strip())

    @property
    def explanation(self) -> str:
        """The message without `prefix`."""
        return f"{self.cause} {self.advice}".strip()


class InvalidInputError(CasekeyError):
    """User input or a tool argument is invalid."""


class StateError(CasekeyError):
    """The state directory cannot be read or written."""


class KeychainError(CasekeyError):
    """The keychain is missing or locked, or failed to store the token."""


def get_denial_code(reason: DenialReason) -> str:
    return f"denied-{reason.replace(' ', '-').lower()}"


class AccessDeniedError(CasekeyError):
    """The user's rules or the firm's policy forbid this."""

    def __init__(
        self, cause: str, advice: str = "", details: str = "", reason: DenialReason = "withheld", *, prefix: str = ""
    ) -> None:
        super().__init__(cause, advice, details, prefix=prefix, code=get_denial_code(reason))
        self.reason = reason


class ServiceError(CasekeyError):
    """A request to the service failed."""


class RequestRejectedError(ServiceError):
    """The service parsed the request and rejected it."""


class StaleCapabilitiesError(ServiceError):
    """The service's capabilities have changed since the last probe."""


class ServiceConnectionError(ServiceError):
    """A connection-level failure, as opposed to one request's. The tray shows it until a call succeeds."""


class TokenRejectedError(ServiceConnectionError):
    """The service rejected the token, or the OAuth session has ended."""


class UnreachableError(ServiceConnectionError):
    """Connecting failed, so no request was sent."""


class UntrustedCertificateError(ServiceConnectionError):
    """The server's TLS certificate is not trusted by this computer."""


class WrongServiceError(ServiceConnectionError):
    """The server at the URL responds, but is not the expected service."""


class ServiceDisabledError(ServiceConnectionError):
    """The service's administrator has disabled access, or it is not licensed."""


def build_internal_error(error: BaseException) -> CasekeyError:
    """Report only the type and location of `error`, since its message may contain a token or client data."""
    import traceback

    locations = [f"{frame.name}, line {frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)[-3:]]
    details = f"{type(error).__name__} in {' < '.join(reversed(locations))}"
    return CasekeyError(
        f"Casekey had an internal error ({type(error).__name__}).", "Try again, and tell IT.", details, code="internal"
    )


def try_step(problems: list[CasekeyError], step: Callable[[], object]) -> bool:
    """Return whether `step` succeeded. Its error is appended to `problems`, so that later steps still run."""
    try:
        step()
    except CasekeyError as error:
        problems.append(error)
        return False
    return True
