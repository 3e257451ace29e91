"""The firm's calendar: /events/api/ with a token, and `list_events` and `read_event` with a sign-in."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.contract.client import find_ids


@pytest.fixture
def add_event(api, matter_id, marker, future_date):
    def add(**fields):
        return api.create_record(
            "add_event", **{"description": marker, "matter_id": matter_id, "date": str(future_date), **fields}
        )

    return add


def list_calendar(api, start, end=None):
    return api.get_json("/events/api/", start=str(start), end=str(end or start))["events"]


def test_calendar_has_first_names_initials_and_no_event_type(api, add_event, matter, marker, future_date, user_name):
    event_id = add_event(start_time="09:30", location="Room 2", details="Bring it", assigned_to_me=True)
    (event,) = list_calendar(api, future_date)
    title, _, initials = event.pop("title").rpartition(" - ")
    assert (title, initials[0]) == (f"{matter['name']} - {marker}", user_name[0])
    assert f"/events/{event_id}/" in event.pop("url")
    assert event == {
        "id": event_id,
        "date": str(future_date),
        "end_date": None,
        "start_time": "09:30:00",
        "end_time": "10:30:00",
        "all_day": False,
        "matter": matter["name"],
        "assignees": [user_name.split()[0]],
        "location": "Room 2",
        "meeting_url": "",
        "details": "Bring it",
        "organizer": "",
        "status": "Pending",
    }


def test_calendar_names_an_iana_time_zone(api, future_date):
    time_zone = api.get_json("/events/api/", start=str(future_date), end=str(future_date))["time_zone"]
    assert ZoneInfo(time_zone).key == time_zone


def test_firm_event_has_no_matter_and_no_assignee(api, mcp, add_event, delete_marked_rows, marker, future_date):
    day = {"start": str(future_date), "end": str(future_date)}
    event_id = add_event(matter_id=None)
    try:
        (event,) = list_calendar(api, future_date)
        assert (event["title"], event["matter"], event["assignees"], event["all_day"]) == (marker, "", [], True)
        assert mcp.get_text("list_events", **day) == f"- [event:{event_id}] [{future_date}] {marker} [Firm]"
        assert "\nmatter: Firm\nassigned_to: (nobody" in mcp.get_text("read_event", event_id=event_id)
    finally:
        delete_marked_rows(lambda: mcp.get_text("list_events", **day))


def test_event_of_several_days_is_listed_on_each(api, mcp, add_event, matter, marker, future_date):
    last_day = future_date + timedelta(2)
    event_id = add_event(end_date=str(last_day), party="Judge Fir", location="Room 2")
    assert [(event["id"], event["end_date"]) for event in list_calendar(api, last_day)] == [(event_id, str(last_day))]
    row = f"- [event:{event_id}] [{future_date} through {last_day}] {marker} with Judge Fir (Room 2)"
    assert mcp.get_text("list_events", start=str(last_day), end=str(last_day)) == f"{row} [{matter['name']}]"
    assert api.read_section(matter["id"], "events") == row
    assert list_calendar(api, last_day + timedelta(1)) == []
    assert mcp.get_text("list_events", start=str(last_day + timedelta(1))).startswith("No ")


def test_all_day_events_sort_last_in_json_and_first_over_mcp(api, mcp, add_event, future_date):
    late_id, all_day_id, early_id = add_event(start_time="15:00"), add_event(), add_event(start_time="08:00")
    assert [event["id"] for event in list_calendar(api, future_date)] == [early_id, late_id, all_day_id]
    assert find_ids(mcp.get_text("list_events", start=str(future_date)), "event") == [all_day_id, early_id, late_id]


def test_read_event_layout(mcp, add_event, matter, marker, future_date, user_name):
    event_id = add_event(start_time="09:30", party="Judge Fir", details="One\nTwo", assigned_to_me=True)
    assert mcp.get_text("read_event", event_id=event_id) == (
        f"# {marker} [event:{event_id}]\n\ndate: {future_date}\nend_date: (blank)\nstart_time: 09:30\nend_time: 10:30\n"
        f"status: Pending\nmatter: {matter['name']} [id {matter['id']}]\nassigned_to: {user_name}\n"
        "location: (blank)\nmeeting_url: (blank)\nparty: Judge Fir\n\ndetails:\nOne\nTwo"
    )


def test_only_list_events_is_capped_at_100(api, mcp, add_event, future_date):
    event_ids = [add_event() for _ in range(102)]
    text = mcp.get_text("list_events", start=str(future_date))
    assert (find_ids(text, "event"), text.splitlines()[-1][:17]) == (event_ids[:100], "[2 more not shown")
    assert [event["id"] for event in list_calendar(api, future_date)] == event_ids


@pytest.mark.parametrize(
    ("days", "json_status", "mcp_status"),
    [(-1, 400, 400), (366, 200, None), (367, 200, 400), (400, 200, 400), (401, 400, 400)],
)
def test_range_limits(api, mcp, future_date, days, json_status, mcp_status):
    dates = {"start": str(future_date), "end": str(future_date + timedelta(days))}
    assert api.send_request("GET", "/events/api/", params=dates).status_code == json_status
    assert [mcp.get_error_status(tool, **dates) for tool in ("list_events", "list_time_entries")] == [mcp_status] * 2


def test_invalid_date_is_refused(api, mcp):
    assert api.send_request("GET", "/events/api/", params={"start": "soon"}).status_code == 400
    assert mcp.get_error_status("list_events", start="soon") == 400


def test_event_on_a_pending_matter_is_listed_and_readable(mcp, prerequisites):
    matter, event = prerequisites.pending_matter_event
    assert event["id"] in find_ids(mcp.get_text("list_events", start=event["date"], end=event["date"]), "event")
    assert f"\nmatter: {matter['name']} [id {matter['id']}]\n" in mcp.get_text("read_event", event_id=event["id"])
