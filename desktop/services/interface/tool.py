"""Tool definitions, and the prepared write that a write tool returns."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from desktop.core.access.tools import ToolInfo
from desktop.core.errors import NOT_SAVED
from desktop.services.interface.call import ToolContext

type Arguments = dict[str, Any]

NO_DIFFERENCE = "(no change)"


@dataclass(frozen=True)
class Summary:
    """The one-line summary of a write in the review list."""

    kind: str = ""  # a word or two, such as Fact
    text: str = ""
    day: str = ""
    remark: str = ""
    hours: float = 0


@dataclass(frozen=True)
class WriteResult:
    """The service's response to a write. With the status "not saved", `message` is the reason."""

    status: Literal["saved", "not saved"]
    message: str
    record_id: str = ""  # a handle such as fact:7, of the saved record or of the one that prevented the write

    @property
    def text(self) -> str:
        """The result as Claude reads it."""
        message = self.message if self.status == "saved" else f"{NOT_SAVED}: {self.message}"
        return f"[{self.record_id}] {message}" if self.record_id else message


@dataclass(frozen=True)
class PreparedWrite:
    """A write that has been validated but not sent. Only WriteExecutor sends it."""

    fields: list[tuple[str, str]]  # (label, exact text), as displayed to the user
    send: Callable[[], Awaitable[WriteResult]] = field(compare=False)
    # Called after a lost response. Returns whether the write was saved, or None if that is unknown.
    read_back: Callable[[], Awaitable[bool | None]] | None = field(default=None, compare=False)
    matter_id: int | None = None
    matter_name: str = ""
    title: str = ""  # overrides the tool's title if that is too vague
    diff: str = ""
    is_addition: bool = False  # not idempotent: a repeat creates a second record
    identities: tuple[object, ...] = ()  # writes that share any identity are equal; defaults to `fields`
    likeness: object = None  # `read_back` cannot distinguish writes with an equal value
    summary: Summary = Summary()
    subject: str = ""  # identifies the write to Claude. Never text from the service
    notice: str = ""  # about the arguments, for Claude to relay whatever the outcome. Never text from the service
    assumed_arguments: Arguments = field(
        default_factory=dict
    )  # values of omitted arguments whose defaults vary over time
    duplicate_of: str = field(default="", compare=False)  # an existing record that this probably duplicates
    copies: int = field(default=0, compare=False)  # the number of identical records in the service


@dataclass(frozen=True)
class Batch:
    """Several calls of one write tool, validated together and saved in order."""

    tool: Tool
    items: list[Arguments]


@dataclass(frozen=True, kw_only=True)
class Tool(ToolInfo):
    schema: dict[str, Any]
    parse: Callable[[Arguments], Arguments]  # raises InvalidInputError; needs no network
    run: Callable[[ToolContext[Any], Arguments], Awaitable[str | PreparedWrite | Batch]]
    records: Mapping[str, str] = field(default_factory=dict)  # the record kind by parameter name
    feature: str = ""  # the service feature that the tool requires
    destructive: bool = False
    idempotent: bool = False

    def named(self, kind: str, arguments: Arguments) -> list[Any]:
        """Return the ids of the records of `kind` in `arguments`."""
        values = [arguments.get(name) for name, record_kind in self.records.items() if record_kind == kind]
        return [
            record_id
            for value in values
            for record_id in (value if isinstance(value, list) else [value])
            if record_id is not None
        ]


@dataclass(frozen=True)
class Prompt:
    """A prompt template for a common task, which hosts offer in a menu."""

    name: str
    title: str
    description: str
    arguments: dict[str, str]
    needs: str  # the name of the required tool
    template: str

    def text(self, prefix: str, arguments: Mapping[str, str]) -> str:
        values = {name: arguments[name] for name in self.arguments}
        return self.template.format(p=prefix, **values)
