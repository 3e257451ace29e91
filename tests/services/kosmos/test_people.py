import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.responses import Response

from desktop.services.kosmos.tools.matter_restrictions import RESTRICTION_NOTICE
from desktop.services.kosmos.tools.names import MatchLevel, NameIndex, compare_name_to_title, compare_names
from tests.services.kosmos.scan_helpers import disable_throttling, find_row  # noqa: F401


@pytest.mark.parametrize(
    ("query", "stored", "expected"),
    [
        ("HOLLY, Martin", "Martin Holly", "SAME"),
        ("Jose Munoz", "Dr. José Muñoz", "SAME"),
        ("Jose\u0301 Mun\u0303oz", "José Muñoz", "SAME"),
        ("Soren Lukasz", "Søren Łukasz", "SAME"),
        ("Pat O Neil", "Pat O’Neil", "SAME"),
        ("Ana Delacruz", "Ana De La Cruz", "SAME"),
        ("Sumac and Vetch, L.L.P.", "Sumac & Vetch LLP", "SAME"),
        ("王伟", "王 伟", "SAME"),
        ("Birch Properties LLC", "Birch Properties Inc.", "NEAR"),
        ("Martin Holly Jr.", "Martin Holly", "NEAR"),
        ("M. Holly", "Martin Holly", "NEAR"),
        ("Martin Holly", "M.J. Holly", "NEAR"),
        ("Martin J. Holly", "Holly, Martin", "NEAR"),
        ("Marten Hollie", "Martin Holly", "NEAR"),
        ("Ann Alder-Smith", "Ann Alder", "NEAR"),
        ("Holly", "Martin Holly", "NEAR"),
        ("Bob Smith", "Robert Smith", "ONE_WORD"),
        ("Bob Smith", "Smith, Robert", "ONE_WORD"),
        ("Martin Jones", "Martin Holly", "NONE"),
        ("M. H.", "Martin Holly", "NONE"),
        ("Acme Properties", "Birch Properties", "NONE"),
        ("", "Martin Holly", "NONE"),
    ],
)
def test_name_similarity_levels(query, stored, expected):
    assert compare_names(query, stored, is_person=True) is MatchLevel[expected]
    assert expected == "NONE" or NameIndex([stored]).find_candidates(query) == {stored}


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(*[st.lists(st.text("abé王", min_size=1, max_size=6), max_size=3).map(" ".join)] * 2)
def test_index_omits_no_similar_name(query, stored):
    if compare_names(query, stored) or compare_name_to_title(query, stored):
        assert NameIndex([stored]).find_candidates(query) == {stored}


def test_a_conflict_check_finds_the_hostile_witness_in_one_short_call(every_route):
    text = every_route("who_is", names=["Holly, Martin", "Birch Properties LLC", "Zed Nobody"])
    assert "- Martin Holly (Birch Properties): hostile witness in [matter:1] Alder v. Birch Properties" in text
    assert find_row("Bo Birch", text).startswith("- near: ")
    assert "Party" in find_row("Bo Birch", text)
    assert text.endswith("“Zed Nobody”:\nNo match in what was searched.")
    assert "does not clear any name" in text
    assert "closed or pending matters" in find_row("Not searched", text)
    assert len(text) <= 2000


def test_a_number_or_address_leads_to_its_owner_and_their_matter(data, every_route):
    for query in ("(555) 555-0107", "+1 555.555.0107 ext. 12", "555‑0107", "<NThistle@QuaysideMutual.example>"):
        row = find_row("Neil Thistle", every_route("who_is", names=[query]))
        assert "Adjuster" in row
        assert "Cedar v. Quayside Haulage" in row
    assert "Client in [matter:14]" in every_route("who_is", names=["555-555-0118"])
    assert "Felix Fern" in every_route("who_is", names=["555 555 0131"])
    data.add_contact("Stored With Marks", phone="(555) 555-0177")
    assert "- Stored With Marks" in every_route("who_is", names=["5555550177"])


def test_a_numbered_company_is_not_a_phone_number(data, call):
    data.add_witness(10, "Kay Ash", affiliation="7654321 Ontario Inc.")
    assert find_row("Kay Ash", call("who_is", names=["1234567 Ontario Inc."])).startswith("- near")


