"""Tools of a remote MCP server, from the list stored when it was connected."""

from collections.abc import Container, Iterable, Mapping
from functools import partial
from typing import Any, Protocol

import msgspec

from desktop.core.errors import AccessDeniedError, InvalidInputError, RequestRejectedError
from desktop.services.interface.call import ToolContext
from desktop.services.interface.paging import Snapshot
from desktop.services.interface.schema import coerce_value, normalize_schema
from desktop.services.interface.tool import Arguments, PreparedWrite, Tool, WriteResult
from desktop.services.mcp_client.results import RemoteToolResult, remove_encoded_files

LONGEST_DESCRIPTION = 2000
MAX_ERROR_TEXT_LENGTH = 2000


class ToolServer(Protocol):
    async def list_tools(self) -> tuple[dict[str, Any], ...]: ...
    async def call_tool(self, name: str, arguments: dict[str, Any], *, writing: bool = False) -> RemoteToolResult: ...
    async def aclose(self) -> None: ...


def build_remote_tools(
    listings: Iterable[dict[str, Any]], where: str, known: Mapping[str, str], reaches_matters: bool = False
) -> list[Tool]:
    """`where` ends each description. `known` gives titles to the tools that are known only to read."""
    by_name = {str(listing.get("name")): listing for listing in listings}
    return [_relayed(name, listing, where, known.get(name), reaches_matters) for name, listing in by_name.items()]


def get_paging_parameter(theirs: Container[str]) -> str:
    """The name of ours, since the server may page with an `offset` of its own."""
    return "text_offset" if "offset" in theirs else "offset"


def _relayed(name: str, listing: dict[str, Any], where: str, usual_title: str | None, reaches_matters: bool) -> Tool:
    hints = listing["annotations"] if isinstance(listing.get("annotations"), dict) else {}
    read_only = hints.get("readOnlyHint")  # Go sends null for a hint that is not set
    writes = usual_title is None if read_only is None else read_only is not True
    title = str(listing.get("title") or hints.get("title") or usual_title or name)[:100]
    schema = normalize_schema(listing.get("inputSchema"))
    paging = get_paging_parameter(schema["properties"])

    def parse(arguments: Arguments) -> Arguments:
        # Hosts send null for "not given", but a server may require a parameter that can be null.
        required = schema.get("required", [])
        given = {k: value for k, value in coerce_value(arguments, schema).items() if value is not None or k in required}
        if not writes and (type(given.get(paging, 0)) is not int or given.get(paging, 0) < 0):
            raise InvalidInputError(f"{paging} must be a whole number, 0 or more.")
        return given

    async def run(call: ToolContext[ToolServer], arguments: Arguments) -> str | PreparedWrite:
        rules = call.rules
        if reaches_matters and (rules.has_restrictions or rules.sections_off or rules.tools_off or not rules.money):
            raise AccessDeniedError(
                f"{name} is withheld: Casekey cannot apply the firm's walls and switches to it.", reason="wall"
            )
        if writes:
            fields = [
                (key, v if isinstance(v, str) else msgspec.json.encode(v).decode()) for key, v in arguments.items()
            ]
            return PreparedWrite(fields, partial(_send, call, name, arguments))
        forwarded = {key: value for key, value in arguments.items() if key != paging}
        return await call.render_paged_result(
            name, forwarded, partial(_fetch, call, name, forwarded), arguments.get(paging, 0), paging
        )

    if not writes:
        about = "Continue a result that was cut, from the position that its marker gives."
        schema["properties"][paging] = {"type": "integer", "minimum": 0, "description": about}
    description = str(listing.get("description") or title)[:LONGEST_DESCRIPTION]
    return Tool(
        name=name,
        title=title,
        description=f"{description} {where}",
        writes=writes,
        known=usual_title is not None,
        schema=schema,
        parse=parse,
        run=run,
        destructive=writes and hints.get("destructiveHint") is not False,
    )


async def forward_call(call: ToolContext[ToolServer], name: str, arguments: Arguments, *, writing: bool = False) -> str:
    reply = await call.client.call_tool(name, arguments, writing=writing)
    if reply.is_error:
        raise RequestRejectedError(f"{call.connection.service} said: {reply.text[:MAX_ERROR_TEXT_LENGTH]}")
    return remove_encoded_files(reply.text)


async def _fetch(call: ToolContext[ToolServer], name: str, arguments: Arguments) -> Snapshot:
    return Snapshot(await forward_call(call, name, arguments) or "(no text)")


async def _send(call: ToolContext[ToolServer], name: str, arguments: Arguments) -> WriteResult:
    return WriteResult("saved", await forward_call(call, name, arguments, writing=True) or "Done.")
