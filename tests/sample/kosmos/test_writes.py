"""Writes of the older generations. tests/contract has those of generation D."""

from datetime import time, timedelta

import pytest

EVENT = {"description": "Site visit", "date": "2030-05-01"}


def test_a_note_takes_writes_only_during_its_grant(kosmos, paralegal):
    kosmos.generation = "A"

    def write(**body):
        return paralegal.post("/notes/api/notes/4/write/", json=body).status_code

    note = kosmos.data.notes[4]
    assert write(content="") == 403
    kosmos.grant_note(4)
    assert [write(content=""), write(content=7)] == [400, 500]
    assert [write(content=" One ", mode="replace"), write(content="Two", mode="REPLACE")] == [200, 200]
    assert paralegal.get("/notes/api/notes/4/").json()["content"] == "One\n\nTwo"
    note.writable_until -= timedelta(hours=24)
    assert write(content="Three") == 403


@pytest.mark.parametrize(("event_type", "status"), [("Zoom", 201), ("zoom", 400)])
def test_generation_c3_validates_event_type(kosmos, paralegal, event_type, status):
    kosmos.generation = "C3"
    assert paralegal.post("/case/api/events/", json={**EVENT, "event_type": event_type}).status_code == status


def test_generation_c3_truncates_a_task_and_always_ends_an_event(kosmos, paralegal):
    kosmos.generation = "C3"
    task_id = paralegal.post("/case/api/tasks/", json={"description": "x" * 201}).json()["id"]
    event_id = paralegal.post("/case/api/events/", json={**EVENT, "start_time": "23:59"}).json()["id"]
    assert (len(kosmos.data.tasks[task_id].description), kosmos.data.events[event_id].end_time) == (200, time(23, 59))
