"""The Home page, help, the Doctor page's summary, the sample's "Try it", and name lookup."""

import re
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from desktop.core.state.activity import Event
from desktop.facade.control import revoke_connection
from desktop.facade.names import NameLookup, Record, look_up_names
from desktop.sample_command import SampleProfile
from desktop.ui.window import PAGES
from tests.support.leaks import find_files_containing
from tests.ui.driver import (
    click_button,
    click_row,
    find_button,
    get_tray_labels,
    get_visible_text,
    process_events,
    wait_for_dialog,
    wait_for_text,
    wait_until,
)

ALDER = "Alder v. Birch Properties"


def record_read(home, matter_id, document_id=None):
    records = (f"doc:{document_id}",) if document_id else ()
    home.activity.record(Event("kosmos", "read_document", "allowed", "claude-ai", (matter_id,), records))


def test_recent_activity_shows_names_without_storing_them(start_app, connect, home, data):
    connect()
    for _ in range(3):
        record_read(home, 1, 1)
    window = start_app().window
    wait_for_text(window, f"{data.documents[1].name}  ·  {ALDER}")
    assert get_visible_text(window).count("Read document") == get_visible_text(window).count("Connected") == 1
    click_button(window, f"Copy “Catch me up on {ALDER}”")
    assert QApplication.clipboard().text() == f"Catch me up on {ALDER}"
    assert (
        find_files_containing(home.state_directory, "Birch")
        == find_files_containing(home.state_directory, data.documents[1].name)
        == []
    )


def test_restricted_matter_shows_id_and_is_not_fetched(start_app, connect, home, set_rules, practice):
    connect()
    record_read(home, 1, 1)
    record_read(home, 9)
    set_rules(blocked_matters=[1])
    practice.kosmos.requests.clear()
    window = start_app().window
    wait_for_text(window, "Catch me up on Maple Tile Lien")
    wait_for_text(window, "Document 1  ·  Matter 1")
    assert "Alder" not in get_visible_text(window)
    assert [path for _, path in practice.kosmos.requests] == ["/matters/api/"]


def test_rows_from_previous_url_are_not_resolved_at_current_url(start_app, connect, home):
    connect()
    record_read(home, 1)
    old_connection = replace(home.settings.read().connection("kosmos"), url="https://old.example")
    revoke_connection(home, "kosmos")
    home.settings.set(revoked=(old_connection,))
    connect()
    record_read(home, 9)
    window = start_app().window
    wait_for_text(window, "Read document\nMaple Tile Lien")
    wait_for_text(window, "Read document\nMatter 1\n")


def test_suggestions_omit_disallowed_tools(start_app, connect, set_rules):
    connect(writes="off")
    set_rules(tools_off=["agenda"])
    window = start_app().window
    wait_for_text(window, "Catch me up on")
    assert not re.search("overdue|chronology", get_visible_text(window))


def test_name_lookup_batches_documents_and_is_empty_on_rejection(connect, home, practice):
    connect()
    connection = home.settings.read().connection("kosmos")
    records = [Record("document", number, 1) for number in (1, 14, 15)] + [Record("matter", n) for n in (1, 15, 17)]
    practice.kosmos.requests.clear()
    names = look_up_names(home, connection, NameLookup(), records)
    assert [record for record in records if record not in names.found] == [
        Record("matter", 17)
    ]  # hidden from this user
    assert len(practice.kosmos.requests) == 2
    practice.kosmos.revoke()
    assert look_up_names(home, connection, NameLookup(), records) == NameLookup()


def test_name_lookup_works_with_oauth(sign_in, home, data):
    sign_in()
    records = [Record("matter", 1), Record("document", 14, 1), Record("document", 20)]
    names_by_record = look_up_names(home, home.settings.read().connection("kosmos"), NameLookup(), records).found
    assert [names_by_record[record] for record in records] == [ALDER, data.documents[14].name, data.documents[20].name]


def test_window_responds_while_kosmos_hangs(start_app, connect, home, hang_kosmos):
    connect()
    record_read(home, 1)
    hang_kosmos()
    window = start_app().window
    wait_until(lambda: hang_kosmos.requests)
    wait_for_text(window, "Matter 1")
    click_button(window, "Pause access")
    wait_for_text(window, "Paused")


def test_activity_filters_by_matter_name_and_links_to_kosmos(app, home, practice, opened_urls):
    record_read(home, 1, 14)
    record_read(home, 9)
    app.open("activity")
    click_button(app.window, "All matters")
    wait_for_text(wait_for_dialog(app), "16 matters")
    QTest.keyClicks(wait_for_dialog(app).search, "birch properties")
    click_row(wait_for_dialog(app).list, 0)
    click_button(wait_for_dialog(app), "Show")
    wait_until(lambda: [row.matter_ids for row in app.window.page.model.rows] == [(1,)])
    find_button(app.window, "Alder v. Birch")
    click_row(app.window.page.table, 0)
    click_button(app.window, "Open the document")
    assert wait_until(lambda: opened_urls) == [f"{practice.kosmos.url}/case/documents/14/view/"]


