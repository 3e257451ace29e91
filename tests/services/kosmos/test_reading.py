import datetime as dt
import re
from collections import Counter

import pytest
from starlette.responses import HTMLResponse

from desktop.core.access.rules import SECTIONS
from desktop.services.interface import paging
from desktop.services.interface.size_limit import MAX_SIZE_LIMIT
from desktop.services.kosmos.tools.catalog import TOOLS

PAGE = MAX_SIZE_LIMIT.limit


def read_all_pages(call, tool, **arguments):
    """Follow the continuation markers to the end, and return each page's body."""
    pages, offset = [], 0
    while offset is not None:
        text = call(tool, offset=offset, **arguments)
        body, _, marker = text.partition("\n\n")[2].rpartition("\n\n")
        pages.append(body)
        more = re.search(r"offset=(\d+)\.\]$", marker)
        offset = int(more[1]) if more else None
    return pages


def test_every_section_can_be_read(call):
    texts = {section: call("read_matter", matter_id=1, section=section) for section in SECTIONS}
    assert len(set(texts.values())) == 16
    assert call("read_matter", matter_id=1, section="facts") == texts["timeline"]


def test_a_long_document_is_read_whole_with_one_fetch(call, data, practice):
    practice.kosmos.requests.clear()
    pages = read_all_pages(call, "read_document", document_id=1)
    assert "".join(pages) == data.documents[1].text
    assert len(pages) > 5
    assert Counter(path for _, path in practice.kosmos.requests) == {
        "/case/api/documents/1/": 1,
        "/case/api/matters/": 1,
        "/case/api/matter/1/search/": len(pages),  # the repeated never-for-AI check
    }


def test_the_marker_gives_the_total_and_the_next_offset(call, data):
    text = call("read_document", document_id=1)
    assert f"of {len(data.documents[1].text):,}" in text
    assert re.search(r"characters 0 to 39,(\d+) of .* offset=39\1\.\]$", text)
    assert re.search(rf"Pages 1 to \d\d of {data.documents[1].text.count('--- Page ')}\.", text)


def test_later_pages_use_the_snapshot_and_a_fresh_read_does_not(call, data):
    document = data.add_document(1, "Changing", "a" * (PAGE + 10))
    call("read_document", document_id=document.id)
    document.text = "b" * (PAGE + 10)
    assert "a" * 10 in call("read_document", document_id=document.id, offset=PAGE)
    assert "b" * 10 in call("read_document", document_id=document.id)


def test_text_change_after_snapshot_eviction_is_reported(call, data, monkeypatch):
    monkeypatch.setattr(paging, "MAX_CACHE_BYTES", PAGE)
    document = data.add_document(1, "Changing", "a" * (PAGE + 10))
    call("read_document", document_id=document.id)
    call("read_document", document_id=1)  # evicts the first snapshot
    document.text = "b" * (PAGE + 10)
    assert "has changed" in call("read_document", document_id=document.id, offset=PAGE)


def test_a_long_listing_is_paged(call, data):
    for number in range(3000):
        data.add_matter(f"Invented matter {number:04}")
    listing = "".join(read_all_pages(call, "find_matter", query="Invented"))
    assert len(listing.splitlines()) == 3000


def test_read_starts_at_the_requested_page(call, data):
    long = data.add_document(
        1, "Long", "\n\n".join(f"--- Page {n} ---\n{f'Text {n}. ' * 99}" for n in range(1, 301))
    ).id
    text = call("read_document", document_id=long, page=187)
    assert "Pages 187 to " in text
    assert "Text 187." in text
    assert "--- Page 186 ---" not in text
    assert "last page is 300" in call.refused("read_document", document_id=long, page=301)
    assert "past the end" in call.refused("read_document", document_id=1, offset=10**8)


@pytest.mark.parametrize("text", ["No markers.", "--- Page 2 ---\nB\n\n--- Page 1 ---\nA"])
def test_page_lookup_fails_without_ordered_markers(call, data, text):
    document = data.add_document(1, "Odd", text).id
    assert "missing or out of order" in call.refused("read_document", document_id=document, page=2)


def test_printed_page_range_is_read(both_routes):
    text = both_routes("read_document", document_id=14, pages="47:25-48:1")
    assert re.findall(r"^--- (.*) ---$", text, re.MULTILINE) == ["p. 47 (PDF page 3)", "p. 48 (PDF page 4)"]
    assert re.findall(r"^ ?(\d+)  ", text, re.MULTILINE) == ["25", "1"]
    assert "47-48, 64-65" in both_routes.refused("read_document", document_id=14, pages=55)
    assert "not both" in both_routes.refused("read_document", document_id=14, pages="47", page=3)
    assert "Pages 3 to 7 of 7. These are PDF pages" in both_routes("read_document", document_id=14, page=3)


