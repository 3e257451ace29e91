"""The tools of /mcp: the JSON API's operations, answered as text and cut with no way to read on."""

from collections.abc import Callable
from dataclasses import replace

from desktop.sample.jsonrpc import INVALID_PARAMS, Endpoint, ProtocolError, Tool
from desktop.sample.kosmos import practice_search, reads, search, writes
from desktop.sample.kosmos.call import Call, Feature
from desktop.sample.kosmos.generation_d import record_reads
from desktop.sample.kosmos.layout import listing, optional
from desktop.sample.kosmos.sections import SECTIONS
from desktop.sample.web import Json

MAX_CHARACTERS = 40_000
VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_INSTRUCTIONS = "A sample law practice with invented data. Start with find_matter, then use the matter's id."
_BODY_KEYS = {"document_ids": "documents", "highlight_ids": "highlights"}


def _cut(text: str) -> str:
    if len(text) <= MAX_CHARACTERS:
        return text
    return f"{text[:MAX_CHARACTERS]}\n\n[truncated at {MAX_CHARACTERS:,} characters; {len(text):,} total]"


def _find_matter(call: Call) -> str:
    matters = reads.list_matters(replace(call, args={"q": call.text("query")}))["matters"]
    return listing((f"[id {matter['id']}] {matter['name']}" for matter in matters), "open matters match")


def _hit_row(hit: Json, several_queries: bool) -> str:
    flags = ["fuzzy"] if hit.get("fuzzy") else []
    if several_queries:
        flags.append(f"matched: {'; '.join(hit['matched'])}")
    details = "".join(optional(" | {}", hit[key]) for key in ("category", "date"))
    return (
        f"[{hit['handle']}] {hit['name']}{details}{optional(' ({})', ', '.join(flags))}"
        + optional("\n  {}", hit["snippet"])
        + optional("\n  Summary: {}", hit.get("summary"))
    )


def _search_matter(call: Call) -> str:
    reply = search.search_matter(call, call.args["matter_id"])
    rows = (_hit_row(hit, len(reply["queries"]) > 1) for hit in reply["hits"])
    return listing(rows, f"results for {reply['queries']}", outro=reply.get("note", ""))


def _search_kosmos(call: Call) -> str:
    return str(practice_search.search_practice(replace(call, args={**call.args, "q": call.text("query")}))["text"])


def _read_document(call: Call) -> str:
    document = reads.read_document(call, call.args["document_id"])
    placeholder = "no extracted text" if call.is_generation_d else "no text yet"
    text = _cut(document["text"]) or f"({placeholder}; OCR status: {document['ocr_status']})"
    heading = "# {name}\nMatter: {matter}\nCategory: {category}".format_map(document)
    return f"{heading}, date: {document['date'] or 'none'}\n\n{text}"


def _says(template: str, operation: Callable[..., Json], *path_keys: str) -> Callable[[Call], str]:
    """Runs `operation`, with the arguments that its URL would carry, and fills `template` from the reply."""

    def run(call: Call) -> str:
        reply = operation(call, *(call.args[key] for key in path_keys))
        return template.format_map({**reply, "text": _cut(reply.get("text", ""))})

    return run


# Name, description, "required parameters; optional ones", implementation.
_Spec = tuple[str, str, str, Callable[[Call], str]]
_READS: list[_Spec] = [
    ("find_matter", "Finds open matters by part of the name.", "query;", _find_matter),
    (
        "read_matter",
        "Reads one section of a matter.",
        "matter_id section;",
        _says("{text}", reads.read_section, "matter_id", "section"),
    ),
    ("search_matter", "Searches a matter's file.", "matter_id; query queries kinds limit", _search_matter),
    ("search_kosmos", "Searches matters, case numbers and people.", "query; scope", _search_kosmos),
    ("read_document", "Reads a document's text.", "document_id;", _read_document),
    (
        "read_email_thread",
        "Reads an email thread, oldest message first.",
        "matter_id thread_id;",
        _says("{text}", reads.read_thread, "matter_id", "thread_id"),
    ),
    (
        "read_conversation",
        "Reads an archived AI conversation.",
        "matter_id conversation_id;",
        _says(
            "# {title}\nMatter: {matter}\nMode: {kind}, model: {llm}\n\n{text}",
            reads.read_conversation,
            "matter_id",
            "conversation_id",
        ),
    ),
    (
        "read_invoice",
        "Reads an invoice.",
        "invoice_id;",
        _says("Matter: {matter}\n\n{text}", reads.read_invoice, "invoice_id"),
    ),
]
_WRITES: list[_Spec] = [
    (
        "add_fact",
        "Adds a fact to a matter's timeline.",
        "matter_id description; date time importance color highlight_ids document_ids",
        _says("{message}", writes.add_fact, "matter_id"),
    ),
    (
        "add_witness",
        "Adds a witness to a matter.",
        "matter_id name; affiliation alignment knowledge phone email address importance",
        _says("{message}", writes.add_witness, "matter_id"),
    ),
    (
        "add_task",
        "Adds a task for the signed-in user.",
        "description; matter_id due importance",
        _says("{message} [{matter}]", writes.add_task),
    ),
]
_MORE_WRITES: list[_Spec] = [
    (
        "add_time_entry",
        "Records time on an hourly matter.",
        "matter_id actions hours; date category",
        _says("{message}", writes.add_time_entry, "matter_id"),
    ),
    (
        "add_event",
        "Adds an event to the calendar.",
        "description date; matter_id end_date start_time end_time party location event_type details assigned_to_me",
        _says("{message}", writes.add_event),
    ),
    (
        "complete_task",
        "Marks a task complete.",
        "task_id;",
        _says("{message}", writes.complete_task, "task_id"),
    ),
    (
        "add_contact",
        "Adds a contact, and can put it on a matter.",
        "name; company email phone address notes matter_id role group",
        _says("{message}", writes.add_contact),
    ),
]
_RECORD_READS: list[_Spec] = [
    ("list_tasks", "Lists the signed-in user's unfinished tasks.", ";", record_reads.list_tasks),
    ("read_task", "Reads a task and its notes.", "task_id;", lambda call: _cut(record_reads.read_task(call))),
    ("list_events", "Lists the firm's events in a range of dates.", "; start end", record_reads.list_events),
    ("read_event", "Reads an event.", "event_id;", lambda call: _cut(record_reads.read_event(call))),
    ("read_contact", "Reads a contact.", "contact_id;", record_reads.read_contact),
    ("list_intakes", "Lists prospective clients, newest first.", "; status", record_reads.list_intakes),
    ("read_intake", "Reads an intake and its notes.", "intake_id;", lambda call: _cut(record_reads.read_intake(call))),
    ("list_time_entries", "Lists the signed-in user's time entries.", "; start end", record_reads.list_time_entries),
]

