"""The system keychain check, which stores a random string instead of a token."""

import os
from collections.abc import Callable
from pathlib import Path

from desktop.core.errors import KeychainError
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.keychain import MAX_SECRET_LENGTH, SystemKeychain
from desktop.facade.self_test.outcome import SEND_REPORT_HINT

_EXPECTED_FILE = "keychain-item.txt"


class KeychainCheck:
    def __init__(self) -> None:
        self._item_name = f"Casekey self-test {os.urandom(6).hex()}"
        self._keychain: SystemKeychain | None = None  # set until erasure is verified

    def run(self, directory: Path, read_in_subprocess: Callable[[], object]) -> str:
        keychain, secret = SystemKeychain(directory), os.urandom(MAX_SECRET_LENGTH // 2).hex()
        (directory / _EXPECTED_FILE).write_text(f"{self._item_name}\n{secret}", encoding="utf-8")
        keychain.get(self._item_name)  # first, so that a missing or locked keychain fails before any write
        self._keychain = keychain
        keychain.put(self._item_name, secret)
        read_in_subprocess()
        self.erase()
        return "An item was stored, read by a second process started as Claude starts one, and erased."

    def erase(self) -> None:
        if not (keychain := self._keychain):
            return
        hint = f"If the keychain has an item named “{self._item_name}”, delete it. It holds only random text."
        try:
            keychain.erase(self._item_name)
            still_exists = keychain.get(self._item_name) is not None
        except KeychainError as error:
            raise KeychainError(error.title, hint, error.details) from None
        if still_exists:
            raise KeychainError("The keychain did not erase the test's item.", hint)
        self._keychain = None


def read_item(home: AppEnvironment) -> str:
    """Read and verify the test item. Runs in the subprocess."""
    format_item_name, secret = (home.state_directory / _EXPECTED_FILE).read_text(encoding="utf-8").splitlines()
    title = "The keychain stores a token, but a process started as Claude starts one cannot read it."
    try:
        stored_secret = SystemKeychain(home.state_directory).get(format_item_name)
    except KeychainError as error:
        raise KeychainError(title, SEND_REPORT_HINT, f"{error.title} {error.details}") from None
    if stored_secret != secret:
        raise KeychainError(
            title, SEND_REPORT_HINT, "It found another text." if stored_secret else "It found no such item."
        )
    return "It was read."
