"""Highlights are withheld with their document, which their rows do not name."""

import datetime as dt

import pytest

from desktop.sample.kosmos import search
from desktop.sample.web import HttpError

SECRET = "zqsecret"


@pytest.fixture
def matter(data):
    return data.add_matter("Invented v. Highlights").id


@pytest.fixture
def highlighted(data, matter):
    def highlighted(name, quotation, **fields):
        document = data.add_document(matter, name, f"Before. {quotation} After.", **fields)
        data.add_highlight(matter, document.id, quotation)
        return document

    return highlighted


@pytest.fixture
def both_ways(matter):
    return lambda call: [
        call("read_matter", matter_id=matter, section="highlights"),
        call("search_matter", matter_id=matter, query="roof", kinds=["highlight"]),
    ]


def test_ordinary_highlights_cost_three_more_requests(every_route, practice, matter, highlighted):
    for number in range(10):
        highlighted(f"Exhibit {number}", "Open words")
    practice.kosmos.requests.clear()
    text = every_route("read_matter", matter_id=matter, section="highlights")
    assert (text.count("Open words"), len(text.splitlines()), len(practice.kosmos.requests)) == (10, 10, 4)


@pytest.mark.parametrize("day", [None, dt.date(2026, 3, 1)])
def test_those_of_a_marked_document_are_withheld_until_it_is_released(
    every_route, highlighted, both_ways, set_rules, queries_sent, day
):
    highlighted("Letter of the roofer", "roof Open words", date=day)
    diary = highlighted("Diary", f"roof {SECRET}", short_name="Ltr. roofer", never_for_ai=True)
    listed, found = both_ways(every_route)
    assert (SECRET in listed + found, "Open words" in listed, "Open words" in found) == (False, True, True)
    assert f"[1 highlight(s) are withheld, as doc:{diary.id} may be marked" in listed
    assert f"doc:{diary.id}" not in found  # which would tell that it has the word
    assert SECRET not in "".join(queries_sent)
    set_rules(released=[f"doc:{diary.id}"])
    assert all(SECRET in text and "withheld" not in text for text in both_ways(every_route))


@pytest.mark.parametrize("limit", [1, 15])
def test_a_search_does_not_tell_which_words_a_marked_document_has(both_routes, matter, highlighted, limit):
    highlighted("Diary", "Nightmares", never_for_ai=True)
    has_it = both_routes("search_matter", matter_id=matter, query="nightmares", limit=limit)
    assert has_it == both_routes("search_matter", matter_id=matter, query="insomnia", limit=limit)


def test_withheld_ones_do_not_use_up_the_limit_of_a_search(both_routes, data, matter, highlighted):
    diary = highlighted("Diary", f"roof roof {SECRET}", never_for_ai=True, date=data.today)
    for _ in range(20):
        data.add_highlight(matter, diary.id, f"roof roof {SECRET}")
    highlighted("Lease", "roof Open words")
    text = both_routes("search_matter", matter_id=matter, query="roof", kinds=["highlight"])
    assert (SECRET in text, "Open words" in text, "Stopped" in text) == (False, True, False)


def test_one_is_read_beside_a_marked_document_of_the_same_name(both_routes, highlighted, both_ways):
    highlighted("Letter", "roof Open words")
    highlighted("Letter", f"roof {SECRET}", never_for_ai=True)
    for text in both_ways(both_routes):
        assert (SECRET in text, "Open words" in text) == (False, True)


def test_those_of_a_blocked_document_go_and_the_others_stay(every_route, highlighted, both_ways, set_rules):
    highlighted("Lease", "roof Open words")
    blocked = highlighted(f"Diary {SECRET}", f"roof {SECRET}")
    set_rules(blocked_documents=[blocked.id], released=[f"doc:{blocked.id}"])
    for text in both_ways(every_route):
        assert (SECRET in text, "Open words" in text, f"doc:{blocked.id}" in text) == (False, True, False)
        assert "not available to Claude" in text


@pytest.mark.parametrize("paragraph", ["", "4"])
def test_hundreds_are_traced_page_by_page(both_routes, practice, data, matter, paragraph):
    plain = data.add_document(matter, "Deposition", date=data.today).id
    marked = data.add_document(matter, "Deposition", never_for_ai=True).id
    for page in range(1, 101):
        data.add_highlight(matter, plain, "Open words", page, paragraph=paragraph)
        data.add_highlight(matter, marked, SECRET, page, paragraph=paragraph)
    practice.kosmos.requests.clear()
    text = both_routes("read_matter", matter_id=matter, section="highlights")
    assert (text.count("Open words"), SECRET in text, "[100 highlight(s) are withheld" in text) == (100, False, True)
    assert len(practice.kosmos.requests) <= (23 if paragraph else 16)


