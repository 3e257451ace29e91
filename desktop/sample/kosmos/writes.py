"""Writes, with every cut, clamp and drop that Kosmos makes without saying so."""

import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, InvalidOperation

from desktop.sample.kosmos.call import Call, Created, to_int
from desktop.sample.kosmos.data import Table
from desktop.sample.kosmos.generation_d import rows
from desktop.sample.kosmos.layout import dollars, optional
from desktop.sample.kosmos.records import MatterRecord
from desktop.sample.web import HttpError, Json

COLORS = ["Blue", "Gray", "Green", "Orange", "Purple", "Red", "Yellow"]
ALIGNMENTS = ["friendly", "neutral", "hostile"]
EVENT_TYPES = ["Zoom", "Virtual", "Phone", "In-person"]


def _required(call: Call, key: str, shortest: int, cut: int | None) -> str:
    text = call.text(key, cut)
    if len(text) < shortest:
        raise HttpError(400, f"{key} must have at least {shortest} characters.")
    return text


def _importance(call: Call) -> int:
    given = to_int(call.args.get("importance"))
    return 4 if given is None else min(max(given, 1), 7)


def _lenient[T](call: Call, key: str, parse: Callable[[str], T]) -> T | None:
    try:
        return parse(call.text(key))
    except ValueError:
        return None


def _strict[T](call: Call, key: str, parse: Callable[[str], T]) -> T | None:
    value = _lenient(call, key, parse)
    if value is None and call.text(key):
        raise HttpError(400, f"{key} is not valid. Write a date as YYYY-MM-DD and a time as HH:MM.")
    return value


def _clock(text: str) -> time:
    return time.fromisoformat(text).replace(tzinfo=None)


def _choice(call: Call, key: str, choices: list[str]) -> str:
    for choice in choices:
        if choice.lower() == call.text(key).lower():
            return choice
    raise HttpError(400, f"Unknown {key}. Choose from: {', '.join(choices)}.")


def _own_ids[M: MatterRecord](call: Call, key: str, table: Table[M], matter_id: int) -> list[int]:
    given = call.args.get(key)
    wanted = set(map(to_int, given)) if isinstance(given, list) else set()
    return [record.id for record in table.of(matter_id) if record.id in wanted]


def add_fact(call: Call, matter_id: int) -> Json:
    data, color = call.data, call.text("color").title()
    fact = data.add_fact(
        call.open_matter(matter_id).id,
        _required(call, "description", 4, cut=150),
        date=_lenient(call, "date", date.fromisoformat),
        time=_lenient(call, "time", _clock),
        importance=_importance(call),
        color=color if color in COLORS else "",
        documents=_own_ids(call, "documents", data.documents, matter_id),
        highlights=_own_ids(call, "highlights", data.highlights, matter_id),
    )
    template = "({date}, source: {sources})" if call.is_generation_d else "({date}), sources: {sources}"
    sources = ", ".join(data.sources(fact))
    details = (template if sources else "({date})").format(date=fact.date or "no date", sources=sources)
    message = f"- Added to timeline: **{fact.description}** {details}"
    return Created(id=fact.id, message=message)


def add_witness(call: Call, matter_id: int) -> Json:
    matter = call.open_matter(matter_id)
    name = _required(call, "name", 2, cut=255)
    for known in call.data.witnesses.of(matter.id):
        if known.name.lower() == name.lower():
            message = f"- Already a witness: **{known.name}**"
            return {"id": known.id, "created": False, "message": message}
    alignment, email = call.text("alignment").lower(), call.text("email")
    witness = call.data.add_witness(
        matter.id,
        name,
        knowledge=call.text("knowledge"),
        affiliation=call.text("affiliation", 255),
        alignment=alignment if alignment in ALIGNMENTS else "neutral",
        importance=_importance(call),
        phone=call.text("phone", 50),
        email=email[:254] if "@" in email else "",
        address=call.text("address"),
    )
    message = f"- Added witness: **{name}** ({witness.alignment.title()})"
    return Created(id=witness.id, created=True, message=message)


def add_task(call: Call) -> Json:
    if call.is_generation_d and not 4 <= len(call.text("description")) <= 200:
        raise HttpError(400, "description must have 4 to 200 characters.")
    matter_id = call.optional_matter_id()
    words = _required(call, "description", 4, cut=200)
    due = _lenient(call, "due", date.fromisoformat)
    task = call.data.add_task(matter_id, words[0].upper() + words[1:], due, _importance(call), call.login)
    due_text = optional(" (Due: {})" if call.is_generation_d else " (due {})", due)
    message = f"- Created task: **{task.description}**{due_text}"
    return Created(id=task.id, matter=call.data.matter_name(matter_id, "Admin"), message=message)


def _hours(call: Call) -> float:
    try:
        hours = float(Decimal(call.text("hours")).quantize(Decimal("0.1"), ROUND_HALF_UP))
    except InvalidOperation:
        hours = 0
    if not 0.1 <= hours <= 99.9:
        raise HttpError(400, "hours must be a number from 0.1 to 99.9.")
    return hours


