"""Rule presets, and descriptions of a rule change for confirmation before it is saved."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from desktop.core.access.rules import WRITE_MODES, Rules, WriteMode
from desktop.core.claude.plan import format_name_list


@dataclass(frozen=True)
class Preset:
    """Sets only `writes` and `money`, so applying a preset never removes a wall or enables a disabled tool."""

    title: str
    meaning: str
    writes: WriteMode
    money: bool | None = None  # None keeps the current value

    def apply_to_rules(self, rules: Rules) -> Rules:
        return replace(rules, writes=self.writes, money=rules.money if self.money is None else self.money)

    def matches(self, rules: Rules) -> bool:
        return self.apply_to_rules(rules) == rules

    def is_within(self, limits: Rules) -> bool:
        return WRITE_MODES.index(self.writes) <= WRITE_MODES.index(limits.writes) and (limits.money or not self.money)


_READ = Preset("Read only", "Claude cannot add or change anything.", "off")
_ASK = Preset("Ask me first (recommended)", "Each change waits in your review list until you save it.", "ask")
_NO_MONEY = Preset("Ask me first, and hide money", "No rates, fees, invoices, ledger or trust.", "ask", False)
_ALLOW = Preset("Save without asking", "Claude's changes are saved at once, and there is no undo.", "allow")
WRITE_PRESETS = _READ, _ASK, _ALLOW
MATTER_PRESETS = _READ, _NO_MONEY, replace(_ASK, money=True), _ALLOW


def describe_new_permissions(old_rules: Rules, new_rules: Rules) -> list[str]:
    """Describe what a preset, or clearing `only_matters`, would newly allow. The user must confirm each item."""
    descriptions = []
    if WRITE_MODES.index(new_rules.writes) > WRITE_MODES.index(old_rules.writes):
        descriptions.append(
            "Claude's changes will be saved at once, under your name, without your seeing them. There is no undo."
            if new_rules.writes == "allow"
            else "Claude will be able to propose changes. Nothing is saved until you say so."
        )
    if new_rules.money and not old_rules.money:
        descriptions.append("Claude will see rates, fees, invoices, the ledger and trust, as far as you can.")
    if new_rules.only_matters is None and old_rules.only_matters is not None:
        descriptions.append("Claude will see every matter that is not blocked, including those opened later.")
    return descriptions


def describe_wall_change(old_rules: Rules, new_rules: Rules, matters: Mapping[int, str], is_complete_list: bool) -> str:
    """Describe the change in visible matters. `matters` maps the known open matters' ids to names."""
    matter_ids = {*matters, *(old_rules.blocked_matters ^ new_rules.blocked_matters)}
    matter_ids |= (old_rules.only_matters or frozenset()) ^ (new_rules.only_matters or frozenset())
    changed_ids = sorted(
        matter_id
        for matter_id in matter_ids
        if old_rules.allows_matter(matter_id) != new_rules.allows_matter(matter_id)
    )
    sentences = []
    for is_allowed, verb in ((False, "lose sight of"), (True, "be able to see")):
        if names := [
            matters.get(matter_id, f"matter {matter_id}")
            for matter_id in changed_ids
            if new_rules.allows_matter(matter_id) == is_allowed
        ]:
            sentences.append(
                f"Claude will {verb} "
                f"{format_name_list(name if len(name) <= 80 else name[:79] + '…' for name in names)}."
            )
    if not sentences:
        sentences.append("Nothing changes yet.")
    if is_complete_list and matters:
        sentences.append(
            f"It can see {sum(map(new_rules.allows_matter, matters)):,} of your {len(matters):,} open matters."
        )
    if (
        new_rules.has_matter_restrictions
        and not old_rules.has_matter_restrictions
        and new_rules.allows_section("trust")
    ):
        sentences.append("Trust is then withheld in every matter, since it covers all of a client's matters.")
    return " ".join(sentences)
