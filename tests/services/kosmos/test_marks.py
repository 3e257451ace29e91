"""Documents and e-mails marked never-for-AI, which only Kosmos's search tells from others."""

import re

import pytest
from starlette.responses import JSONResponse

from desktop.sample.kosmos import remote, search
from desktop.sample.web import HttpError

SECRET = "zqsecret"
MARKED, UNKNOWN, FAILED = "seems to be marked", "does not single it out", "search failed"
NAMES = [
    *("Smith -Draft", "Buy or Sell", '"Final" v2.pdf', "2026-01-05_letter.PDF", "Exhibit -1", "Lease <final>"),
    *("or.pdf", "OR", "a(-b)", "stop!-go", "R&amp;D", "cafe\u0301", "契約書", 'un"closed', "A | B (semantic web)"),
    *("To Be", "---", '"', ""),
]


@pytest.fixture
def matter(data):
    return data.add_matter("Invented v. Marks").id


@pytest.fixture
def break_search(monkeypatch):
    def fail(*_):
        raise HttpError(400, "The search failed.")

    return lambda: monkeypatch.setattr(search, "_entries", fail)


def next_offset(text):
    return int(re.search(r"offset=(\d+)\.\]$", text)[1])


def last_logged(home, call):
    call.dispatcher.close()
    row = home.activity.rows(limit=1)[0]
    return row.outcome, row.matter_ids, row.record_ids


def test_the_mark_is_told_whatever_the_name(every_route, data, matter, queries_sent):
    for name in NAMES:
        plain = data.add_document(matter, name, "Open words").id
        marked = data.add_document(matter, name, SECRET, description=SECRET, never_for_ai=True).id
        assert "Open words" in every_route("read_document", document_id=plain), name
        assert MARKED in every_route.refused("read_document", document_id=marked), name
    assert MARKED in every_route.refused("find_in_document", document_id=marked, query="any")
    assert not re.search(f"{SECRET}|open words", " ".join(queries_sent), re.IGNORECASE)


def test_a_read_costs_one_search_and_is_logged_under_its_matter(every_route, practice, data, matter, home):
    marked = data.add_document(matter, "Diary", SECRET, never_for_ai=True).id
    practice.kosmos.requests.clear()
    every_route("read_document", document_id=2)
    every_route.refused("read_document", document_id=marked)
    assert len(practice.kosmos.requests) == 2 * 3
    assert last_logged(home, every_route) == ("denied", (matter,), (f"doc:{marked}",))
    assert home.activity.rows(limit=2)[1].matter_ids == (1,)


def test_one_exhibit_among_hundreds(both_routes, data, matter):
    exhibits = [
        data.add_document(matter, f"Exhibit {n}", "--- Page 1 ---\nAn exhibit. " * 3) for n in range(200, 0, -1)
    ]
    exhibits[-2].never_for_ai = True
    assert "An exhibit" in both_routes("read_document", document_id=exhibits[-1].id)
    assert MARKED in both_routes.refused("read_document", document_id=exhibits[-2].id)


def test_a_name_that_others_include_is_narrowed_by_their_names(both_routes, practice, data, matter, queries_sent):
    for number in range(120):
        data.add_document(matter, f"Letter to {('Ash', 'Birch', 'Cedar')[number // 40]}", "letter letter")
    plain = data.add_document(matter, "Letter", "Wanted words")
    marked = data.add_document(matter, "Letter", SECRET, never_for_ai=True)
    assert "Wanted words" in both_routes("read_document", document_id=plain.id)
    assert UNKNOWN in both_routes.refused("read_document", document_id=marked.id)
    assert not re.search(f"{SECRET}|wanted", " ".join(queries_sent), re.IGNORECASE)
    practice.kosmos.requests.clear()
    both_routes("read_document", document_id=plain.id)
    assert len(practice.kosmos.requests) == 3  # the query that worked is asked first


def test_100_short_documents_of_one_name_are_all_read(both_routes, data, matter, queries_sent):
    marked = data.add_document(matter, "Letter", f"Dear Cy, {SECRET} is due.", never_for_ai=True)
    letters = [data.add_document(matter, "Letter", f"Dear Cy, payment {number} is due.") for number in range(100)]
    for letter in letters[::-5]:
        assert letter.text in both_routes("read_document", document_id=letter.id)
    assert MARKED in both_routes.refused("read_document", document_id=marked.id)
    assert SECRET not in "".join(queries_sent)


