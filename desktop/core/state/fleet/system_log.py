"""Writes each row as one JSON line to the system log, for the firm's log collector."""

import sys
import time
from datetime import UTC, datetime

import msgspec

from desktop.core.errors import StateError
from desktop.core.state.activity import ActivityLog, Row
from desktop.core.state.activity.progress import ExportCursorStore

SYSLOG_SOCKET = "/dev/log"
MAX_MESSAGE_BYTES = 7_500  # rsyslog truncates at about 8,000 by default
INITIAL_BACKFILL_SECONDS = 3_600  # when first enabled, a year of rows would flood the collector
SEND_TIMEOUT_SECONDS = 2


def open_system_log_cursor(log: ActivityLog) -> ExportCursorStore:
    cursor_store = ExportCursorStore(log, "system log", "")
    if cursor_store.is_new:
        cursor_store.mark.last_id = log.find_last_id_before(time.time() - INITIAL_BACKFILL_SECONDS)
        cursor_store.save()
    return cursor_store


def send_to_system_log(log: ActivityLog) -> None:
    """Rows remain pending while the system log is down. After a crash, a row may be resent with the same id."""
    try:
        open_system_log_cursor(log).export_pending_rows(
            lambda rows: _send_message(format_message(rows[0]), _is_warning(rows[0])), batch_size=1
        )
    except OSError as error:
        raise StateError(f"Casekey could not write to the system's log: {error.strerror or error}.") from error


def format_message(row: Row) -> str:
    """Truncate long lists and report the omitted count, because a line truncated by the collector is invalid JSON."""
    event = msgspec.to_builtins(row)
    event |= {"id": event.pop("uid"), "time": datetime.fromtimestamp(row.time, UTC).isoformat(timespec="milliseconds")}
    while len(message := msgspec.json.encode(event)) > MAX_MESSAGE_BYTES:
        if not (name := next((name for name in ("record_ids", "matter_ids") if event[name]), None)):
            break
        event[name] = event[name][: len(event[name]) // 2]
        event[f"{name}_left_out"] = len(getattr(row, name)) - len(event[name])
    return message.decode()


def _is_warning(row: Row) -> bool:
    return row.outcome in ("denied", "failed")


if sys.platform == "win32":

    def _send_message(text: str, is_warning: bool) -> None:
        import ctypes
        from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID, WORD

        warning_type, information_type, event_id = 2, 4, 1000
        api = ctypes.WinDLL("advapi32", use_last_error=True)
        api.RegisterEventSourceW.argtypes, api.RegisterEventSourceW.restype = (LPCWSTR, LPCWSTR), HANDLE
        api.ReportEventW.argtypes = (HANDLE, WORD, WORD, DWORD, LPVOID, WORD, DWORD, ctypes.POINTER(LPCWSTR), LPVOID)
        api.DeregisterEventSource.argtypes = (HANDLE,)
        if not (source := api.RegisterEventSourceW(None, "Casekey")):
            raise ctypes.WinError(ctypes.get_last_error())
        try:
            event_type = warning_type if is_warning else information_type
            if not api.ReportEventW(source, event_type, 0, event_id, None, 1, 0, (LPCWSTR * 1)(text), None):
                raise ctypes.WinError(ctypes.get_last_error())
        finally:
            api.DeregisterEventSource(source)

elif sys.platform == "darwin":

    def _send_message(text: str, is_warning: bool) -> None:
        import syslog  # macOS passes it to its unified log, and has no socket for it

        syslog.openlog("casekey")
        syslog.syslog(syslog.LOG_WARNING if is_warning else syslog.LOG_NOTICE, text)

else:

    def _send_message(text: str, is_warning: bool) -> None:
        """Avoids the `syslog` module, which silently drops messages while the daemon is down."""
        import socket
        from syslog import LOG_NOTICE, LOG_USER, LOG_WARNING

        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as daemon:
            daemon.settimeout(SEND_TIMEOUT_SECONDS)
            daemon.connect(SYSLOG_SOCKET)
            daemon.send(f"<{LOG_USER | (LOG_WARNING if is_warning else LOG_NOTICE)}>casekey: {text}".encode())
