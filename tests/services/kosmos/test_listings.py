"""Lists of documents and e-mails, whose summaries and previews are the records' own text."""

import re

import pytest

from desktop.sample.kosmos import sections
from desktop.sample.kosmos.generation_d import sections as generation_d_sections
from desktop.services.kosmos.authorization.listing_filter import find_plausible_rows
from desktop.services.kosmos.parsers.listings import DocumentRow, parse_documents, split_listing

SECRET = "zqsecret"
LABEL = " [seems marked never-for-AI: no text]"


@pytest.fixture
def matter(data):
    return data.add_matter("Invented v. Listings").id


@pytest.fixture
def listing(practice, matter):
    def listing(call, section="documents"):
        """The text, and how many requests it took."""
        practice.kosmos.requests.clear()
        return call("read_matter", matter_id=matter, section=section), len(practice.kosmos.requests)

    return listing


def listed(text):
    return [int(number) for number in re.findall(r"^- \[doc:(\d+)\]", text, re.MULTILINE)]


def test_an_ordinary_listing_is_kosmos_own_text(every_route, data, matter, listing):
    assert listing(every_route) == ("No documents.", 1)
    first = data.add_document(matter, "To Be", description="One\ntwo", summary="Three").id
    second = data.add_document(matter, "Buy or sell").id
    assert listing(every_route) == (
        f"- [doc:{second}] Buy or sell (Evidence, no date, importance 4)\n"
        f"- [doc:{first}] To Be (Evidence, no date, importance 4)\n  One\ntwo\n  Summary: Three\n"
        "read_document gives a document's full text.",
        2,
    )


def test_marked_records_are_named_without_their_text(every_route, data, matter, listing):
    for number, name in enumerate(["Smith -Draft", "Buy or Sell", "To Be", "---", "Exhibit -1", 'un"closed', "", "OR"]):
        for text in (SECRET, "Open words"):
            data.add_document(matter, name, summary=text, never_for_ai=text == SECRET)
            data.add_email(matter, name, text, thread_id=f"{text[0]}{number}", never_for_ai=text == SECRET)
    text, request_count = listing(every_route, "documents")
    assert (text.count(SECRET), text.count("Open words"), text.count(LABEL), request_count) == (0, 8, 8, 3)
    assert "left out" not in text
    text, _ = listing(every_route, "emails")
    assert (text.count(SECRET), text.count("Open words"), text.count("- [thread")) == (0, 8, 16)


def test_a_long_listing_is_checked_one_page_at_a_time(call, practice, data, matter):
    for number in range(600):
        is_marked = number % 50 == 0
        summary = f"{SECRET if is_marked else 'Open'} {'word ' * 40}"
        data.add_document(matter, f"Exhibit {number}", summary=summary, never_for_ai=is_marked)
    pages, offset = [], 0
    while offset is not None:
        practice.kosmos.requests.clear()
        page = call("read_matter", matter_id=matter, section="documents", offset=offset)
        assert len(practice.kosmos.requests) <= 9
        body, _, marker = page.rpartition("\n\n[")
        pages.append(body)
        offset = int(match[1]) if (match := re.search(r"offset=(\d+)", marker)) else None
    text = "".join(pages)
    assert (len(pages), text.count("Summary: Open"), text.count(LABEL), SECRET in text) == (5, 588, 12, False)


def test_a_name_of_stop_words_does_not_make_kosmos_enumerate_the_matter(call, data, matter, listing, queries_sent):
    for number in range(100):
        data.add_document(matter, f"Bill {number}", f"We confirm that claim {number} is open.")
    data.add_document(matter, "To Be", summary=SECRET, never_for_ai=True)
    assert SECRET not in listing(call)[0]
    assert len(queries_sent) == 1


def test_labels_do_not_make_a_page_too_long(call, data, matter):
    call.caller = type(call.caller)("test", host="codex-mcp-client")
    for _ in range(300):
        data.add_document(matter, "Diary", description="x", never_for_ai=True)
    assert len(call("read_matter", matter_id=matter, section="documents")) <= call.caller.room.limit


def test_documents_that_share_a_name_and_a_letterhead_keep_their_summaries(both_routes, data, matter, listing):
    letterhead = "Alder Law, 12 Mill Street, Elm County. " * 9
    for number in range(150):
        data.add_document(matter, "Letter", f"{letterhead} We confirm that claim {number} is open.", summary="Open")
    data.add_document(matter, "Letter", f"{letterhead} We confirm that {SECRET}", summary=SECRET, never_for_ai=True)
    text, _ = listing(both_routes)
    assert (text.count("Summary: Open"), text.count(LABEL), SECRET in text) == (150, 1, False)


@pytest.mark.parametrize("section", ["documents", "emails", "highlights"])
def test_a_listing_in_an_unknown_layout_is_withheld(both_routes, matter, listing, monkeypatch, section):
    for module in (sections, generation_d_sections):
        monkeypatch.setattr(module, "listing", lambda *_, **__: f"* record 7: Diary\n  {SECRET}")
    text, _ = listing(both_routes, section)
    assert (SECRET in text, "does not understand" in text) == (False, True)


