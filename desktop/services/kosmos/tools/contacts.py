"""The `add_contact` tool. Kosmos treats equal names as one person, so duplicates are checked first."""

import re
from typing import Annotated

from msgspec import Meta

from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import build_input_error, text_parameter, tool
from desktop.services.interface.tool import PreparedWrite
from desktop.services.kosmos.models import Contact, SaveResponse, UnknownLayoutError
from desktop.services.kosmos.parsers.rows import ParsedRows, collapse_whitespace, fold_text
from desktop.services.kosmos.parsers.sections import CONTACTS
from desktop.services.kosmos.source import KosmosGateway, WriteRequest
from desktop.services.kosmos.tools.arguments import OptionalMatterId
from desktop.services.kosmos.tools.queries import strip_search_operators
from desktop.services.kosmos.tools.verification import WriteVerifier
from desktop.services.kosmos.tools.writing import prepare_addition

# Those of PostgreSQL's English stop words that are also names or initials, as in An Do.
_STOP_WORDS = "a i s t am an as at be by can do don down he her him in just me more my no now on or over so to will you"


@tool("Add a contact", feature="office")
async def add_contact(
    call: ToolContext[KosmosGateway],
    name: Annotated[str, text_parameter("The person's or organisation's name.", 2, 50)],
    company: Annotated[str, text_parameter("Their employer or firm.", most=49)] | None = None,
    email: Annotated[str, text_parameter("An e-mail address. It is stored in lower case.", most=100)] | None = None,
    phone: Annotated[str, text_parameter("A 10-digit US number, with an optional extension.", most=40)] | None = None,
    address: Annotated[str, text_parameter("A postal address.", most=250)] | None = None,
    notes: Annotated[str, text_parameter("Short notes.", most=249)] | None = None,
    matter_id: Annotated[OptionalMatterId, Meta(description="Also put them on this matter; needs role and group.")]
    | None = None,
    role: Annotated[str, text_parameter("As named in the last line of the matter's contacts section.", most=200)]
    | None = None,
    group: Annotated[str, text_parameter("As named in the last line of the matter's contacts section.", most=200)]
    | None = None,
) -> PreparedWrite:
    """Add a contact to the firm's directory, and optionally to a matter. Kosmos keeps one contact of a name. To put an
    existing contact on a matter, give their name with their company, e-mail or phone as search_kosmos shows it."""
    if len({matter_id is None, role is None, group is None}) > 1:
        raise build_input_error("`matter_id`, `role` and `group` go together: give all three or none.")
    name = collapse_whitespace(name)  # Kosmos treats extra whitespace as a different name
    existing = await _find_existing_contact(call, name)
    if existing is not None:
        _require_same_person(call, existing, company, email, phone)
        if not matter_id or address or notes:
            raise build_input_error(
                "the firm already has this contact, and Kosmos would keep none of the details given."
            )

    def format_confirmation(saved: SaveResponse) -> str:
        if saved.created and existing is None:
            return f"Saved. {saved.message}"
        suffix = " That existing contact was put on the matter." if matter_id else ""
        return f"No new contact was made, and no details were saved: the firm already has one of that name.{suffix}"

    values = {
        "matter_id": matter_id,
        "name": name,
        "company": company,
        "email": email and email.lower(),
        "phone": phone,
        "address": address,
        "notes": notes,
        "role": role,
        "group": group,
    }

    def is_copy(contact: Contact) -> bool:
        return contact.has_description(name)

    async def read_rows() -> ParsedRows[Contact]:
        return await (call.client.read_rows(matter_id, CONTACTS) if matter_id else _search_contacts(call, name))

    def refuse_second_role(contacts: ParsedRows[Contact]) -> None:
        if existing and any(contact.id == existing.id for contact in contacts.rows):
            raise build_input_error("that contact is on this matter already. The user can change their role in Kosmos.")

    existing_label = existing and f"{name} ({', '.join(existing.details) or 'no details'})"
    return await prepare_addition(
        call,
        WriteRequest("add_contact", "/case/api/contacts/", values),
        handle="contact",
        verifier=WriteVerifier("contacts", read_rows, name, is_copy, fold_text(name)),
        check_baseline=refuse_second_role,
        display_values={"existing_contact": existing_label or ""},
        format_confirmation=format_confirmation,
    )


async def _search_contacts(call: ToolContext[KosmosGateway], name: str) -> ParsedRows[Contact]:
    results = await call.client.search_practice(strip_search_operators(name) or name, "contacts")
    contacts = tuple(row.record for row in results.rows if isinstance(row.record, Contact))
    return ParsedRows(contacts, results.unparsed_rows, results.is_truncated)


async def _find_existing_contact(call: ToolContext[KosmosGateway], name: str) -> Contact | None:
    """Return the firm's contact named `name`, read by id where Kosmos can. Refuse if that cannot be determined."""
    words = set(re.findall(r"[^\W\d_]+", name.lower()))
    if words.issubset(_STOP_WORDS.split()):
        raise build_input_error(
            "its search ignores every word of that name, so a namesake cannot be ruled out. Add them there."
        )
    contacts = await _search_contacts(call, name)
    matches = [contact for contact in contacts.rows if contact.has_description(name)]
    if len(matches) > 1:
        raise build_input_error(
            "the firm has several contacts of that name, and Kosmos would pick one. The user can do it there."
        )
    if not matches and contacts.is_truncated:
        raise build_input_error(
            "too many contacts have a name like that to check for a namesake. The user can add them in Kosmos."
        )
    if matches and not contacts.unparsed_rows and (records := call.client.records):
        contacts = await records.read_contact(matches[0].id or 0)
        matches = [contact for contact in contacts.rows if contact.has_description(name)]
    if contacts.unparsed_rows:
        raise UnknownLayoutError("list of contacts", "it cannot rule out a namesake, and sent nothing")
    if matches and fold_text(matches[0].description) != fold_text(name):  # the parentheses are part of the name
        return Contact(id=matches[0].id, description=name)
    return matches[0] if matches else None


def _require_same_person(
    call: ToolContext[KosmosGateway], existing: Contact, company: str | None, email: str | None, phone: str | None
) -> None:
    """Every detail given must be one of `existing`, and if `existing` has any detail, one must be given."""
    comparisons = [
        *([fold_text(company) == fold_text(existing.company)] if company else []),
        *([fold_text(email) in map(fold_text, existing.emails)] if email else []),
        *([_normalize_phone(phone) in map(_normalize_phone, existing.phones)] if phone else []),
    ]
    if all(comparisons) and (comparisons or not existing.details):
        return
    may_show = (
        call.is_on("search_kosmos") and call.rules.allows_section("contacts") and not call.rules.has_matter_restrictions
    )
    may_show &= call.is_on("read_contact")
    details = f" ({', '.join(existing.details)})" if may_show and existing.details else ""
    raise build_input_error(
        f"the firm already has a contact of that name{details}, who may be someone else, and Kosmos would use that "
        "one. If it is the same person, give only details that match theirs. If not, the name must differ, as by a "
        "middle initial: ask the user."
    )


def _normalize_phone(phone: str) -> str:
    """Return the digits of a US number, with any extension after an x. Kosmos stores old numbers with punctuation."""
    return re.sub(r"[^\dx]", "", phone.lower()).removeprefix("1")
