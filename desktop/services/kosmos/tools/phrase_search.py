"""Phrase search beyond the limits of Kosmos's index. Tools import this module lazily.

The index stores no word positions past about page 60 of a document, so phrases and hyphenated words do not match
there. Single words still do, so Kosmos is queried for the words, and the matching documents are read for the phrase.
"""

from functools import partial

from desktop.services.interface.analysis import DocumentSnapshot, run_in_worker_thread
from desktop.services.interface.call import ToolContext
from desktop.services.interface.many_documents import process_documents
from desktop.services.kosmos.models import Hit
from desktop.services.kosmos.source import KosmosGateway
from desktop.services.kosmos.tools.document_reader import DocumentReader
from desktop.services.kosmos.tools.matter_index import to_single_line
from desktop.services.kosmos.tools.queries import PhraseQuery
from desktop.text_analysis import CancellationCheck, Document, search_document

MAX_READ_DOCUMENT_COUNT = 10  # each document costs a request
READ_TIMEOUT_SECONDS = 15


async def confirm_phrases(
    call: ToolContext[KosmosGateway],
    matter_id: int,
    hits: list[Hit],
    queries: list[PhraseQuery],
    matched_handles: set[str],
) -> tuple[dict[str, str], list[str]]:
    """Return each phrase occurrence by handle, and notes on the remaining `hits` not in `matched_handles`."""
    alternatives = [phrases for query in queries for phrases in query.alternatives]
    occurrences: dict[str, str] = {}
    ruled_out_handles: set[str] = set()

    async def search_document(document_id: int, snapshot: DocumentSnapshot) -> None:
        if matter_id not in snapshot.matter_ids:  # its row was forged
            return
        occurrence, is_fully_searched = await run_in_worker_thread(
            partial(_find_first_occurrence, snapshot.prepare_analysis(call), alternatives)
        )
        if occurrence:
            occurrences[f"doc:{document_id}"] = occurrence
        elif is_fully_searched and not snapshot.caveat:
            ruled_out_handles.add(f"doc:{document_id}")

    if call.is_on("read_document"):
        selected_hits = sorted(hits, key=lambda hit: hit.handle in matched_handles)[:MAX_READ_DOCUMENT_COUNT]
        names, reader = (
            {hit.id: hit.name or "" for hit in selected_hits if isinstance(hit.id, int)},
            DocumentReader(call),
        )
        await reader.check_exclusions(matter_id, names)
        await process_documents(names, reader.open_masking_not_found, search_document, READ_TIMEOUT_SECONDS)
        call.mark_unread(call.record_ids - occurrences.keys())
    unconfirmed_hits = [hit for hit in hits if hit.handle not in occurrences and hit.handle not in matched_handles]
    groups = {
        "NOT the phrase as written": [hit for hit in unconfirmed_hits if hit.handle in ruled_out_handles],
        "the phrase is NOT confirmed or ruled out, since their whole text was not searched": [
            hit for hit in unconfirmed_hits if hit.handle not in ruled_out_handles
        ],
    }
    return occurrences, [
        f"[These have the words, but {status}: {_format_hits(group)}.]" for status, group in groups.items() if group
    ]


def _format_hits(hits: list[Hit]) -> str:
    return "; ".join(f"[{hit.handle}] {to_single_line(hit.name)}" for hit in hits)


def _find_first_occurrence(
    document: Document, alternatives: list[list[str]], check_cancelled: CancellationCheck
) -> tuple[str, bool]:
    """Return a description of the first occurrence, or "", and whether all of `document` was searchable."""
    is_fully_searched = True
    for phrases in alternatives:
        findings = [search_document(document, phrase, 0, check_cancelled) for phrase in phrases]
        if all(finding.kind == "occurrences" and finding.places for finding in findings):
            first = findings[0]
            return f"Phrase confirmed, {first.count} time(s). First at {first.places[0].row.removeprefix('- ')}", True
        is_fully_searched &= not any(finding.not_searched for finding in findings)
    return "", is_fully_searched
