"""The records of the sample Kosmos. Fields without a default come first, in the order `add_*` takes."""

import datetime as dt
from dataclasses import dataclass, field


def now() -> dt.datetime:
    return dt.datetime.now().astimezone()


@dataclass
class User:
    name: str
    email: str
    rate: int
    financial: bool = False
    intakes: bool = False
    hidden_matters: list[int] = field(default_factory=list)
    stored_initials: str | None = None  # None: the initials of `name`

    @property
    def initials(self) -> str:
        return "".join(word[0] for word in self.name.split()) if self.stored_initials is None else self.stored_initials

    @property
    def first_name(self) -> str:
        return self.name.partition(" ")[0]

    @property
    def capitalized_name(self) -> str:
        """The name as tasks and events print it: "Ian McKay" becomes "Ian Mckay"."""
        return " ".join(name.capitalize() for name in self.name.split(" ", 1))


@dataclass
class Record:
    id: int = field(default=0, kw_only=True)


@dataclass
class Matter(Record):
    name: str | None
    status: str = "Open"
    work_status: str = "Active"
    practice_area: str = ""
    description: str = ""
    jurisdiction: str = ""
    client_id: int | None = None
    client_reference: str = ""
    date_start: dt.date | None = None
    date_end: dt.date | None = None
    billing: str = "Hourly"
    flat_fee: float = 0
    rates: dict[str, int] = field(default_factory=dict)
    categories: list[str] = field(default_factory=lambda: ["Discovery", "Drafting", "Meetings", "Research"])
    updated_at: dt.datetime = field(default_factory=now)


@dataclass
class Contact(Record):
    name: str
    company: str = ""
    email: str = ""
    phone: str = ""
    address: str = ""
    notes: str = ""
    email2: str = ""
    phone2: str = ""
    phone3: str = ""
    phone_labels: dict[str, str] = field(default_factory=dict)  # by field name: {"phone2": "Work"}
    website: str = ""
    folder: str = ""


@dataclass
class Intake(Record):
    name: str
    date: dt.date | None = None
    status: str = "Open"
    practice_area: str = ""
    email: str = ""
    phone: str = ""
    importance: int = 4
    channel: str = ""
    address: str = ""
    disputed_property: str = ""
    value: int | None = None
    referred_by: str = ""
    contact_id: int | None = None
    assessment: str = ""


@dataclass
class IntakeNote(Record):
    intake_id: int
    details: str
    date: dt.date = field(default_factory=dt.date.today)
    time: dt.time = dt.time(9)
    kind: str = "Comment"
    user: str = "partner"  # empty: written by the client


@dataclass
class TaskNote(Record):
    task_id: int
    details: str
    date: dt.date = field(default_factory=dt.date.today)
    time: dt.time = dt.time(9)
    user: str = "paralegal"


@dataclass
class ChecklistItem(Record):
    task_id: int
    description: str
    is_complete: bool = False


@dataclass
class MatterRecord(Record):
    """`matter_id` is None for what belongs to the firm: library notes, admin tasks, firm events."""

    matter_id: int | None


@dataclass
class Party(MatterRecord):
    contact_id: int
    role: str
    group: str


@dataclass
class Proceeding(MatterRecord):
    forum: str
    case_number: str
    date_filed: dt.date | None = None
    status: str = "Ongoing"
    nickname: str = ""
    primary: bool = False


@dataclass
class Note(MatterRecord):
    title: str
    content: str = ""
    folder: str = ""
    summary: str = ""
    updated_at: dt.datetime = field(default_factory=now)
    writable_until: dt.datetime | None = None

    @property
    def writable(self) -> bool:
        return self.writable_until is not None and now() < self.writable_until


@dataclass
class Document(MatterRecord):
    name: str
    text: str = ""
    category: str = "Evidence"
    date: dt.date | None = None
    importance: int = 4
    description: str = ""
    summary: str = ""
    ocr_status: str = "completed"
    short_name: str = ""  # for citations, as someone typed it
    never_for_ai: bool = False


