"""Maintenance of the login item, the keychain session and the diagnostic log."""

import hashlib
from contextlib import suppress

from desktop.core.access.policy import Policy
from desktop.core.errors import CasekeyError
from desktop.core.state import diagnostics
from desktop.core.state.environment import AppEnvironment, get_default_state_directory
from desktop.core.system.login_item import save_login_item
from desktop.core.system.program import get_app_command
from desktop.facade.registration import build_desired_entries


def prepare_session(home: AppEnvironment) -> None:
    """Called at app startup."""
    home.get_keychain().save_session_bus_address()
    _update_login_item(home)


def read_policy(home: AppEnvironment) -> Policy:
    return home.read_policy()


def log_app_error(home: AppEnvironment, error: BaseException) -> None:
    """Write an app error to the diagnostic log."""
    diagnostics.log_event(
        home.state_directory, "app", "state error" if isinstance(error, CasekeyError) else "internal error", error
    )


def set_start_at_login(home: AppEnvironment, enabled: bool) -> None:
    home.settings.set(start_at_login=enabled)
    _update_login_item(home)


def sync_login_item(home: AppEnvironment) -> None:
    """Never raises, so that it cannot fail a connect or a revoke. The next call retries."""
    with suppress(CasekeyError):
        _update_login_item(home)


def remove_login_item(home: AppEnvironment) -> None:
    save_login_item(_get_login_item_name(home), None)


def _update_login_item(home: AppEnvironment) -> None:
    if not home.has_login_item:
        return
    # Building the entries raises if the executable is at a temporary path.
    if home.settings.read().start_at_login and build_desired_entries(home):
        home_arguments = (
            [] if home.state_directory == get_default_state_directory() else ["--home", str(home.state_directory)]
        )
        save_login_item(_get_login_item_name(home), [*get_app_command(), "--background", *home_arguments])
    else:
        remove_login_item(home)


def _get_login_item_name(home: AppEnvironment) -> str:
    """Return a name unique to the state directory, so that one directory cannot remove another's login item."""
    if home.state_directory == get_default_state_directory():
        return "Casekey"
    return f"Casekey-{hashlib.sha256(bytes(home.state_directory)).hexdigest()[:8]}"
