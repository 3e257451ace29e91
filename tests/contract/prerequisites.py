"""Finds the records that no API can create. A missing one fails the test that needs it, by the name in the docs."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, cached_property
from itertools import islice

import pytest

from tests.contract.client import find_ids, split_rows
from tests.contract.settings import PREFIX

MAX_SCANNED_MATTER_COUNT = 50
MAX_READ_COUNT = 50  # records opened in search of one prerequisite
MAX_RESULT_LENGTH = 40_000
MARKER_PATTERN = r"zqx[a-z]{10}"  # the word that identifies the records of one test


def fail_missing(name, hint=f"If it exists, name its matter in {PREFIX}MATTER_IDS."):
    pytest.fail(f"Missing prerequisite: {name}. {hint} docs/kosmos.md lists the prerequisites.", pytrace=False)


@dataclass
class FiledMessage:
    matter_id: int
    document_id: int
    thread_id: str
    words: str  # from the body


class Prerequisites:
    def __init__(self, api, settings):
        self._api = api
        self._settings = settings
        self._read_section = cache(api.read_section)

    @cached_property
    def _matters(self):
        return self._api.get_json("/matters/api/")["matters"]

    @cached_property
    def _scanned_matter_ids(self):
        if self._settings.matter_ids:
            return [int(matter_id) for matter_id in self._settings.matter_ids.split(",")]
        return sorted(matter["id"] for matter in self._matters if matter["status"] == "Open")[:MAX_SCANNED_MATTER_COUNT]

    def _iterate_matches(self, section, pattern):
        for matter_id in self._scanned_matter_ids:
            for match in re.finditer(pattern, self._read_section(matter_id, section), re.MULTILINE):
                yield matter_id, match

    def read_scanned_sections(self, section):
        """Return the text of `section` by matter id, as it was when this run first read it."""
        return {matter_id: self._read_section(matter_id, section) for matter_id in self._scanned_matter_ids}

    def find_match(self, name, section, pattern):
        """Return the id of the first matter whose `section` matches `pattern`, and the match."""
        return next(self._iterate_matches(section, pattern), None) or fail_missing(name)

    def find_filled_matter_id(self, section):
        return self.find_match(f"a matter with a row in its {section} section", section, "^- ")[0]

    def get_matter(self, matter_id):
        return next(matter for matter in self._matters if matter["id"] == matter_id)

    @cached_property
    def empty_matter(self):
        """The matter that the tests write to. Rows that an interrupted run left on it are ignored."""
        for matter_id in self._scanned_matter_ids:
            texts = (self._read_section(matter_id, section) for section in ("events", "tasks", "activity"))
            if (
                all(re.search(MARKER_PATTERN, row) for text in texts for row in split_rows(text))
                and self._read_section(matter_id, "rates").startswith("Billing type: Hourly")
                and (matter := self.get_matter(matter_id))["client"]
            ):
                return matter
        return fail_missing("an Open hourly matter with a client, and no tasks, events or activity")

    @cached_property
    def pending_matter(self):
        matter = next((matter for matter in self._matters if matter["status"] == "Pending"), None)
        return matter or fail_missing("a Pending matter", "The test user must be able to see it.")

    @cached_property
    def pending_matter_event(self):
        """A Pending matter, and the calendar's entry for one of its events."""
        matters_by_name = {matter["name"]: matter for matter in self._matters if matter["status"] == "Pending"}
        dates = {key: str(date.today() + timedelta(days)) for key, days in (("start", -200), ("end", 200))}
        for event in self._api.get_json("/events/api/", **dates)["events"]:
            if event["matter"] in matters_by_name:
                return matters_by_name[event["matter"]], event
        return fail_missing("an event on a Pending matter", "It must be within 200 days of today.")

    @cached_property
    def flat_fee_matter(self):
        return self.get_matter(self.find_match("an Open flat-fee matter", "rates", r"\ABilling type: Flat Fee")[0])

    @cached_property
    def long_document(self):
        for _, match in islice(self._iterate_matches("documents", r"^- \[doc:(\d+)\]"), MAX_READ_COUNT):
            document = self._api.get_json(f"/case/api/documents/{match[1]}/")
            if len(document["text"]) > MAX_RESULT_LENGTH:
                return document
        return fail_missing(f"a document with more than {MAX_RESULT_LENGTH:,} characters of text")

    @cached_property
    def marked_document(self):
        """The document's JSON, with its `matter_id`. No API shows the mark, so the id must be given."""
        name, hint = "a document marked never-for-AI", f"Set {PREFIX}MARKED_DOCUMENT_ID to its id."
        if not self._settings.marked_document_id:
            fail_missing(name, hint)
        response = self._api.send_request("GET", f"/case/api/documents/{self._settings.marked_document_id}/")
        if not response.is_success or not (document := response.json())["text"]:
            fail_missing(name, f"{hint} It must have text, and be in an Open matter.")
        matter_ids = (matter["id"] for matter in self._matters if matter["name"] == document["matter"])
        for matter_id in matter_ids:
            if document["id"] in find_ids(
                self._api.call_tool("read_matter", matter_id=matter_id, section="documents").text, "doc"
            ):
                return {**document, "matter_id": matter_id}
        return pytest.fail(f"The marked document {document['id']} is not in its matter's documents section.")

    @cached_property
    def filed_message(self):
        name = "a message that is synced from two mailboxes and filed as a document"
        pattern = r"^- \[doc:(\d+)\] .* \(Correspondence, .*\)\n  Email from .* to .* RE (.*)"
        matter_id, match = self.find_match(name, "documents", pattern)
        subject = re.escape(match[2].removeprefix("Re: "))
        thread = re.search(rf"(?m)^- \[thread (\S+)\] (?:Re: )?{subject} \(", self._read_section(matter_id, "emails"))
        text = self._api.get_text("read_document", document_id=match[1])
        words = re.findall(r"\b[a-z]{5,}\b", text.partition("Subject:")[2].partition("\n")[2])[:6]
        if not thread or not words:
            fail_missing(name, f"Document {match[1]} has no extracted text, or no thread with its subject.")
        return FiledMessage(matter_id, int(match[1]), thread[1], " ".join(words))

    @cached_property
    def thread_with_attachment(self):
        for matter_id, row in islice(self._iterate_matches("emails", r"^- \[thread (\w+)\]"), MAX_READ_COUNT):
            text = self._api.call_tool("read_email_thread", matter_id=matter_id, thread_id=row[1]).text
            if "\n--- Attachment" in text:
                return text
        return fail_missing("a message with an attachment whose text was extracted")

    def find_checklist_task(self, mcp):
        """Return the id and the `read_task` text of a task with an unfinished checklist."""
        rows = self._iterate_matches("tasks", r"^- \[task:(\d+)\] \[(?!Complete)")
        for _, row in islice(rows, MAX_READ_COUNT):
            if "\nchecklist: unfinished" in (text := mcp.call_tool("read_task", task_id=int(row[1])).text):
                return int(row[1]), text
        return fail_missing("a task with an unfinished checklist")

    def get_restricted_token(self):
        hint = f"Set {PREFIX}RESTRICTED_TOKEN to that user's API token."
        return self._settings.restricted_token or fail_missing("a user without the financial permission", hint)
