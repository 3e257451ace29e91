"""Obscura's parameters and responses are undocumented, so these tests use several invented variants."""

import json
import re

import pytest

from desktop.sample.jsonrpc import Tool
from desktop.sample.obscura.archive import View

LOCAL_TOOL_NAMES = {"obscura_find_in_document", "obscura_check_quotes"}
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
PAGES = ["He said “the roof\nleaks” twice.", "Nobody came to\nmend it."]
PLAIN = "\f".join(PAGES)


@pytest.fixture
def obscura(connect, open_dispatcher):
    return open_dispatcher(connect("obscura"))


@pytest.fixture
def create_obscura(connect, open_dispatcher, monkeypatch):
    """Return a factory for an Obscura with a custom `read_document`, whose arguments are recorded in `sent`."""

    def start_server(required, optional, response_text=PLAIN):
        sent = []
        tool = Tool(
            "read_document", "Reads.", required, optional, lambda arguments: sent.append(arguments) or response_text
        )
        monkeypatch.setattr(View, "tools", lambda *_: [tool])
        call = open_dispatcher(connect("obscura"))
        call.sent = sent
        return call

    return start_server


def test_a_passage_is_found_in_one_short_result(obscura):
    text = obscura("obscura_find_in_document", document_id="1", query="patch it and pray")
    offset = re.search(r"- 187:11 \(PDF page 188\), offset=(\d+)", text)[1]
    assert len(text) < 1000
    assert "Patch it and pray" in obscura("obscura_read_document", document_id=1, offset=offset)[:400]


def test_check_quotes_returns_one_row_per_quotation_and_the_searched_length(obscura, practice):
    quotations = [(7, "does not dispute"), (7, "zebras graze beyond fences"), (5, "hidden"), (999, "missing")]
    text = obscura(
        "obscura_check_quotes",
        quotes=[{"document_id": document_id, "text": quotation} for document_id, quotation in quotations],
    )
    exact, miss, hidden, missing = re.findall(r"^\d\. (.*)", text, re.MULTILINE)
    assert exact.startswith("exact: 9:14")
    assert re.match(rf"not found.*{len(practice.obscura.data.documents[7].text):,} characters", miss)
    assert hidden == missing
    assert missing.startswith("unreadable")


@pytest.mark.parametrize(
    ("required", "optional", "arguments", "expected_arguments"),
    [
        ({"id": TEXT}, {}, {"id": 7}, {"id": "7"}),
        ({"ref": NUMBER}, {"page": NUMBER}, {"ref": "7", "page": None}, {"ref": 7}),
        ({}, {"documentId": TEXT, "max_chars": NUMBER}, {"documentId": "a-b"}, {"documentId": "a-b"}),
        ({"vault": TEXT, "doc_id": TEXT}, {}, {"vault": "v", "doc_id": "d"}, {"vault": "v", "doc_id": "d"}),
        ({"uuid": TEXT}, {"offset": NUMBER, "query": TEXT}, {"uuid": "u", "offset": 9}, {"uuid": "u", "offset": 9}),
    ],
)
def test_remote_parameters_are_forwarded(create_obscura, required, optional, arguments, expected_arguments):
    call = create_obscura(required, optional)
    assert "1 occurrence" in call("obscura_find_in_document", query="the roof leaks", **arguments)
    assert "2 exact" in call("obscura_check_quotes", quotes=[arguments | {"text": "came to mend it"}] * 2)
    assert call.sent == [expected_arguments, expected_arguments]


def test_remote_and_local_paging_parameters_are_distinct(create_obscura):
    call = create_obscura(
        {"id": TEXT}, {"offset": NUMBER}, " ".join(f"needle {number}; {'hay ' * 10}" for number in range(50))
    )
    first_page = call("obscura_find_in_document", id="a", query="needle")
    assert "also takes: offset" in first_page
    assert "as text_offset" in first_page
    second_page = call(
        "obscura_find_in_document", id="a", query="needle", text_offset=re.search(r"with offset=(\d+)", first_page)[1]
    )
    assert re.findall(r"«needle» (\d+)", first_page + second_page) == [str(number) for number in range(50)]
    assert call.sent == [{"id": "a"}]


@pytest.mark.parametrize(
    "response_text",
    [
        json.dumps({"title": "Notes", "text": "\n".join(PAGES)}, indent=1),
        json.dumps({"document": {"pages": [{"number": 1, "content": page} for page in PAGES]}}),
        "Here it is.\n" + json.dumps({"text": "\n".join(PAGES)}),
        "\n".join([*PAGES, json.dumps({"title": "Notes"})]),
    ],
)
def test_a_text_inside_json_is_searched_as_text(create_obscura, response_text):
    quotes = [{"id": "a", "text": quotation} for quotation in ("the roof leaks", "came to mend it")]
    assert "2 exact" in create_obscura({"id": TEXT}, {}, response_text)("obscura_check_quotes", quotes=quotes)


def test_empty_text_is_unreadable_rather_than_not_found(create_obscura):
    call = create_obscura({"id": TEXT}, {}, "")
    assert "1. unreadable" in call("obscura_check_quotes", quotes=[{"id": "a", "text": "roof"}])
    assert "sent no text" in call("obscura_find_in_document", id="a", query="roof")


@pytest.mark.parametrize("required", [{}, {"left": TEXT, "right": TEXT}, {"ids": {"type": "array"}}, {"query": TEXT}])
def test_tools_are_not_listed_without_an_identifiable_id_parameter(create_obscura, required):
    assert set(create_obscura(required, {}).tools) == {"obscura_read_document"}


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("find_in_document", {"query": "roof"}),
        ("find_in_document", {"document_id": 1, "query": "roof", "other": 1}),
        ("find_in_document", {"document_id": 1, "query": "roof", "offset": -1}),
        ("check_quotes", {"quotes": [{"text": "roof"}]}),
        ("check_quotes", {"quotes": ["roof"]}),
        ("check_quotes", {}),
    ],
)
def test_invalid_arguments_are_rejected_before_any_request(obscura, practice, tool, arguments):
    practice.obscura.requests.clear()
    assert "Nothing was sent" in obscura.refused(f"obscura_{tool}", **arguments)
    assert not practice.obscura.requests


@pytest.mark.parametrize("tool_name", ["read_document", "obscura_check_quotes"])
def test_policy_disables_the_cite_tools(obscura, set_policy, tool_name):
    assert all(obscura.tools[name].known for name in LOCAL_TOOL_NAMES)
    set_policy(tools_off=[tool_name])
    assert "switched off" in obscura.refused("obscura_check_quotes", quotes=[{"document_id": 1, "text": "roof"}])
    assert obscura.result("obscura_find_in_document", document_id=7, query="roof").is_error == (
        tool_name == "read_document"
    )
