"""People and companies named in Kosmos's rows, and matching them to a name, phone number or e-mail address."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property

from rapidfuzz.distance import OSA

from desktop.services.kosmos.models import Contact, Intake, Party, Witness
from desktop.services.kosmos.parsers.rows import ParsedRows, collapse_whitespace
from desktop.services.kosmos.tools.names import MatchLevel, compare_names, select_search_words
from desktop.services.kosmos.tools.queries import strip_search_operators

LINE_DIGITS, LOCAL_DIGITS, NATIONAL_DIGITS = 4, 7, 10
_PUBLIC_MAIL_DOMAINS = (
    "aol",
    "comcast",
    "gmail",
    "hotmail",
    "icloud",
    "live",
    "mail",
    "me",
    "outlook",
    "proton",
    "yahoo",
)
_EMAIL = re.compile(r"(?<![\w.+'-])[\w.+'-]+@[\w-]+(?:\.[\w-]+)+")
_SEPARATOR = r"[\s().\-/\u2010-\u2015]"
# North American forms come first, since the general one would join two numbers that stand side by side. It does not
# match the number in a company's name, such as 1234567 Ontario Inc.
_PHONE = re.compile(
    rf"(?<![\d+])(?:(?:\+?1{_SEPARATOR}{{0,2}})?\(?\d{{3}}{_SEPARATOR}{{0,3}}\d{{3}}{_SEPARATOR}{{0,3}}\d{{4}}(?!\d)"
    r"|\d{3}[.\-\u2010-\u2015]\d{4}(?![.\-]?\d)"
    rf"|(?!\d{{7,9}} [^\W\d])\+?\(?\d(?:(?! / ){_SEPARATOR}{{0,3}}\d){{6,14}})"
)
_LABEL = re.compile(r"(?i)\b(?:or|and|cell|mobile|home|work|office|fax|direct|main)\b:?(?=[\s,;/|()]*(?:$|\s\s))")
_EXTENSION = re.compile(r"(?<=\d),?\s*(?:x|ext\.?|extension|#)\s*\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Mention:
    name: str
    details: str = ""  # company, e-mail address and phone number, as Kosmos prints them
    handle: str = ""
    role: str = ""
    matter_id: int | None = None
    knowledge: str = ""

    @cached_property
    def parsed_details(self) -> PersonQuery:
        """`details` parsed into e-mail addresses and phone numbers, with the company as `name`."""
        return PersonQuery.from_text(self.details)


@dataclass(frozen=True)
class PersonQuery:
    """A search input parsed into name, e-mail addresses and phone numbers. It may be a full signature line."""

    name: str
    emails: tuple[str, ...]
    phones: tuple[str, ...]  # digits alone

    @staticmethod
    def from_text(text: str) -> PersonQuery:
        text = _EXTENSION.sub("", unicodedata.normalize("NFKC", text))
        text = re.sub(r"(?i)\b(?:mailto|tel|phone|e-?mail):", " ", text)
        remainder = _EMAIL.sub(" ", text)
        return PersonQuery(
            _LABEL.sub(" ", _PHONE.sub(" ", remainder)).strip(" ,;/|<>[]()")
            if _PHONE.search(remainder)
            else remainder.strip(" ,;/|<>[]()"),
            tuple(email.casefold() for email in _EMAIL.findall(text)),
            tuple(re.sub(r"\D", "", phone)[-NATIONAL_DIGITS:] for phone in _PHONE.findall(remainder)),
        )

    def build_full_queries(self) -> list[str]:
        """Return the queries whose every result is relevant: Kosmos also searches fields that its rows omit."""
        local_numbers = [
            separator.join([phone[-LOCAL_DIGITS:-LINE_DIGITS], phone[-LINE_DIGITS:]])
            for phone in self.phones
            for separator in ("", "-")  # Kosmos matches a number only as it was stored
        ]
        return [query for query in (strip_search_operators(self.name).lower(), *self.emails, *local_numbers) if query]

    def get_line_numbers(self) -> list[str]:
        return [phone[-LINE_DIGITS:] for phone in self.phones]

    def build_queries(self) -> list[str]:
        """Return the full and partial queries. A number stored with punctuation matches only by its last digits."""
        partial_queries = [*select_search_words(self.name), *self.get_line_numbers()]
        return list(dict.fromkeys([*self.build_full_queries(), *partial_queries]))

    def match_mention(self, mention: Mention, candidates: set[str]) -> MatchLevel:
        details = mention.parsed_details
        return max(
            compare_names(self.name, mention.name, is_person=True) if mention.name in candidates else MatchLevel.NONE,
            compare_names(self.name, details.name) if details.name in candidates else MatchLevel.NONE,
            *(
                _compare_emails(query_value, stored_value)
                for query_value in self.emails
                for stored_value in details.emails
            ),
            *(
                _compare_phones(query_value, stored_value)
                for query_value in self.phones
                for stored_value in details.phones
            ),
        )


def _compare_emails(first: str, second: str) -> MatchLevel:
    if (edit_distance := OSA.distance(first, second, score_cutoff=1)) <= 1:
        return MatchLevel.NEAR if edit_distance else MatchLevel.SAME
    domain = first.partition("@")[2]
    is_colleague = domain == second.partition("@")[2] and domain.partition(".")[0] not in _PUBLIC_MAIL_DOMAINS
    return MatchLevel.ONE_WORD if is_colleague else MatchLevel.NONE


def _compare_phones(first: str, second: str) -> MatchLevel:
    if first == second:
        return MatchLevel.SAME
    return MatchLevel.NEAR if first[-LOCAL_DIGITS:] == second[-LOCAL_DIGITS:] else MatchLevel.NONE


def build_mention(record: Contact | Intake | Witness, matter_id: int | None = None) -> Mention:
    if isinstance(record, Witness):
        role = f"{record.alignment} witness".strip()
        return Mention(record.description, record.affiliation, "", role, matter_id, record.knowledge)
    if isinstance(record, Intake):
        return Mention(record.description, "", f"intake:{record.id}", f"intake ({record.summary})")
    handle, role = f"contact:{record.id}" if record.id else "", record.role if isinstance(record, Party) else ""
    return Mention(record.description, ", ".join(record.details), handle, role, matter_id)


def build_mentions(parsed: ParsedRows[Party | Witness], matter_id: int) -> list[Mention]:
    """An unparsed row is kept whole, so that its words are still found."""
    unparsed_texts = [collapse_whitespace(row_text.removeprefix("- ")) for row_text in parsed.unparsed_rows]
    return [
        *(build_mention(record, matter_id) for record in parsed.rows),
        *(
            Mention(text, role="a row that is not understood", matter_id=matter_id, knowledge=text)
            for text in unparsed_texts
        ),
    ]
