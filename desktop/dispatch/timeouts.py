"""The time limits of a call. Hosts drop a result after a minute, so a call and its read-back must end before that."""

CALL_TIMEOUT_SECONDS = 44
READ_BACK_TIMEOUT_SECONDS = 5
LOG_TIMEOUT_SECONDS = 1  # for which a result waits for its entry in the activity log
