"""Matter search by client and inexact name, phrase search in long documents, and the tool list size."""

import json

import pytest

from desktop.services.kosmos.tools.phrase_search import MAX_READ_DOCUMENT_COUNT
from desktop.services.kosmos.tools.queries import parse_phrase_query
from tests.services.kosmos.scan_helpers import disable_throttling, find_row  # noqa: F401
from tests.support.callers import StdioClient

FILLER = "Nothing more was said that day. " * 3000  # past the last word whose position Kosmos keeps


def test_matter_is_found_by_client_and_by_inexact_name(data, every_route):
    for query in ("Alder v Birch", "alder vs. birch", "Birch / Alder", "Adler v. Birch", "Ann Alder", "Alder, Ann"):
        assert "[id 1] Alder v. Birch Properties" in every_route("find_matter", query=query)
    assert "near matches only" in every_route("find_matter", query="Adler v. Birch")
    matter = data.add_matter("In re 12 Mill Street", client_id=data.add_contact("José Muñoz").id)
    assert f"[id {matter.id}]" in every_route("find_matter", query="Jose Munoz")


def test_a_closed_matter_is_found_by_client(call):
    assert "(Closed)" in find_row("[matter:15]", call("find_matter", query="Walt Willow"))


def test_clients_are_not_given_when_the_overview_is_off(every_route, set_rules):
    set_rules(sections_off=["overview"])
    text = every_route("find_matter", query="Uma")
    assert "Tamarack" not in text
    assert "Clients were not searched" in text


def test_practice_search_accepts_formatted_phone_numbers(both_routes):
    assert "Neil Thistle" in both_routes("search_kosmos", query="(555) 555-0107")


@pytest.mark.parametrize(
    ("query", "words", "alternatives"),
    [
        ('"repair or replace" roof', "repair replace roof", [["repair or replace"]]),
        ('high-pressure OR "a b" -hose OR tap', "high pressure or a b -hose", [["high-pressure"], ["a b"]]),
        ("CV-1042", "CV", [["CV-1042"]]),
        ('"stop - go', "stop go", [["stop - go"]]),
    ],
)
def test_phrase_is_relaxed_to_words_without_operators(query, words, alternatives):
    assert (parse_phrase_query(query).words, parse_phrase_query(query).alternatives) == (words, alternatives)


@pytest.mark.parametrize("query", ["roof leak", '"roof"', 'roof -"blue tarpaulin"'])
def test_other_queries_send_no_extra_requests(query):
    assert parse_phrase_query(query) is None


@pytest.mark.parametrize("query", ["high-pressure", '"pressure hose burst"', "“pressure hose burst”"])
def test_a_phrase_is_found_late_in_a_long_document(data, call, query):
    matching_document = data.add_document(10, "Has it", f"{FILLER} The high-pressure hose burst.")
    data.add_document(10, "Scattered", f"{FILLER} A burst of pressure on the high hose.")
    text = call("search_matter", matter_id=10, query=query)
    assert text.startswith(f"- [doc:{matching_document.id}] Has it")
    assert text.count("Phrase confirmed") == 1
    assert "NOT the phrase" in find_row("Scattered", text)


def test_a_phrase_in_the_deposition_comes_with_its_cite(call):
    assert "187:11 (PDF page 188)" in call("search_matter", matter_id=1, query='"patch it and pray"')


def test_phrase_beyond_the_oauth_text_limit_is_unconfirmed(sign_in, open_dispatcher):
    sign_in()
    text = open_dispatcher()("search_matter", matter_id=1, query='"patch it and pray"')
    assert "[doc:1]" in find_row("NOT confirmed or ruled out", text)
    assert "No hits" not in text


def test_unread_documents_are_reported_as_unchecked(data, call):
    for number in range(MAX_READ_DOCUMENT_COUNT + 2):
        data.add_document(10, f"Memo {number}", "The pressure was high.")
    text = call("search_matter", matter_id=10, query="high-pressure")
    assert find_row("NOT confirmed or ruled out", text).count("[doc:") == 2


@pytest.mark.parametrize("why", ["marked", "blocked", "reading off"])
def test_a_phrase_search_gives_no_text_that_is_withheld(data, call, set_rules, why):
    document = data.add_document(10, "Memo", f"{FILLER} The high-pressure zqcanary.", never_for_ai=why == "marked")
    set_rules(blocked_documents=[document.id] if why == "blocked" else [])
    set_rules(tools_off=["read_document"] if why == "reading off" else [])
    text = call("search_matter", matter_id=10, query="high-pressure")
    assert "zqcanary" not in text
    assert "Phrase confirmed" not in text
    assert ("Memo" in text) == (why == "reading off")


@pytest.mark.parametrize("every_route", ["A-token", "C3-token", "C3-signed"], indirect=True)
def test_the_whole_tool_list_stays_under_32000_characters(home, every_route):
    with StdioClient(home) as server:
        server.handshake()
        tools = server.ask("tools/list")["result"]["tools"]
    assert {"agenda", "who_is"} <= {tool["name"] for tool in tools}
    assert len(json.dumps(tools, ensure_ascii=False, separators=(",", ":"))) < 32_000


def test_matter_is_suggested_for_one_fuzzy_word_match(call):
    text = call("find_matter", query="hawthorne brewhouse")
    assert "near matches only" in text
    assert "Hawthorn Brewing Lease" in text


def test_matters_that_are_not_open_are_counted_unless_restricted(call, set_rules):
    assert "And 1 closed or pending" in call("find_matter", query="hawthorn")
    set_rules(blocked_matters=[16])
    assert "pending" not in call("find_matter", query="hawthorn")
