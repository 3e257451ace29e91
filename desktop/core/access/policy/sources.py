"""Policy sources for each OS. Reading is cheap and happens on every call; decoding is deferred."""

import json
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from desktop.core.system.program import BUNDLE_ID

DOMAIN = BUNDLE_ID
MAX_POLICY_BYTES = 1_000_000

type Members = list[tuple[str, object]]


class Layer(NamedTuple):
    """The undecoded content of one policy source. Comparable, so that it can be a cache key."""

    source: str
    content: Any
    decode: Callable[[Any], Members]

    def decode_members(self) -> Members:
        """Raises ValueError if `content` cannot be decoded."""
        return self.decode(self.content)


def read_json_layers(path: Path) -> Iterator[Layer]:
    return read_file_layer(path, parse_json_members)


def read_managed_preferences(root: Path, user: str) -> Iterator[Layer]:
    for directory in (root, root / user):
        yield from read_file_layer(directory / f"{DOMAIN}.plist", parse_plist_members)


def read_registry(winreg: Any, path: str) -> Iterator[Layer]:
    access = winreg.KEY_READ | winreg.KEY_WOW64_64KEY
    for name, hive in (("HKLM", winreg.HKEY_LOCAL_MACHINE), ("HKCU", winreg.HKEY_CURRENT_USER)):
        source = f"{name}\\{path}"
        try:
            with winreg.OpenKey(hive, path, 0, access) as key:
                subkey_count, value_count, _ = winreg.QueryInfoKey(key)
                values = [winreg.EnumValue(key, index)[:2] for index in range(value_count)]
                if subkey_count:
                    yield Layer(
                        source, f'"{winreg.EnumKey(key, 0)}" must be a value, not a subkey.', _raise_decode_error
                    )
        except FileNotFoundError:
            continue
        except OSError as error:
            yield _build_unreadable_layer(source, error)
            continue
        # The key's unnamed default value is not a setting.
        members = [
            (value_name, tuple(data) if isinstance(data, list) else data)
            for value_name, data in values
            if value_name or data
        ]
        if members:
            yield Layer(source, tuple(members), list)


def read_file_layer(path: Path, decode: Callable[[bytes], Members]) -> Iterator[Layer]:
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_POLICY_BYTES:
            yield Layer(str(path), path.read_bytes(), decode)
        else:
            yield Layer(str(path), f"It must be a file of at most {MAX_POLICY_BYTES:,} bytes.", _raise_decode_error)
    except OSError as error:
        if not isinstance(error, FileNotFoundError) or os.path.lexists(path):  # a dangling symlink counts as a policy
            yield _build_unreadable_layer(str(path), error)


def _build_unreadable_layer(source: str, error: OSError) -> Layer:
    return Layer(source, f"It cannot be opened: {error.strerror or error}.", _raise_decode_error)


def _raise_decode_error(reason: str) -> Members:
    raise ValueError(reason)


class _MemberRecorder(dict[str, object]):
    """Records every member, including duplicate keys, which a dict would overwrite."""

    def __init__(self, members: Members | None = None) -> None:
        self.members = members or []

    def __setitem__(self, name: str, value: object) -> None:
        self.members.append((name, value))


def parse_nested_members(value: object) -> Members | None:
    """Return the members of `value`, or None if it is no object. The registry cannot nest, so it stores JSON text."""
    if isinstance(value, list | tuple) and all(isinstance(line, str) for line in value):
        value = "\n".join(value)
    if isinstance(value, str):
        try:
            value = json.loads(value.strip() or "{}", object_pairs_hook=_MemberRecorder)
        except ValueError, RecursionError:
            return None
    if isinstance(value, _MemberRecorder):
        return value.members
    return list(value.items()) if isinstance(value, dict) else None


def parse_json_members(content: bytes) -> Members:
    try:
        return _get_document_members(json.loads(content, object_pairs_hook=_MemberRecorder))
    except UnicodeDecodeError:
        raise ValueError("It must be saved as UTF-8 or UTF-16.") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"It is not valid JSON at line {error.lineno}: {error.msg}.") from None
    except RecursionError:
        raise ValueError("It is nested too deeply.") from None


def parse_plist_members(content: bytes) -> Members:
    # macOS may add the profile's metadata keys.
    return [item for item in parse_all_plist_members(content) if not str(item[0]).startswith(("Payload", "_"))]


def parse_all_plist_members(content: bytes) -> Members:
    import plistlib  # imported late: it loads the XML parser

    try:
        document = plistlib.loads(content, dict_type=_MemberRecorder)
    except Exception as error:  # plistlib raises many exception types on a corrupt file
        raise ValueError(f"It is not a valid property list: {error}.") from None
    return _get_document_members(document)


def _get_document_members(document: object) -> Members:
    if not isinstance(document, _MemberRecorder):
        raise ValueError("It must hold one set of keys and values.")
    return document.members
