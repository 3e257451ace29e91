"""Removes recommendations of unavailable tools from Kosmos's hints."""

from dataclasses import replace
from typing import Any

from desktop.services.interface.call import ToolContext
from desktop.services.interface.tool import Arguments, Batch, PreparedWrite, Tool
from desktop.services.kosmos.parsers.hints import filter_hint, split_hint


def remove_unavailable_hints(call: ToolContext[Any], text: str) -> str:
    body, hint = split_hint(text)
    return f"{body}\n{filter_hint(hint, call.has_tool)}".rstrip("\n") if hint else text


def wrap_with_hint_filter(tool: Tool) -> Tool:
    """For a relayed listing. The result of any other tool can end in user text, which must not be altered."""

    async def run(call: ToolContext[Any], arguments: Arguments) -> str | PreparedWrite | Batch:
        result = await tool.run(call, arguments)
        return remove_unavailable_hints(call, result) if isinstance(result, str) else result

    return replace(tool, run=run) if tool.name.startswith("list_") else tool
