"""A server's first call connects while the keychain is read. Events are ordered and counted, not timed."""

import threading
import time

import pytest
from msgspec.structs import replace

from desktop.core.errors import KeychainError
from desktop.dispatch import sessions
from desktop.facade import connect as setup
from desktop.facade.control import set_paused
from desktop.sample_home import SampleKeychain
from tests.support.blackhole_relay import BlackholeRelay

OVERVIEW = {"matter_id": 1, "section": "overview"}


class SlowKeychain:
    """Blocks until `unlocked` is set, like a keychain that shows a prompt."""

    def __init__(self, monkeypatch):
        self.read_started, self.unlocked, self.failure = 0, threading.Event(), None
        get = SampleKeychain.get

        def slow_get(keychain, item):
            self.read_started += 1
            assert self.unlocked.wait(30)
            if self.failure:
                raise self.failure
            return get(keychain, item)

        monkeypatch.setattr(SampleKeychain, "get", slow_get)


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.005)
    pytest.fail("It never happened.")


@pytest.fixture
def relay(home, practice):
    """Kosmos, connected through a TCP relay whose counters start after setup."""
    with BlackholeRelay(practice.kosmos.url) as relay:
        checked = setup.validate_token(home, "kosmos", relay.url, practice.kosmos.token("partner"))
        setup.create_connection(home, checked, setup.preview_connection(home, checked, "kosmos"), "allow")
        relay.connections = relay.bytes_sent = 0
        yield relay


@pytest.fixture
def keychain(relay, monkeypatch):
    slow = SlowKeychain(monkeypatch)
    yield slow
    slow.unlocked.set()


@pytest.fixture
def preloaded_call(keychain, open_dispatcher):
    call = open_dispatcher()
    call.portal.call(call.dispatcher.sessions.prepare_session)
    return call


def test_first_call_opens_its_connections_during_the_keychain_read(relay, keychain, preloaded_call):
    assert (relay.connections, keychain.read_started) == (0, 0)
    brief = preloaded_call.start("matter_brief", matter_id=1)
    wait_until(lambda: relay.connections == 6 and keychain.read_started)
    assert not relay.bytes_sent
    keychain.unlocked.set()
    assert "Alder" in brief.result().text
    assert (relay.connections, keychain.read_started) == (6, 1)


@pytest.mark.parametrize("kind", ["obscura", "signed in"])
def test_relayed_call_connects_during_the_keychain_read_and_sends_one_request(
    practice, connect, sign_in, open_dispatcher, monkeypatch, kind
):
    sign_in() if kind == "signed in" else connect(kind)
    service = practice.obscura if kind == "obscura" else practice.kosmos
    service.requests.clear()
    keychain, waiting, read_after_release = (
        SlowKeychain(monkeypatch),
        threading.Event(),
        sessions.LazySecret.read_after_release,
    )
    monkeypatch.setattr(
        sessions.LazySecret, "read_after_release", lambda secret: waiting.set() or read_after_release(secret)
    )
    call = open_dispatcher("obscura" if kind == "obscura" else "kosmos")
    first = call.start("obscura_list_folders") if kind == "obscura" else call.start("read_matter", **OVERVIEW)
    assert waiting.wait(30)  # a request reads its token only after connecting
    keychain.unlocked.set()
    assert not first.result().is_error
    assert len(service.requests) == 1


def test_expired_oauth_token_is_refreshed_before_any_request(practice, sign_in, open_dispatcher, monkeypatch):
    sign_in()
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + practice.kosmos.oauth.access_seconds + 1)
    monkeypatch.setattr(sessions, "PROBE_INTERVAL_SECONDS", float("inf"))
    practice.kosmos.requests.clear()
    assert "Alder" in open_dispatcher()("matter_brief", matter_id=1)
    assert [path.rstrip("/").rpartition("/")[2] for _, path in practice.kosmos.requests] == ["token", *["mcp"] * 6]


@pytest.fixture(params=["paused", "revoked", "walled", "tool off"])
def deny(request, home, set_policy):
    def revoke_without_the_keychain():
        home.settings.update_settings(lambda settings: settings.without_connection("kosmos"))

    return {
        "paused": lambda: set_paused(home, None, True),
        "revoked": revoke_without_the_keychain,
        "walled": lambda: set_policy(blocked_matters=[1]),
        "tool off": lambda: set_policy(tools_off=["read_matter"]),
    }[request.param]


def test_denied_call_opens_no_connection_and_does_not_read_the_keychain(relay, keychain, preloaded_call, deny):
    deny()
    preloaded_call.refused("read_matter", **OVERVIEW)
    assert (relay.connections, keychain.read_started) == (0, 0)


def test_access_change_during_the_keychain_prompt_stops_the_request(relay, keychain, preloaded_call, deny):
    first = preloaded_call.start("read_matter", **OVERVIEW)
    wait_until(lambda: relay.connections and keychain.read_started)
    deny()
    keychain.unlocked.set()
    assert first.result().is_error
    assert not relay.bytes_sent


@pytest.mark.parametrize(("tool", "arguments"), [("read_matter", OVERVIEW), ("add_task", {"description": "Call"})])
def test_locked_keychain_is_reported_and_read_again(relay, keychain, preloaded_call, tool, arguments):
    keychain.failure = KeychainError("It is locked.")
    keychain.unlocked.set()
    assert preloaded_call.refused(tool, **arguments) == "It is locked."
    assert not relay.bytes_sent
    keychain.failure = None
    preloaded_call(tool, **arguments)


def test_next_call_reuses_the_keychain_read_of_a_cancelled_call(relay, keychain, preloaded_call):
    first = preloaded_call.start("read_matter", **OVERVIEW)
    wait_until(lambda: keychain.read_started)
    second = preloaded_call.start("read_matter", **OVERVIEW)
    first.cancel()
    keychain.unlocked.set()
    assert "Alder" in second.result().text
    assert keychain.read_started == 1


def test_capabilities_stored_by_another_server_since_launch_are_used(home, practice, connect, open_dispatcher):
    connect("obscura")
    stored_connection = home.settings.read().connection("obscura")
    call = open_dispatcher("obscura")
    call.portal.call(call.dispatcher.sessions.prepare_session)
    practice.obscura.serve_at("/moved")
    home.settings.update_if_token_unchanged(
        stored_connection, abilities=replace(stored_connection.abilities, path="/moved/api/v1/mcp")
    )
    call("obscura_list_folders")


def test_due_recheck_runs_after_the_response(practice, call, monkeypatch):
    monkeypatch.setattr(sessions, "PROBE_INTERVAL_SECONDS", -1)
    monkeypatch.setattr(sessions, "PROBE_DELAY_SECONDS", 600)
    practice.kosmos.requests.clear()
    for _ in range(3):
        call("read_matter", **OVERVIEW)
    assert len(practice.kosmos.requests) == 3


@pytest.mark.parametrize("deny", ["paused", "revoked"], indirect=True)
def test_due_recheck_is_dropped_if_access_ends(practice, call, deny):
    call("read_matter", **OVERVIEW)
    practice.kosmos.requests.clear()
    deny()
    call.portal.call(call.dispatcher.sessions._probe_after_delay, call.dispatcher.authorizer.require_access)
    assert not practice.kosmos.requests
