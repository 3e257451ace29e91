"""The /mcp endpoint: its protocol, its tools' parameters, and the truncation of long results."""

import pytest

from tests.contract.prerequisites import MAX_RESULT_LENGTH

INVALID_PARAMS = -32602
# Required parameters, a semicolon, then optional ones.
PARAMETERS = {
    "find_matter": "query;",
    "read_matter": "matter_id section;",
    "search_matter": "matter_id; query queries kinds limit",
    "search_kosmos": "query; scope",
    "read_document": "document_id;",
    "read_email_thread": "matter_id thread_id;",
    "read_conversation": "matter_id conversation_id;",
    "read_invoice": "invoice_id;",
    "list_tasks": ";",
    "read_task": "task_id;",
    "list_events": "; start end",
    "read_event": "event_id;",
    "read_contact": "contact_id;",
    "list_intakes": "; status",
    "read_intake": "intake_id;",
    "list_time_entries": "; start end",
    "add_fact": "matter_id description; date time importance color highlight_ids document_ids",
    "add_witness": "matter_id name; affiliation alignment knowledge phone email address importance",
    "add_task": "description; matter_id due importance",
    "add_time_entry": "matter_id actions hours; date category",
    "add_event": "description date; matter_id end_date start_time end_time party location details assigned_to_me",
    "complete_task": "task_id;",
    "add_contact": "name; company email phone address notes matter_id role group",
}


@pytest.fixture(scope="module")
def tools_by_name(mcp):
    return {tool["name"]: tool for tool in mcp.get_result("tools/list")["tools"]}


def format_truncated(text):
    return f"{text[:MAX_RESULT_LENGTH]}\n\n[truncated at 40,000 characters; {len(text):,} total]"


@pytest.mark.parametrize(("requested", "expected"), [("2025-06-18", "2025-06-18"), ("1999-01-01", "2025-11-25")])
def test_initialize_negotiates_the_version(mcp, requested, expected):
    result = mcp.get_result("initialize", {"protocolVersion": requested})
    assert (result["protocolVersion"], result["serverInfo"]["name"]) == (expected, "kosmos")


def test_transport_is_stateless_json(http, mcp):
    response = mcp.send_message("ping")
    assert (response.headers["content-type"], response.headers.get("mcp-session-id")) == ("application/json", None)
    assert mcp.send_message("ping", headers={"MCP-Protocol-Version": "2024-11-05"}).status_code == 400
    assert mcp.send_message("server/discover").json()["error"]["code"] == -32601
    assert mcp.get_result("prompts/list") == {"prompts": []}
    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    assert http.send_request("POST", "/mcp/", json=notification, headers=mcp.headers).status_code == 202
    assert http.send_request("POST", "/mcp", json=[notification], headers=mcp.headers).status_code == 400


@pytest.mark.parametrize("name", PARAMETERS)
def test_tool_parameters_and_hints(tools_by_name, name):
    required, optional = (set(names.split()) for names in PARAMETERS[name].split(";"))
    schema, hints = tools_by_name[name]["inputSchema"], tools_by_name[name]["annotations"]
    assert (set(schema["required"]), set(schema["properties"])) == (required, required | optional)
    assert all(
        schema["properties"][key]["type"] == "integer" for key in required if key.endswith("_id") and key != "thread_id"
    )
    assert (hints["readOnlyHint"], hints["destructiveHint"]) == (not name.startswith(("add_", "complete_")), False)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read_note", {"note_id": 1}),
        ("find_matter", {"query": ""}),
        ("read_task", {}),
        ("read_task", {"task_id": "[task:1]"}),
        ("add_event", {"description": "Lunch", "date": "May 1", "assigned_to_me": "true"}),
    ],
)
def test_unknown_tool_or_mistyped_argument_is_a_protocol_error(mcp, name, arguments):
    response = mcp.send_message("tools/call", {"name": name, "arguments": arguments})
    assert (response.status_code, response.json()["error"]["code"]) == (200, INVALID_PARAMS)


def test_refusal_has_the_status_and_text_of_the_json_error(api, mcp, matter_id):
    arguments = {"matter_id": matter_id, "section": "Overview"}
    refusal = mcp.call_tool("read_matter", **arguments)
    assert (refusal, refusal.error_status) == (api.call_tool("read_matter", **arguments), 400)


def test_find_matter_lists_open_matters_for_one_space(api, mcp):
    matters = api.get_json("/case/api/matters/")["matters"]
    expected = {f"- [id {matter['id']}] {matter['name']}" for matter in matters}
    assert set(mcp.get_text("find_matter", query=" ").splitlines()) == expected
    assert {matter["id"] for matter in matters} == {
        matter["id"] for matter in api.get_json("/matters/api/", status="Open")["matters"]
    }
    assert mcp.get_text("find_matter", query="zzzzzzzz").startswith("No ")


def test_document_body_is_truncated_after_its_heading(mcp, prerequisites):
    document = prerequisites.long_document
    heading = f"# {document['name']}\nMatter: {document['matter']}\nCategory: {document['category']}, date: "
    expected = f"{heading}{document['date'] or 'none'}\n\n{format_truncated(document['text'])}"
    assert mcp.get_text("read_document", document_id=document["id"]) == expected


def test_section_is_truncated_over_mcp_only(api, mcp, matter_id, marker):
    for _ in range(20):
        api.create_record("add_time_entry", matter_id=matter_id, actions=f"{marker} {'é' * 1980}", hours=0.1)
    text = api.read_section(matter_id, "activity")
    assert (text.count(marker), len(text) > MAX_RESULT_LENGTH) == (20, True)
    assert mcp.read_section(matter_id, "activity") == format_truncated(text)
