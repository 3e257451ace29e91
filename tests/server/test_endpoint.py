"""The local endpoint over real sockets, backed by the sample practice."""

import asyncio
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection

import httpx
import psutil
import pytest

from desktop.core.errors import AccessDeniedError
from desktop.core.state import endpoint
from desktop.core.system.program import get_console_command
from desktop.dispatch.authorization import Authorizer
from desktop.dispatch.dispatcher import ToolDispatcher
from desktop.dispatch.sessions import SessionManager
from desktop.facade.control import revoke_connection, set_paused
from desktop.facade.endpoint import EndpointProcesses, get_endpoint_url, issue_key, revoke_key, set_endpoint
from desktop.main import main
from desktop.server.endpoint import MAX_BODY_BYTES, Endpoint
from tests.support.callers import StdioClient

ERAS = ["2025-06-18", "2026-07-28"]
READ = "read_matter", {"matter_id": 1, "section": "overview"}
WRITE = "add_fact", {"matter_id": 1, "description": "The walnut shelf fell."}


def wait_until(check):
    for _ in range(1200):
        if result := check():
            return result
        time.sleep(0.05)
    pytest.fail("It never happened.")


def get_kosmos_connection(home):
    return home.settings.read().connection("kosmos")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((endpoint.HOST, port)) == 0


class Agent:
    def __init__(self, http, home, key):
        self.http, self.key = http, key
        self.url, self.port = (
            get_endpoint_url(home, get_kosmos_connection(home)),
            get_kosmos_connection(home).endpoint_port,
        )

    def request(self, method="tools/list", params=None, era=ERAS[0], **headers):
        params = dict(params or {})
        default_headers = {"Authorization": f"Bearer {self.key}", "MCP-Protocol-Version": era}
        if era == ERAS[1]:
            default_headers |= {"Mcp-Method": method, **({"Mcp-Name": params["name"]} if "name" in params else {})}
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": era,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": {"name": "not the key's name", "version": "1"},
            }
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        sent = {name: value for name, value in (default_headers | headers).items() if value is not None}
        return self.http.build_request("POST", self.url, json=body, headers=sent)

    def post(self, *args, **options):
        return self.http.send(self.request(*args, **options))

    def call(self, tool, arguments, era=ERAS[0]):
        result = self.post("tools/call", {"name": tool, "arguments": arguments}, era).json()["result"]
        return result["content"][0]["text"], result.get("isError", False)


@pytest.fixture
def enabled_endpoint_port(home, connect):
    set_endpoint(home, connect(), True)
    return get_kosmos_connection(home).endpoint_port


@pytest.fixture
def create_agent(home, enabled_endpoint_port):
    with httpx.Client(trust_env=False, timeout=60) as http:
        yield lambda name="Agent", read_only=False: Agent(http, home, issue_key(home, "kosmos", name, read_only))


@pytest.fixture
def agent(home, enabled_endpoint_port, create_agent):
    """A client of an in-process endpoint, so that a test can set the policy."""
    with endpoint.bind_listener(home, "kosmos", enabled_endpoint_port) as listener:
        serving = Endpoint(SessionManager(home, "kosmos"), enabled_endpoint_port)
        thread = threading.Thread(target=asyncio.run, args=(serving.serve(listener),))
        thread.start()
        yield create_agent()
        serving.stop()
        thread.join()


@pytest.fixture
def processes(home):
    endpoint_processes = EndpointProcesses(home)
    yield endpoint_processes
    endpoint_processes.stop()


def was_written(practice):
    return any(fact.description == WRITE[1]["description"] for fact in practice.kosmos.data.facts.values())


@pytest.mark.parametrize("era", ERAS)
def test_key_reads_through_the_dispatcher_and_is_logged_as_the_client(home, agent, era):
    listed = agent.post(era=era).json()["result"]["tools"]
    assert [tool["name"] for tool in listed] == list(
        ToolDispatcher(Authorizer(SessionManager(home, "kosmos"))).toolset.tools_by_name
    )
    text, is_error = agent.call(*READ, era)
    assert "Alder v. Birch" in text and not is_error
    row = home.activity.rows()[0]
    assert (row.client, row.action, row.outcome, row.matter_ids) == ("Agent", "read_matter", "allowed", (1,))


