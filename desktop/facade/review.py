"""Review of the writes that servers propose."""

from collections.abc import Callable
from contextlib import suppress

from desktop.core.access.review_list import ReviewList, Row
from desktop.core.access.review_listener import ReviewListener
from desktop.core.access.review_messages import WAIT_HOURS, Proposal
from desktop.core.errors import StateError
from desktop.core.state.activity import Event
from desktop.core.state.environment import AppEnvironment

__all__ = ["WAIT_HOURS", "Proposal", "ReviewList", "ReviewListener", "Row"]


def start_review_listener(home: AppEnvironment, on_change: Callable[[], object]) -> tuple[ReviewList, ReviewListener]:
    """Start the review listener. `on_change` may be called on any thread."""

    def log_abandoned(proposal: Proposal) -> None:
        """Log the denial for a server that was killed before it could."""
        matter_id = proposal.entry.matter_id
        matter_ids = () if matter_id is None else (matter_id,)
        event = Event(
            proposal.connection, proposal.action, "denied", proposal.client, matter_ids, detail="server ended"
        )
        with suppress(StateError):
            home.activity.record(event)

    review_list = ReviewList(on_change, log_abandoned)
    return review_list, ReviewListener(home.state_directory, review_list)
