"""Search within a matter: the only place where the never-for-AI mark on a document or message shows."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from desktop.sample.kosmos.call import Call, Feature, to_int
from desktop.sample.kosmos.layout import shortened
from desktop.sample.search import fulltext, near_miss
from desktop.sample.web import HttpError, Json

MAX_QUERIES = 5
DEFAULT_HITS = 15
MAX_HITS = 40
SNIPPET_LENGTH = 300
NEAR_MISS_FLOOR = 0.4
_PREFIXES = {
    "document": "doc",
    "email": "thread",
    "highlight": "hl",
    "fact": "fact",
    "note": "note",
    "library": "lib",
}


def matter_kinds(features: Feature) -> list[str]:
    return [kind for kind in _PREFIXES if Feature.NOTES in features or kind not in ("note", "library")]


def _hit(kind: str, key: int | str, name: str, category: str, date: object, **extras: object) -> Json:
    hit = {"kind": kind, "id": key, "handle": f"{_PREFIXES[kind]}:{key}", "name": name, "category": category}
    return {**hit, "date": date, "seen": False, **{key: value for key, value in extras.items() if value}}


class _Entry(NamedTuple):
    """One row of the search index. Each message of a thread has its own."""

    hit: Json
    title: str
    body: str


def _joined(*fields: str) -> str:
    """Whatever looks like an HTML tag is dropped, and so is an address in angle brackets."""
    return re.sub(r"<[a-zA-Z/][^<>]*>", "", " ".join(fields))[: fulltext.MAX_CHARACTERS]


def _entries(call: Call, matter_id: int) -> Iterator[_Entry]:
    data = call.data
    for doc in data.documents.of(matter_id):
        if not doc.never_for_ai:
            hit = _hit("document", doc.id, doc.name, doc.category, doc.date, summary=doc.summary)
            yield _Entry(hit, doc.name, _joined(doc.name, doc.description, doc.text))
    for key, thread in data.threads(matter_id, all_copies=True).items():
        for mail in thread:
            if not mail.never_for_ai:
                hit = _hit("email", key, mail.subject or "(no subject)", "Email thread", mail.date)
                yield _Entry(hit, f"{hit['name']} — {mail.sender}", _joined(mail.subject, mail.body, mail.sender))
    for mark in data.highlights.of(matter_id):
        source = data.documents[mark.document_id]
        hit = _hit("highlight", mark.id, data.citation(mark), mark.color, source.date, document_id=source.id)
        yield _Entry(hit, f"Highlight - Page {mark.page}", mark.text)
    for fact in data.facts.of(matter_id):
        hit = _hit("fact", fact.id, fact.description, "timeline", fact.date)
        yield _Entry(hit, fact.description, fact.description)
    for note in data.notes.of(matter_id):
        yield _Entry(_hit("note", note.id, note.title, "Note", note.updated_at.date()), note.title, note.content)
    for note in data.notes.of(None):
        hit = _hit("library", note.id, note.title, note.folder, note.updated_at.date(), summary=note.summary)
        yield _Entry(hit, note.title, note.content)


def _snippet(body: str, query: str) -> str:
    """Around the first word of the query that occurs as typed, quotation marks and all; else the start."""
    line = body.replace("\n", " ").strip()
    places = map(line.lower().find, query.lower().split())
    start = max(next((place for place in places if place >= 0), 0) - SNIPPET_LENGTH // 2, 0)
    return ("..." if start else "") + shortened(line[start:], SNIPPET_LENGTH)


def _near_misses(query: str, entries: list[_Entry]) -> list[_Entry]:
    scored = [(near_miss.similarity(query, entry.title), entry) for entry in entries]
    return [entry for score, entry in sorted(scored, key=lambda pair: -pair[0]) if score > NEAR_MISS_FLOOR]


def _merged(results: dict[str, list[_Entry]], limit: int) -> list[Json]:
    """One hit for each handle, by reciprocal rank fusion of the queries' results."""
    hits: dict[str, Json] = {}
    scores: defaultdict[str, float] = defaultdict(float)
    for query, entries in results.items():
        for place, entry in enumerate(entries):
            handle = entry.hit["handle"]
            if handle not in hits:
                hits[handle] = {**entry.hit, "snippet": _snippet(entry.body, query), "matched": []}
            if query not in hits[handle]["matched"]:
                hits[handle]["matched"].append(query)
            scores[handle] += 1 / (60 + place)
    return sorted(hits.values(), key=lambda hit: -scores[hit["handle"]])[:limit]


def _listed(call: Call, key: str) -> list[object]:
    value = call.args.get(key)
    return value if isinstance(value, list) else []


def search_matter(call: Call, matter_id: int) -> Json:
    matter = call.open_matter(matter_id)
    distinct: dict[str, str] = {}
    for given in [call.text("query"), *_listed(call, "queries")]:
        if query := str(given or "").strip():
            distinct.setdefault(query.lower(), query)
    queries = list(distinct.values())[:MAX_QUERIES]
    if not queries:
        raise HttpError(400, "Give a query, or a list of queries.")
    known = matter_kinds(call.features)
    kinds = [kind for kind in known if kind in _listed(call, "kinds")] or known
    limit = min(max(to_int(call.args.get("limit")) or DEFAULT_HITS, 1), MAX_HITS)
    entries = [entry for entry in _entries(call, matter.id) if entry.hit["kind"] in kinds]

    texts = [(entry, entry.title, entry.body) for entry in entries]
    if hits := _merged({query: fulltext.search(query, texts)[: 2 * limit] for query in queries}, limit):
        return {"queries": queries, "hits": hits, "total": len(hits)}
    near = _merged({query: _near_misses(query, entries)[:limit] for query in queries}, limit)
    return {
        "queries": queries,
        "hits": [{**hit, "fuzzy": True} for hit in near],
        "total": len(near),
        "note": "Nothing matched those words, so similar titles were tried.",
    }
