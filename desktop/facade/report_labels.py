"""The AI-use report's labels for logged values, worded for a reader outside the firm."""

RECORD_KIND_LABELS = {"doc": "Document", "thread": "E-mail thread", "conv": "Conversation", "inv": "Invoice"}
WRITE_MODE_LABELS = {
    "off": "may not make changes",
    "ask": "must ask before a change",
    "allow": "may save without asking",
}
WRITE_OUTCOME_LABELS = {
    "approved": "Saved. Approved by {user}",
    "allowed": "Saved without asking, which {user} had allowed beforehand",
    "sending": "Sent, but no reply was recorded: it may or may not have been saved",
    "failed": "Failed",
}
DENIAL_REASON_LABELS = {
    "by click": "The person declined it",
    "unanswered": "The person did not answer",
    "pause": "Access was paused",
    "revoked": "Access had been revoked",
    "policy": "The firm's policy forbade it",
    "wall": "The matter or record was blocked",
    "never-for-AI": "The record seemed to be marked as never for AI",
    "tool off": "That kind of request was switched off",
    "section off": "That part of the matter was switched off",
    "changes off": "Changes were switched off",
    "app not running": "Casekey was not open to ask the person",
    "app closed": "Casekey was closed before the person answered",
    "already proposed": "The same change had been proposed already",
    "already sent": "The same change had been sent already",
    "already saved": "The same change had been saved already",
    "withheld": "Casekey withheld it",
    "": "Not recorded",
}
LIMIT_CHANGE_LABELS = {
    ("pause", ""): "Access paused",
    ("resume", ""): "Access resumed",
    ("revoke", ""): "Access revoked",
    ("enabled", "on"): "Casekey switched on",
    ("enabled", "off"): "Casekey switched off",
    ("money", "on"): "Financial data allowed",
    ("money", "off"): "Financial data hidden",
    ("blocked_matters", "added"): "This matter blocked",
    ("blocked_matters", "removed"): "This matter unblocked",
    ("only_matters", "on"): "Limited to a list of matters",
    ("only_matters", "off"): "No longer limited to a list of matters",
    ("only_matters", "added"): "This matter put on the list of those allowed",
    ("only_matters", "removed"): "This matter taken off the list of those allowed",
    ("blocked_documents", "added"): "Blocked: {items}",
    ("blocked_documents", "removed"): "Unblocked: {items}",
    ("released", "added"): "Released, although it seemed marked never-for-AI: {items}",
    ("released", "removed"): "Release undone: {items}",
    ("tools_off", "added"): "Switched off: {items}",
    ("tools_off", "removed"): "Switched on: {items}",
    ("sections_off", "added"): "Sections switched off: {items}",
    ("sections_off", "removed"): "Sections switched on: {items}",
    **{("writes", mode): f"The assistant {label}" for mode, label in WRITE_MODE_LABELS.items()},
}
