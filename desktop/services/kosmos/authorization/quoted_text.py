"""Finding the lines of an e-mail that were copied from other messages. No I/O."""

import datetime as dt
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from desktop.services.kosmos.parsers.threads import MONTH_ABBREVIATIONS, Message

SHINGLE_LENGTH = 4  # words
MIN_UNQUOTED_COPY_LENGTH = 8  # words; outside a quotation, a shorter match may be chance

# Scripts without spaces can be wrapped anywhere, so each of their characters counts as a word.
_UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"
_FIELD = r"\*?(?:From|Sent|Date|To|Cc|Subject|Reply-To):"
_SEPARATOR = r"-+ ?(?:Original|Forwarded) message|Begin forwarded message|_{10}"
_VERB = r"\b(?:wrote|a écrit ?|escribió|schrieb\b.{0,200}):"
_ATTRIBUTION = rf".*{_VERB}\s*$|On\s.{{0,40}}\d{{1,2}}:\d\d\b"
_MONTH = rf"(?P<month>{'|'.join(MONTH_ABBREVIATIONS)})[a-z]*\.?"

type Shingle = tuple[str, ...]


@dataclass(frozen=True)
class Line:
    text: str
    words: tuple[str, ...]
    is_quoted: bool
    is_attribution: bool  # part of the header that says who wrote the quoted text
    attribution: str  # of the quotation that it is in


def split_lines(message: Message) -> list[Line]:
    """Text after an attribution is quoted up to the end of the body, unless its lines carry a `>` prefix."""
    texts = message.text.splitlines(keepends=True)
    body_line_count = len(message.body.splitlines())
    lines = []
    attribution, follows_attribution, is_in_unprefixed_quotation = "", False, False
    for index, text in enumerate(texts):
        content, is_body = text.lstrip("> \t"), index < body_line_count
        has_prefix = is_body and text.lstrip().startswith(">")
        # A field such as "Date:" also occurs in ordinary text, so only "From:" starts an attribution.
        pattern = rf"{_SEPARATOR}|{_ATTRIBUTION}|{_FIELD if follows_attribution else r'\*?From:'}"
        is_attribution = is_body and len(content) < 1000 and bool(re.match(pattern, content, re.IGNORECASE))
        if is_attribution:
            attribution = (attribution if follows_attribution else "") + content
        elif follows_attribution and content.strip() and not has_prefix:
            is_in_unprefixed_quotation = True
        follows_attribution = is_attribution or (follows_attribution and not content.strip())
        is_quoted = is_body and (has_prefix or is_attribution or is_in_unprefixed_quotation)
        is_header = is_attribution and _is_only_attribution(texts, index)
        lines.append(Line(text, tuple(re.findall(_WORD, text.lower())), is_quoted, is_header, attribution))
    return lines


def _is_only_attribution(texts: list[str], index: int) -> bool:
    """Whether the line at `index` is a mail client's header, and not a sentence such as "On Friday at 3:30 I left"."""
    content = texts[index].lstrip("> \t")
    if re.match(rf"{_SEPARATOR}|{_FIELD}", content, re.IGNORECASE):
        return True
    if verb := re.search(_VERB, content, re.IGNORECASE):
        head = content[: verb.start()]
        return not content[verb.end() :].strip() and (not head.strip() or bool(re.search(r"[\d@]", head)))
    # A client wraps a long attribution within or after the author's address.
    return bool(re.fullmatch(rf"[> \t]*(?:\S*@\S*\s+)?{_VERB}\s*", "".join(texts[index + 1 : index + 2])))


def truncate_at_quotation(preview: str) -> str:
    """Return the part of a one-line `preview` that precedes any sign of quoted text."""
    start = rf"[<>]|\S*@|\bOn\s.{{0,30}}\d|\bwrote:|{_FIELD}|(?i:{_SEPARATOR})"
    return re.split(start, preview, maxsplit=1)[0].rstrip()


def list_shingles(words: Iterable[str]) -> list[Shingle]:
    sequence = tuple(words)
    return [sequence[index : index + SHINGLE_LENGTH] for index in range(len(sequence) - SHINGLE_LENGTH + 1)]


