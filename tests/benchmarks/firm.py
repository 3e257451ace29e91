"""Generate an invented firm's data at scales 1 and 10."""

import datetime as dt
import json
import random
import sqlite3
import time
from contextlib import closing

from desktop.core.state.activity import Event
from desktop.core.state.activity.schema import get_or_create_kind_id
from tests.support.fleet import make_connection_state, write_computer_report
from tests.text_analysis.filings import WORDS

SCALES = (1, 10)
MATTER_COUNT = 500
RECORD_COUNT = 50  # of each kind, in one matter
OTHER_SERVER_COUNT = 50
ACTIVITY_ROW_COUNT = 100_000
DOCUMENT_CHARACTERS = 1_900_000  # at scale 10, just under Casekey's search limit
FINAL_PHRASE = "the ledger was kept in the boathouse"
COMPUTER_COUNT = 100
ROWS_PER_COMPUTER = 200
POLICY_USER_COUNT = 30  # with per-user overrides in the policy


def generate_testimony(page, line):
    """Return deterministic text that is unique to `page` and `line`."""
    words = random.Random(page * 100 + line).choices(WORDS, k=5)
    return f"The “{words[0]}” {' '.join(words[1:])} on {page}/{line}."


def generate_transcript(min_length):
    """Return at least `min_length` characters in pages of 25 numbered lines. The last line holds FINAL_PHRASE."""
    pages, length = [], 0
    while length < min_length:
        page = len(pages) + 1
        lines = [f"{line:2}   {'AQ'[line % 2]}. {generate_testimony(page, line)}\n" for line in range(1, 26)]
        pages.append(f"--- Page {page} ---\nPage {page}\n{''.join(lines)}Invented Reporting\n\n")
        length += len(pages[-1])
    return "".join(pages).replace(generate_testimony(len(pages), 25), f"That {FINAL_PHRASE}.")


def write_policy(file, scale):
    people = {
        f"person{index}": {"blocked_matters": [index + 1], "money": False} for index in range(POLICY_USER_COUNT * scale)
    }
    policy = {"organization": "Invented LLP", "blocked_matters": list(range(1, 20 * scale)), "people": people}
    file.write_text(json.dumps(policy), encoding="utf-8")


def populate_share(share, scale):
    share.mkdir()
    rows = [{"matter_ids": (index % MATTER_COUNT + 1,)} for index in range(ROWS_PER_COMPUTER)]
    for number in range(COMPUTER_COUNT * scale):
        write_computer_report(share, f"person{number}", f"PC-{number}", rows, connections=[make_connection_state()])


def populate_workstation(workstation, scale):
    _populate_services(workstation.practice, scale)
    other_servers = {
        f"server-{index}": {"command": "npx", "args": [f"tool-{index}"]} for index in range(OTHER_SERVER_COUNT * scale)
    }
    workstation.claude_config_path.write_text(json.dumps({"mcpServers": other_servers}, indent=2), encoding="utf-8")
    _populate_activity(workstation.home.activity, scale)
    workstation.connect_services()


def _populate_services(practice, scale):
    data = practice.kosmos.data
    for number in range(len(data.matters), MATTER_COUNT * scale):
        data.add_matter(f"Elm v. Oak Holdings {number}")
    for number in range(RECORD_COUNT * scale):
        text = f"The roof leaked again, report {number}."
        data.add_fact(1, text)
        data.add_witness(1, f"Witness {number}")
        data.add_document(1, f"Report {number}", text * 20)
        data.add_note(1, f"Call {number}", text * 20)
        data.add_note(None, f"Checklist {number}", text * 20)
        data.add_event(1, f"Hearing {number}", data.today + dt.timedelta(number % 30))
        practice.obscura.data.add_document(1, f"Report {number}", text * 20)


def _populate_activity(log, scale):
    """Insert rows spanning 60 days in one transaction: recording a million rows individually takes minutes."""
    log.record(Event("kosmos", "start", "done"))
    log.close()
    row_count, span_seconds = ACTIVITY_ROW_COUNT * scale, 60 * 86_400
    first_timestamp = time.time() - span_seconds
    with closing(sqlite3.connect(log.path)) as db, db:
        db.executescript("PRAGMA cache_size = -500000; PRAGMA synchronous = OFF; DELETE FROM events")
        kinds = [
            get_or_create_kind_id(db, "kosmos", tool, "allowed")
            for tool in ("read_matter", "read_document", "search_matter")
        ]
        db.executemany(
            "INSERT INTO events (time, latest, kind, user, client, matter_ids, record_ids, size, duration_ms, detail)"
            " VALUES (?1, ?1, ?2, 'sam', 'claude-ai', ?3, '[]', 2000, 45, '')",
            (
                (first_timestamp + span_seconds * index / row_count, kinds[index % 3], f"[{index % MATTER_COUNT + 1}]")
                for index in range(row_count)
            ),
        )
