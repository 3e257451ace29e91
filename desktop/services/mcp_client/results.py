"""Conversion of a remote server's results into text and tool lists that are safe to forward.

The SDK's models are too strict: a server written in Go sends null for an empty list.
"""

import re
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

MIN_ENCODED_FILE_LENGTH = 256  # characters; no word, id or digest is as long

# Base64, contiguous or line-wrapped, raw or inside a JSON string.
_BASE64_CHARACTER, _LINE_BREAK = r"(?:[A-Za-z0-9+/_-]|\\/)", r"(?:\r?\n|(?:\\r)?\\n)"
_BASE64 = re.compile(
    rf"{_BASE64_CHARACTER}{{60,}}+(?:{_LINE_BREAK}{_BASE64_CHARACTER}{{60,}}+)*+(?:{_LINE_BREAK}{_BASE64_CHARACTER}*+(?==))?={{0,2}}"
)
# A prefilter: three times as fast, and prose never matches.
_LONG_RUN = re.compile(r"[A-Za-z0-9+/_\\-]{60}")
# AAA is excluded: it is the base64 encoding of zero bytes.
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[a-z]{4,}|[0-9]{3,}|(?<=[/_-])(?!AAA)[A-Z]{3,}(?=[/_0-9-])")
_OMISSION_NOTICE = "[{} was left out: Casekey passes on text only.]"


@dataclass(frozen=True)
class RemoteToolResult:
    text: str
    is_error: bool
    was_executed: bool = True  # False if the server rejected the request itself, as for an unknown tool


class ToolPage(Struct, rename="camel"):
    tools: list[dict[str, Any]] | None
    next_cursor: str | None = None


class _Resource(Struct):
    text: str | None = None


class _Content(Struct):
    type: str
    text: str = ""
    uri: str | None = None  # these four describe a link
    name: str | None = None
    title: str | None = None
    description: str | None = None
    resource: _Resource = msgspec.field(default_factory=_Resource)

    def to_text(self) -> str:
        if self.type == "text":
            return self.text
        if self.resource.text is not None:
            return self.resource.text
        if self.type == "resource_link":
            address = None if (self.uri or "").startswith("data:") else self.uri  # that kind is the file itself
            return "Link: " + " | ".join(filter(None, (self.title, self.name, address, self.description)))
        labels = {"image": "An image", "audio": "A recording"}
        return _OMISSION_NOTICE.format(labels.get(self.type, "A file"))


class _CallResult(Struct, rename="camel"):
    content: list[_Content] | msgspec.UnsetType | None = msgspec.UNSET
    structured_content: Any = None
    is_error: bool | None = None


def parse_tool_page(result: dict[str, Any]) -> ToolPage:
    page = msgspec.convert(result, ToolPage)
    if not all(isinstance(tool.get("name"), str) for tool in page.tools or ()):
        raise ValueError("a tool has no name")
    return page


def parse_tool_result(result: dict[str, Any]) -> RemoteToolResult:
    call_result = msgspec.convert(result, _CallResult)
    if call_result.content is msgspec.UNSET and call_result.structured_content is None:
        raise ValueError("not a tool's result")
    lines = [item.to_text() for item in call_result.content or []]
    if call_result.structured_content is not None and not _is_duplicated_in_text(lines, call_result.structured_content):
        lines = [*filter(None, lines), msgspec.json.encode(call_result.structured_content).decode()]
    return RemoteToolResult("\n".join(lines), bool(call_result.is_error))


def _is_duplicated_in_text(lines: list[str], data: Any) -> bool:
    """Return whether `lines` already contain `data`, as MCP recommends. The Python SDK wraps a scalar as `result`."""
    values = [_try_decode_json(line) for line in lines]
    return data in values or any(data == {"result": value} for value in (*lines, *values, lines, values))


def _try_decode_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except ValueError, RecursionError:
        return text


def remove_encoded_files(text: str) -> str:
    """Replace base64-encoded files, which servers also embed in text and structured results, with a notice."""

    def replace_if_file(match: re.Match[str]) -> str:
        candidate = match[0]
        is_mixed = all(re.search(pattern, candidate) for pattern in ("[a-z]", "[A-Z]", "[0-9]"))
        is_ruled = candidate.count("_") + candidate.count("-") > len(candidate) / 4  # a form's blanks, a table's lines
        is_file = (
            len(candidate) >= MIN_ENCODED_FILE_LENGTH and is_mixed and not is_ruled and not _is_name_list(candidate)
        )
        return _OMISSION_NOTICE.format("Encoded data") if is_file else candidate

    return _BASE64.sub(replace_if_file, text) if _LONG_RUN.search(text) else text


def _is_name_list(run: str) -> bool:
    """Return whether over half of `run` is words and numbers, as in paths. In base64 it is about a tenth."""
    sample = run[:4000]
    return sum(map(len, _WORD_OR_NUMBER.findall(sample))) > len(sample) / 2
