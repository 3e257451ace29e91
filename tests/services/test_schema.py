import json
import re

import jsonschema
import pytest

from desktop.services.interface.schema import coerce_value, normalize_schema
from desktop.services.kosmos.tools.catalog import TOOLS
from desktop.services.obscura.tools import OBSCURA_TOOLS
from desktop.services.registry import build_service_catalog

# Kosmos's own script and remote server; required parameters come before the semicolon.
UPSTREAM = {
    "find_matter": "query;",
    "list_library": ";",
    "list_matter_notes": "matter_id;",
    "search_notes": "query; matter_id limit",
    "read_note": "note_id;",
    "write_note": "note_id content; mode",
    "read_matter": "matter_id section;",
    "search_matter": "matter_id; query queries kinds limit",
    "search_kosmos": "query; scope",
    "read_document": "document_id;",
    "read_email_thread": "matter_id thread_id;",
    "read_conversation": "matter_id conversation_id;",
    "read_invoice": "invoice_id;",
    "add_fact": "matter_id description; date time importance color highlight_ids document_ids",
    "add_witness": "matter_id name; affiliation alignment knowledge phone email address importance",
    "add_task": "description; matter_id due importance",
    "add_time_entry": "matter_id actions hours; date category",
    "add_event": "description date; matter_id end_date start_time end_time party location event_type details "
    "assigned_to_me",
    "complete_task": "task_id;",
    "add_contact": "name; company email phone address notes matter_id role group",
}


@pytest.mark.parametrize("name", UPSTREAM)
def test_tool_names_and_parameters_match_upstream(name):
    (schema,) = (tool.schema for tool in TOOLS if tool.name == name)
    required, optional = map(str.split, UPSTREAM[name].split(";"))
    assert schema.get("required", []) == required
    assert schema["properties"].keys() - {"offset", "page", "pages"} == {*required, *optional}


@pytest.mark.parametrize("tool", TOOLS, ids=lambda tool: tool.name)
def test_schemas_are_what_hosts_accept(tool):
    jsonschema.Draft202012Validator.check_schema(tool.schema)
    assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool.name)
    assert not re.search(r'anyOf|oneOf|allOf|"\$\w+"|null', json.dumps(tool.schema))
    assert all(isinstance(parameter_schema["type"], str) for parameter_schema in tool.schema["properties"].values())
    assert tool.title
    assert len(tool.description) > 40


def test_policy_accepts_every_tool_name():
    assert set(build_service_catalog().tool_names()) == {tool.name for tool in TOOLS} | set(OBSCURA_TOOLS)


def test_foreign_schemas_are_flattened():
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "oneOf": [{"properties": {"a": {"type": ["string", "null"]}}, "required": ["a"]}, {"$ref": "#/$defs/b"}],
        "$defs": {"b": {"properties": {"b": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None}}}},
    }
    assert normalize_schema(schema) == {
        "type": "object",
        "properties": {"a": {"type": "string"}, "b": {"type": "integer"}},
    }


def test_recursive_schema_has_bounded_size():
    schema = {"properties": {f"p{number}": {"$ref": "#"} for number in range(30)}}
    assert len(json.dumps(normalize_schema(schema))) < 100_000


@pytest.mark.parametrize(
    ("value", "schema", "expected"),
    [
        ("[1,2]", {"type": "array", "items": {"type": "integer"}}, [1, 2]),
        ("5", {"type": "integer"}, 5),
        ('"a phrase"', {"type": "array", "items": {"type": "string"}}, ['"a phrase"']),
        ('{"n": "5"}', {"type": "object", "properties": {"n": {"type": "number"}}}, {"n": 5}),
        ("007", {"type": "string"}, "007"),
        (7, {"type": "string"}, "7"),
        ("five", {"type": "integer"}, "five"),
    ],
)
def test_string_arguments_are_coerced(value, schema, expected):
    assert coerce_value(value, schema) == expected


@pytest.mark.parametrize(
    ("given", "accepted"),
    [
        ({"$ref": "#/properties/first/anyOf/0"}, {"type": "string"}),
        ({"anyOf": [{"not": {}}, {"type": "number"}]}, {"type": "number"}),
        ({"enum": ["x", None]}, {"enum": ["x"], "type": "string"}),
        ({"minimum": 0, "exclusiveMinimum": True, "required": True}, {"minimum": 0}),
        ({"prefixItems": [{"$ref": "#/$defs/Id"}]}, {"prefixItems": [{"type": "integer"}]}),
    ],
)
def test_generated_schemas_are_normalized(given, accepted):
    first = {"anyOf": [{"type": "string"}, {"type": "null"}]}
    schema = normalize_schema({"properties": {"first": first, "it": given}, "$defs": {"Id": {"type": "integer"}}})
    assert schema["properties"]["it"] == accepted
