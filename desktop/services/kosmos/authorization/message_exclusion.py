"""Whether each message of an e-mail thread is marked never-for-AI.

The mark is on each mailbox's copy of a message, but a search returns one hit for a thread. That hit can come from any
unmarked copy in the thread, including a hidden one that Kosmos displays under another mailbox's thread. Its date and
snippet therefore have to identify one message. Each message is searched for by its subject, its sender, the positions
of people's names in it, and words that it lacks. A query that misses its message only withholds that message.
"""

import asyncio
import datetime as dt
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import islice

from desktop.services.kosmos.authorization.ai_exclusion import AiExclusionStatus, ExclusionProbe
from desktop.services.kosmos.authorization.search_terms import (
    STOP_WORDS,
    build_exclusions,
    extract_letters,
    list_indexed_words,
    quote_phrase,
    strip_subject_prefixes,
    strip_tags,
    tokenize_as_index,
)
from desktop.services.kosmos.models import Hit
from desktop.services.kosmos.parsers.threads import Message, ParsedThread

SNIPPET_LENGTH = 300  # characters
MAX_SNIPPET_LENGTH = 400  # with a margin
SNIPPET_MARGIN = 20
MAX_NAME_POSITION = 600
NAME_COUNTS = (4, 12, 2)  # fewer names survive a miscounted position, and more separate similar replies
GREETING_LENGTH = 10  # words
MAX_POSITION_ERROR = 3  # Kosmos may count the tokens of links and numbers differently

# Excluding those of these words that a message lacks excludes most other messages, and says nothing of its content.
_COMMON_WORDS = [
    *list_indexed_words(
        "January February March April May June July August September October November December Jan Feb Mar Apr Jun "
        "Jul Aug Sep Oct Nov Dec Monday Tuesday Wednesday Thursday Friday Saturday Sunday Mon Tue Wed Thu Fri today "
        "tomorrow week morning afternoon time thanks please yes ok okay good great fine sure sorry hi hello dear "
        "regards best see send sent attached call meet need know let get got works sounds received would could also "
        "one two first second last next new wrote subject pm make take give find look think like want well still back "
        "day year case file copy note question ask tell said name number part right done keep help check change"
    ),
    *map(str, range(1, 32)),
    *(f"{minute:02}" for minute in range(60)),
]
# A stop word moves the snippet without changing what a query matches. "a" selects the start, and "or" is an operator.
_SNIPPET_ANCHORS = ["a", *sorted(word for word in STOP_WORDS if len(word) > 2)]


