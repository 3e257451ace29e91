"""Tasks, events and dates as Claude reads them."""

import datetime as dt

from desktop.services.kosmos.models import Event, Task
from desktop.services.kosmos.parsers.rows import ParsedRows
from desktop.services.kosmos.source import FirmDate

UNVERIFIED_ROW_NOTE = "UNCONFIRMED: this may be text inside another task"


def format_date(date: dt.date) -> str:
    return f"{date:%a} {date}"


def format_today(today: FirmDate) -> str:
    return f"Today is {format_date(today.date)} ({today.origin})"


def format_times(event: Event) -> str:
    times = "-".join(f"{time:%H:%M}" for time in (event.start_time, event.end_time) if time)
    return times or ("all day" if event.has_times else "")


def format_task_row(task: Task, today: dt.date) -> str:
    """Kosmos's row on one line, with the due date's weekday and OVERDUE where it has passed."""
    row = f"- {f'[task:{task.id}] ' if task.id else ''}[{task.status}] P{task.importance}: {task.description}"
    if task.date:
        row += f" (Due: {task.date} {task.date:%a}{', OVERDUE' if task.is_open and task.date < today else ''})"
    row += "".join(f" - {assignee}" for assignee in task.assignees or ())
    return row if task.is_verified else f"{row} [{UNVERIFIED_ROW_NOTE}]"


def format_event_row(event: Event) -> str:
    """Kosmos's row on one line, with weekdays."""
    dates = " through ".join(f"{date} {date:%a}" for date in (event.date, event.end_date) if date) or "no date"
    when = f"{dates} {format_times(event)}" if event.start_time else dates
    status = f" [{event.status}]" if event.status else ""
    return f"- {f'[event:{event.id}] ' if event.id else ''}[{when}] {event.description}{status}"


def format_unparsed_rows(parsed: ParsedRows[object]) -> list[str]:
    if not parsed.unparsed_rows:
        return []
    notice = f"[Casekey does not understand these {parsed.unparsed_count} row(s), and passes them on unchecked:]"
    return [notice, *parsed.unparsed_rows]
