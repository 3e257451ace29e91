"""The OS keychain, the only storage for real tokens."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from desktop.core.errors import KeychainError
from desktop.core.state.keychain_errors import translate_keychain_error
from desktop.core.system.files import ensure_private_directory, write_atomically
from desktop.core.system.threads import run_in_background

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend


ACCOUNT = "casekey"
REQUEST_TIMEOUT_SECONDS = 20  # long enough to type a password into an unlock prompt
LOCK_TIMEOUT_SECONDS = 1  # a slower request is blocked on a prompt, and must not block other requests
MAX_BUS_ADDRESS_COUNT = 8
MAX_SECRET_LENGTH = 1280  # Credential Manager's limit, applied everywhere so that all systems behave alike


class Keychain(Protocol):
    def get(self, item: str) -> str | None: ...
    def put(self, item: str, secret: str) -> None: ...
    def erase(self, item: str) -> None: ...
    def save_session_bus_address(self) -> None: ...


@contextmanager
def _serialize_access(state_directory: Path) -> Iterator[None]:
    """A client that connects while GNOME Keyring serves another can crash it, which locks the user's keyring.

    See https://github.com/omacom/omarchy/issues/11590. The lock is on the directory, so it works on a full disk too.
    """
    with ExitStack() as exit_stack:
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):
                exit_stack.callback(os.close, descriptor := os.open(state_directory, os.O_RDONLY))
                deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
                while time.monotonic() < deadline:
                    with suppress(BlockingIOError):
                        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        break
                    time.sleep(0.002)
        yield


class SystemKeychain:
    def __init__(self, state_directory: Path) -> None:
        self._bus_file = state_directory / "session-bus"

    def get(self, item: str) -> str | None:
        return self._call_backend(lambda backend: backend.get_password(item, ACCOUNT))

    def put(self, item: str, secret: str) -> None:
        """`item` must be new: overwriting would make Windows keep a copy of the old value."""
        if len(secret) > MAX_SECRET_LENGTH:
            raise KeychainError(
                f"That token is too long for the keychain, which takes {MAX_SECRET_LENGTH:,} characters.",
                "Check that you copied only the token.",
            )
        self._call_backend(lambda backend: backend.set_password(item, ACCOUNT, secret))
        if self.get(item) != secret:
            raise KeychainError("The keychain did not keep the token.", "Restart the computer and try again.")
        self.save_session_bus_address()

    def erase(self, item: str) -> None:
        if self.get(item) is not None:
            self._call_backend(lambda backend: backend.delete_password(item, ACCOUNT))

    def save_session_bus_address(self) -> None:
        """Save the Linux session bus address, because Claude starts its servers without it in their environment.

        Earlier addresses are kept, because they may belong to other computers that share the state directory.
        """
        if sys.platform == "linux" and (address := os.environ.get("DBUS_SESSION_BUS_ADDRESS")):
            with suppress(OSError):  # the standard address is tried as well
                ensure_private_directory(self._bus_file.parent)
                recent_addresses = list(dict.fromkeys([address, *self._read_saved_bus_addresses()]))[
                    :MAX_BUS_ADDRESS_COUNT
                ]
                write_atomically(self._bus_file, "\n".join(recent_addresses).encode())

    def _read_saved_bus_addresses(self) -> list[str]:
        with suppress(OSError, ValueError):
            return self._bus_file.read_text(encoding="utf-8").splitlines()
        return []

    def _call_backend[T](self, operation: Callable[[KeyringBackend], T]) -> T:
        """Run `operation` in a thread that can be abandoned: a locked keychain may block on a prompt forever."""

        def run_operation() -> T:
            with _serialize_access(self._bus_file.parent):
                return operation(self._create_backend())

        try:
            return run_in_background(run_operation).result(REQUEST_TIMEOUT_SECONDS)
        except KeychainError:
            raise
        except Exception as error:  # each backend raises its own system's errors
            raise translate_keychain_error(error, sys.platform) from None

    def _create_backend(self) -> KeyringBackend:
        """Select the backend explicitly: keyring's detection can be configured to use a plaintext or null backend."""
        if sys.platform == "win32":
            from keyring.backends.Windows import WinVaultKeyring

            vault = WinVaultKeyring()  # type: ignore[no-untyped-call]
            vault.persist = "local machine"  # the default would follow a roaming profile
            return vault
        elif sys.platform == "darwin":  # noqa: RET505  (mypy needs the branches)
            from keyring.backends.macOS import Keyring

            return Keyring()  # type: ignore[no-untyped-call]
        else:
            from keyring.backends.SecretService import Keyring

            for address in self._list_bus_addresses():
                os.environ["DBUS_SESSION_BUS_ADDRESS"] = address
                if Keyring.viable:
                    return Keyring()  # type: ignore[no-untyped-call]
            raise KeychainError(
                "This computer has no keychain to keep the token in.",
                "Ask IT to install GNOME Keyring or KWallet, sign in to the desktop again, then try again.",
                "No Secret Service answered on the session bus.",
            )

    if sys.platform == "linux":

        def _list_bus_addresses(self) -> list[str]:
            addresses = [os.environ.get("DBUS_SESSION_BUS_ADDRESS", ""), *self._read_saved_bus_addresses()]
            if Path(default_path := f"/run/user/{os.getuid()}/bus").exists():
                addresses.append(f"unix:path={default_path}")
            return [address for address in dict.fromkeys(addresses) if address]
