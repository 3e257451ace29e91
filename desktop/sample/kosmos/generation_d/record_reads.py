"""The eight read tools that generation D adds to /mcp. They have no JSON route."""

from datetime import date, time, timedelta

from desktop.sample.kosmos.call import Call, not_found
from desktop.sample.kosmos.generation_d.rows import format_charge_row, format_event_row, format_task_row
from desktop.sample.kosmos.layout import listing, optional
from desktop.sample.kosmos.money import BY_DATE
from desktop.sample.kosmos.records import Task
from desktop.sample.web import HttpError

MAX_TASK_COUNT = 50
MAX_TASK_NOTE_COUNT = 50
MAX_EVENT_COUNT = 100
MAX_INTAKE_COUNT = 50
MAX_TIME_ENTRY_COUNT = 100
MAX_RANGE_DAYS = 366
INTAKE_STATUSES = ["Open", "Pending", "Accepted", "Referred Out", "Client Declined", "Unresponsive", "Not the Client"]


def _format_fields(fields: dict[str, object], blank: str = "(blank)") -> list[str]:
    return [f"{label}: {blank if value in (None, '') else value}" for label, value in fields.items()]


def _format_matter(call: Call, matter_id: int | None, default_label: str) -> str:
    return f"{call.data.matter_name(matter_id, default_label)}{optional(' [id {}]', matter_id)}"


def _parse_date(call: Call, key: str, default: date) -> date:
    try:
        return date.fromisoformat(call.text(key)) if call.text(key) else default
    except ValueError:
        raise HttpError(400, f"{key} must have the form YYYY-MM-DD.") from None


def _check_range(start: date, end: date) -> None:
    if not 0 <= (end - start).days <= MAX_RANGE_DAYS:
        raise HttpError(400, f"end must be 0 to {MAX_RANGE_DAYS} days after start.")


def list_tasks(call: Call) -> str:
    tasks = [
        task
        for task in call.data.tasks.values()
        if task.user == call.login and not task.completed and call.sees(task.matter_id)
    ]
    tasks.sort(key=lambda task: (task.due or date.max, -task.importance, task.id))
    rows = (
        f"{format_task_row(task)} [{call.data.matter_name(task.matter_id, 'Admin')}]" for task in tasks[:MAX_TASK_COUNT]
    )
    cap_line = optional("[{} more not shown]\n", len(tasks[MAX_TASK_COUNT:]))
    return listing(rows, "unfinished tasks", outro=cap_line + "Use read_task to see a task's notes.")


def _format_checklist(call: Call, task: Task) -> list[str]:
    items = call.data.list_checklist_items(task)
    heading = f"## Checklist: Steps ({sum(item.is_complete for item in items)} of {len(items)} done)"
    rows = (f"- [item:{item.id}] [{'x' if item.is_complete else ' '}] {item.description}" for item in items)
    return ["", heading, *rows] if items else []


def _format_task_notes(call: Call, task: Task) -> list[str]:
    notes = [note for note in call.data.task_notes.values() if note.task_id == task.id]
    notes.sort(key=lambda note: (note.date, note.time), reverse=True)
    rows = (
        f"[note:{note.id}] {note.date} {note.time:%H:%M} {call.data.users[note.user].capitalized_name}: {note.details}"
        for note in notes[:MAX_TASK_NOTE_COUNT]
    )
    cap_line = optional("[{} older notes not shown]", len(notes[MAX_TASK_NOTE_COUNT:]))
    return ["", f"## Notes ({len(notes)})", listing(rows, "notes", outro=cap_line)]


def read_task(call: Call) -> str:
    task, users = call.visible_record(call.data.tasks, call.args["task_id"], "task"), call.data.users
    lines = _format_fields(
        {
            "status": task.status,
            "due": task.due,
            "importance": task.importance,
            "matter": _format_matter(call, task.matter_id, "Admin"),
            "assigned_to": users[task.user].capitalized_name if task.user else "(nobody)",
        }
    )
    if task.assigned_by:
        lines.append(f"assigned by: {users[task.assigned_by].capitalized_name}")
        if task.assigned_by != call.login:
            lines.append("(The due date is locked for this user.)")
    if task.completed:
        lines.append(f"completed: {task.completed}")
    if call.data.has_unfinished_checklist(task):
        lines.append("checklist: unfinished (blocks Complete)")
    heading = f"# {task.description} [task:{task.id}]"
    return "\n".join([heading, "", *lines, *_format_checklist(call, task), *_format_task_notes(call, task)])


def list_events(call: Call) -> str:
    start = _parse_date(call, "start", call.data.today)
    end = _parse_date(call, "end", start + timedelta(days=30))
    _check_range(start, end)
    events = [
        event
        for event in call.data.events.values()
        if call.sees(event.matter_id) and event.date <= end and start <= (event.end_date or event.date)
    ]
    events.sort(key=lambda event: (event.date, event.start_time is not None, event.start_time or time.min, event.id))
    rows = (
        f"{format_event_row(call.data, event)} [{call.data.matter_name(event.matter_id, 'Firm')}]"
        for event in events[:MAX_EVENT_COUNT]
    )
    cap_line = optional("[{} more not shown; use a shorter range]", len(events[MAX_EVENT_COUNT:]))
    return listing(rows, f"events from {start} to {end}", outro=cap_line)


