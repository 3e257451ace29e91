"""Redacting client data from the logs of third-party libraries."""

import logging
from typing import Any

REDACTED_MESSAGE = "(A library's message was left out, since it could quote a client's text.)"
_NULL_HANDLER = logging.NullHandler()


def hide_library_logs() -> None:
    """Libraries log whole requests and responses, some as errors, and Claude writes a server's stderr to a file.

    Messages are redacted in the record factory, so this holds for any level or handler that a library sets later.
    """
    logging.setLogRecordFactory(_create_log_record)
    logging.getLogger().addHandler(_NULL_HANDLER)  # with no handler at all, Python prints warnings to stderr


def _create_log_record(*arguments: Any, **options: Any) -> logging.LogRecord:
    record = logging.LogRecord(*arguments, **options)
    if str(record.name).partition(".")[0] not in ("desktop", "casekey"):
        record.msg, record.args, record.exc_info, record.stack_info = REDACTED_MESSAGE, (), None, None
    return record
