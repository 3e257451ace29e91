"""The sample Obscura's folders and documents, and the tools over them.

Obscura publishes its tools' names and `parent_id`. Every other parameter name, the type of the ids,
the shape of the results and the name `upload_document` are our invention.
"""

import datetime as dt
import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from desktop.sample import seed
from desktop.sample.documents.extracted import with_text
from desktop.sample.jsonrpc import Tool
from desktop.sample.search import fulltext
from desktop.sample.web import HttpError, Json

MAX_HITS = 10
_EXCERPT_WORDS = 55


@dataclass
class Folder:
    id: int
    name: str
    parent_id: int | None = None
    readers: list[str] | None = None  # None: whoever may read the parent


@dataclass
class Document:
    id: int
    folder_id: int
    title: str
    text: str = ""
    tags: list[str] = field(default_factory=list)
    date: dt.date = field(default_factory=dt.date.today)
    versions: list[str] = field(default_factory=lambda: ["First upload"])
    readers: list[str] | None = None  # None: whoever may read the folder


class Archive:
    def __init__(self) -> None:
        today = dt.date.today()
        data = seed.load(seed.FOLDER / "obscura.toml", today)
        self.users: dict[str, str] = data["users"]
        self.folders = {row["id"]: Folder(**row) for row in data["folders"]}
        self.documents: dict[int, Document] = {}
        for row in data["documents"]:
            self.add_document(**with_text(row, today))

    def add_document(self, folder_id: int, title: str, text: str = "", **fields: Any) -> Document:
        document = Document(max(self.documents, default=0) + 1, folder_id, title, text, **fields)
        self.documents[document.id] = document
        return document


def _as_text(reply: object) -> str:
    return json.dumps(reply, ensure_ascii=False, indent=1, default=str)


def _summary(document: Document) -> Json:
    return {key: getattr(document, key) for key in ("id", "title", "folder_id", "tags", "date")}


def _hits(query: str, found: list[tuple[Document, str]]) -> str:
    results = [
        {**_summary(document), "excerpt": fulltext.excerpt(query, text, _EXCERPT_WORDS)}
        for document, text in found[:MAX_HITS]
    ]
    return _as_text({"results": results})


def _parameter(name: str, kind: str) -> Json:
    return {name: {"type": kind, "description": "The sample's own parameter; a real Obscura may differ."}}


class View:
    """The archive as one user sees it. What is hidden and what is missing give the same error."""

    def __init__(self, archive: Archive, user: str) -> None:
        self._archive = archive
        self._user = user

    def tools(self, semantic: bool, planned: bool) -> list[Tool]:
        query, document = _parameter("query", "string"), _parameter("document_id", "integer")
        folder, parent = _parameter("folder_id", "integer"), _parameter("parent_id", "integer")
        tools = [
            Tool(
                "search_documents",
                "Finds documents by words in title, text or tags.",
                query,
                {},
                self._search,
            ),
            Tool("list_folders", "Lists the top folders, or those in a folder.", {}, parent, self._list_folders),
            Tool("list_documents", "Lists the documents in a folder.", folder, {}, self._list_documents),
            Tool("get_document", "Gives a document's details and versions.", document, {}, self._describe),
            Tool("read_document", "Gives a document's extracted text.", document, {}, self._read),
        ]
        if semantic:
            tools.append(Tool("semantic_search", "Finds passages on a subject.", query, {}, self._passages))
        if planned:
            upload = folder | _parameter("title", "string") | _parameter("text", "string")
            tools.append(Tool("ask_archive", "Answers with passages from the archive.", query, {}, self._passages))
            tools.append(Tool("upload_document", "Files a new document.", upload, {}, self._upload, read_only=False))
        return tools

    def _sees(self, item: Folder | Document) -> bool:
        if item.readers is not None and self._user not in item.readers:
            return False
        above = item.parent_id if isinstance(item, Folder) else item.folder_id
        return above is None or self._sees(self._archive.folders[above])

    def _visible[Item: (Folder, Document)](self, table: dict[int, Item], key: int) -> Item:
        if key not in table or not self._sees(table[key]):
            raise HttpError(404, "Not found.")
        return table[key]

    def _documents(self) -> list[Document]:
        return list(filter(self._sees, self._archive.documents.values()))

    def _search(self, args: Json) -> str:
        texts = ((d, " ".join([d.title, *d.tags]), d.text) for d in self._documents())
        return _hits(args["query"], [(d, d.text) for d in fulltext.search(args["query"], texts)])

    def _passages(self, args: Json) -> str:
        """Stands in for search by meaning: ranks paragraphs by how many of the query's words they have."""
        passages = [(d, passage) for d in self._documents() for passage in d.text.split("\n\n")]
        texts = [(number, "", passage) for number, (_, passage) in enumerate(passages)]
        shared = Counter(number for word in args["query"].split() for number in fulltext.search(word, texts))
        return _hits(args["query"], [passages[number] for number, _ in shared.most_common()])

    def _list_folders(self, args: Json) -> str:
        parent_id = args.get("parent_id")
        if parent_id is not None:
            self._visible(self._archive.folders, parent_id)
        folders = [f for f in self._archive.folders.values() if f.parent_id == parent_id and self._sees(f)]
        return _as_text({"folders": [{"id": f.id, "name": f.name, "parent_id": f.parent_id} for f in folders]})

    def _list_documents(self, args: Json) -> str:
        folder = self._visible(self._archive.folders, args["folder_id"])
        return _as_text({"documents": [_summary(d) for d in self._documents() if d.folder_id == folder.id]})

    def _describe(self, args: Json) -> str:
        document = self._visible(self._archive.documents, args["document_id"])
        versions = [{"version": n, "comment": comment} for n, comment in enumerate(document.versions, 1)]
        return _as_text({**_summary(document), "versions": versions})

    def _read(self, args: Json) -> str:
        return self._visible(self._archive.documents, args["document_id"]).text

    def _upload(self, args: Json) -> str:
        folder = self._visible(self._archive.folders, args["folder_id"])
        return _as_text(_summary(self._archive.add_document(folder.id, args["title"], args["text"])))
