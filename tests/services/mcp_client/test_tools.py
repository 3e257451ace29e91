import base64
import json
import random
import re

import pytest
from msgspec.structs import replace
from starlette.responses import JSONResponse

from desktop.facade.control import revoke_connection
from desktop.facade.service_queries import recheck_connection
from desktop.facade.status import read_status
from desktop.services.obscura.tools import OBSCURA_TOOLS


@pytest.fixture
def obscura(connect, open_dispatcher):
    return open_dispatcher(connect("obscura", writes="allow"))


def test_tools_are_listed_from_settings_while_the_service_is_down(practice, connect, open_dispatcher):
    connect("obscura")
    practice.__exit__()
    call = open_dispatcher("obscura")
    assert set(call.tools) == {f"obscura_{name}" for name in (*OBSCURA_TOOLS, "find_in_document", "check_quotes")}
    assert "VPN" in call.refused("obscura_list_folders")


def test_semantic_search_only_where_licensed(practice, connect, open_dispatcher):
    practice.obscura.semantic_licensed = False
    assert "obscura_semantic_search" not in open_dispatcher(connect("obscura")).tools


@pytest.mark.parametrize("sse", [False, True])
def test_a_long_result_is_paged_from_one_fetch(practice, obscura, sse):
    practice.obscura.sse = sse
    first = obscura("obscura_read_document", document_id="1")
    practice.obscura.requests.clear()
    offset = re.search(r"obscura_read_document again with the same arguments and offset=(\d+)", first)[1]
    assert f"characters {int(offset):,} to" in obscura("obscura_read_document", document_id=1, offset=offset)
    assert not practice.obscura.requests


@pytest.mark.parametrize(("fault", "cause"), [("key", "key"), ("enabled", "switched"), ("licensed", "licensed")])
def test_each_rejection_has_its_own_message_in_result_and_status(home, practice, obscura, fault, cause):
    if fault == "key":
        for key in list(practice.obscura.keys):
            practice.obscura.revoke_key(key)
    else:
        setattr(practice.obscura, fault, False)
    practice.obscura.requests.clear()
    text = obscura.refused("obscura_list_folders")
    assert cause in text
    assert read_status(home).problem.title in text
    assert {path for _, path in practice.obscura.requests} == {"/api/v1/mcp"}  # no OAuth discovery


def test_unknown_tools_are_disabled_and_count_as_writes_unless_read_only(
    home, practice, connect, open_dispatcher, set_rules
):
    connect("obscura")
    practice.obscura.planned_tools = True
    recheck_connection(home, "obscura")
    call = open_dispatcher("obscura")
    unknown_tools = {tool.name: tool for tool in call.tools.values() if not tool.known}
    (upload,) = (name for name, tool in unknown_tools.items() if tool.writes)
    arguments = {unknown_tools["ask_archive"].schema["required"][0]: "lease"}
    assert "stays off" in call.refused("obscura_ask_archive", **arguments)
    set_rules("obscura", new_tools_on=list(unknown_tools))
    call("obscura_ask_archive", **arguments)
    assert "approval" in call.refused(f"obscura_{upload}")


def test_invalid_remote_tool_definitions_are_normalized(home, connect, open_dispatcher):
    connect("obscura")
    connection = home.settings.read().connection("obscura")
    tools = (
        {"name": "a.b", "inputSchema": {"properties": {"offset": {"type": "integer"}}, "required": None}},
        {"name": "a/b", "annotations": {"readOnlyHint": True}, "inputSchema": {"properties": {"offset": {}}}},
        {"name": "x" * 99, "description": None, "annotations": "junk"},
    )
    home.settings.update_if_token_unchanged(connection, abilities=replace(connection.abilities, tools=tools))
    tools_by_name = dict(open_dispatcher("obscura").tools)
    del tools_by_name["obscura_change_status"]
    assert len(tools_by_name) == 3
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in tools_by_name)
    assert [list(tool.schema["properties"]) for tool in tools_by_name.values()] == [
        ["offset"],
        ["offset", "text_offset"],
        [],
    ]


def test_matter_restrictions_do_not_apply_to_obscura(obscura, set_policy):
    set_policy(blocked_documents=[1], only_matters=[3], money=False)
    obscura("obscura_read_document", document_id=1)
    set_policy(tools_off=["obscura_read_document"])
    assert "switched off" in obscura.refused("obscura_read_document", document_id=1)


