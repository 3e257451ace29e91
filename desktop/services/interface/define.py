"""Creates a tool from an annotated function. The docstring becomes the description that the model reads."""

import inspect
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from desktop.core.errors import NOT_SENT, InvalidInputError
from desktop.services.interface.call import ToolContext
from desktop.services.interface.paging import Snapshot
from desktop.services.interface.schema import Schema, coerce_value, normalize_schema
from desktop.services.interface.tool import Arguments, PreparedWrite, Tool

MAX_ID = 2**53 - 1
Id = Annotated[int, Meta(ge=1, le=MAX_ID)]
Offset = Annotated[int, Meta(ge=0, description="To go on, as a cut result says.")]

type Function = Callable[..., Awaitable[str | PreparedWrite | Snapshot]]


def text_parameter(description: str, least: int | None = None, most: int | None = None) -> Meta:
    return Meta(description=description, min_length=least, max_length=most)


def record_parameter(kind: str, *other_handles: str) -> Meta:
    """Annotate a record id parameter. The dispatcher logs it and applies the `matter`, `doc` and `section` rules.

    The value may be a handle such as [doc:7], whose prefix must be `kind` or one of `other_handles`.
    """
    return Meta(extra_json_schema={"x-record": [kind, *other_handles]})


def enum_aliases(**choices: str) -> Meta:
    """Make an enum parameter case-insensitive, and accept the keys of `choices` as aliases for their values."""
    return Meta(extra_json_schema={"x-spellings": choices})


def build_input_error(reason: str) -> InvalidInputError:
    return InvalidInputError(reason, prefix=NOT_SENT)


def tool(title: str, **options: Any) -> Callable[[Function], Tool]:
    """Define a tool. Return type Change makes it a write; Snapshot adds an `offset` parameter and paging."""

    def decorate(function: Function) -> Tool:
        name, signature = function.__name__, inspect.signature(function)
        is_paged = signature.return_annotation is Snapshot
        fields: list[Any] = [
            (parameter.name, parameter.annotation)
            if parameter.default is parameter.empty
            else (parameter.name, parameter.annotation, parameter.default)
            for parameter in list(signature.parameters.values())[1:]
        ] + ([("offset", Offset, 0)] if is_paged else [])
        arguments_type = msgspec.defstruct(name, fields, kw_only=True, forbid_unknown_fields=True)
        schema = normalize_schema(msgspec.json.schema(arguments_type))
        record_annotations = {
            key: property_schema.get("items", property_schema).get("x-record")
            for key, property_schema in schema["properties"].items()
        }

        def parse(arguments: Arguments) -> Arguments:
            normalized = _normalize_arguments(arguments, schema)
            try:
                return msgspec.structs.asdict(msgspec.convert(normalized, arguments_type))
            except msgspec.ValidationError as error:
                raise build_input_error(_format_validation_error(str(error), normalized, schema)) from None

        async def run(call: ToolContext[Any], arguments: Arguments) -> Any:
            if not is_paged:
                return await function(call, **arguments)
            function_arguments = {key: value for key, value in arguments.items() if key != "offset"}
            fetch: Any = partial(function, call, **function_arguments)
            return await call.render_paged_result(name, function_arguments, fetch, arguments["offset"])

        return Tool(
            name=name,
            title=title,
            description=" ".join((function.__doc__ or "").split()),
            writes=signature.return_annotation is PreparedWrite,
            schema=_compact_schema(schema),
            parse=parse,
            run=run,
            records={key: annotation[0] for key, annotation in record_annotations.items() if annotation},
            **options,
        )

    return decorate


def _compact_schema(schema: Schema) -> Schema:
    """Omit trivial bounds and defaults, still enforced, since the tool list costs tokens in every conversation."""
    omitted_keys = {"x-record", "x-spellings", "title"}
    if schema.get("maximum", MAX_ID) == MAX_ID:
        omitted_keys |= {"minimum", "maximum"}
    if schema.get("minLength") == 1:
        omitted_keys.add("minLength")
    if not schema.get("default"):
        omitted_keys.add("default")
    compacted = {key: value for key, value in schema.items() if key not in omitted_keys}
    if "items" in schema:
        compacted["items"] = _compact_schema(schema["items"])
    if "properties" in schema:
        compacted["properties"] = {
            name: _compact_schema(property_schema) for name, property_schema in schema["properties"].items()
        }
    return compacted


def _normalize_arguments(arguments: Arguments, schema: Schema) -> Arguments:
    """Strip whitespace, and treat null and empty optional values as omitted."""
    normalized = {}
    for name, value in arguments.items():
        property_schema = schema["properties"].get(name, {})
        value = _normalize_value(name, value, property_schema)
        if value is not None and (value != "" or name in schema.get("required", ())):
            normalized[name] = value
    return normalized


def _normalize_value(name: str, value: Any, schema: Schema) -> Any:
    if isinstance(value, str):
        value = value.strip()
        if not value:
            return value
        if "\0" in value:
            raise build_input_error(f"`{name}` holds a NUL character, which cannot be stored.")
        handles = "|".join(schema.get("x-record", ()))
        if handles and (handle := re.fullmatch(rf"\[?(?:{handles})[: ] ?([^\s\],]+)\]?", value)):
            value = handle[1]
        if "x-spellings" in schema:
            canonical_value = schema["x-spellings"].get(value.lower(), value.lower())
            value = next((choice for choice in schema["enum"] if choice.lower() == canonical_value), value)
    value = coerce_value(value, schema)
    if isinstance(value, list) and "items" in schema:
        return [_normalize_value(name, item, schema["items"]) for item in value]
    return _normalize_arguments(value, schema) if isinstance(value, dict) and "properties" in schema else value


def _format_validation_error(message: str, arguments: Arguments, schema: Schema) -> str:
    message, _, path = message.partition(" - at `$.")
    name = re.split(r"[`\[]", path)[0]
    if name not in schema["properties"]:
        return f"{message[:200]}. The parameters are: {', '.join(schema['properties'])}."
    property_schema, value = schema["properties"][name], arguments.get(name)
    if message.startswith("Invalid enum"):
        return f"`{name}` must be one of: {', '.join(property_schema.get('items', property_schema)['enum'])}."
    if isinstance(value, str) and len(value) > property_schema.get("maxLength", len(value)):
        return f"`{name}` has {len(value)} characters, and the limit is {property_schema['maxLength']}. Shorten it."
    if property_schema.get("format") == "date":
        return f"`{name}` must be a real date, written YYYY-MM-DD."
    return f"`{name}`: {message[:200]}. {property_schema.get('description', '')}".strip()
