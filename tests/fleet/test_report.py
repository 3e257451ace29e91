import html
import re
import time

import pytest
from msgspec.structs import replace
from starlette.responses import Response

from desktop.core.errors import InvalidInputError
from desktop.core.state.activity import Event
from desktop.facade.control import set_paused
from desktop.facade.report import write_report
from desktop.facade.reporting import log_policy_change
from desktop.services.kosmos.tools import matter_phrase_search
from tests.support.fleet import make_connection_state, write_computer_report


@pytest.fixture
def generate_report(home, tmp_path):
    """A function that writes the report and returns its text by section heading."""

    def generate_report(matter_id=1, **options):
        write_report(home, matter_id, tmp_path / "report.html", **options)
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert not re.search(r"<script|<link|src=|href=|url\(", page)
        fragments = re.split(r"<h2>(.*?)</h2>", page.partition("<body>")[2])
        texts = [" ".join(html.unescape(re.sub("<.*?>", " ", fragment)).split()) for fragment in ["top", *fragments]]
        return dict(zip(texts[::2], texts[1::2], strict=True))

    return generate_report


def test_report_lists_reads_writes_and_denials(home, call, data, set_rules, set_policy, generate_report):
    document = data.add_document(1, "Smith <b>& Co</b> lease", "The rent is due.")
    call("read_document", document_id=document.id)
    call("add_task", matter_id=1, description="Call the landlord")
    call("find_matter", query="")
    set_rules(blocked_matters=[1, 4242])
    call.refused("read_matter", matter_id=1, section="overview")
    set_rules(blocked_matters=[4242])
    set_paused(home, None, True)
    call.refused("find_matter", query="")
    set_paused(home, None, False)
    set_policy(money=False)
    log_policy_change(home)
    page = generate_report()
    assert f"{data.matters[1].name} (matter 1)" in page["top"]
    assert "3 requests" in page["top"]
    assert f"test {data.users['partner'].name} 3" in page["Who used it"]
    assert f"Smith <b>& Co</b> lease (document {document.id})" in page["Records read, in whole or in part"]
    assert re.search(r"Task \d+ Saved without asking", page["Changes"])
    assert "The matter or record was blocked" in page["Requests that were refused"]
    assert "may save without asking. Financial data is hidden." in page["Limits in force"]
    assert re.search("This matter blocked.*This matter unblocked.*The firm Financial", page["Changes to the limits"])
    assert re.search(
        "deleted after 365 days.*holds 1 of them.*1 refusal with no matter.*could alter",
        page["What the log cannot show"],
    )
    assert not re.search("4242|landlord", str(page))


def test_names_are_escaped_and_stripped_of_bidirectional_controls(call, data, generate_report):
    document = data.add_document(1, "<script>{{ 7 * 7 }}\u202efdp.exe", "The rent is due.")
    call("read_document", document_id=document.id)
    assert "<script>{{ 7 * 7 }} fdp.exe" in generate_report()[READ_SECTION]


def test_failed_name_lookup_falls_back_to_ids_with_a_caveat(home, call, intercept_requests, generate_report):
    home.activity.record(Event("kosmos", "read_document", "allowed", "claude-ai", (1,), ("doc:7",)))
    intercept_requests(lambda: Response(status_code=401))
    page = generate_report()
    assert "Matter 1" in page["top"]
    assert "Document 7" in page["Records read, in whole or in part"]
    assert "Names are missing, because the service could not be asked" in page["What the log cannot show"]


def test_rows_of_other_matters_affect_only_the_log_start_date(home, generate_report, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: 1e9 + 36_000)
        home.activity.record(Event("kosmos", "read_matter", "allowed", matter_ids=(2,)))
    for matter_ids in ((1,), (11,), (3, 1)):
        home.activity.record(Event("kosmos", "read_matter", "allowed", matter_ids=matter_ids))
    page = generate_report()
    assert ("2 requests" in page["top"], "Sep 2001" in page["What the log cannot show"]) == (True, True)


def test_empty_log_is_not_reported_as_proof_of_no_use(generate_report):
    assert "does not prove that there was none" in generate_report()["top"]


def test_fleet_report_includes_all_users_and_caveats(share, generate_report):
    write_row = {"action": "add_fact", "record_ids": ("fact:3",), "service_user": "Ana Ruiz"}
    rows = [
        write_row | {"outcome": "approved"},
        write_row | {"outcome": "sending"},
        {"matter_ids": (2,), "record_ids": ("doc:8888",)},
    ]
    write_computer_report(share, "ana", rows=rows, connections=[make_connection_state(limits={"writes": "off"})])
    multi_matter_row = {"matter_ids": (1, 2), "record_ids": ("doc:9999",)}
    write_computer_report(share, "ben", rows=[{}, multi_matter_row], time=time.time() - 3 * 86_400, bypasses=["old"])
    next(write_computer_report(share, "cy", rows=[{}]).glob("*.jsonl")).write_bytes(b"{")
    page = generate_report(fleet=share)
    assert re.search("ana PC Claude Ana Ruiz 2 .* ben PC Claude Not recorded 2", page["Who used it"])
    assert re.search("Approved by ana.*may or may not have been saved", page["Changes"])
    assert "may not make changes" in page["Limits in force"]
    caveats_pattern = (
        "1 sent no readable report.*1 file of the log.*does not go through Casekey.*1 request counted here touched"
    )
    assert re.search(caveats_pattern, page["What the log cannot show"])
    assert not re.search("8888|9999", str(page))


