"""Filler text, and breaking text into lines."""

import random
import re
from collections.abc import Iterator

from desktop.sample.web import Json


def wrapped(text: str, width: int) -> list[str]:
    """A `~` splits a word at the end of a line. This is several times quicker than textwrap, for start-up."""
    return re.findall(rf"\S.{{0,{width - 1}}}(?=\s|$)", text.replace("~", "-\n"))


def routine_text(script: Json) -> Iterator[str]:
    """The script's `routine` entries without end, shuffled and with their blanks filled."""
    chance = random.Random(1)
    while True:
        for entry in chance.sample(script["routine"], len(script["routine"])):
            yield re.sub(r"\{(\w+)\}", lambda blank: chance.choice(script["blanks"][blank[1]]), entry)
