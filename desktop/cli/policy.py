"""The policy command."""

import json
import sys
from argparse import Namespace
from collections.abc import Set

from desktop.cli.terminal import print_line
from desktop.facade.policy import (
    Draft,
    describe_effect,
    get_os_user,
    list_export_warnings,
    open_draft,
    read_active_policy,
    save_draft,
    serialize_draft,
)
from desktop.facade.policy_matters import MatterList, collect_wall_matter_ids, list_policy_matters
from desktop.facade.types import AppEnvironment


def run_policy_command(home: AppEnvironment, args: Namespace) -> int:
    draft = read_active_policy(home) if args.verb == "show" else open_draft(home, args.file)
    restricted_ids = collect_wall_matter_ids(draft.policy.limits, *draft.policy.people.values())
    matters = list_policy_matters(home, draft.policy) if restricted_ids else MatterList()
    warnings = [*draft.warnings, matters.warning(restricted_ids)]
    if args.verb == "export":
        warnings += list_export_warnings(home, draft, args.file_format)
        _print_validation_result(draft, warnings, error=True)
        if not draft.mistakes:
            _export_draft(home, draft, args)
    elif args.verb == "show" and not draft.by_source:
        print_line("No policy is set on this computer.")
    else:
        _print_sources(draft)
        if not draft.mistakes:
            _print_effective_limits(draft, args.person or (get_os_user() if args.verb == "show" else None), matters)
        _print_validation_result(draft, warnings, error=False)
    return int(bool(draft.mistakes))


def _export_draft(home: AppEnvironment, draft: Draft, args: Namespace) -> None:
    if args.output:
        save_draft(home, draft, args.file_format, args.output)
    else:
        sys.stdout.buffer.write(serialize_draft(home, draft, args.file_format))
        sys.stdout.flush()


def _print_sources(draft: Draft) -> None:
    for source, values in draft.by_source.items():
        print_line(f"From {source}:")
        for name, value in values.items():
            print_line(f"  {name}: {json.dumps(value, ensure_ascii=False)}")


def _print_effective_limits(draft: Draft, person: str | None, matters: MatterList) -> None:
    """Print the limits for `person`. If it is None, print everyone's, then each named person's differences."""
    base_effects = describe_effect(draft.policy, person or "", matters.names)
    sections = {person or "everyone": base_effects}
    for name in [] if person else draft.policy.people:
        sections[f"{name}, where it differs"] = [
            effect for effect in describe_effect(draft.policy, name, matters.names) if effect not in base_effects
        ]
    for heading, effects in sections.items():
        if effects:
            print_line("\n".join([f"For {heading}:", *(f"  {label}: {value}" for label, value in effects)]))


def _print_validation_result(draft: Draft, warnings: list[str], error: bool) -> None:
    lines = [f"Warning: {message}" for message in warnings if message] + [
        f"Mistake: {message}" for message in draft.mistakes
    ]
    if draft.mistakes:
        lines.append("A policy with a mistake switches access off for everyone.")
    else:
        lines.append(f"No mistakes. Fingerprint: {draft.policy.fingerprint or 'none, as it sets nothing'}")
    print_line("\n".join(lines), error=error)


def print_matter_names(matters: MatterList, restricted_ids: Set[int]) -> None:
    for matter_id in sorted(restricted_ids & matters.names.keys()):
        print_line(f"Matter {matter_id}: {matters.names[matter_id]}")
    if warning := matters.warning(restricted_ids):
        print_line(f"Warning: {warning}", error=True)