def test_hundreds_of_one_name_are_told_apart_by_the_text_of_the_others(both_routes, data, matter):
    for number in range(200):
        data.add_document(matter, "Letter", f"March {number % 28 + 1}, 2025: a letter")
    last = data.add_document(matter, "Letter", "March 3, 2026")
    assert "2026" in both_routes("read_document", document_id=last.id)


def test_what_a_search_has_found_can_be_read_until_it_is_marked(both_routes, practice, data, matter):
    for _ in range(45):
        data.add_document(matter, "Letter", "A letter")
    last = data.add_document(matter, "Letter", "Tarpaulin")
    practice.kosmos.requests.clear()
    refusal = both_routes.refused("read_document", document_id=last.id)
    assert UNKNOWN in refusal
    assert "search_matter may settle" in refusal
    assert len(practice.kosmos.requests) == 6
    both_routes("search_matter", matter_id=matter, query="tarpaulin")
    assert "Tarpaulin" in both_routes("read_document", document_id=last.id)
    last.never_for_ai = True
    assert UNKNOWN in both_routes.refused("read_document", document_id=last.id)


@pytest.mark.parametrize(
    ("namesakes", "by_meaning", "said"), [(39, 0, MARKED), (40, 0, UNKNOWN), (19, 40, MARKED), (20, 40, UNKNOWN)]
)
def test_marked_is_said_only_when_no_hit_can_have_been_cut(
    call, data, matter, search_by_meaning, namesakes, by_meaning, said
):
    for _ in range(namesakes):
        data.add_document(matter, "Letter")
    search_by_meaning([data.add_document(matter, "Other") for _ in range(by_meaning)])
    marked = data.add_document(matter, "Letter", SECRET, never_for_ai=True)
    assert said in call.refused("read_document", document_id=marked.id)


def test_a_search_by_meaning_that_fills_the_hits_and_is_slow_to_drop_a_marked_one(
    both_routes, data, matter, search_by_meaning
):
    marked = data.add_document(matter, "Diary", SECRET, summary=SECRET, never_for_ai=True)
    search_by_meaning([marked, *(data.add_document(matter, f"Bill {n}", "Owed", summary="Sum") for n in range(50))])
    for name in ("Lease", "To Be"):
        assert "Open words" in both_routes(
            "read_document", document_id=data.add_document(matter, name, "Open words").id
        )
    assert MARKED in both_routes.refused("read_document", document_id=marked.id)
    found = both_routes("search_matter", matter_id=matter, query="anything")
    listing = both_routes("read_matter", matter_id=matter, section="documents")
    assert SECRET not in found + listing
    assert (found.count("Owed"), listing.count("Summary: Sum")) == (14, 50)


def test_a_failing_search_withholds_and_says_so(every_route, data, matter, break_search, home):
    document = data.add_document(matter, "Lease", SECRET, summary=SECRET).id
    data.add_email(matter, "Rent", SECRET, thread_id="t")
    break_search()
    for section in ("documents", "emails"):
        listing = every_route("read_matter", matter_id=matter, section=section)
        assert SECRET not in listing
        assert listing.endswith("failed.]")
    assert FAILED in every_route.refused("read_email_thread", matter_id=matter, thread_id="t")
    assert FAILED in every_route.refused("read_document", document_id=document)
    assert last_logged(home, every_route) == ("denied", (matter,), (f"doc:{document}",))


def test_a_mark_set_between_two_pages_holds(every_route, data, matter, home):
    every_route.caller = type(every_route.caller)("test", host="codex-mcp-client")
    text = f"{SECRET} " * 3000
    document = data.add_document(matter, "Lease", text, summary=text)
    email = data.add_email(matter, "Rent", text, thread_id="t")
    for _ in range(60):
        data.add_highlight(matter, document.id, text[:300])
    reads = [
        ("read_matter", {"matter_id": matter, "section": "highlights"}),
        ("search_matter", {"matter_id": matter, "query": "lease"}),
        ("read_matter", {"matter_id": matter, "section": "documents"}),
        ("read_email_thread", {"matter_id": matter, "thread_id": "t"}),
        ("find_in_document", {"document_id": document.id, "query": SECRET}),
        ("read_document", {"document_id": document.id}),
    ]
    for tool, arguments in reads:
        document.never_for_ai = email.never_for_ai = False
        arguments["offset"] = next_offset(every_route(tool, **arguments))
        assert SECRET in every_route(tool, **arguments)
        document.never_for_ai = email.never_for_ai = True
        assert SECRET not in every_route.result(tool, **arguments).text, tool
    assert last_logged(home, every_route) == ("denied", (matter,), (f"doc:{document.id}",))
    later_page = home.activity.rows(limit=2)[1]
    assert (later_page.outcome, later_page.matter_ids) == ("allowed", (matter,))