def test_closed_matters_intakes_and_mentions_are_found(data, every_route):
    data.add_witness(10, "Kay Ash", "Saw Zoltan Quux leave.")
    data.matters[11].description = "Against Xavier Plugh."
    text = every_route("who_is", names=["Pine Motors", "Gorse, G.", "Zoltan Quux", "Xavier Plugh", "Walt Willow"])
    assert "in the name of [matter:15] Willow v. Pine Motors (Closed)" in text
    assert "intake" in find_row("Greta Gorse", text)
    assert "[matter:10]" in find_row("Kay Ash", text)
    assert "description or details of [matter:11]" in text
    assert "Client in [matter:15]" in text


def test_same_name_contacts_keep_their_own_roles(data, call):
    for matter, role in ((10, "Client"), (11, "Party")):
        data.add_party(matter, data.add_contact("John Smith", email=f"{role}@x.example").id, role, "Client")
    text = call("who_is", names=["John Smith"])
    assert "[matter:11]" not in find_row("Client@x.example", text)
    assert "[matter:11]" in find_row("Party@x.example", text)


def test_search_cap_is_reported_and_hides_no_party(data, both_routes):
    for number in range(25):
        last_contact = data.add_contact(f"Person{number} Smith")
    data.add_party(10, last_contact.id, "Party", "Adversary")
    text = both_routes("who_is", names=["Smith"])
    assert "lists only 20 of a kind" in text
    assert "[matter:10]" in find_row("Person24", text)


def test_failed_search_is_not_treated_as_no_match(call, intercept_requests):
    intercept_requests(lambda: Response("<html>", 500), path="/search/api/")
    assert "INCOMPLETE: the search for" in call("who_is", names=["Felix Fern"])


def test_query_without_a_name_is_rejected(call):
    assert "no name, number or address" in call.refused("who_is", names=["Ann", "--"])


@pytest.mark.parametrize(
    ("section", "name", "gone"),
    [("witnesses", "Hank Spruce", "Quayside"), ("contacts", "Thistle", "Neil"), ("overview", "Tamarack", "Client in")],
)
def test_a_section_that_is_off_is_not_searched(every_route, set_rules, section, name, gone):
    assert gone in every_route("who_is", names=[name])
    set_rules(sections_off=[section, "contacts"])  # which lists the client too
    text = every_route("who_is", names=[name])
    assert gone not in text
    assert "switched off in Casekey" in text


def test_restricted_result_does_not_depend_on_whether_the_name_exists(data, every_route, open_dispatcher, set_rules):
    set_rules(blocked_matters=[10])
    calls = [
        ("who_is", {"names": ["Zoltan Quux"]}),
        ("find_matter", {"query": "Quux"}),
        ("search_kosmos", {"query": "Quux"}),
    ]
    baseline_results = [open_dispatcher()(tool, **arguments) for tool, arguments in calls]
    data.matters[10].name = "Zoltan Quux"
    data.matters[10].client_id = data.add_contact("Zoltan Quux").id
    data.add_witness(10, "Zoltan Quux")
    assert [open_dispatcher()(tool, **arguments) for tool, arguments in calls] == baseline_results
    assert all(RESTRICTION_NOTICE in text for text in baseline_results)
    assert "hostile witness" in every_route("who_is", names=["Martin Holly"])


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("Mohammed Al-Rashid", "Muhammad Alrashid"),
        ("Smith (deceased)", "John Smith"),
        ("Petrel Roofing Inc.", "Petrel Builders"),
        ("Petrel Roofing", "Petrel Holdings"),
        ("Nora Quill", "Nora Kwill"),
    ],
)
def test_name_that_shares_one_distinctive_word_is_found(call, data, stored, query):
    data.add_witness(5, stored)
    assert f"{stored}: neutral witness" in call("who_is", names=[query])


def test_unknown_address_matches_colleagues_unless_the_domain_is_public(call):
    assert "near (one word): Bo Birch" in call("who_is", names=["someone@birchproperties.example"])
    assert "No match" in call("who_is", names=["someone@mail.example"])
