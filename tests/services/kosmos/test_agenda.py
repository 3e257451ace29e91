import datetime as dt
import re
from zoneinfo import ZoneInfo

import pytest
from starlette.responses import Response

from desktop.services.kosmos.prompts import PROMPTS
from desktop.services.kosmos.tools.matter_restrictions import RESTRICTION_NOTICE
from tests.services.kosmos.scan_helpers import disable_throttling, find_row  # noqa: F401


def get_relative_date(offset):
    return dt.date.today() + dt.timedelta(days=offset)


def find_heading_above(substring, text):
    return re.findall(r"^[^-\[].*", text[: text.index(substring)], re.MULTILINE)[-1]


def test_every_route_lists_overdue_and_upcoming_items(data, every_route):
    data.add_task(12, "Answer the\npetition", get_relative_date(3), importance=7)
    data.add_task(12, "Long overdue", get_relative_date(-400))
    data.add_task(12, "Finished", get_relative_date(2), completed=get_relative_date(-1))
    data.add_task(12, "Far off", get_relative_date(20))
    data.add_event(11, "Members' vote", get_relative_date(4))
    text = every_route("agenda")
    assert "P7 Answer the petition" in text
    assert find_heading_above("Answer the petition", text) == f"{get_relative_date(3):%a} {get_relative_date(3)}"
    assert find_heading_above("Long overdue", text).startswith("OVERDUE")
    assert "[matter:12] Rowan Boundary Dispute" in find_row("Long overdue", text)
    assert "Poplar Court Bylaws" in find_row("Members' vote", text)
    assert "Finished" not in text
    assert "Far off" not in text
    assert "Far off" in every_route("agenda", days=30)
    assert "tasks with no matter, or on pending or closed matters" in text
    assert ("gives no calendar" in text) == (every_route.is_signed_in and "read_event" not in every_route.tools)


def test_the_sample_week_is_short(connect, open_dispatcher):
    text = open_dispatcher(connect())("agenda")
    assert "Read 14 of 14 open matters" in text
    assert len(text) <= 2000


def test_task_cap_is_reported_only_if_it_can_hide_an_open_task(data, call):
    for number in range(20):
        data.add_task(10, f"Urgent later {number}", get_relative_date(60), importance=6)
        data.add_task(11, f"Done {number}", completed=get_relative_date(-1))
    data.add_task(10, "Hidden and overdue", get_relative_date(-3), importance=5)
    text = call("agenda")
    assert "Nettle Estate Plan" in find_row("P6 or lower, overdue ones too", text)
    assert "Poplar" not in text


def test_a_date_in_a_description_is_not_the_due_date(data, both_routes):
    data.add_task(10, f"Chase (Due: {get_relative_date(50)}) - them", get_relative_date(2))
    assert find_heading_above("Chase", both_routes("agenda")).endswith(str(get_relative_date(2)))


@pytest.mark.generation("C3")
def test_event_cap_is_reported_without_a_calendar(data, sign_in, open_dispatcher):
    for number in range(16):
        data.add_event(10, f"Session {number}", get_relative_date(3))
    sign_in()
    assert "Nettle Estate Plan" in find_row("15-event cap", open_dispatcher()("agenda"))


@pytest.mark.parametrize("every_route", ["A-token", "C3-token"], indirect=True)
def test_the_calendar_gives_running_events_and_those_of_other_matters(data, every_route):
    data.add_event(10, "Long trial", get_relative_date(-45), end_date=get_relative_date(2))
    data.add_event(15, "Appeal deadline", get_relative_date(2))
    data.add_event(None, "Firm lunch", get_relative_date(2))
    text = every_route("agenda")
    assert f"to {get_relative_date(2):%a} {get_relative_date(2)}" in find_row("Long trial", text)
    assert not find_heading_above("Long trial", text).startswith("OVERDUE")
    assert "Willow v. Pine Motors" in find_row("Appeal deadline", text)
    assert "no matter" in find_row("Firm lunch", text)


def test_a_past_event_that_is_still_pending_is_overdue(data, call):
    data.add_event(10, "Missed filing", get_relative_date(-3))
    assert "Missed filing" not in call("agenda")
    data.today = get_relative_date(-10)  # the sample treats an event as pending until the sample's current date
    assert find_heading_above("Missed filing", call("agenda")).startswith("OVERDUE")


def test_events_keep_their_meeting_links(data, call):
    data.add_event(10, "Call", get_relative_date(2), meeting_url="https://meet.example/j/1")
    assert "https://meet.example/j/1" in call("agenda")
    assert "https://meet.example/j/1" in call(
        "list_events", start=str(get_relative_date(2)), end=str(get_relative_date(2))
    )


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])  # never on the same date
def test_today_uses_the_firms_time_zone(data, call, open_dispatcher, zone):
    data.time_zone = zone
    data.add_task(1, "Overdue in some zones", get_relative_date(0), importance=7)
    before = dt.datetime.now(ZoneInfo(zone)).date()
    texts = call("agenda"), open_dispatcher()("matter_brief", matter_id=1)
    for text in texts:
        assert re.search(r"Today is \w+ ([\d-]+)", text)[1] in (
            str(before),
            str(dt.datetime.now(ZoneInfo(zone)).date()),
        )


