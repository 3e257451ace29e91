import json
import socket
import threading
import time

import pytest
import trustme
from starlette.responses import HTMLResponse

from desktop.core.claude.errors import NameConflictError, StalePreviewError
from desktop.core.errors import (
    AccessDeniedError,
    InvalidInputError,
    KeychainError,
    StateError,
    TokenRejectedError,
    UnreachableError,
    UntrustedCertificateError,
    WrongServiceError,
)
from desktop.core.network.failures import ProxyRefusedError
from desktop.core.state.secrets import erase_orphaned_secrets, read_secret
from desktop.core.state.token_age import token_age
from desktop.facade import connect as setup
from desktop.facade import preferences
from desktop.facade.connection_test import run_connection_test
from desktop.facade.control import is_old_token_rejected, revoke_connection, set_paused
from desktop.facade.service_queries import find_matters
from desktop.main import open_home
from desktop.sample.practice import Practice
from desktop.sample_home import SampleKeychain
from desktop.services.paste import PastedConnection, parse_paste
from tests.support.leaks import find_files_containing


def raise_disk_full(*_):
    raise OSError(28, "No space left on device")


def read_stored_token(home, name="kosmos"):
    return read_secret(home, home.settings.read().connection(name))


def test_connect_then_revoke_end_to_end(home, practice, claude_file):
    claude_file.write_text(original_config := '{"mcpServers": {"a": {"command": "x"}}, "preferences": {"k": 1}}')
    pasted = parse_paste(practice.kosmos.block())
    credential = setup.validate_token(home, pasted.kind, pasted.url, pasted.token)
    connection_preview = setup.preview_connection(home, credential, "kosmos")
    assert not find_files_containing(home.state_directory, pasted.token)
    assert pasted.token not in repr(credential) + repr(connection_preview) + connection_preview.plan.diff
    setup.create_connection(home, credential, connection_preview)
    assert (
        json.loads(claude_file.read_bytes())["mcpServers"]["kosmos"]
        == json.loads(connection_preview.snippet)["mcpServers"]["kosmos"]
    )
    assert run_connection_test(home, "kosmos").headline == "Claude can see 14 open matters."
    assert home.activity.last_used() is None  # Casekey's own test call does not count as use
    assert [file.parent.name for file in find_files_containing(home.state_directory, pasted.token)] == ["sample-tokens"]

    revocation = revoke_connection(home, "kosmos")
    assert (claude_file.read_text(), revocation.problems) == (original_config, [])
    assert not find_files_containing(home.state_directory, pasted.token)
    assert "still works at Kosmos" in revocation.remaining_steps
    assert not is_old_token_rejected(home, revocation)
    practice.kosmos.revoke("paralegal")
    assert is_old_token_rejected(home, revocation)


def test_validation_failures_raise_distinct_errors(home, practice):
    token = practice.kosmos.token()
    with pytest.raises(TokenRejectedError):
        setup.validate_token(home, "kosmos", practice.kosmos.url, "x" * 43)
    with pytest.raises(WrongServiceError):
        setup.validate_token(home, "kosmos", practice.obscura.url, token)
    with socket.socket() as closed_socket, pytest.raises(UnreachableError, match="VPN"):
        closed_socket.bind(("127.0.0.1", 0))
        setup.validate_token(home, "kosmos", f"http://127.0.0.1:{closed_socket.getsockname()[1]}", token)
    with pytest.raises(InvalidInputError, match="address"):
        setup.validate_token(home, "kosmos", None, token)
    assert not home.settings.read().connections


def test_a_feature_probe_that_fails_is_not_stored_as_a_missing_feature(home, practice):
    async def fail_notes_request(request):
        return HTMLResponse("", 502) if request.url.path.startswith("/notes/") else None

    practice.kosmos.intercept = fail_notes_request
    with pytest.raises(Exception, match="not answering properly"):
        setup.validate_token(home, "kosmos", practice.kosmos.url, practice.kosmos.token())


