"""Loading of Obscura documents for analysis. Tools import this module lazily."""

from collections import defaultdict
from contextlib import suppress
from typing import cast

import msgspec

from desktop.services.interface.analysis import DocumentSnapshot, run_in_worker_thread
from desktop.services.interface.call import ToolContext
from desktop.services.mcp_client.tools import ToolServer, forward_call

_NO_TEXT_NOTICE = "Obscura sent no text for this document, so nothing can be said about what it contains."
_OFFSET_NOTICE = "[The text was taken out of Obscura's JSON, so these offsets do not hold for read_document.]"


async def open_document(call: ToolContext[ToolServer], arguments: bytes, fresh: bool = True) -> DocumentSnapshot:
    """Return a document's snapshot. `arguments` is the JSON for Obscura's `read_document`."""
    cache_key = "find_in_document", arguments

    async def fetch_snapshot() -> DocumentSnapshot:
        response_text = await forward_call(call, "read_document", msgspec.json.decode(arguments))
        text = await run_in_worker_thread(lambda _: _extract_text(response_text))
        snapshot = await DocumentSnapshot.of(call, cache_key, text, "unknown")
        if not snapshot.text:
            snapshot.heading = snapshot.caveat = _NO_TEXT_NOTICE
        elif not response_text.startswith(text):
            snapshot.heading = _OFFSET_NOTICE
        return snapshot

    return cast(DocumentSnapshot, await call.snapshot(cache_key, fetch_snapshot, fresh=fresh, restarts=fresh))


def _extract_text(response_text: str) -> str:
    """Extract the document text. The format is undocumented: plain text, JSON, or text with a last line of JSON."""
    preceding_text, _, last_line = response_text.rpartition("\n")
    for plain_text, data in (("", response_text), (preceding_text, last_line)):
        with suppress(msgspec.DecodeError, RecursionError):
            return max(plain_text, _find_largest_text_field(msgspec.json.decode(data, type=dict | list)), key=len)
    return response_text


def _find_largest_text_field(data: object) -> str:
    """Return the longest string field of `data`, joining values of one name, such as each page's `text`."""
    values_by_name: dict[str, list[str]] = defaultdict(list)

    def collect_strings(name: str, value: object) -> None:
        if isinstance(value, str):
            values_by_name[name].append(value)
        elif isinstance(value, list):
            for item in value:
                collect_strings(name, item)
        elif isinstance(value, dict):
            for key, item in value.items():
                collect_strings(f"{name}.{key}", item)

    collect_strings("", data)
    return max(("\f".join(values) for values in values_by_name.values()), key=len, default="")