def add_time_entry(call: Call, matter_id: int) -> Json:
    matter = call.open_matter(matter_id)
    if matter.billing != "Hourly":
        raise HttpError(400, f"{matter.name} is not billed by the hour.")
    entry = call.data.add_charge(
        matter.id,
        _required(call, "actions", 4, cut=2000),
        _strict(call, "date", date.fromisoformat) or call.data.today,
        hours=_hours(call),
        rate=matter.rates.get(call.login, call.user.rate),
        category=_choice(call, "category", matter.categories) if call.text("category") else "",
        user=call.login,
        needs_approval=call.is_generation_d,
    )
    message = f"- Logged {entry.hours:.1f}h on {entry.date}"
    if call.is_generation_d:
        message += f"{optional(' [{}]', entry.category)}: **{entry.description}**"
        message += f" (${entry.rate}/hr, {dollars(entry.value)}; needs approval) [{matter.name}]"
    else:
        message += f" at ${entry.rate}/hr ({dollars(entry.value)})"
    return Created(id=entry.id, matter=matter.name, message=message)


def add_event(call: Call) -> Json:
    matter_id = call.optional_matter_id()
    description = _required(call, "description", 4, cut=255)
    day = _strict(call, "date", date.fromisoformat)
    if not day:
        raise HttpError(400, "date is required.")
    last_day = _strict(call, "end_date", date.fromisoformat) or day
    start, end = _strict(call, "start_time", _clock), _strict(call, "end_time", _clock)
    if last_day < day or (last_day == day and start and end and end <= start):
        raise HttpError(400, "The event must end after it starts.")
    if start and not end:
        end = (datetime.combine(day, start) + timedelta(hours=1)).time() if start.hour < 23 else time(23, 59)
        if call.is_generation_d and start >= time(23, 59):
            end = None
    event_type = "" if call.is_generation_d else call.text("event_type")
    if event_type not in ["", *EVENT_TYPES]:
        raise HttpError(400, f"Unknown event_type. Choose from: {', '.join(EVENT_TYPES)}.")
    event = call.data.add_event(
        matter_id,
        description,
        day,
        end_date=None if last_day == day else last_day,
        start_time=start,
        end_time=end,
        party=call.text("party", 50),
        location=call.text("location", 255),
        details=call.text("details", 10_000),
        event_type=event_type,
        status="Pending" if call.is_generation_d else None,
        user=call.login if call.args.get("assigned_to_me") is True else "",
    )
    matter_name = call.data.matter_name(matter_id, "Firm")
    if call.is_generation_d:
        details = f"on {rows.format_event_time(event)}{rows.format_party_and_location(event)} [{matter_name}]"
    else:
        details = f"({day}{optional(' {:%H:%M}', start)})"
    return Created(id=event.id, matter=matter_name, message=f"- Added event: **{description}** {details}")


def complete_task(call: Call, task_id: int) -> Json:
    task = call.visible_record(call.data.tasks, task_id, "task")
    changed = not task.completed
    if changed and call.data.has_unfinished_checklist(task):
        raise HttpError(400, "This task has a checklist that is not finished.")
    task.completed = task.completed or call.data.today
    matter = call.data.matter_name(task.matter_id, "Admin")
    label, suffix = ("Completed", f" [{matter}]") if call.is_generation_d else ("Completed task", "")
    message = f"- {label if changed else 'Already complete'}: **{task.description}**{suffix}"
    return {"id": task.id, "matter": matter, "changed": changed, "message": message}


def _parse_phone(call: Call) -> str:
    """Return the `phone` argument as 10 digits and an optional extension. Other characters are dropped."""
    number, _, extension = call.text("phone", 50).lower().replace(",", "x").partition("x")
    digits = re.fullmatch(r"1?([0-9]{10})", re.sub(r"[^0-9]", "", number))
    if call.text("phone") and not digits:
        raise HttpError(400, "phone must have the 10 digits of a US number, and may have an extension.")
    return digits[1] + optional("x{}", re.sub(r"[^0-9]", "", extension)) if digits else ""


def _parse_email(call: Call) -> str:
    email = call.text("email", 100).lower()
    if email and not re.fullmatch(r"[^@\s]+@[^@\s]+\.[^@\s]+", email):
        raise HttpError(400, "email must be an e-mail address.")
    return email


def _assign_contact(call: Call, matter_id: int, contact_id: int, role: str, group: str) -> str:
    """Add the contact to the matter unless it is there, and return the suffix of the confirmation."""
    parties = [party for party in call.data.parties.of(matter_id) if party.contact_id == contact_id]
    if call.is_generation_d:  # a contact may have several roles
        parties = [party for party in parties if (party.role, party.group) == (role, group)]
    if not parties:
        call.data.add_party(matter_id, contact_id, role, group)
    matter_name = call.data.matter_name(matter_id)
    if call.is_generation_d:
        return f"; {'already on' if parties else 'assigned to'} {matter_name} as {role} in {group}"
    return optional(", on {}", matter_name)


def add_contact(call: Call) -> Json:
    data, matter_id, name = call.data, call.optional_matter_id(), call.text("name")
    if not 2 <= len(name) <= 50:
        raise HttpError(400, "name must have 2 to 50 characters.")
    role, group = (_choice(call, "role", data.roles), _choice(call, "group", data.groups)) if matter_id else ("", "")
    existing = next((contact for contact in data.contacts.values() if contact.name.lower() == name.lower()), None)
    contact = existing or data.add_contact(
        name,
        company=call.text("company", 49),
        email=_parse_email(call),
        phone=_parse_phone(call),
        address=call.text("address", 250),
        notes=call.text("notes", 249),
    )
    message = f"- {'Already a contact' if existing else 'Added contact'}: **{contact.name}**"
    if matter_id:
        message += _assign_contact(call, matter_id, contact.id, role, group)
    response = {"id": contact.id, "created": not existing, "message": message}
    return response if existing else Created(response)
