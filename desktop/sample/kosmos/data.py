"""Everything that the sample Kosmos holds, in memory.

How a test adds the records of generation D:

    pending = data.add_matter("Invented", status="Pending")  # tasks and events take its id as any other
    data.add_task(None, "Office task", user="partner")  # user="" is unassigned; open_status="On hold"
    data.add_task_note(task.id, "Text"), data.add_checklist_item(task.id, "Sign")
    data.add_event(1, "Hearing", date, user="partner", other_users=["paralegal"], status="Missed")
    data.users["dana"] = records.User("Dana Ashby", "dana@larkspur.example", rate=200)
    data.add_charge(1, "Drafted", date, hours=1, rate=150, needs_approval=True)
    data.add_contact("Invented", phone="(555) 010-1000")  # stored as given
    data.add_intake_note(data.add_intake("Invented").id, "Text")
    data.utc_days_ahead = 1  # the firm's evening: the events section treats today as past

    email = data.add_email(1, "Subject", "Body", thread_id="a")  # the first-synced copy: listed and readable
    copy = data.copy_email(email, thread_id="b")  # a second mailbox's copy: searchable, but not listed
    data.sync_mailbox(1)  # such a copy of each message of matter 1
    document = data.promote_email(email)  # creates the document, and marks that copy only
    copy.never_for_ai = True  # a mark set directly on one row
"""

import zlib
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, time
from typing import Any

from desktop.sample import seed
from desktop.sample.documents.extracted import with_text
from desktop.sample.kosmos import promotion, records
from desktop.sample.kosmos.citations import abbreviate_name
from desktop.sample.web import Json

CLIENT_ROLE = "Client"


class Table[R: records.Record](dict[int, R]):
    """Records by id."""

    def __init__(self, kind: Callable[..., R]) -> None:
        self._kind = kind
        self._last_id = 0

    def add(self, *args: Any, **fields: Any) -> R:
        record = self._kind(*args, **fields)
        record.id = record.id or self._last_id + 1
        self._last_id = max(self._last_id, record.id)
        self[record.id] = record
        return record

    def of[M: records.MatterRecord](self: Table[M], matter_id: int | None) -> list[M]:
        return [record for record in self.values() if record.matter_id == matter_id]


