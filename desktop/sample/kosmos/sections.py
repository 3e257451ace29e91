"""The sixteen sections of a matter, as text, with Kosmos's orders and its unmarked caps."""

from collections.abc import Callable
from datetime import date, time

from desktop.sample.kosmos import money
from desktop.sample.kosmos.call import Call, Feature
from desktop.sample.kosmos.layout import counted, listing, optional, shortened
from desktop.sample.kosmos.records import Matter, Task

MAX_TASKS = 20
MAX_COMING_EVENTS = 15
MAX_PAST_EVENTS = 5


def overview(call: Call, matter: Matter) -> str:
    return (
        f"Name: {matter.name}\nStatus: {matter.status}\nWork Status: {matter.work_status}\n"
        f"Practice Area: {matter.practice_area}\nDescription: {matter.description}\n"
        f"Start Date: {matter.date_start}\nClient Reference: {matter.client_reference}"
    ) + optional("\nPrimary Client: {}", call.data.client_name(matter))


def contacts(call: Call, matter: Matter) -> str:
    data = call.data
    detailed = Feature.MORE_WRITES in call.features
    rows = []
    for party in sorted(data.parties.of(matter.id), key=lambda p: (p.group, data.contacts[p.contact_id].name)):
        who = data.contacts[party.contact_id]
        details = optional(" - {}", who.company) + optional(" [{}]", who.email)
        if detailed:
            details += optional(" {}", who.phone)
            rows.append(f"[contact:{who.id}] {who.name} ({party.role}, {party.group}){details}")
        else:
            rows.append(f"{who.name} ({party.role}){details}")
    choices = f"\nGroups for add_contact: {', '.join(data.groups)}. Roles: {', '.join(data.roles)}."
    return listing(rows, "contacts") + (choices if detailed else "")


def events(call: Call, matter: Matter) -> str:
    ordered = sorted(call.data.events.of(matter.id), key=lambda e: (e.date, e.start_time or time.min))
    coming = [event for event in ordered if event.date >= call.data.today][:MAX_COMING_EVENTS]
    past = [event for event in reversed(ordered) if event.date < call.data.today][:MAX_PAST_EVENTS]
    rows = (
        f"[{e.date}] {e.description}{optional(' with {}', e.party)}{optional(' ({})', e.location)}"
        for e in coming + past
    )
    return listing(rows, "events")


def _task_row(call: Call, task: Task) -> str:
    row = f"P{task.importance}: {task.description}{optional(' (Due: {})', task.due)}"
    if Feature.MORE_WRITES not in call.features:
        return f"[{'DONE' if task.completed else 'PENDING'}] {row}"
    assignee = f" - {call.data.users[task.user].name}" if task.user else ""
    return f"[task:{task.id}] [{task.status}] {row}{assignee}"


def tasks(call: Call, matter: Matter) -> str:
    every = call.data.tasks.of(matter.id)
    pending = sorted((t for t in every if not t.completed), key=lambda t: (-t.importance, t.due or date.max))
    done = sorted((t for t in every if t.completed), key=lambda t: t.completed or date.min, reverse=True)
    hint = "complete_task takes a task's id." if Feature.MORE_WRITES in call.features else ""
    return listing((_task_row(call, task) for task in (pending + done)[:MAX_TASKS]), "tasks", outro=hint)


def proceedings(call: Call, matter: Matter) -> str:
    rows = (
        f"{p.forum}: Case #{p.case_number}{' [PRIMARY]' if p.primary else ''}\n"
        f"  Filed: {p.date_filed}, Status: {p.status}"
        for p in call.data.proceedings.of(matter.id)
    )
    return listing(rows, "proceedings")


def documents(call: Call, matter: Matter) -> str:
    rows = (
        f"[doc:{d.id}] {d.name} ({d.category}, {d.date or 'no date'}, importance {d.importance})"
        + optional("\n  {}", d.description)
        + optional("\n  Summary: {}", d.summary)
        for d in reversed(call.data.documents.of(matter.id))
    )
    return listing(rows, "documents", outro="read_document gives a document's full text.")


def highlights(call: Call, matter: Matter) -> str:
    rows = (
        f'[hl:{h.id}] {call.data.citation(h)}: "{shortened(h.text, 300)}" ({h.color}, importance {h.importance})'
        for h in call.data.highlights.of(matter.id)
    )
    return listing(rows, "highlights")


def timeline(call: Call, matter: Matter) -> str:
    rows = (
        f"[{f.date or 'no date'}{optional(' {}', f.time)}] {f.description} (importance {f.importance})"
        + optional("\n  Sources: {}", ", ".join(call.data.sources(f)))
        for f in sorted(call.data.facts.of(matter.id), key=lambda f: (f.date or date.max, f.time or time.max))
    )
    return listing(rows, "timeline facts")


def witnesses(call: Call, matter: Matter) -> str:
    rows = (
        f"{w.name} ({w.alignment.title()}, importance {w.importance}){optional(' - {}', w.affiliation)}"
        + optional("\n  Knows: {}", w.knowledge[:300])
        for w in sorted(call.data.witnesses.of(matter.id), key=lambda w: w.name)
    )
    return listing(rows, "witnesses")


def emails(call: Call, matter: Matter) -> str:
    threads = call.data.threads(matter.id)
    rows = []
    for key in sorted(threads, key=lambda key: (threads[key][-1].date, threads[key][-1].time), reverse=True):
        messages = threads[key]
        first, last = messages[0], messages[-1]
        dates = f"{first.date} to {last.date}" if len(messages) > 1 else first.date
        senders = ", ".join(dict.fromkeys(message.sender for message in messages))
        rows.append(
            f"[thread {key}] {first.subject or '(no subject)'} ({counted(len(messages), 'message')}, {dates})"
            + optional("\n  From: {}", senders)
            + optional("\n  Latest: {}", " ".join(last.body.split())[:150])
        )
    return listing(rows, "emails", "Email threads (read_email_thread gives the full text):")


def conversations(call: Call, matter: Matter) -> str:
    rows = (
        f"[conv:{c.id}] {c.title} ({c.kind}, {c.llm}, {counted(len(c.messages), 'message')}, last activity {c.date})"
        + (" [pinned]" if c.pinned else "")
        + optional("\n  Summary: {}", c.summary[:300])
        for c in sorted(call.data.conversations.of(matter.id), key=lambda c: c.date, reverse=True)
        if not c.never_for_ai
    )
    return listing(rows, "conversations", outro="read_conversation gives a transcript.")


SECTIONS: dict[str, Callable[[Call, Matter], str]] = {
    render.__name__: render
    for render in (
        *(overview, contacts, money.rates, money.activity, events, tasks, proceedings, money.settlement),
        *(documents, highlights, timeline, witnesses, emails, conversations, money.ledger, money.trust),
    )
}
FINANCIAL_SECTIONS = {"rates", "ledger", "trust"}