def test_handshake_creates_no_session(agent):
    hello = {"protocolVersion": ERAS[0], "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    reply = agent.post("initialize", hello)
    assert reply.json()["result"]["serverInfo"]["name"] == "kosmos"
    assert "mcp-session-id" not in reply.headers


@pytest.mark.parametrize(
    "header", [None, "Bearer", "Bearer ck_wrong", "Basic {key}", "Bearer {hash}", "Bearer {token}"]
)
def test_invalid_key_sends_no_request_to_the_service(home, practice, agent, header):
    values = {
        "key": agent.key,
        "hash": get_kosmos_connection(home).endpoint_keys[0].sha256,
        "token": practice.kosmos.token(),
    }
    practice.kosmos.requests.clear()
    reply = agent.post(
        "tools/call", {"name": READ[0], "arguments": READ[1]}, Authorization=header and header.format(**values)
    )
    assert reply.status_code == 401
    assert reply.headers["www-authenticate"].startswith("Bearer")
    assert not practice.kosmos.requests


def test_key_authorizes_only_its_own_connection(home, connect, agent):
    other = issue_key(home, connect("obscura"), "Agent", False)
    assert agent.post(Authorization=f"Bearer {other}").status_code == 401


def test_revoking_a_key_does_not_affect_other_keys(home, agent, create_agent):
    other = create_agent("Other")
    assert agent.post().status_code == 200
    revoke_key(home, "kosmos", "Agent")
    assert (agent.post().status_code, other.post().status_code) == (401, 200)
    revoke_connection(home, "kosmos")
    assert other.post().status_code == 401


@pytest.mark.parametrize("switch", ["pause", "off", "local_endpoint", "enabled", "bad policy", "bad settings"])
def test_every_access_switch_applies_to_the_next_call_and_is_reversible(home, agent, set_policy, switch):
    settings = home.settings.path.read_bytes()
    toggles = {
        "pause": lambda is_enabled: set_paused(home, "kosmos", not is_enabled),
        "off": lambda is_enabled: set_endpoint(home, "kosmos", is_enabled),
        "local_endpoint": lambda is_enabled: set_policy(local_endpoint=is_enabled),
        "enabled": lambda is_enabled: set_policy(enabled=is_enabled),
        "bad policy": lambda is_enabled: set_policy("{}" if is_enabled else "{"),
        "bad settings": lambda is_enabled: home.settings.path.write_bytes(settings if is_enabled else b"{"),
    }[switch]
    assert agent.post().status_code == 200
    wait_until(lambda: get_kosmos_connection(home).endpoint_keys[0].last_used)
    toggles(False)
    reply = agent.post()
    assert (reply.status_code, reply.json()["code"]) == (403, "mcp.disabled")
    toggles(True)
    assert agent.post().status_code == 200


def test_only_post_to_the_endpoint_path_is_served(agent):
    for method in ("GET", "DELETE", "OPTIONS"):
        reply = agent.http.request(method, agent.url, headers={"Authorization": f"Bearer {agent.key}"})
        assert (reply.status_code, reply.headers["allow"]) == (405, "POST")
    assert agent.http.post(agent.url.removesuffix("/mcp")).status_code == 404


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Host", "foreign.example:{}", 421),
        ("Host", "localhost:{}", 200),
        ("Origin", "https://foreign.example", 403),
        ("Origin", "http://localhost:1", 403),
        ("Origin", "null", 403),
        ("Origin", "http://127.0.0.1:{}", 200),
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_a_key(agent, header, value, status):
    assert agent.post(**{header: value.format(agent.port)}).status_code == status


def test_bad_and_oversized_bodies_are_refused(agent):
    headers = {"Authorization": f"Bearer {agent.key}", "Content-Type": "application/json"}
    oversized = b" " * (MAX_BODY_BYTES + 1)
    for content, status in ((b"{", 400), (b"[" * 100_000, 400), (oversized, 413), (iter([oversized]), 413)):
        assert agent.http.post(agent.url, content=content, headers=headers).status_code == status
    assert agent.post().status_code == 200


@pytest.mark.parametrize("era", ERAS)
def test_a_read_only_key_cannot_write(home, practice, agent, create_agent, era):
    main(["access", "kosmos", "--writes", "allow", "--home", str(home.state_directory)])
    reader = create_agent("Reader", read_only=True)
    assert not reader.call(*READ, era)[1]
    assert reader.call(*WRITE, era) == ("Nothing was saved: this key may only read.", True)
    assert not was_written(practice)
    assert not agent.call(*WRITE, era)[1]
    assert was_written(practice)


@pytest.mark.parametrize("meanwhile", ["nothing", "revoke", "off"])
def test_approved_write_is_sent_only_if_its_key_is_still_valid(
    home, practice, agent, create_agent, reviewer, meanwhile
):
    with ThreadPoolExecutor() as pool:
        pending_call = pool.submit(agent.call, *WRITE)
        row = reviewer.next()
        assert row.proposal.client == "Agent"
        assert not create_agent("Other").call(*READ)[1]  # served while the first call waits, and distinguished from it
        if meanwhile == "revoke":
            revoke_key(home, "kosmos", "Agent")
        set_endpoint(home, "kosmos", meanwhile != "off")
        reviewer.save(row)
        assert pending_call.result()[1] == (meanwhile != "nothing")
    assert was_written(practice) == (meanwhile == "nothing")


@pytest.mark.parametrize("era", ERAS)
def test_client_disconnect_withdraws_the_approval_request(home, practice, agent, reviewer, era):
    request = agent.request("tools/call", {"name": WRITE[0], "arguments": WRITE[1]}, era)
    with closing(HTTPConnection(endpoint.HOST, agent.port)) as connection:
        connection.request("POST", endpoint.PATH, request.content, dict(request.headers))
        reviewer.next()
    assert reviewer.wait_for_final_statuses()[0].reason == "cancelled"
    reviewer.save()
    [row] = wait_until(lambda: [row for row in home.activity.rows() if row.action == "add_fact"])
    assert row.outcome == "failed"  # an expired write is logged as denied
    assert not was_written(practice)


def test_pending_write_is_private_to_its_key_and_ends_on_revoke(
    home, practice, agent, create_agent, reviewer, monkeypatch
):
    monkeypatch.setattr("desktop.dispatch.write_queue.APPROVAL_TIMEOUT_SECONDS", 0)
    other = create_agent("Other")
    assert "Waiting" in agent.call(*WRITE)[0]
    assert "Waiting" in other.call("add_task", {"description": "The other's errand"})[0]
    status = agent.call("change_status", {})[0]
    assert ("walnut" in status, "errand" in status) == (True, False)
    revoke_key(home, "kosmos", "Agent")
    reviewer.until(lambda: reviewer.rows()[0].progress.is_over)
    reviewer.save()
    assert [(ending.state, ending.reason) for ending in reviewer.wait_for_final_statuses()] == [
        ("not saved", "key revoked"),
        ("saved", None),
    ]
    assert not was_written(practice)
    assert "walnut" not in create_agent("Agent").call("change_status", {})[0]


def test_last_use_is_saved_once_for_many_calls(home, agent, create_agent):
    agent.post()
    first = wait_until(lambda: get_kosmos_connection(home).endpoint_keys[0].last_used)
    for _ in range(10):
        agent.post()
    create_agent("Other").post()
    wait_until(lambda: get_kosmos_connection(home).endpoint_keys[1].last_used)
    assert get_kosmos_connection(home).endpoint_keys[0].last_used == first


def test_neither_the_token_nor_the_key_leaks(home, practice, agent):
    replies = [agent.post("tools/call", {"name": name, "arguments": READ[1]}) for name in (READ[0], WRITE[0], "none")]
    seen = "".join(f"{reply.headers.raw}{reply.text}" for reply in replies)
    assert "Alder" in seen and practice.kosmos.token() not in seen
    wait_until(
        lambda: get_kosmos_connection(home).endpoint_keys[0].last_used and home.settings.set()
    )  # the save has finished
    files = [file for file in home.state_directory.rglob("*") if file.is_file() and file.stat().st_size]
    assert home.settings.path in files
    assert not any(agent.key.encode() in file.read_bytes() for file in files)


def test_endpoint_listens_on_loopback_with_tcp_nodelay(home, enabled_endpoint_port):
    async def get_accepted_socket_option(listener):
        accepted = asyncio.Queue()
        async with await asyncio.start_server(lambda _, writer: accepted.put_nowait(writer), sock=listener):
            with socket.create_connection(listener.getsockname()), closing(await accepted.get()) as writer:
                return writer.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)

    with endpoint.bind_listener(home, "kosmos", enabled_endpoint_port) as listener:
        assert listener.getsockname() == ("127.0.0.1", enabled_endpoint_port)
        assert asyncio.run(get_accepted_socket_option(listener))


