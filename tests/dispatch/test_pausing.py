import asyncio
import threading

import pytest

from desktop.facade.control import revoke_connection, set_paused


@pytest.mark.parametrize("word", ["paused", "revoked"])
def test_in_flight_read_is_cancelled_when_access_is_paused(home, practice, call, word):
    arrived, disconnected = threading.Event(), threading.Event()

    async def hang(request):
        arrived.set()
        while (await request.receive())["type"] != "http.disconnect":
            await asyncio.sleep(0)
        disconnected.set()

    practice.kosmos.intercept = hang
    pending_read = call.start("agenda")
    arrived.wait()
    set_paused(home, None, True) if word == "paused" else revoke_connection(home, "kosmos")
    assert word in pending_read.result().text
    assert disconnected.wait(30)


def test_call_denied_by_a_pause_is_logged_with_its_record_ids(home, call):
    set_paused(home, None, True)
    call.refused("search_matter", matter_id=2, query="roof")
    row = home.activity.rows()[0]
    assert (row.outcome, row.detail, row.matter_ids) == ("denied", "pause", (2,))