def test_truncated_printed_range_continues_by_offset(call):
    truncation_match = re.search(
        r"Cut at p\. (\d+)\..*offset=(\d+)", call("read_document", document_id=1, pages="100-200")
    )
    assert f"Pages {int(truncation_match[1]) + 1} to" in call(
        "read_document", document_id=1, pages="100-200", offset=truncation_match[2]
    )


def test_scan_without_text_is_reported(call):
    for text in (call("read_document", document_id=6), call("find_in_document", document_id=6, query="roof")):
        assert "waiting for text recognition" in text
        assert "does not occur" not in text


def test_a_quotation_is_found_with_its_page_and_an_offset_to_read_from(call):
    text = call("find_in_document", document_id=1, query="a complete replacement of the membrane")
    assert "1 occurrence:" in text
    offset = int(re.search(r"^- \d+:[\d-]+ \(PDF page \d+\), offset=(\d+)", text, re.MULTILINE)[1])
    assert "membrane" in call("read_document", document_id=1, offset=offset)[:900]


def test_misquotation_returns_the_actual_text(call):
    text = call("find_in_document", document_id=1, query="the contract with Osprey Drain Service to save $320 a month")
    assert "does NOT occur" in text
    assert "$220" in text


def test_every_occurrence_can_be_reached(call, data):
    document = data.add_document(1, "No markers", " ".join(f"needle {number};" for number in range(95)))
    seen, offset = [], 0
    while offset is not None:
        text = call("find_in_document", document_id=document.id, query="needle", offset=offset)
        assert "95 occurrences" in text
        seen += re.findall(r"«needle» (\d+)", text)
        offset = more[1] if (more := re.search(r"offset=(\d+)\.\]$", text, re.MULTILINE)) else None
    assert seen == [str(number) for number in range(95)]


@pytest.mark.parametrize("handle", [1, "1", 1.0, "doc:1", "[doc:1]", " [doc:1] "])
def test_ids_are_accepted_as_handles(call, handle):
    assert "Deposition of Martin Holly" in call("read_document", document_id=handle)


@pytest.mark.parametrize("handle", ["note:1", "1/../2", "", -1, True, 1.5, [1, 2]])
def test_invalid_ids_are_rejected_before_sending(call, practice, handle):
    practice.kosmos.requests.clear()
    assert "document_id" in call.refused("read_document", document_id=handle)
    assert not practice.kosmos.requests


@pytest.mark.parametrize("handle", ["19ab", "thread 19ab", "thread:19ab", "[thread 19ab]", "[thread:19ab]"])
def test_thread_handles_are_parsed(call, data, handle):
    data.add_email(1, "Handles", "The body of it", thread_id="19ab")
    assert "The body of it" in call("read_email_thread", matter_id=1, thread_id=handle)


@pytest.mark.parametrize("key", ["..", "../../2/overview", "a?b=c", "a#b", "%2e%2e"])
def test_a_thread_key_cannot_reach_another_path(call, practice, key):
    practice.kosmos.requests.clear()
    call.refused("read_email_thread", matter_id=1, thread_id=key)
    assert {path for _, path in practice.kosmos.requests} <= {f"/case/api/matter/1/emails/{key}/"}


def test_lists_and_numbers_sent_as_text_work(call):
    text = call(
        "search_matter", matter_id="1", queries='["roof", "lease"]', kinds='["document"]', limit="2", query=None
    )
    assert len(re.findall(r"^- \[doc:", text, re.MULTILINE)) == 2
    assert "more may match" in text


def test_a_sixth_query_is_refused_rather_than_dropped(call):
    assert "1 to 5" in call.refused("search_matter", matter_id=1, query="a1", queries=["b", "c", "d", "e", "f"])


def test_closed_matter_is_not_reported_as_no_match(call, data):
    text = call("find_matter", query=data.matters[15].name)
    assert "[matter:15]" in text
    assert "Only an Open one can be read" in text
    assert "No matter matches" in call("find_matter", query="qqqqq")


def test_capped_sections_are_reported(call, data):
    matter = data.add_matter("Capped").id
    data.add_task(matter, "Only one")
    data.add_event(matter, "Only one", dt.date.today() + dt.timedelta(9))
    data.add_witness(matter, "Brief", "little")
    assert "Kosmos" not in call("matter_brief", matter_id=matter)
    for number in range(20):
        data.add_task(matter, f"Task {number}")
        data.add_event(matter, f"Event {number}", dt.date.today() + dt.timedelta(10 + number))
    data.add_witness(matter, "Wordy", "knows much " * 40)
    brief = call("matter_brief", matter_id=matter)
    assert all(note in brief for note in ("at most 20 tasks", "next 15", "at 300 characters"))


def test_brief_has_six_sections_and_no_money(call):
    brief = call("matter_brief", matter_id=1)
    assert re.findall(r"^## (\w+)", brief, re.MULTILINE) == [
        *("Overview", "Proceedings", "Events", "Tasks", "Witnesses", "Timeline")
    ]
    assert "/hr" not in brief