def test_only_mine_keeps_unassigned_items_and_counts_the_others(data, call):
    data.add_task(10, "For the partner", get_relative_date(2), user="partner")
    data.add_task(10, "For the paralegal", get_relative_date(2))
    data.add_event(10, "For anybody", get_relative_date(2))
    text = call("agenda", only_mine=True, matter_id=10)
    assert "Ruth Larkspur" in find_row("For the partner", text)
    assert "For anybody" in text
    assert "For the paralegal" not in text
    assert "Left out: 1 for Sam Teasel" in text


@pytest.mark.generation("C2")
def test_only_mine_reports_an_unknown_user(call):
    assert "EVERYONE's items" in call("agenda", only_mine=True)


def test_single_matter_is_refetched_and_distinguished_from_a_same_name_matter(data, both_routes):
    same_name_matter = data.add_matter(data.matters[10].name).id
    data.add_event(same_name_matter, "The twin's", get_relative_date(2))
    data.add_event(10, "Its own", get_relative_date(2))
    both_routes("agenda")
    data.add_task(10, "Just added", get_relative_date(2))
    text = both_routes("agenda", matter_id=10)
    assert "Its own" in text
    assert "Just added" in text
    assert "The twin's" not in text
    assert "Not found" in both_routes.refused("agenda", matter_id=15)


def test_failed_matter_is_reported(call, intercept_requests):
    intercept_requests(lambda: Response("<html>", 500), path="/matter/6/tasks/")
    text = call("agenda")
    assert "INCOMPLETE. Read 14 of 15" in text
    assert "Hawthorn Brewing v. Teal Canning" in find_row("FAILED", text)


def test_listing_of_an_unknown_layout_is_not_treated_as_empty(call, intercept_requests):
    intercept_requests(lambda: Response('{"matter": "x", "text": "* File it, by Friday"}'), path="/matter/6/tasks/")
    assert "[matter:6]" in find_row("not understood", call("agenda"))


def test_failed_calendar_falls_back_to_matter_listings(data, call, intercept_requests):
    data.add_event(10, "Signing", get_relative_date(2))
    intercept_requests(lambda: Response("<html>", 500), path="/events/api/")
    text = call("agenda")
    assert "calendar FAILED" in text
    assert "Signing" in text


def test_a_rejected_token_is_an_error_and_not_a_list_of_failures(call, intercept_requests):
    intercept_requests(lambda: Response('{"error": "no"}', 401), path="/tasks/")
    assert "token" in call.refused("agenda")


@pytest.mark.parametrize(
    ("rules", "gone", "kept"),
    [
        ({"sections_off": ["tasks"]}, "A task", "An event"),
        ({"sections_off": ["events"]}, "An event", "A task"),
        ({"tools_off": ["list_events"]}, "An event", "A task"),
    ],
)
def test_disabled_section_is_reported(data, both_routes, set_rules, rules, gone, kept):
    data.add_task(10, "A task", get_relative_date(2))
    data.add_event(10, "An event", get_relative_date(2))
    set_rules(**rules)
    text = both_routes("agenda")
    assert (gone in text, kept in text, "switched off" in text) == (False, True, True)


def test_allowed_matter_keeps_its_events_despite_a_restricted_same_name_matter(data, every_route, set_rules):
    same_name_matter = data.add_matter(data.matters[10].name).id
    data.add_event(same_name_matter, "The twin's", get_relative_date(2))
    data.add_event(10, "Its own", get_relative_date(2))
    set_rules(blocked_matters=[same_name_matter])
    text = every_route("agenda")
    assert ("Its own" in text, "The twin's" in text, RESTRICTION_NOTICE in text) == (True, False, True)


def test_a_listed_task_can_be_completed(data, call):
    task = data.add_task(10, "Tick me", get_relative_date(2))
    assert f"[task:{task.id}]" in call("agenda")
    call("complete_task", task_id=task.id)
    assert "Tick me" not in call("agenda")


def test_a_brief_marks_what_is_overdue_and_gives_weekdays(data, every_route):
    data.add_task(10, "Late", get_relative_date(-3))
    data.add_task(10, "Was late", get_relative_date(-3), completed=get_relative_date(-1))
    data.add_task(10, "Coming", get_relative_date(3))
    data.add_event(10, "Signing", get_relative_date(4))
    brief = every_route("matter_brief", matter_id=10)
    assert f"(Due: {get_relative_date(-3)} {get_relative_date(-3):%a}, OVERDUE)" in find_row("Late", brief)
    assert f"(Due: {get_relative_date(3)} {get_relative_date(3):%a})" in find_row("Coming", brief)
    assert "OVERDUE" not in find_row("Was late", brief)
    assert f"{get_relative_date(4):%a}" in find_row("Signing", brief)


def test_every_route_has_the_weekly_prompt_and_its_tool(every_route):
    (weekly,) = (prompt for prompt in PROMPTS if prompt.name == "weekly_deadlines")
    assert weekly.needs in every_route.tools
    assert "Call firm_agenda" in weekly.text("firm_", {})
