"""Policy authoring: validation of a draft, preview of its effect, and export."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from desktop import __version__
from desktop.core.access.declaration import FIRST_VERSION, Key, Topic
from desktop.core.access.policy import Policy, build_policy, build_policy_keys, read_layers, read_sources
from desktop.core.access.policy.files import (
    PolicyFileFormat,
    encode_mobileconfig,
    encode_policy_json,
    encode_reg,
    read_draft_layers,
)
from desktop.core.access.policy.keys import merge_user_limits, parse_version, serialize_value, split_id_list
from desktop.core.access.policy.model import CLAUDE_CLIENTS
from desktop.core.access.policy.sources import Layer
from desktop.core.access.rules import NO_LIMITS, RULE_KEYS, RULES, WRITE_LIMIT_LABELS, Rules
from desktop.core.errors import InvalidInputError
from desktop.core.network.address import DIRECT, is_script
from desktop.core.state.environment import AppEnvironment
from desktop.core.system.account import get_os_user, normalize_account_name
from desktop.core.system.files import translate_save_errors

__all__ = [
    "CLAUDE_CLIENTS",
    "NO_LIMITS",
    "RULE_KEYS",
    "WRITE_LIMIT_LABELS",
    "Key",
    "PolicyFileFormat",
    "Topic",
    "get_os_user",
    "normalize_account_name",
    "split_id_list",
]

# Version 0.1.0 rejects these names as misspellings of its own tools.
_TOOL_MIN_VERSIONS = dict.fromkeys(("add_facts", "add_tasks", "add_time_entries", "find_in_matter"), "0.2.0")


@dataclass(frozen=True)
class Draft:
    """A policy not resolved for a particular user, whether or not it is active."""

    values: dict[str, Any]  # the valid values, in file representation
    policy: Policy
    mistakes: list[str]  # any one would disable access for all users
    warnings: list[str]
    by_source: dict[str, dict[str, Any]] = field(default_factory=dict)  # set only for the active policy


def get_policy_keys(home: AppEnvironment) -> dict[str, Key]:
    return build_policy_keys(home.vocabulary)


def list_tool_names(home: AppEnvironment) -> list[str]:
    return sorted(home.vocabulary.tool_names())


def build_people_value(home: AppEnvironment, people: Iterable[tuple[str, object]]) -> dict[str, dict[str, Any]]:
    """Return the value of the `people` key. A person who is listed twice gets the limits of both entries."""
    drafts = [create_draft(home, {"people": {name: limits}}) for name, limits in people]
    people_value: dict[str, dict[str, Any]] = serialize_value(
        merge_user_limits(entry for draft in drafts for entry in draft.policy.people.items())
    )
    return people_value


def get_default_value(name: str) -> object:
    """Return the value that applies when the key `name` is absent."""
    return getattr(NO_LIMITS if name in RULE_KEYS else Policy(), name, "")


def create_draft(home: AppEnvironment, values: Mapping[str, object]) -> Draft:
    return _build_draft(home, *read_layers([Layer("", list(values.items()), list)], home.vocabulary))


def open_draft(home: AppEnvironment, file: Path) -> Draft:
    if not (layers := read_draft_layers(file)):
        raise InvalidInputError("There is no such file.", details=str(file))
    return _build_draft(home, *read_layers(layers, home.vocabulary))


def read_active_policy(home: AppEnvironment) -> Draft:
    by_source, settings, errors = read_sources(home.vocabulary)
    labelled_errors = {source: [f"{source}: {message}" for message in messages] for source, messages in errors.items()}
    return _build_draft(home, settings, labelled_errors, serialize_value(by_source))


def _build_draft(
    home: AppEnvironment,
    settings: dict[str, Any],
    errors: dict[str, list[str]],
    by_source: dict[str, Any] | None = None,
) -> Draft:
    policy, values = build_policy(settings, home.vocabulary), serialize_value(settings)
    warnings = [*_iter_version_warnings(get_policy_keys(home), values, policy), *_iter_value_warnings(home, policy)]
    return Draft(
        values, policy, [message for messages in errors.values() for message in messages], warnings, by_source or {}
    )


def _iter_version_warnings(keys: Mapping[str, Key], values: Mapping[str, Any], policy: Policy) -> Iterator[str]:
    min_versions = {f'"{name}"': keys[name].since for name in values}
    min_versions |= {
        f'the tool "{name}"': _TOOL_MIN_VERSIONS[name]
        for name in sorted(policy.limits.tools_off & {*_TOOL_MIN_VERSIONS})
    }
    if policy.proxy == DIRECT or is_script(policy.proxy):
        min_versions['"direct" or a script as "proxy"'] = "0.2.0"
    if newer := {feature: version for feature, version in min_versions.items() if version != FIRST_VERSION}:
        yield (
            f"This policy needs Casekey {max(newer.values(), key=parse_version)} or later, so update every computer "
            f"first. An older one loses all access, as it does not know {', '.join(newer)}."
        )
    if policy.needs_update:
        yield f'"minimum_version" is later than this Casekey, which is {__version__} and will ask to be updated.'


def _iter_value_warnings(home: AppEnvironment, policy: Policy) -> Iterator[str]:
    """Yield warnings about values that are valid but probably unintended."""
    if not policy.enabled:
        yield '"enabled" is off, so nobody has access.'
    if policy.allowed_addresses == frozenset():
        yield '"allowed_addresses" is empty, so nobody can connect.'
    if denied_clients := [name for name in CLAUDE_CLIENTS if not policy.allows_client(name.replace("*", "any"))]:
        yield f'"allowed_clients" refuses Claude where it gives the name {" or ".join(denied_clients)}.'
    if policy.limits.only_matters == frozenset():
        yield '"only_matters" is empty, so Claude can reach no matter.'
    for name, limits in policy.people.items():
        if policy.get_user_limits(name) == policy.limits:
            yield f'"people" adds no limit for "{name}". An entry cannot lift the limits for everyone.'
        elif policy.limits.only_matters is not None and (limits.only_matters or set()) - policy.limits.only_matters:
            yield f'"people" allows "{name}" matters that "only_matters" does not, and those stay closed.'
    if tools := {name for limits in (policy.limits, *policy.people.values()) for name in limits.tools_off}:
        for name in sorted(tools - set(home.vocabulary.tool_names())):
            yield f'"tools_off" lists "{name}", which is not a tool that this Casekey knows.'


def describe_effect(policy: Policy, person: str, matter_names: Mapping[int, str]) -> list[tuple[str, str]]:
    """Return (label, value) pairs of the limits on `person`, whose own rules can only restrict further."""
    limits: Rules = policy.get_user_limits(person)
    effects = []
    for name, key in RULE_KEYS.items():
        value = getattr(limits, name)
        if key.form == "matters" and value:
            names = (
                f"{matter_id} ({matter_names[matter_id]})" if matter_id in matter_names else str(matter_id)
                for matter_id in sorted(value)
            )
            value = ", ".join(names)
        elif key.form == "write mode":
            value = WRITE_LIMIT_LABELS[value]
        effects.append((RULES[name].label or "Releasing", format_policy_value(value)))
    clients = "any" if policy.allowed_clients is None else format_policy_value(policy.allowed_clients)
    if policy.allowed_clients == frozenset(CLAUDE_CLIENTS):
        clients = "Claude only"
    return [("Access", format_policy_value(policy.enabled)), *effects, ("Assistants", clients)]


def format_policy_value(value: object) -> str:
    if isinstance(value, frozenset):
        return ", ".join(map(str, sorted(value))) or "none"
    if isinstance(value, bool):
        return "on" if value else "off"
    return "all" if value is None else str(value)


def serialize_draft(home: AppEnvironment, draft: Draft, file_format: PolicyFileFormat) -> bytes:
    if draft.mistakes:
        raise InvalidInputError("Nothing was exported: the policy has a mistake.", draft.mistakes[0])
    if file_format == "reg":
        return encode_reg(dict.fromkeys(get_policy_keys(home)) | draft.values)
    return (encode_mobileconfig if file_format == "mobileconfig" else encode_policy_json)(draft.values).encode()


def list_export_warnings(home: AppEnvironment, draft: Draft, file_format: PolicyFileFormat) -> list[str]:
    """Warn of paths that are invalid on the target OS. JSON is also the draft format, so it allows any OS's paths."""
    paths = {name: draft.values.get(name) for name, key in get_policy_keys(home).items() if key.form == "path"}
    system = {"reg": "Windows", "mobileconfig": "macOS"}.get(file_format)
    return [
        f'"{name}" is not a path that {system} can open.'
        for name, path in paths.items()
        if system and path and PureWindowsPath(path).is_absolute() != (file_format == "reg")
    ]


def save_draft(home: AppEnvironment, draft: Draft, file_format: PolicyFileFormat, file: Path) -> None:
    """Write `file` with default permissions, unlike state files: every user must be able to read a policy."""
    content = serialize_draft(home, draft, file_format)
    with translate_save_errors("the policy"):
        file.write_bytes(content)
