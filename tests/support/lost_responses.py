"""Simulate lost responses to writes to the sample Kosmos, with token or OAuth authentication."""

import asyncio
import os
import threading
import time
from dataclasses import dataclass, field

from desktop.sample.faults import LostReply

# For each tool: its path, the sample's table, and arguments for the thin matter 5.
WRITE_CASES = {
    "add_fact": ("/case/api/matter/5/facts/", "facts", {"description": "The roof was patched"}),
    "add_witness": ("/case/api/matter/5/witnesses/", "witnesses", {"name": "Invented Witness"}),
    "add_task": ("/case/api/tasks/", "tasks", {"description": "File the reply"}),
    "add_time_entry": ("/case/api/matter/5/time/", "charges", {"actions": "Drafted the motion", "hours": 1}),
    "add_event": ("/case/api/events/", "events", {"description": "Mediation", "date": "2040-01-09"}),
    "add_contact": ("/case/api/contacts/", "contacts", {"name": "Invented Person"}),
}
VERDICT_SAVED, VERDICT_NOT_FOUND, VERDICT_UNKNOWN = "it is there", "not there yet", "cannot tell"


@dataclass
class BlockedResponse(LostReply):
    """A lost response that blocks until the test sets `released`."""

    arrived: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    async def stand_in(self, request):
        self.arrived.set()
        await asyncio.to_thread(self.released.wait, 60)
        return await super().stand_in(request)


class WriteDriver:
    """Calls one write tool and counts the rows that Kosmos has saved since construction."""

    def __init__(self, call, kosmos, uses_oauth, tool):
        self.call, self.kosmos, self.tool = call, kosmos, tool
        path, table, arguments = WRITE_CASES[tool]
        self.target = tool if uses_oauth else f"POST {path}"
        self.arguments = arguments if tool == "add_contact" else arguments | {"matter_id": 5}
        self._table = getattr(kosmos.data, table)
        self._initial_row_count = len(self._table)

    @property
    def saved(self):
        return len(self._table) - self._initial_row_count

    def start(self, **changes):
        return self.call.start(self.tool, **self.arguments | changes)

    def send(self, **changes):
        return self.start(**changes).result()

    def lose(self, is_saved, how="502", **changes):
        self.kosmos.lose_reply(self.target, how, is_saved)
        result = self.send(**changes)
        assert not self.kosmos.replies_to_lose, result.text
        return parse_verdict(result)

    def hold(self, is_saved):
        self.kosmos.replies_to_lose.append(blocked_response := BlockedResponse(self.target, "502", is_saved))
        return blocked_response


def backdate_journal_entries(state_directory, seconds):
    for file in (state_directory / "unsettled").iterdir():
        os.utime(file, (time.time() - seconds,) * 2)


def parse_verdict(result):
    verdicts = [phrase for phrase in (VERDICT_SAVED, VERDICT_NOT_FOUND, VERDICT_UNKNOWN) if phrase in result.text]
    assert len(verdicts) == 1, result.text
    assert result.is_error == (verdicts != [VERDICT_SAVED])
    return verdicts[0]
