"""The firm's IT policy, read from locations that only an administrator can write to."""

import hashlib
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

from desktop.core.access.policy import sources
from desktop.core.access.policy.keys import ServiceCatalog, merge_user_limits, parse_settings, serialize_value
from desktop.core.access.policy.model import Policy, build_policy_keys
from desktop.core.access.policy.sources import Layer
from desktop.core.access.rules import NO_LIMITS, RULE_KEYS, RULES, Rules
from desktop.core.system.account import get_os_user

__all__ = [
    "Policy",
    "build_policy",
    "build_policy_keys",
    "read_layers",
    "read_policy",
    "read_sources",
    "resolve_policy",
]

POLICY_FILE = Path("/etc/casekey/policy.json")
MANAGED_PREFERENCES = Path("/Library/Managed Preferences")
REGISTRY_KEY = r"SOFTWARE\Policies\Casekey"

_MAX_REPORTED_ERROR_COUNT = 5  # in a denial message; `casekey policy show` lists all errors


def read_policy(vocabulary: ServiceCatalog) -> Policy:
    """Return the current policy. Never raises."""
    return resolve_policy(_load_system_layers(), vocabulary)


def read_sources(vocabulary: ServiceCatalog) -> tuple[dict[str, dict[str, Any]], dict[str, Any], dict[str, list[str]]]:
    """Return the settings of each source on this computer, followed by the result of `read_layers` for all."""
    layers = tuple(_load_system_layers())
    return {layer.source: read_layers([layer], vocabulary)[0] for layer in layers}, *read_layers(layers, vocabulary)


def _load_system_layers() -> Iterable[Layer]:
    if sys.platform == "win32":
        import winreg

        return sources.read_registry(winreg, REGISTRY_KEY)
    if sys.platform == "darwin":
        return sources.read_managed_preferences(MANAGED_PREFERENCES, get_os_user())
    return sources.read_json_layers(POLICY_FILE)


def resolve_policy(layers: Iterable[Layer], vocabulary: ServiceCatalog) -> Policy:
    """Merge `layers`, highest precedence first, into the policy for the current OS user."""
    return _build_effective_policy(tuple(layers), vocabulary, get_os_user())


# Cached by content instead of modification time, so that no change is missed.
@lru_cache(maxsize=1)
def _build_effective_policy(layers: tuple[Layer, ...], vocabulary: ServiceCatalog, username: str) -> Policy:
    settings, errors_by_source = read_layers(layers, vocabulary)
    policy = build_policy(settings, vocabulary)
    if errors_by_source:  # the valid keys still provide the support contact and the report directory
        source = next(iter(errors_by_source))
        error = " ".join(errors_by_source[source][:_MAX_REPORTED_ERROR_COUNT])
        no_write_limits = Rules(writes="off")
        return replace(
            policy,
            error=error,
            source=source,
            fingerprint="",
            enabled=False,
            local_endpoint=False,
            limits=no_write_limits,
        )
    return replace(policy, source="; ".join(layer.source for layer in layers), limits=policy.get_user_limits(username))


def read_layers(layers: Sequence[Layer], vocabulary: ServiceCatalog) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Return the valid values by key and the validation errors by source."""
    keys = build_policy_keys(vocabulary)
    settings: dict[str, Any] = {}
    errors_by_source: dict[str, list[str]] = {}
    for layer in layers:
        try:
            layer_settings, layer_errors = parse_settings(layer.decode_members(), keys, vocabulary)
        except ValueError as error:
            layer_settings, layer_errors = {}, [str(error)]
        if layer_errors:
            errors_by_source[layer.source] = layer_errors
        for name, value in layer_settings.items():
            settings[name] = _merge_layer_values(name, settings[name], value) if name in settings else value
    for name, key in keys.items():
        url = settings.get(name)
        if key.form == "address" and url and url not in settings.get("allowed_addresses", {url}):
            source_names = "; ".join(layer.source for layer in layers)
            errors_by_source.setdefault(source_names, []).append(f'"{name}" is not among "allowed_addresses".')
    return settings, errors_by_source


def _merge_layer_values(name: str, machine_value: Any, user_value: Any) -> Any:
    """Merge restriction lists from both layers. For any other key, `machine_value` takes precedence."""
    if name == "people":
        return merge_user_limits([*machine_value.items(), *user_value.items()])
    if name in RULE_KEYS and isinstance(machine_value, frozenset):
        return RULES[name].stricter(machine_value, user_value)
    return machine_value


def build_policy(settings: Mapping[str, Any], vocabulary: ServiceCatalog) -> Policy:
    """Build a `Policy` from validated `settings`, without applying per-user limits."""
    values = dict(settings)
    canonical_json = json.dumps(serialize_value(values), sort_keys=True)
    fingerprint = hashlib.sha256(canonical_json.encode()).hexdigest()[:12] if values else ""
    addresses = {kind: url for kind in vocabulary.kinds if (url := values.pop(f"{kind}_address", ""))}
    limits = replace(NO_LIMITS, **{name: values.pop(name) for name in RULE_KEYS if name in values})
    if not values.get("organization"):
        values.pop("organization", None)
    return Policy(fingerprint=fingerprint, addresses=MappingProxyType(addresses), limits=limits, **values)
