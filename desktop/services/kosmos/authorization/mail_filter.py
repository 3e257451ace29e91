"""A matter's e-mail without marked messages, and without the copies of them that other messages quote."""

import asyncio
import datetime as dt
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from desktop.services.kosmos.authorization.ai_exclusion import AiExclusionStatus, BudgetExhaustedError, ExclusionProbe
from desktop.services.kosmos.authorization.filed_messages import FiledDocument, find_filed_document
from desktop.services.kosmos.authorization.message_exclusion import ThreadVerifier
from desktop.services.kosmos.authorization.quoted_text import (
    IndexedMessage,
    find_line_sources,
    find_untraced_lines,
    parse_attribution_dates,
)
from desktop.services.kosmos.authorization.search_terms import (
    extract_letters,
    quote_phrase,
    split_words,
    strip_subject_prefixes,
    strip_tags,
)
from desktop.services.kosmos.models import RecordNotFoundError, Thread
from desktop.services.kosmos.parsers.listings import ThreadRow, parse_threads
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.parsers.threads import Message, ParsedThread, parse_thread

MAX_SOURCE_THREAD_COUNT = 12  # read to trace one quotation
MAX_REPLY_DELAY = dt.timedelta(30)  # between a thread and an unlisted one that may belong to its conversation
MASKED_COPY = "[Withheld: a copy of a message that is withheld.]"
MASKED_UNTRACED = "[Withheld: quoted text whose source Casekey could not check for Kosmos's never-for-AI mark.]"
_ONE_DAY = dt.timedelta(1)  # between a date in UTC and the same instant in any time zone


@dataclass(frozen=True)
class FilteredThread:
    text: str  # empty if the whole thread is withheld
    status: AiExclusionStatus  # of the messages that are withheld
    withheld_count: int = 0
    has_message_text: bool = False


