import time

import pytest

from desktop.core.access.policy.model import CLAUDE_CLIENTS
from desktop.core.access.tools import SELF_TEST_CLIENT_NAME
from desktop.core.state.token_age import token_age
from desktop.dispatch import write_queue
from desktop.dispatch.runner import CONNECTION_TEST_RESULT
from desktop.facade.control import revoke_connection
from desktop.services.interface.call import Caller
from tests.server.test_endpoint import READ, agent, create_agent, enabled_endpoint_port  # noqa: F401


@pytest.fixture
def create_host_caller(connect, open_dispatcher, set_policy):
    def create_host_caller(host, name="kosmos"):
        call = open_dispatcher(connect(name=name))
        call.caller = Caller(host, host)
        return call

    set_policy(allowed_clients=CLAUDE_CLIENTS, support_contact="x100")
    return create_host_caller


@pytest.mark.parametrize("host", ["claude-ai", "claude-code", "local-agent-mode-kosmos"])
def test_claude_only_policy_allows_every_claude_client_name(create_host_caller, host):
    assert "Alder" in create_host_caller(host)(READ[0], **READ[1])


@pytest.mark.parametrize("host", ["codex-mcp-client", "", SELF_TEST_CLIENT_NAME])
def test_disallowed_host_is_denied(create_host_caller, practice, home, host):
    call = create_host_caller(host)
    practice.kosmos.requests.clear()
    for tool, arguments in (("find_matter", {"query": "Alder"}), ("change_status", {}), READ):
        assert f"allow the name “{host}”. Contact: x100" in call.refused(tool, **arguments)
    assert not practice.kosmos.requests
    assert (home.activity.rows()[0].outcome, home.activity.rows()[0].detail) == ("denied", "policy")


def test_self_test_client_reaches_the_service_but_gets_no_data(create_host_caller, practice):
    call = create_host_caller(SELF_TEST_CLIENT_NAME)
    assert call("find_matter", query="") == CONNECTION_TEST_RESULT
    practice.kosmos.rotate("paralegal")
    assert call.refused("find_matter", query="")


def test_sample_accepts_the_simulated_host(create_host_caller):
    assert "Alder" in create_host_caller("Try it", "sample-kosmos")(READ[0], **READ[1])


def test_endpoint_key_is_exempt_from_allowed_clients(agent, set_policy):  # noqa: F811
    set_policy(allowed_clients=[])
    assert "Alder" in agent.call(*READ)[0]


def test_pending_write_is_not_saved_after_its_host_is_disallowed(
    create_host_caller, set_policy, reviewer, list_write_requests, monkeypatch
):
    monkeypatch.setattr(write_queue, "APPROVAL_TIMEOUT_SECONDS", 0)
    call = create_host_caller("claude-code")
    call("add_fact", matter_id=1, description="The walnut shelf fell")
    reviewer.next()
    set_policy(allowed_clients="claude-ai")
    reviewer.save()
    assert ([ending.state == "saved" for ending in reviewer.wait_for_final_statuses()], list_write_requests()) == (
        [False],
        [],
    )


def test_used_token_keeps_its_age_after_revoke(create_host_caller, home):
    call = create_host_caller("claude-ai")
    home.settings.update_if_token_unchanged(
        home.settings.read().connection("kosmos"), connected_at=time.time() - 100.5 * 86_400
    )
    (home.state_directory / "token-ages.json").unlink()  # simulates a token stored by an earlier version
    call("find_matter", query="")
    revoke_connection(home, "kosmos")
    create_host_caller("claude-ai")("find_matter", query="")
    assert token_age(home, home.settings.read().connection("kosmos")).days == 100
