"""Access rules for one service address. User settings and the firm's policy share this model."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import and_, or_
from typing import Annotated, Literal, get_args

from desktop.core.access.declaration import Key, Option, Rule, get_field_annotations
from desktop.core.errors import AccessDeniedError

WriteMode = Literal["off", "ask", "allow"]
WRITE_MODES: tuple[WriteMode, ...] = get_args(WriteMode)  # strictest first
# Label of each mode when it is used as a policy limit.
WRITE_LIMIT_LABELS = {
    "allow": "Each user decides",
    "ask": "The user approves each change",
    "off": "Claude changes nothing",
}

SECTIONS = (
    "overview",
    "contacts",
    "rates",
    "activity",
    "events",
    "tasks",
    "proceedings",
    "settlement",
    "documents",
    "highlights",
    "timeline",
    "witnesses",
    "emails",
    "conversations",
    "ledger",
    "trust",
)
# `activity` shows rates and fees even to people without the service's financial permission.
MONEY_SECTIONS = frozenset({"rates", "activity", "ledger", "trust"})


def _get_stricter_mode(first: WriteMode, second: WriteMode) -> WriteMode:
    return min(first, second, key=WRITE_MODES.index)


def _intersect_allow_lists(first: frozenset[int] | None, second: frozenset[int] | None) -> frozenset[int] | None:
    """None means that there is no allow list, so every id is allowed."""
    allow_lists = [ids for ids in (first, second) if ids is not None]
    return frozenset.intersection(*allow_lists) if allow_lists else None


@dataclass(frozen=True)
class Rules:
    """The only declaration of each rule. Merging, policy keys, `casekey access` and the templates derive from it.

    Tool names are the service's own, without a connection prefix.
    """

    writes: Annotated[
        WriteMode,
        Rule(_get_stricter_mode, "Changes", needs_matters=False),
        Key("write mode", "Limit on changes by Claude", "The most that a user may choose", "`allow`", "ask"),
        Option("--writes", "set", "write mode", "whether Claude may change things"),
    ] = "ask"
    money: Annotated[
        bool,
        Rule(and_, "Money"),
        Key("switch", "Allow financial data", "Off hides invoices, rates, activity, ledger and trust", "on", False),
        Option("--money", "set", "switch", "rates, fees, invoices, ledger and trust"),
    ] = True
    tools_off: Annotated[
        frozenset[str],
        Rule(or_, "Tools off", needs_matters=False),
        Key("tools", "Tools that are off", "Named without a connection's prefix, so a name covers every service"),
        Option("--tool-on", "remove", "tool", "switch a tool on"),
        Option("--tool-off", "add", "tool", "switch a tool off"),
    ] = frozenset()
    sections_off: Annotated[
        frozenset[str],
        Rule(or_, "Sections off"),
        Key("sections", "Sections that are off", "Parts of a matter that Claude cannot read", example=["settlement"]),
        Option("--section-on", "remove", "section", "switch a section of every matter on"),
        Option("--section-off", "add", "section", "switch a section of every matter off"),
    ] = frozenset()
    # Unknown tools are disabled unless listed here.
    new_tools_on: Annotated[frozenset[str], Rule(and_, needs_matters=False)] = frozenset()
    blocked_matters: Annotated[
        frozenset[int],
        Rule(or_, "Matters blocked"),
        Key("matters", "Blocked matters", "Matters that Claude cannot reach", example=[12]),
        Option("--unblock-matter", "remove", "id", "stop blocking this matter"),
        Option("--block-matter", "add", "id", "keep Claude out of this matter"),
    ] = frozenset()
    only_matters: Annotated[
        frozenset[int] | None,
        Rule(_intersect_allow_lists, "Matters allowed"),
        Key(
            "matters",
            "Allow only these matters",
            "Claude can reach no other matter. Empty allows none",
            "all",
            [7, 8, 9],
        ),
        Option("--all-matters", "clear", "nothing", "drop the list of the only matters allowed"),
        Option("--only-matter", "add", "id", "add this matter to the only ones allowed"),
    ] = None
    blocked_documents: Annotated[
        frozenset[int],
        Rule(or_, "Documents blocked"),
        Key("ids", "Blocked documents", "Documents in matters that Claude cannot read", example=[345]),
        Option("--unblock-document", "remove", "id", "stop blocking this document"),
        Option("--block-document", "add", "id", "keep Claude out of this document"),
    ] = frozenset()
    # Handles such as "doc:7" that are readable despite a detected never-for-AI mark.
    released: Annotated[
        frozenset[str],
        Rule(and_, "Released"),
        Option("--release-document", "add", "document", "let Claude read this document even if marked never-for-AI"),
        Option("--release-thread", "add", "thread", "let Claude read this e-mail thread even if marked never-for-AI"),
        Option("--unrelease-document", "remove", "document", "undo a document's release"),
        Option("--unrelease-thread", "remove", "thread", "undo a thread's release"),
    ] = frozenset()
    release_documents: Annotated[
        bool,
        Rule(and_),
        Key(
            "switch",
            "Allow releasing",
            "Off forbids releasing a document or e-mail thread that seems marked never-for-AI, and no release counts",
            "on",
            False,
            since="0.2.0",
        ),
    ] = True

    def apply_limits(self, limits: Rules) -> Rules:
        """Return these rules restricted by the firm's `limits`. Rules that have no policy key are unchanged."""
        return self._merge_rules(limits, RULE_KEYS)

    def merge_strictest(self, other: Rules) -> Rules:
        """Merge two sets of user rules into one that allows only what both allow."""
        return self._merge_rules(other, RULES)

    def _merge_rules(self, other: Rules, names: Iterable[str]) -> Rules:
        stricter = {name: RULES[name].stricter(getattr(self, name), getattr(other, name)) for name in names}
        merged = replace(self, **stricter)
        return merged if merged.release_documents else replace(merged, released=frozenset())

    @property
    def has_matter_restrictions(self) -> bool:
        return bool(self.blocked_matters) or self.only_matters is not None

    @property
    def has_restrictions(self) -> bool:
        return self.has_matter_restrictions or bool(self.blocked_documents)

    def allows_matter(self, matter_id: int) -> bool:
        is_on_allow_list = self.only_matters is None or matter_id in self.only_matters
        return is_on_allow_list and matter_id not in self.blocked_matters

    def allows_section(self, section: str) -> bool:
        return section not in self.sections_off and (self.money or section not in MONEY_SECTIONS)

    def require_section(self, section: str) -> None:
        if not self.allows_section(section):
            subject = (
                f"The {section} section" if section in self.sections_off else "Money (rates, fees, invoices, trust)"
            )
            raise AccessDeniedError(f"{subject} is switched off in Casekey.")
        if section == "trust" and self.has_matter_restrictions:
            raise AccessDeniedError(
                "Trust is withheld: it covers all of a client's matters, and the firm limits Claude's matters."
            )


RULES = dict(get_field_annotations(Rules, Rule))
RULE_KEYS = dict(get_field_annotations(Rules, Key))
RULE_OPTIONS = get_field_annotations(Rules, Option)
NO_LIMITS = Rules(writes="allow")