def test_oauth_kosmos_applies_the_same_validation(sign_in, open_dispatcher, data):
    sign_in()
    call = open_dispatcher()
    assert "Holly" in call("matter_brief", matter_id=1)
    assert "151 characters" in call.refused("add_fact", matter_id=1, description="x" * 151)
    assert "not among" in call.refused("add_fact", matter_id=2, description="Wrong source", document_ids=[1])
    call("add_fact", matter_id="1", description="Sent through the relay", document_ids=["doc:1"])
    assert data.facts.of(1)[-1].documents == [1]
    assert "only the first 40,000" in call("read_document", document_id=1)
    assert "read_note" not in call.tools


def test_oauth_token_is_refreshed_transparently_and_revoked_at_the_server(home, practice, sign_in, open_dispatcher):
    sign_in()
    first, second = open_dispatcher(), open_dispatcher()
    first("find_matter", query="Alder")
    second("find_matter", query="Alder")
    practice.kosmos.oauth._access.clear()  # as after an hour
    first("find_matter", query="Alder")
    second("find_matter", query="Alder")
    assert list(practice.kosmos.requests).count(("POST", "/mcp/oauth/token")) == 2  # the sign-in, and one renewal
    revocation = revoke_connection(home, "kosmos")
    assert (revocation.ended_at_service, revocation.remaining_steps) == (True, "")


def test_failed_server_revocation_is_reported(home, practice, sign_in):
    sign_in()
    practice.__exit__()
    assert "could not be ended" in revoke_connection(home, "kosmos").remaining_steps
    assert not home.settings.read().connections


def test_an_internal_error_during_a_relayed_write_leaves_the_outcome_unknown(practice, sign_in, open_dispatcher):
    async def intercept_request(request):
        message = await request.json()
        if message.get("params", {}).get("name") == "add_task":
            return JSONResponse({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32603, "message": "Oops"}})
        return None

    sign_in()
    practice.kosmos.intercept = intercept_request
    assert "outcome is unknown" in open_dispatcher().refused("add_task", description="Maybe saved")


def stub_tool_result(practice, result):
    """Answer each tool call with `result`, and return the list that records each call's arguments."""
    calls = []

    async def intercept_request(request):
        message = await request.json()
        if message.get("method") != "tools/call":
            return None
        calls.append(message["params"]["arguments"])
        return JSONResponse({"jsonrpc": "2.0", "id": message["id"], "result": result})

    practice.obscura.intercept = intercept_request
    return calls


def build_text_result(text):
    return {"content": [{"type": "text", "text": text}]}


FILE = random.Random(1).randbytes(3001)
IMAGE = {"type": "image", "data": base64.b64encode(FILE).decode()}


@pytest.mark.parametrize(
    "result",
    [
        {"content": [IMAGE], "structuredContent": {"content": [IMAGE]}},
        build_text_result(f"![scan](data:image/png;base64,{IMAGE['data']})"),
        build_text_result(json.dumps(IMAGE).replace("/", "\\/")),
        build_text_result(base64.urlsafe_b64encode(FILE).decode()),
        build_text_result(base64.encodebytes(FILE).decode()),
        build_text_result(json.dumps({"file": base64.encodebytes(FILE).decode().replace("\n", "\r\n")})),
    ],
)
def test_base64_file_is_removed_from_any_result_field(practice, obscura, result):
    stub_tool_result(practice, result)
    text = obscura("obscura_read_document", document_id=1)
    assert "Encoded data was left out" in text
    assert not re.search(r"[\w+/-]{20}", text)


@pytest.mark.parametrize("text", ["Answer1" + ("_" * 70 + "\n") * 9 + "End", "SHA " + "0a1b" * 99, "Lease 2 " * 99])
def test_text_that_only_resembles_a_file_is_kept(practice, obscura, text):
    stub_tool_result(practice, build_text_result(text))
    assert text.strip() in obscura("obscura_read_document", document_id=1)


def test_null_values_from_a_go_server_are_preserved(home, practice, connect, open_dispatcher):
    connect("obscura")
    connection = home.settings.read().connection("obscura")
    nullable = {"type": ["null", "integer"]}
    schema = {"properties": {"parent_id": nullable, "depth": nullable}, "required": ["parent_id"]}
    tool = {"name": "list_folders", "inputSchema": schema, "annotations": {"readOnlyHint": None}}
    home.settings.update_if_token_unchanged(connection, abilities=replace(connection.abilities, tools=(tool,)))
    calls = stub_tool_result(practice, build_text_result("Leases"))
    open_dispatcher("obscura")("obscura_list_folders", parent_id=None, depth=None)
    assert calls == [{"parent_id": None}]