class Data:
    """Each `add_*` takes the fields of its record and returns it. Records may be edited in place."""

    def __init__(self) -> None:
        self.matters = Table(records.Matter)
        self.contacts = Table(records.Contact)
        self.intakes = Table(records.Intake)
        self.parties = Table(records.Party)
        self.proceedings = Table(records.Proceeding)
        self.notes = Table(records.Note)
        self.documents = Table(records.Document)
        self.highlights = Table(records.Highlight)
        self.facts = Table(records.Fact)
        self.witnesses = Table(records.Witness)
        self.emails = Table(records.Email)
        self.conversations = Table(records.Conversation)
        self.tasks = Table(records.Task)
        self.events = Table(records.Event)
        self.settlements = Table(records.Settlement)
        self.invoices = Table(records.Invoice)
        self.charges = Table(records.Charge)
        self.payments = Table(records.Payment)
        self.trust = Table(records.TrustEntry)
        self.task_notes = Table(records.TaskNote)
        self.checklist_items = Table(records.ChecklistItem)
        self.intake_notes = Table(records.IntakeNote)

        self.add_matter = self.matters.add
        self.add_contact = self.contacts.add
        self.add_party = self.parties.add
        self.add_proceeding = self.proceedings.add
        self.add_note = self.notes.add
        self.add_document = self.documents.add
        self.add_highlight = self.highlights.add
        self.add_fact = self.facts.add
        self.add_witness = self.witnesses.add
        self.add_email = self.emails.add
        self.add_conversation = self.conversations.add
        self.add_task = self.tasks.add
        self.add_event = self.events.add
        self.add_settlement = self.settlements.add
        self.add_invoice = self.invoices.add
        self.add_charge = self.charges.add
        self.add_payment = self.payments.add
        self.add_trust_entry = self.trust.add
        self.add_intake = self.intakes.add
        self.add_task_note = self.task_notes.add
        self.add_checklist_item = self.checklist_items.add
        self.add_intake_note = self.intake_notes.add

        self.today = date.today()  # the firm's date
        self.utc_days_ahead = 0
        self._is_generation_d = False
        self._generation_d_ids: list[tuple[Table[Any], set[int]]] = []
        firm = seed.load(seed.FOLDER / "firm.toml", self.today)
        self.time_zone: str = firm["time_zone"]
        self.roles: list[str] = firm["roles"]
        self.groups: list[str] = firm["groups"]
        self.users = {login: records.User(**fields) for login, fields in firm["users"].items()}
        self._fill(firm["records"])
        self._fill(firm["firm_records"], matter_id=None)
        for path in sorted((seed.FOLDER / "matters").glob("*.toml")):
            for matter in seed.load(path, self.today)["matter"]:
                tables = matter.pop("records", {})
                self._fill(tables, matter_id=self.add_matter(**matter).id)
        self._fill(seed.load(seed.FOLDER / "never-for-ai.toml", self.today), matter_id=2)

    def select_seed(self, is_generation_d: bool) -> None:
        """Add or remove the seed records that only generation D has, and set the assignable roles."""
        if is_generation_d == self._is_generation_d:
            return
        self._is_generation_d = is_generation_d
        roles = seed.load(seed.FOLDER / "firm.toml", self.today)["roles"]
        self.roles = sorted(set(roles) - {CLIENT_ROLE}) if is_generation_d else roles
        while self._generation_d_ids:
            table, record_ids = self._generation_d_ids.pop()
            for record_id in record_ids:
                table.pop(record_id, None)
        if is_generation_d:
            previous_ids = [(table, set(table)) for table in vars(self).values() if isinstance(table, Table)]
            generation_seed = seed.load(seed.FOLDER / "generation-d.toml", self.today)
            self._fill(generation_seed["records"])
            self._fill(generation_seed["office_records"], matter_id=None)
            for matter_id in generation_seed["two_mailbox_matter_ids"]:
                self.sync_mailbox(matter_id)
            self.promote_email(
                self.threads(generation_seed["promoted"]["matter_id"])[generation_seed["promoted"]["thread_id"]][0]
            )
            self._generation_d_ids = [(table, set(table) - record_ids) for table, record_ids in previous_ids]

    def copy_email(self, email: records.Email, thread_id: str = "", mailbox: str = "paralegal") -> records.Email:
        """Add `mailbox`'s unmarked copy of `email`. By default its thread id derives from the original's."""
        email.message_id = email.message_id or f"<{email.id}@sample.example>"
        thread_id = thread_id or f"{zlib.crc32(f'{mailbox} {email.thread_id or email.id}'.encode()):08x}"
        copy = replace(email, id=0, thread_id=thread_id, mailbox=mailbox, never_for_ai=False, document_id=None)
        return self.emails.add(**vars(copy))

    def sync_mailbox(self, matter_id: int, mailbox: str = "paralegal") -> list[records.Email]:
        """Add to `mailbox` a copy of each message of the matter that it lacks, and return the copies."""
        synced_ids = {email.message_id for email in self.emails.of(matter_id) if email.mailbox == mailbox}
        return [
            self.copy_email(email, mailbox=mailbox)
            for email in self.list_first_copies(matter_id)
            if email.mailbox != mailbox and (not email.message_id or email.message_id not in synced_ids)
        ]

    def promote_email(self, email: records.Email) -> records.Document:
        """File `email` as a document and mark that copy never-for-AI. Idempotent."""
        if email.document_id is None or email.document_id not in self.documents:
            email.document_id = self.add_document(**promotion.build_document_fields(email, self.time_zone)).id
            email.never_for_ai = True
        return self.documents[email.document_id]

    def list_first_copies(self, matter_id: int) -> list[records.Email]:
        """Return the first-synced copy of each message. Rows without a Message-ID are never merged."""
        first_copies: dict[str | int, records.Email] = {}
        for email in sorted(self.emails.of(matter_id), key=lambda email: email.id):
            first_copies.setdefault(email.message_id or email.id, email)
        return list(first_copies.values())

    def list_assignees(self, event: records.Event) -> list[records.User]:
        users = (self.users[login] for login in {event.user, *event.other_users} if login)
        return sorted(users, key=lambda user: user.name.lower())

    def get_event_status(self, event: records.Event) -> str:
        if event.status is not None:
            return event.status
        return "Pending" if event.date >= self.today else "Complete"

    def list_checklist_items(self, task: records.Task) -> list[records.ChecklistItem]:
        return [item for item in self.checklist_items.values() if item.task_id == task.id]

    def has_unfinished_checklist(self, task: records.Task) -> bool:
        return task.checklist_unfinished or not all(item.is_complete for item in self.list_checklist_items(task))

    def _fill(self, tables: dict[str, list[Json]], **owner: int | None) -> None:
        for name, rows in tables.items():
            for row in rows:
                if name == "notes":
                    row["updated_at"] = datetime.combine(row.pop("date"), time(16)).astimezone()
                getattr(self, name).add(**owner, **with_text(row, self.today))

    def matter_name(self, matter_id: int | None, otherwise: str | None = None) -> str | None:
        return otherwise if matter_id is None else self.matters[matter_id].name

    def client_name(self, matter: records.Matter) -> str:
        return self.contacts[matter.client_id].name if matter.client_id else ""

    def citation(self, highlight: records.Highlight) -> str:
        document = self.documents[highlight.document_id]
        name = document.short_name or abbreviate_name(document.name, self._is_generation_d)
        place = f"¶ {highlight.paragraph}" if highlight.paragraph else f"at {highlight.page}"
        return f"({name.removesuffix('.')}. {place}.)"

    def sources(self, fact: records.Fact) -> list[str]:
        names = [self.documents[document_id].name for document_id in fact.documents]
        return [*(self.citation(self.highlights[mark_id]) for mark_id in fact.highlights), *names][:3]

    def threads(self, matter_id: int, all_copies: bool = False) -> dict[str, list[records.Email]]:
        """Return messages, oldest first, by thread key. A message with no thread id is keyed by its own id."""
        threads: dict[str, list[records.Email]] = {}
        emails = self.emails.of(matter_id) if all_copies else self.list_first_copies(matter_id)
        for email in sorted(emails, key=lambda email: (email.date, email.time)):
            threads.setdefault(email.thread_id or f"msg{email.id}", []).append(email)
        return threads
