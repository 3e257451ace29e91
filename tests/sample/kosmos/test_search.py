import re

import pytest


def search(user, matter=1, **body):
    return user.post(f"/case/api/matter/{matter}/search/", json=body).json()


def test_matter_search(kosmos, paralegal):
    (hit,) = search(paralegal, query="green notebooks")["hits"]
    assert hit["handle"] == "doc:1"
    assert "green notebook" in hit["snippet"]
    assert search(paralegal, query="A1", queries=["a1", *"bcdef"])["queries"] == ["A1", *"bcde"]
    assert {hit["kind"] for hit in search(paralegal, query="roof", kinds=["fact", "odd"])["hits"]} == {"fact"}
    assert search(paralegal, query="roof", limit=-3)["total"] == 1
    assert search(paralegal, query="mortgage")["hits"] == []  # marked never-for-AI, yet readable by id
    assert "mortgage" in paralegal.get("/case/api/documents/7/").json()["text"]
    assert search(paralegal, query="Kestral")["hits"][0]["fuzzy"]
    assert "error" in search(paralegal, query=" ")
    kosmos.data.documents[2].text = "A zeppelin"
    kosmos.generation = "B"
    assert search(paralegal, query="zeppelin", kinds=["note"])["hits"][0]["handle"] == "doc:2"


def handles(user, query, matter=1, **body):
    return [hit["handle"] for hit in search(user, matter, query=query, **body)["hits"]]


def test_phrases_miss_late_in_a_long_document(kosmos, paralegal):
    kosmos.data.documents[1].text += " a high-pressure hose"
    for query in ('"green notebook"', "high-pressure"):
        assert handles(paralegal, query, kinds=["document"]) == []
    for query in ("green notebook", "high pressure", '"blue tarpaulin"'):
        assert handles(paralegal, query, kinds=["document"]) == ["doc:1"]


def test_a_quoted_query_gets_the_start_of_the_document(paralegal):
    (hit,) = search(paralegal, query='"blue tarpaulin"', kinds=["document"])["hits"]
    assert hit["snippet"].startswith("Deposition of Martin Holly  --- Page 1 ---")


def test_the_index_has_the_description_but_not_the_end_of_a_huge_text(kosmos, paralegal):
    document = kosmos.data.add_document(1, "Dump", "aardvark" + " " * 900_000 + "zebra", description="gazelle")
    assert handles(paralegal, "aardvark gazelle") == [f"doc:{document.id}"]
    assert handles(paralegal, "zebra") == []


def test_a_document_can_be_pushed_out_of_the_search_for_its_name(kosmos, paralegal):
    for number in range(40):
        kosmos.data.add_document(1, f"Letter {number}", "the lease " * 20)
    found = handles(paralegal, "Lease", limit=99)
    assert (len(found), "doc:2" in found) == (40, False)


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("Smith -Draft", "near miss"),
        ("Lease - Final", "near miss"),
        ("Buy or Sell", "words"),
        ('"Final" v2.pdf', "words"),
        ("2026-01-05_letter.PDF", "words"),
        ("To Be", "near miss"),
        ("---", None),
    ],
)
def test_how_an_unmarked_document_is_found_by_its_name(paralegal, name, how):
    hits = search(paralegal, 2, query=name)["hits"]
    assert {hit["name"]: "near miss" if hit.get("fuzzy") else "words" for hit in hits}.get(name) == how


def test_marked_documents_are_left_out_of_search_only(kosmos, paralegal, section):
    marked = [document for document in kosmos.data.documents.of(2) if document.never_for_ai]
    assert len(marked) == 6
    for document in marked:
        for query in (document.name, document.text):
            assert f"doc:{document.id}" not in handles(paralegal, query, 2)
        assert f"[doc:{document.id}] {document.name}" in section("documents", 2)
        assert paralegal.get(f"/case/api/documents/{document.id}/").json()["text"] == document.text
    assert handles(paralegal, "slept", 2) == ["hl:6"]


def test_marked_messages_are_left_out_of_search_only(paralegal, section):
    assert handles(paralegal, "Medical history", 2, kinds=["email"]) == []
    assert handles(paralegal, "stubs", 2) == ["thread:18f3b7"]
    for thread, word in [("18f3a0", "saxifrage"), ("18f3b7", "pennyroyal")]:
        assert handles(paralegal, word, 2) == []
        assert f"[thread {thread}]" in section("emails", 2)
        assert word in paralegal.get(f"/case/api/matter/2/emails/{thread}/").json()["text"]


@pytest.mark.parametrize(
    ("query", "scope"),
    [("Ann Alder", "matters"), ("Superior Court", "proceedings"), ("(555) 555-0107", "contacts"), ("Bramble", "all")],
)
def test_what_practice_search_does_not_look_at(partner, query, scope):
    assert partner.get("/search/api/", params={"q": query, "scope": scope}).json()["total"] == 0


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("ceiling", "- [matter:1] Alder v. Birch Properties (Open, client Ann Alder)\n  Status note: Discovery"),
        ("cv 1042", "- [proceeding:1] CV-1042, Elm County Superior Court in [matter:1] Alder v. Birch Properties"),
        ("5550102", "- [contact:2] Bo Birch (Birch Properties Inc., bo@birchproperties.example, 5555550102)"),
        ("Gors", "- [intake:2] Greta Gorse (DAY, Open, Real Estate)"),
    ],
)
def test_practice_search_rows(partner, query, row):
    text = partner.get("/search/api/", params={"q": query}).json()["text"]
    assert re.sub(r"\d{4}-\d\d-\d\d", "DAY", text).endswith(f" (1):\n{row}")