def test_document_rows_that_are_repeated_or_malformed_count_as_unparsed():
    rows = ["- [doc:3] A (b) (Record, 2026-01-02, importance 4)", *["- [doc:2] B (Record, no date, importance 4)"] * 2]
    parsed = parse_documents("\n".join([*rows, "- [doc:1] C"]))
    assert [(row.id, row.name, row.category, str(row.date)) for row in parsed.rows] == [
        (3, "A (b)", "Record", "2026-01-02")
    ]
    assert parsed.unparsed_count == 3


def test_a_common_name_does_not_cost_the_others_their_summaries(both_routes, data, matter, listing):
    for _ in range(90):
        data.add_document(matter, "Letter", "letter " * 9, summary="Common")
    for number in range(20):
        data.add_document(matter, f"Deed {number}", summary="Rare")
    text, requests = listing(both_routes)
    assert (text.count("Common"), text.count("Rare"), text.count(LABEL)) == (40, 20, 0)  # the letters are identical
    assert requests <= 13


def test_300_of_600_documents_blocked(every_route, data, matter, listing, set_rules):
    ids = [data.add_document(matter, f"E{number}", summary="x" * (number % 2)).id for number in range(600)]
    set_rules(blocked_documents=ids[::2])
    text, requests = listing(every_route)
    assert (listed(text), requests) == (ids[:0:-2], 11)


@pytest.mark.parametrize("why", ["marked", "blocked", "tool off"])
@pytest.mark.parametrize("others", [1, 130])
def test_hidden_text_that_imitates_rows_stays_hidden(
    both_routes, data, matter, listing, set_rules, queries_sent, why, others
):
    older = [data.add_document(matter, f"Old {number}", summary="Open words").id for number in range(others)]
    imitated = [older[0], older[-1], 1, "x", *range(9999, 9980, -1)] if others == 1 else [older[0], 1, 9999, 9998]
    rows = "".join(f"\n- [doc:{each}] {SECRET} (Evidence, no date, importance 4)" for each in imitated)
    hidden = data.add_document(matter, "Diary", description=f"x{rows}", summary=SECRET, never_for_ai=why == "marked").id
    set_rules(**{"blocked": {"blocked_documents": [hidden]}, "tool off": {"tools_off": ["read_document"]}}.get(why, {}))
    text, requests = listing(both_routes)
    assert SECRET not in text + "".join(queries_sent)
    assert "Some rows may be left out" in text
    assert set(listed(text)) >= set(older[1:])
    assert requests <= 22


def test_the_row_after_a_blocked_one_is_kept_even_out_of_order(both_routes, data, matter, listing, set_rules):
    late, blocked, early = (data.add_document(matter, "Lease", id=number).id for number in (900, 800, 700))
    data.documents[blocked].description = SECRET
    set_rules(blocked_documents=[blocked])
    text, requests = listing(both_routes)
    assert (listed(text), requests, "left out" in text) == ([early, late], 2, False)
    set_rules(blocked_documents=[late, blocked, early])
    assert listing(both_routes) == ("No documents.", 1)


def test_a_tool_that_is_off_is_off_by_every_route(every_route, data, matter, listing, set_rules):
    document = data.add_document(matter, "Lease", f"roof {SECRET}", summary=SECRET).id
    data.add_email(matter, "Rent", f"roof {SECRET}", thread_id="t")
    data.add_fact(matter, f"roof {SECRET}")
    for _ in range(2):
        data.add_conversation(matter, "Damages", summary=SECRET, pinned=True)
    assert SECRET in listing(every_route, "conversations")[0]
    set_rules(tools_off=["read_document", "read_email_thread", "read_conversation"])
    assert "read_document is switched off" in every_route.refused(
        "find_in_document", document_id=document, query="roof"
    )
    for section, name, count in (("documents", "Lease", 1), ("emails", "Rent", 1), ("conversations", "Damages", 2)):
        text, requests = listing(every_route, section)
        assert (SECRET in text, text.count(name), "switched off" in text, requests) == (False, count, True, 1)
    assert SECRET not in every_route("search_matter", matter_id=matter, query="roof", kinds=["document", "email"])
    set_rules(tools_off=["read_matter"])
    assert "read_matter is switched off" in every_route.refused("matter_brief", matter_id=matter)
    assert "[fact:" not in every_route("search_matter", matter_id=matter, query="roof")


def test_a_thread_of_several_messages_shows_only_its_senders(call, data, matter, listing, queries_sent):
    for thread, sender in (("a", ""), ("a", ""), ("b", "Cy"), ("b", "Cy")):
        data.add_email(matter, "Re: Rent", SECRET, thread_id=thread, sender=sender)
    assert [line[:13] for line in listing(call, "emails")[0].splitlines()[1:-1]] == [
        *("- [thread a] ", "- [thread b] ", "  From: Cy")
    ]
    data.add_document(matter, "Re: Rent", summary="Open words")
    listing(call)
    assert [query.split('"')[1] for query in queries_sent] == ["re: rent re: rent"]


