"""Display text for a row of the review list."""

from desktop.facade.review import WAIT_HOURS, Proposal, Row
from desktop.ui.formatting import escape_invisible_characters, format_count, get_client_label, truncate_text
from desktop.ui.theme import Tone

_NOT_SAVED_MESSAGES = {
    "by click": ("Denied", "You denied it, so it was not saved."),
    "unanswered": ("Not saved: expired", f"It was not answered within {WAIT_HOURS} hours. Ask for it again."),
    "server ended": ("Not saved: Claude closed", "Claude closed or restarted first. Ask for it again."),
    "cancelled": ("Not saved: withdrawn", "Claude was stopped, and withdrew it."),
    "pause": ("Not saved: paused", "Access was paused. Resume it, then ask for the change again."),
    "revoked": ("Not saved: revoked", "Access was revoked."),
    "key revoked": ("Not saved: revoked", "The key of the program that proposed it was revoked."),
    "wall": ("Not saved: blocked", "Its matter or one of its documents is now blocked."),
    "token replaced": ("Not saved: new token", "The token was replaced. Ask for the change again."),
    "changed meanwhile": ("Not saved: out of date", "The record changed while it waited. Ask for the change again."),
    "duplicate": ("Not saved: duplicate", "A record just like it was added while it waited."),
    "earlier failure": ("Not saved: not tried", "A change before it met a fault. Ask for it again."),
}


def is_flagged(proposal: Proposal) -> bool:
    return proposal.is_repeat or bool(proposal.duplicate_of)


def describe_status(row: Row) -> tuple[str, str, Tone]:
    """Return the table's label, the reading pane's explanation and their tone for `row`."""
    proposal, progress = row.proposal, row.progress
    match progress.state:
        case "waiting" if proposal.is_repeat:
            explanation = "The same change was sent in the last day. Saving it again can save it twice."
            return "May be saved already", explanation, "warning"
        case "waiting" if proposal.duplicate_of:
            return (
                "Likely duplicate",
                f"The matter already has: {format_single_line(proposal.duplicate_of, 300)}",
                "warning",
            )
        case "waiting":
            return "Waiting", "", "muted"
        case "queued" | "saving":
            return "Saving…", "", "accent"
        case "saved":
            return "Saved", "", "good"
        case "unknown":
            explanation = "It was sent, but no reply came. Look for it in the matter before you ask for it again."
            return "Cannot tell if saved", explanation, "warning"
        case "not saved" if progress.is_repeat:
            explanation = "It was not sent again, but the earlier one may be saved. Look for it in the matter."
            return "Not sent again", explanation, "warning"
    label, explanation = _NOT_SAVED_MESSAGES.get(
        progress.reason or "", ("Not saved", escape_invisible_characters(progress.explanation))
    )
    return label, explanation, "muted" if progress.reason == "by click" else "danger"


def format_single_line(text: str, max_length: int) -> str:
    return truncate_text(escape_invisible_characters(text[: max_length * 4]), max_length)


def format_proposer(proposal: Proposal) -> str:
    return get_client_label(proposal.client) or (
        f"“{format_single_line(proposal.client, 60)}”" if proposal.client else "A program"
    )


def format_matter(proposal: Proposal) -> str:
    matter_id = proposal.entry.matter_id
    return format_single_line(proposal.matter_name, 200) or (
        "No matter" if matter_id is None else f"Matter {matter_id}"
    )


def format_hours(proposals: list[Proposal]) -> str:
    total = round(sum(proposal.hours for proposal in proposals), 2)
    return f"{total:g} hour{'' if total == 1 else 's'}" if total else ""


def format_detail(proposal: Proposal) -> str:
    """Return the hours or the remark of `proposal`. The reading pane shows its other fields."""
    return format_hours([proposal]) or format_single_line(proposal.remark, 60)


def format_totals(proposals: list[Proposal]) -> str:
    return ", ".join(filter(None, (format_count(len(proposals), "change"), format_hours(proposals))))