def test_same_matter_id_at_another_site_is_excluded_with_a_caveat(connect, practice, share, generate_report):
    write_computer_report(share, "ana", rows=[{}], connections=[make_connection_state(url=practice.kosmos.url)])
    for user in ("ben", "cy"):
        write_computer_report(share, user, rows=[{}], connections=[make_connection_state()])
    page = generate_report(fleet=share)
    assert ("2 requests" in page["top"], "ana" in page["Who used it"]) == (True, False)
    connect()
    page = generate_report(fleet=share)
    assert re.search(r"\(matter 1\).* 1 request", page["top"])
    assert f"the matter at {practice.kosmos.url}. Left out: 2 requests" in page["What the log cannot show"]


def test_two_local_sites_require_a_connection_argument(home, connect, generate_report):
    connect()
    second_connection = replace(home.settings.read().connection("kosmos"), name="second", url="https://kosmos.example")
    home.settings.update_settings(lambda settings: settings.with_connection(second_connection))
    with pytest.raises(InvalidInputError, match="more than one site"):
        generate_report()
    assert "(matter 1)" in generate_report(connection="kosmos")["top"]


def test_a_report_names_its_matter_after_a_browser_sign_in(sign_in, open_dispatcher, generate_report):
    sign_in()
    open_dispatcher()("matter_brief", matter_id=1)
    assert "Alder v. Birch Properties" in generate_report(1)["top"]


READ_SECTION, REFUSED_SECTION = "Records read, in whole or in part", "Requests that were refused"
RENT_CLAUSE = "The rent is due on the first day of each month."


@pytest.fixture
def documents(data):
    """Documents of one new matter, by name."""
    matter_id = data.add_matter("Invented v. Report").id
    return {
        "Lease": data.add_document(matter_id, "Lease", RENT_CLAUSE),
        "Diary": data.add_document(matter_id, "Diary", RENT_CLAUSE, never_for_ai=True),
        "Invoice": data.add_document(matter_id, "Invoice", "Nothing relevant. Due rent the."),
        "Scan": data.add_document(matter_id, "Scan", ""),
    }


def list_document_names(section):
    return re.findall(r"(\w+) \(document \d+\)", section)


@pytest.mark.parametrize("tool", ["find_in_matter", "check_quotes"])
def test_a_document_withheld_from_a_successful_call_is_only_among_the_refusals(
    call, home, documents, generate_report, tool
):
    matter_id = documents["Lease"].matter_id
    quotes = [{"document_id": document.id, "text": RENT_CLAUSE} for document in documents.values()]
    call(tool, **{"quotes": quotes} if tool == "check_quotes" else {"matter_id": matter_id, "query": "rent is due"})
    page = generate_report(matter_id)
    assert list_document_names(page[READ_SECTION]) == ["Lease"]
    assert list_document_names(page[REFUSED_SECTION]) == ["Diary"]
    assert "marked as never for AI" in page[REFUSED_SECTION]
    assert re.search("holds 1 request .* read 1 individual record .* no requests. .* withheld 1 record ", page["top"])
    assert home.activity.count_calls_per_day()[-1][1] == 1


def test_a_walled_document_in_a_successful_call_is_refused_under_its_own_matter(
    call, documents, set_rules, generate_report
):
    lease = documents["Lease"]
    set_rules(blocked_matters=[lease.matter_id])
    call("check_quotes", quotes=[{"document_id": document_id, "text": RENT_CLAUSE} for document_id in (1, lease.id)])
    page = generate_report(lease.matter_id)
    assert list_document_names(page[READ_SECTION]) == []
    assert re.search(r"Lease \(document \d+\) The matter or record was blocked", page[REFUSED_SECTION])
    assert generate_report(1)[REFUSED_SECTION] == "None is recorded."


def test_a_missing_document_in_a_successful_call_is_not_read(call, documents, generate_report):
    lease = documents["Lease"]
    call("check_quotes", quotes=[{"document_id": document_id, "text": RENT_CLAUSE} for document_id in (lease.id, 9999)])
    assert "9999" not in generate_report(lease.matter_id)[READ_SECTION]


def test_phrase_confirmation_reads_only_the_documents_that_it_quotes(call, documents, generate_report):
    matter_id = documents["Lease"].matter_id
    assert "NOT the phrase as written" in call("search_matter", matter_id=matter_id, queries=['"rent is due"'])
    assert list_document_names(generate_report(matter_id)[READ_SECTION]) == ["Lease"]


def test_a_document_is_not_read_if_none_of_its_text_is_returned(call, home, documents, generate_report):
    lease, diary, _, scan = documents.values()
    call("read_document", document_id=scan.id)
    call("find_in_document", document_id=lease.id, query="zebra")
    assert home.activity.rows()[0].record_ids == (f"doc:{lease.id}",)
    call("compare_documents", document_id=lease.id, other_document_id=scan.id)
    call("compare_documents", document_id=lease.id, other_document_id=lease.id)
    call.refused("compare_documents", document_id=lease.id, other_document_id=diary.id)
    assert generate_report(lease.matter_id)[READ_SECTION] == "None is recorded."


def test_a_result_discarded_after_a_rule_change_is_not_read(call, documents, set_rules, generate_report, monkeypatch):
    lease, build_report = documents["Lease"], matter_phrase_search.format_search_results

    def block_then_build_report(*arguments):
        set_rules(blocked_documents=[lease.id])
        return build_report(*arguments)

    monkeypatch.setattr(matter_phrase_search, "format_search_results", block_then_build_report)
    assert RENT_CLAUSE not in call("find_in_matter", matter_id=lease.matter_id, query="first day")
    assert "Lease" not in generate_report(lease.matter_id)[READ_SECTION]