@dataclass
class Highlight(MatterRecord):
    document_id: int
    text: str
    page: int = 1
    color: str = "yellow"
    importance: int = 4
    paragraph: str = ""  # cited in place of the page


@dataclass
class Fact(MatterRecord):
    description: str
    date: dt.date | None = None
    time: dt.time | None = None
    importance: int = 4
    color: str = ""
    documents: list[int] = field(default_factory=list)
    highlights: list[int] = field(default_factory=list)


@dataclass
class Witness(MatterRecord):
    name: str
    knowledge: str = ""
    affiliation: str = ""
    alignment: str = "neutral"
    importance: int = 4
    phone: str = ""
    email: str = ""
    address: str = ""


@dataclass
class Email(MatterRecord):
    """One mailbox's copy of a message. `date` and `time` are in UTC, and the order of ids is the order of syncing."""

    subject: str
    body: str
    thread_id: str = ""
    sender: str = "Sample Sender"
    to: str = "Sample Recipient"
    date: dt.date = field(default_factory=dt.date.today)
    time: dt.time = dt.time(15)
    attachments: dict[str, str] = field(default_factory=dict)
    never_for_ai: bool = False  # applies to this copy only
    mailbox: str = "partner"
    message_id: str = ""  # the Message-ID header, which copies share
    document_id: int | None = None  # set by promotion


@dataclass
class Conversation(MatterRecord):
    title: str
    messages: list[tuple[str, str]] = field(default_factory=list)
    date: dt.date = field(default_factory=dt.date.today)
    kind: str = "Agentic"
    llm: str = "Sample Model"
    summary: str = ""
    pinned: bool = False
    never_for_ai: bool = False


@dataclass
class Task(MatterRecord):
    description: str
    due: dt.date | None = None
    importance: int = 4
    user: str = "paralegal"  # empty: unassigned
    completed: dt.date | None = None
    checklist_unfinished: bool = False
    open_status: str = "Pending"  # or "In progress", or "On hold"
    assigned_by: str = ""

    @property
    def status(self) -> str:
        return "Complete" if self.completed else self.open_status


@dataclass
class Event(MatterRecord):
    description: str
    date: dt.date
    end_date: dt.date | None = None
    start_time: dt.time | None = None
    end_time: dt.time | None = None
    party: str = ""
    location: str = ""
    details: str = ""
    event_type: str = ""
    meeting_url: str = ""
    user: str = ""
    other_users: list[str] = field(default_factory=list)  # assignees besides `user`
    status: str | None = None  # None: "Pending" from today on, and "Complete" before
    organizer: str = ""  # an e-mail address
    guests: list[str] = field(default_factory=list)  # "Name <address>"


@dataclass
class Settlement(MatterRecord):
    date: dt.date
    kind: str
    amount: float
    notes: str = ""
    time: dt.time | None = None
    medium: str = ""


@dataclass
class Invoice(MatterRecord):
    date: dt.date
    status: str = "Sent"
    discount: float = 0


@dataclass
class Charge(MatterRecord):
    """Time (`hours` at `rate`), or an expense or flat fee (`amount`)."""

    description: str
    date: dt.date
    kind: str = "time"
    hours: float = 0
    rate: int = 0
    amount: float = 0
    category: str = ""
    user: str = "paralegal"
    invoice_id: int | None = None
    comp: bool = False
    needs_approval: bool = False

    @property
    def value(self) -> float:
        return self.hours * self.rate + self.amount


@dataclass
class Payment(MatterRecord):
    date: dt.date
    amount: float
    invoice_id: int | None = None
    method: str = "Check"


@dataclass
class TrustEntry(Record):
    """Belongs to the client, not to a matter. A withdrawal is negative."""

    client_id: int
    description: str
    date: dt.date
    amount: float
    method: str = "Check"
    confirmed: bool = True
