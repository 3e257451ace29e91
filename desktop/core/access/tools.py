"""Display metadata of a tool. The services define the tools; the UI displays this metadata."""

from dataclasses import dataclass, replace

from desktop.core.access.rules import Rules

SELF_TEST_CLIENT_NAME = "Casekey check"  # client name in Casekey's test of its own server, not a start by Claude


@dataclass(frozen=True, kw_only=True)
class ToolInfo:
    name: str  # as used in rules; MCP hosts see it with the connection prefix
    title: str
    description: str
    writes: bool
    known: bool = True  # an unknown tool is disabled until the user enables it
    sections: tuple[str, ...] = ()  # matter sections that it reads, all of which must be enabled
    repeats: tuple[str, ...] = ()  # tools whose output it includes; disabling one disables this tool

    def is_enabled(self, rules: Rules) -> bool:
        is_allowed = self.known or self.name in rules.new_tools_on
        return is_allowed and rules.tools_off.isdisjoint((self.name, *self.repeats))

    def switched(self, is_enabled: bool, rules: Rules) -> Rules:
        names = {self.name}
        if not is_enabled:
            return replace(rules, tools_off=rules.tools_off | names, new_tools_on=rules.new_tools_on - names)
        new_tools_on = rules.new_tools_on if self.known else rules.new_tools_on | names
        return replace(rules, tools_off=rules.tools_off - names, new_tools_on=new_tools_on)

    def get_disabled_dependencies(self, rules: Rules) -> list[str]:
        """Return the tools in `repeats` that `rules` disables."""
        return [name for name in self.repeats if name in rules.tools_off]
