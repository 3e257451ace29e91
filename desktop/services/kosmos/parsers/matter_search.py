"""The text that Kosmos's MCP server returns for a search within a matter."""

import re
from collections.abc import Sequence

from desktop.services.kosmos.models import Hit
from desktop.services.kosmos.parsers.rows import DATE, ID, ParsedRows, parse_rows, split_rows

_KINDS = {"doc": "document", "thread": "email", "hl": "highlight", "fact": "fact"}
_HANDLE = rf"(?:doc|hl|fact):{ID}|thread:[^\s\]]+"


def parse_hits(text: str, queries: Sequence[str]) -> ParsedRows[Hit]:
    """`queries` are those that were sent. With several, Kosmos ends each row's first line with those that matched."""
    return parse_rows(split_rows(text, rf"- \[(?:{_HANDLE})\]"), lambda row: _parse_hit(row, queries))


def _parse_hit(row: str, queries: Sequence[str]) -> Hit | None:
    """The layout is `- [handle] name | category | date (flags)`, then an indented snippet and summary."""
    first_line, _, details = row.partition("\n")
    start = re.match(rf"- \[({_HANDLE})\] ?", first_line)
    if not start:
        return None
    fields, flags, matched_queries = _split_flags(first_line[start.end() :], queries)
    match = re.fullmatch(rf"(.*?)(?: \| ([^|]*?))?(?: \| ({DATE}))?", fields)
    if not match:
        return None
    prefix, _, key = start[1].partition(":")
    snippet, _, summary = f"\n{details}".partition("\n  Summary: ") if prefix == "doc" else (details, "", "")
    snippet = snippet.removeprefix("\n").removeprefix("  ")
    return Hit(
        _KINDS[prefix],
        key if prefix == "thread" else int(key),
        start[1],
        match[1],
        category=match[2],
        date=match[3],
        # Kosmos removes line breaks from every snippet but a fact's, so a further line is its closing note.
        snippet=snippet if prefix == "fact" else snippet.partition("\n")[0],
        summary=summary or None,
        matched=matched_queries,
        semantic="semantic" in flags,
        fuzzy="fuzzy" in flags,
        is_verified=False,
    )


def _split_flags(line: str, queries: Sequence[str]) -> tuple[str, str, list[str]]:
    """Return the fields, the flags and the matched queries. Read from the end, since a name can imitate flags."""
    matched_queries: list[str] = []
    rest = line.removesuffix(")")
    while query := next((query for query in queries if rest.endswith((f"; {query}", f"matched: {query}"))), None):
        matched_queries.insert(0, query)
        rest = rest.removesuffix(query).removesuffix("; ")
    pattern = r" \(((?:semantic, |fuzzy, )?)matched: $" if matched_queries else r" \((semantic|fuzzy)\)$"
    flags = re.search(pattern, rest if matched_queries else line)
    return (line[: flags.start()], flags[1], matched_queries) if flags else (line, "", [])
