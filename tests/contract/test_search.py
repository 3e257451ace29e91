"""Search within a matter, which is the only evidence of a never-for-AI mark, and search across the practice."""

import re
import secrets

import pytest

from tests.contract.client import find_ids, split_rows
from tests.contract.prerequisites import fail_missing


def search_handles(api, matter_id, query, **options):
    """Return the handles that match the words of `query`, without near misses and matches by meaning."""
    hits = api.search_matter(matter_id, query=query, limit=40, **options)["hits"]
    return [hit["handle"] for hit in hits if not hit.get("fuzzy") and not hit.get("semantic")]


def test_marked_document_is_listed_and_readable_but_never_found(api, mcp, prerequisites):
    document = prerequisites.marked_document
    assert document["text"][:1000] in mcp.get_text("read_document", document_id=document["id"])
    words = " ".join(re.findall(r"\b[a-z]{5,}\b", document["text"])[:3])
    for query in (document["name"], document["name"][:-1], words):
        hits = api.search_matter(document["matter_id"], query=query, kinds=["document"], limit=40)["hits"]
        assert len(hits) < 40, f"the search for {query!r} is capped, so it proves nothing"
        assert document["id"] not in [hit["id"] for hit in hits]
        assert f"[doc:{document['id']}]" not in mcp.get_text(
            "search_matter", matter_id=document["matter_id"], query=query
        )


def test_filed_message_is_found_as_its_document(api, prerequisites):
    message = prerequisites.filed_message
    document = api.get_json(f"/case/api/documents/{message.document_id}/")
    for query in (document["name"], message.words):
        assert f"doc:{message.document_id}" in search_handles(api, message.matter_id, query, kinds=["document"])
    assert re.match(r"--- Page 1 ---\s+From: .+\s+To: .+\s+Date: .+\s+Subject:", document["text"])


def test_filed_message_is_readable_but_found_only_under_another_mailboxes_thread(transport, api, prerequisites):
    message = prerequisites.filed_message
    thread_text = transport.get_text("read_email_thread", matter_id=message.matter_id, thread_id=message.thread_id)
    assert all(word in thread_text for word in message.words.split())
    handles = search_handles(api, message.matter_id, message.words, kinds=["email"])
    assert f"thread:{message.thread_id}" not in handles
    if not handles:
        fail_missing("a second mailbox's copy of the filed message", "Sync the message from two mailboxes.")
    copy_thread_id = handles[0].removeprefix("thread:")
    assert f"[thread {copy_thread_id}]" not in transport.read_section(message.matter_id, "emails")
    assert transport.get_error_status("read_email_thread", matter_id=message.matter_id, thread_id=copy_thread_id) == 404


def test_only_json_names_the_document_of_a_highlight(api, mcp, prerequisites):
    matter_id, row = prerequisites.find_match(
        "a highlight", "highlights", r'^- \[hl:(\d+)\] (\(.*?\.\)): "([^"\n]{1,100})\b '
    )
    arguments = {"query": row[3].replace("-", " "), "kinds": ["highlight"], "limit": 40}
    (hit,) = (hit for hit in api.search_matter(matter_id, **arguments)["hits"] if hit["handle"] == f"hl:{row[1]}")
    assert hit["name"] == row[2]
    assert hit["document_id"] in find_ids(api.read_section(matter_id, "documents"), "doc")
    text = mcp.get_text("search_matter", matter_id=matter_id, **arguments)
    assert f"- [hl:{row[1]}] {row[2]} | {hit['category']}" in text
    assert "[doc:" not in text


def test_query_syntax(api, matter_id, marker):
    roof, cellar = (
        f"fact:{api.create_record('add_fact', matter_id=matter_id, description=f'{marker} {words}')}"
        for words in ("leaking roofs today", "flooded cellar")
    )
    expected_handles = {
        f"{marker} roof leaks": {roof},  # stemmed, in any order
        f"{marker} the roof": {roof},  # a stop word is ignored
        f"{marker} roof cellar": set(),  # every word is required
        f"{marker} roof OR {marker} cellar": {roof, cellar},
        f"{marker} -roof": {cellar},
        f'{marker} "leaking roofs"': {roof},
        f'{marker} "roofs leaking"': set(),
    }
    assert {query: set(search_handles(api, matter_id, query)) for query in expected_handles} == expected_handles


def test_hit_layout_on_both_transports(api, mcp, matter_id, marker):
    fact_id = api.create_record("add_fact", matter_id=matter_id, description=f"{marker} signed", date="2001-02-03")
    arguments = {"queries": [marker, f"{marker} signed"], "kinds": ["fact"], "limit": 1}
    assert api.search_matter(matter_id, **arguments)["hits"] == [
        {
            "kind": "fact",
            "id": fact_id,
            "handle": f"fact:{fact_id}",
            "name": f"{marker} signed",
            "category": "timeline",
            "date": "2001-02-03",
            "snippet": f"{marker} signed",
            "matched": arguments["queries"],
            "seen": False,
        }
    ]
    assert mcp.get_text("search_matter", matter_id=matter_id, **arguments) == (
        f"- [fact:{fact_id}] {marker} signed | timeline | 2001-02-03 (matched: {marker}; {marker} signed)\n"
        f"  {marker} signed"
    )


