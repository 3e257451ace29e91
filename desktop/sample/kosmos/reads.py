"""Reads of matters, their records and the calendar."""

from datetime import date, time, timedelta

from desktop.sample.kosmos import money
from desktop.sample.kosmos.call import Call, Feature, not_found
from desktop.sample.kosmos.generation_d import billing, sections
from desktop.sample.kosmos.layout import counted
from desktop.sample.kosmos.records import Email, Event, Matter
from desktop.sample.kosmos.sections import FINANCIAL_SECTIONS, SECTIONS
from desktop.sample.web import HttpError, Json

MAX_CALENDAR_DAYS = 400


def list_matters(call: Call) -> Json:
    wanted = call.text("q").lower()
    found = (m for m in call.visible_matters() if m.status == "Open" and wanted in (m.name or "").lower())
    return {"matters": [{"id": matter.id, "name": matter.name} for matter in found]}


def read_section(call: Call, matter_id: int, section: str) -> Json:
    matter = call.open_matter(matter_id)
    renderers = SECTIONS | sections.SECTION_OVERRIDES if call.is_generation_d else SECTIONS
    render = renderers.get(section)
    if not render:
        raise HttpError(400, f"Unknown section. Choose from: {', '.join(SECTIONS)}.")
    if section in FINANCIAL_SECTIONS:
        call.require_financial()
    return {"matter_id": matter.id, "matter": matter.name, "section": section, "text": render(call, matter)}


def read_document(call: Call, document_id: int) -> Json:
    document = call.open_record(call.data.documents, document_id, "document")
    fields = {key: getattr(document, key) for key in ("id", "name", "category", "date", "ocr_status", "text")}
    return {**fields, "matter": call.data.matter_name(document.matter_id)}


def _message_text(email: Email) -> str:
    sent = f"{email.date:%b %d, %Y} {email.time:%H:%M}"
    lines = [f"--- From: {email.sender} | To: {email.to} | Date: {sent}", email.body]
    if email.attachments:
        lines.append(f"Attachments (kept in Gmail): {', '.join(email.attachments)}")
    return "\n".join(lines + [f"--- Text of {name} ---\n{text}" for name, text in email.attachments.items() if text])


def read_thread(call: Call, matter_id: int, thread_id: str) -> Json:
    messages = call.data.threads(call.open_matter(matter_id).id).get(thread_id)
    if not messages or not messages[0].thread_id:
        raise not_found("email thread")
    subject = sections.get_thread_subject(messages) if call.is_generation_d else messages[0].subject
    format_message = sections.format_message if call.is_generation_d else _message_text
    heading = f"**Email thread: {subject}** ({counted(len(messages), 'message')})"
    text = "\n".join([heading, *map(format_message, messages)])
    return {"thread_id": thread_id, "subject": subject, "text": text}


def read_conversation(call: Call, matter_id: int, conversation_id: int) -> Json:
    matter = call.open_matter(matter_id)
    chat = call.data.conversations.get(conversation_id)
    if not chat or chat.matter_id != matter.id or chat.never_for_ai:
        raise not_found("conversation")
    return {
        "conversation_id": chat.id,
        "title": chat.title,
        "matter": matter.name,
        "kind": chat.kind,
        "llm": chat.llm,
        "text": "\n\n".join(
            [f"Conversation: {chat.title}", *(f"**{speaker}:** {words}" for speaker, words in chat.messages)]
        ),
    }


def read_invoice(call: Call, invoice_id: int) -> Json:
    invoice = call.open_record(call.data.invoices, invoice_id, "invoice")
    call.require_financial()
    return {
        "invoice_id": invoice.id,
        "matter": call.data.matter_name(invoice.matter_id),
        "status": invoice.status,
        "text": (billing.format_invoice if call.is_generation_d else money.invoice_text)(call.data, invoice),
    }


def _event_json(call: Call, event: Event) -> Json:
    matter = call.data.matter_name(event.matter_id) or ""
    assignees = call.data.list_assignees(event)
    initials = ", ".join(user.initials for user in assignees if user.initials)
    fields = ("id", "date", "end_date", "start_time", "end_time", "location", "event_type")
    entry = {
        **{key: getattr(event, key) for key in fields},
        "title": " - ".join(filter(None, [matter, event.description, initials])),
        "all_day": event.start_time is None,
        "matter": matter,
        "status": call.data.get_event_status(event),
        "url": f"{call.base_url}/events/{event.id}/",
    }
    if Feature.MORE_WRITES in call.features:
        names = [user.first_name if call.is_generation_d else user.name for user in assignees]
        entry.update(assignees=names, meeting_url=event.meeting_url, details=event.details, organizer=event.organizer)
    if call.is_generation_d:
        del entry["event_type"]
        entry["url"] = f"{call.base_url}/events/{event.id}/edit"
    return entry


def list_events(call: Call) -> Json:
    today = call.data.today
    try:
        start = date.fromisoformat(call.text("start") or str(today - timedelta(days=30)))
        end = date.fromisoformat(call.text("end") or str(today + timedelta(days=60)))
    except ValueError:
        raise HttpError(400, "start and end must be dates written YYYY-MM-DD.") from None
    if not 0 <= (end - start).days <= MAX_CALENDAR_DAYS:
        raise HttpError(400, f"end must be on or after start, and within {MAX_CALENDAR_DAYS} days of it.")
    overlaps_count = Feature.MORE_WRITES in call.features
    events = [
        event
        for event in call.data.events.values()
        if call.sees(event.matter_id)
        and event.date <= end
        and start <= (event.end_date if overlaps_count and event.end_date else event.date)
    ]
    events.sort(key=lambda event: (event.date, event.start_time or time.max, event.id))
    return {"time_zone": call.data.time_zone, "events": [_event_json(call, event) for event in events]}


def _matter_json(call: Call, matter: Matter) -> Json:
    fields = ("id", "status", "description", "jurisdiction", "practice_area", "date_start", "date_end")
    return {
        **{key: getattr(matter, key) for key in fields},
        "name": matter.name or "",
        "client": call.data.client_name(matter),
        "client_reference_id": matter.client_reference,
        "url": f"{call.base_url}/matters/{matter.id}",
        "updated_at": matter.updated_at,
    }


def list_structured_matters(call: Call) -> Json:
    wanted, statuses = call.text("q").lower(), call.args["status"]
    matters = [
        matter
        for matter in (_matter_json(call, matter) for matter in call.visible_matters())
        if any(wanted in matter[key].lower() for key in ("name", "client", "client_reference_id"))
        and (not statuses or matter["status"] in statuses)
    ]
    return {"matters": matters, "user": {"name": call.user.name, "email": call.user.email}}


def read_structured_matter(call: Call, matter_id: int) -> Json:
    matter = call.data.matters.get(matter_id)
    if not matter or not call.sees(matter_id):
        raise not_found("matter")
    fields = ("id", "forum", "case_number", "nickname", "status", "date_filed", "primary")
    proceedings = sorted(call.data.proceedings.of(matter_id), key=lambda proceeding: not proceeding.primary)
    return {
        "matter": _matter_json(call, matter),
        "proceedings": [{key: getattr(proceeding, key) for key in fields} for proceeding in proceedings],
    }
