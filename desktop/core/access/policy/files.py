"""Export of a policy to Windows, macOS and Linux file formats, and import of those files as drafts."""

import json
import plistlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from desktop.core.access.policy import REGISTRY_KEY
from desktop.core.access.policy.sources import (
    DOMAIN,
    Layer,
    Members,
    parse_all_plist_members,
    parse_json_members,
    parse_nested_members,
    parse_plist_members,
    read_file_layer,
)

PolicyFileFormat = Literal["reg", "mobileconfig", "json"]

_REG_HEADER = "Windows Registry Editor Version 5.00"
_REG_KEYS = [f"[HKEY_{hive}\\{REGISTRY_KEY}]".lower() for hive in ("LOCAL_MACHINE", "CURRENT_USER")]
_QUOTED_PATTERN = r'"((?:[^"\\]|\\["\\])*)"'


def encode_policy_json(values: Mapping[str, object]) -> str:
    return json.dumps(dict(values), indent=2) + "\n"


def encode_mobileconfig(values: Mapping[str, object]) -> str:
    """Payload identifiers are constant, so that macOS replaces the previous profile."""
    settings = _build_payload(DOMAIN, "policy.settings", "256ACB8B-1D23-4A61-AAC4-2AE623785986", "Casekey")
    profile = _build_payload("Configuration", "policy", "78CF23DE-8106-4FA2-B2A4-C4D3661736D4", "Casekey policy")
    profile |= {"PayloadScope": "System", "PayloadContent": [{**settings, **values}]}
    return plistlib.dumps(profile, sort_keys=False).decode()


def _build_payload(payload_type: str, identifier: str, uuid: str, name: str) -> dict[str, object]:
    return {
        "PayloadType": payload_type,
        "PayloadVersion": 1,
        "PayloadIdentifier": f"{DOMAIN}.{identifier}",
        "PayloadUUID": uuid,
        "PayloadDisplayName": name,
    }


def encode_reg(values: Mapping[str, object]) -> bytes:
    """A None value deletes that registry value. Deleting the whole key would briefly remove every restriction."""
    sorted_items = sorted(values.items(), key=lambda item: item[1] is None)  # write new limits before deletions
    lines = [f"\ufeff{_REG_HEADER}", "", f"[HKEY_LOCAL_MACHINE\\{REGISTRY_KEY}]"]
    lines += [f'"{name}"={_format_reg_value(value)}' for name, value in sorted_items]
    return "\r\n".join([*lines, "", ""]).encode("utf-16-le")


def _format_reg_value(value: object) -> str:
    """Lists become strings, because a .reg file can represent REG_MULTI_SZ only as unreviewable hex."""
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"dword:{value:08x}"
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    text = value if isinstance(value, str) else json.dumps(value)
    if not text.isprintable():
        return "hex(1):" + f"{text}\0".encode("utf-16-le").hex(",")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def read_draft_layers(path: Path) -> list[Layer]:
    """Return an empty list if `path` does not exist."""
    parsers = {".reg": _parse_reg_members, ".mobileconfig": _parse_profile_members, ".plist": parse_plist_members}
    return list(read_file_layer(path, parsers.get(path.suffix.lower(), parse_json_members)))


def _parse_profile_members(content: bytes) -> Members:
    payloads = dict(parse_all_plist_members(content)).get("PayloadContent")
    parsed_payloads = (
        [parse_nested_members(payload) or [] for payload in payloads] if isinstance(payloads, list) else []
    )
    casekey_payloads = [members for members in parsed_payloads if ("PayloadType", DOMAIN) in members]
    if len(casekey_payloads) != 1:
        raise ValueError(f"It must hold one payload of the type {DOMAIN}.")
    return [(name, value) for name, value in casekey_payloads[0] if not str(name).startswith("Payload")]


def _parse_reg_members(content: bytes) -> Members:
    """Parse a .reg file exported by Casekey or Registry Editor."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise ValueError("It must be saved as UTF-16, as Registry Editor does.") from None
    header, *lines = [line.strip() for line in re.sub(r",\\\r?\n", ",", text).split("\n")]
    if header != _REG_HEADER:
        raise ValueError(f"It must begin with the line “{_REG_HEADER}”.")
    lines = [line for line in lines if line and not line.startswith(";")]
    if not lines or lines[0].lower() not in _REG_KEYS or any(line.startswith("[") for line in lines[1:]):
        raise ValueError(f"It must hold one registry key: HKEY_LOCAL_MACHINE\\{REGISTRY_KEY}.")
    return [(name, value) for name, value in map(_parse_reg_line, lines[1:]) if value is not None]


def _parse_reg_line(line: str) -> tuple[str, object]:
    if match := re.fullmatch(rf"{_QUOTED_PATTERN}\s*=\s*(.*)", line):
        name, data = match.groups()
        if data == "-":
            return name, None
        if quoted := re.fullmatch(_QUOTED_PATTERN, data):
            return name, re.sub(r"\\(.)", r"\1", quoted[1])
        if re.fullmatch(r"dword:[0-9a-fA-F]{1,8}", data):
            return name, int(data.removeprefix("dword:"), 16)
        if hex_match := re.fullmatch(r"hex\([127]\):((?:[0-9a-fA-F]{2},? *)*)", data):
            text = bytes.fromhex(hex_match[1].replace(",", "")).decode("utf-16-le", errors="replace")
            return name, text.rstrip("\0").split("\0")
    raise ValueError(f"This line is not text, a list or a DWORD as a .reg file has them: {line[:60]}")
