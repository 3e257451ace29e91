"""Claude's config file as text: validated as strictly as Claude does, and edited with formatting preserved."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, TypedDict

from desktop.core.claude.entry import Entry
from desktop.core.claude.errors import InvalidConfigError
from desktop.core.claude.syntax import ObjectText, iter_tokens

SERVERS_KEY = "mcpServers"
MAX_BYTES = 16 * 2**20
_EMPTY_CONFIG = "{}\n"


class Origin(TypedDict):
    """The state of a file with no servers before Casekey added one. Restored when the last server is removed."""

    existed: bool
    text: str | None  # the whole text, if it had no keys
    servers: str | None  # the source text of the empty mcpServers, if present


def read_config_bytes(file: Path) -> bytes | None:
    try:
        with file.open("rb") as stream:
            raw_bytes = stream.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InvalidConfigError(file, f"it cannot be opened ({error.strerror})") from error
    if len(raw_bytes) > MAX_BYTES:
        raise InvalidConfigError(file, f"it is larger than {MAX_BYTES // 2**20} MB")
    return raw_bytes


def decode_text(raw_bytes: bytes, errors: str = "strict") -> str:
    return raw_bytes.decode(json.detect_encoding(raw_bytes), errors)


def encode_text(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # a lone surrogate becomes its JSON escape


@dataclass(frozen=True)
class ConfigFile:
    file: Path
    text: str = field(repr=False)
    settings: dict[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, file: Path, raw_bytes: bytes | None) -> ConfigFile:
        """A missing or empty file has no settings."""
        try:
            text = decode_text(raw_bytes or b"")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InvalidConfigError(file, "it is not saved as UTF-8 text", line) from None
        text = text if text.strip() else _EMPTY_CONFIG
        return cls(file, text, _parse_settings(file, text))

    @property
    def servers(self) -> dict[str, Entry]:
        servers: dict[str, Entry] = self.settings.get(SERVERS_KEY, {})
        return servers

    @cached_property
    def server_texts(self) -> dict[str, str]:
        return {name: member.value for name, member in self._parse_objects()[1].members.items()}

    def capture_origin(self, existed: bool) -> Origin:
        servers = self._parse_objects()[0].members.get(SERVERS_KEY)
        return Origin(
            existed=existed,
            text=None if self.settings else self.text,
            servers=servers.value if servers else None,
        )

    def apply_edits(self, edits: Mapping[str, Entry | str | None], origin: Origin | None) -> ConfigFile:
        """Return a copy with each server in `edits` set to an entry or JSON text, or removed if its value is None."""
        if not edits:
            return self
        root, servers = self._parse_objects()
        newline = "\r\n" if "\r\n" in self.text else "\n"
        outer_whitespace = next(iter(root.members.values())).leading_whitespace if root.members else newline + "  "
        indent = (
            outer_whitespace.rpartition("\n")[2] if "\n" in outer_whitespace else None
        )  # None: the file is one line
        inner_whitespace = (
            next(iter(servers.members.values())).leading_whitespace
            if servers.members
            else outer_whitespace + (indent or "")
        )
        for name, value in edits.items():
            if isinstance(value, str):
                servers.set_member(name, re.sub(r"\r?\n", newline, value), inner_whitespace, outer_whitespace)
            elif value is not None:
                text = json.dumps(value, indent=indent if "\n" in inner_whitespace else None, ensure_ascii=False)
                servers.set_member(
                    name,
                    text.replace("\n", newline + inner_whitespace.rpartition("\n")[2]),
                    inner_whitespace,
                    outer_whitespace,
                )
        for name in [name for name, value in edits.items() if value is None]:
            del servers.members[name]
        servers_text = str(servers) if servers.members else origin["servers"] if origin else "{}"
        if servers_text:
            root.set_member(SERVERS_KEY, servers_text, outer_whitespace, newline)
        else:
            del root.members[SERVERS_KEY]
        text = self.text[: self.text.index("{")] + str(root) + self.text[self.text.rindex("}") + 1 :]
        if not root.members and origin:
            text = origin["text"] or _EMPTY_CONFIG
        return ConfigFile.parse(self.file, encode_text(text))

    def _parse_objects(self) -> tuple[ObjectText, ObjectText]:
        root = ObjectText.parse(self.text.strip())
        return root, ObjectText.parse(root.members[SERVERS_KEY].value if SERVERS_KEY in root.members else "{}")


def _parse_settings(file: Path, text: str) -> dict[str, Any]:
    def raise_at_position(cause: str, position: int) -> NoReturn:
        raise InvalidConfigError(file, cause, text.count("\n", 0, position) + 1) from None

    def raise_at_key(cause: str, *path: str) -> NoReturn:
        raise_at_position(cause, next(token.start for token in iter_tokens(text) if token.path == path))

    def reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            duplicate = next(token for token in iter_tokens(text) if token.is_duplicate)
            raise_at_position(f"“{duplicate.path[-1]}” appears twice", duplicate.start)
        return members

    def reject_constant(constant: str) -> NoReturn:
        position = next(token.start for token in iter_tokens(text) if text.startswith(constant, token.start))
        raise_at_position(f"{constant} is not a number that Claude can read", position)

    try:
        settings = json.loads(text, object_pairs_hook=reject_duplicate_keys, parse_constant=reject_constant)
    except json.JSONDecodeError as error:
        raise_at_position(*_describe_json_error(error))
    except RecursionError, ValueError:
        raise InvalidConfigError(file, "it holds a value that is too long or too deeply nested") from None
    if not isinstance(settings, dict):
        raise_at_position("the settings must be between { and }", len(text) - len(text.lstrip()))
    if not isinstance(settings.get(SERVERS_KEY, {}), dict):
        raise_at_key(f"the servers after “{SERVERS_KEY}” must be between {{ and }}", SERVERS_KEY)
    for name, entry in settings.get(SERVERS_KEY, {}).items():
        if not isinstance(entry, dict):
            raise_at_key(f"the settings of the server “{name}” must be between {{ and }}", SERVERS_KEY, name)
    return settings


def _describe_json_error(error: json.JSONDecodeError) -> tuple[str, int]:
    """Return the user-facing cause and its offset. Never quote the file's text, which may contain a secret."""
    if "trailing comma" in error.msg:
        return "there is a comma after the last item", error.pos
    remaining_text = error.doc[error.pos :]
    causes = (
        (not remaining_text.strip(), "it ends too early, so a closing } or ] is missing"),
        ("escape" in error.msg, "a backslash must be written twice, as in C:\\\\Users"),
        ("control" in error.msg or "Unterminated" in error.msg, "a closing quotation mark is missing"),
        (remaining_text.startswith("```"), "a line of ``` was pasted in with the settings"),
        (remaining_text.startswith(("//", "/*", "#")), "Claude does not allow comments"),
        (remaining_text.startswith(tuple("“”„‘’'")), 'quotation marks must be straight and double (")'),
        (not remaining_text[:1].isprintable(), "there is an invisible character, such as a non-breaking space"),
        (error.msg == "Extra data" and remaining_text.startswith(":"), "the settings must be between { and }"),
        (error.msg == "Extra data", "there is more text after the closing }"),
        ("','" in error.msg, "a comma or a closing bracket is missing just before this point"),
        ("':'" in error.msg, "a colon is missing"),
    )
    fallback = "a name or value is missing, or is not in quotation marks"
    return next((cause for is_match, cause in causes if is_match), fallback), error.pos