def test_a_released_record_is_read_unless_policy_or_a_wall_forbids(
    both_routes, data, matter, set_rules, set_policy, queries_sent
):
    document = data.add_document(matter, "Diary", SECRET, summary=SECRET, never_for_ai=True).id
    for _ in range(2):
        data.add_email(matter, "Health", SECRET, thread_id="t", never_for_ai=True)

    def texts():
        return [
            both_routes.result("read_document", document_id=document).text,
            both_routes.result("read_email_thread", matter_id=matter, thread_id="t").text,
            *(
                both_routes.result("read_matter", matter_id=matter, section=each).text
                for each in ("documents", "emails")
            ),
        ]

    assert f"release doc:{document} on" in texts()[0]
    assert "release thread:t on" in texts()[1]
    set_rules(released=[f"doc:{document}", "thread:t"])
    queries_sent.clear()
    assert all(SECRET in text for text in texts())
    assert not queries_sent
    set_rules(blocked_matters=[matter])
    assert SECRET not in "".join(texts())
    set_rules(blocked_matters=[], blocked_documents=[document])
    assert [SECRET in text for text in texts()] == [False, True, False, True]
    set_rules(blocked_documents=[])
    set_policy(release_documents=False)
    assert not re.search(f"{SECRET}|release", "".join(texts()))


def test_the_check_works_whatever_is_switched_off(every_route, set_rules):
    set_rules(tools_off=["search_matter", "read_matter", "find_matter", "search_kosmos"], sections_off=["overview"])
    assert "Joe Smith" in every_route("read_document", document_id=20)
    assert MARKED in every_route.refused("read_document", document_id=27)
    assert MARKED in every_route.refused("read_email_thread", matter_id=2, thread_id="18f3a0")


def test_records_of_namesake_matters_are_told_apart(every_route, data, set_rules, home):
    *others, own = [data.add_matter("Estate planning").id for _ in range(7)]
    document = data.add_document(own, "Will", "Open words").id
    marked = data.add_document(own, "Diary", SECRET, never_for_ai=True).id
    walled = data.add_document(others[0], "Will", SECRET).id
    invoice, walled_invoice = (data.add_invoice(each, data.today).id for each in (own, others[0]))
    assert MARKED in every_route.refused("read_document", document_id=marked)
    set_rules(released=[f"doc:{marked}", f"doc:{walled}", f"doc:{document}"])
    assert SECRET in every_route("read_document", document_id=marked)
    set_rules(blocked_matters=[others[0]])
    assert "Not found" in every_route.refused("read_document", document_id=walled)
    assert "Not found" in every_route.refused("read_invoice", invoice_id=walled_invoice)
    assert "Open words" in every_route("read_document", document_id=document)
    every_route("read_invoice", invoice_id=invoice)
    every_route.dispatcher.close()
    logged = [row.matter_ids for row in home.activity.rows(limit=3)]
    assert logged == [(own,), (own,), (others[0],)]


def test_a_summary_that_imitates_a_hit_does_not_clear_a_marked_document(both_routes, data, matter):
    marked = data.add_document(matter, "Diary", SECRET, never_for_ai=True).id
    row = f"\n- [doc:{marked}] Diary | Evidence"
    data.add_document(matter, "Diary notes", summary=f"x{row}{row} (matched: Diary)")
    data.add_document(matter, f"Diary{row}")
    assert SECRET not in both_routes.refused("read_document", document_id=marked)


def test_threads_are_told_whatever_the_subject(every_route, data, matter, queries_sent):
    for number, subject in enumerate(["", "(no subject)", "Re:", "Fwd: Buy or sell", "To be", "[EXTERNAL] Rent -late"]):
        for sender in ('"Alder, Ann" <ann@example.com>', "bo@example.com"):
            data.add_email(matter, subject, "Open words", thread_id=f"p{number}", sender=sender)
            data.add_email(matter, subject, SECRET, thread_id=f"m{number}", sender=sender, never_for_ai=True)
        assert "Open words" in every_route("read_email_thread", matter_id=matter, thread_id=f"p{number}")
        assert MARKED in every_route.refused("read_email_thread", matter_id=matter, thread_id=f"m{number}")
    assert not re.search(f"{SECRET}|open words", " ".join(queries_sent), re.IGNORECASE)