def read_event(call: Call) -> str:
    event = call.visible_record(call.data.events, call.args["event_id"], "event")
    assignee_names = ", ".join(user.capitalized_name for user in call.data.list_assignees(event))
    lines = _format_fields(
        {
            "date": event.date,
            "end_date": event.end_date,
            "start_time": optional("{:%H:%M}", event.start_time),
            "end_time": optional("{:%H:%M}", event.end_time),
            "status": call.data.get_event_status(event),
            "matter": _format_matter(call, event.matter_id, "Firm"),
            "assigned_to": assignee_names or "(nobody: the firm's)",
            "location": event.location,
            "meeting_url": event.meeting_url,
            "party": event.party,
        }
    )
    if event.organizer:
        lines.append(f"(From an invitation by {event.organizer}, who can revise it.)")
    lines += ["", "details:", event.details or "(blank)"]
    if event.guests:
        lines += ["", f"## Guests ({len(event.guests)})", *(f"- {guest}: Invited" for guest in event.guests)]
    return "\n".join([f"# {event.description or 'Untitled'} [event:{event.id}]", "", *lines])


def read_contact(call: Call) -> str:
    contact = call.data.contacts.get(call.args["contact_id"])
    if not contact:
        raise not_found("contact")
    keys = ("company", "email", "email2", "phone", "phone2", "phone3", "address", "website", "notes")
    fields = {key: getattr(contact, key) for key in keys}
    for key, label in contact.phone_labels.items():
        fields[key] = fields[key] and f"{fields[key]} ({label})"
    if contact.folder:
        fields["folder"] = contact.folder
    return "\n".join([f"# {contact.name} [contact:{contact.id}]", "", *_format_fields(fields)])


def _require_intakes_permission(call: Call) -> None:
    if not call.user.intakes:
        raise HttpError(403, "This needs the Intakes permission, which your Kosmos user does not have.")


def list_intakes(call: Call) -> str:
    _require_intakes_permission(call)
    status = call.text("status") or "Open"
    if status not in ("all", *INTAKE_STATUSES):
        raise HttpError(400, f"Unknown status. Choose from: all, {', '.join(INTAKE_STATUSES)}.")
    intakes = [intake for intake in call.data.intakes.values() if status in ("all", intake.status)]
    intakes.sort(key=lambda intake: (intake.date or date.max, intake.id), reverse=True)
    rows = (
        f"[intake:{intake.id}] {intake.name} ({optional('{}, ', intake.date)}{intake.status}, "
        f"importance {intake.importance}{optional(', {}', intake.practice_area)})"
        for intake in intakes[:MAX_INTAKE_COUNT]
    )
    cap_line = f"[showing the newest {MAX_INTAKE_COUNT} of {len(intakes)}; use search_kosmos for the others]"
    return listing(rows, f"intakes ({status})", outro=cap_line if len(intakes) > MAX_INTAKE_COUNT else "")


def read_intake(call: Call) -> str:
    _require_intakes_permission(call)
    intake = call.data.intakes.get(call.args["intake_id"])
    if not intake:
        raise not_found("intake")
    fields = {
        "Status": intake.status,
        "Importance": f"{intake.importance} (1-7, 4 = normal)",
        "Open date": intake.date,
        "Channel": intake.channel,
        "Practice area": intake.practice_area,
        "Phone": intake.phone,
        "Email": intake.email,
        "Address": intake.address,
        "Disputed property address": intake.disputed_property,
        "Disputed value": intake.value,
    }
    lines = [f"# {intake.name} [intake:{intake.id}]", *_format_fields(dict(fields), blank="")]
    if intake.referred_by:
        lines.append(f"Referred by: {intake.referred_by}")
    if intake.contact_id:
        lines.append(f"In contacts as: [contact:{intake.contact_id}] {call.data.contacts[intake.contact_id].name}")
    if intake.assessment:
        lines += ["", "## Assessment", intake.assessment.strip()]
    notes = [note for note in call.data.intake_notes.values() if note.intake_id == intake.id]
    lines += ["", f"## Notes ({len(notes)}, oldest first)"]
    for note in sorted(notes, key=lambda note: (note.date, note.time, note.id)):
        author = note.user.title() or "Client"
        lines += ["", f"[note:{note.id}] {note.date} {note.time:%H:%M} {note.kind} ({author}):", note.details]
    return "\n".join(lines if notes else [*lines, "(no notes)"])


def list_time_entries(call: Call) -> str:
    end = _parse_date(call, "end", call.data.today)
    start = _parse_date(call, "start", end - timedelta(days=14))
    _check_range(start, end)
    entries = [
        charge
        for charge in call.data.charges.values()
        if (charge.kind, charge.user) == ("time", call.login)
        and start <= charge.date <= end
        and call.sees(charge.matter_id)
    ]
    listed_entries = sorted(entries, key=BY_DATE, reverse=True)[:MAX_TIME_ENTRY_COUNT]
    rows = (
        format_charge_row(call.data, entry, include_author=False)
        + f" [{call.data.matter_name(entry.matter_id, 'No matter')}]"
        for entry in listed_entries
    )
    cap_line = optional("[{} more not shown; use a shorter range]\n", len(entries) - len(listed_entries))
    total_line = f"Total shown: {sum(entry.hours for entry in listed_entries):.1f}h"
    return listing(rows, f"time entries from {start} to {end}", outro=cap_line + total_line)
