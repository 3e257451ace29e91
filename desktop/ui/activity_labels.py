"""Display text for a row of the activity log."""

from desktop.facade.activity import LimitChange, parse_limit_changes
from desktop.facade.names import list_row_records
from desktop.facade.types import Row
from desktop.ui.formatting import WRITE_MODE_LABELS, escape_invisible_characters
from desktop.ui.name_cache import NameCache

MAX_NAMED_RECORD_COUNT = 3
OUTCOME_LABELS = {
    "allowed": "Allowed",
    "approved": "Approved",
    "denied": "Denied",
    "failed": "Failed",
    "sending": "Sent, no reply",
    "done": "Done",
}
# A denial reason without a label is displayed as logged.
_DENIAL_LABELS = {
    "by click": "Denied by you",
    "unanswered": "Unanswered",
    "pause": "Denied: paused",
    "revoked": "Denied: revoked",
    "policy": "Denied by policy",
    "wall": "Denied: walled",
    "never-for-AI": "Withheld: never-for-AI",
    "tool off": "Denied: tool off",
    "changes off": "Denied: read only",
    "withheld": "Withheld",
}
_CHANGE_LABELS = {
    ("blocked_matters", "added"): "blocked matter",
    ("blocked_matters", "removed"): "unblocked matter",
    ("blocked_documents", "added"): "blocked document",
    ("blocked_documents", "removed"): "unblocked document",
    ("only_matters", "added"): "allowed matter",
    ("only_matters", "removed"): "stopped allowing matter",
    ("tools_off", "added"): "switched off",
    ("tools_off", "removed"): "switched on",
    ("sections_off", "added"): "switched off",
    ("sections_off", "removed"): "switched on",
}
_ACTION_LABELS = {
    "connect": "Connected",
    "rotate": "Token replaced",
    "revoke": "Access revoked",
    "pause": "Paused",
    "resume": "Resumed",
    "rules": "Access changed",
    "policy": "Firm's policy",
    "retention": "Log's age limit",
    "key": "Endpoint key",
    "start": "Started by Claude",
    "check": "Connection tested",
    "recover": "Log recovered",
    "who_is": "Look up names",
    "check_quotes": "Check quotations",
}


def format_action(row: Row) -> str:
    return escape_invisible_characters(_ACTION_LABELS.get(row.action) or row.action.replace("_", " ").capitalize())


def format_subject(row: Row, name_cache: NameCache) -> str:
    if row.action == "check":
        return ""
    if changes := parse_limit_changes(row):
        text = "; ".join(map(_format_change, changes))
        return escape_invisible_characters(text[:1].upper() + text[1:])
    records = list_row_records(row)
    can_resolve_names = name_cache.get_row_connection(row) is not None
    record_names = [
        name_cache.get_name_unless_restricted(row.connection, record) if can_resolve_names else str(record)
        for record in records[:MAX_NAMED_RECORD_COUNT]
    ]
    if len(records) > MAX_NAMED_RECORD_COUNT:
        record_names.append(f"{len(records) - MAX_NAMED_RECORD_COUNT:,} more")
    detail = "" if format_outcome(row) in _DENIAL_LABELS.values() else escape_invisible_characters(row.detail)
    other_record_ids = [
        record_id.replace(":", " ", 1) for record_id in row.record_ids if not record_id.startswith("doc:")
    ]
    return "  ·  ".join(filter(None, [*record_names, escape_invisible_characters(", ".join(other_record_ids)), detail]))


def format_outcome(row: Row) -> str:
    if row.outcome == "denied" and row.detail in _DENIAL_LABELS:
        return _DENIAL_LABELS[row.detail]
    return OUTCOME_LABELS.get(row.outcome, row.outcome)


def _format_change(change: LimitChange) -> str:
    mode_labels: dict[str, str] = {str(mode): label.lower() for mode, label in WRITE_MODE_LABELS.items()}
    if change.name == "writes" and change.how in mode_labels:
        return mode_labels[change.how]
    if action_label := _CHANGE_LABELS.get((change.name, change.how)):
        return f"{action_label} {', '.join(change.items)}".replace("_", " ")
    return " ".join([change.name, change.how, *change.items]).replace("_", " ").strip()