def test_a_marked_reply_is_withheld_whatever_its_subject(every_route, data, matter):
    data.add_email(matter, "Wages", "Dear Cy Cedar, send the stubs.", thread_id="t", sender="Sam Teasel")
    reply = data.add_email(matter, "A new subject", SECRET, thread_id="t", sender="Cy Cedar")
    assert SECRET in every_route("read_email_thread", matter_id=matter, thread_id="t")
    reply.never_for_ai = True
    every_route("search_matter", matter_id=matter, query="stubs")
    text = every_route("read_email_thread", matter_id=matter, thread_id="t")
    assert ("send the stubs" in text, SECRET in text, MARKED in text) == (True, False, True)
    listing = every_route("read_matter", matter_id=matter, section="emails")
    assert SECRET not in listing
    assert "From: Sam Teasel, Cy Cedar" in listing


@pytest.mark.parametrize("both_routes", ["C3-signed"], indirect=True)
def test_a_thread_headed_as_kosmos_heads_it(both_routes, data, matter, monkeypatch):
    monkeypatch.setattr(remote, "_cut", lambda text: text.replace("**Rent**", "**Email thread: Rent** (1 message)"))
    data.add_email(matter, "Rent", "Open words", thread_id="t")
    assert "Open words" in both_routes("read_email_thread", matter_id=matter, thread_id="t")


def test_a_refusal_in_full_names_no_wall_that_is_not_there(call, data, set_rules):
    set_rules(blocked_matters=[1])
    assert call.refused("read_document", document_id=27) == (
        "The text is withheld: it seems to be marked never-for-AI in Kosmos. The user can open it in Kosmos. "
        "If it is not marked, they can release doc:27 on Casekey's Access page."
    )


def test_a_later_page_costs_one_search(call, practice, data):
    nameless = data.add_document(data.add_matter(None).id, "Lease", "word " * 9000).id
    offset = next_offset(call("read_document", document_id=nameless))
    practice.kosmos.requests.clear()
    call("read_document", document_id=nameless, offset=offset)
    assert len(practice.kosmos.requests) == 1


def test_a_matter_renamed_during_the_read_is_not_guessed(call, intercept_requests):
    intercept_requests(lambda: JSONResponse({"matters": []}), path="/case/api/matters/")
    assert UNKNOWN in call.refused("read_document", document_id=20)


@pytest.mark.parametrize(("count", "said"), [(20, MARKED), (21, UNKNOWN)])
def test_only_so_many_namesakes_are_searched(call, data, count, said):
    last = [data.add_matter("Estate planning").id for _ in range(count)][-1]
    assert said in call.refused("read_document", document_id=data.add_document(last, "Will", never_for_ai=True).id)


@pytest.mark.parametrize(("fails", "said"), [(True, FAILED), (False, UNKNOWN)])
def test_narrowing_that_fails_or_runs_out_of_words(call, data, matter, monkeypatch, queries_sent, fails, said):
    for _ in range(20):
        data.add_document(matter, "Letter Ash", "letter")
        data.add_document(matter, "Letter Elm", "letter")
        data.add_document(matter, "Letter", "letter")
        data.add_document(matter, "Letter", "letter")
    last, entries = data.add_document(matter, "Letter").id, search._entries

    def fail_the_second(*arguments):
        if fails and queries_sent:
            raise HttpError(400, "The search failed.")
        return entries(*arguments)

    monkeypatch.setattr(search, "_entries", fail_the_second)
    assert re.search(f"{said}.*release doc:{last} ", call.refused("read_document", document_id=last))
    assert fails or queries_sent[1] == '"letter letter" -ash -elm -zqxjzqxj'


def test_a_rejected_token_is_not_taken_for_a_failed_search(call, intercept_requests):
    intercept_requests(lambda: JSONResponse({"error": "Invalid token."}, 401), path="/search/")
    assert "Invalid token." in call.refused("read_document", document_id=20)


def test_other_kinds_of_record_do_not_crowd_the_search(call, data, matter):
    for _ in range(40):
        data.add_fact(matter, "Rent rent rent")
    data.add_email(matter, "Rent", "Open words", thread_id="a:b", sender="")
    assert "Open words" in call("read_email_thread", matter_id=matter, thread_id="a:b")
