"""keyring's real macOS and Windows backends, over mocked system libraries that return a given error code."""

import ctypes
import importlib.util
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import keyring.backends
import pytest

from desktop.core.errors import KeychainError
from desktop.core.state import keychain
from desktop.core.state.keychain import SystemKeychain


def load_backend_module(name, file):
    spec = importlib.util.spec_from_file_location(f"keyring.backends.{name}", Path(*keyring.backends.__path__, file))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def create_keychain(platform, backend, state_directory, monkeypatch):
    monkeypatch.setattr(keychain, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(SystemKeychain, "_create_backend", lambda _: backend)
    return SystemKeychain(state_directory)


@pytest.fixture
def macos_keychain(tmp_path, monkeypatch):
    from keyring.backends import macOS

    with monkeypatch.context() as patch:
        patch.setattr(ctypes, "CDLL", lambda _: MagicMock())
        patch.setattr("ctypes.util.find_library", str)
        api = load_backend_module("macOS.api", "macOS/api.py")
    api.k_, api.create_query, api.cfstr_to_str = str, dict, lambda _: "CANARY"
    api.SecItemCopyMatching.return_value = api.SecItemDelete.return_value = api.SecItemAdd.return_value = 0
    monkeypatch.setattr(macOS, "api", api, raising=False)
    return create_keychain("darwin", macOS.Keyring(), tmp_path, monkeypatch), api


def capture_keychain_error(operation):
    with pytest.raises(KeychainError) as raised:
        operation()
    assert "CANARY" not in f"{raised.value} {raised.value.details}"
    return raised.value


@pytest.mark.parametrize("call", ["SecItemCopyMatching", "SecItemAdd", "SecItemDelete"])
@pytest.mark.parametrize(
    ("status", "expected_text"),
    [
        (-128, "did not let Casekey use the keychain. Try again. When macOS asks"),
        (-25293, "choose Always Allow. If it does not ask"),
        (-25308, "cannot ask for it here"),
        (-25244, "Keychain Access"),
        (-25307, "no login keychain"),
        (-67030, "signature"),
        (-1, "locked or not answering"),
    ],
)
def test_macos_error_codes_map_to_specific_messages(macos_keychain, call, status, expected_text):
    store, api = macos_keychain
    getattr(api, call).return_value = status
    error = capture_keychain_error(lambda: store.put("item", "CANARY") if call == "SecItemAdd" else store.erase("item"))
    assert (expected_text in str(error), error.details.split()[1]) == (True, str(status))


def test_missing_macos_item_returns_none(macos_keychain):
    store, api = macos_keychain
    api.SecItemCopyMatching.return_value = -25300
    assert store.get("item") is None


def test_macos_prompt_timeout_hint_names_always_allow(macos_keychain, monkeypatch):
    store, api = macos_keychain
    monkeypatch.setattr(keychain, "REQUEST_TIMEOUT_SECONDS", 0.05)
    answered = threading.Event()
    api.SecItemCopyMatching.side_effect = lambda *_: answered.wait()
    assert "Always Allow" in capture_keychain_error(lambda: store.get("item")).advice
    answered.set()


class Win32Error(Exception):
    """Mirrors the exception class of pywin32-ctypes."""

    def __init__(self, *arguments):
        self.winerror, self.funcname, self.strerror = arguments


@pytest.mark.parametrize("call", ["CredRead", "CredWrite"])
@pytest.mark.parametrize(
    ("code", "expected_text"), [(1312, "Do not allow storage"), (8, "is full"), (5, "is not working")]
)
def test_windows_error_codes_map_to_specific_messages_without_mentioning_a_lock(
    tmp_path, monkeypatch, call, code, expected_text
):
    win32 = MagicMock(pywintypes=SimpleNamespace(error=Win32Error))
    win32.win32cred.__name__ = "win32cred"
    win32.win32cred.CredRead.side_effect = Win32Error(1168, "CredRead", "Element not found")
    monkeypatch.setitem(sys.modules, "win32ctypes.pywin32", win32)
    monkeypatch.setattr(keyring.backend.KeyringBackend, "_classes", set())  # the reloaded backend registers here
    store = create_keychain(
        "win32", load_backend_module("Windows", "Windows.py").WinVaultKeyring(), tmp_path, monkeypatch
    )
    assert store.get("item") is None
    getattr(win32.win32cred, call).side_effect = Win32Error(code, call, "CANARY")
    error = capture_keychain_error(lambda: store.put("item", "CANARY"))
    assert (expected_text in str(error), "lock" in str(error), error.details) == (True, False, f"Win32Error {code}")