def test_endpoint_is_disabled_by_default_and_keeps_its_url(home, connect):
    connect()
    assert get_endpoint_url(home, get_kosmos_connection(home)) is None
    addresses = []
    for is_enabled in (True, True, False, True):
        set_endpoint(home, "kosmos", is_enabled)
        addresses.append(get_endpoint_url(home, get_kosmos_connection(home)))
    url = f"http://127.0.0.1:{get_kosmos_connection(home).endpoint_port}/api/v1/mcp"
    assert addresses == [url, url, None, url]
    assert [row.detail for row in home.activity.rows() if row.action == "rules"] == [
        f"local endpoint {state}" for state in ("on", "off", "on")
    ]


def test_policy_forbids_enabling_but_not_disabling(home, enabled_endpoint_port, set_policy):
    set_policy(local_endpoint=False, organization="Elm IT")
    assert get_endpoint_url(home, get_kosmos_connection(home)) is None
    set_endpoint(home, "kosmos", False)
    with pytest.raises(AccessDeniedError, match="Elm IT"):
        set_endpoint(home, "kosmos", True)
    assert get_kosmos_connection(home).endpoint_port is None


@pytest.mark.parametrize("ending", ["off", "policy", "revoke", "stop"])
def test_the_app_starts_and_stops_the_process(home, enabled_endpoint_port, create_agent, processes, set_policy, ending):
    assert processes.sync() == processes.sync() == {}
    wait_until(lambda: is_listening(enabled_endpoint_port))
    assert "Alder" in create_agent().call(*READ)[0]
    if ending == "stop":
        processes.stop()
    else:
        set_policy(local_endpoint=ending != "policy")
        if ending == "off":
            set_endpoint(home, "kosmos", False)
        if ending == "revoke":
            revoke_connection(home, "kosmos")
        assert processes.sync() == {}
    wait_until(lambda: not is_listening(enabled_endpoint_port))


