"""Display names for the record ids in rules and log rows. They are fetched on demand and never stored."""

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from desktop.core.access.rules import Rules
from desktop.core.errors import CasekeyError, RequestRejectedError
from desktop.core.state.activity import Row
from desktop.core.state.environment import AppEnvironment
from desktop.core.state.settings import Connection, Settings
from desktop.facade.service_queries import query_with_stored_token
from desktop.services.registry import get_backend, get_credential, get_service

MAX_REQUEST_COUNT = 12  # per record kind in one lookup: the whole office shares the service's rate limit


@dataclass(frozen=True)
class Record:
    kind: Literal["matter", "document"]
    number: int
    matter: int | None = field(default=None, compare=False)  # a document's matter id, if known

    def __str__(self) -> str:
        return f"{self.kind.capitalize()} {self.number}"

    def is_restricted(self, rules: Rules) -> bool:
        if self.kind == "matter":
            return not rules.allows_matter(self.number)
        in_walled_matter = not rules.allows_matter(self.matter) if self.matter else rules.has_matter_restrictions
        return in_walled_matter or self.number in rules.blocked_documents

    def page(self, connection: Connection) -> str:
        return connection.url + get_service(connection).get_record_path(self.kind, self.number)


@dataclass(frozen=True)
class NameLookup:
    found: Mapping[Record, str] = field(default_factory=dict)
    has_matter_list: bool = False

    def is_unlisted(self, record: Record) -> bool:
        """Return True if `record` is a matter that is absent from the fetched matter list."""
        return self.has_matter_list and record.kind == "matter" and record not in self.found

    @property
    def matters(self) -> dict[int, str]:
        return {record.number: name for record, name in self.found.items() if record.kind == "matter"}


def list_row_records(row: Row) -> list[Record]:
    """Return the documents of `row`, then its matters."""
    matter = row.matter_ids[0] if len(row.matter_ids) == 1 else None
    numbers = [handle.removeprefix("doc:") for handle in row.record_ids if handle.startswith("doc:")]
    documents = [Record("document", int(number), matter) for number in numbers if number.isdecimal()]
    return [*documents, *(Record("matter", number) for number in row.matter_ids)]


def is_row_from_current_site(row: Row, connection: Connection, settings: Settings) -> bool:
    """Return False if `row` may date from when the connection's name referred to another URL, with other matter ids."""
    has_moved = any(revoked.name == connection.name and revoked.url != connection.url for revoked in settings.revoked)
    return not has_moved or row.time >= connection.connected_at


def fetch_all_matters(home: AppEnvironment, connection: Connection) -> dict[int, str]:
    """Return names by matter id, including closed matters if the service lists them."""
    return query_with_stored_token(home, connection, get_backend(connection).list_all_matters)


def look_up_names(
    home: AppEnvironment, connection: Connection, cached_names: NameLookup, records: Collection[Record]
) -> NameLookup:
    """Return `cached_names` plus the fetched names of `records`. Never raises: an unnamed record is shown by its id."""
    names_by_record, has_list = dict(cached_names.found), cached_names.has_matter_list
    missing_records = [record for record in records if record not in names_by_record]
    matter_ids = [record.number for record in missing_records if record.kind == "matter"]
    matter_ids_by_document = {record.number: record.matter for record in missing_records if record.kind == "document"}
    can_list = get_credential(connection).lists_matters

    async def fetch_names(client: Any) -> None:
        nonlocal has_list
        if not can_list:
            async for record_id, name in _fetch_matter_names(connection, client, matter_ids):
                names_by_record[Record("matter", record_id)] = name
        elif not has_list:
            all_matters = await get_backend(connection).list_all_matters(client)
            names_by_record.update({Record("matter", record_id): name for record_id, name in all_matters.items()})
            has_list = True
        async for record_id, name in _fetch_document_names(connection, client, matter_ids_by_document):
            names_by_record[Record("document", record_id)] = name

    if matter_ids_by_document or (not has_list if can_list else matter_ids):
        with suppress(CasekeyError):
            query_with_stored_token(home, connection, fetch_names)
    return NameLookup(names_by_record, has_list)


async def _fetch_matter_names(
    connection: Connection, client: Any, matter_ids: Collection[int]
) -> AsyncIterator[tuple[int, str]]:
    """Fetch names individually, because an OAuth connection cannot list matters."""
    for matter_id in sorted(filter(None, matter_ids))[:MAX_REQUEST_COUNT]:
        with suppress(RequestRejectedError):
            if name := await get_backend(connection).matter_name(client, matter_id):
                yield matter_id, name


async def _fetch_document_names(
    connection: Connection, client: Any, matter_ids_by_document: Mapping[int, int | None]
) -> AsyncIterator[tuple[int, str]]:
    """Fetch one document listing per matter. Only a document whose matter is unknown is fetched individually."""
    for matter_id in sorted(set(filter(None, matter_ids_by_document.values())))[:MAX_REQUEST_COUNT]:
        with suppress(RequestRejectedError):
            for document_id, name in (await get_backend(connection).fetch_document_names(client, matter_id)).items():
                yield document_id, name
    for document_id in [document_id for document_id, matter_id in matter_ids_by_document.items() if not matter_id][
        :MAX_REQUEST_COUNT
    ]:
        with suppress(RequestRejectedError):
            if fetch_document_name := await get_backend(connection).fetch_document_name(client, document_id):
                yield document_id, fetch_document_name
