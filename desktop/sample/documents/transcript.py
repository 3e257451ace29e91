"""The pages of a transcript. Each passage of the script starts on its own page and line."""

from collections.abc import Iterator
from itertools import cycle, islice, zip_longest

from desktop.sample.documents.prose import routine_text, wrapped
from desktop.sample.web import Json

LINES_PER_PAGE = 25
_WIDTH = 58
_MARGIN = [str(number) for number in range(1, LINES_PER_PAGE + 1)]


def _filler(count: int, routine: Iterator[str], asides: list[str]) -> list[str]:
    """Exactly `count` lines: whole exchanges while they fit, then one-line asides."""
    lines: list[str] = []
    while len(lines) + len(exchange := wrapped(next(routine), _WIDTH)) <= count:
        lines += exchange
    return lines + list(islice(cycle(asides), count - len(lines)))


def _page(template: str, number: int, lines: list[str]) -> str:
    numbered = (f"{margin} {line}".rstrip() for margin, line in zip_longest(_MARGIN, lines, fillvalue=""))
    return template.format(
        page=number, numbered_lines="\n".join(numbered), margin="\n".join(_MARGIN), lines="\n".join(lines)
    )


def pages(script: Json) -> list[str]:
    routine = routine_text(script)
    lines: list[str] = []
    for passage in script["passages"]:
        start = (passage["page"] - 1) * LINES_PER_PAGE + passage["line"] - 1
        lines += _filler(start - len(lines), routine, script["asides"])
        lines += wrapped(passage["text"], _WIDTH)
    return [
        _page(script["page"], number, lines[start : start + LINES_PER_PAGE])
        for number, start in enumerate(range(0, len(lines), LINES_PER_PAGE), 1)
        if "only_pages" not in script or number in script["only_pages"]
    ]