def test_near_misses_are_flagged_and_tried_only_if_no_query_matches(api, mcp, matter_id, marker):
    fact_id = api.create_record("add_fact", matter_id=matter_id, description=marker)
    misspelled = f"{marker}qq"
    result = api.search_matter(matter_id, query=misspelled, kinds=["fact"])
    if result["hits"][0].get("semantic"):
        pytest.skip("This Kosmos searches by meaning, which finds a hit before near misses are tried.")
    assert (result["hits"][0]["id"], result["hits"][0]["fuzzy"], "note" in result) == (fact_id, True, True)
    assert "| timeline (fuzzy)\n" in mcp.get_text("search_matter", matter_id=matter_id, query=misspelled)
    assert api.search_matter(matter_id, queries=[marker, misspelled])["hits"][0]["matched"] == [marker]


def test_only_five_distinct_queries_run(api, matter_id):
    assert api.search_matter(matter_id, query="A1", queries=["a1", *"bcdef"])["queries"] == ["A1", *"bcde"]
    assert api.send_request("POST", f"/case/api/matter/{matter_id}/search/", json={"query": " "}).status_code == 400


def test_hits_are_capped_at_40_and_total_counts_only_those(api, matter_id):
    query = "contract suite filler"  # no marker: facts cannot be deleted, so later runs reuse these
    for _ in range(41 - api.read_section(matter_id, "timeline").count(query)):
        api.create_record("add_fact", matter_id=matter_id, description=query)
    totals = [api.search_matter(matter_id, query=query, limit=limit)["total"] for limit in (None, -3, 99)]
    assert totals == [15, 1, 40]
    assert api.search_matter(matter_id, query=query, kinds=["note"])["total"] == 15, "no known kind means every kind"
    assert search_handles(api, matter_id, query, kinds=["email"]) == []


def test_contact_is_found_by_name_prefix_and_by_phone_digits(transport, api, marker):
    phone = f"555{secrets.randbelow(10**7):07}"
    contact_id = api.create_record(
        "add_contact", name=f"Al {marker}", company="Ash LLP", email="al@example.com", phone=phone
    )
    expected = f"Contacts (1):\n- [contact:{contact_id}] Al {marker} (Ash LLP, al@example.com, {phone})"
    for query in (marker[:-3], phone, phone[1:]):
        assert transport.get_text("search_kosmos", query=query, scope="contacts") == expected
    punctuated = f"({phone[:3]}) {phone[3:6]}-{phone[6:]}"
    assert contact_id not in find_ids(
        transport.get_text("search_kosmos", query=punctuated, scope="contacts"), "contact"
    )


def test_practice_search_lists_20_of_a_kind_and_counts_the_rest(transport, api):
    for index in range(22):  # a repeated name creates nothing, so later runs reuse these
        api.create_record("add_contact", name=f"Zqxfiller {index}")
    text = transport.get_text("search_kosmos", query="Zqxfiller", scope="contacts")
    assert (text.splitlines()[0], len(split_rows(text))) == ("Contacts (22):", 20)
    assert text.splitlines()[-1].startswith("  ...and 2 more")


def test_practice_search_finds_matters_of_any_status(transport, prerequisites):
    matter = prerequisites.pending_matter
    client = f", client {matter['client']}" if matter["client"] else ""
    text = transport.get_text("search_kosmos", query=matter["name"], scope="matters")
    assert f"\n- [matter:{matter['id']}] {matter['name']} (Pending{client})" in text


def test_case_number_matches_without_punctuation(transport, api, prerequisites):
    matter_id = prerequisites.find_filled_matter_id("proceedings")
    body = api.get_json(f"/matters/api/{matter_id}/")
    proceeding = body["proceedings"][0]
    details = ", ".join(filter(None, (proceeding[key] for key in ("case_number", "forum", "nickname"))))
    query = " ".join(re.sub(r"\W", "", proceeding["case_number"]).lower())
    text = transport.get_text("search_kosmos", query=query, scope="proceedings")
    assert f"- [proceeding:{proceeding['id']}] {details} in [matter:{matter_id}] {body['matter']['name']}" in text


def test_practice_search_ignores_witnesses_and_refuses_an_unknown_scope(transport, api, matter_id, marker):
    api.create_record("add_witness", matter_id=matter_id, name=marker)
    assert transport.get_text("search_kosmos", query=marker).startswith("No ")
    assert transport.get_error_status("search_kosmos", query=marker, scope="notes") == 400
