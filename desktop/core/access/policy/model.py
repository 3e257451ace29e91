"""The `Policy` model and the declarations of its keys."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated

from desktop import __version__
from desktop.core.access.declaration import Key, get_field_annotations
from desktop.core.access.policy.keys import ServiceCatalog, parse_version
from desktop.core.access.rules import NO_LIMITS, RULE_KEYS, Rules
from desktop.core.errors import AccessDeniedError, InvalidInputError
from desktop.core.network.address import parse_origin
from desktop.core.system.account import normalize_account_name

CLAUDE_CLIENTS = ("claude-ai", "claude-code", "local-agent-mode-*")  # Chat, Claude Code, and Cowork
_USER_SETTING_LABEL = "the user's setting"
_EXAMPLE_ORGANIZATION = "Example Law's IT desk"
_EXAMPLE_NOTICE = "Invented example: change each value, and delete the keys that you do not need."


@dataclass(frozen=True)
class Policy:
    """Each policy key is declared only here or in `Rules`, and has the name of its field."""

    error: str = ""  # why an existing policy is invalid; if set, all access is denied
    source: str = ""
    # Hash of the normalized values, independent of user and file format. Empty if there is no valid policy.
    fingerprint: str = field(default="", compare=False)
    organization: Annotated[
        str,
        Key(
            "text",
            "Who manages Casekey",
            "Named beside locked controls and in refusals",
            '"your IT department"',
            _EXAMPLE_ORGANIZATION,
            topic="Your firm",
        ),
    ] = "your IT department"
    enabled: Annotated[
        bool,
        Key("switch", "Allow Casekey", "Off denies every call and every new connection", "on", True, topic="Ways in"),
    ] = True
    addresses: Mapping[str, str] = field(default_factory=dict, hash=False)  # from the keys `<kind>_address`
    allowed_addresses: Annotated[
        frozenset[str] | None,
        Key(
            "addresses",
            "Allowed addresses",
            "No others may be used. Include the presets",
            "any",
            topic="Ways in",
        ),
    ] = None
    limits: Rules = NO_LIMITS  # in an effective policy, includes the current user's entry in `people`
    local_endpoint: Annotated[
        bool,
        Key(
            "switch",
            "Allow the local endpoint",
            "Off forbids the HTTP endpoint on 127.0.0.1",
            "on",
            False,
            topic="Ways in",
        ),
    ] = True
    ca_file: Annotated[
        str,
        Key(
            "path",
            "Private certificate authority",
            "A certificate file trusted as well as the system's store. Variables are not expanded",
            _USER_SETTING_LABEL,
            "/etc/casekey/firm-ca.pem",
            topic="Network",
        ),
    ] = ""
    proxy: Annotated[
        str,
        Key(
            "proxy",
            "Proxy",
            "A proxy, a proxy script, or `direct`. No user name or password, since every user can read the policy",
            _USER_SETTING_LABEL,
            "http://proxy.example.com:8080",
            topic="Network",
        ),
    ] = ""
    retention_days: Annotated[
        int | None,
        Key("days", "Days to keep activity", "Older activity is deleted", _USER_SETTING_LABEL, 365, topic="Oversight"),
    ] = None
    notice: Annotated[
        str,
        Key("lines", "Notice at set-up", "Shown at set-up, as plain text", example=_EXAMPLE_NOTICE, topic="Your firm"),
    ] = ""
    people: Annotated[
        Mapping[str, Rules],
        Key(
            "people",
            "Limits for one person",
            "Added to the limits for everyone, so they only ever tighten. A person is known by their OS account",
            example={"sam.example": {"blocked_matters": [7]}},
            since="0.2.0",
            topic="Limits for one person",
        ),
    ] = field(default_factory=dict, hash=False)
    allowed_clients: Annotated[
        frozenset[str] | None,
        Key(
            "patterns",
            "Allowed assistants",
            "The names that assistants may give, with * for any text. A name is the assistant's own claim",
            "any",
            list(CLAUDE_CLIENTS),
            since="0.2.0",
            topic="Ways in",
        ),
    ] = None
    max_token_days: Annotated[
        int | None,
        Key(
            "days",
            "Days before a token is due",
            "An older pasted token brings a reminder to replace it. Nobody is locked out",
            "no reminder",
            90,
            since="0.2.0",
            topic="Oversight",
        ),
    ] = None
    report_folder: Annotated[
        str,
        Key(
            "path",
            "Report folder",
            "A shared folder where each computer leaves its state and activity, with no content or secret. "
            "On Windows, write it as `\\\\server\\share\\folder`",
            example="/mnt/it/casekey",
            since="0.2.0",
            topic="Oversight",
        ),
    ] = ""
    system_log: Annotated[
        bool,
        Key(
            "switch",
            "Write to the system's log",
            "On also sends activity, as JSON, to the Windows Event Log or syslog",
            "off",
            True,
            since="0.2.0",
            topic="Oversight",
        ),
    ] = False
    minimum_version: Annotated[
        str,
        Key(
            "version",
            "Minimum version",
            "An older Casekey asks to be updated, and goes on working",
            example="0.2.0",
            since="0.2.0",
            topic="Oversight",
        ),
    ] = ""
    update_address: Annotated[
        str,
        Key(
            "text",
            "Where to get updates",
            "A web address or folder, shown in the update notice. Casekey never contacts it",
            example="https://it.example.com/casekey",
            since="0.2.0",
            topic="Oversight",
        ),
    ] = ""
    support_contact: Annotated[
        str,
        Key(
            "text",
            "How to reach IT",
            "Shown wherever the user is told to ask IT",
            example="help@example.com or extension 100",
            since="0.2.0",
            topic="Your firm",
        ),
    ] = ""

    @property
    def needs_update(self) -> bool:
        return bool(self.minimum_version) and parse_version(__version__) < parse_version(self.minimum_version)

    @property
    def update_hint(self) -> str:
        if self.update_address:
            return f"Get the update from {self.update_address} or ask {self.organization}."
        return f"Ask {self.organization} to update it."

    def is_overdue(self, token_days: int | None) -> bool:
        return token_days is not None and self.max_token_days is not None and token_days >= self.max_token_days

    def allows_client(self, name: str) -> bool:
        patterns = self.allowed_clients
        return patterns is None or any(fnmatchcase(name.lower(), pattern.replace("[", "[[]")) for pattern in patterns)

    def get_user_limits(self, username: str) -> Rules:
        """Return the firm-wide limits merged with the `people` entry for `username`."""
        return self.limits.apply_limits(self.people.get(normalize_account_name(username), NO_LIMITS))

    def require(self, url: str | None = None) -> None:
        """Raise AccessDeniedError if the policy is invalid, disables Casekey or does not allow `url`."""
        if self.error and self.needs_update:  # the likely cause of the error is a key from a newer version
            raise AccessDeniedError(
                f"Your firm's policy needs Casekey {self.minimum_version} or later, so access is off.",
                self.update_hint,
                f"This is Casekey {__version__}. {self.source}: {self.error}",
            )
        if self.error:
            raise AccessDeniedError(
                "Your firm's policy for Casekey cannot be read, so access is off.",
                f"Ask {self.organization} to correct it.",
                f"{self.source}: {self.error}" if self.source else self.error,
            )
        if not self.enabled:
            raise AccessDeniedError(
                f"Casekey has been switched off by {self.organization}.", "Ask them if you need it."
            )
        if url is not None and not self._is_url_allowed(url):
            raise AccessDeniedError(
                f"That address is not one that {self.organization} allows.",
                "Check the address, or ask them to add it.",
                f"Allowed: {', '.join(sorted(self.allowed_addresses or ())) or 'none'}",
            )

    def _is_url_allowed(self, url: str) -> bool:
        allowed = self.allowed_addresses
        try:
            return allowed is None or url in allowed or parse_origin(url) in allowed
        except InvalidInputError:
            return False


def build_policy_keys(vocabulary: ServiceCatalog) -> dict[str, Key]:
    presets = {
        f"{kind}_address": Key(
            "address",
            f"{kind.title()} address",
            "A preset, filled in at set-up",
            example=f"https://{kind}.example.com",
            topic="Your firm",
        )
        for kind in vocabulary.kinds
    }
    return dict(get_field_annotations(Policy, Key)) | presets | RULE_KEYS
