from dataclasses import fields, replace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.core.access.rules import MONEY_SECTIONS, NO_LIMITS, RULE_KEYS, RULES, SECTIONS, Rules
from desktop.core.access.tools import ToolInfo
from desktop.core.errors import AccessDeniedError

IDS, NAMES = frozenset({1, 2, 3}), frozenset({"a", "b", "c"})
ids, names = (st.frozensets(st.sampled_from(sorted(values))) for values in (IDS, NAMES))
WRITES = {"off": set(), "ask": {"approved"}, "allow": {"approved", "unasked"}}

# Per rule: a value strategy, and the permissions of a value. An oracle independent of the declarations.
RULE_SPECS = {
    "writes": (st.sampled_from(list(WRITES)), WRITES.get),
    "money": (st.booleans(), lambda on: {"money"} if on else set()),
    "tools_off": (names, NAMES.difference),
    "sections_off": (names, NAMES.difference),
    "new_tools_on": (names, set),
    "blocked_matters": (ids, IDS.difference),
    "only_matters": (st.none() | ids, lambda only: IDS | {"any later one"} if only is None else only),
    "blocked_documents": (ids, IDS.difference),
    "released": (names, set),
    "release_documents": (st.booleans(), lambda on: {"releasing"} if on else set()),
}
any_rules = st.builds(Rules, **{name: values for name, (values, _) in RULE_SPECS.items()})
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def get_permissions(rules, name):
    return RULE_SPECS[name][1](getattr(rules, name))


def test_every_rule_is_declared_and_has_a_test_oracle():
    assert [field.name for field in fields(Rules)] == list(RULES)
    assert set(RULES) == set(RULE_SPECS)
    assert set(RULES) - set(RULE_KEYS) == {"new_tools_on", "released"}
    assert {name for name, rule in RULES.items() if not rule.needs_matters} == {"writes", "tools_off", "new_tools_on"}


@seeded
@given(any_rules, any_rules)
def test_merged_rules_allow_exactly_what_both_sides_allow(user_rules, other):
    for merged, merged_names in (
        (user_rules.apply_limits(other), RULE_KEYS),
        (user_rules.merge_strictest(other), RULES),
    ):
        for name in RULES:
            expected = get_permissions(user_rules, name) & get_permissions(
                other if name in merged_names else user_rules, name
            )
            if name == "released" and not (user_rules.release_documents and other.release_documents):
                expected = set()
            assert get_permissions(merged, name) == expected, name


@seeded
@given(any_rules)
def test_no_limits_is_an_identity_and_rules_round_trip_through_json(rules):
    rules = replace(rules, release_documents=True)
    stored = msgspec.json.decode(msgspec.json.encode(rules.apply_limits(NO_LIMITS)), type=Rules)
    assert (stored, hash(stored)) == (rules, hash(rules))


def test_default_rules_require_write_approval_and_allow_all_reads():
    assert Rules() == Rules("ask", True, set(), set(), set(), set(), None, set(), set(), True)


@pytest.mark.parametrize(
    ("rules", "has_matter_restriction", "has_restriction", "matters"),
    [
        (Rules(), False, False, [1, 2, 3]),
        (Rules(blocked_documents={1}), False, True, [1, 2, 3]),
        (Rules(blocked_matters={1}), True, True, [2, 3]),
        (Rules(only_matters=set()), True, True, []),
        (Rules(only_matters={1, 2}, blocked_matters={2}), True, True, [1]),
    ],
)
def test_restriction_flags_and_allowed_matters(rules, has_matter_restriction, has_restriction, matters):
    assert (rules.has_matter_restrictions, rules.has_restrictions) == (has_matter_restriction, has_restriction)
    assert list(filter(rules.allows_matter, (1, 2, 3))) == matters


@pytest.mark.parametrize(
    ("rules", "denied_sections", "reason"),
    [
        (Rules(), set(), ""),
        (Rules(money=False), {"rates", "activity", "ledger", "trust"}, "Money"),
        (Rules(sections_off={"emails"}), {"emails"}, "The emails section is switched off"),
        (Rules(blocked_matters={1}), {"trust"}, "Trust is withheld"),
    ],
)
def test_disabled_sections_are_denied(rules, denied_sections, reason):
    assert MONEY_SECTIONS.issubset(SECTIONS)
    for section in SECTIONS:
        section = section.encode().decode()  # equal but not identical, like a string from an MCP host
        if section in denied_sections:
            with pytest.raises(AccessDeniedError, match=reason):
                rules.require_section(section)
        else:
            rules.require_section(section)


@pytest.mark.parametrize("known", [True, False])
def test_enabling_and_disabling_a_tool_updates_the_rules(known):
    tool = ToolInfo(name="a", title="", description="", writes=False, known=known, repeats=("b",))
    enabled_rules = tool.switched(True, Rules(tools_off=frozenset("ac")))
    disabled_rules = tool.switched(False, enabled_rules)
    assert (tool.is_enabled(Rules()), tool.is_enabled(enabled_rules), tool.is_enabled(disabled_rules)) == (
        known,
        True,
        False,
    )
    assert (enabled_rules.new_tools_on, disabled_rules) == (set() if known else {"a"}, Rules(tools_off={"a", "c"}))
    assert not tool.is_enabled(replace(enabled_rules, tools_off=frozenset("b")))
