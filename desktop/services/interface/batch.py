"""Derives a batch tool from a single-record tool."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from desktop.core.errors import NOT_SENT, CasekeyError, InvalidInputError
from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import build_input_error
from desktop.services.interface.schema import Schema, coerce_value
from desktop.services.interface.tool import Arguments, Batch, Tool

MAX_ITEM_COUNT = 100


def create_batch_tool(
    single_tool: Tool, name: str, title: str, list_parameter: str, common: tuple[str, ...] = ()
) -> Tool:
    """Create a tool whose `list_parameter` holds the items. `common` apply to every item."""
    parameters, required = single_tool.schema["properties"], single_tool.schema["required"]
    item_schema: Schema = {
        "type": "object",
        "properties": {key: _remove_description(schema) for key, schema in parameters.items() if key not in common},
        "required": [key for key in required if key not in common],
    }
    list_schema = {"type": "array", "minItems": 1, "maxItems": MAX_ITEM_COUNT, "items": item_schema}
    properties = {key: parameters[key] for key in common} | {list_parameter: list_schema}

    def parse(arguments: Arguments) -> Arguments:
        items = coerce_value(arguments.get(list_parameter), {"type": "array", "items": {"type": "object"}}) or []
        if not arguments.keys() <= properties.keys() or not items:
            raise build_input_error(
                f"{name} takes {' and '.join(f'`{key}`' for key in properties)}, with at least one item."
            )
        if len(items) > MAX_ITEM_COUNT:
            raise build_input_error(
                f"`{list_parameter}` has {len(items):,} items, and the limit is {MAX_ITEM_COUNT}. Split it."
            )
        common_arguments = {key: arguments[key] for key in common if key in arguments}
        parsed_items = []
        for item_number, item in enumerate(items, 1):
            with attribute_errors_to_item(item_number):
                if not isinstance(item, dict):
                    raise build_input_error(f"it must be an object with the parameters of {single_tool.name}.")
                parsed_items.append(single_tool.parse(item | common_arguments))
                if any(single_tool.parse(common_arguments | item)[key] != parsed_items[-1][key] for key in common):
                    raise build_input_error(f"it names another {' or '.join(common)} than the call does.")
        record_arguments = {
            key: [value for item in parsed_items for value in _ensure_list(item[key])] for key in single_tool.records
        }
        return record_arguments | {list_parameter: [item | common_arguments for item in items]}

    async def run(_: ToolContext[Any], arguments: Arguments) -> Batch:
        return Batch(single_tool, arguments[list_parameter])

    return replace(
        single_tool,
        name=name,
        title=title,
        description=(
            f"{single_tool.name} for up to {MAX_ITEM_COUNT} at once, with one review: use it for two or more. The same "
            "parameters and rules apply. One bad item refuses them all."
        ),
        schema={"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False},
        parse=parse,
        run=run,
        repeats=(single_tool.name,),
    )


@contextmanager
def attribute_errors_to_item(item_number: int) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise build_item_error(item_number, error) from None


def build_item_error(item_number: int, error: CasekeyError) -> InvalidInputError:
    """Return the error that refuses a whole batch because item `item_number` raised `error`."""
    cause = error.cause if error.prefix == NOT_SENT else error.title
    return InvalidInputError(f"{NOT_SENT}, of any item. Item {item_number}: {cause}", error.advice, code=error.code)


def _remove_description(schema: Schema) -> Schema:
    """The single-record tool's schema already has the description."""
    return {key: value for key, value in schema.items() if key != "description"}


def _ensure_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
