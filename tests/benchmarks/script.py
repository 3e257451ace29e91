# /// script
# requires-python = ">=3.14"
# dependencies = ["mcp==2.4.1"]
# ///
"""The baseline: an independent server with the architecture of Kosmos's script.

One MCPServer file with 16 tools, urllib, a new connection for each call, and the token in the environment.
"""

import json
import os
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from mcp.server.mcpserver import MCPServer

MAX_TEXT_LENGTH = 40_000
server = MCPServer("kosmos")


def send_request(path, body=None, **query):
    url = os.environ["KOSMOS_URL"] + path + (f"?{urlencode(query)}" if query else "")
    headers = {"X-Kosmos-Token": os.environ["KOSMOS_TOKEN"], "Content-Type": "application/json"}
    with urlopen(Request(url, body and json.dumps(body).encode(), headers), timeout=30) as response:
        return json.load(response)


def format_rows(records, label):
    return "\n".join(f"- [id {record['id']}] {record[label]}" for record in records)


@server.tool()
def find_matter(query: str) -> str:
    """Find open matters by name."""
    return format_rows(send_request("/case/api/matters/", q=query)["matters"], "name")


@server.tool()
def list_library() -> str:
    """List the firm's notes."""
    return format_rows(send_request("/notes/api/notes/", scope="library")["notes"], "path")


@server.tool()
def list_matter_notes(matter_id: int) -> str:
    """List a matter's notes."""
    return format_rows(send_request("/notes/api/notes/", scope=f"matter:{matter_id}")["notes"], "path")


@server.tool()
def search_notes(query: str, matter_id: int | None = None, limit: int = 20) -> str:
    """Search notes."""
    matches = send_request(
        "/notes/api/search/", q=query, scope=f"matter:{matter_id}" if matter_id else "all", limit=limit
    )
    return format_rows(matches["title_matches"] + matches["content_matches"], "path")


@server.tool()
def read_note(note_id: int) -> str:
    """Read a note."""
    return send_request(f"/notes/api/notes/{note_id}/")["content"][:MAX_TEXT_LENGTH]


@server.tool()
def write_note(note_id: int, content: str, mode: str = "append") -> str:
    """Add to a note, or replace it."""
    return send_request(f"/notes/api/notes/{note_id}/write/", {"content": content, "mode": mode})["message"]


@server.tool()
def read_matter(matter_id: int, section: str) -> str:
    """Read one section of a matter."""
    return send_request(f"/case/api/matter/{matter_id}/{section}/")["text"][:MAX_TEXT_LENGTH]


@server.tool()
def search_matter(
    matter_id: int,
    query: str | None = None,
    queries: list[str] | None = None,
    kinds: list[str] | None = None,
    limit: int = 15,
) -> str:
    """Search within a matter."""
    body = {"query": query, "queries": queries, "kinds": kinds, "limit": limit}
    return format_rows(send_request(f"/case/api/matter/{matter_id}/search/", body)["hits"], "snippet")


@server.tool()
def search_kosmos(query: str, scope: str = "all") -> str:
    """Search the practice."""
    return send_request("/search/api/", q=query, scope=scope)["text"]


@server.tool()
def read_document(document_id: int) -> str:
    """Read a document."""
    return send_request(f"/case/api/documents/{document_id}/")["text"][:MAX_TEXT_LENGTH]


@server.tool()
def read_email_thread(matter_id: int, thread_id: str) -> str:
    """Read an e-mail thread."""
    return send_request(f"/case/api/matter/{matter_id}/emails/{thread_id}/")["text"][:MAX_TEXT_LENGTH]


@server.tool()
def read_conversation(matter_id: int, conversation_id: int) -> str:
    """Read a saved conversation."""
    return send_request(f"/case/api/matter/{matter_id}/conversations/{conversation_id}/")["text"][:MAX_TEXT_LENGTH]


@server.tool()
def read_invoice(invoice_id: int) -> str:
    """Read an invoice."""
    return send_request(f"/case/api/invoices/{invoice_id}/")["text"][:MAX_TEXT_LENGTH]


@server.tool()
def add_fact(
    matter_id: int,
    description: str,
    date: str | None = None,
    time: str | None = None,
    importance: int = 4,
    color: str | None = None,
    highlight_ids: list[int] | None = None,
    document_ids: list[int] | None = None,
) -> str:
    """Add a fact to the timeline."""
    body = {**locals(), "highlights": highlight_ids or [], "documents": document_ids or []}
    return send_request(f"/case/api/matter/{matter_id}/facts/", body)["message"]


@server.tool()
def add_witness(
    matter_id: int,
    name: str,
    affiliation: str | None = None,
    alignment: str = "neutral",
    knowledge: str | None = None,
    phone: str | None = None,
    email: str | None = None,
    address: str | None = None,
    importance: int = 4,
) -> str:
    """Add a witness."""
    return send_request(f"/case/api/matter/{matter_id}/witnesses/", locals())["message"]


@server.tool()
def add_task(description: str, matter_id: int | None = None, due: str | None = None, importance: int = 4) -> str:
    """Add a task."""
    return send_request("/case/api/tasks/", locals())["message"]


if __name__ == "__main__":
    server.run()