class MailFilter:
    def __init__(self, probe: ExclusionProbe) -> None:
        self._probe = probe
        self._threads: dict[str, ParsedThread | None] = {}
        self._thread_keys: dict[Message, str] = {}
        self._verifiers: dict[str, ThreadVerifier] = {}
        self._listing: ParsedRows[ThreadRow] | None = None
        self.index_message = cache(IndexedMessage)

    async def filter_thread(self, key: str, response: Thread) -> FilteredThread:
        thread = self._add_thread(key, response)
        if not thread:
            return FilteredThread("", AiExclusionStatus.UNKNOWN)
        statuses = await asyncio.gather(*map(self.get_status, thread.messages))
        parts = await asyncio.gather(*map(self._format_message, thread.messages, statuses, strict=True))
        withheld = [status for status, (_, is_withheld) in zip(statuses, parts, strict=True) if is_withheld]
        priority = (AiExclusionStatus.SEARCH_FAILED, AiExclusionStatus.MARKED, AiExclusionStatus.UNKNOWN)
        status = min(withheld, key=priority.index, default=AiExclusionStatus.UNMARKED)
        text = thread.heading + "".join(text for text, _ in parts) if len(withheld) < len(parts) else ""
        return FilteredThread(text, status, len(withheld), AiExclusionStatus.UNMARKED in statuses)

    async def _format_message(self, message: Message, status: AiExclusionStatus) -> tuple[str, bool]:
        """Return the text to display, and whether the message is withheld with no document in its place."""
        if status is AiExclusionStatus.UNMARKED:
            return message.header + self.apply_masks(message, await self.find_masks(message)), False
        if document := await self._find_filed_document(message):
            attachments = ", and its attachments are only in Kosmos" if message.body != message.text else ""
            return (
                f"{message.header}\n[Filed as [doc:{document.id}]. read_document has its text{attachments}.]\n",
                False,
            )
        header = f"--- From: {strip_tags(message.sender).strip()} | Date: {message.date or 'unknown'}"
        return f"{header}\n[Withheld: {status.value}.]\n", True

    async def load_thread(self, key: str) -> ParsedThread | None:
        """Return None if the thread's text is not understood."""
        if key in self._threads:
            return self._threads[key]
        return self._add_thread(
            key, await self._probe.send_request(self._probe.source.read_thread, self._probe.matter_id, key)
        )

    def _add_thread(self, key: str, response: Thread) -> ParsedThread | None:
        if key not in self._threads:
            thread = self._threads[key] = parse_thread(response.text, response.cut_at_source)
            self._thread_keys.update(dict.fromkeys(thread.messages if thread else (), key))
        return self._threads[key]

    async def load_listing(self) -> ParsedRows[ThreadRow]:
        section = await self._probe.send_request(self._probe.source.read_section, self._probe.matter_id, "emails")
        self._listing = self._listing or parse_threads(section.text, section.cut_at_source)
        return self._listing

    async def get_verifier(self, key: str) -> ThreadVerifier:
        """`key` is that of a thread that `load_thread` has returned."""
        related_messages, unread_from = await self._load_related_messages(key)
        if key not in self._verifiers:
            thread = self._get_thread(key)
            self._verifiers[key] = ThreadVerifier(self._probe, f"thread:{key}", thread, related_messages, unread_from)
        return self._verifiers[key]

    async def get_status(self, message: Message) -> AiExclusionStatus:
        try:
            return await (await self.get_verifier(self._thread_keys[message])).get_status(message)
        except BudgetExhaustedError:
            return AiExclusionStatus.UNKNOWN

    async def find_masks(self, message: Message, line_indexes: Collection[int] | None = None) -> dict[int, str]:
        """Return the notice that replaces each line of `message` that may be marked text, by line index."""
        key, target = self._thread_keys[message], self.index_message(message)
        indexes = set(range(len(target.lines)) if line_indexes is None else line_indexes)
        related_messages, unread_from = await self._load_related_messages(key)
        known = set(map(self.index_message, [*self._get_thread(key).messages, *related_messages]))
        untraced = {index: line for index, line in find_untraced_lines(target, known).items() if index in indexes}
        doubtful_attributions = set()
        for attribution in {line.attribution for line in untraced.values()}:
            messages, has_every_source = await self._load_quoted_messages(attribution, message)
            known.update(map(self.index_message, messages))
            if unread_from or not has_every_source:
                doubtful_attributions.add(attribution)
        still_untraced = find_untraced_lines(target, known) if doubtful_attributions else {}
        doubtful_attributions &= {line.attribution for line in still_untraced.values()}
        masks = {
            index: MASKED_UNTRACED
            for index, line in enumerate(target.lines)
            if index in indexes
            and (
                (index in still_untraced and line.attribution in doubtful_attributions)
                # A forwarded header can be part of a marked message.
                or (line.is_attribution and any(text.startswith(line.attribution) for text in doubtful_attributions))
            )
        }
        sources_by_line = {
            index: sources for index, sources in find_line_sources(target, known).items() if index in indexes
        }
        sources = list(set().union(*sources_by_line.values()))
        statuses = await asyncio.gather(*(self.get_status(source.message) for source in sources))
        for source, status in zip(sources, statuses, strict=True):
            if status is not AiExclusionStatus.UNMARKED:
                document = await self._find_filed_document(source.message)
                masks |= {
                    index: MASKED_COPY
                    for index, line_sources in sources_by_line.items()
                    if source in line_sources
                    and not (document and extract_letters(target.lines[index].text) in document.letters)
                }
        return masks

    def apply_masks(self, message: Message, masks: dict[int, str]) -> str:
        """Return the text of `message` with one notice for each run of masked lines."""
        notices: list[tuple[str | None, str]] = []
        for index, line in enumerate(self.index_message(message).lines):
            continues_run = not line.words and notices and notices[-1][0]
            notices.append((notices[-1][0] if continues_run else masks.get(index), line.text))
        return "".join(
            f"{notice}\n" if notice else "".join(text for _, text in run)
            for notice, run in groupby(notices, key=lambda item: item[0])
        )

    def _get_thread(self, key: str) -> ParsedThread:
        thread = self._threads[key]
        assert thread is not None
        return thread

    async def _find_filed_document(self, message: Message) -> FiledDocument | None:
        return await find_filed_document(self._probe, self._get_thread(self._thread_keys[message]).subject, message)

    async def _load_related_messages(self, key: str) -> tuple[list[Message], dt.date | None]:
        """Load the messages of the same conversation that Kosmos displays under other mailboxes' threads."""
        thread, listing = self._get_thread(key), await self.load_listing()
        subject = _fold_subject(thread.subject)
        dates = [message.date for message in thread.messages if message.date] or [dt.date.min, dt.date.max]
        rows = [row for row in listing.rows if _fold_subject(row.name) == subject and row.key != key]
        keys = [row.key for row in rows if _is_overlapping(row, min(dates), max(dates))]
        if strip_subject_prefixes(thread.subject) != thread.subject.strip():  # it begins with a reply or a forward
            earlier_keys = [
                row.key for row in rows if _is_overlapping(row, dt.date.min, min(dates)) and row.key not in keys
            ]
            keys += earlier_keys[:MAX_SOURCE_THREAD_COUNT]
        if not listing.is_complete:
            result = await self._probe.search_records("email", quote_phrase(strip_subject_prefixes(thread.subject)))
            if not result.hits and result.absent_status is not AiExclusionStatus.MARKED:  # the search did not run
                return (await self._load_messages(keys))[0], dt.date.min
            listed_keys = {key, *(row.key for row in listing.rows)}
            keys += [
                str(hit.id)
                for hit in result.hits.values()
                if _fold_subject(hit.name or "") == subject and hit.id not in listed_keys and _is_near(hit.date, dates)
            ][:MAX_SOURCE_THREAD_COUNT]
        return await self._load_messages(keys)

    async def _load_quoted_messages(self, attribution: str, reply: Message) -> tuple[list[Message], bool]:
        """Return the messages of each thread that `attribution` can refer to, and whether none can be missing."""
        listing, words = await self.load_listing(), set(split_words(attribution))
        periods = [(date - _ONE_DAY, date + _ONE_DAY) for date in parse_attribution_dates(attribution) if date.year > 1]
        has_date = bool(periods)
        periods = periods or [(dt.date.min, reply.date or dt.date.max)]
        rows = [row for row in listing.rows if any(_is_overlapping(row, *period) for period in periods)]
        keys = [
            row.key
            for row in rows
            if any(words.issuperset(split_words(name) or [""]) for name in row.senders.split(","))
        ]
        if has_date and not keys:  # a mail client may give the author's address, or a name from its address book
            keys = [row.key for row in rows]
        oldest_date = listing.rows[-1].last_date if listing.rows and not listing.unparsed_count else None
        is_listed = listing.is_complete or (oldest_date is not None and min(periods)[0] > oldest_date)
        try:
            messages, unread_from = await self._load_messages(keys[:MAX_SOURCE_THREAD_COUNT])
        except BudgetExhaustedError:
            return [], False
        return messages, not unread_from and is_listed and len(keys) <= MAX_SOURCE_THREAD_COUNT

    async def _load_messages(self, keys: Iterable[str]) -> tuple[list[Message], dt.date | None]:
        """Return the messages of the threads, and the earliest date of any that was truncated or not understood."""
        messages: list[Message] = []
        unread_dates = []
        for key in keys:
            try:
                thread = await self.load_thread(key)
            except RecordNotFoundError:  # it has only hidden copies
                continue
            messages += thread.messages if thread else ()
            if not thread or thread.is_truncated:
                unread_dates.append((thread.messages[-1].date if thread else None) or dt.date.min)
        return messages, min(unread_dates, default=None)


def _fold_subject(subject: str) -> str:
    return extract_letters(strip_subject_prefixes(subject))


def _is_near(hit_date: str | None, dates: list[dt.date]) -> bool:
    return not hit_date or any(abs(dt.date.fromisoformat(hit_date) - date) <= MAX_REPLY_DELAY for date in dates)


def _is_overlapping(row: ThreadRow, start: dt.date, end: dt.date) -> bool:
    return (row.first_date or dt.date.min) <= end and (row.last_date or dt.date.max) >= start
