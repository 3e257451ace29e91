"""The app's one list of proposed changes, from every server. It decides who may save; the servers do the saving."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from desktop.core.access.review_channel import Channel
from desktop.core.access.review_messages import (
    INTERRUPTED_STATUS,
    REMEMBER_SECONDS,
    Entry,
    Goodbye,
    History,
    Inquire,
    Listed,
    Message,
    Progress,
    Proposal,
    Propose,
    Report,
    Save,
    build_not_saved_status,
    build_repeat_status,
)

MAX_WAITING_COUNT = 1000


@dataclass(frozen=True)
class Row:
    proposal: Proposal
    progress: Progress

    @property
    def id(self) -> str:
        return self.proposal.entry.id


@dataclass(eq=False)
class _ReviewItem:
    """One write. The first of `proposers` is displayed and saves it, and the next takes over if that one leaves."""

    proposers: list[tuple[Channel, Proposal]]
    progress: Progress = field(default_factory=lambda: Progress("waiting"))

    @property
    def proposal(self) -> Proposal:
        return self.proposers[0][1]


class ReviewList:
    """Thread-safe. The callbacks `changed` and `abandoned` run on the calling thread."""

    def __init__(self, changed: Callable[[], object], abandoned: Callable[[Proposal], object]) -> None:
        self._changed, self._abandoned = changed, abandoned
        self._lock = threading.Lock()
        self._started_at = time.time()
        self._open_items: list[_ReviewItem] = []
        self._displayed_items: list[_ReviewItem] = []
        self._history: dict[str, tuple[Entry, _ReviewItem]] = {}

    def rows(self) -> list[Row]:
        with self._lock:
            return [Row(item.proposal, item.progress) for item in self._displayed_items]

    def save(self, ids: Iterable[str]) -> None:
        """A row that is no longer waiting, or has passed to another proposer, is left as it is."""
        by_server: defaultdict[Channel, list[str]] = defaultdict(list)
        with self._lock:
            for item in self._select_waiting(ids):
                self._update_status(item, Progress("queued"))
                by_server[item.proposers[0][0]].append(item.proposal.entry.id)
            for server, approved in by_server.items():
                server.send(Save(approved))
        self._changed()

    def deny(self, ids: Iterable[str]) -> None:
        with self._lock:
            for item in self._select_waiting(ids):
                self._reject_item(item, build_not_saved_status("by click"))
        self._changed()

    def clear(self, ids: Iterable[str]) -> None:
        """Take finished rows off the list. Their clients can still ask what became of them."""
        selected_ids = set(ids)
        with self._lock:
            cleared = {
                item
                for item in self._displayed_items
                if item.progress.is_over and item.proposal.entry.id in selected_ids
            }
            self._displayed_items = [item for item in self._displayed_items if item not in cleared]
            for item in cleared:
                item.proposers.clear()
        self._changed()

    def receive(self, server: Channel, message: Message) -> None:
        with self._lock:
            match message:
                case Propose():
                    self._add_proposals(server, message.proposals)
                case Report():
                    self._apply_report(message)
                case Inquire():
                    server.send(self._build_history(message.owner))
                case Goodbye():  # it gave up waiting for this app, and may save what needs no approval without it
                    for item in self._select_owned(server):
                        if item.progress.state != "waiting":
                            self._update_status(item, INTERRUPTED_STATUS)
        self._changed()

    def server_ended(self, server: Channel) -> None:
        abandoned = []
        with self._lock:
            for item in list(self._open_items):
                for channel, proposal in item.proposers[::-1]:
                    if channel is server:
                        was_sent = item.progress.state == "saving" and proposal is item.proposal
                        abandoned += [] if was_sent else [proposal]
                        self._remove_proposer(
                            item,
                            proposal.entry.id,
                            INTERRUPTED_STATUS if was_sent else build_not_saved_status("server ended"),
                        )
        self._changed()
        for proposal in abandoned:
            self._abandoned(proposal)

    def _add_proposals(self, server: Channel, proposals: list[Proposal]) -> None:
        self._prune_history()
        waiting_count = sum(item.progress.state == "waiting" for item in self._open_items)
        items_by_identity = {identity: item for item in self._open_items for identity in item.proposal.identities}
        save_now = []
        for proposal in proposals:
            entry = proposal.entry
            if item := next(
                (items_by_identity[identity] for identity in proposal.identities if identity in items_by_identity), None
            ):
                item.proposers.append((server, proposal))
                server.send(Report(entry.id, item.progress))
            else:
                self._open_items.append(item := _ReviewItem([(server, proposal)]))
                if not proposal.needs_approval:
                    item.progress = Progress("queued")
                    save_now.append(entry.id)
                elif waiting_count + len(proposals) > MAX_WAITING_COUNT:
                    self._reject_item(item, build_not_saved_status("list full"))
                else:
                    self._displayed_items.append(item)
            self._history[entry.id] = entry, item
        server.send(Listed([proposal.entry.id for proposal in proposals], save_now, others_wait=waiting_count > 0))

    def _apply_report(self, report: Report) -> None:
        _, item = self._history.get(report.id, (None, None))
        if item is None or item.progress.is_over:
            return
        if report.progress.is_over:
            self._remove_proposer(item, report.id, report.progress)
        elif item.proposal.entry.id == report.id:
            self._update_status(item, report.progress)

    def _remove_proposer(self, item: _ReviewItem, proposal_id: str, status: Progress) -> None:
        """A row that is still waiting passes to the next proposer. An approval never does."""
        others = [proposer for proposer in item.proposers if proposer[1].entry.id != proposal_id]
        if item.proposal.entry.id != proposal_id or (others and item.progress.state == "waiting"):
            item.proposers = others
        else:
            self._update_status(item, status)

    def _reject_item(self, item: _ReviewItem, status: Progress) -> None:
        item.proposers[0][0].send(Report(item.proposal.entry.id, status))
        self._update_status(item, status)

    def _update_status(self, item: _ReviewItem, progress: Progress) -> None:
        if item.proposal.is_repeat:
            progress = build_repeat_status(progress)
        item.progress = progress
        for server, proposal in item.proposers[1:]:
            server.send(Report(proposal.entry.id, progress))
        if progress.is_over:
            self._open_items.remove(item)
            if item not in self._displayed_items:
                item.proposers.clear()

    def _select_waiting(self, ids: Iterable[str]) -> list[_ReviewItem]:
        selected_ids = set(ids)
        return [
            item
            for item in self._open_items
            if item.progress.state == "waiting" and item.proposal.entry.id in selected_ids
        ]

    def _select_owned(self, server: Channel) -> list[_ReviewItem]:
        return [item for item in self._open_items if item.proposers[0][0] is server]

    def _build_history(self, owner: str) -> History:
        entries = [
            replace(entry, progress=item.progress) for entry, item in self._history.values() if entry.owner == owner
        ]
        return History(entries, max(self._started_at, time.time() - REMEMBER_SECONDS))

    def _prune_history(self) -> None:
        oldest = time.time() - REMEMBER_SECONDS
        self._history = {
            key: (entry, item)
            for key, (entry, item) in self._history.items()
            if entry.proposed_at > oldest or not item.progress.is_over
        }
