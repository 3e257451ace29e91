"""Invented rows in each generation's layout, and user text that resembles a layout."""

import datetime as dt
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from desktop.services.kosmos.models import CalendarEvent, Section, Text
from desktop.services.kosmos.parsers.billing import parse_own_time_entries, parse_time_entries
from desktop.services.kosmos.parsers.events import parse_calendar_event, parse_event_list, parse_events
from desktop.services.kosmos.parsers.hints import filter_hint
from desktop.services.kosmos.parsers.matters import parse_overview
from desktop.services.kosmos.parsers.people import parse_parties, parse_witnesses
from desktop.services.kosmos.parsers.sections import SECTION_FORMATS
from desktop.services.kosmos.parsers.tasks import parse_own_tasks, parse_task, parse_tasks

MAY_1 = dt.date(2027, 5, 1)
PRICE = "— 1.5h @ $300/hr ($450.00)"


def parse_event_rows(result):
    return parse_event_list(result)[0]


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (parse_tasks, "- [PENDING] P5: Serve - Bo (Due: 2027-05-01)", {"description": "Serve - Bo", "assignees": None}),
        (
            parse_tasks,
            "- [task:4] [On hold] P5: Serve (Due: 2027-05-01) - Lee Moss\nSee read_task.",
            {"id": 4, "status": "On hold", "date": MAY_1, "assignees": ("Lee Moss",)},
        ),
        (parse_tasks, "- [task:4] [Pending] P5: Serve - by hand", {"description": "Serve - by hand", "assignees": ()}),
        (parse_tasks, "- [task:4] [Pending] P5: List:\n- [ ] one - Lee Moss", {"description": "List: - [ ] one"}),
        (
            parse_own_tasks,
            "- [task:4] [Pending] P5: Serve [x] (Due: 2027-05-01) [Ash [2] v. Elm]\nSee read_task.",
            {"description": "Serve [x]", "date": MAY_1, "matter_name": "Ash [2] v. Elm"},
        ),
        (parse_tasks, "- [task:4] [Pending] P5: File (Due 2027-05-01 per order) - Lee Moss", {"date": None}),
        (parse_tasks, "- [task:4] [Pending] P5: File (Due: 2027-05-01) - Robert (bob) Ash", {"date": MAY_1}),
        (parse_event_rows, "- [event:7] [2027-05-01] Trial [x] [Ash old]]", {"matter_name": "Ash old]"}),
        (parse_own_time_entries, f"- [time:6] [2027-05-01] Brief {PRICE} [Ash [old]", {"matter_name": "Ash [old"}),
        (parse_parties, "- [contact:8] Jo (Jack) - Trustee (Witness, Other) [party:3]", {"role": "Witness, Other"}),
        (parse_parties, "- [contact:8] Ash (US) - East (Client, Client) (the matter's client)", {"role": "Client"}),
        (parse_parties, "- [contact:8] Jo (Party, Other) [party:3] - Local 705 3125550100", {"company": "Local 705"}),
        (parse_events, "- [2027-05-01] Hearing (Room 2)", {"description": "Hearing (Room 2)", "has_times": False}),
        (
            parse_events,
            "- [event:7] [2027-05-01 through 2027-05-03 09:00-10:30] Trial [Missed]",
            {"id": 7, "end_date": dt.date(2027, 5, 3), "end_time": dt.time(10, 30), "status": "Missed"},
        ),
        (parse_event_rows, "- [event:7] [(no date)] Trial [Firm]", {"date": None, "matter_name": "Firm"}),
        (
            parse_time_entries,
            f"Time entries:\n- [2027-05-01] [Drafting] Brief {PRICE} by Lee Moss [COMP]\nTotal: $450.00",
            {"id": None, "alternative_descriptions": ("Brief",), "hours": Decimal("1.5"), "author": "Lee Moss"},
        ),
        (
            parse_time_entries,
            f"Time entries:\n- [time:6] [2027-05-01] Costs\nTotal: 2h\n\nExpenses:\n- [2027-01-01] x {PRICE} "
            "by Lee Moss [NEEDS APPROVAL] [Invoice #3, SENT]\nTotal: 1.5h\n\nExpenses:\n"
            "- [2027-05-01] Fee ($1.00)\nTotal: $1.00",
            {"id": 6, "description": "Costs Total: 2h Expenses: - [2027-01-01] x", "author": "Lee Moss"},
        ),
        (
            parse_own_time_entries,
            f"- [time:6] [2027-05-01] Brief {PRICE} [COMP] [ASH]\nTotal listed: 1.5h",
            {"author": None, "matter_name": "ASH"},
        ),
        (parse_parties, "- Ann (Client) - Ash (US) [a@x.example]", {"role": "Client", "company": "Ash (US)"}),
        (
            parse_parties,
            "- [contact:8] Ann Ash (Client, Client) (the matter's client) (555) 010-1000\nSee add_contact.",
            {"description": "Ann Ash", "role": "Client", "phones": ("(555) 010-1000",)},
        ),
        (
            parse_parties,
            "- [contact:8] Bo (Jr.) (Counsel, Adversary) [party:21] - Birch 2 LLP [b@x.example] 5555550100x12",
            {"description": "Bo (Jr.)", "details": ["Birch 2 LLP", "b@x.example", "5555550100x12"]},
        ),
        (
            parse_witnesses,
            "- Cy Cedar (Hostile, importance 4) - Ash\n  Knows: Saw:\n- the leak\n- the roof",
            {"affiliation": "Ash", "knowledge": "Saw:\n- the leak\n- the roof"},
        ),
        (
            parse_overview,
            "Name: A\nDescription: One\nPrimary Client: X\nJurisdiction: Ohio\nStart Date: None\nPrimary Client: Ann",
            {"description": "One\nPrimary Client: X", "client": "Ann"},
        ),
    ],
)
def test_row_is_parsed(parse, text, expected):
    parsed = parse(Text(text=text))
    (row,) = parsed.rows
    assert ({name: getattr(row, name) for name in expected}, parsed.unparsed_count) == (expected, 0)


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_tasks, "- [task:4] [Pending] P5: Serve (Due: 2027-05-01) - Lee Moss [2 notes]"),
        (parse_tasks, "- [task:4] [Pending] P5: Serve (Due: 2027-02-30)"),
        (parse_tasks, "- [task:4] High: Serve"),
        (parse_events, "- [event:7] [May 1] Trial"),
        (parse_time_entries, "Time entries:\n- [time:6] [2027-05-01] Brief, 90 minutes\nTotal: 1.5h"),
        (parse_time_entries, f"Time entries:\n- [time:6] [2027-05-01] Brief {PRICE} by Lee [Draft 2]\nTotal: 1.5h"),
        (parse_parties, "- [contact:8] Bo (Counsel, Adversary) [party:21] [billing:2] - Birch"),
        (parse_witnesses, "- [witness:2] Cy Cedar: hostile"),
    ],
)
def test_row_of_an_unknown_layout_is_counted(parse, text):
    parsed = parse(Text(text=text))
    assert (parsed.rows, parsed.unparsed_count, parsed.has_unknown_layout) == ((), 1, True)


