"""The application environment: the state directory, with the settings, keychain, policy and activity log."""

import hashlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from desktop.core.access.policy import Policy, read_policy
from desktop.core.access.policy.keys import ServiceCatalog
from desktop.core.errors import StateError
from desktop.core.network.route import Network
from desktop.core.state.activity import ActivityLog, Event
from desktop.core.state.fleet.sender import wake_sender
from desktop.core.state.keychain import Keychain, SystemKeychain
from desktop.core.state.network_settings import build_network
from desktop.core.state.settings_file import SettingsFile
from desktop.core.support import Support
from desktop.core.system.files import ensure_private_directory, path_exists, translate_save_errors

if TYPE_CHECKING:
    from desktop.core.claude.desktop import ClaudeDesktop

ENVIRONMENT_PAUSE_NAME = "from.env"  # pauses `serve --from-env` for every address; no connection can have this name


def get_default_state_directory() -> Path:
    """Not under AppData: Windows redirects what Claude's children write there."""
    return Path.home() / ".casekey"


def _read_support_contact(vocabulary: ServiceCatalog) -> tuple[str, str]:
    policy = read_policy(vocabulary)
    return policy.organization, policy.support_contact


class AppEnvironment:
    """The sample's subclass overrides the attributes and methods up to and including `keychain` and `claude`."""

    name_prefix = ""  # prefix for the name of a new connection
    has_login_item = True

    def __init__(self, state_directory: Path, vocabulary: ServiceCatalog) -> None:
        self.state_directory = state_directory.absolute()
        self.vocabulary = vocabulary
        self.settings = SettingsFile(self.state_directory)
        self.activity = ActivityLog(self.state_directory)
        Support.read = partial(_read_support_contact, vocabulary)

    @property
    def tool_prefix(self) -> str:
        return ""

    @property
    def has_scratch_claude(self) -> bool:
        return False

    def use_real_claude(self, real: bool) -> None:
        """Does nothing unless `has_scratch_claude` is true."""

    def get_keychain(self) -> Keychain:
        return SystemKeychain(self.state_directory)

    def get_claude_desktop(self) -> ClaudeDesktop:
        from desktop.core.claude.desktop import ClaudeDesktop  # a server never needs it

        config_path = self.settings.read().claude_file
        return ClaudeDesktop(self.state_directory, Path(config_path) if config_path else None)

    def read_policy(self) -> Policy:
        return read_policy(self.vocabulary)

    def get_network(self) -> Network:
        return build_network(self.settings.read(), self.read_policy(), self.get_keychain())

    def require_allowed(self, url: str) -> None:
        """Raise AccessDeniedError unless the policy allows requests to `url`."""
        self.read_policy().require(url)

    def create_state_directory(self) -> None:
        ensure_private_directory(self.state_directory)

    def is_paused(self, name: str) -> bool:
        """Fail closed: a marker file that cannot be checked counts as present."""
        try:
            return path_exists(self._get_pause_marker_path(name))
        except OSError:
            return True

    def set_paused(self, name: str, paused: bool) -> None:
        """Uses an empty marker file instead of a setting, so that pausing works on a full disk."""
        with translate_save_errors("the pause switch"):
            if paused:
                self.create_state_directory()
                self._get_pause_marker_path(name).touch(0o600)
            else:
                self._get_pause_marker_path(name).unlink(missing_ok=True)

    def get_address_pause_name(self, url: str) -> str:
        """Return the pause name of `url` for `serve --from-env`, which has no connection to pause."""
        return f"{ENVIRONMENT_PAUSE_NAME}.{hashlib.sha256(url.encode()).hexdigest()[:12]}"

    def _get_pause_marker_path(self, name: str) -> Path:
        return self.state_directory / f"{name}.paused"

    def log_user_action(self, connection: str, action: str, detail: str = "") -> None:
        """Log a user action. Log errors are ignored, so that they cannot block a pause or a revoke."""
        with suppress(StateError):
            self.activity.record(Event(connection, action, "done", client="Casekey", detail=detail))
        self.wake_sender()

    def get_report_destinations(self) -> tuple[str, bool]:
        """Return (report directory, whether to use the system log). The sample's activity is never exported."""
        policy = self.read_policy()
        return ("", False) if self.name_prefix else (policy.report_folder, policy.system_log)

    def wake_sender(self) -> None:
        if any(self.get_report_destinations()):
            wake_sender(self.state_directory)
