"""Surnames that are also suffixes, titles or common words. All names are invented."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.services.kosmos.tools.names import (
    MatchLevel,
    NameIndex,
    compare_name_to_title,
    compare_names,
    is_mentioned,
    select_search_words,
)
from tests.services.kosmos.scan_helpers import disable_throttling  # noqa: F401

SURNAMES = ["Na", "Co", "Do", "In", "Ag", "Sa", "Sá", "Pa", "Re", "Ii", "Hon", "The", "Ms", "Law", "Bank", "Court"]


@pytest.mark.parametrize("surname", SURNAMES)
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Tae-yang {}", "SAME"),
        ("{}, Tae-yang", "SAME"),
        ("Dr. Taeyang {}", "SAME"),
        ("Mr. {}", "NEAR"),
        ("Ms {}", "NEAR"),
        ("{}", "NEAR"),
        ("T. {}", "NEAR"),
        ("Tae-yang", "NEAR"),
        ("Robin {}", "ONE_WORD"),
    ],
)
def test_a_surname_that_is_also_a_generic_word_matches(surname, query, expected):
    query = query.format(surname)
    for stored in (f"Tae-yang {surname}", f"{surname}, Tae-yang"):
        for query_text in (query, query.lower(), query.upper()):
            assert compare_names(query_text, stored, is_person=True) is MatchLevel[expected], (query_text, stored)
            assert NameIndex([stored]).find_candidates(query_text) == {stored}


@pytest.mark.parametrize("surname", ["Na", "Co", "In", "Hon", "Law", "Bank"])
def test_generic_word_surname_is_found_in_titles_and_prose_and_is_searched_for(surname):
    assert compare_name_to_title(f"Mr. {surname}", f"{surname} v. Birch Properties Inc.") is MatchLevel.SAME
    assert compare_name_to_title(f"Robin {surname}", f"Birch v. {surname}") is MatchLevel.ONE_WORD
    assert is_mentioned(f"Ms. {surname}", f"Saw Ms. {surname}. Left at noon.")
    assert select_search_words(f"Mr. {surname}") == [surname.lower()]
    assert select_search_words(f"Robin {surname}") == ["robin", surname.lower()]


@pytest.mark.parametrize(
    ("query", "stored", "expected"),
    [
        ("Acme Co", "Acme Co.", "SAME"),
        ("Acme Co", "Acme Company", "NEAR"),
        ("Petrel Bank NA", "Petrel Bank, N.A.", "SAME"),
        ("Hon. Ann Alder", "The Hon. Ann Alder", "SAME"),
        ("Alder, Ms.", "Ms Alder", "SAME"),
        ("In re Alder", "Alder", "SAME"),
        ("Soo-in Park", "Sooin Park", "SAME"),
        ("Md Rahman", "Rahman, Md", "SAME"),
        ("Ms. Co", "Sumac & Co", "NONE"),
        ("Ms. Co", "Birch Co.", "NONE"),
        ("Mr. Na", "Petrel Bank, N.A.", "NONE"),
        ("Mr. Na", "Ms. Co", "NONE"),
        ("Mr. In", "Brothers in Arms", "NONE"),
        ("Mr. Hon", "Hon. Ann Alder", "NONE"),
        ("Sumac AG", "Vetch AG", "NONE"),
        ("David Law", "Sumac Law Firm", "NONE"),
        ("Petrel National Bank", "Robin Bank", "NONE"),
    ],
)
def test_suffixes_and_titles_are_still_not_surnames(query, stored, expected):
    assert compare_names(query, stored, is_person=True) is MatchLevel[expected]


def test_a_company_suffix_is_not_searched_for():
    assert (
        select_search_words("Sumac AG")
        == select_search_words("Sumac & Co.")
        == select_search_words("Sumac Law Firm")
        == ["sumac"]
    )


WORDS = st.sampled_from([*SURNAMES, "Mr.", "&", "Inc.", "N.A.", "T.", "Ana", "Anaco", "Sooin", "Soo", "in", "Ana,"])


@settings(derandomize=True, max_examples=1500, deadline=None, database=None)
@given(*[st.lists(WORDS, max_size=4).map(" ".join)] * 2)
def test_the_index_omits_no_match_among_generic_words(query, stored):
    if (
        compare_names(query, stored, is_person=True)
        or compare_name_to_title(query, stored)
        or is_mentioned(query, stored)
    ):
        assert NameIndex([stored]).find_candidates(query) == {stored}


@pytest.mark.parametrize(
    ("query", "stored"), [("Mr. Na", "Tae-yang Na"), ("Ms. Co", "Ana Co"), ("David Law", "Dave Law")]
)
def test_who_is_finds_a_witness_and_a_contact_with_a_generic_word_surname(call, data, query, stored):
    data.add_witness(5, stored)
    contact = data.add_contact(stored)
    result = call("who_is", names=[query])
    assert "neutral witness in [matter:5]" in result
    assert f"{stored} [contact:{contact.id}]" in result