def test_port_in_use_is_reported_and_reenabling_selects_another(home, enabled_endpoint_port, processes):
    with socket.create_server((endpoint.HOST, enabled_endpoint_port)):
        assert f"another program is using port {enabled_endpoint_port}" in processes.sync()["kosmos"].title
        set_endpoint(home, "kosmos", False)
        set_endpoint(home, "kosmos", True)
        assert get_kosmos_connection(home).endpoint_port != enabled_endpoint_port
        assert processes.sync() == {}


def test_dead_process_is_reported_then_restarted(enabled_endpoint_port, processes, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(
            "desktop.facade.endpoint.get_console_command", lambda: [sys.executable, "-c", "raise SystemExit(3)"]
        )
        assert wait_until(processes.sync)["kosmos"].details == "Exit code 3"
    monkeypatch.setattr("desktop.facade.endpoint.RESTART_SECONDS", 0)
    assert processes.sync() == {}
    wait_until(lambda: is_listening(enabled_endpoint_port))


@contextmanager
def run_process(command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        family = psutil.Process(process.pid)
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [*family.children(recursive=True), family]:
                    member.kill()


def test_the_process_ends_when_the_app_is_killed(home, enabled_endpoint_port):
    app = (
        "import os, pathlib, sys; from desktop.facade import endpoint; from desktop.main import open_home;"
        "kept = endpoint.EndpointProcesses(open_home(pathlib.Path(sys.argv[1]))); kept.sync();"
        "print(os.getpid(), flush=True); input()"
    )
    with run_process(
        [sys.executable, "-c", app, home.state_directory], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        pid = int(process.stdout.readline())
        wait_until(lambda: is_listening(enabled_endpoint_port))
        psutil.Process(pid).kill()
        wait_until(lambda: not is_listening(enabled_endpoint_port))


def test_manually_started_endpoint_runs_without_stdin_and_the_app_ignores_it(
    home, enabled_endpoint_port, create_agent, processes
):
    command = [*get_console_command(), "serve", "kosmos", "--http", "--home", home.state_directory]
    with run_process(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        assert get_endpoint_url(home, get_kosmos_connection(home)) in process.stdout.readline()
        assert processes.sync() == {}
        second = subprocess.run(command, capture_output=True, text=True)
        assert (second.returncode, second.stderr) == (1, "This local endpoint is already running.\n")
        assert "Alder" in create_agent().call(*READ)[0]


def test_serving_while_disabled_explains_how_to_enable(home, connect):
    command = [*get_console_command(), "serve", connect(), "--http", "--home", home.state_directory]
    completed = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert completed.returncode == 1
    assert "casekey access kosmos --endpoint on" in completed.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_signal_lets_the_in_flight_write_finish_and_sends_no_more(home, create_agent, reviewer, practice):
    agent, arrived, released = create_agent(), threading.Event(), threading.Event()

    async def block_request(request):
        if request.method == "POST" and "/facts/" in request.url.path:
            arrived.set()
            await asyncio.to_thread(released.wait, 60)

    practice.kosmos.intercept = block_request
    facts = {"matter_id": 5, "facts": [{"description": "The first fact"}, {"description": "The second fact"}]}
    command = [*get_console_command(), "serve", "kosmos", "--http", "--home", str(home.state_directory)]
    with StdioClient(home, command=command) as server, ThreadPoolExecutor() as pool:
        server.process.stdout.readline()
        answer = pool.submit(agent.call, "add_facts", facts)
        reviewer.next()
        reviewer.save()
        assert arrived.wait(60)
        server.process.terminate()
        reviewer.until(lambda: reviewer.rows()[1].progress.is_over)
        released.set()
        assert [ending.state for ending in reviewer.wait_for_final_statuses()] == ["saved", "not saved"]
        assert answer.result()[0].startswith("1 of 2 saved.")
