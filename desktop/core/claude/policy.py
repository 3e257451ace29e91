"""Claude's managed settings, with which IT can disable local MCP servers."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from desktop.core.claude.machine import Machine
from desktop.core.claude.process import BUNDLE_ID

_POLICY_KEY = "isLocalDevMcpEnabled"


def is_local_mcp_disabled(machine: Machine) -> bool:
    """The precedence of the sources is undocumented, so a false value in any of them disables local servers."""
    if machine.platform == "win32":
        values = machine.read_registry_values(r"SOFTWARE\Policies\Claude", _POLICY_KEY)
    elif machine.platform == "darwin":
        import plistlib

        managed_directory = machine.root / "Library/Managed Preferences"
        directories = (managed_directory / machine.user_home.name, managed_directory)
        values = [_read_policy_value(directory / f"{BUNDLE_ID}.plist", plistlib.loads) for directory in directories]
    else:
        values = [_read_policy_value(machine.root / "etc/claude-desktop/managed-settings.json", json.loads)]
    return any(str(value).strip().lower() in ("false", "0") for value in values)


def _read_policy_value(file: Path, parse: Callable[[bytes], Any]) -> object:
    from xml.parsers.expat import ExpatError

    try:
        settings = parse(file.read_bytes())
    except OSError, ValueError, ExpatError:
        return None
    return settings.get(_POLICY_KEY) if isinstance(settings, dict) else None
