"""Source positions in JSON text, which the json module does not expose."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]:,]|[^\s{}\[\]:,"]+')
_MEMBER_START = re.compile(r'(\s*)("(?:[^"\\]++|\\.)*+")\s*:\s*')
_MEMBER_END = re.compile(r"(\s*)([,}])")
_EMPTY = re.compile(r"\{(\s*)\}")
_DECODER = json.JSONDecoder()


class Token(NamedTuple):
    """An object key or a scalar value."""

    path: tuple[str, ...]  # the keys from the root to this token, including itself if it is a key
    is_key: bool
    is_duplicate: bool  # a key that occurred earlier in the same object
    start: int
    end: int


def iter_tokens(text: str) -> Iterator[Token]:
    """Yield the tokens of `text`, which must be valid JSON."""
    path: list[str] = []
    containers: list[set[str] | None] = []  # an object's keys so far; None for a list
    previous = ""
    for match in _TOKEN.finditer(text):
        lexeme = match[0]
        if lexeme == "{":
            containers.append(set())
            path.append("")
        elif lexeme == "[":
            containers.append(None)
        elif lexeme in ("}", "]"):
            if containers.pop() is not None:
                path.pop()
        elif lexeme not in (":", ","):
            keys = containers[-1] if previous in ("{", ",") else None
            if keys is None:
                yield Token(tuple(path), False, False, *match.span())
            else:
                path[-1] = json.loads(lexeme)
                yield Token(tuple(path), True, path[-1] in keys, *match.span())
                keys.add(path[-1])
        previous = lexeme


@dataclass(frozen=True)
class Member:
    leading_whitespace: str
    key_text: str  # the key and its colon, as written
    value: str
    trailing_whitespace: str = ""  # before the comma


@dataclass
class ObjectText:
    """A JSON object split into members, so that one can be edited while the others keep their exact text."""

    members: dict[str, Member]
    closing_whitespace: str  # before the closing brace

    @classmethod
    def parse(cls, text: str) -> ObjectText:
        """`text` must be a valid JSON object with no surrounding whitespace."""
        if empty := _EMPTY.fullmatch(text):
            return cls({}, empty[1])
        members, position = {}, 1
        while True:
            start = _MEMBER_START.match(text, position)
            assert start
            end = _MEMBER_END.match(text, _DECODER.raw_decode(text, start.end())[1])
            assert end
            key_text, value = text[start.start(2) : start.end()], text[start.end() : end.start()]
            is_last = end[2] == "}"
            members[json.loads(start[2])] = Member(start[1], key_text, value, "" if is_last else end[1])
            if is_last:
                return cls(members, end[1])
            position = end.end()

    def set_member(self, name: str, value: str, leading_whitespace: str, closing_whitespace: str) -> None:
        """Replace the value of `name` in place, or append it. `closing_whitespace` applies if the object was empty."""
        if name in self.members:
            self.members[name] = replace(self.members[name], value=value)
            return
        if not self.members:
            self.closing_whitespace = closing_whitespace
        self.members[name] = Member(leading_whitespace, f"{json.dumps(name, ensure_ascii=False)}: ", value)

    def __str__(self) -> str:
        members = ",".join(
            member.leading_whitespace + member.key_text + member.value + member.trailing_whitespace
            for member in self.members.values()
        )
        return "{" + members + self.closing_whitespace + "}"
