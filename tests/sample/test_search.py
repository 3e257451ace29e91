"""Every expected value here is what PostgreSQL 15 answers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.sample.search import fulltext, near_miss
from desktop.sample.search.words import numbered_words

TEXTS = [(1, "", "The roof leaked badly"), (2, "", "A leak in the cellar"), (3, "Roof", "")]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("leaking", {1, 2}),
        ("when did the roof leak", {1}),
        ("the", set()),
        ('"leaked roof"', set()),
        ('"leak of a cellar"', {2}),
        ('"leak cellar"', set()),
        ('roof "badly leaked', set()),
        ("cellar OR badly", {1, 2}),
        ("cellar or badly", {1, 2}),
        ("or cellar or", {2}),
        ("leak -cellar", {1}),
        ("leak - cellar", {1}),
        ("leak --cellar", {2}),
        ("-cellar", {1, 3}),
        ('roof -"roof leaked"', {3}),
        ("roof & (leak)", {1}),
    ],
)
def test_query_syntax(query, expected):
    assert set(fulltext.search(query, TEXTS)) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("2026-01-05_letter.PDF", ["2026-01-05_letter.pdf"]),
        ("Lease (1).pdf", ["leas", "1", "pdf"]),
        ("Q1/Q2 ann@alder.example", ["q1/q2", "ann@alder.example"]),
        ("CV-1042 $48,750.00", ["cv", "-1042", "48", "750.00"]),
        ("high-pressure", ["high-pressur", "high", "pressur"]),
        ("<draft> Muñoz", ["muñoz"]),
    ],
)
def test_what_counts_as_a_word(text, words):
    assert [word for _, word in numbered_words(text)] == words


@pytest.mark.parametrize(
    ("before", "found"),
    [("the " * 16_381, [1]), ("the " * 16_382, []), ("roof " * 254, [1]), ("roof " * 255, [])],
    ids=["last positions", "past the last position", "255th use", "256th use"],
)
def test_where_phrases_stop_matching(before, found):
    assert fulltext.search('"roof drain"', [(1, "", before + "roof drain")]) == found


def test_near_misses():
    assert near_miss.similarity("word", "two words") == pytest.approx(0.8)
    assert near_miss.similarity("---", "---") == 0


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(['"', "OR", "NOT", "(", "*", ":", " ", "leak", "\0", "é"])).map("".join))
def test_no_query_is_a_syntax_error(query):
    assert 3 not in fulltext.search(query, TEXTS)