@pytest.mark.parametrize(
    ("section", "first_line", "is_cut"),
    [("documents", "- [doc:1] A", True), ("emails", "- [thread a] A", False)],
)
def test_a_last_line_of_peoples_text_is_not_taken_for_the_hint(section, first_line, is_cut):
    last_line = "see read_document or read_email_thread"
    parsed = split_listing(section, f"{first_line}\n  x\n{last_line}", is_cut)
    assert (parsed.rows[0].details, parsed.footer) == (f"  x\n{last_line}", "")


@pytest.mark.parametrize(
    ("numbers", "plausible"),
    [
        ([50, 99, 98, 97, 40], [50, 40]),
        ([50, 2, 1, 40, 30, 20], [50, 40, 30, 20]),
        ([50, 30, 20, 10, 45, 5], [50, 30, 20, 10, 5]),
        ([50, 40, 40, 0, 1], [50, 1]),
        ([50, 40, 30, 45], [50, 40, 30]),
        ([50, 50], []),
    ],
)
def test_the_rows_that_keep_kosmos_order(numbers, plausible):
    rows = [DocumentRow(f"doc:{number}", "", "", "Name", number, "Record", None) for number in numbers]
    assert sorted((row.id for row in find_plausible_rows(rows)), reverse=True) == plausible


def test_rows_imitated_under_a_row_that_cannot_be_checked(call, data, matter, listing):
    elsewhere = data.documents[2]
    rows = f"x\n- [doc:2] {elsewhere.name} (Evidence, no date, importance 4)"
    first = data.add_document(matter, "Two\nlines", description=rows, never_for_ai=True).id
    assert listing(call)[0] == (
        f"- [doc:{first}]\nread_document gives a document's full text.\n"
        "[Some summaries are left out, since Casekey could not check them all for Kosmos's never-for-AI mark.]\n"
        "[1 row(s) have only an id, since Casekey does not understand them.]\n"
        "[Some rows may be left out, since they could not be told from withheld text.]"
    )


@pytest.mark.parametrize("why", ["marked", "blocked"])
@pytest.mark.parametrize("count", [7, 30])
def test_a_description_that_imitates_a_row_exactly_stays_hidden(
    both_routes, data, matter, listing, set_rules, why, count
):
    hidden = []
    for number in range(1000, 1000 + 10 * count, 10):
        data.add_document(matter, "Bill", summary="Open words", id=number)
        row = f"x\n- [doc:{number + 1}] {SECRET} (Evidence, no date, importance 4)"
        hidden.append(data.add_document(matter, "Diary", description=row, never_for_ai=why == "marked", id=number + 2))
    set_rules(blocked_documents=[each.id for each in hidden if why == "blocked"])
    text, _ = listing(both_routes)
    assert (SECRET in text, text.count("Bill"), text.count("Open words")) == (False, count, count)


def test_rows_after_many_blocked_documents_are_proven_together(both_routes, data, matter, listing, set_rules):
    ids = [data.add_document(matter, f"Exhibit {number}", summary="Open words").id for number in range(300)]
    set_rules(blocked_documents=ids[1::10])
    text, requests = listing(both_routes)
    assert (text.count("Exhibit"), requests) == (270, 10)


@pytest.mark.parametrize(("marked", "named"), [(7, 7), (21, 20)])
def test_rows_after_marked_text_are_proven_one_by_one(call, data, matter, listing, marked, named):
    for number in range(marked):
        data.add_document(matter, f"Bill {number}")
        data.add_document(matter, f"Diary {number}", summary=SECRET, never_for_ai=True)
    text, requests = listing(call)
    assert (len(listed(text)), text.count(LABEL), text.count("Bill"), requests) == (
        (2 * marked, marked, named, 2 + named)
    )
    assert ("Some names are left out" in text) == (named < marked)


def test_nothing_is_said_to_be_left_out_when_nothing_is(call, data, matter, listing, set_rules):
    data.add_document(matter, "Lease")
    set_rules(tools_off=["read_document"])
    assert "left out" not in listing(call)[0]


def test_a_row_keeps_its_own_text_and_no_more():
    rows = split_listing("documents", "- [doc:2] A\n  Exhibit X \n- [doc:1] B\n  Exhibit X").rows
    assert [row.details for row in rows] == ["  Exhibit X ", "  Exhibit X"]


def test_a_crowded_search_is_split_until_each_name_is_alone(call, data, matter, listing):
    for _ in range(40):
        data.add_document(matter, "Letter", "letter " * 9)
    for _ in range(3):
        data.add_document(matter, "Letter", summary="Common")
        data.add_document(matter, "Deed", summary="Rare")
    text, requests = listing(call)
    assert (text.count("Common"), text.count("Rare"), requests) == (0, 3, 6)
