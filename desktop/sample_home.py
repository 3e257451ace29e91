"""A temporary home for the sample practice, isolated from the real keychain and Claude installation."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from desktop.core.errors import AccessDeniedError
from desktop.core.network.address import is_loopback
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.keychain import Keychain
from desktop.core.state.settings import Settings
from desktop.core.system.files import ensure_private_directory, translate_save_errors, write_atomically
from desktop.services.registry import build_service_catalog

if TYPE_CHECKING:
    from desktop.core.claude.desktop import ClaudeDesktop

SAMPLE_PREFIX = "sample_"
TOKENS_DIRECTORY_NAME = "sample-tokens"  # the subdirectory that marks a sample home


class SampleKeychain:
    """A keychain of plain files in `state_directory`. Its tokens protect only invented data."""

    def __init__(self, state_directory: Path) -> None:
        self._tokens_directory = state_directory / TOKENS_DIRECTORY_NAME

    def _get_item_path(self, item: str) -> Path:
        return self._tokens_directory / hashlib.sha256(item.encode()).hexdigest()[:24]

    def get(self, item: str) -> str | None:
        try:
            return self._get_item_path(item).read_text(encoding="utf-8")
        except FileNotFoundError:
            return None

    def put(self, item: str, secret: str) -> None:
        with translate_save_errors("the sample's token"):
            ensure_private_directory(self._tokens_directory)
            write_atomically(self._get_item_path(item), secret.encode())

    def erase(self, item: str) -> None:
        with translate_save_errors("the sample's token"):
            self._get_item_path(item).unlink(missing_ok=True)

    def save_session_bus_address(self) -> None:
        """Do nothing: a file-based keychain has no session."""


class SampleHome(AppEnvironment):
    name_prefix, has_login_item = "sample-", False

    @property
    def has_scratch_claude(self) -> bool:
        return not (self.state_directory / "in-claude").exists()

    @property
    def tool_prefix(self) -> str:
        return "" if self.has_scratch_claude else SAMPLE_PREFIX

    def use_real_claude(self, enabled: bool) -> None:
        """Switch to or from the real Claude, where `SAMPLE_PREFIX` distinguishes sample tools from the firm's."""

        def update_prefixes(settings: Settings) -> Settings:
            prefix = SAMPLE_PREFIX if enabled else ""
            connections = {
                name: replace(connection, prefix=prefix + connection.prefix.removeprefix(SAMPLE_PREFIX))
                for name, connection in settings.connections.items()
            }
            return replace(settings, connections=connections)

        if enabled:
            (self.state_directory / "in-claude").touch()
        else:
            (self.state_directory / "in-claude").unlink(missing_ok=True)
        self.settings.update_settings(update_prefixes)

    def get_keychain(self) -> Keychain:
        return SampleKeychain(self.state_directory)

    def get_claude_desktop(self) -> ClaudeDesktop:
        from desktop.core.claude.machine import Machine  # imported lazily: servers do not use it

        claude = super().get_claude_desktop()
        if self.has_scratch_claude:
            claude.machine = Machine.from_directory(self.state_directory / "claude")
        return claude

    def require_allowed(self, url: str) -> None:
        if not is_loopback(url):
            raise AccessDeniedError(
                "The sample connects only to its own practice.",
                "Quit the sample and open Casekey itself to connect to your firm.",
            )
        self.read_policy().require()


def create_sample_home(state_directory: Path) -> SampleHome:
    home = SampleHome(state_directory, build_service_catalog())
    ensure_private_directory(home.state_directory / TOKENS_DIRECTORY_NAME)
    home.settings.set(start_at_login=False)
    home.get_claude_desktop().machine.data_directory.mkdir(parents=True, exist_ok=True)
    return home