@pytest.fixture
def tls_practice(home, tmp_path):
    """A sample practice with a certificate from a private CA, whose file is `ca.pem`."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with Practice(certificate=tmp_path / "server.pem") as practice:
        yield practice


@pytest.mark.parametrize("kind", ["kosmos", "obscura"])
def test_private_ca_is_trusted_by_app_and_server_only_once_configured(home, tls_practice, tmp_path, kind):
    url, token = (
        getattr(tls_practice, kind).url,
        tls_practice.kosmos.token() if kind == "kosmos" else tls_practice.obscura.issue_key(),
    )
    with pytest.raises(UntrustedCertificateError):
        setup.validate_token(home, kind, url, token)
    assert not getattr(tls_practice, kind).requests
    preferences.set_ca_file(home, tmp_path / "ca.pem")
    credential = setup.validate_token(home, kind, url, token)
    setup.create_connection(home, credential, setup.preview_connection(home, credential, kind))
    assert "Claude can" in run_connection_test(home, kind).headline


def test_configured_proxy_is_used_and_never_receives_the_token(home, tls_practice):
    received_requests = []
    with socket.create_server(("127.0.0.1", 0)) as proxy:

        def respond_with_407():
            with proxy.accept()[0] as client_socket:
                received_requests.append(client_socket.recv(4096))
                client_socket.sendall(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")

        threading.Thread(target=respond_with_407, daemon=True).start()
        preferences.set_proxy(home, f"127.0.0.1:{proxy.getsockname()[1]}")
        with pytest.raises(ProxyRefusedError):
            setup.validate_token(home, "kosmos", tls_practice.kosmos.url, tls_practice.kosmos.token())
    assert received_requests[0].startswith(b"CONNECT 127.0.0.1:")
    assert tls_practice.kosmos.token().encode() not in received_requests[0]


def test_an_address_outside_the_policy_gets_no_request(tmp_path, practice, set_policy):
    set_policy(allowed_addresses=[practice.obscura.url])
    with pytest.raises(AccessDeniedError):
        setup.validate_token(open_home(tmp_path), "kosmos", practice.kosmos.url, practice.kosmos.token())
    assert not practice.kosmos.requests


def test_sample_denies_non_loopback_urls(home):
    with pytest.raises(AccessDeniedError):
        home.require_allowed("https://kosmos.example.com")


def test_legacy_entry_migration_removes_plaintext_token(home, practice, claude_file):
    block = json.loads("{" + practice.kosmos.block() + "}")
    block["mcpServers"]["my-kosmos"] = block["mcpServers"]["kosmos"]
    claude_file.write_text(json.dumps(block))
    legacy_entry = setup.find_legacy_entries(home)["kosmos"]
    credential = setup.validate_token(home, legacy_entry.kind, legacy_entry.url, legacy_entry.token)
    setup.create_connection(home, credential, setup.preview_connection(home, credential, "kosmos"))
    assert list(home.get_claude_desktop().read_entries()) == ["kosmos"]
    assert [file.parent.name for file in find_files_containing(home.state_directory, legacy_entry.token)] == [
        "sample-tokens"
    ]


def test_unmanaged_entry_is_replaced_only_with_overwrite(home, practice, claude_file):
    claude_file.write_text('{"mcpServers": {"kosmos": {"command": "other"}}}')
    credential = setup.validate_token(home, "kosmos", practice.kosmos.url, practice.kosmos.token())
    with pytest.raises(NameConflictError):
        setup.preview_connection(home, credential, "kosmos")
    assert setup.preview_connection(home, credential, "kosmos", overwrite=True).plan.added == ["kosmos"]


def test_config_change_after_preview_rolls_back_the_connection(home, practice, claude_file):
    credential = setup.validate_token(home, "kosmos", practice.kosmos.url, practice.kosmos.token())
    connection_preview = setup.preview_connection(home, credential)
    claude_file.write_text("{}")
    with pytest.raises(StalePreviewError):
        setup.create_connection(home, credential, connection_preview)
    assert not home.settings.read().connections
    assert not find_files_containing(home.state_directory, credential.secret)


def test_connecting_again_keeps_the_rules_and_the_pause(home, connect, set_rules):
    connect()
    set_rules(blocked_matters=[2], writes="off")
    set_paused(home, None, True)
    connect(user="partner")
    rules = home.settings.read().connection("kosmos").rules
    assert (rules.blocked_matters, rules.writes, home.is_paused("kosmos")) == ({2}, "off", True)


def test_no_two_connections_share_a_tool_name(home, connect, open_dispatcher):
    names = [connect(), connect("obscura")]
    with Practice() as other_practice:
        for kind, token in (("kosmos", other_practice.kosmos.token()), ("obscura", other_practice.obscura.issue_key())):
            credential = setup.validate_token(home, kind, getattr(other_practice, kind).url, token)
            with pytest.raises(InvalidInputError, match="already connects"):
                setup.preview_connection(home, credential, kind)
            setup.create_connection(home, credential, setup.preview_connection(home, credential, f"{kind}-west"))
            names.append(f"{kind}-west")
    tools = [tool for name in names for tool in open_dispatcher(name).tools]
    assert len(tools) == len(set(tools))
    assert {"read_document", "obscura_read_document", "kosmos-west_read_document"} <= set(tools)


@pytest.mark.parametrize("failure", ["rejected", "other address", "keychain", "disk"])
def test_a_failed_rotation_keeps_the_old_token(home, practice, connect, monkeypatch, failure):
    connect()
    old_token, new_token = practice.kosmos.token(), practice.kosmos.token("partner")
    pasted = PastedConnection(None, "https://other.example" if failure == "other address" else None, new_token, False)
    original_put = SampleKeychain.put

    def raise_keychain_locked(*_):
        raise KeychainError("Locked.")

    def put_then_fill_the_disk(*arguments):
        original_put(*arguments)
        patch.setattr("desktop.core.state.keychain_records.write_atomically", raise_disk_full)

    with (
        monkeypatch.context() as patch,
        pytest.raises((TokenRejectedError, InvalidInputError, KeychainError, StateError)),
    ):
        if failure == "rejected":
            practice.kosmos.revoke("partner")
        patch.setattr(
            SampleKeychain,
            "put",
            {"keychain": raise_keychain_locked, "disk": put_then_fill_the_disk}.get(failure, original_put),
        )
        setup.rotate_credential(home, "kosmos", setup.validate_replacement(home, "kosmos", pasted))
    assert read_stored_token(home) == old_token
    assert not find_files_containing(home.state_directory, new_token)


def test_a_rotation_leaves_no_old_token(home, practice, connect):
    connect()
    old_token, new_token = practice.kosmos.token(), practice.kosmos.rotate("paralegal")
    setup.rotate_credential(home, "kosmos", setup.validate_replacement(home, "kosmos", parse_paste(new_token)))
    assert read_stored_token(home) == new_token
    assert not find_files_containing(home.state_directory, old_token)


def test_revoking_with_a_locked_keychain_stops_access_and_erases_later(
    home, practice, connect, open_dispatcher, monkeypatch
):
    call = open_dispatcher(connect())
    call("find_matter", query="")

    def raise_keychain_locked(*_):
        raise KeychainError("Locked.")

    with monkeypatch.context() as patch:
        patch.setattr(SampleKeychain, "get", raise_keychain_locked)
        patch.setattr(SampleKeychain, "erase", raise_keychain_locked)
        assert [type(problem) for problem in revoke_connection(home, "kosmos").problems] == [KeychainError]
    assert "revoked" in call.refused("find_matter", query="")
    erase_orphaned_secrets(home)
    assert not find_files_containing(home.state_directory, practice.kosmos.token())


def test_revoking_on_a_full_disk_still_stops_access_and_erases_the_token(
    home, practice, connect, open_dispatcher, monkeypatch
):
    call = open_dispatcher(connect())
    call("find_matter", query="")

    monkeypatch.setattr("desktop.core.state.keychain_records.write_atomically", raise_disk_full)
    assert "No space" in revoke_connection(home, "kosmos").problems[0].title
    call.refused("find_matter", query="")
    assert not find_files_containing(home.state_directory, practice.kosmos.token())


def test_revoke_succeeds_with_corrupt_claude_config(home, connect, claude_file):
    connect()
    claude_file.write_text("{broken")
    assert revoke_connection(home, "kosmos").problems
    assert (home.settings.read().connections, claude_file.read_text()) == ({}, "{broken")


def test_matter_picker_ignores_walls(home, connect, set_rules):
    connect()
    set_rules(only_matters=[])
    assert len(find_matters(home, "kosmos")) == 14


def test_reused_token_keeps_its_age(home, practice, claude_file, monkeypatch):
    def connect_and_get_token_age(token):
        credential = setup.validate_token(home, "kosmos", practice.kosmos.url, token)
        setup.create_connection(home, credential, setup.preview_connection(home, credential, "kosmos"))
        days = token_age(home, home.settings.read().connection("kosmos")).days
        revoke_connection(home, "kosmos")
        return days

    token, real_time = practice.kosmos.token(), time.time
    assert connect_and_get_token_age(token) == 0
    monkeypatch.setattr(time, "time", lambda: real_time() + 40 * 86_400)
    assert connect_and_get_token_age(token) == 40
    assert connect_and_get_token_age(practice.kosmos.token("partner")) == 0