def test_report_is_saved_for_matter_selected_by_name(app, home, pick_file, tmp_path):
    record_read(home, 9)
    file = pick_file(tmp_path / "report.html")
    app.open("activity")
    click_button(app.window, "Report on a matter")
    wait_for_text(wait_for_dialog(app), "16 matters")
    QTest.keyClicks(wait_for_dialog(app).search, "maple")
    click_button(wait_for_dialog(app), "Save report")
    wait_for_text(app.window, "The report is saved.")
    assert "Maple Tile Lien" in file.read_text(encoding="utf-8")


def test_activity_shows_denial_reason_and_service_user(app, home, set_rules):
    set_rules(writes="off", blocked_matters=[7, 9])
    home.activity.record(Event("kosmos", "add_fact", "denied", "claude-ai", detail="by click", service_user="Sam T"))
    app.open("activity")
    model = app.window.page.model
    wait_until(lambda: model.rows)
    assert (model.index(0, 3).data(), model.index(1, 2).data()) == ("Denied by you", "Read only; blocked matter 7, 9")
    click_row(app.window.page.table, 0)
    wait_for_text(app.window, "By Claude, as Sam T")


@pytest.mark.parametrize("page", PAGES)
def test_help_shows_support_contact_on_every_page(start_app, connect, set_policy, page):
    connect()
    set_policy(support_contact="help@finch.example")
    app = start_app()
    app.open(page)
    wait_until(app.window.isActiveWindow)
    QTest.keyClick(app.window, Qt.Key.Key_F1)
    wait_for_text(wait_for_dialog(app), "help@finch.example")


def test_admin_page_is_listed_without_connections(start_app):
    pages = start_app().window.navigation
    assert not pages.findItems("Admin", Qt.MatchFlag.MatchExactly)[0].isHidden()


def test_doctor_shows_problem_without_technical_terms(app, claude_file):
    claude_file.write_text("{}")
    app.open("doctor")
    find_button(app.window, "Copy report for IT")
    text = get_visible_text(app.window) + "\n".join(get_tray_labels(app))
    assert "Claude has lost its link" in text and "checks passed" in text
    assert not re.search(r"server|entry|entries|keychain", text)


def test_try_it_calls_tools_and_saves_only_approved_changes(start_app, connect, home, practice, list_write_requests):
    connect()
    app = start_app(profile=SampleProfile(home, practice))
    for label, expected_texts in (
        ("Get a brief", [ALDER, "• Pending P7: File the motion", "so more may exist"]),
        ("Check quotations", ["Exact: “patch it", "Wrong cite: “does not", "Found at 9:14", "Not found: “I never"]),
    ):
        click_button(app.window, label)
        wait_for_text(wait_for_dialog(app), "writes its answer")
        assert all(text in get_visible_text(wait_for_dialog(app)) for text in expected_texts), get_visible_text(
            wait_for_dialog(app)
        )
        assert not re.search(r"##|`|\[\w+:\d|[a-z]_[a-z]|http", get_visible_text(wait_for_dialog(app)))
        click_button(wait_for_dialog(app), "Show the exact reply")
        assert re.search(r"\[\w+:\d", get_visible_text(wait_for_dialog(app)))
        click_button(wait_for_dialog(app), "Done")
    click_button(app.window, "Review changes")
    wait_for_text(app.window, "3 changes are waiting for you")
    review = wait_until(lambda: app.review.window)
    assert not list_write_requests()
    # The click guard ignores an early click.
    wait_until(lambda: not app.review.waiting or click_button(review, "Save ticked") or process_events(0.3))
    wait_until(lambda: len(list_write_requests()) == 3)
    wait_until(lambda: "waiting for you" not in get_visible_text(app.window))


def test_update_notice_opens_url_but_never_file_path(app, set_policy, opened_urls):
    set_policy(minimum_version="99", update_address="https://it.example/casekey")
    app.monitor.reload_overview()
    click_button(app.window, "Get the update")
    wait_until(lambda: opened_urls == ["https://it.example/casekey"])
    set_policy(minimum_version="99", update_address="//files/apps/casekey.exe")
    app.monitor.reload_overview()
    find_button(app.window, "Copy report for IT")
    assert "Get the update" not in get_tray_labels(app)


def test_failed_restore_shows_support_contact(app, set_policy, claude_file, home):
    set_policy(support_contact="extension 100")
    shutil.rmtree(home.state_directory / "claude-history")
    claude_file.write_text("{,}")
    wait_for_text(app.open_repair_dialog("restore"), "before you open Claude. Contact: extension 100")


def test_save_dialog_does_not_default_to_working_directory(app, monkeypatch):
    default_paths = []
    monkeypatch.setattr(
        "PySide6.QtWidgets.QFileDialog.getSaveFileName",
        lambda *arguments: default_paths.append(arguments[2]) or ("", ""),
    )
    app.open("activity")
    click_button(app.window, "Export…")
    assert Path(default_paths[0]).is_absolute() and Path(default_paths[0]).parent != Path.cwd()
