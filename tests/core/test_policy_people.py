"""Per-user limits, and the merging of restrictions from two policy layers."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.core.access import policy
from desktop.core.access.policy.sources import Layer, parse_json_members
from desktop.core.access.rules import SECTIONS, WRITE_MODES, Rules
from desktop.core.errors import AccessDeniedError
from desktop.services.registry import build_service_catalog

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=200)
TOOLS, IDS = ("add_task", "read_document", "find_matter"), range(1, 5)


def parse_policy(*layer_values, username="sam"):
    layers = tuple(
        Layer(f"layer {index}", json.dumps(values).encode(), parse_json_members)
        for index, values in enumerate(layer_values)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(policy, "get_os_user", lambda: username)
        return policy.resolve_policy(layers, build_service_catalog())


def build_list_strategy(items):
    return st.lists(st.sampled_from(items), max_size=3)


LISTS = {
    "tools_off": build_list_strategy(TOOLS),
    "sections_off": build_list_strategy(SECTIONS),
    **dict.fromkeys(("blocked_matters", "only_matters", "blocked_documents"), build_list_strategy(IDS)),
}
LIMITS = st.fixed_dictionaries(
    {},
    optional={"writes": st.sampled_from(WRITE_MODES), "money": st.booleans(), "release_documents": st.booleans()}
    | LISTS,
)


def get_permissions(result):
    """Return the permissions that `result` leaves to a user with unrestricted rules."""
    assert not result.error
    rules = Rules("allow", released=frozenset({"doc:1"})).apply_limits(result.limits)
    return {
        *WRITE_MODES[: WRITE_MODES.index(rules.writes) + 1],
        *(("matter", record_id) for record_id in IDS if rules.allows_matter(record_id)),
        *(("document", record_id) for record_id in IDS if record_id not in rules.blocked_documents),
        *filter(rules.allows_section, SECTIONS),
        *(set(TOOLS) - rules.tools_off),
        *rules.released,
    }


@SEEDED
@given(LIMITS, LIMITS, LIMITS)
def test_user_limits_intersect_all_entries_and_do_not_affect_other_users(firm, first, second):
    both = firm | {"people": {"FIRM\\Sam": first, "sam@firm.example": second}}
    assert get_permissions(parse_policy(both)) == get_permissions(parse_policy(firm)) & get_permissions(
        parse_policy(first)
    ) & get_permissions(parse_policy(second))
    assert parse_policy(both, username="kim").limits == parse_policy(firm).limits


@SEEDED
@given(*[st.fixed_dictionaries({}, optional=LISTS)] * 2)
def test_machine_and_user_layer_restrictions_both_apply(machine, user):
    assert get_permissions(parse_policy(machine, user)) == get_permissions(parse_policy(machine)) & get_permissions(
        parse_policy(user)
    )
    people = ({"people": {"sam": limits}} for limits in (machine, user))
    assert get_permissions(parse_policy(*people)) == get_permissions(parse_policy(machine, user))


@pytest.mark.parametrize("written", ["josé ruiz", "FIRM\\JOSÉ RUIZ", " José Ruiz@firm.example", "Jose\u0301 Ruiz"])
@pytest.mark.parametrize("account", ["José Ruiz", "josé ruiz@corp.example"])
def test_username_matching_ignores_case_and_domain(written, account):
    assert not parse_policy({"people": {written: {"money": False}}}, username=account).limits.money


@pytest.mark.parametrize(
    ("people", "cause"),
    [
        ({"sam": {"enabled": True}}, '"enabled" is not a key that can be set for one person'),
        ({"sam": {"blocked_maters": [1]}}, 'Did you mean "blocked_matters"'),
        ({"sam": [7]}, 'must give "sam" keys and values'),
        *[({name: {}}, "not one person's sign-in name") for name in ("", "FIRM\\", "*", "sam, kim", "sam\u200b")],
        (["sam"], "must give each name its limits"),
    ],
)
def test_invalid_user_entry_denies_all_users(people, cause):
    assert cause in parse_policy({"people": people}, username="kim").error


def test_fingerprint_depends_only_on_normalized_values():
    values = {"blocked_matters": [2, 1], "people": {"sam": {"money": False}}}
    fingerprint = parse_policy(values).fingerprint
    assert parse_policy(values, username="kim").fingerprint == fingerprint
    assert parse_policy({"People": '{"SAM": {"money": 0}}'}, {"BlockedMatters": "1;2"}).fingerprint == fingerprint
    assert parse_policy(values | {"people": {"kim": {"money": False}}}).fingerprint not in (fingerprint, "")
    assert parse_policy().fingerprint == parse_policy(values | {"x": 1}).fingerprint == ""


def test_newer_policy_reports_minimum_version_and_keeps_report_directory():
    result = parse_policy(
        {"minimum_version": "0.10", "update_address": "https://it.example", "new": 1, "report_folder": "/r"}
    )
    with pytest.raises(AccessDeniedError, match=r"needs Casekey 0\.10 or later.*https://it\.example"):
        result.require()
    assert result.report_folder == "/r"


@pytest.mark.parametrize(
    ("name", "is_allowed"),
    [("claude-ai", True), ("Local-Agent-Mode-kosmos", True), ("My [Tool]", True), ("claude-ai2", False), ("", False)],
)
def test_client_patterns(name, is_allowed):
    assert (
        parse_policy({"allowed_clients": "claude-ai, local-agent-mode-*; my [tool]"}).allows_client(name) == is_allowed
    )
    assert parse_policy().allows_client(name)