class ThreadVerifier:
    """`related_messages` are those of other threads whose hidden copies may be in this one.

    From the date `unread_from` on, those threads may have further messages, whose text is not known.
    """

    def __init__(
        self,
        probe: ExclusionProbe,
        handle: str,
        thread: ParsedThread,
        related_messages: Sequence[Message],
        unread_from: dt.date | None,
    ) -> None:
        self._probe, self._handle, self._thread = probe, handle, thread
        self._unread_from = unread_from
        self._candidates = [*thread.messages, *related_messages]
        self._subject = strip_subject_prefixes(thread.subject)
        self._statuses: dict[Message, AiExclusionStatus] = {}
        self._locks: defaultdict[Message, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._get_letters = cache(lambda message: extract_letters(_get_indexed_text(message)))
        senders = strip_tags(" ".join(message.sender for message in self._candidates))
        self._name_words = [word for word in list_indexed_words(senders) if word[1:]]
        self._name_tokens = {token for token in tokenize_as_index(senders) if token[1:] and list_indexed_words(token)}

    async def get_status(self, message: Message) -> AiExclusionStatus:
        if self._handle in self._probe.rules.released:
            return AiExclusionStatus.UNMARKED
        async with self._locks[message]:
            if message not in self._statuses:
                status = await self._search_for(message)
                self._statuses.setdefault(message, status)
            return self._statuses[message]

    def record_hit(self, hit: Hit, anchor: str = "") -> Message | None:
        """Return the message of this thread that `hit` proves to be unmarked, if it identifies exactly one.

        `anchor` is the first term of the query that returned `hit`, if that is known.
        """
        matches = [message for message in self._candidates if self._matches_hit(message, hit, anchor)]
        if len({_get_identity(message) for message in matches}) != 1 or matches[0] not in self._thread.messages:
            return None
        proven, last = matches[0], self._thread.messages[-1]
        is_excerpt = _is_excerpt(hit.snippet or "") or proven.body != proven.text
        is_complete = len(self._thread.messages) == self._thread.message_count and len(last.text) > MAX_SNIPPET_LENGTH
        # The hit may come from a message that Kosmos did not send, and then proves no more than its snippet.
        has_unread_peer = self._thread.is_truncated and not is_complete and proven.date == last.date
        has_unread_peer |= self._unread_from is not None and (proven.date or dt.date.max) >= self._unread_from
        if has_unread_peer and is_excerpt:
            return None
        # Search cannot separate messages that have the same sender and the same text.
        for message in self._thread.messages:
            if _get_identity(message) == _get_identity(proven):
                self._statuses[message] = AiExclusionStatus.UNMARKED
        return proven

    def _matches_hit(self, message: Message, hit: Hit, anchor: str) -> bool:
        if (message.date.isoformat() if message.date else None) != hit.date:
            return False
        snippet = (hit.snippet or "").strip().removeprefix("(no subject)")
        subject = strip_tags(hit.name or "").removeprefix("(no subject)")
        entry, letters = extract_letters(subject) + self._get_letters(message), extract_letters(snippet)
        if not _is_excerpt(snippet):
            return entry == letters
        if not snippet.startswith("..."):
            return entry.startswith(letters)
        return self._can_have_excerpt(message, subject, snippet, anchor)

    def _can_have_excerpt(self, message: Message, subject: str, excerpt: str, anchor: str) -> bool:
        """A snippet contains the first occurrence of its `anchor`, so it cannot begin after that."""
        subject_letters, letters = extract_letters(subject), extract_letters(excerpt)
        start = (subject_letters + self._get_letters(message)).find(letters)
        if start < 0 or not anchor or anchor not in excerpt.lower():
            return start >= 0
        body = message.body.lower()
        # Kosmos may remove more as HTML than `strip_tags` does, so an occurrence in angle brackets does not count.
        position = re.sub(r"<[^>]*", lambda tag: " " * len(tag[0]), body).find(anchor)
        return position < 0 or start <= len(subject_letters + extract_letters(strip_tags(body[:position])))

    def _choose_anchor(self, message: Message) -> str:
        """Return a stop word whose snippet of `message` fits no other message of its date, as a shared banner does."""
        peers = [
            other
            for other in self._candidates
            if other.date == message.date and _get_identity(other) != _get_identity(message)
        ]
        entry = f"{self._subject} {_get_indexed_text(message)}".lower()
        for anchor in _SNIPPET_ANCHORS:
            if anchor in entry:
                start = max(entry.index(anchor) - SNIPPET_LENGTH // 2, 0)
                # A reply's prefix lengthens its entry, so the end of the predicted excerpt may not be sent.
                excerpt = entry[start : start + SNIPPET_LENGTH - SNIPPET_MARGIN]
                if not any(self._can_have_excerpt(peer, self._subject, excerpt, anchor) for peer in peers):
                    return anchor
        return _SNIPPET_ANCHORS[0]

    async def _search_for(self, message: Message) -> AiExclusionStatus:
        """Each query starts with the term on which Kosmos centers the snippet."""
        anchor = self._choose_anchor(message)
        subject = quote_phrase(self._subject)
        sender_words = strip_tags(message.sender).split()
        sender = " ".join(map(quote_phrase, sender_words))
        own_text = f"(no subject) {subject} {message.sender} {message.body}"
        exclusions = " ".join(build_exclusions([*self._name_words, *_COMMON_WORDS], own_text))
        general_query = f"{anchor} {subject} {sender} {exclusions}"
        few_names, many_names, first_names = (self._build_skeletons(message, count) for count in NAME_COUNTS)
        snippet_anchors = list_indexed_words(sender)[:2]
        queries = [
            " or ".join(f"{anchor} {skeleton} {sender}" for skeleton in few_names),
            general_query,
            " or ".join(f"{anchor} {skeleton}" for skeleton in self._build_skeletons(message, NAME_COUNTS[0], True)),
            *(f"{anchor} {skeleton} {sender} {exclusions}" for skeleton in [*many_names, *few_names, *first_names]),
            " or ".join(f"{anchor} {phrase} {sender}" for phrase in self._build_approximate_phrases(message)),
            # Messages of one day can share their first lines, and then differ near the sender's name.
            *(f"{word} {skeleton} {sender} {exclusions}" for skeleton in few_names for word in snippet_anchors),
            # The subject may have changed within the thread.
            " ".join([anchor, sender, *build_exclusions(self._name_words, own_text)]),
        ]
        status = AiExclusionStatus.UNKNOWN
        for query in filter(None, queries):
            if status is AiExclusionStatus.MARKED and query != queries[-1]:
                continue
            result = await self._probe.search_records("email", query)
            if hit := result.hits.get(self._handle):
                self.record_hit(hit, query.split()[0])
            if message in self._statuses:
                return self._statuses[message]
            if result.absent_status is AiExclusionStatus.SEARCH_FAILED:
                return result.absent_status
            if query == general_query and not hit:  # no other query is certain to match the message
                status = result.absent_status
        return status

    def _find_names(self, message: Message) -> dict[int, str]:
        """Return the words of senders' names in the index entry of `message`, by position after the subject."""
        tokens = tokenize_as_index(_get_indexed_text(message), MAX_NAME_POSITION)
        return {position: token for position, token in enumerate(tokens) if token in self._name_tokens}

    def _list_prefixes(self, message: Message, with_sender: bool = False) -> list[str]:
        """Return the texts that can directly precede the body in the index entry: the sender, then the subject.

        The subject alone also matches in the entry's title and in a quoted header, but holds whatever its own prefix.
        """
        if list_indexed_words(self._subject) and not with_sender:
            return [self._subject]
        return [f"{message.sender} {reply_prefix} {self._subject}" for reply_prefix in ("", "re")]

    def _build_skeletons(self, message: Message, name_count: int, with_sender: bool = False) -> list[str]:
        """Return phrases that match the first names in `message` at their positions, and contain no other word of it.

        A phrase keeps the positions of stop words, so "Rent a a Bo" matches Bo three words after Rent.
        """
        names = dict(islice(self._find_names(message).items(), name_count))
        skeleton = " ".join(names.get(position, "a") for position in range(max(names, default=-1) + 1))
        return [quote_phrase(f"{prefix} {skeleton}") for prefix in self._list_prefixes(message, with_sender) if names]

    def _build_approximate_phrases(self, message: Message) -> list[str]:
        """Return phrases that match the first name after the greeting at each position that Kosmos may give it."""
        names = [(position, name) for position, name in self._find_names(message).items() if position > GREETING_LENGTH]
        return [
            quote_phrase(f"{prefix} {'a ' * (position + error)}{name}")
            for position, name in names[:1]
            for prefix in self._list_prefixes(message)
            for error in range(-MAX_POSITION_ERROR, MAX_POSITION_ERROR + 1)
        ]


def _get_indexed_text(message: Message) -> str:
    """Return what follows the subject in the index entry of `message`."""
    return strip_tags(f"{message.body} {message.sender}")


def _get_identity(message: Message) -> tuple[str, ...]:
    return message.sender, *message.text.split()


def _is_excerpt(snippet: str) -> bool:
    return snippet.strip().startswith("...") or snippet.strip().endswith("...")
