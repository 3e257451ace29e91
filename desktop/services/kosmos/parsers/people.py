"""A matter's contacts and witnesses sections, and one contact read by id."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from desktop.services.kosmos.models import Contact, Party, Text, Witness
from desktop.services.kosmos.parsers.hints import split_hint
from desktop.services.kosmos.parsers.rows import (
    ID,
    ParsedRows,
    collapse_whitespace,
    parse_record,
    parse_rows,
    select_row_start,
    split_rows,
)

MAX_KNOWLEDGE_LENGTH = 300
PARENTHESES = r"\((?:[^()]|\([^()]*\))*\)"

_PHONE = r"(?!\d{2,6} \d{10})\+?\(?\d[\d\s().\-/]{5,}(?:,?\s*(?i:x|ext\.?)\s*\d+)?"
_PARTY_MARKER = rf" \[party:{ID}\]| \(the matter's client\)"  # older generations have none
_PARTY = (
    rf"- (?:\[contact:(?P<id>{ID})\] )?(?P<text>(?P<name>.*?) (?!\(the matter's client\))(?P<role>{PARENTHESES})"
    rf"(?:{_PARTY_MARKER}|(?!.*(?:{_PARTY_MARKER})))"
    r"(?: - (?P<company>.*?))?(?: \[(?P<email>[^\[\]\s:]*)\])?"
    # Only after a marker or an address is it certain that free text is a phone number.
    rf"(?: (?P<phone>{_PHONE}|(?<=\] )[^\[\]]+|(?<=client\) )[^\[\]]+))?)"
)
_WITNESS_HEADING = r"(?P<name>.*?) \((?P<alignment>\w*), importance (?:\d|None)\)"
_WITNESS = rf"(?s)- (?P<text>{_WITNESS_HEADING}(?: - (?P<affiliation>.*?))?)(?:\n  Knows: (?P<knowledge>.*))?"


def parse_parties(section: Text) -> ParsedRows[Party]:
    text, _ = (section.text, "") if section.cut_at_source else split_hint(section.text)
    row_texts = split_rows(text, select_row_start(text, "- "), section.cut_at_source)
    return parse_rows(row_texts, _parse_party, section.cut_at_source)


def parse_party_choices(section: Text) -> str:
    """Return the groups and roles that the contacts section's hint lists, or an empty string."""
    choices = re.search(r"Groups[^:]*: (.*)\. Roles: (.*)\.\Z", split_hint(section.text)[1])
    return f"Groups: {choices[1]}. Roles: {choices[2]}." if choices else ""


def parse_witnesses(section: Text) -> ParsedRows[Witness]:
    """Witnesses have no handle, and their notes often hold a bulleted list, so only a whole heading starts a row."""
    row_start = r"- .* \(\w*, importance (?:\d|None)\)"
    parsed = parse_rows(split_rows(section.text, row_start, section.cut_at_source), _parse_witness)
    return ParsedRows(tuple(_mark_unverified(parsed.rows)), parsed.unparsed_rows, section.cut_at_source)


def parse_is_witness_created(message: str) -> bool:
    """Kosmos's confirmation ends in the alignment only if it created the witness."""
    return bool(re.search(r"\((?:Friendly|Neutral|Hostile)\)\s*\Z", message))


def parse_contact(result: Text, contact_id: int) -> ParsedRows[Contact]:
    """The result of `read_contact`, as one row."""
    field_names = ("company", "email", "email2", "phone", "phone2", "phone3")
    fields_pattern = "\n".join(f"{name}: (?P<{name}>.*)" for name in field_names)

    def build_contact(name: str, fields: re.Match[str]) -> Contact:
        company, email, email2, *phones = ("" if value == "(blank)" else value for value in fields.groups())
        return Contact(
            id=contact_id,
            description=name,
            company=company,
            emails=tuple(filter(None, (email, email2))),
            phones=tuple(re.sub(r" \([A-Za-z ]+\)\Z", "", phone) for phone in phones if phone),
        )

    return parse_record(result.text, f"contact:{contact_id}", fields_pattern, build_contact)


def parse_contact_details(contact_id: int, name: str, details: str) -> Contact:
    """`details` is the company, e-mail address and phone number joined by commas, each optional."""
    match = re.fullmatch(rf"(?s)(.*?)(?:(?:\A|, )([^\s,]+@[^\s,]+))?(?:(?:\A|, )({_PHONE}))?", details)
    company, email, phone = match.groups("") if match else (details, "", "")
    return Contact(
        id=contact_id,
        description=collapse_whitespace(name),
        company=collapse_whitespace(company),
        emails=(email,) if email else (),
        phones=(phone,) if phone else (),
    )


def _parse_party(row_text: str) -> Party | None:
    if not (match := re.fullmatch(_PARTY, collapse_whitespace(row_text))):
        return None
    if re.search(rf"\[[a-z]+:{ID}\]", f"{match['name']} {match['company']}"):
        return None  # an unknown marker
    return Party(
        id=int(match["id"]) if match["id"] else None,
        description=match["name"],
        text=match["text"],
        role=", ".join(dict.fromkeys(match["role"][1:-1].split(", "))),  # the client's role and group are equal
        company=match["company"] or "",
        emails=(match["email"],) if match["email"] else (),
        phones=(match["phone"],) if match["phone"] else (),
    )


def _parse_witness(row_text: str) -> Witness | None:
    match = re.fullmatch(_WITNESS, row_text)
    # Text that the notes cannot hold is a further row, of an unknown layout.
    if not match or "\n- " in match["text"] or len(match["knowledge"] or "") > MAX_KNOWLEDGE_LENGTH:
        return None
    return Witness(
        description=collapse_whitespace(match["name"]),
        text=match["text"],
        alignment=match["alignment"].lower(),
        affiliation=collapse_whitespace(match["affiliation"]),
        knowledge=match["knowledge"] or "",
        is_knowledge_truncated=len(match["knowledge"] or "") >= MAX_KNOWLEDGE_LENGTH - 1,
    )


def _mark_unverified(witnesses: Sequence[Witness]) -> Iterator[Witness]:
    """Mark each row that would fit within the notes of an earlier witness."""
    remaining_length = 0
    for witness in witnesses:
        remaining_length -= len(f"\n- {witness.description} ({witness.alignment}, importance 0)")
        yield replace(witness, is_verified=False) if remaining_length >= 0 else witness
        if witness.knowledge:
            remaining_length = MAX_KNOWLEDGE_LENGTH - len(witness.knowledge)
