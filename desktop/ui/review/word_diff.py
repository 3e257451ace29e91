"""Word-level highlighting of a note's line diff."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from operator import itemgetter

MAX_TOKEN_COUNT = 1000  # per compared block, because the comparison takes quadratic time

type TextRun = tuple[str, bool]  # the text, and whether it differs from the other side
type DiffLine = tuple[str, list[TextRun]]  # "-", "+", or "" for no change


def highlight_diff_lines(lines: list[str]) -> Iterator[DiffLine]:
    """Yield each line's sign and runs. Added or removed blank lines are omitted unless nothing else changed."""
    if any(line.startswith(("-", "+")) and line[1:] for line in lines):
        lines = [line for line in lines if line not in ("-", "+")]
    for is_change, group in groupby(lines, lambda line: line.startswith(("-", "+"))):
        block = list(group)
        if not is_change:
            yield from (("", [(line.removeprefix(" "), False)]) for line in block)
            continue
        old, new = ([_split_tokens(line[1:]) for line in block if line[0] == sign] for sign in "-+")
        for sign, side, common_indexes in zip("-+", (old, new), _find_common_indexes(old, new), strict=True):
            position = 0
            for tokens in side:
                marked_tokens = [
                    (token, bool(common_indexes) and index not in common_indexes)
                    for index, token in enumerate(tokens, position)
                ]
                yield (
                    sign,
                    [
                        ("".join(token for token, _ in run), differs)
                        for differs, run in groupby(marked_tokens, itemgetter(1))
                    ],
                )
                position += len(tokens)


def _split_tokens(text: str) -> list[str]:
    return re.findall(r"\w+|\W", text)


def _find_common_indexes(old: list[list[str]], new: list[list[str]]) -> tuple[set[int], set[int]]:
    """Return the indexes of the tokens common to `old` and `new`.

    Both sets are empty if the block was mostly rewritten or exceeds MAX_TOKEN_COUNT.
    """
    before, after = ([token for line in side for token in line] for side in (old, new))
    if max(len(before), len(after)) > MAX_TOKEN_COUNT:
        return set(), set()
    blocks = SequenceMatcher(str.isspace, before, after).get_matching_blocks()
    shared = [(block.a + offset, block.b + offset) for block in blocks for offset in range(block.size)]
    if 3 * len(shared) < min(len(before), len(after)):
        return set(), set()
    return {index for index, _ in shared}, {index for _, index in shared}
