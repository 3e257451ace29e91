"""Search and quotation tools for Obscura documents, built on the parameters of its `read_document`.

Each tool imports the analysis package lazily, so that `tools/list` does not wait for it.
"""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import build_input_error
from desktop.services.interface.quoting import (
    CHECK_DESCRIPTION,
    FIND_DESCRIPTION,
    QUOTATION_COUNT_BOUNDS,
    OccurrenceOffset,
    Query,
    Quotation,
)
from desktop.services.interface.schema import Schema, coerce_value, normalize_schema
from desktop.services.interface.tool import Arguments, Tool
from desktop.services.mcp_client.tools import ToolServer, get_paging_parameter

_ID_NAME = re.compile(r"(?:document|doc|file)[_-]?(?:id|uuid|key)?|id|uuid", re.IGNORECASE)
_LOCAL_PARAMETER_NAMES = {"query", "text_offset", "text", "cite"}
_TRUNCATION_NOTICE = " Obscura may send only part of a text, so a miss says how much was searched."


class _SearchArguments(Struct):
    query: Query
    offset: OccurrenceOffset = 0


class _QuotesArguments(Struct, forbid_unknown_fields=True):
    quotes: Annotated[list[dict[str, Any]], QUOTATION_COUNT_BOUNDS]


def build_cite_tools(
    listings: Iterable[dict[str, Any]], remote_tools: Sequence[Tool], description_suffix: str
) -> list[Tool]:
    """Return the tools, or [] unless the document id parameter of `read_document` can be identified."""
    if not any(tool.name == "read_document" and not tool.writes for tool in remote_tools):
        return []
    remote_schema = normalize_schema(
        [listing for listing in listings if listing.get("name") == "read_document"][-1].get("inputSchema")
    )
    required = remote_schema.get("required", [])
    properties = {
        name: property_schema
        for name, property_schema in remote_schema["properties"].items()
        if name not in _LOCAL_PARAMETER_NAMES
    }
    if not _LOCAL_PARAMETER_NAMES.isdisjoint(required) or not (id_name := _find_id_parameter(properties, required)):
        return []
    read_schema = {"properties": properties, "required": list(dict.fromkeys([id_name, *required]))}
    other_names = [name for name in properties if name != id_name]
    hint = f"[To reach other parts of the text, Obscura's read_document also takes: {', '.join(other_names)}.]"
    tool = partial(Tool, writes=False, repeats=("read_document",))
    return [
        tool(
            name="find_in_document",
            title="Find a phrase in a document",
            description=f"{FIND_DESCRIPTION}{_TRUNCATION_NOTICE} {description_suffix}",
            schema=_build_find_schema(read_schema),
            parse=partial(_parse_search, read_schema),
            run=partial(_run_find, hint if other_names else ""),
        ),
        tool(
            name="check_quotes",
            title="Check quotations",
            description=f"{CHECK_DESCRIPTION}{_TRUNCATION_NOTICE} {description_suffix}",
            schema=_build_check_schema(read_schema),
            parse=partial(_parse_quotes, read_schema),
            run=partial(_run_check, hint if other_names else ""),
        ),
    ]


def _find_id_parameter(properties: Schema, required: list[str]) -> str | None:
    scalar_names = [
        name
        for name, property_schema in properties.items()
        if property_schema.get("type") not in ("array", "object", "boolean")
    ]
    id_names = [name for name in scalar_names if _ID_NAME.fullmatch(name)]
    required_names = [name for name in scalar_names if name in required]
    candidate_lists = (
        [name for name in id_names if name in required_names],
        id_names,
        required_names,
        [] if required else scalar_names,
    )
    return next((candidates[0] for candidates in candidate_lists if len(candidates) == 1), None)


def _build_schema(struct_type: type[Struct]) -> Schema:
    return normalize_schema(msgspec.json.schema(struct_type))


def _extend_schema(read_schema: Schema, local_properties: Schema, required: str) -> Schema:
    properties, required_names = read_schema["properties"] | local_properties, [*read_schema["required"], required]
    return {"type": "object", "properties": properties, "required": required_names, "additionalProperties": False}


def _build_find_schema(read_schema: Schema) -> Schema:
    local_properties = _build_schema(_SearchArguments)["properties"]
    return _extend_schema(
        read_schema,
        {
            "query": local_properties["query"],
            get_paging_parameter(read_schema["properties"]): local_properties["offset"],
        },
        "query",
    )


def _build_check_schema(read_schema: Schema) -> Schema:
    schema = _build_schema(_QuotesArguments)
    schema["properties"]["quotes"]["items"] = _extend_schema(
        read_schema, _build_schema(Quotation)["properties"], "text"
    )
    return schema


def _split_arguments(arguments: Arguments, schema: Schema, read_schema: Schema) -> tuple[Arguments, Arguments]:
    """Split `arguments` into Obscura's and the local ones. Hosts send null for an omitted argument."""
    required = schema["required"]
    arguments = {
        name: value for name, value in coerce_value(arguments, schema).items() if value is not None or name in required
    }
    if not set(required) <= arguments.keys() <= schema["properties"].keys():
        raise build_input_error(f"give {', '.join(required)}. The parameters are: {', '.join(schema['properties'])}.")
    remote_arguments = {name: arguments.pop(name) for name in read_schema["properties"] if name in arguments}
    return remote_arguments, arguments


def _convert_arguments[T](arguments: Arguments, struct_type: type[T]) -> T:
    try:
        return msgspec.convert(arguments, struct_type)
    except msgspec.ValidationError as error:
        raise build_input_error(f"{str(error)[:200]}.") from None


def _parse_search(read_schema: Schema, arguments: Arguments) -> Arguments:
    remote_arguments, local_arguments = _split_arguments(arguments, _build_find_schema(read_schema), read_schema)
    paging_name = get_paging_parameter(read_schema["properties"])
    search = _convert_arguments(
        {"query": local_arguments["query"], "offset": local_arguments.get(paging_name, 0)}, _SearchArguments
    )
    return {"theirs": remote_arguments, "search": search, "paging": paging_name}


def _parse_quotes(read_schema: Schema, arguments: Arguments) -> Arguments:
    schema = _build_check_schema(read_schema)
    quotes = _convert_arguments(coerce_value(arguments, schema), _QuotesArguments).quotes
    argument_pairs = [_split_arguments(quote, schema["properties"]["quotes"]["items"], read_schema) for quote in quotes]
    return {
        "quotes": [
            (remote_arguments, _convert_arguments(local_arguments, Quotation))
            for remote_arguments, local_arguments in argument_pairs
        ]
    }


async def _run_find(hint: str, call: ToolContext[ToolServer], arguments: Arguments) -> str:
    from desktop.services.obscura.texts import open_document

    search, paging_name = arguments["search"], arguments["paging"]
    snapshot = await open_document(call, msgspec.json.encode(arguments["theirs"]), fresh=search.offset == 0)
    if paging_name != "offset":
        hint = f"{hint}\n[Give any offset from this result as {paging_name}.]"
    return await snapshot.places(call, search.query, search.offset, hint)


async def _run_check(hint: str, call: ToolContext[ToolServer], arguments: Arguments) -> str:
    from desktop.services.interface.many_documents import check_quotations
    from desktop.services.obscura.texts import open_document

    quotations = [
        (msgspec.json.encode(remote_arguments), quotation) for remote_arguments, quotation in arguments["quotes"]
    ]
    return await check_quotations(call, quotations, partial(open_document, call), hint)
