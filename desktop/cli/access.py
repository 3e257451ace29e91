"""The access command."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from desktop.cli.policy import print_matter_names
from desktop.cli.terminal import print_line
from desktop.facade.control import require_release_allowed, update_rules
from desktop.facade.endpoint import get_endpoint_url, set_endpoint
from desktop.facade.policy import NO_LIMITS, format_policy_value
from desktop.facade.policy_matters import collect_wall_matter_ids, list_matters
from desktop.facade.preferences import read_settings
from desktop.facade.types import (
    RULE_OPTIONS,
    RULES,
    AppEnvironment,
    Connection,
    InvalidInputError,
    Option,
    Policy,
    Rules,
    ToolInfo,
    get_service,
    get_tools,
)


def run_access_command(home: AppEnvironment, args: Namespace) -> None:
    connection = read_settings(home).connection(args.name)
    option_values = [(name, option, value) for name, option in RULE_OPTIONS for value in getattr(args, option.flag)]
    if any(name == "released" and option.operation == "add" for name, option, _ in option_values):
        require_release_allowed(home, connection)

    def apply_options(rules: Rules) -> Rules:
        for name, option, value in option_values:
            if option.argument_type == "tool":
                rules = _find_tool(connection, value).switched(option.operation == "remove", rules)
            else:
                rules = replace(rules, **{name: _apply_option(getattr(rules, name), option, value)})
        return rules

    update_rules(home, connection.name, apply_options)
    if args.endpoint:
        set_endpoint(home, connection.name, args.endpoint == "on")
    _print_access_rules(home, read_settings(home).connection(args.name))


def _apply_option(current_value: Any, option: Option, value: Any) -> Any:
    if option.operation == "add":
        return frozenset([*(current_value or ()), value])
    if option.operation == "remove":
        return current_value - {value}
    return value == "on" if option.argument_type == "switch" else value


def _find_tool(connection: Connection, name: str) -> ToolInfo:
    tools = {tool.name: tool for tool in get_tools(connection)}
    if tool := tools.get(name) or tools.get(name.removeprefix(connection.prefix)):
        return tool
    raise InvalidInputError(f"{connection.label} has no such tool.", f"Its tools are: {', '.join(sorted(tools))}.")


def _print_access_rules(home: AppEnvironment, connection: Connection) -> None:
    policy = home.read_policy()
    rules, has_matters = connection.get_effective_rules(policy.limits), get_service(connection).has_matters
    for name, rule in RULES.items():
        if rule.label and (has_matters or not rule.needs_matters):
            print_line(f"{rule.label}: {_format_rule_with_sources(name, connection, policy)}")
    print_line(f"Local endpoint: {get_endpoint_url(home, connection) or 'off'}")
    policy.require(connection.url)
    if has_matters and rules.has_matter_restrictions:
        restricted_ids = collect_wall_matter_ids(rules)
        print_matter_names(list_matters(home, connection, restricted_ids), restricted_ids)


def _format_rule_with_sources(name: str, connection: Connection, policy: Policy) -> str:
    """Format the effective value of rule `name`. Its sources are named only if `policy` restricts it."""
    rules, limits = connection.get_effective_rules(policy.limits), policy.limits
    value, user_value, policy_value = (getattr(rule_set, name) for rule_set in (rules, connection.rules, limits))
    policy_suffix, user_suffix = f"(set by {policy.organization})", "(set by you)"
    if name == "tools_off":
        disabled_tools = list(_iter_disabled_tools(connection, rules))
        value = frozenset(label for _, label in disabled_tools)
        policy_value = frozenset(
            label for tool, label in disabled_tools if limits.tools_off & {tool.name, *tool.repeats}
        )
    if policy_value == getattr(NO_LIMITS, name) and (name != "released" or value == user_value):
        return format_policy_value(value)
    if name == "only_matters" and user_value is not None:
        return (
            f"{format_policy_value(value)}, which is on both lists: "
            f"{format_policy_value(user_value)} {user_suffix}; {format_policy_value(policy_value)} {policy_suffix}"
        )
    if isinstance(value, frozenset) and value - policy_value:
        user_text, policy_text = format_policy_value(value - policy_value), format_policy_value(policy_value)
        return f"{user_text} {user_suffix}; {policy_text} {policy_suffix}"
    return f"{format_policy_value(value)} {policy_suffix if value == policy_value else user_suffix}"


def _iter_disabled_tools(connection: Connection, rules: Rules) -> Iterable[tuple[ToolInfo, str]]:
    for tool in get_tools(connection):
        if disabled_dependencies := tool.get_disabled_dependencies(rules):
            yield tool, f"{tool.name} (repeats {' and '.join(disabled_dependencies)})"
        elif not tool.is_enabled(rules):
            yield tool, tool.name
