"""The Access page's cards that block a document, or release one that appears to be marked never-for-AI."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtWidgets import QWidget

from desktop.facade.control import parse_document_reference, parse_handle
from desktop.facade.names import Record
from desktop.facade.types import Connection, InvalidInputError, Policy, Rules, format_document_handle
from desktop.ui.context import AppContext
from desktop.ui.formatting import format_locked_by, format_set_by
from desktop.ui.notices import MessageArea
from desktop.ui.pages.access_records import RecordItem, RecordList
from desktop.ui.widgets import Label, LayoutItem, create_button, create_card, create_field, create_row, set_tooltip


def set_membership[T](items: frozenset[T], item: T, is_member: bool) -> frozenset[T]:
    return items | {item} if is_member else items - {item}


def create_lock_note(policy: Policy, is_locked: object) -> list[LayoutItem]:
    return [Label(f"Items marked as locked are set by {policy.organization}.", "muted")] if is_locked else []


class DocumentCards:
    def __init__(
        self,
        app: AppContext,
        connection: Connection,
        messages: MessageArea,
        save_rules: Callable[[Callable[[Rules], Rules]], None],
    ) -> None:
        self._connection, self._policy, self._messages, self._save_rules = (
            connection,
            app.overview.policy,
            messages,
            save_rules,
        )
        self._block_field = create_field("Document number", f"Paste a document's address from {connection.service}")
        self._release_field = create_field(
            "Document or e-mail thread to release", "The document's address, or its number"
        )
        self._blocked_list, self._released_list = RecordList(app, connection), RecordList(app, connection)
        self._block_field.returnPressed.connect(self._block_document)
        self.block_card = create_card(
            "Blocked documents",
            self._blocked_list,
            create_row(self._block_field, create_button("Block", self._block_document)),
        )
        self.release_card = self._create_release_card()

    def update_connection(self, connection: Connection) -> None:
        self._connection = connection
        rules = connection.get_effective_rules(self._policy.limits)
        self._blocked_list.show_items(
            [self._create_blocked_item(document_id) for document_id in sorted(rules.blocked_documents)]
        )
        handles = sorted(rules.released, key=lambda handle: (handle.startswith("thread"), len(handle), handle))
        still_blocked = set(map(format_document_handle, rules.blocked_documents))
        self._released_list.show_items(
            [self._create_released_item(handle, handle in still_blocked) for handle in handles]
        )

    def _create_blocked_item(self, document_id: int) -> RecordItem:
        if document_id in self._policy.limits.blocked_documents:
            return RecordItem(Record("document", document_id), format_set_by(self._policy))
        return RecordItem(
            Record("document", document_id), "Set by you", "Unblock", partial(self._set_blocked, document_id, False)
        )

    def _create_released_item(self, handle: str, is_blocked: bool) -> RecordItem:
        document_id, _ = parse_document_reference(handle)
        record = handle.replace("thread:", "E-mail thread ") if document_id is None else Record("document", document_id)
        note = "Released, but blocked" if is_blocked else "Released"
        return RecordItem(record, note, "Undo release", partial(self._set_released, handle, False))

    def _create_release_card(self) -> QWidget:
        service = self._connection.service
        # Unlike blocking, releasing is not bound to Enter: disclosing text requires an explicit click.
        controls = self._release_field, create_button("Release", self._release_record)
        description = (
            "Releasing lets Claude read all of it, even if it really is marked, so check in "
            f"{service} first. For an e-mail, paste the code that Claude gave you, such as thread:19ab3f."
        )
        if not self._policy.limits.release_documents:
            description = f"Releasing is locked by {self._policy.organization}."
            for control in controls:
                control.setEnabled(False)
                set_tooltip(control, format_locked_by(self._policy))
        return create_card(
            "Marked never-for-AI",
            Label(
                f"Casekey withholds documents and e-mail threads that seem marked never-for-AI in {service}, and "
                "those that it cannot check. Two things still reach Claude: highlights made in a marked document "
                "(untick Highlights above to stop that), and a marked message in a thread that also has unmarked "
                "ones (untick Emails).",
                "muted",
            ),
            self._released_list,
            create_row(*controls),
            Label(description, "muted"),
        )

    def _block_document(self) -> None:
        document_id, _ = parse_document_reference(self._block_field.text())
        if document_id is None:
            self._messages.show_error(
                InvalidInputError(
                    "That is not a document number.", "Paste the address of one document, or type its number."
                )
            )
        else:
            self._block_field.clear()
            self._set_blocked(document_id, True)

    def _set_blocked(self, document_id: int, blocked: bool) -> None:
        self._save_rules(
            lambda rules: replace(
                rules, blocked_documents=set_membership(rules.blocked_documents, document_id, blocked)
            )
        )

    def _release_record(self) -> None:
        try:
            handle = parse_handle(self._release_field.text(), self._connection)
        except InvalidInputError as error:
            self._messages.show_error(error)
        else:
            self._release_field.clear()
            self._set_released(handle, True)

    def _set_released(self, handle: str, released: bool) -> None:
        self._save_rules(lambda rules: replace(rules, released=set_membership(rules.released, handle, released)))
