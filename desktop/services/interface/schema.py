"""Normalizes JSON schemas to the subset that hosts accept, and coerces the arguments that hosts send."""

import re
from contextlib import suppress
from typing import Any

import msgspec

type Schema = dict[str, Any]

MAX_DEPTH = 8  # also terminates a cyclic reference
MAX_NODE_COUNT = 2000
_COMBINATORS = ("anyOf", "oneOf", "allOf")
_NEVER_SCHEMA: Schema = {"not": {}}  # zod's encoding of an optional value
_DROPPED_KEYS = ("$schema", "$id", "$defs", "definitions", "$ref")


def normalize_schema(schema: object) -> Schema:
    """Inline references, reduce “X or null” to X, and make the root a single object schema."""
    root: Schema = schema if isinstance(schema, dict) else {}
    flattened = _flatten_schema(root, root, 0, [MAX_NODE_COUNT])
    properties, required = flattened.get("properties", {}), _copy_list(flattened.get("required"))
    for combinator in _COMBINATORS:
        for branch in flattened.get(combinator, []):
            properties = {**branch.get("properties", {}), **properties}
            required += _copy_list(branch.get("required")) if combinator == "allOf" else []
    result: Schema = {"type": "object", "properties": properties}
    if required := [name for name in properties if name in required]:
        result["required"] = required
    if flattened.get("additionalProperties") is False:
        result["additionalProperties"] = False
    return result


def _copy_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list) else []


def _flatten_schema(node: object, root: Schema, depth: int, node_budget: list[int]) -> Schema:
    node_budget[0] -= 1
    if not isinstance(node, dict) or depth > MAX_DEPTH or node_budget[0] < 0:
        return {}

    def flatten_child(child: object) -> Schema:
        return _flatten_schema(child, root, depth + 1, node_budget)

    flattened = flatten_child(_resolve_reference(root, node["$ref"])) if "$ref" in node else {}
    for key, value in node.items():
        if key == "properties":
            flattened[key] = (
                {name: flatten_child(child) for name, child in value.items()} if isinstance(value, dict) else {}
            )
        elif key == "items" or (key in ("additionalProperties", "not", "propertyNames") and isinstance(value, dict)):
            flattened[key] = flatten_child(value)
        elif key == "prefixItems":
            flattened[key] = list(map(flatten_child, _copy_list(value)))
        elif key == "enum":
            flattened[key] = [choice for choice in _copy_list(value) if choice is not None]
        elif key in ("exclusiveMinimum", "exclusiveMaximum", "required") and isinstance(value, bool):
            continue  # syntax of older JSON Schema drafts, which invalidates the whole schema
        elif key in _COMBINATORS:
            branches = [
                branch
                for branch in map(flatten_child, _copy_list(value))
                if branch.get("type") != "null" and branch != _NEVER_SCHEMA
            ]
            flattened = {**branches[0], **flattened} if len(branches) == 1 else {**flattened, key: branches}
        elif key == "type" and isinstance(value, list):
            types = [name for name in value if name != "null"]
            flattened.update({"type": types[0]} if len(types) == 1 else {"anyOf": [{"type": name} for name in types]})
        elif key not in _DROPPED_KEYS and value is not None:
            flattened[key] = value
    if (
        "type" not in flattened
        and (choices := _copy_list(flattened.get("enum")))
        and all(isinstance(choice, str) for choice in choices)
    ):
        flattened["type"] = "string"
    return flattened


def _resolve_reference(root: Schema, reference: object) -> object:
    node: object = root
    for segment in str(reference).split("/")[1:]:
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        node = node.get(segment) if isinstance(node, dict) else None
    return node


def coerce_value(value: Any, schema: Schema) -> Any:
    """Decode numbers, arrays and objects that a host sent as strings. Return other mismatches unchanged."""
    json_type = schema.get("type")
    if isinstance(value, str) and json_type in ("integer", "number", "boolean", "array", "object"):
        with suppress(msgspec.DecodeError, RecursionError):
            decoded = msgspec.json.decode(value)
            # A search phrase in quotes is valid JSON too, and must keep its quotes.
            value = decoded if json_type != "array" or isinstance(decoded, list) else value
    if json_type == "integer" and isinstance(value, float) and value.is_integer():
        return int(value)
    if json_type == "string" and type(value) is int:
        return str(value)
    if json_type == "array" and value is not None:
        return [coerce_value(item, schema.get("items", {})) for item in (value if isinstance(value, list) else [value])]
    if json_type == "object" and isinstance(value, dict):
        properties = schema.get("properties", {})
        return {name: coerce_value(item, properties.get(name, {})) for name, item in value.items()}
    return value


def sanitize_tool_name(name: str) -> str:
    """Sanitize `name`, since one invalid tool name can make a host hide all of a server's tools."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64]