def test_brief_reports_failed_withheld_and_truncated_sections(call, data, set_rules, intercept_requests):
    for number in range(900):
        data.add_fact(1, f"Fact {number:03} " + "x" * 100)
    set_rules(sections_off=["witnesses"])
    intercept_requests(lambda: HTMLResponse("<h1>Oops</h1>", 500), path="/proceedings/")
    brief = call("matter_brief", matter_id=1)
    assert len(brief) <= PAGE
    assert "## Witnesses\n[Withheld:" in brief
    assert "## Proceedings\n[Failed:" in brief
    offset = int(re.search(r'section="timeline" and offset=(\d+)', brief)[1])
    last_shown = int(re.findall(r"Fact (\d+)", brief)[-1])
    remainder = call("read_matter", matter_id=1, section="timeline", offset=offset)
    assert int(re.findall(r"Fact (\d+)", remainder)[0]) == last_shown + 1


def test_a_brief_of_a_missing_matter_is_an_error(call):
    assert "HTTP 404" in call.refused("matter_brief", matter_id=999)


def test_the_calendar_has_times_and_the_time_zone(call, data):
    data.add_event(2, "Site visit", dt.date(2040, 3, 5), start_time=dt.time(9, 30), end_time=dt.time(11))
    text = call("list_events", start="2040-03-01", end="2040-03-31")
    assert data.time_zone in text
    assert "Mon 2040-03-05 09:30-11:00" in text
    assert "400" in call.refused("list_events", start="2040-01-01", end="2042-01-01")


@pytest.mark.generation("A")
def test_kosmos_rejections_are_returned_to_the_caller(connect, open_dispatcher):
    call = open_dispatcher(connect(user="paralegal", writes="allow"))
    assert "Kosmos said (HTTP 403)" in call.refused("read_matter", matter_id=1, section="ledger")
    assert "Kosmos said (HTTP 403)" in call.refused("write_note", note_id=4, content="No grant yet")
    hidden, missing = (call.refused("read_matter", matter_id=matter_id, section="overview") for matter_id in (17, 999))
    assert hidden == missing
    assert "Kosmos said (HTTP 404)" in hidden


@pytest.mark.parametrize(
    ("generation", "listed"),
    [("A", {"write_note", "read_note", "list_events"}), ("B", {"list_events"}), ("C2", {"list_events", "add_event"})],
)
def test_only_the_tools_that_this_kosmos_has_are_listed(practice, connect, open_dispatcher, generation, listed):
    practice.kosmos.generation = generation
    call = open_dispatcher(connect())
    assert call.tools.keys() & {"write_note", "read_note", "list_events", "add_event"} == listed
    assert call.tools.keys() >= {tool.name for tool in TOOLS if not tool.feature}
    assert "14 open matters" in call("find_matter", query="")


def test_kosmos_upgrade_is_detected_while_running(practice, connect, open_dispatcher):
    practice.kosmos.generation = "A"
    call = open_dispatcher(connect())
    practice.kosmos.generation = "C2"
    assert "14 open matters" in call("find_matter", query="")
    assert "upgraded" in call.refused("search_matter", matter_id=1, query="roof", kinds=["note"])
    assert "no longer offers" in call.refused("list_library")
    assert "read_note" in call.tools  # the tool list is fixed while the server runs
    restarted = open_dispatcher()
    assert ("read_note" in restarted.tools, "add_event" in restarted.tools) == (False, True)
    assert "note" not in restarted.tools["search_matter"].schema["properties"]["kinds"]["items"]["enum"]


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [("--- Page 1 ---\n\n--- Page 2 ---\n", "pending", "waiting for text"), ("half of it", "failed", "incomplete")],
)
def test_partly_extracted_scan_is_reported_as_incomplete(call, data, text, status, said):
    document = data.add_document(1, "Scan", text, ocr_status=status)
    assert said in call("find_in_document", document_id=document.id, query="roof")


def test_intervening_search_does_not_hide_a_text_change(call, data):
    document = data.add_document(1, "Changing", "a " * PAGE)
    call("read_document", document_id=document.id)
    document.text = "b " * (PAGE - 9)
    call("find_in_document", document_id=document.id, query="c")
    assert "has changed" in call("read_document", document_id=document.id, offset=PAGE)
    call("read_document", document_id=document.id)
    assert "has changed" not in call("read_document", document_id=document.id, offset=PAGE)


def test_brief_offsets_do_not_refer_to_an_older_snapshot(call, data):
    for number in range(500):
        data.add_fact(1, f"Fact {number:03} " + "x" * 100)
    call("read_matter", matter_id=1, section="timeline")
    call("add_fact", matter_id=1, description="The newest fact")
    offset = re.search(r'section="timeline" and offset=(\d+)', call("matter_brief", matter_id=1))[1]
    assert "The newest fact" in call("read_matter", matter_id=1, section="timeline", offset=offset)
