"""Locating the config file that Claude reads. Claude moves its data between versions, so the result is not cached."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from desktop.core.claude.errors import AmbiguousInstallationError, ClaudeNotFoundError
from desktop.core.claude.machine import Machine
from desktop.core.errors import InvalidInputError

FILE_NAME = "claude_desktop_config.json"
_PACKAGE_FAMILIES = ("claude_", "anthropicpbc.claude_")  # from the website, and from the Microsoft Store


@dataclass(frozen=True)
class Location:
    live: list[Path]  # files that Claude reads, or will once they exist; with several, the user must select one
    candidates: list[Path]  # `live`, then every other existing config file
    installed: bool
    is_migrating: bool = False  # Claude is copying its data to a new directory

    @property
    def file(self) -> Path | None:
        return self.live[0] if len(self.live) == 1 else None

    def with_candidates(self, files: Iterable[Path]) -> Location:
        return replace(self, candidates=_deduplicate_files([*self.candidates, *files]))

    def require_file(self) -> Path:
        if self.file:
            return self.file
        if self.live:
            raise AmbiguousInstallationError(self.live)
        if self.is_migrating:
            raise ClaudeNotFoundError("Claude Desktop is moving its settings.", "Try again once Claude has opened.")
        if self.installed:
            raise ClaudeNotFoundError(
                "Casekey cannot find Claude Desktop’s settings.", "Open Claude once, then try again."
            )
        raise ClaudeNotFoundError(
            "Casekey cannot find Claude Desktop on this computer.",
            "Install it from claude.ai/download, open Claude once, then try again.",
        )


def locate(machine: Machine, selected_file: Path | None = None) -> Location:
    if machine.platform == "win32":
        standard, third_party, live = _find_windows_directories(machine)
        is_migrating = bool(_list_children(machine.local_app_data / "Claude-Data", "~copying."))
    else:
        standard, third_party = [machine.data_directory], [machine.app_data / "Claude-3p"]
        live, is_migrating = _filter_existing(standard), False
    live += _filter_configured(third_party)[:1]
    files = [] if is_migrating else [directory / FILE_NAME for directory in live or _filter_existing(third_party)[:1]]
    if selected_file and not is_abandoned(selected_file.parent):
        files = _resolve_selected_path(selected_file.absolute())
    other_files = [directory / FILE_NAME for directory in standard + third_party if _has_config_file(directory)]
    installed = bool(files or other_files or find_executables(machine) or find_packages(machine))
    return Location(_deduplicate_files(files), _deduplicate_files(files + other_files), installed, is_migrating)


def find_packages(machine: Machine) -> list[Path]:
    """Return the private directories of Claude's Windows packages, each named after its package family."""
    return _list_children(machine.local_app_data / "Packages", *_PACKAGE_FAMILIES)


def find_executables(machine: Machine) -> list[Path]:
    """Return the installations of Claude other than Windows packages, in launch order."""
    if machine.platform == "win32":
        versions = _list_children(machine.local_app_data / "AnthropicClaude", "app-")
        versions.sort(
            key=lambda directory: [component.zfill(12) for component in directory.name[4:].split(".")], reverse=True
        )
        paths = [directory / "claude.exe" for directory in versions]
    elif machine.platform == "darwin":
        paths = [directory / "Applications/Claude.app" for directory in (machine.root, machine.user_home)]
    else:
        paths = [machine.root / "usr/bin" / name for name in ("claude-desktop", "claude-desktop-unofficial")]
    return [path for path in paths if os.access(path, os.F_OK)]


def _find_windows_directories(machine: Machine) -> tuple[list[Path], list[Path], list[Path]]:
    """Return (standard directories, third-party-mode directories, live standard directories)."""
    package_directories = find_packages(machine)
    migrated = _list_children(machine.local_app_data / "Claude-Data", *_PACKAGE_FAMILIES)
    private = {package.name.lower(): package / "LocalCache/Roaming/Claude" for package in package_directories}
    current = _filter_existing(migrated)
    superseded = {directory.name.lower() for directory in current}
    unmigrated = [directory for family, directory in private.items() if family not in superseded]
    # A new private file would shadow a working classic one, so existing files take precedence over bare directories.
    classic = [machine.data_directory]
    live = (
        current + _filter_configured(unmigrated)
        or _filter_configured(classic)
        or _filter_existing(unmigrated)
        or _filter_existing(classic)
    )
    third_party = [
        *(package / "LocalCache/Local/Claude-3p" for package in package_directories),
        machine.local_app_data / "Claude-3p",
        machine.app_data / "Claude-3p",
    ]
    return [*migrated, *private.values(), *classic], third_party, live


def _resolve_selected_path(path: Path) -> list[Path]:
    if path.is_dir():
        return [path / FILE_NAME]
    if path.name == "config.json" and _has_config_file(path.parent):
        raise InvalidInputError(
            "That file is for Claude’s own use.", f"Choose {FILE_NAME}, in the same folder.", str(path)
        )
    return [path] if path.parent.is_dir() else []


def _list_children(directory: Path, *prefixes: str) -> list[Path]:
    try:
        return sorted(child for child in directory.iterdir() if child.name.lower().startswith(prefixes))
    except OSError:
        return []


def is_abandoned(directory: Path) -> bool:
    return bool(_list_children(directory, ".user-data-left."))


def _has_config_file(directory: Path) -> bool:
    return os.path.lexists(directory / FILE_NAME)


def _filter_existing(directories: list[Path]) -> list[Path]:
    return [directory for directory in directories if os.access(directory, os.F_OK) and not is_abandoned(directory)]


def _filter_configured(directories: list[Path]) -> list[Path]:
    return [directory for directory in _filter_existing(directories) if _has_config_file(directory)]


def _deduplicate_files(files: list[Path]) -> list[Path]:
    """Deduplicate by real path, since users symlink one Claude directory to another."""
    by_target: dict[str, Path] = {}
    for file in files:
        by_target.setdefault(os.path.realpath(file), file)
    return list(by_target.values())
