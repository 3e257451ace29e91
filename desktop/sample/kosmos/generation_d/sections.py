"""The sections whose text differs in generation D."""

from collections.abc import Callable
from datetime import date, time, timedelta
from email.utils import parseaddr

from desktop.sample.kosmos.call import Call
from desktop.sample.kosmos.data import CLIENT_ROLE
from desktop.sample.kosmos.generation_d import billing
from desktop.sample.kosmos.generation_d.rows import format_event_row, format_task_row
from desktop.sample.kosmos.layout import counted, dollars, listing, optional
from desktop.sample.kosmos.records import Email, Matter, Party
from desktop.sample.kosmos.sections import MAX_COMING_EVENTS, MAX_PAST_EVENTS, MAX_TASKS


def format_overview(call: Call, matter: Matter) -> str:
    return (
        f"Name: {matter.name}\nStatus: {matter.status}\nWork Status: {matter.work_status or 'Not set'}\n"
        f"Practice Area: {matter.practice_area or 'Not specified'}\n"
        f"Description: {matter.description or 'No description'}\nJurisdiction: {matter.jurisdiction or 'Not set'}\n"
        f"Start Date: {matter.date_start}\nClient Reference: {matter.client_reference or None}"
    ) + optional("\nPrimary Client: {}", call.data.client_name(matter))


def format_contacts(call: Call, matter: Matter) -> str:
    """The matter's client always has a row, and that row has no party handle."""
    data = call.data
    parties = data.parties.of(matter.id)
    client_key = (matter.client_id, CLIENT_ROLE)
    if matter.client_id and all((party.contact_id, party.role) != client_key for party in parties):
        parties.append(Party(matter.id, matter.client_id, CLIENT_ROLE, "Client"))
    group_order = {group: index for index, group in enumerate(data.groups)}
    parties.sort(
        key=lambda party: (group_order.get(party.group, len(group_order)), data.contacts[party.contact_id].name)
    )
    rows = []
    for party in parties:
        contact = data.contacts[party.contact_id]
        handle = "(the matter's client)" if (party.contact_id, party.role) == client_key else f"[party:{party.id}]"
        details = optional(" - {}", contact.company) + optional(" [{}]", contact.email) + optional(" {}", contact.phone)
        rows.append(f"[contact:{contact.id}] {contact.name} ({party.role}, {party.group}) {handle}{details}")
    return (
        f"{listing(rows, 'contacts')}\nA [party:ID] handle goes to update_matter_contact or remove_matter_contact. "
        f"Groups for add_contact and assign_contact: {', '.join(data.groups)}. Roles: {', '.join(data.roles)}."
    )


def format_events(call: Call, matter: Matter) -> str:
    """Past and future are divided by the UTC date, and the events of one day are not ordered by time."""
    utc_today = call.data.today + timedelta(days=call.data.utc_days_ahead)
    events = call.data.events.of(matter.id)
    future = sorted((event for event in events if event.date >= utc_today), key=lambda event: event.date)
    past = sorted((event for event in events if event.date < utc_today), key=lambda event: event.date, reverse=True)
    listed_events = future[:MAX_COMING_EVENTS] + past[:MAX_PAST_EVENTS]
    return listing((format_event_row(call.data, event) for event in listed_events), "events")


def format_tasks(call: Call, matter: Matter) -> str:
    tasks = sorted(call.data.tasks.of(matter.id), key=lambda task: (-task.importance, task.due or date.max))
    tasks.sort(key=lambda task: task.completed or date.max, reverse=True)
    rows = (
        format_task_row(task) + (f" - {call.data.users[task.user].capitalized_name}" if task.user else "")
        for task in tasks[:MAX_TASKS]
    )
    return listing(rows, "tasks", outro="Use read_task, update_task or complete_task with a task's id.")


def format_proceedings(call: Call, matter: Matter) -> str:
    rows = (
        f"[proceeding:{proceeding.id}] {optional('{}: ', proceeding.nickname)}{proceeding.forum}: "
        f"Case #{proceeding.case_number}{' [PRIMARY]' if proceeding.primary else ''}\n"
        f"  Filed: {proceeding.date_filed}, Status: {proceeding.status}"
        for proceeding in call.data.proceedings.of(matter.id)
    )
    return listing(rows, "proceedings")


def format_settlement(call: Call, matter: Matter) -> str:
    entries = sorted(
        call.data.settlements.of(matter.id), key=lambda entry: (entry.date, entry.time or time.max, entry.id)
    )
    rows = (
        f"[settlement:{entry.id}] [{entry.date}{optional(' {:%H:%M}', entry.time)}] {entry.kind}: "
        f"{'(no amount)' if entry.amount is None else dollars(entry.amount)}"
        f"{optional(' ({})', entry.medium)}{optional(' - {}', entry.notes)}"
        for entry in reversed(entries)
    )
    return listing(rows, "settlement entries")


def get_thread_subject(emails: list[Email]) -> str:
    return next((email.subject for email in emails if email.subject), "(no subject)")


def _get_display_name(header: str) -> str:
    name, address = parseaddr(header) if "@" in header else (header, "")
    return name or address


def format_emails(call: Call, matter: Matter) -> str:
    threads = call.data.threads(matter.id)
    rows = []
    for key, emails in sorted(threads.items(), key=lambda item: (item[1][-1].date, item[1][-1].time), reverse=True):
        dates = f"{emails[0].date} to {emails[-1].date}" if len(emails) > 1 else emails[0].date
        senders = dict.fromkeys(_get_display_name(email.sender) for email in emails if email.sender)
        rows.append(
            f"[thread {key}] {get_thread_subject(emails)} ({counted(len(emails), 'message')}, {dates})"
            + optional("\n  From: {}", ", ".join(senders))
            + optional("\n  Latest: {}", " ".join(emails[-1].body.split())[:150])
        )
    return listing(rows, "emails", "Threads, latest first. Use read_email_thread to open one.")


def format_message(email: Email) -> str:
    attachment_names = ", ".join(f"{name} ({len(text.encode()):,} bytes)" for name, text in email.attachments.items())
    lines = [
        f"--- From: {email.sender or '(unknown)'} | To: {email.to or '(undisclosed)'} | "
        f"Date: {email.date:%b %d, %Y} {email.time:%H:%M}",
        email.body,
        optional("Attachments (files remain in Gmail): {}", attachment_names),
        *(f"--- Attachment text: {name} ---\n{text}" for name, text in email.attachments.items() if text),
    ]
    return "\n".join(filter(None, lines))


SECTION_OVERRIDES: dict[str, Callable[[Call, Matter], str]] = {
    "overview": format_overview,
    "contacts": format_contacts,
    "rates": billing.format_rates,
    "activity": billing.format_activity,
    "events": format_events,
    "tasks": format_tasks,
    "proceedings": format_proceedings,
    "settlement": format_settlement,
    "emails": format_emails,
    "ledger": billing.format_ledger,
    "trust": billing.format_trust,
}