@pytest.mark.parametrize(("documents", "requests"), [(20, 3), (150, 7)])
def test_where_no_document_is_marked_none_needs_tracing(both_routes, practice, data, matter, documents, requests):
    ids = [data.add_document(matter, f"Letter {number}").id for number in range(documents)]
    for number in range(200):
        data.add_highlight(matter, ids[number % documents], "Open words")
    practice.kosmos.requests.clear()
    text = both_routes("read_matter", matter_id=matter, section="highlights")
    assert (text.count("Open words"), "withheld" in text, len(practice.kosmos.requests)) == (200, False, requests)


@pytest.mark.parametrize("why", ["marked", "blocked", "past the cut"])
def test_one_such_document_among_many_is_not_overlooked(both_routes, data, matter, highlighted, set_rules, why):
    diary = highlighted("Diary", SECRET, never_for_ai=why != "blocked", date=data.today)
    for number in range(130):
        highlighted(f"Letter {number}", "Open words", description="word " * 70 if why == "past the cut" else "")
    set_rules(blocked_documents=[diary.id] if why == "blocked" else [])
    assert SECRET not in both_routes("read_matter", matter_id=matter, section="highlights")


def test_one_is_read_among_more_undated_documents_than_can_be_checked(
    both_routes, data, matter, highlighted, both_ways
):
    highlighted("Lease", "roof Open words")
    for number in range(150):
        data.add_document(matter, f"Bill {number}")
    assert all("Open words" in text for text in both_ways(both_routes))


@pytest.mark.parametrize("letter_count", [60, 200])
def test_only_the_marked_one_of_many_letters_loses_its_highlight(
    both_routes, data, matter, highlighted, queries_sent, letter_count
):
    for number in range(letter_count):
        quotation = f"{SECRET} stays unpaid" if number == 7 else f"invoice {number} stays unpaid"
        highlighted("Letter", quotation, never_for_ai=number == 7, date=data.today - dt.timedelta(number % 50))
    text = both_routes("read_matter", matter_id=matter, section="highlights")
    assert (text.count("stays unpaid"), SECRET in text + "".join(queries_sent)) == (letter_count - 1, False)


def test_60_undated_letters_of_which_one_is_marked(both_routes, matter, highlighted):
    for number in range(60):
        highlighted("Letter", f"invoice {number} stays unpaid", never_for_ai=number == 7)
    text = both_routes("read_matter", matter_id=matter, section="highlights")
    assert (text.count("stays unpaid"), "invoice 7 " in text) == (59, False)


@pytest.mark.parametrize("both_routes", ["D-signed"], indirect=True)
def test_a_document_past_the_truncated_listing_is_found_by_its_citation(both_routes, data, matter, highlighted):
    highlighted("Lease", "Open words", date=data.today)
    highlighted("Lease", SECRET, date=data.today, never_for_ai=True)
    data.add_document(matter, "Index", description="word " * 9000)
    text = both_routes("read_matter", matter_id=matter, section="highlights")
    assert ("Open words" in text, SECRET in text, "with a token" in text) == (True, False, True)


def test_those_that_cannot_be_traced_are_withheld(both_routes, data, matter, monkeypatch):
    def fail(*_):
        raise HttpError(400, "The search failed.")

    document = data.add_document(matter, "Lease").id
    data.add_document(matter, "Diary", date=data.today, never_for_ai=True)
    for _ in range(45):
        data.add_highlight(matter, document, "Open words")
    text = both_routes("read_matter", matter_id=matter, section="highlights")
    assert (text.count("Open words"), "[5 highlight(s) are withheld, as Casekey could not" in text) == (40, True)
    monkeypatch.setattr(search, "_entries", fail)
    assert both_routes("read_matter", matter_id=matter, section="highlights").startswith("[45 highlight(s) are")


@pytest.mark.parametrize("both_routes", ["C3-signed"], indirect=True)
def test_a_document_past_the_cut_of_the_list_is_not_taken_for_unmarked(
    both_routes, data, matter, highlighted, both_ways
):
    highlighted("Diary", f"roof {SECRET}", never_for_ai=True)
    data.add_document(matter, "Index", description="word " * 9000, date=data.today)
    highlighted("Lease", "roof Open words")
    for text in both_ways(both_routes):
        assert (SECRET in text, "Open words" in text) == (False, True)


@pytest.mark.parametrize("is_marked", [True, False])
def test_a_semantic_hit_has_no_date_and_is_not_attributed_to_undated_documents(
    both_routes, data, matter, highlighted, search_by_meaning, monkeypatch, is_marked
):
    data.add_document(matter, "Lease", "Open words").date = None
    diary = highlighted("Diary", SECRET, never_for_ai=is_marked, date=dt.date(2026, 3, 1))
    search_by_meaning([])
    hit = search._hit("highlight", 9001, "(Diary at 1)", "yellow", None, snippet=SECRET, document_id=diary.id)
    merge_hits = search._merged
    monkeypatch.setattr(
        search,
        "_merged",
        lambda results, limit: [*merge_hits(results, limit), hit | {"matched": [*results], "semantic": True}],
    )
    text = both_routes("search_matter", matter_id=matter, query="nightmares", kinds=["highlight"])
    assert (SECRET in text) == (not is_marked)