_ENUMS = {
    "section": list(SECTIONS),
    "scope": practice_search.scopes(Feature.CORE),
    "color": writes.COLORS,
    "alignment": writes.ALIGNMENTS,
    "event_type": writes.EVENT_TYPES,
    "status": ["all", *record_reads.INTAKE_STATUSES],
}
_ID_KINDS = ("matter", "document", "conversation", "invoice", "task", "event", "contact", "intake")
_INTEGERS = (*(f"{kind}_id" for kind in _ID_KINDS), "importance", "limit")
_SCHEMAS: dict[str, Json] = {
    **{name: {"type": "string", "enum": choices} for name, choices in _ENUMS.items()},
    **{name: {"type": "integer"} for name in _INTEGERS},
    **{name: {"type": "array", "items": {"type": "integer"}} for name in _BODY_KEYS},
    "queries": {"type": "array", "items": {"type": "string"}},
    "kinds": {"type": "array", "items": {"type": "string", "enum": search.matter_kinds(Feature.CORE)}},
    "hours": {"type": "number"},
    "assigned_to_me": {"type": "boolean"},
}
# Kosmos publishes these bounds, but checks only the types.
_GENERATION_D_SCHEMAS: dict[str, Json] = {
    **_SCHEMAS,
    "color": {"type": "string"},
    "importance": {"type": "integer", "minimum": 1, "maximum": 7},
    "limit": {"type": "integer", "minimum": 1, "maximum": search.MAX_HITS},
    "hours": {"type": "number", "minimum": 0.1, "maximum": 99.9},
    "add_task.description": {"type": "string", "minLength": 4, "maxLength": 200},
}


def _tool(caller: Call, spec: _Spec) -> Tool:
    name, description, parameters, run = spec
    schemas = _GENERATION_D_SCHEMAS if caller.is_generation_d else _SCHEMAS
    required, others = (
        {key: schemas.get(f"{name}.{key}") or schemas.get(key, {"type": "string"}) for key in group.split()}
        for group in parameters.split(";")
    )

    def run_as_caller(arguments: Json) -> str:
        if empty := [key for key in required if arguments[key] == ""]:
            raise ProtocolError(INVALID_PARAMS, f"{empty[0]} must not be empty.")
        if arguments.get("importance") == 0:  # /mcp takes it for absent, where the JSON API clamps it to 1
            del arguments["importance"]
        return run(replace(caller, args={_BODY_KEYS.get(key, key): value for key, value in arguments.items()}))

    tool = Tool(name, description, required, others, run_as_caller, read_only=spec in _READS + _RECORD_READS)
    if caller.is_generation_d:
        tool.optional.pop("event_type", None)
        tool.schema_keywords = {"additionalProperties": False}
        tool.hints = {"destructiveHint": False, "openWorldHint": False}
    return tool


def endpoint(caller: Call) -> Endpoint:
    specs = _READS + _WRITES + (_MORE_WRITES if Feature.MORE_WRITES in caller.features else [])
    specs += _RECORD_READS if caller.is_generation_d else []
    tools = [_tool(caller, spec) for spec in specs]
    return Endpoint(
        "kosmos",
        _INSTRUCTIONS,
        VERSIONS,
        tools,
        empty_lists=("resources", "prompts"),
        error_label="Kosmos API error ({status})",
    )
