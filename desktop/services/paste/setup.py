"""An unvalidated setup parsed from text, and its validation."""

import re
from dataclasses import dataclass, field

from desktop.core.errors import InvalidInputError
from desktop.core.network.address import parse_origin
from desktop.services.interface.service import Service
from desktop.services.registry import SERVICES

COPY_AGAIN_HINT = "Copy all of it again from where you got it, or ask whoever gave it to you."
MAX_TOKEN_LENGTH = 4_096

_PLACEHOLDER = re.compile(
    r"^[<\[{]|\$[{(]|^\$(env:)?\w+$|^%\w+%$|^x{4,}$|^(api[_-]?)?(key|token)$|^(changeme|redacted)$"
    r"|^([a-z]{2,8}[_-])?(your|paste|insert|replace)([_-][a-z]{2,12}){1,6}$",
    re.IGNORECASE,
)
_MASKED = re.compile(r"\*{3}|[•●]")


@dataclass(frozen=True)
class PastedConnection:
    kind: str | None = None
    url: str | None = None  # an origin
    token: str | None = field(default=None, repr=False)
    sign_in: bool = False  # an OAuth endpoint was given without a token
    path: str = ""  # a remote MCP server's path, if not the default


@dataclass(frozen=True, repr=False)
class Setup:
    kind: str | None
    url: str | None = None
    token: str | None = None
    sign_in: bool = False
    is_kind_certain: bool = True  # False if inferred only from a path that other products also use

    def validate_fields(self, expected_kind: str | None = None) -> PastedConnection:
        kind = self.kind or expected_kind
        token = None if self.token is None else validate_token(self.token, kind)
        url = None if self.url is None else validate_address(self.url)
        path = get_endpoint_path(self.url or "", SERVICES[kind]) if kind else None
        return PastedConnection(kind, url, token, self.sign_in and token is None, path or "")


def format_service_names() -> str:
    return " or ".join(service.label for service in SERVICES.values())


def get_token_lengths(kind: str | None = None) -> set[int]:
    """Return the known token lengths of service `kind`, or of all services if it is None."""
    services = [SERVICES[kind]] if kind else SERVICES.values()
    return {token_format.length for service in services if (token_format := service.paste.token_format)}


def get_url_path(address: str) -> str:
    """Return the path of `address` without a trailing slash."""
    after_host = _strip_repeated_link(address).split("://", 1)[-1].partition("/")[2]
    return "/" + re.split(r"[?#]", after_host)[0].strip().rstrip("/")


def build_endpoint_pattern(service: Service) -> str:
    return (r"(?:/[\w.~%-]+)*" if service.paste.allows_sub_path else "") + re.escape(service.paste.endpoint)


def get_endpoint_path(address: str, service: Service) -> str | None:
    """Return None if `address` does not match the MCP endpoint of `service`, "" for the default path, else the path."""
    path = get_url_path(address)
    if not re.fullmatch(build_endpoint_pattern(service), path, re.IGNORECASE):
        return None
    return "" if path.lower() == service.paste.endpoint.lower() else path


def find_endpoint_service(address: str, name: str = "") -> Service | None:
    """Return the service whose MCP endpoint matches `address`, preferring one named in `name` or `address`."""
    candidates = [service for service in SERVICES.values() if get_endpoint_path(address, service) is not None]
    return max(candidates, key=lambda service: service.kind in f"{name} {address}".lower(), default=None)


def build_ambiguity_error(description: str) -> InvalidInputError:
    return InvalidInputError(f"That text holds {description}.", "Paste only the one that you want to connect.")


def is_placeholder(text: str) -> bool:
    return bool(_PLACEHOLDER.search(text) or _MASKED.search(text))


def _strip_repeated_link(address: str) -> str:
    """Remove the copy of a link that Outlook appends in angle brackets."""
    return re.sub(r"(?<=[^\s<]) ?<https?://[^<>]*>$", "", address)


def validate_address(text: str) -> str:
    text = _strip_repeated_link(text)
    if re.search(r"://[<{$]|^\$", text):
        raise InvalidInputError("The address is only an example, not your firm's own.", COPY_AGAIN_HINT)
    return parse_origin(text)


def validate_token(text: str, kind: str | None) -> str:
    text = text.strip()
    if not text:
        raise InvalidInputError("The token is empty.", COPY_AGAIN_HINT)
    if len(text) > MAX_TOKEN_LENGTH:
        raise InvalidInputError(f"The token is longer than {MAX_TOKEN_LENGTH:,} characters.", COPY_AGAIN_HINT)
    if is_placeholder(text):
        raise InvalidInputError("That is a placeholder, not the token itself.", COPY_AGAIN_HINT)
    if "..." in text:
        raise InvalidInputError("The token is cut short.", COPY_AGAIN_HINT)
    token = _restore_hyphens(text, kind)
    if not re.fullmatch(r"[!-~]+", token):
        raise InvalidInputError("The token has a space or a character that no token can have.", COPY_AGAIN_HINT)
    if kind and (token_format := SERVICES[kind].paste.token_format):
        if len(token) < token_format.length:
            raise InvalidInputError(
                f"The token is cut short: it has {len(token)} of its {token_format.length} characters.", COPY_AGAIN_HINT
            )
        if not re.fullmatch(token_format.pattern, token):
            label = SERVICES[kind].label
            raise InvalidInputError(
                f"That is not a {label} token: it is too long or has other characters.", COPY_AGAIN_HINT
            )
    return token


def _restore_hyphens(text: str, kind: str | None) -> str:
    """Undo Word's conversion of `-` or `--` to an en or em dash. The token's length determines which it was."""
    variants = [text.replace("–", en).replace("—", em) for en, em in (("-", "--"), ("--", "--"), ("-", "-"))]
    candidates = [token for token in variants if len(token) in get_token_lengths(kind)]
    return (candidates or variants)[0]