@pytest.mark.parametrize("section_format", SECTION_FORMATS, ids=lambda section_format: section_format.name)
def test_unknown_text_is_never_an_empty_listing(section_format):
    assert section_format.parse(Section(None, text="* One\n* Two")).unparsed_rows


@pytest.mark.parametrize(
    ("first_row", "is_verified"),
    [
        ("P7: Pasted list:", False),
        ("P7: Pasted list - Monday", False),
        ("P4: Less important - Lee Moss", False),
        ("P7: - [task:8] [Pending] P7: Pasted - Lee Moss", False),
        ("P7: " + "x" * 199, True),
        ("P7: Ordinary - Lee Moss", True),
        ("P7: Unassigned (Due: 2027-05-01)", True),
    ],
)
def test_task_row_that_may_be_part_of_a_description_is_unverified(first_row, is_verified):
    text = f"- [task:1] [Pending] {first_row}\n- [task:9] [Pending] P7: Other - Lee Moss"
    assert [task.is_verified for task in parse_tasks(Text(text=text)).rows] == [True, is_verified]


def test_record_whose_text_repeats_its_heading_is_unparsed():
    body = " [task:9]\n\nstatus: Pending\ndue: (blank)\nimportance: 4\nmatter: Ash [id {}]\nassigned_to: (nobody)\n\n"
    assert parse_task(Text(text="# Real" + body.format(2)), 9).rows[0].matter_id == 2
    assert parse_task(Text(text="# Real" + body.format(1) + body.format(2)), 9).has_unknown_layout


@pytest.mark.parametrize(
    ("title", "assignees", "expected"),
    [
        ("Ash - Hearing - LM, AA", ["Lee", "Ann"], ("Hearing", ("LM", "AA"))),
        ("Ash - Form the - LLC", [], ("Form the - LLC", ())),
        ("Ash - Call - IRS", ["Lee"], ("Call - IRS", ())),
    ],
)
def test_calendar_title_is_split(title, assignees, expected):
    event = parse_calendar_event(CalendarEvent(title, MAY_1, "Ash", assignees=assignees))
    assert (event.description, event.initials) == expected


def test_any_initials_leave_the_description_recognizable():
    event = CalendarEvent("Ash - Hearing - DO'B", MAY_1, "Ash", assignees=["Dan"])
    assert parse_calendar_event(event).has_description("Hearing")


def test_hint_keeps_only_sentences_about_available_tools():
    assert filter_hint("See read_task. Then update_task.", {"read_task"}.__contains__) == "See read_task."


FRAGMENTS = (
    *("- ", "\n", "[task:1] ", "[event:2] ", "[time:3] ", "[contact:4] ", "[Pending] ", "P4: ", "[2027-05-01] ", "x"),
    *(" (Due: 2027-05-01)", " (Due: 2027-13-01)", f" {PRICE} by A", " (Hostile, importance 4)", "  Knows: ", " - Lee"),
    *("(", ")", "[", "]", "Total: ", "Time entries:\n", "[2027-05-01 25:00] "),
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=25).map("".join))
def test_no_row_is_dropped_without_being_counted(suffix):
    for section_format in SECTION_FORMATS:
        parsed = section_format.parse(Section(None, text=f"- x{suffix}"))
        assert parsed.rows or parsed.unparsed_rows
