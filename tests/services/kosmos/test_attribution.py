"""Attributing a response to a matter when it contains only the matter's name."""

import asyncio
from types import SimpleNamespace

import pytest

from desktop.core.access.rules import Rules
from desktop.services.interface.call import RecordRestrictedError
from desktop.services.kosmos.models import Matter, Section
from desktop.services.kosmos.parsers.practice_search import parse_search_results
from desktop.services.kosmos.tools import matter_restrictions

BLOCK_2, ONLY_1 = Rules(blocked_matters=frozenset({2})), Rules(only_matters=frozenset({1}))


class FakeFirm:
    """Matters by id. Ids from 100 up are closed matters."""

    def __init__(self, names, lists_closed=False):
        self.names, self.lists_closed, self.searched = names, lists_closed, []

    async def list_known_matters(self):
        return [Matter(*item) for item in self.names.items() if self.lists_closed or item[0] < 100], self.lists_closed

    async def search_practice(self, query, scope):
        self.searched.append((query, scope))
        rows = [f"- [matter:{number}] {name} (Open)" for number, name in self.names.items() if query in name]
        return parse_search_results("\n".join([f"Matters ({len(rows)}):", *rows[:20]]) if rows else "No matches.")


def get_allowed_names(rules, firm, *names):
    return asyncio.run(
        matter_restrictions.classify_matter_names(SimpleNamespace(rules=rules, client=firm), list(names))
    )


def test_unnamed_matter_matches_both_placeholders():
    assert matter_restrictions.group_ids_by_name([Matter(1, None), Matter(2, "A"), Matter(3, "A")]) == {
        "": [1],
        "None": [1],
        "A": [2, 3],
    }


@pytest.mark.parametrize("namesakes", [[], [2], [1, 2]])
def test_every_same_name_matter_must_be_allowed(namesakes):
    call = SimpleNamespace(rules=Rules(), matter_ids=set())
    matter_restrictions.require_all_matters(call, namesakes)
    assert call.matter_ids == set(namesakes)
    with pytest.raises(RecordRestrictedError):
        matter_restrictions.require_all_matters(SimpleNamespace(rules=BLOCK_2, matter_ids=set()), namesakes)


def test_no_search_is_sent_when_every_status_is_listed():
    firm = FakeFirm({1: "Ash", 2: "Elm", 3: "Oak", 100: "Oak"}, lists_closed=True)
    rules = Rules(blocked_matters=frozenset({2, 100}))
    assert get_allowed_names(rules, firm, "Ash", "Elm", "Oak", "Unlisted", "") == ({"Ash", ""}, ["Oak"])
    assert not firm.searched


def test_no_search_is_sent_when_every_blocked_matter_is_open():
    firm = FakeFirm({2: "Elm", 100: "Closed"})
    assert get_allowed_names(BLOCK_2, firm, "Elm", "Closed") == ({"Closed"}, [])
    assert get_allowed_names(BLOCK_2, FakeFirm({2: "Elm"}), "Elm") == (set(), [])
    assert not firm.searched


def test_closed_same_name_matter_is_searched_for():
    firm = FakeFirm({1: "Ash", 3: "Oak", 4: "---", 100: "Oak", 101: "Closed"})
    rules = Rules(blocked_matters=frozenset({100}))
    assert get_allowed_names(rules, firm, "Ash", "Oak", "Closed", "Gone", "---", "") == (
        {"Ash", "Closed", "---", ""},
        ["Oak"],
    )
    firm.searched.clear()
    assert get_allowed_names(ONLY_1, firm, "Ash", "Oak", "Closed") == ({"Ash"}, [])
    assert firm.searched == [("Ash", "matters")]


@pytest.mark.parametrize(("matches", "expected"), [(20, ({"Ash"}, [])), (21, (set(), ["Ash"]))])
def test_capped_search_may_hide_a_same_name_matter(matches, expected):
    firm = FakeFirm({1: "Ash"} | {number: f"Re Ash {number}" for number in range(2, matches + 1)})
    assert get_allowed_names(ONLY_1, firm, "Ash") == expected


@pytest.mark.parametrize(
    ("ledgers", "expected"),
    [
        (["[inv:7]", "[inv:70]"], [0]),
        (["[inv:7]", "[inv:7]"], [0, 1]),
        (["[inv:7]", "cut", ""], [0, 1]),
        (["cut", ""], [0, 1]),
        (["[inv:7]", *[""] * 19], [0]),
        ([None] * 21, list(range(21))),
        ([None], [0]),
    ],
)
def test_invoice_belongs_to_the_same_name_matter_whose_ledger_lists_it(ledgers, expected):
    async def read_section(matter_id, name):
        assert (name, ledgers[matter_id] is None) == ("ledger", False)
        return Section(None, text=ledgers[matter_id], cut_at_source=ledgers[matter_id] == "cut")

    source = SimpleNamespace(read_section=read_section)
    assert asyncio.run(matter_restrictions.find_invoice_matter_ids(source, 7, list(range(len(ledgers))))) == expected


def test_search_row_count_must_match_the_heading():
    text = "Matters (1):\n- [matter:1] A: B\n\nContacts (21):" + "\n- [contact:2] C" * 20
    results = parse_search_results(text, 22)
    assert [row.kind for row in results.rows] == ["matter", *["contact"] * 20]
    assert (results.rows[-1].label, results.is_truncated, results.unparsed_count) == ("C", True, 0)
    for mismatched in (parse_search_results(text, 23), parse_search_results(f"{text}\n- [matter:1] imitated", 22)):
        assert (mismatched.rows, mismatched.has_unknown_layout) == ((), True)


@pytest.mark.parametrize(
    ("kind", "row", "is_allowed"),
    [
        ("matter", "- [matter:1] A", True),
        ("proceeding", "- [proceeding:2] in [matter:1]", True),
        ("proceeding", "- [proceeding:1] [matter:1] in [matter:2]", False),
        ("proceeding", "- [proceeding:1]", False),
        ("contact", "- [contact:1] [matter:1]", False),
    ],
)
def test_row_needs_an_allowed_matter_only_under_restrictions(kind, row, is_allowed):
    (parsed_row,) = parse_search_results(f"{kind.title()}s (1):\n{row} ").rows
    assert matter_restrictions.is_allowed_row(SimpleNamespace(rules=BLOCK_2), parsed_row) == is_allowed
    assert matter_restrictions.is_allowed_row(SimpleNamespace(rules=Rules()), parsed_row)


def test_a_name_is_searched_without_its_punctuation():
    firm = FakeFirm({1: '"Ash" -v- Elm'})
    get_allowed_names(ONLY_1, firm, firm.names[1])
    assert firm.searched == [("Ash v Elm", "matters")]
