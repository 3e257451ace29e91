"""Validation and error handling in `SystemKeychain`. The desktop and packaging tests use a real keychain."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import pytest

from desktop.core.errors import KeychainError
from desktop.core.state import keychain
from desktop.core.state.keychain import SystemKeychain


class FakeBackend:
    def __init__(self):
        self.items = {}

    def get_password(self, item, _):
        return self.items.get(item)

    def set_password(self, item, _, secret):
        self.items[item] = secret


@pytest.fixture
def backend(monkeypatch):
    fake_backend = FakeBackend()
    monkeypatch.setattr(SystemKeychain, "_create_backend", lambda _: fake_backend)
    return fake_backend


def test_oversized_secret_is_rejected_before_any_write(tmp_path, backend):
    SystemKeychain(tmp_path).put("fits", "x" * 1280)
    with pytest.raises(KeychainError, match="1,280"):
        SystemKeychain(tmp_path).put("does not", "x" * 1281)
    assert list(backend.items) == ["fits"]


def test_backend_that_discards_writes_is_detected(tmp_path, backend):
    backend.set_password = lambda *_: None
    with pytest.raises(KeychainError, match="did not keep"):
        SystemKeychain(tmp_path).put("item", "token")


def test_unanswered_unlock_prompt_times_out(tmp_path, backend, monkeypatch):
    monkeypatch.setattr(keychain, "REQUEST_TIMEOUT_SECONDS", 0.05)
    unlocked = threading.Event()
    backend.get_password = lambda *_: unlocked.wait()
    for _ in range(3):
        with pytest.raises(KeychainError, match=r"locked|waiting for your answer|is not working") as raised:
            SystemKeychain(tmp_path).get("item")
        assert raised.value.details == "TimeoutError"
    unlocked.set()


def test_backend_error_never_contains_the_token(tmp_path, backend):
    def raise_with_secret(item, _, secret):
        raise OSError(f"could not store {secret}")

    backend.set_password = raise_with_secret
    with pytest.raises(KeychainError) as raised:
        SystemKeychain(tmp_path).put("item", "CANARY")
    assert "CANARY" not in f"{raised.value} {raised.value.details}"


@pytest.mark.skipif(sys.platform != "linux", reason="the other systems always have one")
def test_missing_keychain_error_has_an_installation_hint(tmp_path, monkeypatch):
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", "")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    monkeypatch.setattr(SystemKeychain, "_list_bus_addresses", lambda _: [f"unix:path={tmp_path}/no-bus"])
    with pytest.raises(KeychainError, match="GNOME Keyring"):
        SystemKeychain(tmp_path).put("item", "token")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a session bus")
def test_shared_state_directory_retains_recent_bus_addresses(tmp_path, monkeypatch):
    for number in range(20):
        monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path=/bus{number}")
        SystemKeychain(tmp_path).save_session_bus_address()
    monkeypatch.delenv("DBUS_SESSION_BUS_ADDRESS")
    saved_addresses = [address for address in SystemKeychain(tmp_path)._list_bus_addresses() if "=/bus" in address]
    assert saved_addresses == [f"unix:path=/bus{number}" for number in range(19, 11, -1)]


@pytest.mark.skipif(sys.platform != "linux", reason="only GNOME Keyring needs it")
def test_requests_are_serialized_until_the_lock_timeout(tmp_path, backend, monkeypatch):
    requested_items, is_prompting, prompt_answered = [], threading.Event(), threading.Event()

    def get_password(item, _):
        requested_items.append(item)
        if item == "prompts":
            is_prompting.set()
            prompt_answered.wait()

    backend.get_password = get_password
    with ThreadPoolExecutor() as executor, ExitStack() as exit_stack:
        exit_stack.callback(prompt_answered.set)
        executor.submit(SystemKeychain(tmp_path).get, "prompts")
        is_prompting.wait()
        monkeypatch.setattr(keychain, "LOCK_TIMEOUT_SECONDS", 0.01)
        SystemKeychain(tmp_path).get("impatient")
        monkeypatch.setattr(keychain, "LOCK_TIMEOUT_SECONDS", 600)
        blocked_request = executor.submit(SystemKeychain(tmp_path).get, "patient")
        assert wait([blocked_request], timeout=0.2).not_done
    assert requested_items == ["prompts", "impatient", "patient"]
