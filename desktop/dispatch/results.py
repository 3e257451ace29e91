"""Reporting the outcome of writes to Claude: in a call's result, and later through `change_status`."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from desktop.core.access.review_messages import WAIT_HOURS, Entry, Progress
from desktop.dispatch.pending_write import PendingWrite
from desktop.services.interface.call import ToolContext
from desktop.services.interface.define import tool
from desktop.services.interface.size_limit import SizeLimit
from desktop.services.interface.tool import Tool

_HEADINGS = {
    "saved": "Saved",
    "unknown": "May or may not be saved",
    "not saved": "Not saved",
    "saving": "Being saved now",
    "queued": "Being saved now",
    "waiting": "Waiting for the user's review in Casekey, not saved yet",
}


@dataclass(frozen=True)
class ToolResult:
    text: str
    error_code: str = ""  # that of the error, or of a batch's first one

    @property
    def is_error(self) -> bool:
        return bool(self.error_code)

    def truncate_text(self, size_limit: SizeLimit) -> ToolResult:
        """Tools paginate long results themselves. This limits the rest, such as a service's response to a write."""
        if size_limit.measure_text(self.text) <= size_limit.limit:
            return self
        marker = f"\n\n[Cut: this client cannot take all {len(self.text):,} characters of the reply.]"
        return ToolResult(size_limit.after(marker).truncate_text(self.text) + marker, self.error_code)


def build_already_saved_status(saved_at: float) -> Progress:
    cause = (
        f"the same change was saved on {_format_time(saved_at)}. Tell the user so. "
        "If they mean a second one, it must differ, as by its date or wording."
    )
    return Progress("saved", f"Already saved, so nothing was added now: {cause}", "already saved", cause=cause)


def build_write_result(writes: list[PendingWrite], status_tool_name: str) -> ToolResult:
    states = {write.status.state for write in writes if not write.status.is_over}
    error_code = next((write.error_code for write in writes if write.error_code), "")
    if writes[0].invocation.batch_name:
        lines = _format_batch([write.status for write in writes])
    elif not states:
        lines = [writes[0].status.message]
    elif states == {"waiting"}:
        lines = ["Waiting for the user's review in Casekey. Nothing is saved yet."]
    else:
        lines = ["Still being saved."]
    for number, write in enumerate(writes, 1):
        if write.prepared.notice:
            lines.append(
                f"{f'Item {number}: ' if write.invocation.batch_name else ''}{write.prepared.notice} Tell the user."
            )
    if any(write.is_repeat and write.status.state == "waiting" for write in writes):
        lines.append("The same change was sent in the last day, so that earlier one may be saved already.")
    if "waiting" in states:
        lines.append(f"Tell the user: it waits there for {WAIT_HOURS} hours, unless they quit Claude or Casekey.")
    if states:
        lines.append(f"Do not propose it again: {status_tool_name} gives the outcome later.")
    return ToolResult("\n".join(lines), error_code)


def build_change_status_tool(
    get_history: Callable[[ToolContext[Any]], Awaitable[tuple[list[Entry], float | None]]],
) -> Tool:
    @tool("See what became of changes")
    async def change_status(call: ToolContext[Any]) -> str:
        """What became of the changes that you proposed: waiting for the user's review, saved, or not saved and why."""
        entries, since = await get_history(call)
        entries_by_call: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in sorted(entries, key=lambda entry: entry.proposed_at, reverse=True):
            entries_by_call[entry.call_id].append(entry)
        lines = [_describe_history_scope(since, bool(entries))]
        for items in entries_by_call.values():
            matter_ids = {entry.matter_id for entry in items if entry.matter_id is not None}
            if all(map(call.rules.allows_matter, matter_ids)):
                call.matter_ids.update(matter_ids)
                lines += _format_call(sorted(items, key=lambda entry: entry.number))
            else:
                lines.append(f"{_format_time(items[0].proposed_at)}: withheld, as it is no longer available to Claude.")
        return "\n".join(lines)

    return change_status


def _describe_history_scope(since: float | None, has_entries: bool) -> str:
    opening = "Your changes, latest first." if has_entries else "Casekey has no change of yours in memory."
    if since is None:
        gap = "The Casekey app is not running, so changes made before a restart or through another server"
    else:
        gap = f"Changes from before {_format_time(since)}"
    return f"{opening} {gap} may be missing here, and may have been saved: read the record to be sure."


def _format_call(items: list[Entry]) -> list[str]:
    first = items[0]
    heading = f"{_format_time(first.proposed_at)}, {first.tool}" + (f" “{first.subject}”" if first.subject else "")
    if len(items) == 1:
        handle = f" [{first.progress.handle}]" if first.progress.handle else ""
        return [f"{heading}: {_get_heading(first.progress)}{handle}. {_get_explanation(first.progress)}".strip()]
    numbers = [entry.number for entry in items]
    lines = _format_batch([entry.progress for entry in items], numbers)
    return [f"{heading} and {len(items) - 1} more: {lines[0]}", *(f"  {line}" for line in lines[1:])]


def _format_batch(statuses: list[Progress], numbers: Iterable[int] | None = None) -> list[str]:
    """Items with the same outcome share a line."""
    groups: defaultdict[tuple[str, str], dict[int, Progress]] = defaultdict(dict)
    for number, status in zip(numbers or range(1, len(statuses) + 1), statuses, strict=True):
        groups[_get_heading(status), _get_explanation(status)][number] = status
    earlier_count = sum(status.reason == "already saved" for status in statuses)
    count = f"{sum(status.state == 'saved' for status in statuses) - earlier_count} of {len(statuses)} saved"
    lines = [f"{count} now, and {earlier_count} earlier." if earlier_count else f"{count}."]
    for (heading, explanation), items in groups.items():
        handles = [status.handle.partition(":") for status in items.values()]
        saved_as = ""
        if all(kind for kind, _, _ in handles):
            saved_as = f", in order, as {handles[0][0]} {_format_ranges(int(number) for _, _, number in handles)}"
        lines.append(
            f"{heading}: item{'s' if len(items) > 1 else ''} {_format_ranges(items)}{saved_as}. {explanation}".strip()
        )
    return lines


def _get_heading(status: Progress) -> str:
    if status.reason == "already saved":
        return "Saved earlier, so not added now"
    return _HEADINGS["unknown" if status.is_repeat else status.state]


def _get_explanation(status: Progress) -> str:
    """A service's confirmation is never returned, since it can hold data that the rules have since denied."""
    return "" if status.state == "saved" and status.reason != "already saved" else status.explanation


def _format_ranges(numbers: Iterable[int]) -> str:
    """Format 1, 2, 3, 7 as “1-3, 7”."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _format_time(seconds: float) -> str:
    return time.strftime("%a at %H:%M", time.localtime(seconds))
