"""Secrets in Claude's config file: erased from backups and masked in previews."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable

from desktop.core.claude.document import SERVERS_KEY, encode_text
from desktop.core.claude.syntax import iter_tokens

ERASED_MARKER = "[erased by Casekey]"
MASK = '"********"'
MIN_SECRET_LENGTH = 10  # a shorter value is a placeholder, whose text may legitimately occur elsewhere
_BACKSLASH = r"\\?"
_QUOTES = "\"'“”„‘’"
_SENSITIVE_KEY = re.compile(r"(?i)^(env|args|headers)$|url|token|secret|key|password|auth|credential")


def compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def compute_fingerprint(secret: str) -> str:
    """Return a one-way identifier for `secret`: its length and digest."""
    return f"{len(secret)}:{compute_digest(encode_text(secret))}"


def find_secrets(text: str, fingerprints: Collection[str]) -> set[str]:
    """Return the substrings of `text` that match one of `fingerprints`."""
    secrets = set()
    for length in {int(fingerprint.partition(":")[0]) for fingerprint in fingerprints}:
        for span in set(re.findall(rf'[^\s"]{{{length},}}', text)):
            text_run = _unescape_json(span)
            windows = (text_run[start : start + length] for start in range(len(text_run) - length + 1))
            secrets |= {window for window in windows if compute_fingerprint(window) in fingerprints}
    return secrets


def erase_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(_build_json_pattern(secret), ERASED_MARKER, text)
    return text


def redact_for_storage(text: str, fingerprints: Collection[str]) -> str:
    """Return `text`, which may be invalid JSON, without KOSMOS_TOKEN values or tokens that match `fingerprints`."""
    secrets = find_secrets(text, fingerprints)

    def erase_value(match: re.Match[str]) -> str:
        value = match["quoted"] or match["bare"]
        secrets.update(word for word in _unescape_json(value).split() if len(word) >= MIN_SECRET_LENGTH)
        return match[0].removesuffix(value) + ERASED_MARKER

    member = rf"[{_QUOTES}]\s*+:?\s*+[{_QUOTES}](?P<quoted>(?:[^{_QUOTES}\\]|\\.)++)"
    assignment = (
        rf"\\?[{_QUOTES}]?\s*+[:=]\s*+(?!(?:null|true|false|[-+.e\d]+)\s*[,}}])\\?[{_QUOTES}]?"
        rf"(?P<bare>[^\s\\{_QUOTES},{{}}\[\]]++)"
    )
    text = re.sub(rf"(?i){_build_json_pattern('KOSMOS_TOKEN')}(?:{member}|{assignment})", erase_value, text)
    return erase_secrets(text, secrets)


def mask_sensitive_values(text: str, managed_names: Collection[str]) -> str:
    """Mask every potentially secret value in the valid JSON `text`, preserving its lines."""
    chunks, position = [], 0
    for token in iter_tokens(text):
        if not token.is_key and _is_sensitive(token.path, text[token.start : token.end], managed_names):
            chunks += [text[position : token.start], MASK]
            position = token.end
    return "".join(chunks) + text[position:]


def _is_sensitive(path: tuple[str, ...], value: str, managed_names: Collection[str]) -> bool:
    if value in ("true", "false", "null"):
        return False
    if path[0] != SERVERS_KEY:
        return "://" in value or any(map(_SENSITIVE_KEY.search, path))
    if path[1] in managed_names and path[2:] in (("command",), ("args",)):
        return False
    # Users sometimes put a whole command line in `command`.
    return path[2:] not in (("command",), ("type",)) or bool(re.search(r"[\s=]|://", value))


def _build_json_pattern(literal: str) -> str:
    """Return a regex for `literal` in a JSON string, where any character may be escaped."""
    return "".join(
        rf"(?:{'' if character.isalnum() else _BACKSLASH}{re.escape(character)}|\\u(?i:{ord(character):04x}))"
        for character in literal
    )


def _unescape_json(text: str) -> str:
    return re.sub(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])', lambda escape: json.loads(f'"{escape[0]}"'), text)