def parse_attribution_dates(attribution: str) -> set[dt.date]:
    """Return every date that `attribution` can mean, reading 1/2/2026 both ways."""
    candidates = [
        (match["year"], MONTH_ABBREVIATIONS.index(match["month"]) + 1, match["day"])
        for pattern in (rf"{_MONTH} (?P<day>\d\d?)", rf"(?P<day>\d\d?) {_MONTH}")
        for match in re.finditer(rf"\b{pattern},? (?P<year>\d{{4}})", attribution)
    ]
    candidates += re.findall(r"(\d{4})-(\d\d)-(\d\d)", attribution)
    for first, second, year in re.findall(r"\b(\d\d?)[/.](\d\d?)[/.](?:20)?(\d\d)\b", attribution):
        candidates += [(f"20{year}", first, second), (f"20{year}", second, first)]
    dates = set()
    for candidate in candidates:
        with suppress(ValueError):
            dates.add(dt.date(*map(int, candidate)))
    return dates


class IndexedMessage:
    def __init__(self, message: Message) -> None:
        self.message = message
        self.lines = split_lines(message)
        self.sent_at = (message.date or dt.date.min, message.time)

    @cached_property
    def shingles(self) -> list[Shingle]:
        return list_shingles(word for line in self.lines for word in line.words)

    @cached_property
    def shingle_set(self) -> set[Shingle]:
        return set(self.shingles)

    @cached_property
    def own_lines(self) -> set[tuple[str, ...]]:
        return {line.words for line in self.lines if not line.is_quoted}

    @cached_property
    def own_text(self) -> str:
        return f" {' '.join(word for line in self.lines if not line.is_quoted for word in line.words)} "

    @cached_property
    def full_text(self) -> str:
        return f" {' '.join(word for line in self.lines for word in line.words)} "

    def has_written(self, line: Line) -> bool:
        """Whether the words of `line` occur in this message outside its quotations."""
        return f" {' '.join(line.words)} " in self.own_text


def find_line_sources(target: IndexedMessage, others: Collection[IndexedMessage]) -> dict[int, set[IndexedMessage]]:
    """Return, by line index, the messages from which each line of `target` may have been copied.

    Words belong to the earliest message that has them, so a reply is not a source of the text that it quotes.
    """
    earlier = [other for other in others if other is not target and other.sent_at <= target.sent_at]
    first_sent_at: dict[Shingle, tuple[dt.date, str]] = {}
    line_starts = [0, *accumulate(len(line.words) for line in target.lines)]
    sources = defaultdict(set)
    for source in sorted(earlier, key=lambda other: other.sent_at):
        shared = target.shingle_set & source.shingle_set
        original = {
            shingle for shingle in shared if first_sent_at.setdefault(shingle, source.sent_at) == source.sent_at
        }
        is_copied = bytearray(line_starts[-1])
        for start, shingle in enumerate(target.shingles if original else ()):
            if shingle in original:
                is_copied[start : start + SHINGLE_LENGTH] = b"\1" * SHINGLE_LENGTH
        for index, line in enumerate(target.lines):
            if line.words and _is_copy(line, source, is_copied, line_starts[index]):
                sources[index].add(source)
    # A sender's wrong clock, or a missing date, can put a reply before the message that it quotes.
    for index, line in find_untraced_lines(target, others).items():
        if authors := {other for other in others if other is not target and other.has_written(line)}:
            sources[index] |= authors
    return sources


def _is_copy(line: Line, source: IndexedMessage, is_copied: bytearray, start: int) -> bool:
    """`is_copied` has a flag for each word of the message, and `start` is the index of the line's first word."""
    end = start + len(line.words)
    if line.is_attribution:
        return any(is_copied[start:end]) and f" {' '.join(line.words)} " in source.full_text
    if line.is_quoted:
        is_short = len(line.words) < SHINGLE_LENGTH
        # The quoted text can continue the line of its attribution.
        words = tuple(re.findall(_WORD, re.split(_VERB, line.text.lower())[-1])) or line.words
        return any(is_copied[start:end]) or (
            source.has_written(line) if is_short else not source.own_lines.isdisjoint([line.words, words])
        )
    margin = MIN_UNQUOTED_COPY_LENGTH - 1
    has_long_copy = b"\1" * MIN_UNQUOTED_COPY_LENGTH in is_copied[max(start - margin, 0) : end + margin]
    return has_long_copy or (len(line.words) >= SHINGLE_LENGTH and all(is_copied[start:end]))


def find_untraced_lines(target: IndexedMessage, others: Collection[IndexedMessage]) -> dict[int, Line]:
    """Return, by index, the quoted lines of `target` that none of `others` wrote."""
    earlier = [other for other in others if other is not target and other.sent_at <= target.sent_at]
    return {
        index: line
        for index, line in enumerate(target.lines)
        if line.is_quoted and line.words and not line.is_attribution
        if not any(other.has_written(line) for other in earlier)
    }
