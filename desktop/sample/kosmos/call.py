"""One authenticated call, from the JSON API or from /mcp: who asks, with what, and what they may see."""

from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

from desktop.sample.kosmos.data import Data, Table
from desktop.sample.kosmos.records import Matter, MatterRecord, User
from desktop.sample.web import HttpError, Json


class Feature(Flag):
    CORE = auto()
    NOTES = auto()
    CASE_MATTER_LIST = auto()
    SHOWS_KEY = auto()
    MCP = auto()
    MORE_WRITES = auto()
    MATTERS_API = auto()
    RECORD_TOOLS = auto()  # /mcp tools that read single records, and rows with handles for them


_C = Feature.CORE | Feature.CASE_MATTER_LIST | Feature.MCP
GENERATIONS = {
    "A": Feature.CORE | Feature.SHOWS_KEY | Feature.NOTES,
    "B": Feature.CORE | Feature.SHOWS_KEY | Feature.CASE_MATTER_LIST,
    "C": _C,
    "C2": _C | Feature.MORE_WRITES,
    "C3": _C | Feature.MORE_WRITES | Feature.MATTERS_API,
    "D": _C | Feature.MORE_WRITES | Feature.MATTERS_API | Feature.RECORD_TOOLS,
}


class Created(Json):
    """A reply that travels as 201."""


def not_found(what: str) -> HttpError:
    return HttpError(404, f"That {what} does not exist, or is hidden from this user.")


def to_int(value: Any) -> int | None:
    try:
        return int(value)
    except TypeError, ValueError, OverflowError:
        return None


@dataclass
class Call:
    data: Data
    features: Feature
    base_url: str
    login: str
    args: Json

    @property
    def user(self) -> User:
        return self.data.users[self.login]

    @property
    def is_generation_d(self) -> bool:
        return Feature.RECORD_TOOLS in self.features

    def text(self, key: str, cut: int | None = None) -> str:
        return str(self.args.get(key) or "").strip()[:cut]

    def sees(self, matter_id: int | None) -> bool:
        return matter_id not in self.user.hidden_matters

    def visible_matters(self) -> list[Matter]:
        matters = (matter for matter in self.data.matters.values() if self.sees(matter.id))
        return sorted(matters, key=lambda matter: (matter.name or "").lower())

    def open_matter(self, matter_id: Any, what: str = "open matter") -> Matter:
        matter = self.data.matters.get(to_int(matter_id) or 0)
        if not matter or not self.sees(matter.id) or matter.status != "Open":
            raise not_found(what)
        return matter

    def optional_matter_id(self) -> int | None:
        given = self.args.get("matter_id")
        return None if given is None else self.open_matter(given).id

    def visible_record[M: MatterRecord](self, table: Table[M], record_id: int, what: str) -> M:
        record = table.get(record_id)
        if not record or not self.sees(record.matter_id):
            raise not_found(what)
        return record

    def open_record[M: MatterRecord](self, table: Table[M], record_id: int, what: str) -> M:
        record = self.visible_record(table, record_id, what)
        self.open_matter(record.matter_id, what)
        return record

    def require_financial(self) -> None:
        if not self.user.financial:
            raise HttpError(403, "This needs the financial permission, which your Kosmos user does not have.")
